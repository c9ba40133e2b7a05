"""Named columns of equal length, from any source. A column is converted only when it is used.

The columns' names are made distinct, found and shown here too.
"""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from fitwell.arrays import Indices
from fitwell.errors import FitwellError, InvalidFile, misspelling_of
from fitwell.frames import as_text as as_text
from fitwell.frames import in_one_piece
from fitwell.numerics.jit import INT, INTS, kernel
from fitwell.specs.tables import RowsRead

ColumnType: TypeAlias = Literal["number", "date", "boolean", "text", "empty", "other"]

_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")

TEXT_REMEDY = (
    "Text can be a linear fit's category (`columns.categories`), or split a batch into series "
    "(`columns.group`)."
)


@dataclass(frozen=True)
class Labels:
    """A column as its distinct values, in order of first appearance."""

    codes: Indices
    """For each row an index into `values`, or -1 where the cell is empty."""
    values: pa.Array
    dictionary: "Labels | None" = None
    """The values in the order of the column's dictionary, if it has one."""

    def at(self, indices: Indices) -> "Labels":
        """The labels of a column whose dictionary these are. An index of -1 is an empty cell."""
        codes, firsts = _number_as_they_appear(indices, self.codes, len(self.values))
        return Labels(codes, self.values.take(firsts), self)

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Labels":
        encoded = in_one_piece(column.dictionary_encode())
        codes = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
        labels = cls(codes.to_numpy().astype(np.int64), encoded.dictionary)
        is_text = column.type in (pa.string(), pa.large_string())
        if not is_text or _is_ascii_without_nul(labels.values):
            return labels
        # An accented letter may be one code point or two, and a fixed-width export pads with NUL.
        composed = [unicodedata.normalize("NFC", name.rstrip("\0")) for name in labels.names]
        merged = pa.array(composed).dictionary_encode()
        return cls(np.append(merged.indices, -1)[labels.codes], merged.dictionary)

    @cached_property
    def names(self) -> list[str]:
        values = self.values
        if values.type == pa.float64():  # JSON's integers, which Arrow spells much faster
            numbers = np.asarray(values)
            whole = (abs(numbers) < 1e16).all() and not (numbers % 1).any()
            values = values.cast(pa.int64(), safe=False) if whole else values
        values = values.cast(pa.large_string()) if pa.types.is_integer(values.type) else values
        if values.type in (pa.string(), pa.large_string()):
            return list(values.to_pylist())
        return list(map(as_text, values.to_pylist()))


def _is_ascii_without_nul(text: pa.Array) -> bool:
    """`text` is a whole array, and no slice of one, so its last buffer holds just its letters."""
    letters = bytes(text.buffers()[2] or b"")
    return letters.isascii() and b"\0" not in letters


@kernel(INTS, INTS, INT)
def _number_as_they_appear(
    indices: Indices, lookup: Indices, count: int
) -> tuple[Indices, Indices]:
    """Renumber `lookup[indices]`, which are below `count`. It returns the old numbers too."""
    codes, renumbered = np.empty(len(indices), np.int64), np.full(count, -1, np.int64)
    firsts, found = np.empty(count, np.int64), 0
    for row in range(len(indices)):
        old = lookup[indices[row]] if 0 <= indices[row] < len(lookup) else -1
        if old >= 0 and renumbered[old] < 0:
            renumbered[old], firsts[found] = found, old
            found += 1
        codes[row] = renumbered[old] if old >= 0 else -1
    return codes, firsts[:found]


def numbers_among(words: Iterable[str]) -> list[float]:
    """The values of those words that are numbers, such as `-999`."""
    return [float(word) for word in words if _NUMBER.fullmatch(word.strip())]


class Census(NamedTuple):
    """What shows whether a column of text is a category."""

    levels: int
    filled: int
    """The cells that are not empty."""


