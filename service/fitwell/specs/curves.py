"""The options of a formula's fit."""

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from fitwell.specs.base import Count, Few, Natural, Positive, Schema, Values, by_name, conflict
from fitwell.specs.common import Bounds, Confident, Predicting, Robust, Spec

Method: TypeAlias = Literal[
    "levenberg-marquardt", "gauss-newton", "gradient-descent", "stochastic-gradient-descent"
]
Search: TypeAlias = Literal["auto", "always", "never"]
Weighting: TypeAlias = Literal["1/y", "1/y^2", "1/x", "1/x^2"]
Expressions: TypeAlias = Annotated[dict[str, str], *by_name(str)]


class FormulaOptions(Schema):
    formula: str | None = None
    """Such as `a*exp(-b*x) + c`. Every name that is not a feature is a parameter."""
    preset: str | None = None
    """A name from `GET /v1/presets`, instead of `formula`."""
    initial: Values = Field(default_factory=dict)
    """Starting values for some, all or none of the parameters. The rest are searched for."""
    bounds: Bounds = Field(default_factory=dict)
    """Limits on parameters, by name."""
    fixed: Values = Field(default_factory=dict)
    """Parameters that are held at a value instead of fitted."""


class NonlinearSpec(Confident, Predicting, Robust, FormulaOptions, Spec):
    """Fits the parameters of a formula or a preset. It needs no starting values."""

    kind: Literal["nonlinear"] = "nonlinear"
    include: Few[Literal["residuals", "covariance", "trace"]] = Field(default_factory=list)
    """Extra members of the response."""
    intervals: Literal["profile", "linear"] = "profile"
    """Default `profile`: profile-likelihood intervals. `linear`: estimate ± t × standard error."""
    derived: Expressions = Field(default_factory=dict)
    """Further quantities to estimate, by name: expressions in the parameters, such as `ln(2)/k`."""
    method: Method = "levenberg-marquardt"
    """Default `levenberg-marquardt`."""
    search: Search | None = None
    """When to search for a start. Default `auto`: when one is missing, or leads to a poor fit."""
    weighting: Weighting | None = None
    """Weights from `x`, or from the fitted curve until they settle. Not together with `sigma`."""
    noise: Literal["gaussian", "poisson"] = "gaussian"
    """`poisson` fits counts by maximum likelihood. Default `gaussian`."""
    sigma_ratio: Positive | Few[Positive] | None = None
    """Errors in `x` of which only σx/σy is known: one number, or one for each feature."""
    max_iterations: Natural | None = None
    """Stop here and answer with `converged: false`, instead of with an error."""
    tolerance: Positive | None = None
    """Stop at this relative change. By default the fit goes as far as float64 allows."""
    seed: Natural = 0
    """Seeds the search and the stochastic method. Default 0."""
    learning_rate: Positive | None = None
    """Gradient methods only. By default it adapts."""
    batch_size: Count | None = None
    """Rows in each step of the stochastic method."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.formula is None) == (self.preset is None):
            raise conflict("formula", "Give either `formula` or `preset`.")
        if self.noise == "poisson" and self.weighting is not None:
            raise conflict(
                "weighting", "`noise: poisson` brings its own weights. Leave out `weighting`."
            )
        if self.noise == "poisson" and self.loss != "squared":
            raise conflict(
                "loss",
                "`noise: poisson` has its own cost, so it cannot go with a robust `loss`. Give a "
                "faulty bin a `sample_weight` of 0.",
            )
        return self
