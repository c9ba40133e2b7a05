"""Solves penalised problems: many series at one pair of penalties, or one along a path of them.

One kernel takes every series as far as Cholesky's method or a few rounds of descent go. A series
that they do not settle goes on alone, by a decomposition, by more rounds or by the exact solver.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numba
import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.models.linear.design.layout import unpack
from fitwell.models.linear.factor import FIGURES_OUT, MEAN, NORM, Estimates, Factors, complete_fits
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
    PenalisedProblems,
    in_solver_units,
    movable_norms,
    originals,
)
from fitwell.models.linear.solvers.ridge import bearable_inflation, prefers_dual, solve_ridge
from fitwell.numerics.jit import (
    BOOL,
    FLOAT,
    INT,
    INT_MATRIX,
    INTS,
    MATRICES,
    MATRIX,
    MATRIX_OUT,
    VECTOR_OUT,
    kernel,
    subroutine,
)
from fitwell.numerics.vectors import matrix
from fitwell.optimize.records import dtype_of
from fitwell.runtime.deadline import checkpoint

# Extended precision is spent on more terms than this only where the fit itself needs it.
_FEW_TERMS = 50
# The kernel cannot be interrupted, so a series' rounds may take at most this many products.
_ROUND_PRODUCTS = 2**26


class Outcome:
    """How far the solution of a series has come. A kernel fills a record for each."""

    tau: float
    mu: float
    ridge: float
    threshold: float
    descended: bool  # whether it has a kink that matters, so that Cholesky's method is no use
    iterations: int
    failures: int  # how many of the last rounds met terms that are nearly dependent
    converged: bool
    gap: float  # the duality gap, in the units of the user's objective


OUTCOME = dtype_of(Outcome)
OUTCOME_OUT = numba.typeof(np.empty(0, OUTCOME))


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


class PenalisedSolutions(NamedTuple):
    estimates: Estimates
    outcomes: Any
    continued: dict[int, PenalisedSolution]
    """The solution of each series that went on alone."""


def solve_each(
    problems: PenalisedProblems, tau: float, mu: float, watch: Watch = None
) -> PenalisedSolutions:
    factors, factor = problems.factors, problems.factors.alone
    (count, size, _), design = factors.columns.shape, factors.bases.design
    estimates = Estimates(np.zeros((count, size)), np.zeros((count, size)), np.zeros(count))
    solutions = PenalisedSolutions(estimates, np.zeros(count, OUTCOME), {})
    # Descent on dependent terms needs more steering, and a trace needs every round.
    steered = watch is not None or (factor is not None and len(factor.pivots) < factor.count)
    rounds = 0 if steered else min(MOST_ROUNDS, _ROUND_PRODUCTS // size**3)
    basis = design.packed_layout, design.intercept, design.mixes_terms, factors.tables
    own = factors.figures, factors.columns, factors.sizes, factors.term_columns, factors.term_sizes
    posed = factors.functions, factors.pivots, problems.penalties, problems.roots, tau, mu
    arguments = *basis, *own, *posed, rounds, solutions.outcomes
    if not _solve_each(*arguments, estimates.weights, estimates.coefficients, estimates.rss):
        for index in np.flatnonzero(~solutions.outcomes["converged"]).tolist():
            problem, outcome = problems.at(index), solutions.outcomes[index]
            _keep(
                solutions,
                index,
                problem,
                _go_on(problem, outcome, estimates.weights[index, 1:], watch),
            )
    return solutions


def keep_in_bounds(
    problems: PenalisedProblems, free: Estimates, tau: float, mu: float, watch: Watch
) -> PenalisedSolutions:
    """Fits that feel no penalty: the `free` least squares, unless it breaks a bound."""
    solutions = PenalisedSolutions(free, outcomes := np.zeros(len(free.rss), OUTCOME), {})
    outcomes["tau"], outcomes["mu"], outcomes["converged"] = tau, mu, True
    outcomes["ridge"] = np.minimum(
        tau * problems.roots[:, 0] * problems.roots[:, 0], GREATEST_PENALTY
    )
    for index in np.flatnonzero(~problems.admit(free.weights) & problems.options.bounded).tolist():
        problem = problems.at(index)
        _keep(solutions, index, problem, solve_kinked(problem, 0.0, 0.0, watch))
    return solutions


def _go_on(
    problem: PenalisedProblem, outcome: Any, slopes: Array, watch: Watch
) -> PenalisedSolution:
    checkpoint()
    threshold, ridge = float(outcome.threshold), float(outcome.ridge)
    if not outcome.descended:
        smooth = _solve_smooth(problem, ridge)
        if not problem.options.bounded or problem.admits(smooth.fits.weights[0, 1:]):
            return smooth
    begun = (slopes, int(outcome.iterations), int(outcome.failures)) if outcome.iterations else None
    return solve_kinked(problem, threshold, ridge, watch, begun)


def _keep(
    solutions: PenalisedSolutions,
    index: int,
    problem: PenalisedProblem,
    solution: PenalisedSolution,
) -> None:
    solutions.estimates.put(slice(index, index + 1), solution.fits)
    outcome, root = solutions.outcomes[index], math.sqrt(solution.gap) * problem.objective_root
    outcome.iterations, outcome.converged, outcome.gap = (
        solution.iterations,
        solution.converged,
        root * root,
    )
    solutions.continued[index] = solution


@kernel(
    INTS,
    BOOL,
    BOOL,
    MATRICES,
    FIGURES_OUT,
    *[MATRICES] * 5,
    INT_MATRIX,
    MATRICES,
    MATRIX,
    FLOAT,
    FLOAT,
    INT,
    OUTCOME_OUT,
    MATRIX_OUT,
    MATRIX_OUT,
    VECTOR_OUT,
)
def _solve_each(
    packed: Indices,
    centred: bool,
    mixed: bool,
    tables: Array,
    figures: Any,
    columns: Array,
    sizes: Array,
    term_columns: Array,
    term_sizes: Array,
    functions: Array,
    pivots: Indices,
    penalties: Array,
    roots: Array,
    tau: float,
    mu: float,
    most_rounds: int,
    outcomes: Any,
    weights: Array,
    coefficients: Array,
    rss: Array,
) -> bool:
    """Returns whether every series is solved. One that is not keeps the weights that it reached."""
    layout, fitted, solved = unpack(packed), matrix(1, columns.shape[2]), True
    for s, outcome in enumerate(outcomes):
        outcome.tau, outcome.ridge = tau, in_solver_units(tau, roots[s, 0])
        outcome.mu, outcome.threshold = mu, in_solver_units(mu, roots[s, 1])
        penalty = Penalty(penalties[s, 0], penalties[s, 1], penalties[s, 2], penalties[s, 3])
        slopes, norms = weights[s, 1:], term_sizes[s, NORM]
        outcome.descended = outcome.threshold > 0.0
        if outcome.ridge > 0.0 and not (
            outcome.descended or prefers_dual(len(slopes), fitted.size)
        ):
            inflation = solve_ridge(
                term_columns[s], penalty.l2, outcome.ridge, fitted[:0], slopes, fitted[0]
            )
            if inflation <= bearable_inflation(fitted.size):
                outcome.converged = _is_within(penalty, slopes)
                outcome.descended = not outcome.converged
        if outcome.descended:
            _descend(
                term_columns[s],
                norms,
                sizes[s, NORM, -1],
                penalty,
                most_rounds,
                outcome,
                slopes,
                fitted[0],
            )
            outcome.gap = (math.sqrt(outcome.gap) * roots[s, 2]) ** 2
        if outcome.converged:
            rss[s], known = figures[s].least_rss, functions[s] if mixed else functions[s, :0]
            own = columns[s], sizes[s], term_sizes[s], known, pivots[s], centred, sizes[s, MEAN, -1]
            fit = fitted, weights[s : s + 1], coefficients[s : s + 1], rss[s:]
            complete_fits(layout, tables[s], *(own + fit))
        solved = solved and outcome.converged
    return solved


@subroutine()
def _is_within(penalty: Penalty, slopes: Array) -> bool:
    inside = True
    for t, slope in enumerate(slopes):
        inside = inside and penalty.lower[t] <= slope <= penalty.upper[t]
    return inside


@subroutine(allocates=True)
def _descend(
    columns: Array,
    norms: Array,
    y_norm: float,
    penalty: Penalty,
    most_rounds: int,
    outcome: Any,
    slopes: Array,
    fitted: Array,
) -> None:
    """Descend from rest to the optimum, unless a round meets terms that are nearly dependent."""
    threshold, ridge = outcome.threshold, outcome.ridge
    least_threshold, least_ridge = least_penalties(norms, penalty, y_norm)
    terms, products = np.zeros(len(norms), np.int64), matrix(0, 0)
    for t in range(len(norms)):
        terms[t], slopes[t] = t, min(max(penalty.lower[t], 0.0), penalty.upper[t])
    known = terms[:0]
    for _ in range(most_rounds if threshold > least_threshold or ridge > least_ridge else 0):
        status, known, products = descend(
            columns, norms, penalty, threshold, ridge, terms, known, products, slopes, fitted
        )
        if status == OPTIMAL:
            outcome.converged = True
            outcome.gap = duality_gap(
                columns, norms, penalty, threshold, ridge, slopes, fitted, True
            )
            return
        outcome.iterations += 1
        if status == ILL_CONDITIONED:
            outcome.failures = 1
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
        if not converged and factor.basis.design.mixes_terms:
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
        alone = PenalisedProblems.of(problem, Factors.of(problem.factor))
        return solve_each(alone, taus.item(), 0.0).estimates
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
            beyond |= own & (factor.basis.design.mixes_terms and not exact.converged)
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
    """To solve in extended precision. A bounded sweep makes thousands of single fits."""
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
    inverse, y = factor.to_weights(factor.functions)[1:, 1:], factor.columns[-1:]
    signs = np.sign(y @ inverse)
    fitted = y - (threshold * signs * problem.penalty.l1) @ inverse.T
    slopes = fitted @ inverse
    return (slopes, fitted) if (slopes * signs > 0.0).all() else None
