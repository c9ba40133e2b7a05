"""Reads a table's chosen columns into the rows of a fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from numba import types

from fitwell.arrays import Array, Indices
from fitwell.data import Data, Source, make_data
from fitwell.errors import FitwellError, InvalidRequest
from fitwell.numerics.jit import INT, MATRIX_OUT, VECTOR, kernel
from fitwell.numerics.vectors import all_finite
from fitwell.runtime.budget import reserve
from fitwell.runtime.threads import parallel_map
from fitwell.specs.tables import FromTable
from fitwell.tables.cells.grid import Mask
from fitwell.tables.choice import Choice
from fitwell.tables.groups import Groups
from fitwell.tables.levels import (
    Levels,
    References,
    among,
    keep_levels,
    ordered_levels,
    present_levels,
)
from fitwell.tables.table import Table, shown

NO_ROWS_LEFT = "Every row has a missing value in a fitted column, so none is left to fit."

_LABELS = ("cluster", "group")
_NO_ROWS = np.zeros(0, np.int64)
# What an integer takes in a list, and then as text.
_BYTES_PER_INTEGER = 50
_MISSING = "the value is missing. Fill it in, or set `drop_missing` to leave out such rows."


@dataclass(frozen=True)
class Selection:
    """The rows that some columns give. Replicates are rows of their own, in reading order."""

    table: Table
    choice: Choice
    data: Data
    places: Indices | None
    """For each row sent in `data`, the table's row that gave it. None if they are the same."""
    dropped: Indices
    """The table's rows that were left out for a missing value."""
    groups: Indices | None
    """For each row sent in `data`, the index of its series in `ids`."""
    ids: Sequence[str]

    def require_rows(self) -> None:
        if (self.data.sent or self.data).n == 0:
            raise self.table.refusal(NO_ROWS_LEFT)

    def rows(self) -> Data:
        """All the rows, as those of one fit."""
        data = self.data
        if data.levels and (self.places is not None or data.sent):  # else each level has its rows
            present = present_levels(data)
            references = References.of(present, self.choice.referenced(self.table.names))
            data = keep_levels(data, present, references.absent_from(present) if data.n else ())
        return (
            data if self.places is None else replace(data, table_rows=(self.table.n, self.places))
        )

    def sources(self) -> tuple[list[Source], dict[int, FitwellError]]:
        """The series of `ids`, and the errors of those that cannot be fitted."""
        named = self.choice.referenced(self.table.names)
        return self._series.sources(References.of(present_levels(self.data), named))

    @cached_property
    def _series(self) -> Groups:
        assert self.groups is not None
        return Groups(self.data, self.groups, len(self.ids))

    def report(self, drop_missing: bool) -> FromTable:
        report: FromTable = {"columns": self.choice.report(self.table.names)}
        if self.table.rows_read is not None:
            report["rows_read"] = self.table.rows_read
        if drop_missing:
            reserve(_BYTES_PER_INTEGER * len(self.dropped))
            report["dropped_rows"], report["dropped"] = len(self.dropped), self.dropped.tolist()
        return report

    def by_row(self, error: FitwellError, series: int | None = None) -> FitwellError:
        """An error about the arrays of a fit, or of one series, as one about the table."""

        def table_row(row: int) -> int:
            row = row if series is None else self._series.row(series, row)
            return row if self.places is None else self.places.item(row)

        return about_table(error, self.table, self.choice, table_row)


def select(
    table: Table,
    choice: Choice,
    drop_missing: bool,
    constants: Mapping[str, Array],
    known: Levels | None = None,
) -> Selection:
    """`constants` are the `sigma` and `sigma_x` that hold for all rows.

    The columns in `known` must keep to those levels.
    """
    levels = dict(known or {})
    for index in set(choice["categories"]) - levels.keys():
        levels[index] = ordered_levels(table, index, choice.references.get(index))
    values, complete = _matrices(table, choice, levels, drop_missing)
    y = values.pop("y") if choice.readings else np.zeros((table.n, 1))
    places, dropped, replicates = None, _NO_ROWS, _NO_ROWS
    if complete is not None or (choice.readings and not choice["y"]):
        complete = np.ones(table.n, bool) if complete is None else complete
        present = ~np.isnan(y)
        dropped = np.flatnonzero(~complete & (present.any(axis=1) | bool(choice["y"])))
        places, replicates = np.nonzero(present & complete[:, None])
        reserve(8 * len(places) * (3 + sum(matrix.shape[1] for matrix in values.values())))
        values, y = {role: matrix[places] for role, matrix in values.items()}, y[places, replicates]
    table.require_data(_numeric(choice), places)

    fields = {role: m if role in ("x", "sigma_x") else m.ravel() for role, m in values.items()}
    labels = {role: fields[role].astype(np.int64, copy=False) for role in _LABELS if role in fields}
    fields |= constants
    names, categories = table.names, choice["categories"]
    dates = [
        index for index in choice["x"] if index not in categories and table.type(index) == "date"
    ]
    try:
        data = make_data(
            fields["x"] if choice["x"] else np.zeros(len(y)),
            y.ravel(),
            fields.get("sample_weight"),
            fields.get("sigma"),
            choice.feature_names(names),
            sigma_x=fields.get("sigma_x"),
            clusters=labels.get("cluster"),
            levels={names[index]: levels[index] for index in categories},
            dates=tuple(names[index] for index in dates),
        )
    except InvalidRequest as error:
        raise about_table(error, table, choice, int if places is None else places.item) from None
    groups = labels.get("group")
    ids: Sequence[str] = ()
    for index in choice["group"]:
        ids = levels.get(index) or table.labels(index).names
    if choice.series:
        sizes, ids = list(map(len, choice.series.values())), list(choice.series)
        groups = np.repeat(np.arange(len(sizes)), sizes)[replicates]
    return Selection(table, choice, data, places, dropped, groups, ids)


