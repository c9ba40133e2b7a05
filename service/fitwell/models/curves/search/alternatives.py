"""Other values that give the same curve and mean something else, as swapped rates do.

The formula is fitted to its own curve, from the values exchanged and then from random starts.
"""

import math

import numpy as np

from fitwell.arrays import Array
from fitwell.data import Rows, sample
from fitwell.formula.linearity import members
from fitwell.models.curves.problem import FormulaProblem, listed
from fitwell.models.curves.search.conventions import remoteness, swapped, with_positive_widths
from fitwell.models.curves.search.multistart import Periodograms
from fitwell.models.curves.search.plan import Plan, plan_for
from fitwell.models.curves.search.projection import Sample
from fitwell.models.curves.search.separable import FEW_STEPS, SeparableProblem
from fitwell.models.curves.search.structure import bits
from fitwell.models.curves.search.symmetries import Symmetries, symmetries_of
from fitwell.models.iterative import FEW_ROWS
from fitwell.optimize.solution import Solution
from fitwell.runtime.deadline import if_time_allows
from fitwell.specs.results import FitWarning

# Curves are compared at this many points for each parameter.
_POINTS = 8

# Random starts, each the best of a few draws. Half of those that get anywhere reach the other fit.
_STARTS, _DRAWS = 10, 3
# Rates that are subtracted can nearly always be exchanged, so they get more starts until they are.
_MOST_STARTS = 60

# Values that differ by less than this share are the same.
_CLOSE = 1e-4


def alternatives(problem: FormulaProblem, rows: Rows, solution: Solution) -> list[dict[str, float]]:
    """Each has all the parameters' values, within their bounds."""
    symmetries = problem.symmetries
    if not symmetries.may_have_alternatives or solution.nullity or not solution.converged:
        return []
    found, data = [solution.values], sample(rows, FEW_ROWS)
    with np.errstate(all="ignore"):
        plan, box = plan_for(problem.formula, problem.free), (problem.lower, problem.upper)
        twins = if_time_allows(lambda: _same_curves(plan, data.x, *box, solution.values))
        for twin in twins or ():
            if all(_means_otherwise(twin, other, symmetries) for other in found):
                found.append(twin)
    return [dict(zip(problem.names, twin.tolist(), strict=True)) for twin in found[1:]]


def not_unique(parameters: dict[str, float], others: list[dict[str, float]]) -> FitWarning:
    values = np.array([list(one.values()) for one in (parameters, *others)])
    differing = {k for other in values[1:] for k in _differing(values[0], other)}
    changed = [name for k, name in enumerate(parameters) if k in differing]
    return {
        "code": "not_unique",
        "message": f"Other values of {listed(changed)} give the same curve, so the data cannot "
        "choose between them: see `alternatives`. Set `bounds` that rule the others out.",
    }


def with_rates_in_order(problem: SeparableProblem, values: Array, start: Array) -> Array:
    """The same curve with its rates nearest to their starts, or else in their usual order."""
    symmetries, (x, *_, lower, upper) = symmetries_of(problem.plan.formula), problem.sample
    rates = symmetries.rates
    if not symmetries.misordered(values) and np.isnan(start[rates]).all():
        return values
    twins = _same_curves(problem.plan, x, lower, upper, values)
    others = [twin for twin in twins if _means_otherwise(twin, values, symmetries)]
    return min(
        [values, *others],
        key=lambda one: (
            round(remoteness(one[rates], start[rates]), 3),
            symmetries.misordered(one),
        ),
    )


def _same_curves(plan: Plan, x: Array, lower: Array, upper: Array, values: Array) -> list[Array]:
    symmetries, x = symmetries_of(plan.formula), _points(x, _POINTS * len(values))
    curve = plan.formula.evaluate(values, x)
    if not plan.nonlinear or not np.isfinite(curve).all():
        return []
    own = SeparableProblem(plan, Sample(x, curve, np.ones(len(x)), lower, upper))
    pairs = [pair for pair in symmetries.exchanges if plan.can_swap(*pair)]
    found = [swapped(own, values, *pair) for pair in pairs]
    if not any(twin.is_exact for twin in found):
        base = own.unfitted(values)
        radians, redrawn = Periodograms(own).radians(base), plan.tapes.nonlinear
        for seed in range(_MOST_STARTS if symmetries.rates else _STARTS):
            exact = (twin.values for twin in found if twin.is_exact)
            if seed >= _STARTS and any(_means_otherwise(v, values, symmetries) for v in exact):
                break
            starts = own.draw(plan.sampler, base, redrawn, radians, _DRAWS, seed)
            found.append(own.descend(values, FEW_STEPS, starts))
    return [with_positive_widths(own, twin, values).values for twin in found if twin.is_exact]


def _points(x: Array, count: int) -> Array:
    """Spread as the rows are. With one feature they also lie between rows, where aliases differ."""
    if x.shape[1] > 1:
        return x[:: max(len(x) // count // x.shape[1], 1)].copy()
    ranks = np.linspace(0.0, len(x) - 1.0, count)
    return np.interp(ranks, np.arange(len(x)), np.sort(x[:, 0]))[:, None]


def _means_otherwise(one: Array, other: Array, symmetries: Symmetries) -> bool:
    """Whether they differ by more than a sign, a phase or the order of like terms."""
    changed = bits(_differing(one, other))
    if not changed or changed & bits(symmetries.periods):
        return False
    if any(one[k] * other[k] < 0.0 for k in members(changed & ~symmetries.logarithms)):
        return False
    return symmetries.subtracts(changed) or bool(_differing(np.sort(one), np.sort(other)))


def _differing(one: Array, other: Array) -> list[int]:
    pairs = zip(one.tolist(), other.tolist(), strict=True)
    return [k for k, pair in enumerate(pairs) if not math.isclose(*pair, rel_tol=_CLOSE)]
