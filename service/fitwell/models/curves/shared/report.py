"""Turns a global solution into the result of a fit."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fitwell.arrays import Array
from fitwell.data import Data
from fitwell.errors import NotConverged
from fitwell.inference.document import ALWAYS_COVARIANCE, model_document
from fitwell.inference.goodness import goodness, poor_fit
from fitwell.inference.statistics import r_squared
from fitwell.models.curves.diagnosis import doubts, profile_incomplete
from fitwell.models.curves.problem import listed
from fitwell.models.curves.readings import goodness_of_counts
from fitwell.models.curves.results import estimated as members_of
from fitwell.models.curves.results import new_weighting
from fitwell.models.curves.shared.derived import Derivations
from fitwell.models.curves.shared.experiment import Experiment
from fitwell.models.curves.shared.intervals import ERROR, GlobalIntervals
from fitwell.models.curves.shared.results import GlobalFit
from fitwell.models.curves.shared.robust import sizes_by_series
from fitwell.models.curves.shared.solve import GlobalSolution
from fitwell.models.iterative import best_point
from fitwell.optimize.robust.outliers import OUTLYING_SIGMAS, sigma_within
from fitwell.optimize.solution import Solution
from fitwell.optimize.state import Status
from fitwell.runtime.deadline import checkpoint
from fitwell.specs.results import BestPoint, FitWarning

# Sharing is rejected under this p-value.
REJECTED = 1e-3

# The series that a warning names.
_NAMED = 5

_BETWEEN_CHECKPOINTS = 512


def report(
    solution: GlobalSolution,
    derivations: Derivations,
    intervals: GlobalIntervals,
    ids: Sequence[str | int],
    finish: Callable[[Any, Data], Any],
) -> GlobalFit:
    experiment, shared = solution.experiment, solution.pooled
    spec, rows, rss = experiment.spec, experiment.rows, shared.rss
    warnings, robust = _warnings(solution), spec.loss != "squared"
    if spec.noise == "poisson":
        measures = goodness_of_counts(shared.cost, rows.n, shared.rank)
    else:
        measures = goodness(
            rss, rows.n, shared.rank, shared.log_weight, rows.weighted_by, robust=robust
        )
    series = _series(solution, [*derivations.of_each], intervals, ids)
    if robust:
        _add_outliers(solution, series)
    names = [experiment.problem.names[j] for j in experiment.shared]
    estimates = [*intervals.shared.tolist(), *intervals.across.tolist()]
    members = estimated(names, [*derivations.across], estimates, warnings)
    warnings += _series_warnings(series) + poor_fit(measures)
    if (solution.sharing_test["p_value"] or 0.0) < REJECTED:
        message = (
            f"The series fit far better alone than with one {listed(names)}: see `sharing_test`. "
            "The intervals assume that sharing is right, so they are too narrow. Share less, or "
            "fit a batch and compare the series."
        )
        warnings.append({"code": "sharing_rejected", "message": message})
    result: Any = {
        "kind": "global",
        **members,
        "n": rows.n,
        "rss": rss,
        "mse": rss / shared.weight,
        "rmse": math.sqrt(rss) / math.sqrt(shared.weight),
        "r2": r_squared(rss, shared.tss),
        **measures,
        "sharing_test": solution.sharing_test,
        "converged": shared.converged,
        "iterations": shared.iterations,
        "stop_reason": shared.stop_reason,
        "start": "searched" if solution.searched else "given",
        "condition_numbers": {
            "design": shared.condition,
            "gram": shared.condition * shared.condition,
        },
        "solver": spec.method,
        "warnings": warnings,
        "series": [
            finish(own, data) for own, (data, _) in zip(series, experiment.series, strict=True)
        ],
    }
    if robust:
        result["loss_scale"] = shared.loss_scale
        firsts = np.cumsum([0, *((data.sent or data).n for data, _ in experiment.series)]).tolist()
        result["outliers"] = [
            first + row
            for first, own in zip(firsts, result["series"], strict=False)
            for row in own["outliers"]
        ]
    if "covariance" in spec.include:
        factor = math.sqrt(solution.noise[0]) * solution.shared.covariance_factor
        missing = np.isnan(intervals.shared[:, ERROR])
        matrix = factor.T @ factor
        matrix[missing] = matrix[:, missing] = np.nan
        result["covariance"] = {"names": names, "matrix": matrix}
    fit: GlobalFit = result
    return fit


def best_shared(experiment: Experiment, shared: Solution) -> BestPoint:
    names = [experiment.problem.names[index] for index in experiment.shared]
    return best_point(names, shared._replace(values=shared.values[list(experiment.shared)]))


def _series(
    solution: GlobalSolution,
    derived: list[str],
    intervals: GlobalIntervals,
    ids: Sequence[str | int],
) -> list[Any]:
    """There may be very many, so their numbers leave NumPy together."""
    experiment, each, covariance = solution.experiment, solution.each, intervals.covariance
    spec, problem, rows, numbers = (
        experiment.spec,
        experiment.problem,
        experiment.rows,
        each.numbers,
    )
    (variance, dof), features, free = solution.noise, rows.feature_names, list(problem.free)
    document = partial(
        model_document,
        deviation=math.sqrt(variance),
        dof=dof,
        weighted_by=rows.weighted_by,
        weighting=new_weighting(spec),
    )
    doubtful = (numbers["rank"] < len(experiment.local)) | numbers["singular"]
    with_covariance = len(free) <= ALWAYS_COVARIANCE or "covariance" in spec.include
    columns = (
        intervals.series.tolist(),
        each.x_range[:, :, : len(features)].tolist(),
        (numbers["rss"] / numbers["weight"]).tolist(),
        (numbers["rank"] + solution.shared.rank).tolist(),
        (doubtful | bool(solution.shared.nullity)).tolist(),
    )
    results = []
    for g, (estimates, (x_min, x_max), mse, rank, doubt) in enumerate(zip(*columns, strict=True)):
        if not g % _BETWEEN_CHECKPOINTS:
            checkpoint()
        data = experiment.series[g][0]
        warnings: list[FitWarning] = []
        stored = {"names": problem.free_names, "variance": variance}
        if with_covariance:
            factor = np.vstack((covariance.inherited(g), covariance.own[g]))
            stored["factor"] = factor[:rank].take(free, axis=1)
        if doubt:
            warnings, undetermined = _doubts(solution, g)
            undetermined = np.vstack((undetermined, covariance.undetermined(g)))
            if len(undetermined):
                stored["undetermined"] = undetermined.take(free, axis=1)
        members = estimated(problem.names, derived, estimates, warnings)
        curve = {"formula": problem.formula.text, "parameters": members["parameters"]}
        if with_covariance:
            curve["covariance"] = stored
        result = {
            "id": ids[g],
            "kind": "nonlinear",
            **members,
            "n": len(data.y),
            "mse": mse,
            "warnings": warnings,
            "model": document("nonlinear", features, x_min, x_max, curve),
        }
        if "residuals" in spec.include:
            result["residuals"] = data.y - problem.formula.evaluate(each.values[g], data.x)
        results.append(result)
    return results


def _add_outliers(solution: GlobalSolution, series: list[Any]) -> None:
    """The series have one σ."""
    sizes, shared = sizes_by_series(solution), solution.shared
    sigma = solution.experiment.sigma or shared.sigma
    sigma = sigma or sigma_within(np.concatenate(sizes), solution.rank, shared.rounding)
    for own, its in zip(series, sizes, strict=True):
        own["outliers"] = np.flatnonzero(its > OUTLYING_SIGMAS * sigma).tolist()


def _doubts(solution: GlobalSolution, g: int) -> tuple[list[FitWarning], Array]:
    """The warnings about series g, and the directions that its own rows do not determine."""
    experiment = solution.experiment
    own = solution.each.of(g)
    spec, problem = experiment.alone(g, experiment.named(experiment.shared, solution.shared.values))
    statuses = own.statuses[experiment.groups.held[g, experiment.local] == 0]
    undetermined = np.zeros((own.nullity, len(own.values)))
    undetermined[:, experiment.local] = own.null_space
    return doubts(problem, spec, own._replace(statuses=statuses)), undetermined


def _warnings(solution: GlobalSolution) -> list[FitWarning]:
    """About the shared parameters. It also refuses a solution that has not converged."""
    experiment, shared = solution.experiment, solution.shared
    warnings: list[FitWarning] = []
    if not shared.converged:
        best = best_shared(experiment, shared)
        message = (
            f"{listed([*best['parameters']])} did not settle in {shared.iterations} iterations. "
            "Give `initial` values nearer to the answer or set `bounds`, and check with a batch "
            "that the formula suits each series."
        )
        if experiment.spec.max_iterations is None:
            raise NotConverged(message, "/initial", best=best)
        warnings.append({"code": "not_converged", "message": message})
    if (shared.statuses != Status.FREE).any():
        problem = experiment.shared_alone(solution.each.values[0])
        warnings += doubts(problem, experiment.spec, shared)
    return warnings


def _series_warnings(series: list[Any]) -> list[FitWarning]:
    """One for each kind of warning that some series have."""
    concerned: dict[str, list[str]] = {}
    for own in series:
        for warning in own["warnings"]:
            concerned.setdefault(warning["code"], []).append(str(own["id"])[:100])
    return [
        {
            "code": code,
            "message": f"See the `warnings` of the series {listed(ids[:_NAMED])}"
            + (f", and of {len(ids) - _NAMED:,} more." if len(ids) > _NAMED else "."),
        }
        for code, ids in concerned.items()
    ]


def estimated(names: Any, derived: Any, estimates: Any, warnings: list[FitWarning]) -> Any:
    rows = list(estimates)
    if guessed := [name for name, row in zip((*names, *derived), rows, strict=True) if row[4]]:
        warnings.append(profile_incomplete(guessed))
    return members_of(names, derived, [row[:4] for row in rows])
