"""What sweeps and comparisons use of the pipeline, until they end in columns too."""

from typing import Any

from fitwell.data import Chunk, Rows, require_rows
from fitwell.limits import Limits
from fitwell.operations import pipeline
from fitwell.operations.pipeline import fit_data as fit_data
from fitwell.specs.common import Spec


def check(spec: Spec, rows: Rows, limits: Limits) -> None:
    require_rows(rows)
    pipeline.check(spec, Chunk.of(rows), limits)


def complete(result: Any, spec: Spec, rows: Rows, limits: Limits) -> None:
    result |= pipeline.completed(dict(result), spec, rows, limits)
