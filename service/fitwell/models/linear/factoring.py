"""From rows to factors.

The Gram matrices of all the series are factored by Cholesky's method, which takes one pass over
the rows. That flags the series for which it is not enough. Each of those goes on alone: in other
units, or by Householder reflections, which square nothing. So does a design with more terms than
rows, whose rows are short already.
"""

import math
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any

import numpy as np
from numba import types

from fitwell.arrays import Array, Indices
from fitwell.data import Data
from fitwell.errors import DegenerateData
from fitwell.models.linear.design import Basis, Design
from fitwell.models.linear.design.basis import (
    merge_surveys,
    move_nodes,
    nodes_at_zero,
    place_nodes,
    survey_series,
)
from fitwell.models.linear.design.layout import HIGH, LAYOUT, Layout, convert_into
from fitwell.models.linear.factor import SAFE_INFLATION, Factor, Factors, describe_terms, fill_noise
from fitwell.models.linear.passes import Mask, Readable, Series, gather, in_pieces, multiply
from fitwell.models.linear.state import (
    MEAN,
    NOISE,
    NORM,
    STATES,
    TOTAL,
    basis_in,
    formats_of,
    records_of,
    state_with,
)
from fitwell.models.linear.summaries import (
    Grams,
    Stack,
    centred_rows,
    grams_of,
    merge_grams,
    needs_units,
    triangle_of,
)
from fitwell.numerics.jit import (
    BOOL,
    FLOAT,
    INTS,
    INTS_OUT,
    MATRICES,
    MATRICES_OUT,
    MATRIX,
    MATRIX_OUT,
    VECTOR,
    kernel,
    subroutine,
)
from fitwell.numerics.matrices import (
    cholesky,
    invert_triangle,
    make_reflector,
    rank_detecting_qr,
    reflect,
)
from fitwell.numerics.simd import LANES, prefetch
from fitwell.numerics.tables import Table
from fitwell.numerics.vectors import EPSILON, dot, matrix, norm, set_multiple, vector
from fitwell.runtime.budget import checkpoint
from fitwell.runtime.threads import spans

# Numbers that a kernel may update between checkpoints: a few milliseconds.
STEP_CELLS = 2**23

# QR fills in the zeros of categories, so past this many products it would be most of the work,
_COSTLY_QR = 10**10
# and a rare first level is enough to ask for it. The standard errors may then keep only 8 digits.
_BEARABLE_INFLATION = 3e7
# Terms that leave less than this share of the constant may span it.
_NEARLY_SPANNED = 1e-6
_NO_SURVEYS = np.empty((0, 0, 0))


def choose_bases(series: Series) -> Table:
    """New states, each with a basis that suits its series. That of a polynomial costs a pass."""
    design, surveys = series.design, _NO_SURVEYS
    states = formats_of(design)[0].zeros(len(series.edges) - 1)
    if design.layout.nested:
        width = (design.top_power + 1) * (len(design.features.names) + len(design.derived))
        surveys = series.reduce(partial(survey_series, design), merge_surveys, width)
    _place_each(surveys, design.layout.record, states)
    return states


def factor_series(series: Series, states: Table) -> tuple[Factors, bool]:
    """The Gram and Cholesky stages. It also tells whether any series is flagged."""
    design, layout = series.design, series.design.layout
    work = partial(grams_of, layout, states, layout.centred)
    grams = series.reduce(work, merge_grams, design.cells + 2, (layout.size + 1) ** 2)
    return by_cholesky(design, states, grams, series.edges, True)


def by_cholesky(
    design: Design, states: Table, grams: Grams, edges: Indices, recentre: bool
) -> tuple[Factors, bool]:
    """The factors, and whether any is flagged. `recentre` moves a plane's nodes to the means."""
    layout, shape = design.layout, (len(edges) - 1, design.layout.size, design.layout.size)
    columns = np.zeros((*shape[:2], design.count))
    term_columns = np.zeros(columns.shape) if layout.mixed else columns
    matrices = columns, term_columns, np.zeros(shape), np.zeros(shape)
    flagged = _cholesky_each(layout.record, states, edges, recentre, grams[:], matrices)
    return Factors(design, states, *matrices), flagged


