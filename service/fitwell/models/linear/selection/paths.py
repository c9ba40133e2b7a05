"""Families of fits along one hyperparameter, which can be made of any part of the rows, and the
mean and standard error of their held-out errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Data
from fitwell.models.linear.design import Basis
from fitwell.models.linear.factor import SAFE_INFLATION, Estimates, Factor
from fitwell.models.linear.factoring import ranked
from fitwell.models.linear.least_squares import least_norm
from fitwell.models.linear.passes import Mask, multiply
from fitwell.models.linear.solvers.problem import PenalisedProblem
from fitwell.models.linear.solvers.solve import solve_path
from fitwell.numerics.vectors import EPSILON


class Smoother(NamedTuple):
    """Fits that are linear in `y`: each keeps a share of its part along orthonormal functions."""

    factor: Factor
    at: Callable[[Data], Array]
    """The functions at some of the rows."""
    relative_error: float
    """Their relative error."""
    y: Array
    unfitted: Array
    """For each fit and function, the share left in the residual."""


class Path(Protocol):
    def fits(self, problem: PenalisedProblem) -> Estimates: ...

    def only(self, wanted: Mask) -> "Path": ...

    def smoother(self, problem: PenalisedProblem) -> Smoother | None:
        """The fits as linear functions of `y`, or None if they are not."""

    def interpolating(self, factor: Factor, spare: int) -> Mask:
        """The fits that pass through every row, with `spare` terms or more to spare."""


@dataclass(frozen=True, slots=True)
class DegreePath:
    """Least squares on the first terms, which the first columns of one factor give."""

    degrees: Indices
    counts: Indices

    def only(self, wanted: Mask) -> "DegreePath":
        return DegreePath(self.degrees[wanted], self.counts[wanted])

    def fits(self, problem: PenalisedProblem) -> Estimates:
        factor = problem.factor
        ranks, y = np.searchsorted(factor.pivots, self.counts), factor.columns[-1]
        parts = factor.orthonormal * np.append(0.0, y)[:, None]
        parts[0, 0] = factor.y_mean
        coefficients = np.cumsum(parts, axis=0)[ranks]
        rss = factor.least_rss + np.append(np.cumsum((y * y)[::-1])[::-1], 0.0)[ranks]
        fits = Estimates(factor.to_weights(coefficients), coefficients, rss)
        for at in np.flatnonzero(ranks < self.counts):
            leading, size = factor.leading(int(self.degrees[at])), self.counts[at] + 1
            least = least_norm(leading, problem.deviations)
            fits.weights[at, :size], coefficients[at, :size] = least.weights, least.coefficients
        return fits

    def smoother(self, problem: PenalisedProblem) -> Smoother:
        unfitted = problem.factor.pivots >= self.counts[:, None]
        return _smoother(problem.factor, None, unfitted.astype(np.float64))

    def interpolating(self, factor: Factor, spare: int) -> Mask:
        ranks = np.searchsorted(factor.pivots, self.counts)
        found: Mask = (ranks + factor.basis.centred == factor.n) & (self.counts >= ranks + spare)
        return found


@dataclass(frozen=True, slots=True)
class PenaltyPath:
    taus: Array
    mus: Array

    def only(self, wanted: Mask) -> "PenaltyPath":
        return PenaltyPath(self.taus[wanted], self.mus[wanted])

    def fits(self, problem: PenalisedProblem) -> Estimates:
        return solve_path(problem, self.taus, self.mus)

    def smoother(self, problem: PenalisedProblem) -> Smoother | None:
        if problem.options.bounded or self.mus.any():
            return None
        if not self.taus.any():
            factor = ranked(problem.factor)
            return _smoother(factor, None, np.zeros((len(self.taus), factor.rank)))
        problem = problem.decomposable()
        return _smoother(problem.factor, *problem.smooth.shrinkage(problem.ridges(self.taus)))

    def interpolating(self, factor: Factor, spare: int) -> Mask:
        unpenalised: Mask = self.taus + self.mus == 0.0
        if not unpenalised.any():
            return unpenalised
        factor = ranked(factor)
        return unpenalised & (factor.dof == 0 and factor.count >= factor.rank + spare)


def _smoother(factor: Factor, directions: Array | None, unfitted: Array) -> Smoother:
    """`directions` are orthonormal rows in the factor's coordinates, by default its own axes."""
    y, functions = factor.columns[-1], factor.orthonormal[1:]
    if directions is not None:
        y = directions @ y
        if not len(factor.orthonormal):
            at = partial(_tabulated, _at_rows(factor, directions))
            return Smoother(factor, at, EPSILON * SAFE_INFLATION, y, unfitted)
        functions = multiply(directions, functions)
    return Smoother(
        factor, partial(_evaluated, factor.basis, functions), factor.relative_error, y, unfitted
    )


def _evaluated(basis: Basis, functions: Array, data: Data) -> Array:
    return functions @ basis.at(data.x)


def _tabulated(values: Array, data: Data) -> Array:
    return values[:, data.start : data.start + data.n].copy()


def _at_rows(factor: Factor, directions: Array) -> Array:
    """A wide factor's coordinates are its weighted rows, after the Householder reflection that
    takes the constant to the first of them, which is dropped. This undoes that."""
    assert factor.roots is not None
    if not factor.basis.centred:
        return directions / factor.roots
    reflector, length = factor.roots.copy(), np.linalg.norm(factor.roots)
    reflector[0] += length
    values: Array = np.outer(directions @ reflector[1:] / (-length * reflector[0]), reflector)
    values[:, 1:] += directions
    values /= factor.roots
    return values


class Scores(NamedTuple):
    """The held-out error of each fit in the units of the basis, or NaN where there is none."""

    mse: Array
    std_error: Array
    training_mse: Array
    """The error of the fits that were scored on their own rows, where it is known."""

    def at(self, places: Indices) -> "Scores":
        return Scores(*(part[places] for part in self))


def joined(several: Sequence[Scores]) -> Scores:
    return Scores(*np.concatenate(several, axis=1))


def tally(squares: Array, weights: Array) -> Array:
    """Σw, Σw·e² and Σw·e⁴ for each row of squared errors, which are overwritten."""
    sums = np.empty((3, len(squares)))
    sums[0], sums[1] = weights.sum(), squares @ weights
    squares *= squares
    sums[2] = squares @ weights
    return sums


def tally_errors(basis: Basis, coefficients: Array, data: Data) -> Array:
    """The tally of the errors of each row of coefficients."""
    errors = coefficients @ basis.at(data.x)
    errors -= data.y * basis.y_unit
    errors *= errors
    return tally(errors, basis.weights(data))


def score(sums: Array, groups: int, training_mse: Array | None = None) -> Scores:
    """Turn the tally of so many groups into scores. A group is a row, or a fold with its mean
    squared error."""
    mse = sums[1] / sums[0]
    mse[~np.isfinite(mse)] = np.nan
    variance = np.maximum(sums[2] / sums[0] - mse * mse, 0.0)
    training_mse = np.full(len(mse), np.nan) if training_mse is None else training_mse
    return Scores(mse, np.sqrt(variance / (groups - 1 or np.nan)), training_mse)
