"""A curve of one feature cut into monotone branches, and roots on them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fitwell.arrays import Array
from fitwell.runtime.budget import checkpoint

Function = Callable[[Array], Array]

# Where the curve is looked at: evenly, and ever nearer to a point and farther from it by a
# constant factor, since doses span decades and a curve may reach its reading far out.
_EVEN = np.linspace(0.0, 1.0, 2049)
_NEARER = 2.0 ** -np.concatenate([np.arange(0.25, 40, 0.25), np.arange(40, 1000, 8)])
_FARTHER = 2.0 ** np.concatenate([np.arange(-12, 12, 0.125), np.arange(12, 1000, 4)])
# A change this small beside the curve's height is rounding, not a turn.
_FLAT = 1e-12
# Each look at a turn narrows it 16-fold; these narrow a cell of the grid to 1e-12 of itself.
_LOOKS, _LOOK = 10, np.linspace(0.0, 1.0, 33)
# Two turns that end up closer than this share of their cell are the two sides of a pole.
_POLE = 1e-6
_EPSILON = float(np.finfo(float).eps)


@dataclass
class Branch:
    """Points along which the curve never turns back."""

    x: Array
    sign: float
    """1 where the curve rises, −1 where it falls."""
    height: Array
    """sign × the curve, which never falls."""

    def level_at(self, heights: Array, slack: Array | float) -> tuple[Array, Array]:
        """The first and last point within `slack` of each height. Out of order if there is none."""
        first = np.searchsorted(self.height, heights - slack)
        last = np.searchsorted(self.height, heights + slack, "right") - 1
        return self.x.take(first, mode="clip"), self.x.take(last, mode="clip")


def branches(curve: Function, low: float, high: float) -> list[Branch]:
    """The branches that touch [low, high], each followed as far as it goes, left to right."""
    x = _grid(low, high)
    y = curve(x)
    inside = (x >= low) & (x <= high) & np.isfinite(y)
    if not inside.any():
        return []
    flat = _FLAT * np.abs(y[inside]).max()
    gaps = np.flatnonzero(np.diff(np.isfinite(y), prepend=False, append=False)).reshape(-1, 2)
    return [
        branch
        for start, stop in gaps
        if inside[start:stop].any()
        for branch in _split(curve, x[start:stop], y[start:stop], flat, low, high)
    ]


def _grid(low: float, high: float) -> Array:
    span = high - low or abs(low) or 1.0
    nearer, farther = span * _NEARER[:200], span * _FARTHER
    x = [np.array([high]), low + (high - low) * _EVEN, low + nearer]
    x += [low - farther, high + farther]
    if low - span < 0 < high + span:  # many formulas end at 0, and are steep beside it
        x += [np.zeros(1), high * _NEARER, low * _NEARER]
    points: Array = np.unique(np.concatenate(x))
    return points[np.isfinite(points)]


def _split(
    curve: Function, x: Array, y: Array, flat: float, low: float, high: float
) -> list[Branch]:
    steps = np.diff(y)
    moving = np.flatnonzero(np.abs(steps) > np.maximum(flat, _FLAT * np.abs(y[1:])))
    if len(moving) == 0:
        return [Branch(x, 1.0, np.maximum.accumulate(y))]
    signs = np.sign(steps[moving])
    turns = np.flatnonzero(signs[1:] != signs[:-1])
    # Turn k lies between x[before[k]] and x[after[k]]. Of those outside the range, one counts.
    before, after = moving[turns], moving[turns + 1] + 1
    first = max(int(np.searchsorted(x[after], low)) - 1, 0)
    last = min(int(np.searchsorted(x[before], high, "right")) + 1, len(turns))
    kept = slice(first, last)
    turn_x, turn_y = _summits(curve, x[before[kept]], x[after[kept]], signs[turns[kept]])
    ends = list(zip(turn_x, turn_y, x[after[kept]] - x[before[kept]], strict=True))
    ends = [(x[0], y[0], 0.0)] * (first == 0) + ends + [(x[-1], y[-1], 0.0)] * (last == len(turns))
    found = []
    for (x0, y0, cell0), (x1, y1, cell1) in pairwise(ends):
        pole = x1 - x0 <= _POLE * min(cell0, cell1)
        if x1 >= low and x0 <= high and not pole and np.isfinite(y1 - y0):
            between = slice(np.searchsorted(x, x0, "right"), np.searchsorted(x, x1))
            sign = 1.0 if y1 >= y0 else -1.0
            height = np.maximum.accumulate(sign * np.concatenate([[y0], y[between], [y1]]))
            found.append(Branch(np.concatenate([[x0], x[between], [x1]]), sign, height))
    return found


def _summits(curve: Function, left: Array, right: Array, sign: Array) -> tuple[Array, Array]:
    """Where sign × curve is highest in each interval, and the curve there."""
    rows = np.arange(len(left))
    x = y = left
    for _ in range(_LOOKS if len(left) else 0):
        checkpoint()
        points = left[:, None] + (right - left)[:, None] * _LOOK
        values = curve(points.ravel()).reshape(points.shape)
        best = np.where(np.isfinite(values), sign[:, None] * values, -np.inf).argmax(axis=1)
        x, y = points[rows, best], values[rows, best]
        left = points[rows, np.maximum(best - 1, 0)]
        right = points[rows, np.minimum(best + 1, len(_LOOK) - 1)]
    return x, y


def crossings(rising: Function, x: Array, height: Array, targets: Array) -> Array:
    """Where `rising`, tabulated as a `height` that never falls, first meets each target.

    NaN for a target that the table does not span. Regula falsi in its Illinois form, which
    halves the value at an end that has stayed, with a bisection now and then as a guarantee.
    """
    roots = np.full(len(targets), np.nan)
    at = np.flatnonzero((targets >= height[0]) & (targets <= height[-1]))
    targets = targets[at]
    cell = np.searchsorted(height, targets)
    previous = np.maximum(cell - 1, 0)
    a, b, fa, fb = x[previous], x[cell], height[previous] - targets, height[cell] - targets
    moved = np.abs(b - a)
    for step in range(1, 400):
        roots[at] = b
        going = (np.abs(fb) > _EPSILON * np.abs(targets)) & (moved > 4 * _EPSILON * np.abs(b))
        if not going.any():
            break
        checkpoint()
        if not going.all():
            at = at[going]
            targets, a, b, fa, fb = (v[going] for v in (targets, a, b, fa, fb))
        share = fb / (fb - fa) if step % 6 else np.full(len(a), 0.5)
        c = b + (a - b) * np.clip(share, 1e-3 if step < 3 else 0.0, 1.0)
        fc = rising(c) - targets
        crossed = (fc > 0) != (fb > 0)
        a, fa = np.where(crossed, b, a), np.where(crossed, fb, 0.5 * fa)
        moved, b, fb = np.abs(c - b), c, fc
    return roots
