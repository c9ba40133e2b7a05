"""The condition numbers of a linear fit.

Extreme singular values are found as the 2-norms of a matrix and of its inverse. A norm is well
conditioned, so the least singular value keeps its digits however small it is.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.models.linear.factor import Factor
from fitwell.models.linear.factor.sizes import EXPONENT, MEAN
from fitwell.models.linear.lanczos import top_eigenvalue
from fitwell.numerics.gram import gram_of
from fitwell.numerics.jit import BOOL, FLOAT, INT, INTS, MATRIX, VECTOR, kernel, subroutine
from fitwell.numerics.vectors import largest, matrix, set_multiple, vector
from fitwell.runtime.threads import parallel_map
from fitwell.specs.results import ConditionNumbers

# A singular design's figure is null, so that of any other stops where its square is finite.
_GREATEST = 1e150
# Entries are cut off here, far past where a condition number means more than "at least 1e14".
_CEILING = 1e70
# From here on, each of the four norms takes long enough to be a piece of work.
_THREADED_TERMS = 80


class Extremes(NamedTuple):
    design: float
    """The design's condition number. NaN if it is singular."""
    top: float
    bottom: float
    """The greatest and least singular values of the terms as the penalty sees them."""

    @classmethod
    def of(cls, design: float, inverse: float, top: float, inverse_top: float) -> "Extremes":
        """From the four `extreme_norms`."""
        return cls(min(design * inverse, _GREATEST), top, 1.0 / inverse_top if inverse_top else 0.0)

    def numbers(self, ridge: float) -> ConditionNumbers:
        root = math.sqrt(ridge)
        least = math.hypot(self.bottom, root)
        return {
            "design": self.design,
            "gram": self.design * self.design,
            "regularized": math.hypot(self.top, root) / least if least > 0.0 else math.nan,
        }


def extremes(factor: Factor, scales: Array, row_gram: Callable[[], Array] | None) -> Extremes:
    """Dependent terms have a `top` only if `row_gram` gives their ZZᵀ, as a ridge needs."""
    if len(factor.pivots) == factor.count:
        return leading_extremes(factor, scales, np.array([factor.count]))[0]
    square = math.nan if row_gram is None else top_eigenvalue(row_gram(), factor.rank)
    return Extremes(math.nan, math.sqrt(square), 0.0)


def leading_extremes(factor: Factor, scales: Array, counts: Indices) -> list[Extremes]:
    """Of the first `counts` terms, in rising order. Those must be independent."""
    functions = factor.to_weights(factor.functions)
    posed = factor.term_columns, factor.term_sizes, functions, scales, factor.weight
    norms_from = partial(extreme_norms, *posed, factor.basis.centred, counts)
    if factor.count < _THREADED_TERMS:
        norms = norms_from(0, 4)
    else:
        norms = np.vstack(parallel_map(lambda which: norms_from(which, which + 1), range(4)))
    return [Extremes.of(*four) for four in norms.T.tolist()]


@subroutine(allocates=True)
def _leading_norms(rows: Array, counts: Indices, extra: int, out: Array) -> None:
    """The 2-norm of the first `count + extra` rows, for each count. Destroys `rows`."""
    flat = rows.reshape(-1)
    for i in range(len(flat)):
        flat[i] = flat[i] if abs(flat[i]) < 1e300 else 1e300
    unit = max(1e-300, largest(flat[: (counts[0] + extra) * rows.shape[1]]))
    for i in range(len(flat)):
        flat[i] = max(-_CEILING, min(_CEILING, flat[i] / unit))
    gram = gram_of(rows)
    for i in range(len(counts)):
        out[i] = unit * math.sqrt(top_eigenvalue(gram, counts[i] + extra))


@kernel(MATRIX, MATRIX, MATRIX, VECTOR, FLOAT, BOOL, INTS, INT, INT)
def extreme_norms(
    columns: Array,
    term_sizes: Array,
    functions: Array,
    scales: Array,
    weight: float,
    centred: bool,
    counts: Indices,
    start: int,
    stop: int,
) -> Array:
    """Rows `start` to `stop` of ‖D‖, ‖D⁻¹‖, ‖Z‖, ‖Z⁻¹‖, for the first `counts` independent terms.

    D is the design matrix in the data's units (up to a factor), and Z the centred terms divided
    by `scales`. `functions` are the weights of the orthonormal functions.
    """
    terms = counts[-1]
    norms, units = matrix(stop - start, len(counts)), vector(terms + 1)
    units[0], root = 1.0, math.sqrt(weight) if centred else 0.0
    for t in range(terms):
        exponent = term_sizes[EXPONENT, t] - (0.0 if centred else term_sizes[EXPONENT, 0])
        units[t + 1] = math.ldexp(1.0, int(max(-900.0, min(900.0, exponent))))
    for which in range(start, stop):
        extra = 1 if which < 2 else 0
        rows = matrix(terms + extra, terms + extra)
        if extra:
            rows[0, 0] = root if which == 0 else functions[0, 0]
        for t in range(terms):
            row = rows[t + extra]
            if which == 0:
                row[0] = root * term_sizes[MEAN, t] * units[t + 1]
                set_multiple(row[1:], units[t + 1], columns[t])
            elif which == 1:
                for s in range(terms + 1):
                    row[s] = functions[t + 1, s] / units[s]
            elif which == 2:
                set_multiple(row, 1.0 / scales[t], columns[t])
            else:
                for s in range(terms):
                    row[s] = functions[t + 1, s + 1] * scales[s]
        _leading_norms(rows, counts, extra, norms[which - start])
    return norms
