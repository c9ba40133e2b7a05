"""A digest of exactly what is compiled into a function.

Numba freezes the constants and copies the subroutines that a function names, wherever they are
defined, and its own cache does not notice when they change. The digest follows those names
through the bytecode, so comments, docstrings, line numbers and unrelated code leave it alone.
"""

import dataclasses
import enum
import hashlib
import sys
from collections.abc import Iterator
from functools import cache
from opcode import EXTENDED_ARG, opmap
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher

# Their versions stand for their content.
_LIBRARIES = sys.stdlib_module_names | {"llvmlite", "numba", "numpy", "scipy"}
_SCALARS = (str, int, float, NoneType, bytes, complex, np.generic)
_LOAD_GLOBAL = opmap["LOAD_GLOBAL"]


class Linked:
    """Machine code that its callers reach through a symbol, and so do not contain."""

    symbol: str

    def link(self) -> object:
        """Define the symbol. Returns what a caller's machine code assumes of it."""
        raise NotImplementedError


def fingerprint(*values: object) -> tuple[str, list[Linked]]:
    """The digest of these values and of all that they name, and what they are linked to."""
    reached: list[Any] = []
    digest = hashlib.sha256(_describe(values, reached).encode())
    seen: dict[Any, None] = {}
    for item in reached:  # which grows as it is read
        if item not in seen:
            seen[item] = None
            text, named = _contents(item)
            digest.update(text.encode())
            reached += named
    return digest.hexdigest()[:24], [item for item in seen if isinstance(item, Linked)]


def definition(function: Any) -> tuple[object, ...]:
    """A function's bytecode, and the values of the names that it does not define."""
    codes = list(_nested(function.__code__))
    attributes = sorted({name for code in codes for name in code.co_names})
    scope = function.__globals__
    named = [scope.get(name) for code in codes for name in _global_names(code)]
    named += [cell.cell_contents for cell in function.__closure__ or ()]
    for value in named:  # which grows by the modules' members
        if isinstance(value, ModuleType) and _is_ours(value.__name__):
            members = [vars(value).get(name) for name in attributes]
            named += [m for m in members if not any(m is known for known in named)]
    bytecode = [
        (code.co_code, code.co_exceptiontable, code.co_names, code.co_varnames, code.co_argcount)
        for code in codes
    ]
    doc = function.__doc__
    constants = [None if c is doc else c for code in codes for c in code.co_consts]
    return function.__module__, bytecode, constants, function.__defaults__, named


@cache
def _contents(item: Any) -> tuple[str, list[Any]]:
    """The description of a function or module, and the others that it names."""
    named: list[Any] = []
    parts: object = ()
    if isinstance(item, ModuleType):
        functions = [f for f in vars(item).values() if isinstance(f, FunctionType)]
        own = [f for f in functions if f.__module__ == item.__name__]
        parts = Path(item.__file__ or "").read_bytes(), own
    elif isinstance(item, FunctionType):
        parts = definition(item)
        if not hasattr(item, "is_jitable"):  # then an extension of Numba in its module emits it
            named.append(sys.modules[item.__module__])
    elif not isinstance(item, Linked):
        parts = definition(item.py_func), item.targetoptions
    return _describe(parts, named), named


def _describe(value: Any, named: list[Any]) -> str:
    """A value as text. Functions appear by name, and are added to `named`."""
    if isinstance(value, _SCALARS):
        return repr(value)
    if isinstance(value, tuple | list):
        kind = _describe(type(value), named) if hasattr(value, "_fields") else ""
        return f"{kind}({','.join([_describe(item, named) for item in value])})"
    if isinstance(value, Linked):
        named.append(value)
        return value.symbol
    if isinstance(value, Dispatcher | FunctionType):
        if _is_ours(value.__module__):
            named.append(value)
        return f"{value.__module__}.{value.__qualname__}"  # type: ignore[union-attr]
    return _describe(_parts(value), named)


def _parts(value: Any) -> object:
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.strides, value.tobytes()
    if isinstance(value, np.dtype | range | slice | enum.Enum):
        return repr(value)
    if isinstance(value, types.Type):
        return str(value), getattr(value, "instance_class", None), getattr(value, "types", None)
    if isinstance(value, type):
        members = list(value) if issubclass(value, enum.Enum) else None
        fields = getattr(value, "_fields", None), getattr(value, "_field_defaults", None)
        return value.__module__, value.__qualname__, members, fields
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    # Modules, built-in functions, ufuncs, and functions in a wrapper such as Numba's `intrinsic`.
    return type(value), getattr(value, "__name__", None), getattr(value, "__wrapped__", None)


def _is_ours(module: str) -> bool:
    return module == "__main__" or module.partition(".")[0] not in _LIBRARIES


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _global_names(code: CodeType) -> list[str]:
    """As `dis` would find them, without its cost of an object for each instruction."""
    indices, high = set(), 0
    for operation, low in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if operation == _LOAD_GLOBAL:
            indices.add((high | low) >> 1)
        high = (high | low) << 8 if operation == EXTENDED_ARG else 0
    return [code.co_names[index] for index in sorted(indices)]
