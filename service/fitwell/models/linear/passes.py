"""Passes over rows, in pieces that depend on the size of the work alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numba import types
from numpy.typing import NDArray

from fitwell.arrays import Array, Indices, or_empty
from fitwell.data import Data, Rows
from fitwell.models.linear.design import Design
from fitwell.numerics.jit import INTS, MATRIX, VECTOR, subroutine
from fitwell.runtime.threads import parallel_map, spans

T = TypeVar("T")
Mask = NDArray[np.bool_]
Arrays: TypeAlias = tuple[Array, Array, Array, Indices]
"""The rows of some series: the design's variables, `y`, the weights (empty if there are none), and
the edges. Series i has the rows from `edges[i]` up to `edges[i + 1]`."""
ARRAYS = types.Tuple([MATRIX, VECTOR, VECTOR, INTS])


# A piece of this many numbers takes a few milliseconds.
PIECE_CELLS = 2**19
# Pieces are merged as they come, so that their summaries hold about this many numbers at most.
WAVE_CELLS = 2**22
# Multiplications in a piece of a matrix product: under a tenth of a second.
_PIECE_PRODUCTS = 2**30
# A series with up to this many rows × terms is read whole, and may share a pass with others.
_SHORT_CELLS = 2**17


class Readable(Protocol):
    """The part of `Rows` that passes need."""

    @property
    def n(self) -> int: ...

    def reduce(self, summarize: Callable[[Data], T], merge: Callable[[T, T], T]) -> T: ...


@dataclass(slots=True)
class Series:
    """The rows of some series that share their passes: many short ones, or one of any length."""

    design: Design
    rows: Readable
    edges: Indices
    arrays: Arrays | None
    """None unless the rows are read whole."""

    @staticmethod
    def of(design: Design, rows: Readable, edges: Indices | None = None) -> "Series":
        edges = np.array([0, rows.n]) if edges is None else edges
        if isinstance(rows, Data) and (len(edges) > 2 or is_short(design, len(rows.y))):
            return Series(design, rows, edges, arrays_of(design, rows, edges))
        return Series(design, rows, edges, None)

    def reduce(
        self, work: Callable[[Arrays], T], merge: Callable[[T, T], T], width: int, cells: int = 1
    ) -> T:
        """One pass, in which `work` summarises each series. A long one is cut as in `over_rows`."""
        if self.arrays is not None:
            return work(self.arrays)
        return over_rows(self.rows, partial(_on_piece, self.design, work), merge, width, cells)

    def gather(self, work: Callable[[Arrays], T]) -> list[T]:
        """One pass that keeps the result of each piece, for work that has a value for each row."""
        return self.reduce(partial(_listed, work), add, self.design.cells + 2)


def is_short(design: Design, rows: Any) -> Any:
    """Whether a series of so many rows is read whole. It takes an array of such counts too."""
    return rows * design.layout.size <= _SHORT_CELLS


def arrays_of(design: Design, data: Data, edges: Indices | None = None) -> Arrays:
    edges = np.array([0, len(data.y)]) if edges is None else edges
    return design.variables_of(data), data.y, or_empty(data.weights), edges


@subroutine(inline="always")
def series_in(rows: Arrays, series: int) -> tuple[Array, Array, Array]:
    """The variables, `y` and weights of one series."""
    x, y, weights, edges = rows
    start, stop = edges[series], edges[series + 1]
    return x[start:stop], y[start:stop], weights[start:stop]


def _on_piece(design: Design, work: Callable[[Arrays], T], data: Data) -> T:
    return work(arrays_of(design, data))


def _listed(work: Callable[[Arrays], T], rows: Arrays) -> list[T]:
    return [work(rows)]


def pieces_of(edges: Indices, step: int) -> list[tuple[slice, Indices]]:
    """Spans of rows, each with its own edges. A lone series is cut into spans of `step` rows.
    Several series are all short, and stay in one span."""
    if len(edges) > 2:
        return [(slice(None), edges)]
    return [(span, np.array([0, span.stop - span.start])) for span in spans(edges.item(1), step)]


def in_pieces(
    length: int, step: int, work: Callable[[slice], T], merge: Callable[[T, T], T], cells: int
) -> T:
    """Merge, in order, the work on each `step` of `range(length)`. A result has `cells` numbers."""
    pieces, merged = spans(length, step), list[T]()
    for wave in spans(len(pieces), max(2, WAVE_CELLS // cells)):
        merged = [reduce(merge, merged + parallel_map(work, pieces[wave]))]
    return merged[0]


def multiply(a: Array, b: Array, out: Array | None = None) -> Array:
    """a @ b, in pieces if it is long."""
    if len(a) * b.size <= _PIECE_PRODUCTS:
        return a.dot(b) if out is None else np.matmul(a, b, out=out)
    step = max(_PIECE_PRODUCTS // a.size, 1)
    out = np.empty((len(a), b.shape[1])) if out is None else out
    parallel_map(lambda span: np.matmul(a, b[:, span], out=out[:, span]), spans(b.shape[1], step))
    return out


def multiply_each(a: Array, b: Array) -> Array:
    """a @ b for each series. Matrices that are large enough to need pieces come alone."""
    return a @ b if a.shape[1] * b[0].size <= _PIECE_PRODUCTS else multiply(a[0], b[0])[None]


def over_rows(
    rows: Readable,
    work: Callable[[Data], T],
    merge: Callable[[T, T], T],
    width: int,
    cells: int = 1,
) -> T:
    """One pass, in which `work` handles `width` numbers for each row and returns `cells`."""
    step = max(PIECE_CELLS // width, cells // width, 8)
    if isinstance(rows, Data) and len(rows.y) <= step:
        return work(rows)
    return rows.reduce(partial(_over_partition, work, merge, step, cells), merge)


@np.errstate(all="ignore")
def _over_partition(
    work: Callable[[Data], T], merge: Callable[[T, T], T], step: int, cells: int, data: Data
) -> T:
    def work_on(span: slice) -> T:
        weights = None if data.weights is None else data.weights[span]
        origins = None if data.origins is None else data.origins[span]
        start = data.start + span.start
        return work(Data(data.x[span], data.y[span], weights, None, (), start, origins))

    return in_pieces(data.n, step, work_on, merge, cells)


def positions(data: Data) -> Indices:
    return np.arange(data.start, data.start + data.n)


def gather(rows: Readable) -> Data:
    """All the rows, in memory."""
    return rows.reduce(_itself, _join)


def _itself(data: Data) -> Data:
    return data


def _join(a: Data, b: Data) -> Data:
    weights = None if a.weights is None or b.weights is None else np.append(a.weights, b.weights)
    return replace(a, x=np.vstack([a.x, b.x]), y=np.append(a.y, b.y), weights=weights, origins=None)


@dataclass(frozen=True, slots=True)
class Without:
    """The `n` rows that remain once those of one group are left out."""

    rows: Rows
    groups: Callable[[Data], Indices]
    group: int
    n: int

    def reduce(self, summarize: Callable[[Data], T], merge: Callable[[T, T], T]) -> T:
        remaining = partial(_summarize_others, summarize, self.groups, self.group)
        # The rows that remain are copied, so only a few large pieces are taken at a time.
        features, joined = len(self.rows.feature_names), partial(merge_present, merge)
        present: list[T] = over_rows(self.rows, remaining, joined, features, WAVE_CELLS)
        return present[0]


def _summarize_others(
    summarize: Callable[[Data], T], groups: Callable[[Data], Indices], group: int, data: Data
) -> list[T]:
    kept = np.flatnonzero(groups(data) != group)
    return [summarize(data.take(kept))] if len(kept) else []


def merge_present(merge: Callable[[T, T], T], a: list[T], b: list[T]) -> list[T]:
    """Merge two summaries, each in a list that is empty if it has no rows."""
    return [merge(a[0], b[0])] if a and b else a or b
