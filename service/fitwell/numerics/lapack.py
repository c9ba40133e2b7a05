"""SciPy's BLAS and LAPACK, callable from compiled code.

SciPy's own wrappers cost microseconds a call and hold the GIL. These take Fortran's arguments
as plain values, and a LAPACK routine returns its `info` instead of taking it.

Fortran reads each row of an array as a column, so the entries [i, j ≤ i] are its UPPER triangle.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from fitwell.numerics.fingerprint import Linked
from fitwell.numerics.simd import extend

_INT = ir.IntType(32)


class _Routine(Linked):
    def __init__(self, library: str, name: str) -> None:
        self.library, self.name, self.symbol = library, name, f"fitwell.{name}"

    def link(self) -> object:
        binding.add_symbol(self.symbol, _address(self.library, self.name))
        return self.symbol


@cache
def _address(library: str, name: str) -> int:
    return int(get_cython_function_address(f"scipy.linalg.cython_{library}", name))


def routine(library: str, name: str, extents: Callable[..., list[int]]) -> Callable[..., int]:
    """A routine of "blas" or "lapack". SciPy is imported when a kernel that calls it is loaded.

    `extents` takes its arguments and gives how many numbers it touches in each array, in order.
    They are checked under NUMBA_DISABLE_JIT=1.
    """
    target = _Routine(library, name)

    def call(*arguments: Any) -> int:
        arrays = [value for value in arguments if isinstance(value, np.ndarray)]
        for array, extent in zip(arrays, extents(*arguments), strict=True):
            if extent > array.size or not array.flags.c_contiguous:
                raise IndexError(f"{name} needs {extent} contiguous numbers, not {array.shape}")
        info = ctypes.c_int(0)
        pointers = [*map(_by_reference, arguments), *[ctypes.byref(info)] * (library == "lapack")]
        ctypes.CFUNCTYPE(None)(_address(target.library, target.name))(*pointers)
        return info.value

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = []
        for kind, value in zip(signature.args, values, strict=True):
            if isinstance(kind, types.Array):
                pointers.append(context.make_array(kind)(context, builder, value).data)
            else:
                scalar = builder.trunc(value, _INT) if isinstance(kind, types.Integer) else value
                pointers.append(cgutils.alloca_once_value(builder, scalar))
        info = cgutils.alloca_once_value(builder, _INT(0))
        pointers += [info] * (library == "lapack")
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        function = cgutils.get_or_insert_function(builder.module, prototype, target.symbol)
        builder.call(function, [builder.bitcast(p, cgutils.voidptr_t) for p in pointers])
        return builder.load(info)

    extend(call, lambda *kinds: types.int32, lower)
    return call


def _by_reference(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(value.ctypes.data)
    return ctypes.byref(ctypes.c_double(value) if isinstance(value, float) else ctypes.c_int(value))


UPPER, LEFT, PLAIN, TRANSPOSED = (ord(letter) for letter in "ULNT")


def _matrix(rows: int, columns: int, stride: int, form: int = PLAIN) -> int:
    """The numbers from the first to the last of a matrix that is rows × columns in this form."""
    rows, columns = (rows, columns) if form == PLAIN else (columns, rows)
    return (columns - 1) * stride + rows if rows and columns else 0


def _vector(count: int, step: int) -> int:
    return _matrix(1, count, step)


dgemm = routine(
    "blas",
    "dgemm",
    lambda form_a, form_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc: [
        _matrix(m, k, lda, form_a),
        _matrix(k, n, ldb, form_b),
        _matrix(m, n, ldc),
    ],
)
dsymv = routine(
    "blas",
    "dsymv",
    lambda half, n, alpha, a, lda, x, incx, beta, y, incy: [
        _matrix(n, n, lda),
        _vector(n, incx),
        _vector(n, incy),
    ],
)
dsyrk = routine(
    "blas",
    "dsyrk",
    lambda half, form, n, k, alpha, a, lda, beta, c, ldc: [
        _matrix(n, k, lda, form),
        _matrix(n, n, ldc),
    ],
)
dtrsv = routine(
    "blas",
    "dtrsv",
    lambda half, form, unit, n, a, lda, x, incx: [_matrix(n, n, lda), _vector(n, incx)],
)
dpotrf = routine("lapack", "dpotrf", lambda half, n, a, lda: [_matrix(n, n, lda)])
dpstrf = routine(
    "lapack",
    "dpstrf",
    lambda half, n, a, lda, piv, rank, tol, work: [_matrix(n, n, lda), n, 1, 2 * n],
)
dtrtri = routine("lapack", "dtrtri", lambda half, unit, n, a, lda: [_matrix(n, n, lda)])
dtpqrt = routine(
    "lapack",
    "dtpqrt",
    lambda m, n, trapezoid, panel, a, lda, b, ldb, t, ldt, work: [
        _matrix(n, n, lda),
        _matrix(m, n, ldb),
        _matrix(panel, n, ldt),
        panel * n,
    ],
)
