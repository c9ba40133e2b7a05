"""The points at which descents end, and the tests that compare and judge them.

A candidate is one row of numbers, so that compiled code can hold and copy it: the fields below,
then a value for each parameter, and then the standard error of each at unit noise.
"""

import math
from typing import Any

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.models.curves.search.projection import SAME, Outcome
from fitwell.numerics.jit import jitable, subroutine
from fitwell.numerics.vectors import dot

RSS = 0  # with a penalty if a wave is an alias, and infinite if the formula is not finite
ROUNDING = 1  # what rounding alone may add to the RSS
OUTCOME = 2
IS_NOISE = 3  # the residuals show no pattern
IS_ADEQUATE = 4  # it leaves little of y, and only noise, and needs all its components
CANCELS = 5  # a term varies far more than y does, so another must be undoing it
VALUES = 6

# A fit is poor if it leaves more than this share of the variation of y.
UNEXPLAINED = 0.2

# In pure noise, the best of all peaks or waves seldom explains this many variances.
BY_CHANCE = 36.0

# A later candidate must be lower by this share to lead, so that a given start keeps its place.
LOWER = 1e-5

# On n rows of noise the `variance_ratio` is 1, with a standard error of about 1/√n. It shows a
# pattern when it is this many of those above 1, and at least this much.
_STANDARD_ERRORS, _SLIGHT = 2.0, 0.15

_MINIMUM = Outcome.MINIMUM.value


# The next four take one candidate, or the transpose of a table of them.


@jitable
def ties(one: Any, other: Any) -> Any:
    margin = SAME * one[RSS] + one[ROUNDING]
    return (abs(one[RSS] - other[RSS]) <= margin) & (margin < math.inf)


@jitable
def beats(one: Any, other: Any, by: float) -> Any:
    return one[RSS] + one[ROUNDING] < other[RSS] * (1.0 - by)


@jitable
def is_exact(one: Any) -> Any:
    return one[RSS] <= one[ROUNDING]


@jitable
def is_convincing(one: Any) -> Any:
    return (one[IS_ADEQUATE] > 0.0) & (one[OUTCOME] == _MINIMUM)


class Candidates:
    """One candidate, or a table with one for each series. A property is a number or a column."""

    __slots__ = ("table",)

    def __init__(self, table: Array) -> None:
        self.table = table

    @staticmethod
    def width(parameters: int) -> int:
        return VALUES + 2 * parameters

    @staticmethod
    def unfitted(values: Array) -> "Candidates":
        """What stands for a candidate before any is known."""
        size = values.shape[-1]
        table = np.zeros((*values.shape[:-1], Candidates.width(size)))
        table[..., RSS], table[..., VALUES : VALUES + size] = math.inf, values
        return Candidates(table)

    def __getitem__(self, series: Any) -> "Candidates":
        return Candidates(self.table[series])

    def __setitem__(self, series: Any, others: "Candidates") -> None:
        self.table[series] = others.table

    @property
    def rss(self) -> Any:
        return self.table.T[RSS]

    @property
    def values(self) -> Array:
        return self.table[..., VALUES : (self.table.shape[-1] + VALUES) // 2]

    @property
    def errors(self) -> Array:
        return self.table[..., (self.table.shape[-1] + VALUES) // 2 :]

    @property
    def is_minimum(self) -> Any:
        return self.table.T[OUTCOME] == _MINIMUM

    @property
    def is_convincing(self) -> Any:
        return is_convincing(self.table.T)

    @property
    def is_exact(self) -> Any:
        return is_exact(self.table.T)

    @property
    def cancels(self) -> Any:
        return self.table.T[CANCELS] > 0.0

    def ties(self, others: "Candidates") -> Any:
        return ties(self.table.T, others.table.T)

    def beats(self, others: "Candidates", by: float = LOWER) -> Any:
        return beats(self.table.T, others.table.T, by)

    def or_better(self, others: "Candidates") -> "Candidates":
        """These, except where the others beat them."""
        return Candidates(np.where(others.beats(self)[..., None], others.table, self.table))


@jitable
def significance(amplitudes: Indices, values: Array, errors: Array) -> float:
    """About the fall in RSS that a component owes to the amplitudes in a mask: their Σt²."""
    total = 0.0
    for k in range(len(amplitudes)):
        if amplitudes[k] and errors[k] > 0.0:
            total += (values[k] / errors[k]) ** 2
    return total


@subroutine()
def least_significance(amplitudes: Indices, values: Array, errors: Array) -> float:
    """That of the weakest component. There is a mask of `amplitudes` for each."""
    least = math.inf
    for c in range(len(amplitudes)):
        least = min(least, significance(amplitudes[c], values, errors))
    return least


@subroutine()
def variance_ratio(residuals: Array, mean_square: float) -> float:
    """The mean square of residuals in order of x, over an estimate of the noise's variance.

    The differences of neighbours give that estimate whatever smooth pattern lies under the noise,
    as in the Durbin-Watson statistic. So the ratio bounds how many times lower another minimum's
    RSS could be. Taking the differences' mean size, and not their mean square, also exposes a
    misfit on a few rows. `mean_square` is that of all the rows, if these are only some.
    """
    n, differences = len(residuals), 0.0
    for i in range(1, n):
        differences += abs(residuals[i] - residuals[i - 1])
    variance = math.pi / 4.0 * (differences / max(n - 1, 1)) ** 2  # of normal noise
    return max(mean_square, dot(residuals, residuals) / n) / (variance + 1e-300)


@jitable
def is_noise(ratio: float, n: float) -> bool:
    """Whether the `variance_ratio` of n residuals is that of noise."""
    return ratio <= 1.0 + max(_STANDARD_ERRORS / math.sqrt(n), _SLIGHT)
