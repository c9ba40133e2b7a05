"""The levels of categories: their order, the labels that are refused, and those a series has."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, repeat
from typing import TypeAlias

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Data
from fitwell.errors import DegenerateData, FitwellError, InvalidRequest, pointer_to
from fitwell.frames import as_text
from fitwell.tables.cells.grid import LONGEST_VALUE, Mask
from fitwell.tables.cells.values import INFINITE, NO_LABEL, NUMBER
from fitwell.tables.table import Table, listed, numbers_among, shown

Levels: TypeAlias = Mapping[int, tuple[str, ...]]
"""The levels of some columns, by the column's index."""
Presence: TypeAlias = Mapping[str, Mask]
"""For each category, which of its levels some row has."""

_DIGIT = re.compile("[0-9]")
_NUMERAL = f"(?i){NUMBER['.']}|{NUMBER[',']}|{INFINITE}"
# Unicode's block of halfwidth and fullwidth forms.
_OTHER_WIDTH = re.compile("[\uff00-\uffef]+")


def spell_numbers(labels: Sequence[str]) -> bool:
    """Whether labels are all numbers, as a text file's would be read, but for such as `NA`."""
    cells = [cell for cell in map(str.strip, labels) if cell not in NO_LABEL]
    # The pattern is slow to compile, and most text has no digit.
    return any(map(_DIGIT.search, cells)) and all(
        len(cell) <= LONGEST_VALUE and re.fullmatch(_NUMERAL, cell) for cell in cells
    )


def lookalikes(labels: Sequence[str]) -> tuple[str, str] | None:
    """Two labels that differ only in letter case, width, surrounding spaces or a final stop."""
    plain = labels if all(map(str.isascii, labels)) else map(_of_usual_width, labels)
    keys = list(map(str.rstrip, map(str.strip, map(str.casefold, plain)), repeat(". 。")))
    if len(set(keys)) < len(keys):
        seen: dict[str, str] = {}
        for key, label in zip(keys, labels, strict=True):
            if seen.setdefault(key, label) != label:
                return seen[key], label
    return None


def _of_usual_width(label: str) -> str:
    return _OTHER_WIDTH.sub(lambda found: unicodedata.normalize("NFKC", found[0]), label)


def ordered_levels(table: Table, index: int, reference: str | None) -> tuple[str, ...]:
    """A column's levels: the `reference`, and then the others as declared or else sorted.

    Numbers are sorted by size, and text in Unicode's order.
    """
    names, is_number = table.label_names(index), table.type(index) == "number"
    if declared := table.declared_levels(index):
        levels = list(filter(set(names).__contains__, declared))
    elif not table.holds_text(index):
        levels = sorted(names, key=float if is_number else str)
    elif (numbers := _numbers_of_labels(table, index)) is not None:
        levels = list(map(as_text, np.unique(numbers).tolist()))  # a file's `4.0` is its `4`
    else:
        levels = sorted(names)
    if reference is None:
        return tuple(levels)
    spellings = [unicodedata.normalize("NFC", reference)]
    spellings += [as_text(number) for number in numbers_among([reference]) if is_number]
    for level in filter(levels.__contains__, spellings):
        return level, *(other for other in levels if other != level)
    raise InvalidRequest(
        f"{shown(table.names[index])} has no level {shown(reference)}. Its levels are "
        f"{listed(levels)}.",
        pointer_to("columns", "reference", table.names[index]),
    )


def _numbers_of_labels(table: Table, index: int) -> Array | None:
    """What each of a column's labels stands for, if they are all numbers."""
    if table.type(index) != "number":
        return None
    try:
        [column] = table.numbers([index])
    except FitwellError:
        return None
    labels = table.labels(index)
    numbers = np.full(len(labels.values) + 1, np.nan)  # the last takes the empty cells
    numbers[labels.codes] = np.asarray(column)
    return None if np.isnan(numbers[:-1]).any() else numbers[:-1]


def among(table: Table, index: int, levels: Sequence[str]) -> Indices:
    """Each row's index into `levels`, or -1 for an empty cell. `4.0` is the level `4`."""
    labels, places = table.labels(index), {name: place for place, name in enumerate(levels)}
    names = labels.names
    if not places.keys() >= set(names):
        numbers = _numbers_of_labels(table, index)
        others = map(str.lower, names) if table.type(index) == "boolean" else names
        others = others if numbers is None else map(as_text, numbers.tolist())
        names = [a if a in places else b for a, b in zip(names, others, strict=True)]
    for code in (code for code, name in enumerate(names) if name not in places):
        raise table.bad_cell(
            int((labels.codes == code).argmax()),
            index,
            f"the fit has not seen this level. It knows {listed(levels)}.",
        )
    codes: Indices = np.array([*map(places.__getitem__, names), -1])[labels.codes]
    return codes


def present_levels(data: Data) -> Presence:
    def present(name: str) -> Mask:
        codes = data.x[:, data.feature_names.index(name)].astype(np.int64)
        return np.bincount(codes, minlength=len(data.levels[name])) > 0

    return {name: present(name) for name in data.levels}


@dataclass(frozen=True, slots=True)
class References:
    """The reference levels of a whole table, which each of its series should have too."""

    firsts: Mapping[str, int]
    """For each category, the index of that level."""
    named: Collection[str]
    """The categories for which `columns.reference` names it. It is then their first level."""

    @classmethod
    def of(cls, present: Presence, named: Collection[str]) -> "References":
        """A first level that no row of the table has gives way to the next, unless it is named."""
        firsts = {name: 0 if name in named else int(has.argmax()) for name, has in present.items()}
        return cls(firsts, named)

    def absent_from(self, present: Presence) -> tuple[str, ...]:
        """The categories whose reference level these rows lack. It refuses to lack a named one."""
        absent = tuple(name for name, first in self.firsts.items() if not present[name][first])
        for name in filter(self.named.__contains__, absent):
            raise DegenerateData(
                f"No row that is fitted has the level of {shown(name)} that `columns.reference` "
                "names, so the other levels cannot be compared with it.",
                pointer_to("columns", "reference", name),
            )
        return absent


def keep_levels(data: Data, present: Presence, absent_references: tuple[str, ...] = ()) -> Data:
    """Number the levels anew. One that has no rows would have a term that nothing determines."""
    lost = {name: kept for name, kept in present.items() if not kept.all()}
    if not lost:
        return data
    levels, x = dict(data.levels), data.x.copy()
    for name, kept in lost.items():
        levels[name] = tuple(compress(levels[name], kept))
        column = x[:, data.feature_names.index(name)]
        column[:] = np.where(kept, np.cumsum(kept) - 1.0, np.nan)[column.astype(np.int64)]
    sent = data.sent and keep_levels(data.sent, present, absent_references)
    return replace(data, x=x, levels=levels, absent_references=absent_references, sent=sent)
