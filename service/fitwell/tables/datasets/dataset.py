"""Parquet files of any size as the rows of a fit. Each pass reads them again."""

import operator
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from fitwell.arrays import Array, Indices
from fitwell.data import Data
from fitwell.errors import FitwellError, InvalidFile, InvalidRequest
from fitwell.limits import Limits
from fitwell.runtime.memory import run_metered
from fitwell.specs.tables import ColumnOptions, FromTable
from fitwell.tables.arrow import ArrowTable, type_of
from fitwell.tables.choice import Choice, Needs, choose
from fitwell.tables.datasets import partitions
from fitwell.tables.datasets.footers import Footer, gather, shared_schema
from fitwell.tables.datasets.partitions import Distinct, Partition, Reading, Summary, Tally
from fitwell.tables.datasets.paths import find_files
from fitwell.tables.levels import Presence
from fitwell.tables.names import distinct_names, shown
from fitwell.tables.rows import NO_ROWS_LEFT
from fitwell.tables.table import Census

P = TypeVar("P")
T = TypeVar("T")

# Small row groups and files are gathered up to this size, which dwarfs the cost of a task.
PARTITION_CELLS = 2**22


def open_dataset(
    path: str,
    options: ColumnOptions,
    needs: Needs,
    constants: Mapping[str, Array],
    limits: Limits,
    root: Path | None,
    scheduler: str | None,
) -> "Dataset":
    """Find the files and choose the columns. Of the rows, only labels are read yet."""
    files = find_files(path, root)
    if not find_spec("dask") or (scheduler and not find_spec("distributed")):
        raise InvalidRequest(
            "This server cannot fit data sets: it needs the `dask` extra "
            "(pip install 'fitwell[dask]').",
            "/path",
        )
    footers = [Footer.read(real, name) for real, name in files.items()]
    footers = [footer for footer in footers if any(footer.groups)]
    if not footers:
        raise InvalidFile("The data set has no rows.", "/data")
    table = _StoredTable(footers, max(limits.max_terms, limits.max_series), scheduler)
    choice = choose(table, options.columns, needs)
    limits.require("max_terms", len(choice["x"]), "features", "/columns")
    levels = {i: tuple(table.names_in(i, limits, "max_series")) for i in choice["group"]}
    for index in choice["categories"]:
        names = table.names_in(index, limits, "max_terms")
        levels[index] = tuple(sorted(names, key=float if table.type(index) == "number" else str))
    reading = Reading(table.schema, choice, levels, options.drop_missing, constants)
    return Dataset(table.partitions(choice.used), reading, scheduler)


class _StoredTable(ArrowTable):
    """Enough of a table to choose its columns. Counting a column's labels takes a pass."""

    def __init__(self, footers: Sequence[Footer], most_labels: int, scheduler: str | None) -> None:
        self.schema = shared_schema(footers)
        super().__init__(self.schema.names, sum(sum(footer.groups) for footer in footers))
        self._footers, self._most, self._scheduler = footers, most_labels, scheduler
        self._found: dict[int, Distinct] = {}

    def arrow_type(self, index: int) -> pa.DataType:
        return self.schema.field(index).type

    def partitions(self, indices: Sequence[int], *, every: bool = True) -> list[Partition]:
        """Of every file, or only of those that have these columns."""
        fields = [self.schema.field(index) for index in indices]
        footers = [f for f in self._footers if every or fields[0].name in f.schema.names]
        for footer in footers:
            footer.require(fields)
        most = PARTITION_CELLS // len(fields)
        return list(gather((run for footer in footers for run in footer.runs(most)), most))

    def census(self, index: int) -> Census:
        names, filled, repeats = self._distinct(index)
        return Census(len(names) if repeats else filled, filled)

    def label_names(self, index: int) -> Sequence[str]:
        return list(self._distinct(index).names)

    def names_in(self, index: int, limits: Limits, limit: str) -> list[str]:
        names = self.label_names(index)
        what = f"or more values in the column {shown(self.names[index])}"
        limits.require(limit, len(names), what, "/columns")
        return list(names)

    def _distinct(self, index: int) -> Distinct:
        if index not in self._found:
            self._found[index] = _pass(
                partial(partitions.distinct, self.schema, index, self._most),
                self.partitions([index], every=False),
                partial(partitions.union, self._most),
                self._scheduler,
            )
        return self._found[index]


