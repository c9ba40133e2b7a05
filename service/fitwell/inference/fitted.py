"""A `model` document, checked and ready to evaluate."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from fitwell.arrays import Array
from fitwell.inference.document import FORMAT, Curve, Fields, ReadCurve
from fitwell.limits import Limits
from fitwell.numerics.distributions import t_quantile
from fitwell.specs.curves import Weighting


@dataclass(slots=True)
class FittedModel:
    kind: str
    feature_names: tuple[str, ...]
    x_min: Array
    x_max: Array
    centered: bool
    deviation: float
    """Of a reading of weight 1. NaN when unknown."""
    dof: int | None
    weighted_by: str | None
    weighting: str | None
    levels: dict[str, tuple[str, ...]]
    """Each category's levels. The curve takes their indices."""
    dates: tuple[str, ...]
    curve: Curve

    @property
    def has_intervals(self) -> bool:
        """A penalty biases a fit, so that intervals about it would not cover the truth."""
        return self.kind in ("ols", "nonlinear")

    def undetermined(self, x: Array) -> NDArray[np.bool_] | None:
        """The points at which the data do not determine the curve, if there can be any."""
        return self.curve.undetermined(x, self.x_min, self.x_max)

    def std_errors(self, x: Array) -> Array | None:
        """The standard error of the curve at each point, and NaN where it is undetermined."""
        errors = self.curve.std_errors(x)
        if errors is not None and (undetermined := self.undetermined(x)) is not None:
            errors[undetermined] = math.nan
        return errors

    def reading_deviations(self, x: Array, values: Array, weights: Array | None = None) -> Array:
        """The standard deviation of one new reading at each point, where the curve has `values`."""
        deviations = self.deviation * np.sqrt(self.relative_variances(x, values))
        return deviations if weights is None else deviations / np.sqrt(weights)

    def relative_variances(self, x: Array, values: Array) -> Array:
        """The inverse of the weights that `weighting` gives. NaN where it gives none."""
        if self.weighting is None:
            return np.ones(len(values))
        size = x[:, 0] if "x" in self.weighting else values
        return size * size if self.weighting.endswith("^2") else np.where(size >= 0, size, math.nan)

    def critical_value(self, level: float) -> float:
        return t_quantile(level, math.inf if self.dof is None else self.dof)


def read_model(
    document: Any,
    readers: Mapping[str, ReadCurve],
    limits: Limits,
) -> FittedModel:
    """`readers` open the `curve` of each kind of model."""
    fields = Fields(document)
    if (version := fields.number("format")) not in range(1, FORMAT + 1):
        fields.refuse("format", f"must be from 1 to {FORMAT}, the newest that this release reads")
    kind, names = fields.text("kind", readers), fields.names("features")
    if not names:
        fields.refuse("features", "must not be empty")
    x_min, x_max = fields.array("x_min", (len(names),)), fields.array("x_max", (len(names),))
    if (x_min > x_max).any():
        fields.refuse("x_min", "must not exceed `x_max`")
    # Format 1 held the variance, which underflows long before the deviation does.
    noise = math.sqrt(_size(fields, "variance")) if version == 1 else _size(fields, "deviation")
    levels = _levels(fields, names)
    return FittedModel(
        kind,
        names,
        x_min,
        x_max,
        fields.flag("centered"),
        noise,
        fields.integer("dof", 0, 2**53) if fields.has("dof") else None,
        _choice(fields, "weighted_by", ("sample_weight", "sigma")),
        _choice(fields, "weighting", get_args(Weighting)),
        levels,
        fields.names("dates") if fields.has("dates") else (),
        readers[kind](fields.child("curve"), names, levels, limits),
    )


def _size(fields: Fields, key: str) -> float:
    size = fields.number(key) if fields.has(key) else math.nan
    if size < 0:
        fields.refuse(key, "must not be negative")
    return size


def _levels(fields: Fields, features: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    if not fields.has("levels"):
        return {}
    levels = fields.child("levels")
    return {name: levels.names(name) for name in features if levels.has(name)}


def _choice(fields: Fields, key: str, among: tuple[str, ...]) -> str | None:
    return fields.text(key, among) if fields.has(key) else None
