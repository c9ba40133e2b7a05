"""What a shape declares, where it lies, and how a distance from it changes as it moves.

A shape is described in its own coordinates (u, v, w). It passes through their origin, with its
normal there along v, so that it stays regular as it straightens out (Karimäki, 1991). The centre
or the axis of a round shape is then at v = 1/curvature.

Its `values` hold a frame that the start chose, the turns and shifts of that frame that the fit
makes, and its form: the curvature at the origin, and whatever else it needs.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba import types

from fitwell.arrays import Array, Indices
from fitwell.numerics.distributions import t_quantile
from fitwell.numerics.jit import (
    BOOL,
    FLOAT,
    INT,
    MATRIX,
    MATRIX_OUT,
    NONE,
    VECTOR,
    VECTOR_OUT,
    Callback,
    callback,
    kernel,
    prototype,
    subroutine,
)
from fitwell.numerics.simd import LANES, Lanes, padded, read, splat, sqrt, where, write

SHIFT_U, SHIFT_V, SHIFT_W, TURN_U, TURN_V, TURN_W, CURVATURE, FORM = range(8)
PARAMETERS = FORM + 2
# The frame: a point in the data's units, the factor that makes their extent about 1, three axes.
ORIGIN, SCALE, AXES = PARAMETERS, PARAMETERS + 3, PARAMETERS + 4
SIZE = AXES + 9

# Half a turn about each axis is no turn at all. Angles start there and not at 0, because the
# optimiser judges a step, and its rounding, against the size of the parameter.
UNTURNED = math.pi

# Rows of a model's output, past those of the distance and its derivatives.
U, V, W, REGISTERS = range(13, 17)
UNUSED = -1

Triple: TypeAlias = tuple[Any, Any, Any]
Turns: TypeAlias = tuple[float, float, float, float]

XY, XYZ = ("x", "y"), ("x", "y", "z")

NOMINAL = -1
"""The variant of a start that keeps the axis w which its values already have."""

_COMPLEX_VECTOR = types.complex128[::1]
START_SIGNATURE = MATRIX, VECTOR, INT, VECTOR_OUT
DIMENSIONS_SIGNATURE = _COMPLEX_VECTOR, VECTOR, _COMPLEX_VECTOR
DEGENERACY_SIGNATURE = VECTOR, FLOAT
DOUBT_SIGNATURE = VECTOR, VECTOR, INT
call_start = prototype(NONE, *START_SIGNATURE)
call_dimensions = prototype(FLOAT, *DIMENSIONS_SIGNATURE)
call_is_degenerate = prototype(BOOL, *DEGENERACY_SIGNATURE)
call_doubt = prototype(INT, *DOUBT_SIGNATURE)


class CompiledShape(NamedTuple):
    """The fields of a `Shape` that kernels need. They take it as a plain tuple, which is faster."""

    start: Callback
    dimensions: Callback
    is_degenerate: Callback
    doubt: Callback
    span: int
    subset: int
    variants: int
    has_arc: int


COMPILED_SHAPE = types.UniTuple(INT, len(CompiledShape._fields))


@kernel(*DEGENERACY_SIGNATURE, allocates=False, brief=True)
def never_degenerate(values: Array, _: float) -> bool:
    return False


@dataclass(frozen=True, eq=False)
class Shape:
    name: str
    coordinates: int
    free: tuple[int, ...]
    """Which of the values are fitted."""
    distances: Callable[..., bool]
    """A kernel of `MODEL_SIGNATURE`, whose program is `output_rows`."""
    start: Callable[..., None]
    """A kernel `(points, weights, variant, values)`. It completes values that have their scale."""
    dimensions: Callable[..., float]
    """A kernel `(values, centroid, out)` that writes the `members`, and returns the sign that makes
    a distance the residual. Its numbers are complex, which is how it is differentiated."""
    members: dict[str, tuple[str, ...]]
    """Those of its result, each with the names of its parts, or none for a number."""
    span: int
    """The dimensions that the points must span."""
    subset: int
    """The points that a start needs."""
    doubt: Callable[..., int]
    """A kernel `(estimates, errors, dof)`. It says which of `doubts` applies, from 1, or else 0."""
    doubts: tuple[str, ...]
    """Messages about what the points leave undetermined."""
    variants: int = 1
    """The ways in which `start` can begin."""
    components: int = 1
    """Of a point's offset: 2 from a curve in space."""
    has_arc: bool = False
    """Whether it is a circle in u and v."""
    is_degenerate: Callable[..., bool] = never_degenerate
    """A kernel `(values, rounding)`. It says whether the values are no such shape, as a straight
    line is no circle, given the least curvature that rounding lets the points show."""
    degeneracy: str = ""
    """The message that then refuses the points."""
    roundness: Callable[[Array, dict[str, Any]], Any] | None = None
    """Measures that member of the response, from the inliers and the fit."""

    @cached_property
    def compiled(self) -> CompiledShape:
        return CompiledShape(
            callback(self.start, call_start),
            callback(self.dimensions, call_dimensions),
            callback(self.is_degenerate, call_is_degenerate),
            callback(self.doubt, call_doubt),
            self.span,
            self.subset,
            self.variants,
            int(self.has_arc),
        )

    @cached_property
    def names(self) -> list[str]:
        return [
            f"{member}_{part}" if part else member
            for member, parts in self.members.items()
            for part in parts or ("",)
        ]

    @cached_property
    def places(self) -> list[tuple[str, int | slice]]:
        """Where each member lies among the `names`."""
        places: list[tuple[str, int | slice]] = []
        start = 0
        for member, parts in self.members.items():
            places.append((member, slice(start, start + len(parts)) if parts else start))
            start += len(parts) or 1
        return places

    def by_member(self, numbers: Any) -> dict[str, Any]:
        """Group a number for each of the `names` as the response does."""
        return {member: numbers[place] for member, place in self.places}


