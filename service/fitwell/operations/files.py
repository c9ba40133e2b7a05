"""The routes of uploads and of data sets on the server."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, InstanceOf, WithJsonSchema

from fitwell.errors import DegenerateData, FitwellError, InvalidFormula, InvalidRequest
from fitwell.limits import Limits
from fitwell.operations.kinds import specs_with
from fitwell.operations.pipeline import fit_batch, fit_data, fit_rows
from fitwell.operations.tables import SERIES_ROLES, constants_of, needs_of, with_table
from fitwell.results.fits import Results
from fitwell.runtime.budget import reserve
from fitwell.specs.base import Positive, Schema, combined
from fitwell.specs.common import Spec
from fitwell.specs.tables import ColumnOptions, FileOptions, TableContents, TableSpec

if TYPE_CHECKING:
    from fitwell.tables.datasets.dataset import Dataset


class OneSigma(Schema):
    sigma: Positive | None = None
    """A known standard deviation, the same for all rows."""


FileSpec = specs_with("File", combined("FileFitOptions", "", OneSigma, FileOptions))
DatasetSpec = specs_with("Dataset", combined("DatasetOptions", "", OneSigma, ColumnOptions))


class Upload(Schema):
    file: Annotated[InstanceOf[memoryview], WithJsonSchema({"type": "string", "format": "binary"})]
    """CSV or other delimited text, gzipped or not, a workbook, Parquet or Arrow."""


class FileParts(Upload):
    """Fits the columns of a text file, a workbook, or a Parquet or Arrow file."""

    spec: FileSpec  # type: ignore[valid-type]
    """JSON: a fit's request without its data, plus `kind` and how to read the file."""


class TableParts(Upload):
    """Returns the columns of a file, read as a fit reads it."""

    spec: TableSpec | None = None
    """JSON, needed only for columns of text, or where the file is ambiguous."""


class DatasetRequest(Schema):
    """Fits Parquet files under the server's `FITWELL_DATA_ROOT`, a part at a time.

    With `columns.group` or `columns.series`, the answer is that of a batch.
    """

    path: Annotated[str, Field(min_length=1, max_length=4096)]
    """A file, folder or glob under the server's `FITWELL_DATA_ROOT`."""
    spec: DatasetSpec  # type: ignore[valid-type]
    """A fit's request without its data, plus `kind`, `columns`, `missing` and `drop_missing`."""


def fit_file(request: FileParts, limits: Limits) -> Any:
    spec: Any = request.spec
    with _pointing_to("/file"):
        return with_table(
            request.file, spec, [spec], limits, lambda data: fit_data(spec, data, limits)
        )


def table(request: TableParts, limits: Limits) -> TableContents:
    from fitwell.tables.sources import contents, open_table

    spec = request.spec or TableSpec()
    options = FileOptions(**spec.given(FileOptions.model_fields.keys()))
    with _pointing_to("/file"):
        return contents(open_table(request.file, options, limits), "text" in spec.include, limits)


def fit_dataset(
    request: DatasetRequest, limits: Limits, root: Path | None, scheduler: str | None
) -> Any:
    from fitwell.tables.datasets.dataset import open_dataset

    spec: Any = request.spec
    with _pointing_to("/path"):
        if "residuals" in spec.include:
            raise InvalidRequest(
                "A data set is too large to return `residuals` for. Take them out of `include`, "
                "and send the rows of interest to /v1/predict.",
                "/include",
            )
        needs = needs_of([spec], SERIES_ROLES)
        dataset = open_dataset(
            request.path, spec, needs, constants_of(spec), limits, root, scheduler
        )
        if dataset.ids is not None:
            return {"results": _fit_each_series(spec, dataset, limits), **dataset.report()}
        try:
            return fit_rows(spec, dataset.rows(), limits) | dataset.report()
        except FitwellError as error:
            raise dataset.by_row(error) from None


def _fit_each_series(spec: Spec, dataset: "Dataset", limits: Limits) -> Results:
    """Each load of series is fitted as a batch is. A spec is refused only if it suits no load."""
    from fitwell.tables.datasets.dataset import unmetered
    from fitwell.tables.datasets.series import loads_of

    results, numbers, refusals = Results(dataset.ids or ()), 0, []
    failed: dict[int, FitwellError] = {}
    for sources, errors, by_row in loads_of(dataset):
        try:
            added = unmetered(partial(fit_batch, spec, sources, limits, results))
        except (DegenerateData, InvalidFormula, InvalidRequest) as error:
            added, positions = 0, (at for source in sources for at in source.positions.tolist())
            errors |= {position: error.again() for position in positions}
            refusals.append(error.with_traceback(None))
        numbers += added
        limits.require("max_response_numbers", numbers, "or more numbers to return", "/columns")
        reserve(8 * added)
        for position, failure in (errors | results.errors).items():
            failed[position] = _moved(by_row(failure, position), "/path")
        results.errors.clear()
    if refusals and not results.chunks:
        raise refusals[0]
    results.errors = failed
    return results


@contextmanager
def _pointing_to(source: str) -> Iterator[None]:
    try:
        yield
    except FitwellError as error:
        raise _moved(error, source) from None


def _moved(error: FitwellError, source: str) -> FitwellError:
    """Errors point into a single fit's request. Point at the spec, or at the rows' source."""
    if error.field in ("data", "path", "x", "y", "points", "sample_weight", "sigma_x", "series"):
        error.pointer = source
    elif error.pointer:
        error.within("/spec")
    return error
