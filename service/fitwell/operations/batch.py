"""Many series under one spec: how they are read as chunks, and the batch that fits each alone."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain, repeat
from operator import attrgetter, itemgetter, length_hint
from typing import TYPE_CHECKING, Annotated, Any, NotRequired

import numpy as np
from pydantic import PlainValidator, ValidationError
from typing_extensions import TypedDict

from fitwell.arrays import Array, Indices
from fitwell.data import Chunk, Data, Source, as_rows, make_data, require_rows
from fitwell.errors import FitwellError, InvalidRequest
from fitwell.limits import DEFAULT_LIMITS, Limits
from fitwell.models.kind import Kind
from fitwell.operations.kinds import KINDS, AnyFit, AnySpec
from fitwell.operations.pipeline import fit_batch
from fitwell.operations.tables import SERIES_ROLES, has_table, read_rows
from fitwell.results.fits import Results
from fitwell.runtime.budget import checkpoint, reserve
from fitwell.specs.arrays import Features, Numbers, flaw
from fitwell.specs.base import LARGEST_INTEGER, LISTED, Id, Names, Schema, combined, refusal
from fitwell.specs.data import PointData, required
from fitwell.specs.results import Problem
from fitwell.specs.tables import FromTable, TableFields

if TYPE_CHECKING:
    from fitwell.tables.rows import Selection

_SHARED = {"x", "feature_names"}
# The members of a series that may have a value for each row. Several series' are joined end to end.
_BY_ROW = {"x", "y", "points", "sample_weight", "sigma", "sigma_x"}
# What Python takes for a series' arrays and its entry in the answer, or for its error.
_BYTES_PER_SERIES = 1500


class Identified(Schema):
    id: Id | None = None
    """Returned with the result. By default, the index of the series."""


def _own_options(kind: Kind) -> dict[str, Any]:
    return {name: kind.spec.model_fields[name] for name in kind.series_options}


def _schema(fields: dict[str, Any], *bases: type[Schema]) -> Any:
    declared = {name: (field.annotation, copy(field)) for name, field in fields.items()}
    return combined("Series", "The data of one fit.", *bases, Identified, **declared)


@cache
def _series_of(name: str) -> Any:
    return _schema(_own_options(KINDS[name]), KINDS[name].data)


def _unchecked(series: Any) -> Any:
    """Each is checked later and alone, so that a bad one fails no other."""
    if not isinstance(series, list):
        raise flaw("must be a list")
    return series


# For the OpenAPI document: the fields of every kind's series.
_AnySeries = _schema(
    dict(ChainMap(*[kind.data.model_fields | _own_options(kind) for kind in KINDS.values()]))
    | PointData.model_fields
)


class SeriesFields(TableFields):
    spec: AnySpec  # type: ignore[valid-type]
    """A fit's request without its data, plus `kind`."""
    series: Annotated[
        list[Any] | None,
        PlainValidator(_unchecked, json_schema_input_type=list[_AnySeries]),
        LISTED,
    ] = None
    """The data sets to fit, unless `data` holds a table."""
    x: Features | None = None
    """Serves each series that has no `x`."""
    y: Annotated[Array, Numbers(lists=False, rows=True)] | None = None
    """Instead of `series`: a row of readings for each series, all at the same `x`."""
    feature_names: Names | None = None
    """Serves each series that has no `feature_names`."""


