"""What the response of every linear fit holds. Nothing is solved here."""

import math
from collections.abc import Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fitwell.arrays import Array
from fitwell.data import Data, Rows
from fitwell.errors import DegenerateData
from fitwell.inference.document import model_document
from fitwell.inference.statistics import r_squared
from fitwell.models.linear.curve import LinearCurve
from fitwell.models.linear.design import listed
from fitwell.models.linear.factor import Factor, Fits, about_mean
from fitwell.models.linear.factor.sizes import REACH, to_data_units
from fitwell.numerics.vectors import EPSILON
from fitwell.specs.results import FitWarning

# The weights should give the fitted values to this share of the spread of y,
REPRODUCED = 1e-6
# or to a few roundings of y itself.
_ROUNDING = 1e-14
# Past this share not even the model gives them. Rank decisions keep least squares well below it.
_LOST = 0.1


class Fitted(NamedTuple):
    """One fit, in the data's units."""

    weights: Array
    """The intercept first."""
    curve: LinearCurve
    rss: float
    rmse: float
    r2: float
    centered: bool
    """Whether `r2` is about the mean."""
    extent: Array
    solver: str
    warnings: list[FitWarning]


def linear_result(
    kind: str, rows: Rows, factor: Factor, fits: Fits, solver: str, include: Collection[str]
) -> dict[str, Any]:
    """The members of `LinearFit`, but for its condition numbers."""
    return members(
        kind, rows, in_data_units(factor, about_mean(rows, factor), fits, solver), include
    )


def in_data_units(factor: Factor, baseline: Factor, fits: Fits, solver: str) -> Fitted:
    """`baseline` is `about_mean` of the factor."""
    basis, rss = factor.basis, fits.rss.item()
    weights, errors = to_data_units(fits.weights, factor.term_sizes, basis.y_unit)
    rmse = math.sqrt(rss / factor.weight) / basis.y_unit
    curve = LinearCurve(basis.design, basis.knots, fits.coefficients[0] / basis.y_unit)
    warnings = _rounding_warnings(factor, fits, errors.item())
    if not math.isfinite(rmse * rmse):
        raise DegenerateData(
            "The squared residuals are too large for float64. Give `y` in larger units.", "/y"
        )
    if not (math.isfinite(errors.item()) and curve.is_finite()):
        raise too_large()
    length = math.sqrt(rss) / basis.root_unit / basis.y_unit
    explained = r_squared(rss, baseline.y_norm**2), baseline.basis.centred
    return Fitted(
        weights[0], curve, length * length, rmse, *explained, factor.extent, solver, warnings
    )


def members(
    kind: str,
    rows: Rows,
    fitted: Fitted,
    include: Collection[str],
    deviation: float = math.nan,
    dof: int | None = 0,
) -> dict[str, Any]:
    """`deviation` and `dof` are for the model's intervals."""
    weights, curve, rss, rmse, r2, centered, extent, solver, warnings = fitted
    names = rows.feature_names
    result = {
        "kind": kind,
        "intercept": weights.item(0),
        "weights": weights[1:],
        "terms": curve.design.names,
        "n": rows.n,
        "rss": rss,
        "mse": rmse * rmse,
        "rmse": rmse,
        "r2": r2,
        "solver": solver,
        "warnings": warnings,
        "model": model_document(
            kind,
            names,
            extent[0, : len(names)],
            extent[1, : len(names)],
            curve.document(),
            centered=centered,
            deviation=deviation,
            dof=dof,
            weighted_by=rows.weighted_by,
        ),
    }
    if moved := list(filter(curve.design.compares_with_first_level, rows.absent_references)):
        result["warnings"] = [*warnings, _reference_level(moved)]
    if "residuals" in include:
        result["residuals"] = rows.reduce(partial(_residuals, curve), np.append)
    return result


def too_large() -> DegenerateData:
    return DegenerateData(
        "A weight is too large for float64. Change the units of `x` or `y`, centre `x`, "
        "or lower `degree`.",
        "/x",
    )


@np.errstate(all="ignore")
def _residuals(curve: LinearCurve, data: Data) -> Array:
    values = curve.values(data.x)
    return np.subtract(data.y, values, out=values)


def _reference_level(categories: list[str]) -> FitWarning:
    message = (
        f"This series has no row at the table's first level of {listed(categories)}, so it takes "
        "its own first level as the reference. Its weights do not mean what those of the other "
        "series do. Choose a level that every series has in `columns.reference`."
    )
    return {"code": "reference_level", "message": message}


def _rounding_warnings(factor: Factor, fits: Fits, error: float) -> list[FitWarning]:
    """`error` is that of evaluating the weights in float64."""
    if not error > REPRODUCED * factor.y_norm / math.sqrt(factor.weight):
        return []
    shares, names = abs(fits.coefficients[0, 1:]) * factor.norms, factor.basis.design.names
    if EPSILON * shares.sum() > _LOST * factor.y_norm > 0.0:
        raise DegenerateData(
            "Some terms are dependent, and the penalty is too slight to keep the rounding of "
            "`x` from deciding the fit. Remove a feature that repeats others, subtract each "
            "feature's mean from it, or raise the penalty.",
            "/x",
        )
    if EPSILON * shares.sum() > REPRODUCED * factor.y_norm:
        message = (
            f"The terms {listed(names, np.flatnonzero(shares > factor.y_norm))} are so nearly "
            "dependent that the last digits of the data decide their weights, which cancel. "
            "Remove one of them, or fit ridge."
        )
    elif error > _ROUNDING * abs(factor.extent[:, -3]).max() * factor.basis.y_unit:
        worst = (abs(fits.weights[0, 1:]) * factor.term_sizes[REACH]).argmax()
        message = (
            f"The weights, above all that of `{names[worst]}`, cannot reproduce the fit in "
            "float64: their terms cancel or leave its range. Send `model` to /v1/predict, which "
            "can. For weights to use by hand, centre and scale `x`, lower `degree`, or add a "
            "penalty."
        )
    else:
        return []
    return [{"code": "ill_conditioned", "message": message}]
