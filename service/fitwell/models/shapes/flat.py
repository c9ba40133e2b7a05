"""Lines and planes. The points' principal axes are their least-squares fit, and so their start."""

import math
from functools import partial
from typing import Any, Literal

from typing_extensions import TypedDict

from fitwell.arrays import Array, Indices
from fitwell.models.shapes import geometry
from fitwell.models.shapes.geometry import (
    DIMENSIONS_SIGNATURE,
    DOUBT_SIGNATURE,
    PARAMETERS,
    SHIFT_V,
    SHIFT_W,
    START_SIGNATURE,
    TURN_U,
    TURN_V,
    TURN_W,
    XY,
    XYZ,
    Shape,
)
from fitwell.models.shapes.results import ShapeFit
from fitwell.models.shapes.starts import principal_frame
from fitwell.numerics.jit import kernel
from fitwell.numerics.simd import LANES, splat, write
from fitwell.numerics.vectors import dot
from fitwell.optimize.problem import MODEL_SIGNATURE
from fitwell.specs.results import Maybe


class LineErrors(TypedDict):
    """Standard errors. Null with no degrees of freedom."""

    point: list[Maybe]
    direction: list[Maybe]


class LineFit(ShapeFit):
    """A straight line. In 2-D a residual is positive to the left of `direction`."""

    kind: Literal["line"]
    point: list[float]
    """The nearest on the line to the points' centroid."""
    direction: list[float]
    """Of length 1, with its largest component positive."""
    std_errors: LineErrors


class PlaneErrors(TypedDict):
    """Standard errors. Null with no degrees of freedom."""

    point: list[Maybe]
    normal: list[Maybe]


class PlaneFit(ShapeFit):
    """A plane. A residual is positive on the side of `normal`."""

    kind: Literal["plane"]
    point: list[float]
    """The nearest on the plane to the points' centroid."""
    normal: list[float]
    """Of length 1, with its largest component positive."""
    std_errors: PlaneErrors


@kernel(*MODEL_SIGNATURE, allocates=False)
def _heights(
    rows: Indices, values: Array, points: Array, start: int, count: int, _: bool, out: Array
) -> bool:
    """From a plane, or from a line in 2-D, the distance is v."""
    turns, zero = geometry.to_local(values, points[start : start + count], out), splat(0.0)
    for i in range(0, count, LANES):
        local = geometry.read_local(out, i)
        write(out, 0, i, local[1])
        geometry.write_slopes(out, rows, i, values, turns, local, (zero, splat(1.0), zero))
    return True


@kernel(*MODEL_SIGNATURE, allocates=False)
def _offsets(
    rows: Indices, values: Array, points: Array, start: int, count: int, _: bool, out: Array
) -> bool:
    """From a line in space, the offset is (v, w)."""
    turns, zero = geometry.to_local(values, points[start : start + count], out), splat(0.0)
    for i in range(0, count, LANES):
        local = geometry.read_local(out, i)
        distance, cosine, sine = geometry.polar(local[1], local[2])
        write(out, 0, i, distance)
        geometry.write_slopes(out, rows, i, values, turns, local, (zero, cosine, sine))
        geometry.write_slopes(
            out, rows[PARAMETERS:], i, values, turns, local, (zero, -sine, cosine)
        )
    return True


@kernel(*START_SIGNATURE)
def _start(points: Array, weights: Array, _: int, values: Array) -> None:
    principal_frame(points, weights, 1, values)


@kernel(*DIMENSIONS_SIGNATURE, allocates=False)
def _line(values: Any, centroid: Array, out: Any) -> float:
    axes, width = geometry.axes_of(values), len(out) // 2
    through = geometry.place(values, axes, (0j, 0j, 0j))
    sign = geometry.put_axis(out, through, axes[0], geometry.triple(centroid, 0), width)
    return (
        1.0 if width == 3 else sign * math.copysign(1.0, geometry.cross(axes[0], axes[1])[2].real)
    )


@kernel(*DIMENSIONS_SIGNATURE, allocates=False)
def _plane(values: Any, centroid: Array, out: Any) -> float:
    axes, middle = geometry.axes_of(values), geometry.triple(centroid, 0)
    height = geometry.inner(
        geometry.plus(middle, -1.0, geometry.place(values, axes, (0j, 0j, 0j))), axes[1]
    )
    geometry.put(out, 0, geometry.plus(middle, -height, axes[1]), 3)
    geometry.put(out, 3, geometry.times(geometry.orientation(axes[1]), axes[1]), 3)
    return geometry.orientation(axes[1])


@kernel(*DOUBT_SIGNATURE, allocates=False)
def _doubt(_: Array, errors: Array, dof: int) -> int:
    """A direction's variance is that of the points across the shape over n times that along it."""
    turning = errors[len(errors) // 2 :]
    return int(dot(turning, turning) * dof > 0.5)


@kernel(*DOUBT_SIGNATURE, allocates=False)
def _doubt_in_space(estimates: Array, errors: Array, dof: int) -> int:
    """Each point gives a line in space two degrees of freedom."""
    return _doubt(estimates, errors, dof // 2)


def _flat(name: str, member: str, parts: tuple[str, ...], **fields: Any) -> Shape:
    message = (
        f"The points scatter across the {name} nearly as far as along it, so they hardly "
        f"determine `{member}`, and its standard errors are too small."
    )
    members = {"point": parts, member: parts}
    return Shape(name, len(parts), start=_start, members=members, doubts=(message,), **fields)


_a_line = partial(_flat, "line", "direction", dimensions=_line, span=1, subset=2)
LINE = _a_line(XY, free=(SHIFT_V, TURN_W), distances=_heights, doubt=_doubt)
LINE_IN_SPACE = _a_line(
    XYZ,
    free=(SHIFT_V, SHIFT_W, TURN_V, TURN_W),
    distances=_offsets,
    doubt=_doubt_in_space,
    components=2,
)
PLANE = _flat(
    "plane",
    "normal",
    XYZ,
    free=(SHIFT_V, TURN_U, TURN_W),
    distances=_heights,
    dimensions=_plane,
    span=2,
    subset=3,
    doubt=_doubt,
)
