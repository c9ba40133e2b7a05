"""Solves penalised problems: many series at one pair of penalties, or one along a path of them.

One kernel takes every series as far as Cholesky's method or a few rounds of descent go. A series
that they do not settle goes on alone, by a decomposition, by more rounds or by the exact solver.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numba import types

from fitwell.arrays import Array, Indices
from fitwell.models.linear.design.layout import LAYOUT, Layout
from fitwell.models.linear.factor import Estimates, Factors, complete_fits
from fitwell.models.linear.least_squares import least_norm
from fitwell.models.linear.solvers.active_set import ActiveSet
from fitwell.models.linear.solvers.continuation import (
    MOST_ROUNDS,
    Descent,
    Watch,
    is_large,
    is_wide,
)
from fitwell.models.linear.solvers.descent import (
    ILL_CONDITIONED,
    OPTIMAL,
    descend,
    duality_gap,
    least_penalties,
)
from fitwell.models.linear.solvers.extended import beyond_float64, rank_extended, solve_extended
from fitwell.models.linear.solvers.penalty import GREATEST_PENALTY, Penalty
from fitwell.models.linear.solvers.problem import (
    PenalisedProblem,
    breaks_bounds,
    in_solver_units,
    movable_norms,
    originals,
)
from fitwell.models.linear.solvers.ridge import bearable_inflation, prefers_dual, solve_ridge
from fitwell.models.linear.state import MEAN, NORM, STATES, State
from fitwell.numerics.jit import FLOAT, INT, MATRICES, kernel, subroutine
from fitwell.numerics.tables import Table
from fitwell.numerics.vectors import matrix, vector
from fitwell.runtime.budget import checkpoint

# Extended precision is spent on more terms than this only where the fit itself needs it.
_FEW_TERMS = 50
# The kernel cannot be interrupted, so a series' rounds may take at most this many products.
_ROUND_PRODUCTS = 2**26


@dataclass(slots=True)
class PenalisedSolution:
    fits: Estimates
    solver: str
    iterations: int = 0
    converged: bool = True
    gap: float = 0.0
    """The duality gap, in the units of the problem."""
    originals: Indices | None = None
    """Where copies of a term were held at 0: see `copies.originals`."""


ProblemAt: TypeAlias = Callable[[int], PenalisedProblem]


def solve_each(
    factors: Factors, problem_at: ProblemAt, tau: float, mu: float, watch: Watch = None
) -> dict[int, PenalisedSolution]:
    """Solve each posed series. Returns the solutions of those that went on alone."""
    factor, layout = factors.alone, factors.design.layout
    # Descent on dependent terms needs more steering, and a trace needs every round.
    steered = watch is not None or (factor is not None and len(factor.pivots) < factor.count)
    rounds = 0 if steered else min(MOST_ROUNDS, _ROUND_PRODUCTS // layout.size**3)
    matrices = factors.columns, factors.term_columns, factors.orthonormal
    if _solve_each(layout.record, factors.states, matrices, tau, mu, rounds):
        return {}
    states = factors.records
    return {
        series: _keep(factors, series, _go_on(problem_at(series), states[series], watch))
        for series in np.flatnonzero(~states["converged"]).tolist()
    }


def keep_in_bounds(
    factors: Factors, problem_at: ProblemAt, tau: float, mu: float, watch: Watch
) -> dict[int, PenalisedSolution]:
    """Finish the series that feel no penalty, and have their least squares already. Returns the
    solutions of those that broke a bound."""
    states = factors.records
    states["tau"], states["mu"], states["converged"] = tau, mu, True
    states["ridge"] = np.minimum(tau * states["tau_root"] * states["tau_root"], GREATEST_PENALTY)
    return {
        series: _keep(factors, series, solve_kinked(problem, 0.0, 0.0, watch))
        for series in np.flatnonzero(breaks_bounds(factors)).tolist()
        if (problem := problem_at(series)).options.bounded
    }


def _go_on(problem: PenalisedProblem, state: Any, watch: Watch) -> PenalisedSolution:
    checkpoint()
    threshold, ridge = float(state["threshold"]), float(state["ridge"])
    if not state["descended"]:
        smooth = _solve_smooth(problem, ridge)
        if not problem.options.bounded or problem.admits(smooth.fits.weights[0, 1:]):
            return smooth
    begun = state["solution"][0, 1:], int(state["iterations"]), int(state["failures"])
    return solve_kinked(problem, threshold, ridge, watch, begun if state["iterations"] else None)


def _keep(factors: Factors, series: int, solution: PenalisedSolution) -> PenalisedSolution:
    factors.keep(series, solution.fits)
    state = factors.records[series]
    state["iterations"], state["converged"] = solution.iterations, solution.converged
    state["duality_gap"] = (math.sqrt(solution.gap) * state["objective_root"]) ** 2
    return solution


@kernel(LAYOUT, STATES, types.UniTuple(MATRICES, 3), FLOAT, FLOAT, INT)
def _solve_each(
    layout: Layout, states: Table, matrices: Any, tau: float, mu: float, rounds: int
) -> bool:
    """Returns whether every series is solved. One that is not keeps the weights that it reached."""
    columns, term_columns, functions = matrices
    rank, solved = columns.shape[2], True
    fitted, rss = matrix(1, rank), vector(1)
    for s in range(len(states)):
        state, own, slopes = states[s], states[s].penalty, states[s].solution[0, 1:]
        state.tau, state.ridge = tau, in_solver_units(tau, state.tau_root)
        state.mu, state.threshold = mu, in_solver_units(mu, state.mu_root)
        penalty, state.descended = Penalty(own[0], own[1], own[2], own[3]), state.threshold > 0.0
        if state.ridge > 0.0 and not (state.descended or prefers_dual(len(slopes), rank)):
            inflation = solve_ridge(
                term_columns[s], penalty.l2, state.ridge, fitted[:0], slopes, fitted[0]
            )
            if inflation <= bearable_inflation(rank):
                for t, slope in enumerate(slopes):
                    state.descended |= not penalty.lower[t] <= slope <= penalty.upper[t]
                state.converged = not state.descended
        if state.descended:
            _descend(state, term_columns[s], penalty, rounds, fitted[0])
        if state.converged:
            rss[0], known = state.least_rss, functions[s] if layout.mixed else functions[s, :0]
            factor = (
                state.tables,
                columns[s],
                state.column_stats,
                state.term_stats,
                known,
                state.pivots,
            )
            fit = state.column_stats[MEAN, -1], fitted, state.solution[:1], state.solution[1:], rss
            complete_fits(layout, *(factor + fit))
            state.solution_rss = rss[0]
        solved &= state.converged
    return solved


@subroutine(allocates=True)
def _descend(state: State, columns: Array, penalty: Penalty, rounds: int, fitted: Array) -> None:
    """Descend from rest to the optimum, unless a round meets terms that are nearly dependent."""
    threshold, ridge = state.threshold, state.ridge
    slopes, norms = state.solution[0, 1:], state.term_stats[NORM]
    least_threshold, least_ridge = least_penalties(norms, penalty, state.column_stats[NORM, -1])
    terms, products = np.zeros(len(norms), np.int64), matrix(0, 0)
    for t in range(len(norms)):
        terms[t], slopes[t] = t, min(max(penalty.lower[t], 0.0), penalty.upper[t])
    known = terms[:0]
    for _ in range(rounds if threshold > least_threshold or ridge > least_ridge else 0):
        status, known, products = descend(
            columns, norms, penalty, threshold, ridge, terms, known, products, slopes, fitted
        )
        if status == OPTIMAL:
            gap = duality_gap(columns, norms, penalty, threshold, ridge, slopes, fitted, True)
            state.converged, state.duality_gap = True, (math.sqrt(gap) * state.objective_root) ** 2
            return
        state.iterations += 1
        if status == ILL_CONDITIONED:
            state.failures = 1
            return


def solve_kinked(
    problem: PenalisedProblem,
    threshold: float,
    ridge: float,
    watch: Watch = None,
    begun: tuple[Array, int, int] | None = None,
) -> PenalisedSolution:
    """Solve by descent where that is sound, and otherwise by an active set in enough digits.

    A descent that has `begun` gives its slopes, rounds and failures: see `Descent.resume`.
    """
    factor, penalty = problem.factor, problem.penalty
    first = originals(problem) if ridge == 0.0 and len(factor.pivots) < factor.count else None
    norms, first = movable_norms(problem, first), first if threshold else None
    slopes, fitted = np.empty((1, factor.count)), np.empty((1, factor.rank))
    descent = Descent(factor, penalty, norms, watch)
    if begun is None:
        settled = descent.solve(threshold, ridge, slopes[0], fitted[0])
    else:
        slopes[0] = begun[0]
        settled = descent.resume(threshold, ridge, slopes[0], fitted[0], *begun[1:])
    searched = norms
    if settled and descent.doubtful:
        settled, searched = False, norms * (slopes[0] != penalty.at_rest())
    solver = "coordinate-descent" if settled else "active-set"
    rounds, converged = descent.rounds, True
    if not settled and (dense := _with_every_term(problem, threshold, ridge)):
        slopes, fitted = dense
    elif not settled:
        cheap = _is_cheap(problem) and not problem.options.standardize
        if converged := not beyond_float64(problem, threshold, ridge, cheap=cheap).item():
            exact = ActiveSet(factor, penalty, searched, ridge)
            slopes, fitted = exact.solve(np.array([threshold]), watch)
            rounds, converged = rounds + exact.changes, exact.converged
        if not converged and factor.basis.design.layout.mixed:
            penalties = np.array([threshold]), np.array([ridge])
            fits, changes = solve_extended(problem, norms, *penalties, watch)
            return PenalisedSolution(fits, solver, rounds + changes, originals=first)
    objective = factor.term_columns, norms, penalty, threshold, ridge
    gap = duality_gap(*objective, slopes[0], fitted[0], settled)
    return PenalisedSolution(factor.complete(slopes, fitted), solver, rounds, converged, gap, first)


def solve_path(problem: PenalisedProblem, taus: Array, mus: Array) -> Estimates:
    """A fit for each pair of penalties, in any order."""
    thresholds, ridges = problem.thresholds(mus), problem.ridges(taus)
    kinked = (thresholds > 0.0) & (problem.factor.count > 0)  # degree 0 has no weight to penalise
    if len(taus) == 1 and not kinked.item():
        solve_each(factors := problem.posed(), lambda _: problem, taus.item(), 0.0)
        return factors.estimates(0)
    if kinked.all():
        return _kinked_path(problem, thresholds, ridges)
    smooth, size = _smooth_path(problem, ridges[~kinked]), (len(taus), problem.factor.count + 1)
    if not (kinked.any() or problem.options.bounded):
        return smooth
    fits = Estimates(np.empty(size), np.empty(size), np.empty(len(taus)))
    fits.put(~kinked, smooth)
    kinked[~kinked] = ~problem.admits(smooth.weights[:, 1:]) & problem.options.bounded
    if kinked.any():
        fits.put(kinked, _kinked_path(problem, thresholds[kinked], ridges[kinked]))
    return fits


def ranking(problem: PenalisedProblem, tau: float) -> Indices:
    """All the terms, from the last to be zeroed as μ grows to the first."""
    factor, ridge = problem.factor, problem.ridge(tau)
    norms = _norms(problem, ridge)
    if factor.count <= _FEW_TERMS and beyond_float64(problem, 0.0, ridge).item():
        order = rank_extended(problem, norms, ridge)
    else:
        order = ActiveSet(factor, problem.penalty, norms, ridge).ranking()
    return np.append(order, np.flatnonzero(norms == 0.0))


def _solve_smooth(problem: PenalisedProblem, ridge: float) -> PenalisedSolution:
    """Solve without bounds or a threshold, where the terms' normal equations did not serve."""
    if ridge == 0.0:
        factor = problem.ranked().factor
        return PenalisedSolution(least_norm(factor, problem.deviations), factor.route)
    if fits := problem.smooth.by_dual(ridge):
        return PenalisedSolution(fits, problem.factor.route)
    return PenalisedSolution(_by_svd(problem.decomposable(), np.array([ridge])), "svd")


