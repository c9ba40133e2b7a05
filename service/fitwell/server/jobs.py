"""Bounds on the work and the memory in flight in one worker."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from fitwell.errors import Busy, TooLarge
from fitwell.limits import Limits
from fitwell.runtime.budget import Interrupted, checkpoint
from fitwell.runtime.threads import thread_pool
from fitwell.server import monitoring
from fitwell.server.settings import Settings

T = TypeVar("T")

# Work on the event loop may touch about this many numbers: well under a millisecond's worth.
_INLINE_CELLS = 20_000
# A job takes at least this much at once, so that each series of a batch need not take a lock.
_LEAST_BYTES = 2**16
# A job waits this long for younger ones to give memory back, looking at every pause.
_PATIENCE_SECONDS, _PAUSE_SECONDS = 5, 0.005


class Job:
    """What an operation knows of the server. This base serves work on the event loop."""

    __slots__ = ("deferred", "fit_kind", "limits", "settings")

    def __init__(self, settings: Settings, limits: Limits) -> None:
        self.settings, self.limits = settings, limits
        self.fit_kind: str | None = None
        """Set by an operation that is one fit, so that its outcome is counted."""
        self.deferred = False
        """Whether the work proved too large for the event loop."""

    def admit(self, cells: int, size: int) -> None:
        """Announce work on about `cells` numbers, in `size` more bytes. It may be refused."""
        if cells > _INLINE_CELLS:
            self.deferred = True
            raise Interrupted


class ThreadJob(Job):
    """Holds memory until both its request and its thread are done with it."""

    __slots__ = ("_holders", "_pool", "_unused")

    def __init__(self, pool: "JobPool", limits: Limits) -> None:
        super().__init__(pool.settings, limits)
        self._pool, self._unused, self._holders = pool, 0, 1

    def admit(self, cells: int, size: int) -> None:
        if size > self._unused:
            more = max(size - self._unused, _LEAST_BYTES)
            for pause in self._pool.memory.take(self, more):
                time.sleep(pause)
                checkpoint()
            self._unused += more
        self._unused -= size

    async def admit_upload(self, size: int) -> None:
        for pause in self._pool.memory.take(self, size):
            await asyncio.sleep(pause)

    def start(self, work: Callable[[], T]) -> "asyncio.Future[T]":
        running = self._pool.submit(work)
        self._holders += 1
        loop = asyncio.get_running_loop()
        running.add_done_callback(lambda _: loop.call_soon_threadsafe(self.release))
        return asyncio.wrap_future(running)

    def release(self) -> None:
        self._holders -= 1
        if self._holders == 0:
            self._pool.memory.release(self)


class MemoryPool:
    """When memory is short, an older job waits for the younger ones, and a younger one is refused.

    So jobs never wait for each other in a circle, nor all refuse each other. Databases know the
    rule as wait-die.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._claims: dict[Job, int] = {}  # the oldest first
        self._lock = threading.Lock()

    def require(self, size: int) -> None:
        if size > self.size:
            raise TooLarge(
                f"The request needs at least {size:,} bytes of memory, and a worker of this "
                f"server allows {self.size:,} (FITWELL_MAX_MEMORY_BYTES)."
            )

    def take(self, job: Job, size: int) -> Iterator[float]:
        """Claim `size` more bytes. Yields pauses for the caller to make, until they are free."""
        self.require(self._claims.get(job, 0) + size)
        self._add(job, size)
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while sum(self._claims.copy().values()) > self.size:
            if self._claimed_up_to(job) > self.size or time.monotonic() > give_up:
                self._add(job, -size)
                raise Busy("The server's memory is in use by other requests. Try again shortly.")
            yield _PAUSE_SECONDS

    def release(self, job: Job) -> None:
        with self._lock:
            monitoring.MEMORY.dec(self._claims.pop(job, 0))

    def _add(self, job: Job, size: int) -> None:
        with self._lock:
            self._claims[job] = self._claims.get(job, 0) + size
            monitoring.MEMORY.inc(size)

    def _claimed_up_to(self, job: Job) -> int:
        claims = self._claims.copy()
        return sum(list(claims.values())[: list(claims).index(job) + 1])


class JobPool:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.memory = MemoryPool(settings.memory_per_worker())
        self.jobs = 0
        self._threads = thread_pool(settings.jobs_per_worker(), "job")
        self._places = settings.jobs_per_worker() + settings.max_queued_jobs
        self._lock = threading.Lock()

    def require_place(self) -> None:
        if self.jobs >= self._places:
            raise Busy("The server has all the work that it can take. Try again shortly.")

    def submit(self, work: Callable[[], T]) -> Future[T]:
        self.require_place()
        self._count(1)
        running = self._threads.submit(work)
        running.add_done_callback(self._finished)
        return running

    def _finished(self, _: Future[Any]) -> None:
        self._count(-1)

    def _count(self, change: int) -> None:
        with self._lock:
            self.jobs += change
            monitoring.JOBS.set(self.jobs)
