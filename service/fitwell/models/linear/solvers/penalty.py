"""The objective of every solver here, for the columns F and y of a factor:

    ½‖y − Fw‖² + threshold·Σ l1·|w| + ½·ridge·Σ l2·w²,  with lower ≤ w ≤ upper.

In one weight it is smooth but for its *kinks*: the bounds, and 0 if l1 > 0. A weight on a kink is
*held*, and the others are *active*. A term's *correlation*, as in least angle regression, is minus
the gradient of the smooth part. The functions below serve compiled code, and `Decimal`s too.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.numerics.jit import VECTOR, jitable, tuple_of

Number: TypeAlias = Any

# A penalty this large leaves nothing of the weights, and its products are still finite.
GREATEST_PENALTY = 1e300


class Penalty(NamedTuple):
    """A number for each term."""

    l1: Array
    l2: Array
    lower: Array
    upper: Array

    def of(self, terms: Indices) -> "Penalty":
        return Penalty(*(part[terms] for part in self))

    def at_rest(self) -> Array:
        """The weights nearest to 0 within the bounds, where every solver starts."""
        rest: Array = np.minimum(np.maximum(self.lower, 0.0), self.upper)
        return rest

    def usable(self, correlations: Array, weights: Array) -> Array:
        """The size of each correlation, negated where a bound blocks the weight's way."""
        blocked = np.where(correlations > 0.0, weights == self.upper, weights == self.lower)
        return np.where(blocked, -abs(correlations), abs(correlations))


PENALTY = tuple_of(Penalty, VECTOR, VECTOR, VECTOR, VECTOR)


@jitable
def is_held(weight: Number, l1: Number, lower: Number, upper: Number) -> Number:
    return (weight == lower) | (weight == upper) | ((weight == 0) & (l1 > 0))


@jitable
def side_of(weight: Number, direction: Number) -> int:
    """The sign of a weight once it has moved a little in this direction."""
    return 1 if weight > 0 or (weight == 0 and direction > 0) else -1


@jitable
def next_kink(side: Number, direction: Number, l1: Number, lower: Number, upper: Number) -> Number:
    """Where a weight on this side of 0 stops, if it moves in this direction."""
    if direction > 0:
        return 0 if l1 > 0 and side < 0 < upper else upper
    return 0 if l1 > 0 and lower < 0 < side else lower


@jitable
def steepest(
    correlation: Number, weight: Number, l1: Number, lower: Number, upper: Number
) -> Number:
    """Minus the subgradient of least size, which is 0 at the optimum."""
    up, down = correlation - side_of(weight, 1) * l1, correlation - side_of(weight, -1) * l1
    if weight < upper and up > 0:
        return up
    return down if weight > lower and down < 0 else 0


@jitable
def breakpoint_of(
    base: Number, rate: Number, side: Number, l1: Number, lower: Number, upper: Number
) -> Number:
    """The threshold at which an active weight of base + threshold·rate meets a kink, or 0."""
    return (next_kink(side, -rate, l1, lower, upper) - base) / rate if rate != 0 else 0


@jitable
def release_of(
    base: Number, rate: Number, weight: Number, l1: Number, lower: Number, upper: Number
) -> Number:
    """The threshold at which a correlation of base + threshold·rate frees a held weight, or 0."""
    closing = side_of(weight, base) * l1 - rate
    return base / closing if closing != 0 and weight != (upper if base > 0 else lower) else 0
