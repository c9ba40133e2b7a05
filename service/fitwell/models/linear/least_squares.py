"""Least squares from the factors, refined against the rows where it may lack digits.

Each step of refinement solves RᵀR·step = Xᵀ·residual, with the residuals and that gradient in
double-double: the corrected seminormal equations (Björck, 1987). Coefficients and gradients have
two rows, their high and their low parts. A gradient has one more column, which holds the RSS.

Where terms depend on each other, the solution is that of least norm. The last part of this module
finds which weights the data then leave undetermined.
"""

import math
from functools import partial

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.models.linear.design import listed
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
)
from fitwell.models.linear.factor import Estimates, Factor, Factors
from fitwell.models.linear.passes import ARRAYS, Arrays, Mask, Series, series_in
from fitwell.models.linear.solvers.ridge import Ridge, lengths_of
from fitwell.models.linear.state import MEAN, NORM, STATE, STATES, State
from fitwell.models.linear.summaries import SOUND_RSS
from fitwell.numerics.double_double import add_product, exact_sum, multiply
from fitwell.numerics.jit import (
    FLOAT,
    MATRICES,
    MATRICES_OUT,
    MATRIX,
    MATRIX_OUT,
    VECTOR,
    VECTOR_OUT,
    kernel,
    subroutine,
)
from fitwell.numerics.tables import Table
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


def least_squares(series: Series, factors: Factors) -> None:
    """Give each series its solution of least standardised norm. The factors must be ranked."""
    if (factor := factors.alone) is not None:
        if not _is_determined(factor):
            refine_close_fits(series, factors)
            factors.keep(0, least_norm(factor))
            return
        factor.require_distinct_powers(standardize=True)
    layout, states = factors.design.layout.record, factors.states
    if _solve_each(
        layout, states, factors.columns, factors.orthonormal, factors.orthonormal_weights
    ):
        _refine(series, factors)
    _round_each(layout, states)


def refine_close_fits(series: Series, factors: Factors) -> None:
    """Take the least RSS from the rows, where a fit is too close for its factor to tell it."""
    sound, factor = SOUND_RSS, factors.alone
    if factor is not None:
        if factor.dof == 0 or (factor.route == "qr" and factor.rank < factor.count):
            return
        sound = SOUND_RSS**2 if factor.route == "qr" else SOUND_RSS
    if _solve_close_fits(factors.states, factors.columns, factors.orthonormal, sound):
        _refine(series, factors)
        if factor is not None:
            factor.refined = factors.records["exact"][0]


def least_norm(factor: Factor, scales: Array | None = None) -> Estimates:
    """Least squares from one factor alone. Part of a problem may take the `scales` of the whole."""
    factor.require_distinct_powers(standardize=True)
    rss = np.array([factor.least_rss])
    if len(factor.pivots) in (0, factor.count):
        coefficients = np.zeros((1, factor.count + 1))
        _first_solution(factor.columns, factor.orthonormal, factor.column_stats, coefficients[0])
        return Estimates(factor.to_weights(coefficients), coefficients, rss)
    scales = lengths_of(factor) if scales is None else scales[: factor.count]
    return Ridge(factor, scales * scales).fits(np.zeros(1))._replace(rss=rss)


def _is_determined(factor: Factor) -> bool:
    """Whether every term is independent of the others, or else constant and so of weight 0."""
    rank = len(factor.pivots)
    return rank == factor.count or (
        rank == np.count_nonzero(factor.term_norms) and not factor.basis.design.layout.mixed
    )


def _refine(series: Series, factors: Factors) -> None:
    """Correct the coefficients until their error is lost beside the noise, and take the least RSS
    from the rows."""
    layout, states = factors.design.layout, factors.states
    work, width = partial(_gradients, layout, states), 2 * factors.design.cells + 4
    for _ in range(_MOST_STEPS):
        gradients = series.reduce(work, _merge_gradients, width)
        if not _correct_each(layout.record, states, factors.orthonormal, gradients):
            break
    if factors.alone is not None:
        factors.alone.least_rss = factors.records["least_rss"].item()


def _gradients(layout: Layout, states: Table, rows: Arrays) -> Array:
    gradients = np.zeros((len(states[0]), 2, layout.size + 1))
    _gradient_each(rows, layout.record, states, gradients)
    return gradients


@kernel(MATRICES, MATRICES)
def _merge_gradients(a: Array, b: Array) -> Array:
    total = a.copy()
    for t in range(a.shape[2]):
        total[0, 0, t], error = exact_sum(a[0, 0, t], b[0, 0, t])
        total[0, 1, t] = error + a[0, 1, t] + b[0, 1, t]
    return total


