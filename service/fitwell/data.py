"""The rows of a fit: in memory (`Data`), or anywhere that they can be read again (`Rows`).

Series are fitted many at a time, as a `Chunk`. A `Source` cuts the series of a batch into chunks.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from fitwell.arrays import Array, Indices, or_empty
from fitwell.errors import DegenerateData, InvalidRequest, pointer_to

T = TypeVar("T")


class Rows(Protocol):
    """Rows in partitions of any size. Each call of `reduce` is one pass over all of them."""

    @property
    def n(self) -> int:
        """The number of rows that count."""

    @property
    def n_sent(self) -> int:
        """The number of rows with those of weight 0, among which the user counts."""

    @property
    def feature_names(self) -> tuple[str, ...]: ...

    @property
    def levels(self) -> Mapping[str, tuple[str, ...]]:
        """Each category's levels, the reference first. Its column of `x` holds their indices."""

    @property
    def absent_references(self) -> tuple[str, ...]:
        """The categories whose reference level in the whole table this series lacks."""

    @property
    def dates(self) -> tuple[str, ...]:
        """The features that are dates, as days since 1970-01-01 UTC."""

    @property
    def weighted_by(self) -> str | None:
        """`sample_weight`, `sigma` (the weights are known inverse variances) or None."""

    def reduce(self, summarize: Callable[["Data"], T], merge: Callable[[T, T], T]) -> T:
        """Summarize each non-empty partition and merge neighbours, the earlier on the left.

        Both functions and their results must survive pickling, and neither may change its
        arguments: a cluster runs them elsewhere, and again if a worker dies.
        """

    def take(self, positions: Indices) -> "Data":
        """The rows at these ascending positions of `range(n)`. It may cost a pass."""


@dataclass(slots=True)
class Data:
    """Finite rows of positive weight. A shape's points are `x`, and its `y` is zero."""

    x: Array
    """Shaped (rows, features)."""
    y: Array
    weights: Array | None
    weighted_by: str | None
    feature_names: tuple[str, ...]
    start: int = 0
    """The position of the first row among all rows, when these are one partition."""
    origins: Indices | None = None
    """The user's index of each row, where some were left out."""
    sent: "Data | None" = None
    """All the rows, where those of weight 0 were left out. They too get residuals."""
    sigma_x: Array | None = None
    """Known standard deviations, shaped like `x`."""
    clusters: Indices | None = None
    """An integer label for each row."""
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    absent_references: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()
    table_rows: tuple[int, Indices] | None = None
    """How many rows the table had, and the one that gave each row sent, if those differ."""

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def n_sent(self) -> int:
        return len((self.sent or self).y)

    def origin(self, row: int) -> int:
        """The user's index of a row, for messages."""
        return self.start + row if self.origins is None else int(self.origins[row])

    def of_kept_rows(self, name: str, values: Indices) -> Indices:
        """Of a request's field with a value for each row sent, the values of these rows."""
        if self.table_rows is not None:
            require_length(name, values, self.table_rows[0], of="data")
            values = values[self.table_rows[1]]
        require_length(name, values, (self.sent or self).n)
        return values if self.sent is None else values[self.origins]

    def reduce(self, summarize: Callable[["Data"], T], merge: Callable[[T, T], T]) -> T:
        return summarize(self)

    def take(self, positions: Indices) -> "Data":
        data = self.part(positions)
        data.origins = self.start + positions if self.origins is None else self.origins[positions]
        data.table_rows = self.table_rows
        return data

    def part(self, rows: slice | Indices) -> "Data":
        """Some rows as a series of their own, which counts them from 0."""
        return Data(
            self.x[rows] if isinstance(rows, slice) else self.x.take(rows, axis=0),
            self.y[rows],
            None if self.weights is None else self.weights[rows],
            self.weighted_by,
            self.feature_names,
            sigma_x=None if self.sigma_x is None else self.sigma_x[rows],
            clusters=None if self.clusters is None else self.clusters[rows],
            levels=self.levels,
            absent_references=self.absent_references,
            dates=self.dates,
        )

    def without_zero_weights(self) -> "Data":
        if self.weights is None or np.count_nonzero(self.weights) == len(self.weights):
            return self
        return replace(self.take(np.flatnonzero(self.weights)), sent=self)


