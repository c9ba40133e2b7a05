"""Rival models of one data set, ranked by AICc."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any, NotRequired, TypeAlias

from pydantic import Field
from typing_extensions import TypedDict

from fitwell.data import Data, require_rows
from fitwell.errors import FitwellError, InvalidRequest, pointer_to
from fitwell.formula import names_in
from fitwell.inference.statistics import FTest, deviance_test, extra_sum_of_squares
from fitwell.limits import DEFAULT_LIMITS, Limits
from fitwell.models.curves.presets import presets_for
from fitwell.models.curves.results import NonlinearFit
from fitwell.models.linear.ols import nested_wald_test
from fitwell.models.linear.results import OlsFit
from fitwell.operations.pipeline import fit_data
from fitwell.operations.tables import points_of, with_data
from fitwell.runtime.threads import parallel_map
from fitwell.specs.base import LISTED
from fitwell.specs.curves import NonlinearSpec
from fitwell.specs.data import ClusteredData, UncertainData
from fitwell.specs.linear import OlsSpec
from fitwell.specs.results import Maybe, Problem
from fitwell.specs.tables import FromTable, TableFields

Rival: TypeAlias = Annotated[OlsSpec | NonlinearSpec, Field(discriminator="kind")]

_POLYNOMIALS = {1: "a + b*x", 2: "a + b*x + c*x^2", 3: "a + b*x + c*x^2 + d*x^3"}
# The options that say how the readings scatter, with the value that a spec without them implies.
_NOISE_MODEL = {"noise": "gaussian", "weighting": None, "sigma_ratio": None}


class CompareRequest(TableFields, ClusteredData, UncertainData):
    """Fits rival models to one data set, and ranks them by AICc."""

    specs: (
        Annotated[list[Rival], Field(min_length=1, max_length=200, fail_fast=True), LISTED] | None
    ) = None
    """The rivals. By default, every preset that the data allow, and polynomials to degree 3."""
    nested: bool = False
    """Each spec contains the one before, so test it against that one. Default false."""

    def fit_specs(self) -> list[Any]:
        """Those that decide which of a table's columns are read."""
        return self.specs or [OlsSpec()]


class RivalResult(TypedDict):
    """One rival: its `fit` and standing, or its `error`."""

    spec: Rival
    fit: NotRequired[Annotated[OlsFit | NonlinearFit, Field(discriminator="kind")]]
    """What `/v1/fit/{kind}` returns for this spec."""
    delta_aicc: NotRequired[Maybe]
    """How far its AICc is above the best. Within 2, the data hardly tell them apart."""
    akaike_weight: NotRequired[Maybe]
    """Its share of the evidence, among these rivals."""
    f_test: NotRequired[FTest]
    """With `nested`: against the rival before. A small `p_value` speaks for the fuller one."""
    error: NotRequired[Problem]


class Comparison(FromTable):
    """The fits of rival models."""

    results: list[RivalResult]
    """One for each spec, in order."""
    best: int | None
    """The index of the least AICc. Null if no rival has one."""


def compare(request: CompareRequest, limits: Limits = DEFAULT_LIMITS) -> Any:
    if request.specs is not None:
        _require_comparable(request.specs)
        if request.nested:
            _require_testable(request.specs)
    elif request.nested:
        raise InvalidRequest("`nested` needs `specs`, from the simplest model up.", "/nested")
    return with_data(request, request.fit_specs(), limits, lambda d: _compare(request, d, limits))


def _compare(request: CompareRequest, data: Data, limits: Limits) -> Comparison:
    require_rows(data)
    specs: list[Any] = request.specs or _usual_rivals(data)
    _require_use_of(data, specs)

    def attempt(index: int) -> RivalResult:
        spec = specs[index]
        echo: Any = {"kind": spec.kind} | spec.model_dump(exclude_unset=True)
        try:
            return {"spec": echo, "fit": fit_data(*_on_own_features(spec, data, limits), limits)}
        except FitwellError as error:
            if error.field in type(spec).model_fields:
                error.within(f"/specs/{index}")
            return {"spec": echo, "error": error.problem()}

    results = parallel_map(attempt, range(len(specs)))
    for index in range(1, len(results) if request.nested else 0):
        if "fit" in results[index]:
            pair = [(specs[at], results[at].get("fit")) for at in (index - 1, index)]
            results[index]["f_test"] = _test(pair, data, limits)
    best = _rank(results)
    if request.specs is None and best is not None and "intervals" in specs[best].model_fields_set:
        specs[best] = NonlinearSpec(preset=specs[best].preset)
        if "fit" in (profiled := attempt(best)):
            results[best] = profiled
    return {"results": results, "best": _rank(results)}


def _on_own_features(spec: Any, data: Data, limits: Limits) -> tuple[Any, Data]:
    """Alone, a formula must use every feature. A rival may be the one that does without some."""
    named = names_in(getattr(spec, "formula", None) or "")
    own = {
        index: name if name in named else f"x{index + 1}"
        for index, name in enumerate(data.feature_names)
        if name in named or f"x{index + 1}" in named
    }
    if not 0 < len(own) < len(data.feature_names):
        return spec, data
    if spec.predict_at is not None:
        points = points_of(spec.predict_at, data, "predict_at", limits)
        spec = spec.model_copy(update={"predict_at": points.take(list(own), axis=1)})
    return spec, _with_features(data, own)


