"""Reads CSV, TSV and their relatives: the encoding, the delimiter, and then the rows.

Arrow reads the rows, in pieces and in parallel. A piece whose rows differ in length goes to the
`csv` module, which shows each row as it is.
"""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fitwell.arrays import Indices
from fitwell.limits import Limits
from fitwell.runtime.budget import checkpoint, reserve
from fitwell.runtime.threads import parallel_map
from fitwell.specs.tables import Decimal, FileOptions
from fitwell.tables.cells.grid import Cells, Grid, matches, question, refusal
from fitwell.tables.cells.values import Kind, kind_of, looks_plain, proven_mark
from fitwell.tables.cells.written import WrittenTable
from fitwell.tables.layout.lines import Line
from fitwell.tables.layout.search import HEAD_ROWS, Block, find_table
from fitwell.tables.table import folded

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


# The memory of a cell that a blank or short row leaves out, and that so takes no byte in the file.
PADDING_BYTES = 64

_OVERFLOW = "overflow"


def read_delimited(content: memoryview, options: FileOptions, limits: Limits) -> WrittenTable:
    found = find_table(_TextSheet(as_utf8(content, options.encoding), options, limits), options)
    if found is None:
        raise refusal(
            "The file has no rows of numbers. If its cells are not separated by commas, "
            "semicolons or tabs, set `delimiter`."
        )
    block, grid = found
    _refuse_long_rows(grid, block)
    return WrittenTable(grid, block, options)


def _refuse_long_rows(grid: Grid, block: Block) -> None:
    if grid.widths is None or grid.overflow is None:
        return
    width = len(grid.columns)
    long = ~matches(grid.overflow, "")
    # An empty last cell may have been pushed out by a separator too many.
    if not all(len(row) >= width and row[width - 1] for row in block.sample):
        long |= grid.widths > width
    for row in np.flatnonzero(long)[:1]:
        raise question(
            f"Row {grid.rows[row]} has {grid.widths[row]} cells, and the table has {width} "
            "columns. Put quotation marks around a cell that holds the separator, as a decimal "
            "comma does, or list the row in `skip_rows`. If the table is misread, set "
            "`delimiter` or `header_row`.",
            "skip_rows",
        )


class _TextSheet:
    def __init__(self, text: memoryview, options: FileOptions, limits: Limits) -> None:
        self.options, self.limits = options, limits
        self.delimiter = options.delimiter or find_delimiter(text, options.decimal)
        self.aligned = bytes(text[:SAMPLE_BYTES]).splitlines() if self.delimiter == " " else None
        self.text = single_spaced(text) if self.delimiter == " " else text

    def lines(self) -> Iterator[Line]:
        records, blank = Records(self.text, self.delimiter), 0
        for number, cells in enumerate(records, 1):
            self.limits.require("max_terms", len(cells), "columns", "/data")
            if filled := bool("".join(cells).replace("\x1a", "").strip()):  # DOS's end of file
                text = self.text[records.start : records.stop]
                written = b"".join(self.aligned[number - 1 : number]) if self.aligned else text
                yield Line(
                    number, cells, blank > 0, self.delimiter, str(written, "utf-8", "ignore")
                )
            if (blank := 0 if filled else blank + 1) > HEAD_ROWS and not self.options.header_row:
                return

    def grid(self, block: Block) -> Grid:
        above = Records(self.text, self.delimiter)
        for _ in islice(above, block.first - 1):
            pass
        body = self.text[above.stop :]
        reader = _Reader(self.delimiter, block, self.options)
        return reader.join(self._parts(body, reader)).without_blank_rows()

    def _parts(self, body: memoryview, reader: "_Reader") -> list["_Part"]:
        width, limits = len(reader.keys), self.limits
        pieces = cut(body)
        cells = width * sum(parallel_map(count_lines, pieces))
        limits.require("max_cells", cells, "cells", "/data")
        padding = PADDING_BYTES * (cells - len(body))
        limits.require("max_expanded_bytes", padding, "bytes once short rows are filled", "/data")
        reserve(8 * cells)
        if parts := reader.read_as_numbers(pieces):
            return parts
        reserve(2 * len(body))
        return parallel_map(reader.read_as_text, pieces)


class _Part(NamedTuple):
    """The rows of one piece."""

    table: pa.Table
    unclosed: list[int]
    widths: Indices | None = None


