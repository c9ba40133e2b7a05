"""Parquet files of any size as the rows of a fit. Each pass reads them again.

The functions that take a partition run here or on a worker of a cluster.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from importlib.util import find_spec
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from fitwell.arrays import Array, Indices
from fitwell.data import Data
from fitwell.errors import FitwellError, InvalidFile, InvalidRequest
from fitwell.frames import is_polars_categorical
from fitwell.limits import Limits
from fitwell.runtime.budget import run_metered
from fitwell.specs.tables import ColumnOptions, FromTable
from fitwell.tables.arrow import ArrowTable
from fitwell.tables.choice import Choice, Needs, choose
from fitwell.tables.datasets.partitions import (
    Footer,
    Partition,
    gather,
    place_in,
    read_blocks,
    shared_schema,
)
from fitwell.tables.datasets.paths import find_files
from fitwell.tables.levels import (
    Levels,
    Presence,
    References,
    keep_levels,
    ordered_levels,
    present_levels,
)
from fitwell.tables.rows import NO_ROWS_LEFT, about_table, select
from fitwell.tables.table import Census, shown

P = TypeVar("P")
T = TypeVar("T")

# Small row groups and files are gathered up to this size, which dwarfs the cost of a task.
PARTITION_CELLS = 2**22
# Each block looks its labels up anew, so one with many labels is this many times larger.
LABELLED_BATCHES = 4
# A response lists at most this many of the rows that were dropped.
MOST_DROPPED = 10**6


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
    table.missing = options.missing
    choice = choose(table, options.columns, needs)
    limits.require("max_terms", len(choice["x"]), "features", "/columns")
    levels = {}
    for role, limit in ("group", "max_series"), ("categories", "max_terms"):
        for index in choice[role]:
            labels = tuple(table.label_names(index))
            what = f"or more values in the column {shown(table.names[index])}"
            limits.require(limit, len(labels), what, "/columns")
            reference = choice.references.get(index)
            levels[index] = labels if role == "group" else ordered_levels(table, index, reference)
    reading = Reading(table.schema, choice, levels, options.drop_missing, table.missing, constants)
    return Dataset(table, table.partitions(choice.used), reading, scheduler)


class _Distinct(NamedTuple):
    """A column's first labels, and how many of its cells are not empty."""

    names: dict[str, None]
    declared: dict[str, None]
    filled: int
    repeats: bool
    """Whether some label is known to occur twice."""


class _StoredTable(ArrowTable):
    """Enough of a table to choose its columns. Looking at a column's values takes a pass."""

    def __init__(self, footers: Sequence[Footer], most_labels: int, scheduler: str | None) -> None:
        self.schema = shared_schema(footers)
        super().__init__(self.schema.names, sum(sum(footer.groups) for footer in footers))
        self._footers, self._most, self.scheduler = footers, most_labels, scheduler
        self._found: dict[int, _Distinct] = {}
        self._counters: dict[int, bool] = {}

    def arrow_type(self, index: int) -> pa.DataType:
        return self.schema.field(index).type

    def partitions(self, indices: Sequence[int], *, every: bool = True) -> list[Partition]:
        """The partitions of every file, or only of those that have these columns."""
        fields = [self.schema.field(index) for index in indices]
        footers = [f for f in self._footers if every or fields[0].name in f.schema.names]
        for footer in footers:
            footer.require(fields)
        most = PARTITION_CELLS // len(fields)
        return list(gather((run for footer in footers for run in footer.runs(most)), most))

    def census(self, index: int) -> Census:
        names, _, filled, repeats = self._distinct(index)
        return Census(len(names) if repeats else filled, filled)

    def label_names(self, index: int, most: int | None = None) -> Sequence[str]:
        return list(islice(self._distinct(index).names, most))

    def declared_levels(self, index: int) -> Sequence[str]:
        found = self._distinct(index)
        is_declared = found.declared and not is_polars_categorical(self.schema.field(index))
        return list(found.declared | found.names) if is_declared else ()

    def counts_rows(self, index: int) -> bool:
        if index not in self._counters:
            work = partial(_counter_starts, self.schema, index, self.missing)
            starts = run_pass(work, self.partitions([index]), operator.or_, self.scheduler)
            self._counters[index] = len(starts) == 1 and None not in starts
        return self._counters[index]

    def place(self, row: int) -> str:
        for footer in self._footers:
            if row < (rows := sum(footer.groups)):
                break
            row -= rows
        return place_in(footer.name, row)

    def _distinct(self, index: int) -> _Distinct:
        if index not in self._found:
            self._found[index] = run_pass(
                partial(_distinct, self.schema, index, self.missing, self._most),
                self.partitions([index], every=False),
                partial(_union, self._most),
                self.scheduler,
            )
        return self._found[index]


