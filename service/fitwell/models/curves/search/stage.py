"""The stage of a formula's fit that looks for a better minimum, and puts its labels in order."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Chunk, Data, Rows, sample
from fitwell.errors import DegenerateData
from fitwell.models.curves import labels
from fitwell.models.curves.local import LocalFits, minimize
from fitwell.models.curves.orthogonal import better_starts
from fitwell.models.curves.problem import CurvePlan, FormulaProblem, may_search
from fitwell.models.curves.results import CurveFits
from fitwell.models.curves.search.budgets import search_budgets, variance_ratios
from fitwell.models.curves.search.projection import is_noise
from fitwell.models.curves.search.starts import Minima, joined, surrogate_chunks, surrogates
from fitwell.models.iterative import FEW_ROWS
from fitwell.numerics.jit import INTS, kernel
from fitwell.optimize.problem import Loss, Noise, Objective
from fitwell.optimize.robust.estimates import (
    ProblemFitter,
    halves,
    local_estimate,
    mm_estimate,
    needing_local_estimate,
    needs_start,
    pilot_objective,
    s_estimate,
    trial_size,
)
from fitwell.optimize.robust.outliers import residual_sizes
from fitwell.optimize.solution import SOLUTIONS, Solution, is_better
from fitwell.optimize.state import Stop
from fitwell.runtime.budget import checkpoint, if_time_allows
from fitwell.specs.results import FitWarning

_CUT_SHORT: FitWarning = {
    "code": "search_incomplete",
    "message": "The fit converged, but the deadline cut short the search for a better minimum. "
    "Allow more time, or set `search: never`.",
}

# Under a robust loss the search is repeated without stretches of x: those of this share,
# and that begin at these.
_STRETCH, _BEGINNINGS = 0.42, (0.0, 0.145, 0.29, 0.435, 0.58)

# It does so along this many features.
_FEATURES = 3

# The variances that a nonlinear parameter may explain by picking the best stretch of noise.
_CHANCE = 12.0

_UNCONVERGED = Stop.MAX_ITERATIONS.value


def search(plan: CurvePlan, chunk: Chunk, starts: Array, fits: CurveFits) -> None:
    """Improve the fits from `starts`, which are NaN where a parameter has none."""
    find_best(plan, chunk, starts, fits)
    labels.warn_of_ambiguity(plan, chunk, fits)


def find_best(plan: CurvePlan, chunk: Chunk, starts: Array, fits: CurveFits) -> None:
    """Leave each series at its best minimum, under its canonical labels."""
    if plan.spec.loss in ("cauchy", "bisquare") and may_search(plan.spec):
        _search_robustly(plan, chunk, starts, fits)
    else:
        _search_where_needed(plan, chunk, starts, fits)
    if plan.problem.ratio is not None and may_search(plan.spec):
        if_time_allows(partial(_search_tilted, plan, chunk, fits))
    labels.make_canonical(plan, chunk, starts, fits)
    if plan.spec.loss != "squared":
        _check_scales(plan, chunk, starts, fits)


def canonical_solution(plan: CurvePlan, rows: Rows, solution: Solution, start: Array) -> Solution:
    """One series' solution under its canonical labels, with its angles near those of `start`."""
    chunk = Chunk.of(rows)
    fits = CurveFits(plan, chunk, ())
    fits.keep(0, solution)
    labels.make_canonical(plan, chunk, start[None], fits)
    return fits.solution(0)


def _search_tilted(plan: CurvePlan, chunk: Chunk, fits: CurveFits) -> None:
    """The search knows nothing of errors in x, which give the cost minima of their own."""
    some = chunk if isinstance(chunk.rows, Data) else Chunk.of(sample(chunk.rows, FEW_ROWS))
    widened = Chunk(plan.problem.model_rows(some.rows), some.edges)
    which, starts = better_starts(plan.problem.core, widened, fits.solutions)
    if len(which):
        keep_better(plan, chunk, which, starts, fits)


