"""Tables in memory: JSON's `data`, a mapping of arrays, and pandas, Polars or Arrow tables."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitwell.errors import FitwellError, pointer_to
from fitwell.frames import MIXED, NamedColumns, to_arrow
from fitwell.runtime.deadline import checkpoint
from fitwell.runtime.memory import reserve
from fitwell.tables.arrow import ArrowTable, type_of, without_words
from fitwell.tables.cells.dates import ISO_DATE, read_dates
from fitwell.tables.cells.grid import blockwise, matches
from fitwell.tables.table import ColumnType

# Cells that show whether a column of text holds dates.
_SAMPLE_CELLS = 25


class FrameTable(ArrowTable):
    """Columns of anything that Arrow can convert. Text in ISO 8601 is dates, as JSON has none."""

    def __init__(self, columns: NamedColumns, error: type[FitwellError]) -> None:
        header, values = [name for name, _ in columns], [column for _, column in columns]
        super().__init__(header, len(values[0]) if values else 0, values, error)
        self._strays: dict[int, int] = {}
        """For each column of numbers that holds something else too, the first such row."""

    def read(self, indices: Sequence[int]) -> list[pa.ChunkedArray]:
        return list(map(self._convert, indices))

    def type(self, index: int) -> ColumnType:
        found = super().type(index)
        if found != "text":
            return found
        return "number" if index in self._strays else "date" if self._has_dates(index) else "text"

    def numbers(self, indices: Sequence[int]) -> list[pa.ChunkedArray]:
        written = {
            index: self._as_dates(index)
            for index in indices
            if type_of(self.arrow_type(index)) == "text" != self.type(index)
        }
        typed = iter(super().numbers([index for index in indices if index not in written]))
        return [written[index] if index in written else next(typed) for index in indices]

    def bad_cell(self, row: int, index: int, fault: str) -> FitwellError:
        error = super().bad_cell(row, index, fault)
        error.pointer = pointer_to("data", self.header[index], row)
        return error

    def _convert(self, index: int) -> pa.ChunkedArray:
        checkpoint()
        values = self._columns[index]
        if not isinstance(values, pa.ChunkedArray | np.ndarray):
            reserve(16 * self.n)
        column = to_arrow(values)
        if column.type != MIXED:
            return column
        numbers, texts = column.flatten()
        texts = without_words(texts, self.missing)
        strays = np.asarray(pc.and_(pc.is_null(numbers), pc.is_valid(texts)))
        if not strays.any():
            return numbers
        if numbers.null_count < self.n:
            self._strays[index] = int(strays.argmax())
        return texts

    def _has_dates(self, index: int) -> bool:
        [column] = self.load([index])
        sample = pa.chunked_array([column.drop_null()[:_SAMPLE_CELLS].to_pylist()], pa.string())
        return bool(2 * matches(sample, ISO_DATE).sum() > (~matches(sample, "")).sum())

    def _as_dates(self, index: int) -> pa.ChunkedArray:
        if index in self._strays:
            raise self.bad_cell(self._strays[index], index, "the cell is not a number.")
        text = self.cells(index)
        values = blockwise(lambda block: read_dates(block, None), text)
        bad = np.asarray(pc.is_valid(text)) & (np.isnan(values) | ~matches(text, ISO_DATE))
        if bad.any():
            raise self.bad_cell(int(bad.argmax()), index, "the cell is not an ISO date.")
        return pa.chunked_array([values])
