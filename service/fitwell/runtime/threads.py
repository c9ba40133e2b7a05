"""Parallel work whose answer does not depend on the number of threads.

Callers cut their work into pieces by its size alone and combine the results in order. BLAS runs
on one thread inside each piece, since its own would compete with ours and change how sums are
rounded.
"""

import ctypes
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from itertools import count
from threading import Lock, get_ident
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from fitwell.runtime.budget import checkpoint
from fitwell.runtime.resources import available_cores as available_cores

T = TypeVar("T")
R = TypeVar("R")

_threads = available_cores()


def thread_pool(threads: int, name: str) -> ThreadPoolExecutor:
    """A pool whose threads may do numerical work."""
    return ThreadPoolExecutor(threads, f"fitwell-{name}", limit_this_thread)


@cache
def _helpers() -> ThreadPoolExecutor:
    return thread_pool(available_cores(), "piece")


def use_threads(threads: int) -> None:
    """Let each parallel job use at most this many threads, its caller's included."""
    global _threads
    _threads = threads


def thread_count() -> int:
    return _threads


def parallel_map(work: Callable[[T], R], pieces: Sequence[T]) -> list[R]:
    """`[work(piece) for piece in pieces]`, with a checkpoint before each piece.

    The caller works too and never waits for a helper that has not started, so calls may nest
    and a full pool only makes them slower. Of several failures, the first piece's is raised.
    """
    if len(pieces) == 1:
        checkpoint()
        return [work(pieces[0])]
    results: list[Any] = [None] * len(pieces)
    failures: dict[int, BaseException] = {}
    tickets = count()

    def drain() -> None:
        while not failures and (index := next(tickets)) < len(pieces):
            try:
                checkpoint()
                results[index] = work(pieces[index])
            except KeyboardInterrupt:
                raise
            except BaseException as failure:
                failures[index] = failure

    try:
        helpers = [
            _helpers().submit(copy_context().run, drain)
            for _ in range(min(_threads, len(pieces)) - 1)
        ]
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException as failure:  # Ctrl-C, after which the helpers must take no more pieces
        failures[-1] = failure
        raise
    if failures:
        raise failures[min(failures)]
    return results


def spans(length: int, size: int) -> list[slice]:
    """`range(length)` cut into consecutive slices of `size`, the last one shorter."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


@dataclass(frozen=True, eq=False)
class _Limit:
    """How to read and set the number of threads of one BLAS library.

    MKL, and OpenBLAS on OpenMP, keep a limit for each thread that calls them. The others keep one
    for the process. `threadpool_limits` serves neither kind when calls overlap, and looks for the
    libraries anew each time, for milliseconds.
    """

    get: Callable[[], int]
    set: Callable[[int], object]


_lock = Lock()
_callers: set[int] = set()
"""The threads that are at work. The last of them to finish restores the process's limits."""
_changed: dict[_Limit, int] = {}


def on_one_blas_thread(work: Callable[..., T], *arguments: Any) -> T:
    """Call `work`, and then leave BLAS as it was."""
    if (caller := get_ident()) in _callers:
        return work(*arguments)
    of_process, of_thread = _limits()
    own: dict[_Limit, int] = {}
    try:
        with _lock:
            _callers.add(caller)
            _lower(of_process, _changed)
        if of_thread:
            _lower(of_thread, own)
        return work(*arguments)
    finally:
        with _lock:
            _callers.discard(caller)
            if _changed and not _callers:
                _restore(_changed)
        if own:
            _restore(own)


def limit_this_thread() -> None:
    """Prepare a thread of our own, which never needs its limits back."""
    _lower(_limits()[1], {})


def _lower(limits: list[_Limit], before: dict[_Limit, int]) -> None:
    for limit in limits:
        if (threads := limit.get()) != 1:
            before.setdefault(limit, threads)
            limit.set(1)


def _restore(before: dict[_Limit, int]) -> None:
    for limit, threads in before.items():
        limit.set(threads)
    before.clear()


@cache
def _limits() -> tuple[list[_Limit], list[_Limit]]:
    """Those that belong to the process, and those that belong to the calling thread."""
    import_module("scipy.linalg")  # NumPy and SciPy each load their own
    of_process, of_thread = [], []
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        limit = _Limit(library.get_num_threads, library.set_num_threads)
        is_openblas = library.internal_api == "openblas"
        if library.internal_api == "mkl" or (is_openblas and library.threading_layer == "openmp"):
            of_thread.append(limit)
        else:
            of_process.append(_limit_of_openblas(library) if is_openblas else limit)
    return of_process, of_thread


def _limit_of_openblas(library: Any) -> _Limit:
    """Its own functions, since threadpoolctl ignores every thread but the first to set a limit."""
    functions = ctypes.PyDLL(library.filepath)
    name = next(name for name in library.check_symbols if hasattr(functions, name))
    return _Limit(functions[name], functions[name.replace("_get_", "_set_")])


def _forget_other_threads() -> None:
    """A forked child has none of them, so none will help, finish, or release the lock."""
    global _lock
    _helpers.cache_clear()
    _lock = Lock()
    _callers.intersection_update({get_ident()})
    if not _callers:
        _restore(_changed)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
