"""Python's tables and their columns as Arrow's.

The library reads what this module gives, and `Client` sends it, so the two cannot differ. Nothing
here loads the compiler.
"""

from collections.abc import Mapping, Sequence
from numbers import Number
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitwell.arrays import Array
from fitwell.errors import InvalidRequest, pointer_to

NamedColumns: TypeAlias = list[tuple[str, Any]]

SECONDS_A_DAY = 86_400
MIXED = pa.struct({"number": pa.float64(), "text": pa.large_string()})
"""The type of a column that Arrow has none for, such as [1.5, "n/a"]. Each cell that is not empty
has its `text`, and one that is a number has its `number` too."""
NOT_A_FILE = b"fitwell.data"
"""Marks an Arrow stream that stands for `data` in memory, whose faults are those of a request."""

_FLOAT64 = np.dtype(np.float64)
_TIME_UNITS = ("s", "ms", "us", "ns")
_SHOWN_LENGTH = 60


def columns_of(data: Any) -> NamedColumns:
    """The columns of a mapping, a record array, or a pandas, Polars or Arrow table.

    They have one length, but are not yet converted, since a fit may use few of them.
    """
    if isinstance(data, Mapping):
        return _of_one_length([(str(name), values) for name, values in data.items()])
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        return [*_index_columns(data.index), *own_columns(data)]
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _of_one_length([(name, data[name]) for name in data.dtype.names])
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        return arrow_columns(pa.table(data))
    raise InvalidRequest('`data` must be columns by name: {"x": [1, 2], "y": [3, 5]}.', "/data")


def own_columns(frame: Any) -> NamedColumns:
    """The columns of a data frame, without its index."""
    if hasattr(frame, "iloc"):
        # The public `items` makes a Series of each column, which takes as long as a small fit.
        arrays = getattr(frame, "_iter_column_arrays", lambda: map(itemgetter(1), frame.items()))
        names = frame.columns.array if frame.columns.nlevels == 1 else frame.columns
        return list(zip(map(str, names), arrays(), strict=True))
    table = pa.table(frame)
    index, _ = pandas_index(table.schema, len(table))
    return [pair for pair in _stored_columns(table) if pair[0] not in index]


def arrow_columns(table: pa.Table) -> NamedColumns:
    """The columns of an Arrow table. pandas stores its index last, and shows it first."""
    index, ranges = pandas_index(table.schema, len(table))
    described = [(name, range_column(values)) for name, values in ranges.items()]
    return described + sorted(_stored_columns(table), key=lambda pair: pair[0] not in index)


def _stored_columns(table: pa.Table) -> NamedColumns:
    """A Polars `Categorical` declares no order, and lists its levels in the order it met them."""
    return [
        (field.name, _with_sorted_levels(column) if is_polars_categorical(field) else column)
        for field, column in zip(table.schema, table.columns, strict=True)
    ]


def is_polars_categorical(field: pa.Field) -> bool:
    marks = field.metadata or ()
    return pa.types.is_dictionary(field.type) and any(b"_PL_CATEGORICAL" in mark for mark in marks)


def _with_sorted_levels(column: pa.ChunkedArray) -> pa.ChunkedArray:
    coded = column.cast(pa.dictionary(pa.int64(), pa.large_string())).combine_chunks()
    order = pc.sort_indices(coded.dictionary)
    codes = pc.sort_indices(order).cast(pa.int64()).take(coded.indices)
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, coded.dictionary.take(order))])


def pandas_index(schema: pa.Schema, rows: int) -> tuple[list[str], dict[str, range]]:
    """The fields that hold a data frame's index, and a named range, which pandas only describes."""
    try:
        levels = list(schema.pandas_metadata["index_columns"])
        ranges = {
            str(level["name"]): range(level["start"], level["stop"], level["step"])
            for level in levels
            if isinstance(level, dict) and level["name"] is not None
        }
        ranges = {name: values for name, values in ranges.items() if len(values) == rows}
    except (TypeError, KeyError, ValueError, OverflowError):
        return [], {}
    return [level for level in levels if isinstance(level, str)], ranges


def range_column(values: range) -> pa.ChunkedArray:
    return pa.chunked_array([values.start + float(values.step) * np.arange(len(values))])


def _index_columns(index: Any) -> NamedColumns:
    """The levels of a pandas index that are data: those with a name, and times."""
    levels = [index] if index.nlevels == 1 else map(index.get_level_values, range(index.nlevels))
    return [
        ("" if level.name is None else str(level.name), level)
        for level in levels
        if level.name is not None or level.dtype.kind in "mM" or _holds_periods(level)
    ]


def _of_one_length(columns: NamedColumns) -> NamedColumns:
    for name, values in columns:
        flat = hasattr(values, "__len__") and getattr(values, "ndim", 1) == 1
        if not flat or isinstance(values, str | bytes | Mapping | set):
            fault = "must be a list of values"
        elif len(values) != len(columns[0][1]):
            first, length = columns[0][0][:_SHOWN_LENGTH], len(columns[0][1])
            fault = f"has {len(values)} values but `{first}` has {length}"
        else:
            continue
        pointer = pointer_to("data", name[:200])
        raise InvalidRequest(f"Column `{name[:_SHOWN_LENGTH]}` {fault}.", pointer)
    return columns


