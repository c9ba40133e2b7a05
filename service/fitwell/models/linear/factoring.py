"""From rows to factors.

The Gram matrices of all the series are factored by Cholesky's method, which takes one pass over
the rows. That flags the series for which it is not enough. Each of those goes on alone: in other
units, or by Householder reflections, which square nothing. So does a design with more terms than
rows, whose rows are short already.
"""

import math
from dataclasses import replace
from operator import add
from typing import Any

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Data
from fitwell.errors import DegenerateData
from fitwell.models.linear.design import Bases, Basis, Design
from fitwell.models.linear.design.basis import (
    knots_at_zero,
    merge_surveys,
    move_knots,
    place_knots,
    survey_series,
)
from fitwell.models.linear.design.evaluation import PLACES
from fitwell.models.linear.design.layout import LAYOUT, Layout, unpack
from fitwell.models.linear.factor import (
    FIGURES,
    FIGURES_OUT,
    MEAN,
    NOISE,
    NORM,
    SAFE_INFLATION,
    TOTAL,
    Factor,
    Factors,
    describe_terms,
    fill_noise,
)
from fitwell.models.linear.passes import Mask, Readable, Series, gather, in_pieces, multiply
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
from fitwell.numerics.qr import make_reflector, rank_detecting_qr, reflect
from fitwell.numerics.simd import LANES, prefetch
from fitwell.numerics.triangular import cholesky, invert_triangle
from fitwell.numerics.vectors import EPSILON, dot, matrix, norm, set_multiple, vector
from fitwell.runtime.deadline import checkpoint
from fitwell.runtime.threads import spans

# Numbers that a kernel may update between checkpoints: a few milliseconds.
STEP_CELLS = 2**23

# QR fills in the zeros of categories, so past this many products it would be most of the work,
_COSTLY_QR = 10**10
# and a rare first level is enough to ask for it. The standard errors may then keep only 8 digits.
_BEARABLE_INFLATION = 3e7
# Terms that leave less than this share of the constant may span it.
_NEARLY_SPANNED = 1e-6


def choose_bases(series: Series) -> Bases:
    """A basis that suits each series. That of a polynomial costs a pass, and a plane's does not."""
    design, count = series.design, len(series.edges) - 1
    variables = len(design.features.names) + len(design.derived)
    knots, units = np.zeros((count, 2, len(design.layout.first))), np.empty((count, variables))
    if design.layout.nested:
        width = (design.top_power + 1) * variables
        surveys = series.reduce(survey_series, (design,), merge_surveys, width)
        place_knots(surveys, design.packed_layout, knots, units)
    else:
        knots[:, 1] = units[:] = 1.0
    return Bases(design, knots, units)


def factor_series(series: Series, bases: Bases) -> tuple[Factors, bool]:
    """The Gram and Cholesky stages. It also tells whether any series is flagged."""
    design = series.design
    width, cells = design.cells + 2, (design.count + 2) ** 2
    grams = series.reduce(grams_of, (bases, design.intercept), merge_grams, width, cells)
    return by_cholesky(bases, grams, series.edges, recentre=True)


def by_cholesky(
    bases: Bases, grams: Grams, edges: Indices, *, recentre: bool
) -> tuple[Factors, bool]:
    """The factors, and whether any is flagged. `recentre` moves a plane's nodes to the means."""
    design, count = bases.design, len(edges) - 1
    layout, terms = design.layout, design.count
    costly = not layout.dense and count == 1 and edges.item(1) * layout.size**2 > _COSTLY_QR
    figures, pivots = np.zeros(count, FIGURES), np.zeros((count, terms), np.int64)
    columns, sizes = np.zeros((count, terms + 1, terms)), np.zeros((count, 4, terms + 1))
    solved = columns, sizes, pivots, np.zeros((count, terms + 1, terms + 1))
    options = design.intercept, recentre, _BEARABLE_INFLATION if costly else SAFE_INFLATION
    summary = grams.matrix, grams.origin.copy(), grams.extent
    arguments = design.packed_layout, edges, *options, *summary, bases.knots, figures, *solved
    flagged = _cholesky_each(*arguments)
    described = describe_terms(bases, grams.extent, columns, sizes)
    return Factors(bases, figures, grams.extent, *solved, *described), flagged


