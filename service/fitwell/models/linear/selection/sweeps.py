"""Sweeps of a polynomial's degree, of τ and of μ.

Each returns its response but for `best`, and the `Fits` of that one fit.
"""

from collections.abc import Callable
from functools import partial
from operator import call
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Chunk, Data
from fitwell.limits import Limits
from fitwell.models.linear.conditioning import condition_numbers, leading_norms, singular_norms
from fitwell.models.linear.design import Design, count_terms, design_for
from fitwell.models.linear.factor import Estimates, Factor
from fitwell.models.linear.factoring import factor_rows
from fitwell.models.linear.ols import OlsPlan
from fitwell.models.linear.penalised import PenalisedPlan, norms_of, ready_for_paths
from fitwell.models.linear.results import SweepStep
from fitwell.models.linear.selection.choice import (
    PENALTIES,
    Chooser,
    Line,
    Validator,
    at_grid_edge,
    sweep_validator,
)
from fitwell.models.linear.selection.paths import DegreePath, PenaltyPath, Scores, joined
from fitwell.models.linear.solvers.continuation import is_wide
from fitwell.models.linear.solvers.problem import PenalisedProblem, pose_one, term_settings
from fitwell.models.linear.solvers.solve import ranking
from fitwell.models.linear.stages import LinearFits
from fitwell.runtime.budget import checkpoint
from fitwell.runtime.threads import parallel_map
from fitwell.specs.linear import OlsSpec
from fitwell.specs.results import ConditionNumbers, FitWarning
from fitwell.specs.sweeps import DegreeSweepRequest, LassoSweepRequest, RidgeSweepRequest

# The degrees and terms of a first grid of degrees, and the terms to which it may grow.
FIRST_DEGREES, FIRST_TERMS, MOST_TERMS = 20, 250, 1_000

# Past this rank, following the exact path to its end takes minutes.
_MOST_RANKED = 2_000

Swept: TypeAlias = tuple[dict[str, Any], LinearFits]


class _Degrees(NamedTuple):
    top: PenalisedProblem
    """The problem of the highest degree."""
    steps: list[SweepStep]
    least: int
    best: int


@np.errstate(all="ignore")
def sweep_degree(
    request: DegreeSweepRequest, data: Data, held_out: Data | None, limits: Limits
) -> Swept:
    spec = request.fit_spec()
    plane = design_for(spec, data, limits, 1)
    if request.values is None:
        degrees, swept = _on_grid(
            partial(_sweep_degrees, request, data, held_out, limits), plane, data.n, limits
        )
        order = np.arange(len(degrees))
    else:
        degrees, order = np.unique(request.values.astype(np.int64), return_inverse=True)
        swept = _sweep_degrees(request, data, held_out, limits, degrees, len(order))
    best = degrees.item(swept.best)
    own = swept.top if best == degrees[-1] else _problem_of_degree(request, best, data, limits)
    spec = spec.model_copy(update={"degree": best})
    response = {
        "steps": [swept.steps[at] for at in order],
        "best_value": best,
        "terms": swept.top.factor.basis.design.names,
        "warnings": _warnings(plane, data.n, degrees, swept),
    }
    if isinstance(spec, OlsSpec):
        return response, OlsPlan(spec, data, limits, own.options).fit_factor(
            Chunk.of(data), own.factor
        )
    plan = PenalisedPlan(spec, data, limits, own.options)
    return response, plan.fit_problem(Chunk.of(data), own, request.tau or 0.0, 0.0)