def output_rows(free: tuple[int, ...], components: int) -> Indices:
    """For each component of the distance in turn, the row for each parameter's derivative."""
    rows = np.full((components, PARAMETERS), UNUSED)
    rows[:, free] = 1 + np.arange(components * len(free)).reshape(components, -1)
    return rows.ravel()


@subroutine()
def triple(values: Any, start: int) -> Triple:
    return values[start], values[start + 1], values[start + 2]


@subroutine(forceinline=True)
def inner(a: Triple, b: Triple) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@subroutine(forceinline=True)
def cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@subroutine()
def times(factor: Any, a: Triple) -> Triple:
    return factor * a[0], factor * a[1], factor * a[2]


@subroutine()
def plus(a: Triple, factor: Any, b: Triple) -> Triple:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@subroutine()
def turned(a: Triple, b: Triple, angle: Any) -> tuple[Triple, Triple]:
    cosine, sine = np.cos(angle), np.sin(angle)
    return plus(times(cosine, a), sine, b), plus(times(cosine, b), -sine, a)


@subroutine()
def axes_of(values: Any) -> tuple[Triple, Triple, Triple]:
    """The directions of u, v and w in the data's coordinates."""
    u, v, w = triple(values, AXES), triple(values, AXES + 3), triple(values, AXES + 6)
    v, w = turned(v, w, values[TURN_U])
    w, u = turned(w, u, values[TURN_V])
    u, v = turned(u, v, values[TURN_W])
    return u, v, w


@subroutine()
def place(values: Any, axes: tuple[Triple, Triple, Triple], local: Triple) -> Triple:
    """The point with these coordinates (u, v, w), in the data's."""
    u, v, w = plus(local, 1.0, triple(values, SHIFT_U))
    way = plus(plus(times(u, axes[0]), v, axes[1]), w, axes[2])
    # Rounding leaves the axes not quite orthonormal. One step of refinement allows for that.
    u, v, w = u - inner(axes[0], way), v - inner(axes[1], way), w - inner(axes[2], way)
    rest, unit = plus(plus(times(u, axes[0]), v, axes[1]), w, axes[2]), 1.0 / values[SCALE].real
    return plus(plus(triple(values, ORIGIN), unit, way), unit, rest)


@kernel(VECTOR, MATRIX, MATRIX_OUT, allocates=False)
def to_local(values: Array, points: Array, out: Array) -> Turns:
    """Leave a block of points in the rows U, V and W. Returns what `write_slopes` needs."""
    count, solid, scale = len(points), points.shape[1] == 3, values[SCALE]
    x0, y0, z0 = triple(values, ORIGIN)
    u, v, w = axes_of(values)
    u, v, w = times(scale, u), times(scale, v), times(scale, w)
    du, dv, dw = triple(values, SHIFT_U)
    flat = points.reshape(-1)  # with a constant stride, these loops vectorise
    if solid:
        for i in range(count):
            out[U, i], out[V, i], out[W, i] = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
    else:
        for i in range(count):
            out[U, i], out[V, i] = flat[2 * i], flat[2 * i + 1]
    for i in range(count, padded(count)):
        out[U, i], out[V, i], out[W, i] = x0, y0, z0
    for i in range(0, count, LANES):
        x, y, z = read_local(out, i)
        way = x - x0, y - y0, z - z0 if solid else splat(0.0)
        write(out, U, i, inner(u, way) - du)
        write(out, V, i, inner(v, way) - dv)
        write(out, W, i, inner(w, way) - dw)
    about_v, about_w = values[TURN_V], values[TURN_W]
    return math.cos(about_v), math.sin(about_v), math.cos(about_w), math.sin(about_w)


@subroutine(forceinline=True)
def read_local(out: Array, i: int) -> tuple[Lanes, Lanes, Lanes]:
    return read(out, U, i), read(out, V, i), read(out, W, i)


