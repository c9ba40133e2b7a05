"""Least squares from the factors, refined against the rows where it may lack digits.

Each step of refinement solves RᵀR·step = Xᵀ·residual, with the residuals and that gradient in
double-double: the corrected seminormal equations (Björck, 1987). Coefficients and gradients have
two rows, their high and their low parts. A gradient has one more column, which holds the RSS.

Where terms depend on each other, the solution is that of least norm. The last part of this module
finds which weights the data then leave undetermined.
"""

import math
from typing import Any

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.models.linear.design import Bases, listed
from fitwell.models.linear.design.basis import ROWS
from fitwell.models.linear.design.evaluation import new_places, select_levels, transpose
from fitwell.models.linear.design.layout import (
    DOUBLE_DOUBLE_NOISE,
    HIGH,
    LAYOUT,
    NONE,
    Layout,
    convert,
    convert_into,
    exact_weights,
    unpack,
)
from fitwell.models.linear.factor import FIGURES_OUT, MEAN, NORM, Estimates, Factor, Factors
from fitwell.models.linear.passes import SERIES_ROWS, Mask, Series
from fitwell.models.linear.solvers.ridge import Ridge, lengths_of
from fitwell.models.linear.summaries import SOUND_RSS
from fitwell.numerics.double_double import add_product, exact_sum, multiply
from fitwell.numerics.jit import (
    BOOL,
    FLOAT,
    INTS,
    MATRICES,
    MATRICES_OUT,
    MATRIX,
    MATRIX_OUT,
    VECTOR_OUT,
    kernel,
    subroutine,
)
from fitwell.numerics.vectors import EPSILON, add_multiple, dot, matrix, set_multiple, vector
from fitwell.specs.results import FitWarning

_MOST_STEPS = 8
# Up to this many rows × terms, a pass costs microseconds and every digit is worth having.
_ALWAYS_REFINED = 20_000
# Past that, a pass is spent only on an error above this share of a weight or its standard error.
_TOLERATED = 1e-10
# Rows at a time. Each has a running sum of its own, which is what lets the sums vectorise.
_LANES = 72

# A part of a dependence that is smaller than this, beside the whole, is rounding.
_NEGLIGIBLE = 1e-8
# The noise of the dependent columns can raise that, but not past this.
_NEVER_NOISE = 1e-3

# The columns of `progress`. The first is the sum of squares that the RSS was subtracted from. The
# second is how far the last step moved the fit: infinite before the first, and 0 once it is done.
_CANCELLED, _MOVED = range(2)


def least_squares(series: Series, factors: Factors) -> Estimates:
    """The solution of least standardised norm, for each series. The factors must be ranked."""
    if (factor := factors.alone) is not None:
        if not _is_determined(factor):
            refine_close_fits(series, factors)
            return least_norm(factor)
        factor.require_distinct_powers(standardize=True)
    packed, (count, _, size) = series.design.packed_layout, factors.functions.shape
    coefficients, progress = np.zeros((count, 2, size)), np.zeros((count, 2))
    own = factors.figures, factors.columns, factors.functions, factors.sizes
    if _solve_each(packed, *own, factors.function_weights, factors.tables, coefficients, progress):
        _refine(series, factors, coefficients, progress)
    fits = Estimates(np.zeros((count, size)), np.empty((count, size)), np.empty(count))
    _round_each(packed, factors.figures, factors.tables, factors.sizes, coefficients, *fits)
    return fits


def refine_close_fits(series: Series, factors: Factors) -> None:
    """Take the least RSS from the rows, where a fit is too close for its factor to tell it."""
    sound, factor = SOUND_RSS, factors.alone
    if factor is not None:
        if factor.dof == 0 or (factor.route == "qr" and factor.rank < factor.count):
            return
        sound = SOUND_RSS**2 if factor.route == "qr" else SOUND_RSS
    count, size, _ = factors.columns.shape
    coefficients, progress = np.zeros((count, 2, size)), np.zeros((count, 2))
    own = factors.figures, factors.columns, factors.functions, factors.sizes
    if _solve_close_fits(*own, sound, coefficients, progress):
        _refine(series, factors, coefficients, progress)
        factors.refined = coefficients
        if factor is not None:
            factor.refined = coefficients[0]


