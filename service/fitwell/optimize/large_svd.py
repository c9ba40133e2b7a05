"""The SVD that steps take where parameters are many. LAPACK's is then several times as fast."""

import numpy as np

from fitwell.arrays import Array
from fitwell.numerics.jit import INT, MATRIX_OUT, kernel
from fitwell.numerics.lapack import routine
from fitwell.numerics.matrices import jacobi_svd
from fitwell.numerics.vectors import EPSILON, matrix, set_multiple, vector

# Up to this many columns, Jacobi's method is as fast.
FEW_COLUMNS = 32

_ALL = ord("A")

_dgesdd = routine(
    "lapack",
    "dgesdd",
    lambda job, m, n, a, lda, s, u, ldu, vt, ldvt, work, lwork, iwork: [
        *(n * lda, n, m * ldu, n * ldvt),
        *(lwork, 8 * n),
    ],
)


@kernel(MATRIX_OUT, MATRIX_OUT, INT)
def large_svd(left: Array, right: Array, size: int) -> None:
    """As `jacobi_svd`, but singular values within rounding of the largest come out as 0."""
    a, u, transposed = matrix(size, size), matrix(size, size), matrix(size, size)
    singular, work = vector(size), vector(4 * size * size + 80 * size)
    for j in range(size):
        set_multiple(a[j], 1.0, left[j])
    integers = np.empty(8 * size, np.int32)
    if _dgesdd(
        _ALL, size, size, a, size, singular, u, size, transposed, size, work, len(work), integers
    ):
        return jacobi_svd(left, right, size)
    for k in range(size):
        kept = singular[k] > size * EPSILON * singular[0]
        set_multiple(left[k, :size], singular[k] if kept else 0.0, u[k])
        for j in range(size):
            right[k, j] = transposed[j, k]
