"""The routines of BLAS and LAPACK that kernels call, with the arguments that their manuals give.

Fortran reads each row of an array as a column, so the entries [i, j ≤ i] are its UPPER triangle.
A LAPACK routine returns its `info`.
"""

from fitwell.numerics.fortran import routine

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
