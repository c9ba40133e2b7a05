"""The fields that hold data. Whatever their source, they leave here as finite float64 arrays."""

from collections.abc import Sized
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from numbers import Real
from typing import Annotated, Any, TypeAlias

import numpy as np
from pydantic import AfterValidator, PlainSerializer, PlainValidator
from pydantic_core import CoreSchema, PydanticCustomError, core_schema

from fitwell.arrays import Array, Indices
from fitwell.numerics.vectors import all_finite
from fitwell.runtime.threads import parallel_map, spans
from fitwell.specs.base import LARGEST_INTEGER, Flawed

_NOT_A_NUMBER = "must be a number, not null, NaN, infinity, text, a boolean or a list"
_FLOAT64 = np.dtype(np.float64)
_PIECE = 2**20
_Cell: TypeAlias = float | str | bool | None


def flaw(rule: str, *path: int) -> PydanticCustomError:
    """A field's error, at `path` below it. `rule` follows the field's name in a sentence."""
    return PydanticCustomError("flaw", "{rule}", {"rule": rule, "path": path})


@dataclass(frozen=True)
class Numbers:
    """An array of numbers. Its JSON schema says exactly what `check` accepts."""

    single: bool = False
    """Whether one number may stand for every row. It comes out as an array of no dimensions."""
    lists: bool = True
    rows: bool = False
    widths: tuple[int, ...] = ()
    least: int | None = None
    integers: bool = False

    def check(self, value: Any) -> Array:
        if type(value) is not np.ndarray or value.dtype is not _FLOAT64:
            value = self._converted(value)
        if value.ndim > 2 or not (self.single, self.lists, self.rows)[value.ndim]:
            raise flaw(f"must be {self._shape()}")
        if value.size == 0:
            raise flaw("must not be empty")
        if self.widths and value.shape[1] not in self.widths:
            raise flaw(f"must have {' or '.join(map(str, self.widths))} values", 0)
        numbers: Array = np.asarray(value, order="C")
        if not (all_finite if numbers.size <= _PIECE else _all_finite_in_pieces)(numbers.ravel()):
            raise flaw(_NOT_A_NUMBER, *_first(~np.isfinite(numbers)))
        if self.least is not None and (low := numbers < self.least).any():
            raise flaw(f"must be at least {self.least}", *_first(low))
        if self.integers and (odd := (numbers % 1 != 0) | (abs(numbers) > LARGEST_INTEGER)).any():
            raise flaw("must be a whole number, at most 2^53 in size", *_first(odd))
        return numbers

    def _converted(self, value: Any) -> Array:
        if type(value) is float:
            return np.array(value)
        if isinstance(value, Flawed):
            raise flaw(value.rule, *value.path)
        if isinstance(value, str | dict):
            raise flaw(f"must be {self._shape()}")
        try:
            array = np.asarray(value)
        except ValueError:
            raise _first_flaw(value) from None
        if array.ndim == 0 and not _is_number(value):
            raise flaw(f"must be {self._shape()}")
        suspect = array.dtype.kind not in "iuf" or _holds_booleans(value, array.ndim)
        if array.ndim and suspect and (error := _first_flaw(value)):
            raise error
        try:
            return array.astype(np.float64, order="C", copy=False)
        except OverflowError:
            raise flaw("must hold numbers that float64 can, below 1.8e308") from None

    def _shape(self) -> str:
        shapes = ("a number", "a list of numbers", "a list of rows of numbers")
        allowed = (self.single, self.lists, self.rows)
        return " or ".join(shape for shape, ok in zip(shapes, allowed, strict=True) if ok)

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self.check)

    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> dict[str, Any]:
        item: dict[str, Any] = {"type": "number"}
        if self.integers:
            item = {"type": "integer", "minimum": -LARGEST_INTEGER, "maximum": LARGEST_INTEGER}
        if self.least is not None:
            item["minimum"] = self.least
        row = numbers = {"type": "array", "items": item, "minItems": 1}
        if self.widths:
            row = numbers | {"minItems": min(self.widths), "maxItems": max(self.widths)}
        shapes = [item] * self.single + [numbers] * self.lists
        shapes += [numbers | {"items": row}] * self.rows
        return shapes[0] if len(shapes) == 1 else {"anyOf": shapes}


