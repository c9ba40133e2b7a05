"""The cylinder: a circle in u and v, about an axis along w."""

import math
from typing import Any, Literal

import numpy as np
from typing_extensions import TypedDict

from fitwell.arrays import Array
from fitwell.models.shapes import geometry, starts
from fitwell.models.shapes.circle import radial_distances
from fitwell.models.shapes.geometry import (
    AXES,
    CURVATURE,
    DIMENSIONS_SIGNATURE,
    NOMINAL,
    SHIFT_V,
    START_SIGNATURE,
    TURN_U,
    TURN_V,
    TURN_W,
    XYZ,
    Shape,
)
from fitwell.models.shapes.results import ShapeFit
from fitwell.numerics.jit import kernel
from fitwell.specs.results import Maybe

_GUESSES, _GRID = 4, 8
_GOLDEN_ANGLE = math.pi * (3.0 - math.sqrt(5.0))


class CylinderErrors(TypedDict):
    """Standard errors. Null with no degrees of freedom, and for a radius that was held."""

    point: list[Maybe]
    direction: list[Maybe]
    radius: Maybe


class CylinderFit(ShapeFit):
    """A cylinder. A residual is positive outside it."""

    kind: Literal["cylinder"]
    point: list[float]
    """The nearest on its axis to the points' centroid."""
    direction: list[float]
    """Of its axis: of length 1, with its largest component positive."""
    radius: float
    std_errors: CylinderErrors
    arc_degrees: float
    """360 less the widest gap between points around the axis, without the `outliers`."""


@kernel(*START_SIGNATURE)
def _start(points: Array, weights: Array, variant: int, values: Array) -> None:
    """A circle across a guess at the axis.

    That is the request's `direction`; or a principal axis, as for a long or a short cylinder; or
    the direction in which a fitted quadric is straightest; or one of several over a hemisphere.
    """
    nominal = geometry.triple(values, AXES + 6)
    starts.principal_frame(points, weights, 2, values)
    if variant == NOMINAL:
        axes = geometry.axes_of(values)
        w = (
            geometry.inner(nominal, axes[0]),
            geometry.inner(nominal, axes[1]),
            geometry.inner(nominal, axes[2]),
        )
    elif variant < 3:
        w = 1.0 * (variant == 0), 1.0 * (variant == 1), 1.0 * (variant == 2)
    elif variant == 3:
        quadric = starts.fit_quadric(points, weights, values)
        w = geometry.triple(starts.eigenvectors(np.ascontiguousarray(quadric[:3, :3]))[0], 0)
    else:
        height, angle = (variant - _GUESSES + 0.5) / _GRID, variant * _GOLDEN_ANGLE
        ring = math.sqrt(1.0 - height * height)
        w = ring * math.cos(angle), ring * math.sin(angle), height
    u, v = starts.across(w)
    starts.set_axes(values, u, v, w)
    starts.fit_round(points, weights, 2, values)


@kernel(*DIMENSIONS_SIGNATURE, allocates=False)
def _dimensions(values: Any, centroid: Array, out: Any) -> float:
    axes = geometry.axes_of(values)
    centre, out[6], sign = geometry.centre_of(values, axes)
    geometry.put_axis(out, centre, axes[2], geometry.triple(centroid, 0), 3)
    return sign


CYLINDER = Shape(
    **geometry.round_shape("cylinder", "plane"),
    coordinates=3,
    free=(SHIFT_V, TURN_U, TURN_V, TURN_W, CURVATURE),
    distances=radial_distances,
    start=_start,
    dimensions=_dimensions,
    members={"point": XYZ, "direction": XYZ, "radius": ()},
    span=3,
    subset=5,
    variants=_GUESSES + _GRID,
    has_arc=True,
)
