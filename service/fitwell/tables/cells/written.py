"""A table of cells as people write them. It asks when a column can be read in two ways.

A reading is a decimal mark or an order of day and month. A column takes the one reading that
fits all its cells. If several do and they disagree, the file's other columns decide, or the spec.

Rows that look like data and are not, such as totals, are refused.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitwell.arrays import Array, Indices
from fitwell.errors import FitwellError, InvalidFile
from fitwell.runtime.budget import checkpoint, reserve
from fitwell.runtime.threads import parallel_map, spans
from fitwell.specs.tables import DateOrder, Decimal, FileOptions
from fitwell.tables.arrow import is_empty, without_words
from fitwell.tables.cells.grid import (
    BLOCK_CELLS,
    LONGEST_VALUE,
    Cells,
    Grid,
    Mask,
    blockwise,
    matches,
    question,
)
from fitwell.tables.cells.values import (
    ALMOST_VALUE,
    CURRENCIES,
    DATE,
    INFINITE,
    ONLY_EMPTY,
    ORDINAL,
    TIME_ALONE,
    VALUE,
    Gaps,
    likely_orders,
    looks_plain,
    proven_mark,
    read_dates,
    read_numbers,
    read_plain,
)
from fitwell.tables.layout.search import Block, rows_read
from fitwell.tables.table import TEXT_REMEDY, ColumnType, Labels, Table, numbers_among, shown

# Cells that show whether a column holds numbers or dates.
SAMPLE_CELLS = 25
_SAMPLE_ROWS = 200

_MARKS: tuple[Decimal, ...] = (".", ",")


@dataclass(slots=True)
class _Readings:
    """The values of a column's text under each reading. NaN marks a cell that does not fit."""

    type: Literal["number", "date"]
    values: dict[str, Array]
    filled: Mask
    plain: bool = False

    def fitting(self) -> list[str]:
        return [key for key, values in self.values.items() if not self.misfits(values).any()]

    def misfits(self, values: Array) -> Mask:
        return self.filled & np.isnan(values)


