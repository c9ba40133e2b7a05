"""Runs one operation for one request: on the event loop if it is tiny, or else in a thread."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from time import monotonic, thread_time
from typing import Any, NamedTuple, TypeVar

from starlette.types import Receive, Scope, Send

from fitwell.errors import DeadlineExceeded, FitwellError
from fitwell.limits import Limits
from fitwell.results.table import table_of
from fitwell.runtime.budget import Deadline, Interrupted, checkpoint, reserve, run_metered
from fitwell.server import asgi
from fitwell.server.asgi import Buffer, is_packed, unpack
from fitwell.server.body.reader import read_json
from fitwell.server.body.writer import JSON, preferred_type, write_json, write_pieces, write_table
from fitwell.server.jobs import Job, JobPool, ThreadJob
from fitwell.server.monitoring import FIT
from fitwell.server.operations import Operation
from fitwell.server.protocol import has_arrived, has_company
from fitwell.specs.base import validate

T = TypeVar("T")

# A hop to a thread costs more than a small fit. So a small request starts on the event loop,
# and starts again in a thread if it uses this much processor time. Both give the same answer.
_INLINE_BYTES = 2**16
_INLINE_SECONDS = 0.002
# Past its deadline, a job has this long to hand over its best point or its finished fit.
_GRACE_SECONDS = 1


class _Formats(NamedTuple):
    """What a request's headers say of its body and of the answer."""

    packed: bool
    multipart: bytes | None
    """The content type, which names the boundary."""
    answer: str


_PLAIN = _Formats(packed=False, multipart=None, answer=JSON)


@lru_cache(maxsize=16)
def _read_formats(content_encoding: bytes, content_type: bytes, accept: bytes) -> _Formats:
    multipart = content_type if content_type.lower().startswith(b"multipart/") else None
    return _Formats(is_packed(content_encoding), multipart, preferred_type(accept))


