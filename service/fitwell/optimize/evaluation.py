"""One pass over rows: their `Summary` at the trial."""

import math
from typing import NamedTuple

import numba
import numpy as np

from fitwell.arrays import Array
from fitwell.numerics.jit import MATRIX, REORDER, VECTOR, kernel, subroutine
from fitwell.numerics.matrices import update_qr
from fitwell.numerics.simd import LANES, aligned, padded
from fitwell.numerics.vectors import extent
from fitwell.optimize.objectives import follows_curve, residual_cost, score, weigh
from fitwell.optimize.problem import BLOCK, PROBLEM, Model, Noise, Problem, call_model
from fitwell.optimize.state import SUMMARY, TRIAL, Summary, Sums, Trial, Weighting


class Workspace(NamedTuple):
    """Scratch memory for a block of rows, which run along the second axis."""

    outputs: Array
    """Of the model."""
    columns: Array
    """Those of J, then r, then the roots of the weights."""


WORKSPACE = numba.typeof(Workspace(np.empty((0, 0)), np.empty((0, 0))))


@subroutine(allocates=True)
def new_workspace(problem: Problem, rows: int) -> Workspace:
    width = padded(min(rows, BLOCK)) | LANES  # an odd stride spreads rows over the cache's sets
    return Workspace(aligned(problem.model.registers, width), aligned(len(problem.free) + 2, width))


@subroutine()
def clear(summary: Summary, describing: bool) -> None:
    """Make it the summary of no rows. Unless `describing`, it keeps its description."""
    sums, factor = summary.sums[0], summary.factor
    sums.rows = sums.cost = sums.comparable_cost = sums.rss = sums.nonpositive = 0.0
    sums.psi_squares = sums.psi_slopes = sums.robust_weights = sums.chi = sums.chi_slopes = 0.0
    sums.fitted = sums.fitted_squares = sums.floored = 0.0
    for j in range(len(factor)):
        for i in range(len(factor)):
            factor[j, i] = 0.0
    if describing:
        sums.weight = sums.log_weight = sums.y_mean = sums.tss = 0.0
        sums.y_min, sums.y_max = math.inf, -math.inf
        for j in range(summary.x_range.shape[1]):
            summary.x_range[0, j], summary.x_range[1, j] = math.inf, -math.inf


@subroutine()
def _pool(sums: Sums, weight: float, mean: float, tss: float) -> None:
    """Add a group of rows to the weighted mean of y and the sum of squares about it."""
    if weight > 0.0:
        share, shift = weight / (sums.weight + weight), mean - sums.y_mean
        sums.tss += tss + sums.weight * share * shift * shift
        sums.y_mean += share * shift
        sums.weight += weight


@subroutine()
def _log_product(roots: Array, count: int) -> float:
    logarithm, product = 0.0, 1.0
    for i in range(count):
        product *= roots[i]
        if not 1e-100 < product < 1e100:
            logarithm += math.log(product)
            product = 1.0
    return logarithm + math.log(product)


@subroutine(fastmath=REORDER)
def _describe(sums: Sums, x_range: Array, x: Array, y: Array, roots: Array) -> None:
    """Add a block to the ranges of x and y, and to the sums about y."""
    weight = moment = tss = 0.0
    for i in range(len(y)):
        weight += roots[i] * roots[i]
        moment += roots[i] * roots[i] * y[i]
    mean = moment / weight
    for i in range(len(y)):
        tss += (roots[i] * (y[i] - mean)) ** 2
    _pool(sums, weight, mean, tss)
    sums.y_min, sums.y_max = extent(y, 0, len(y), 1, sums.y_min, sums.y_max)
    for j in range(x.shape[1]):
        x_range[0, j], x_range[1, j] = extent(
            x, j, len(x), x.shape[1], x_range[0, j], x_range[1, j]
        )


@subroutine(fastmath=REORDER)
def _subtract(y: Array, curve: Array, roots: Array, residuals: Array) -> tuple[float, float]:
    """Write the weighted residuals. Returns the weighted sums of the curve and of its square."""
    total = squares = 0.0
    for i in range(len(y)):
        weighted = roots[i] * curve[i]
        total += roots[i] * weighted
        squares += weighted * weighted
        residuals[i] = roots[i] * (y[i] - curve[i])
    return total, squares


@subroutine()
def _linearize(outputs: Array, columns: Array, count: int, factor: Array) -> None:
    """Weigh the derivatives, and add the block to the factor.

    An infinite derivative, as of √(x − c) at c, counts as none.
    """
    size, width = len(factor) - 1, padded(count)
    residuals, roots = columns[size], columns[size + 1]
    for i in range(count, width):
        residuals[i] = roots[i] = 0.0
    for j in range(size):
        slopes, column = outputs[1 + j], columns[j]
        for i in range(width):
            column[i] = slopes[i] * roots[i] if abs(slopes[i]) < math.inf else 0.0
    update_qr(factor, columns, width)