class WrittenTable(Table):
    def __init__(self, grid: Grid, block: Block, options: FileOptions) -> None:
        width = len(grid.columns)
        super().__init__((block.names + [""] * width)[:width], len(grid.rows))
        self._gaps = Gaps() if options.missing is None else ONLY_EMPTY
        if options.missing:
            grid = replace(grid, columns=[_without(one, options.missing) for one in grid.columns])
        self.grid, self.options, self.rows_read = grid, options, rows_read(block)
        self._block = block
        self._last_value = max(block.shape.valued)
        self._readings: dict[int, _Readings] = {}
        self._censuses: dict[int, tuple[int, int]] = {}
        self._plains: dict[int, _Readings | None] = {}
        self._numbers: dict[int, pa.ChunkedArray] = {}
        if options.skip_rows != []:
            refuse_labelled_totals(grid, [i for i in range(width) if not self._plain(i)])

    def type(self, index: int) -> ColumnType:
        values, words = self._census(index)
        text = self.grid.columns[index].text
        if values:
            return "date" if text and not self._plain(index) and self._dates(text) else "number"
        if not words:
            return "empty"
        distinct = pa.chunked_array([self.labels(index).values])
        return "boolean" if matches(distinct, "true|false").all() else "text"

    def is_mostly_text(self, index: int) -> bool:
        values, words = self._census(index)
        return words > values

    def numbers(self, indices: Sequence[int]) -> list[pa.ChunkedArray]:
        for index in indices:
            if index not in self._numbers:
                self._numbers[index] = self._column(index)
        return [self._numbers[index] for index in indices]

    def cells(self, index: int) -> pa.ChunkedArray:
        numbers, text = self.grid.columns[index]
        reserve(24 * self.n)
        if numbers is not None:
            numbers = pc.if_else(pc.is_nan(numbers), None, pc.add(numbers, 0.0))  # -0 is 0
        if text is None or (numbers is not None and text.null_count == len(text)):
            return numbers
        text = pc.utf8_trim_whitespace(text)
        text = pc.if_else(pc.is_in(text, pa.array(self._gaps.among_labels)), None, text)
        if numbers is not None and numbers.null_count < len(numbers):
            labels = Labels.of(numbers)
            spelt = pa.array([*labels.names, None], pa.string())
            text = pc.coalesce(text, spelt.take(labels.codes % len(spelt)))
        if self._census(index)[0]:  # among values, a dash too marks a missing one
            text = pc.if_else(matches(text, self._gaps.among_values), None, text)
        return text

    def is_index(self, index: int) -> bool:
        """In a file with a header, an index is an unnamed first column of labels or integers."""
        if not super().is_index(index) or not (self.header[index] or index == 0):
            return False
        if self.type(index) != "number" or not any(self.header):
            return any(self.header)
        values = np.asarray(self.numbers([index])[0])
        return bool((values == np.rint(values)).all())

    def require_data(self, indices: Sequence[int], rows: Indices | None) -> None:
        if self.options.skip_rows != []:
            refuse_unlabelled_total(self.grid, self.numbers(indices))
        if self.grid.widths is not None:
            rows = np.arange(self.n) if rows is None else rows
            if len(short := rows[self.grid.widths[rows] <= self._last_value]):
                raise question(
                    f"{self.place(short[0])} has too few cells, so its values may be in the wrong "
                    "columns. Add the missing separators, or list the row in `skip_rows`.",
                    "skip_rows",
                )

    def slots(self) -> Indices:
        """A blank row below the header may have lost every value, unless all are spaced alike."""
        block, rows = self._block, self.grid.rows
        above = block.first - block.blank_above - 1
        if len(set(np.diff(rows, prepend=above)[block.header is None :].tolist())) < 2:
            return np.arange(self.n)
        left_out = sorted(
            n for n in {*block.comments, *(self.options.skip_rows or ())} if n > above
        )
        slots: Indices = rows - above - 1 - np.searchsorted(left_out, rows)
        return slots

    def place(self, row: int) -> str:
        return f"Row {self.grid.rows[row]}"

    def _census(self, index: int) -> tuple[int, int]:
        """How many of a column's cells are meant as values, and how many are other text."""
        cells = self.grid.columns[index]
        numbers = cells.numbers
        typed = 0 if numbers is None or is_empty(numbers) else len(numbers) - numbers.null_count
        if cells.text is None or cells.text.null_count == len(cells.text):
            return typed, 0
        if plain := self._plain(index):
            return typed + int(np.count_nonzero(plain.filled)), 0
        if index not in self._censuses:
            self._censuses[index] = _count_values(cells.text, self._gaps)
        values, words = self._censuses[index]
        return typed + values, words

    def _column(self, index: int) -> pa.ChunkedArray:
        checkpoint()
        cells = self.grid.columns[index]
        if cells.text is None or cells.text.null_count == len(cells.text):
            return cells.numbers or pa.chunked_array([pa.nulls(self.n, pa.float64())])
        reserve(24 * self.n)
        readings = self._read(index)
        values = self._settle(index, readings)
        if not readings.plain:
            self._require_one_scale(index, readings)
        if cells.numbers is not None:
            typed = np.asarray(cells.numbers)
            numbers = ~np.isnan(typed)
            if readings.type == "date" and numbers.any():
                if numbers.sum() < readings.filled.sum():
                    raise self._misfit(index, int(numbers.argmax()), "date")
                raise self._misfit(index, int(readings.filled.argmax()), "number")
            if numbers.any() and (truth := matches(cells.text, "true|false")).any():
                raise self._misfit(index, int(truth.argmax()), "number")
            values = np.where(np.isnan(typed), values, typed)
        if marks := numbers_among(self.options.missing or ()):  # `-999,0` is `-999` too
            values = np.where(np.isin(values, marks), np.nan, values)
        return pa.chunked_array([values])

    def _place(self, index: int, row: int) -> str:
        return f"{self.place(row)}, column {shown(self.names[index])}"

    def _plain(self, index: int) -> _Readings | None:
        """The common case: numbers as programs write them, with no doubt about their mark."""
        if index not in self._plains:
            text = self.grid.columns[index].text
            self._plains[index] = None if text is None else self._read_plain(text)
        return self._plains[index]

    def _read(self, index: int) -> _Readings:
        if index not in self._readings:
            text = self.grid.columns[index].text
            self._readings[index] = self._plain(index) or self._read_written(text)
        return self._readings[index]

    def _read_plain(self, text: pa.ChunkedArray) -> _Readings | None:
        cells = [(cell or "").strip() for cell in text[:SAMPLE_CELLS].to_pylist()]
        if not any(cells) or not looks_plain(cells):
            return None
        mark = self.options.decimal or proven_mark(cells)
        if mark is None and blockwise(partial(pc.match_substring, pattern="."), text).any():
            return None
        try:
            values = blockwise(
                partial(read_plain, mark=mark or ".", gaps=self._gaps.among_plain_numbers), text
            )
        except pa.ArrowInvalid:
            return None
        marks = (mark,) if mark else _MARKS
        return _Readings("number", dict.fromkeys(marks, values), ~np.isnan(values), plain=True)

    def _read_written(self, text: pa.ChunkedArray) -> _Readings:
        filled = ~matches(text, self._gaps.among_values)
        if dates := self._dates(text):
            likely = max(map(likely_orders, dates), key=len)
            orders = (self.options.date_order,) if self.options.date_order else likely
            keys: Sequence[DateOrder | None] = orders or (None,)
            read = {key: blockwise(partial(read_dates, order=key), text) for key in keys}
            return _Readings("date", {key or "": values for key, values in read.items()}, filled)
        if self._sample(text)[:1] in (["true"], ["false"]):
            truth = np.where(matches(text, "false"), 0.0, np.nan)
            truth[matches(text, "true")] = 1.0
            return _Readings("number", dict.fromkeys(_MARKS, truth), filled)
        marks = (self.options.decimal,) if self.options.decimal else _MARKS
        numbers = {key: blockwise(partial(read_numbers, mark=key), text) for key in marks}
        return _Readings("number", dict(numbers.items()), filled)

    def _settle(self, index: int, readings: _Readings) -> Array:
        fitting = readings.fitting()
        if not fitting:
            raise self._unreadable(index, readings)
        values = readings.values[fitting[0]]
        differs = np.zeros(len(values), bool)
        for other in fitting[1:]:
            differs |= readings.filled & (readings.values[other] != values)
        if differs.any():
            values = readings.values[self._decide(index, readings, int(differs.argmax()))]
        return values

    def _require_one_scale(self, index: int, readings: _Readings) -> None:
        """Refuse 12 beside 12%, $5 beside €5, and a date beside a time with no date."""
        text = self.grid.columns[index].text
        if readings.type == "date":
            what, kinds = "a date and a time alone", [matches(text, TIME_ALONE)]
            kinds.append(readings.filled & ~kinds[0])
        elif matches(text, f".*[%{CURRENCIES}].*").any():
            what = "different units"
            kinds = [matches(text, f".*[{sign}].*") for sign in "%" + CURRENCIES]
            if kinds[0].any() and self.grid.columns[index].numbers is None:
                kinds.append(readings.filled & ~np.logical_or.reduce(kinds))
        else:
            return
        if len(rows := sorted(int(kind.argmax()) for kind in kinds if kind.any())) > 1:
            raise self.bad_cell(
                rows[1],
                index,
                f"this cell and that of row "
                f"{self.grid.rows[rows[0]]} have {what}. Write the whole column in one way.",
            )

    def _decide(self, index: int, readings: _Readings, row: int) -> str:
        """The reading that the rest of the file shows, where a column fits several."""
        proven = set(self._proven(readings.type)) & set(readings.fitting())
        if len(proven) == 1:
            return proven.pop()
        if readings.type == "date":
            choices = " or ".join(f'"{order}"' for order in readings.fitting())
            raise question(
                f"{self._place(index, row)}: the day, month and year of the date can be read in "
                f"more than one order. Set `date_order` to {choices}.",
                "date_order",
            )
        if not proven and self._points_are_decimal(index, readings):
            return "."
        raise question(
            f"{self._place(index, row)}: the mark before the last three digits could be a decimal "
            'mark or separate thousands. Set `decimal` to "." or "," for the file\'s decimal mark.',
            "decimal",
        )

    def _proven(self, type: str) -> Iterable[str]:
        """The readings that are the only one to fit some column."""
        for index, cells in enumerate(self.grid.columns):
            if cells.text is None:
                if type == "number" and self.grid.decimal:
                    yield self.grid.decimal
            elif self._census(index)[1] == 0:
                readings = self._read(index)
                if readings.type == type and len(fitting := readings.fitting()) == 1:
                    yield fitting[0]

    def _points_are_decimal(self, index: int, readings: _Readings) -> bool:
        """Whether to take 1.234 at face value: where nothing hints at a decimal-comma locale."""
        text = self.grid.columns[index].text
        if self.grid.delimiter == ";" or matches(text, ".*,.*").any():
            return False
        return self.grid.delimiter == "," or bool(matches(text, r".*\..*")[readings.filled].all())

    def _unreadable(self, index: int, readings: _Readings) -> FitwellError:
        misfits = {key: readings.misfits(values) for key, values in readings.values.items()}
        nowhere = np.logical_and.reduce(list(misfits.values()))
        if nowhere.any():
            return self._misfit(index, int(nowhere.argmax()), readings.type)
        one, other = sorted(int(mask.argmax()) for mask in misfits.values())[-2:]
        what = "order of day and month" if readings.type == "date" else "decimal mark"
        return self.bad_cell(
            other,
            index,
            f"the {what} is not that of row {self.grid.rows[one]}. "
            "Write the whole column in one way.",
        )

    def _misfit(self, index: int, row: int, type: str) -> FitwellError:
        text: pa.ChunkedArray = self.grid.columns[index].text
        if re.fullmatch(INFINITE, (text[row].as_py() or "").strip(), re.IGNORECASE):
            return self.bad_cell(row, index, "the value is infinite.")
        option = "date_order" if type == "date" else "decimal"
        setting = getattr(self.options, option)
        under = f' under `{option}` "{setting}"' if setting else ""
        header = " If it names the columns, set `header_row` to it." if row == 0 else ""
        if row == 0 or self.is_mostly_text(index):
            header += f" {TEXT_REMEDY}"
        return self.bad_cell(
            row,
            index,
            f"the cell is not a {type}{under}. Correct it, list the row "
            f"in `skip_rows`, or choose other columns with `columns`.{header}",
        )

    def _sample(self, text: pa.ChunkedArray) -> list[str]:
        """The first cells that are not missing, in lower case."""
        head, missing = text[:_SAMPLE_ROWS], self._gaps.among_values
        filled = np.flatnonzero(~matches(head, missing))
        if len(filled) < SAMPLE_CELLS and len(head) < len(text):
            filled = np.flatnonzero(~matches(text, missing))
        return [cell.strip().lower() for cell in text.take(filled[:SAMPLE_CELLS]).to_pylist()]

    def _dates(self, text: pa.ChunkedArray) -> list[str]:
        """The first dates of a column that starts with mostly dates."""
        sample = self._sample(text)
        dates = [cell for cell in sample if len(cell) <= LONGEST_VALUE and re.fullmatch(DATE, cell)]
        return dates if 2 * len(dates) > len(sample) else []


