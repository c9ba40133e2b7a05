"""The time and the memory that work may take.

Work calls `checkpoint` between bounded steps, so that it stops at its deadline. It announces with
`reserve` the memory that it is about to use, so that a server can refuse it in time.
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from time import monotonic
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")

# The work that goes between two checkpoints, in rough nanoseconds.
SLICE = 4_000_000


class Interrupted(BaseException):
    """The work's time is up, or nobody waits for it. No `except Exception` swallows it."""

    best: Any = None
    """The `BestPoint` of an iterative fit, if it had found one."""


class Deadline:
    __slots__ = ("clock", "expires")

    def __init__(self, seconds: float, clock: Callable[[], float] = monotonic) -> None:
        self.clock = clock
        self.expires = clock() + seconds

    def cancel(self) -> None:
        self.expires = -math.inf

    def run(self, work: Callable[[], T]) -> T:
        """Call `work`, whose checkpoints obey this deadline."""
        token = _current.set(self)
        try:
            return work()
        finally:
            _current.reset(token)


_current: ContextVar[Deadline | None] = ContextVar("deadline", default=None)


def checkpoint() -> None:
    """Raise `Interrupted` if the current deadline has passed."""
    deadline = _current.get()
    if deadline is not None and deadline.clock() > deadline.expires:
        raise Interrupted


def if_time_allows(work: Callable[[], T]) -> T | None:
    """What optional work gives, or None if it takes more than half of the time that is left."""
    outer = _current.get()
    if outer is None:
        return work()
    try:
        return _Share(outer).run(work)
    except Interrupted:
        checkpoint()
        return None


class _Share(Deadline):
    """Half of what is left of another deadline. It ends too when that one is cancelled."""

    def __init__(self, outer: Deadline) -> None:
        def clock() -> float:
            now = outer.clock()
            return math.inf if now > outer.expires else now

        self.clock, self.expires = clock, 0.5 * (outer.clock() + outer.expires)


Admit: TypeAlias = Callable[[int, int], None]
"""Hears of work on about so many numbers, in so many more bytes. It raises to refuse."""

_admit: ContextVar[Admit | None] = ContextVar("admit", default=None)


def reserve(size: int, cells: int | None = None) -> None:
    """Announce `size` more bytes, and work on `cells` numbers if that is not in proportion."""
    if (admit := _admit.get()) is not None:
        admit(size // 4 if cells is None else cells, size)


def run_metered(admit: Admit, work: Callable[[], T]) -> T:
    """Call `work`, whose reservations go to `admit`."""
    token = _admit.set(admit)
    try:
        return work()
    finally:
        _admit.reset(token)
