"""A global fit from start to finish: its stages in order, its warnings and its response."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NotRequired

import numpy as np
from typing_extensions import TypedDict

from fitwell.arrays import GappedVector, Indices
from fitwell.data import Chunk
from fitwell.errors import FitwellError, NotConverged
from fitwell.inference.statistics import POOR_FIT, FTest, Goodness
from fitwell.models.curves import labels
from fitwell.models.curves.diagnosis import check_outcome, check_powers, undetermined_warnings
from fitwell.models.curves.noise import count_sums, shift_to_zero, touches_zero
from fitwell.models.curves.problem import CurvePlan, listed, may_search
from fitwell.models.curves.results import AbandonedMinimum, CurveFits, Derived
from fitwell.models.curves.search.canonical import differ
from fitwell.models.curves.shared.intervals import (
    GUESSED,
    GlobalIntervals,
    incomplete,
    quantities_across,
)
from fitwell.models.curves.shared.search import GlobalFitter, GlobalSearch
from fitwell.models.curves.shared.solution import GlobalProblem, GlobalSolution
from fitwell.models.curves.statistics import (
    NO_COUNTS,
    measure,
    note_abandoned_starts,
    statistics,
    warnings_of,
)
from fitwell.models.iterative import best_point
from fitwell.optimize.robust.estimates import outlying_size
from fitwell.optimize.robust.outliers import OUTLYING_SIGMAS
from fitwell.optimize.solution import Solution
from fitwell.optimize.solve import Unfinished
from fitwell.optimize.state import Stop
from fitwell.results.fits import Results
from fitwell.runtime.budget import Interrupted, checkpoint, if_time_allows
from fitwell.specs.results import BestPoint, Fit, FitWarning, Interval, Maybe

# A warning names this many series.
_NAMED = 5


class SeriesFit(TypedDict):
    """One series of a global fit."""

    id: str | int
    kind: Literal["nonlinear"]
    parameters: dict[str, float]
    """Every parameter of the formula, the shared and the fixed ones included."""
    std_errors: dict[str, Maybe]
    """They include the uncertainty of the shared parameters."""
    confidence_intervals: dict[str, Interval]
    derived: dict[str, Derived]
    """The preset's quantities, and those of `derived` that name no series."""
    n: int
    mse: Maybe
    warnings: list[FitWarning]
    """About its own parameters."""
    model: dict[str, Any]
    """Its curve, for `/v1/predict` and `/v1/invert`."""
    alternatives: NotRequired[list[dict[str, float]]]
    """With the warning `not_unique`: other values of its own parameters that give its curve."""
    outliers: NotRequired[list[int]]
    """With a robust `loss`: the indices of its rows that lie beyond 3 robust σ."""
    residuals: NotRequired[GappedVector]
    predictions: NotRequired[GappedVector]


class GlobalFit(Fit, Goodness):
    """The fit of all the rows of all the series."""

    kind: Literal["global"]
    parameters: dict[str, float]
    """The shared parameters."""
    std_errors: dict[str, Maybe]
    confidence_intervals: dict[str, Interval]
    derived: dict[str, Derived]
    """The quantities that name series, such as `ec50[A]/ec50[B]`."""
    rss: Maybe
    r2: Maybe
    """About the mean of all the rows."""
    converged: bool
    iterations: int
    """The steps of the shared parameters."""
    stop_reason: str
    start: str
    """`given` or `searched`."""
    from_start: NotRequired[AbandonedMinimum]
    """With the warning `start_abandoned`: the minimum that `initial` led to."""
    alternatives: NotRequired[list[dict[str, float]]]
    """With the warning `not_unique`: other shared values with which the series fit as well."""
    loss_scale: NotRequired[float]
    """With a robust `loss`: the scale used, which is the same for all series."""
    outliers: NotRequired[list[int]]
    """With a robust `loss`: those of all the series, whose rows are counted one after another."""
    sharing_test: FTest
    """Against fitting every series alone. A small `p_value` speaks against sharing. Null under a
    robust `loss`."""
    series: list[SeriesFit]
    """In the order of the request."""