def _distinct(
    schema: pa.Schema, index: int, missing: Sequence[str] | None, most: int, partition: Partition
) -> _Distinct:
    found = _Distinct({}, {}, 0, False)
    for block in read_blocks(schema, [index], partition, missing, LABELLED_BATCHES):
        levels, filled = block.census(index)
        names, declared = dict[str, None](), dict[str, None]()
        if len(found.names) <= most:
            names = dict.fromkeys(block.label_names(index))
            declared = dict.fromkeys(block.declared_levels(index))
        found = _union(most, found, _Distinct(names, declared, filled, levels < filled))
    return found


def _union(most: int, first: _Distinct, second: _Distinct) -> _Distinct:
    """Merge the labels of neighbours. One more than `most` is kept, to show an excess."""
    repeats = first.repeats or second.repeats or not first.names.keys().isdisjoint(second.names)
    names = dict.fromkeys(islice(first.names | second.names, most + 1))
    declared = dict.fromkeys(islice(first.declared | second.declared, most + 1))
    return _Distinct(names, declared, first.filled + second.filled, repeats)


def _counter_starts(
    schema: pa.Schema, index: int, missing: Sequence[str] | None, partition: Partition
) -> set[float | None]:
    """For each block, the number from which it counts the data set's rows. None if it does not."""
    starts, offset = set[float | None](), partition.offset
    for block in read_blocks(schema, [index], partition, missing):
        if not block.counts_rows(index):
            return {None}
        starts.add(block.numbers([index])[0][0].as_py() - offset)
        offset += block.n
    return starts


class Selected(NamedTuple):
    """The rows of one block. `places` and `groups` have an entry for each row sent."""

    data: Data
    places: Indices
    """Each row's index in the whole data set, as it is stored."""
    groups: Indices
    """The index of each row's series."""
    dropped: Indices


@dataclass(frozen=True)
class Reading:
    """The columns to read, and what to make of them."""

    schema: pa.Schema
    choice: Choice
    levels: Levels
    drop_missing: bool
    missing: Sequence[str] | None
    constants: Mapping[str, Array]
    only: range | None = None
    """The series whose rows are wanted, unless all are."""

    @property
    def series(self) -> int:
        """How many series there are. A data set that is fitted as a whole is one."""
        groups = [len(self.levels[index]) for index in self.choice["group"]]
        return max([1, len(self.choice.series), *groups])

    def blocks(self, partition: Any) -> Iterator[Selected]:
        offset, choice = partition.offset, self.choice
        batches = LABELLED_BATCHES if choice["group"] else 1
        for block in read_blocks(self.schema, choice.used, partition, self.missing, batches):
            found = select(block, choice, self.drop_missing, self.constants, self.levels)
            data, groups = found.data, found.groups
            places = offset + (np.arange(block.n) if found.places is None else found.places)
            if groups is None:
                groups = np.zeros(len(places), np.int64)
            elif self.only is not None and len(self.only) < self.series:
                own = np.flatnonzero((groups >= self.only.start) & (groups < self.only.stop))
                data = (data.sent or data).part(own).without_zero_weights()
                places, groups = places[own], groups[own]
            yield Selected(data, places, groups, offset + found.dropped)
            offset += block.n


class Share(NamedTuple):
    """What one partition holds."""

    kept: int
    sent: int
    """Its rows with those of weight 0."""
    series: range
    """All its series are among these."""


class Tally(NamedTuple):
    """What some consecutive partitions hold."""

    shares: list[Share]
    sizes: Indices
    """The rows sent of each series."""
    present: Presence
    dropped_rows: int = 0
    dropped: Indices = np.zeros(0, np.int64)


