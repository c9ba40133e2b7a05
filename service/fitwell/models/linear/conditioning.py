"""The condition numbers of a linear fit.

Extreme singular values are found as the 2-norms of a matrix and of its inverse, by Lanczos's
method. A norm is well conditioned, so the least singular value keeps its digits however small it
is. The four norms of a fit are ‖D‖, ‖D⁻¹‖, ‖Z‖ and ‖Z⁻¹‖, where D is the design matrix in the
data's units (up to a factor), and Z holds the centred terms as a penalty scales them.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.models.linear.factor import EXPONENT, FIGURES_OUT, MEAN, Factors, rescale
from fitwell.numerics.gram import gram_of
from fitwell.numerics.jit import BOOL, INT, INTS, MATRICES, MATRICES_OUT, MATRIX, kernel, subroutine
from fitwell.numerics.lapack import UPPER, dsymv
from fitwell.numerics.vectors import add_multiple, dot, largest, matrix, set_multiple, vector
from fitwell.runtime.threads import parallel_map
from fitwell.specs.results import ConditionNumbers

# A singular design's figure is null, so that of any other stops where its square is finite.
_GREATEST = 1e150
# Entries are cut off here, far past where a condition number means more than "at least 1e14".
_CEILING = 1e70
# From here on, each of the four norms takes long enough to be a piece of work.
_THREADED_TERMS = 80
# Lanczos's method stops when the eigenvalue grows by less than this share of itself.
_SETTLED = 1e-13
# A product with up to this many rows takes less time than the call to BLAS would.
_FEW_FOR_BLAS = 8


def condition_numbers(norms: Sequence[float], ridge: float) -> ConditionNumbers:
    """The member of a response, from the four norms of a fit and its ridge."""
    design, inverse, top, inverse_top = norms
    design, root = min(design * inverse, _GREATEST), math.sqrt(ridge)
    least = math.hypot(1.0 / inverse_top if inverse_top else 0.0, root)
    regularized = math.hypot(top, root) / least if least > 0.0 else math.nan
    return {"design": design, "gram": design * design, "regularized": regularized}


def singular_norms(top: float = math.nan) -> Array:
    """The norms of one series whose terms are dependent. A ridge needs the `top` one, ‖Z‖."""
    return np.array([[[math.nan, math.nan, top, math.inf]]])


def extreme_norms(factors: Factors, scales: Array, counts: Indices | None = None) -> Array:
    """The four norms of each series, whose terms are independent and are divided by `scales`.

    The result is shaped (series, counts, 4), and is for the first so many terms: by default, all.
    """
    design = factors.bases.design
    counts = np.array([design.count]) if counts is None else counts
    norms = np.empty((len(scales), len(counts), 4))
    own = factors.figures, factors.term_columns, factors.term_sizes, factors.function_weights
    fill = partial(_norms_each, *own, scales, design.intercept, counts, norms)
    if design.count < _THREADED_TERMS:
        fill(0, 4)
    else:
        parallel_map(lambda which: fill(which, which + 1), range(4))
    return norms


@kernel(FIGURES_OUT, *[MATRICES] * 3, MATRIX, BOOL, INTS, MATRICES_OUT, INT, INT)
def _norms_each(
    figures: Any,
    columns: Array,
    term_sizes: Array,
    functions: Array,
    scales: Array,
    centred: bool,
    counts: Indices,
    norms: Array,
    start: int,
    stop: int,
) -> None:
    """Fill in the norms from `start` to `stop`. `functions` are given as weights of the terms."""
    terms = counts[-1]
    units, with_ones, without = (
        vector(terms + 1),
        matrix(terms + 1, terms + 1),
        matrix(terms, terms),
    )
    for s in range(len(norms)):
        units[0], root = 1.0, math.sqrt(figures[s].weight) if centred else 0.0
        for t in range(terms):
            exponent = term_sizes[s, EXPONENT, t] - (0.0 if centred else term_sizes[s, EXPONENT, 0])
            units[t + 1] = rescale(1.0, max(-900.0, min(900.0, exponent)))
        for which in range(start, stop):
            rows = with_ones if which < 2 else without
            if which < 2:
                with_ones[0] = 0.0
                with_ones[0, 0] = root if which == 0 else functions[s, 0, 0]
            for t in range(terms):
                if which == 0:
                    rows[t + 1, 0] = root * term_sizes[s, MEAN, t] * units[t + 1]
                    for j in range(terms):
                        rows[t + 1, j + 1] = units[t + 1] * columns[s, t, j]
                elif which == 1:
                    for j in range(terms + 1):
                        rows[t + 1, j] = functions[s, t + 1, j] / units[j]
                elif which == 2:
                    for j in range(terms):
                        rows[t, j] = columns[s, t, j] / scales[s, t]
                else:
                    for j in range(terms):
                        rows[t, j] = functions[s, t + 1, j + 1] * scales[s, j]
            extra = len(rows) - terms
            unit, gram = _scaled_gram(rows, counts[0] + extra)
            for i, count in enumerate(counts):
                norms[s, i, which] = unit * math.sqrt(top_eigenvalue(gram, count + extra))


@subroutine(allocates=True)
def _scaled_gram(rows: Array, leading: int) -> tuple[float, Array]:
    """The greatest entry of the `leading` rows, and the Gram matrix of all the rows once they have
    been divided by it in place."""
    flat = rows.reshape(-1)
    for i in range(len(flat)):
        flat[i] = flat[i] if abs(flat[i]) < 1e300 else 1e300
    unit = max(1e-300, largest(flat[: leading * rows.shape[1]]))
    for i in range(len(flat)):
        flat[i] = max(-_CEILING, min(_CEILING, flat[i] / unit))
    return unit, gram_of(rows)


@subroutine()
def _top_of_tridiagonal(diagonal: Array, beside: Array, size: int) -> float:
    """Laguerre's method, down from Gershgorin's bound. `beside[i]` joins rows i − 1 and i."""
    value = 0.0
    for i in range(size):
        value = max(value, diagonal[i] + beside[i] + (beside[i + 1] if i + 1 < size else 0.0))
    for _ in range(50):
        inverse = slope = bend = first = second = 0.0
        for i in range(size):
            coupling = beside[i] * beside[i] * inverse
            pivot = value - diagonal[i] - coupling
            if not pivot > 0.0:
                return value
            inverse = 1.0 / pivot
            bend = coupling * (bend - 2.0 * slope * slope) * inverse
            slope = (1.0 + coupling * slope) * inverse
            first, second = first + slope, second + slope * slope - bend
        step = size / (first + math.sqrt(max(0.0, (size - 1) * (size * second - first * first))))
        value -= step
        if not step > 1e-15 * value:
            break
    return value


@subroutine()
def _multiply(gram: Array, factor: float, values: Array, out: Array) -> None:
    """out = factor·gram·values, for the leading block."""
    size = len(out)
    if size > _FEW_FOR_BLAS:
        dsymv(UPPER, size, factor, gram, len(gram), values, 1, 0.0, out, 1)
        return
    for i in range(size):
        total = 0.0
        for j in range(size):
            total += factor * gram[max(i, j), min(i, j)] * values[j]
        out[i] = total


@kernel(MATRIX, INT)
def top_eigenvalue(gram: Array, size: int) -> float:
    """Of the leading block, from its entries [i, j ≤ i]."""
    limit, unit = 2 * size + 20, 0.0
    work = matrix(5, limit + 1)
    diagonal, beside = work[0], work[1]
    current, previous, following = work[2, :size], work[3, :size], work[4, :size]
    for i in range(size):
        unit = max(unit, gram[i, i])
        current[i] = (0.3 + (i + 1) * (i + 2) * 0.6180339887498949) % 1.0 - 0.4
    if not unit > 0.0:
        return 0.0
    set_multiple(current, 1.0 / math.sqrt(dot(current, current)), current)
    value, check = 0.0, 5
    for j in range(limit):
        _multiply(gram, 1.0 / unit, current, following)
        add_multiple(following, -beside[j], previous)
        diagonal[j] = dot(following, current)
        add_multiple(following, -diagonal[j], current)
        beside[j + 1] = math.sqrt(dot(following, following))
        exhausted = not beside[j + 1] > 1e-11
        if exhausted or j == check:
            earlier, value = value, _top_of_tridiagonal(diagonal, beside, j + 1)
            if exhausted or value - earlier <= _SETTLED * value:
                break
            check += 2 + j // 8
        previous, current, following = current, following, previous
        set_multiple(current, 1.0 / beside[j + 1], current)
    return value * unit
