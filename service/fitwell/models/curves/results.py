"""What a formula's fit returns, and the columns that it is written from."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NotRequired

import numpy as np
from typing_extensions import TypedDict

from fitwell.arrays import Array, Indices
from fitwell.data import Chunk
from fitwell.inference.document import ALWAYS_COVARIANCE, model_document
from fitwell.inference.statistics import STATISTICS, Goodness, goodness_of
from fitwell.models.curves.problem import CurvePlan
from fitwell.models.iterative import trace_steps
from fitwell.optimize.solution import Solution, TracePoint, new_solutions
from fitwell.results.fits import Fits, pick
from fitwell.specs.curves import NonlinearSpec
from fitwell.specs.results import Covariance, CurveFit, Interval, Maybe, TraceStep


class Derived(Interval):
    """A quantity derived from the parameters, with its confidence interval."""

    value: Maybe
    std_error: Maybe
    """By the delta method. Null if it depends on a parameter that has none."""


class AbandonedMinimum(TypedDict):
    parameters: dict[str, float]
    rss: float


class NonlinearFit(CurveFit, Goodness):
    kind: Literal["nonlinear"]
    parameters: dict[str, float]
    """Every parameter of the formula, the fixed ones included."""
    std_errors: dict[str, Maybe]
    """Null for a parameter that is fixed, rests on a bound or is not determined by the data."""
    confidence_intervals: dict[str, Interval]
    """A profile's limit stops at a bound, and is null on a side where the data set none."""
    derived: dict[str, Derived]
    """The request's `derived` quantities, and those of its preset."""
    converged: bool
    """False only in answer to a request that set `max_iterations`."""
    iterations: int
    """The steps taken from the start. For the stochastic method, the passes over the rows."""
    stop_reason: str
    """Converged: `small_step` (the next step is within `tolerance`), `precision_limit` (rounding
    hides any better point), `negligible_gain` (the best curve is a limit, and this one is as good),
    `no_improvement` (the stochastic method), `nothing_to_fit` (every parameter is held).
    Not converged: `max_iterations`, `stalled`, `not_finite`."""
    start: str
    """Where the start of the returned fit came from: `given` or `searched`."""
    rss: Maybe
    """The weighted sum of the squared residuals."""
    from_start: NotRequired[AbandonedMinimum]
    """With the warning `start_abandoned`: the minimum that `initial` led to."""
    alternatives: NotRequired[list[dict[str, float]]]
    """With the warning `not_unique`: other values of the parameters that give the same curve."""
    loss_scale: NotRequired[float]
    """With a robust `loss`: the scale used, given or estimated."""
    outliers: NotRequired[list[int]]
    """With a robust `loss`: the indices of the rows that lie beyond 3 robust σ."""
    trace: NotRequired[list[TraceStep]]


