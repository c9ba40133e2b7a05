"""The circle, in the plane of u and v, and its roundness by the reference circles of metrology."""

import math
from functools import partial
from typing import Any, Literal, NotRequired

import numpy as np
from typing_extensions import TypedDict

from fitwell.arrays import Array, Indices
from fitwell.models.shapes import geometry
from fitwell.models.shapes.geometry import (
    CURVATURE,
    DIMENSIONS_SIGNATURE,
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
from fitwell.models.shapes.starts import fit_round, principal_frame
from fitwell.numerics.jit import kernel
from fitwell.numerics.simd import LANES, splat, where, write
from fitwell.optimize.problem import MODEL_SIGNATURE
from fitwell.runtime.budget import checkpoint
from fitwell.specs.results import Maybe

# Few points touch the circles. These many join the problem in a round, the worst first.
_POINTS_PER_ROUND = 8
_MOST_ROUNDS = 200
# Nearly straight points are held best by parallel lines. The centre goes no further than this.
_FARTHEST = 1e7


class Roundness(TypedDict):
    """Of the points that are no `outliers`, whatever their weights."""

    minimum_zone: Maybe
    """The least gap between two concentric circles that hold all the points."""
    inscribed_radius: Maybe
    """Of the largest circle inside the points. Null on less than half a turn."""
    circumscribed_radius: Maybe
    """Of the smallest circle around the points. Null on less than half a turn."""


class CircleErrors(TypedDict):
    """Standard errors. Null with no degrees of freedom, and for a radius that was held."""

    center: list[Maybe]
    normal: NotRequired[list[Maybe]]
    radius: Maybe


class CircleFit(ShapeFit):
    """A circle. A residual is positive outside it."""

    kind: Literal["circle"]
    center: list[float]
    normal: NotRequired[list[float]]
    """In 3-D: that of its plane, of length 1, with its largest component positive."""
    radius: float
    std_errors: CircleErrors
    arc_degrees: float
    """360 less the widest gap between neighbouring points, without the `outliers`."""
    roundness: NotRequired[Roundness]


@kernel(*MODEL_SIGNATURE, allocates=False)
def radial_distances(
    rows: Indices, values: Array, points: Array, start: int, count: int, _: bool, out: Array
) -> bool:
    """The distances ignore w, so they serve a cylinder too."""
    turns = geometry.to_local(values, points[start : start + count], out)
    for i in range(0, count, LANES):
        local = geometry.read_local(out, i)
        distance, gradient, bend = geometry.radial(
            values[CURVATURE], local[0], local[1], splat(0.0)
        )
        write(out, 0, i, distance)
        geometry.write_slope(out, rows[CURVATURE], i, bend)
        geometry.write_slopes(out, rows, i, values, turns, local, gradient)
    return True


@kernel(*MODEL_SIGNATURE, allocates=False)
def _offsets(
    rows: Indices, values: Array, points: Array, start: int, count: int, _: bool, out: Array
) -> bool:
    """In space, the offset is the radial distance and w. Its length takes the first one's sign."""
    turns, transverse = (
        geometry.to_local(values, points[start : start + count], out),
        rows[PARAMETERS:],
    )
    for i in range(0, count, LANES):
        local = geometry.read_local(out, i)
        distance, (du, dv, _dw), bend = geometry.radial(
            values[CURVATURE], local[0], local[1], splat(0.0)
        )
        sign = where(distance < 0.0, -1.0, 1.0)
        length, cosine, sine = geometry.polar(sign * distance, sign * local[2])
        write(out, 0, i, sign * length)
        geometry.write_slope(out, rows[CURVATURE], i, cosine * bend)
        geometry.write_slope(out, transverse[CURVATURE], i, sine * bend)
        geometry.write_slopes(out, rows, i, values, turns, local, (cosine * du, cosine * dv, sine))
        geometry.write_slopes(
            out, transverse, i, values, turns, local, (sine * du, sine * dv, -cosine)
        )
    return True


@kernel(*START_SIGNATURE)
def _start(points: Array, weights: Array, _: int, values: Array) -> None:
    principal_frame(points, weights, 2, values)
    fit_round(points, weights, 2, values)


@kernel(*DIMENSIONS_SIGNATURE, allocates=False)
def _dimensions(values: Any, _: Array, out: Any) -> float:
    axes, solid = geometry.axes_of(values), len(out) > 3
    centre, out[-1], sign = geometry.centre_of(values, axes)
    geometry.put(out, 0, centre, 3 if solid else 2)
    geometry.put(out, 3, geometry.times(geometry.orientation(axes[2]), axes[2]), 3 if solid else 0)
    return sign


def roundness(points: Array, fit: dict[str, Any]) -> Roundness:
    around, closed = (points - fit["center"]) @ [1, 1j], fit["arc_degrees"] > 180.0
    return {
        "minimum_zone": _least(around, (1.0, -1.0)),
        "inscribed_radius": -_least(around, (-1.0,)) if closed else math.nan,
        "circumscribed_radius": _least(around, (1.0,)) if closed else math.nan,
    }


def _least(points: np.ndarray, signs: tuple[float, ...]) -> float:
    """The least Σ max(sign·radius) over centres near 0, by linear programmes in a trust region.

    Radii are measured from their mean in units of their range, as the solver's tolerances assume.
    """
    from scipy.optimize import linprog  # slow to import

    def merit(centre: complex) -> float:
        radii = abs(points - centre)
        return float(sum((sign * radii).max() for sign in signs))

    centre, least = 0j, merit(0j)
    mean, unit = abs(points).mean(), np.ptp(abs(points)) or 1.0
    region, touching = 10.0, [np.empty(0, int) for _ in signs]
    for _ in range(_MOST_ROUNDS):
        checkpoint()
        ways = points - centre
        radii, outward = (abs(ways) - mean) / unit, np.exp(1j * np.angle(ways))
        step, heights = 0j, np.full(len(signs), -np.inf)
        while _add_violators(touching, signs, radii - (outward.conj() * step).real, heights):
            rows = [
                np.c_[
                    -sign * outward[at].real, -sign * outward[at].imag, -np.tile(own, (len(at), 1))
                ]
                for sign, at, own in zip(signs, touching, np.eye(len(signs)), strict=True)
            ]
            limits = [-sign * radii[at] for sign, at in zip(signs, touching, strict=True)]
            bounds = [(-region, region)] * 2 + [(None, None)] * len(signs)
            found = linprog(
                [0, 0, *[1] * len(signs)], np.vstack(rows), np.hstack(limits), bounds=bounds
            ).x
            step, heights = complex(*found[:2]), found[2:]
        promised = least - (heights.sum() * unit + sum(signs) * mean)
        if promised <= 1e-10 * unit + 4e-16 * mean or region > _FARTHEST:
            break
        gain = least - merit(centre + step * unit)
        if gain > 0.0:
            centre, least = centre + step * unit, least - gain
        region = 2.0 * region if gain > 0.5 * promised else 0.25 * abs(step)
    return least


def _add_violators(
    touching: list[np.ndarray], signs: tuple[float, ...], radii: Array, heights: Array
) -> bool:
    """Whether the programme must be solved, now with the points that most overstep its circles."""
    again = bool(np.isinf(heights).any())
    for side, sign in enumerate(signs):
        excess = sign * radii
        worst = np.argpartition(-excess, min(_POINTS_PER_ROUND, len(radii) - 1))[:_POINTS_PER_ROUND]
        new = np.setdiff1d(worst[excess[worst] > heights[side] + 1e-12], touching[side])
        touching[side], again = np.append(touching[side], new), again or len(new) > 0
    return again


_circle = partial(
    Shape,
    **geometry.round_shape("circle", "straight line"),
    start=_start,
    dimensions=_dimensions,
    span=2,
    subset=3,
    has_arc=True,
)
CIRCLE = _circle(
    coordinates=2,
    free=(SHIFT_V, TURN_W, CURVATURE),
    distances=radial_distances,
    members={"center": XY, "radius": ()},
    roundness=roundness,
)
CIRCLE_IN_SPACE = _circle(
    coordinates=3,
    free=(SHIFT_V, SHIFT_W, TURN_U, TURN_V, TURN_W, CURVATURE),
    distances=_offsets,
    members={"center": XYZ, "normal": XYZ, "radius": ()},
    components=2,
)
