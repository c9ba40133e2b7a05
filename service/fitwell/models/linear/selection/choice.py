"""Chooses a penalty by held-out error: how rows are held out, and which values are tried.

Those are given, or lie on a grid that adapts. The grids follow the data, and not their units.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Data, Rows, require_length
from fitwell.errors import DegenerateData, InvalidRequest
from fitwell.limits import Limits
from fitwell.models.linear.factor import Factor
from fitwell.models.linear.passes import over_rows
from fitwell.models.linear.selection.k_fold import (
    Folds,
    forward_folds,
    given_folds,
    k_fold,
    shuffled_folds,
)
from fitwell.models.linear.selection.leave_one_out import leave_one_out
from fitwell.models.linear.selection.paths import (
    Path,
    PenaltyPath,
    Scores,
    joined,
    score,
    tally_errors,
)
from fitwell.models.linear.solvers.continuation import is_large
from fitwell.models.linear.solvers.penalty import GREATEST_PENALTY
from fitwell.models.linear.solvers.problem import PenalisedProblem
from fitwell.models.linear.solvers.solve import solve_kinked
from fitwell.specs.penalised import HoldOutOptions, tau_for
from fitwell.specs.results import FitWarning
from fitwell.specs.sweeps import SweepRequest

Scorer: TypeAlias = Callable[[Path], Scores]

DEFAULT_FOLDS = 5
# A bounded fit is made again for each row left out, so on more rows it takes folds instead.
MOST_REFITS = 200
# Errors within this share of the least, or this share of the variance of y, tie with it.
_TIED, _TIED_AT_ZERO = 1e-12, 1e-28


@dataclass(frozen=True, slots=True)
class Validator:
    rows: Rows
    rule: str
    folds: Folds | None = None
    held_out: Data | None = None
    """With neither this nor `folds`, each row is left out in turn."""
    sparse: bool = False

    def scorer(self, problem: PenalisedProblem) -> Scorer:
        if self.held_out is not None:
            return partial(_on_held_out, self.held_out, problem)
        if self.folds is None:
            return partial(leave_one_out, self.rows, problem)
        return k_fold(self.rows, self.folds, self.sparse, problem)

    def best(self, complexity: Array | Indices, scores: Scores, factor: Factor) -> tuple[int, int]:
        """The simplest fit of least error, and the simplest that the rule cannot tell from it."""
        errors = np.fmin(scores.mse, np.inf)
        if errors[least := errors.argmin()] == np.inf:
            raise DegenerateData(
                "No fit has a held-out error: each passes through all its rows, or leaves "
                "float64. Add rows or a penalty, or try lower degrees.",
                "/x",
            )

        def simplest_within(bound: float) -> int:
            return int(np.where(errors <= bound, complexity, np.inf).argmin())

        bound = scores.mse[least] * (1.0 + _TIED) + _TIED_AT_ZERO * factor.y_norm**2 / factor.weight
        tied = simplest_within(bound)
        if self.rule == "one-std-error" and np.isfinite(scores.std_error[least]):
            return tied, simplest_within(bound + scores.std_error[least])
        return tied, tied


def fit_validator(
    options: HoldOutOptions, rows: Rows, limits: Limits, numbers: int, over: str
) -> Validator:
    """Decide how rows are held out to choose the field `over`. `numbers` is how many weights all
    the fits of one fold have."""
    if rows.n < 2:
        raise DegenerateData(
            f"One row is too few to choose `{over}` by cross-validation. Add rows, or "
            f"fit with `{over}` given.",
            "/x",
        )
    forward, linear = options.split == "forward", over in ("degree", "tau")
    bounded = options.nonnegative or options.bounds
    if options.fold_ids is not None:
        folds, pointer = _given(options.fold_ids, forward, rows), "/fold_ids"
        limits.require("max_folds", len(folds.held_out), "folds", pointer)
    elif options.folds or forward or not linear or (bounded and rows.n > MOST_REFITS):
        count, pointer = options.folds or min(DEFAULT_FOLDS, rows.n - forward), "/folds"
        limits.require("max_folds", count, "folds", pointer)
        if count + forward > rows.n:
            first = ", and the first fold needs rows before it" * forward
            message = f"`folds` is {count} but there are only {rows.n} rows{first}."
            raise InvalidRequest(message, pointer)
        folds = (
            forward_folds(rows.n, count) if forward else shuffled_folds(rows.n, count, options.seed)
        )
    else:
        return Validator(rows, options.rule)
    numbers *= len(folds.held_out)
    limits.require("max_response_numbers", numbers, "weights in folds", pointer)
    return Validator(rows, options.rule, folds, sparse=not linear)


def sweep_validator(
    request: SweepRequest, data: Data, held_out: Data | None, limits: Limits, numbers: int
) -> Validator:
    """Decide how a sweep holds rows out. `numbers` is how many weights its steps have."""
    limits.require("max_response_numbers", numbers, "weights in its steps", "/values")
    if held_out is not None:
        return Validator(data, request.rule, held_out=held_out)
    return fit_validator(request, data, limits, numbers, request.over)


def _given(labels: Indices, forward: bool, rows: Rows) -> Folds:
    if isinstance(rows, Data):
        labels = rows.of_kept_rows("fold_ids", labels)
    require_length("fold_ids", labels, rows.n)
    folds = given_folds(labels, forward)
    if len(folds.sizes) < 2:
        raise InvalidRequest(
            "`fold_ids` must name at least two folds with rows, or one beside rows of -1, which "
            "are never held out.",
            "/fold_ids",
        )
    return folds


def _on_held_out(held_out: Data, problem: PenalisedProblem, path: Path) -> Scores:
    basis, fits = problem.factor.basis, path.fits(problem)
    if held_out.weights is not None:
        basis = replace(basis, root_unit=1.0)
        held_out = replace(held_out, weights=held_out.weights / held_out.weights.max())
    work = partial(tally_errors, basis, fits.coefficients)
    sums = over_rows(held_out, work, add, sum(fits.coefficients.shape))
    return score(sums, held_out.n, fits.rss / problem.factor.weight)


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
        """Choose among these values, and warn if one beyond them might be better."""
        choice = self._choice(line, values, self.score(line.path(values)))
        low, high = values.min(), values.max()
        if 0.0 < values[choice.least] == low < high:
            choice.warnings.append(at_grid_edge(line.over, low, "least"))
        elif low < high == values[choice.best] and not self._leaves_nothing(line, high):
            choice.warnings.append(at_grid_edge(line.over, high, "greatest"))
        return choice

    def on_grid(self, line: Line, *, every_step: bool = False) -> Choice:
        """Choose on a grid that grows while the error at its end still falls. With `every_step` it
        scores as many values as a sweep reports, even where fewer would do."""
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
        """Whether the error still falls at the least penalty. The greatest leaves nothing of the
        fit, so the grid never has to pass it."""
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
        """Score a large lasso from the greatest μ down, and stop as soon as the error cannot fall
        further. Nearly all the work of a path is in its last steps."""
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
    """The least and greatest μ worth trying. The greatest leaves every penalised weight at 0, or on
    its nearest bound."""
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
        weakest = 1.0 / abs(factor.to_weights(factor.orthonormal)[1:, 1:] * penalty.l1).max()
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
