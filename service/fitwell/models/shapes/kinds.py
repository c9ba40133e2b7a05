"""The shapes, as kinds of fit."""

from functools import partial
from typing import Any

from fitwell.models.kind import Kind
from fitwell.models.shapes import circle, cylinder, ellipse, flat, sphere
from fitwell.models.shapes.fit import plan_shapes
from fitwell.models.shapes.geometry import Shape
from fitwell.specs import shapes as specs
from fitwell.specs.data import PlanarData, PointData, SpatialData

_DATA = {(2,): PlanarData, (3,): SpatialData, (2, 3): PointData}

_RING: list[Any] = [[5.1, 2], [4.1, 4.1], [2, 4.9], [-0.1, 4.2], [-1, 2], [2, -1.1]]
_OVAL = [[6, 1], [4.1, 2.7], [2, 3], [-1, 2.3], [-2, 1.1], [0, -0.7], [2.1, -1], [5, -0.3]]
_SLOPE = [[0, 0, 1], [1, 0, 1.5], [0, 1, 0.8], [1, 1, 1.2], [2, 1, 1.8], [1, 2, 1]]
_BALL = [[3, 1, 1], [1, 3.1, 1], [1, 1, 2.9], [-1, 1, 1], [1, -1, 1.1], [2.2, 2.1, 2.2], [1, 1, -1]]
_PIPE = [[x + z / 50, y, z] for z in (0, 4, 9) for x, y in _RING]


def _kind(spec: Any, result: Any, points: list[Any], *shapes: Shape) -> Kind:
    return Kind(
        f"{'An' if shapes[0].name[0] in 'aeiou' else 'A'} {shapes[0].name}",
        spec,
        _DATA[tuple(shape.coordinates for shape in shapes)],
        partial(plan_shapes, shapes),
        result,
        example={"points": points},
        series_options=tuple(spec.model_fields.keys() & {"radius"}),
    )


KINDS = (
    _kind(
        specs.LineSpec,
        flat.LineFit,
        [[0, 1], [1, 2.1], [2, 2.9], [3, 4]],
        flat.LINE,
        flat.LINE_IN_SPACE,
    ),
    _kind(specs.PlaneSpec, flat.PlaneFit, _SLOPE, flat.PLANE),
    _kind(specs.CircleSpec, circle.CircleFit, _RING, circle.CIRCLE, circle.CIRCLE_IN_SPACE),
    _kind(specs.EllipseSpec, ellipse.EllipseFit, _OVAL, ellipse.ELLIPSE),
    _kind(specs.SphereSpec, sphere.SphereFit, _BALL, sphere.SPHERE),
    _kind(specs.CylinderSpec, cylinder.CylinderFit, _PIPE, cylinder.CYLINDER),
)
