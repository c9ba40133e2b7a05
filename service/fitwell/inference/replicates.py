"""Pure error: the scatter of `y` among rows with the same `x`, which no curve can explain."""

import math

import numpy as np

from fitwell.arrays import Array
from fitwell.numerics.jit import MATRIX, VECTOR, kernel, subroutine
from fitwell.numerics.vectors import set_multiple, vector

# More rows than this are grouped only if a sample of them shows that `x` repeats.
ALWAYS_GROUPED = 2_000
# A sample of 8√n rows holds 32 pairs on average, if each row has one replicate.
_SAMPLE_PER_ROOT = 8
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


@kernel(MATRIX)
def may_repeat(x: Array) -> bool:
    """Whether the rows are worth grouping: not if they ascend, nor if a sample shows no repeats."""
    count, row = len(x), 1
    if count <= ALWAYS_GROUPED:
        while row < count and x[row, 0] > x[row - 1, 0]:
            row += 1
        return row < count
    chosen, size, key = np.empty((2 * _sample_size(count), x.shape[1])), 0, _GOLDEN_RATIO
    while row < count and size < len(chosen):
        set_multiple(chosen[size], 1.0, x[row])
        # Geometric gaps take each row by the same chance, so that neighbours are paired too.
        key = (key ^ (key >> np.uint64(29))) * _GOLDEN_RATIO
        gap = -math.log((float(key >> np.uint64(11)) + 1.0) / 2.0**53) * count / _sample_size(count)
        row, size = row + 1 + int(gap), size + 1
    return within_groups(chosen[:size], vector(size), vector(0))[1] > 0


@subroutine()
def _sample_size(count: int) -> int:
    return _SAMPLE_PER_ROOT * int(math.sqrt(count))


@kernel(MATRIX, VECTOR, VECTOR)
def within_groups(x: Array, y: Array, weights: Array) -> tuple[float, int]:
    """The weighted sum of squares about the mean of each group of equal rows, and its dof.

    Groups are found in a table by multiplicative hashing and linear probing. Their means follow
    Welford's update.
    """
    count, features = x.shape
    bits, width = x.view(np.uint64), 1
    while 1 << width < 2 * count:
        width += 1
    table, firsts = np.zeros(1 << width, np.int32), np.empty(count, np.int64)
    means, totals = np.empty(count), np.empty(count)
    multipliers, key = np.empty(features, np.uint64), _GOLDEN_RATIO
    for feature in range(features):
        key = (key ^ (key >> np.uint64(29))) * _GOLDEN_RATIO
        multipliers[feature] = key | np.uint64(1)
    rss, groups = 0.0, 0
    for row in range(count):
        key = np.uint64(0)
        for feature in range(features):
            value = bits[row, feature] if x[row, feature] != 0.0 else np.uint64(0)  # −0 is 0
            key += (value ^ (value >> np.uint64(32))) * multipliers[feature]
        slot = np.int64(key >> np.uint64(64 - width))
        weight = weights[row] if len(weights) else 1.0
        while table[slot]:
            first, feature = firsts[table[slot] - 1], 0
            while feature < features and x[first, feature] == x[row, feature]:
                feature += 1
            if feature == features:
                break
            slot = (slot + 1) & (len(table) - 1)
        if table[slot]:
            group = table[slot] - 1
            step, share = y[row] - means[group], weight / (totals[group] + weight)
            rss += totals[group] * share * step * step
            means[group] += share * step
            totals[group] += weight
        else:
            firsts[groups], means[groups], totals[groups] = row, y[row], weight
            groups += 1
            table[slot] = groups
    return rss, count - groups
