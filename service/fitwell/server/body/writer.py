"""Writes an answer as JSON, or as a flat table for a client whose `Accept` prefers one.

In JSON, NaN and infinity become null, and `bytes` are JSON that is written already.
"""

import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from pyarrow import compute, csv

from fitwell.results.fits import Results
from fitwell.results.table import Columns
from fitwell.runtime.budget import checkpoint

# orjson holds the GIL, so it gets about this many values at a time: a millisecond's worth.
PIECE_VALUES = 30_000
_BYTES_PER_VALUE = 20


def write_json(value: Any) -> bytes:
    return orjson.dumps(value, default=_writable, option=orjson.OPT_SERIALIZE_NUMPY)


def write_items(items: Any) -> bytes:
    """The items of a list, without its brackets, so that they can be part of a longer one."""
    return write_json(items)[1:-1]


def write_pieces(value: Any) -> Iterator[bytes]:
    """The bytes of `write_json`, in pieces between which other threads can run.

    A long list of records is used up, so that an answer is never in memory twice.
    """
    size = weigh(value)
    if size <= PIECE_VALUES:
        yield write_json(value)
    elif isinstance(value, bytes):
        yield value
    elif isinstance(value, dict):
        for index, (key, member) in enumerate(value.items()):
            yield (b"," if index else b"{") + write_json(key) + b":"
            yield from write_pieces(member)
        yield b"}"
    else:
        step, records = (
            PIECE_VALUES * len(value) // size,
            isinstance(value, list) and isinstance(value[0], dict | bytes),
        )
        for start in range(0, len(value), stride := step or 1):
            checkpoint()
            yield b"," if start else b"["
            if step:
                yield write_items(value[start : start + step])
            else:
                yield from write_pieces(value[start])
            if records:
                value[start : start + stride] = [None] * min(stride, len(value) - start)
        yield b"]"


def weigh(value: Any) -> int:
    """About how many values this holds. A list is judged by three of its items."""
    if isinstance(value, np.ndarray):
        return value.size
    if isinstance(value, bytes):
        return len(value) // _BYTES_PER_VALUE
    if isinstance(value, dict):
        return sum(map(weigh, value.values()))
    if isinstance(value, list | Results) and value:
        if not isinstance(value[0], dict | list | np.ndarray | bytes):
            return len(value)
        return len(value) * max(weigh(value[at]) for at in {0, len(value) // 2, len(value) - 1})
    return 1


def _writable(value: np.ndarray | bytes | Results) -> Any:
    """orjson asks about what it cannot write: bytes, a batch's columns, a strided or 0-d array."""
    if isinstance(value, Results):
        return value[:]
    if isinstance(value, bytes):
        return orjson.Fragment(value)
    return np.ascontiguousarray(value) if value.ndim else value.item()


JSON = "application/json"
CSV = "text/csv; charset=utf-8"
ARROW = "application/vnd.apache.arrow.stream"

_OFFERED = {JSON: JSON, "text/csv": CSV, ARROW: ARROW, "application/*": JSON, "*/*": JSON}
_QUALITY = re.compile(r";\s*q=([01](?:\.\d*)?)")
_BLANK_LINE = re.compile(rb"(?<![^\n])\n")
_FORMULA = r"^[\s\p{Z}]*[-+=@＝＋－＠]|^[\t\r]"
_NUMBER = r"^[-+]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
_PIECE_CELLS = 2**16


def preferred_type(accept: bytes) -> str:
    """The highest quality wins, then a full name, then the first. JSON if none is asked for."""
    best, chosen = (0.0, True), JSON
    for entry in accept[:1000].decode("latin-1").lower().split(","):
        name, quality = entry.partition(";")[0].strip(), _QUALITY.search(entry)
        rank = (float(quality[1]) if quality else 1.0, "*" not in name)
        if name in _OFFERED and rank > best:
            best, chosen = rank, _OFFERED[name]
    return chosen


def write_table(columns: Columns, media_type: str) -> Iterator[bytes]:
    arrays, sink = {name: _array(one) for name, one in columns.items()}, io.BytesIO()
    if media_type == CSV:
        names = _as_text(pa.array(list(arrays), pa.string())).to_pylist()
        table = pa.table(list(map(_as_text, arrays.values())), names)
    else:
        table = pa.table(arrays)

    def written() -> bytes:
        piece = sink.getvalue()
        sink.seek(0)
        sink.truncate()
        # Readers pass over a blank line, which would move every later row of a lone column.
        lone = media_type == CSV and len(columns) == 1
        return _BLANK_LINE.sub(b'""\n', piece) if lone else piece

    open_writer = csv.CSVWriter if media_type == CSV else pa.ipc.new_stream
    with open_writer(sink, table.schema) as writer:
        for rows in table.to_batches(_PIECE_CELLS // (len(columns) + 1) + 1):
            checkpoint()
            writer.write_batch(rows)
            yield written()
    yield written()


def _as_text(cells: Any) -> Any:
    """A spreadsheet would run text such as `=1+1`, but shows it as it is after an apostrophe."""
    if cells.type != pa.string():
        return cells
    is_number = compute.match_substring_regex(cells, _NUMBER)
    is_formula = compute.and_not(compute.match_substring_regex(cells, _FORMULA), is_number)
    return compute.if_else(is_formula, compute.binary_join_element_wise("'", cells, ""), cells)


def _array(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        return pa.array(np.ma.getdata(values), mask=~np.ma.filled(np.isfinite(values), False))
    if any(type(value) is str for value in values):  # ids may be both names and numbers
        values = [value if value is None else str(value) for value in values]
    array = pa.array(values)
    return array.cast(pa.float64()) if array.null_count == len(array) else array
