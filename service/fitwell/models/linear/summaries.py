"""The two summaries of rows that merge: a Gram matrix, and a stack.

Their columns are the constant, the other basis functions and y, each less its `origin` and times
the square root of the row's weight. A Gram matrix has the entries [i, j ≤ i]. A stack holds the
rows themselves while they are fewer than the columns, and otherwise the triangle of their QR
factorisation.

`ranges` holds the least (row 0) and greatest (row 1) of each variable, of y and of the weights. Row
0 ends with the sum of the logarithms of the weights.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Data
from fitwell.models.linear.design import Basis
from fitwell.models.linear.design.evaluation import (
    BLOCK,
    PLACES,
    expand,
    new_places,
    scatter,
    transpose,
)
from fitwell.models.linear.design.layout import LAYOUT, NONE, Layout
from fitwell.models.linear.passes import ARRAYS, Arrays, Readable, arrays_of, over_rows
from fitwell.models.linear.state import STATE, STATES, State, state_with
from fitwell.numerics.jit import (
    BOOL,
    FLOAT,
    INT,
    INTS,
    MATRICES_OUT,
    MATRIX,
    MATRIX_OUT,
    REORDER,
    VECTOR,
    VECTOR_OUT,
    kernel,
    subroutine,
)
from fitwell.numerics.matrices import add_gram, update_qr
from fitwell.numerics.simd import LANES, greater
from fitwell.numerics.tables import Table
from fitwell.numerics.vectors import add_multiple, dot, extent, matrix, set_multiple, vector

# A Gram matrix gives an RSS by subtraction, which keeps 10 digits down to this share of the parts.
SOUND_RSS = 1e-5


class Grams(NamedTuple):
    """The first axis of each array is the series."""

    matrix: Array
    origin: Array
    ranges: Array


class Stack(NamedTuple):
    """The stack of one series."""

    matrix: Array
    origin: Array
    ranges: Array


def grams_of(layout: Layout, states: Table, centred: bool, rows: Arrays) -> Grams:
    """The Gram matrix of each series, about its mean if `centred` and otherwise about zero."""
    count, size = len(states[0]), layout.size + 1
    grams = (
        np.zeros((count, size, size)),
        np.zeros((count, size)),
        np.empty((count, 2, rows[0].shape[1] + 3)),
    )
    _gram_each(rows, layout.record, states, centred, *grams)
    return Grams(*grams)


@np.errstate(all="ignore")
def merge_grams(a: Grams, b: Grams) -> Grams:
    """Join two parts of one series about the mean of both, so that no offset is squared (Chan,
    Golub and LeVeque, 1983)."""
    share = b.matrix.item(0) / (a.matrix.item(0) + b.matrix.item(0)) if b.matrix.item(0) else 0.0
    origin = b.origin if share == 1.0 else a.origin + share * (b.origin - a.origin)
    gram, other = a.matrix.copy(), b.matrix.copy()
    move_origin(gram[0], a.origin[0], origin[0])
    move_origin(other[0], b.origin[0], origin[0])
    gram += other
    ranges = np.maximum(a.ranges, b.ranges)
    ranges[0, 0] = np.minimum(a.ranges[0, 0], b.ranges[0, 0])
    ranges[0, 0, -1] = a.ranges[0, 0, -1] + b.ranges[0, 0, -1]
    return Grams(gram, origin, ranges)


def rss_from(grams: Grams, coefficients: Array) -> Array | None:
    """The RSS on one series of each row of coefficients. None if a fit is too close for a Gram
    matrix to tell."""
    gram, origin = grams.matrix[0], grams.origin[0]
    residuals = np.column_stack([coefficients, np.full(len(coefficients), -1.0)])
    residuals[:, 0] = residuals[:, 1:] @ origin[1:] + coefficients[:, 0]
    parts = (residuals * residuals) @ gram.diagonal()
    rss: Array = 2.0 * np.einsum("ij,ij->i", residuals @ gram, residuals) - parts
    return None if (rss < SOUND_RSS * parts).any() else rss


def centred_rows(data: Data, basis: Basis) -> Stack:
    """The stack of a wide design, which is its rows about their mean."""
    return _stack_of(basis, np.zeros(basis.design.count + 2), basis.centred, data)


def triangle_of(rows: Readable, basis: Basis, origin: Array) -> Array:
    size = len(origin)
    width = size + len(basis.design.derived)
    return over_rows(rows, partial(_stack, basis, origin), _merge_stacks, width, size * size // 2)


def _stack(basis: Basis, origin: Array, data: Data) -> Array:
    return _stack_of(basis, origin.copy(), False, data).matrix


def _stack_of(basis: Basis, origin: Array, follow: bool, data: Data) -> Stack:
    # NumPy allocates huge pages, which a large stack fills much faster than a kernel's own.
    size = len(origin)
    stack = np.zeros((size, size)) if data.n >= size else np.empty((size, data.n))
    rows, layout = arrays_of(basis.design, data), basis.design.layout.record
    return Stack(stack, origin, _stack_rows(rows, layout, state_with(basis), origin, follow, stack))


def _merge_stacks(a: Array, b: Array) -> Array:
    size = len(a)
    if a.shape[1] == size:
        triangle, rest = a.copy(), b.copy()
    else:
        triangle, rest = np.zeros((size, size)), np.hstack([a, b])
    update_qr(triangle, rest, rest.shape[1])
    return triangle


@subroutine()
def _widen(ranges: Array, column: int, values: Array) -> None:
    low, high = extent(values, 0, len(values), 1, ranges[0, column], ranges[1, column])
    ranges[0, column], ranges[1, column] = low, high


@subroutine()
def _clear(ranges: Array) -> None:
    """Make these the ranges of no rows."""
    for column in range(ranges.shape[1] - 1):
        ranges[0, column], ranges[1, column] = math.inf, -math.inf
    ranges[0, -1] = ranges[1, -1] = 0.0


@subroutine()
def _log_sum(weights: Array) -> float:
    """Σ log w, with one logarithm for as many weights as can be multiplied safely."""
    total, running = 0.0, 1.0
    for weight in weights:
        if 1e-300 < running * weight < 1e300:
            running *= weight
        else:
            total, running = total + math.log(running), weight
    return total + math.log(running)


@kernel(ARRAYS, INT, INT, LAYOUT, STATE, MATRIX_OUT, PLACES, MATRIX_OUT)
def _load(
    rows: Arrays,
    start: int,
    stop: int,
    layout: Layout,
    state: State,
    values: Array,
    places: Indices,
    ranges: Array,
) -> None:
    """Fill `values` with the roots of these rows' weights, their other blocks and y."""
    x = rows[0][start:stop]
    y = rows[1][start:stop]
    weights = rows[2][start:stop]
    nodes = state.nodes
    count, variables = x.shape
    raw = values[1:] if layout.plane else np.empty((variables, count))
    transpose(x, raw)
    for variable in range(variables):
        _widen(ranges, variable, raw[variable, :count])
    if layout.plane:
        values[0, :count] = 1.0
        for block in range(1, variables + 1):
            row, node, scale = values[block], nodes[0, block], nodes[1, block]
            for i in range(count if node != 0.0 or scale != 1.0 else 0):
                row[i] = (row[i] - node) * scale
    else:
        expand(raw, count, layout, nodes, values, places)
    _widen(ranges, variables, y)
    set_multiple(values[-1, :count], state.y_unit, y)
    if len(weights):
        _widen(ranges, variables + 1, weights)
        ranges[0, variables + 2] += _log_sum(weights)
        for i in range(count):
            values[0, i] = math.sqrt(weights[i]) * state.root_unit


