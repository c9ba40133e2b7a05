"""The options that several kinds of fit share."""

import math
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import ConfigDict, Field

from fitwell.specs.arrays import Points
from fitwell.specs.base import Level, Positive, Schema, by_name

Loss: TypeAlias = Literal["squared", "huber", "cauchy", "bisquare"]

DEFAULT_LEVEL = 0.95


class Spec(Schema):
    """What to fit: a request without its data. Each kind narrows these two fields."""

    kind: str
    include: list[Any] = Field(default_factory=list)


class Predicting(Schema):
    predict_at: Points | None = None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""


class Confident(Schema):
    level: Level = DEFAULT_LEVEL
    """The confidence level. Default 0.95."""


class Robust(Schema):
    loss: Loss = "squared"
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: Positive | None = None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""


class Bound(Schema):
    """The range of one parameter or weight."""

    model_config = ConfigDict(frozen=True)

    min: float = Field(default_factory=lambda: -math.inf)
    """The least value. Default none."""
    max: float = Field(default_factory=lambda: math.inf)
    """The greatest value. Default none."""


Bounds: TypeAlias = Annotated[dict[str, Bound], *by_name(Bound)]