class Table(ABC):
    rows_read: RowsRead | None = None
    sheets: list[str] | None = None
    missing: Sequence[str] | None = None
    """The request's words for a missing value. They are set before any column is read."""

    def __init__(
        self, header: Sequence[str], n: int, error: type[FitwellError] = InvalidFile
    ) -> None:
        self.header, self.n, self.error = header, n, error
        self.names = distinct_names(header)
        self._labels: dict[int, Labels] = {}

    @abstractmethod
    def type(self, index: int) -> ColumnType:
        """One number makes a column `number`: a faulty cell is refused, and hides no column."""

    @abstractmethod
    def numbers(self, indices: Sequence[int]) -> list[pa.ChunkedArray]:
        """Columns as float64, with null or NaN for an empty cell. Other cells are refused.

        Dates are days since 1970-01-01 UTC, and true and false are 1 and 0.
        """

    @abstractmethod
    def cells(self, index: int) -> pa.ChunkedArray:
        """A column of any type as it stands, with null for an empty cell."""

    def labels(self, index: int) -> Labels:
        if index not in self._labels:
            self._labels[index] = Labels.of(self.cells(index))
        return self._labels[index]

    def label_codes(self, index: int) -> Indices:
        """An integer for each row that stands for its label, or -1 where the cell is empty."""
        return self.labels(index).codes

    def census(self, index: int) -> Census:
        labels = self.labels(index)
        return Census(len(labels.values), int(np.count_nonzero(labels.codes >= 0)))

    def label_names(self, index: int, most: int | None = None) -> Sequence[str]:
        """A column's distinct labels in order of first appearance, or only the first of them."""
        labels = self.labels(index)
        if most is None or len(labels.values) <= most:
            return labels.names
        return Labels(labels.codes, labels.values[:most]).names

    def is_categorical(self, index: int) -> bool:
        """Whether the column's own type says that its values are levels."""
        return False

    def declared_levels(self, index: int) -> Sequence[str]:
        """The levels of a categorical column in its own order, with any that no row has."""
        return ()

    def holds_text(self, index: int) -> bool:
        """Whether the column's labels may be as they were typed, and not spelt from values."""
        return True

    def counts_rows(self, index: int) -> bool:
        """Whether a column of numbers is whole, and rises by 1 from each row to the next."""
        try:
            values = np.asarray(self.numbers([index])[0])
        except FitwellError:
            return False
        return bool(values[0].is_integer() and (values == values[0] + np.arange(self.n)).all())

    def is_index(self, index: int) -> bool:
        """Whether this is the unnamed column of row labels that pandas and R write."""
        return is_unnamed(self.header[index]) and self.type(index) != "date"

    def is_mostly_text(self, index: int) -> bool:
        return self.type(index) in ("text", "boolean")

    def require_data(self, indices: Sequence[int], rows: Indices | None) -> None:  # noqa: B027
        """Refuse a row that may be no data, where a fit uses these columns of numbers and rows."""

    def slots(self) -> Indices:
        """Each row's index among those that its owner sees, who may see blank ones too."""
        return np.arange(self.n)

    def place(self, row: int) -> str:
        """A row as its owner counts it."""
        return f"Row {row + 1}"

    def refusal(self, detail: str, pointer: str = "/data") -> FitwellError:
        return self.error(detail, pointer)

    def bad_cell(self, row: int, index: int, fault: str) -> FitwellError:
        name = self.names[index]
        return self.error(f"{self.place(row)}, column {shown(name)}: {fault}", "/data", column=name)


# Names listed in a message, and the characters shown of each.
SHOWN_NAMES = 12
SHOWN_LENGTH = 60

# What pandas calls an index that has no name, in a CSV file that it has read and in Parquet.
_NO_NAME = re.compile(r"|Unnamed: [0-9]+(?:\.[0-9]+)?|__index_level_[0-9]+__")


def folded(name: str) -> str:
    """A name without what does not tell names apart: case, spacing, Unicode form, a first #."""
    plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return plain.removeprefix("#") or plain


def is_unnamed(name: str) -> bool:
    return bool(_NO_NAME.fullmatch(name))


def distinct_names(header: Sequence[str]) -> list[str]:
    """A name for each column: `column3` where the header has none, `a_2` for a second `a`."""
    names = [
        unicodedata.normalize("NFC", " ".join(name.split())) or f"column{index + 1}"
        for index, name in enumerate(header)
    ]
    if len(taken := set(names)) == len(names):
        return names
    seen = Counter[str]()
    for index, name in enumerate(names):
        seen[name] += 1
        if seen[name] > 1:
            while f"{name}_{seen[name]}" in taken:
                seen[name] += 1
            names[index] = f"{name}_{seen[name]}"
            taken.add(names[index])
    return names


def shown(name: str) -> str:
    return f"`{name[:SHOWN_LENGTH]}…`" if len(name) > SHOWN_LENGTH else f"`{name}`"


def listed(names: Sequence[str]) -> str:
    more = len(names) - SHOWN_NAMES
    return ", ".join(map(shown, names[:SHOWN_NAMES])) + (f" and {more:,} more" if more > 0 else "")


class Finder:
    """Finds a column by its exact name, or else by its folded one."""

    def __init__(self, header: Sequence[str], names: Sequence[str]) -> None:
        self._header, self._names = header, names
        self._exact = self._by_spelling(str)

    @cached_property
    def _folded(self) -> dict[str, list[int]]:
        return self._by_spelling(folded)

    def _by_spelling(self, spell: Callable[[str], str]) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for index, (written, name) in enumerate(zip(self._header, self._names, strict=True)):
            for spelling in {spell(written), spell(name)}:
                found.setdefault(spelling, []).append(index)
        return found

    def matches(self, name: str) -> list[int]:
        return self._exact.get(name) or self._folded.get(folded(name), [])

    def explain(self, name: str) -> str:
        """Why a name does not lead to one column."""
        if found := self.matches(name):
            return (
                f"Columns {found[0] + 1} and {found[1] + 1} are both named {shown(name)}. "
                "Rename one of them."
            )
        meant = misspelling_of(folded(name), list(self._folded)[:2000])
        guess = f" Did you mean {shown(self._names[self._folded[meant][0]])}?" if meant else ""
        return f"There is no column {shown(name)}.{guess} The columns are {listed(self._names)}."