class CurveFits(Fits):
    """The fits of one formula. Each stage fills or improves some of the columns."""

    def __init__(self, plan: CurvePlan, chunk: Chunk, derived: tuple[str, ...]) -> None:
        super().__init__(chunk)
        problem, count, features = plan.problem, self.count, len(self.feature_names)
        self.problem, self.spec, self.derived = problem, plan.spec, derived
        columns = features if problem.ratio is None else 2 * features + 1
        self.solutions = new_solutions(count, len(problem.free), len(problem.names), columns)
        self.traces: dict[int, Sequence[TracePoint]] = {}
        self.searched = np.zeros(count, np.bool)
        """Whether the solution's start came from a search."""
        self.estimates = np.empty((count, len(problem.names) + len(derived), 4))
        """Of each parameter and then each derived quantity: its value, error and two limits."""
        self.statistics = np.empty(count, STATISTICS)

    def solution(self, series: int) -> Solution:
        solution = self.solutions.of(series)
        return solution._replace(trace=self.traces[series]) if series in self.traces else solution

    def keep(self, series: int, solution: Solution) -> None:
        """Make this the series' solution."""
        self.solutions.put(series, solution)
        if "trace" in self.spec.include:
            self.traces[series] = solution.trace

    def adopt(self, series: Indices, others: "CurveFits", theirs: Indices) -> None:
        """Give these series the solutions that other fits have at the positions `theirs`."""
        for column, other in zip(self.solutions, others.solutions, strict=True):
            column[series] = other[theirs]
        for own, position in (
            zip(series.tolist(), theirs.tolist(), strict=True) if others.traces else ()
        ):
            self.traces[own] = others.traces.get(position, ())

    def summary(self, series: int | None) -> dict[str, Any]:
        numbers = pick(self.statistics, series)
        fit = {"kind": "nonlinear"}
        fit |= estimated(self.problem.names, self.derived, pick(self.estimates, series))
        fit |= {name: numbers[name] for name in ("n", "rss", "mse", "rmse", "r2")}
        fit |= goodness_of(numbers, self.weighted_by)
        if self.spec.noise == "poisson":
            fit["deviance"] = numbers["deviance"]
        return fit

    def model(self, series: int, solution: Solution) -> dict[str, Any]:
        """The `model` document of a series, whose solution this is."""
        problem, spec, features = self.problem, self.spec, self.feature_names
        variance = self.statistics["variance"].item(series)
        dof, (x_min, x_max) = self.statistics["noise_dof"].item(series), solution.x_range.tolist()
        values = self.estimates[series, : len(problem.names), 0].tolist()
        curve = {
            "formula": problem.formula.text,
            "parameters": dict(zip(problem.names, values, strict=True)),
        }
        if len(problem.free) <= ALWAYS_COVARIANCE or "covariance" in spec.include:
            curve["covariance"] = _stored_covariance(problem.free_names, solution, variance)
        return model_document(
            "nonlinear",
            features,
            x_min[: len(features)],
            x_max[: len(features)],
            curve,
            deviation=math.sqrt(variance),
            dof=None if dof == math.inf else int(dof),
            weighted_by=self.weighted_by,
            weighting=new_weighting(spec),
        )

    def details(self, series: int) -> dict[str, Any]:
        problem, spec, solution = self.problem, self.spec, self.solutions.of(series)
        fit = {
            "converged": solution.converged,
            "iterations": solution.iterations,
            "stop_reason": solution.stop_reason,
            "start": "searched" if self.searched[series] else "given",
            "condition_numbers": {
                "design": solution.condition,
                "gram": solution.condition * solution.condition,
            },
            "solver": spec.method,
            "model": self.model(series, solution),
        }
        if spec.loss != "squared":
            fit["loss_scale"] = solution.loss_scale
        if "covariance" in spec.include:
            deviation = math.sqrt(self.statistics["variance"].item(series))
            fit["covariance"] = self._covariance(solution, deviation)
        if "trace" in spec.include:
            fit["trace"] = trace_steps(problem.names, self.traces[series])
        return fit

    @np.errstate(all="ignore")
    def _covariance(self, solution: Solution, deviation: float) -> Covariance:
        """Of all parameters, with gaps for those that have no standard error."""
        factor = np.zeros((solution.rank, len(self.problem.names)))
        factor[:, self.problem.free] = deviation * solution.covariance_factor
        matrix, missing = factor.T @ factor, np.isnan(solution.errors)
        matrix[missing] = matrix[:, missing] = np.nan
        return {"names": list(self.problem.names), "matrix": matrix}


def estimated(
    names: Sequence[str], derived_names: Sequence[str], estimates: Sequence[Sequence[Any]] | Array
) -> dict[str, Any]:
    """The members of a response that hold each quantity's value, error and limits."""
    parameters, errors, intervals, derived = {}, {}, {}, {}
    for name, (value, error, lower, upper) in zip(names, estimates, strict=False):
        parameters[name], errors[name] = value, error
        intervals[name] = {"lower": lower, "upper": upper}
    for name, (value, error, lower, upper) in zip(
        derived_names, estimates[len(names) :], strict=True
    ):
        derived[name] = {"value": value, "std_error": error, "lower": lower, "upper": upper}
    return {
        "parameters": parameters,
        "std_errors": errors,
        "confidence_intervals": intervals,
        "derived": derived,
    }


def new_weighting(spec: NonlinearSpec) -> str | None:
    """The `weighting` of the model document, which says how a new reading scatters."""
    return "1/y" if spec.noise == "poisson" else spec.weighting


def _stored_covariance(names: Sequence[str], solution: Solution, variance: float) -> dict[str, Any]:
    """As `curve.read_curve` reads it from the model document."""
    covariance = {"names": names, "variance": variance, "factor": solution.covariance_factor}
    if solution.nullity:
        covariance["undetermined"] = solution.null_space
    return covariance
