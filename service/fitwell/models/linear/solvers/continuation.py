"""Steers coordinate descent from one threshold to the next, each fit starting at those before.

On a large design a path is kept to the few terms that may move. A batch of thresholds is solved on
these candidates and then checked in one pass over all the terms, as in the batch screening
iterative lasso (Qian et al., PLOS Genetics 16, 2020).
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.models.linear.factor import NOTHING, Factor
from fitwell.models.linear.passes import Mask
from fitwell.models.linear.solvers.descent import (
    CORRELATION_NOISE,
    ILL_CONDITIONED,
    OPTIMAL,
    descend,
    extrapolate,
    least_penalties,
)
from fitwell.models.linear.solvers.penalty import Penalty, is_held
from fitwell.runtime.budget import checkpoint

Watch: TypeAlias = Callable[[Array], None] | None
"""A function that is shown the slopes after each iteration."""

# Descent that has not settled after this many rounds is crawling, and the exact solver is faster.
MOST_ROUNDS = 100
# So it is when this many Newton steps in a row meet terms that are nearly dependent: more on a
# large factor, where the exact solver takes seconds.
_MOST_FAILURES, _MOST_LARGE_FAILURES = 2, 12
# A wide design is solved from nothing down to this share of the threshold that zeroes every
# weight. Below it descent would crawl, so the threshold is lowered in stages of this ratio.
_COLD, _STAGE = 3e-3, 1 / 3
# A line through two solutions is followed at most this many times their distance further.
_REACH = 100.0
# A factor smaller than this costs the exact solver less than the calls that descent makes,
_SMALL_FACTOR = 2**14
# and one larger than this costs it far more.
_LARGE_FACTOR = 2**17
# Unless most of its terms must stay off, screening saves nothing on a factor that fits the cache.
_CACHED_FACTOR = 2**19
# The most thresholds that are solved on one set of candidates.
_BATCH = 20
_NO_TERMS = np.empty(0, np.int64)

# A candidate's correlation, before its batch, is above this share of the batch's last threshold.
_NEAR = 0.8
# There are at most this many, and more for each term that has moved.
_FEWEST, _PER_TERM = 128, 4


def is_wide(factor: Factor) -> bool:
    return factor.count > 2 * factor.rank and factor.term_columns.size > _SMALL_FACTOR


def is_large(factor: Factor) -> bool:
    return factor.term_columns.size > _LARGE_FACTOR


class Descent:
    """Solves one problem at falling thresholds, each from the solutions before."""

    def __init__(self, factor: Factor, penalty: Penalty, norms: Array, watch: Watch = None) -> None:
        """A term whose entry in `norms` is 0 stays at rest."""
        self._factor, self._penalty, self._norms, self._watch = factor, penalty, norms, watch
        self._least_threshold, self._least_ridge = least_penalties(norms, penalty, factor.y_norm)
        self._movable = norms.nonzero()[0]
        self._known, self._products = _NO_TERMS, NOTHING
        self._solved: list[tuple[float, Array]] = []
        self._screen: Screen | None = None
        self.rounds, self._ridged = 0, False
        self.doubtful = False
        """Whether the last solution's active terms are nearly dependent. Then its fit is right,
        but a small gradient does not mean accurate weights. Only a large factor lets that pass."""

    def can_continue_to(self, threshold: float, ridge: float) -> bool:
        """Whether the last path can go on to these penalties. Only a ridge moves the copies of a
        term, so a path has one throughout or not at all."""
        lower = bool(self._solved) and threshold < self._solved[-1][0]
        return lower and self._ridged == (ridge > 0.0)

    def solve(self, threshold: float, ridge: float, slopes: Array, fitted: Array) -> bool:
        """Fill in `slopes` and `fitted`. False if they are not the optimum."""
        if threshold > 0.0 and is_wide(self._factor):
            stage = _COLD * self._factor.y_norm * self._greatest_reach()
            stage = min(stage, self._solved[-1][0] * _STAGE) if self._solved else stage
            while stage > threshold:
                if not self._settle(stage, ridge, self._movable, slopes, fitted):
                    return False
                stage *= _STAGE
        self._screen = None
        return self._settle(threshold, ridge, self._movable, slopes, fitted)

    def resume(
        self,
        threshold: float,
        ridge: float,
        slopes: Array,
        fitted: Array,
        rounds: int,
        failures: int,
    ) -> bool:
        """Go on from the `slopes` that so many rounds have reached. The last `failures` of those
        met terms that are nearly dependent."""
        self.rounds = rounds
        return self._descend(threshold, ridge, self._movable, slopes, fitted, rounds, failures)

    def follow(self, thresholds: Array, ridges: Array, slopes: Array, fitted: Array) -> int:
        """Fill in a row for each threshold, until one is not the optimum. Returns how many are."""
        done, self._ridged = 0, ridges.item(0) > 0.0
        while done < len(thresholds):
            if size := self._batch_size(thresholds[done:]):
                rows = slice(done, done + size)
                solved = self._solve_batch(
                    thresholds[rows], ridges[rows], slopes[rows], fitted[rows]
                )
            else:
                penalties = thresholds.item(done), ridges.item(done)
                solved = self.solve(*penalties, slopes[done], fitted[done])
            if not solved:
                break
            done += solved
        return done

    def _batch_size(self, thresholds: Array) -> int:
        """A batch starts from a solution, and stays near it. 0 where screening would not pay."""
        factor = self._factor
        pays = is_large(factor) if is_wide(factor) else factor.term_columns.size > _CACHED_FACTOR
        if not (self._solved and pays):
            return 0
        return int(np.count_nonzero(thresholds[:_BATCH] > _STAGE * self._solved[-1][0]))

    def _solve_batch(self, thresholds: Array, ridges: Array, slopes: Array, fitted: Array) -> int:
        """Solve on the candidates, and on more of them until no other term violates in the first
        fit. Returns how many fits are the optimum."""
        if self._screen is None:
            self._screen = Screen(self._factor, self._penalty, self._norms, self._solved[-1][1])
        while True:
            before, settled = self._solved, 0
            candidates = self._screen.candidates(thresholds.item(-1), before[-1][1])
            for threshold, ridge in zip(thresholds.tolist(), ridges.tolist(), strict=True):
                row = slopes[settled], fitted[settled]
                if not self._settle(threshold, ridge, candidates, *row):
                    break
                settled += 1
            if not settled:
                return 0
            sound = self._screen.check(thresholds[:settled], fitted[:settled])
            kept = [(thresholds.item(at), slopes[at].copy()) for at in range(sound)[-2:]]
            self._solved = (before + kept)[-2:]
            if sound:
                return sound

    def _settle(
        self, threshold: float, ridge: float, candidates: Indices, slopes: Array, fitted: Array
    ) -> bool:
        self._predict(threshold, slopes)
        if not (threshold > self._least_threshold or ridge > self._least_ridge):
            fitted[:] = slopes @ self._factor.term_columns[:-1]
            return ridge == 0.0 and self._is_on_last_segment(threshold, slopes)
        return self._descend(threshold, ridge, candidates, slopes, fitted, 0, 0)

    def _descend(
        self,
        threshold: float,
        ridge: float,
        candidates: Indices,
        slopes: Array,
        fitted: Array,
        rounds: int,
        failures: int,
    ) -> bool:
        problem = (
            self._factor.term_columns,
            self._norms,
            self._penalty,
            threshold,
            ridge,
            candidates,
        )
        for _ in range(rounds, MOST_ROUNDS):
            checkpoint()
            status, self._known, self._products = descend(
                *problem, self._known, self._products, slopes, fitted
            )
            if status == OPTIMAL:
                self._solved = [*self._solved[-1:], (threshold, slopes.copy())]
                self.doubtful = failures > 0
                return not failures or is_large(self._factor)
            self.rounds += 1
            if self._watch:
                self._watch(slopes)
            failures = failures + 1 if status == ILL_CONDITIONED else 0
            if failures == (_MOST_LARGE_FAILURES if is_large(self._factor) else _MOST_FAILURES):
                break
        return False

    def _predict(self, threshold: float, slopes: Array) -> None:
        """Start on the line through the last two solutions, which is exact for a lasso while no
        term comes or goes."""
        if not self._solved:
            slopes[:] = self._penalty.at_rest()
            return
        (_, earlier), (_, last) = self._solved[0], self._solved[-1]
        extrapolate(self._penalty, earlier, last, self._stretch(threshold), slopes)

    def _stretch(self, threshold: float) -> float:
        """How far `threshold` lies past the last two, in their distance. 0 if it is too far."""
        earlier, last = self._solved[0][0], self._solved[-1][0]
        near = 0.0 < last - threshold < _REACH * (earlier - last)
        return (last - threshold) / (earlier - last) if near else 0.0

    def _is_on_last_segment(self, threshold: float, slopes: Array) -> bool:
        """Whether the predicted slopes are the optimum. Once a lasso has a term for each row, no
        other can enter before one of them leaves."""
        if not (self._solved and self._stretch(threshold)):
            return False
        l1, _, lower, upper = self._penalty
        signs = [
            np.where(is_held(each, l1, lower, upper), 0.0, np.sign(each))
            for each in (slopes, *(known for _, known in self._solved))
        ]
        saturated = np.count_nonzero(signs[0]) == self._factor.rank
        return saturated and all(np.array_equal(signs[0], other) for other in signs[1:])

    def _greatest_reach(self) -> float:
        l1 = self._penalty.l1
        return float((self._norms / np.where(l1 > 0.0, l1, np.inf)).max())


class Screen:
    def __init__(self, factor: Factor, penalty: Penalty, norms: Array, slopes: Array) -> None:
        """Starts from a solution. A term whose norm is given as 0 never moves."""
        self._columns, self._y = factor.term_columns[:-1], factor.term_columns[-1]
        self._penalty, self._norms, self._rest = penalty, norms, penalty.at_rest()
        self._noise = CORRELATION_NOISE * factor.y_norm * norms
        self._residual = self._y - slopes[slopes != 0.0] @ self._columns[slopes != 0.0]
        self._correlations = self._columns @ self._residual
        self._chosen: Mask = slopes != self._rest

    def candidates(self, threshold: float, slopes: Array) -> Indices:
        """The terms on which to solve a batch down to this threshold: those that have moved, those
        nearest to moving, and any that the last batch should have had."""
        moved = slopes != self._rest
        limits = threshold * self._penalty.l1 + self._noise
        ratios = self._penalty.usable(self._correlations, self._rest) / limits
        place = len(ratios) - _FEWEST - _PER_TERM * np.count_nonzero(moved)
        least = np.partition(ratios, place)[place] if place > 0 else 0.0
        self._chosen = (self._chosen | moved | (ratios > max(_NEAR, least))) & (self._norms > 0.0)
        return np.flatnonzero(self._chosen)

    def check(self, thresholds: Array, fitted: Array) -> int:
        """How many fits are optimal for the other terms too, before the first that is not.

        Only the last fit's correlations are computed in full. Each residual lies near the plane of
        its residual and the one before the batch, and by Cauchy-Schwarz, a correlation is within
        its column's norm times that distance of the correlation in the plane. A ridge only holds a
        term at rest the more firmly, and so is left out.
        """
        residuals = self._y - fitted
        ends = np.array([self._residual, residuals[-1]])
        correlations = np.array([self._correlations, self._columns @ residuals[-1]])
        shares = np.linalg.lstsq(ends.T, residuals.T, rcond=1e-6)[0].T
        distances = np.linalg.norm(residuals - shares @ ends, axis=1)
        limits = np.outer(thresholds, self._penalty.l1) + self._noise
        reach = abs(shares @ correlations) + np.outer(distances, self._norms)
        doubtful = np.flatnonzero((reach > limits).any(axis=0) & ~self._chosen & (self._norms > 0))
        exact = self._penalty.of(doubtful).usable(
            residuals @ self._columns[doubtful].T, self._rest[doubtful]
        )
        violated = exact > limits[:, doubtful]
        sound = int(np.append(violated.any(axis=1), True).argmax())
        self._residual, self._correlations = residuals[-1], correlations[1]
        self._chosen &= sound < len(thresholds)
        self._chosen[doubtful[violated.any(axis=0)]] = True
        return sound
