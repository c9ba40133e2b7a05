"""Penalised fits whose terms cancel past float64, solved in as many digits as they need.

The factor is accurate in its own basis. Only the change to the terms, on which the penalty is
laid, is ill conditioned. So that change and the solve are made in decimal arithmetic, by an
active-set method on the normal equations and the sweep operator (Goodnight, 1979).
"""

import math
from collections.abc import Callable
from decimal import Context, Decimal, localcontext
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.errors import DegenerateData
from fitwell.models.linear.factor import Estimates
from fitwell.models.linear.passes import Mask
from fitwell.models.linear.solvers.active_set import CHANGES_PER_TERM, MARGIN, PAST
from fitwell.models.linear.solvers.continuation import Watch
from fitwell.models.linear.solvers.penalty import (
    GREATEST_PENALTY,
    breakpoint_of,
    next_kink,
    release_of,
    side_of,
    steepest,
)
from fitwell.models.linear.solvers.problem import PenalisedProblem
from fitwell.runtime.budget import checkpoint

# Arrays of `Decimal`, which NumPy does not type.
Decimals: TypeAlias = Any

# float64 keeps seven digits or more of weights whose terms cancel by up to this factor.
_TOLERATED = 1e9
_GREATEST = 1e300

# Digits beyond those that cancel.
_SPARE_DIGITS = 30
# The work is that of one solve of this many terms at most, which takes several seconds.
_MOST_TERMS = 300
# Past this many digits, a product costs their square.
_CHEAP_DIGITS = 150
# A path at one ridge, with those of its folds, is about as much work as this many single fits.
_PATH_SOLVES = 20
_MARGIN, _PAST = Decimal(MARGIN), Decimal(PAST)

_exactly: Callable[[Array], Decimals] = np.frompyfunc(Decimal, 1, 1)


def beyond_float64(
    problem: PenalisedProblem,
    thresholds: Array | float,
    ridges: Array | float,
    *,
    cheap: bool = False,
) -> Mask:
    """The penalties that need extended precision. Refuses those that it cannot serve.

    float64 gets the fit itself wrong only where the penalty is on the raw weights of a distant
    feature. Elsewhere it costs the weights some digits, which are worth having if `cheap`.
    """
    factor = problem.factor
    beyond: Mask = _by_penalty(problem, thresholds, ridges) > _TOLERATED
    if beyond.any():
        factor.require_distinct_powers(problem.options.standardize)
        wanted = cheap or (not problem.options.standardize and factor.distant_feature() is not None)
        wanted = wanted and factor.basis.design.layout.mixed
        beyond &= wanted and (factor.dof == 0 or _by_data(problem) > _TOLERATED)
    return beyond


def cancelled_digits(problem: PenalisedProblem, threshold: float, ridge: float) -> int:
    """A bound on those lost down to these penalties. Only they tell dependent terms apart."""
    factor, lost = problem.factor, math.log10(_by_data(problem))
    if len(factor.pivots) < factor.count:
        l1 = problem.penalty.l1
        lengths = factor.term_norms / np.where(l1 > 0.0, l1, problem.scales)
        logs = np.log10(lengths[lengths > 0.0])
        hold = max(math.sqrt(ridge), threshold / (factor.y_norm or math.inf)) or math.inf
        lost += logs.max() - min(logs.min(), math.log10(hold))
    return math.ceil(lost)


def _by_data(problem: PenalisedProblem) -> float:
    """The most that the terms of any fit can outweigh it."""
    factor = problem.factor
    slopes = factor.to_weights(factor.orthonormal)[1:, 1:]
    most = float((abs(slopes) @ factor.term_norms).max(initial=1.0))
    return most if most < _GREATEST else _GREATEST


def _by_penalty(
    problem: PenalisedProblem, thresholds: Array | float, ridges: Array | float
) -> Array:
    """The same under each penalty, which at the optimum is no more than ‖y‖²."""
    factor, penalty = problem.factor, problem.penalty
    by_l1 = np.fmax.reduce(factor.term_norms / penalty.l1, initial=0.0) * (
        factor.y_norm or math.inf
    )
    by_l2 = np.fmax.reduce(factor.term_norms / np.sqrt(penalty.l2), initial=0.0)
    bounds: Array = np.atleast_1d(np.fmin(by_l1 / thresholds, by_l2 / np.sqrt(ridges)))
    return bounds


class Extended(NamedTuple):
    fits: Estimates
    changes: int