@dataclass
class Series:
    """The series of a request."""

    request: SeriesFields
    ids: Sequence[str | int]
    sources: list[Source]
    errors: dict[int, FitwellError] = field(default_factory=dict)
    """Those of the series that are in no source, by position."""
    selection: "Selection | None" = None
    """The table's rows, if they come from one."""

    def each(self) -> Iterator[tuple[int, Chunk | FitwellError]]:
        """Each series of the sources by itself, or its error, with its position."""
        for source in self.sources:
            for index, position in enumerate(source.positions.tolist()):
                checkpoint()
                try:
                    require_rows(chunk := source.cut(index, index + 1))
                    yield position, chunk
                except FitwellError as error:
                    yield position, self.located(error, position)

    def report(self) -> FromTable:
        """What the response says of the table."""
        return {} if self.selection is None else self.selection.report(self.request.drop_missing)

    def located(self, error: FitwellError, position: int | None = None) -> FitwellError:
        """A fit points into a single fit's request. Point at the same thing among many series."""
        request: Any = self.request
        if self.selection is not None and position is not None:
            error = self.selection.by_row(error, position)
        error.with_traceback(None)
        if error.field == "series":
            return error
        own = {} if position is None or request.series is None else request.series[position]
        if own.get(error.field) is None:
            if error.field in KINDS[request.spec.kind].spec.model_fields:
                return error.within("/spec")
            if position is None or error.field in request.given(_SHARED):
                return error
        if request.series is not None:
            return error.within(f"/series/{position}")
        if request.y is not None:
            error.pointer = error.pointer if error.field == "y" else "/y"
            return error.moved({"/y": f"/y/{position}"})
        error.pointer = "/data"
        return error


def read_series(request: SeriesFields, limits: Limits) -> Series:
    if has_table(request):
        return _series_of_table(request, limits)
    if (request.series is None) == (request.y is None):
        raise InvalidRequest(
            "Give the series as one of `series`, rows of `y`, or a table in `data`.", "/series"
        )
    spec: Any = request.spec
    for name in request.given({"y", *_SHARED}).keys() - _series_of(spec.kind).model_fields.keys():
        raise InvalidRequest(f"A shape takes `points` in each series, not `{name}`.", f"/{name}")
    listed, pointer = (request.series, "/series") if request.y is None else (request.y, "/y")
    assert listed is not None
    limits.require("max_series", len(listed), "series", pointer)
    reserve(len(listed) * _BYTES_PER_SERIES)
    if isinstance(listed, list):
        return _ListedSeries(request, listed).read()
    return _series_of_rows(request, listed)


def _series_of_table(request: SeriesFields, limits: Limits) -> Series:
    columns = request.columns
    if columns is None or (columns.group is None and columns.series is None):
        raise InvalidRequest(
            "Say what makes a series of this table: `columns.group` or `columns.series`.",
            "/columns/group",
        )
    selection = read_rows(request.data, request, [request.spec], limits, SERIES_ROLES)
    limits.require("max_series", len(selection.ids), "series", "/columns/group")
    reserve(len(selection.ids) * _BYTES_PER_SERIES)
    return Series(request, selection.ids, *selection.sources(), selection)


def _series_of_rows(request: SeriesFields, y: Array) -> Series:
    """One series for each row of `y`."""
    x, (count, size) = as_rows(required("x", request.x)), y.shape
    if size != len(x):
        raise InvalidRequest(f"Each row of `y` has {size} values but `x` has {len(x)} rows.", "/y")
    names = make_data(x, y[0], feature_names=request.feature_names).feature_names

    def cut(start: int, stop: int) -> Chunk:
        rows = Data(np.tile(x, (stop - start, 1)), y[start:stop].ravel(), None, None, names)
        return Chunk(rows, size * np.arange(stop - start + 1))

    return Series(request, range(count), [Source(np.arange(count), np.full(count, size), cut)])


