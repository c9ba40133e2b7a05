"""Exact leave-one-out errors.

A row's held-out error is its residual divided by 1 − its leverage. Where that difference is
lost in rounding, or the fits are not linear in `y`, the other rows are fitted again. Polynomials in
one feature have a quicker way, which keeps a sweep up to a degree near n from refitting most rows.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Data, Rows
from fitwell.models.linear.design import Basis
from fitwell.models.linear.factor import Factor
from fitwell.models.linear.factoring import factor_part
from fitwell.models.linear.passes import Mask, Without, over_rows, positions
from fitwell.models.linear.selection.paths import DegreePath, Path, Scores, Smoother, score, tally
from fitwell.models.linear.solvers.problem import PenalisedProblem
from fitwell.runtime.budget import checkpoint

# 1 − leverage is used if it is this many times its error,
_MARGIN = 1e7
# or above this, as it is for all but a few more rows than there are terms.
_AMPLE = 1e-2
# The closed form makes several arrays for each piece, which should stay in the cache.
_ARRAYS = 4

# The work of the quicker way grows with the cube of the points, so it takes at most this many.
_MOST_POINTS = 200
# Neighbours must differ in more than the last half of the digits of their distance from a centre,
_LEAST_GAP = 1e-7
# and the squares of the barycentric weights must stay inside float64.
_WIDEST_LOG = 300.0


class _Pass(NamedTuple):
    sums: Array
    hard: Indices
    """The positions of the rows that need fitting again,"""
    missing: Mask
    """and for each of them, the fits whose sums lack it."""


def leave_one_out(rows: Rows, problem: PenalisedProblem, path: Path) -> Scores:
    factor, smoother = problem.factor, path.smoother(problem)
    undefined = path.interpolating(factor, 0)
    if smoother is None:
        sums, hard = np.zeros((3, len(undefined))), np.arange(rows.n)
        sums[0], missing = factor.weight, np.ones((rows.n, len(undefined)), np.bool_)
    else:
        work = partial(_closed_form, factor.basis, _Known.of(smoother, undefined))
        width = _ARRAYS * (factor.count + len(undefined))
        sums, hard, missing = over_rows(rows, work, _merge, width)
    if len(hard):
        left_out = rows.take(hard)
        if (errors := _from_complement(rows, factor, path, missing)) is not None:
            errors = np.where(missing.T, errors[:, hard], 0.0)
        else:
            errors = _from_refits(rows, problem, path, left_out, hard, missing)
        sums[1:] += tally(errors * errors, factor.basis.weights(left_out))[1:]
    sums[1:, undefined] = np.nan
    return score(sums, rows.n)


def _from_complement(rows: Rows, factor: Factor, path: Path, missing: Mask) -> Array | None:
    """The errors of every row at once, for a polynomial in one feature."""
    if not (isinstance(path, DegreePath) and isinstance(rows, Data) and factor.basis.centred):
        return None
    if rows.x.shape[1] > 1 or rows.n > _MOST_POINTS or missing[:, path.degrees >= rows.n - 1].any():
        return None
    y = rows.y * factor.basis.y_unit - factor.y_mean
    return _polynomial_errors(rows.x[:, 0], y, factor.basis.weights(rows), path.degrees)


def _from_refits(
    rows: Rows, problem: PenalisedProblem, path: Path, left_out: Data, hard: Indices, missing: Mask
) -> Array:
    whole, errors = problem.factor.basis, np.zeros(missing.shape)
    for row, position in enumerate(hard.tolist()):
        checkpoint()
        others = factor_part(Without(rows, positions, position, rows.n - 1), whole)
        coefficients = path.only(missing[row]).fits(problem.on(others)).coefficients
        predicted = coefficients @ others.basis.at(left_out.x[row : row + 1])[:, 0]
        errors[row, missing[row]] = left_out.y[row] * whole.y_unit - predicted
    return errors.T


class _Known(NamedTuple):
    """What the closed form needs, which a cluster is sent."""

    at: Callable[[Data], Array]
    y: Array
    unfitted: Array
    y_mean: float
    mean_leverage: float
    saturated: bool
    """Whether the functions span every row, so that least squares leaves exactly nothing."""
    least: Array
    """For each fit, the least 1 − leverage that can be trusted."""

    @classmethod
    def of(cls, smoother: Smoother, undefined: Mask) -> "_Known":
        factor, at, relative_error, y, unfitted = smoother
        least = np.full(len(undefined), min(_MARGIN * relative_error, _AMPLE))
        if factor.dof == 0:
            least *= least * unfitted.max(axis=1, initial=0.0)
        least[undefined] = -np.inf
        mean_leverage = factor.basis.centred / factor.weight
        return cls(at, y, unfitted, factor.y_mean, mean_leverage, factor.dof == 0, least)


def _closed_form(basis: Basis, known: _Known, data: Data) -> _Pass:
    """Tally residual/(1 − leverage) for each fit. The residual and 1 − leverage are those of least
    squares, plus a sum over what the fit leaves unfitted."""
    values, weights = known.at(data), basis.weights(data)
    errors = (known.unfitted * known.y) @ values
    if not known.saturated:
        errors += data.y * basis.y_unit - known.y_mean - known.y @ values
    values *= values
    if data.weights is not None:
        values *= weights
    slack = known.unfitted @ values
    if not known.saturated:
        slack += 1.0 - weights * known.mean_leverage - values.sum(axis=0)
    errors /= slack
    hard, missing = np.empty(0, np.int64), np.empty((0, len(slack)), np.bool_)
    if (slack.min(axis=1) <= known.least).any():
        doubtful = slack <= known.least[:, None]
        errors[doubtful] = 0.0
        hard = np.flatnonzero(doubtful.any(axis=0))
        missing = doubtful.T[hard]
    errors *= errors
    return _Pass(tally(errors, weights), data.start + hard, missing)


@np.errstate(all="ignore")
def _merge(a: _Pass, b: _Pass) -> _Pass:
    return _Pass(a.sums + b.sums, np.append(a.hard, b.hard), np.vstack([a.missing, b.missing]))


def _polynomial_errors(x: Array, y: Array, weights: Array, degrees: Indices) -> Array | None:
    """A row of held-out errors for each degree, or None if the points are too close for this.

    1 − leverage is found without subtracting, from the vectors that the polynomials leave out.
    Those orthogonal to every degree up to d are the barycentric weights of the points times a
    polynomial of degree up to n − d − 2.
    """
    roots, gaps = np.sqrt(weights), x[:, None] - x
    np.fill_diagonal(gaps, 1.0)
    logs = -np.log(abs(gaps)).sum(axis=1) - np.log(roots)
    shifted = x - x[logs.argmax()]
    ordered = np.sort(shifted)
    if not np.ptp(logs) < _WIDEST_LOG or (np.diff(ordered) < _LEAST_GAP * abs(ordered[1:])).any():
        return None
    start = np.sign(gaps).prod(axis=1) * np.exp(logs - logs.max())
    vectors = _arnoldi(start, shifted / abs(shifted).max(), len(x) - 1 - int(degrees.min()))
    last = np.maximum(len(x) - 2 - degrees, 0)
    residuals = np.cumsum(vectors * (vectors @ (roots * y))[:, None], axis=0)[last]
    errors: Array = residuals / np.cumsum(vectors * vectors, axis=0)[last] / roots
    return errors


def _arnoldi(vector: Array, x: Array, count: int) -> Array:
    """Orthonormal rows that span `vector` times the polynomials of degree below `count`."""
    vectors = np.empty((count, len(x)))
    for row in range(count):
        earlier = vectors[:row]
        for _ in range(2):
            vector -= earlier.dot(vector).dot(earlier)
        vectors[row] = vector * vector.dot(vector) ** -0.5
        vector = x * vectors[row]
    return vectors
