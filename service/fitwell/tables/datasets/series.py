"""The series of a data set, as sources of chunks for the pipeline.

A series' rows may lie anywhere in the files, so one pass sorts them by series into a temporary
file. This is an external sort: each block is sorted in memory and written as a run, and some
consecutive series are read back by taking one slice of each run. Series that fit in memory are then
fitted exactly as those of a table are. A larger one is read from the runs on each of its passes.

Where the temporary folder cannot hold all the rows, the series are sorted a share at a time.
"""

import io
import operator
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Chunk, Data, Source
from fitwell.errors import Busy, FitwellError
from fitwell.runtime.budget import checkpoint, reserve
from fitwell.runtime.threads import thread_count
from fitwell.tables.datasets.dataset import (
    Dataset,
    Reading,
    Selected,
    overlap,
    run_pass,
    unmetered,
)
from fitwell.tables.datasets.partitions import Partition
from fitwell.tables.groups import Groups, nothing_left, sort_by_group

# Series are read back in loads of at most this many bytes. The first load never reaches the disk.
LOAD_BYTES = 2**25
_RUN_BYTES = 2**23
# The share of the temporary folder's free space that one request may take.
_DISK_SHARE = 0.5


class Load(NamedTuple):
    """Some series that are ready to be fitted, until the next load is asked for."""

    sources: list[Source]
    errors: dict[int, FitwellError]
    """The errors of the series that are in no source, by position."""
    by_row: Callable[[FitwellError, int], FitwellError]
    """Makes the error of the series at a position name a file and its row."""


def loads_of(dataset: Dataset) -> Iterator[Load]:
    """Every series, in order of first appearance."""
    sizes = dataset.tally.sizes * _Records(dataset.form).row_bytes
    reserve(4 * min(int(sizes.sum()), LOAD_BYTES * thread_count()))
    room = max(_free_bytes(), LOAD_BYTES)
    for share in _stretches(sizes, range(len(sizes)), room):
        if sizes[share.start] > room:
            yield _alone(dataset, share.start)
            continue
        with tempfile.SpooledTemporaryFile(LOAD_BYTES) as file:
            runs = _SortedRuns(file, dataset.narrowed(share))
            for series in _stretches(sizes, share, LOAD_BYTES):
                if sizes[series.start] > LOAD_BYTES:
                    yield _alone(dataset, series.start, runs)
                else:
                    yield _in_memory(dataset, runs, series)


def _free_bytes() -> int:
    try:
        return int(_DISK_SHARE * shutil.disk_usage(tempfile.gettempdir()).free)
    except OSError:  # no folder is writable
        return 0


def _stretches(sizes: Indices, series: range, most: int) -> Iterator[range]:
    """Cut the series into stretches of at most `most` bytes. A larger series stands alone."""
    ends, start = sizes.cumsum(), series.start
    while start < series.stop:
        stop = int(ends.searchsorted(ends[start] - sizes[start] + most, "right"))
        stop = min(max(stop, start + 1), series.stop)
        yield range(start, stop)
        start = stop


class _Records:
    """Rows as one matrix: each row's series and place, then `y`, `x` and the other arrays."""

    SERIES, PLACE = 0, 1

    def __init__(self, form: Data) -> None:
        self._form, self._columns, self.width = form, dict[str, int | slice](), 2
        for name in ("y", "x", "weights", "sigma_x", "clusters"):
            if (array := getattr(form, name)) is not None:
                start, self.width = self.width, self.width + (array.shape[1:] or (1,))[0]
                self._columns[name] = start if array.ndim == 1 else slice(start, self.width)
        self.row_bytes = 8 * self.width

    def pack(self, block: Selected) -> Array:
        records, sent = np.empty((len(block.places), self.width)), block.data.sent or block.data
        records[:, self.SERIES], records[:, self.PLACE] = block.groups, block.places
        for name, columns in self._columns.items():
            records[:, columns] = getattr(sent, name)
        return records

    def unpack(self, records: Array) -> Selected:
        arrays: Any = {
            name: np.array(records[:, columns], getattr(self._form, name).dtype, order="C")
            for name, columns in self._columns.items()
        }
        places, groups = records[:, [self.PLACE, self.SERIES]].T.astype(np.int64, order="C")
        data = replace(self._form, **arrays).without_zero_weights()
        return Selected(data, places, groups, dropped=places[:0])


