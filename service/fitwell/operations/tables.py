"""Where a request's rows come from: its arrays, or its table.

Arrow is slow to import, so `fitwell.tables` is imported only when there is a table.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from fitwell.arrays import Array
from fitwell.data import Data, Rows, require_features
from fitwell.errors import FitwellError, InvalidRequest
from fitwell.formula import names_in, response_in
from fitwell.inference.fitted import FittedModel
from fitwell.inference.predict import Prediction
from fitwell.limits import Limits
from fitwell.operations.kinds import KINDS
from fitwell.specs.arrays import NamedPoints
from fitwell.specs.common import Spec
from fitwell.specs.tables import ColumnChoice, FileOptions, FromTable

if TYPE_CHECKING:
    from fitwell.tables.choice import Needs
    from fitwell.tables.rows import Selection

T = TypeVar("T")

_ARRAYS = {"x", "y", "points", "series", "feature_names", "sample_weight", "cluster"}
_ONE_OR_EACH = {"sigma", "sigma_x"}
_TABLE_OPTIONS = frozenset(FileOptions.model_fields)
_PER_ROW = {"sample_weight", "sigma", "sigma_x", "cluster"}
SERIES_ROLES = ("group", "series")


def with_data(
    request: Any, specs: Sequence[Spec], limits: Limits, work: Callable[[Data], Any]
) -> Any:
    """The result of `work` on the request's rows, with what was read of a table."""
    if not has_table(request):
        return work(request.to_data())
    return with_table(request.data, request, specs, limits, work)


def with_table(
    source: Any, options: Any, specs: Sequence[Spec], limits: Limits, work: Callable[[Data], Any]
) -> Any:
    result, report = of_table(source, options, specs, limits, work)
    return result | report


def of_table(
    source: Any, options: Any, specs: Sequence[Spec], limits: Limits, work: Callable[[Data], T]
) -> tuple[T, FromTable]:
    """The result of `work` on a table's rows, and what the response says of the table."""
    selection = read_rows(source, options, specs, limits)
    try:
        return work(selection.rows()), selection.report(options.drop_missing)
    except FitwellError as error:
        raise selection.by_row(error) from None


def has_table(request: Any) -> bool:
    """Whether the request has `data`. It may not mix the fields of tables with those of arrays."""
    given = request.__pydantic_fields_set__
    if request.data is None:
        if not given.isdisjoint(_TABLE_OPTIONS):
            name = min(given & _TABLE_OPTIONS)
            raise InvalidRequest(f"`{name}` needs a table, in `data` or in a file.", f"/{name}")
        return False
    arrays = {name for name in given & _ONE_OR_EACH if np.ndim(getattr(request, name))}
    for name in sorted((given & _ARRAYS) | arrays):
        raise InvalidRequest(
            f"`{name}` cannot stand beside a table. Name the table's columns in `columns`.",
            f"/{name}",
        )
    return True


def read_rows(
    source: Any, options: Any, specs: Sequence[Spec], limits: Limits, roles: Collection[str] = ()
) -> "Selection":
    """`roles` are those of `columns` that the route takes beside the specs' own."""
    from fitwell.tables.choice import choose
    from fitwell.tables.rows import select
    from fitwell.tables.sources import open_table

    table = open_table(source, options, limits)
    choice = choose(table, options.columns, needs_of(specs, {*roles, *_own_roles(options)}))
    limits.require("max_cells", table.n * len(choice.used), "cells", "/data")
    selection = select(table, choice, options.drop_missing, constants_of(options))
    selection.require_rows()
    return selection


def needs_of(specs: Sequence[Spec], roles: Collection[str] = ()) -> "Needs":
    from fitwell.tables.choice import Needs

    forms = [KINDS[spec.kind].data for spec in specs]
    taken = {"x", "y", *roles, *(_PER_ROW & {name for form in forms for name in form.model_fields})}
    if not any(spec.__dict__.get("covariance_type") == "cluster" for spec in specs):
        taken.discard("cluster")
    if "group" in roles:  # whose labels it declares to be right as they stand
        taken.add("categories")
    if coordinates := forms[0].coordinates:
        return Needs(taken - {"series"}, coordinates=coordinates)
    # A preset is a curve in x.
    formulas = [s.__dict__["formula"] or "x" for s in specs if "formula" in s.__dict__]
    linear = [spec.__dict__ for spec in specs if "formula" not in spec.__dict__]
    in_formulas = [set(names_in(text)) for text in formulas]
    return Needs(
        taken | {"replicates", *(("categories", "reference") if linear else ())},
        terms={name for own in linear for text in own["terms"] or () for name in names_in(text)},
        formula=set[str]().union(*in_formulas),
        takes_all=any(own["degree"] and not own["terms"] for own in linear),
        responses=list(filter(None, map(response_in, formulas))),
        constant=not any(own["degree"] for own in linear)
        and all(len(names - {"pi"}) == 1 and "x" not in names for names in in_formulas),
        takes_categories=bool(linear),
    )


