"""Picks the solver for one pair of penalties, or for a path of them."""

from dataclasses import dataclass

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.models.linear.factor import Fits
from fitwell.models.linear.ols.solve import least_norm
from fitwell.models.linear.passes import Mask
from fitwell.models.linear.solvers.active_set import ActiveSet
from fitwell.models.linear.solvers.copies import movable_norms, originals
from fitwell.models.linear.solvers.descent import Descent, Watch, is_large, is_wide
from fitwell.models.linear.solvers.extended import rank_extended, solve_extended
from fitwell.models.linear.solvers.kernels.descent import duality_gap
from fitwell.models.linear.solvers.precision import beyond_float64
from fitwell.models.linear.solvers.problem import Problem

# Extended precision is spent on more terms than this only where the fit itself needs it.
_FEW_TERMS = 50


@dataclass(slots=True)
class Solution:
    fits: Fits
    solver: str
    iterations: int = 0
    converged: bool = True
    gap: float = 0.0
    """The duality gap, in the units of the problem."""
    originals: Indices | None = None
    """Where copies of a term were held at 0: see `copies.originals`."""


def solve(problem: Problem, tau: float, mu: float, watch: Watch = None) -> Solution:
    threshold, ridge = problem.threshold(mu), problem.ridge(tau)
    if threshold == 0.0:
        smooth = _solve_smooth(problem, ridge)
        if not problem.bounded or problem.admits(smooth.fits.weights[0, 1:]):
            return smooth
    return solve_kinked(problem, threshold, ridge, watch)


def solve_kinked(problem: Problem, threshold: float, ridge: float, watch: Watch = None) -> Solution:
    """By descent where that is sound, and otherwise by an active set in enough digits."""
    factor, penalty = problem.factor, problem.penalty
    first = originals(problem) if ridge == 0.0 and len(factor.pivots) < factor.count else None
    norms, first = movable_norms(problem, first), first if threshold else None
    slopes, fitted = np.empty((1, factor.count)), np.empty((1, factor.rank))
    descent = Descent(factor, penalty, norms, watch)
    settled, searched = descent.solve(threshold, ridge, slopes[0], fitted[0]), norms
    if settled and descent.doubtful:
        settled, searched = False, norms * (slopes[0] != penalty.at_rest())
    solver = "coordinate-descent" if settled else "active-set"
    rounds, converged = descent.rounds, True
    if not settled and (dense := _with_every_term(problem, threshold, ridge)):
        slopes, fitted = dense
    elif not settled:
        cheap = _is_cheap(problem) and not problem.standardize
        if converged := not beyond_float64(problem, threshold, ridge, cheap=cheap).item():
            exact = ActiveSet(factor, penalty, searched, ridge)
            slopes, fitted = exact.solve(np.array([threshold]), watch)
            rounds, converged = rounds + exact.changes, exact.converged
        if not converged and factor.basis.mixes_terms:
            penalties = np.array([threshold]), np.array([ridge])
            fits, changes = solve_extended(problem, norms, *penalties, watch)
            return Solution(fits, solver, rounds + changes, originals=first)
    objective = factor.term_columns, norms, penalty, threshold, ridge
    gap = duality_gap(*objective, slopes[0], fitted[0], settled)
    return Solution(factor.complete(slopes, fitted), solver, rounds, converged, gap, first)


def solve_path(problem: Problem, taus: Array, mus: Array) -> Fits:
    """A fit for each pair of penalties, in any order."""
    thresholds, ridges = problem.thresholds(mus), problem.ridges(taus)
    kinked = (thresholds > 0.0) & (problem.factor.count > 0)  # degree 0 has no weight to penalise
    if kinked.all():
        return _kinked_path(problem, thresholds, ridges)
    smooth, size = _smooth_path(problem, ridges[~kinked]), (len(taus), problem.factor.count + 1)
    if not (kinked.any() or problem.bounded):
        return smooth
    fits = Fits(np.empty(size), np.empty(size), np.empty(len(taus)))
    _put(fits, ~kinked, smooth)
    kinked[~kinked] = ~problem.admits(smooth.weights[:, 1:]) & problem.bounded
    if kinked.any():
        _put(fits, kinked, _kinked_path(problem, thresholds[kinked], ridges[kinked]))
    return fits


def ranking(problem: Problem, tau: float) -> Indices:
    """All the terms, from the last to be zeroed as μ grows to the first."""
    factor, ridge = problem.factor, problem.ridge(tau)
    norms = _norms(problem, ridge)
    if factor.count <= _FEW_TERMS and beyond_float64(problem, 0.0, ridge).item():
        order = rank_extended(problem, norms, ridge)
    else:
        order = ActiveSet(factor, problem.penalty, norms, ridge).ranking()
    return np.append(order, np.flatnonzero(norms == 0.0))


