"""A fitted formula in a `model` document."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitwell.arrays import Array
from fitwell.errors import InvalidFormula
from fitwell.formula import Formula, restore
from fitwell.inference.document import Fields
from fitwell.limits import Limits
from fitwell.runtime.threads import parallel_map, spans

# A value depends on an undetermined direction unless its terms cancel to this share.
_CANCELLED = 1e-6

# A parameter that has faded out still moves the curve by a trace. A value is undetermined only if
# it can move by this share of the curve's height.
_NOTICEABLE = 1e-2
# An amplitude under this share of the largest is 0 but for rounding, and has no size of its own.
_ROUNDED_ZERO = 1e-13

_CELLS_PER_PIECE = 2**17


@dataclass(frozen=True, slots=True)
class Uncertainty:
    """The covariance of the `free` parameters is variance·FᵀF, with F the factor.

    A factor keeps its digits where the covariance itself would cancel them away.
    """

    free: tuple[int, ...]
    variance: float
    factor: Array
    undetermined: Array
    """Directions, one to a row, in which the parameters can move without changing the fit."""


@dataclass(frozen=True, slots=True)
class FormulaCurve:
    formula: Formula
    parameters: Array
    uncertainty: Uncertainty | None

    @property
    def size(self) -> int:
        return len(self.parameters)

    def values(self, x: Array) -> Array:
        return self.formula.evaluate(self.parameters, x)

    def std_errors(self, x: Array) -> Array | None:
        if (known := self.uncertainty) is None:
            return None
        variances = np.empty(len(x))

        @np.errstate(all="ignore")
        def fill(rows: slice) -> None:
            _, slopes = self.formula.jacobian(self.parameters, x[rows], known.free)
            spread = (np.sqrt(known.variance) * known.factor) @ slopes
            variances[rows] = np.einsum("ij,ij->j", spread, spread) + 0.0 * known.variance
            if len(known.undetermined):
                variances[rows][_changes(known.undetermined, slopes).any(axis=0)] = np.nan

        parallel_map(fill, spans(len(x), _CELLS_PER_PIECE // self.size + 1))
        return np.sqrt(variances)

    def undetermined(self, x: Array, low: Array, high: Array) -> NDArray[np.bool_] | None:
        """The points at which other parameters, which fit equally well, give another value.

        Only directions that move an amplitude count. The others merely shift a step between two
        rows, and such a curve is still to be drawn whole.
        """
        if (known := self.uncertainty) is None or not len(known.undetermined):
            return None
        is_linear = np.isin(known.free, self.formula.linear)
        directions = known.undetermined[known.undetermined[:, is_linear].any(axis=1)]
        sizes = np.abs(self.parameters.take(known.free))
        sizes[is_linear & (sizes < _ROUNDED_ZERO * sizes[is_linear].max(initial=0.0))] = 0.0
        height = np.nan_to_num(np.abs(self.values(np.array([low, high])))).max()

        @np.errstate(all="ignore")
        def find(rows: slice) -> Any:
            values, slopes = self.formula.jacobian(self.parameters, x[rows], known.free)
            # Each direction goes as far as to change some parameter by its own size.
            reach = np.abs(directions / np.where(sizes, sizes, 1.0)).max(axis=1)
            changes = _changes(directions, slopes) / reach[:, None]
            return (changes > _NOTICEABLE * np.maximum(np.abs(values), height)).any(axis=0)

        return np.concatenate(parallel_map(find, spans(len(x), _CELLS_PER_PIECE // self.size + 1)))


def _changes(directions: Array, slopes: Array) -> Array:
    """How fast each value changes along each direction, or 0 where its terms cancel."""
    changes: Array = np.abs(directions @ slopes)
    return np.where(changes > _CANCELLED * (np.abs(directions) @ np.abs(slopes)), changes, 0.0)


def read_curve(curve: Fields, feature_names: tuple[str, ...], limits: Limits) -> FormulaCurve:
    """The `curve` member of a nonlinear model, as `CurveFits.model` writes it."""
    try:
        formula = restore(curve.text("formula"), feature_names, limits)
    except InvalidFormula:
        curve.refuse("formula", "is not a valid formula in the model's features")
    names, values = formula.parameters, curve.child("parameters")
    parameters = np.array([values.number(name) for name in names])
    if not curve.has("covariance"):
        return FormulaCurve(formula, parameters, None)

    covariance = curve.child("covariance")
    fitted = covariance.names("names")
    if not set(fitted) <= set(names):
        covariance.refuse("names", "must name parameters of the formula")
    variance = covariance.number("variance") if covariance.has("variance") else np.nan
    if variance < 0.0:
        covariance.refuse("variance", "must not be negative")
    factor = covariance.array("factor", (None, len(fitted)), gaps=True)
    undetermined = np.empty((0, len(fitted)))
    if covariance.has("undetermined"):
        undetermined = covariance.array("undetermined", (None, len(fitted)), gaps=True)
    if len(factor) + len(undetermined) > len(fitted):
        covariance.refuse("factor", "has more rows than there are parameters")
    free = tuple(map(names.index, fitted))
    return FormulaCurve(formula, parameters, Uncertainty(free, variance, factor, undetermined))
