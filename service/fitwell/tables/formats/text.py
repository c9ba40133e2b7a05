"""Delimited text below the level of a table: its encoding, delimiter, rows and pieces."""

import csv
import io
import re
from collections.abc import Iterator

import numpy as np

from fitwell.runtime.deadline import checkpoint
from fitwell.runtime.memory import reserve
from fitwell.specs.tables import Decimal
from fitwell.tables.cells.grid import question, refusal
from fitwell.tables.cells.values import Kind, kind_of

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# The delimiter is judged from some lines among this many bytes.
SAMPLE_BYTES = 2**17
SAMPLE_LINES = 1_000
DELIMITER_LINES = 12
_JUDGED_LINES = 60
LINE_CHARACTERS = 2_000
PIECE_BYTES = 3 * 2**18
LINE_BYTES = 2**21
# A piece ends outside quotes if it can do so within this many lines.
LINES_IN_A_CELL = 1_000

_BYTES_TO_DECODE = 4
_NOT_TEXT = (
    "The file is not a workbook, Parquet, Arrow, or text in UTF-8, Windows-1252 or UTF-16 with a "
    'byte-order mark. If it is text, name its `encoding`, such as "cp1251" or "shift_jis".'
)
_LETTERS = re.compile(r"[^\W\d]{2,}")
_LINE_END = re.compile(rb"\r\n?|\n")
_DIGIT = re.compile("[0-9]")
_COMMA_NUMBER = re.compile(r"(?:-?[0-9]+(?:,[0-9]+)?)?")
_DECLARED = re.compile(r'"?sep=([,;\t|])"?[,;\t]*')


def as_utf8(content: memoryview, encoding: str | None) -> memoryview:
    """The text in UTF-8, with no byte-order mark. ASCII is that already."""
    if encoding is not None or np.frombuffer(content, np.uint8).max() >= 0x80:
        reserve(_BYTES_TO_DECODE * len(content))
        content = memoryview(_decoded(content, encoding).replace("\ufeff", "").encode())
    if 20 * count(content[:SAMPLE_BYTES], "\0") > len(content[:SAMPLE_BYTES]):
        raise question(_NOT_TEXT, "encoding")
    return content


def _decoded(content: memoryview, encoding: str | None) -> str:
    if encoding is not None:
        try:
            return str(content, encoding)
        except UnicodeError:
            raise question(f"The file is not text in {encoding}.", "encoding") from None
    from charset_normalizer import from_bytes

    found = from_bytes(bytes(content), cp_isolation=ENCODINGS, threshold=10)
    # Bytes that are valid UTF-8 are UTF-8, even where "âˆ’" scores better than "−".
    if (text := min(found, key=lambda match: match.encoding != "utf_8", default=None)) is None:
        raise question(_NOT_TEXT, "encoding")
    return str(text)