def _without(cells: Cells, words: Sequence[str]) -> Cells:
    """A column with those cells emptied that are one of the request's words for a missing value."""
    numbers, text = (None if part is None else without_words(part, words) for part in cells)
    return Cells(numbers, text)


def _count_values(text: pa.ChunkedArray, gaps: Gaps) -> tuple[int, int]:
    distinct = pc.value_counts(text)
    cells, counts = pa.chunked_array([distinct.field(0)]), np.asarray(distinct.field(1))

    def count(pattern: str) -> int:
        return int(counts[matches(cells, pattern)].sum())

    filled = len(text) - count(gaps.among_values)
    if not count(".*(?:[0-9０-９∞]|inf).*"):
        return 0, filled
    values = count(VALUE)
    almost = 0 if values == filled else count(ALMOST_VALUE) - count(ORDINAL)
    # A few labels, such as 2b, look like a number with a unit.
    values = min(filled, values + almost * (2 * almost > filled))
    return values, filled - values


# Statistics are sought in this many rows at the end.
STATISTIC_ROWS = 6
# A last row that is the sum of fewer rows than this is too often a coincidence: 0, 1, 2, 3.
FEWEST_SUMMED = 4
# A total is rounded as the cells are, so it is within this share of their sum.
TOTAL_TOLERANCE = 1e-4

