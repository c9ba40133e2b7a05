"""Gram matrices, and the Cholesky, QR and singular value decompositions.

Of a Gram matrix only the entries [i, j ≤ i] are filled. Of an upper triangular R,
`triangle[j, : j + 1]` is column j, and the rest is ignored.

QR is by Householder reflections, and Q is never formed. A right-hand side goes in as one more
column, and comes out as Qᵀy above the norm of its residual.

The SVD is by one-sided Jacobi rotations, as in LAPACK's `dgesvj`. Unlike methods that first reduce
the matrix to two diagonals, it keeps the digits of small singular values however the columns are
scaled (Demmel and Veselić, 1992).
"""

import math

from fitwell.arrays import Array, Indices
from fitwell.numerics.jit import (
    INT,
    INTS_OUT,
    MATRIX,
    MATRIX_OUT,
    REORDER,
    VECTOR,
    kernel,
    subroutine,
)
from fitwell.numerics.lapack import PLAIN, TRANSPOSED, UPPER, dpotrf, dsyrk, dtpqrt, dtrtri
from fitwell.numerics.simd import LANES
from fitwell.numerics.vectors import (
    EPSILON,
    add_multiple,
    add_row,
    dot,
    dot_rows,
    matrix,
    norm,
    rotate,
    scale_row,
    set_multiple,
    vector,
)

# Up to this many columns, BLAS spends longer arranging a block than multiplying it.
_MOST_TILED_COLUMNS = 128


@kernel(MATRIX_OUT, MATRIX, INT, allocates=False)
def add_gram(gram: Array, block: Array, count: int) -> None:
    """gram += B @ B.T, where B is block[: len(gram), :count]."""
    size = len(gram)
    if size <= _MOST_TILED_COLUMNS:
        _add_by_tiles(gram, block, count)
    elif count:
        dsyrk(UPPER, TRANSPOSED, size, count, 1.0, block, block.shape[1], 1.0, gram, size)


@subroutine(allocates=True)
def gram_of(columns: Array) -> Array:
    gram = matrix(len(columns), len(columns))
    add_gram(gram, columns, columns.shape[1])
    return gram


