"""The options of ridge, the lasso and the elastic net."""

from typing import Annotated, ClassVar, Literal, Self, TypeAlias, TypeVar

from pydantic import AfterValidator, Field, model_validator
from pydantic_core import PydanticCustomError

from fitwell.arrays import Array
from fitwell.specs.arrays import Integers
from fitwell.specs.base import WHOLE, Few, Natural, Nonnegative, Schema, by_name, conflict
from fitwell.specs.common import Spec
from fitwell.specs.linear import LinearOptions, OlsSpec, TermOptions

Values = TypeVar("Values", float, Array)
Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]
# Factors further from 1 than this would take the penalties out of float64.
_WIDEST_FACTOR = 1e30


def _felt(factor: float) -> float:
    if 0.0 < factor < 1.0 / _WIDEST_FACTOR:
        raise PydanticCustomError("too_small", "Input should be 0, or at least 1e-30")
    return factor


Factor: TypeAlias = Annotated[float, Field(ge=0, le=_WIDEST_FACTOR), AfterValidator(_felt)]


def tau_for(mu: Values, l1_ratio: float) -> Values:
    """The τ for which μ/(μ + 2τ) is `l1_ratio`."""
    return mu * (0.5 * (1.0 - l1_ratio)) / l1_ratio


class HoldOutOptions(LinearOptions):
    folds: Annotated[int, Field(ge=2, le=2**31), WHOLE] | None = None
    """k-fold cross-validation. Default: leave-one-out for a degree or τ, and otherwise 5 folds."""
    seed: Natural = 0
    """Shuffles the rows into folds. Default 0."""
    fold_ids: Integers | None = None
    """The fold of each row, instead of `folds`. A row of -1 is never held out."""
    split: Literal["shuffled", "forward"] = "shuffled"
    """`shuffled` (default), or `forward`: each fold is predicted from the rows before it."""
    rule: Literal["min", "one-std-error"] = "min"
    """`min` (default), or `one-std-error`: the simplest fit within one error of the best."""

    @model_validator(mode="after")
    def _one_scheme(self) -> Self:
        if self.folds is not None and self.fold_ids is not None:
            raise conflict("fold_ids", "Give `folds` or `fold_ids`, not both.")
        if self.seed and self.split == "forward":
            raise conflict("seed", "A `forward` split shuffles nothing, so it takes no `seed`.")
        return self


class PenaltyOptions(Schema):
    standardize: bool = True
    """Scale each term and `y` to unit variance before the penalty applies. Default true."""
    penalty_factors: Annotated[dict[str, Factor], *by_name(Factor)] = Field(default_factory=dict)
    """By term, what multiplies both its penalties: 1 by default, and 0 to leave it free. A
    category's name stands for all its levels."""


class RidgeOptions(PenaltyOptions, HoldOutOptions, TermOptions):
    include: Few[Literal["residuals"]] = Field(default_factory=list)
    """Extra members of the response."""


class LassoOptions(PenaltyOptions, HoldOutOptions, TermOptions):
    include: Few[Literal["residuals", "trace"]] = Field(default_factory=list)
    """Extra members of the response."""


class MixOptions(Schema):
    tau: Nonnegative | None = None
    """τ in RSS + τ‖w‖² + μ‖w‖₁."""
    l1_ratio: Share | None = None
    """Instead of `tau`: μ/(μ + 2τ), as in scikit-learn."""

    @model_validator(mode="after")
    def _one_mix(self) -> Self:
        if self.tau is not None and self.l1_ratio is not None:
            raise conflict("l1_ratio", "Give `tau` or `l1_ratio`, not both.")
        return self


class _Choosing(HoldOutOptions):
    @property
    def chooses(self) -> bool:
        """Whether a penalty is left to cross-validation."""
        raise NotImplementedError

    @property
    def is_ridge(self) -> bool:
        """Whether it may have no μ."""
        given = self.__dict__
        may_drop_mu = "l1_ratio" in given and given["tau"] is None and not given["l1_ratio"]
        return "mu" not in given or given["mu"] == 0.0 or may_drop_mu

    @property
    def penalties(self) -> tuple[float, float]:
        """τ and μ as given, with 0 for one that is not."""
        given = self.__dict__
        mu, ratio = given.get("mu") or 0.0, given.get("l1_ratio")
        return tau_for(mu, ratio) if ratio else given.get("tau") or 0.0, mu

    @model_validator(mode="after")
    def _has_a_choice(self) -> Self:
        for name in HOLD_OUT_FIELDS & self.model_fields_set:
            value, default = getattr(self, name), HoldOutOptions.model_fields[name].default
            if not self.chooses and (default is None or value != default):
                message = f"`{name}` is for choosing a penalty. Leave the penalty out, or `{name}`."
                raise conflict(name, message)
        return self


HOLD_OUT_FIELDS = HoldOutOptions.model_fields.keys() - LinearOptions.model_fields.keys()


class RidgeSpec(RidgeOptions, _Choosing, Spec):
    """Minimises RSS + τ‖w‖². Without `tau`, leave-one-out cross-validation chooses it."""

    mu: ClassVar[None] = None
    l1_ratio: ClassVar[None] = None

    kind: Literal["ridge"] = "ridge"
    tau: Nonnegative | None = None
    """τ in RSS + τ‖w‖². Left out, cross-validation chooses it."""

    @property
    def chooses(self) -> bool:
        return self.tau is None


class LassoSpec(LassoOptions, _Choosing, Spec):
    """Minimises RSS + μ‖w‖₁. Without `mu`, 5-fold cross-validation chooses it."""

    tau: ClassVar[None] = None
    l1_ratio: ClassVar[None] = None

    kind: Literal["lasso"] = "lasso"
    mu: Nonnegative | None = None
    """μ in RSS + μ‖w‖₁. Left out, cross-validation chooses it."""

    @property
    def chooses(self) -> bool:
        return self.mu is None


class ElasticNetSpec(MixOptions, LassoOptions, _Choosing, Spec):
    """Minimises RSS + τ‖w‖² + μ‖w‖₁. 5-fold cross-validation chooses μ if `mu` is left out, and
    the mix if both `tau` and `l1_ratio` are."""

    kind: Literal["elastic-net"] = "elastic-net"
    mu: Nonnegative | None = None
    """μ in RSS + τ‖w‖² + μ‖w‖₁. Left out, cross-validation chooses it."""

    @property
    def chooses(self) -> bool:
        return self.mu is None or (self.tau is None and self.l1_ratio is None)

    @model_validator(mode="after")
    def _has_room_for_mu(self) -> Self:
        if self.l1_ratio == 0.0 and self.mu is not None:
            raise conflict(
                "l1_ratio", "An `l1_ratio` of 0 is ridge, which has no `mu`: give `tau`."
            )
        return self


PenalisedSpec: TypeAlias = RidgeSpec | LassoSpec | ElasticNetSpec
LinearSpec: TypeAlias = OlsSpec | PenalisedSpec
