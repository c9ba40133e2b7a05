"""Chooses a sheet's table, from its first lines and from those where its rows are interrupted."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import Protocol

import numpy as np
import pyarrow as pa

from fitwell.arrays import Indices
from fitwell.errors import InvalidFile
from fitwell.runtime.deadline import checkpoint
from fitwell.specs.tables import FileOptions, RowsRead
from fitwell.tables.cells.grid import Cells, Grid, Mask, matches, question
from fitwell.tables.cells.kinds import VALUE
from fitwell.tables.cells.numerals import MISSING
from fitwell.tables.layout import header
from fitwell.tables.layout.blocks import Block, find_blocks
from fitwell.tables.layout.lines import Line, Shape
from fitwell.tables.names import folded, listed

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
        """From the top, and read only as far as they are asked for."""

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
        header.require_names(block.header, block.shape)
    if options.header_row is None and block.header is not None:
        header.refuse_split_name(block.header, block.shape)
    elif options.header_row is None:
        header.refuse_numbered_header(block.lines)
