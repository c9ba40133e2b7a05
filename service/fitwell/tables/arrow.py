"""Tables whose columns have Arrow's types."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitwell.errors import FitwellError, InvalidFile
from fitwell.frames import days
from fitwell.runtime.memory import reserve
from fitwell.tables.names import shown
from fitwell.tables.table import TEXT_REMEDY, ColumnType, Table


class ArrowTable(Table):
    def __init__(
        self,
        header: Sequence[str],
        n: int,
        columns: Sequence[Any] = (),
        error: type[FitwellError] = InvalidFile,
    ) -> None:
        super().__init__(header, n, error)
        self._columns = columns

    def load(self, indices: Sequence[int]) -> list[pa.ChunkedArray]:
        return [self._columns[index] for index in indices]

    def arrow_type(self, index: int) -> pa.DataType:
        [column] = self.load([index])
        return pa.null() if is_empty(column) else column.type

    def type(self, index: int) -> ColumnType:
        return type_of(self.arrow_type(index))

    def numbers(self, indices: Sequence[int]) -> list[pa.ChunkedArray]:
        for index in indices:
            self._require_usable(index)
            if self.type(index) == "text":
                raise self.refusal(
                    f"Column {shown(self.names[index])} has the type string, where numbers or "
                    f"dates are needed. {TEXT_REMEDY}"
                )
        columns = self.load(indices)
        reserve(8 * self.n * sum(column.type != pa.float64() for column in columns))
        return [pa.chunked_array(map(as_float, c.chunks), pa.float64()) for c in columns]

    def cells(self, index: int) -> pa.ChunkedArray:
        self._require_usable(index)
        [column] = self.load([index])
        reserve(16 * self.n)
        if pa.types.is_dictionary(column.type):
            column = pa.chunked_array(map(_decoded, column.chunks))
        if self.type(index) == "empty":
            return pa.chunked_array([pa.nulls(self.n, pa.string())])
        if self.type(index) == "text":
            column = pa.chunked_array(map(_as_strings, column.chunks))
            return pc.if_else(pc.equal(column, ""), None, column)
        if pa.types.is_floating(column.type):
            column = column.cast(pa.float64())
            return pc.if_else(pc.is_nan(column), None, pc.add(column, 0.0))  # -0 is 0
        return column

    def _require_usable(self, index: int) -> None:
        if self.type(index) == "other":
            raise self.refusal(
                f"Column {shown(self.names[index])} has the type "
                f"{str(self.arrow_type(index))[:30]}, not a type of number, date or text. "
                "Convert it, or choose other columns with `columns`."
            )


def type_of(kind: pa.DataType) -> ColumnType:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "number"
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        return "date"
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return "text"
    return (
        "boolean" if pa.types.is_boolean(kind) else "empty" if pa.types.is_null(kind) else "other"
    )


def as_float(column: pa.Array) -> pa.Array:
    """The nearest float64 to each value. Dates are days since 1970-01-01 UTC."""
    if column.type == pa.float64():
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), pa.float64())
    if pa.types.is_dictionary(column.type):
        return as_float(column.dictionary).take(column.indices)
    if pa.types.is_temporal(column.type):
        return pa.array(days(column))
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string())  # the direct cast can miss by a unit in the last place
    return column.cast(pa.float64(), safe=False)


def _decoded(column: pa.DictionaryArray) -> pa.Array:
    values = column.dictionary
    if type_of(values.type) == "text":
        values = _as_strings(values)
        reserve(pc.sum(pc.binary_length(values).take(column.indices), min_count=0).as_py())
    return values.take(column.indices)


def _as_strings(text: pa.Array) -> pa.Array:
    """Views may share one long string. Each has 16 bytes, of which the first 4 are its length."""
    if text.type == pa.string_view() and len(text):
        lengths = np.frombuffer(text.buffers()[1], np.uint32, 4 * len(text), 16 * text.offset)
        reserve(int(lengths[::4].sum(dtype=np.int64)))
    return text.cast(pa.large_string())


def is_empty(column: pa.ChunkedArray) -> bool:
    if column.null_count == len(column):
        return True
    # pandas and JSON keep an empty column as NaN. The first value nearly always shows otherwise.
    if column.type != pa.float64() or (first := column[0].as_py()) == first is not None:
        return False
    return bool(pc.all(pc.is_null(column, nan_is_null=True)).as_py())
