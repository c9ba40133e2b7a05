"""Sorts a table's rows by their series, and hands them to the pipeline as sources of chunks."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitwell.arrays import Indices
from fitwell.data import Chunk, Data, Source
from fitwell.errors import DegenerateData, FitwellError
from fitwell.numerics.jit import INT, INTS, kernel
from fitwell.runtime.budget import reserve
from fitwell.tables.levels import Presence, References, keep_levels


@kernel(INTS, INT)
def sort_by_group(groups: Indices, count: int) -> tuple[Indices, Indices]:
    """A counting sort. Group g has the rows `order[edges[g]:edges[g + 1]]`, in their own order.

    It returns `edges` and `order`, which is empty if the rows are sorted already.
    """
    edges, is_sorted = np.zeros(count + 1, np.int64), True
    for row in range(len(groups)):
        edges[groups[row] + 1] += 1
        is_sorted &= groups[max(row - 1, 0)] <= groups[row]
    for group in range(count):
        edges[group + 1] += edges[group]
    order, free = np.empty(0 if is_sorted else len(groups), np.int64), edges.copy()
    for row in range(len(order)):
        order[free[groups[row]]] = row
        free[groups[row]] += 1
    return edges, order


def nothing_left() -> FitwellError:
    return DegenerateData(
        "The series has no row with all its values and a weight above 0.", "/data"
    )


class Groups:
    """Rows in memory, each of some series. A chunk gathers its rows only when it is cut."""

    def __init__(self, data: Data, groups: Indices, count: int) -> None:
        """`groups` has a number below `count` for each row sent."""
        self._data, self._groups = data, groups
        self._edges, self._order = sort_by_group(groups, count)
        self._sizes = np.diff(self._edges)
        reserve(self._order.nbytes)

    def _rows_of(self, series: Indices) -> tuple[slice | Indices, Indices]:
        """The rows of these ascending series, one series after another, and the edges between."""
        sizes, starts = self._sizes[series], self._edges[series]
        edges = np.concatenate(([0], sizes.cumsum()))
        rows: slice | Indices = slice(starts[0], starts[0] + edges[-1])
        if series[-1] - series[0] >= len(series):
            rows = np.arange(edges[-1]) + (starts - edges[:-1]).repeat(sizes)
        return self._order[rows] if len(self._order) else rows, edges

    def row(self, series: int, row: int) -> int:
        """The index among all rows of a series' own row."""
        place = self._edges.item(series) + row
        return self._order.item(place) if len(self._order) else place

    def sources(
        self, references: References, first: int = 0
    ) -> tuple[list[Source], dict[int, FitwellError]]:
        """One source for each set of levels, and the errors of the series that cannot be fitted.

        In the batch the series are numbered from `first`.
        """
        data, groups, counts = self._data, self._groups, self._sizes
        if data.sent is not None:
            groups = groups[data.origins]
            counts = np.bincount(groups, minlength=len(counts))
        errors = {first + one: nothing_left() for one in np.flatnonzero(counts == 0).tolist()}
        sources = []
        for series, present in _by_levels(data, groups, np.flatnonzero(counts)):
            try:
                cut = partial(self._cut, series, present, references.absent_from(present))
                sources.append(Source(first + series, counts[series], cut))
            except FitwellError as error:
                errors |= {first + one: error.again() for one in series.tolist()}
        return sources, errors

    def _cut(
        self, series: Indices, present: Presence, absent: tuple[str, ...], start: int, stop: int
    ) -> Chunk:
        rows, edges = self._rows_of(series[start:stop])
        data = keep_levels((self._data.sent or self._data).part(rows), present, absent)
        return Chunk.split(data.without_zero_weights(), edges)


def _by_levels(data: Data, groups: Indices, series: Indices) -> Iterator[tuple[Indices, Presence]]:
    """The `series`, which all have rows, in sets whose members have the same levels."""
    if not (data.levels and len(series)):
        yield from [(series, {})] if len(series) else ()
        return
    # The levels of all the categories are numbered in one sequence.
    starts = np.cumsum([0, *map(len, data.levels.values())])
    reserve(16 * data.n * len(data.levels))
    pairs = [
        data.x[:, data.feature_names.index(name)].astype(np.int64) + (start + starts[-1] * groups)
        for name, start in zip(data.levels, starts, strict=False)
    ]
    owners, numbers = np.divmod(np.sort(pc.unique(pa.chunked_array(pairs))), starts[-1])
    # Each series' list of those numbers is taken as one string of bytes, for Arrow to compare.
    offsets = np.append(np.searchsorted(owners, series), len(owners)) * numbers.itemsize
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(numbers)]
    lists = pa.Array.from_buffers(pa.large_binary(), len(series), buffers).dictionary_encode()
    edges, order = sort_by_group(np.asarray(lists.indices, np.int64), len(lists.dictionary))
    members = np.split(series[order] if len(order) else series, edges[1:-1])
    for own, alike in zip(lists.dictionary.to_pylist(), members, strict=True):
        present = np.zeros(starts[-1], np.bool_)
        present[np.frombuffer(own, np.int64)] = True
        yield alike, dict(zip(data.levels, np.split(present, starts[1:-1]), strict=True))
