"""Dates and times as people write them, as days since 1970-01-01 UTC."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitwell.arrays import Array, Indices
from fitwell.frames import SECONDS_A_DAY, days
from fitwell.specs.tables import DateOrder
from fitwell.tables.cells.grid import trimmed

# Two-digit years from this one on are in the 1900s, as in POSIX.
CENTURY_PIVOT = 69

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_NAME = (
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
    rf"{_WEEKDAY}{_DAY}\.?[-/ ]?{_NAME},?[-/ ]?{_SHORT_YEAR}{_TIME}",
    f"{_WEEKDAY}{_NAME}[- ]{_DAY},?[- ]{_YEAR}{_TIME}",
    f"{_YEAR}[-/ ]{_NAME}[-/ ]{_DAY}{_TIME}",
    r"(?P<y>(?:19|20)[0-9]{2})-(?P<m>0[1-9]|1[0-2])",
    f"{_NAME}[- ]{_YEAR}",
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
