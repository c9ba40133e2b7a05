"""Single rows as the search for a table sees them, the shape of a run of them, and its header."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from fitwell.tables.cells.grid import LONGEST_VALUE, question
from fitwell.tables.cells.values import Kind, kind_of

_COMMENT_MARK = re.compile(r"[#%/!;*]+|#L")


class Line:
    """A row that is not blank. Its cells are values, words, or empty."""

    def __init__(
        self, number: int, cells: Sequence[str], apart: bool, delimiter: str | None, text: str = ""
    ) -> None:
        self.number = number
        self.apart = apart
        """Whether the row above is blank."""
        self.delimiter = delimiter
        self.text = text
        """The row as it is written, with its quotation marks and spaces, where that is known."""
        self.cells = [cell.strip() for cell in cells]
        self.filled = [index for index, cell in enumerate(self.cells) if cell]
        kinds = [(index, kind_of(self.cells[index])) for index in self.filled]
        self.values = frozenset(index for index, kind in kinds if kind is Kind.VALUE)
        self.words = frozenset(index for index, kind in kinds if kind is Kind.TEXT)

    def without(self, missing: Collection[str]) -> Self:
        """This line, in which the request's words for a missing value count as empty cells."""
        if missing:
            self.words = frozenset(at for at in self.words if self.cells[at] not in missing)
        return self

    @property
    def opening(self) -> str:
        return self.cells[self.filled[0]]

    @property
    def labelled(self) -> bool:
        return self.filled[0] in self.words

    @property
    def is_comment(self) -> bool:
        """`#3` may be a label, and `#####` is what a spreadsheet shows for a value."""
        if not (self.labelled and self.opening.startswith("#")):
            return False
        others = any(self.cells[index].startswith("#") for index in self.filled[1:])
        return self.opening.split()[0] == "#" or not (self.values or others)

    @property
    def label_cells(self) -> int:
        """How many cells open it as `Data:`, `p1 =` or `#` do."""
        for index, cell in enumerate(self.cells[:3]):
            if index in self.values:
                break
            if cell.endswith((":", "=")) or (index == 0 and _COMMENT_MARK.fullmatch(cell)):
                return index + 1
        return 0


@dataclass(frozen=True, slots=True)
class Shape:
    """What most rows of a run have in common."""

    width: int
    valued: frozenset[int]
    """The columns that hold values."""
    worded: frozenset[int]
    """The columns that hold words."""

    @classmethod
    def of(cls, lines: Sequence[Line]) -> "Shape":
        """A line stands also for the rows below it that were not looked at."""
        alike = Counter[tuple[int, frozenset[int], frozenset[int]]]()
        for line, below in zip(lines, [*lines[1:], None], strict=True):
            weight = 1 if below is None or below.apart else below.number - line.number
            alike[len(line.cells), line.values, line.words] += weight
        widths, values, words = Counter[int](), Counter[int](), Counter[int]()
        for (width, valued, worded), weight in alike.items():
            widths[width] += weight
            values.update(dict.fromkeys(valued, weight))
            words.update(dict.fromkeys(worded, weight))
        width = max(widths, key=lambda width: (widths[width], width))
        inside = [index for index in values if index < width]
        valued = frozenset([i for i in inside if values[i] >= words[i]] or inside)
        return cls(width, valued, frozenset(index for index in words if index < width) - valued)

    @property
    def labelled(self) -> bool:
        return min(self.valued | self.worded) in self.worded

    def continues(self, other: "Shape") -> bool:
        """Whether the two could be one table, give or take missing and faulty cells."""
        spanned = max(self.valued | other.valued) < min(self.width, other.width)
        return spanned and self.labelled == other.labelled and bool(self.valued & other.valued)

    def spans(self, line: Line) -> bool:
        return len(line.cells) > max(self.valued) and line.filled[-1] < self.width

    def is_note(self, line: Line) -> bool:
        """Whether a line with values, at the edge of a run, is no attempt at one of its rows."""
        if not (line.labelled and line.words & self.valued):
            return False
        if self.labelled and len(line.values) >= len(self.valued) and not line.label_cells:
            return False  # its label may hold the separator
        return bool(line.label_cells) or line.opening[0] in "#%" or not self.spans(line)

    def is_row(self, line: Line) -> bool:
        """Whether a line without values is a row that lost them: `NA,NA`, or `S2,BLQ,BLQ`."""
        lost = not line.words or bool(line.words & self.worded) or self.is_filler(line)
        return lost and self.spans(line) and not line.is_comment

    def is_filler(self, line: Line) -> bool:
        """Whether one word stands in several columns of values."""
        words = [line.cells[index] for index in line.words & self.valued]
        return len(set(words)) == 1 < len(words)


YEARS = range(1900, 2101)

_WHOLE = re.compile(r"[0-9]{1,9}")
_UNIT = re.compile(
    r"[(\[].*[)\]]|(?![Nn]/[Aa]$|#)[^\s(\[]{0,4}[/%°^²³][^\s(\[]{0,4}"
    r"|units?|counts|cps|a\.?u\.?|pp[mb]|min|hr?|sec|days?|[Dd]eg ?[CFK]?|rpm"
    r"|[pnuµμmckMG]?(?:[mgsVAWNJKMLlΩ]|Pa|Hz|mol|bar|eV|[Oo]hm)|USD|EUR|[$€£]"
)
_REMARKS = re.compile(r"comments?|notes?|remarks?", re.IGNORECASE)
_MARKER = re.compile(r"\W*(?:begin|start|end)\b", re.IGNORECASE)
_WIDE_GAP = re.compile(r"\s{2,}|\t")
# Words, each with the units in brackets that follow it.
_NAME_WITH_UNIT = re.compile(r"\S+(?: [(\[][^)\]]*[)\]])?")


