"""Regression under a robust loss, by the optimiser and the losses that formulas use."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Data, Rows, default_names
from fitwell.errors import NotConverged
from fitwell.limits import Limits
from fitwell.models.iterative import check_loss_scale, listed_outliers
from fitwell.models.linear.design import Basis
from fitwell.models.linear.factor import Estimates, Factor
from fitwell.models.linear.least_squares import least_norm
from fitwell.models.linear.passes import PIECE_CELLS, Mask
from fitwell.models.linear.solvers.problem import pose_one, term_settings
from fitwell.models.linear.state import MEAN
from fitwell.models.linear.uncertainty import Solved, Span
from fitwell.models.mapped import mapped
from fitwell.numerics.jit import kernel
from fitwell.numerics.simd import padded
from fitwell.optimize.problem import MODEL_SIGNATURE, Options, Problem, model_of, objective_for
from fitwell.optimize.robust import estimates
from fitwell.optimize.solution import Solution
from fitwell.runtime.budget import reserve
from fitwell.runtime.threads import parallel_map, spans
from fitwell.specs.linear import OlsSpec
from fitwell.specs.results import FitWarning


def robust_fit(
    spec: OlsSpec, rows: Rows, factor: Factor, start: Estimates, limits: Limits
) -> Solved:
    """`start` is the least-squares fit, within any bounds."""
    minimise = partial(_minimise, spec, rows, factor.basis, limits)
    mean = start.weights[0, 0] + start.weights[0, 1:] @ factor.term_means
    height = mean * math.sqrt(factor.weight)
    if spec.bounds or spec.nonnegative:
        penalty = pose_one(factor, term_settings(factor.basis.design, spec)).penalty
        return _within(minimise, factor, height, start.weights[0, 1:], penalty.lower, penalty.upper)
    # The orthonormal functions are the best conditioned parameters that there are.
    ends = np.full(factor.rank, math.inf)
    found = minimise(factor.orthonormal, np.append(height, factor.columns[-1]), -ends, ends)
    # The weights are those of least squares on the fitted values.
    columns, term_columns, column_stats = (
        factor.columns.copy(),
        factor.term_columns.copy(),
        factor.column_stats.copy(),
    )
    columns[-1] = term_columns[-1] = found.values[1:]
    column_stats[MEAN, -1] = found.values[0] * factor.orthonormal[0, 0]
    fitted = replace(
        factor,
        columns=columns,
        term_columns=term_columns,
        column_stats=column_stats,
        least_rss=found.solution.rss,
    )
    span = Span.of_one(factor.orthonormal, factor.to_weights(factor.orthonormal), found.values[1:])
    return found.solved(least_norm(fitted), None, span, found.covariance)


class _Minimum(NamedTuple):
    values: Array
    """The multiple of each function, the constant first."""
    covariance: Array
    solution: Solution
    members: dict[str, Any]
    warnings: list[FitWarning]

    def solved(self, fits: Estimates, held: Mask | None, span: Span, covariance: Array) -> Solved:
        noise = self.solution.rank, np.array([self.solution.scatter])
        members = self.members | {"solver": "levenberg-marquardt"}
        return Solved(fits, span, *noise, held, covariance[None], members, self.warnings)


def _within(
    minimise: Callable[[Array, Array, Array, Array], _Minimum],
    factor: Factor,
    height: float,
    start: Array,
    lower: Array,
    upper: Array,
) -> Solved:
    """Bounds are on the weights, so those are the parameters, each that of its centred term."""
    terms, slopes = np.flatnonzero(factor.term_norms), start[None].copy()
    units = np.vstack([np.zeros(factor.count), np.eye(factor.count)[terms]])
    weights, functions, _ = factor.complete(
        units, units @ factor.term_columns[:-1], with_mean=False
    )
    weights[0, 0] = functions[0, 0] = factor.orthonormal[0, 0]
    found = minimise(functions, np.append(height, start[terms]), lower[terms], upper[terms])
    slopes[0, terms] = found.values[1:]
    fits = factor.complete(slopes, slopes @ factor.term_columns[:-1], with_mean=False)
    for row in (fits.weights[0], fits.coefficients[0]):
        row[0] += found.values[0] * functions[0, 0]
    fits.rss[0], held = found.solution.rss, (slopes[0] == lower) | (slopes[0] == upper)
    free = np.append(True, ~held[terms])
    span = Span.of_one(functions[free], weights[free], found.values[free][1:])
    return found.solved(fits, held, span, found.covariance[free][:, free])


def _minimise(
    spec: OlsSpec,
    rows: Rows,
    basis: Basis,
    limits: Limits,
    functions: Array,
    start: Array,
    lower: Array,
    upper: Array,
) -> _Minimum:
    """Over the multiples of `functions`. The bounds are on all but the constant."""
    first = int(not basis.centred)  # without an intercept, the first function is 0
    size, values, covariance = len(start) - first, np.zeros(len(start)), np.zeros((len(start),) * 2)
    limits.require("max_parameters", size, "terms under a robust loss", "/loss")
    if isinstance(rows, Data):
        limits.require("max_cells", rows.n * size, "rows × terms under a robust loss", "/loss")
        reserve(8 * rows.n * (size + 2))
    design = mapped(rows, partial(_evaluate, basis, functions[first:]), default_names(size))
    objective = objective_for(spec.loss, spec.loss_scale)
    objective = objective._replace(loss_scale=objective.loss_scale * basis.y_unit * basis.root_unit)
    box = np.append(-math.inf, lower)[first:], np.append(math.inf, upper)[first:]
    model = model_of(_linear_model, registers=1 + size, cost=2 * size)
    problem = Problem(model, objective, Options(), np.arange(size), *box)
    solution = estimates.robust_fit(estimates.ProblemFitter(problem, design), start[first:].copy())
    if not solution.converged:
        raise NotConverged(
            f"The fit under `{spec.loss}` loss did not settle. Give a larger `loss_scale`, or "
            "fewer terms.",
            "/loss",
        )
    values[first:] = solution.values
    covariance[first:, first:] = solution.covariance_factor.T @ solution.covariance_factor
    members = {
        "loss_scale": solution.loss_scale / basis.y_unit / basis.root_unit,
        "outliers": listed_outliers(problem, solution, design, limits),
    }
    return _Minimum(values, covariance, solution, members, check_loss_scale(objective, solution))


@kernel(*MODEL_SIGNATURE, allocates=False)
def _linear_model(
    _: Indices, values: Array, x: Array, start: int, count: int, derivatives: bool, out: Array
) -> bool:
    for i in range(padded(count)):
        row, total = x[start + min(i, count - 1)], 0.0
        for j in range(len(values)):
            total += values[j] * row[j]
            if derivatives:
                out[1 + j, i] = row[j]
        out[0, i] = total
    return True


def _evaluate(basis: Basis, functions: Array, data: Data) -> Data:
    """The rows with these functions as their features, in the units of the basis."""
    x = np.empty((data.n, len(functions)))

    def fill(span: slice) -> None:
        np.matmul(basis.at(data.x[span]).T, functions.T, out=x[span])

    parallel_map(fill, spans(data.n, 1 + PIECE_CELLS // functions.shape[1]))
    weights = None if data.weights is None else basis.weights(data)
    names = default_names(len(functions))
    return Data(x, data.y * basis.y_unit, weights, data.weighted_by, names, data.start)
