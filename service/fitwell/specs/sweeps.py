"""The requests of sweeps."""

from typing import Annotated, Any, ClassVar, Self, TypeAlias, TypeVar

from pydantic import model_validator

from fitwell.arrays import Array
from fitwell.specs.arrays import Column, Numbers, Points
from fitwell.specs.base import Nonnegative, conflict, validate
from fitwell.specs.common import Spec
from fitwell.specs.data import CurveData, Weighted
from fitwell.specs.linear import OlsOptions, OlsSpec
from fitwell.specs.penalised import (
    HOLD_OUT_FIELDS,
    ElasticNetSpec,
    HoldOutOptions,
    LassoOptions,
    LassoSpec,
    LinearSpec,
    MixOptions,
    PenaltyOptions,
    RidgeOptions,
    RidgeSpec,
)
from fitwell.specs.tables import TableFields

S = TypeVar("S", bound=Spec)
Penalties: TypeAlias = Annotated[Array, Numbers(least=0)]


class Validation(Weighted):
    """A held-out set: `x` and `y`, or `data` if the sweep has a table."""

    x: Points | None = None
    """Points shaped like the sweep's `x`, or a table with a column for each feature."""
    y: Column | None = None
    """One number for each row of `x`."""
    data: Annotated[Any, TableFields.model_fields["data"]] = None

    @model_validator(mode="after")
    def _arrays_or_table(self) -> Self:
        for name in sorted(self.model_fields_set - {"data"}) if self.data is not None else ():
            raise conflict(name, f"`{name}` cannot stand beside a table.")
        return self


class SweepRequest(HoldOutOptions, TableFields, CurveData):
    over: ClassVar[str]

    values: Penalties | None = None
    validation: Validation | None = None
    """A held-out set, used instead of cross-validation."""

    def fit_spec(self) -> LinearSpec:
        """The fit that is made at each value."""
        raise NotImplementedError

    def _as(self, spec: type[S]) -> S:
        return validate(spec, self.given(spec.__pydantic_fields__.keys() - HOLD_OUT_FIELDS))

    @model_validator(mode="after")
    def _has_terms(self) -> Self:
        if self.__dict__.get("degree") == 0:
            raise conflict("degree", "Degree 0 has no weight to penalise, so no penalty is best.")
        return self

    @model_validator(mode="after")
    def _one_way_to_hold_out(self) -> Self:
        others = {"folds": self.folds, "fold_ids": self.fold_ids}
        others["split"] = None if self.split == "shuffled" else 1
        for name, value in others.items():
            if self.validation is not None and value is not None:
                raise conflict(name, f"Give `validation` or `{name}`, not both.")
        return self


class DegreeSweepRequest(PenaltyOptions, OlsOptions, SweepRequest):
    """Fits each degree, and chooses by held-out error."""

    over = "degree"

    values: Annotated[Array, Numbers(least=1, integers=True)] | None = None
    """The degrees to try. By default, from 1 to as many as the data can bear."""
    tau: Nonnegative | None = None
    """A fixed ridge penalty for every degree."""

    def fit_spec(self) -> OlsSpec | RidgeSpec:
        return self._as(OlsSpec) if self.tau is None else self._as(RidgeSpec)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.tau is None and self.penalty_factors:
            raise conflict("penalty_factors", "`penalty_factors` needs a penalty: give `tau`.")
        if self.tau is not None and (
            "level" in self.model_fields_set or "covariance" in self.include
        ):
            message = "A sweep with `tau` fits ridge, which has no covariance and no `level`."
            raise conflict("tau", message)
        return self


class RidgeSweepRequest(RidgeOptions, SweepRequest):
    """Fits ridge at each τ, and chooses by held-out error."""

    over = "tau"

    values: Penalties | None = None
    """The values of τ to try. By default, 100 that span all that matter for these data."""

    def fit_spec(self) -> RidgeSpec:
        return self._as(RidgeSpec)


class LassoSweepRequest(MixOptions, LassoOptions, SweepRequest):
    """Fits the lasso at each μ, chooses by held-out error, and ranks the terms. With `tau` or
    `l1_ratio`, each fit is an elastic net."""

    over = "mu"

    values: Penalties | None = None
    """The values of μ to try. By default, 100 that span all that matter for these data."""

    def fit_spec(self) -> LassoSpec | ElasticNetSpec:
        plain = self.tau is None and self.l1_ratio is None
        return self._as(LassoSpec) if plain else self._as(ElasticNetSpec)

    @model_validator(mode="after")
    def _has_mu(self) -> Self:
        if self.l1_ratio == 0.0:
            raise conflict("l1_ratio", "An `l1_ratio` of 0 is ridge: use the ridge sweep.")
        return self
