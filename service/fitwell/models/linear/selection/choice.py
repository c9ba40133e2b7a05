"""Chooses a penalty by held-out error: among given values, or on a grid that adapts.

The grids of values that are tried when none are given follow the data, and not their units.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.models.linear.selection.paths import PenaltyPath, Scores, joined
from fitwell.models.linear.selection.validation import Scorer, Validator
from fitwell.models.linear.solvers.continuation import is_large
from fitwell.models.linear.solvers.penalty import GREATEST_PENALTY
from fitwell.models.linear.solvers.problem import PenalisedProblem
from fitwell.models.linear.solvers.solve import solve_kinked
from fitwell.specs.penalised import tau_for
from fitwell.specs.results import FitWarning

PENALTIES = 100
# A grid reaches down to where the penalty moves the fit by this share of the noise,
_NEGLIGIBLE = 1e-2
# and a ridge's grid up to where this share of the fit is left.
_LEFT = 1e-3
# The noise, as a share of y: where nothing estimates it, and at the least.
_GUESSED_NOISE, _LEAST_NOISE = 1e-3, 1e-10
_SMALLEST, _LARGEST = 1e-300, 1e300

# The mixes that scikit-learn's `ElasticNetCV` suggests: the error changes fastest near 1.
L1_RATIOS = (1.0, 0.99, 0.95, 0.9, 0.7, 0.5, 0.1)
# Beside a given μ, τ is chosen among 0 and this many values.
_TAUS_BESIDE_MU = 25

# A grid is drawn again to end this far below its best value, if that saves a third of its span.
_BELOW_BEST, _WORTH_REDRAWING = 1e-4, 2 / 3
# A grid grows by this factor, at most this often, while the error at its end still falls.
_GROWTH, _MOST_GROWTHS = 1e-4, 4
# Errors within this share of each other are level, and those under this share of y's variance 0.
_LEVEL, _EXACT = 1e-3, 1e-20

# A large lasso is scored from the top down, in glmnet's steps for wide data, this many at a time.
_PER_DECADE, _STAGE = 50, 10
# That is doubled while half a stage lowers the error to the first share, and halved once it no
# longer does to the second.
_STEEP, _GENTLE = 0.8, 0.96
# It stops once the error has risen by this share, or by this share of what fitting noise with
# every term would add,
_RISEN, _OVERFITTED = 0.01, 0.2
# or has stopped falling while the fits leave less than this share of it on their own rows.
_SATURATED = 0.05
# Before either, the threshold on every term must be within this many deviations of its correlation.
_DEVIATIONS = 5.0


class Line(NamedTuple):
    """Penalties that one value sets."""

    over: Literal["tau", "mu"]
    tau: float = 0.0
    mu: float = 0.0
    """The one that is not swept stays at this,"""
    l1_ratio: float = 1.0
    """unless τ follows μ."""

    def path(self, values: Array) -> PenaltyPath:
        if self.over == "tau":
            return PenaltyPath(values, np.full(len(values), self.mu))
        return PenaltyPath(self.tau + tau_for(values, self.l1_ratio), values)


class Choice(NamedTuple):
    line: Line
    values: Array
    scores: Scores
    least: int
    best: int
    """The places of the least error, and of the fit that the rule picks."""
    warnings: list[FitWarning]

    @property
    def error(self) -> float:
        return self.scores.mse.item(self.least)

    @property
    def penalties(self) -> tuple[float, float]:
        path = self.line.path(self.values[self.best : self.best + 1])
        return path.taus.item(), path.mus.item()


@dataclass(frozen=True, slots=True)
class Chooser:
    problem: PenalisedProblem
    validator: Validator
    score: Scorer

    def among(self, line: Line, values: Array) -> Choice:
        """Warns if a value beyond these might be better."""
        choice = self._choice(line, values, self.score(line.path(values)))
        low, high = values.min(), values.max()
        if 0.0 < values[choice.least] == low < high:
            choice.warnings.append(at_grid_edge(line.over, low, "least"))
        elif low < high == values[choice.best] and not self._leaves_nothing(line, high):
            choice.warnings.append(at_grid_edge(line.over, high, "greatest"))
        return choice

    def on_grid(self, line: Line, *, every_step: bool = False) -> Choice:
        """`every_step`: score as many values as a sweep reports, even where fewer would do."""
        if line.over == "mu" and is_large(self.problem.factor):
            return self._downwards(line, every_step)
        low, high = (mu_range if line.over == "mu" else tau_range)(self.problem)
        choice = self._between(line, low, high)
        for _ in range(_MOST_GROWTHS):
            if self._still_falls(choice):
                choice = self._between(line, choice.values[0] * _GROWTH, high)
        low = choice.values[choice.least] * _BELOW_BEST
        span, needed = math.log(choice.values[-1]) - np.log([choice.values[0], low])
        if needed < _WORTH_REDRAWING * span:
            return self._between(line, low, high)
        if self._still_falls(choice):
            choice.warnings.append(at_grid_edge(line.over, choice.values[0], "least"))
        return choice

    def mix(self, mu: float | None) -> Choice:
        """The best elastic net. If the mix nearest to ridge wins, ridge itself is tried."""
        if mu is not None:
            line = Line("tau", mu=mu)
            taus = np.append(0.0, between(*tau_range(self.problem), _TAUS_BESIDE_MU))
            return self._choice(line, taus, self.score(line.path(taus)))
        choices = [self.on_grid(Line("mu", l1_ratio=ratio)) for ratio in L1_RATIOS]
        if choices[-1].error < min(choice.error for choice in choices[:-1]):
            choices.append(self.on_grid(Line("tau")))
        return min(choices, key=lambda choice: choice.error)

    def _choice(self, line: Line, values: Array, scores: Scores) -> Choice:
        least, best = self.validator.best(-values, scores, self.problem.factor)
        return Choice(line, values, scores, least, best, [])

    def _between(self, line: Line, low: float, high: float) -> Choice:
        values = between(low, high)
        return self._choice(line, values, self.score(line.path(values)))

    def _still_falls(self, choice: Choice) -> bool:
        """At the low end. The high end leaves nothing of the fit, and so is never passed."""
        factor, errors = self.problem.factor, choice.scores.mse
        if choice.least > 0 or errors[0] <= _EXACT * factor.y_norm**2 / factor.weight:
            return False
        # Near 0 the error is linear in the penalty, so the last halving gained all that is left.
        doubled = min(np.searchsorted(choice.values, 2.0 * choice.values[0]), len(errors) - 1)
        return bool(errors[0] < (1.0 - _LEVEL) * errors[doubled])

    def _leaves_nothing(self, line: Line, value: float) -> bool:
        """Whether no greater penalty would change the fit."""
        top = (mu_range if line.over == "mu" else tau_range)(self.problem)[1]
        return value >= top * (1.0 - 1e-6)

    def _downwards(self, line: Line, every_step: bool) -> Choice:
        """Nearly all the work of a large path is in its last steps, so it ends when it may."""
        low, high = mu_range(self.problem)
        values, stages = down_from(high, low, _PER_DECADE), []
        done, size = 0, 2 * _STAGE
        while done < len(values):
            stages.append(self.score(line.path(values[done : done + size])))
            scores = joined(stages)
            done, errors = len(scores.mse), scores.mse
            if (done >= PENALTIES or not every_step) and self._cannot_fall(
                values[done - 1], scores
            ):
                break
            left = errors[-1] / errors[-1 - _STAGE // 2]
            size = 2 * _STAGE if left < _STEEP else _STAGE if left < _GENTLE else _STAGE // 2
        choice = self._choice(line, values[:done], scores)
        kept = _thinned(done, [choice.least, choice.best])[::-1]
        return self._choice(line, values[kept], scores.at(kept))

    def _cannot_fall(self, mu: float, scores: Scores) -> bool:
        errors, factor = scores.mse, self.problem.factor
        least = np.fmin.reduce(errors)
        noise = math.sqrt(least * factor.weight / factor.n)
        weakest = lengths(self.problem).min(initial=math.inf)
        if self.problem.threshold(mu) > _DEVIATIONS * noise * weakest:
            return False
        rise = min(_RISEN, _OVERFITTED * factor.count / factor.n)
        risen = errors[-1] > (1.0 + rise) * least and errors[-1] > errors[-_STAGE // 2]
        level = errors[-1] > (1.0 - _LEVEL) * errors[-_STAGE - 1]
        return bool(risen or (level and scores.training_mse[-1] < _SATURATED * errors[-1]))


def _thinned(count: int, wanted: list[int]) -> Indices:
    """At most a sweep's number of places, spread evenly, with the `wanted` ones among them."""
    if count <= PENALTIES:
        return np.arange(count)
    places = np.linspace(0, count - 1, PENALTIES).round().astype(np.int64)
    for place in set(wanted) - set(places.tolist()):
        distances = np.where(np.isin(places, [0, *wanted]), count, abs(places - place))
        places[distances.argmin()] = place
    return np.sort(places)


