"""The ellipse, as the conic a·u² + 2b·uv + c·v² = 2v, where a is its curvature at the origin.

Unlike a centre, two axes and an angle, that stays regular through a circle and a parabola.
"""

import cmath
import math
from typing import Any, Literal

from typing_extensions import TypedDict

from fitwell.arrays import Array, Indices
from fitwell.models.shapes import geometry, starts
from fitwell.models.shapes.geometry import (
    CURVATURE,
    DEGENERACY_SIGNATURE,
    DIMENSIONS_SIGNATURE,
    DOUBT_SIGNATURE,
    FORM,
    SCALE,
    SHIFT_V,
    START_SIGNATURE,
    TURN_W,
    XY,
    Shape,
)
from fitwell.models.shapes.results import ShapeFit
from fitwell.numerics.jit import kernel, subroutine
from fitwell.numerics.simd import LANES, Lanes, anywhere, greater, splat, sqrt, where, write
from fitwell.optimize.problem import MODEL_SIGNATURE
from fitwell.specs.results import Maybe

# Semi-axes that differ by less than 3.5 standard errors leave the angle an error above this.
_VAGUEST_ANGLE = 1.0 / 7.0


class EllipseErrors(TypedDict):
    """Standard errors. Null with no degrees of freedom."""

    center: list[Maybe]
    semi_axes: list[Maybe]
    angle: Maybe


class EllipseFit(ShapeFit):
    """An ellipse. A residual is positive outside it."""

    kind: Literal["ellipse"]
    center: list[float]
    semi_axes: list[float]
    """The major one first."""
    angle: float
    """Of the major axis from the x axis, in radians, above −π/2 and at most π/2."""
    std_errors: EllipseErrors


@subroutine(forceinline=True)
def _multiplier(level: Lanes, n1: Lanes, n2: Lanes, most: float, least: float) -> Lanes:
    """The Lagrange multiplier t of the point on the conic that is nearest to a given one.

    At the given point the conic's polynomial is `level`, and half its gradient has components n
    along the eigenvectors, whose eigenvalues λ are `most` and `least`. The nearest point lies
    t·n/(1 + t·λ) away along each. The polynomial there falls steadily with t between its poles, so
    a bracket guards Newton's method.
    """
    low = splat(-1.0 / most if most > 0.0 else -1e150)
    high = splat(-1.0 / least if least < 0.0 else 1e150)
    t = splat(0.0)
    for _ in range(100):
        s1, s2 = 1.0 / (1.0 + t * most), 1.0 / (1.0 + t * least)
        q1, q2 = n1 * n1 * s1, n2 * n2 * s2
        excess = level - t * (q1 * (1.0 + s1) + q2 * (1.0 + s2))
        low, high = where(excess > 0.0, t, low), where(excess < 0.0, t, high)
        newton = t + 0.5 * excess / (q1 * s1 * s1 + q2 * s2 * s2)
        bisected = where(excess < 0.0, 0.5 * (low + t), 0.5 * (t + high))
        before, t = t, where((newton >= low) & (newton <= high), newton, bisected)
        if not anywhere(abs(t - before) * greater(s1, s2) > 1e-9 * abs(t)):
            break
    return t


@kernel(*MODEL_SIGNATURE, allocates=False)
def _distances(
    rows: Indices, values: Array, points: Array, start: int, count: int, _: bool, out: Array
) -> bool:
    turns = geometry.to_local(values, points[start : start + count], out)
    a, b, c = geometry.triple(values, CURVATURE)
    half, angle = math.hypot(0.5 * (a - c), b), 0.5 * math.atan2(2.0 * b, a - c)
    most, least, cosine, sine = (
        0.5 * (a + c) + half,
        0.5 * (a + c) - half,
        math.cos(angle),
        math.sin(angle),
    )
    for i in range(0, count, LANES):
        local = u, v, w = geometry.read_local(out, i)
        nu, nv = a * u + b * v, b * u + c * v - 1.0
        n1, n2 = cosine * nu + sine * nv, cosine * nv - sine * nu
        # On an axis, deep inside, two points are nearest. A nudge chooses one.
        n1, n2 = where(abs(n1) < 1e-9, 1e-9, n1), where(abs(n2) < 1e-9, 1e-9, n2)
        t = _multiplier(u * nu + v * (nv - 1.0), n1, n2, most, least)
        n1, n2 = n1 / (1.0 + t * most), n2 / (1.0 + t * least)
        nu, nv, size = cosine * n1 - sine * n2, sine * n1 + cosine * n2, sqrt(n1 * n1 + n2 * n2)
        u, v, inverse = u - t * nu, v - t * nv, 1.0 / size
        write(out, 0, i, t * size)
        geometry.write_slope(out, rows[CURVATURE], i, 0.5 * inverse * u * u)
        geometry.write_slope(out, rows[FORM], i, inverse * u * v)
        geometry.write_slope(out, rows[FORM + 1], i, 0.5 * inverse * v * v)
        geometry.write_slopes(out, rows, i, values, turns, local, (inverse * nu, inverse * nv, w))
    return True