@subroutine(forceinline=True)
def _predict(model: Model, values: Array, x: Array, derivatives: bool, outputs: Array) -> bool:
    return bool(
        call_model(model.address, model.program, values, x, 0, len(x), derivatives, outputs)
    )


@subroutine()
def _add_block(
    model: Model,
    trial: Trial,
    weighting: Weighting,
    x: Array,
    y: Array,
    weights: Array,
    summary: Summary,
    space: Workspace,
) -> None:
    """A step is judged by the `comparable_cost`, since the objective moves with the point."""
    sums, count, size = summary.sums[0], len(y), len(summary.factor) - 1
    curve, residuals, roots = space.outputs[0], space.columns[size], space.columns[size + 1]
    anchored = follows_curve(weighting)
    moved = not weighting.frozen and (anchored or weighting.cutoff != weighting.last_cutoff)
    if anchored:
        _predict(model, trial.anchor, x, False, space.outputs)
        weigh(weighting.noise, weighting.guarded, y, weights, curve, roots)
    finite = _predict(model, trial.values, x, True, space.outputs)
    if not anchored:
        weigh(weighting.noise, weighting.guarded, y, weights, curve, roots)
    fitted, squares = _subtract(y, curve, roots, residuals)
    if moved:
        sums.comparable_cost += residual_cost(
            weighting.loss, residuals, count, weighting.last_cutoff
        )
    if moved and anchored:
        weigh(weighting.noise, weighting.guarded, y, weights, curve, roots)
        fitted, squares = _subtract(y, curve, roots, residuals)

    if weighting.describing:
        _describe(sums, summary.x_range, x, y, roots)
        if anchored or (len(weights) and weighting.noise == Noise.CONSTANT):
            sums.log_weight += 2.0 * _log_product(roots, count)
    cost = score(weighting, sums, y, curve, residuals, roots) if finite else math.nan
    sums.rows += count
    sums.cost += cost
    sums.comparable_cost += 0.0 if moved else cost
    sums.fitted += fitted
    sums.fitted_squares += squares
    _linearize(space.outputs, space.columns, count, summary.factor)
    for component in range(1, model.components):
        for i in range(count):
            residuals[i] = 0.0
        _linearize(space.outputs[component * size :], space.columns, count, summary.factor)


@kernel(PROBLEM, TRIAL, MATRIX, VECTOR, VECTOR, SUMMARY, WORKSPACE, allocates=False)
def evaluate(
    problem: Problem,
    trial: Trial,
    x: Array,
    y: Array,
    weights: Array,
    summary: Summary,
    space: Workspace,
) -> None:
    """Summarize these rows at the trial. The cost is not finite if the model is not."""
    weighting = trial.weighting[0]
    clear(summary, weighting.describing)
    for start in range(0, len(y), BLOCK):
        rows = slice(start, start + BLOCK)
        _add_block(problem.model, trial, weighting, x[rows], y[rows], weights[rows], summary, space)


@subroutine()
def add_sums(summary: Summary, other: Summary) -> None:
    """Add all but the factor of a summary of other rows."""
    ours, theirs = summary.sums[0], other.sums[0]
    ours.rows += theirs.rows
    ours.cost += theirs.cost
    ours.comparable_cost += theirs.comparable_cost
    ours.rss += theirs.rss
    ours.psi_squares += theirs.psi_squares
    ours.psi_slopes += theirs.psi_slopes
    ours.robust_weights += theirs.robust_weights
    ours.fitted += theirs.fitted
    ours.fitted_squares += theirs.fitted_squares
    ours.chi += theirs.chi
    ours.chi_slopes += theirs.chi_slopes
    ours.nonpositive += theirs.nonpositive
    ours.floored += theirs.floored
    ours.log_weight += theirs.log_weight
    _pool(ours, theirs.weight, theirs.y_mean, theirs.tss)
    ours.y_min, ours.y_max = min(ours.y_min, theirs.y_min), max(ours.y_max, theirs.y_max)
    for j in range(summary.x_range.shape[1]):
        summary.x_range[0, j] = min(summary.x_range[0, j], other.x_range[0, j])
        summary.x_range[1, j] = max(summary.x_range[1, j], other.x_range[1, j])


@kernel(SUMMARY, SUMMARY)
def merge(summary: Summary, other: Summary) -> None:
    """Add the summary of other rows, at the same trial."""
    add_sums(summary, other)
    size = len(summary.factor)
    columns = np.empty((size, padded(size)))
    for j in range(size):
        for i in range(padded(size)):
            columns[j, i] = other.factor[j, i] if i < size else 0.0
    update_qr(summary.factor, columns, padded(size))