class _SeriesResults(Results):
    """The `series` of a response, each of which has its `id` among its members."""

    def result(self, position: int) -> dict[str, Any]:
        return {"id": self.ids[position], **super().result(position)["fit"]}


def fit_global(
    problem: GlobalProblem, ids: Sequence[str | int], complete: Callable[[CurveFits, Chunk], None]
) -> dict[str, Any]:
    """A `GlobalFit`. `complete` is the pipeline's last step, for some of the series."""
    across, search = quantities_across(problem, ids), GlobalSearch(problem)
    try:
        solution = search.solve()
        _check(solution)
        intervals = GlobalIntervals(solution, across)
        if (lowest := intervals.lowest) is not None and may_search(problem.spec):
            better = if_time_allows(partial(search.improve, lowest))
            intervals = GlobalIntervals(better, across) if better else intervals
        whole = _whole_fit(search, intervals, tuple(across))
        series = _series_fits(intervals, whole, ids, complete)
    except Interrupted as interrupted:
        if search.best:
            interrupted.best = _best_point(problem, search.best.shared)
        elif isinstance(interrupted, Unfinished):
            is_of_all = interrupted.solution.rows == problem.chunk.rows.n
            interrupted.best = _best_point(problem, interrupted.solution) if is_of_all else None
        raise
    return _response(intervals.solution, whole, series)


def _best_point(problem: GlobalProblem, shared: Solution) -> BestPoint:
    values = shared.values.take(problem.shared)
    return best_point(problem.sharing.alone.free_names, shared._replace(values=values))


def _check(solution: GlobalSolution) -> None:
    """Refuse a solution that is no fit, in the name of the series that is to blame if one is."""
    problem, shared = solution.problem, solution.shared
    if shared.converged and not (shared.singular or shared.nullity):
        return
    for g in range(len(problem.chunk)):
        checkpoint()
        own, rows = solution.own.of(g), problem.chunk.series(g)
        try:
            check_powers(problem.sharing.alone, rows, own)
            if own.stop == Stop.NOT_FINITE or own.nonpositive:
                check_outcome(problem.plan.problem, problem.spec, rows, own)
        except FitwellError as error:
            raise problem.locate(error, g) from None
    if not shared.converged and problem.spec.max_iterations is None:
        raise NotConverged(_unsettled(solution), "/initial", best=_best_point(problem, shared))


def _unsettled(solution: GlobalSolution) -> str:
    return (
        f"{listed(solution.problem.sharing.alone.free_names)} did not settle in "
        f"{solution.shared.iterations} iterations. Give `initial` values nearer to the answer or "
        "set `bounds`, and check with a batch that the formula suits each series."
    )