@kernel(MATRIX, MATRIX, MATRIX, VECTOR_OUT, allocates=False)
def _first_solution(columns: Array, functions: Array, stats: Array, coefficients: Array) -> float:
    """Solve from the factor alone. Returns the sum of squares that its RSS was subtracted from."""
    coefficients[0], y = stats[MEAN, -1], columns[-1]
    for j in range(len(y)):
        add_multiple(coefficients, y[j], functions[j + 1])
    cancelled: float = stats[NORM, -1] ** 2
    for t in range(len(columns) - 1):
        cancelled += (coefficients[t + 1] * stats[NORM, t]) ** 2
    return cancelled


@kernel(LAYOUT, STATES, MATRICES, MATRICES, MATRICES, allocates=False)
def _solve_each(
    layout: Layout, states: Table, columns: Array, functions: Array, orthonormal_weights: Array
) -> bool:
    """Solve each series. Returns whether any is worth refining."""
    wanted = False
    for s in range(len(states)):
        state = states[s]
        state.cancelled = _first_solution(
            columns[s], functions[s], state.column_stats, state.exact[0]
        )
        cheap = state.n * (layout.size - 1) <= _ALWAYS_REFINED
        close = state.least_rss < SOUND_RSS * state.cancelled
        if cheap or close or _lacks_digits(layout, state, orthonormal_weights[s]):
            state.moved, wanted = math.inf, True
    return wanted


@kernel(LAYOUT, STATE, MATRIX)
def _lacks_digits(layout: Layout, state: State, orthonormal_weights: Array) -> bool:
    """Whether the first solution's error matters to a weight, beside its size and its noise."""
    weights, squares = matrix(1, layout.size), vector(layout.size)
    convert_into(layout, state.tables[HIGH], state.exact[:1], weights)
    for function in orthonormal_weights:
        for t in range(layout.size):
            squares[t] += function[t] * function[t]
    error = EPSILON * math.sqrt(state.cancelled * state.inflation / max(state.factor_rank, 1))
    noise = math.sqrt(state.least_rss / state.n)
    for t in range(layout.size):
        reach = math.sqrt(squares[t])
        if error * reach > _TOLERATED * max(abs(weights[0, t]), reach * noise):
            return True
    return False


@kernel(STATES, MATRICES, MATRICES, FLOAT, allocates=False)
def _solve_close_fits(states: Table, columns: Array, functions: Array, sound: float) -> bool:
    """Solve the series whose RSS may be under the `sound` share of what it was subtracted from.
    Returns whether any is."""
    wanted = False
    for s in range(len(states)):
        state = states[s]
        # No fit can cancel by more than its inflation.
        if (
            not state.least_rss
            >= sound * (1.0 + state.inflation) * state.column_stats[NORM, -1] ** 2
        ):
            state.cancelled = _first_solution(
                columns[s], functions[s], state.column_stats, state.exact[0]
            )
            if state.least_rss < sound * state.cancelled:
                state.moved, wanted = math.inf, True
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
    nodes: Array,
    high: Array,
    low: Array,
    places: Indices,
) -> None:
    """Evaluate the basis functions as `evaluation.expand` does, but in double-double."""
    for b in range(len(layout.first)):
        if layout.variable[b] == NONE:
            for i in range(count):
                high[b, i] = 1.0
        else:
            parent, x = layout.parent[b], variables[layout.variable[b], :count]
            _next_function(high[b], low[b], high[parent], low[parent], x, nodes[0, b], nodes[1, b])
        if layout.category[b] != NONE:
            select_levels(variables, count, layout, b, high[b], places)
            select_levels(variables, count, layout, b, low[b], places)


@subroutine()
def _add_products(high: Array, low: Array, a: Array, a_low: Array, b: Array, b_low: Array) -> None:
    for i in range(len(high)):
        high[i], low[i] = add_product(high[i], low[i], a[i], a_low[i], b[i], b_low[i])


@kernel(ARRAYS, LAYOUT, STATES, MATRICES_OUT, allocates=False)
def _gradient_each(rows: Arrays, layout: Layout, states: Table, gradients: Array) -> None:
    for s in range(len(states)):
        if states[s].moved:
            x, y, weights = series_in(rows, s)
            _add_gradient(x, y, weights, layout, states[s], gradients[s])


