"""The cells of a file as Arrow columns, before anything is known of their meaning."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fitwell.arrays import Indices
from fitwell.errors import InvalidFile
from fitwell.runtime.budget import checkpoint
from fitwell.runtime.threads import parallel_map, spans
from fitwell.tables.table import as_text

Mask: TypeAlias = NDArray[np.bool_]

# Cells in one step of work on text, which then takes some tens of milliseconds at worst.
BLOCK_CELLS = 65_536
# Arrow compiles a pattern on each call, which takes as long as `re` does on this many cells.
FEW_CELLS = 300
# Longer cells are text, which spares the patterns.
LONGEST_VALUE = 400


class Cells(NamedTuple):
    """One column. A cell is a number, or text, or null in both."""

    numbers: pa.ChunkedArray | None = None
    text: pa.ChunkedArray | None = None

    def blank(self, rows: Indices | None = None) -> Mask:
        """Which cells hold nothing but spaces, of these ascending rows or of all."""
        blank: list[Mask] = []
        for part, test in ((self.numbers, pc.is_null), (self.text, _is_blank)):
            if part is not None:
                cells = part if rows is None else part.take(rows)
                blank.append(blockwise(test, cells))
        return blank[0] & blank[-1]

    def written(self, rows: Sequence[int]) -> list[str]:
        parts = [part for part in self if part is not None]
        cells = ([part[row].as_py() for part in parts] for row in rows)
        return [next((as_text(part) for part in cell if part is not None), "") for cell in cells]


@dataclass(frozen=True, slots=True)
class Grid:
    """Rows of a sheet or a text file."""

    columns: list[Cells]
    rows: Indices
    """The number of each row in the file, as a spreadsheet shows it."""
    delimiter: str | None = None
    decimal: str | None = None
    """The decimal mark of the columns that were converted to numbers as the text was read."""
    widths: Indices | None = None
    """How many cells each row has, if they differ."""
    overflow: pa.ChunkedArray | None = None
    """Where the widths differ, each row's cells past the last column, joined by NUL."""

    def without(self, rows: Mask) -> "Grid":
        if not rows.any():
            return self
        keep = ~rows
        mask, leading = pa.array(keep), int(rows.argmax())

        def kept(part: pa.ChunkedArray | None) -> pa.ChunkedArray | None:
            if part is None:
                return None
            return part.filter(mask) if keep[leading:].any() else part[:leading]

        return replace(
            self,
            columns=parallel_map(lambda cells: Cells(*map(kept, cells)), self.columns),
            rows=self.rows[keep],
            widths=None if self.widths is None else self.widths[keep],
            overflow=kept(self.overflow),
        )

    def without_blank_rows(self) -> "Grid":
        columns = sorted(self.columns, key=lambda cells: cells.text is not None)
        blank = columns[0].blank()
        for cells in [*columns[1:], *([Cells(text=self.overflow)] if self.overflow else [])]:
            if len(rows := np.flatnonzero(blank)) == 0:
                break
            blank[rows] = cells.blank(rows)
        return self.without(blank)

    def lines(self, indices: Indices) -> Iterator[tuple[int, list[str], bool]]:
        """Some rows: each one's number, its cells, and whether the row above it is blank."""
        rows = indices.tolist()
        columns = [cells.written(rows) for cells in self.columns]
        for row, *cells in zip(rows, *columns, strict=True):
            if self.widths is not None and self.overflow is not None:
                cells = (cells + self.overflow[row].as_py().split("\0"))[: self.widths[row]]
            number = int(self.rows[row])
            if "".join(cells).strip():
                yield number, cells, row > 0 and number - int(self.rows[row - 1]) > 1


def blockwise(work: Callable[[pa.Array], Any], cells: pa.ChunkedArray) -> NDArray[Any]:
    """Apply a function of cells, which returns an Arrow or NumPy array, in bounded steps."""

    def step(span: slice) -> NDArray[Any]:
        return np.asarray(work(cells[span].combine_chunks()))

    if len(cells) <= BLOCK_CELLS:
        checkpoint()
        return step(slice(None))
    return np.concatenate(parallel_map(step, spans(len(cells), BLOCK_CELLS)))


def matches(text: pa.ChunkedArray, pattern: str) -> Mask:
    """Which cells match a pattern from end to end, in any letter case."""
    return blockwise(lambda block: block_matches(trimmed(block), pattern), text)


def block_matches(text: pa.Array, pattern: str) -> Mask:
    if len(text) <= FEW_CELLS:
        match, cells = re.compile(pattern, re.IGNORECASE).fullmatch, text.to_pylist()
        return np.array([len(cell) <= LONGEST_VALUE and bool(match(cell)) for cell in cells], bool)
    short = pc.less_equal(pc.utf8_length(text), LONGEST_VALUE)
    return np.array(pc.and_(short, pc.match_substring_regex(text, f"(?i)^(?:{pattern})$")))


def trimmed(text: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(text.fill_null("") if text.null_count else text)


def _is_blank(text: pa.Array) -> pa.Array:
    return pc.invert(pc.binary_length(trimmed(text)).cast(pa.bool_()))


def refusal(detail: str) -> InvalidFile:
    return InvalidFile(detail, "/data")


def question(detail: str, option: str) -> InvalidFile:
    """A refusal that a field of the spec settles."""
    return InvalidFile(detail, f"/{option}")