def solve_extended(
    problem: PenalisedProblem, norms: Array, thresholds: Array, ridges: Array, watch: Watch = None
) -> Extended:
    """A fit for each pair of penalties. A term whose entry in `norms` is 0 stays at rest."""
    distinct = len(set(ridges.tolist()))
    solves = distinct if distinct == len(ridges) else max(distinct, _PATH_SOLVES)
    solver, fits = _Solver(problem, norms, thresholds.min(), ridges.min(), solves), []
    with localcontext(solver.context):
        for at, (threshold, ridge) in enumerate(zip(thresholds, ridges, strict=True)):
            if at == 0 or ridge != ridges[at - 1]:
                solver.start(ridge)
            solver.settle(Decimal(threshold), watch)
            fits.append(solver.fit())
    return Extended(Estimates(*map(np.concatenate, zip(*fits, strict=True))), solver.changes)


def rank_extended(problem: PenalisedProblem, norms: Array, ridge: float) -> Indices:
    """Rank the terms as `ActiveSet.ranking` does, in as many digits as they need."""
    solver = _Solver(problem, norms, 0.0, ridge, 1)
    with localcontext(solver.context):
        solver.start(ridge)
        return solver.ranking(most_active=len(norms) if ridge else problem.factor.rank)


class _Solver:
    """The table is [FᵀF + ridge·diag(l2), Fᵀy]. With the active terms swept out, its last column
    holds their weights and the others' correlations, were the threshold and the held weights 0."""

    def __init__(
        self, problem: PenalisedProblem, norms: Array, threshold: float, ridge: float, solves: int
    ) -> None:
        """The penalties are the least to be solved for."""
        factor, terms = problem.factor, norms.nonzero()[0]
        self._problem, self._terms, self.changes = problem, terms, 0
        digits = _SPARE_DIGITS + 2 * cancelled_digits(problem, threshold, ridge)
        # Dependent terms get a ridge too slight to be felt, and as many digits again to hold it.
        dependent = len(factor.pivots) < len(terms)
        self._slight = Decimal(dependent).scaleb(-digits)
        self.context = Context(prec=digits * (1 + dependent) + _SPARE_DIGITS * dependent)
        effort = max(1.0, self.context.prec / _CHEAP_DIGITS) ** 2
        if solves * len(terms) ** 3 * effort > _MOST_TERMS**3:
            raise _too_hard()
        l1, self._l2, lower, upper = _exactly(np.array(problem.penalty)[:, terms])
        self._l1, self._kinks = l1, list(zip(l1, lower, upper, strict=True))
        self._gram = np.zeros((len(terms) + 1,) * 2, object)
        with localcontext(self.context):
            self._expansions = factor.basis.exact_expansions()[1:]
            functions = _exactly(np.vstack([np.zeros(factor.rank), factor.columns[:-1]]))
            columns = [_combine(shares, functions) for shares in self._expansions[terms]]
            y = _exactly(factor.columns[-1])
            if factor.refined is not None:
                y = _combine(_exactly(factor.refined).sum(axis=0), functions)
            self._columns = np.array([*columns, y])
            for j, column in enumerate(self._columns):
                self._gram[j, j:] = self._gram[j:, j] = _combine(column, self._columns[j:].T)

    def start(self, ridge: float) -> None:
        self._table, diagonal = self._gram.copy(), np.arange(len(self._terms))
        own = self._gram.diagonal()[:-1]
        self._table[diagonal, diagonal] += np.maximum(Decimal(ridge) * self._l2, self._slight * own)
        self._weights = _exactly(self._problem.penalty.at_rest()[self._terms])
        self._sides = np.zeros(len(diagonal), object)  # 0 for a held term

    def settle(self, threshold: Decimal, watch: Watch = None) -> None:
        if not (threshold or self._problem.options.bounded):
            for term in np.flatnonzero(self._sides == 0).tolist():
                self._sweep(term, 1)
            self._weights = self._table[:-1, -1].copy()
            return
        for _ in range(CHANGES_PER_TERM * len(self._terms)):
            base, rate = self._line()
            values = base + threshold * rate
            if not self._move_to(values):
                continue
            if watch and self.changes:
                watch(self.fit().weights[0, 1:])
            most, entering = Decimal(0), None
            for term in np.flatnonzero(self._sides == 0).tolist():
                l1, lower, upper = self._kinks[term]
                slope = steepest(values[term], self._weights[term], threshold * l1, lower, upper)
                excess = (abs(slope) - threshold * l1 * _MARGIN) / (l1 or 1)
                if excess > most:
                    most, entering = excess, (term, side_of(self._weights[term], slope))
            if entering is None:
                return
            self._sweep(*entering)
        raise _too_hard()

    def ranking(self, most_active: int) -> Indices:
        entered: dict[int, None] = {}
        threshold = below = Decimal(GREATEST_PENALTY) ** 2
        while below and len(entered) < len(self._terms):
            threshold = below
            self.settle(threshold)
            if np.count_nonzero(self._sides) > most_active:
                break  # only the slight ridge lets so many in
            entered |= dict.fromkeys(np.flatnonzero(self._weights).tolist())
            below = self._breakpoint(threshold) * (1 - _PAST)
        base, rate = self._line()
        nearness = [
            abs(steepest(correlation, 0, 0, lower, upper)) / (l1 or 1)
            for correlation, (l1, lower, upper) in zip(
                base + threshold * rate, self._kinks, strict=True
            )
        ]
        entered |= dict.fromkeys(np.argsort(-np.array(nearness), kind="stable").tolist())
        return self._terms[list(entered)]

    def fit(self) -> Estimates:
        factor = self._problem.factor
        slopes = _exactly(self._problem.penalty.at_rest())
        slopes[self._terms] = self._weights
        means = _exactly(np.append(float(factor.basis.centred), factor.means))
        coefficients = _combine(slopes, self._expansions)
        intercept = Decimal(factor.y_mean) - coefficients @ means
        coefficients[0] += intercept
        rest = self._columns[-1] - _combine(self._weights, self._columns)
        weights = np.array([[intercept, *slopes]], np.float64)
        rss = factor.least_rss + float(rest @ rest)
        return Estimates(weights, coefficients[None].astype(np.float64), np.array([rss]))

    def _line(self) -> tuple[Decimals, Decimals]:
        """Active weights and other correlations are base + threshold·rate, on these sides."""
        swept, held = self._table[:-1, :-1], self._weights * (self._sides == 0)
        return self._table[:-1, -1] - _combine(held, swept), _combine(self._sides * self._l1, swept)

    def _move_to(self, values: Decimals) -> bool:
        """Move the active weights towards these. False if one met a kink first, and is held."""
        steps, share, first = (values - self._weights) * (self._sides != 0), Decimal(1), None
        for term in np.flatnonzero(steps).tolist():
            kink = Decimal(next_kink(self._sides[term], steps[term], *self._kinks[term]))
            if (reach := (kink - self._weights[term]) / steps[term]) < share:
                share, first = reach, (term, kink)
        if first is None:
            self._weights = np.where(self._sides != 0, values, self._weights)
            return True
        self._weights = np.where(steps != 0, self._weights + share * steps, self._weights)
        self._weights[first[0]] = first[1]
        self._sweep(first[0], 0)
        return False

    def _breakpoint(self, threshold: Decimal) -> Decimal:
        """The greatest one under `threshold`, or 0."""
        found = Decimal(0)
        states = zip(self._sides, self._weights, self._kinks, *self._line(), strict=True)
        for side, weight, (l1, lower, upper), base, rate in states:
            when = breakpoint_of if side else release_of
            at = when(base, rate, side or weight, l1 * (1 + _MARGIN), lower, upper)
            found = at if found < at < threshold else found
        return found

    def _sweep(self, term: int, side: int) -> None:
        """Let a term enter on a side of 0, or with 0 leave."""
        table, pivot = self._table, self._table[term].copy()
        shares = pivot / pivot[term]
        for j, share in enumerate(shares):
            checkpoint()
            table[j, j:] = table[j:, j] = table[j, j:] - share * pivot[j:]
        table[term] = table[:, term] = shares if side else -shares
        table[term, term] = -1 / pivot[term]
        self._sides[term] = side
        self.changes += 1


def _too_hard() -> DegenerateData:
    return DegenerateData(
        "The terms cancel by more than float64 holds, and are too many to solve in more digits. "
        "Subtract each feature's mean from it, lower `degree`, or give a larger penalty with "
        "`standardize` true.",
        "/x",
    )


def _combine(shares: Decimals, rows: Decimals) -> Decimals:
    """shares @ rows, in steps that neither multiply by 0 nor hold the interpreter for long."""
    total = np.full(rows.shape[1], Decimal(0))
    for j in np.flatnonzero(shares):
        checkpoint()
        total += shares[j] * rows[j]
    return total
