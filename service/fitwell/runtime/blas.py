"""BLAS on one thread. Its own threads would compete with ours, and change how sums are rounded.

MKL, and OpenBLAS on OpenMP, keep a limit for each thread that calls them. The others keep one for
the process. `threadpool_limits` serves neither kind when calls overlap, and looks for the libraries
anew each time, for milliseconds.
"""

import ctypes
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from threading import Lock, get_ident
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class _Limit:
    """How to read and set the number of threads of one library."""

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
    """A forked child has none of them, so none will finish, or release the lock."""
    global _lock
    _lock = Lock()
    _callers.intersection_update({get_ident()})
    if not _callers:
        _restore(_changed)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
