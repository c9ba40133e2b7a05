"""Single rows as the search for a table sees them, and the shape that a run of them has."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from fitwell.tables.cells.kinds import Kind, kind_of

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
        """As it is written, with its quotation marks and spaces, where that is known."""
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