def names_on(line: Line, shape: Shape) -> list[str] | None:
    """A line's cells as the names of the columns. None if spaces leave open which names which."""
    cells, label = line.cells, line.label_cells
    if line.delimiter != "," and line.text.count('"') == 2 * len(cells) == 2 * shape.width - 2:
        return ["", *cells]  # R quotes every name, and gives its row labels none
    if line.delimiter != " ":
        aligned = label and len(cells) - label == shape.width
        return cells[label:] if aligned else [cells[0].removeprefix("# "), *cells[1:]]
    words = cells[label:]
    with_units = _NAME_WITH_UNIT.findall(" ".join(words))
    phrases = _WIDE_GAP.split(line.text.strip().split(None, label)[-1]) if line.text.strip() else []
    remarks = len(words) == shape.width + 1 and _REMARKS.fullmatch(words[-1])
    for names in (words, with_units, phrases):
        if len(names) == shape.width or remarks:
            return [names[0].lstrip("#") or names[0], *names[1:]]
    return None


def named_columns(line: Line, shape: Shape) -> int:
    """How many different names a line gives to the columns of values: 0 if it is no header."""
    names = names_on(line, shape)
    if names is None or not any(names):
        return 0
    header = Line(line.number, names, line.apart, None)
    title = (
        header.filled == [min(shape.valued | shape.worded)] != sorted(shape.valued | shape.worded)
    )
    if title or header.values & shape.valued or (line.is_comment and len(names) != shape.width):
        return 0
    return len({header.cells[index] for index in header.words & shape.valued})


def find_header(above: Sequence[Line], shape: Shape) -> Line | None:
    """The nearest line that fits, unless one just above it names more, or it is units."""
    header, most = None, 0
    for line in reversed(above):
        named = 0 if _is_rule(line) else named_columns(line, shape)
        if named and (header is None or named > most or _yields(header, line, shape)):
            header, most = line, named
        elif named:
            break
        if header is not None and line.apart and not shape.is_filler(header):
            break
    return header


def _yields(lower: Line, upper: Line, shape: Shape) -> bool:
    """Whether a line is units or a marker under the names, rather than names under a title."""
    if _MARKER.match(lower.opening):
        return True
    units = [bool(_UNIT.fullmatch(lower.cells[index][:LONGEST_VALUE])) for index in lower.words]
    return all(units) or (any(units) and upper.filled[-1] == lower.filled[-1])


def is_units(line: Line, shape: Shape) -> bool:
    """Whether a line holds no value, and mostly units or a rule such as `-----`."""
    cells = [line.cells[index] for index in shape.valued.intersection(line.filled)]
    units = sum(bool(_UNIT.fullmatch(cell)) for cell in cells if len(cell) <= LONGEST_VALUE)
    return not line.values and (_is_rule(line) or (units > 0 and 2 * units >= len(cells)))


def _is_rule(line: Line) -> bool:
    return not "".join(line.cells).strip("-=:+*_#")


def require_names(header: Line, shape: Shape) -> None:
    """Refuse a header whose names may stand over the wrong columns."""
    names = names_on(header, shape)
    if names is None:
        raise question(
            f"Row {header.number} does not have one name for each of the {shape.width} columns. "
            "Put quotation marks around a name that holds a space, or set `header_row` to 0 and "
            "call the columns `column1`, `column2`, ….",
            "header_row",
        )


def refuse_split_name(header: Line, shape: Shape) -> None:
    """Spare names belong to empty columns, unless a space shows that a comma cut one in two."""
    spaced = {cell.startswith(" ") for cell in header.text.split(",")[1:] if cell.strip()}
    spare = header.filled[-1] - header.label_cells >= shape.width
    if spare and header.delimiter == "," and len(spaced) > 1:
        raise question(
            f"The header has {len(header.cells)} names, and the rows below it have {shape.width} "
            "cells. Put quotation marks around a name that holds the separator. If the names are "
            "right, set `header_row` to their row.",
            "header_row",
        )


def refuse_numbered_header(lines: Sequence[Line]) -> None:
    """Refuse a first row such as `0,1,2` or `2019,2020` that is unlike the rows below it."""
    top = lines[0]
    labels = [top.cells[index] for index in sorted(top.values)]
    if len(labels) < 2 or not all(map(_WHOLE.fullmatch, labels)):
        return
    below = [line.cells[index] for line in lines[1:] for index in top.values & line.values]
    whole = [int(cell) for cell in below if _WHOLE.fullmatch(cell)]
    numbers = list(map(int, labels))
    counting = numbers[0] <= 1 and all(b == a + 1 for a, b in pairwise(numbers)) and not whole
    years = all(n in YEARS for n in numbers) and not any(n in YEARS for n in whole)
    if below and (counting or years):
        raise question(
            f"Row {top.number} could be data, or a header of numbers. Set `header_row` to "
            f"{top.number} if it names the columns, or to 0 if it is data.",
            "header_row",
        )