@kernel(*START_SIGNATURE)
def _start(points: Array, weights: Array, _: int, values: Array) -> None:
    starts.principal_frame(points, weights, 1, values)
    starts.move_onto(starts.fit_quadric(points, weights, values), points, values)


@kernel(*DIMENSIONS_SIGNATURE, allocates=False)
def _dimensions(values: Any, _: Array, out: Any) -> float:
    sign, axes = math.copysign(1.0, values[CURVATURE].real), geometry.axes_of(values)
    a, b, c = geometry.triple(values, CURVATURE)
    determinant = a * c - b * b + 1e-150  # a trace may pass through a parabola
    geometry.put(out, 0, geometry.place(values, axes, (-b / determinant, a / determinant, 0j)), 2)
    a, b, c = sign * a, sign * b, sign * c
    most = 0.5 * (a + c) + cmath.sqrt((0.5 * (a - c)) ** 2 + b * b + 1e-32 * a.real**2) + 1e-150
    unit = 1.0 / values[SCALE].real
    out[2], out[3] = (
        unit * cmath.sqrt(a * most) / determinant,
        unit * cmath.sqrt(a / determinant / most),
    )
    # Twice the angle of the major axis is that of (c − a, −2b) in u and v.
    (ux, uy, _uz), (vx, vy, _vz) = axes[0], axes[1]
    x = (c - a) * (ux * ux - uy * uy) - 2.0 * b * (ux * vx - uy * vy)
    y = (c - a) * 2.0 * ux * uy - 2.0 * b * (ux * vy + uy * vx)
    turning = (x.real * y.imag - y.real * x.imag) / (x.real**2 + y.real**2)
    angle = 0.5 * math.atan2(y.real, x.real)
    out[4] = complex(angle if angle > -0.5 * math.pi else -angle, 0.5 * turning)
    return sign


@kernel(*DEGENERACY_SIGNATURE, allocates=False, brief=True)
def _is_open(values: Array, rounding: float) -> bool:
    a, b, c = geometry.triple(values, CURVATURE)
    return not a * c - b * b > 1e4 * max(rounding, 1e-16) * max(a * a, c * c, 1.0)


@kernel(*DOUBT_SIGNATURE, allocates=False)
def _doubt(estimates: Array, errors: Array, _: int) -> int:
    major, minor, major_error, angle_error = estimates[2], estimates[3], errors[2], errors[4]
    if 3.0 * major_error > major:
        return 1
    return 2 if angle_error > _VAGUEST_ANGLE or major - minor < 1e-9 * major else 0


ELLIPSE = Shape(
    "ellipse",
    coordinates=2,
    free=(SHIFT_V, TURN_W, CURVATURE, FORM, FORM + 1),
    distances=_distances,
    start=_start,
    dimensions=_dimensions,
    members={"center": XY, "semi_axes": ("major", "minor"), "angle": ()},
    span=2,
    subset=5,
    is_degenerate=_is_open,
    degeneracy="A parabola or a hyperbola fits `points` better than any ellipse does. Add points "
    "from further around the ellipse.",
    doubt=_doubt,
    doubts=(
        "The points cover too little of the ellipse to determine `semi_axes`: a parabola fits "
        "about as well. Add points from further around it.",
        "The points do not tell the ellipse from a circle, so `angle` means nothing. "
        "Fit a circle instead.",
    ),
)
