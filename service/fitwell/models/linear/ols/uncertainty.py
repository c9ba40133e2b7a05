"""How noise in `y` reaches the weights: through functions that are orthonormal on the data."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from fitwell.arrays import Array, Indices
from fitwell.models.linear.factor import Factor, Fits
from fitwell.models.linear.factor.routes import may_span_constant
from fitwell.models.linear.factor.sizes import TOTAL, standard_errors
from fitwell.models.linear.passes import Mask, multiply
from fitwell.numerics.qr import rank_detecting_qr

# A covariance whose least eigenvalue is below this share of its greatest cannot be inverted.
_SINGULAR = 1e-12
# A robust standard error below this share of the classical one is the rounding of a zero.
_VANISHED = 1e-7
# An estimate rests on rows of leverage 1 if they give more than this share of its classical error.
UNSEEN = 1e-5


class Span(NamedTuple):
    """That of the terms whose weights are free to move."""

    functions: Array
    """Like `Factor.functions`."""
    weights: Array
    """The same functions, as weights of the terms."""
    effects: Array
    """The fit's part along each of them but the constant."""

    def spread_by(self, covariance: Array) -> "Span":
        """Mixed so that a fit with this covariance along them has unit, independent errors."""
        if not np.isfinite(covariance).all():
            return Span(0.0 * self.functions, math.nan * self.weights, self.effects)
        variances, directions = _eigen(covariance)
        root = (directions * np.sqrt(variances.clip(0.0))).T * _scales(covariance)
        return Span(multiply(root, self.functions), multiply(root, self.weights), self.effects)


class Solved(NamedTuple):
    """A fit, in the units of its basis, with what its errors follow from."""

    fits: Fits
    solver: str
    held: Mask | None
    """The terms that rest on a bound. None if bounds played no part."""
    span: Span
    parameters: int
    scatter: float
    """The RSS, or what stands for it under a robust loss."""
    covariance: Array | None
    """Along the span's functions, at unit noise. None if they are orthonormal on the data."""
    members: dict[str, Any]
    """What its solver adds to the response."""


def span_of(factor: Factor, fits: Fits, held: Mask | None) -> Span:
    """`held`: the terms that rest on a bound."""
    if held is None:
        return Span(factor.functions, factor.to_weights(factor.functions), factor.columns[-1])
    free = np.flatnonzero(~held & (factor.term_norms > 0.0))
    independent = free if len(factor.pivots) == factor.count else _independent(factor, free)
    unit_columns, triangle = np.linalg.qr(factor.term_columns[independent].T)
    slopes = np.zeros((len(independent) + 1, factor.count))
    slopes[1:, independent] = np.linalg.inv(triangle).T
    fitted = np.vstack([np.zeros(factor.rank), unit_columns.T]).copy()
    weights, functions, _ = factor.complete(slopes, fitted, with_mean=False)
    weights[0, 0] = functions[0, 0] = factor.functions[0, 0]
    return Span(
        functions, weights, fits.weights[0, 1:][free] @ factor.term_columns[free] @ unit_columns
    )


def _independent(factor: Factor, terms: Indices) -> Indices:
    columns, norms = factor.term_columns[terms], factor.term_norms[terms]
    pivots = np.empty(len(terms), np.int64)
    rank = rank_detecting_qr(columns, norms, factor.term_noise[terms], pivots, 0, 0, len(terms))
    return terms[pivots[:rank]]


def errors_of(factor: Factor, span: Span, deviation: float, unknown: Mask) -> Array:
    """The standard errors in the data's units, the intercept first."""
    errors = standard_errors(span.weights, deviation, factor.term_sizes, factor.basis.y_unit)
    errors[unknown] = math.nan
    return errors


def vanished(robust: Span, plain: Span, deviation: float, lone: Array) -> Mask:
    """The weights, the intercept first, to which a sandwich leaves no variance, or which rest on
    one of the `lone` rows, whose noise it cannot see."""
    found, classical = (np.hypot.reduce(span.weights, axis=0) for span in (robust, plain))
    unseen = np.linalg.norm(lone @ (plain.weights / classical), axis=0)
    lost: Mask = (found < _VANISHED * deviation * classical) | (unseen > UNSEEN)
    return lost


def spans_constant(factor: Factor, span: Span) -> bool:
    """Whether terms that span a constant still do, without those that rest on a bound."""
    return bool(
        may_span_constant(span.functions, factor.sizes, factor.weight, factor.relative_error)
    )


def wald_test(
    factor: Factor, span: Span, own_constant: bool, covariance: Array | None, deviation: float
) -> tuple[float, int]:
    """F for the hypothesis that the fit is flat, and how many weights that tests.

    Along the span's functions the fit has deviation² times `covariance`, or times the identity.
    """
    effects = span.effects / deviation
    covariance = None if covariance is None else covariance[1:, 1:]
    if own_constant:  # the terms' own constant is no part of the hypothesis
        tested = linalg.null_space([span.functions[1:, 1:] @ factor.sizes[TOTAL, :-1]]).T
        effects = tested @ effects
        covariance = None if covariance is None else tested @ covariance @ tested.T
    return wald_statistic(effects, covariance)


def wald_statistic(effects: Array, covariance: Array | None) -> tuple[float, int]:
    """χ²/q and q for the hypothesis that q estimates with this covariance are all 0."""
    if covariance is not None and len(effects):
        if not np.isfinite(covariance).all():
            return math.nan, len(effects)
        variances, directions = _eigen(covariance)
        if not variances[0] > _SINGULAR * variances[-1]:
            return math.nan, len(effects)
        effects = effects / _scales(covariance) @ directions / np.sqrt(variances)
    return float(effects @ effects / len(effects)), len(effects)


def _scales(covariance: Array) -> Array:
    deviations = np.sqrt(covariance.diagonal().clip(0.0))
    return np.where(deviations > 0.0, deviations, 1.0)


def _eigen(covariance: Array) -> tuple[Array, Array]:
    """Of the correlations, so that small variances keep their digits beside large ones."""
    scales = _scales(covariance)
    return np.linalg.eigh(covariance / scales / scales[:, None])
