"""The two ways to declare compiled code.

A `kernel` has one fixed signature. Its first call loads it from disk, or else compiles it. Python
calls it, and so may compiled code, which then shares its machine code. A `subroutine` is called
only from compiled code, and is copied into each kernel that uses it.

With NUMBA_DISABLE_JIT=1 both are plain Python, to be stepped through with every index checked.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.extending import register_jitable

from fitwell.numerics.compiler import Kernel, Subroutine
from fitwell.numerics.fingerprint import COMPILED_AS_WRITTEN
from fitwell.numerics.interpreter import interpreted, interpreted_kernel

F = TypeVar("F", bound=Callable[..., Any])

# Types for signatures. A read-only type accepts writable arrays too.
FLOAT, INT, BOOL, NONE = types.float64, types.int64, types.boolean, types.none
VECTOR = types.Array(FLOAT, 1, "C", readonly=True)
MATRIX = types.Array(FLOAT, 2, "C", readonly=True)
CUBE = types.Array(FLOAT, 3, "C", readonly=True)
INTS = types.Array(INT, 1, "C", readonly=True)
INT_MATRIX = types.Array(INT, 2, "C", readonly=True)
VECTOR_OUT, MATRIX_OUT, INTS_OUT = FLOAT[::1], FLOAT[:, ::1], INT[::1]
# A matrix for each series.
MATRICES, MATRICES_OUT = types.Array(FLOAT, 3, "C", readonly=True), FLOAT[:, :, ::1]

# Lets sums vectorise. Full fastmath would also assume that there is no NaN or infinity.
REORDER = frozenset({"reassoc", "contract"})

_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(
    *arguments: Any,
    allocates: bool = True,
    brief: bool = False,
    fastmath: frozenset[str] = frozenset(),
) -> Callable[[F], F]:
    """Compile a function for these argument types. It runs without the GIL.

    One that neither makes nor returns arrays is called faster with `allocates=False`. A `brief` one
    keeps the GIL, since getting it back from another thread would take longer than its work.
    """

    def declare(function: F) -> F:
        if function.__code__.co_argcount != len(arguments):
            raise TypeError(f"{function.__name__} needs one type for each of its arguments")
        if numba.config.DISABLE_JIT:
            return cast(F, interpreted_kernel(function, arguments))
        options = _OPTIONS | {"nogil": not brief, "fastmath": set(fastmath), "_nrt": allocates}
        return cast(F, Kernel(function, arguments, options))

    return declare


def subroutine(
    *, allocates: bool = False, fastmath: frozenset[str] = frozenset(), **options: Any
) -> Callable[[F], F]:
    """Mark a function that only compiled code calls. `options` are those of `numba.njit`.

    Only one that `allocates` may make arrays, or take new ones from other functions. The rest
    count no references, which would cost an atomic operation for each slice.
    """
    options |= _OPTIONS | {"no_cpython_wrapper": True, "fastmath": set(fastmath), "_nrt": allocates}

    def declare(function: F) -> F:
        if numba.config.DISABLE_JIT:
            return cast(F, interpreted(function))
        return cast(F, Subroutine(function, options))

    return declare


def jitable(function: F) -> F:
    """A function that runs as Python when Python calls it, and is compiled into kernels."""
    if numba.config.DISABLE_JIT:
        return cast(F, interpreted(function))
    COMPILED_AS_WRITTEN.add(function)
    return cast(F, register_jitable(error_model="numpy")(function))
