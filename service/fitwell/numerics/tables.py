"""Tables of records that hold arrays, for kernels that work on many series.

A class declares the fields, and annotates each array with its one or two dimensions, each of
which is a number or the name of one:

    class Line:
        rss: float
        weights: Annotated[Array, "terms"]

A kernel sees `lines[s].weights` just as NumPy's record arrays give it. Numba's own records would
fix the shapes when the kernel is compiled. These look them up in a directory that comes with the
table, so one kernel serves any number of terms, and a record is passed as two words however many
arrays it holds.
"""

import operator
import zlib
from functools import cache
from typing import Any, NamedTuple, TypeAlias, get_type_hints

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.core.typing import templates
from numba.extending import (
    NativeValue,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)
from numba.np.arrayobj import populate_array

from fitwell.arrays import Array, Indices

Table: TypeAlias = Any
"""What Python gives a kernel: a row of bytes for each record, and the directory of their fields.
That has a row for each field: its offset in bytes, and its dimensions."""

_FORMATS = {float: "float64", int: "int64", bool: "bool", Array: "float64", Indices: "int64"}


@cache
def _fields(declaration: type) -> tuple[tuple[str, str, tuple[int | str, ...]], ...]:
    """The name, format and dimensions of each field. Those of base classes come first."""
    hints = get_type_hints(declaration, include_extras=True)
    return tuple(
        (name, _FORMATS[kind], getattr(hints[name], "__metadata__", ()))
        for name, kind in get_type_hints(declaration).items()
    )


class Format(NamedTuple):
    """The records of one declaration, with given dimensions."""

    dtype: Any
    directory: Indices

    @staticmethod
    def of(declaration: type, **sizes: int) -> "Format":
        shapes = [[sizes.get(str(d), d) for d in own] for _, _, own in _fields(declaration)]
        return _format(_fields(declaration), shapes)

    def zeros(self, count: int) -> Table:
        return np.zeros((count, self.dtype.itemsize), np.uint8), self.directory

    def records(self, table: Table) -> Any:
        """The table as a NumPy array of records, which shares its memory."""
        return np.frombuffer(table[0], self.dtype)

    def copy_from(self, table: Table) -> Any:
        """Records with just these fields, from a table whose declaration inherits this one."""
        return np.frombuffer(table[0][:, : self.dtype.itemsize].copy(), self.dtype)


def record_of(declaration: type, **values: Any) -> Table:
    """A table of one record, whose arrays have the shapes of these values."""
    fields = _fields(declaration)
    layout = _format(fields, [np.shape(values[name]) for name, _, _ in fields])
    table = layout.zeros(1)
    layout.records(table)[0] = tuple(values[name] for name, _, _ in fields)
    return table


def take(table: Table, indices: Indices) -> Table:
    return table[0][indices], table[1]


def _format(fields: Any, shapes: list[Any]) -> Format:
    pairs = list(zip(fields, shapes, strict=True))
    dtype: Any = np.dtype([(name, kind, tuple(own)) for (name, kind, _), own in pairs], align=True)
    rows = [[dtype.fields[name][1], *own, 0, 0][:3] for (name, _, _), own in pairs]
    return Format(dtype, np.array(rows, np.int64))


