"""Where the fit of a shape starts: the space that the points span, and algebraic fits to them.

An algebraic fit needs no start of its own. It minimises the squares of a polynomial F that is 0 on
the shape, over the mean of |∇F|² (Taubin, 1991). Empty `weights` stand for ones.
"""

import math
from typing import Any

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.models.shapes.geometry import (
    AXES,
    COMPILED_SHAPE,
    CURVATURE,
    FORM,
    NOMINAL,
    ORIGIN,
    SCALE,
    SHIFT_U,
    SIZE,
    TURN_U,
    UNTURNED,
    CompiledShape,
    Triple,
    call_is_degenerate,
    call_start,
    cross,
    inner,
    plus,
    put,
    times,
    triple,
)
from fitwell.numerics.distributions import f_tail
from fitwell.numerics.jit import (
    CALLBACK,
    FLOAT,
    INT,
    INT_MATRIX,
    INTS,
    INTS_OUT,
    MATRIX,
    MATRIX_OUT,
    VECTOR,
    VECTOR_OUT,
    Callback,
    jitable,
    kernel,
    subroutine,
)
from fitwell.numerics.matrices import jacobi_svd
from fitwell.numerics.vectors import (
    EPSILON,
    add_multiple,
    dot,
    largest,
    matrix,
    set_multiple,
    vector,
)
from fitwell.optimize.problem import BLOCK, FLAT_PROBLEM, unflattened
from fitwell.optimize.robust.estimates import residual_quantiles
from fitwell.optimize.robust.outliers import fill_sizes
from fitwell.optimize.solution import new_solutions
from fitwell.optimize.solve import SHARED_PASSES, solve_series

TRIAL_ROWS = BLOCK - 4
"""The most points on which starts are found. With four corners they fill one block."""
WIDEST_RATIO = 1e50
"""Squared ratios of two lengths stay within float64 below this."""

# Rounding the coordinates, and the arithmetic on them, moves a point by this many last places.
_ROUNDINGS = 4.0
# Squared lengths stay within float64 between these.
_SHORTEST, _LONGEST = 1e-140, 1e140

_GOLDEN = 0.6180339887498949

# Where a shape has several algebraic fits, this many of them compete.
_WHOLE_STARTS = 3
# A degenerate fit, such as a line for a circle, wins only if its cost is this many times lower.
DECISIVE = 2.0
# Two shapes are one if their distances from points nearby agree to this share of the extent.
_SAME_SHAPE = 0.01
# Two points are one place, probed again, if they are closer than this share of the extent.
_SAME_PLACE = 0.002
# A minimum is as good as the best unless an F test rejects it at this level.
_REJECTED = 0.01
# A shape is very close to points that scatter about it by less than this share of their extent.
_CLOSE = 1e-3


@kernel(FLAT_PROBLEM, COMPILED_SHAPE, FLOAT, VECTOR, MATRIX, VECTOR, INTS, MATRIX_OUT)
def start_each(
    rough: Any,
    compiled: Any,
    radius: float,
    direction: Array,
    points: Array,
    weights: Array,
    edges: Indices,
    starts: Array,
) -> tuple[Array, Any]:
    """Write the best algebraic fit of each series, or NaN if its points determine no shape.

    Returns each one's rounding, as `span` gives it, and whether it may have other minima as good.
    """
    problem, shape = unflattened(rough), CompiledShape(*compiled)
    roundings, is_ambiguous = vector(len(starts)), np.zeros(len(starts), np.bool_)
    for k in range(len(starts)):
        x, own = points[edges[k] : edges[k + 1]], weights[edges[k] : edges[k + 1]]
        rows, found, scale, roundings[k] = trial_rows(x, shape.span)
        dof = len(x) * problem.model.components - len(problem.free)
        if found < shape.span or dof < 0 or not suits_frame(radius, scale):
            starts[k, SCALE] = math.nan
            continue
        if len(rows) != len(x):
            x = gathered(x, rows)
            own = gathered(own.reshape(-1, 1), rows).reshape(-1) if len(own) else own
        ends = algebraic_fits(shape.start, shape.variants, x, own, scale, direction)
        if len(ends) > 1 or radius:
            given = rough, compiled, radius, roundings[k], x, vector(len(x)), own
            ends, costs = race(*given, ends, _WHOLE_STARTS)
            dof = len(x) * problem.model.components - len(problem.free)
            for j in range(1, len(ends)):
                if fits_as_well(costs[j], costs[0], len(problem.free), dof, own):
                    is_ambiguous[k] |= are_distinct(rough, ends[0], ends[j], x.shape[1], radius)
        is_ambiguous[k] |= _has_few_places(x, scale, shape.subset + shape.variants)
        set_multiple(starts[k], 1.0, ends[0])
    return roundings, is_ambiguous