@subroutine(fastmath=REORDER)
def _weighted_sum(values: Array, first: float, roots: Array) -> float:
    total = 0.0
    for i in range(len(roots)):
        total += roots[i] * roots[i] * (values[i] - first)
    return total


@kernel(MATRIX_OUT, INT, VECTOR_OUT, FLOAT, BOOL, INTS, allocates=False)
def _centre(
    columns: Array, count: int, origin: Array, earlier: float, follow: bool, category: Indices
) -> None:
    """Subtract the origin and weigh. With `follow`, first move it to the mean of all rows so far.

    `earlier` is the weight of the rows before these. The mean is taken about the first value, so
    that a constant column becomes exactly zero. A column that has a `category` keeps its zeros.
    """
    roots = columns[0, :count]
    weight = dot(roots, roots)
    for column in range(1, len(columns)):
        values = columns[column]
        if follow and weight > 0.0 and (column >= len(category) or category[column] == NONE):
            mean = values[0] + _weighted_sum(values, values[0], roots) / weight
            origin[column] += (mean - origin[column]) * (weight / (weight + earlier))
        centre = origin[column]
        for i in range(count):
            values[i] = (values[i] - centre) * roots[i]


@kernel(MATRIX_OUT, VECTOR, VECTOR)
def move_origin(gram: Array, old: Array, new: Array) -> None:
    shift, sums = vector(len(gram)), vector(len(gram))
    for i in range(len(gram)):
        shift[i], sums[i] = old[i] - new[i], gram[i, 0]
    for i in range(len(gram)):
        own, moved = shift[i], sums[i] + sums[0] * shift[i]
        for j in range(i + 1):
            gram[i, j] += own * sums[j] + moved * shift[j]


