"""Reads a request's body: JSON, or the parts of a multipart upload.

Every rectangular array of numbers becomes an ndarray. The parts of an upload are views of the
body, and nothing is written to disk.
"""

import json
import math
import re
import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import orjson
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from fitwell.arrays import Array
from fitwell.errors import InvalidRequest, MalformedJson, pointer_to
from fitwell.limits import Limits
from fitwell.runtime.budget import checkpoint, reserve
from fitwell.runtime.threads import parallel_map, spans
from fitwell.server.body import scan
from fitwell.server.body.numbers import malformed_numbers, read_numbers
from fitwell.specs.base import Flawed

# Long arrays are read this much at a time, which stays in the cache and never hogs the GIL.
RUN_BYTES = 2**18
_RUNS_AT_ONCE = 8
# A longer array that starts with numbers and goes on otherwise is read only if it is a column.
_MIXED_BYTES = 2**20
# The most that Python's objects take: for a byte of any JSON, a slot, and an item of a flat list.
_BYTES_PER_BYTE, _BYTES_PER_SLOT, _BYTES_PER_ITEM = 30, 700, 64
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_COMMA = re.compile(b",")
_TABLES = (
    ("data",),
    ("predict_at",),
    ("spec", "predict_at"),
    ("validation", "x"),
    ("validation", "data"),
)
_RULES = {
    scan.EMPTY: "must not be empty",
    scan.NOT_A_NUMBER: "must be a number, not null, NaN, text, a boolean or a list",
    scan.NOT_A_ROW: "must be a row of numbers, as the first one is",
    scan.RAGGED: "must have as many values as the first row",
}

Slot = list[int]
Run = list[memoryview]
"""Pieces of arrays, cut at commas."""


class FlawedList(list[Any], Flawed):
    """An array that is not of numbers, and was read all the same: names, say, or a column."""


@dataclass
class _Unread(Flawed):
    """One that is too long to read unless it proves to be a column."""

    text: memoryview
    offset: int


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.skeleton = _SkeletonDecoder()


def read_json(body: bytes | memoryview, limits: Limits) -> Any:
    """Parse a request, reserving the memory that its values take."""
    view = memoryview(body)
    if view[:3] == _BYTE_ORDER_MARK:
        view = view[3:]
    # Each series of a batch may hold x, y, their deviations, weights and names.
    most_arrays = 6 * limits.max_series + 100
    outcome, skeleton, table = scan.scan(
        np.frombuffer(view, np.uint8), limits.max_json_depth, limits.max_text_bytes, most_arrays
    )
    if outcome == scan.TOO_DEEP:
        raise limits.exceeded("max_json_depth", "more levels of JSON nesting")
    if outcome == scan.TOO_MUCH_TEXT:
        raise limits.exceeded("max_text_bytes", "more bytes outside its arrays of numbers")
    if outcome == scan.TOO_MANY_SLOTS:
        raise limits.exceeded("max_series", "the arrays of more series")
    reserve(_BYTES_PER_BYTE * len(skeleton) + _BYTES_PER_SLOT * len(table))
    slots: list[Slot] = table.tolist()
    numbers, finite = _convert(view, slots, limits)
    values = _slot_values(view, slots, numbers, finite, limits.max_text_bytes - len(skeleton))
    request = _state.skeleton.read(skeleton.tobytes(), values, slots)
    if type(request) is dict:
        _read_columns(request)
    return request


def _convert(view: memoryview, slots: list[Slot], limits: Limits) -> tuple[Array, bool]:
    """All the numbers of sound slots, and whether all are finite."""
    count, runs = _runs(view, slots, limits)
    reserve(8 * count)
    numbers, filled, finite = np.empty(count), 0, True
    for values, finite_run in map(_read_run, runs) if len(runs) < 2 else _in_parallel(runs):
        numbers[filled : (filled := filled + len(values))] = values
        finite &= finite_run
    if filled != count:
        raise malformed_numbers()
    return numbers, finite


def _read_run(run: Run) -> tuple[Array, bool]:
    return read_numbers(b",".join(run))


def _in_parallel(runs: list[Run]) -> Iterator[tuple[Array, bool]]:
    for some in spans(len(runs), _RUNS_AT_ONCE):
        yield from parallel_map(_read_run, runs[some])


