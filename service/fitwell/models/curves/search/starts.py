"""The search on one weighted least-squares problem."""

import math

import numpy as np

from fitwell.arrays import Array
from fitwell.data import Data
from fitwell.formula import Formula
from fitwell.models.curves.search.alternatives import with_rates_in_order
from fitwell.models.curves.search.conventions import WHOLE_TURN, conventional, wrapped
from fitwell.models.curves.search.multistart import DECISIVE
from fitwell.models.curves.search.noise import BY_CHANCE
from fitwell.models.curves.search.overflow import require_in_range
from fitwell.models.curves.search.plan import plan_for
from fitwell.models.curves.search.projection import Outcome
from fitwell.models.curves.search.separable import (
    FEW_STEPS,
    MANY_STEPS,
    Candidate,
    SeparableProblem,
)
from fitwell.models.curves.search.subsamples import challenged, lowest

# A smaller share of the RSS than this is not worth another fit.
_WORTHWHILE = 5e-4

# Where a brief search is this much work, a full one would not end in any useful time.
_AFFORDABLE = 3e8


@np.errstate(all="ignore")
def find_starts(
    formula: Formula,
    data: Data,
    start: Array,
    lower: Array,
    upper: Array,
    seed: int,
    fitted: Array | None = None,
    budget: float = math.inf,
) -> list[Array]:
    """The values of the least weighted RSS found, unless the formula was never finite.

    Other minima follow that chance might have made the lowest, or any if the first is no proper
    minimum, such as a spike on one row.
    `start` is NaN where a parameter has none. A parameter whose bounds are equal is fixed.
    Given `fitted` values, the search ends after the `budget` unless it has far outdone them, and
    finds only what is better.
    """
    problem = _problem(formula, data, lower, upper)
    if fitted is None:
        best = _full_search(problem, problem.unfitted(start), start, seed)
    else:
        known = problem.descend(fitted, FEW_STEPS)
        best = challenged(problem, known, seed, budget)
        if best.beats(known, DECISIVE) and problem.work < _AFFORDABLE:
            best = _full_search(problem, best, start, seed)
        elif not best.rss < (1.0 - _WORTHWHILE) * problem.rss_at(fitted):
            return []
    if best.rss == math.inf:
        return []
    limit = (
        best.rss * (1.0 + BY_CHANCE / problem.n) if best.outcome == Outcome.MINIMUM else math.inf
    )
    found = [best, *(one for one in problem.minima if one.rss < limit and not one.ties(best))]
    tidied = (conventional(problem, one, start).values for one in found)
    tidied = (with_rates_in_order(problem, values, start) for values in tidied)
    return [wrapped(values, problem.plan.periods, start, lower, upper) for values in tidied]


def _full_search(problem: SeparableProblem, rival: Candidate, start: Array, seed: int) -> Candidate:
    best = lowest(problem, start, seed)
    best = rival if rival.beats(best) else best
    if not best.is_convincing:
        best = _past_bounds(problem, best, start, seed)
    require_in_range(problem, best, seed)
    return best


def _problem(formula: Formula, data: Data, lower: Array, upper: Array) -> SeparableProblem:
    plan = plan_for(formula, tuple((lower < upper).nonzero()[0].tolist()))
    # A bound on a phase would cut the valley that it shares with its frequency.
    turning = [k for k, turn in plan.periods.items() if upper[k] - lower[k] >= WHOLE_TURN * turn]
    return SeparableProblem.of(plan, data, *_without_bounds(lower, upper, turning))


def _without_bounds(lower: Array, upper: Array, parameters: list[int]) -> tuple[Array, Array]:
    if parameters:
        lower, upper = lower.copy(), upper.copy()
        lower[parameters], upper[parameters] = -math.inf, math.inf
    return lower, upper


def _past_bounds(problem: SeparableProblem, best: Candidate, start: Array, seed: int) -> Candidate:
    """Bounds that cut the way to a minimum may yet hold it, so look without them too."""
    free, (*_, lower, upper) = problem.plan.linear + problem.plan.nonlinear, problem.sample
    if not any(
        bound and math.isclose(best.values[k], bound)
        for k in free
        for bound in (lower[k], upper[k])
    ):
        return best
    lower, upper = _without_bounds(lower, upper, free)
    unbounded = lowest(problem.replacing(lower=lower, upper=upper), start, seed)
    rival = problem.descend(unbounded.values, MANY_STEPS)
    return rival if rival.beats(best) else best
