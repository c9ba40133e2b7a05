"""The options of a shape's fit."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fitwell.specs.base import LISTED, Few, Positive, conflict
from fitwell.specs.common import Robust, Spec


class ShapeSpec(Robust, Spec):
    include: Few[Literal["residuals", "covariance", "trace"]] = Field(default_factory=list)
    """Extra members of the response."""


class RoundSpec(ShapeSpec):
    radius: Positive | None = None
    """Hold the radius at this value, and fit the rest."""


class LineSpec(ShapeSpec):
    """Minimises the squared orthogonal distances of points from a line, in 2-D or 3-D."""

    kind: Literal["line"] = "line"


class PlaneSpec(ShapeSpec):
    """Minimises the squared orthogonal distances of points from a plane."""

    kind: Literal["plane"] = "plane"


class CircleSpec(RoundSpec):
    """Minimises the squared orthogonal distances of points from a circle, in 2-D or 3-D."""

    kind: Literal["circle"] = "circle"
    include: Few[Literal["residuals", "covariance", "trace", "roundness"]] = Field(  # type: ignore[assignment]
        default_factory=list
    )
    """Extra members of the response. `roundness` is for 2-D points."""


class EllipseSpec(ShapeSpec):
    """Minimises the squared orthogonal distances of points from an ellipse."""

    kind: Literal["ellipse"] = "ellipse"


class SphereSpec(RoundSpec):
    """Minimises the squared orthogonal distances of points from a sphere."""

    kind: Literal["sphere"] = "sphere"


class CylinderSpec(RoundSpec):
    """Minimises the squared orthogonal distances of points from a cylinder."""

    kind: Literal["cylinder"] = "cylinder"
    direction: Annotated[list[float], Field(min_length=3, max_length=3), LISTED] | None = None
    """A nominal axis, as on a drawing. The fit returns the minimum that is nearest to it."""

    @model_validator(mode="after")
    def _direction_has_length(self) -> Self:
        if self.direction is not None and not any(self.direction):
            raise conflict("direction", "`direction` is all 0, so it points nowhere.")
        return self