class Dataset:
    """One series, or several. Only what may leave rows out costs a pass to count them."""

    def __init__(
        self, stored: Sequence[Partition], reading: Reading, scheduler: str | None
    ) -> None:
        self._stored, self.reading, self._scheduler = stored, reading, scheduler
        self._names, choice = distinct_names(reading.schema.names), reading.choice
        groups = [name for index in choice["group"] for name in reading.levels[index]]
        self.ids = (groups or list(choice.series)) if choice["group"] or choice.series else None
        """Those of its series, or None if it is fitted as a whole."""

    def report(self) -> FromTable:
        report: FromTable = {"columns": self.reading.choice.report(self._names)}
        if self.reading.drop_missing:
            report["dropped_rows"] = sum(tally.dropped for tally in self._tallies)
        return report

    def rows(self, series: int = 0, ask: Callable[[Summary, int], Any] | None = None) -> "Series":
        """`ask` may answer the series' passes in its own way."""
        choice, names = self.reading.choice, self._names
        n, present = self._totals[0][series], self._totals[1].get(series, {})
        levels = {names[index]: self.reading.levels[index] for index in choice["categories"]}
        for name, kept in present.items():
            levels[name] = tuple(np.array(levels[name], object)[kept])
        given = {*choice.roles, *self.reading.constants}
        plain = [index for index in choice["x"] if index not in choice["categories"]]
        return Series(
            n,
            tuple(names[index] for index in choice["x"]),
            levels,
            tuple(names[i] for i in plain if type_of(self.reading.schema.field(i).type) == "date"),
            next((role for role in ("sample_weight", "sigma") if role in given), None),
            choice["sigma_x"] or None,
            present,
            ask or (lambda summary, _: self.run({series: summary})[series]),
        )

    def run(self, wanted: Mapping[int, Summary]) -> dict[int, Any]:
        """One pass, which gives each of these series its summary or its refusal."""
        shares, before = [], Counter[int]()
        for partition, tally in zip(self._stored, self._tallies, strict=True):
            if here := tally.counts.keys() & wanted.keys():
                shares.append((partition, {series: before[series] for series in here}))
                before.update(tally.counts)
        work = partial(partitions.summarize, self.reading, wanted)
        merge = partial(partitions.merge, wanted)
        return _pass(work, shares, merge, self._scheduler) if shares else {}

    @cached_property
    def _tallies(self) -> list[Tally]:
        reading, choice = self.reading, self.reading.choice
        if not (reading.drop_missing or choice["replicates"] or self.ids is not None):
            if not choice["sample_weight"]:
                return [Tally({0: partition.rows}, {}, 0) for partition in self._stored]
            if not choice["categories"]:  # the weights alone show which rows count
                alone = dict.fromkeys(("x", "sample_weight"), choice["sample_weight"])
                reading = replace(reading, choice=Choice(alone))
        work = partial(partitions.tally, reading)
        tallies: list[Tally] = _pass(work, self._stored, operator.add, self._scheduler)
        if sum(tally.dropped for tally in tallies) == sum(part.rows for part in self._stored):
            raise InvalidFile(NO_ROWS_LEFT, "/data")
        return tallies

    @cached_property
    def _totals(self) -> tuple[Counter[int], dict[int, Presence]]:
        counts, present = Counter[int](), dict[int, Presence]()
        for tally in self._tallies:
            counts.update(tally.counts)
            for series, some in tally.present.items():
                present[series] = partitions.either(present.get(series), some)
        return counts, present


@dataclass(frozen=True, slots=True)
class Series:
    """`Rows` on disk."""

    n: int
    feature_names: tuple[str, ...]
    levels: Mapping[str, tuple[str, ...]]
    dates: tuple[str, ...]
    weighted_by: str | None
    sigma_x: list[int] | None
    """The columns that give it, if any do."""
    present: Presence
    ask: Callable[[Summary, int], Any]
    """Takes a summary to make, and its bytes if it is as large as rows are."""
    absent_references: tuple[str, ...] = ()

    def reduce(
        self, summarize: Callable[[Data], T], merge: Callable[[T, T], T], size: int = 0
    ) -> T:
        answer: T = self.ask(Summary(summarize, merge, self.present), size)
        if isinstance(answer, FitwellError):
            raise answer
        return answer

    def take(self, positions: Indices) -> Data:
        size = 8 * len(positions) * (len(self.feature_names) + 3)
        blocks: list[Data] = self.reduce(partial(_rows_at, positions), operator.add, size)
        fields = ("x", "y", "weights", "origins", "sigma_x", "clusters")
        arrays = {name: [getattr(block, name) for block in blocks] for name in fields}
        joined: Any = {name: np.concatenate(a) for name, a in arrays.items() if a[0] is not None}
        return replace(blocks[0], **joined)


def _rows_at(positions: Indices, data: Data) -> list[Data]:
    """A block's share of the rows. The first block is kept even if empty, to show their form."""
    first, last = np.searchsorted(positions, [data.start, data.start + data.n])
    return [data.take(positions[first:last] - data.start)] if last > first or not data.start else []


def unmetered(work: Callable[[], T]) -> T:
    """Work whose memory is free again when it ends, and so must not add up."""
    return run_metered(lambda cells, size: None, work)


def _pass(
    work: Callable[[P], T], pieces: Sequence[P], merge: Callable[[T, T], T], scheduler: str | None
) -> T:
    from fitwell.tables.datasets.schedulers import (
        map_reduce,  # Dask is optional, and slow to import
    )

    return unmetered(lambda: map_reduce(work, pieces, merge, scheduler))
