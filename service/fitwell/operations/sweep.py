"""Fits along a degree or a penalty."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fitwell.data import Chunk, Data, make_data, require_rows
from fitwell.errors import DegenerateData, FitwellError, InvalidRequest
from fitwell.limits import DEFAULT_LIMITS, Limits
from fitwell.models.linear import results
from fitwell.models.linear.design import design_for
from fitwell.models.linear.kinds import EXAMPLE
from fitwell.models.linear.selection.choice import PENALTIES
from fitwell.models.linear.selection.sweeps import Swept, sweep_degree, sweep_lasso, sweep_ridge
from fitwell.models.linear.stages import footprint
from fitwell.operations.pipeline import check, complete
from fitwell.operations.tables import needs_of, points_of, with_data
from fitwell.runtime.budget import reserve
from fitwell.specs import sweeps
from fitwell.specs.common import Spec
from fitwell.specs.data import required
from fitwell.specs.tables import ColumnChoice, FileOptions

# A sweep holds its weights several times over, and once more for each fold.
_PATH_COPIES = 13


class Sweep(NamedTuple):
    title: str
    request: type[sweeps.SweepRequest]
    solve: Callable[[Any, Data, Data | None, Limits], Swept]
    result: Any
    example: dict[str, Any]


SWEEPS = {
    "degree": Sweep(
        "Choose a degree",
        sweeps.DegreeSweepRequest,
        sweep_degree,
        results.DegreeSweep,
        EXAMPLE | {"values": [1, 2, 3, 4, 5, 6]},
    ),
    "ridge": Sweep(
        "Choose τ",
        sweeps.RidgeSweepRequest,
        sweep_ridge,
        results.RidgeSweep,
        EXAMPLE | {"degree": 8, "values": [0.001, 0.01, 0.1, 1]},
    ),
    "lasso": Sweep(
        "Choose μ",
        sweeps.LassoSweepRequest,
        sweep_lasso,
        results.LassoSweep,
        EXAMPLE | {"degree": 6, "values": [0.01, 0.1, 1, 10]},
    ),
}


def sweep(request: sweeps.SweepRequest, limits: Limits = DEFAULT_LIMITS) -> Any:
    spec = request.fit_spec()
    (solve,) = (each.solve for each in SWEEPS.values() if isinstance(request, each.request))

    def on(data: Data) -> Any:
        require_rows(data)
        at = check(spec, chunk := Chunk.of(data), limits)
        _admit(request, spec, data, limits)
        result, best = solve(request, data, _held_out(request, spec, data, limits), limits)
        complete(best, chunk, at, limits)
        return result | {"best": best.document(0)}

    return with_data(request, [spec], limits, on)


def _held_out(request: sweeps.SweepRequest, spec: Spec, data: Data, limits: Limits) -> Data | None:
    if (held := request.validation) is None:
        return None
    try:
        if held.data is not None:
            rows = _held_out_table(request, spec, held.data, data, limits)
        elif held.x is None:
            raise InvalidRequest("`x` is required, unless `data` holds a table.", "/x")
        else:
            x = points_of(held.x, data, "x", limits)
            rows = make_data(x, required("y", held.y), held.sample_weight, held.sigma)
        if rows.n == 0:
            raise InvalidRequest("Every held-out row has weight 0.", "/sample_weight")
        _require_defined(spec, data, rows, "/x" if held.data is None else "/data", limits)
    except FitwellError as error:
        raise error.within("/validation") from None
    return rows


def _require_defined(spec: Spec, data: Data, held_out: Data, pointer: str, limits: Limits) -> None:
    design = design_for(spec, data, limits)
    try:
        design.variables_of(held_out)
    except DegenerateData as error:
        raise DegenerateData(f"Among the held-out rows: {error.detail}", pointer) from None


def _held_out_table(
    request: sweeps.SweepRequest, spec: Spec, source: Any, data: Data, limits: Limits
) -> Data:
    """Read by the sweep's `columns`, with its features and their levels."""
    from fitwell.tables.choice import Choice, choose, match  # Arrow is slow to import
    from fitwell.tables.rows import select
    from fitwell.tables.sources import open_table

    if request.data is None:
        raise InvalidRequest("A held-out table needs a sweep of a table, in `data`.", "/data")
    table, needs = (
        open_table(source, FileOptions(missing=request.missing), limits),
        needs_of([spec]),
    )
    choice = match(table, request.columns, needs, data.feature_names, data.levels)
    if not choice.readings:
        named = (request.columns or ColumnChoice()).model_copy(update={"x": [*data.feature_names]})
        choice = Choice(choice.roles | {"y": choose(table, named, needs)["y"]})
    limits.require("max_cells", table.n * len(choice.used), "cells", "/data")
    pairs = zip(data.feature_names, choice["x"], strict=True)
    known = {index: data.levels[name] for name, index in pairs if name in data.levels}
    selection = select(table, choice, request.drop_missing, {}, known)
    selection.require_rows()
    return selection.data


def _admit(request: sweeps.SweepRequest, spec: Spec, data: Data, limits: Limits) -> None:
    values, degree = request.values, None
    if values is not None:
        limits.require("max_sweep_values", len(values), "values to sweep", "/values")
        degree = int(values.max()) if request.over == "degree" else None
    terms, size, _ = footprint(spec, data, limits, degree)
    folds = request.folds if request.fold_ids is None else len(np.unique(request.fold_ids))
    # Past their limit, which the sweep refuses by name, folds take no memory.
    copies = _PATH_COPIES + min(folds or 0, limits.max_folds)
    steps = PENALTIES if values is None else len(values)
    reserve(2 * size + 8 * terms * steps * copies, (data.n + terms) * terms)
