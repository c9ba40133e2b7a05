"""Parallel work whose answer does not depend on the number of threads.

Callers cut their work into pieces by its size alone and combine the results in order.
BLAS runs on one thread inside each piece: see `blas`.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from itertools import count
from typing import Any, TypeVar

from fitwell.runtime.blas import limit_this_thread
from fitwell.runtime.deadline import checkpoint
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


if hasattr(os, "register_at_fork"):  # a forked child has the pool, but none of its threads
    os.register_at_fork(after_in_child=_helpers.cache_clear)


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