def _numeric(choice: Choice) -> list[int]:
    roles = (found for role, found in choice.roles.items() if role not in _LABELS)
    return sorted({index for found in roles for index in found} - set(choice["categories"]))


def _matrices(
    table: Table, choice: Choice, levels: Levels, drop_missing: bool
) -> tuple[dict[str, Any], Mask | None]:
    """Each role's columns side by side, and the rows that miss no value, or None for all.

    A label is its index among its column's levels, and a missing value is NaN.
    """
    roles = {
        role: choice.of(role) for role in ("x", "y", "sample_weight", "sigma", "sigma_x", *_LABELS)
    }
    roles = {role: found for role, found in roles.items() if found}
    reserve(8 * table.n * sum(map(len, roles.values())))
    numeric = _numeric(choice)
    numbers = dict(zip(numeric, table.numbers(numeric), strict=True))

    def codes_of(index: int) -> Indices:
        return among(table, index, levels[index]) if index in levels else table.label_codes(index)

    def column(index: int) -> pa.ChunkedArray:
        return numbers[index] if index in numbers else pa.chunked_array([_gapped(codes_of(index))])

    values, gapped = {}, []
    for role, found in roles.items():
        if role in _LABELS:  # which stay integers unless one is missing
            codes = codes_of(found[0])[:, None]
            finite = bool(codes.min(initial=0) >= 0)
            values[role] = codes if finite else _gapped(codes)
        else:
            values[role], finite = side_by_side(list(map(column, found)))
        gapped += [] if finite else [role]
    if not gapped:
        return values, None

    # Replicates may be missing, and a row with no reading then needs nothing else.
    optional = "y" if choice.readings and not choice["y"] else None
    wanted = ~np.isnan(values["y"]).all(axis=1, keepdims=True) if optional else True
    complete, faults = np.ones(table.n, bool), []
    for role in gapped:
        missing, refused = np.isnan(values[role]), np.isinf(values[role])
        if role != optional:
            complete &= ~missing.any(axis=1)
            refused |= missing & wanted & (not drop_missing)
        if refused.any():
            row, place = divmod(int(refused.argmax()), refused.shape[1])
            faults.append((row, roles[role][place], bool(missing[row, place])))
    if not faults:
        return values, complete
    row, index, is_missing = min(faults)
    if table.type(index) == "empty":
        raise table.refusal(
            f"Column {shown(table.names[index])} has no values. (In a workbook, a formula has "
            "none until a spreadsheet program saves it.)"
        )
    raise table.bad_cell(row, index, _MISSING if is_missing else "the value is infinite.")


def _gapped(codes: Indices) -> Array:
    return np.where(codes < 0, np.nan, codes)


def about_table(
    error: FitwellError, table: Table, choice: Choice, table_row: Callable[[int], int]
) -> FitwellError:
    """A solver knows only arrays. Make its error name the table's own row and column."""
    if error.row is not None:
        place = table.place(table_row(error.row))
        error.name_row(place[0].lower() + place[1:])
    field, *path = error.pointer[1:].split("/")
    if not (found := choice.of("x" if field == "points" else field)):
        return error
    error.pointer = "/data"
    if not path:
        return error
    if len(found) == 1 or len(path) > 1:
        index = found[int(path[1]) if len(path) > 1 else 0]
        placed = table.bad_cell(table_row(int(path[0])), index, error.detail)
    else:
        placed = table.refusal(f"{table.place(table_row(int(path[0])))}: {error.detail}")
    if isinstance(error, InvalidRequest):
        return placed
    return type(error)(placed.detail, placed.pointer, **error.members)


# Cells moved at a time, which stay in the processor's cache until their rows are whole.
_PIECE_CELLS = 2**19
_TOGETHER = 4


def side_by_side(columns: Sequence[pa.Array | pa.ChunkedArray]) -> tuple[Array, bool]:
    """Float64 columns as rows, a null as NaN, and whether all of them are finite."""
    if len(columns) == 1:  # which is its own matrix, and often needs no copy
        vector = np.asarray(columns[0])
        vector = vector if vector.flags.aligned else vector.copy()
        return vector.reshape(-1, 1), all_finite(vector)
    table = pa.table(list(columns), names=[""] * len(columns))
    pieces = table.to_batches(max(_PIECE_CELLS // len(columns), 1024))
    matrix, starts = np.empty(table.shape), [0, *accumulate(map(len, pieces))]

    def fill(piece: int) -> bool:
        values = [column.to_numpy(zero_copy_only=False) for column in pieces[piece].columns]
        values += values[-1:] * _TOGETHER
        rows, finite = matrix[starts[piece] : starts[piece + 1]], True
        for first in range(0, len(columns), _TOGETHER):
            finite &= _place(tuple(values[first : first + _TOGETHER]), first, rows)
        return finite

    return matrix, all(parallel_map(fill, range(len(pieces))))


@kernel(types.UniTuple(VECTOR, _TOGETHER), INT, MATRIX_OUT)
def _place(columns: tuple[Array, ...], first: int, rows: Array) -> bool:
    """Copy columns to their places from `first`. Any past the last place must repeat its column."""
    a, b, c, d = columns
    last, finite = rows.shape[1] - 1, True
    p, q = np.uint64(first), np.uint64(min(first + 1, last))
    r, s = np.uint64(min(first + 2, last)), np.uint64(min(first + 3, last))
    for i in range(len(rows)):
        u, v, w, x = a[i], b[i], c[i], d[i]
        rows[i, p], rows[i, q], rows[i, r], rows[i, s] = u, v, w, x
        finite &= (u - u) + (v - v) + (w - w) + (x - x) == 0.0
    return finite
