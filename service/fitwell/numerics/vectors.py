"""Operations on vectors, for compiled code.

Throughout this folder a matrix is stored with one of its columns in each row of the array, which
is how LAPACK expects it and lets loops run over contiguous memory.
"""

import math

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.numerics.jit import INTS_OUT, MATRIX, REORDER, VECTOR, kernel, subroutine
from fitwell.numerics.simd import (
    LANES,
    fma,
    greater,
    greatest,
    lesser,
    load,
    peek,
    read,
    splat,
    total,
    write,
)

EPSILON = 2.0**-52

# Between these, a sum of squares has lost nothing to underflow or overflow.
_LEAST_SQUARE, _MOST_SQUARE = 1e-280, 1e280
_RESCUE = 2.0**600


@subroutine(allocates=True)
def vector(size: int) -> Array:
    """Zeros. Numba compiles `np.zeros` anew for each way of calling it, and this only once."""
    return np.zeros(size)


@subroutine(allocates=True)
def matrix(rows: int, columns: int) -> Array:
    return np.zeros((rows, columns))


@subroutine(fastmath=REORDER)
def dot(a: Array, b: Array) -> float:
    """Over the length of `a`."""
    result = 0.0
    for i in range(len(a)):
        result += a[i] * b[i]
    return float(result)


@subroutine()
def norm(values: Array) -> float:
    """The Euclidean norm, right even where its square is outside float64."""
    square = dot(values, values)
    if _LEAST_SQUARE < square < _MOST_SQUARE:
        return math.sqrt(square)
    unit, square = _RESCUE if square < 1.0 else 1.0 / _RESCUE, 0.0
    for i in range(len(values)):
        square += (values[i] * unit) * (values[i] * unit)
    return math.sqrt(square) / unit


@subroutine(fastmath=REORDER)
def add_multiple(target: Array, factor: float, source: Array) -> None:
    """target += factor·source, over the length of `target`."""
    for i in range(len(target)):
        target[i] += factor * source[i]


@subroutine()
def set_multiple(target: Array, factor: float, source: Array) -> None:
    """target = factor·source, over the length of `target`."""
    for i in range(len(target)):
        target[i] = factor * source[i]


@subroutine(fastmath=REORDER)
def rotate(a: Array, b: Array, cosine: float, sine: float) -> None:
    """A Givens rotation, as BLAS's `drot`, over the length of `a`."""
    for i in range(len(a)):
        a[i], b[i] = cosine * a[i] + sine * b[i], cosine * b[i] - sine * a[i]


@subroutine()
def largest(values: Array) -> float:
    """The greatest magnitude."""
    most = 0.0
    for i in range(len(values)):
        most = greater(most, abs(values[i]))
    return most


@subroutine()
def extent(
    values: Array, first: int, count: int, step: int, low: float, high: float
) -> tuple[float, float]:
    """Widen a range to hold `count` numbers, none NaN, that lie `step` apart from a flat index."""
    lows, highs, whole = splat(low), splat(high), count & -LANES if step == 1 else 0
    for i in range(first, first + whole, LANES):
        lows, highs = lesser(lows, load(values, i)), greater(highs, load(values, i))
    low, high = -greatest(-lows), greatest(highs)
    for i in range(whole, count):
        value = peek(values, first + i * step)
        low, high = lesser(low, value), greater(high, value)
    return low, high


@subroutine()
def unit_for(size: float) -> float:
    """The power of two that takes `size` into [½, 1), so that scaling by it rounds nothing."""
    return math.ldexp(1.0, max(-1020, min(1020, -math.frexp(size)[1])))


# These take rows of a block by their index, and a `width` of whole lanes, which leaves their
# loops no remainder.


@subroutine(forceinline=True)
def dot_rows(block: Array, a: int, b: int, width: int) -> float:
    """block[a, :width] · block[b, :width]"""
    first = second = third = fourth = splat(0.0)  # four sums hide the latency of each
    whole = width & -4 * LANES
    for i in range(0, whole, 4 * LANES):
        j, k, m = i + LANES, i + 2 * LANES, i + 3 * LANES
        first = fma(read(block, a, i), read(block, b, i), first)
        second = fma(read(block, a, j), read(block, b, j), second)
        third = fma(read(block, a, k), read(block, b, k), third)
        fourth = fma(read(block, a, m), read(block, b, m), fourth)
    for i in range(whole, width, LANES):
        first = fma(read(block, a, i), read(block, b, i), first)
    return total((first + second) + (third + fourth))


@subroutine(forceinline=True)
def add_row(block: Array, target: int, factor: float, source: int, width: int) -> None:
    """block[target, :width] += factor·block[source, :width]"""
    for i in range(0, width, LANES):
        write(block, target, i, fma(factor, read(block, source, i), read(block, target, i)))


@subroutine(forceinline=True)
def scale_row(block: Array, row: int, factor: float, width: int) -> None:
    """block[row, :width] *= factor, except that a factor of 0 clears infinities and NaN too."""
    for i in range(0, width, LANES):
        write(block, row, i, factor * read(block, row, i) if factor else splat(0.0))


# Rows are compared in runs of about this many numbers, which vectorise whatever a row's length.
_RUN = 1024


@kernel(VECTOR, allocates=False)
def all_finite(values: Array) -> bool:
    finite = True
    for index in range(len(values)):
        finite &= abs(values[index]) < np.inf
    return finite


@subroutine()
def _any_outside(values: Array, lows: Array, highs: Array) -> bool:
    found = False
    for index in range(len(values)):
        found |= (values[index] < lows[index]) | (values[index] > highs[index])
    return found


@kernel(MATRIX, VECTOR, VECTOR, INTS_OUT)
def count_outside(x: Array, low: Array, high: Array, strays: Indices) -> int:
    """The rows with a value outside its feature's range. `strays` gets 1 for each such feature."""
    rows, features = x.shape
    step = min(1 + _RUN // features, rows)
    lows, highs = np.empty(step * features), np.empty(step * features)
    for row in range(step):
        for feature in range(features):
            lows[row * features + feature] = low[feature]
            highs[row * features + feature] = high[feature]
    count = 0
    for start in range(0, rows, max(step, 1)):
        run = x[start : start + step]
        if _any_outside(run.ravel(), lows, highs):
            for row in range(len(run)):
                outside = False
                for feature in range(features):
                    if not low[feature] <= run[row, feature] <= high[feature]:
                        strays[feature], outside = 1, True
                count += outside
    return count