def flagged_series(factors: Factors) -> Mask:
    states = factors.records
    flagged: Mask = states["extreme_units"] | states["ill_conditioned"] | states["irregular"]
    return flagged


def finish_factor(rows: Readable, factors: Factors, series: int, *, rescale: bool = True) -> Factor:
    """The factor of one series, going on from its Cholesky stage. `rescale` allows other units."""
    design, state = factors.design, factors.records[series]
    if rescale and state["extreme_units"]:
        return _factor_in(rows, basis_in(design, state).in_units_of(state["ranges"]))
    if not state["ill_conditioned"]:
        return factors.at(series)
    if design.count > design.cells and isinstance(rows, Data):
        what = "rows × terms, where each level counts because some terms are nearly dependent"
        design.limits.require("max_cells", rows.n * design.count, what, design.pointer)
    basis, means = basis_in(design, state), np.append(0.0, state["column_stats"][MEAN])
    return from_stack(rows.n, basis, Stack(triangle_of(rows, basis, means), means, state["ranges"]))


def factor_rows(rows: Readable, design: Design) -> Factor:
    """The factor of one series, by whichever steps it needs."""
    series = Series.of(design, rows)
    states = choose_bases(series)
    if is_wide_design(design, rows.n):
        return _factor_wide(
            gather(rows), basis_in(design, records_of(design, states)[0]), rescale=True
        )
    return finish_factor(rows, factor_series(series, states)[0], 0)


def is_wide_design(design: Design, rows: Any) -> Any:
    """Whether so many rows are fewer than the columns of their Gram matrix would be."""
    return rows < design.count + 2


def factor_part(rows: Readable, whole: Basis) -> Factor:
    """The factor of some of a fit's rows, in the units of the whole."""
    factor = _factor_in(rows, _basis_like(whole, rows, whole.centred))
    if not factor.weight > 0.0:
        raise DegenerateData(
            "Nearly all the weight is on rows that are held out together, so the others cannot "
            "be fitted. Even out the weights, or fit without cross-validation.",
            "/sample_weight",
        )
    return factor


def with_spanned_constant(rows: Readable, factor: Factor) -> Factor | None:
    """The factor with an intercept, if this one has none but its terms span a constant anyway."""
    is_ranked = len(factor.orthonormal) > 0
    known = factor.orthonormal, factor.column_stats, factor.weight, factor.relative_error
    if factor.basis.centred or (is_ranked and not may_span_constant(*known)):
        return None
    centred = _factor_in(rows, _basis_like(factor.basis, rows, centred=True))
    rank = ranked(centred).rank if is_ranked else centred.rank
    return centred if rank < factor.rank else None


@kernel(MATRIX, MATRIX, FLOAT, FLOAT, allocates=False)
def may_span_constant(functions: Array, stats: Array, weight: float, relative_error: float) -> bool:
    """Whether a constant lies close to the span of the functions. That is too coarse a test to say
    that it lies in it."""
    projected = 0.0
    for function in functions:
        projected += dot(function[1:], stats[TOTAL]) ** 2
    return projected > weight * (1.0 - _NEARLY_SPANNED - 16.0 * relative_error)


def _basis_like(whole: Basis, rows: Readable, centred: bool) -> Basis:
    """A basis in the same units for these rows, which that of the whole may not suit."""
    design = whole.design.with_intercept(centred)
    if design.layout.mixed:
        nodes = records_of(design, choose_bases(Series.of(design, rows)))["nodes"][0]
    else:
        nodes = nodes_at_zero(design.layout, whole.units)
    return Basis(design, nodes, whole.units, whole.y_unit, whole.root_unit)


