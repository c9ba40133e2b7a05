"""Plain ASGI: receiving a body, unpacking it if need be, and sending an answer."""

import asyncio
import gzip
import zlib
from collections.abc import AsyncIterator, Awaitable, Sequence
from typing import TypeAlias

import numpy as np
from starlette.types import Message, Receive, Send

from fitwell.errors import FitwellError, MalformedJson, UnsupportedEncoding
from fitwell.limits import Limits
from fitwell.runtime.budget import checkpoint, reserve
from fitwell.server.body.writer import JSON, write_json

Header: TypeAlias = tuple[bytes, bytes]

PROBLEM = "application/problem+json"
_EXTRA_HEADERS: dict[int, list[Header]] = {
    401: [(b"www-authenticate", b"Bearer")],
    415: [(b"accept-encoding", b"gzip")],
    503: [(b"retry-after", b"1")],
}


class HungUp(Exception):
    """The client has gone."""


def _chunk(message: Message) -> tuple[bytes, bool]:
    """A piece of the body, and whether more follow."""
    if message["type"] != "http.request":
        raise HungUp
    return message["body"], message.get("more_body", False)


async def receive_small_body(receive: Receive) -> bytes:
    body, more = b"", True
    while more:
        chunk, more = _chunk(await receive())
        body += chunk
    return body


async def receive_chunks(receive: Receive) -> AsyncIterator[bytes]:
    more = True
    while more:
        chunk, more = _chunk(await receive())
        yield chunk


async def send_json(send: Send, body: bytes) -> None:
    await _start(send, 200, len(body), JSON)
    await send({"type": "http.response.body", "body": body})


async def send_pieces(send: Send, pieces: Sequence[bytes], media_type: str) -> None:
    await _start(send, 200, sum(map(len, pieces)), media_type)
    for piece in pieces[:-1]:
        await send({"type": "http.response.body", "body": piece, "more_body": True})
        await asyncio.sleep(0)  # a fast reader never makes `send` wait
    await send({"type": "http.response.body", "body": pieces[-1]})


async def send_problem(send: Send, error: FitwellError) -> None:
    body = write_json(error.problem())
    await _start(send, error.status, len(body), PROBLEM, *_EXTRA_HEADERS.get(error.status, ()))
    await send({"type": "http.response.body", "body": body})


def _start(send: Send, status: int, length: int, media_type: str, *more: Header) -> Awaitable[None]:
    headers = [(b"content-length", b"%d" % length), (b"content-type", media_type.encode()), *more]
    return send({"type": "http.response.start", "status": status, "headers": headers})


_PIECE_BYTES = 2**18


class Buffer:
    """Bytes that are copied once. Memory is touched only as they are added."""

    def __init__(self, length: int | None, limits: Limits) -> None:
        self._room = np.empty(limits.max_body_bytes if length is None else length, np.uint8).data
        self._size, self._limits = 0, limits

    def add(self, piece: bytes) -> None:
        start, self._size = self._size, self._size + len(piece)
        if self._size > len(self._room):
            raise self._limits.exceeded("max_body_bytes", "more bytes in its body")
        self._room[start : self._size] = piece

    def view(self) -> memoryview:
        return self._room[: self._size]


def is_packed(content_encoding: bytes) -> bool:
    name = content_encoding.lower()
    if name not in (b"", b"identity", b"gzip", b"x-gzip"):
        raise UnsupportedEncoding("Send the body as it is, or with `Content-Encoding: gzip`.")
    return name.endswith(b"gzip")


def unpack(body: bytes | memoryview, limits: Limits) -> memoryview:
    buffer = Buffer(None, limits)
    try:
        with gzip.GzipFile(mode="rb", fileobj=_Source(memoryview(body))) as file:
            while piece := file.read(_PIECE_BYTES):
                reserve(len(piece))
                buffer.add(piece)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise MalformedJson(
            "`Content-Encoding` says gzip, but the body is not, or is damaged or cut short."
        ) from None
    return buffer.view()


class _Source:
    """A file that copies no more than is read, and obeys the deadline even if nothing unpacks."""

    def __init__(self, view: memoryview) -> None:
        self._view, self._at = view, 0

    def read(self, size: int) -> bytes:
        checkpoint()
        start, self._at = self._at, self._at + size
        return bytes(self._view[start : self._at])

    def seek(self, offset: int) -> None:
        self._at = offset
