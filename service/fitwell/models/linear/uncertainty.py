"""How noise in `y` reaches the weights: through functions that are orthonormal on the data.

Every array here has a first axis for the series.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from fitwell.arrays import Array, Indices
from fitwell.models.linear.factor import Estimates, Factor
from fitwell.models.linear.factoring import may_span_constant
from fitwell.models.linear.influence import Lone
from fitwell.models.linear.passes import Mask, multiply, multiply_each
from fitwell.models.linear.state import TOTAL
from fitwell.numerics.jit import MATRICES, MATRICES_OUT, MATRIX, MATRIX_OUT, kernel, subroutine
from fitwell.numerics.lapack import UPPER, dpstrf
from fitwell.numerics.matrices import rank_detecting_qr, solve_transposed
from fitwell.numerics.simd import greater
from fitwell.numerics.vectors import EPSILON, dot, vector
from fitwell.specs.results import FitWarning

# A covariance cannot be inverted once a pivot falls below this share of its greatest variance.
_SINGULAR = 1e-12
# A robust standard error below this share of the classical one is the rounding of a zero.
_VANISHED = 1e-7
# An estimate rests on rows of leverage 1 if they give more than this share of its classical error.
UNSEEN = 1e-5


class Span(NamedTuple):
    """The span of the terms whose weights are free to move."""

    orthonormal: Array
    """Orthonormal functions, like `Factor.orthonormal`."""
    weights: Array
    """The same functions, as weights of the terms."""
    effects: Array
    """The fit's part along each of them but the constant."""

    @staticmethod
    def of_one(functions: Array, weights: Array, effects: Array) -> "Span":
        return Span(functions[None], weights[None], effects[None])

    def spread_by(self, covariance: Array) -> "Span":
        """Mix the functions so that a fit with this covariance along them has errors that are
        independent and of variance 1 along the new ones."""
        root = np.zeros(covariance.shape)
        _root_each(np.ascontiguousarray(covariance), root)
        return Span(
            multiply_each(root, self.orthonormal), multiply_each(root, self.weights), self.effects
        )


class Solved(NamedTuple):
    """The fit of a series that was solved alone, with what its errors follow from."""

    estimates: Estimates
    span: Span
    parameters: int
    """The rank, less the weights that rest on a bound."""
    scatter: Array
    """The RSS, or what stands for it under a robust loss."""
    held: Mask | None
    """The terms that rest on a bound."""
    covariance: Array | None
    """The covariance along the span's functions at unit noise, where it is not the identity."""
    members: Mapping[str, Any]
    """What its solver adds to the response."""
    warnings: Sequence[FitWarning] = ()


def free_span(factor: Factor, estimates: Estimates, held: Mask) -> Span:
    """The span of one series without the terms that are `held` on a bound."""
    free = np.flatnonzero(~held & (factor.term_norms > 0.0))
    independent = free if len(factor.pivots) == factor.count else _independent(factor, free)
    unit_columns, triangle = np.linalg.qr(factor.term_columns[independent].T)
    slopes = np.zeros((len(independent) + 1, factor.count))
    slopes[1:, independent] = np.linalg.inv(triangle).T
    fitted = np.vstack([np.zeros(factor.rank), unit_columns.T]).copy()
    weights, functions, _ = factor.complete(slopes, fitted, with_mean=False)
    weights[0, 0] = functions[0, 0] = factor.orthonormal[0, 0]
    effects = estimates.weights[0, 1:][free] @ factor.term_columns[free] @ unit_columns
    return Span.of_one(functions, weights, effects)


def _independent(factor: Factor, terms: Indices) -> Indices:
    columns, norms = factor.term_columns[terms], factor.term_norms[terms]
    pivots = np.empty(len(terms), np.int64)
    rank = rank_detecting_qr(columns, norms, factor.term_noise[terms], pivots, 0, 0, len(terms))
    return terms[pivots[:rank]]


