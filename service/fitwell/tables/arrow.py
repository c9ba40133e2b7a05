"""Tables whose columns have Arrow's types.

Those in memory are JSON's `data`, a mapping of arrays, and pandas, Polars or Arrow tables.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitwell.arrays import Indices
from fitwell.errors import FitwellError, InvalidFile, pointer_to
from fitwell.frames import MIXED, NamedColumns, days, to_arrow
from fitwell.runtime.budget import checkpoint, reserve
from fitwell.tables.cells.grid import blockwise, matches
from fitwell.tables.cells.values import ISO_DATE, read_dates
from fitwell.tables.table import TEXT_REMEDY, ColumnType, Labels, Table, numbers_among, shown

_ISO_DATE = re.compile(ISO_DATE, re.IGNORECASE)
_EXAMPLES: dict[ColumnType, list[pa.DataType]] = {
    "number": [
        *(pa.from_numpy_dtype(code) for code in "bBhHiIqQefd"),
        *(kind(1) for kind in (pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256)),
    ],
    "date": [
        *(pa.date32(), pa.date64(), pa.timestamp("s")),
        *(pa.time32("s"), pa.time64("us"), pa.duration("s")),
    ],
    "text": [pa.string(), pa.large_string(), pa.string_view()],
    "boolean": [pa.bool_()],
    "empty": [pa.null()],
}
# Arrow's types have one `id` whatever their unit, zone or precision.
_COLUMN_TYPES = {kind.id: name for name, kinds in _EXAMPLES.items() for kind in kinds}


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
        self._loaded: dict[int, pa.ChunkedArray] = {}
        self._arrow_types: dict[int, pa.DataType] = {}

    def read(self, indices: Sequence[int]) -> list[pa.ChunkedArray]:
        """Columns as their source has them. Each is asked for once."""
        return [self._columns[index] for index in indices]

    def load(self, indices: Sequence[int]) -> list[pa.ChunkedArray]:
        """Columns with null in the place of the words in `missing`."""
        if not all(map(self._loaded.__contains__, indices)):
            new = sorted(set(indices) - self._loaded.keys())
            for index, column in zip(new, self.read(new), strict=True):
                self._loaded[index] = without_words(column, self.missing)
        return list(map(self._loaded.__getitem__, indices))

    def arrow_type(self, index: int) -> pa.DataType:
        if index not in self._arrow_types:
            [column] = self.load([index])
            self._arrow_types[index] = pa.null() if is_empty(column) else column.type
        return self._arrow_types[index]

    def type(self, index: int) -> ColumnType:
        return type_of(self.arrow_type(index))

    def is_categorical(self, index: int) -> bool:
        return isinstance(self.arrow_type(index), pa.DictionaryType)

    def declared_levels(self, index: int) -> Sequence[str]:
        dictionary = self.labels(index).dictionary if self.is_categorical(index) else None
        return () if dictionary is None else dictionary.names

    def holds_text(self, index: int) -> bool:
        return type_of(self.arrow_type(index)) == "text"

    def numbers(self, indices: Sequence[int]) -> list[pa.ChunkedArray]:
        for index in indices:
            self._require_usable(index)
            if self.type(index) == "text":
                raise self.refusal(
                    f"Column {shown(self.names[index])} has the type string, where numbers or "
                    f"dates are needed. If its cells spell numbers, convert them. {TEXT_REMEDY}"
                )
        return list(map(_as_floats, self.load(indices)))

    def cells(self, index: int) -> pa.ChunkedArray:
        self._require_usable(index)
        [column] = self.load([index])
        reserve(16 * self.n)
        if pa.types.is_dictionary(column.type):
            column = pa.chunked_array(map(_decoded, column.chunks))
        return _as_cells(column)

    def labels(self, index: int) -> Labels:
        """A column with a dictionary has had its distinct values found already."""
        if index not in self._labels:
            self._require_usable(index)
            [column] = self.load([index])
            if pa.types.is_dictionary(column.type):
                reserve(16 * self.n)
                dictionary, indices = _one_dictionary(column)
                self._labels[index] = Labels.of(_as_cells(dictionary)).at(indices)
        return super().labels(index)

    def _require_usable(self, index: int) -> None:
        if self.type(index) == "other":
            raise self.refusal(
                f"Column {shown(self.names[index])} has the type "
                f"{str(self.arrow_type(index))[:30]}, not a type of number, date or text. "
                "Convert it, or choose other columns with `columns`."
            )


def type_of(kind: pa.DataType) -> ColumnType:
    kind = kind.value_type if isinstance(kind, pa.DictionaryType) else kind
    return _COLUMN_TYPES.get(kind.id, "other")


def _as_floats(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type == pa.float64():
        return column
    reserve(8 * len(column))
    return pa.chunked_array(map(as_float, column.chunks), pa.float64())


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


def without_words(column: pa.ChunkedArray, words: Sequence[str] | None) -> pa.ChunkedArray:
    """A column with null for each cell that is one of the words, or the number that one spells."""
    if not words or type_of(column.type) not in ("text", "number"):
        return column
    reserve(16 * len(column))

    def is_word(values: pa.Array) -> pa.Array:
        if type_of(values.type) == "text":
            spellings = pa.array([word.strip() for word in words], pa.large_string())
            return pc.is_in(pc.utf8_trim_whitespace(_as_strings(values)), spellings)
        numbers = pa.array(numbers_among(words), pa.float64())
        if values.type == pa.float32():  # whose -999.9 is not that of float64
            numbers = numbers.cast(pa.float32()).cast(pa.float64())
        return pc.is_in(as_float(values), numbers)

    def emptied(cells: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(cells.type):
            indices = pc.if_else(is_word(cells.dictionary).take(cells.indices), None, cells.indices)
            return pa.DictionaryArray.from_arrays(indices, cells.dictionary)
        cells = _as_strings(cells) if cells.type == pa.string_view() else cells
        return pc.if_else(is_word(cells), None, cells)

    return pa.chunked_array(map(emptied, column.chunks))


def _as_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column with null for empty text and for NaN."""
    if column.null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column), pa.string())])
    if type_of(column.type) == "text":
        return pa.chunked_array([_empty_as_null(_as_strings(text)) for text in column.chunks])
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
        return pc.if_else(pc.is_nan(column), None, pc.add(column, 0.0))  # -0 is 0
    return column