def _runs(view: memoryview, slots: list[Slot], limits: Limits) -> tuple[int, list[Run]]:
    """How many numbers the sound slots hold, and their content in runs of about `RUN_BYTES`."""
    runs: list[Run] = []
    count, size = 0, RUN_BYTES
    for start, stop, flaw, rows, width in slots:
        if flaw != scan.SOUND:
            continue
        count += rows * (width or 1)
        if width > limits.max_terms:
            limits.require("max_terms", width, "numbers in one row")
        while start < stop - 1:
            comma = stop - start > RUN_BYTES and _COMMA.search(view, start + RUN_BYTES, stop)
            cut = comma.start() if comma else stop - 1
            if size >= RUN_BYTES:
                runs.append([])
                size = 0
            runs[-1].append(view[start + 1 : cut])
            size += cut - start
            start = cut
    return count, runs


def _slot_values(
    view: memoryview, slots: list[Slot], numbers: Array, finite: bool, text_allowance: int
) -> list[Any]:
    values: list[Any] = []
    used = 0
    for start, stop, flaw, rows, width in slots:
        if flaw == scan.SOUND:
            array = numbers[used : (used := used + rows * (width or 1))]
            if width:
                array = array.reshape(rows, width)
            values.append(array if finite else _unless_infinite(array))
        elif flaw == scan.CONSTANT:
            values.append(_decode(_PLAIN, bytes(view[start:stop]), start.__add__))
        else:
            path = tuple([index for index in (rows, width) if index >= 0])
            if stop - start > (
                text_allowance if path == (0,) else min(text_allowance, _MIXED_BYTES)
            ):
                values.append(_Unread(path, _RULES[flaw], view[start:stop], start))
                continue
            text_allowance -= stop - start
            if (items := _read_flat(view[start:stop], start)) is None:
                reserve(_BYTES_PER_BYTE * (stop - start))
                items = FlawedList(_decode(_PLAIN, bytes(view[start:stop]), start.__add__))
            items.path, items.rule = path, _RULES[flaw]
            values.append(items)
    return values


def _read_columns(request: dict[str, Any]) -> None:
    """A table's columns, and the labels of clusters, may hold more than numbers at any length."""
    for place in _TABLES:
        table: Any = request
        for key in place:
            table = table.get(key) if type(table) is dict else None
        for name, column in table.items() if type(table) is dict else ():
            if type(column) is _Unread:
                table[name] = _read_column(column, *place, name)
    if type(labels := request.get("cluster")) is _Unread:
        request["cluster"] = _read_column(labels, "cluster")


def _read_column(column: _Unread, *place: str) -> FlawedList:
    if (items := _read_flat(column.text, column.offset)) is None:
        raise InvalidRequest(
            "A column holds numbers, text, booleans or null, not lists or objects.",
            pointer_to(*place),
        )
    items.path, items.rule = column.path, column.rule
    return items


def _read_flat(array: memoryview, offset: int) -> FlawedList | None:
    """The items of a JSON array, or None if it holds lists or objects, or is left open."""
    if array[-1] != ord("]"):
        return None
    items, text, start = FlawedList(), np.frombuffer(array[:-1], np.uint8), 0
    while start < len(text):
        stop = scan.next_comma(text, start + 1, RUN_BYTES)
        if stop < 0:
            return None
        run = b"".join([b"[", array[start + 1 : stop], b"]"])
        try:
            more = orjson.loads(run)
        except orjson.JSONDecodeError:  # Python's parser takes NaN, and places an error in bytes
            more = _decode(_PLAIN, run, (offset + start).__add__)
        if not more and stop - start < len(text):
            raise malformed_numbers()
        # One wide character makes Python keep up to four bytes for each of a string's.
        width = 1 if run.isascii() and b"\\u" not in run else 4
        reserve(width * len(run) + _BYTES_PER_ITEM * len(more))
        items += more
        start = stop
        checkpoint()
    return items


def _unless_infinite(array: Array) -> Array | Flawed:
    finite = np.isfinite(array)
    if finite.all():
        return array
    path = tuple(map(int, np.unravel_index(finite.argmin(), array.shape)))
    return Flawed(path, "must be a number that float64 can hold, below 1.8e308")


def _integer(digits: str) -> int | float:
    """Python refuses to convert very long integers, and those are past float64 anyway."""
    return int(digits) if len(digits) < 310 else math.inf


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise InvalidRequest(f"The field `{key[:60]}` is given twice. Give it once.")
            seen.add(key)
    return members