def without_error(robust: Span, plain: Span, deviations: Array, lone: Lone) -> Mask:
    """The weights, the intercept first, to which a sandwich leaves no variance, or which rest on
    rows of leverage 1, whose noise it cannot see. `deviations` are those of the residuals."""
    found, classical = (np.hypot.reduce(span.weights, axis=1) for span in (robust, plain))
    lost: Mask = found < _VANISHED * deviations[:, None] * classical
    for series, rows in lone:
        unseen = multiply(rows, plain.weights[series] / classical[series])
        lost[series] |= np.linalg.norm(unseen, axis=0) > UNSEEN
    return lost


def tested_effects(span: Span, covariance: Array | None, spanning: Factor | None) -> Array:
    """The effects that the F test sums, mixed so that their errors are independent and alike.

    The test is of the hypothesis that the fit is flat. So where the terms of one series are
    `spanning` a constant of their own, that constant is no part of it.
    """
    effects, covariance = span.effects, None if covariance is None else covariance[:, 1:, 1:]
    if spanning is not None:
        functions, stats = span.orthonormal[0], spanning.column_stats
        # They may no longer span it without the terms that rest on a bound.
        if may_span_constant(functions, stats, spanning.weight, spanning.relative_error):
            tested = linalg.null_space([functions[1:, 1:] @ stats[TOTAL, :-1]])
            effects = effects @ tested
            covariance = None if covariance is None else tested.T @ covariance @ tested
    return effects if covariance is None else whitened(effects, covariance)


def whitened(effects: Array, covariance: Array) -> Array:
    """Effects whose sum of squares is Wald's χ². They are NaN where the covariance is singular."""
    out = np.empty(effects.shape)
    _whiten_each(np.ascontiguousarray(covariance), np.ascontiguousarray(effects), out)
    return out


@subroutine(allocates=True)
def _pivoted_cholesky(covariance: Array, tolerance: float) -> tuple[Array, Any, int]:
    """The triangle of a semidefinite matrix, the order of its columns from 1, and its rank.

    It stops at a pivot under this share of the greatest. A matrix that is not finite has rank 0.
    """
    size, greatest = len(covariance), 0.0
    triangle, order = covariance.copy(), np.ones(size + 1, np.int32)
    for i in range(size):
        greatest = max(greatest, covariance[i, i]) + 0.0 * dot(covariance[i], covariance[i])
    if not greatest > 0.0:
        return triangle, order, 0
    dpstrf(UPPER, size, triangle, size, order, order[size:], tolerance * greatest, vector(2 * size))
    return triangle, order, int(order[size])


@kernel(MATRICES, MATRICES_OUT)
def _root_each(covariances: Array, roots: Array) -> None:
    """Fill in matrices R for which RᵀR is the covariance."""
    for s in range(len(roots)):
        triangle, order, rank = _pivoted_cholesky(covariances[s], 4.0 * EPSILON)
        for j in range(len(triangle)):
            for i in range(min(j + 1, rank)):
                roots[s, i, order[j] - 1] = triangle[j, i]


@kernel(MATRICES, MATRIX, MATRIX_OUT)
def _whiten_each(covariances: Array, effects: Array, out: Array) -> None:
    size = effects.shape[1]
    for s in range(len(out)):
        triangle, order, rank = _pivoted_cholesky(covariances[s], _SINGULAR)
        for j in range(size):
            out[s, j] = effects[s, order[j] - 1] if rank == size else math.nan
        solve_transposed(triangle, out[s], size)


@subroutine()
def column_norms(rows: Array, units: Array, norms: Array) -> None:
    """Fill in the norm of each column. `units` gets its greatest entry, by which it is divided so
    that no square leaves float64."""
    units[:] = 0.0
    norms[:] = 0.0
    for row in rows:
        for t in range(len(row)):
            units[t] = greater(units[t], abs(row[t]))
    for row in rows:
        for t in range(len(row)):
            norms[t] += (row[t] / units[t]) ** 2 if row[t] != 0.0 else 0.0
    for t in range(len(norms)):
        norms[t] = units[t] * math.sqrt(norms[t])
