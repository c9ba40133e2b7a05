"""Arrow's IPC formats, stream and file (Feather). Uncompressed columns are used where they lie."""

import struct
from collections.abc import Iterator

import pyarrow as pa

from fitwell.errors import InvalidFile, InvalidRequest
from fitwell.frames import NOT_A_FILE, arrow_columns
from fitwell.limits import Limits
from fitwell.runtime.budget import checkpoint, reserve
from fitwell.tables.arrow import FrameTable
from fitwell.tables.formats.parquet import damage_refused

# The places of fields in the tables of Arrow's Message.fbs and File.fbs.
_HEADER, _DATA, _BUFFERS, _COMPRESSION = 2, 1, 2, 3
_DICTIONARIES, _BATCHES = 2, 3
_FILE_MAGIC = b"ARROW1"


def read_ipc(content: memoryview, limits: Limits) -> FrameTable:
    source, is_file = pa.py_buffer(content), content[: len(_FILE_MAGIC)] == _FILE_MAGIC
    with damage_refused("The file", "Arrow"):
        try:
            messages = _file_messages(source) if is_file else _stream_messages(source)
            size = sum(_unpacked_size(message, body) for message, body in messages)
        except (struct.error, EOFError):
            raise OSError from None
        limits.require("max_expanded_bytes", size, "bytes once the file is unpacked", "/data")
        reserve(size)
        table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(source).read_all()
        limits.require("max_cells", table.num_rows * table.num_columns, "cells", "/data")
        table.validate(full=True)  # the reader trusts the offsets in a column
        error = InvalidRequest if NOT_A_FILE in (table.schema.metadata or ()) else InvalidFile
        return FrameTable(arrow_columns(table), error)


def _stream_messages(source: pa.Buffer) -> Iterator[tuple[pa.Message, pa.Buffer]]:
    return ((message, message.body) for message in pa.ipc.MessageReader.open_stream(source))


def _file_messages(source: pa.Buffer) -> Iterator[tuple[pa.Message, pa.Buffer]]:
    """Those that the footer lists. The file ends with the footer's length and the magic."""
    end = len(source) - len(_FILE_MAGIC) - 4
    footer = source[end - _integer(source, "<I", end) : end].to_pybytes()
    for place in (_DICTIONARIES, _BATCHES):
        blocks = _field(footer, _integer(footer, "<I", 0), place)
        for start, head, _ in _vector(footer, blocks, "<qi4xq"):
            yield pa.ipc.read_message(source[start:]), source[start + head :]


def _unpacked_size(message: pa.Message, body: pa.Buffer) -> int:
    """Each compressed buffer starts with its full length, which the reader allocates."""
    checkpoint()
    if message.type not in ("record batch", "dictionary"):
        return 0
    flat = message.metadata.to_pybytes()
    batch = _field(flat, _integer(flat, "<I", 0), _HEADER)
    batch = _field(flat, batch, _DATA) if message.type == "dictionary" else batch
    if not _field(flat, batch, _COMPRESSION):
        return 0
    buffers = _vector(flat, _field(flat, batch, _BUFFERS), "<qq")
    return sum(max(_integer(body, "<q", start), 0) for start, length in buffers if length)


def _vector(flat: bytes, start: int, format: str) -> Iterator[tuple[int, ...]]:
    size = start and _integer(flat, "<I", start) * struct.calcsize(format)
    return struct.iter_unpack(format, flat[start + 4 : start + 4 + size])


def _field(flat: bytes, table: int, place: int) -> int:
    """Where a field of a FlatBuffers table leads, or 0 if it is absent."""
    layout = table - _integer(flat, "<i", table)
    if 4 + 2 * place >= _integer(flat, "<H", layout):
        return 0
    offset = _integer(flat, "<H", layout + 4 + 2 * place)
    return offset and table + offset + _integer(flat, "<I", table + offset)


def _integer(data: bytes, format: str, at: int) -> int:
    return int(struct.unpack_from(format, data, at)[0])