def _smooth_path(problem: PenalisedProblem, ridges: Array) -> Estimates:
    fits = _by_svd(problem.decomposable(), ridges)
    if not ridges.all():
        fits.put(ridges == 0.0, _solve_smooth(problem, 0.0).fits)
    return fits


def _by_svd(problem: PenalisedProblem, ridges: Array) -> Estimates:
    fits, cheap = problem.smooth.fits(ridges), len(ridges) == 1 and _is_cheap(problem)
    beyond = beyond_float64(problem, 0.0, np.where(ridges, ridges, np.inf), cheap=cheap)
    if beyond.any():
        norms, slight = problem.factor.term_norms, ridges[beyond]
        fits.put(beyond, solve_extended(problem, norms, 0.0 * slight, slight).fits)
    return fits


def _kinked_path(problem: PenalisedProblem, thresholds: Array, ridges: Array) -> Estimates:
    """Solve from the greatest penalties down, each fit starting at the one before."""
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
            beyond |= own & (factor.basis.design.layout.mixed and not exact.converged)
    back = np.argsort(order)
    fits = factor.complete(slopes[back], fitted[back])
    if beyond.any():
        norms = _norms(problem, ridges[beyond].max())
        extended = solve_extended(problem, norms, thresholds[beyond], ridges[beyond])
        fits.put(order[beyond], extended.fits)
    return fits


