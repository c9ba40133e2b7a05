"""Reading x off a calibration curve."""

from collections.abc import Callable, Sequence
from typing import Any, NotRequired

import numpy as np
from typing_extensions import TypedDict

from fitwell.arrays import Array
from fitwell.errors import InvalidModel
from fitwell.inference.branches import Branch, Function, branches, crossings
from fitwell.inference.fitted import FittedModel
from fitwell.limits import DEFAULT_LIMITS, Limits
from fitwell.runtime.budget import checkpoint
from fitwell.runtime.threads import parallel_map, spans
from fitwell.specs.common import DEFAULT_LEVEL
from fitwell.specs.models import Sample
from fitwell.specs.results import Maybe

_STATUSES = np.array(["ok", "below_range", "above_range", "ambiguous"], dtype=object)
_OK, _BELOW, _ABOVE, _AMBIGUOUS = range(4)
# A reading at the very end of the range is in it, whichever way the curve's value was rounded.
_ROUNDING = 1e-13
# A curve that stays at a reading for this share of the range has no one x for it.
_LEVEL_SHARE = 1e-3
_PIECE = 16_384


class Reading(TypedDict):
    """The x at which the curve takes one y."""

    x: Maybe
    """Null when several are in range, or when the curve never gets there."""
    lower: Maybe
    """The least x whose prediction band holds the reading. Null when open or unknown."""
    upper: Maybe
    """The greatest such x. Null when open or unknown."""
    status: str
    """`ok`, `below_range` or `above_range` of the fitted x, or `ambiguous`."""
    id: NotRequired[str | int]
    """With `samples`: the sample's `id`, or else its index."""
    cv: NotRequired[Maybe]
    """With `samples`: the standard deviation of its readings' own x, as a share of their mean."""


class Inversion(TypedDict):
    """Readings turned into x."""

    results: list[Reading]
    """One for each `y` or sample, in order."""


@np.errstate(all="ignore")
def invert(
    model: FittedModel,
    y: Array,
    level: float = DEFAULT_LEVEL,
    limits: Limits = DEFAULT_LIMITS,
    keep: Callable[[list[Reading]], list[Any]] = list,
) -> Inversion:
    """`keep` may put something smaller in the place of each run of readings, as it is made."""
    limits.require("max_response_numbers", 4 * len(y), "values to return", "/y")
    calibration = _Calibration(model, level)
    pieces = parallel_map(lambda span: keep(calibration.read(y[span])), spans(len(y), _PIECE))
    return {"results": [reading for piece in pieces for reading in piece]}


@np.errstate(all="ignore")
def invert_samples(model: FittedModel, samples: Sequence[Sample], level: float) -> Inversion:
    """Each sample's mean reading, which scatters less than one by the root of their number."""
    calibration = _Calibration(model, level)
    counts = np.array([sample.y.size for sample in samples])
    starts = np.cumsum(counts) - counts
    readings = np.concatenate([sample.y.ravel() for sample in samples])
    means = np.add.reduceat(readings / np.repeat(counts, counts), starts)
    own = calibration.solve(readings)[1][0]
    centres = np.add.reduceat(own, starts) / counts
    shares = own / np.repeat(centres, counts) - 1.0
    cvs = np.sqrt(np.add.reduceat(shares * shares, starts) / (counts - 1)).tolist()
    results: list[Any] = [None] * len(samples)
    for count in np.unique(counts).tolist():
        alike = np.flatnonzero(counts == count)
        for at, reading in zip(alike.tolist(), calibration.read(means[alike], count), strict=True):
            sample = samples[at]
            undiluted = {end: reading[end] * sample.dilution for end in ("x", "lower", "upper")}
            name = at if sample.id is None else sample.id
            results[at] = {"id": name, **reading, **undiluted, "cv": cvs[at]}
    return {"results": results}