class _ListedSeries:
    """The objects in `series`. Neighbours that have the same members are joined end to end, and
    checked as one long series. So a sound batch costs no Python call for each of them.
    """

    def __init__(self, request: SeriesFields, listed: list[Any]) -> None:
        spec: Any = request.spec
        self.request, self.listed, self.schema = request, listed, _series_of(spec.kind)
        self.shared, self.options = request.given(_SHARED), set(KINDS[spec.kind].series_options)

    def read(self) -> Series:
        objects, count = self.listed, len(self.listed)
        if set(map(type, objects)) != {dict}:
            objects = [one if type(one) is dict else {"id": []} for one in objects]
        ids = list(map(dict.get, objects, repeat("id"), range(count)))
        series, positions = Series(self.request, ids, []), np.arange(count)
        if not _are_ids(ids):
            for position in range(count):
                if not _are_ids(ids[position : position + 1]):
                    self._read_id(series, ids, position)
            positions = np.delete(positions, list(series.errors))
        counted = "y" if "y" in self.schema.model_fields else "points"
        lengths = map(length_hint, map(dict.get, objects, repeat(counted)))
        sizes = np.fromiter(lengths, np.int64, count)[positions]
        series.sources.append(Source(positions, sizes, partial(self._cut, positions, sizes)))
        return series

    def _read_id(self, series: Series, ids: list[Any], position: int) -> None:
        """Of an id that is null, a whole number written as 3.0, or not valid."""
        members = self.listed[position]
        members = {"id": members["id"]} if type(members) is dict else members
        try:
            name = self._validated(members, position).id
        except FitwellError as error:
            name, series.errors[position] = None, error
        ids[position] = position if name is None else name

    def _cut(self, positions: Indices, sizes: Indices, start: int, stop: int) -> Chunk:
        first, sizes = positions.item(start), sizes[start:stop]
        listed = list(map(self.listed.__getitem__, positions[start:stop].tolist()))
        series = self._validated(listed[0] if len(listed) == 1 else _joined(listed, sizes), first)
        for name, value in self.shared.items():
            if series.__dict__[name] is None:
                if name == "x" and len(listed) > 1:
                    if (sizes != len(value)).any():
                        raise _unlike()
                    value = np.tile(as_rows(value), (len(listed), 1))
                series.__dict__[name] = value
        chunk = Chunk.split(series.to_data(), _edges(sizes))
        chunk.options = series.given(self.options - {"initial"})
        if listed[0].get("initial") is not None:
            starts = [{"initial": one["initial"]} for one in listed]
            chunk.initial = [self._validated(one, first).initial for one in starts]
        return chunk

    def _validated(self, members: Any, position: int) -> Any:
        try:
            return self.schema.__pydantic_validator__.validate_python(members)
        except ValidationError as error:
            raise refusal(self.schema, error, "series", position) from None


def _are_ids(ids: list[Any]) -> bool:
    kinds = set(map(type, ids))
    return kinds == {str} or (kinds == {int} and max(map(abs, ids)) <= LARGEST_INTEGER)


def _joined(listed: list[dict[str, Any]], sizes: Indices) -> dict[str, Any]:
    """Several series as the members of one. What is not given by row must be equal in all."""
    names, members = listed[0].keys(), {}
    if set(map(len, listed)) != {len(names)}:
        raise _unlike()
    try:
        for name in names - {"id"}:
            values = list(map(itemgetter(name), listed))
            if name in _BY_ROW and length_hint(values[0]):
                members[name] = _end_to_end(values, sizes)
            elif name == "sigma" and set(map(type, values)) == {float}:
                members[name] = np.repeat(values, sizes)
            elif name == "initial" and None not in values:
                continue
            elif name != "cluster" and len(set(map(repr, values))) == 1:
                members[name] = values[0]
            else:
                raise _unlike()
        if "id" in names:
            list(map(itemgetter("id"), listed))  # or a series has some other member in its place
    except (KeyError, TypeError, ValueError):
        raise _unlike() from None
    return members


def _end_to_end(values: list[Any], sizes: Indices) -> Any:
    kinds = set(map(type, values))
    if not sizes.all() or list(map(len, values)) != sizes.tolist():
        raise _unlike()
    if kinds == {list}:
        return list(chain.from_iterable(values))
    # NumPy would make numbers of an array of booleans beside the others.
    if kinds != {np.ndarray} or len(set(map(attrgetter("dtype"), values))) > 1:
        raise _unlike()
    return np.concatenate(values)


def _unlike() -> FitwellError:
    """No user sees it, since series that cannot be joined are then read one by one."""
    return InvalidRequest("These series do not have the same members.", "/series")


def _edges(sizes: Indices) -> Indices:
    return np.concatenate(([0], sizes.cumsum()))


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