class _Reader:
    def __init__(self, delimiter: str, block: Block, options: FileOptions) -> None:
        self.delimiter, self.block, self.options = delimiter, block, options
        self.keys = list(map(str, range(block.width)))
        self.usual = min(block.shape.width, block.width)
        """The cells of most rows. The header may name more."""
        columns = list(zip_longest(*block.sample, fillvalue=""))[: self.usual]
        plain = {i for i in block.shape.valued if i < len(columns) and looks_plain(columns[i])}
        self.proven_mark = proven_mark(cell for i in sorted(plain) for cell in columns[i])
        self.mark = options.decimal or self.proven_mark
        if not self.mark and delimiter == "," and "," not in "".join(map("".join, columns)):
            self.mark = "."
        # Labels keep their spelling: 007 is not 7, and float64 would merge long identifiers.
        if labels := set(map(folded, options.names("group", "cluster"))):
            plain -= {index for index, name in enumerate(block.names) if folded(name) in labels}
        self.types = [pa.float64() if i in plain else pa.string() for i in range(self.usual)]

    def read_as_numbers(self, pieces: list[memoryview]) -> list[_Part] | None:
        """Convert while reading the columns that start with plain numbers, if they stay so."""
        if (mark := self.mark) is None:
            return None
        try:
            return parallel_map(lambda piece: self._read(piece, self.types, mark), pieces)
        except pa.ArrowInvalid:
            return None

    def read_as_text(self, piece: memoryview) -> _Part:
        try:
            return self._read(piece, [pa.string()] * self.usual, ".")
        except pa.ArrowInvalid:
            return self._read_uneven(piece)

    def join(self, parts: list[_Part]) -> Grid:
        first = self.block.first
        for part in parts:
            if part.unclosed:
                raise refusal(
                    f"Row {first + min(part.unclosed)} has a quotation mark that is not closed, "
                    "so one cell takes in the rows below it."
                )
            first += len(part.table)
        table = pa.concat_tables([part.table for part in parts], promote_options="default")
        absent = pa.chunked_array([pa.nulls(len(table) * (self.usual < len(self.keys)), "string")])
        found = dict(zip(table.column_names, table.columns, strict=True))
        columns = [found.get(key, absent) for key in self.keys]
        widths = overflow = None
        if _OVERFLOW in found:
            even = np.full(max(len(part.table) for part in parts), self.usual)
            each = [
                even[: len(part.table)] if part.widths is None else part.widths for part in parts
            ]
            widths, overflow = np.concatenate(each), found[_OVERFLOW].fill_null("")
        return Grid(
            [Cells(text=c) if c.type == pa.string() else Cells(numbers=c) for c in columns],
            np.arange(self.block.first, first),
            self.delimiter,
            self.proven_mark,
            widths,
            overflow,
        )

    def _read(self, piece: memoryview, types: list[pa.DataType], mark: Decimal) -> _Part:
        keys = self.keys[: len(types)]
        table = pyarrow.csv.read_csv(
            pa.py_buffer(piece),
            pyarrow.csv.ReadOptions(
                column_names=keys, use_threads=False, block_size=min(len(piece) + 1, 2**30)
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict(zip(keys, types, strict=True)),
                null_values=[""],
                decimal_point=mark,
                check_utf8=False,
            ),
        )
        return _Part(table, self._unclosed(table, piece))

    def _read_uneven(self, piece: memoryview) -> _Part:
        # The garbage collector would visit lists again and again.
        rows = list(map(tuple, Records(piece, self.delimiter)))
        width, columns = len(self.keys), []
        for column in range(width):
            checkpoint()
            cells = [row[column] if column < len(row) else "" for row in rows]
            columns.append(pa.array(cells, pa.string()))
        rest = ["\0".join(row[width:]) if "".join(row[width:]).strip() else "" for row in rows]
        table = pa.table([*columns, pa.array(rest, pa.string())], names=[*self.keys, _OVERFLOW])
        return _Part(table, self._unclosed(table, piece), np.array(list(map(len, rows)), np.int64))

    def _unclosed(self, table: pa.Table, piece: memoryview) -> list[int]:
        """Rows with a cell that holds a line end, and a number between separators."""
        texts = [column for column in table.columns if column.type == pa.string()]
        if not texts or not count(piece, '"'):
            return []
        mark, number = re.escape(self.delimiter), " *[-+]?[0-9][-0-9.,eE]* *"
        row_inside = (
            rf"[\r\n]{number}{mark}|{mark}{number}({mark}[^\r\n]*)?[\r\n]"
            rf"|[\r\n].*{mark}{number}({mark}|$)"
        )
        found = [pc.index(pc.match_substring_regex(cells, row_inside), True) for cells in texts]
        return [index.as_py() for index in found if index.as_py() >= 0]
