"""The names of a table's columns: how they are made distinct, found and shown."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from fitwell.errors import misspelling_of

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
    taken, seen = set(names), Counter[str]()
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
        self._names = names
        self._exact: dict[str, list[int]] = {}
        self._folded: dict[str, list[int]] = {}
        for index, (written, name) in enumerate(zip(header, names, strict=True)):
            for spelling in {written, name}:
                self._exact.setdefault(spelling, []).append(index)
            for spelling in {folded(written), folded(name)}:
                self._folded.setdefault(spelling, []).append(index)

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