@subroutine()
def _has_levels(layout: Layout, block: int) -> bool:
    return block < len(layout.category) and layout.category[block] != NONE


@subroutine()
def _add_by_level(gram: Array, layout: Layout, values: Array, places: Indices, count: int) -> None:
    """The products in which a category has a part: one for each row and pair of blocks."""
    for a in range(len(values)):
        for b in range(a + 1):
            for i in range(count if _has_levels(layout, a) or _has_levels(layout, b) else 0):
                p, q = places[a, i], places[b, i]
                gram[np.uint64(max(p, q)), np.uint64(min(p, q))] += values[a, i] * values[b, i]


@kernel(ARRAYS, LAYOUT, STATES, BOOL, MATRICES_OUT, MATRIX_OUT, MATRICES_OUT)
def _gram_each(
    rows: Arrays,
    layout: Layout,
    states: Table,
    centred: bool,
    grams: Array,
    origins: Array,
    all_ranges: Array,
) -> None:
    """Fill in the members of `Grams`, a block of rows at a time."""
    blocks, width, edges = len(layout.first) + 1, min(len(rows[1]), BLOCK), rows[3]
    values, places = np.empty((blocks, width)), new_places(layout, width)
    # The products of the blocks are the Gram matrix itself, unless some blocks have levels.
    spare, size = 0 if layout.dense else blocks, 0 if layout.dense else layout.size + 1
    by_block = matrix(spare, spare)
    centres = vector(spare)
    old = vector(blocks)
    recent = matrix(size, size)
    for s in range(len(states)):
        gram = grams[s]
        products, origin = (gram, origins[s]) if layout.dense else (by_block, centres)
        by_block[:], centres[:] = 0.0, 0.0
        _clear(all_ranges[s])
        for step, start in enumerate(range(edges[s], edges[s + 1], BLOCK)):
            stop = min(start + BLOCK, edges[s + 1])
            _load(rows, start, stop, layout, states[s], values, places, all_ranges[s])
            # Moving the origin visits the whole matrix, which with many levels is most of the work.
            follow = centred and (layout.dense or step == 0)
            set_multiple(old, 1.0, origin)
            _centre(values, stop - start, origin, products[0, 0], follow, layout.category)
            if step and follow:
                move_origin(products, old, origin)
            add_gram(products, values, stop - start)
            if not layout.dense:
                _add_by_level(recent, layout, values, places, stop - start)
                # One long running sum would lose digits, so short ones are added up now and then.
                due = (step + 1) % (1 + gram.size // (8 * BLOCK)) == 0 or stop == edges[s + 1]
                for row in range(size if due else 0):
                    add_multiple(gram[row, : row + 1], 1.0, recent[row])
                    recent[row, : row + 1] = 0.0
        for a in range(spare):
            for b in range(a + 1):
                if not (_has_levels(layout, a) or _has_levels(layout, b)):
                    p, q = places[a, 0], places[b, 0]
                    gram[max(p, q), min(p, q)], origins[s, p] = products[a, b], centres[a]


@kernel(ARRAYS, LAYOUT, STATE, VECTOR_OUT, BOOL, MATRIX_OUT)
def _stack_rows(
    rows: Arrays, layout: Layout, state: State, origin: Array, follow: bool, stack: Array
) -> Array:
    """Fill `stack`, and return the ranges. `follow` sets `origin` to the mean of a wide design."""
    n, variables = rows[0].shape
    ranges, tall = matrix(2, variables + 3), n >= len(stack)
    width = min(-(-n // LANES) * LANES, BLOCK) if tall else n
    columns, places = np.empty((len(stack), width)) if tall else stack, new_places(layout, width)
    values = columns if layout.dense else np.empty((len(places), width))
    _clear(ranges)
    for start in range(0, n, width):
        stop = min(start + width, n)
        _load(rows, start, stop, layout, state, values, places, ranges)
        if not layout.dense:
            scatter(values, places, stop - start, columns)
        _centre(columns, stop - start, origin, 0.0, follow, layout.category[:0])
        if tall:
            columns[:, stop - start :] = 0.0
            update_qr(stack, columns, width)
    return ranges


@kernel(MATRIX, allocates=False)
def needs_units(ranges: Array) -> bool:
    """Whether some column is so large or small that products of several could leave float64."""
    for column in range(ranges.shape[1] - 1):
        size = greater(-ranges[0, column], ranges[1, column])
        if size > 1e30 or 0.0 < size < 1e-30:
            return True
    return False