def flagged_series(factors: Factors) -> Mask:
    figures = factors.figures
    flagged: Mask = figures["extreme_units"] | figures["ill_conditioned"] | figures["irregular"]
    return flagged


def finish_factor(rows: Readable, factors: Factors, series: int, *, rescale: bool = True) -> Factor:
    """The factor of one series, going on from its Cholesky stage. `rescale` allows other units."""
    figures, extent = factors.figures[series], factors.extent[series]
    if rescale and figures["extreme_units"]:
        return _factor_in(rows, factors.bases.at(series).in_units_of(extent))
    if not figures["ill_conditioned"]:
        return factors.at(series)
    basis = factors.bases.at(series)
    design = basis.design
    if design.count > design.cells and isinstance(rows, Data):
        what = "rows × terms, where each level counts because some terms are nearly dependent"
        design.limits.require("max_cells", rows.n * design.count, what, design.pointer)
    means = np.append(0.0, factors.sizes[series, MEAN])
    return from_stack(rows.n, basis, Stack(triangle_of(rows, basis, means), means, extent))


def factor_rows(rows: Readable, design: Design) -> Factor:
    """The factor of one series, by whichever steps it needs."""
    series = Series.of(design, rows)
    bases = choose_bases(series)
    if is_wide_design(design, rows.n):
        return _factor_wide(gather(rows), bases.at(0), rescale=True)
    return finish_factor(rows, factor_series(series, bases)[0], 0)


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


def about_mean(rows: Readable, factor: Factor) -> Factor:
    """The factor with an intercept, if the terms span a constant anyway. Or else this one."""
    is_ranked = len(factor.functions) > 0
    if factor.basis.centred or (
        is_ranked
        and not may_span_constant(
            factor.functions, factor.sizes, factor.weight, factor.relative_error
        )
    ):
        return factor
    centred = _factor_in(rows, _basis_like(factor.basis, rows, centred=True))
    rank = ranked(centred).rank if is_ranked else centred.rank
    return centred if rank < factor.rank else factor


@kernel(MATRIX, MATRIX, FLOAT, FLOAT, allocates=False)
def may_span_constant(functions: Array, sizes: Array, weight: float, relative_error: float) -> bool:
    """By the constant's projection on them, which is too coarse to say that they do."""
    projected = 0.0
    for function in functions:
        projected += dot(function[1:], sizes[TOTAL]) ** 2
    return projected > weight * (1.0 - _NEARLY_SPANNED - 16.0 * relative_error)


def _basis_like(whole: Basis, rows: Readable, centred: bool) -> Basis:
    """A basis in the same units for these rows, which that of the whole may not suit."""
    design = whole.design.with_intercept(centred)
    if design.mixes_terms:
        knots = choose_bases(Series.of(design, rows)).knots[0]
    else:
        knots = knots_at_zero(design.layout, whole.units)
    return Basis(design, knots, whole.units, whole.y_unit, whole.root_unit)


def _factor_in(rows: Readable, basis: Basis) -> Factor:
    """The factor in the units of this basis, whose nodes it may move."""
    if is_wide_design(basis.design, rows.n):
        return _factor_wide(gather(rows), basis, rescale=False)
    factors, _ = factor_series(Series.of(basis.design, rows), Bases.of(basis))
    return finish_factor(rows, factors, 0, rescale=False)


def _factor_wide(data: Data, basis: Basis, *, rescale: bool) -> Factor:
    stack = centred_rows(data, basis)
    if rescale and needs_units(stack.extent):
        basis = basis.in_units_of(stack.extent)
        stack = centred_rows(data, basis)
    move_knots(basis.design.layout, basis.knots, stack.origin)
    return from_stack(data.n, basis, stack)


