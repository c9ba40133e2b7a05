"""The basis functions at given points, a few hundred rows at a time.

`nodes` holds each block's node (row 0) and scale (row 1). `values` has a row for each block, and
`places` says which function each of those values belongs to.
"""

import math

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.models.linear.design.layout import LAYOUT, NONE, Layout
from fitwell.numerics.jit import (
    INT,
    MATRIX,
    MATRIX_OUT,
    REORDER,
    VECTOR,
    VECTOR_OUT,
    kernel,
    subroutine,
)
from fitwell.numerics.simd import LANES, prefetch
from fitwell.numerics.vectors import add_multiple, matrix

PLACES = INT[:, ::1]

# Rows worked on at a time. Not a power of two, which would map all columns to one cache set.
BLOCK = 264
# The processor does not foresee reads down a column, so they are asked for this many ahead.
_AHEAD = 1024
# Variables moved at a time, so that the pages being written stay mapped.
_BAND = 128


@kernel(MATRIX, MATRIX_OUT, allocates=False)
def transpose(x: Array, out: Array) -> None:
    """out[j, i] = x[i, j], a cache line of `out` at a time."""
    count, variables = x.shape
    for band in range(0, variables, _BAND):
        for tile in range(count // LANES):
            for variable in range(band, min(band + _BAND, variables)):
                if variables <= _BAND:
                    prefetch(x, (tile * variables + variable) * LANES + _AHEAD)
                else:
                    prefetch(x, ((tile + 2) * LANES + variable % LANES) * variables + variable)
                    prefetch(out, variable * out.shape[1] + (tile + 2) * LANES)
                for lane in range(LANES):
                    i, j = np.uint64(tile * LANES + lane), np.uint64(variable)
                    out[j, i] = x[i, j]
    for row in range(count - count % LANES, count):
        for variable in range(variables):
            out[variable, row] = x[row, variable]


@subroutine(allocates=True)
def new_places(layout: Layout, rows: int) -> Indices:
    """Make `places`, with a last row for y. A dense layout needs none.

    The places of the blocks that have categories are filled in by `expand`.
    """
    places = np.empty((len(layout.first) + 1, 0 if layout.dense else rows), np.int64)
    for block in range(len(places)):
        for i in range(places.shape[1]):
            places[block, i] = layout.first[block] if block < len(layout.first) else layout.size
    return places


@kernel(MATRIX, INT, LAYOUT, INT, VECTOR_OUT, PLACES, allocates=False)
def select_levels(
    variables: Array, count: int, layout: Layout, block: int, values: Array, places: Indices
) -> None:
    """Place a block's values by level. They become 0 at the first level, and NaN at no level."""
    levels = variables[layout.category[block]]
    first = layout.first[block]
    width = layout.width[block]
    for i in range(count):
        level = int(levels[i]) if 0.0 <= levels[i] <= width else 0
        places[block, i] = first + max(level - 1, 0)
        values[i] = math.nan if level != levels[i] else values[i] if level else 0.0


@kernel(MATRIX, INT, LAYOUT, MATRIX, MATRIX_OUT, PLACES, allocates=False)
def expand(
    variables: Array, count: int, layout: Layout, nodes: Array, values: Array, places: Indices
) -> None:
    """Fill `values` and `places` at the first `count` points of the transposed `variables`."""
    for block in range(len(layout.first)):
        out, parent = values[block], values[layout.parent[block]]
        if layout.variable[block] == NONE:
            for i in range(count):
                out[i] = 1.0
        else:
            x, node, scale = variables[layout.variable[block]], nodes[0, block], nodes[1, block]
            for i in range(count):
                out[i] = parent[i] * ((x[i] - node) * scale)
        if layout.category[block] != NONE:
            select_levels(variables, count, layout, block, out, places)


@subroutine()
def scatter(values: Array, places: Indices, count: int, out: Array) -> None:
    """Write the values as a row for each function."""
    for function in range(len(out)):
        for i in range(count):
            out[function, i] = 0.0
    for block in range(len(values)):
        for i in range(count):
            out[places[block, i], i] = values[block, i]


@kernel(MATRIX, LAYOUT, MATRIX)
def blocks_at(x: Array, layout: Layout, nodes: Array) -> tuple[Array, Indices]:
    """`values` and `places` at every point."""
    variables, values = np.empty((x.shape[1], len(x))), np.empty((len(layout.first), len(x)))
    places = new_places(layout, len(x))
    transpose(x, variables)
    expand(variables, len(x), layout, nodes, values, places)
    return values, places


@kernel(MATRIX, LAYOUT, MATRIX)
def functions_at(x: Array, layout: Layout, nodes: Array) -> Array:
    """Every function at every point, shaped (functions, points)."""
    values, places = blocks_at(x, layout, nodes)
    if layout.dense:
        return values
    functions = np.empty((layout.size, len(x)))
    scatter(values, places, len(x), functions)
    return functions


@subroutine(fastmath=REORDER)
def _plane_at(x: Array, nodes: Array, slopes: Array, height: float, out: Array) -> None:
    """Four rows at a time, whose sums do not wait for each other."""
    last, features = len(x) - 1, len(slopes)
    for row in range(0, last + 1, 4):
        i, j = np.uint64(row), np.uint64(min(row + 1, last))
        k, m = np.uint64(min(row + 2, last)), np.uint64(min(row + 3, last))
        for ahead in range(0, 4 * features, LANES):
            prefetch(x, row * features + ahead + _AHEAD)
        a = b = c = d = 0.0
        for f in range(features):
            node, slope = nodes[f], slopes[f]
            a, b = a + (x[i, f] - node) * slope, b + (x[j, f] - node) * slope
            c, d = c + (x[k, f] - node) * slope, d + (x[m, f] - node) * slope
        out[i], out[j], out[k], out[m] = a + height, b + height, c + height, d + height


@kernel(MATRIX, LAYOUT, MATRIX, VECTOR, VECTOR_OUT)
def curve_at(x: Array, layout: Layout, nodes: Array, coefficients: Array, out: Array) -> None:
    """The sum of the functions times their coefficients."""
    blocks, unscaled = len(layout.first), True
    for scale in nodes[1]:
        unscaled = unscaled and scale == 1.0
    if layout.plane and unscaled:
        _plane_at(x, nodes[0, 1:], coefficients[1:], coefficients[0], out)
        return
    width = max(1, min(len(x), BLOCK))
    variables, values = matrix(x.shape[1], width), matrix(blocks, width)
    places = new_places(layout, width)
    for start in range(0, len(x), width):
        sums = out[start : start + width]
        transpose(x[start : start + width], variables)
        expand(variables, len(sums), layout, nodes, values, places)
        for i in range(len(sums)):
            sums[i] = 0.0
        for block in range(blocks - 1, -1, -1):
            if layout.category[block] == NONE:
                add_multiple(sums, coefficients[layout.first[block]], values[block])
            else:
                for i in range(len(sums)):
                    sums[i] += coefficients[places[block, i]] * values[block, i]
