"""The uses of a fitted model: predicting from it, and reading x off it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fitwell.arrays import Array
from fitwell.errors import InvalidRequest
from fitwell.inference import invert as inversion
from fitwell.inference import predict as prediction
from fitwell.inference.fitted import FittedModel, read_model
from fitwell.limits import DEFAULT_LIMITS, Limits
from fitwell.models.kind import WORKING_VECTORS
from fitwell.operations.kinds import KINDS
from fitwell.operations.tables import has_table, points_of, predict_table
from fitwell.runtime.budget import reserve
from fitwell.specs.data import required
from fitwell.specs.models import InvertRequest, PredictRequest

BYTES_PER_RECORD = 400
"""Python's bytes for a small dict."""
_STEPS_TO_A_ROOT = 10
_READERS = {name: kind.read_curve for name, kind in KINDS.items() if kind.read_curve}


def load_model(document: Any, limits: Limits = DEFAULT_LIMITS) -> FittedModel:
    return read_model(document, _READERS, limits)


def predict(request: PredictRequest, limits: Limits = DEFAULT_LIMITS) -> prediction.Prediction:
    if "level" in request.model_fields_set and request.interval is None:
        raise InvalidRequest("`level` needs `interval`: `confidence` or `prediction`.", "/level")
    model, options = load_model(request.model, limits), request.given({"interval", "level"})

    def at(x: Array, **fields: Any) -> prediction.Prediction:
        reserve(8 * len(x) * WORKING_VECTORS, len(x) * model.curve.size)
        return prediction.predict(model, x, **fields, **options, limits=limits)

    if has_table(request):
        return predict_table(request, model, limits, partial(at, field="data"))
    x = points_of(required("x", request.x), model, "x", limits)
    return at(x, **request.given({"y", "sample_weight", "sigma"}))


def invert(
    request: InvertRequest,
    limits: Limits = DEFAULT_LIMITS,
    keep: Callable[[list[inversion.Reading]], list[Any]] = list,
) -> inversion.Inversion:
    model, samples = load_model(request.model, limits), request.samples
    count = len(request.y) if request.y is not None else sum(one.y.size for one in samples or ())
    reserve(count * BYTES_PER_RECORD, count * model.curve.size * _STEPS_TO_A_ROOT)
    if request.y is None:
        return inversion.invert_samples(model, samples or (), request.level)
    return inversion.invert(model, request.y, request.level, limits, keep)
