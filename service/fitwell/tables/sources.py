"""Opens any source of a table, and returns a whole one as `/v1/table` does.

A file's format is recognised by its content.
"""

import gzip
import io
import os
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from fitwell.errors import FitwellError, InvalidFile, InvalidRequest
from fitwell.frames import columns_of
from fitwell.limits import Limits
from fitwell.runtime.budget import checkpoint, reserve
from fitwell.specs.tables import (
    FileOptions,
    NumberColumn,
    ReadOptions,
    TableContents,
    TextColumn,
    UnreadableColumn,
)
from fitwell.tables.arrow import FrameTable
from fitwell.tables.cells.grid import refusal
from fitwell.tables.table import Table

_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1"
_ARROW = (b"ARROW1\0\0", b"\xff\xff\xff\xff")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OTHER_FORMATS = {
    _GZIP: "compressed with gzip twice",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"\xfd7zXZ": "compressed with xz",
    b"%PDF-": "a PDF document",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"\x93NUMPY": "a NumPy array",
    b"<?xml": "XML",
    b"<html": "HTML",
    b"<!DOCTYPE": "HTML",
    b'{"': "JSON",
    b"[{": "JSON",
    b"[[": "JSON",
}
_GZIP_STEP_BYTES = 2**20
_ALL_OPTIONS = tuple(ReadOptions.model_fields)


def open_table(source: Any, options: FileOptions, limits: Limits) -> Table:
    """`source` is a file's bytes or path, a mapping of columns, or a data frame."""
    if isinstance(source, os.PathLike):
        try:
            source = Path(source).read_bytes()
        except OSError as error:
            raise refusal(f"The file {source} cannot be read: {error.strerror}.") from None
    if isinstance(source, bytes | bytearray | memoryview):
        table = _open_file(memoryview(source), options, limits)
    else:
        _refuse_options(options, _ALL_OPTIONS, "columns in `data`")
        table = FrameTable(columns_of(source), InvalidRequest)
    table.missing = options.missing
    if table.n == 0:
        raise table.refusal("The table has no rows of data.")
    return table


def _open_file(content: memoryview, options: FileOptions, limits: Limits) -> Table:
    """Each reader is imported when it is needed, so that a command starts quickly."""
    if content[:2] == _GZIP:
        content = _gunzipped(content, limits)
    if len(content) == 0:
        raise refusal("The file is empty.")
    start = bytes(content[:16])
    for magic, description in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise refusal(f"The file is {description}. Send CSV, a workbook, Parquet or Arrow.")
    # A CSV header may start with PAR1 too, but not go on as a page's header does.
    if start.startswith(_PARQUET) and (content[-4:] == _PARQUET or start[4:5] == b"\x15"):
        from fitwell.tables.formats.parquet import ParquetTable

        _refuse_options(options, _ALL_OPTIONS, "a Parquet file")
        return ParquetTable(content, limits)
    if start.startswith(_ARROW):
        from fitwell.tables.formats.ipc import read_ipc

        _refuse_options(options, _ALL_OPTIONS, "an Arrow file")
        return read_ipc(content, limits)
    if start.startswith(_WORKBOOKS):
        from fitwell.tables.formats.workbook import read_workbook

        _refuse_options(options, ("delimiter", "encoding"), "a workbook")
        return read_workbook(content, options, limits)
    from fitwell.tables.formats.delimited import read_delimited

    _refuse_options(options, ("sheet",), "a text file")
    return read_delimited(content, options, limits)


def _refuse_options(options: FileOptions, unused: Collection[str], source: str) -> None:
    for name in unused:
        if getattr(options, name) is not None:
            raise InvalidRequest(f"`{name}` has no meaning for {source}. Remove it.", f"/{name}")


def _gunzipped(content: memoryview, limits: Limits) -> memoryview:
    text = bytearray()
    try:
        with gzip.open(io.BytesIO(content)) as file:
            while step := file.read(_GZIP_STEP_BYTES):
                checkpoint()
                size = len(text) + len(step)
                limits.require("max_expanded_bytes", size, "bytes or more once unpacked", "/data")
                reserve(len(step))
                text += step
    except (OSError, EOFError, zlib.error):
        raise refusal("The file cannot be read as gzip. It may be cut short or damaged.") from None
    return memoryview(text)


def contents(table: Table, with_text: bool, limits: Limits) -> TableContents:
    """A faulty cell costs only its column, but a question about the file is still asked."""
    types = [table.type(index) for index in range(len(table.names))]
    numeric = [index for index, found in enumerate(types) if found in ("number", "date")]
    texts = [index for index, found in enumerate(types) if found in ("text", "boolean")]
    texts = texts if with_text else []
    limits.require("max_response_numbers", table.n * len(numeric + texts), "cells", "/data")
    columns: dict[int, NumberColumn | TextColumn] = {}
    faults: dict[int, FitwellError] = {}
    for index in numeric:
        try:
            columns[index] = _numbers(table, index)
        except InvalidFile as fault:
            if "column" not in fault.members:
                raise
            faults[index] = fault
    table.require_data(list(columns), None)
    for index in [*texts, *(faults if with_text else ())]:
        columns[index] = _text(table, index, limits)
    if not columns:
        raise next(
            iter(faults.values()), table.refusal("The file has no column of numbers or dates.")
        )
    answer: TableContents = {"columns": [columns[index] for index in sorted(columns)]}
    if unreadable := [index for index in faults if not table.is_mostly_text(index)]:
        answer["unreadable"] = [
            UnreadableColumn(name=table.names[i], detail=faults[i].detail) for i in unreadable
        ]
    if table.rows_read is not None:
        answer["rows_read"] = table.rows_read
    if table.sheets is not None:
        answer["sheets"] = table.sheets
    return answer


def _numbers(table: Table, index: int) -> NumberColumn:
    reserve(8 * table.n)
    values = np.asarray(table.numbers([index])[0])
    if (infinite := np.isinf(values)).any():
        raise table.bad_cell(int(infinite.argmax()), index, "the value is infinite.")
    kind = table.type(index)
    return {
        "name": table.names[index],
        "type": kind if kind == "date" else "number",
        "values": values,
    }


def _text(table: Table, index: int, limits: Limits) -> TextColumn:
    labels = table.labels(index)
    names: list[str | None] = [*labels.names, None]
    size = int(np.array([len(name or "") for name in names])[labels.codes].sum())
    limits.require("max_expanded_bytes", size, "bytes of text to return", "/data")
    reserve(size + 16 * table.n)
    values = [names[code] for code in labels.codes.tolist()]
    return {"name": table.names[index], "type": "text", "values": values}
