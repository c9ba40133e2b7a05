"""Many series under one formula, with some parameters in common."""

from typing import Annotated, Any

from pydantic import Field

from fitwell.data import Chunk, Data
from fitwell.errors import FitwellError, InvalidRequest
from fitwell.limits import DEFAULT_LIMITS, Limits
from fitwell.models.curves.shared import fit, results
from fitwell.operations.pipeline import check, completed
from fitwell.operations.series import SeriesFields, read_series
from fitwell.runtime.memory import reserve
from fitwell.specs.base import Names
from fitwell.specs.curves import NonlinearSpec
from fitwell.specs.tables import FromTable

_BYTES_PER_NUMBER, _BYTES_PER_SERIES = 32, 4_000


class GlobalRequest(SeriesFields):
    """Fits a formula to several series at once, with some of its parameters shared."""

    spec: NonlinearSpec
    """A formula fit's request without its data."""
    shared: Annotated[Names, Field(max_length=1000)]
    """The parameters that all series have in common. Each has its own of the others."""


class GlobalFit(results.GlobalFit, FromTable):
    """The fit of all the rows of all the series."""


def fit_global(request: GlobalRequest, limits: Limits = DEFAULT_LIMITS) -> Any:
    """Every series bears on the shared parameters, so one that is not valid fails them all."""
    spec, given = request.spec, read_series(request, limits)
    if not (entries := given.entries()):
        raise InvalidRequest("`series` must not be empty.", "/series")
    series: list[tuple[Data, dict[str, Any]]] = []
    for _, rows, options in entries:
        if isinstance(rows, FitwellError):
            raise rows
        series.append((rows, options))
    cells = sum(data.x.size for data, _ in series)
    points = 0 if spec.predict_at is None else len(spec.predict_at) * len(series)
    limits.require("max_response_numbers", points, "predictions to return", "/spec/predict_at")
    reserve(_BYTES_PER_NUMBER * (cells + points) + _BYTES_PER_SERIES * len(series))
    try:
        check(spec, Chunk.of(series[0][0]), limits)
        result = fit.fit_global(
            spec,
            series,
            [entry.id for entry in entries],
            request.shared,
            limits,
            lambda one, data: completed(one, spec, data, limits),
        )
    except FitwellError as error:
        if error.field == "series" and request.series is None:
            error.pointer = "/data"
        raise given.located(error) from None
    return {**result, **given.report()}