@subroutine(fastmath=REORDER)
def _add_by_tiles(gram: Array, block: Array, count: int) -> None:
    """Three columns by three, whose nine sums stay in registers."""
    last = len(gram) - 1
    for i in range(0, last + 1, 3):
        a, b, c = block[i], block[min(i + 1, last)], block[min(i + 2, last)]
        for j in range(0, i + 1, 3):
            p, q, r = block[j], block[min(j + 1, last)], block[min(j + 2, last)]
            ap = aq = ar = bp = bq = br = cp = cq = cr = 0.0
            for k in range(count):
                ap, aq, ar = ap + a[k] * p[k], aq + a[k] * q[k], ar + a[k] * r[k]
                bp, bq, br = bp + b[k] * p[k], bq + b[k] * q[k], br + b[k] * r[k]
                cp, cq, cr = cp + c[k] * p[k], cq + c[k] * q[k], cr + c[k] * r[k]
            sums = (ap, aq, ar, bp, bq, br, cp, cq, cr)
            for k in range(9):
                if j + k % 3 <= i + k // 3 <= last:
                    gram[i + k // 3, j + k % 3] += sums[k]


@subroutine()
def multiply_triangle(triangle: Array, values: Array, size: int, out: Array) -> None:
    """out = R·values, for the leading `size` columns."""
    for i in range(size):
        result = 0.0
        for j in range(i, size):
            result += triangle[j, i] * values[j]
        out[i] = result


@subroutine()
def solve_triangle(triangle: Array, values: Array, size: int) -> None:
    """Replace `values[:size]` by R⁻¹·values: back substitution."""
    for j in range(size - 1, -1, -1):
        values[j] /= triangle[j, j]
        add_multiple(values[:j], -values[j], triangle[j])


@subroutine()
def solve_transposed(triangle: Array, values: Array, size: int) -> None:
    """Replace `values[:size]` by R⁻ᵀ·values: forward substitution."""
    for j in range(size):
        values[j] = (values[j] - dot(values[:j], triangle[j])) / triangle[j, j]


@subroutine()
def cholesky(gram: Array) -> bool:
    """Replace a Gram matrix by the R for which it is RᵀR. False if it is not positive definite."""
    return len(gram) == 0 or dpotrf(UPPER, len(gram), gram, len(gram)) == 0


@kernel(MATRIX_OUT, VECTOR, allocates=False)
def invert_triangle(triangle: Array, norms: Array) -> float:
    """Invert R in place. Returns Σ ‖norms·R⁻¹‖², or infinity if R is singular.

    With the norms of R's columns, that is the sum of the variance inflation factors.
    """
    size, inflation = len(triangle), 0.0
    if size and dtrtri(UPPER, PLAIN, size, triangle, size):
        return math.inf
    for j in range(size):
        for i in range(j + 1):
            inflation += (triangle[j, i] * norms[i]) ** 2
    return inflation


# Past this many columns, LAPACK's matrix products beat one reflection at a time.
_FEW_COLUMNS = 96

# A pivot of this length can multiply any column without leaving float64. Others are rescaled.
_SHORTEST, _LONGEST = 1e-15, 1e15

# The reciprocal of anything shorter would overflow.
_NOTHING = 1e-305

# The noise of other columns never explains more than this share of a column.
BORROWED_NOISE = 1e-5


@kernel(MATRIX_OUT, MATRIX_OUT, INT)
def update_qr(triangle: Array, block: Array, count: int) -> None:
    """Add the rows held in `block[: len(triangle), :count]`, which are destroyed, to a triangle.

    From a triangle of zeros, block after block, this is the tall-skinny QR of LAPACK's `dlatsqr`.
    Another triangle, with zeros below its diagonal, is a block too. It is fastest on rows that
    are padded with zeros to whole lanes.
    """
    size = len(triangle)
    if size <= _FEW_COLUMNS and count % LANES == 0:
        for k in range(size):
            _reflect_into(triangle, block, k, count)
    elif size and count:
        panel = min(size, 4 if size < 64 else 8 if size < 400 else 32)
        blocked, work = matrix(size, panel), matrix(size, panel)
        dtpqrt(count, size, 0, panel, triangle, size, block, block.shape[1], blocked, panel, work)


@subroutine(forceinline=True)
def _reflect_into(triangle: Array, block: Array, k: int, width: int) -> None:
    """Move column k of the block into the triangle's diagonal, and reflect the later ones alike."""
    top, unit, square = triangle[k, k], 1.0, dot_rows(block, k, k, width)
    if not _SHORTEST**2 < square + top * top < _LONGEST**2:
        unit = max(norm(block[k, :width]), abs(top))
        if unit < _NOTHING:
            return
        scale_row(block, k, 1.0 / unit, width)
        top, square = top / unit, dot_rows(block, k, k, width)
    diagonal = -math.copysign(math.sqrt(top * top + square), top)
    triangle[k, k], head = diagonal * unit, top - diagonal
    strength = 1.0 / (diagonal * head)
    for j in range(k + 1, len(triangle)):
        shift = strength * (head * triangle[j, k] + dot_rows(block, k, j, width))
        triangle[j, k] += shift * head
        add_row(block, j, shift, k, width)


@subroutine()
def make_reflector(values: Array) -> tuple[float, float]:
    """Turn `values` into v, where I − βvvᵀ maps them to (pivot, 0, …). Returns β and pivot."""
    pivot = -math.copysign(norm(values), values[0])
    lead = values[0] - pivot
    for i in range(len(values)):
        values[i] /= lead
    values[0] = 1.0
    return -lead / pivot, pivot


@subroutine()
def reflect(values: Array, beta: float, reflector: Array) -> None:
    """Multiply `values` by I − βvvᵀ."""
    add_multiple(values, -beta * dot(values, reflector), reflector)


@kernel(MATRIX_OUT, VECTOR, VECTOR, INTS_OUT, INT, INT, INT)
def rank_detecting_qr(
    columns: Array, norms: Array, noise: Array, live: Indices, rank: int, start: int, stop: int
) -> int:
    """Triangulate columns `start` to `stop`, passing over dependent ones. Returns the new rank.

    `noise` is the norm of each column's rounding errors, and `live[:rank]` lists the independent
    columns so far. It does not pivot, so the first columns of the factor are a factor of the
    first columns, and of two dependent columns it is the later one that is passed over.
    """
    for t in range(start, stop):
        rest = columns[t, rank:]
        if _is_dependent(columns, t, norms, noise, live[:rank]):
            set_multiple(rest, 0.0, rest)
            continue
        height = len(rest)
        while rest[height - 1] == 0.0:
            height -= 1
        if height > 1:
            reflector = rest[:height]
            beta, pivot = make_reflector(reflector)
            for later in range(t + 1, len(columns)):
                reflect(columns[later, rank : rank + height], beta, reflector)
            set_multiple(reflector, 0.0, reflector)
            rest[0] = pivot
        live[rank], rank = t, rank + 1
    return rank


@subroutine(allocates=True)
def _is_dependent(columns: Array, t: int, norms: Array, noise: Array, live: Indices) -> bool:
    """Whether noise, its own or that of the live columns it follows, explains the rest of `t`."""
    rank = len(live)
    excess = norm(columns[t, rank:]) - noise[t]
    if excess > BORROWED_NOISE * norms[t]:
        return False
    rest = vector(rank)
    set_multiple(rest, 1.0, columns[t])
    for j in range(rank - 1 if excess > 0.0 else -1, -1, -1):
        share = rest[j] / columns[live[j], j]
        add_multiple(rest[:j], -share, columns[live[j]])
        excess -= abs(share) * noise[live[j]]
    return not excess > 0.0


# Jacobi's method converges quadratically, in under ten sweeps on all but contrived matrices.
MOST_SWEEPS = 40

# An inner product below this has lost digits to underflow.
_NEGLIGIBLE = 1e-300

# Columns further apart than this have squares that leave float64. The condition number is
# then far past the 1e14 up to which it is exact.
_WIDEST_RANGE = 1e-100


@kernel(MATRIX_OUT, MATRIX_OUT, INT, allocates=False)
def jacobi_svd(left: Array, right: Array, size: int) -> None:
    """The SVD of a square A: `left[j, :size]` enters as column j and leaves as σⱼuⱼ.

    `right[j, :size]` leaves as vⱼ. The singular values come in no order.
    """
    for j in range(size):
        for i in range(size):
            right[j, i] = 1.0 if i == j else 0.0
    for _ in range(MOST_SWEEPS):
        if not jacobi_sweep(left[:size], right, size, 0, size):
            return


@kernel(MATRIX_OUT, MATRIX_OUT, INT, INT, INT, allocates=False)
def jacobi_sweep(left: Array, right: Array, height: int, start: int, stop: int) -> int:
    """Make columns `start` to `stop` of `left[:, :height]` orthogonal to each later one in turn.

    The square `right` is rotated alike. Returns the rotations made: none in a whole sweep is
    convergence. A pair is left alone only when its inner product is lost in its own rounding,
    however small it is beside their norms, so that tiny entries come out right too.
    """
    rotations, tolerance, count = 0, 4.0 * EPSILON * math.sqrt(height), len(left)
    for i in range(start, stop):
        for j in range(i + 1, count):
            aa, bb, ab, parts = _products(left[i, :height], left[j])
            if abs(ab) > tolerance * parts + _NEGLIGIBLE:
                cosine, sine = _rotation(0.5 * (aa - bb), ab)
                rotate(left[i, :height], left[j], cosine, sine)
                rotate(right[i, :count], right[j], cosine, sine)
                rotations += 1
    return rotations


@subroutine(fastmath=REORDER)
def _products(a: Array, b: Array) -> tuple[float, float, float, float]:
    aa = bb = ab = parts = 0.0
    for i in range(len(a)):
        aa, bb = aa + a[i] * a[i], bb + b[i] * b[i]
        ab, parts = ab + a[i] * b[i], parts + abs(a[i] * b[i])
    return aa, bb, ab, parts


@subroutine(forceinline=True)
def _rotation(half: float, cross: float) -> tuple[float, float]:
    """The cosine and sine of the least angle θ with tan 2θ = cross/half."""
    square = half * half + cross * cross
    length = math.sqrt(square) if _NEGLIGIBLE < square < math.inf else math.hypot(half, cross)
    tangent = cross / (half + math.copysign(length, half))
    cosine = 1.0 / math.sqrt(1.0 + tangent * tangent)
    return cosine, cosine * tangent


@kernel(MATRIX_OUT, MATRIX_OUT, INT, allocates=False)
def condition(columns: Array, scratch: Array, size: int) -> float:
    """σmax/σmin of the matrix whose columns are `columns[j, :size]`, which are destroyed."""
    longest = 0.0
    for j in range(size):
        longest = max(longest, norm(columns[j, :size]))
    for j in range(size):
        unit = min(longest, norm(columns[j, :size]) / _WIDEST_RANGE)
        if unit == 0.0:
            return math.inf
        for i in range(size):
            columns[j, i] /= unit
    jacobi_svd(columns, scratch, size)
    most, least = 0.0, math.inf
    for j in range(size):
        value = norm(columns[j, :size])
        most, least = max(most, value), min(least, value)
    return most / least