def least_norm(factor: Factor, scales: Array | None = None) -> Estimates:
    """Least squares from one factor alone. Part of a problem may take the `scales` of the whole."""
    factor.require_distinct_powers(standardize=True)
    rss = np.array([factor.least_rss])
    if len(factor.pivots) in (0, factor.count):
        coefficients = np.zeros((1, factor.count + 1))
        _first_solution(factor.columns, factor.functions, factor.sizes, coefficients[0])
        return Estimates(factor.to_weights(coefficients), coefficients, rss)
    scales = lengths_of(factor) if scales is None else scales[: factor.count]
    return Ridge(factor, scales * scales).fits(np.zeros(1))._replace(rss=rss)


def _is_determined(factor: Factor) -> bool:
    """Whether every term is independent of the others, or else constant and so of weight 0."""
    rank = len(factor.pivots)
    return rank == factor.count or (
        rank == np.count_nonzero(factor.term_norms) and not factor.basis.design.mixes_terms
    )


def _refine(series: Series, factors: Factors, coefficients: Array, progress: Array) -> None:
    """Correct the coefficients in place until their error is lost beside the noise, and take the
    least RSS from the rows."""
    design, arguments = series.design, (factors.bases, coefficients, progress)
    own = factors.figures, factors.functions, design.intercept
    for _ in range(_MOST_STEPS):
        gradients = series.reduce(_gradients, arguments, _merge_gradients, 2 * design.cells + 4)
        if not _correct_each(*own, gradients, coefficients, progress):
            break
    if factors.alone is not None:
        factors.alone.least_rss = factors.figures["least_rss"].item()


def _gradients(
    x: Array,
    y: Array,
    weights: Array,
    edges: Indices,
    bases: Bases,
    coefficients: Array,
    progress: Array,
) -> Array:
    gradients = np.zeros((len(progress), 2, coefficients.shape[2] + 1))
    basis = bases.design.packed_layout, bases.knots, bases.y_unit, bases.root_unit
    _gradient_each(x, y, weights, edges, *basis, coefficients, progress, gradients)
    return gradients


@kernel(MATRICES, MATRICES)
def _merge_gradients(a: Array, b: Array) -> Array:
    total = a.copy()
    for t in range(a.shape[2]):
        total[0, 0, t], error = exact_sum(a[0, 0, t], b[0, 0, t])
        total[0, 1, t] = error + a[0, 1, t] + b[0, 1, t]
    return total


@kernel(MATRIX, MATRIX, MATRIX, VECTOR_OUT, allocates=False)
def _first_solution(columns: Array, functions: Array, sizes: Array, coefficients: Array) -> float:
    """Solve from the factor alone. Returns the sum of squares that its RSS was subtracted from."""
    coefficients[0], y = sizes[MEAN, -1], columns[-1]
    for j in range(len(y)):
        add_multiple(coefficients, y[j], functions[j + 1])
    cancelled: float = sizes[NORM, -1] ** 2
    for t in range(len(columns) - 1):
        cancelled += (coefficients[t + 1] * sizes[NORM, t]) ** 2
    return cancelled