@dataclass(slots=True)
class Chunk:
    """Series that are fitted together, with their rows end to end. A single fit is a chunk of one.

    They have the same features, levels and kind of weights, and each has at least one row. Only a
    chunk of one series may have rows that are not in memory.
    """

    rows: Rows
    edges: Indices
    """Series i has the rows from `edges[i]` up to `edges[i + 1]`."""
    options: Mapping[str, Any] | None = None
    """What all these series set for themselves, in place of the spec."""
    initial: Sequence[Mapping[str, float]] | None = None
    """Each series' own starting values."""
    sent: "Chunk | None" = None
    """The same series with their rows of weight 0, if there are several and any has such rows."""

    @staticmethod
    def of(rows: Rows) -> "Chunk":
        return Chunk(rows, np.array([0, rows.n]))

    @staticmethod
    def split(data: Data, edges: Indices) -> "Chunk":
        """The series between these edges, which count the rows of weight 0 too."""
        if len(edges) == 2:
            return Chunk.of(data)
        if data.sent is None or data.origins is None:
            return Chunk(data, edges)
        return Chunk(data, np.searchsorted(data.origins, edges), sent=Chunk(data.sent, edges))

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def sizes(self) -> Indices:
        return self.edges[1:] - self.edges[:-1]

    def columns(self) -> tuple[Array, Array, Array, Indices]:
        """`x`, `y`, the weights and the edges, as kernels take them. The rows are in memory."""
        rows = self.rows
        assert isinstance(rows, Data)
        return rows.x, rows.y, or_empty(rows.weights), self.edges

    def series(self, index: int) -> Rows:
        """One series, exactly as a single fit has it."""
        return self.rows if len(self.edges) == 2 else self.cut(index, index + 1).rows

    def cut(self, start: int, stop: int) -> "Chunk":
        """Consecutive series, which share these arrays."""
        if stop - start == len(self):
            return self
        edges = (self.sent or self).edges[start : stop + 1]
        return self._of_rows(slice(edges[0], edges[-1]), edges - edges[0], range(start, stop))

    def take(self, indices: Indices) -> "Chunk":
        """The series at these ascending indices."""
        if len(indices) == len(self):
            return self
        whole = self.sent or self
        sizes = whole.sizes[indices]
        edges = np.concatenate(([0], sizes.cumsum()))
        rows = np.arange(edges[-1]) + (whole.edges[indices] - edges[:-1]).repeat(sizes)
        return self._of_rows(rows, edges, indices)

    def _of_rows(self, rows: slice | Indices, edges: Indices, indices: range | Indices) -> "Chunk":
        whole = (self.sent or self).rows
        assert isinstance(whole, Data)
        data = whole.part(rows)
        chunk = Chunk.split(data.without_zero_weights() if self.sent else data, edges)
        chunk.options = self.options
        chunk.initial = self.initial and [self.initial[index] for index in indices]
        return chunk


class Source(NamedTuple):
    """Some or all of the series of a batch, to be read a chunk at a time."""

    positions: Indices
    """Of each series, among all those of the batch."""
    sizes: Indices
    """About how many rows each has."""
    cut: Callable[[int, int], Chunk]
    """The series from a start up to a stop. It raises a `FitwellError` if one of them is not valid
    or they cannot share a chunk, and is then asked for fewer."""


def sample(rows: Rows, size: int, seed: int = 0) -> Data:
    """At most `size` random rows, in order. The same rows however they are partitioned."""
    if rows.n <= size:
        return rows if isinstance(rows, Data) else rows.take(np.arange(rows.n))
    return rows.take(np.sort(np.random.default_rng(seed).choice(rows.n, size, replace=False)))


@cache
def default_names(features: int) -> tuple[str, ...]:
    return ("x",) if features == 1 else tuple(f"x{index + 1}" for index in range(features))


def as_rows(x: Array) -> Array:
    """A list of numbers as rows of one feature."""
    return x.reshape(-1, 1) if x.ndim == 1 else x


