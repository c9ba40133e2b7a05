"""Mutable structures for compiled code, declared as annotated classes.

A NamedTuple cannot change, so whatever a fit updates lives in NumPy records. The class gives
their fields names and types, and is never instantiated.
"""

from collections.abc import Iterator
from inspect import get_annotations
from typing import Any, Protocol, TypeVar, overload

import numpy as np

from fitwell.arrays import Array
from fitwell.numerics.jit import jitable as jitable

T = TypeVar("T")

_FORMATS = {float: np.float64, int: np.int64, bool: np.bool_}


class Records(Protocol[T]):
    """An array of records. An item is a view, and a field's name gives that field of each."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[T]: ...
    def __setitem__(self, index: int, record: T) -> None: ...
    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: str) -> Array: ...


def dtype_of(declaration: type) -> Any:
    """The dtype of a class's numbers and flags. Its records have attributes in Python too."""
    fields = [
        (name, _FORMATS[kind])
        for name, kind in get_annotations(declaration).items()
        if kind in _FORMATS
    ]
    return np.dtype((np.record, fields), align=True)


def copied(records: Any, dtype: Any) -> Any:
    """As bytes, since NumPy takes twenty times as long to copy records."""
    return np.frombuffer(bytearray(records.tobytes()), dtype)
