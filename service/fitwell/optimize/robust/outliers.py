"""Which rows are outliers, how much the others scatter, and how little they can be said to.

A robust scale follows the nearer half of the rows. If that half is tied, as the readings of a
thermometer that shows whole degrees are, the scale collapses to 0 and all the other rows become
outliers. `least_sigma` is the floor that prevents it.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fitwell.arrays import Array, Indices, or_empty
from fitwell.data import Data, Rows
from fitwell.numerics.jit import FLOAT, INTS, MATRIX, VECTOR, VECTOR_OUT, kernel, subroutine
from fitwell.optimize.evaluation import Workspace, new_workspace
from fitwell.optimize.objectives import weigh
from fitwell.optimize.problem import (
    BLOCK,
    FLAT_PROBLEM,
    Problem,
    call_model,
    flattened,
    unflattened,
)
from fitwell.optimize.solution import SOLUTIONS
from fitwell.runtime.threads import parallel_map, spans

OUTLYING_SIGMAS = 3.0
# This is the variance of a standard normal variable, given that it lies within that many σ.
_VARIANCE_WITHIN = 0.97334
# A few rows understate their deviation, so the next may lie this many σ/dof further out.
_FEW_ROWS = 30.0

# One reading is a tie that can shrink σ if this share of the rows, and this many, have it.
_TIED_SHARE, _FEWEST_TIED = 0.25, 3
# Outliers that all miss by the same amount are taken to be rarer than this.
_FREQUENT_SHARE = 0.08
# The commonest reading is sought among this many rows, which the golden ratio spreads evenly.
_CANDIDATES, _GOLDEN = 24, 0.6180339887498949

# A residual within this many rounding errors counts as none.
_ROUNDINGS = 1e4

_ROWS_PER_PIECE = 2**14


class Residuals(NamedTuple):
    sizes: Array
    """|y − f| of each row, times the root of its weight. It is infinite where f is not finite."""
    roots: Array
    """The roots of the weights."""
    readings: Array
    """What the instrument showed, and may have rounded. For a curve that is y."""


def residuals_of(problem: Problem, values: Array, data: Data) -> Residuals:
    sizes, roots = np.empty(data.n), np.empty(data.n)
    flat, columns = flattened(problem), (data.x, data.y, or_empty(data.weights), sizes, roots)
    if data.n <= _ROWS_PER_PIECE:
        fill_sizes(flat, values, *columns)
    else:
        pieces = spans(data.n, _ROWS_PER_PIECE)
        parallel_map(lambda rows: fill_sizes(flat, values, *(one[rows] for one in columns)), pieces)
    return Residuals(sizes, roots, data.y)


def residual_sizes(problem: Problem, values: Array, data: Data) -> Array:
    return residuals_of(problem, values, data).sizes


@kernel(FLAT_PROBLEM, VECTOR, MATRIX, VECTOR, VECTOR, VECTOR_OUT, VECTOR_OUT)
def fill_sizes(
    flat: Any, values: Array, x: Array, y: Array, weights: Array, sizes: Array, roots: Array
) -> None:
    problem = unflattened(flat)
    write_sizes(problem, values, x, y, weights, new_workspace(problem, len(y)), sizes, roots)


@subroutine()
def write_sizes(
    problem: Problem,
    values: Array,
    x: Array,
    y: Array,
    weights: Array,
    space: Workspace,
    sizes: Array,
    roots: Array,
) -> None:
    """Fill in the sizes and the roots of `Residuals`."""
    model, curve = problem.model, space.outputs[0]
    for start in range(0, len(y), BLOCK):
        rows, count = slice(start, start + BLOCK), min(BLOCK, len(y) - start)
        call_model(model.address, model.program, values, x, start, count, False, space.outputs)
        weigh(problem.objective.noise, False, y[rows], weights[rows], curve, roots[rows])
        own_y, own_roots, own_sizes = y[rows], roots[rows], sizes[rows]
        for i in range(count):
            size = abs(own_roots[i] * (own_y[i] - curve[i]))
            own_sizes[i] = size if size < math.inf else math.inf


def rows_beyond(problem: Problem, values: Array, rows: Rows, size: float) -> Indices:
    """The positions of the rows whose weighted residuals are larger than `size`."""
    return rows.reduce(partial(_beyond, problem, values, size), np.append)


def _beyond(problem: Problem, values: Array, size: float, data: Data) -> Indices:
    return data.start + np.flatnonzero(residual_sizes(problem, values, data) > size)


def sigma_within(sizes: Array, fitted: float, rounding: float) -> float:
    """The standard deviation of the inliers among residuals of these sizes.

    The nearer half are inliers. So is each next one, until one lies beyond 3 deviations of those
    before it. `fitted` counts the parameters, and `rounding` is the norm of the rounding errors.
    """
    floor = 16.0 * rounding / math.sqrt(len(sizes)) + 1e-140  # where most rows fit exactly
    return max(_outwards(np.sort(sizes), float(fitted)), floor)


@kernel(VECTOR, FLOAT, allocates=False, brief=True)
def _outwards(sizes: Array, fitted: float) -> float:
    squares = sigma = 0.0
    for count in range(1, len(sizes) + 1):
        squares += sizes[count - 1] ** 2
        if count >= min(int((len(sizes) + fitted + 1) / 2), len(sizes)):
            dof = max(count - fitted, 1.0)
            sigma = math.sqrt(squares / dof / _VARIANCE_WITHIN)
            if count < len(sizes) and sizes[count] > (OUTLYING_SIGMAS + _FEW_ROWS / dof) * sigma:
                break
    return sigma


@kernel(VECTOR, allocates=False, brief=True)
def common_reading(readings: Array) -> float:
    """The reading that so many rows share that it can shrink σ, or NaN if there is none."""
    common, most = math.nan, max(math.ceil(_TIED_SHARE * len(readings)), _FEWEST_TIED) - 1
    for k in range(_CANDIDATES):
        candidate, count = readings[int(k * _GOLDEN % 1.0 * len(readings))], 0
        for i in range(len(readings)):
            count += readings[i] == candidate
        if count > most or (count == most and candidate < common):
            common, most = candidate, count
    return common


@kernel(VECTOR, INTS, SOLUTIONS[0])
def may_have_collapsed(readings: Array, edges: Indices, solutions: Any) -> Indices:
    """The series for which `least_sigma` may exceed the σ of their solutions."""
    found, count = np.empty(len(solutions), np.int64), 0
    for i in range(len(solutions)):
        is_exact = solutions[i].sigma <= _ROUNDINGS * solutions[i].rounding + 1e-140
        found[count] = i
        count += is_exact or not math.isnan(common_reading(readings[edges[i] : edges[i + 1]]))
    return found[:count]


def least_sigma(residuals: Residuals, fitted: float, rounding: float) -> float:
    """The least σ that is credible where readings are tied or rounded. Elsewhere it is 0.

    A reading one step of the rounding away from the curve is no outlier, so σ is then at least
    half a step. Rows that are many steps away do not count, and so an exact fit with a few gross
    outliers keeps its σ of 0.
    """
    common = common_reading(residuals.readings)
    floor = 0.0 if math.isnan(common) else _beside_tie(residuals, common, fitted)
    return floor or _beside_exact_fit(residuals, _ROUNDINGS * rounding)


@np.errstate(all="ignore")
def _beside_exact_fit(residuals: Residuals, negligible: float) -> float:
    """The floor where a sloping curve passes through most of the rounded readings."""
    sizes, roots, readings = residuals
    if not 0 < 2 * np.count_nonzero(is_off := sizes > negligible) <= len(sizes):
        return 0.0
    step = (misses := sizes[is_off] / roots[is_off]).min()
    at_step = roots[is_off][misses < 1.01 * step]
    if len(at_step) > 1 and _are_multiples(np.diff(readings), step):
        return _half_step(step, readings, at_step)
    return 0.0


def _are_multiples(numbers: Array, step: float) -> bool:
    return bool(np.mean(abs(numbers / step - np.round(numbers / step)) < 1e-3) > 0.5)


@np.errstate(all="ignore")
def _beside_tie(residuals: Residuals, common: float, fitted: float) -> float:
    """The floor where many rows have one reading, such as the 0 on either side of a peak.

    The other rows that the curve follows show the noise, each distinct reading counting once.
    """
    sizes, roots, readings = residuals
    order = np.lexsort((sizes, readings))
    levels, first, counts = np.unique(readings[order], return_index=True, return_counts=True)
    middle = order[first + counts // 2]  # the row with the median residual at each reading
    misses, gaps = sizes[middle] / roots[middle], abs(levels - common)
    step = gaps.min(initial=math.inf, where=gaps > 0.0)
    if not misses[gaps == 0.0] < step < math.inf:  # the tied rows are outliers, or all the rows
        return 0.0
    # Readings that are closer to each other than to the tie show that this is no step of rounding.
    is_step = np.diff(levels[gaps < 1.5 * step]).min() > 0.5 * step
    is_rounded = is_step & (gaps < 1.5 * step) & (misses > 0.1 * step) & (misses < 1.5 * step)
    floor = _half_step(step, readings, roots[middle[is_rounded]].repeat(counts[is_rounded]))
    is_followed = misses < 0.5 * gaps
    if np.count_nonzero(is_followed) > fitted:
        return max(floor, _outwards(np.sort(sizes[middle[is_followed]]), float(fitted)))
    return floor


def _half_step(step: float, readings: Array, roots: Array) -> float:
    """Half of a step, as the rows that miss by it are weighted, if it comes from rounding.

    Nine readings of 20 and one of 21 differ from nine of 20 and one of 85 only in their units. A
    step is taken for rounding if it is a usual one, such as 1, 0.1 or 0.25; if it recurs and is
    small beside the readings; or if it is too frequent for a few outliers. Less frequent will do
    where the readings are multiples of it.
    """
    if not len(roots) or not 0.0 < step < math.inf:
        return 0.0
    powers = math.log10(step), math.log2(step)
    is_usual = step < 1.001 and any(abs(power - round(power)) < 1e-4 for power in powers)
    is_fine = len(roots) > 1 and step < 0.1 * np.median(abs(readings))
    share = _FREQUENT_SHARE if _are_multiples(readings, step) else _TIED_SHARE
    is_frequent = len(roots) >= max(share * len(readings), _FEWEST_TIED)
    return 0.5 * step * float(np.median(roots)) if is_usual or is_fine or is_frequent else 0.0