def make_data(
    x: Array,
    y: Array,
    sample_weight: Array | None = None,
    sigma: Array | None = None,
    feature_names: Sequence[str] | None = None,
    *,
    sigma_x: Array | None = None,
    clusters: Indices | None = None,
    levels: Mapping[str, tuple[str, ...]] | None = None,
    dates: tuple[str, ...] = (),
) -> Data:
    """Check finite, C-contiguous arrays against each other, and leave out rows of weight 0.

    The rows of every fit pass through here, whether from JSON, a table or Python.
    """
    x = as_rows(x)
    rows, features = x.shape
    require_length("y", y, rows)
    if feature_names is None:
        feature_names = default_names(features)
    elif len(feature_names) != features:
        raise InvalidRequest(
            f"`feature_names` has {len(feature_names)} names but `x` has {features} features.",
            "/feature_names",
        )
    elif len(set(feature_names)) < features:
        raise InvalidRequest("`feature_names` has the same name twice.", "/feature_names")
    data = Data(x, y, None, None, tuple(feature_names), levels=levels or {}, dates=dates)
    if sigma_x is not None:
        data.sigma_x = _deviations_of_x(sigma_x, x)
    if clusters is not None:
        require_length("cluster", clusters, rows)
        data.clusters = clusters
    if sample_weight is None and sigma is None:
        return data
    data.weights = row_weights(sample_weight, sigma, rows)
    data.weighted_by = "sample_weight" if sigma is None else "sigma"
    return data.without_zero_weights()


def make_points(
    points: Array, sample_weight: Array | None = None, sigma: Array | None = None
) -> Data:
    for name, values in (("sample_weight", sample_weight), ("sigma", sigma)):
        if values is not None and values.ndim:
            require_length(name, values, len(points), of="points")
    return make_data(points, np.zeros(len(points)), sample_weight, sigma)


def _deviations_of_x(sigma_x: Array, x: Array) -> Array:
    _require_all("sigma_x", sigma_x[()] >= 0.0, "must not be negative")
    if sigma_x.ndim == 0:
        return np.full(x.shape, sigma_x)
    require_length("sigma_x", sigma_x, len(x))
    return require_features(sigma_x, x.shape[1], "sigma_x")


def require_rows(rows: Rows | Chunk) -> None:
    if not (rows.sizes.all() if isinstance(rows, Chunk) else rows.n):
        raise DegenerateData("Every row has weight 0, so nothing is left to fit.", "/sample_weight")


def row_weights(sample_weight: Array | None, sigma: Array | None, rows: int) -> Array:
    """The weights that one of the two fields stands for."""
    if sigma is None:
        assert sample_weight is not None
        require_length("sample_weight", sample_weight, rows)
        _require_all("sample_weight", sample_weight >= 0, "must not be negative")
        return sample_weight
    if sample_weight is not None:
        raise InvalidRequest("Give `sigma` or `sample_weight`, not both.", "/sigma")
    if sigma.ndim:
        require_length("sigma", sigma, rows)
    sigma = sigma[()]  # one number is quicker as a scalar
    _require_all("sigma", sigma > 0.0, "must be greater than 0")
    _require_all(
        "sigma",
        (sigma >= 1e-150) & (sigma <= 1e150),
        "must lie between 1e-150 and 1e150, or its square leaves float64; change its units",
    )
    return 1.0 / (sigma * sigma) if sigma.ndim else np.full(rows, 1.0 / (sigma * sigma))


def require_features(x: Array, features: int, field: str) -> Array:
    """Points for a fit of this many features, as rows."""
    x = as_rows(x)
    if x.shape[1] != features:
        raise InvalidRequest(
            f"The fit has {features} features, but each row of `{field}` has {x.shape[1]}."
            + (" Write even a single point as a row: [[…]]." if x.shape[1] == 1 else ""),
            f"/{field}",
        )
    return x


def require_length(field: str, values: Array | Indices, rows: int, of: str = "x") -> None:
    if len(values) != rows:
        raise InvalidRequest(
            f"`{field}` has {len(values)} values but `{of}` has {rows} rows.", f"/{field}"
        )


def _require_all(field: str, good: np.ndarray, rule: str) -> None:
    if not (good.all() if good.ndim else good):
        at = np.unravel_index(good.argmin(), good.shape)
        raise InvalidRequest(f"`{field}` {rule}.", pointer_to(field, *map(int, at)))
