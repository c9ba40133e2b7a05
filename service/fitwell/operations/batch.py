"""Many series under one spec, each fitted alone."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from fitwell.errors import FitwellError
from fitwell.limits import DEFAULT_LIMITS, Limits
from fitwell.operations.kinds import AnyFit
from fitwell.operations.pipeline import fit_batch
from fitwell.operations.series import SeriesFields, read_series
from fitwell.results.fits import Results
from fitwell.specs.results import Problem
from fitwell.specs.tables import FromTable


class BatchRequest(SeriesFields):
    """Fits each series under one spec. One bad series never fails the others."""


class SeriesResult(TypedDict):
    """The outcome of one series: `fit` or `error`."""

    id: str | int
    """The series' `id`, or else its index."""
    fit: NotRequired[AnyFit]  # type: ignore[valid-type]
    """What `/v1/fit/{kind}` returns for this series."""
    error: NotRequired[Problem]


class Batch(FromTable):
    """The fits of many series."""

    results: list[SeriesResult]
    """One for each series, in order."""


def batch(request: BatchRequest, limits: Limits = DEFAULT_LIMITS) -> dict[str, Any]:
    """A `Batch`, whose `results` are made from columns as they are read."""
    series = read_series(request, limits)
    results = Results(series.ids)
    try:
        fit_batch(request.spec, series.sources, limits, results)
    except FitwellError as error:
        raise series.located(error) from None
    for position, failure in (results.errors | series.errors).items():
        results.errors[position] = series.located(failure, position)
    return {"results": results, **series.report()}
