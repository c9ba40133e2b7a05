"""The options of ordinary least squares, and those that all linear fits share."""

from typing import Annotated, ClassVar, Literal, Self, TypeAlias

from pydantic import AfterValidator, Field, model_validator

from fitwell.formula import is_bare_sum
from fitwell.specs.arrays import flaw
from fitwell.specs.base import LISTED, Few, Natural, Schema, conflict
from fitwell.specs.common import Bounds, Confident, Predicting, Robust, Spec


def _one_term(text: str) -> str:
    """In R's formulas `+` and `-` add and remove terms, so a sum is seldom meant as one term."""
    if is_bare_sum(text):
        raise flaw(
            'has `+` or `-` outside brackets. List separate terms separately, as in ["a", "b"], '
            "or write `(a + b)` to fit one weight to a sum. To leave the intercept out, set "
            "`fit_intercept` to false"
        )
    return text


Term: TypeAlias = Annotated[str, AfterValidator(_one_term)]


class LinearOptions(Predicting):
    fit_intercept: bool = True
    """Default true. The intercept is never penalised."""
    nonnegative: bool = False
    """Hold every weight at 0 or more. Default false."""
    bounds: Bounds = Field(default_factory=dict)
    """The range of each named term's weight, in the data's units. A category's name stands for
    all its levels."""


class TermOptions(Schema):
    degree: Natural = 1
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: Annotated[list[Term], Field(min_length=1, fail_fast=True), LISTED] | None = None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first where
    other terms span it. A sum is one term only in brackets: `(a + b)`."""

    @model_validator(mode="after")
    def _terms_or_degree(self) -> Self:
        if self.terms is not None and self.degree != 1:
            raise conflict("degree", "Give `terms` or `degree`, not both. A term may be `x^2`.")
        if self.degree == 0 and not self.__dict__.get("fit_intercept", True):
            raise conflict(
                "degree", "Degree 0 is the intercept alone, so it needs `fit_intercept`."
            )
        return self


class OlsOptions(Confident, LinearOptions):
    include: Few[
        Literal[
            "residuals", "covariance", "leverage", "studentized_residuals", "cooks_distance", "vif"
        ]
    ] = Field(default_factory=list)
    """Extra members of the response."""


class OlsSpec(Robust, OlsOptions, TermOptions, Spec):
    """Minimises RSS over linear terms, with standard errors, tests and diagnostics."""

    tau: ClassVar[None] = None
    mu: ClassVar[None] = None
    standardize: ClassVar[bool] = True

    kind: Literal["ols"] = "ols"
    covariance_type: Literal["classical", "hc1", "hc3", "cluster", "hac"] = "classical"
    """What the standard errors allow for: `classical` (default) equal, independent noise; `hc1`
    and `hc3` unequal noise; `cluster` noise shared within each `cluster`; `hac` noise that is
    correlated between rows up to `lags` apart."""
    lags: Natural | None = None
    """For `hac`: how many rows apart the noise may be correlated."""

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.covariance_type == "hac" and self.lags is None:
            raise conflict("lags", "`hac` needs `lags`. A usual choice is 4·(n/100)^(2/9).")
        if self.covariance_type != "hac" and self.lags is not None:
            raise conflict("lags", '`lags` goes only with `"covariance_type": "hac"`.')
        if self.loss == "squared":
            if self.loss_scale is not None:
                raise conflict("loss_scale", "`loss_scale` needs a robust `loss`, such as `huber`.")
        elif self.covariance_type != "classical":
            raise conflict(
                "covariance_type",
                "A robust `loss` has standard errors of its own. Leave one of the two out.",
            )
        elif {"leverage", "studentized_residuals", "cooks_distance"}.intersection(self.include):
            raise conflict(
                "include",
                "Leverage, studentized residuals and Cook's distance describe least squares. "
                "Under a robust `loss`, see `outliers`.",
            )
        return self
