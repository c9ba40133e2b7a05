"""The condition numbers of a linear fit.

Extreme singular values are found as the 2-norms of a matrix and of its inverse, by Lanczos's
method. A norm is well conditioned, so the least singular value keeps its digits however small it
is. The four norms of a fit are ‖D‖, ‖D⁻¹‖, ‖Z‖ and ‖Z⁻¹‖, where D is the design matrix in the
data's units (up to a factor), and Z holds the centred terms as a penalty scales them.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.models.linear.design.layout import LAYOUT, Layout
from fitwell.models.linear.factor import Factors, rescale
from fitwell.models.linear.state import EXPONENT, MEAN, NORM, STATE, STATES, State
from fitwell.numerics.jit import BOOL, INT, INTS, MATRICES, MATRIX, MATRIX_OUT, kernel, subroutine
from fitwell.numerics.lapack import UPPER, dsymv
from fitwell.numerics.matrices import gram_of
from fitwell.numerics.tables import Table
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


def singular_norms(top: float = math.nan) -> list[float]:
    """The norms of a fit whose terms are dependent. A ridge needs the `top` one, ‖Z‖."""
    return [math.nan, math.nan, top, math.inf]


def measure_norms(factors: Factors, penalised: bool) -> None:
    """Write the four norms of each series, whose terms must be independent."""
    _run(
        factors,
        partial(
            _norms_each,
            factors.states,
            factors.term_columns,
            factors.orthonormal_weights,
            penalised,
        ),
    )


def leading_norms(factors: Factors, counts: Indices) -> list[list[float]]:
    """The four norms of one penalised series' first so many terms, for each of these counts."""
    norms = np.empty((len(counts), 4))
    own = (factors.term_columns[0], factors.orthonormal_weights[0])
    _run(factors, partial(_fill_norms, factors.states, *own, True, counts, norms))
    return list(norms.tolist())


def _run(factors: Factors, fill: Callable[[Table, int, int], None]) -> None:
    layout = factors.design.layout
    if layout.size <= _THREADED_TERMS:
        fill(layout.record, 0, 4)
    else:
        parallel_map(lambda which: fill(layout.record, which, which + 1), range(4))


@kernel(STATES, MATRICES, MATRICES, BOOL, LAYOUT, INT, INT)
def _norms_each(
    states: Table,
    columns: Array,
    functions: Array,
    penalised: bool,
    layout: Layout,
    start: int,
    stop: int,
) -> None:
    counts = np.zeros(1, np.int64)
    counts[0] = layout.size - 1
    for s in range(len(states)):
        state = states[s]
        _fill_norms(
            state, columns[s], functions[s], penalised, counts, state.norms, layout, start, stop
        )


@kernel(STATE, MATRIX, MATRIX, BOOL, INTS, MATRIX_OUT, LAYOUT, INT, INT)
def _fill_norms(
    state: State,
    columns: Array,
    functions: Array,
    penalised: bool,
    counts: Indices,
    norms: Array,
    layout: Layout,
    start: int,
    stop: int,
) -> None:
    """Fill in the norms from `start` to `stop`. `functions` are given as weights of the terms."""
    terms, term_stats = counts[-1], state.term_stats
    units, scales = vector(terms + 1), state.scales if penalised else term_stats[NORM]
    units[0], root = 1.0, math.sqrt(state.weight) if layout.centred else 0.0
    for t in range(terms):
        exponent = term_stats[EXPONENT, t] - (0.0 if layout.centred else term_stats[EXPONENT, 0])
        units[t + 1] = rescale(1.0, max(-900.0, min(900.0, exponent)))
    for which in range(start, stop):
        extra = 1 if which < 2 else 0  # D has a column of ones
        rows = matrix(terms + extra, terms + extra)
        if extra:
            rows[0, 0] = root if which == 0 else functions[0, 0]
        for t in range(terms):
            row = rows[t + extra]
            if which == 0:
                row[0] = root * term_stats[MEAN, t] * units[t + 1]
                set_multiple(row[1:], units[t + 1], columns[t])
            elif which == 1:
                for j in range(terms + 1):
                    row[j] = functions[t + 1, j] / units[j]
            elif which == 2:
                set_multiple(row, 1.0 / scales[t], columns[t])
            else:
                for j in range(terms):
                    row[j] = functions[t + 1, j + 1] * scales[j]
        unit, gram = _scaled_gram(rows, counts[0] + extra)
        for i, count in enumerate(counts):
            norms[i, which] = unit * math.sqrt(top_eigenvalue(gram, count + extra))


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
    """The greatest eigenvalue of the leading block of a semidefinite matrix, by Lanczos's method.
    It reads the entries [i, j ≤ i]."""
    limit, unit = 2 * size + 20, 0.0
    work = matrix(5, limit + 1)
    diagonal, beside = work[0], work[1]
    current, previous, following = work[2, :size], work[3, :size], work[4, :size]
    for i in range(size):
        unit = max(unit, gram[i, i])
        spread = 0.3 + (i + 1) * (i + 2) * 0.6180339887498949  # so that the start has no pattern
        current[i] = spread - math.floor(spread) - 0.4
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
