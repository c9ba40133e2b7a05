"""The table of POST routes. The dispatcher and the OpenAPI document are both made from it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from fitwell.errors import FitwellError, InvalidRequest
from fitwell.inference.invert import Inversion
from fitwell.inference.predict import Prediction
from fitwell.operations import examples, files
from fitwell.operations.batch import Batch, BatchRequest, batch
from fitwell.operations.compare import CompareRequest, Comparison, compare
from fitwell.operations.global_fit import GlobalFit, GlobalRequest, fit_global
from fitwell.operations.kinds import KINDS, AnyFit
from fitwell.operations.models import invert, predict
from fitwell.operations.pipeline import fit
from fitwell.operations.sweep import SWEEPS, sweep
from fitwell.runtime.budget import reserve, run_metered
from fitwell.server import monitoring
from fitwell.server.body.reader import read_json, read_upload
from fitwell.server.body.writer import write_items
from fitwell.server.jobs import Job
from fitwell.specs.base import Schema, validate
from fitwell.specs.models import InvertRequest, PredictRequest
from fitwell.specs.tables import TableContents

# A pass over a data set holds a few partitions at a time.
_DATASET_BYTES = 2**28
_DATA_FIELDS = {"x", "y", "points", "series", "sigma", "sample_weight", "feature_names"}


@dataclass(frozen=True, slots=True)
class Operation:
    path: str
    name: str
    tag: str
    summary: str
    request: type[Schema]
    """Its docstring describes the route."""
    response: Any
    handler: Callable[[Any, Job], Any]
    example: dict[str, Any]
    inline: bool = True
    """Whether a small request may run on the event loop."""
    flat: bool = False
    """Whether `Accept` may ask for the answer as a flat table."""
    deadline: str = "deadline_seconds"
    """The name of the setting."""

    @property
    def description(self) -> str:
        return inspect.cleandoc(self.request.__doc__ or "")

    @property
    def takes_json(self) -> bool:
        return not issubclass(self.request, files.Upload)

    @property
    def takes_table(self) -> bool:
        """Whether a multipart `file` may stand for `data`, with the rest as `spec`."""
        return "data" in self.request.model_fields

    @property
    def upload_example(self) -> dict[str, Any]:
        """A `spec` that suits any file of two columns of numbers, `x` and `y`."""
        spec = {name: value for name, value in self.example.items() if name not in _DATA_FIELDS}
        if "series" in self.example:
            spec["columns"] = {"x": "x", "series": {"A": ["y"], "B": ["y"]}}
        return spec

    def handle(self, members: Any, job: Job) -> Any:
        return run_metered(job.admit, partial(self.handler, validate(self.request, members), job))

    def answer(self, body: bytes | memoryview, multipart: bytes | None, job: Job) -> Any:
        """`multipart` is the content type of an upload, and None for JSON."""
        if multipart is None and self.takes_json:
            return self.handle(read_json(body, job.limits), job)
        if self.takes_json and not self.takes_table:
            raise InvalidRequest("This route takes JSON, not a multipart upload.")
        parts = read_upload(body, multipart or b"", job.limits)
        if not self.takes_table:
            return self.handle(parts, job)
        members = _with_file_as_data(parts)
        try:
            return self.handle(members, job)
        except FitwellError as error:
            if error.pointer or error.status == InvalidRequest.status:
                error.moved({"/data": "/file", "/file": "/file", "": "/spec"})
            raise


def _with_file_as_data(parts: dict[str, Any]) -> dict[str, Any]:
    if "file" not in parts:
        raise InvalidRequest("`file` is required in a multipart request.", "/file")
    if type(spec := parts.get("spec", {})) is not dict:
        raise InvalidRequest("`spec` must be an object.", "/spec")
    if spec.get("data") is not None:
        raise InvalidRequest("Give the table as `file` or as `data`, not both.", "/spec/data")
    return spec | {"data": parts["file"]}


def _fit(request: Any, job: Job) -> Any:
    job.fit_kind = request.kind
    return fit(request, job.limits).document(0)


def _sweep(request: Any, job: Job) -> Any:
    job.fit_kind = request.fit_spec().kind
    return sweep(request, job.limits)


def _fit_global(request: Any, job: Job) -> Any:
    job.fit_kind = "global"
    return fit_global(request, job.limits)


def _fit_file(request: Any, job: Job) -> Any:
    job.fit_kind = request.spec.kind
    return files.fit_file(request, job.limits)


def _fit_dataset(request: Any, job: Job) -> Any:
    job.fit_kind, settings = request.spec.kind, job.settings
    reserve(min(_DATASET_BYTES, settings.memory_per_worker() // 2))
    return files.fit_dataset(request, job.limits, settings.data_root, settings.dask_scheduler)


def _batch(request: Any, job: Job) -> Any:
    answer = batch(request, job.limits)
    for code, count in answer["results"].count_outcomes().items():
        monitoring.count_fits(request.spec.kind, code, count)
    return answer


OPERATIONS = (
    *(
        Operation(
            f"/v1/fit/{name}",
            f"fit{kind.label}",
            "fit",
            kind.title,
            kind.request,
            kind.result,
            _fit,
            kind.example,
        )
        for name, kind in KINDS.items()
    ),
    *(
        Operation(
            f"/v1/sweep/{name}",
            f"sweep{name.title()}",
            "sweep",
            one.title,
            one.request,
            one.result,
            _sweep,
            one.example,
        )
        for name, one in SWEEPS.items()
    ),
    Operation(
        "/v1/compare",
        "compare",
        "sweep",
        "Compare models",
        CompareRequest,
        Comparison,
        lambda request, job: compare(request, job.limits),
        examples.COMPARE,
        inline=False,
    ),
    Operation(
        "/v1/predict",
        "predict",
        "model",
        "Predict from a model",
        PredictRequest,
        Prediction,
        lambda request, job: predict(request, job.limits),
        examples.PREDICT,
        flat=True,
    ),
    Operation(
        "/v1/invert",
        "invert",
        "model",
        "Read x off a curve",
        InvertRequest,
        Inversion,
        lambda request, job: invert(request, job.limits, lambda run: [write_items(run)]),
        examples.INVERT,
    ),
    Operation(
        "/v1/fit/global",
        "fitGlobal",
        "data",
        "Fit series with shared parameters",
        GlobalRequest,
        GlobalFit,
        _fit_global,
        examples.GLOBAL,
        inline=False,
    ),
    Operation(
        "/v1/batch",
        "fitBatch",
        "data",
        "Fit many series",
        BatchRequest,
        Batch,
        _batch,
        examples.BATCH,
        flat=True,
        inline=False,
    ),
    Operation(
        "/v1/fit/file",
        "fitFile",
        "data",
        "Fit a file",
        files.FileParts,
        AnyFit,
        _fit_file,
        {"kind": "ols"},
        inline=False,
    ),
    Operation(
        "/v1/table",
        "readTable",
        "data",
        "Read a file's numbers",
        files.TableParts,
        TableContents,
        lambda request, job: files.table(request, job.limits),
        {},
        inline=False,
    ),
    Operation(
        "/v1/fit/dataset",
        "fitDataset",
        "data",
        "Fit a data set of any size",
        files.DatasetRequest,
        AnyFit | Batch,
        _fit_dataset,
        {"path": "readings/*.parquet", "spec": {"kind": "ols"}},
        inline=False,
        deadline="dataset_deadline_seconds",
    ),
)
