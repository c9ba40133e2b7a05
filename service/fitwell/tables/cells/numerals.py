"""Numbers as people and spreadsheets write them. The patterns suit both `re` and Arrow."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitwell.arrays import Array
from fitwell.specs.tables import Decimal
from fitwell.tables.cells.grid import block_matches, trimmed

MISSING = (
    r"|na|n/a|n\.a\.|[-+]?nan|nat|null|none|<na>|missing|\\n|--?-?|[–—.?]"
    r"|#(?:n/a|div/0!|value!|ref!|name\?|num!|null!|spill!|calc!|error!|nv|wert!)"
)
NO_LABEL = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
"""What programs write for a missing label. `None`, `-` and `?` may be levels."""
INFINITE = r"[-+−]?(?:inf|infinity|∞)"
CURRENCIES = "$€£¥₹₩₽"

_SPACE = "[ \u00a0\u2009\u202f]"
_MINUS = "[-−–]"
_CURRENCY = f"[{CURRENCIES}]"


def _pattern(mark: Decimal) -> str:
    point, group = (r"\.", ",") if mark == "." else (",", r"\.")
    whole = (
        rf"[0-9]+|[1-9][0-9]{{0,2}}(?:(?:{group}[0-9]{{3}})+|(?:(?:{_SPACE}|['’])[0-9]{{3}})+)"
        rf"|[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"  # lakhs: 12,34,567
    )
    size = rf"(?:(?:{whole})(?:{point}[0-9]*)?|{point}[0-9]+)(?:e[-+−]?[0-9]+)?"
    sign = rf"(?:\+|{_MINUS})"
    before, after = f"{_CURRENCY}{_SPACE}*", f"{_SPACE}?[%{CURRENCIES}]"
    amount = f"(?:{before}{size}|{size}(?:{after})?)"
    number = rf"{sign}?{amount}|{before}{sign}{size}|{amount}{_MINUS}"
    in_brackets = rf"\({amount}\)|{before}\({size}\)"
    # A spreadsheet keeps a number as text behind an apostrophe, or as ="12".
    return rf"""'?(?:{number})|{in_brackets}|=?"(?:{number})\""""


NUMBER: dict[Decimal, str] = {".": _pattern("."), ",": _pattern(",")}
_NEGATIVE = rf"^[^0-9]*(?:{_MINUS}|\()|{_MINUS}$"

# Numbers as programs write them, and the gaps that they leave.
_PLAIN = re.compile(r"[-+]?[0-9]*[.,]?[0-9]*(?:[eE][-+]?[0-9]+)?")
_GAPS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None")
# The mark in such a number could as well separate thousands.
_EITHER = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


class Gaps(NamedTuple):
    """The cells that are missing, where a file's column holds each kind of thing."""

    among_values: str = MISSING
    """A pattern."""
    among_plain_numbers: tuple[str, ...] = _GAPS
    among_labels: tuple[str, ...] = NO_LABEL


ONLY_EMPTY = Gaps("|[-+]?nan", ("",), ("",))
"""What is left of them where a request has its own words. NaN is still no value."""


def looks_plain(cells: Iterable[str]) -> bool:
    return all(_PLAIN.fullmatch(cell) or cell in _GAPS for cell in cells)


def proven_mark(cells: Iterable[str]) -> Decimal | None:
    """The decimal mark of plain numbers, if one has it where thousands have no separator."""
    for cell in cells:
        if ("." in cell or "," in cell) and not _EITHER.fullmatch(cell):
            return "." if "." in cell else ","
    return None


def read_plain(text: pa.Array, mark: Decimal, gaps: tuple[str, ...]) -> Array:
    """Plain numbers, with NaN for a gap. Any other cell raises `ArrowInvalid`."""
    text = trimmed(text)
    text = pc.if_else(pc.is_in(text, pa.array(gaps)), "nan", _with_points(text, mark))
    numbers: Array = np.asarray(text.cast(pa.float64()))
    return numbers


def _with_points(text: pa.Array, mark: Decimal) -> pa.Array:
    if mark == ".":
        return text
    return pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")


def read_numbers(text: pa.Array, mark: Decimal) -> Array:
    """Each cell as a number with this decimal mark, or NaN. 12% is 0.12."""
    text = trimmed(text)
    valid = block_matches(text, NUMBER[mark])
    text = text.filter(valid)
    digits = pc.replace_substring(_with_points(text, mark), "−", "-")
    digits = pc.replace_substring_regex(digits, r"^[^0-9.]+|[^0-9.]+$|[^-0-9.eE]", "")
    percent = pc.match_substring(text, "%")
    # Moving the point in the text rounds once, as typing 0.123 does. Dividing rounds twice.
    shifted = pc.and_not(percent, pc.match_substring(digits, "e", ignore_case=True))
    digits = pc.if_else(shifted, pc.binary_join_element_wise(digits, "e-2", ""), digits)
    sizes = np.asarray(digits.cast(pa.float64()))
    sizes = np.where(np.asarray(pc.and_not(percent, shifted)), sizes / 100, sizes)
    numbers = np.full(len(valid), np.nan)
    negative = np.asarray(pc.match_substring_regex(text, _NEGATIVE))
    numbers[valid] = np.where(negative, -sizes, sizes)
    return numbers
