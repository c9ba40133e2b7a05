"""The stage of a formula's fit that finds standard errors and confidence limits.

One kernel gives every series its linear intervals, and another the profiles of all the short ones.
Any that is long, slow or unusual then goes on alone.
"""

from collections.abc import Collection
from functools import lru_cache
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np

from fitwell.arrays import Array, or_empty
from fitwell.data import Chunk, Data, Rows
from fitwell.errors import pointer_to
from fitwell.formula import Expression, expression
from fitwell.inference.profiles.quantities import (
    Quantities,
    Threshold,
    estimate_linearly,
    quantities_of,
    set_thresholds,
)
from fitwell.inference.profiles.solve import Intervals, linear_intervals, profile, profile_each
from fitwell.limits import Limits
from fitwell.models.curves.diagnosis import profile_incomplete
from fitwell.models.curves.edges import Domain, bounded_by_edges, decided_by_edge, domain_of
from fitwell.models.curves.local import LocalFits
from fitwell.models.curves.presets import PRESETS
from fitwell.models.curves.problem import CurvePlan, FormulaProblem, may_search
from fitwell.models.curves.results import CurveFits
from fitwell.models.curves.search.stage import canonical_solution
from fitwell.optimize.problem import Objective
from fitwell.optimize.solution import Solution, is_better
from fitwell.runtime.budget import if_time_allows
from fitwell.specs.curves import NonlinearSpec

# A derived quantity, with the index of each of its parameters among the formula's.
Function: TypeAlias = tuple[Expression, tuple[int, ...]]

# On more rows than this, it pays to profile a sample first.
_MOST_ROWS = 12_800

# The times that a fit may move to a lower minimum which its profiles have met.
_MOST_MOVES = 5


class Estimands(NamedTuple):
    """What a fit estimates: every parameter, and then the derived quantities."""

    quantities: Quantities
    derived: tuple[str, ...]
    functions: tuple[Function, ...]
    are_linear: bool
    """Whether they are those of linear least squares, so that linear intervals are exact."""


def estimands_of(problem: FormulaProblem, spec: NonlinearSpec, limits: Limits) -> Estimands:
    """It refuses a `derived` expression that makes no sense."""
    return _estimands(problem, spec.preset, tuple(spec.derived.items()), limits)


@lru_cache(maxsize=32)
def _estimands(
    problem: FormulaProblem, preset: str | None, own: tuple[tuple[str, str], ...], limits: Limits
) -> Estimands:
    limits.require("max_parameters", len(own), "derived quantities", "/derived")
    # A request's quantity replaces the preset's of the same name.
    texts = {**(PRESETS[preset]["derived"] if preset else {}), **dict(own)}
    names, core, derived = problem.names, problem.core, []
    for name, text in texts.items():
        function = expression(text, names, limits, pointer_to("derived", name), problem.formula)
        derived.append((function, tuple(map(names.index, function.parameters))))
    quantities = quantities_of(core, range(len(names)), derived, linear_in(problem))
    are_linear = is_quadratic(problem) and not derived
    return Estimands(quantities, tuple(texts), tuple(derived), are_linear)


def linear_in(problem: FormulaProblem) -> Collection[int]:
    """The parameters that residuals are linear in. With errors in x they are distances, so none."""
    return problem.formula.linear if problem.ratio is None else ()


def is_quadratic(problem: FormulaProblem) -> bool:
    """Whether the cost is that of linear least squares."""
    core = problem.core
    is_plain = core.objective == Objective() and problem.ratio is None and not problem.nonlinear
    return is_plain and bool(np.isinf([core.lower[core.free], core.upper[core.free]]).all())


def intervals(plan: CurvePlan, chunk: Chunk, fits: CurveFits, estimands: Estimands) -> None:
    problem, spec, rows = plan.problem, plan.spec, chunk.rows
    functions, solutions = (*estimands.quantities,), (*fits.solutions,)
    thresholds = np.empty((fits.count, 3))
    set_thresholds(solutions[0], spec.level, is_noise_known(spec, rows), thresholds)
    estimate_linearly(functions, solutions, thresholds, fits.estimates)
    if spec.intervals == "linear" or estimands.are_linear:
        return
    flags = np.zeros((fits.count, fits.estimates.shape[1] + 1), np.bool)
    if isinstance(rows, Data):
        rows = problem.model_rows(rows)
        columns = rows.x, rows.y, or_empty(rows.weights), chunk.edges, _MOST_ROWS
        tables = solutions, thresholds, fits.estimates, flags
        if not profile_each(problem.flat, functions, *columns, *tables):
            return
    else:
        flags[:, -1] = True
    for series in np.flatnonzero(flags.any(axis=1)).tolist():
        *unfinished, is_left = flags[series].tolist()
        if is_left and series not in fits.errors:
            found = _profile_alone(plan, chunk.series(series), fits, series, estimands.quantities)
            fits.estimates[series], unfinished = found.estimates, found.unfinished.tolist()
        if names := [*compress((*problem.names, *estimands.derived), unfinished)]:
            fits.warnings[series].append(profile_incomplete(names))


def is_noise_known(spec: NonlinearSpec, rows: Rows) -> bool:
    return rows.weighted_by == "sigma" or spec.noise == "poisson"


def _profile_alone(
    plan: CurvePlan, rows: Rows, fits: CurveFits, series: int, quantities: Quantities
) -> Intervals:
    """If the profiles meet a lower minimum, the series moves there and is profiled again."""
    spec, row = plan.spec, np.empty((1, 3))
    descend = LocalFits(plan.problem, rows, plan.limits if "trace" in spec.include else None)
    domain = domain_of(plan.problem, descend.rows)
    sample = descend.sample and plan.problem.model_rows(descend.sample)

    def refit(start: Array, near: Array) -> Solution | None:
        return if_time_allows(lambda: canonical_solution(plan, rows, descend(start), near))

    for moves_left in range(_MOST_MOVES, -1, -1):
        solution, numbers = fits.solution(series), fits.solutions.numbers[series : series + 1]
        set_thresholds(numbers, spec.level, is_noise_known(spec, rows), row)
        threshold = Threshold(*row[0].tolist())
        found = profile_within(domain, solution, threshold, quantities, sample=sample)
        if found.lowest is None or not moves_left or not may_search(spec):
            break
        lower = refit(found.lowest, solution.values)
        if lower is None or not lower.converged or not is_better(lower, solution):
            break
        fits.keep(series, lower)
        fits.searched[series] = True
    return found


def profile_within(
    domain: Domain,
    solution: Solution,
    threshold: Threshold,
    quantities: Quantities,
    work: int = 0,
    sample: Data | None = None,
) -> Intervals:
    """Profiles cannot follow the edge of a formula's domain, unless it can be made a bound."""
    core, rows, _ = domain
    if (on_edge := decided_by_edge(core, solution)) or solution.nonpositive:
        found = linear_intervals(solution, threshold, quantities)
    else:
        found = profile(core, rows, solution, threshold, quantities, work, sample)
    if solution.nonpositive or not (on_edge or found.met_edge):
        return found
    bounded = if_time_allows(lambda: bounded_by_edges(domain, solution.values))
    if bounded is None or any(
        (bounded.lower[j], bounded.upper[j]) == (core.lower[j], core.upper[j]) for j in on_edge
    ):
        return found
    return profile(bounded, rows, solution, threshold, quantities, work)