class _Calibration:
    def __init__(self, model: FittedModel, level: float) -> None:
        if len(model.feature_names) != 1 or model.levels:
            raise InvalidModel(
                "Only a model of one feature, a number, can be inverted; this has "
                f"{'a category' if model.levels else len(model.feature_names)}.",
                "/model",
            )
        self._model, self._level = model, level
        self._low, self._high = float(model.x_min[0]), float(model.x_max[0])
        self._branches = branches(self._curve, self._low, self._high)
        if not self._branches:
            raise InvalidModel("The model's curve is undefined on its fitted range.", "/model")
        self._bands: dict[tuple[int, int], tuple[Array, Array]] = {}

    def read(self, y: Array, replicates: int = 1) -> list[Any]:
        order = y.argsort()  # readings in order are looked up several times faster
        status, numbers = np.empty(len(y), int), np.empty((3, len(y)))
        status[order], numbers[:, order] = self.solve(y[order], replicates)
        return [
            {"x": a, "lower": b, "upper": c, "status": d}
            for a, b, c, d in zip(*numbers.tolist(), _STATUSES[status].tolist(), strict=True)
        ]

    def solve(self, y: Array, replicates: int = 1) -> tuple[np.ndarray, Array]:
        """The status of each mean of so many readings, and rows of x and its two bounds."""
        status, chosen = self._locate(y)
        x, lower, upper = numbers = np.full((3, len(y)), np.nan)
        for index in np.unique(chosen[chosen >= 0]):
            branch, at = self._branches[index], np.flatnonzero(chosen == index)
            targets = branch.sign * y[at]
            in_range = status[at] == _OK
            targets = np.where(in_range, np.clip(targets, *self._heights_in_range(branch)), targets)
            found = crossings(self._edge(branch, 0, replicates), branch.x, branch.height, targets)
            found[~in_range & self._is_long(*branch.level_at(targets, 0.0))] = np.nan
            x[at] = np.where(in_range, np.clip(found, self._low, self._high), found)
            if self._model.has_intervals and self._model.weighted_by is None:
                lower[at], upper[at] = self._interval(index, targets, replicates)
        if (undetermined := self._model.undetermined(x[:, None])) is not None:
            x[undetermined], status[undetermined] = np.nan, _AMBIGUOUS
        lower[np.isnan(x)] = upper[np.isnan(x)] = np.nan
        return status, numbers

    def _locate(self, y: Array) -> tuple[np.ndarray, np.ndarray]:
        """Each reading's status, and the branch to solve it on, or −1."""
        solutions, chosen = np.zeros(len(y), int), np.full(len(y), -1)
        for index, branch in enumerate(self._branches):
            checkpoint()
            least, most = self._heights_in_range(branch)
            slack = _ROUNDING * np.abs(y)
            holds = (branch.sign * y >= least - slack) & (branch.sign * y <= most + slack)
            stretch = np.clip(branch.level_at(branch.sign * y, slack), self._low, self._high)
            solutions += holds * np.where(self._is_long(*stretch), 2, 1)
            chosen[holds] = index
        first, last = self._branches[0], self._branches[-1]
        start, end = self._heights_in_range(first)[0], self._heights_in_range(last)[1]
        short, over = start - first.sign * y, last.sign * y - end
        left = (short > 0) & (first.sign * y >= first.height[0])
        right = (over > 0) & (last.sign * y <= last.height[-1])
        # Where both ends lead to the reading, or neither does, the nearer in y is meant.
        nearer_left = np.where((short > 0) == (over > 0), np.abs(short) < np.abs(over), short > 0)
        below = np.where(left != right, left, nearer_left)
        outside = solutions == 0
        status = np.where(outside, np.where(below, _BELOW, _ABOVE), _OK)
        status[solutions > 1] = _AMBIGUOUS
        chosen = np.where(
            outside & (left | right), np.where(below, 0, len(self._branches) - 1), chosen
        )
        return status, np.where(solutions > 1, -1, chosen)

    def _is_long(self, start: Array, end: Array) -> np.ndarray:
        return end - start > _LEVEL_SHARE * (self._high - self._low)

    def _heights_in_range(self, branch: Branch) -> tuple[float, float]:
        least, most = np.interp([self._low, self._high], branch.x, branch.height)
        return float(least), float(most)

    def _interval(self, index: int, targets: Array, replicates: int) -> tuple[Array, Array]:
        """The nearest x on each side of the solution at which the band leaves the reading."""
        branch = self._branches[index]
        if (index, replicates) not in self._bands:
            reach = self._reach(branch.x, branch.sign * branch.height, replicates)
            known = np.isfinite(reach)
            self._bands[index, replicates] = (
                np.maximum.accumulate(np.where(known, -branch.height - reach, -np.inf)[::-1]),
                np.maximum.accumulate(np.where(known, branch.height - reach, -np.inf)),
            )
        top, bottom = self._bands[index, replicates]
        above = self._edge(branch, 1, replicates)
        lower = -_finite_crossings(lambda x: -above(-x), -branch.x[::-1], top, -targets)
        below = self._edge(branch, -1, replicates)
        return lower, _finite_crossings(below, branch.x, bottom, targets)

    def _edge(self, branch: Branch, side: int, replicates: int) -> Function:
        """The branch's height (side 0), or the top (1) or bottom (−1) of its band."""

        def height(x: Array) -> Array:
            values = self._curve(x)
            return branch.sign * values + (
                side * self._reach(x, values, replicates) if side else 0.0
            )

        return height

    def _curve(self, x: Array) -> Array:
        return self._model.curve.values(np.ascontiguousarray(x).reshape(-1, 1))

    def _reach(self, x: Array, values: Array, replicates: int) -> Array:
        model, rows = self._model, np.ascontiguousarray(x).reshape(-1, 1)
        if (errors := model.std_errors(rows)) is None:
            return np.full(len(x), np.nan)
        total: Array = np.hypot(errors, model.reading_deviations(rows, values) / replicates**0.5)
        return model.critical_value(self._level) * total


def _finite_crossings(edge: Function, x: Array, height: Array, targets: Array) -> Array:
    known = np.isfinite(height)
    if not known.any():
        return np.full(len(targets), np.nan)
    return crossings(edge, x[known], height[known], targets)
