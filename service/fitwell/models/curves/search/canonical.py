"""Different values that give the same curve: which of them to return, and which others to name.

A width's sign, a phase's turn and the order of like terms mean nothing, so they are put in their
canonical form. Exchanged rates mean something else, so they are reported as alternatives. Both
work on many series at once, with a row of values for each.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.models.curves.search.projection import Candidates
from fitwell.models.curves.search.separable import (
    FEW_STEPS,
    SeparableProblem,
    evaluate_each,
    strided_rows,
)
from fitwell.models.curves.search.structure import Symmetries

# Bounds that leave this share of a period are a whole turn, perhaps written with π as 3.14.
WHOLE_TURN = 0.999

# Curves are compared at this many points for each parameter.
_POINTS = 8

# Random starts, each the best of a few draws. Half of those that get anywhere reach the other fit.
_STARTS, _DRAWS = 10, 3
# Rates that are subtracted can nearly always be exchanged, so they get this many rounds of starts.
_ROUNDS_FOR_RATES = 6

# Values that differ by less than this share are the same.
_CLOSE = 1e-4


def canonical(problem: SeparableProblem, found: Candidates, starts: Array) -> Array:
    """The candidates' values in canonical form. Each change is kept only if the fit is as good."""
    formula = problem.formula
    _make_widths_positive(problem, found, starts)
    for k, period in formula.periods.items():
        _make_amplitudes_positive(problem, found, k, period)
    for lesser, greater in formula.like_components:
        _order_terms(problem, found, starts, lesser, greater)
    values = found.values.copy()
    return _with_rates_in_order(problem, values, starts) if formula.symmetries.rates else values


def _refitted(
    problem: SeparableProblem, found: Candidates, values: Array, tried: Any
) -> tuple[Indices, Candidates]:
    """Those `tried` series that other nonlinear values fit as well, and their candidates there."""
    which = tried.nonzero()[0]
    twins = problem.take(which).descend(values[which], 0)
    same = twins.ties(found[which])
    return which[same], twins[same]


def _make_widths_positive(problem: SeparableProblem, found: Candidates, starts: Array) -> None:
    """Frequencies too, which take their phase with them, but not those that started negative."""
    phases = problem.formula.periods
    for k in problem.formula.nonlinear:
        for phase in () if k in phases else (k, *phases):  # first with no phase
            if not np.count_nonzero(negative := found.values[:, k] < 0.0):
                break
            values = found.values.copy()
            values[:, [k, phase]] = -values[:, [k, phase]]
            which, twins = _refitted(problem, found, values, negative & ~(starts[:, k] < 0.0))
            found[which] = twins


def _make_amplitudes_positive(
    problem: SeparableProblem, found: Candidates, phase: int, period: float
) -> None:
    linear, values = problem.formula.linear, found.values.copy()
    values[:, phase] += period / 2.0
    negatives = (values[:, linear] < 0.0).sum(axis=1)
    if np.count_nonzero(negatives):
        which, twins = _refitted(problem, found, values, negatives)
        fewer = (twins.values[:, linear] < 0.0).sum(axis=1) < negatives[which]
        found[which[fewer]] = twins[fewer]


def _remoteness(values: Array, starts: Array) -> Any:
    """How far each row of values lies from its start, in the parameters that have one."""
    return np.fmax(np.abs(values - starts) / (np.abs(values) + np.abs(starts)), 0.0).sum(axis=1)


def _order_terms(
    problem: SeparableProblem, found: Candidates, starts: Array, one: list[int], other: list[int]
) -> None:
    """Put two like terms where their starts are, or else in the order of their first parameter."""
    old, new = found.values, found.values.copy()
    new[:, one + other] = old[:, other + one]
    gain = _remoteness(old, starts) - _remoteness(new, starts)
    if np.count_nonzero(better := np.where(gain, gain > 0.0, new[:, one[0]] < old[:, one[0]])):
        which, twins = _refitted(problem, found, new, better)
        found[which] = twins


def _with_rates_in_order(problem: SeparableProblem, values: Array, starts: Array) -> Array:
    """The same curves with their rates nearest to their starts, or else in their usual order."""
    symmetries = problem.formula.symmetries
    rates, is_started = symmetries.rates, ~np.isnan(starts[:, symmetries.rates]).all(axis=1)
    which = (is_started | (misordered(symmetries, values) > 0)).nonzero()[0]
    if len(which):
        owners, twins = alternatives(problem.take(which), values[which])
        owners = np.concatenate((which, which[owners]))
        choices = np.concatenate((values[which], twins))
        remoteness = _remoteness(choices[:, rates], starts[owners][:, rates]).round(3)
        order = np.lexsort((misordered(symmetries, choices), remoteness, owners))
        values[which] = choices[order[np.searchsorted(owners[order], which)]]
    return values


def misordered(symmetries: Symmetries, values: Array) -> Any:
    """For each row of values, how many pairs of subtracted rates are not in their usual order."""
    nowhere, edges = np.empty((len(values), 0)), np.arange(len(values) + 1)
    differences = evaluate_each(symmetries.rate_tape, values, nowhere, edges)
    return (symmetries.rate_signs[:, None] * differences < 0.0).sum(axis=0)


