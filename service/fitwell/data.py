"""The rows of a fit: in memory (`Data`), or anywhere that they can be read again (`Rows`)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Protocol, TypeVar

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.errors import DegenerateData, InvalidRequest, pointer_to

T = TypeVar("T")


class Rows(Protocol):
    """Rows in partitions of any size. Each call of `reduce` is one pass over all of them."""

    @property
    def n(self) -> int:
        """The number of rows that count."""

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
        return replace(
            self,
            x=self.x.take(positions, axis=0),
            y=self.y[positions],
            weights=None if self.weights is None else self.weights[positions],
            sigma_x=None if self.sigma_x is None else self.sigma_x[positions],
            clusters=None if self.clusters is None else self.clusters[positions],
            start=0,
            sent=None,
            origins=self.start + positions if self.origins is None else self.origins[positions],
        )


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
    data.weights = weights = row_weights(sample_weight, sigma, rows)
    data.weighted_by = "sample_weight" if sigma is None else "sigma"
    if np.count_nonzero(weights) == rows:
        return data
    return replace(data.take(np.flatnonzero(weights)), sent=data)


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


def require_rows(rows: Rows) -> None:
    if rows.n == 0:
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