class _PythonRecord:
    """A record with its fields as attributes. NumPy's own would hide one named `size`."""

    def __init__(self, record: Any) -> None:
        self.__dict__["_record"] = record

    def __getattr__(self, name: str) -> Any:
        return self._record[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self._record[name] = value


class RecordType(types.Type):  # type: ignore[misc]
    """A record in the signature of a kernel. Python passes a table of one record for it."""

    def __init__(self, declaration: type) -> None:
        self.fields = tuple((name, kind, len(own)) for name, kind, own in _fields(declaration))
        super().__init__(f"{type(self).__name__}{self.fields}")

    @property
    def mangling_args(self) -> Any:
        return type(self).__name__, [zlib.crc32(self.name.encode())]

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if context.can_convert(other, _PYTHON_TABLE) else None

    def in_python(self, value: Any) -> Any:
        """What a kernel that runs as plain Python works on."""
        return self._records(value)[0] if isinstance(value, tuple) else value

    def _records(self, table: Table) -> list[_PythonRecord]:
        """The table may be of a declaration that inherits this one, and so have longer rows."""
        rows, directory = table
        shapes = [row[1 : 1 + n] for row, (_, _, n) in zip(directory, self.fields, strict=False)]
        dtype = _format(self.fields, shapes).dtype
        return [_PythonRecord(np.frombuffer(row, dtype, 1)[0]) for row in rows]


class TableType(RecordType):
    """A table in the signature of a kernel, which has a length and gives its records by index."""

    def __init__(self, declaration: type) -> None:
        super().__init__(declaration)
        self.record = RecordType(declaration)

    def in_python(self, value: Any) -> Any:
        return self._records(value)


_PYTHON_TABLE = types.Tuple(
    [types.Array(kind, 2, "C", readonly=True) for kind in (types.uint8, types.int64)]
)
_RECORD = [("data", types.CPointer(types.uint8)), ("directory", types.CPointer(types.int64))]
_TABLE = [*_RECORD, ("count", types.int64), ("step", types.int64)]
register_model(RecordType)(lambda manager, kind: models.StructModel(manager, kind, _RECORD))
register_model(TableType)(lambda manager, kind: models.StructModel(manager, kind, _TABLE))


@unbox(RecordType)  # type: ignore[untyped-decorator]
def _unbox(kind: RecordType, value: Any, c: Any) -> Any:
    """Python holds the table during the call, so compiled code counts no references to it."""
    native, out = (
        c.unbox(_PYTHON_TABLE, value),
        cgutils.create_struct_proxy(kind)(c.context, c.builder),
    )
    parts = zip(_PYTHON_TABLE, cgutils.unpack_tuple(c.builder, native.value), strict=True)
    rows, directory = (c.context.make_array(own)(c.context, c.builder, part) for own, part in parts)
    out.data, out.directory = rows.data, directory.data
    if isinstance(kind, TableType):
        out.count, out.step = cgutils.unpack_tuple(c.builder, rows.shape)
    if c.context.enable_nrt:
        c.context.nrt.decref(c.builder, _PYTHON_TABLE, native.value)
    return NativeValue(out._getvalue(), native.is_error)


@templates.infer_global(len)
class _Length(templates.AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, keywords: Any) -> Any:
        return types.int64(*arguments) if isinstance(arguments[0], TableType) else None


@templates.infer_global(operator.getitem)
class _Item(templates.AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, keywords: Any) -> Any:
        table = arguments[0]
        return table.record(table, types.int64) if isinstance(table, TableType) else None


@templates.infer_getattr
class _Field(templates.AttributeTemplate):  # type: ignore[misc]
    key = RecordType

    def generic_resolve(self, record: RecordType, name: str) -> Any:
        return _field(record, name)[1]


def _field(record: RecordType, name: str) -> tuple[int, Any]:
    """The place of a field in the directory, and its type, which is None if there is none."""
    for place, (own, kind, dimensions) in enumerate(record.fields):
        if own == name:
            number = types.boolean if kind == "bool" else getattr(types, kind)
            return place, types.Array(number, dimensions, "C") if dimensions else number
    return 0, None


@lower_builtin(len, TableType)  # type: ignore[untyped-decorator]
def _emit_length(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 2)


@lower_builtin(operator.getitem, TableType, types.int64)  # type: ignore[untyped-decorator]
def _emit_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data, directory, _, step = cgutils.unpack_tuple(builder, values[0], 4)
    record = cgutils.create_struct_proxy(signature.return_type)(context, builder)
    record.data, record.directory = builder.gep(data, [builder.mul(values[1], step)]), directory
    return record._getvalue()


def _locate(context: Any, builder: Any, record: RecordType, value: Any, name: str) -> Any:
    """The type of a field, its address and its shape."""
    (data, directory), (place, kind) = cgutils.unpack_tuple(builder, value, 2), _field(record, name)
    entries = [builder.load(cgutils.gep(builder, directory, 3 * place + i)) for i in range(3)]
    for entry in entries:  # which lets the compiler take them out of loops
        entry.set_metadata("invariant.load", builder.module.add_metadata([]))
    pointer = context.get_data_type(getattr(kind, "dtype", kind)).as_pointer()
    return kind, builder.bitcast(builder.gep(data, entries[:1]), pointer), entries[1:]


@lower_getattr_generic(RecordType)  # type: ignore[untyped-decorator]
def _emit_read(context: Any, builder: Any, record: RecordType, value: Any, name: str) -> Any:
    kind, address, shape = _locate(context, builder, record, value, name)
    if not isinstance(kind, types.Array):
        return context.unpack_value(builder, kind, address)
    array, size = context.make_array(kind)(context, builder), context.get_constant(types.int64, 8)
    strides = [builder.mul(shape[1], size), size][-kind.ndim :]
    return populate_array(array, address, shape[: kind.ndim], strides, size, None)._getvalue()


@lower_setattr_generic(RecordType)  # type: ignore[untyped-decorator]
def _emit_write(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    kind, address, _ = _locate(context, builder, signature.args[0], values[0], name)
    value = context.cast(builder, values[1], signature.args[1], kind)
    context.pack_value(builder, kind, value, address)