def wrap_angles(
    values: Array, periods: Mapping[int, float], starts: Array, lower: Array, upper: Array
) -> None:
    """Turn angles to within half a turn of 0, or of a start or bounds that lie further out."""
    for k, period in periods.items():
        low, high, half = lower.item(k), upper.item(k), period / 2.0
        angles, begun = values[..., k], starts[..., k]
        if high - low >= WHOLE_TURN * period:
            middle = np.where(abs(begun) > half, begun, 0.0)
            middle = np.minimum(np.maximum(middle, low + half), high - half)
            if np.count_nonzero(beyond := abs(angles - middle) > half):
                turned = middle - half + np.remainder(angles - middle + half, period)
                values[..., k] = np.where(beyond, np.minimum(np.maximum(turned, low), high), angles)


@np.errstate(all="ignore")
def alternatives(problem: SeparableProblem, values: Array) -> tuple[Indices, Array]:
    """Other values, within the bounds, that give each series' curve and mean something else.

    Returns the position of the series of each, ascending, and a row of values for each. The formula
    is fitted to its own curve, from the values exchanged, or else from random starts.
    """
    formula, lower, upper = problem.formula, *problem.bounds
    symmetries, (x, edges) = formula.symmetries, _points(problem, _POINTS * formula.size)
    curves = evaluate_each(formula.basis, values, x, edges, 1)[0]
    own = SeparableProblem(formula, (x, curves, np.empty(0), edges), lower, upper)
    owners, twins = np.empty(0, int), np.empty((0, formula.size))

    def keep(which: Indices, found: Candidates) -> None:
        nonlocal owners, twins
        is_exact = found.is_exact
        which, found = which[is_exact], found[is_exact]
        _make_widths_positive(own.take(which), found, values[which])
        differs = _means_otherwise(found.values, values[which], symmetries)
        owners = np.concatenate((owners, which[differs]))
        twins = np.concatenate((twins, found.values[differs]))

    is_open = np.ones(len(values), bool)
    for one, other in symmetries.exchanges:
        if formula.can_swap(one, other):
            found = _exchanged(own, values, one, other)
            keep(own.which, found)
            is_open &= ~found.is_exact
    blanks = values.copy()
    blanks[:, formula.nonlinear] = math.nan
    for i in is_open.nonzero()[0].tolist() if formula.wave_features else ():
        own.only(i).favour_waves(Candidates.unfitted(values[i]))
    for seed in range(_ROUNDS_FOR_RATES if symmetries.rates else 1):
        if not len(which := is_open.nonzero()[0].repeat(_STARTS)):
            break
        numbers = np.arange(len(which)) % _STARTS
        keep(which, own.take(which).descend(blanks[which], FEW_STEPS, _DRAWS, seed, numbers))
        is_open[owners] = False
    return _distinct(owners, twins, symmetries)


def _points(problem: SeparableProblem, count: int) -> tuple[Array, Indices]:
    """Points spread as each series' rows are, and the edges between the series.

    With one feature they also lie between rows, where aliases differ.
    """
    x, firsts, sizes = problem.x, problem.field("first"), problem.field("n")
    if x.shape[1] > 1:
        rows, edges = strided_rows(firsts, sizes, np.maximum(sizes // count // x.shape[1], 1))
        return x[rows], edges
    shares, ranks = np.modf(np.arange(count) / (count - 1) * (sizes[:, None] - 1))
    below = firsts[:, None] + ranks.astype(int)
    points = x[below, 0] + shares * (x[below + (shares > 0.0), 0] - x[below, 0])
    return points.reshape(-1, 1), np.arange(len(sizes) + 1) * count


def _exchanged(
    problem: SeparableProblem, values: Array, one: list[int], other: list[int]
) -> Candidates:
    """The best fits with two lists of parameters held at each other's values."""
    lower, upper = (side[None].repeat(len(values), 0) for side in problem.bounds)
    held, values = one + other, values.copy()
    swapped = values[:, other + one].clip(lower[:, held], upper[:, held])
    values[:, held] = lower[:, held] = upper[:, held] = swapped
    return problem.within(lower, upper).descend(values, FEW_STEPS)


def _distinct(owners: Indices, twins: Array, symmetries: Symmetries) -> tuple[Indices, Array]:
    """Those that mean something else than each earlier one of the same series."""
    if len(owners) < 2:
        return owners, twins
    left, kept = np.argsort(owners, kind="stable"), np.zeros(len(owners), bool)
    while len(left):
        firsts = left[np.searchsorted(owners[left], owners[left])]
        kept[firsts] = True
        left, firsts = left[left != firsts], firsts[left != firsts]
        if len(left):
            left = left[_means_otherwise(twins[left], twins[firsts], symmetries)]
    chosen = kept.nonzero()[0][np.argsort(owners[kept], kind="stable")]
    return owners[chosen], twins[chosen]


def _means_otherwise(one: Array, other: Array, symmetries: Symmetries) -> Any:
    """Whether each pair of rows differs by more than a sign, a phase or the order of like terms."""
    changed, signed = differ(one, other), symmetries.signed
    is_turned = changed[:, list(symmetries.periods)].any(axis=1)
    is_flipped = (changed & (one * other < 0.0))[:, signed].any(axis=1)
    # Two parameters have different roles if a coefficient takes one from the other.
    swaps_roles = (changed @ symmetries.differences.T > 1).any(axis=1)
    has_new_values = differ(np.sort(one), np.sort(other)).any(axis=1)
    return (swaps_roles | has_new_values) & ~is_turned & ~is_flipped


def differ(one: Array, other: Array) -> Any:
    return np.abs(one - other) > _CLOSE * np.maximum(np.abs(one), np.abs(other))