@subroutine()
def _has_few_places(points: Array, scale: float, most: int) -> bool:
    """Whether the points lie at no more than `most` places, however often each was probed."""
    places = 0
    for i in range(len(points)):
        is_new = True
        for j in range(i):
            way = plus(_point(points, i), -1.0, _point(points, j))
            is_new &= inner(way, way) * scale * scale > _SAME_PLACE**2
        if (places := places + is_new) > most:
            return False
    return True


@jitable
def suits_frame(radius: float, scale: float) -> bool:
    """Whether a radius that is held, if any is, can be squared in the units of the frame."""
    return not radius or 1.0 / WIDEST_RATIO < radius * scale < WIDEST_RATIO


@kernel(FLAT_PROBLEM, COMPILED_SHAPE, FLOAT, FLOAT, MATRIX, VECTOR, VECTOR, MATRIX, INT)
def race(
    rough: Any,
    compiled: Any,
    radius: float,
    rounding: float,
    points: Array,
    zeros: Array,
    weights: Array,
    candidates: Array,
    count: int,
) -> tuple[Array, Array]:
    """Descend roughly from the `count` nearest candidates. Returns ends and costs, best first."""
    problem, is_degenerate = unflattened(rough), CompiledShape(*compiled).is_degenerate
    if len(candidates) > count:
        quantiles = residual_quantiles(rough, points, zeros, weights, candidates)
        for k in range(len(candidates)):
            if call_is_degenerate(is_degenerate, candidates[k], rounding):
                quantiles[k] = math.inf
        candidates = gathered(candidates, _least(quantiles, count))
    starts, no_edges = with_radius(candidates, radius), np.empty(0, np.int64)
    ends = new_solutions(len(starts), len(problem.free), SIZE, points.shape[1])
    columns = ends.numbers, ends.values, ends.errors, ends.statuses, ends.directions, ends.x_range
    rows = points, zeros, weights, no_edges
    solve_series(rough, *rows, starts, False, 0.0, SHARED_PASSES, len(points), columns)
    costs = vector(len(starts))
    for k in range(len(starts)):
        end = ends.numbers[k]
        costs[k] = end.cost if end.rows and end.cost < math.inf else math.inf
        costs[k] *= DECISIVE if call_is_degenerate(is_degenerate, ends.values[k], rounding) else 1
    order = _least(costs, len(costs))
    return gathered(ends.values, order), gathered(costs.reshape(-1, 1), order).reshape(-1)


@kernel(VECTOR, INT)
def _least(keys: Array, count: int) -> Indices:
    """The first `count` of a stable `argsort`, which Numba is slow to compile."""
    order, kept = np.empty(count + 1, np.int64), 0
    for k in range(len(keys)):
        at = kept
        while at and keys[k] < keys[order[at - 1]]:
            order[at], at = order[at - 1], at - 1
        order[at], kept = k, min(kept + 1, count)
    return order[:kept]


@kernel(FLOAT, FLOAT, INT, INT, VECTOR, allocates=False, brief=True)
def fits_as_well(cost: float, least: float, size: int, dof: int, weights: Array) -> bool:
    """Whether the points cannot tell a minimum from the best, by an F test.

    Two shapes that both pass very close to the points see different components of their noise, so
    their costs are compared as independent variances. Otherwise the joint confidence region of the
    best must hold the other.
    """
    weight = largest(weights) if len(weights) else 1.0
    if cost - least <= 1e-14 * weight:  # both are exact
        return True
    if cost <= _CLOSE**2 * weight * dof:
        return f_tail(cost / least, dof, dof) > 0.1 * _REJECTED
    return dof > 0 and f_tail((cost - least) / size / (least / dof), size, dof) > _REJECTED


@kernel(FLAT_PROBLEM, VECTOR, VECTOR, INT, FLOAT)
def are_distinct(flat: Any, one: Array, other: Array, coordinates: int, radius: float) -> bool:
    """Whether these are two shapes. Their frames may differ anyway, so points probe them."""
    count = 2 * coordinates
    probes, sizes = matrix(count, coordinates), matrix(3, count)
    reach = max(radius * one[SCALE], 1.0)  # the two ways to bend a flat arc differ only far away
    for k in range(count):
        for j in range(coordinates):  # in no plane of symmetry that a part is likely to have
            probes[k, j] = one[ORIGIN + j] + 0.5 * math.sin(k * k + 2.0 * j) * reach / one[SCALE]
    zeros, no_weights = vector(count), vector(0)
    fill_sizes(flat, one, probes, zeros, no_weights, sizes[0], sizes[2])
    fill_sizes(flat, other, probes, zeros, no_weights, sizes[1], sizes[2])
    add_multiple(sizes[0], -1.0, sizes[1])
    return largest(sizes[0]) > _SAME_SHAPE * reach


