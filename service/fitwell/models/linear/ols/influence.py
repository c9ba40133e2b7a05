"""How much each row and each term matters: leverage, Cook's distance, variance inflation."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np

from fitwell.arrays import Array
from fitwell.data import Data, Rows
from fitwell.models.linear.curve import LinearCurve
from fitwell.models.linear.design import Basis
from fitwell.models.linear.factor import Factor
from fitwell.models.linear.passes import Mask

BY_ROW = ("leverage", "studentized_residuals", "cooks_distance")
# Past this leverage a row has a weight to itself, and its residual is only rounding.
_ALONE = 1.0 - 1e-10


@dataclass(frozen=True, slots=True)
class Projection:
    """A fit as the projection of y on orthonormal functions, in the units of its basis."""

    basis: Basis
    coefficients: Array
    functions: Array

    def residuals(self, data: Data) -> Array:
        curve = LinearCurve(self.basis.design, self.basis.knots, self.coefficients)
        return data.y * self.basis.y_unit - curve.values(data.x)

    def scores(self, data: Data) -> Array:
        """Each row's weight times its residual."""
        residuals = self.residuals(data)
        return residuals if data.weights is None else residuals * self.basis.weights(data)

    def leverages(self, data: Data) -> Array:
        """The diagonal of the hat matrix."""
        basis = self.basis
        curve = LinearCurve(basis.design, basis.knots, self.coefficients, self.functions, 1.0)
        lengths = curve.std_errors(data.x)
        assert lengths is not None
        leverages = basis.weights(data) * lengths * lengths
        return np.where(leverages < _ALONE, leverages, 1.0)

    def at_lone_rows(self, data: Data) -> Array:
        """The weighted functions at each row of leverage 1, whose residual shows no noise."""
        lone = data.take(np.flatnonzero(self.leverages(data) == 1.0))
        values: Array = self.functions @ self.basis.at(lone.x) * np.sqrt(self.basis.weights(lone))
        return values


def lone_rows(rows: Rows, fit: Projection) -> Array:
    """`Projection.at_lone_rows` of all the rows, with a row for each of them."""
    return rows.reduce(fit.at_lone_rows, _side_by_side).T


def by_row(
    rows: Rows, fit: Projection, rss: float, parameters: int, include: Collection[str]
) -> dict[str, Array]:
    """Those of `BY_ROW` that are included, as statsmodels' `OLSInfluence` defines them."""
    leverage, residuals = rows.reduce(partial(_by_row, fit), _side_by_side)
    dof, slack = rows.n - parameters or math.nan, np.where(leverage < 1.0, 1.0 - leverage, np.nan)
    standardized = residuals / np.sqrt(slack)
    # The variance of the noise, as the other rows alone estimate it.
    without = np.maximum(rss - standardized**2, 0.0) / (dof - 1 or math.nan)
    cooks = standardized**2 * dof / rss * leverage / slack / parameters
    found = leverage, standardized / np.sqrt(without), cooks
    return {name: values for name, values in zip(BY_ROW, found, strict=True) if name in include}


@np.errstate(all="ignore")
def _by_row(fit: Projection, data: Data) -> Array:
    return np.array([fit.leverages(data), np.sqrt(fit.basis.weights(data)) * fit.residuals(data)])


def _side_by_side(a: Array, b: Array) -> Array:
    return np.hstack([a, b])


def variance_inflation(factor: Factor, baseline: Factor, dependent: Mask) -> Array:
    """For each term, 1/(1 − R²) of its fit by the others. R² is taken as the fit's own is."""
    slopes = factor.to_weights(factor.functions)[:, 1:]
    norms = baseline.term_norms
    return np.where((norms > 0.0) & ~dependent[1:], ((slopes * norms) ** 2).sum(axis=0), np.nan)
