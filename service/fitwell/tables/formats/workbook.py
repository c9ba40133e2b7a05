"""Reads the sheet that holds the table, of an XLSX, XLSB, XLS or ODS workbook."""

import io
import marshal
import os
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fitwell.errors import InvalidFile, TooLarge
from fitwell.limits import Limits
from fitwell.runtime.budget import checkpoint, reserve
from fitwell.runtime.threads import spans
from fitwell.specs.tables import FileOptions
from fitwell.tables.cells.grid import Cells, Grid, question, refusal
from fitwell.tables.cells.written import WrittenTable
from fitwell.tables.formats import calamine_process
from fitwell.tables.layout.lines import Line
from fitwell.tables.layout.search import STEADY_ROWS, Block, find_table, has_names, rows_read
from fitwell.tables.table import listed, shown

# What Python and the reader take before they see a cell, and then for each byte of a workbook.
_START_BYTES = 24 * 2**20
_BYTES_PER_BYTE = 3
# The reader's memory grows by this factor each time that it runs out.
_GROWTH = 2
_POLL_SECONDS = 0.05
_DAMAGED = "The file cannot be read as a workbook (XLSX, XLSB, XLS, ODS). It may be damaged."
_MAIN_PARTS = ("workbook.xml", "workbook.bin", "content.xml")
_STRAY_CELL = (
    "A sheet takes memory for every cell between its first and last values, so look for a stray "
    "one far from the table."
)
_UNPACKED = "bytes once the file is unpacked"


def read_workbook(content: memoryview, options: FileOptions, limits: Limits) -> WrittenTable:
    """The named sheet, or the only visible one with a table that has the spec's columns."""
    names, sheets = _unpack(content, options.sheet, limits)
    if options.sheet is not None and not sheets:
        raise question(
            f"There is no sheet {shown(options.sheet)}. The sheets are {listed(names)}.", "sheet"
        )
    tables, doubts = {}, {}
    for name, (rows, columns) in sheets.items():
        try:
            if found := find_table(_Sheet.of(rows, columns), options):
                tables[name] = found
        except InvalidFile as doubt:
            doubts[name] = doubt
    named = [name for name, (block, _) in tables.items() if has_names(block, options)]
    full = [name for name, (block, _) in tables.items() if not block.is_settings]
    wide = [
        name
        for name in full
        if len(tables[name][0].shape.valued | tables[name][0].shape.worded) > 1
    ]
    chosen = named if options.names() and len(named) == 1 else [*(wide or tables), *doubts]
    if len(chosen) > 1:
        error = question(
            f"Several sheets hold numbers: {listed(chosen)}. Set `sheet` to one of them.", "sheet"
        )
        error.members["sheets"] = names
        raise error
    if not chosen:
        raise refusal(
            "The workbook has no rows of numbers. If they are formulas, open it in a spreadsheet "
            "program and save it, which stores their values."
        )
    if chosen[0] in doubts:
        raise doubts[chosen[0]]
    block, grid = tables[chosen[0]]
    table = WrittenTable(grid, block, options)
    table.sheets, table.rows_read = names, rows_read(block) | {"sheet": chosen[0]}
    return table


@dataclass(frozen=True, slots=True)
class _Sheet:
    cells: Grid

    @classmethod
    def of(cls, rows: bytes, columns: list[calamine_process.Column]) -> "_Sheet":
        def cells(floats: bytes, texts: dict[int, str]) -> Cells:
            checkpoint()
            numbers = pa.array(np.frombuffer(floats), from_pandas=True)
            text = pa.array(map(texts.get, range(len(numbers))), pa.string()) if texts else None
            return Cells(pa.chunked_array([numbers]), text and pa.chunked_array([text]))

        grid = Grid([cells(*column) for column in columns], np.frombuffer(rows, np.int64))
        return cls(grid.without_blank_rows() if columns else grid)

    def lines(self) -> Iterator[Line]:
        for span in spans(len(self.cells.rows), 2 * STEADY_ROWS):
            yield from (
                Line(*row, None) for row in self.cells.lines(np.arange(span.start, span.stop))
            )

    def grid(self, block: Block) -> Grid:
        return self.cells.without(self.cells.rows < block.first)


def _unpack(content: memoryview, sheet: str | None, limits: Limits) -> Any:
    """Run the reader in memory that is reserved first, and in more if that was too little."""
    size = _unpacked_size(content)
    limits.require("max_expanded_bytes", size, _UNPACKED, "/data")
    most = _START_BYTES + limits.max_expanded_bytes
    reserved, memory = 0, min(_START_BYTES + _BYTES_PER_BYTE * size, most)
    while True:
        try:
            reserve(memory - reserved)
        except TooLarge as error:
            error.detail += f" {_STRAY_CELL}" if reserved else ""
            raise
        status, output = _run(marshal.dumps(sheet) + content, memory)
        if status == calamine_process.LOCKED:
            raise refusal("The workbook has a password. Save it without one.")
        if status == calamine_process.DAMAGED:
            raise refusal(_DAMAGED)
        if status == 0:
            break
        if status == 1:  # Python's, for an exception
            raise RuntimeError("The workbook reader could not start.")
        if memory == most or status == calamine_process.VAST:
            what = "more bytes in the cells between the first and last ones in use"
            raise limits.exceeded("max_expanded_bytes", what, "/data")
        reserved, memory = memory, min(_GROWTH * memory, most)
    names, sheets = marshal.loads(output)
    columns = [column for _, columns in sheets.values() for column in columns]
    limits.require("max_cells", sum(len(floats) // 8 for floats, _ in columns), "cells", "/data")
    text = sum(sum(map(len, texts.values())) for _, texts in columns)
    limits.require("max_expanded_bytes", text, _UNPACKED, "/data")
    return names, sheets


def _unpacked_size(content: memoryview) -> int:
    if bytes(content[:2]) != b"PK":
        return len(content)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            parts = archive.infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise refusal(_DAMAGED) from None
    if not any(part.filename.lower().endswith(_MAIN_PARTS) for part in parts):
        raise refusal("The file is a ZIP archive and not a workbook. Unpack it.")
    return sum(part.file_size for part in parts)


def _run(request: bytes, memory: int) -> tuple[int, bytes]:
    command = [sys.executable, "-P", calamine_process.__file__, str(memory)]
    # The reader must find its packages where this process does, which may have added to its path.
    folders = os.pathsep.join(folder for folder in sys.path if isinstance(folder, str) and folder)
    env, pipe = os.environ | {"PYTHONPATH": folders}, subprocess.PIPE
    with (
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=env
        ) as process,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            exchange = pool.submit(process.communicate, request)
            while not wait([exchange], _POLL_SECONDS).done:
                checkpoint()
        finally:
            process.kill()
    return process.returncode, exchange.result()[0]