@subroutine()
def _point(points: Array, i: int) -> Triple:
    return points[i, 0], points[i, 1], points[i, 2] if points.shape[1] == 3 else 0.0


@subroutine()
def _sizes(a: Triple) -> Triple:
    return abs(a[0]), abs(a[1]), abs(a[2])


@kernel(MATRIX, INTS_OUT, allocates=False)
def span(points: Array, corners: Indices) -> tuple[int, float, float]:
    """Choose each corner furthest from the flat through those before, as pivoted QR does.

    Returns the dimensions that the points span beyond rounding; a power of 2 that makes their
    extent about 1, or NaN if that is out of range; and how far, at that scale, rounding can move a
    point out of the others' line or plane.
    """
    base, length, widest = _point(points, 0), 0.0, (0.0, 0.0, 0.0)
    corners[0] = 0
    for i in range(len(points)):
        x, y, z = _sizes(plus(_point(points, i), -1.0, base))
        if x + y + z > length:
            corners[0], length = i, x + y + z
        x, y, z = _sizes(_point(points, i))
        widest = max(widest[0], x), max(widest[1], y), max(widest[2], z)
    if not _SHORTEST < length < _LONGEST:
        return 0, math.nan if length else 1.0, 0.0
    base, unit = _point(points, corners[0]), math.ldexp(1.0, -math.frexp(length)[1])
    first = second = (0.0, 0.0, 0.0)
    widest, rounding = times(_ROUNDINGS * EPSILON * unit, widest), 0.0
    for found in range(len(corners) - 1):
        most, direction = 0.0, first
        for i in range(len(points)):
            way = times(unit, plus(_point(points, i), -1.0, base))
            for _ in range(2 if found else 0):  # once leaves rounding along the flat
                way = plus(plus(way, -inner(way, first), first), -inner(way, second), second)
            square = inner(way, way)
            if square > most and square > inner(_sizes(way), widest):
                corners[found + 1], most, direction = i, square, way
        if most == 0.0:
            return found, unit, 0.0
        first, second = times(1.0 / math.sqrt(most), direction), first
        rounding = inner(_sizes(first), widest)
    return len(corners) - 1, unit, max(rounding, 1.0 / WIDEST_RATIO)


@kernel(MATRIX, INT)
def trial_rows(points: Array, needed: int) -> tuple[Indices, int, float, float]:
    """The rows on which to find a start, and what `span` says of them.

    Each comes from its own stretch of the rows, at a place that follows no pattern of a scanner's.
    If they span fewer dimensions than are `needed`, the corners of all the points join them.
    """
    count = min(len(points), TRIAL_ROWS)
    rows, corners = np.empty(count + needed + 1, np.int64), np.empty(needed + 1, np.int64)
    for k in range(count):
        first, last = k * len(points) // count, (k + 1) * len(points) // count
        rows[k] = first + int(k * k * _GOLDEN % 1.0 * (last - first))
    found, scale, rounding = span(gathered(points, rows[:count]), corners)
    if found < needed and count < len(points):
        found, scale, rounding = span(points, rows[count:])
        count += needed + 1 if found == needed else 0
    return rows[:count], found, scale, rounding


@subroutine(allocates=True)
def gathered(table: Array, rows: Indices) -> Array:
    """`table[rows]`, which Numba is slow to compile."""
    chosen = matrix(len(rows), table.shape[1])
    for k in range(len(rows)):
        for j in range(table.shape[1]):
            chosen[k, j] = table[rows[k], j]
    return chosen


@kernel(CALLBACK, INT, MATRIX, VECTOR, FLOAT, VECTOR)
def algebraic_fits(
    start: Callback, variants: int, points: Array, weights: Array, scale: float, direction: Array
) -> Array:
    """A start in each of a shape's ways, one to a row, or only the one along a `direction`."""
    starts = matrix(1 if len(direction) else variants, SIZE)
    for k in range(len(starts)):
        starts[k, SCALE] = scale
        set_multiple(starts[k, AXES + 6 : AXES + 6 + len(direction)], 1.0, direction)
        call_start(start, points, weights, NOMINAL if len(direction) else k, starts[k])
    return starts