def _factor_in(rows: Readable, basis: Basis) -> Factor:
    """The factor in the units of this basis, whose nodes it may move."""
    if is_wide_design(basis.design, rows.n):
        return _factor_wide(gather(rows), basis, rescale=False)
    factors, _ = factor_series(Series.of(basis.design, rows), state_with(basis))
    return finish_factor(rows, factors, 0, rescale=False)


def _factor_wide(data: Data, basis: Basis, *, rescale: bool) -> Factor:
    stack = centred_rows(data, basis)
    if rescale and needs_units(stack.ranges):
        basis = basis.in_units_of(stack.ranges)
        stack = centred_rows(data, basis)
    move_nodes(basis.design.layout.record, basis.nodes, stack.origin)
    return from_stack(data.n, basis, stack)


@kernel(MATRICES, LAYOUT, STATES, allocates=False)
def _place_each(surveys: Array, layout: Layout, states: Table) -> None:
    for s in range(len(states)):
        state = states[s]
        state.y_unit = state.root_unit = state.units[:] = state.nodes[1, :] = 1.0
        if layout.nested:
            place_nodes(surveys[s], layout, state.nodes, state.units)


_GRAMS = types.Tuple([MATRICES, MATRIX_OUT, MATRICES])


@kernel(LAYOUT, STATES, INTS, BOOL, _GRAMS, types.UniTuple(MATRICES_OUT, 4), allocates=False)
def _cholesky_each(
    layout: Layout, states: Table, edges: Indices, recentre: bool, summary: Any, matrices: Any
) -> bool:
    """From the members of `Grams`, fill in the states and the `matrices` of `Factors`."""
    (grams, origins, all_ranges), flagged = summary, False
    columns, term_columns, functions, orthonormal_weights = matrices
    for s in range(len(states)):
        state, y = states[s], columns[s, -1]
        state.n, state.weight, stats = (edges[s + 1] - edges[s], grams[s, 0, 0], state.column_stats)
        for row in range(2):
            set_multiple(state.ranges[row], 1.0, all_ranges[s, row])
        if recentre:
            move_nodes(layout, state.nodes, origins[s])
        cancelled = _measure_columns(grams[s], origins[s], layout.centred, stats)
        fill_noise(stats, state.weight, layout, state.nodes)
        rank, sound = _cholesky(grams[s], layout.centred, stats, columns[s], state.pivots)
        inflation = orthonormal_functions(
            columns[s], state.pivots[:rank], stats, state.weight, layout.centred, functions[s]
        )
        state.factor_rank, state.inflation = rank, inflation * cancelled if sound else math.inf
        state.relative_error = EPSILON * state.inflation
        state.least_rss = max(0.0, stats[NORM, -1] ** 2 - dot(y, y))
        describe_terms(layout, state, columns[s], term_columns[s])
        convert_into(layout, state.tables[HIGH], functions[s], orthonormal_weights[s])

        costly = not layout.dense and state.n * layout.size**2 > _COSTLY_QR
        state.ill_conditioned = not state.inflation <= (
            _BEARABLE_INFLATION if costly else SAFE_INFLATION
        )
        state.extreme_units, state.irregular = needs_units(all_ranges[s]), rank < len(y)
        if not layout.centred:
            state.irregular |= may_span_constant(
                functions[s], stats, state.weight, state.relative_error
            )
        flagged |= state.extreme_units or state.ill_conditioned or state.irregular
    return flagged


@subroutine()
def _measure_columns(gram: Array, origin: Array, centred: bool, stats: Array) -> float:
    """Fill in each column's MEAN, NORM and TOTAL. Returns the greatest factor by which centring
    shrinks a sum of squares, since that costs digits too."""
    cancelled = 1.0
    for t in range(len(gram) - 1):
        total, square = gram[t + 1, 0], gram[t + 1, t + 1]
        offset = total / gram[0, 0] if centred else 0.0
        stats[MEAN, t], stats[TOTAL, t] = (origin[t + 1] + offset, 0.0 if centred else total)
        stats[NORM, t] = math.sqrt(max(0.0, square - offset * total))
        if square > 0.0:
            cancelled = max(cancelled, square / stats[NORM, t] ** 2)
    return cancelled


