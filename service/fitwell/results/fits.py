"""The fits of many series, held as columns. Python's objects are made only for what is read."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from fitwell.arrays import Indices
from fitwell.errors import FitwellError

if TYPE_CHECKING:
    from fitwell.data import Chunk
    from fitwell.specs.results import FitWarning


def pick(column: Any, series: int | None) -> Any:
    """One series' entry in a column, as Python's numbers. With None, that of every series at once.

    Either way a record is a dict and a vector can be iterated over. So one function can lay out
    the response of one series, or the same response with a column in the place of each number.
    """
    if names := column.dtype.names:
        if series is None:
            return {name: column[name] for name in names}
        return dict(zip(names, column.item(series), strict=True))
    return np.moveaxis(column, 0, -1) if series is None else column[series].tolist()


class Fits(ABC):
    """The fits of a chunk. Each kind adds its columns: arrays whose first axis is the series.

    It must not keep the rows, which the caller may change afterwards. So what has a value for
    each row is computed at once, and goes into `extras`.
    """

    def __init__(self, chunk: "Chunk") -> None:
        rows = chunk.rows
        self.count = len(chunk.edges) - 1
        self.feature_names, self.weighted_by = rows.feature_names, rows.weighted_by
        self.levels, self.dates = rows.levels, rows.dates
        self.errors: dict[int, FitwellError] = {}
        """The series that have no fit. Their entries in the columns mean nothing."""
        self.warnings: defaultdict[int, list[FitWarning]] = defaultdict(list)
        self.extras: defaultdict[int, dict[str, Any]] = defaultdict(dict)
        """Members of the response that only some series have, or that are no column."""

    @abstractmethod
    def summary(self, series: int | None) -> dict[str, Any]:
        """`kind`, the estimates with their errors and limits, and the measures of the fit.

        These are the members that a table shows. It reads the columns through `pick`.
        """

    @abstractmethod
    def details(self, series: int) -> dict[str, Any]:
        """The other members of a series' response, but for its warnings and `extras`."""

    def document(self, series: int) -> dict[str, Any]:
        """The response of one series. A series that failed raises its error."""
        if series in self.errors:
            raise self.errors[series]
        fit = self.summary(series) | self.details(series)
        fit["warnings"] = self.warnings.get(series, [])
        if series in self.extras:
            fit |= self.extras[series]
        if (self.levels or self.dates) and "model" in fit:
            levels = {name: list(own) for name, own in self.levels.items()}
            fit["model"] |= {"levels": levels, "dates": list(self.dates)}
        return fit

    def fail(self, series: int, error: FitwellError) -> None:
        """An error's frames hold the rows, so they are let go."""
        self.errors[series] = error.with_traceback(None)

    def fitted(self) -> list[int]:
        """The series that have not failed."""
        return [series for series in range(self.count) if series not in self.errors]


class Results(Sequence[dict[str, Any]]):
    """The `results` of a batch: for each series in order, its `id` and its `fit` or `error`."""

    def __init__(self, ids: Sequence[str | int]) -> None:
        self.ids = ids
        self.errors: dict[int, FitwellError] = {}
        self.chunks: list[tuple[Indices, Fits]] = []
        """Fits, each with the positions of its series in the batch."""
        self._fits = np.empty(len(ids), object)
        self._rows = np.empty(len(ids), np.int64)

    def add(self, positions: Indices, fits: Fits) -> None:
        self.errors.update({positions.item(row): error for row, error in fits.errors.items()})
        if len(fits.errors) < fits.count:
            self.chunks.append((positions, fits))
            self._fits[positions], self._rows[positions] = fits, np.arange(fits.count)

    def count_outcomes(self) -> Counter[str]:
        """How many series have each code of error, and how many are `ok`."""
        counts = Counter(error.code for error in self.errors.values())
        return counts + Counter(ok=len(self) - len(self.errors))

    def __len__(self) -> int:
        return len(self.ids)

    @overload
    def __getitem__(self, position: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, position: slice) -> list[dict[str, Any]]: ...
    def __getitem__(self, position: int | slice) -> Any:
        chosen = range(len(self))[position]
        return self.result(chosen) if isinstance(chosen, int) else list(map(self.result, chosen))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.result, range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        """As a list, since the columns refer to compiled code."""
        return list, (self[:],)

    def result(self, position: int) -> dict[str, Any]:
        if position in self.errors:
            return {"id": self.ids[position], "error": self.errors[position].problem()}
        fit = self._fits[position].document(self._rows.item(position))
        return {"id": self.ids[position], "fit": fit}