def _search_where_needed(plan: CurvePlan, chunk: Chunk, starts: Array, fits: CurveFits) -> None:
    if not np.count_nonzero(fits.solutions.numbers["rows"]):  # there is no fit to judge
        _search(plan, chunk, starts, fits, np.arange(fits.count), None)
        return
    if (budgets := search_budgets(plan, chunk, fits.solutions)) is None:
        return
    has_fit = fits.solutions.numbers["stop"] < _UNCONVERGED
    if len(which := (~has_fit & (budgets > 0.0)).nonzero()[0]):
        _search(plan, chunk, starts, fits, which, None)
    # A search after a fit that converged must not cost the caller the fit that they have.
    is_full = budgets == math.inf
    for chosen, own in (is_full, None), (~is_full & (budgets > 0.0), budgets):
        if len(which := (has_fit & chosen).nonzero()[0]):
            work = partial(_search, plan, chunk, starts, fits, which, own)
            if if_time_allows(work) is None:
                for series in which.tolist():
                    fits.warnings[series].append(_CUT_SHORT)


@np.errstate(all="ignore")
def _search(
    plan: CurvePlan,
    chunk: Chunk,
    starts: Array,
    fits: CurveFits,
    which: Indices,
    budgets: Array | None,
) -> bool:
    """Search these series in full, or within `budgets`, and keep what is better. Returns True."""
    problem, numbers = plan.problem, fits.solutions.numbers
    objective = problem.core.objective
    brief = () if budgets is None else (fits.solutions.values.copy(), budgets)
    views = surrogate_chunks(objective, chunk, which, len(problem.free))
    for turn, (series, view) in enumerate(views):
        minima = Minima(problem, view, *[column.take(series, 0) for column in (starts, *brief)])
        for j, error in minima.errors.items():
            # On later views, outliers may be all that drew the search out of range.
            given = numbers[series[j]]
            if turn == 0 and (given["stop"] >= _UNCONVERGED or given["nullity"]):
                fits.fail(series.item(j), error)
        is_settled = np.zeros(len(series), bool)
        for found, values in minima.starts(is_settled):
            deviations = partial(minima.deviations, found)
            values = labels.canonical_start(problem, plan.spec, values, deviations)
            converged = keep_better(plan, chunk, series[found], values, fits)
            # Weights that follow the curve may rank the minima otherwise than the surrogate.
            if objective.noise == Noise.CONSTANT:
                is_settled[found] = converged
    # Where nothing was finite, a fit from any start at all will say so.
    rows = numbers["rows"]
    if np.count_nonzero(rows) < len(rows) and len(lost := which[rows[which] == 0]):
        anywhere = np.nan_to_num(starts[lost], nan=1.0).clip(problem.lower, problem.upper)
        keep_better(plan, chunk, lost, anywhere, fits)
    return True


def keep_better(
    plan: CurvePlan, chunk: Chunk, which: Indices, starts: Array, fits: CurveFits
) -> Any:
    """Descend from a new start for some series, and keep the ends that are better than their fits.

    Returns whether each descent converged.
    """
    if len(which) == fits.count and not np.count_nonzero(fits.solutions.numbers["rows"]):
        fits.searched[:] = True  # there is nothing to compare with
        minimize(plan, chunk, starts, fits)
        return fits.solutions.numbers["stop"] < _UNCONVERGED
    some = chunk.take(which)
    trials = CurveFits(plan, some, ())
    try:
        minimize(plan, some, starts, trials)
    finally:  # even at the deadline, what has been reached counts
        better = _better(trials.solutions.numbers, fits.solutions.numbers, which)
        fits.adopt(which[better], trials, better)
        fits.searched[which[better]] = True
    return trials.solutions.numbers["stop"] < _UNCONVERGED


@kernel(SOLUTIONS[0], SOLUTIONS[0], INTS, brief=True)
def _better(trials: Any, solutions: Any, which: Indices) -> Indices:
    """The positions of the trials that are better than the solutions `which`."""
    found, count = np.empty(len(trials), np.int64), 0
    for j in range(len(trials)):
        found[count], trial, present = j, trials[j], solutions[which[j]]
        count += trial.rows > 0 and (present.rows == 0 or is_better(trial, present))
    return found[:count]