@kernel(INTS, FIGURES_OUT, *[MATRICES] * 5, MATRICES_OUT, MATRIX_OUT, allocates=False)
def _solve_each(
    packed: Indices,
    figures: Any,
    columns: Array,
    functions: Array,
    sizes: Array,
    function_weights: Array,
    tables: Array,
    coefficients: Array,
    progress: Array,
) -> bool:
    """Solve each series. Returns whether any is worth refining."""
    layout, wanted = unpack(packed), False
    for s, own in enumerate(figures):
        cancelled = _first_solution(columns[s], functions[s], sizes[s], coefficients[s, 0])
        progress[s, _CANCELLED] = cancelled
        error = EPSILON * math.sqrt(cancelled * own.inflation / max(own.rank, 1))
        noise, first = math.sqrt(own.least_rss / own.n), coefficients[s, :1]
        if (
            own.n * (layout.size - 1) <= _ALWAYS_REFINED
            or own.least_rss < SOUND_RSS * cancelled
            or _lacks_digits(layout, tables[s], first, function_weights[s], error, noise)
        ):
            progress[s, _MOVED], wanted = math.inf, True
    return wanted


@kernel(LAYOUT, MATRIX, MATRIX, MATRIX, FLOAT, FLOAT)
def _lacks_digits(
    layout: Layout,
    tables: Array,
    coefficients: Array,
    function_weights: Array,
    error: float,
    noise: float,
) -> bool:
    """Whether an `error` along each orthonormal function matters to some weight, beside its own
    size and what the `noise` of the data does to it."""
    weights, squares = matrix(1, layout.size), vector(layout.size)
    convert_into(layout, tables[HIGH], coefficients, weights)
    for function in function_weights:
        for t in range(layout.size):
            squares[t] += function[t] * function[t]
    for t in range(layout.size):
        reach = math.sqrt(squares[t])
        if error * reach > _TOLERATED * max(abs(weights[0, t]), reach * noise):
            return True
    return False


@kernel(FIGURES_OUT, *[MATRICES] * 3, FLOAT, MATRICES_OUT, MATRIX_OUT, allocates=False)
def _solve_close_fits(
    figures: Any,
    columns: Array,
    functions: Array,
    sizes: Array,
    sound: float,
    coefficients: Array,
    progress: Array,
) -> bool:
    """Solve the series whose RSS may be under the `sound` share of what it was subtracted from.
    Returns whether any is."""
    wanted = False
    for s, own in enumerate(figures):
        # No fit can cancel by more than its inflation.
        if not own.least_rss >= sound * (1.0 + own.inflation) * sizes[s, NORM, -1] ** 2:
            cancelled = _first_solution(columns[s], functions[s], sizes[s], coefficients[s, 0])
            if own.least_rss < sound * cancelled:
                progress[s, _CANCELLED], progress[s, _MOVED], wanted = cancelled, math.inf, True
    return wanted


@subroutine()
def _next_function(
    high: Array, low: Array, parent: Array, parent_low: Array, x: Array, node: float, scale: float
) -> None:
    for i in range(len(x)):
        step, error = exact_sum(x[i], -node)
        high[i], low[i] = multiply(parent[i], parent_low[i], step * scale, error * scale)


@subroutine()
def _expand(
    variables: Array,
    count: int,
    layout: Layout,
    knots: Array,
    high: Array,
    low: Array,
    places: Indices,
) -> None:
    """As `evaluation.expand`, in double-double."""
    for b in range(len(layout.first)):
        if layout.variable[b] == NONE:
            for i in range(count):
                high[b, i] = 1.0
        else:
            parent, x = layout.parent[b], variables[layout.variable[b], :count]
            _next_function(high[b], low[b], high[parent], low[parent], x, knots[0, b], knots[1, b])
        if layout.category[b] != NONE:
            select_levels(variables, count, layout, b, high[b], places)
            select_levels(variables, count, layout, b, low[b], places)


@subroutine()
def _add_products(high: Array, low: Array, a: Array, a_low: Array, b: Array, b_low: Array) -> None:
    for i in range(len(high)):
        high[i], low[i] = add_product(high[i], low[i], a[i], a_low[i], b[i], b_low[i])