@kernel(MATRIX, VECTOR, VECTOR, LAYOUT, STATE, MATRIX_OUT)
def _add_gradient(
    x: Array, y: Array, weights: Array, layout: Layout, state: State, gradient: Array
) -> None:
    """Add up weight · residual · function for each basis function, and the RSS."""
    coefficients, nodes, y_unit, root_unit = state.exact, state.nodes, state.y_unit, state.root_unit
    blocks, width = len(layout.first), min(len(y), _LANES)
    variables, places = matrix(x.shape[1], width), new_places(layout, width)
    high, low = matrix(blocks + 1, width), matrix(blocks + 1, width)
    sums, sums_low = matrix(blocks, width), matrix(blocks, width)
    for start in range(0, len(y), width):
        count = min(width, len(y) - start)
        transpose(x[start : start + count], variables)
        _expand(variables, count, layout, nodes, high, low, places)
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


@kernel(LAYOUT, STATES, MATRICES, MATRICES)
def _correct_each(layout: Layout, states: Table, functions: Array, gradients: Array) -> bool:
    """Take one Newton step for each series that is not done. Returns whether any needs another.

    A series is done when another step would be lost in the noise, or would gain too little.
    """
    size, unsettled = layout.size, False
    rounded, step = vector(size), vector(size)
    for s in range(len(states)):
        state, gain = states[s], 0.0
        if not state.moved:
            continue
        for t in range(size):
            rounded[t], step[t] = gradients[s, 0, t] + gradients[s, 1, t], 0.0
        for j in range(functions.shape[1]):
            along = dot(rounded, functions[s, j])
            add_multiple(step, along, functions[s, j])
            gain += along * along
        for t in range(size):
            high, error = exact_sum(state.exact[0, t], step[t])
            state.exact[0, t], state.exact[1, t] = exact_sum(high, error + state.exact[1, t])

        rss, moved = max(gradients[s, 0, size] + gradients[s, 1, size] - gain, 0.0), math.sqrt(gain)
        least = DOUBLE_DOUBLE_NOISE * math.sqrt(
            state.cancelled + state.weight * state.exact[0, 0] ** 2
        )
        noise = EPSILON * math.sqrt(rss / state.n) if rss > gain else 0.0
        lost = 16.0 * state.relative_error * moved <= noise or moved <= least
        state.moved = 0.0 if lost or moved > 0.5 * state.moved else moved
        inexact = rss > least * least and state.n > state.factor_rank + layout.centred
        state.least_rss, state.refined = rss if inexact else 0.0, True
        unsettled |= state.moved != 0.0
    return unsettled


@kernel(LAYOUT, STATES, allocates=False)
def _round_each(layout: Layout, states: Table) -> None:
    """Write each solution. Its exact coefficients become weights before they are rounded."""
    for s in range(len(states)):
        state = states[s]
        exact_weights(
            layout, state.tables, state.exact, state.column_stats[NORM], state.solution[0]
        )
        set_multiple(state.solution[1], 1.0, state.exact[0])
        state.solution_rss = state.least_rss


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
    slopes -= slopes @ factor.columns[:-1] @ factor.orthonormal[1:, 1:]
    rounding = min(max(_NEGLIGIBLE, noise), _NEVER_NOISE)
    slopes[(abs(slopes) * norms <= rounding) & (norms > 0.0)] = 0.0
    # A constant that is only rounding would make the function differ from 0 at every point.
    constant = -slopes @ factor.means
    null[0] = constant if abs(constant) > rounding * (abs(slopes) @ abs(factor.means)) else 0.0
    return null


def undetermined(factor: Factor, null: Array) -> Mask:
    """Whether each weight, the intercept first, can change without changing the fit."""
    parts = abs(null)
    parts[0] = parts[1:] @ (abs(factor.means) + factor.norms)
    parts = convert(factor.basis.design.layout, abs(factor.tables[HIGH]), parts[None])[0]
    free: Mask = abs(factor.to_weights(null[None])[0]) > _NEGLIGIBLE * parts
    return free


def rank_warning(factor: Factor, dependent: Mask) -> FitWarning:
    """The warning of a fit with no penalty about its `undetermined` weights."""
    unknown = np.flatnonzero(dependent[1:])
    message = (
        f"The data do not determine the weights of {listed(factor.basis.design.names, unknown)}: "
        "each is constant or a combination of other terms, so other weights fit equally well. "
        "Remove a term, lower `degree`, add rows, or fit ridge."
    )
    return {"code": "rank_deficient", "message": message}