def _all_finite_in_pieces(values: Array) -> bool:
    return all(parallel_map(lambda span: all_finite(values[span]), spans(len(values), _PIECE)))


def _first(found: np.ndarray) -> list[int]:
    return [int(index) for index in np.unravel_index(found.argmax(), found.shape)]


def _first_flaw(items: Any) -> Any:
    """The error of the first item that is not like the first: a number, or a row of them."""
    width = len(items[0]) if len(items) and _is_row(items[0]) else None
    for index, item in enumerate(items):
        if width is None:
            if not _is_number(item):
                return flaw(_NOT_A_NUMBER, index)
        elif not _is_row(item):
            return flaw("must be a row of numbers, as the first one is", index)
        elif len(item) != width:
            return flaw("must have as many values as the first row", index)
        else:
            for column, cell in enumerate(item):
                if not _is_number(cell):
                    return flaw(_NOT_A_NUMBER, index, column)
    return None


def _holds_booleans(value: Any, dimensions: int) -> bool:
    """NumPy would take a list's true for 1, where a request's is refused."""
    cells = chain.from_iterable(value) if dimensions == 2 else value
    return isinstance(value, list) and bool in map(type, cells)


def _is_row(item: Any) -> bool:
    return isinstance(item, list | tuple | np.ndarray)


def _is_number(item: Any) -> bool:
    return isinstance(item, Real | Decimal) and not isinstance(item, bool | np.timedelta64)


def _as_integers(value: Array) -> Any:
    return value.astype(np.int64)


def _as_codes(value: Any) -> Indices:
    """Labels of any kind as integers from 0, equal where the labels are."""
    if isinstance(value, Flawed) and not isinstance(value, list):
        raise flaw(value.rule, *value.path)
    if not isinstance(value, list):
        value = np.asarray(value)
        if value.ndim == 1 and value.dtype.kind in "biuf" and np.isfinite(value).all():
            if value.dtype.kind == "f" and (vague := abs(value) >= LARGEST_INTEGER).any():
                raise flaw("must be text, since numbers from 2^53 up run together", *_first(vague))
            return np.unique(value, return_inverse=True)[1].astype(np.int64)
        if value.ndim != 1:
            raise flaw("must be a list of labels")
    codes: dict[Any, int] = {}
    for index, label in enumerate(value):
        if not isinstance(label, str | Real | np.datetime64) or label != label:
            raise flaw("must be a number or text", index)
    return np.array([codes.setdefault(label, len(codes)) for label in value], np.int64)


@dataclass(frozen=True)
class NamedPoints:
    """Points as a table, whose columns are matched to a fit's features by their names."""

    columns: dict[str, Any]

    def __len__(self) -> int:
        return max((len(one) for one in self.columns.values() if isinstance(one, Sized)), default=0)


def _as_points(value: Any) -> Array | NamedPoints:
    if isinstance(value, NamedPoints):  # as when a sweep makes the spec of its fits
        return value
    return NamedPoints(value) if isinstance(value, dict) else FEATURES.check(value)


def _as_sent(points: Array | NamedPoints) -> Any:
    return points.columns if isinstance(points, NamedPoints) else points


COLUMN, FEATURES = Numbers(), Numbers(rows=True)

Column: TypeAlias = Annotated[Array, COLUMN]
ColumnOrNumber: TypeAlias = Annotated[Array, Numbers(single=True)]
Features: TypeAlias = Annotated[Array, FEATURES]
Points: TypeAlias = Annotated[
    Array | NamedPoints,
    PlainValidator(_as_points, json_schema_input_type=Features | dict[str, list[_Cell]]),
    PlainSerializer(_as_sent, Any),
]
Integers: TypeAlias = Annotated[Indices, Numbers(integers=True), AfterValidator(_as_integers)]
Labels: TypeAlias = Annotated[
    Indices, PlainValidator(_as_codes, json_schema_input_type=list[str] | list[float])
]