@kernel(MATRIX, BOOL, MATRIX_OUT, MATRIX_OUT, INTS_OUT)
def _cholesky(
    gram: Array, centred: bool, stats: Array, columns: Array, pivots: Indices
) -> tuple[int, bool]:
    """Factor the centred columns that are not constant, and y. Returns how many those are, and
    whether they are surely independent."""
    terms, rank = len(pivots), 0
    for t in range(terms):
        if stats[NORM, t] > stats[NOISE, t]:
            pivots[rank], rank = t, rank + 1
        else:
            stats[NORM, t] = 0.0
    triangle = matrix(rank + 1, rank + 1)
    for j in range(rank + 1):
        row = gram[(pivots[j] if j < rank else terms) + 1]
        offset = row[0] / gram[0, 0] if centred else 0.0
        for i in range(min(j + 1, rank)):
            triangle[j, i] = row[pivots[i] + 1] - offset * gram[pivots[i] + 1, 0]
    # y is doubled on the diagonal, so that an exact fit does not stop the factorisation.
    triangle[rank, rank] = 2.0 * stats[NORM, terms] ** 2 + 1e-300
    sound = cholesky(triangle)
    for j in range(rank):
        set_multiple(columns[pivots[j], :rank], 1.0, triangle[j])
        sound = sound and triangle[j, j] > stats[NOISE, pivots[j]]
    set_multiple(columns[terms, :rank], 1.0, triangle[rank])
    return rank, sound


@kernel(MATRIX, INTS, MATRIX, FLOAT, BOOL, MATRIX_OUT)
def orthonormal_functions(
    columns: Array, pivots: Indices, stats: Array, weight: float, centred: bool, functions: Array
) -> float:
    """Fill in `Factor.orthonormal` from the inverse of R. Returns the variance inflation."""
    rank = len(pivots)
    inverse, norms = matrix(rank, rank), vector(rank)
    for j in range(rank):
        set_multiple(inverse[j], 1.0, columns[pivots[j]])
        norms[j] = stats[NORM, pivots[j]]
    inflation = invert_triangle(inverse, norms)
    functions[0, 0] = 1.0 / math.sqrt(weight) if centred else 0.0
    for j in range(rank):
        for i in range(j + 1):
            functions[j + 1, pivots[i] + 1] = inverse[j, i]
        functions[j + 1, 0] = -dot(functions[j + 1, 1:], stats[MEAN])
    return max(inflation, 1.0)


def from_stack(n: int, basis: Basis, summary: Stack, *, triangular: bool = True) -> Factor:
    """Make a factor in the memory of a stack.

    A wide one is only centred, since its rows are short already. So is any that need not be
    `triangular`, as for a lasso.
    """
    stack, origin, ranges = summary
    roots = stack[0].copy()
    columns, stats, weight = _centre_stack(stack, origin, basis.design.layout.record, basis.nodes)
    if (triangular and columns.shape[1] >= basis.design.count) or basis.design.layout.mixed:
        return triangulated(basis, n, weight, ranges, columns, stats)
    factor = Factor.of(basis, n, weight, ranges, columns, stats)
    factor.roots = roots
    return factor


