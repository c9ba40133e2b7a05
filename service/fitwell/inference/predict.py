"""A fitted model at new points: its values, their intervals and its error."""

from typing import Literal, NotRequired

import numpy as np

from fitwell.arrays import Array, GappedVector
from fitwell.data import require_features, require_length, row_weights
from fitwell.errors import InvalidRequest
from fitwell.inference.document import ALWAYS_COVARIANCE
from fitwell.inference.fitted import FittedModel
from fitwell.inference.statistics import r_squared
from fitwell.limits import DEFAULT_LIMITS, Limits
from fitwell.numerics.vectors import count_outside
from fitwell.runtime.threads import parallel_map, spans
from fitwell.specs.common import DEFAULT_LEVEL
from fitwell.specs.results import FitWarning, Maybe
from fitwell.specs.tables import FromTable

_NAMES_SHOWN = 5
# A piece is still in the processor's cache when its range is checked.
_PIECE_CELLS = 2**17


class Prediction(FromTable):
    """A model's values at new points."""

    predictions: GappedVector
    """One for each point. Null where the curve is undefined, overflows or is undetermined."""
    lower: NotRequired[GappedVector]
    """With `interval`: its lower end at each point."""
    upper: NotRequired[GappedVector]
    """With `interval`: its upper end at each point."""
    mse: NotRequired[Maybe]
    """With `y`: the weighted mean squared error on these points."""
    r2: NotRequired[Maybe]
    """With `y`: R² on these points."""
    warnings: list[FitWarning]
    """`extrapolation` when a point lies outside the fitted range, and `rank_deficient` when the
    data do not determine the curve at one."""


@np.errstate(all="ignore")
def predict(
    model: FittedModel,
    x: Array,
    y: Array | None = None,
    sample_weight: Array | None = None,
    sigma: Array | None = None,
    interval: Literal["confidence", "prediction"] | None = None,
    level: float = DEFAULT_LEVEL,
    limits: Limits = DEFAULT_LIMITS,
    field: str = "x",
) -> Prediction:
    """`field` is what the request calls `x`, and `data` for a table's rows."""
    x = require_features(x, len(model.feature_names), field)
    limits.require("max_cells", len(x) * model.curve.size, "points × terms", f"/{field}")
    limits.require("max_response_numbers", len(x) * (3 if interval else 1), "numbers to return")
    weighted = sample_weight is not None or sigma is not None
    weights = row_weights(sample_weight, sigma, len(x)) if weighted else None
    values, warnings = _evaluate(model, x, field)
    if (undetermined := model.undetermined(x)) is not None and undetermined.any():
        values[undetermined] = np.nan
        warnings.insert(0, _undetermined(int(undetermined.sum()), len(x), field))
    result: Prediction = {"predictions": values, "warnings": warnings}
    if y is not None:
        require_length("y", y, len(x))
        result["mse"], result["r2"] = _score(model, x, values, y, weights)
    if interval is not None:
        errors = _curve_errors(model, x)
        if interval == "prediction":
            errors = np.hypot(errors, _new_reading_errors(model, x, values, sample_weight, sigma))
        reach = model.critical_value(level) * errors
        result["lower"], result["upper"] = values - reach, values + reach
    return result


def _undetermined(count: int, points: int, field: str) -> FitWarning:
    message = (
        f"The data do not determine the curve at {count:,} of the {points:,} points in `{field}`, "
        "so those predictions are null. Other estimates fit the rows as well and differ there, as "
        "at a combination of levels that never occurred. Add such rows to the fit, or remove the "
        "terms or parameters that its warning names."
    )
    return {"code": "rank_deficient", "message": message}


def _curve_errors(model: FittedModel, x: Array) -> Array:
    if not model.has_intervals:
        raise InvalidRequest(
            f"A {model.kind} model has no intervals, because its penalty biases it. "
            "Fit ols instead, or leave `interval` out.",
            "/interval",
        )
    errors = model.curve.std_errors(x)
    if errors is None:
        raise InvalidRequest(
            f"A model of more than {ALWAYS_COVARIANCE} parameters has intervals only when fitted "
            'with `"include": ["covariance"]`. Fit it again so.',
            "/interval",
        )
    return errors


def _new_reading_errors(
    model: FittedModel, x: Array, values: Array, sample_weight: Array | None, sigma: Array | None
) -> Array:
    given = "sigma" if sigma is not None else None if sample_weight is None else "sample_weight"
    if model.weighted_by not in (None, given):
        raise InvalidRequest(
            f"The model was fitted with `{model.weighted_by}`, so a prediction interval needs "
            f"`{model.weighted_by}` for the new points too.",
            f"/{model.weighted_by}",
        )
    return model.reading_deviations(x, values, sample_weight) if sigma is None else sigma


def _score(
    model: FittedModel, x: Array, values: Array, y: Array, weights: Array | None
) -> tuple[float, float]:
    """MSE and R², with the weights that the fit would give these rows."""
    if weights is not None:
        counted = weights > 0
        x, values, y = x[counted], values[counted], y[counted]
        weights = weights[counted] / weights.max()
    if model.weighting is not None:
        variances = model.relative_variances(x, values)
        curve_weights = 1.0 / np.where(variances > 0, variances, np.nan)
        weights = curve_weights if weights is None else weights * curve_weights
    if weights is not None and not weights.sum() > 0:
        return np.nan, np.nan
    deviations = y
    if model.centered:  # about the first value first, so that a constant y leaves exact zeros
        deviations = y - y[0]
        deviations -= np.average(deviations, weights=weights)
    unit = np.abs(deviations).max() or 1.0  # keeps the squares inside float64
    mse = float(np.average(((y - values) / unit) ** 2, weights=weights))
    spread = float(np.average((deviations / unit) ** 2, weights=weights))
    return float(mse * unit * unit), r_squared(mse, spread)


def _evaluate(model: FittedModel, x: Array, field: str) -> tuple[Array, list[FitWarning]]:
    """The curve's values, and a warning if any point is outside the fitted range."""
    strays, step = np.zeros(x.shape[1], np.int64), 1 + _PIECE_CELLS // x.shape[1]
    if len(x) <= step:
        values, outside = model.curve.values(x), count_outside(x, model.x_min, model.x_max, strays)
    else:
        values = np.empty(len(x))

        def fill(span: slice) -> int:
            values[span] = model.curve.values(x[span])
            return count_outside(x[span], model.x_min, model.x_max, strays)

        outside = sum(parallel_map(fill, spans(len(x), step)))
    if not outside:
        return values, []
    features = np.flatnonzero(strays)
    names = ", ".join(f"`{model.feature_names[index]}`" for index in features[:_NAMES_SHOWN])
    message = (
        f"{outside} of the {len(x)} points in `{field}` lie outside the fitted range of "
        f"{names}{', …' * (len(features) > _NAMES_SHOWN)}. No data support the curve there: "
        "treat those values with care, or fit data that cover them."
    )
    return values, [{"code": "extrapolation", "message": message}]