_TOTAL = (
    r"(?:grand ?|sub-? ?)?(?:totals?|sum|summe|gesamt|somme|suma|totale|totaal|合計|合计|итого)"
    r"(?: ?[:=]| \(.*\))?|[σ∑]:"
)
_STATISTIC = (
    r"(?:mean|average|avg|median|std\.? ?(?:dev)?|stdev|standard deviation|variance"
    r"|mittelwert|moyenne|promedio)\.? ?[:=]?"
)


def refuse_labelled_totals(grid: Grid, labels: Sequence[int]) -> None:
    """Refuse a row that calls itself a total, or a statistic at the end, in these columns."""
    for index in labels:
        if (text := grid.columns[index].text) is None:
            continue
        total = matches(text, _TOTAL)
        if total.any() and 2 * np.count_nonzero(total) < len(total):
            raise _not_data(int(grid.rows[total.argmax()]), "is labelled as a total")
        tail = max(len(text) - STATISTIC_ROWS, 0)
        for row in tail + np.flatnonzero(matches(text[tail:], _STATISTIC)):
            label = re.escape(text[row].as_py().strip())
            if np.count_nonzero(matches(text, label)) == 1:  # or else it is a category
                raise _not_data(int(grid.rows[row]), "is labelled as a statistic of the others")