def triangulated(
    basis: Basis, n: int, weight: float, ranges: Array, columns: Array, stats: Array
) -> Factor:
    """Make a factor by a QR factorisation that detects the rank. It destroys the centred
    columns."""
    count = len(columns) - 1
    pivots, rank = np.empty(count, np.int64), 0
    for span in spans(count, 1 + STEP_CELLS // (columns.size + 1)):
        checkpoint()
        rank = rank_detecting_qr(
            columns, stats[NORM], stats[NOISE], pivots, rank, span.start, span.stop
        )
    rest, pivots = columns[-1, rank:], pivots[:rank]
    columns = np.ascontiguousarray(columns[:, :rank])
    factor = Factor.of(basis, n, weight, ranges, columns, stats)
    functions = np.zeros((rank + 1, count + 1))
    factor.inflation = orthonormal_functions(
        columns, pivots, stats, weight, basis.centred, functions
    )
    factor.route, factor.pivots, factor.orthonormal = "qr", pivots, functions
    factor.least_rss = float(rest @ rest)
    return factor


@kernel(MATRIX_OUT, VECTOR, LAYOUT, MATRIX)
def _centre_stack(
    stack: Array, origin: Array, layout: Layout, nodes: Array
) -> tuple[Array, Array, float]:
    """Project out the constant. Returns the columns, which take the memory of `stack`, their
    statistics and the total weight."""
    terms, rows = len(stack) - 2, stack.shape[1]
    constant, reflector, stats = stack[0].copy(), stack[0].copy(), matrix(4, terms + 1)
    beta, pivot = make_reflector(reflector)
    first = 1 if layout.centred else 0
    columns = stack.reshape(-1)[: (terms + 1) * (rows - first)].reshape(terms + 1, rows - first)
    for t in range(terms + 1):
        values = stack[t + 1]
        for ahead in range(0, rows, LANES):
            prefetch(values, rows + ahead)
        if layout.centred:
            reflect(values, beta, reflector)
            stats[MEAN, t] = origin[t + 1] + values[0] / pivot
        else:
            stats[TOTAL, t] = dot(values, constant)
        set_multiple(columns[t], 1.0, values[first:])
        stats[NORM, t] = norm(columns[t])
    fill_noise(stats, pivot * pivot, layout, nodes)
    for t in range(terms):
        if not stats[NORM, t] > stats[NOISE, t]:
            stats[NORM, t] = 0.0
            set_multiple(columns[t], 0.0, columns[t])
    return columns, stats, pivot * pivot


def ranked(factor: Factor) -> Factor:
    """The same factor with independent rows, and with their orthonormal functions."""
    if len(factor.orthonormal):
        return factor
    norms = factor.norms
    scales = np.where(norms > 0.0, norms, 1.0)
    gram = row_gram(factor.columns, scales)
    try:
        inverse = np.asarray(np.linalg.cholesky(gram), np.float64)
        checkpoint()
        largest = math.sqrt(gram.diagonal().max(initial=0.0))
        inflation = invert_triangle(inverse, np.full(len(gram), largest))
    except np.linalg.LinAlgError:
        inflation = math.inf
    if not inflation <= SAFE_INFLATION:
        columns, stats = factor.columns.copy(), factor.column_stats
        return triangulated(factor.basis, factor.n, factor.weight, factor.ranges, columns, stats)
    inverse = multiply(inverse.T, inverse)
    functions = np.zeros((factor.rank + 1, factor.count + 1))
    slopes = multiply(inverse, factor.columns[:-1].T, functions[1:, 1:])
    checkpoint()
    slopes /= scales * scales
    functions[1:, 0] = -(slopes @ factor.means)
    functions[0, 0] = factor.basis.centred / math.sqrt(factor.weight)
    return replace(factor, orthonormal=functions, inflation=max(inflation, 1.0))


def row_gram(columns: Array, scales: Array) -> Array:
    """ZZᵀ, where Z has each term's column divided by its scale."""

    def product(span: slice) -> Array:
        scaled = columns[span] if unscaled else columns[span] / scales[span, None]
        return scaled.T @ scaled

    cells, unscaled = (columns.shape[1] + 1) ** 2, (scales == 1.0).all()
    # An even number of equal pieces, so that no thread is left with the last one.
    pairs = math.ceil(len(scales) / max(3072, 2 * STEP_CELLS // cells))
    small = len(scales) * cells <= STEP_CELLS
    return in_pieces(
        len(scales), -(-len(scales) // (1 if small else 2 * pairs)), product, add, cells
    )