@subroutine(forceinline=True)
def write_slopes(
    out: Array, rows: Indices, i: int, values: Array, turns: Turns, local: Triple, gradient: Triple
) -> None:
    """The derivatives of a distance by the pose, from its gradient in (u, v, w).

    Turning about an axis changes it by the moment of the gradient about that axis.
    """
    cos_v, sin_v, cos_w, sin_w = turns
    arm = local[0] + values[SHIFT_U], local[1] + values[SHIFT_V], local[2] + values[SHIFT_W]
    moment = cross(gradient, arm)
    about_u = cos_v * (cos_w * moment[0] - sin_w * moment[1]) + sin_v * moment[2]
    write_slope(out, rows[SHIFT_U], i, -gradient[0])
    write_slope(out, rows[SHIFT_V], i, -gradient[1])
    write_slope(out, rows[SHIFT_W], i, -gradient[2])
    write_slope(out, rows[TURN_U], i, about_u)
    write_slope(out, rows[TURN_V], i, sin_w * moment[0] + cos_w * moment[1])
    write_slope(out, rows[TURN_W], i, moment[2])


@subroutine(forceinline=True)
def write_slope(out: Array, row: int, i: int, slope: Lanes) -> None:
    """Once this is inlined, a derivative that is not wanted is not computed either."""
    if row != UNUSED:
        write(out, row, i, slope)


@subroutine(forceinline=True)
def polar(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The length of an offset (a, b), and its direction: any, if the length is 0."""
    length = sqrt(a * a + b * b)
    return length, where(length > 0.0, a / length, 1.0), where(length > 0.0, b / length, 0.0)


@subroutine()
def put(out: Any, start: int, vector: Triple, count: int) -> None:
    for j in range(count):
        out[start + j] = vector[j]


@subroutine()
def orientation(direction: Triple) -> float:
    """The sign that makes a direction's largest component positive."""
    largest = direction[0].real
    for j in range(1, 3):
        if abs(direction[j].real) > abs(largest):
            largest = direction[j].real
    return 1.0 if largest > 0.0 else -1.0


@subroutine()
def put_axis(out: Any, through: Triple, direction: Triple, centroid: Triple, count: int) -> float:
    """Write a line's point nearest to the centroid, and its direction. Returns `orientation`."""
    sign = orientation(direction)
    along = inner(plus(centroid, -1.0, through), direction)
    put(out, 0, plus(through, along, direction), count)
    put(out, count, times(sign, direction), count)
    return sign


@subroutine(forceinline=True)
def radial(curvature: float, u: Lanes, v: Lanes, w: Lanes) -> tuple[Lanes, Triple, Lanes]:
    """The distance from the centre less the radius, signed as the curvature is.

    Its gradient and its derivative by the curvature come with it. All three are written so that
    they lose no digits as the curvature goes to 0.
    """
    sideways, along = u * u + w * w, 1.0 - curvature * v
    reach = sqrt(curvature * curvature * sideways + along * along)
    distance = (curvature * sideways - v * (1.0 + along)) / (1.0 + reach)
    inverse = 1.0 / reach
    gradient = curvature * inverse * u, -inverse * along, curvature * inverse * w
    return distance, gradient, 0.5 * inverse * (sideways + (v - distance) * (v + distance))


@subroutine()
def centre_of(values: Any, axes: tuple[Triple, Triple, Triple]) -> tuple[Triple, Any, float]:
    """The centre and the radius in the data's units, and the sign that makes outside positive."""
    arm = 1.0 / (values[CURVATURE] + 1e-150)  # a trace may pass through a straight line
    sign = math.copysign(1.0, arm.real)
    return place(values, axes, (0j, arm, 0j)), sign / values[SCALE].real * arm, sign


@kernel(*DEGENERACY_SIGNATURE, allocates=False, brief=True)
def is_straight(values: Array, rounding: float) -> bool:
    return not abs(values[CURVATURE]) > rounding


@kernel(*DOUBT_SIGNATURE, allocates=False)
def _doubt_radius(estimates: Array, errors: Array, dof: int) -> int:
    """Whether no curvature at all is within three standard errors, or the 95% interval."""
    radius, error = estimates[-1], errors[-1]
    if not 13.0 * error > radius:  # Student's t is never larger
        return 0
    return int(max(3.0, t_quantile(0.95, float(dof) if dof else math.inf)) * error > radius)


def round_shape(name: str, flat: str) -> dict[str, Any]:
    """The fields of a `Shape` whose last member is a radius, and which tends to a `flat` one."""
    return {
        "name": name,
        "is_degenerate": is_straight,
        "degeneracy": f"A {flat} fits `points` as well as any {name} does. Add points from further "
        f"around the {name}, or give its `radius`.",
        "doubt": _doubt_radius,
        "doubts": (
            f"The points cover too little of the {name} to determine `radius`: it may be any size, "
            "whatever its standard error says. Add points from further around, or give `radius`.",
        ),
    }