def at_grid_edge(over: str, value: float, end: str) -> FitWarning:
    beyond = "lower" if end == "least" else "higher"
    message = (
        f"The best `{over}`, {value:.6g}, is the {end} that was tried, so a {beyond} one may be "
        f"better. Sweep `values` that reach {beyond}."
    )
    return {"code": "at_grid_edge", "message": message}


def tau_range(problem: PenalisedProblem) -> tuple[float, float]:
    values = problem.decomposable().smooth.singular_values
    if not len(values):
        return _LEFT, 1.0 / _LEFT
    low, high = values.min() / problem.tau_root, values.max() / problem.tau_root
    return low * low * min(_LEFT, _NEGLIGIBLE * _noise_share(problem)), high * high / _LEFT


def mu_range(problem: PenalisedProblem) -> tuple[float, float]:
    """Up to the least μ that leaves every penalised weight at rest."""
    factor, penalty = problem.factor, problem.penalty
    slopes, residual, penalised = penalty.at_rest(), factor.term_columns[-1], penalty.l1 > 0.0
    if not penalised.all():
        slopes = solve_kinked(problem, GREATEST_PENALTY, 0.0).fits.weights[0, 1:]
    if slopes.any():
        residual = residual - slopes @ factor.term_columns[:-1]
    correlations = penalty.usable(factor.term_columns[:-1] @ residual, slopes)[penalised]
    correlations /= penalty.l1[penalised]
    high = correlations.max(initial=0.0) or abs(correlations).max(initial=0.0)
    if not high > 0.0:
        return _LEFT, 1.0
    if len(factor.pivots):
        weakest = 1.0 / abs(factor.to_weights(factor.functions)[1:, 1:] * penalty.l1).max()
    else:
        weakest = lengths(problem).min()
    low = min(_NEGLIGIBLE * _noise_share(problem) * factor.y_norm * weakest, _LEFT * high)
    # A little above the last breakpoint, so that rounding leaves no weight on.
    high *= 1.0 + 1e-9
    return low / problem.mu_root / problem.mu_root, high / problem.mu_root / problem.mu_root