def refuse_unlabelled_total(grid: Grid, columns: Sequence[pa.ChunkedArray]) -> None:
    """Refuse a last row in which each value is the sum of those above it."""
    if len(grid.rows) <= FEWEST_SUMMED:
        return
    sums = 0
    for column in columns:
        last = column[-1].as_py()
        if last is None or np.isnan(last):
            continue
        if not _is_sum(last, column[:-1]):
            return
        sums += 1
    if sums:
        raise _not_data(int(grid.rows[-1]), "holds the sums of the rows above it")


def _is_sum(total: float, values: pa.ChunkedArray) -> bool:
    def sums(span: slice) -> tuple[float, int]:
        block = np.asarray(values[span])
        with np.errstate(all="ignore"):
            block = block[~np.isnan(block)]
            return float(block.sum()), int(np.count_nonzero(block))

    added, terms = map(sum, zip(*parallel_map(sums, spans(len(values), BLOCK_CELLS)), strict=True))
    close = abs(added - total) <= TOTAL_TOLERANCE * abs(total)
    return bool(close and np.isfinite(total) and terms >= FEWEST_SUMMED)


def _not_data(row: int, reason: str) -> InvalidFile:
    return question(
        f"Row {row} {reason}. Remove it or list it in `skip_rows`. If every row is data, set "
        "`skip_rows` to [].",
        "skip_rows",
    )
