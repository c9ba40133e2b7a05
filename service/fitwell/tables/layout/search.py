"""Cuts a sheet's lines into tables, and chooses one of them.

It looks only at the first lines, and at those around the places where the rows are interrupted.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile, groupby, islice, pairwise, takewhile
from typing import Protocol, TypeAlias

import numpy as np
import pyarrow as pa

from fitwell.arrays import Indices
from fitwell.errors import InvalidFile
from fitwell.runtime.budget import checkpoint
from fitwell.specs.tables import FileOptions, RowsRead
from fitwell.tables.cells.grid import Cells, Grid, Mask, matches, question
from fitwell.tables.cells.values import MISSING, VALUE
from fitwell.tables.layout.lines import (
    Line,
    Shape,
    find_header,
    is_units,
    named_columns,
    names_on,
    refuse_numbered_header,
    refuse_split_name,
    require_names,
)
from fitwell.tables.table import folded, listed

_Run: TypeAlias = tuple[int, int, Shape]
"""The start and stop of some lines with values, and their shape."""


@dataclass(frozen=True, eq=False)
class Block:
    """A table. Of a long one, `lines` are only the first, the last and those near a doubt."""

    header: Line | None
    lines: Sequence[Line]
    shape: Shape
    blank_above: int = 0
    """The blank rows between the header, or its units, and the first row."""

    @property
    def first(self) -> int:
        return self.lines[0].number

    @property
    def last(self) -> int:
        return self.lines[-1].number

    @property
    def size(self) -> int:
        return self.last - self.first + 1

    @cached_property
    def names(self) -> list[str]:
        return (self.header and names_on(self.header, self.shape)) or []

    @cached_property
    def sample(self) -> list[list[str]]:
        comments = self.comments
        return [line.cells for line in self.lines if line.values and line.number not in comments]

    @cached_property
    def width(self) -> int:
        """Separators at the end of every row add empty columns. Other cells need a name."""
        named = len(self.names)
        unnamed = any(any(cells[named:]) for cells in self.sample)
        return named if named and unnamed else max(named, self.shape.width)

    @cached_property
    def comments(self) -> set[int]:
        """The rows that are comments, or data put out of use as `#1.5,2` is."""

        def is_comment(line: Line) -> bool:
            hashed = line.is_comment or re.match("#[-0-9]", line.opening)
            return bool(hashed) and not (self.shape.labelled and line.values >= self.shape.valued)

        return {line.number for line in self.lines if is_comment(line)}

    @cached_property
    def is_list(self) -> bool:
        """Whether each row opens with a name of its own."""
        names = {tuple(line.cells[index] for index in line.words) for line in self.lines}
        return self.shape.labelled and len(names) == len(self.lines)

    @cached_property
    def is_settings(self) -> bool:
        """Whether its rows are such as `Gain,3` or `p1 = 1 2`."""
        assigned = self.shape.labelled and all(line.label_cells for line in self.lines)
        return assigned or (self.is_list and len(self.shape.valued) == 1)


def find_blocks(lines: Sequence[Line], header: Line | None, *, headless: bool) -> list[Block]:
    """`header` is that of the first table, where the user names it."""
    runs = _joined(lines, list(_runs(lines)))
    edges = [0, *(edge for start, stop, _ in runs for edge in (start, stop)), len(lines)]
    gaps = [lines[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)]
    headers = [None if headless else find_header(gaps[i], run[2]) for i, run in enumerate(runs)]
    blocks: list[Block] = []
    for index, (own, following) in enumerate(pairwise([*headers, None])):
        start, stop, shape = runs[index]
        if header is not None and all(block.is_settings for block in blocks):
            own = header
        above = [line for line in gaps[index] if not blocks or line.number > blocks[-1].last]
        below = [
            line for line in gaps[index + 1] if not following or line.number < following.number
        ]
        first = start - len(_rows_above(above, own, shape))
        rows = lines[first : stop + len(_rows_below(below, shape))]
        before = lines[first - 1] if first else own
        blank = rows[0].number - before.number - 1 if own and before else 0
        blocks.append(Block(own, rows, shape, blank))
    return blocks


def _runs(lines: Sequence[Line]) -> Iterator[_Run]:
    """The spans of adjoining lines with values, without the notes at their edges."""
    breaks = 0

    def run_of(index: int) -> int | None:
        nonlocal breaks
        breaks += lines[index].apart
        return breaks if lines[index].values and not lines[index].is_comment else None

    for key, group in groupby(range(len(lines)), run_of):
        if key is not None:
            indices = list(group)
            shape = Shape.of([lines[index] for index in indices])
            rows = [index for index in indices if not shape.is_note(lines[index])] or indices
            if len(rows) < len(indices):
                shape = Shape.of(lines[rows[0] : rows[-1] + 1])
            yield rows[0], rows[-1] + 1, shape


def _joined(lines: Sequence[Line], runs: Sequence[_Run]) -> list[_Run]:
    """Runs of one shape are one table, unless a heading stands between them."""
    tables: list[list[_Run]] = []
    for run in runs:
        start, _, shape = run
        if tables:
            before = max(tables[-1], key=lambda run: run[1] - run[0])[2]
            stop = tables[-1][-1][1]
            texts = [line for line in lines[stop:start] if line.words]
            set_off = bool(texts) and any(line.apart for line in lines[stop : start + 1])
            names = any(named_columns(line, shape) > 1 for line in texts)
            if before.continues(shape) and not (set_off or (names and before != shape)):
                tables[-1].append(run)
                continue
        tables.append([run])
    return [
        parts[0]
        if len(parts) == 1
        else (parts[0][0], parts[-1][1], Shape.of([x for a, b, _ in parts for x in lines[a:b]]))
        for parts in tables
    ]


def _rows_above(above: Sequence[Line], header: Line | None, shape: Shape) -> Sequence[Line]:
    """The rows without values that open a table. Units and markers below a header are none."""
    if header is None:
        return list(takewhile(lambda line: not line.words and shape.spans(line), reversed(above)))
    below = (line for line in above if line.number > header.number)
    return list(dropwhile(lambda line: is_units(line, shape) or not shape.is_row(line), below))


def _rows_below(below: Sequence[Line], shape: Shape) -> Sequence[Line]:
    def belongs(line: Line) -> bool:
        worded = bool(line.words)
        return shape.is_row(line) and not (worded and (line.apart or is_units(line, shape)))

    return list(takewhile(belongs, below))


# A first table is sought in this many rows. The search ends once a run of rows looks alike.
HEAD_ROWS = 1_000
HEAD_CELLS = 200_000
STEADY_ROWS = 12
# Of the places where rows are interrupted, this many at each end are looked at. A row of words
# elsewhere stays in its table, which refuses it.
INTERRUPTIONS = 100
# A table with at least this share of the longest one's rows is of like size.
LIKE_SIZE = 0.5
TABLES_LISTED = 8


class Sheet(Protocol):
    def lines(self) -> Iterator[Line]:
        """The rows from the top, which are read only as far as they are asked for."""

    def grid(self, block: Block) -> Grid:
        """The rows that are not blank, from the block's first to the sheet's last."""


def find_table(sheet: Sheet, options: FileOptions) -> tuple[Block, Grid] | None:
    """The table and its rows, or None if the sheet starts with no values."""
    skipped = frozenset(options.skip_rows or ())
    missing = [word.strip() for word in options.missing or ()]
    lines = (line.without(missing) for line in sheet.lines() if line.number not in skipped)
    above, named = options.header_row or 0, None
    if above:
        named = next((line for line in lines if line.number >= above), None)
        if named is None or named.number > above:
            raise question(f"Row {above}, the header, is empty.", "header_row")
    head = list(_head(lines))
    blocks = _blocks(head, named, options)
    if not blocks:
        if text := _table_of_text(head, named, options):
            grid = sheet.grid(text)
            text = replace(text, lines=[*text.lines, *_lines(grid, np.array([len(grid.rows) - 1]))])
            return text, grid.without(np.isin(grid.rows, list(skipped)))
        if above:
            raise question(f"There are no numbers below row {above}, the header.", "header_row")
        return None

    # The last table of the head is the one that may go on.
    start = blocks[-1]
    grid = sheet.grid(start)
    further = _lines(grid, _interruptions(grid, start, head[-1].number))
    outline = head + [line.without(missing) for line in further if line.number not in skipped]
    if len(outline) > len(head):
        blocks = _blocks(outline, named, options)
    if named is None and (own := _line_with_names(outline, blocks, options)):
        return find_table(sheet, options.model_copy(update={"header_row": own.number}))

    block = _choose(blocks, options)
    _require_plain_header(block, options)
    if (block.first, block.width) != (start.first, start.width):
        grid = sheet.grid(block)
    left_out = np.isin(grid.rows, [*skipped, *block.comments]) | (grid.rows > block.last)
    return block, grid.without(left_out)


def rows_read(block: Block) -> RowsRead:
    number = None if block.header is None else block.header.number
    return {"header_row": number, "first_row": block.first, "last_row": block.last}


def has_names(block: Block, options: FileOptions) -> bool:
    return set(map(folded, options.names())) <= set(map(folded, block.names))


def _head(lines: Iterable[Line]) -> Iterator[Line]:
    cells, alike, pattern = 0, 0, frozenset[int]()
    for line in islice(lines, HEAD_ROWS):
        checkpoint()
        yield line
        cells += len(line.cells)
        steady = line.values == pattern and len(pattern) > 1 and not line.is_comment
        alike, pattern = alike + 1 if steady else 0, line.values
        if alike >= STEADY_ROWS or cells > HEAD_CELLS:
            return


def _blocks(lines: list[Line], named: Line | None, options: FileOptions) -> list[Block]:
    if not any(a.values and b.values and not b.apart for a, b in pairwise(lines)):
        for line in lines:  # where every row is set off, a blank row means nothing
            line.apart = False
    return find_blocks(lines, named, headless=options.header_row == 0)


def _interruptions(grid: Grid, block: Block, seen: int) -> Indices:
    """The grid's last row, and those around rows that are unlike the block's, past row `seen`."""
    valued = [cells for index, cells in enumerate(grid.columns) if index in block.shape.valued]
    first, *others = valued or grid.columns
    odd = np.flatnonzero(~_has_value(first, None))
    worded = odd[~matches(first.text.take(odd), MISSING)] if first.text and len(odd) else odd[:0]
    for cells in others:
        odd = odd[~_has_value(cells, odd)] if len(odd) else odd
    after_blanks = np.flatnonzero(np.diff(grid.rows) > 1)
    marks = [np.r_[m[:INTERRUPTIONS], m[-INTERRUPTIONS:]] for m in (odd, worded, after_blanks)]
    near = np.concatenate(marks)[:, None] + np.arange(-2, STEADY_ROWS)
    near = np.unique(np.r_[near.ravel(), len(grid.rows) - 1].clip(0, len(grid.rows) - 1))
    near = near[grid.rows[near] > seen]
    most = HEAD_CELLS // len(grid.columns) + 2
    return np.delete(near, slice(most, -most))


def _has_value(cells: Cells, rows: Indices | None) -> Mask:
    parts = [part if rows is None else part.take(rows) for part in cells if part is not None]
    found = np.zeros(len(parts[0]), np.bool_)
    for part in parts:
        if part.type == pa.float64():
            found |= np.asarray(part.is_valid())
        elif part.null_count < len(part):
            found |= matches(part, "[-+]?[0-9][-+0-9.,e]*")  # which spares most cells the next
            if len(left := np.flatnonzero(~found)):
                found[left] = matches(part.take(left), VALUE)
    return found


def _table_of_text(head: list[Line], named: Line | None, options: FileOptions) -> Block | None:
    """With no value to show where a table is, it is all that lies below the names in `columns`."""
    wanted = set(map(folded, options.names()))
    named = named or next((line for line in head if wanted <= set(map(folded, line.cells))), None)
    rows = [line for line in head if named and line.number > named.number]
    if not (wanted and named and rows):
        return None
    return Block(named, rows, Shape(len(named.cells), frozenset(named.filled), frozenset()))


def _lines(grid: Grid, indices: Indices) -> list[Line]:
    return [Line(*row, grid.delimiter) for row in grid.lines(indices)]


def _line_with_names(lines: list[Line], blocks: list[Block], options: FileOptions) -> Line | None:
    """A line with all the names in `columns`, such as `2019,2020`, where no header has them."""
    if options.header_row is not None or any(has_names(block, options) for block in blocks):
        return None
    wanted, firsts = set(map(folded, options.names())), {block.first for block in blocks}
    for line in reversed(lines):
        possible = line.number in firsts or (not line.values and line.number < blocks[-1].last)
        if possible and wanted <= set(map(folded, line.cells)):
            return line
    return None


def _choose(blocks: list[Block], options: FileOptions) -> Block:
    tables = [block for block in blocks if not block.is_settings] or blocks
    # Settings may have a value for each channel. Then only a header sets a table apart from them.
    headed = max((block.size for block in tables if block.header), default=0)
    tables = [b for b in tables if b.header or not b.is_list or LIKE_SIZE * b.size > headed]
    if options.table is not None:
        if options.table > len(tables):
            raise _which(f"There is no table {options.table}.", tables, tables)
        return tables[options.table - 1]
    wanted = [block for block in blocks if options.names() and has_names(block, options)]
    candidates = tables[:1] if options.header_row else [b for b in tables if b in wanted]
    candidates = candidates or wanted or tables
    best = max(candidates, key=lambda block: (block.size, block.header is not None))

    def rivals(other: Block) -> bool:
        later = max(best, other, key=lambda block: block.first)
        if other.shape == best.shape and (later.header is None or other.names == best.names):
            return other in candidates or later.header is None  # it may be more of the same
        lesser = other.header is None and best.header is not None
        return other in candidates and other.size >= LIKE_SIZE * best.size and not lesser

    if len(found := [block for block in tables if block is best or rivals(block)]) > 1:
        raise _which("The file holds several tables.", found, tables)
    return best


def _which(fault: str, offered: Sequence[Block], tables: Sequence[Block]) -> InvalidFile:
    entries = [
        {"table": tables.index(block) + 1, **rows_read(block), "columns": block.names}
        for block in offered[:TABLES_LISTED]
    ]
    choices = "; ".join(
        f"{entry['table']} for rows {block.first} to {block.last}"
        + (f" ({listed(block.names[:4])})" if block.names else "")
        for entry, block in zip(entries, offered, strict=False)
    )
    error = question(
        f"{fault} Set `table` to {choices}{'; …' * (len(offered) > len(entries))}. To read "
        "several as one, list the rows between them in `skip_rows`.",
        "table",
    )
    error.members["tables"] = entries
    return error


def _require_plain_header(block: Block, options: FileOptions) -> None:
    if block.header is not None:
        require_names(block.header, block.shape)
    if options.header_row is None and block.header is not None:
        refuse_split_name(block.header, block.shape)
    elif options.header_row is None:
        refuse_numbered_header(block.lines)