@kernel(*ROWS, MATRIX, MATRIX_OUT)
def _gradient_rows(
    x: Array,
    y: Array,
    weights: Array,
    layout: Layout,
    knots: Array,
    y_unit: float,
    root_unit: float,
    coefficients: Array,
    gradient: Array,
) -> None:
    """Add up weight · residual · function for each basis function, and the RSS."""
    blocks, width = len(layout.first), min(len(y), _LANES)
    variables, places = matrix(x.shape[1], width), new_places(layout, width)
    high, low = matrix(blocks + 1, width), matrix(blocks + 1, width)
    sums, sums_low = matrix(blocks, width), matrix(blocks, width)
    for start in range(0, len(y), width):
        count = min(width, len(y) - start)
        transpose(x[start : start + count], variables)
        _expand(variables, count, layout, knots, high, low, places)
        e, e_low, given = high[blocks], low[blocks], y[start:]
        for i in range(count):
            e[i], e_low[i] = given[i] * y_unit, 0.0
        for b in range(blocks):
            f, f_low = high[b], low[b]
            c, c_low = -coefficients[0, layout.first[b]], -coefficients[1, layout.first[b]]
            for i in range(count if layout.category[b] == NONE else 0):
                e[i], e_low[i] = add_product(e[i], e_low[i], f[i], f_low[i], c, c_low)
            for i in range(0 if layout.category[b] == NONE else count):
                c, c_low = -coefficients[0, places[b, i]], -coefficients[1, places[b, i]]
                e[i], e_low[i] = add_product(e[i], e_low[i], f[i], f_low[i], c, c_low)
        rss = 0.0
        for i in range(count):
            weight = weights[start + i] * root_unit * root_unit if len(weights) else 1.0
            upper, lower = exact_sum(e[i], e_low[i])
            e[i], e_low[i] = multiply(upper, lower, weight, 0.0)
            rss += e[i] * upper
        gradient[0, -1] += rss
        for b in range(blocks):
            if layout.category[b] == NONE:
                _add_products(sums[b, :count], sums_low[b], e, e_low, high[b], low[b])
                continue
            for i in range(count):
                t = places[b, i]
                total = add_product(
                    gradient[0, t], gradient[1, t], e[i], e_low[i], high[b, i], low[b, i]
                )
                gradient[0, t], gradient[1, t] = total
    for i in range(width):
        for b, t in enumerate(layout.first):
            gradient[0, t], error = exact_sum(gradient[0, t], sums[b, i])
            gradient[1, t] += error + sums_low[b, i]


@kernel(*SERIES_ROWS, FLOAT, FLOAT, MATRICES, MATRIX, MATRICES_OUT, allocates=False)
def _gradient_each(
    x: Array,
    y: Array,
    weights: Array,
    edges: Indices,
    packed: Indices,
    knots: Array,
    y_unit: float,
    root_unit: float,
    coefficients: Array,
    progress: Array,
    gradients: Array,
) -> None:
    layout = unpack(packed)
    for s in range(len(gradients)):
        if progress[s, _MOVED]:
            a, b, fit = edges[s], edges[s + 1], (coefficients[s], gradients[s])
            _gradient_rows(x[a:b], y[a:b], weights[a:b], layout, knots[s], y_unit, root_unit, *fit)


@kernel(FIGURES_OUT, MATRICES, BOOL, MATRICES, MATRICES_OUT, MATRIX_OUT)
def _correct_each(
    figures: Any,
    functions: Array,
    centred: bool,
    gradients: Array,
    coefficients: Array,
    progress: Array,
) -> bool:
    """Take one Newton step for each series that is not done. Returns whether any needs another.

    A series is done when another step would be lost in the noise, or would gain too little.
    """
    size, unsettled = coefficients.shape[2], False
    work = matrix(2, size)
    for s, own in enumerate(figures):
        if not progress[s, _MOVED]:
            continue
        gain = _step(gradients[s], functions[s], coefficients[s], work[0], work[1])
        rss, moved = max(gradients[s, 0, size] + gradients[s, 1, size] - gain, 0.0), math.sqrt(gain)
        cancelled = progress[s, _CANCELLED] + own.weight * coefficients[s, 0, 0] ** 2
        least = DOUBLE_DOUBLE_NOISE * math.sqrt(cancelled)
        noise = EPSILON * math.sqrt(rss / own.n) if rss > gain else 0.0
        slowed = moved > 0.5 * progress[s, _MOVED]
        settled = 16.0 * own.relative_error * moved <= noise or moved <= least or slowed
        exact = not rss > least * least or own.n <= own.rank + centred
        own.least_rss, own.refined = 0.0 if exact else rss, True
        progress[s, _MOVED], unsettled = 0.0 if settled else moved, unsettled or not settled
    return unsettled