def lengths(problem: PenalisedProblem) -> Array:
    """The norm of each penalised term that varies, over its l1 penalty."""
    norms, l1 = problem.factor.term_norms, problem.penalty.l1
    return (norms / l1)[(norms > 0.0) & (l1 > 0.0)]


def between(low: float, high: float, count: int = PENALTIES) -> Array:
    """Rising values in equal ratios."""
    start, stop = math.log(_clamped(low)), math.log(_clamped(high))
    return np.exp(start + (stop - start) / (count - 1) * np.arange(count))


def down_from(high: float, low: float, per_decade: int) -> Array:
    """At least a sweep's values, falling in equal ratios until they pass `low`."""
    high = _clamped(high)
    count = math.ceil(per_decade * (math.log10(high) - math.log10(_clamped(low)))) + 1
    return high * 10.0 ** (np.arange(max(count, PENALTIES)) / -per_decade)


def _clamped(value: float) -> float:
    return min(value, _LARGEST) if value > _SMALLEST else _SMALLEST


def _noise_share(problem: PenalisedProblem) -> float:
    """The deviation of one row, beside the norm of all of `y`."""
    factor = problem.factor
    if factor.dof <= 0 or factor.y_norm == 0.0:
        return _GUESSED_NOISE / math.sqrt(factor.n)
    return max(math.sqrt(factor.least_rss / factor.dof) / factor.y_norm, _LEAST_NOISE)
