"""Answers requests in this process, by the functions that the server calls too."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from fitwell.errors import NotFound
from fitwell.limits import Limits, read_limits

Answer: TypeAlias = Callable[[str, dict[str, Any]], Any]
"""Gives the response of a route under `/v1/` to a request. Arrays in both may be NumPy's."""


class Call(NamedTuple):
    """Where a result came from, so that it can predict and plot."""

    answer: Answer
    route: str
    request: dict[str, Any]
    series: int | None = None


def answer_here(route: str, request: dict[str, Any]) -> Any:
    return _operation(route)(request)


@cache
def _operation(route: str) -> Callable[[dict[str, Any]], Any]:
    # Imported here, and route by route, since the solvers and the compiler are slow to load.
    from fitwell.runtime.threads import on_one_blas_thread
    from fitwell.specs.base import validate

    (schema, function), limits = find_route(route), read_limits()

    def answer(request: dict[str, Any]) -> Any:
        return function(validate(schema, request), limits)

    return partial(on_one_blas_thread, answer)


def find_route(route: str) -> tuple[Any, Callable[[Any, Limits], Any]]:
    """A route's schema, and the function that answers it."""
    from fitwell.operations.kinds import KINDS

    match route.split("/"):
        case ["fit", name] if name in KINDS:
            from fitwell.operations.pipeline import fit

            return KINDS[name].request, fit
        case ["fit", "global"]:
            from fitwell.operations.global_fit import GlobalRequest, fit_global

            return GlobalRequest, fit_global
        case ["fit", "file" | "dataset" as name]:
            from fitwell.operations import files

            if name == "file":
                return files.FileParts, files.fit_file
            return files.DatasetRequest, _fit_dataset
        case ["sweep", name]:
            from fitwell.operations.sweep import SWEEPS, sweep

            if name in SWEEPS:
                return SWEEPS[name].request, sweep
            raise NotFound(f"A sweep is over one of {', '.join(SWEEPS)}.")
        case ["batch"]:
            from fitwell.operations.batch import BatchRequest, batch

            return BatchRequest, batch
        case ["compare"]:
            from fitwell.operations.compare import CompareRequest, compare

            return CompareRequest, compare
        case ["predict" | "invert" as name]:
            from fitwell.operations import models
            from fitwell.specs.models import InvertRequest, PredictRequest

            if name == "predict":
                return PredictRequest, models.predict
            return InvertRequest, models.invert
    raise NotFound(f"The kind of a fit is one of {', '.join(KINDS)}, global, file and dataset.")


def _fit_dataset(request: Any, limits: Limits) -> Any:
    """The caller may read any of its own files, so the root is that of the file system."""
    from fitwell.operations.files import fit_dataset

    path = Path(request.path).expanduser().absolute()
    request.path = str(path.relative_to(path.anchor))
    return fit_dataset(request, limits, Path(path.anchor), None)