def _whole_fit(
    search: GlobalSearch, intervals: GlobalIntervals, across: tuple[str, ...]
) -> CurveFits:
    """All the rows as one fit of the shared parameters."""
    solution, problem = intervals.solution, intervals.solution.problem
    plan = CurvePlan(problem.sharing.alone, problem.spec, problem.limits)
    fits, shared = CurveFits(plan, Chunk.of(problem.chunk.rows), across), solution.shared
    fits.estimates[0], fits.searched[0] = intervals.whole[:, :GUESSED], search.is_searched
    flags, warnings = _measure(plan, solution, fits), fits.warnings[0]
    fits.keep(0, solution.pooled._replace(rank=shared.rank))
    if not shared.converged:
        warnings.append({"code": "not_converged", "message": _unsettled(solution)})
    if shared.rank < len(problem.shared) or shared.singular:
        warnings += undetermined_warnings(plan.problem, plan.spec, shared)
    if shared.floored and (shift := _lift_to_zero(solution)):
        fits.estimates[0, shift[0], :2] = shift[1], math.nan
        warnings.append(touches_zero(plan.problem.names[shift[0]]))
    warnings += warnings_of(plan, fits, 0, flags)
    if shared.converged and solution.sharing_test[1] < POOR_FIT:
        message = (
            f"The series fit far better alone than with one {listed(plan.problem.free_names)}: see "
            "`sharing_test`. The intervals assume that sharing is right, so they are too narrow. "
            "Share less, or fit a batch and compare the series."
        )
        warnings.append({"code": "sharing_rejected", "message": message})
    if others := _alternatives(solution, search.sampled):
        names, values = plan.problem.free_names, shared.values.take(problem.shared)
        fits.extras[0]["alternatives"] = [dict(zip(names, one, strict=True)) for one in others]
        warnings.append(labels.not_unique(names, values, np.array(others)))
    elif search.exchanged:
        other = search.exchanged.shared.values.take(problem.shared).tolist()
        fits.extras[0]["alternatives"] = [dict(zip(plan.problem.free_names, other, strict=True))]
        message = (
            "No series can tell two of its rates apart, and with them exchanged the fit has "
            "another minimum: see `alternatives`. Set `bounds` that rule the wrong one out."
        )
        warnings.append({"code": "not_unique", "message": message})
    if search.is_searched and search.given:
        note_abandoned_starts(plan, *search.given.covariance().shared[:2], fits)
    if np.count_nonzero(intervals.whole[:, GUESSED]):
        warnings.append(incomplete(fits, intervals.whole))
    return fits


def _measure(plan: CurvePlan, solution: GlobalSolution, fits: CurveFits) -> int:
    """Fill in the statistics of the whole fit, and return its flags.

    The curve must beat a constant. Where series have their own amplitudes or baselines, it would
    do that with no help from x. So each series then gets a constant of its own.
    """
    problem, pooled, own = solution.problem, solution.pooled, solution.own
    formula, size, numbers, tested = plan.problem.formula, pooled.rank, own.numbers, pooled
    if has_levels := not {*problem.local}.isdisjoint(formula.linear):
        sums: Any = {name: sum(numbers[name].tolist()) for name in ("tss", "fitted_tss")}
        size, tested = size - len(numbers) + 1, pooled._replace(**sums)
    fits.keep(0, tested)
    counts = NO_COUNTS
    if plan.spec.noise == "poisson":
        together = fits.solutions.numbers.repeat(len(numbers))
        together["y_mean"] = numbers["y_mean"] if has_levels else pooled.y_mean
        counts = count_sums(formula, problem.chunk, own._replace(numbers=together)).sum(0)[None]
    flags = measure(plan, fits, counts, size)[1]
    fits.statistics["r2"] = 1.0 - pooled.rss / pooled.tss if pooled.tss else math.nan
    return int(flags[0])


def _lift_to_zero(solution: GlobalSolution) -> tuple[int, float] | None:
    """If curves of counts press on 0 through a shared parameter: its index, and its value at 0.

    The series that share it get that value too, and do not blame one of their own parameters.
    """
    problem, lifts = solution.problem, []
    for (_, at, chunk), fits in solution.parts:
        single, is_floored = (
            problem.plans.get(at.item(0), problem.plan).problem,
            fits.solutions.numbers["floored"],
        )
        for k in is_floored.nonzero()[0].tolist():
            shift = shift_to_zero(single, chunk.series(k), fits.solutions.values[k])
            is_floored[k] = shift is not None and shift[0] in problem.local
            lifts += [shift] if shift and not is_floored[k] else []
    if not lifts:
        return None
    j, value = max(lifts, key=lambda shift: abs(shift[1] - solution.shared.values[shift[0]]))
    for (_, at, _), fits in solution.parts:
        fits.estimates[problem.groups.held[at, j] == 0, j, :2] = value, math.nan
    return j, value