def _on_grid(
    sweep: Callable[[Indices, int], _Degrees], plane: Design, rows: int, limits: Limits
) -> tuple[Indices, _Degrees]:
    """Sweep the default degrees. The grid grows by half while the best is the highest degree or the
    one below it, since an odd or even curve gains nothing from every other degree."""
    top = top_degree(plane, rows, FIRST_DEGREES, FIRST_TERMS, limits)
    while True:
        degrees = np.arange(1, top + 1)
        swept = sweep(degrees, top)
        higher = top_degree(plane, rows, top + 1 + top // 2, MOST_TERMS, limits)
        if degrees[swept.least] < top - (top > 3) or higher == top:
            return degrees, swept
        top = higher


def top_degree(design: Design, rows: int, degrees: int, terms: int, limits: Limits) -> int:
    """The highest degree within these, at which a fit without one row is still determined."""
    most = min(rows - 1 - design.intercept, terms, limits.max_terms, limits.max_rank)
    most, degree = min(most, limits.max_cells // rows), 1
    while degree < min(degrees, limits.max_degree):
        if not count_terms(design, degree) < count_terms(design, degree + 1) <= most:
            break
        degree += 1
    return degree


def _warnings(plane: Design, rows: int, degrees: Indices, swept: _Degrees) -> list[FitWarning]:
    low, high = degrees.item(0), degrees.item(-1)
    can_rise = count_terms(plane, high) < count_terms(plane, high + 1) < rows - plane.intercept
    if low < high == degrees[swept.least] and can_rise:
        return [at_grid_edge("degree", high, "greatest")]
    return [at_grid_edge("degree", low, "least")] if 1 < degrees[swept.best] == low < high else []


def _problem_of_degree(
    request: DegreeSweepRequest, degree: int, data: Data, limits: Limits
) -> PenalisedProblem:
    factor = factor_rows(data, design_for(request.fit_spec(), data, limits, degree, "/values"))
    standardize = request.standardize or request.tau is None
    settings = term_settings(factor.basis.design, request, standardize, request.penalty_factors)
    return ready_for_paths(data, pose_one(factor, settings).ranked())


def _sweep_degrees(
    request: DegreeSweepRequest,
    data: Data,
    held_out: Data | None,
    limits: Limits,
    degrees: Indices,
    count: int,
) -> _Degrees:
    """Fit and score these rising degrees. `count` is the number of steps to be reported."""
    design = design_for(request.fit_spec(), data, limits, degrees.item(-1), "/values")
    design.require_named(request)
    validator = sweep_validator(request, data, held_out, limits, count * design.count)
    top, tau = _problem_of_degree(request, degrees.item(-1), data, limits), request.tau or 0.0
    if tau == 0.0 and not top.options.bounded and top.factor.basis.design.layout.mixed:
        steps, scores = _nested(top, degrees, validator)
    else:
        path, steps, each = PenaltyPath(np.array([tau]), np.zeros(1)), [], []
        for degree in degrees.tolist():
            checkpoint()
            own = (
                top if degree == degrees[-1] else _problem_of_degree(request, degree, data, limits)
            )
            each.append(validator.scorer(own)(path))
            numbers = _condition_numbers(own, path)
            steps += steps_of(own.factor, np.array([degree]), path.fits(own), each[-1], numbers)
        scores = joined(each)
    return _Degrees(top, steps, *validator.best(degrees, scores, top.factor))


def _nested(
    problem: PenalisedProblem, degrees: Indices, validator: Validator
) -> tuple[list[SweepStep], Scores]:
    """Least squares at every degree, from the factor of the highest."""
    factor = problem.factor
    counts = np.array([count_terms(factor.basis.design, degree) for degree in degrees.tolist()])
    path = DegreePath(degrees, counts)
    scores = validator.scorer(problem)(path)
    independent = counts[np.searchsorted(factor.pivots, counts) == counts]
    norms = leading_norms(problem.posed(), independent) if len(independent) else []
    norms += [singular_norms()] * (len(counts) - len(norms))
    numbers = [condition_numbers(four, 0.0) for four in norms]
    steps = steps_of(factor, degrees, path.fits(problem), scores, numbers)
    for step, count in zip(steps, counts.tolist(), strict=True):
        step["weights"] = step["weights"][:count]
    return steps, scores


@np.errstate(all="ignore")
def sweep_ridge(
    request: RidgeSweepRequest, data: Data, held_out: Data | None, limits: Limits
) -> Swept:
    return _sweep(
        request, Line("tau"), data, held_out, _build_problem(request, data, limits), limits
    )


@np.errstate(all="ignore")
def sweep_lasso(
    request: LassoSweepRequest, data: Data, held_out: Data | None, limits: Limits
) -> Swept:
    problem = _build_problem(request, data, limits)
    line = Line("mu", tau=request.tau or 0.0, l1_ratio=request.l1_ratio or 1.0)
    parts: list[Callable[[], Any]] = [
        partial(_sweep, request, line, data, held_out, problem, limits)
    ]
    if line.l1_ratio == 1.0 and problem.factor.rank <= _MOST_RANKED:
        parts.append(partial(ranking, problem, line.tau))
    done = parallel_map(call, parts) if is_wide(problem.factor) else list(map(call, parts))
    swept, best = done[0]
    order = done[1] if len(done) > 1 else _ranked_by_steps(problem, swept["steps"])
    swept["ranking"] = [swept["terms"][term] for term in order]
    return swept, best


def _build_problem(
    request: RidgeSweepRequest | LassoSweepRequest, data: Data, limits: Limits
) -> PenalisedProblem:
    plan = PenalisedPlan(request.fit_spec(), data, limits)
    return ready_for_paths(data, pose_one(factor_rows(data, plan.design), plan.options))


def _condition_numbers(problem: PenalisedProblem, path: PenaltyPath) -> list[ConditionNumbers]:
    norms = norms_of(problem, bool(path.taus.any()), problem.posed())
    return [condition_numbers(norms, ridge) for ridge in problem.ridges(path.taus).tolist()]


def _sweep(
    request: RidgeSweepRequest | LassoSweepRequest,
    line: Line,
    data: Data,
    held_out: Data | None,
    problem: PenalisedProblem,
    limits: Limits,
) -> Swept:
    factor, values = problem.factor, request.values
    count = PENALTIES if values is None else len(values)
    validator = sweep_validator(request, data, held_out, limits, count * factor.count)
    chooser = Chooser(problem, validator, validator.scorer(problem))
    choice = (
        chooser.on_grid(line, every_step=True) if values is None else chooser.among(line, values)
    )
    path = line.path(choice.values)
    numbers = _condition_numbers(problem, path)
    steps = steps_of(factor, choice.values, path.fits(problem), choice.scores, numbers)
    checkpoint()
    plan = PenalisedPlan(request.fit_spec(), data, limits, problem.options)
    return {
        "steps": steps,
        "best_value": choice.values.item(choice.best),
        "terms": list(factor.basis.design.names),
        "warnings": choice.warnings,
    }, plan.fit_problem(Chunk.of(data), problem, *choice.penalties)


def _ranked_by_steps(problem: PenalisedProblem, steps: list[SweepStep]) -> Indices:
    """Rank the terms by the greatest μ among the steps at which each is on, and then by its
    effect."""
    steps = sorted(steps, key=lambda step: -step["value"])
    factor = problem.factor
    weights = np.array([step["weights"] for step in steps])
    effects = abs(np.ldexp(weights, factor.exponents[1:])) * factor.term_norms
    first = np.where(effects.any(axis=0), (effects > 0.0).argmax(axis=0), len(steps))
    sizes = effects[np.minimum(first, len(steps) - 1), np.arange(factor.count)]
    return np.lexsort((-sizes, first))


def steps_of(
    factor: Factor,
    values: Array | Indices,
    fits: Estimates,
    scores: Scores,
    numbers: list[ConditionNumbers],
) -> list[SweepStep]:
    checkpoint()
    unit, weights = factor.basis.y_unit, factor.in_data_units(fits.weights)
    slopes = weights[:, 1:]
    members = {
        "value": values.tolist(),
        "mse": factor.mean_squares(fits.rss).tolist(),
        "validation_mse": (scores.mse / unit / unit).tolist(),
        "validation_std_error": (scores.std_error / unit / unit).tolist(),
        "intercept": weights[:, 0].tolist(),
        "weights": slopes,
        "max_abs_weight": abs(slopes).max(axis=1).tolist(),
        "nonzero": np.count_nonzero(slopes, axis=1).tolist(),
        "condition_numbers": numbers,
    }
    rows = zip(*members.values(), strict=True)
    return [cast(SweepStep, dict(zip(members, row, strict=True))) for row in rows]