def _with_features(data: Data, names: dict[int, str]) -> Data:
    return replace(
        data,
        x=data.x.take(list(names), axis=1),
        sigma_x=None if data.sigma_x is None else data.sigma_x.take(list(names), axis=1),
        feature_names=tuple(names.values()),
        levels={name: data.levels[name] for name in data.levels.keys() & names.values()},
        dates=tuple(name for name in data.dates if name in names.values()),
        sent=data.sent and _with_features(data.sent, names),
    )


def _usual_rivals(data: Data) -> list[Any]:
    """Profiles of a wrong curve are slow and of no use, so only the winner is given them."""
    one_curve = len(data.feature_names) == 1 and not data.levels
    presets = [
        NonlinearSpec(preset=name, intervals="linear")
        for name in presets_for(data.x.min())
        if one_curve
    ]
    if data.sigma_x is not None and one_curve:  # only formulas take errors in x
        return [NonlinearSpec(formula=text) for text in _POLYNOMIALS.values()] + presets
    return [OlsSpec(degree=degree) for degree in _POLYNOMIALS] + presets


def _require_comparable(specs: list[Any]) -> None:
    """Likelihoods compare only under one model of the noise."""
    for index, spec in enumerate(specs):
        if getattr(spec, "loss", "squared") != "squared":
            raise InvalidRequest(
                "A robust fit has no likelihood to compare. Leave `loss` out, and give its "
                "`outliers` a `sample_weight` of 0.",
                pointer_to("specs", index, "loss"),
            )
        for option, usual in _NOISE_MODEL.items():
            if getattr(spec, option, usual) != getattr(specs[0], option, usual):
                raise InvalidRequest(
                    f"Specs that differ in `{option}` have likelihoods that cannot be compared. "
                    "Give each the same. A polynomial can be written as a formula.",
                    pointer_to("specs", index, option),
                )


def _require_testable(specs: list[Any]) -> None:
    """A test under a robust covariance needs the terms of both of its rivals."""
    for index, pair in enumerate(pairwise(specs)):
        for own, other in ((0, 1), (1, 0)):
            if _has_robust_errors(pair[own]) and pair[other].kind != "ols":
                raise InvalidRequest(
                    "With `nested`, a spec with a robust `covariance_type` can be tested only "
                    "against another ols spec. Write the formula as `terms`, or leave "
                    "`covariance_type` out.",
                    pointer_to("specs", index + own, "covariance_type"),
                )


def _has_robust_errors(spec: Any) -> bool:
    return getattr(spec, "covariance_type", "classical") != "classical"


def _require_use_of(data: Data, specs: list[Any]) -> None:
    for field, values, kind in (
        ("sigma_x", data.sigma_x, "nonlinear"),
        ("cluster", data.clusters, "ols"),
    ):
        if values is not None and any(spec.kind != kind for spec in specs):
            raise InvalidRequest(f"With `{field}`, all of `specs` must be {kind}.", f"/{field}")


def _rank(results: list[RivalResult]) -> int | None:
    """Akaike weights are exp(−Δ/2), normalised. Returns the index of the best."""
    fitted = [one for one in results if "fit" in one]
    scores = [_score(one["fit"]) for one in fitted]
    if -math.inf in scores:  # exact fits, among which only the count of parameters matters
        scores = [
            -2.0 * one["fit"]["dof"] if score == -math.inf else math.inf
            for one, score in zip(fitted, scores, strict=True)
        ]
    least = min(filter(math.isfinite, scores), default=math.nan)
    odds = [math.exp((least - score) / 2) for score in scores]
    total = sum(filter(math.isfinite, odds))
    for one, score, share in zip(fitted, scores, odds, strict=True):
        one["delta_aicc"], one["akaike_weight"] = score - least, share / (total or math.nan)
    return next((at for at, one in enumerate(results) if one.get("delta_aicc") == 0), None)


def _score(fit: Any) -> float:
    if fit["aicc"] is not None and math.isfinite(fit["aicc"]):
        return float(fit["aicc"])
    return -math.inf if fit["rss"] == 0 and fit["dof"] > 0 else math.nan


def _test(pair: list[tuple[Any, Any]], data: Data, limits: Limits) -> FTest:
    """The test between two rivals, each given as its spec and its fit.

    It is that of the extra sum of squares, or the Wald test under a robust covariance. Counts have
    no scale to estimate, so theirs is a χ² test.
    """
    first, second = (fit for _, fit in pair)
    if first is None or first["dof"] == second["dof"]:
        return {"f": None, "p_value": None}
    (full_spec, full), (simple_spec, simple) = sorted(pair, key=lambda rival: rival[1]["dof"])
    for spec in filter(_has_robust_errors, (full_spec, simple_spec)):
        robust = full_spec.model_copy(update=spec.given({"covariance_type", "lags"}))
        return nested_wald_test(robust, simple_spec, data, limits)
    test, cost = (
        (deviance_test, "deviance") if "deviance" in full else (extra_sum_of_squares, "rss")
    )
    f, p_value = test(simple[cost], simple["dof"], full[cost], full["dof"])
    return {"f": f, "p_value": p_value}