def _search_robustly(plan: CurvePlan, chunk: Chunk, starts: Array, fits: CurveFits) -> None:
    """Outliers that mask each other leave no sign in a fit, so a robust start is always tried.

    It sets out from a pilot fit, which is searched for as any fit is.
    """
    problem, spec, objective = plan.problem, plan.spec, plan.problem.core.objective
    pilots = CurvePlan(problem.under(pilot_objective(objective)), spec, plan.limits)
    if pilots.problem.core.objective != objective:
        minimize(pilots, chunk, starts, fits)
    _search_where_needed(pilots, chunk, starts, fits)
    budgets, fitted = search_budgets(pilots, chunk, fits.solutions), np.array(fits.fitted(), int)
    ratios = variance_ratios(pilots.problem, chunk, fits.solutions, fitted) if len(fitted) else ()
    is_linear = problem.ratio is None and not problem.nonlinear
    for series, (ratio, tested) in zip(fitted.tolist(), ratios, strict=True):
        checkpoint()
        rows, pilot, start = chunk.series(series), fits.solution(series), starts[series]
        fitter = _fitter(plan, rows, start)
        was_stopped = spec.max_iterations is not None and pilot.stop == Stop.MAX_ITERATIONS
        if was_stopped or not needs_start(objective, len(problem.free), rows.n):
            values = pilot.values if fits.searched[series] else start
            fits.keep(series, fitter.descend(objective, values))
            continue
        tried = [pilot.values] if np.isnan(start).any() else [pilot.values, start]
        is_sound = pilot.converged and is_noise(ratio, tested)
        is_sound = is_sound and (budgets is None or not budgets[series])
        if not (is_sound or is_linear) or problem.ratio is not None:
            trial = sample(rows, trial_size(fitter.parameters))
            tried += _starts_from_parts(problem, trial, start, pilot)
        chance = 0.0 if is_linear else _CHANCE
        try:
            best, was_masked = mm_estimate(fitter, s_estimate(fitter, tried), pilot, chance)
        except DegenerateData as error:
            fits.fail(series, error)
            continue
        fits.keep(series, best)
        fits.searched[series] |= was_masked


@np.errstate(all="ignore")
def _starts_from_parts(
    problem: FormulaProblem, data: Data, start: Array, pilot: Solution
) -> list[Array]:
    """Outliers can draw the search to a curve from which no fit to a subset finds its way."""
    core, size = problem.core, len(problem.free)
    weighted = surrogates(core.objective._replace(loss=Loss.SQUARED.value), data, size)[0]
    sizes = residual_sizes(core, pilot.values, problem.model_rows(data))
    keys = np.column_stack((sizes, data.y, abs(data.y - np.median(data.y))))
    parts = (*halves(keys)[:-1], *_without_stretches(data))
    if not (kept := [weighted.take(np.sort(part)) for part in parts if len(part) > size]):
        return []
    minima = Minima(problem, joined(kept), start[None].repeat(len(kept), 0))
    return [values for _, rows in minima.starts(np.zeros(len(kept), bool)) for values in rows]


def _without_stretches(data: Data) -> Iterator[Indices]:
    beginnings = _BEGINNINGS if data.x.shape[1] == 1 else (_BEGINNINGS[0], _BEGINNINGS[-1])
    for feature in data.x.T[:_FEATURES]:
        order = feature.argsort(kind="stable")
        for beginning in beginnings:
            first, last = round(beginning * data.n), round((beginning + _STRETCH) * data.n)
            yield np.delete(order, slice(first, last))


def _check_scales(plan: CurvePlan, chunk: Chunk, starts: Array, fits: CurveFits) -> None:
    """Put right the σ or the errors of the robust fits that had no robust start."""
    core, searches = plan.problem.core, may_search(plan.spec)
    for series in needing_local_estimate(core, chunk, fits.solutions).tolist():
        rows = chunk.series(series)
        had_start = searches and needs_start(core.objective, len(core.free), rows.n)
        if not had_start and series not in fits.errors:
            fitter = _fitter(plan, rows, starts[series])
            fits.keep(series, local_estimate(fitter, fits.solution(series)))


def _fitter(plan: CurvePlan, rows: Rows, start: Array) -> ProblemFitter:
    """Its last descent follows edges and puts labels in order, with σ held."""

    def finish(objective: Objective, values: Array) -> Solution:
        held = CurvePlan(plan.problem.under(objective), plan.spec, plan.limits)
        trace = plan.limits if "trace" in plan.spec.include else None
        return canonical_solution(held, rows, LocalFits(held.problem, rows, trace)(values), start)

    return ProblemFitter(plan.problem.core, plan.problem.model_rows(rows), finish)
