"""The `model` document: its envelope, and checked access to what a client sends back.

A document may have passed through JavaScript or jsonb, so nothing in it depends on the order
of keys, on 1 against 1.0, or on the sign of zero.
"""

import math
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from types import NoneType
from typing import Any, NoReturn, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fitwell.arrays import Array
from fitwell.errors import InvalidModel, pointer_to
from fitwell.limits import Limits
from fitwell.numerics.vectors import all_finite

FORMAT = 3

# A larger model carries what intervals need only when fitted with `include: ["covariance"]`.
ALWAYS_COVARIANCE = 50


class Curve(Protocol):
    """The part of a model that its kind of fit defines. `x` is shaped (points, features)."""

    @property
    def size(self) -> int:
        """The number of terms or parameters, which measures the work for each point."""

    def values(self, x: Array) -> Array:
        """The curve at each point. NaN or infinite where it is undefined or overflows."""

    def std_errors(self, x: Array) -> Array | None:
        """The standard error of each value, NaN where unknown. None without a covariance."""

    def undetermined(self, x: Array, low: Array, high: Array) -> NDArray[np.bool_] | None:
        """Whether the data leave each value open, or None if they leave none. `low` and `high`
        are the ranges of the fitted features."""


Levels: TypeAlias = Mapping[str, tuple[str, ...]]
ReadCurve: TypeAlias = Callable[["Fields", tuple[str, ...], Levels, Limits], Curve]
"""Opens a model's `curve`, given its features and the levels of those that are categories."""


def model_document(
    kind: str,
    feature_names: Sequence[str],
    x_min: Array | list[float],
    x_max: Array | list[float],
    curve: dict[str, Any],
    *,
    centered: bool = True,
    deviation: float = math.nan,
    dof: int | None = 0,
    weighted_by: str | None = None,
    weighting: str | None = None,
) -> dict[str, Any]:
    """`centered`: R² is about the mean. `deviation` is that of a reading of weight 1."""
    return {
        "format": FORMAT,
        "kind": kind,
        "features": feature_names,
        "x_min": x_min,
        "x_max": x_max,
        "centered": centered,
        "deviation": deviation,
        "dof": dof,
        "weighted_by": weighted_by,
        "weighting": weighting,
        "curve": curve,
    }


class Fields:
    """An untrusted object in a model. Each reader returns a sound value or refuses the model."""

    def __init__(self, members: Any, path: tuple[str, ...] = ("model",)) -> None:
        self._path = path
        if not isinstance(members, dict):
            self.refuse(None, "must be an object")
        self._members: dict[str, Any] = members

    def refuse(self, key: str | None, rule: str) -> NoReturn:
        path = self._path if key is None else (*self._path, key)
        raise InvalidModel(
            f"`{'.'.join(path)}` {rule}. Send the model as the fit returned it.", pointer_to(*path)
        )

    def has(self, key: str) -> bool:
        """Whether the member would be written as anything but null."""
        value = self._members.get(key)
        return value is not None and not (isinstance(value, float) and not math.isfinite(value))

    def child(self, key: str) -> "Fields":
        return Fields(self._members.get(key), (*self._path, key))

    def flag(self, key: str) -> bool:
        if not isinstance(value := self._members.get(key), bool):
            self.refuse(key, "must be true or false")
        return value

    def text(self, key: str, among: Collection[str] | None = None) -> str:
        if not isinstance(value := self._members.get(key), str):
            self.refuse(key, "must be a string")
        if among is not None and value not in among:
            self.refuse(key, f"must be one of {', '.join(among)}")
        return value

    def names(self, key: str) -> tuple[str, ...]:
        value = self._members.get(key)
        if not isinstance(value, list | tuple) or set(map(type, value)) - {str}:
            self.refuse(key, "must be a list of names")
        if len(set(value)) < len(value):
            self.refuse(key, "must not repeat a name")
        return tuple(value)

    def number(self, key: str) -> float:
        value: Any = self._members.get(key)
        if not _is_number(type(value)) or not abs(value) <= sys.float_info.max:
            self.refuse(key, "must be a finite number")
        return float(value)

    def integer(self, key: str, least: int, most: int) -> int:
        value = self.number(key)
        if not (least <= value <= most and value.is_integer()):
            self.refuse(key, f"must be a whole number from {least} to {most}")
        return int(value)

    def array(self, key: str, shape: tuple[int | None, ...], *, gaps: bool = False) -> Array:
        """Finite numbers of this shape, where None is any length. With `gaps`, null is NaN."""
        value = self._members.get(key)
        array = _as_array(value, shape, gaps)
        if array is None or not (gaps or all_finite(array.ravel())):
            sizes = " × ".join("n" if size is None else str(size) for size in shape)
            self.refuse(key, f"must be {sizes} finite numbers")
        return array


def _as_array(value: Any, shape: tuple[int | None, ...], gaps: bool) -> Array | None:
    if not isinstance(value, np.ndarray) and not _only_numbers(value, len(shape), gaps):
        return None
    try:
        array = np.asarray(value, dtype=np.float64, order="C")
    except (ValueError, OverflowError):
        return None
    if array.shape == shape:
        return array
    if array.shape == (0,) and not shape[0]:
        return array.reshape([size or 0 for size in shape])
    fits = array.ndim == len(shape) and all(
        size in (None, found) for size, found in zip(shape, array.shape, strict=True)
    )
    return array if fits else None


def _only_numbers(value: Any, depth: int, gaps: bool) -> bool:
    if not isinstance(value, list | tuple):
        return False
    if depth > 1:
        return all(_only_numbers(row, depth - 1, gaps) for row in value)
    return all(_is_number(kind) or (gaps and kind is NoneType) for kind in set(map(type, value)))


def _is_number(kind: type) -> bool:
    return issubclass(kind, int | float) and kind is not bool