@kernel(
    INTS,
    INTS,
    BOOL,
    BOOL,
    FLOAT,
    MATRICES,
    MATRIX_OUT,
    MATRICES,
    MATRICES_OUT,
    FIGURES_OUT,
    MATRICES_OUT,
    MATRICES_OUT,
    PLACES,
    MATRICES_OUT,
    allocates=False,
)
def _cholesky_each(
    packed: Indices,
    edges: Indices,
    centred: bool,
    recentre: bool,
    most_inflation: float,
    grams: Array,
    origins: Array,
    extents: Array,
    knots: Array,
    figures: Any,
    columns: Array,
    sizes: Array,
    pivots: Indices,
    functions: Array,
) -> bool:
    layout, flagged = unpack(packed), False
    for s in range(len(grams)):
        own, weight = figures[s], grams[s, 0, 0]
        if recentre:
            move_knots(layout, knots[s], origins[s])
        cancelled = _measure_columns(grams[s], origins[s], centred, sizes[s])
        fill_noise(sizes[s], weight, layout, knots[s])
        rank, sound = _cholesky(grams[s], centred, sizes[s], columns[s], pivots[s])
        kept, y = pivots[s, :rank], columns[s, -1]
        inflation = orthonormal_functions(columns[s], kept, sizes[s], weight, centred, functions[s])
        own.n, own.rank, own.weight = edges[s + 1] - edges[s], rank, weight
        own.inflation = inflation * cancelled if sound else math.inf
        own.relative_error = EPSILON * own.inflation
        own.least_rss = max(0.0, sizes[s, NORM, -1] ** 2 - dot(y, y))
        own.extreme_units = needs_units(extents[s])
        own.ill_conditioned = not own.inflation <= most_inflation
        own.irregular = rank < len(y) or (
            not centred and may_span_constant(functions[s], sizes[s], weight, own.relative_error)
        )
        flagged = flagged or own.extreme_units or own.ill_conditioned or own.irregular
    return flagged


@subroutine()
def _measure_columns(gram: Array, origin: Array, centred: bool, sizes: Array) -> float:
    """Fill in each column's MEAN, NORM and TOTAL. Returns the greatest factor by which centring
    shrinks a sum of squares, since that costs digits too."""
    cancelled = 1.0
    for t in range(len(gram) - 1):
        total, square = gram[t + 1, 0], gram[t + 1, t + 1]
        offset = total / gram[0, 0] if centred else 0.0
        sizes[MEAN, t], sizes[TOTAL, t] = origin[t + 1] + offset, 0.0 if centred else total
        sizes[NORM, t] = math.sqrt(max(0.0, square - offset * total))
        if square > 0.0:
            cancelled = max(cancelled, square / sizes[NORM, t] ** 2)
    return cancelled


@kernel(MATRIX, BOOL, MATRIX_OUT, MATRIX_OUT, INTS_OUT)
def _cholesky(
    gram: Array, centred: bool, sizes: Array, columns: Array, pivots: Indices
) -> tuple[int, bool]:
    """Factor the centred columns that are not constant, and y. Returns how many those are, and
    whether they are surely independent."""
    terms, rank = len(pivots), 0
    for t in range(terms):
        if sizes[NORM, t] > sizes[NOISE, t]:
            pivots[rank], rank = t, rank + 1
        else:
            sizes[NORM, t] = 0.0
    triangle = matrix(rank + 1, rank + 1)
    for j in range(rank + 1):
        row = gram[(pivots[j] if j < rank else terms) + 1]
        offset = row[0] / gram[0, 0] if centred else 0.0
        for i in range(min(j + 1, rank)):
            triangle[j, i] = row[pivots[i] + 1] - offset * gram[pivots[i] + 1, 0]
    # y is doubled on the diagonal, so that an exact fit does not stop the factorisation.
    triangle[rank, rank] = 2.0 * sizes[NORM, terms] ** 2 + 1e-300
    sound = cholesky(triangle)
    for j in range(rank):
        set_multiple(columns[pivots[j], :rank], 1.0, triangle[j])
        sound = sound and triangle[j, j] > sizes[NOISE, pivots[j]]
    set_multiple(columns[terms, :rank], 1.0, triangle[rank])
    return rank, sound


@kernel(MATRIX, INTS, MATRIX, FLOAT, BOOL, MATRIX_OUT)
def orthonormal_functions(
    columns: Array, pivots: Indices, sizes: Array, weight: float, centred: bool, functions: Array
) -> float:
    """Fill in `Factor.functions` from the inverse of R. Returns the variance inflation."""
    rank = len(pivots)
    inverse, norms = matrix(rank, rank), vector(rank)
    for j in range(rank):
        set_multiple(inverse[j], 1.0, columns[pivots[j]])
        norms[j] = sizes[NORM, pivots[j]]
    inflation = invert_triangle(inverse, norms)
    functions[0, 0] = 1.0 / math.sqrt(weight) if centred else 0.0
    for j in range(rank):
        for i in range(j + 1):
            functions[j + 1, pivots[i] + 1] = inverse[j, i]
        functions[j + 1, 0] = -dot(functions[j + 1, 1:], sizes[MEAN])
    return max(inflation, 1.0)