def _own_roles(request: Any) -> set[str]:
    return _PER_ROW.intersection(type(request).model_fields)


def constants_of(request: Any) -> Mapping[str, Array]:
    """The `sigma` and `sigma_x` that are one number for all rows."""
    constants = {name: np.asarray(value) for name, value in request.given(_ONE_OR_EACH).items()}
    named = {role for role, _, _ in request.columns.named()} if request.columns else set()
    for name in constants:
        for role in named & ({name, "sample_weight"} if name == "sigma" else {name}):
            raise InvalidRequest(f"Give `{name}` or `columns.{role}`, not both.", f"/{name}")
    return constants


def points_of(
    at: Array | NamedPoints, fitted: Rows | FittedModel, field: str, limits: Limits
) -> Array:
    """The points in a request's `field`, as rows of a fit's features."""
    features, levels = fitted.feature_names, fitted.levels
    if not isinstance(at, NamedPoints):
        for name in levels:
            raise InvalidRequest(
                f"`{field}` holds only numbers, but `{name}` is a category. Give the points as a "
                "table, with a column for each feature.",
                f"/{field}",
            )
        return require_features(at, len(features), field)

    from fitwell.tables.choice import Needs, match
    from fitwell.tables.rows import select
    from fitwell.tables.sources import open_table
    from fitwell.tables.table import listed

    try:
        table = open_table(at.columns, FileOptions(), limits)
        choice = match(table, None, Needs(("x",)), features, levels)
        pairs = zip(features, choice["x"], strict=True)
        known = {index: levels[name] for name, index in pairs if name in levels}
        selection = select(table, choice, True, {}, known)
        for row in selection.dropped[:1].tolist():
            raise table.refusal(f"{table.place(row)} of `{field}` has a missing value.")
        return selection.data.x
    except FitwellError as error:
        if error.field != "columns":
            raise error.moved({"/data": f"/{field}"}) from None
        raise InvalidRequest(
            f"`{field}` needs one column for each of the fit's features, {listed(features)}. Its "
            f"columns are {listed(table.names)}.",
            f"/{field}",
        ) from None


def predict_table(
    request: Any, model: FittedModel, limits: Limits, work: Callable[..., Any]
) -> Prediction:
    """`work(x, y=, sample_weight=, sigma=)` on the complete rows, and null for the others."""
    from fitwell.tables.choice import Needs, match
    from fitwell.tables.rows import select
    from fitwell.tables.sources import open_table

    # The features' names show where the table is in a file.
    features, columns = model.feature_names, request.columns or ColumnChoice()
    sought = columns if columns.x else columns.model_copy(update={"x": list(features)})
    table = open_table(request.data, request.model_copy(update={"columns": sought}), limits)
    needs = Needs(("x", "y", "sample_weight", "sigma"))
    choice = match(table, request.columns, needs, features, model.levels)
    limits.require("max_cells", table.n * len(choice.used), "cells", "/data")
    slots = table.slots()
    limits.require("max_response_numbers", int(slots[-1]) + 1, "numbers to return", "/data")
    pairs = zip(features, choice["x"], strict=True)
    known = {index: model.levels[name] for name, index in pairs if name in model.levels}
    selection = select(table, choice, True, constants_of(request), known)
    data = selection.data.sent or selection.data
    fields = {"y": data.y} if choice["y"] and data.n else {}
    if data.weights is not None:
        sigma = data.weighted_by == "sigma"
        fields[str(data.weighted_by)] = 1 / np.sqrt(data.weights) if sigma else data.weights
    try:
        result = work(data.x, **fields)
    except FitwellError as error:
        raise selection.by_row(error) from None
    if data.n <= slots[-1] and not request.drop_missing:
        for member in result.keys() & {"predictions", "lower", "upper"}:
            values = np.full(slots[-1] + 1, np.nan)
            values[slots if selection.places is None else slots[selection.places]] = result[member]
            result[member] = values
    prediction: Prediction = result | selection.report(request.drop_missing)
    return prediction