def _empty_as_null(text: pa.LargeStringArray) -> pa.LargeStringArray:
    """Most columns have no empty cell, which their offsets show at little cost."""
    if len(text):
        ends = np.frombuffer(text.buffers()[1], np.int64, len(text) + 1, 8 * text.offset)
        if np.count_nonzero(ends[1:] == ends[:-1]):
            return pc.if_else(pc.equal(text, ""), None, text)
    return text


def _one_dictionary(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, Indices]:
    """The chunks' dictionaries end to end, and each row's index into them. A null's is below 0."""
    dictionaries: list[pa.Array] = []
    indices, offset = [], 0
    for chunk in column.chunks:
        if not (dictionaries and chunk.dictionary.equals(dictionaries[-1])):
            offset += len(dictionaries[-1]) if dictionaries else 0
            reserve(2 * chunk.dictionary.nbytes)
            dictionaries.append(chunk.dictionary)
        own = chunk.indices
        own = own.cast(pa.int64()).fill_null(-1 - offset) if own.null_count else own
        indices.append(np.add(own.to_numpy(), offset, dtype=np.int64, casting="unsafe"))
    return pa.chunked_array(dictionaries), np.concatenate(indices) if indices[1:] else indices[0]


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
    return text if text.type == pa.large_string() else text.cast(pa.large_string())


def is_empty(column: pa.ChunkedArray) -> bool:
    if column.null_count == len(column):
        return True
    # pandas and JSON keep an empty column as NaN. The first value nearly always shows otherwise.
    if column.type != pa.float64() or (first := column[0].as_py()) == first is not None:
        return False
    return bool(pc.all(pc.is_null(column, nan_is_null=True)).as_py())


# Cells that show whether a column of text holds dates.
_SAMPLE_CELLS = 25


class FrameTable(ArrowTable):
    """Columns of anything that Arrow can convert. Text in ISO 8601 is dates, as JSON has none."""

    def __init__(self, columns: NamedColumns, error: type[FitwellError]) -> None:
        header, values = [name for name, _ in columns], [column for _, column in columns]
        super().__init__(header, len(values[0]) if values else 0, values, error)
        self._types: dict[int, ColumnType] = {}
        self._strays: dict[int, int] = {}
        """For each column of numbers that holds something else too, the first such row."""

    def read(self, indices: Sequence[int]) -> list[pa.ChunkedArray]:
        return list(map(self._convert, indices))

    def type(self, index: int) -> ColumnType:
        if index not in self._types:
            found = super().type(index)
            if found == "text" and index in self._strays:
                found = "number"
            elif found == "text" and self._has_dates(index):
                found = "date"
            self._types[index] = found
        return self._types[index]

    def numbers(self, indices: Sequence[int]) -> list[pa.ChunkedArray]:
        written = {
            index: self._as_dates(index)
            for index in indices
            if self.holds_text(index) and self.type(index) != "text"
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
        if self.is_categorical(index):
            column = column.chunk(0).dictionary
        cells = (column.drop_null() if column.null_count else column).slice(0, _SAMPLE_CELLS)
        sample = list(filter(None, map(str.strip, filter(None, cells.to_pylist()))))
        return 2 * len(list(filter(_ISO_DATE.fullmatch, sample))) > len(sample)

    def _as_dates(self, index: int) -> pa.ChunkedArray:
        if index in self._strays:
            raise self.bad_cell(self._strays[index], index, "the cell is not a number.")
        text = self.cells(index)
        values = blockwise(lambda block: read_dates(block, None), text)
        bad = np.asarray(pc.is_valid(text)) & (np.isnan(values) | ~matches(text, ISO_DATE))
        if bad.any():
            raise self.bad_cell(int(bad.argmax()), index, "the cell is not an ISO date.")
        return pa.chunked_array([values])
