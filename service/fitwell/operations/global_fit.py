"""Many series under one formula, with some parameters in common."""

from dataclasses import replace
from operator import itemgetter
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from fitwell.data import Chunk, Data, require_rows
from fitwell.errors import FitwellError, InvalidRequest
from fitwell.limits import DEFAULT_LIMITS, Limits
from fitwell.models.curves.shared import fit
from fitwell.models.curves.shared.solution import GlobalProblem
from fitwell.operations.batch import Series, SeriesFields, read_series
from fitwell.operations.pipeline import check, complete
from fitwell.runtime.budget import reserve
from fitwell.specs.base import Names
from fitwell.specs.curves import NonlinearSpec
from fitwell.specs.tables import FromTable

# Each number of `x` and `predict_at` has a few copies, and each row its `y` and its weight.
_BYTES_PER_NUMBER = 64


class GlobalRequest(SeriesFields):
    """Fits a formula to several series at once, with some of its parameters shared."""

    spec: NonlinearSpec
    """A formula fit's request without its data."""
    shared: Annotated[Names, Field(max_length=1000)]
    """The parameters that all series have in common. Each has its own of the others."""


class GlobalFit(fit.GlobalFit, FromTable):
    """The fit of all the rows of all the series."""


def fit_global(request: GlobalRequest, limits: Limits = DEFAULT_LIMITS) -> Any:
    """Every series bears on the shared parameters, so one that is not valid fails them all."""
    spec, series = request.spec, read_series(request, limits)
    if not series.ids:
        raise InvalidRequest("`series` must not be empty.", "/series")
    for position, error in sorted(series.errors.items()):
        raise series.located(error, position)
    points = 0 if spec.predict_at is None else len(spec.predict_at) * len(series.ids)
    limits.require("max_response_numbers", points, "predictions to return", "/spec/predict_at")
    try:
        chunk, fixed = _read_together(series)
        reserve(_BYTES_PER_NUMBER * (chunk.rows.n * len(chunk.rows.feature_names) + points))
        at = check(spec, chunk, limits)
        problem = GlobalProblem(spec, chunk, fixed, request.shared, limits, series.located)
        result = fit.fit_global(
            problem, series.ids, lambda fits, some: complete(fits, some, at, limits)
        )
    except FitwellError as error:
        raise series.located(error) from None
    return {**result, **series.report()}


def _read_together(series: Series) -> tuple[Chunk, dict[int, Any]]:
    """All the series as one chunk, and the values that some of them fix, by position."""
    try:
        require_rows(whole := series.sources[0].cut(0, len(series.sources[0].sizes)))
        chunks = [whole] if len(whole) == len(series.ids) else _read_each(series)
    except FitwellError:  # they have different members, or one of them is not valid
        chunks = _read_each(series)
    fixes = [(chunk.options or {}).get("fixed") for chunk in chunks] * len(chunks[0])
    fixed = dict(filter(itemgetter(1), enumerate(fixes)))
    return chunks[0] if len(chunks) == 1 else _joined(chunks), fixed


def _read_each(series: Series) -> list[Chunk]:
    chunks = {}
    for position, chunk in series.each():
        if isinstance(chunk, FitwellError):
            raise chunk from None
        chunks[position] = chunk
    return [chunks[position] for position in range(len(chunks))]


def _joined(chunks: list[Chunk]) -> Chunk:
    """Single series end to end. Their costs must add up, so all need the same kind of noise."""
    parts: list[Any] = [getattr(chunk.rows, "sent", None) or chunk.rows for chunk in chunks]
    first: Data = parts[0]
    for g, data in enumerate(parts):
        if data.feature_names != first.feature_names:
            field, rule = "x", "the same features"
        elif (data.weighted_by == "sigma") != (first.weighted_by == "sigma"):
            field, rule = "sigma", "`sigma`, or none may"
        elif (data.sigma_x is None) != (first.sigma_x is None):
            field, rule = "sigma_x", "`sigma_x`, or none may"
        else:
            continue
        raise InvalidRequest(
            f"In a global fit all series must have {rule}.", f"/series/{g}/{field}"
        )
    names = ("x", "y") if first.sigma_x is None else ("x", "y", "sigma_x")
    columns: Any = {name: np.concatenate([getattr(data, name) for data in parts]) for name in names}
    rows = replace(first, **columns)
    if weighted_by := next((data.weighted_by for data in parts if data.weighted_by), None):
        weights = [np.ones(data.n) if data.weights is None else data.weights for data in parts]
        rows.weights, rows.weighted_by = np.concatenate(weights), weighted_by
    whole = Chunk.split(rows.without_zero_weights(), np.cumsum([0, *(data.n for data in parts)]))
    whole.initial = [chunk.initial[0] if chunk.initial else {} for chunk in chunks]
    return whole