def _descent(problem: PenalisedProblem, threshold: float, ridge: float) -> Descent:
    """The one that the last path left, if this goes on from it."""
    if problem.descent is None or not problem.descent.can_continue_to(threshold, ridge):
        problem.descent = Descent(problem.factor, problem.penalty, _norms(problem, ridge))
    return problem.descent


def _norms(problem: PenalisedProblem, ridge: float) -> Array:
    return movable_norms(problem, None if ridge else originals(problem))


def _is_cheap(problem: PenalisedProblem) -> bool:
    """Whether extended precision costs little. A bounded sweep makes thousands of single fits."""
    return problem.factor.count <= _FEW_TERMS and not problem.options.bounded


def _with_every_term(
    problem: PenalisedProblem, threshold: float, ridge: float
) -> tuple[Array, Array] | None:
    """The lasso's slopes and fitted column, if its penalty changes no sign of least squares.

    They come from the basis, so they keep their digits however much the terms cancel.
    """
    factor = problem.factor
    if ridge > 0.0 or problem.options.bounded or len(factor.pivots) < factor.count:
        return None
    inverse, y = factor.to_weights(factor.orthonormal)[1:, 1:], factor.columns[-1:]
    signs = np.sign(y @ inverse)
    fitted = y - (threshold * signs * problem.penalty.l1) @ inverse.T
    slopes = fitted @ inverse
    return (slopes, fitted) if (slopes * signs > 0.0).all() else None