def to_arrow(values: Any) -> pa.ChunkedArray:
    """Any sequence as a column. A categorical one is a dictionary of its levels, as declared."""
    if isinstance(values, pa.ChunkedArray):
        return values
    if getattr(values, "dtype", None) is _FLOAT64 and not isinstance(values, np.ma.MaskedArray):
        # NaN marks an empty cell as well as null does.
        return pa.chunked_array([pa.array(np.asarray(values))])
    try:
        if hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc"):
            if hasattr(values, "to_frame"):  # only a frame says which kind of Polars' category
                return _stored_columns(pa.table(values.to_frame()))[0][1]
            return pa.chunked_array(values)
        try:
            column = pa.array(_in_a_type_of_arrow(values), from_pandas=True)
        except OverflowError:  # integers past 64 bits, which may be labels
            column = pa.array(values, pa.decimal256(76), from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        column = _cell_by_cell(values)
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    """A column as one array. Arrow's `combine_chunks` would copy even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _in_a_type_of_arrow(values: Any) -> Any:
    """The same values, where NumPy or pandas holds them in a type that Arrow lacks."""
    if isinstance(getattr(values, "dtype", None), np.dtype):
        values = np.asanyarray(values)
        if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] not in _TIME_UNITS:
            return values.astype(f"{values.dtype.kind}8[us]")
        if values.dtype.kind == "c":  # which as text would pass for a category
            parts = [np.ascontiguousarray(part, np.float64) for part in (values.real, values.imag)]
            return pa.StructArray.from_arrays(parts, ["real", "imaginary"])
        return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder())
    values = getattr(values, "array", values)  # of a pandas Series or Index
    if hasattr(values, "categories"):
        levels = in_one_piece(to_arrow(values.categories.values))
        if isinstance(levels.type, pa.BaseExtensionType | pa.StructType):  # as `pandas.cut` gives
            levels = pa.array(map(as_text, values.categories), pa.large_string())
        codes = values.codes
        return pa.DictionaryArray.from_arrays(codes, levels, mask=codes < 0, safe=False)
    if _holds_periods(values):
        return values.to_timestamp()
    return values.to_dense() if hasattr(values, "to_dense") else values


def _holds_periods(values: Any) -> bool:
    return hasattr(getattr(values, "dtype", None), "freq")


def _cell_by_cell(values: Sequence[Any]) -> pa.Array:
    missing = np.asarray(values.isna()) if hasattr(values, "isna") else map(_is_missing, values)
    cells = [None if gap else cell for cell, gap in zip(values, missing, strict=True)]
    numbers = pa.array(
        [_as_float(cell) if _is_real(cell) else None for cell in cells], pa.float64()
    )
    texts = [None if cell is None else as_text(cell).encode(errors="replace") for cell in cells]
    return pa.StructArray.from_arrays([numbers, pa.array(texts, pa.large_string())], type=MIXED)


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and value != value)


def _is_real(value: Any) -> bool:
    return isinstance(value, Number) and not isinstance(value, bool | complex)


def _as_float(value: Any) -> float:
    return float(value) if abs(value) < 1e308 else np.inf


def as_text(value: Any) -> str:
    """A value as a label. JSON has one kind of number, so 4.0 is `4`."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float):
        return repr(float(value) + 0.0).removesuffix(".0")
    return str(value).removesuffix(" 00:00:00")


def days(times: pa.Array) -> Array:
    """Arrow's dates, timestamps, times and durations as days, and NaN for a null."""
    if pa.types.is_date(times.type):
        times = times.cast(pa.timestamp("ms"))
    per_day = SECONDS_A_DAY * 1000 ** _TIME_UNITS.index(times.type.unit)
    counts = times.view(pa.int32() if times.type.bit_width == 32 else pa.int64()).cast(pa.int64())
    whole, rest = np.divmod(np.asarray(counts.fill_null(0)), per_day)
    return np.where(np.asarray(counts.is_null()), np.nan, whole + rest / per_day)


def to_stream(data: Any) -> memoryview:
    """A table in Arrow's streaming format."""
    columns = columns_of(data)
    table = pa.table(
        [to_arrow(values) for _, values in columns],
        names=[name for name, _ in columns],
        metadata={NOT_A_FILE: b""},
    )
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue())


def to_numbers(values: Any) -> Array | None:
    """A column of numbers, times or booleans as float64, with NaN for an empty cell."""
    column = to_arrow(values)
    kind = column.type
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        return days(in_one_piece(column))
    if pa.types.is_decimal(kind):
        column = column.cast(pa.string())  # the direct cast can miss by a unit in the last place
    elif not (pa.types.is_floating(kind) or pa.types.is_integer(kind) or kind == pa.bool_()):
        return None
    return np.asarray(column.cast(pa.float64(), safe=False))


def to_codes(values: Any) -> Array:
    """Labels of any type as whole numbers that are equal where they are. An empty one is NaN."""
    column = to_arrow(values)
    if column.type == MIXED:
        column = column.flatten()[1]
    elif pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, pc.add(column.cast(pa.float64()), 0.0))
    return np.asarray(in_one_piece(column.dictionary_encode()).indices.cast(pa.float64()))


def to_json_column(values: Any) -> Array | list[Any]:
    """A column for a field that is sent as JSON, with every label still apart from the others."""
    column = to_arrow(values)
    if column.type == MIXED:
        cells = column.to_pylist()
        return [cell["text"] if cell["number"] is None else cell["number"] for cell in cells]
    numbers = None if column.type == pa.bool_() else to_numbers(column)
    if numbers is None or (pa.types.is_integer(column.type) and (abs(numbers) >= 2**53).any()):
        return list(map(_json_cell, column.to_pylist()))
    return numbers


def _json_cell(cell: Any) -> Any:
    if isinstance(cell, int) and abs(cell) >= 2**53:
        return str(cell)
    if cell is None or isinstance(cell, str | int | float):
        return cell
    return float(cell) if _is_real(cell) else as_text(cell)