def _solve_smooth(problem: Problem, ridge: float) -> Solution:
    if ridge == 0.0:
        factor = problem.ranked().factor
        return Solution(least_norm(factor, problem.deviations), factor.route)
    if fits := problem.smooth.by_cholesky(ridge):
        return Solution(fits, problem.factor.route)
    return Solution(_by_svd(problem.decomposable(), np.array([ridge])), "svd")


def _smooth_path(problem: Problem, ridges: Array) -> Fits:
    if len(ridges) == 1:
        return _solve_smooth(problem, ridges.item()).fits
    fits = _by_svd(problem.decomposable(), ridges)
    if not ridges.all():
        _put(fits, ridges == 0.0, _solve_smooth(problem, 0.0).fits)
    return fits


def _by_svd(problem: Problem, ridges: Array) -> Fits:
    fits, cheap = problem.smooth.fits(ridges), len(ridges) == 1 and _is_cheap(problem)
    beyond = beyond_float64(problem, 0.0, np.where(ridges, ridges, np.inf), cheap=cheap)
    if beyond.any():
        norms, slight = problem.factor.term_norms, ridges[beyond]
        _put(fits, beyond, solve_extended(problem, norms, 0.0 * slight, slight).fits)
    return fits


def _kinked_path(problem: Problem, thresholds: Array, ridges: Array) -> Fits:
    """From the greatest penalties down, each fit starting at the one before."""
    factor, order = problem.factor, np.lexsort((-ridges, -thresholds))
    thresholds, ridges = thresholds[order], ridges[order]
    slopes, fitted = np.zeros((len(order), factor.count)), np.zeros((len(order), factor.rank))
    left, beyond = np.ones(len(order), np.bool_), np.zeros(len(order), np.bool_)
    # The exact solver must start afresh for each ridge, and rotates the whole factor.
    if ridges[0] != ridges[-1] or is_wide(factor) or is_large(factor):
        descent = _descent(problem, thresholds.item(0), ridges.item(0))
        left[: descent.follow(thresholds, ridges, slopes, fitted)] = False
    if left.any():
        beyond = left & beyond_float64(problem, thresholds, ridges)
        for ridge in set(ridges[left & ~beyond].tolist()):
            own = left & ~beyond & (ridges == ridge)
            exact = ActiveSet(factor, problem.penalty, _norms(problem, ridge), ridge)
            slopes[own], fitted[own] = exact.solve(thresholds[own])
            beyond |= own & (factor.basis.mixes_terms and not exact.converged)
    back = np.argsort(order)
    fits = factor.complete(slopes[back], fitted[back])
    if beyond.any():
        norms = _norms(problem, ridges[beyond].max())
        extended = solve_extended(problem, norms, thresholds[beyond], ridges[beyond])
        _put(fits, order[beyond], extended.fits)
    return fits


def _descent(problem: Problem, threshold: float, ridge: float) -> Descent:
    """The one that the last path left, if this goes on from it."""
    if problem.descent is None or not problem.descent.can_continue_to(threshold, ridge):
        problem.descent = Descent(problem.factor, problem.penalty, _norms(problem, ridge))
    return problem.descent


def _norms(problem: Problem, ridge: float) -> Array:
    return movable_norms(problem, None if ridge else originals(problem))


def _is_cheap(problem: Problem) -> bool:
    """To solve in extended precision. A bounded sweep makes thousands of single fits."""
    return problem.factor.count <= _FEW_TERMS and not problem.bounded


def _with_every_term(
    problem: Problem, threshold: float, ridge: float
) -> tuple[Array, Array] | None:
    """The lasso's slopes and fitted column, if its penalty changes no sign of least squares.

    They come from the basis, so they keep their digits however much the terms cancel.
    """
    factor = problem.factor
    if ridge > 0.0 or problem.bounded or len(factor.pivots) < factor.count:
        return None
    inverse, y = factor.to_weights(factor.functions)[1:, 1:], factor.columns[-1:]
    signs = np.sign(y @ inverse)
    fitted = y - (threshold * signs * problem.penalty.l1) @ inverse.T
    slopes = fitted @ inverse
    return (slopes, fitted) if (slopes * signs > 0.0).all() else None


def _put(fits: Fits, places: Indices | Mask, others: Fits) -> None:
    for part, other in zip(fits, others, strict=True):
        part[places] = other
