"""The sphere."""

from typing import Any, Literal

from typing_extensions import TypedDict

from fitwell.arrays import Array, Indices
from fitwell.models.shapes import geometry
from fitwell.models.shapes.geometry import (
    CURVATURE,
    DIMENSIONS_SIGNATURE,
    SHIFT_V,
    START_SIGNATURE,
    TURN_U,
    TURN_W,
    XYZ,
    Shape,
)
from fitwell.models.shapes.results import ShapeFit
from fitwell.models.shapes.starts import fit_round, principal_frame
from fitwell.numerics.jit import kernel
from fitwell.numerics.simd import LANES, write
from fitwell.optimize.problem import MODEL_SIGNATURE
from fitwell.specs.results import Maybe


class SphereErrors(TypedDict):
    """Standard errors. Null with no degrees of freedom, and for a radius that was held."""

    center: list[Maybe]
    radius: Maybe


class SphereFit(ShapeFit):
    """A sphere. A residual is positive outside it."""

    kind: Literal["sphere"]
    center: list[float]
    radius: float
    std_errors: SphereErrors


@kernel(*MODEL_SIGNATURE, allocates=False)
def _distances(
    rows: Indices, values: Array, points: Array, start: int, count: int, _: bool, out: Array
) -> bool:
    turns = geometry.to_local(values, points[start : start + count], out)
    for i in range(0, count, LANES):
        local = geometry.read_local(out, i)
        distance, gradient, bend = geometry.radial(values[CURVATURE], local[0], local[1], local[2])
        write(out, 0, i, distance)
        geometry.write_slope(out, rows[CURVATURE], i, bend)
        geometry.write_slopes(out, rows, i, values, turns, local, gradient)
    return True


@kernel(*START_SIGNATURE)
def _start(points: Array, weights: Array, _: int, values: Array) -> None:
    principal_frame(points, weights, 1, values)
    fit_round(points, weights, 3, values)


@kernel(*DIMENSIONS_SIGNATURE, allocates=False)
def _dimensions(values: Any, _: Array, out: Any) -> float:
    centre, out[3], sign = geometry.centre_of(values, geometry.axes_of(values))
    geometry.put(out, 0, centre, 3)
    return sign


SPHERE = Shape(
    **geometry.round_shape("sphere", "plane"),
    coordinates=3,
    free=(SHIFT_V, TURN_U, TURN_W, CURVATURE),
    distances=_distances,
    start=_start,
    dimensions=_dimensions,
    members={"center": XYZ, "radius": ()},
    span=3,
    subset=4,
)
