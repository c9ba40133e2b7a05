"""One fit, whichever way its rows came."""

from typing import Any

import numpy as np

from fitwell.data import Data, Rows, require_rows
from fitwell.inference.predict import predict
from fitwell.limits import DEFAULT_LIMITS, Limits
from fitwell.models.kind import WORKING_VECTORS, Footprint
from fitwell.operations.kinds import KINDS
from fitwell.operations.models import load_model
from fitwell.operations.tables import points_of, with_data
from fitwell.runtime.deadline import checkpoint
from fitwell.runtime.memory import reserve
from fitwell.specs.common import Spec


def fit(request: Any, limits: Limits = DEFAULT_LIMITS) -> Any:
    """The answer to a `Kind.request`."""
    return with_data(request, [request], limits, lambda data: fit_data(request, data, limits))


def fit_data(spec: Spec, data: Data, limits: Limits = DEFAULT_LIMITS) -> Any:
    admit(spec, data, limits)
    return fit_rows(spec, data, limits)


def fit_rows(spec: Spec, rows: Rows, limits: Limits = DEFAULT_LIMITS) -> Any:
    check(spec, rows, limits)
    return complete(KINDS[spec.kind].solve(spec, rows, limits), spec, rows, limits)


def admit(spec: Spec, data: Data, limits: Limits) -> Footprint:
    """Reserve what a fit of rows in memory needs."""
    terms, size, numbers = KINDS[spec.kind].footprint(spec, data, limits)
    points = len(at) if (at := spec.__dict__.get("predict_at")) is not None else 0
    reserve(size + 8 * points * WORKING_VECTORS, (data.n + points + terms) * terms)
    return Footprint(terms, size, numbers + points)


def check(spec: Spec, rows: Rows, limits: Limits) -> None:
    """Refuse before the work what `complete` would refuse after it."""
    require_rows(rows)
    if "residuals" in spec.include:
        limits.require("max_response_numbers", rows.n, "residuals to return", "/include")
    if (at := spec.__dict__.get("predict_at")) is not None:
        points_of(at, rows, "predict_at", limits)


def complete(result: Any, spec: Spec, rows: Rows, limits: Limits) -> Any:
    """Add what no solver needs to know of: how to read a table, and values at other points."""
    if (rows.levels or rows.dates) and "model" in result:
        result["model"]["levels"] = {name: list(levels) for name, levels in rows.levels.items()}
        result["model"]["dates"] = list(rows.dates)
    if (at := spec.__dict__.get("predict_at")) is not None:
        checkpoint()
        model = load_model(result["model"], limits)
        at = points_of(at, rows, "predict_at", limits)
        prediction = predict(model, at, limits=limits, field="predict_at")
        result["predictions"] = prediction["predictions"]
        result["warnings"] = result["warnings"] + prediction["warnings"]
    if isinstance(rows, Data) and rows.sent is not None:
        _count_in_sent_rows(result, rows, rows.sent, limits)
    return result


@np.errstate(all="ignore")
def _count_in_sent_rows(result: Any, kept: Data, sent: Data, limits: Limits) -> None:
    """Solvers never see rows of weight 0, but the user counts them, and they have residuals."""
    assert kept.origins is not None
    if "outliers" in result:
        result["outliers"] = kept.origins[np.asarray(result["outliers"], int)].tolist()
    for member in _BY_ROW & result.keys():
        if len(result[member]) < sent.n:
            values = np.full(sent.n, np.nan)
            if member == "residuals":
                values = sent.y - load_model(result["model"], limits).curve.values(sent.x)
            values[kept.origins] = result[member]
            result[member] = values


_BY_ROW = {"residuals", "leverage", "studentized_residuals", "cooks_distance"}
