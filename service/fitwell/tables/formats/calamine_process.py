"""A program that reads a workbook from its standard input, within a bound on its memory.

The reader holds the whole rectangle between a sheet's outermost cells, and a copy of a shared
string for each cell that uses it. A file of a few kilobytes can so ask for terabytes, and the
reader ends its process when it cannot have them. This file imports nothing of Fitwell, so that
it starts quickly.
"""

import datetime as dt
import io
import marshal
import re
import sys
import zipfile
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import python_calamine as calamine

DAMAGED, LOCKED, VAST, NO_MEMORY = 3, 4, 5, 6
"""Exit statuses. Where it is the reader that finds no memory, a signal ends the process."""

_NAN = float("nan")
_DAY = dt.timedelta(days=1)
_BATCH_ROWS = 2_000
# Day 0 of the two calendars of workbooks. The first counts a 29 February 1900.
_EPOCHS = {1900: dt.datetime(1899, 12, 30), 1904: dt.datetime(1904, 1, 1)}
_TEMPORAL = {dt.time, dt.date, dt.datetime, dt.timedelta}
_DURATION = re.compile(r"(-?)PT([0-9]{1,7})H([0-9]{1,2})M([0-9]{1,2}(?:\.[0-9]+)?)S")

Column = tuple[bytes, dict[int, str]]
"""Float64 with NaN for any other cell, and those cells' text by their index."""


def read(
    content: bytes, wanted: str | None
) -> tuple[list[str], dict[str, tuple[bytes, list[Column]]]]:
    """The names of all sheets. For the wanted or the visible ones, row numbers and columns."""
    if content.startswith(b"PK") and zipfile.ZipFile(io.BytesIO(content)).testzip():
        raise OSError("The reader would stop short of the checksum that fails.")
    book = calamine.load_workbook(io.BytesIO(content))
    sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    if wanted is None:
        names = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
    else:
        names = [s.name for s in sheets if _folded(s.name) == _folded(wanted)][:1]
    return [sheet.name for sheet in sheets], {name: _sheet(book, name, content) for name in names}


def _folded(name: str) -> list[str]:
    return name.casefold().split()


def _rows(book: calamine.CalamineWorkbook, name: str) -> Iterator[tuple[int, list[object]]]:
    """The rows that are not empty, each with its number and from the first column in use."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    if sheet.start is not None:
        for number, row in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1):
            if row.count(None) < len(row):
                yield number, row  # type: ignore[misc]


def _sheet(
    book: calamine.CalamineWorkbook, name: str, content: bytes
) -> tuple[bytes, list[Column]]:
    numbers, rows = array("q"), _rows(book, name)
    values: list[array[float]] = []
    others: list[dict[int, object]] = []
    while batch := list(islice(rows, _BATCH_ROWS)):
        for place, cells in enumerate(zip(*(row for _, row in batch), strict=True)):
            if place == len(values):
                values.append(array("d"))
                others.append({})
            plain = [cell if type(cell) in (float, int) else _NAN for cell in cells]
            values[place].extend(plain)
            pairs = enumerate(zip(cells, plain, strict=True), len(numbers))
            others[place].update(
                (i, _typed(c)) for i, (c, p) in pairs if c is not p and c is not None
            )
        numbers.extend(number for number, _ in batch)

    times = [{i: c for i, c in cells.items() if type(c) in _TEMPORAL} for cells in others]
    serials = _serials(content, name, times) if any(times) else [{} for _ in times]
    columns = []
    for floats, rest, moments, exact in zip(values, others, times, serials, strict=True):
        elapsed = _are_elapsed(list(moments.values()))
        for index, moment in moments.items():
            if elapsed or not isinstance(moment, dt.date):
                floats[index] = exact.get(index, _days(moment))
                del rest[index]
            else:
                rest[index] = _to_the_microsecond(moment, exact.get(index))
        texts = {i: "#N/A" if type(c) is calamine.CellError else str(c) for i, c in rest.items()}
        columns.append((floats.tobytes(), texts))
    return numbers.tobytes(), columns


def _typed(cell: object) -> object:
    """The reader leaves a time of ODS as text unless it is within a day."""
    if not (isinstance(cell, str) and (found := _DURATION.fullmatch(cell))):
        return cell
    span = dt.timedelta(hours=int(found[2]), minutes=int(found[3]), seconds=float(found[4]))
    return -span if found[1] else span


def _serials(
    content: bytes, name: str, times: Sequence[dict[int, object]]
) -> list[dict[int, float]]:
    """The days that XLSX and XLSB store for these cells, which the reader rounds to milliseconds.

    Without its styles, a workbook has no times, only numbers.
    """
    serials: list[dict[int, float]] = [{} for _ in times]
    if not content.startswith(b"PK"):
        return serials
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        styles = [part for part in archive.namelist() if part.lower().startswith("xl/styles.")]
    for part in styles:  # a name of the same length leaves every offset in the archive as it is
        content = content.replace(part.encode(), part[:-1].encode() + b"_")
    if styles:
        for index, (_, row) in enumerate(_rows(calamine.load_workbook(io.BytesIO(content)), name)):
            for cell, moments, exact in zip(row, times, serials, strict=True):
                if index in moments and isinstance(cell, int | float):
                    exact[index] = cell
    return serials


def _are_elapsed(moments: Sequence[object]) -> bool:
    """Past 24 hours, a time in the format `hh:mm` is read as a date in the first year."""
    dates = [moment for moment in moments if isinstance(moment, dt.date)]
    timed = any(type(moment) is not dt.date for moment in moments)
    return timed and {date.year for date in dates} in ({1900}, {1904})


def _days(moment: object) -> float:
    if isinstance(moment, dt.timedelta):
        return moment / _DAY
    if isinstance(moment, dt.time):
        return (dt.datetime.combine(dt.date.min, moment) - dt.datetime.min) / _DAY
    assert isinstance(moment, dt.date)
    days = (dt.datetime.fromisoformat(moment.isoformat()) - _EPOCHS[moment.year]) / _DAY
    return days - (moment.year == 1900 and moment.month < 3)


def _to_the_microsecond(moment: dt.date, serial: float | None) -> dt.date:
    if serial is None or serial % 1 == 0:
        return moment
    rounded = dt.datetime.fromisoformat(moment.isoformat())
    lost = serial % 1 - _days(rounded.time())
    return rounded + (lost - round(lost)) * _DAY


def _limit_memory(size: int) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        allowed = resource.getrlimit(resource.RLIMIT_DATA)[1]
        size = size if allowed == resource.RLIM_INFINITY else min(size, allowed)
        # macOS refuses any limit this low. There, as on Windows, the reader runs without one.
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_DATA, (size, size))


def main() -> int:
    _limit_memory(int(sys.argv[1]))
    try:
        wanted = marshal.load(sys.stdin.buffer)
        sys.stdout.buffer.write(marshal.dumps(read(sys.stdin.buffer.read(), wanted)))
    except MemoryError:
        return NO_MEMORY
    except calamine.PasswordError:
        return LOCKED
    except BaseException as error:  # a panic of Rust's is no Exception
        return VAST if "limit exceeded" in str(error) else DAMAGED
    return 0


if __name__ == "__main__":
    sys.exit(main())
