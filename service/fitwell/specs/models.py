"""The requests that use a fitted model."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fitwell.specs.arrays import Column, ColumnOrNumber, Features
from fitwell.specs.base import LISTED, Id, Positive, Schema, conflict
from fitwell.specs.common import Confident
from fitwell.specs.data import Weighted
from fitwell.specs.tables import TableFields


class WithModel(Schema):
    model: dict[str, Any]
    """The `model` of a fit's response, as it was returned."""


class AtPoints(WithModel):
    x: Features | None = None
    """Points shaped like the fit's `x`."""
    y: Column | None = None
    """The true values at `x`. The response gains `mse` and `r2`."""
    interval: Literal["confidence", "prediction"] | None = None
    """For ols and nonlinear models: bound the curve, or one new reading."""


class PredictRequest(TableFields, Weighted, Confident, AtPoints):
    """Evaluates the `model` of an earlier fit, with intervals or its error on new data."""


class Sample(Schema):
    """One unknown."""

    id: Id | None = None
    """Returned with the result. By default, the index of the sample."""
    y: ColumnOrNumber
    """Its replicate readings."""
    dilution: Positive = 1.0
    """How many times it was diluted before it was read. Default 1."""


class InvertRequest(Confident, WithModel):
    """Finds the x at which a model of one feature takes each y, with its interval."""

    y: Column | None = None
    """The readings whose `x` is wanted."""
    samples: Annotated[list[Sample], Field(min_length=1, fail_fast=True), LISTED] | None = None
    """Instead of `y`: unknowns that were read in replicate, or diluted."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.y is None) == (self.samples is None):
            raise conflict("y", "Either `y` or `samples` is required, and not both.")
        return self