def _tally(reading: Reading, partition: Partition) -> Tally:
    def of_block(block: Selected) -> Tally:
        sizes = np.bincount(block.groups, minlength=reading.series)
        share = Share(block.data.n, len(block.groups), range(0))
        return Tally([share], sizes, present_levels(block.data), len(block.dropped), block.dropped)

    tally = reduce(_add_tallies, map(of_block, reading.blocks(partition)))
    held = np.flatnonzero(tally.sizes).tolist()
    series = range(held[0], held[-1] + 1) if held else range(0)
    kept = sum(share.kept for share in tally.shares)
    return tally._replace(shares=[Share(kept, int(tally.sizes.sum()), series)])


def _add_tallies(first: Tally, second: Tally) -> Tally:
    return Tally(
        first.shares + second.shares,
        first.sizes + second.sizes,
        {name: has | second.present[name] for name, has in first.present.items()},
        first.dropped_rows + second.dropped_rows,
        np.concatenate((first.dropped, second.dropped))[:MOST_DROPPED],
    )


def overlap(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


class Dataset:
    """The chosen columns of a data set. Only what may leave rows out costs a pass to count them."""

    def __init__(
        self, table: _StoredTable, stored: Sequence[Any], reading: Reading, scheduler: str | None
    ) -> None:
        """`stored` are the pieces that `reading` reads, which are partitions of files as a rule."""
        self.table, self.stored, self.reading, self.scheduler = table, stored, reading, scheduler
        choice = reading.choice
        groups = [name for index in choice["group"] for name in reading.levels[index]]
        self.ids = (groups or list(choice.series)) if choice["group"] or choice.series else None
        """The names of its series, or None if it is fitted as a whole."""

    def report(self) -> FromTable:
        report: FromTable = {"columns": self.reading.choice.report(self.table.names)}
        if self.reading.drop_missing:
            report["dropped_rows"] = self.tally.dropped_rows
            report["dropped"] = self.tally.dropped[:MOST_DROPPED].tolist()
        return report

    @property
    def n(self) -> int:
        return sum(share.kept for share in self.tally.shares)

    def narrowed(self, series: range) -> "Dataset":
        """Some of the series, without the partitions that have no rows of theirs."""
        stored = [
            partition
            for partition, share in zip(self.stored, self.tally.shares, strict=True)
            if overlap(share.series, series)
        ]
        return Dataset(self.table, stored, replace(self.reading, only=series), self.scheduler)

    @cached_property
    def tally(self) -> Tally:
        reading, choice = self.reading, self.reading.choice
        if not (reading.drop_missing or choice["replicates"] or self.ids is not None):
            if not choice["sample_weight"]:
                shares = [Share(part.rows, part.rows, range(1)) for part in self.stored]
                return Tally(shares, np.array([self.table.n]), {})
            if not choice["categories"]:  # the weights alone show which rows count
                alone = dict.fromkeys(("x", "sample_weight"), choice["sample_weight"])
                reading = replace(reading, choice=Choice(alone))
        tally = run_pass(partial(_tally, reading), self.stored, _add_tallies, self.scheduler)
        if tally.dropped_rows == self.table.n:
            raise InvalidFile(NO_ROWS_LEFT, "/data")
        return tally

    @cached_property
    def references(self) -> References:
        return References.of(self.tally.present, self.reading.choice.referenced(self.table.names))

    @cached_property
    def form(self) -> Data:
        """No rows, but the names, levels and kinds of array that every block has."""
        choice, names = self.reading.choice, self.table.names
        given = {*choice.roles, *self.reading.constants}
        features = choice.feature_names(names)
        weighted_by = next((role for role in ("sample_weight", "sigma") if role in given), None)
        numbers = [index for index in choice["x"] if index not in choice["categories"]]
        return Data(
            x := np.zeros((0, len(features))),
            np.zeros(0),
            None if weighted_by is None else np.zeros(0),
            weighted_by,
            features,
            sigma_x=x if "sigma_x" in given else None,
            clusters=np.zeros(0, np.int64) if choice["cluster"] else None,
            levels={names[index]: self.reading.levels[index] for index in choice["categories"]},
            dates=tuple(names[index] for index in numbers if self.table.type(index) == "date"),
        )

    def rows(self, references: References | None = None) -> "StoredRows":
        """Its rows as one series. A narrowed data set takes the `references` of the whole."""
        n, sent, present = self.n, int(self.tally.sizes.sum()), self.tally.present
        absent = (references or self.references).absent_from(present) if n else ()
        return StoredRows(keep_levels(self.form, present, absent), n, sent, self._reduce)

    def by_row(
        self, error: FitwellError, place: Callable[[int], int] | None = None
    ) -> FitwellError:
        """Make an error name a file and its row. `place` gives a row's index as it is stored."""
        return about_table(error, self.table, self.reading.choice, place or self._place)

    def _place(self, row: int) -> int:
        for partition, share in zip(self.stored, self.tally.shares, strict=True):
            if row < share.sent:
                for block in self.reading.blocks(partition):
                    if row < len(block.places):
                        return int(block.places[row])
                    row -= len(block.places)
            row -= share.sent
        raise IndexError(row)

    def _reduce(self, summarize: Callable[[Data], T], merge: Callable[[T, T], T]) -> T:
        shares = self.tally.shares
        kept = accumulate((share.kept for share in shares), initial=0)
        sent = accumulate((share.sent for share in shares), initial=0)
        pieces = zip(self.stored, kept, sent, strict=False)
        filled = [piece for piece, share in zip(pieces, shares, strict=True) if share.kept]
        work = partial(_summarize, self.reading, self.tally.present, summarize, merge)
        return run_pass(work, filled, merge, self.scheduler)


def _summarize(
    reading: Reading,
    present: Presence,
    summarize: Callable[[Data], T],
    merge: Callable[[T, T], T],
    piece: tuple[Partition, int, int],
) -> T:
    """`piece` is a partition, with the numbers of rows before it that count and that were sent."""

    def blocks(partition: Partition, start: int, sent: int) -> Iterator[Data]:
        for data, *_ in reading.blocks(partition):
            origins = sent + (np.arange(data.n) if data.origins is None else data.origins)
            if data.n:
                yield keep_levels(replace(data, start=start, origins=origins, sent=None), present)
            start, sent = start + data.n, sent + data.n_sent

    return reduce(merge, map(summarize, blocks(*piece)))


class StoredRows:
    """`Rows` on disk."""

    def __init__(self, form: Data, n: int, n_sent: int, reduce: Callable[..., Any]) -> None:
        self.n, self.n_sent, self._form, self._reduce = n, n_sent, form, reduce
        self.feature_names, self.weighted_by = form.feature_names, form.weighted_by
        self.levels, self.absent_references = form.levels, form.absent_references
        self.dates, self.sigma_x = form.dates, form.sigma_x

    def reduce(self, summarize: Callable[[Data], T], merge: Callable[[T, T], T]) -> T:
        summary: T = self._reduce(summarize, merge)
        return summary

    def take(self, positions: Indices) -> Data:
        blocks = [self._form.take(positions[:0])]
        blocks += self.reduce(partial(_rows_at, positions), operator.add)
        fields = ("x", "y", "weights", "origins", "sigma_x", "clusters")
        arrays = {name: [getattr(block, name) for block in blocks] for name in fields}
        joined: Any = {name: np.concatenate(a) for name, a in arrays.items() if a[0] is not None}
        return replace(self._form, **joined)


def _rows_at(positions: Indices, data: Data) -> list[Data]:
    """A block's share of the rows at these positions."""
    first, last = np.searchsorted(positions, [data.start, data.start + data.n])
    return [data.take(positions[first:last] - data.start)] if last > first else []


def unmetered(work: Callable[[], T]) -> T:
    """Work whose memory is free again when it ends, and so must not add up."""
    return run_metered(lambda cells, size: None, work)


def run_pass(
    work: Callable[[P], T], pieces: Sequence[P], merge: Callable[[T, T], T], scheduler: str | None
) -> T:
    from fitwell.tables.datasets.schedulers import (
        map_reduce,  # Dask is optional, and slow to import
    )

    return unmetered(lambda: map_reduce(work, pieces, merge, scheduler))
