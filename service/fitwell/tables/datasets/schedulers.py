"""Runs one pass over a data set on Dask: in threads of this process, or on a cluster.

Both run the same graph, whose shape depends on the number of partitions alone, so both give
the same answer on every run.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextvars import Context, copy_context
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, Protocol, TypeVar
from uuid import uuid4

import dask.threaded
from dask.task_spec import Task, TaskRef

from fitwell.errors import Busy, FitwellError
from fitwell.runtime.budget import Deadline, Interrupted, checkpoint
from fitwell.runtime.threads import thread_count, thread_pool

if TYPE_CHECKING:
    from distributed import Client

P = TypeVar("P")
T = TypeVar("T")

# A pass runs in waves that grow by this factor, so that a bad row near the start is refused
# soon, and yet it is always the first bad row that is named.
WAVE_GROWTH = 16
CONNECT_SECONDS = 2.0
# A scheduler that does not answer for this long counts as lost.
SILENT_SECONDS = 10.0
# How long a fit waits for a first worker, or for one that is being restarted.
WORKERLESS_SECONDS = 10.0
POLL_SECONDS = 0.1


class Scheduler(Protocol):
    def call(self, work: Callable[[], T]) -> Callable[[], T]:
        """`work`, made to stop at its next checkpoint once the fit is abandoned."""

    def get(self, graph: dict[str, Task], key: str) -> Any: ...


def map_reduce(
    work: Callable[[P], T], pieces: Sequence[P], merge: Callable[[T, T], T], address: str | None
) -> T:
    """Merge `work(piece)` over the pieces, the earlier on the left."""
    scheduler: Scheduler = _Embedded() if address is None else _Cluster(address)
    results: list[T] = []
    start, stop = 0, WAVE_GROWTH
    while start < len(pieces):
        checkpoint()
        calls = [scheduler.call(partial(work, piece)) for piece in pieces[start:stop]]
        result = scheduler.get(*_tree(calls, merge))
        if isinstance(result, FitwellError):
            raise result
        results = [merge(results[0], result) if results else result]
        start, stop = stop, stop * WAVE_GROWTH
    return results[0]


def _tree(calls: list[Callable[[], T]], merge: Callable[[T, T], T]) -> tuple[dict[str, Task], str]:
    """A graph that merges neighbours level by level, and the key of its root."""
    token, graph = uuid4().hex, dict[str, Task]()

    def add(name: str, work: Callable[..., Any], *inputs: str) -> str:
        key = f"{name}-{token}-{len(graph):09}"
        graph[key] = Task(key, partial(_attempt, work), *map(TaskRef, inputs))
        return key

    level = [add("summarize", call) for call in calls]
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=False)
        level = [add("merge", merge, *pair) for pair in pairs] + level[len(level) // 2 * 2 :]
    return graph, level[0]


def _attempt(work: Callable[..., T], *inputs: Any) -> T | FitwellError:
    """Refusals travel as values, and of two the earlier wins."""
    try:
        return next((i for i in inputs if isinstance(i, FitwellError)), None) or work(*inputs)
    except FitwellError as error:
        return error.with_traceback(None)


class _Embedded:
    def call(self, work: Callable[[], T]) -> Callable[[], T]:
        return partial(Context.run, copy_context(), work)

    def get(self, graph: dict[str, Task], key: str) -> Any:
        with thread_pool(thread_count(), "partition") as pool:
            return dask.threaded.get(graph, key, pool=pool)


class _Cluster:
    def __init__(self, address: str) -> None:
        self._client: Any = _connect(address)

    def call(self, work: Callable[[], T]) -> Callable[[], T]:
        return partial(_while_wanted, work)

    def get(self, graph: dict[str, Task], key: str) -> Any:
        from distributed import KilledWorker

        try:
            future = self._client.get(graph, key, sync=False)
            try:
                return self._wait(future)
            finally:
                future.release()  # which cancels whatever is left
        except KilledWorker:
            raise Busy("Dask workers keep dying on this fit. They may lack memory.") from None
        except (OSError, CancelledError):
            raise Busy("The connection to the Dask scheduler was lost.") from None

    def _wait(self, future: Any) -> Any:
        staffed = monotonic()
        while True:
            checkpoint()
            try:
                return future.result(POLL_SECONDS)
            except TimeoutError:
                if self._client.status != "running":
                    raise ConnectionError from None
            if self._client.sync(self._client.scheduler.ncores, callback_timeout=SILENT_SECONDS):
                staffed = monotonic()
            elif monotonic() > staffed + WORKERLESS_SECONDS:
                raise Busy("The Dask scheduler has no workers.")


_clients: dict[str, "Client"] = {}
_connecting = threading.Lock()


def _connect(address: str) -> "Client":
    """A client that is shared by all fits, and made again once its connection has failed."""
    from distributed import Client

    unreachable = Busy("The Dask scheduler (FITWELL_DASK_SCHEDULER) cannot be reached.")
    if not _connecting.acquire(timeout=2 * CONNECT_SECONDS):
        raise unreachable
    try:
        if address not in _clients or _clients[address].status != "running":
            _clients[address] = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        return _clients[address]
    except OSError:
        raise unreachable from None
    finally:
        _connecting.release()


def _while_wanted(work: Callable[[], T]) -> T:
    """Run a task on a worker, and stop it if it is cancelled. Dask itself lets it run on."""
    from distributed import Reschedule, get_worker

    worker, deadline, finished = get_worker(), Deadline(float("inf")), threading.Event()
    task = worker.state.tasks.get(worker.get_current_task())

    def watch() -> None:
        while not finished.wait(POLL_SECONDS):
            if task is None or task.state == "cancelled":
                deadline.cancel()

    threading.Thread(target=watch, daemon=True).start()
    try:
        return deadline.run(work)
    except Interrupted:
        raise Reschedule from None  # it runs again only if the scheduler wants it after all
    finally:
        finished.set()