class Endpoint:
    def __init__(self, operation: Operation, pool: JobPool, limits: Limits) -> None:
        self._operation, self._pool, self._limits = operation, pool, limits
        self._settings = pool.settings
        self._deadline_seconds: float = getattr(pool.settings, operation.deadline)
        self._inline_seconds = min(_INLINE_SECONDS, self._deadline_seconds)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        header = scope["named_headers"].get
        length = int(stated) if (stated := header(b"content-length")) else None
        self._limits.require("max_body_bytes", length or 0, "bytes in its body")
        accept = header(b"accept", b"") if self._operation.flat else b""
        formats = _read_formats(
            header(b"content-encoding", b""), header(b"content-type", b""), accept
        )
        body: bytes | memoryview | None = None
        is_small = length is not None and length <= _INLINE_BYTES
        if is_small and self._operation.inline and formats == _PLAIN:
            small = asgi.receive_small_body(receive)
            # A timer costs a tenth of a small fit.
            body = await (small if has_arrived(scope) else self._in_time(small))
            if (answer := await self._answer_now(body, scope)) is not None:
                return await asgi.send_json(send, answer)
        self._pool.require_place()
        job = ThreadJob(self._pool, self._limits)
        try:
            if body is None:
                body = await self._in_time(self._receive(receive, length, job))
            work = partial(self._compute, body, formats, job)
            pieces = await self._answer_later(work, scope, receive, job)
            await asgi.send_pieces(send, pieces, formats.answer)
        finally:
            job.release()

    async def _answer_now(self, body: bytes, scope: Scope) -> bytes | None:
        """Requests that come together take each step in turn, while its code is in the cache."""
        job, together = Job(self._settings, self._limits), has_company(scope)
        steps = (
            partial(read_json, limits=self._limits),
            partial(validate, self._operation.request),
            partial(self._handle_briefly, job),
            write_json,
        )
        value: Any = body
        try:
            for step in steps:
                if together:
                    await asyncio.sleep(0)
                value = run_metered(job.admit, partial(step, value))
        except Interrupted:
            return None
        except FitwellError as error:
            _count(scope, job, error.code)
            raise
        _count(scope, job, "ok")
        answer: bytes = value
        return answer

    def _handle_briefly(self, job: Job, request: Any) -> Any:
        # Processor time costs a system call, and matters only beside threads that take the GIL.
        deadline = _undivided(self._inline_seconds, thread_time if self._pool.jobs else monotonic)
        result = deadline.run(partial(self._operation.handler, request, job))
        if job.deferred or deadline.clock() > deadline.expires:
            raise Interrupted  # a fit that was cut short may settle for less than its whole answer
        return result

    async def _receive(self, receive: Receive, length: int | None, job: ThreadJob) -> memoryview:
        """Memory is reserved as bytes arrive, so a client holds none by only announcing them."""
        self._pool.memory.require(length or 0)
        buffer = Buffer(length, self._limits)
        async for chunk in asgi.receive_chunks(receive):
            await job.admit_upload(len(chunk))
            buffer.add(chunk)
        return buffer.view()

    async def _in_time(self, upload: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(self._settings.transfer_seconds):
                return await upload
        except TimeoutError:
            raise _late("upload", "transfer_seconds", self._settings.transfer_seconds) from None

    async def _answer_later(
        self,
        work: Callable[[Deadline], list[bytes]],
        scope: Scope,
        receive: Receive,
        job: ThreadJob,
    ) -> list[bytes]:
        deadline = Deadline(self._deadline_seconds)
        computed = job.start(partial(self._attempt, partial(work, deadline), deadline, job))
        hung_up: asyncio.Future[Any] = asyncio.ensure_future(receive())
        try:
            await asyncio.wait(
                [computed, hung_up],
                timeout=self._deadline_seconds + _GRACE_SECONDS,
                return_when=asyncio.FIRST_COMPLETED,
            )
            if hung_up.done() and not computed.done():
                _count(scope, job, "cancelled")
                raise asgi.HungUp
            outcome = computed.result() if computed.done() else self._too_slow()
        finally:
            deadline.cancel()
            computed.cancel()
            hung_up.cancel()
        if isinstance(outcome, FitwellError):
            _count(scope, job, outcome.code)
            raise outcome
        _count(scope, job, "ok")
        return outcome

    def _attempt(
        self, work: Callable[[], list[bytes]], deadline: Deadline, job: Job
    ) -> list[bytes] | FitwellError:
        try:
            return run_metered(job.admit, partial(deadline.run, work))
        except Interrupted as stop:
            # Among many fits, the best point of one would mislead.
            best = stop.best if job.fit_kind else None
            return self._too_slow(best=best) if best else self._too_slow()
        except FitwellError as error:
            # Its frames hold the request's arrays, in a cycle that would outlive the request.
            error.__context__ = error.__cause__ = None
            return error.with_traceback(None)

    def _compute(
        self, body: bytes | memoryview, formats: _Formats, job: Job, deadline: Deadline
    ) -> list[bytes]:
        checkpoint()
        if formats.packed:
            body = unpack(body, self._limits)
        result = self._operation.answer(body, formats.multipart, job)
        deadline.expires += _GRACE_SECONDS
        if formats.answer == JSON:
            written = write_pieces(result)
        else:
            written = write_table(table_of(result), formats.answer)
        pieces = []
        for piece in written:
            reserve(len(piece))
            pieces.append(piece)
        return pieces

    def _too_slow(self, **members: Any) -> DeadlineExceeded:
        return _late("work", self._operation.deadline, self._deadline_seconds, **members)


def _undivided(seconds: float, clock: Callable[[], float]) -> Deadline:
    """A deadline whose clock stands still until it passes, so that no share of it ends sooner."""
    end = clock() + seconds
    deadline = Deadline(0, lambda: float(clock() > end))
    deadline.expires = 0.5
    return deadline


def _count(scope: Scope, job: Job, outcome: str) -> None:
    if job.fit_kind is not None:
        scope[FIT] = job.fit_kind, outcome


def _late(what: str, setting: str, seconds: float, **members: Any) -> DeadlineExceeded:
    return DeadlineExceeded(
        f"The {what} took more than the {seconds:g} s that this server allows "
        f"(FITWELL_{setting.upper()}), and was stopped.",
        **members,
    )
