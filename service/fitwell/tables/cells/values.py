"""Numbers and dates as people and spreadsheets write them, and what kind of thing a cell holds.

Dates are read as days since 1970-01-01 UTC. The patterns suit both `re` and Arrow.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitwell.arrays import Array, Indices
from fitwell.frames import SECONDS_A_DAY, days
from fitwell.specs.tables import DateOrder, Decimal
from fitwell.tables.cells.grid import LONGEST_VALUE, block_matches, trimmed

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


# Two-digit years from this one on are in the 1900s, as in POSIX.
CENTURY_PIVOT = 69

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH_NAME = (
    r"(?P<m>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY, _MONTH = r"(?P<d>[0-9]{1,2})(?:st|nd|rd|th)?", r"(?P<m>[0-9]{1,2})"
_YEAR, _SHORT_YEAR = r"(?P<y>[0-9]{4})", r"(?P<y>[0-9]{4}|[0-9]{2})"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_SECOND = r"(?P<s>[0-9]{2}(?:[.,][0-9]+)?)"
_HALF = "[ \u202f]?(?P<half>[ap])[.]?m[.]?"
_ZONE = " ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zh>[01]?[0-9]):?(?P<zn>[0-5][0-9])?)?"
_TIME = rf"(?:(?:t|,? +)(?P<h>[0-9]{{1,2}}):(?P<n>[0-9]{{2}})(?::{_SECOND})?(?:{_HALF})?{_ZONE})?"

# Without seconds or a half of the day, 1:30 may be hours or minutes.
_TIMES_ALONE = [
    rf"(?P<h>[0-9]{{1,6}}):(?P<n>[0-9]{{2}}):{_SECOND}(?:{_HALF})?",
    rf"(?P<h>[0-9]{{1,2}}):(?P<n>[0-9]{{2}}){_HALF}",
]
_FIXED = [
    f"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}{_TIME}",
    rf"{_WEEKDAY}{_DAY}\.?[-/ ]?{_MONTH_NAME},?[-/ ]?{_SHORT_YEAR}{_TIME}",
    f"{_WEEKDAY}{_MONTH_NAME}[- ]{_DAY},?[- ]{_YEAR}{_TIME}",
    f"{_YEAR}[-/ ]{_MONTH_NAME}[-/ ]{_DAY}{_TIME}",
    r"(?P<y>(?:19|20)[0-9]{2})-(?P<m>0[1-9]|1[0-2])",
    f"{_MONTH_NAME}[- ]{_YEAR}",
    *_TIMES_ALONE,
]
_ORDERED: dict[DateOrder, str] = {
    "dmy": f"{_DAY}[-/.]{_MONTH}[-/.]{_SHORT_YEAR}{_TIME}",
    "mdy": f"{_MONTH}[-/.]{_DAY}[-/.]{_SHORT_YEAR}{_TIME}",
    "ymd": f"(?P<y>[0-9]{{2}})[-/.]{_MONTH}[-/.]{_DAY}{_TIME}",
}

DATE = re.sub(r"\?P<\w+>", "?:", "|".join([*_FIXED, _ORDERED["dmy"]]))
ISO_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[t ][0-9]{2}:[0-9]{2}.*)?"
_ISO = re.compile(r"[0-9]{4}-[-0-9T :.]*")
TIME_ALONE = re.sub(r"\?P<\w+>", "?:", "|".join(_TIMES_ALONE))


def likely_orders(cell: str) -> tuple[DateOrder, ...]:
    """The orders that a date may have, or none if it shows its own. By 25/03/04 few mean 2025."""
    if not re.match(r"[0-9]{1,2}[-/.][0-9]", cell):
        return ()
    return ("dmy", "mdy", "ymd") if re.match(r"[0-9]{2}-", cell) else ("dmy", "mdy")


def read_dates(text: pa.Array, order: DateOrder | None) -> Array:
    """Each cell as days, or NaN. A time alone is a duration, as in a spreadsheet."""
    text = trimmed(text)
    if _ISO.fullmatch(text[0].as_py()):
        with suppress(pa.ArrowInvalid):
            return days(text.cast(pa.timestamp("us")))
    text = pc.utf8_lower(text)
    result = np.full(len(text), np.nan)
    left = np.flatnonzero(np.asarray(pc.binary_length(text)))
    for form in (_ORDERED[order], *_FIXED) if order else _FIXED:
        if len(left) == 0:
            break
        fields = pc.extract_regex(text.take(left), f"^{form}$")
        found = np.asarray(fields.is_valid())
        if found.any():
            result[left[found]] = _days_from_fields(fields.drop_null())
            left = left[~found]
    return result


def _days_from_fields(fields: pa.StructArray) -> Array:
    def text(name: str) -> pa.Array:
        return fields.field(name) if name in fields.type.names else pa.repeat("", len(fields))

    def number(name: str) -> Array:
        digits = pc.utf8_lpad(pc.replace_substring(text(name), ",", "."), 1, "0")
        return np.asarray(digits.cast(pa.float64()))

    hour, minute, second = number("h"), number("n"), number("s")
    half, dated = text("half"), "y" in fields.type.names
    twelve = np.asarray(pc.not_equal(half, ""))
    valid = (minute < 60) & (second < 61) & (~twelve | (hour <= 12)) & ((hour <= 24) | (not dated))
    hour = np.where(twelve, hour % 12 + 12 * np.asarray(pc.equal(half, "p")), hour)
    east = np.where(np.asarray(pc.equal(text("sign"), "-")), -1, 1)
    minutes = 60 * hour + minute - east * (60 * number("zh") + number("zn"))
    carried, minutes = np.divmod(minutes, 24 * 60)
    if dated:
        year = number("y")
        short = np.asarray(pc.binary_length(text("y"))) == 2
        year = np.where(short, year + np.where(year < CENTURY_PIVOT, 2000, 1900), year)
        named = pc.index_in(pc.utf8_slice_codeunits(text("m"), 0, 3), pa.array(_MONTHS))
        month = number("m") if named.null_count else np.asarray(named) + 1.0
        day = number("d") if "d" in fields.type.names else np.ones(len(fields))
        months = (12 * (year - 1970) + month - 1).astype(np.int64)
        first, following = _first_day(months), _first_day(months + 1)
        valid &= (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
        carried += first + day - 1
    return np.where(valid, carried + (60 * minutes + second) / SECONDS_A_DAY, np.nan)


def _first_day(months: Indices) -> Indices:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


VALUE = "|".join([NUMBER["."], NUMBER[","], DATE, INFINITE])
# Meant as a value, and not one that can be fitted: <0.5, 12 mg, 1.5 ± 0.2, 1:30, 14 März 2025.
ALMOST_VALUE = (
    r"(?:[<>≤≥~≈]=? ?)[-+]?[0-9.,]+|[-+−]?[0-9]+(?:[.,][0-9]+)* ?[a-zµμ°‰*][a-zµμ°/²³*]{0,7}"
    rf"|[0-9]+:[0-9]{{2}}(?:[.,][0-9]+)?|(?:{DATE}) [a-z]{{2,5}}|[-+]?[０-９．]+"
    r"|[-+−]?[0-9]+(?:[.,][0-9]+(?:[^0-9.,].*)?| ?(?:±|\+/-).*)|[0-9]{1,2}\.?[- ]\S+[- ][0-9]{4}"
    r"|(?:[a-z]{1,2}\$|usd|eur|gbp|chf|jpy|kr\.?) ?-?[0-9][0-9.,' ]*"
)
ORDINAL = "[0-9]+(?:st|nd|rd|th)"

_SIMPLE_NUMBER = re.compile(r"[-+]?[0-9]+(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]+)?")
_MISSING = re.compile(MISSING, re.IGNORECASE)
_DIGIT_OR_INFINITY = re.compile("[0-9∞]|inf", re.IGNORECASE)
# Compiled on first use, which takes longer than reading a small file of plain numbers does.
_WRITTEN = rf"(?i){VALUE}|[<>≤≥][0-9.,]+"
_NUMBERED_NAME = re.compile(r"[A-Za-z_]{1,2}[0-9]+|[A-Za-z]+[0-9]")


class Kind(Enum):
    EMPTY = 0
    VALUE = 1
    TEXT = 2


def kind_of(cell: str) -> Kind:
    if _SIMPLE_NUMBER.fullmatch(cell):
        return Kind.VALUE
    if _MISSING.fullmatch(cell):
        return Kind.EMPTY
    possible = len(cell) <= LONGEST_VALUE and _DIGIT_OR_INFINITY.search(cell)
    written = possible and not _NUMBERED_NAME.fullmatch(cell) and re.fullmatch(_WRITTEN, cell)
    return Kind.VALUE if written else Kind.TEXT