def find_delimiter(text: memoryview, decimal: Decimal | None) -> str:
    """The delimiter that leaves the most cells with digits as values.

    Regular rows are not enough: commas cut `1,5;2,5` as evenly as semicolons do.
    """
    sample = bytes(text[:SAMPLE_BYTES]).splitlines()[:SAMPLE_LINES]
    head = [str(line, "utf-8", "ignore") for line in sample] or [""]
    if declared := _DECLARED.fullmatch(head[0]):
        return declared[1]
    numbered = [line[:LINE_CHARACTERS] for line in head if _DIGIT.search(line)]
    # Settings and notes have digits too, but more letters, and seldom come last.
    bare = [line for line in numbered[-_JUDGED_LINES:] if not _LETTERS.search(line)]
    rows = bare if len(bare) > 2 else numbered[-_JUDGED_LINES:]
    lines = rows[len(rows) // 3 :: len(rows) // DELIMITER_LINES + 1]
    joined = "".join(lines)
    marks = [mark for mark in "\t;|, " if mark in joined]
    marks = marks or [mark for mark in "\t;|" if not lines and mark in head[0]][:1] or [","]
    if len(marks) > 1:
        shares = {mark: _share_of_values(lines, mark) for mark in marks}
        spaced = all(kind_of(word) is Kind.VALUE for word in lines[0].split())
        tabs = {line.count("\t") for line in lines}
        spaced &= len(tabs) > 1 or tabs == {0}
        if not spaced and any(shares[mark] for mark in marks if mark != " "):
            shares.pop(" ", None)  # labels have spaces too
        marks = [max(shares, key=shares.__getitem__)]
    if marks == [","] and "," in joined and decimal != "." and _is_one_column(head):
        if decimal is None:
            raise question(
                "The header names one column, and the rows have a comma. Set `decimal` to "
                '"," if it is a decimal mark, or to "." if it separates two columns.',
                "decimal",
            )
        return "\t"
    return marks[0]


def _share_of_values(lines: list[str], delimiter: str) -> float:
    lines = [line.expandtabs(1) for line in lines] if delimiter == " " else lines
    rows = (next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in lines)
    cells = [(cell.strip(), len(row)) for row in rows for cell in row if _DIGIT.search(cell)]
    values = sum(width > 1 and kind_of(cell) is Kind.VALUE for cell, width in cells)
    return values / max(len(cells), 1)


def _is_one_column(head: list[str]) -> bool:
    """Whether the lines could be one name over numbers with decimal commas."""
    if "," in head[0] or kind_of(head[0].strip()) is not Kind.TEXT or not any(head[1:2]):
        return False
    return all(_COMMA_NUMBER.fullmatch(line) for line in head[1:])


def single_spaced(text: memoryview) -> memoryview:
    """Text that is aligned with spaces, with one space between cells and none around a row."""
    reserve(len(text))
    spaced = io.BytesIO()
    for piece in map(bytes, cut(text)):
        checkpoint()
        piece = piece.replace(b"\t", b" ")
        while b"  " in piece:
            piece = piece.replace(b"  ", b" ")
        for end in (b"\n", b"\r"):
            piece = piece.replace(b" " + end, end).replace(end + b" ", end)
        spaced.write(piece.strip(b" "))
    return spaced.getbuffer()


class Records:
    """The rows of a text as lists of cells, read as far as they are asked for."""

    def __init__(self, text: memoryview, delimiter: str) -> None:
        self._text, self._delimiter = text, delimiter
        self._position = 0
        self.start = self.stop = 0
        """Where the last row that was read lies in the text."""

    def __iter__(self) -> Iterator[list[str]]:
        try:
            for row in csv.reader(self._lines(), delimiter=self._delimiter, skipinitialspace=True):
                checkpoint()
                self.start, self.stop = self.stop, self._position
                yield row
        except csv.Error:
            raise refusal(
                f"A cell has more than {csv.field_size_limit():,} characters. "
                "Look for a quotation mark that is not closed."
            ) from None

    def _lines(self) -> Iterator[str]:
        while (start := self._position) < len(self._text):
            self._position = line_end(self._text, start)
            if self._position - start > LINE_BYTES:
                raise refusal(f"A line has more than {LINE_BYTES:,} bytes. Is the file a table?")
            yield str(self._text[start : self._position], "utf-8")


def line_end(text: memoryview, start: int) -> int:
    found = _LINE_END.search(text, start, start + 2 * LINE_BYTES)
    return found.end() if found else len(text)


def count(text: memoryview, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(character)))


def count_lines(piece: memoryview) -> int:
    return max(count(piece, "\n"), count(piece, "\r"), 1)


def cut(text: memoryview) -> list[memoryview]:
    """Pieces of whole rows."""
    pieces, start = [], 0
    while len(text) - start > PIECE_BYTES:
        checkpoint()
        end = further = line_end(text, start + PIECE_BYTES)
        quotes = count(text[start:end], '"')
        for _ in range(LINES_IN_A_CELL):
            if quotes % 2 == 0:
                end = further
                break
            line, further = further, line_end(text, further)
            quotes += count(text[line:further], '"')
        pieces.append(text[start:end])
        start = end
    return [*pieces, text[start:]] if start < len(text) or not pieces else pieces