def from_stack(n: int, basis: Basis, summary: Stack, *, triangular: bool = True) -> Factor:
    """It takes over the stack's memory. A wide one is only centred: its rows are short already.
    So is any that need not be `triangular`, as for a lasso."""
    stack, origin, extent = summary
    roots, layout = stack[0].copy(), basis.design.layout
    columns, sizes, weight = _centre_stack(stack, origin, layout, basis.knots, basis.centred)
    if (triangular and columns.shape[1] >= basis.design.count) or basis.design.mixes_terms:
        return triangulated(basis, n, weight, extent, columns, sizes)
    factor = Factor.of(basis, n, weight, extent, columns, sizes, "normal-equation")
    factor.roots = roots
    return factor


def triangulated(
    basis: Basis, n: int, weight: float, extent: Array, columns: Array, sizes: Array
) -> Factor:
    """From centred columns, which are destroyed."""
    count = len(columns) - 1
    pivots, rank = np.empty(count, np.int64), 0
    for span in spans(count, 1 + STEP_CELLS // (columns.size + 1)):
        checkpoint()
        rank = rank_detecting_qr(
            columns, sizes[NORM], sizes[NOISE], pivots, rank, span.start, span.stop
        )
    rest, pivots = columns[-1, rank:], pivots[:rank]
    columns = np.ascontiguousarray(columns[:, :rank])
    functions = np.zeros((rank + 1, count + 1))
    inflation = orthonormal_functions(columns, pivots, sizes, weight, basis.centred, functions)
    found = "qr", pivots, functions, inflation, float(rest @ rest)
    return Factor.of(basis, n, weight, extent, columns, sizes, *found)


@kernel(MATRIX_OUT, VECTOR, LAYOUT, MATRIX, BOOL)
def _centre_stack(
    stack: Array, origin: Array, layout: Layout, knots: Array, centred: bool
) -> tuple[Array, Array, float]:
    """Project out the constant: columns (in the memory of `stack`), sizes and total weight."""
    terms, rows = len(stack) - 2, stack.shape[1]
    constant, reflector, sizes = stack[0].copy(), stack[0].copy(), matrix(4, terms + 1)
    beta, pivot = make_reflector(reflector)
    first = 1 if centred else 0
    columns = stack.reshape(-1)[: (terms + 1) * (rows - first)].reshape(terms + 1, rows - first)
    for t in range(terms + 1):
        values = stack[t + 1]
        for ahead in range(0, rows, LANES):
            prefetch(values, rows + ahead)
        if centred:
            reflect(values, beta, reflector)
            sizes[MEAN, t] = origin[t + 1] + values[0] / pivot
        else:
            sizes[TOTAL, t] = dot(values, constant)
        set_multiple(columns[t], 1.0, values[first:])
        sizes[NORM, t] = norm(columns[t])
    fill_noise(sizes, pivot * pivot, layout, knots)
    for t in range(terms):
        if not sizes[NORM, t] > sizes[NOISE, t]:
            sizes[NORM, t] = 0.0
            set_multiple(columns[t], 0.0, columns[t])
    return columns, sizes, pivot * pivot


def ranked(factor: Factor) -> Factor:
    """A factor with independent rows, and their `functions`."""
    if len(factor.functions):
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
        columns, sizes = factor.columns.copy(), factor.sizes
        return triangulated(factor.basis, factor.n, factor.weight, factor.extent, columns, sizes)
    inverse = multiply(inverse.T, inverse)
    functions = np.zeros((factor.rank + 1, factor.count + 1))
    slopes = multiply(inverse, factor.columns[:-1].T, functions[1:, 1:])
    checkpoint()
    slopes /= scales * scales
    functions[1:, 0] = -(slopes @ factor.means)
    functions[0, 0] = factor.basis.centred / math.sqrt(factor.weight)
    return replace(factor, functions=functions, inflation=max(inflation, 1.0))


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