@kernel(CALLBACK, INT, MATRIX, INT_MATRIX, FLOAT)
def subset_fits(
    start: Callback, variants: int, points: Array, subsets: Indices, scale: float
) -> Array:
    """A start through each subset of the points, in each of a shape's ways in turn."""
    starts, no_weights = matrix(len(subsets), SIZE), vector(0)
    for k in range(len(subsets)):
        starts[k, SCALE] = scale
        call_start(start, gathered(points, subsets[k]), no_weights, k % variants, starts[k])
    return starts


@kernel(MATRIX, FLOAT)
def with_radius(starts: Array, radius: float) -> Array:
    """Each start bent to this radius, both ways. A radius of 0 leaves them as they are."""
    ways = 2 if radius else 1
    bent = matrix(ways * len(starts), SIZE)
    for k in range(len(bent)):
        set_multiple(bent[k], 1.0, starts[k // ways])
        if radius:
            curvature = math.copysign(1.0 / (radius * bent[k, SCALE]), bent[k, CURVATURE])
            bent[k, CURVATURE] = -curvature if k % 2 else curvature
    return bent


@kernel(MATRIX, VECTOR, INT, VECTOR_OUT)
def principal_frame(points: Array, weights: Array, thinnest: int, values: Array) -> None:
    """Put the frame at the centroid, with u along the points and axis `thinnest` across them."""
    width, shares = points.shape[1], _shares(weights, len(points))
    values[SHIFT_U:SCALE], values[AXES:] = 0.0, 0.0
    values[TURN_U : TURN_U + 3], values[AXES::4] = UNTURNED, 1.0
    for j in range(width):
        values[ORIGIN + j] = points[0, j]
        mean = 0.0
        for i in range(len(points)):
            mean += shares[i] * (points[i, j] - points[0, j])
        values[ORIGIN + j] += mean
    vectors = eigenvectors(_moments(_local(points, values, width), shares))
    values[AXES : AXES + 8] = 0.0
    for j in range(width):
        values[AXES + j] = vectors[width - 1, j]
        if width == 3:
            values[AXES + 3 * thinnest + j] = vectors[0, j]
            values[AXES + 3 * (3 - thinnest) + j] = vectors[1, j]
        else:
            values[AXES + 3 + j] = vectors[0, j]


@kernel(MATRIX, VECTOR, INT, VECTOR_OUT)
def fit_round(points: Array, weights: Array, width: int, values: Array) -> None:
    """A circle in u and v, or with `width` 3 a sphere, from a frame at the centroid."""
    local, shares = _local(points, values, width), _shares(weights, len(points))
    terms = np.zeros((width + 1, len(points)))
    for j in range(width):
        for i in range(len(points)):
            terms[j, i] = local[j, i]
            terms[width, i] += local[j, i] ** 2
    square = dot(terms[width], shares) + EPSILON**2
    unit = 0.5 / math.sqrt(square)
    for i in range(len(points)):
        terms[width, i] = (terms[width, i] - square) * unit
    best, quadric = eigenvectors(_moments(terms, shares))[0], np.zeros((4, 4))
    for j in range(width):
        quadric[j, j] = best[width] * unit
        quadric[j, 3] = quadric[3, j] = 0.5 * best[j]
    quadric[3, 3] = -best[width] * unit * square
    move_onto(quadric, points, values)


@kernel(MATRIX, VECTOR, VECTOR)
def fit_quadric(points: Array, weights: Array, values: Array) -> Array:
    """The 4 × 4 matrix of a conic or quadric in (u, v, w, 1), from the principal frame.

    With each coordinate scaled to unit variance, Taubin's constraint is the length of a vector.
    """
    width, shares = points.shape[1], _shares(weights, len(points))
    local = _local(points, values, width)
    variances, units = _moments(local, shares), np.ones(4)
    for j in range(width):
        units[j] = 1.0 / math.sqrt(variances[j, j] + EPSILON**2)
    pairs = [(j, k) for j in range(width) for k in range(j, 4) if k < width or k == 3]
    terms, factors = np.empty((len(pairs), len(points))), np.empty(len(pairs))
    for t, (j, k) in enumerate(pairs):
        factors[t] = units[j] * units[k] * (0.5 if j == k else 1.0 if k == 3 else math.sqrt(0.5))
        for i in range(len(points)):
            term = factors[t] * local[j, i] * (local[k, i] if k < 3 else 1.0)
            terms[t, i] = term - 0.5 if j == k else term
    best, quadric = eigenvectors(_moments(terms, shares))[0], np.zeros((4, 4))
    for t, (j, k) in enumerate(pairs):
        quadric[j, k] += 0.5 * best[t] * factors[t]
        quadric[k, j] += 0.5 * best[t] * factors[t]
        quadric[3, 3] -= 0.5 * best[t] if j == k else 0.0
    return quadric


@kernel(MATRIX, MATRIX, VECTOR_OUT)
def move_onto(quadric: Array, points: Array, values: Array) -> None:
    """Move the frame to the point that fits a quadric best, and take on the quadric's form there.

    The frame then turns about a point that is far from any centre of curvature.
    """
    local, origin, closest = _local(points, values, 3), 0, math.inf
    for i in range(len(points)):
        at = local[0, i], local[1, i], local[2, i]
        level = inner(at, _applied(quadric, at, 2.0)) + quadric[3, 3]
        if abs(level) < closest:
            origin, closest = i, abs(level)
    gradient = _applied(quadric, (local[0, origin], local[1, origin], local[2, origin]), 1.0)
    size = math.sqrt(inner(gradient, gradient))
    v = times(-1.0 / size, gradient)
    u, w = across(v)
    values[CURVATURE] = inner(u, _applied(quadric, u, 0.0)) / size
    values[FORM] = inner(u, _applied(quadric, v, 0.0)) / size
    values[FORM + 1] = inner(v, _applied(quadric, v, 0.0)) / size
    for j in range(points.shape[1]):
        values[ORIGIN + j] = points[origin, j]
    set_axes(values, u, v, w)


@subroutine()
def across(v: Triple) -> tuple[Triple, Triple]:
    """Two unit vectors at right angles to this one. The second is (0, 0, 1) if it can be."""
    u = cross(v, (0.0, 0.0, 1.0) if abs(v[2]) < 0.9 else (1.0, 0.0, 0.0))
    u = times(1.0 / math.sqrt(inner(u, u)), u)
    return u, cross(u, v)


@subroutine()
def set_axes(values: Array, u: Triple, v: Triple, w: Triple) -> None:
    """Give the frame new axes, which are written in its old ones."""
    x = values[AXES], values[AXES + 3], values[AXES + 6]
    y = values[AXES + 1], values[AXES + 4], values[AXES + 7]
    z = values[AXES + 2], values[AXES + 5], values[AXES + 8]
    for k, axis in enumerate((u, v, w)):
        put(values, AXES + 3 * k, (inner(axis, x), inner(axis, y), inner(axis, z)), 3)


@kernel(MATRIX_OUT)
def eigenvectors(symmetric: Array) -> Array:
    """The eigenvectors as rows, in order of their eigenvalues' sizes. It destroys the matrix."""
    size = len(symmetric)
    vectors, ordered = np.empty((size, size)), np.empty((size, size))
    jacobi_svd(symmetric, vectors, size)
    lengths = [dot(column, column) for column in symmetric]
    for j in range(size):
        rank = 0
        for k in range(size):
            rank += lengths[k] < lengths[j] or (k < j and not lengths[k] > lengths[j])
        for k in range(size):
            ordered[rank, k] = vectors[j, k]
    return ordered


@subroutine()
def _applied(quadric: Array, a: Triple, last: float) -> Triple:
    """The first three entries of the matrix times (a, last)."""
    return (
        inner(triple(quadric[0], 0), a) + last * quadric[0, 3],
        inner(triple(quadric[1], 0), a) + last * quadric[1, 3],
        inner(triple(quadric[2], 0), a) + last * quadric[2, 3],
    )


@kernel(VECTOR, INT)
def _shares(weights: Array, count: int) -> Array:
    shares, heaviest, total = np.empty(count), largest(weights), 0.0
    for i in range(count):
        shares[i] = weights[i] / heaviest if len(weights) else 1.0
        total += shares[i]
    for i in range(count):
        shares[i] /= total
    return shares


@kernel(MATRIX, VECTOR, INT)
def _local(points: Array, values: Array, width: int) -> Array:
    """The points' first coordinates in an unturned frame, one coordinate to a row."""
    local = np.zeros((width, len(points)))
    for k in range(width):
        for j in range(points.shape[1]):
            factor, origin = values[SCALE] * values[AXES + 3 * k + j], values[ORIGIN + j]
            for i in range(len(points)):
                local[k, i] += factor * (points[i, j] - origin)
    return local


@kernel(MATRIX, VECTOR)
def _moments(terms: Array, shares: Array) -> Array:
    moments, weighted = np.empty((len(terms), len(terms))), np.empty(len(shares))
    for j in range(len(terms)):
        for i in range(len(shares)):
            weighted[i] = shares[i] * terms[j, i]
        for k in range(j + 1):
            moments[j, k] = moments[k, j] = dot(weighted, terms[k])
    return moments
