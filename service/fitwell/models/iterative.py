"""What all the fits that use the optimiser have in common."""

from collections.abc import Iterable, Sequence

import numpy as np

from fitwell.data import Data, Rows
from fitwell.limits import Limits
from fitwell.numerics.jit import jitable
from fitwell.optimize.problem import Loss, Objective, Problem
from fitwell.optimize.robust.estimates import ProblemFitter, outlying_size
from fitwell.optimize.robust.outliers import rows_beyond
from fitwell.optimize.solution import Solution, TracePoint
from fitwell.optimize.state import Stop
from fitwell.specs.results import BestPoint, FitWarning, TraceStep

# Up to this many rows of a data set are fitted in memory.
FEW_ROWS = 50_000

# The mean weight that a robust loss gives its rows is above this even with 45% outliers.
_LEAST_SHARE = 1 / 3


def joined(parts: Sequence[Data]) -> Data:
    """The rows of several parts with the same features and the same kind of weights."""
    x, y = np.concatenate([part.x for part in parts]), np.concatenate([part.y for part in parts])
    given = [part.weights for part in parts if part.weights is not None]
    weights = np.concatenate(given) if given else None
    deviations = [part.sigma_x for part in parts if part.sigma_x is not None]
    sigma_x = np.concatenate(deviations) if deviations else None
    return Data(x, y, weights, parts[0].weighted_by, parts[0].feature_names, sigma_x=sigma_x)


@jitable
def is_in_range(solution: Solution) -> bool:
    """Whether the weights kept their digits, and the MSE is finite."""
    return 1e-280 < solution.weight < 1e280 and solution.rss < 1e300 * solution.weight


def best_point(names: Sequence[str], solution: Solution) -> BestPoint:
    return {
        "parameters": dict(zip(names, solution.values.tolist(), strict=True)),
        "mse": solution.mse,
        "iterations": solution.iterations,
        "stop_reason": "deadline" if solution.stop == Stop.RUNNING else solution.stop_reason,
    }


def listed_outliers(problem: Problem, solution: Solution, rows: Rows, limits: Limits) -> list[int]:
    size = outlying_size(ProblemFitter(problem, rows), solution)
    found = rows_beyond(problem, solution.values, rows, size)
    limits.require("max_response_numbers", len(found), "outliers to return", "/loss")
    return list(found.tolist())


def check_loss_scale(objective: Objective, solution: Solution) -> list[FitWarning]:
    """Under a loss that discounts far rows, too small a scale leaves a fit to a few of them."""
    is_given = objective.loss_scale and objective.loss in (Loss.CAUCHY, Loss.BISQUARE)
    if not (is_given and (share := solution.robust_weights / solution.rows) < _LEAST_SHARE):
        return []
    message = (
        f"At this `loss_scale` the fit rests on about {share:.0%} of the data, which may lie near "
        "it by chance. Its errors then mean little. Leave `loss_scale` out, or give a larger one."
    )
    return [{"code": "poor_fit", "message": message}]


def trace_steps(names: Sequence[str], points: Iterable[TracePoint]) -> list[TraceStep]:
    return [
        {"iteration": i, "mse": mse, "parameters": dict(zip(names, values.tolist(), strict=True))}
        for i, (mse, values) in enumerate(points)
    ]