class _Run(NamedTuple):
    """Where a sorted block lies in the file."""

    series: range
    edges: int
    """The offset of the row at which each of those series starts, and at which the last ends."""
    rows: int
    """The offset of its records."""


class _SortedRuns:
    """The rows of a narrowed data set in a temporary file. Threads may share it."""

    def __init__(self, file: IO[bytes], dataset: Dataset) -> None:
        self._file, self._lock, self.records = file, threading.Lock(), _Records(dataset.form)
        # The file is here, so this pass is too.
        work, stored = partial(self._write, dataset.reading), dataset.stored
        self._runs: list[_Run] = run_pass(work, stored, operator.add, None) if stored else []

    def _write(self, reading: Reading, partition: Partition) -> list[_Run]:
        """Blocks of small files are joined, since each run has an index as long as its series."""
        runs, waiting = [], []
        for block in reading.blocks(partition):
            waiting += [self.records.pack(block)] if len(block.groups) else []
            if sum(records.nbytes for records in waiting) >= _RUN_BYTES:
                runs.append(self._write_run(waiting))
                waiting = []
        return [*runs, self._write_run(waiting)] if waiting else runs

    def _write_run(self, blocks: list[Array]) -> _Run:
        records = np.concatenate(blocks) if blocks[1:] else blocks[0]
        groups = records[:, _Records.SERIES].astype(np.int64)
        series = range(int(groups.min()), int(groups.max()) + 1)
        edges, order = sort_by_group(groups - series.start, len(series))
        records = records.take(order, axis=0) if len(order) else records
        return _Run(series, self._append(edges), self._append(records))

    def _append(self, array: Array | Indices) -> int:
        try:
            with self._lock:
                offset = self._file.seek(0, io.SEEK_END)
                self._file.write(array.data)
                self._file.flush()
        except OSError:
            raise Busy(
                "The server's temporary folder (TMPDIR) filled up as the series were sorted."
            ) from None
        return offset

    def _read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)

    def holding(self, series: range) -> list[_Run]:
        """The runs that may have rows of these series, in the order of the files."""
        return [run for run in self._runs if overlap(run.series, series)]

    def read(self, run: _Run, series: range) -> Array:
        """The records that a run has of these series."""
        checkpoint()
        own, row_bytes = overlap(run.series, series), self.records.row_bytes
        index = self._read(run.edges + 8 * (own.start - run.series.start), 8 * (len(own) + 1))
        start, stop = np.frombuffer(index, np.int64)[[0, -1]].tolist()
        rows = self._read(run.rows + start * row_bytes, (stop - start) * row_bytes)
        return np.frombuffer(rows).reshape(-1, self.records.width)


def _in_memory(dataset: Dataset, runs: _SortedRuns, series: range) -> Load:
    slices = [runs.read(run, series) for run in runs.holding(series)]
    records = np.concatenate([np.zeros((0, runs.records.width)), *slices])
    data, places, own, _ = runs.records.unpack(records)
    groups = unmetered(partial(Groups, data, own - series.start, len(series)))

    def by_row(error: FitwellError, position: int) -> FitwellError:
        return dataset.by_row(
            error, lambda row: places.item(groups.row(position - series.start, row))
        )

    return Load(*unmetered(partial(groups.sources, dataset.references, series.start)), by_row)


@dataclass(frozen=True, kw_only=True)
class _ReadingRuns(Reading):
    """Reads the series in `only` from the runs, as if each run were a partition of the files."""

    runs: _SortedRuns
    only: range

    def blocks(self, partition: _Run) -> Iterator[Selected]:
        records = self.runs.read(partition, self.only)
        yield self.runs.records.unpack(records)


def _alone(dataset: Dataset, position: int, runs: _SortedRuns | None = None) -> Load:
    """One series that is too large for memory. Without `runs` it is read from the files."""
    series = range(position, position + 1)
    own = dataset.narrowed(series)
    if runs is not None:
        reading = _ReadingRuns(**vars(own.reading), runs=runs)
        own = Dataset(dataset.table, runs.holding(series), reading, None)

    def cut(start: int, stop: int) -> Chunk:
        return Chunk.of(own.rows(dataset.references))

    sources = [Source(np.array([position]), np.array([own.n]), cut)] if own.n else []
    errors = {} if own.n else {position: nothing_left()}
    return Load(sources, errors, lambda error, _: own.by_row(error))
