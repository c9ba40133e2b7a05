"""Results to JSON. NaN and infinity become null, and `bytes` are JSON that is written already."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson

from fitwell.results.fits import Results
from fitwell.runtime.deadline import checkpoint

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