class _SkeletonDecoder:
    """Python's parser, which asks for a slot's value at each `NaN`."""

    def __init__(self) -> None:
        self._values: Iterator[Any] = iter(())
        self._decoder = json.JSONDecoder(
            parse_constant=lambda _: next(self._values),
            parse_int=_integer,
            object_pairs_hook=_members,
        )

    def read(self, skeleton: bytes, values: list[Any], slots: list[Slot]) -> Any:
        self._values = iter(values)
        try:
            return _decode(self._decoder, skeleton, partial(_offset_in_body, slots))
        finally:
            self._values = iter(())


def _offset_in_body(slots: list[Slot], offset: int) -> int:
    for start, stop, *_ in slots:
        if start >= offset:
            break
        offset += stop - start - 3
    return offset


def _decode(decoder: json.JSONDecoder, piece: bytes, locate: Callable[[int], int]) -> Any:
    try:
        text = piece.decode()
        value = decoder.decode(text)
        if "\\ud" in text or "\\uD" in text:  # half a surrogate pair parses, but is not text
            json.dumps(value, ensure_ascii=False, default=id).encode()
        return value
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        offset = locate(len(error.doc[: error.pos].encode()))
        raise MalformedJson(f"The body is not valid JSON: {cause} at byte {offset}.") from None
    except UnicodeError:
        raise MalformedJson("The body is not valid JSON: it must be UTF-8 text.") from None


_PLAIN = json.JSONDecoder(parse_int=_integer)
_state = _ThreadState()


_FEED_BYTES = 2**18
# Arrow reads a file in place only if it is aligned. A part's head leaves room for the padding.
_ALIGNMENT = 16


def read_upload(body: bytes | memoryview, content_type: bytes, limits: Limits) -> dict[str, Any]:
    """`file` as a view and `spec` as JSON's values, each if it was sent."""
    parts: dict[str, Any] = read_parts(body, content_type, ("file", "spec"))
    if spec := parts.pop("spec", None):  # a form sends an empty field as an empty part
        try:
            parts["spec"] = read_json(spec, limits)
        except MalformedJson as error:
            raise MalformedJson(error.detail.replace("The body", "`spec`"), "/spec") from None
    return parts


def read_parts(
    body: bytes | memoryview, content_type: bytes, names: Collection[str]
) -> dict[str, memoryview]:
    """The parts by name. Each content is moved up in a writable body, and copied otherwise."""
    kind, parameters = parse_options_header(content_type)
    if kind.lower() != b"multipart/form-data" or b"boundary" not in parameters:
        raise InvalidRequest(
            "This route takes multipart/form-data, as `curl -F file=@data.csv` sends it."
        )
    source = memoryview(body)
    store = memoryview(bytearray(len(source))) if source.readonly else source
    parts: dict[str, memoryview] = {}
    header, disposition = bytearray(), bytearray()
    start = stop = 0
    ended = False

    def on_header_text(data: bytes, begin: int, end: int) -> None:
        header.extend(data[begin:end])

    def on_header_end() -> None:
        if header[:19].lower() == b"content-disposition":
            disposition[:] = header[19:]
        header.clear()

    def on_part_data(data: bytes, begin: int, end: int) -> None:
        nonlocal stop
        store[stop : (stop := stop + end - begin)] = memoryview(data)[begin:end]

    def on_part_end() -> None:
        nonlocal start, stop
        name = parse_options_header(bytes(disposition))[1].get(b"name", b"").decode("latin-1")[:60]
        if name not in names:
            known = " and ".join(f"`{known}`" for known in names)
            raise InvalidRequest(f"Unknown part `{name}`. The parts are {known}.", pointer_to(name))
        if name in parts:
            raise InvalidRequest(f"The part `{name}` is given twice.", pointer_to(name))
        parts[name] = store[start:stop]
        start = stop = stop + -stop % _ALIGNMENT
        disposition.clear()

    def on_end() -> None:
        nonlocal ended
        ended = True

    try:
        parser = MultipartParser(
            parameters[b"boundary"],
            {
                "on_header_field": on_header_text,
                "on_header_value": on_header_text,
                "on_header_end": on_header_end,
                "on_part_data": on_part_data,
                "on_part_end": on_part_end,
                "on_end": on_end,
            },
        )
        for span in spans(len(source), _FEED_BYTES):
            checkpoint()
            parser.write(bytes(source[span]))
    except FormParserError:
        ended = False
    if not ended:
        raise InvalidRequest("The multipart body is malformed or cut short.")
    return parts