def _alternatives(solution: GlobalSolution, sampled: Indices) -> list[list[float]]:
    """Other values of the shared parameters with which each sampled series keeps its curve."""
    problem, shared = solution.problem, solution.shared
    if not problem.plan.problem.symmetries.may_have_alternatives:
        return []
    if shared.nullity or not shared.converged:
        return []
    common, at = None, problem.grouped.shared.free
    for plan, positions, chunk in problem.parts_of(sampled):
        owners, twins = labels.equivalent_values(plan.problem, chunk, solution.values[positions])
        for k, is_held in enumerate(problem.groups.held[positions][:, at] > 0):
            theirs = np.where(is_held, math.nan, twins[owners == k][:, at])
            if common is None and not is_held.any():
                common = theirs[differ(theirs, shared.values[at]).any(axis=1)]
            elif common is not None and not is_held.all():
                common = common[(~differ(common[:, None], theirs).any(axis=2)).any(axis=1)]
    return [] if common is None else common.tolist()


def _series_fits(
    intervals: GlobalIntervals,
    whole: CurveFits,
    ids: Sequence[str | int],
    complete: Callable[[CurveFits, Chunk], None],
) -> Results:
    """The last stages of a batch, with the shared parameters held and the noise of the whole."""
    solution, problem, results = intervals.solution, intervals.solution.problem, _SeriesResults(ids)
    noise, sigma = (whole.statistics["variance"].item(), whole.statistics["noise_dof"].item()), 0.0
    if problem.spec.loss != "squared":
        fitter = GlobalFitter(problem)
        sigma = outlying_size(fitter, fitter.noted(solution)) / OUTLYING_SIGMAS
    for turn, ((plan, at, chunk), fits) in enumerate(solution.parts):
        checkpoint()
        fits.solutions.numbers["sigma"] = sigma
        labels.warn_of_ambiguity(plan, chunk, fits)
        statistics(plan, chunk, fits, noise)
        fits.problem = problem.plan.problem  # since a model's covariance has the shared ones too
        if intervals.covariances:
            numbers, _, _, _, directions, _ = intervals.covariances[turn]
            fits.solutions = fits.solutions._replace(numbers=numbers, directions=directions)
        complete(fits, problem.sent.take(at))
        for k, error in sorted(fits.errors.items()):
            raise problem.locate(error, at.item(k))
        results.add(at, fits)
    return results


def _response(solution: GlobalSolution, whole: CurveFits, series: Results) -> dict[str, Any]:
    fit, problem, names = whole.document(0), solution.problem, whole.problem.free_names
    del fit["model"]
    fit["kind"], fit["series"] = "global", series
    fit["sharing_test"] = dict(zip(("f", "p_value"), solution.sharing_test, strict=True))
    # Only the shared parameters are those of the whole fit.
    for member in "parameters", "std_errors", "confidence_intervals":
        fit[member] = {name: fit[member][name] for name in names}
    if start := fit.get("from_start"):
        start["parameters"] = {name: start["parameters"][name] for name in names}
    if "covariance" in fit:
        matrix = fit["covariance"]["matrix"][np.ix_(problem.shared, problem.shared)]
        fit["covariance"] = {"names": list(names), "matrix": matrix}

    concerned = defaultdict(list)
    outliers: dict[int, list[int]] = {}
    for positions, fits in series.chunks:
        for k, warnings in fits.warnings.items():
            for code in dict.fromkeys(warning["code"] for warning in warnings):
                concerned[code].append(positions.item(k))
        outliers |= {positions.item(k): own.get("outliers", ()) for k, own in fits.extras.items()}
    for code, found in concerned.items():
        named = listed([str(series.ids[g])[:100] for g in sorted(found)[:_NAMED]])
        more = f", and of {len(found) - _NAMED:,} more" if len(found) > _NAMED else ""
        message = f"See the `warnings` of the series {named}{more}."
        fit["warnings"].append({"code": code, "message": message})
    if problem.spec.loss != "squared":
        firsts = (problem.sent.sent or problem.sent).edges
        fit["outliers"] = [firsts.item(g) + row for g in sorted(outliers) for row in outliers[g]]
    return fit