@subroutine()
def _step(
    gradient: Array, functions: Array, coefficients: Array, rounded: Array, step: Array
) -> float:
    """Add Newton's step to the coefficients. Returns how much it takes from the RSS."""
    gain = 0.0
    for t in range(len(step)):
        rounded[t], step[t] = gradient[0, t] + gradient[1, t], 0.0
    for j in range(len(functions)):
        along = dot(rounded, functions[j])
        add_multiple(step, along, functions[j])
        gain += along * along
    for t in range(len(step)):
        high, error = exact_sum(coefficients[0, t], step[t])
        coefficients[0, t], coefficients[1, t] = exact_sum(high, error + coefficients[1, t])
    return gain


@kernel(INTS, FIGURES_OUT, *[MATRICES] * 3, MATRIX_OUT, MATRIX_OUT, VECTOR_OUT, allocates=False)
def _round_each(
    packed: Indices,
    figures: Any,
    tables: Array,
    sizes: Array,
    exact: Array,
    weights: Array,
    coefficients: Array,
    rss: Array,
) -> None:
    """Write `Estimates`. The `exact` coefficients become weights before they are rounded."""
    layout = unpack(packed)
    for s in range(len(rss)):
        exact_weights(layout, tables[s], exact[s], sizes[s, NORM], weights[s])
        set_multiple(coefficients[s], 1.0, exact[s, 0])
        rss[s] = figures[s].least_rss


def _generic(count: int) -> Array:
    """Numbers in [1, 2) that no small whole multiples cancel."""
    fractions: Array = np.sqrt(np.arange(count) + np.pi) * 1e3 % 1.0
    return 1.0 + fractions


def null_function(factor: Factor) -> Array:
    """The coefficients of a function that is 0 on the data and involves every dependence."""
    norms, null = factor.norms, np.zeros(factor.count + 1)
    slopes = null[1:]
    slopes[:] = _generic(factor.count) / np.where(norms > 1e-150, norms, 1.0)
    slopes[factor.pivots] = 0.0
    noise = 10.0 * float((slopes * (norms > 0.0)) @ factor.noise)
    slopes -= slopes @ factor.columns[:-1] @ factor.functions[1:, 1:]
    rounding = min(max(_NEGLIGIBLE, noise), _NEVER_NOISE)
    slopes[(abs(slopes) * norms <= rounding) & (norms > 0.0)] = 0.0
    null[0] = -slopes @ factor.means
    return null


def undetermined(factor: Factor, null: Array) -> Mask:
    """Whether each weight, the intercept first, can change without changing the fit."""
    parts = abs(null)
    parts[0] = parts[1:] @ (abs(factor.means) + factor.norms)
    parts = convert(factor.basis.design.layout, abs(factor.tables[HIGH]), parts[None])[0]
    free: Mask = abs(factor.to_weights(null[None])[0]) > _NEGLIGIBLE * parts
    return free


def rank_warning(factor: Factor, dependent: Mask) -> FitWarning:
    """For a fit with no penalty, about its `undetermined` weights."""
    unknown = np.flatnonzero(dependent[1:])
    message = (
        f"The data do not determine the weights of {listed(factor.basis.design.names, unknown)}: "
        "each is constant or a combination of other terms, so other weights fit equally well. "
        "Remove a term, lower `degree`, add rows, or fit ridge."
    )
    return {"code": "rank_deficient", "message": message}
