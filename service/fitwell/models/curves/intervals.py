"""The intervals of a formula's parameters, and of the quantities derived from them."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fitwell.arrays import Array
from fitwell.data import Data, Rows
from fitwell.errors import pointer_to
from fitwell.formula import expression
from fitwell.inference.profiles.quantities import Quantities, quantities_of
from fitwell.inference.profiles.solve import (
    Intervals,
    Threshold,
    linear_intervals,
    profile,
    profile_each,
    threshold_of,
)
from fitwell.inference.statistics import noise
from fitwell.limits import Limits
from fitwell.models.curves.edges import bounded_by_edges, decided_by_edge
from fitwell.models.curves.presets import PRESETS
from fitwell.models.curves.problem import FormulaProblem, may_search
from fitwell.models.iterative import joined
from fitwell.optimize.problem import Noise, Problem
from fitwell.optimize.ranking import is_better
from fitwell.optimize.solution import Solution
from fitwell.runtime.deadline import if_time_allows
from fitwell.specs.curves import NonlinearSpec

# The times that a fit may move to a lower minimum which its profiles have met.
_MOST_MOVES = 5


class Wanted(NamedTuple):
    """Every parameter, and then the derived quantities."""

    quantities: Quantities
    derived: tuple[str, ...]


def wanted_of(problem: FormulaProblem, spec: NonlinearSpec, limits: Limits) -> Wanted:
    """It refuses a `derived` expression that makes no sense."""
    return _wanted(problem, spec.preset, tuple(spec.derived.items()), limits)


def derived_texts(preset: str | None, own: Mapping[str, str]) -> dict[str, str]:
    """A request's quantity replaces the preset's of the same name."""
    return {**(PRESETS[preset]["derived"] if preset else {}), **own}


@lru_cache(maxsize=32)
def _wanted(
    problem: FormulaProblem, preset: str | None, own: tuple[tuple[str, str], ...], limits: Limits
) -> Wanted:
    limits.require("max_parameters", len(own), "derived quantities", "/derived")
    texts, names, derived = derived_texts(preset, dict(own)), problem.names, []
    for name, text in texts.items():
        function = expression(text, names, limits, pointer_to("derived", name), problem.formula)
        derived.append((function, [names.index(used) for used in function.parameters]))
    return Wanted(quantities_of(problem.core, range(len(names)), derived), tuple(texts))


def noise_of(problem: FormulaProblem, rows: Rows, solution: Solution) -> tuple[float, int | None]:
    """As `statistics.noise`. That of counts is known, as is that which `sigma` gives."""
    if problem.core.objective.noise == _POISSON:
        return 1.0, None
    return noise(solution.scatter, solution.rows, solution.rank, rows.weighted_by)


_POISSON = Noise.POISSON.value


def _threshold(
    problem: FormulaProblem, spec: NonlinearSpec, rows: Rows, solution: Solution
) -> Threshold:
    return threshold_of(solution, spec.level, *noise_of(problem, rows, solution))


def with_intervals(
    problem: FormulaProblem,
    spec: NonlinearSpec,
    rows: Rows,
    solution: Solution,
    wanted: Wanted,
    refit: Callable[[Array], Solution],
    sample: Data | None,
) -> tuple[Solution, Intervals]:
    """The intervals, with their solution: a better one, if its profiles lead to that."""
    for moves_left in range(_MOST_MOVES, -1, -1):
        intervals = _intervals(problem, spec, rows, solution, wanted.quantities, sample)
        if (lowest := intervals.lowest) is None or not moves_left or not may_search(spec):
            break
        rival = if_time_allows(lambda: refit(lowest))  # called at once
        if rival is None or not rival.converged or not is_better(rival, solution):
            break
        solution = rival
    return solution, intervals


def _intervals(
    problem: FormulaProblem,
    spec: NonlinearSpec,
    rows: Rows,
    solution: Solution,
    quantities: Quantities,
    sample: Data | None,
) -> Intervals:
    """Refits cannot follow the edge of a formula's domain, unless it can be made a bound."""
    core, threshold = problem.core, _threshold(problem, spec, rows, solution)
    if spec.intervals == "linear" or not solution.converged or solution.nonpositive:
        return _linear(core, [solution], [threshold], quantities)[0]
    whole, part = problem.model_rows(rows), sample and problem.model_rows(sample)
    on_edge = [problem.names.index(name) for name in decided_by_edge(problem, solution)]
    if on_edge:
        (intervals,) = _linear(core, [solution], [threshold], quantities)
    else:
        intervals = profile(core, whole, solution, threshold, quantities, sample=part)
    if not on_edge and intervals.is_finished:
        return intervals
    bounded = if_time_allows(lambda: bounded_by_edges(problem, rows, solution.values))
    if bounded is None or any(
        (bounded.lower[j], bounded.upper[j]) == (core.lower[j], core.upper[j]) for j in on_edge
    ):
        return intervals
    return profile(bounded, whole, solution, threshold, quantities)


def _linear(
    core: Problem,
    solutions: Sequence[Solution],
    thresholds: Sequence[Threshold],
    quantities: Quantities,
) -> list[Intervals]:
    """Parameters have their errors already, which spares a small fit the call of a kernel."""
    if quantities.parameters < len(quantities.sources):
        return linear_intervals(core, solutions, thresholds, quantities)
    found = []
    for solution, (_, deviation, critical) in zip(solutions, thresholds, strict=True):
        estimates = []
        for value, unit in zip(solution.values.tolist(), solution.errors.tolist(), strict=True):
            error = deviation * unit
            margin = critical * error
            estimates.append((value, error, value - margin, value + margin, False))
        found.append(Intervals(estimates))
    return found


def intervals_of_each(
    problem: FormulaProblem,
    spec: NonlinearSpec,
    datas: Sequence[Data],
    solutions: Sequence[Solution],
    wanted: Wanted,
) -> Sequence[Intervals | None]:
    """Of small series, in one kernel call. None for one that is left to `with_intervals`."""
    core, quantities = problem.core, wanted.quantities
    if not datas:
        return []
    thresholds = [_threshold(problem, spec, *fit) for fit in zip(datas, solutions, strict=True)]
    if spec.intervals == "linear":
        return _linear(core, solutions, thresholds, quantities)
    rows, edges = problem.model_rows(joined(datas)), np.cumsum([0, *(len(d.y) for d in datas)])
    found = profile_each(core, rows, solutions, thresholds, quantities, edges)
    return [one if one and one.lowest is None and one.is_finished else None for one in found]
