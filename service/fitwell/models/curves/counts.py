"""Tests of a curve of Poisson counts: against a constant, and for too much scatter.

On mostly empty bins neither Pearson's χ² nor the deviance follows a χ² distribution. But the
deviance is a sum over bins, and each bin's mean, variance and skewness follow from its expected
count. A scaled χ² with the same three gives a p-value that holds there too.
"""

import math
from functools import partial

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Chunk, Data
from fitwell.formula import Formula
from fitwell.formula.evaluator import fill
from fitwell.inference.statistics import Statistics
from fitwell.numerics.distributions import chi2_tail
from fitwell.numerics.jit import BOOL, INTS, MATRIX, VECTOR, kernel, subroutine
from fitwell.numerics.vectors import matrix
from fitwell.optimize.solution import Solutions
from fitwell.specs.results import FitWarning

COUNT_SUMS = 4
"""A constant's deviance, and the first three cumulants of the curve's, were the curve right."""

# Above this expected count, the cumulants are those of χ² with their first correction in 1/count.
_MANY = 30.0

# The cumulants are worked out only if Pearson's χ² is this many standard errors above its mean.
_SUSPICIOUS = 2.0


def count_sums(formula: Formula, chunk: Chunk, solutions: Solutions) -> Array:
    """The `COUNT_SUMS` of each series."""
    numbers = solutions.numbers
    dof = np.maximum(numbers["rows"] - numbers["rank"], 1)
    is_suspicious = numbers["psi_squares"] > dof + _SUSPICIOUS * np.sqrt(2.0 * dof)
    known = formula.tape, solutions.values, numbers["y_mean"].copy(), is_suspicious
    if isinstance(chunk.rows, Data):
        return _count_sums(*known, *chunk.columns())
    return chunk.rows.reduce(partial(_of_partition, known), np.add)


def _of_partition(known: tuple[Indices, Array, Array, Array], data: Data) -> Array:
    return _count_sums(*known, *Chunk.of(data).columns())


def overdispersed(deviance: float, dof: int) -> FitWarning:
    message = (
        f"The deviance is {deviance:,.5g} on {dof:,} degrees of freedom, far more than Poisson "
        "noise explains. Either the model misses something or the counts are overdispersed, and "
        "the standard errors are then too small. Look at the residuals. For overdispersed counts, "
        "send `weighting: 1/y` instead of `noise`."
    )
    return {"code": "poor_fit", "message": message}


@subroutine()
def dispersion_p_value(fit: Statistics, sums: Array) -> float:
    """The chance of so large a deviance, or NaN if it was not tested.

    Fitting lowers the deviance, but by less than 1 for each parameter where bins are sparse.
    """
    mean, variance, third = sums[1] * fit.dof / fit.n, sums[2], sums[3]
    if not (fit.dof and third > 0.0):
        return math.nan
    scale = third / (4.0 * variance)
    dof = variance / (2.0 * scale * scale)
    return chi2_tail(max(dof + (fit.deviance - mean) / scale, 0.0), dof)


@subroutine()
def _add_cumulants(expected: float, sums: Array) -> None:
    """Add those of one bin's deviance."""
    if expected > _MANY:
        sums[1] += 1.0 + 1.0 / (6.0 * expected)
        sums[2] += 2.0 + 2.0 / (3.0 * expected)
        sums[3] += 8.0 + 4.0 / expected
    elif expected > 0.0:
        chance, log_expected, first, second, third = (
            math.exp(-expected),
            math.log(expected),
            0.0,
            0.0,
            0.0,
        )
        for count in range(int(expected + 7.0 * math.sqrt(expected)) + 8):
            deviance = 2.0 * (expected - count + count * (math.log(max(count, 1)) - log_expected))
            first += chance * deviance
            second += chance * deviance**2
            third += chance * deviance**3
            chance *= expected / (count + 1)
        sums[1] += first
        sums[2] += second - first**2
        sums[3] += third - 3.0 * first * second + 2.0 * first**3


@kernel(INTS, MATRIX, VECTOR, BOOL[::1], MATRIX, VECTOR, VECTOR, INTS)
def _count_sums(
    tape: Indices,
    values: Array,
    means: Array,
    is_suspicious: Array,
    x: Array,
    y: Array,
    weights: Array,
    edges: Indices,
) -> Array:
    """A row's weight is its exposure, so that its count is `y` times that."""
    sums = matrix(len(values), COUNT_SUMS)
    for i in range(len(values)):
        start, stop = edges[i], edges[i + 1]
        for row in range(start, stop):
            weight = weights[row] if len(weights) else 1.0
            sums[i, 0] += 2.0 * weight * y[row] * math.log(y[row] / means[i]) if y[row] else 0.0
        if is_suspicious[i]:
            curve = matrix(1, stop - start)
            fill(tape, values[i], x[start:stop], 0, stop - start, curve)
            for row in range(start, stop):
                _add_cumulants(
                    curve[0, row - start] * (weights[row] if len(weights) else 1.0), sums[i]
                )
    return sums
