"""The MM-estimator (Yohai, 1987), which every kind of fit uses under a robust loss.

Outliers of high leverage mask each other in any local fit. So there are three stages:

1. `s_estimate` finds a start of high breakdown point. Small subsets of the rows are fitted, and
   the best few fits are refined (Salibián-Barrera and Yohai, 2006).
2. σ is the scale of the S-estimate, within bounds that the inliers and the rounding set.
3. The loss that was asked for is minimised with σ held.

`mm_estimate` does the last two. A kind takes part through a `Fitter`, which is usually a
`ProblemFitter`. Where no start is sought, as under Huber's loss, the loop estimates σ by itself
and `local_estimate` checks it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Protocol, Self

import numpy as np

from fitwell.arrays import Array, Indices, or_empty
from fitwell.data import Chunk, Data, Rows, sample
from fitwell.numerics.jit import MATRIX, VECTOR, kernel
from fitwell.optimize.evaluation import new_workspace
from fitwell.optimize.objectives import CUTOFF_SIGMAS
from fitwell.optimize.problem import (
    FLAT_PROBLEM,
    Loss,
    Objective,
    Options,
    Problem,
    flattened,
    pass_work,
    unflattened,
)
from fitwell.optimize.robust.outliers import (
    OUTLYING_SIGMAS,
    Residuals,
    least_sigma,
    may_have_collapsed,
    residuals_of,
    sigma_within,
    write_sizes,
)
from fitwell.optimize.solution import Solution, Solutions
from fitwell.optimize.solve import is_small, solve, solve_each
from fitwell.optimize.state import Status, Stop
from fitwell.runtime.budget import SLICE
from fitwell.runtime.threads import parallel_map, spans

# Starts are compared on this many rows, or this many to a parameter. σ is found on the second.
_TRIAL_ROWS, _ROWS_PER_PARAMETER, _SIGMA_ROWS = 500, 10, 50_000

# The random subsets hold about this many clean ones, when this share of the rows is clean.
_CLEAN_SUBSETS, _CLEAN = 10, 0.6
# Yet there are no more than this, nor more of either kind than this much work can fit.
_MOST_SUBSETS, _WORK = 2_000, 100_000_000

# Starts are ranked by this quantile of their residuals. It is under a half, since a sample may
# hold more outliers than the whole does.
_QUANTILE = 0.45

# Starts are only compared, and so are not followed to the last digit or for long.
_BRIEFLY = Options(tolerance=1e-3, max_iterations=6, limit_is_given=True)
_ROUGHLY = Options(tolerance=1e-3, max_iterations=25, limit_is_given=True)
_CLOSELY = Options(tolerance=1e-5, max_iterations=200, limit_is_given=True)
_NO_STEPS = Options(max_iterations=0, limit_is_given=True)

# An S-estimate's σ counts every row, and with 40% outliers is 2.6 times too large. That lets in
# outliers at 10σ. So σ is at most this many times the deviation of the inliers.
_MOST_INFLATION = 1.5
# On few rows it is often far too small: by up to this over the squared degrees of freedom.
_OVERFIT = 40.0
# Where the inliers are under this share of the rows, it is sure to be too large.
_FEW_INLIERS = 0.65

# A fit and the deviation of its inliers are updated in turn, until that changes by this share.
_SAME_SIGMA, _MOST_UPDATES = 1e-4, 8
_MOST_HALVINGS = 3


class Fitter(Protocol):
    """What the estimator needs of a kind of fit. It never looks inside the `values`."""

    @property
    def objective(self) -> Objective:
        """The one that was asked for."""

    @property
    def n(self) -> int: ...

    @property
    def parameters(self) -> float:
        """How many rows' worth of freedom the fit has."""

    def sample(self, size: int) -> Self:
        """The same fit to about this many of the rows, in memory."""

    def residuals(self, values: Array) -> Residuals:
        """Those of a `sample`."""

    def descend(
        self, objective: Objective, values: Array, options: Options | None = None
    ) -> Solution:
        """The local fit from these values. Without `options` it is the final one, on all rows."""


@dataclass
class ProblemFitter:
    """The `Fitter` of one problem. A kind may override how its starts are found."""

    problem: Problem
    rows: Rows
    finish: Callable[[Objective, Array], Solution] | None = None
    """The final descent, where that is more than a run of the loop."""

    finalists = 5
    """How many of the fits to subsets are refined."""

    def __post_init__(self) -> None:
        self.objective, self.n = self.problem.objective, self.rows.n
        self.parameters = len(self.problem.free) / self.problem.model.components
        self._samples: dict[int, Self] = {}  # each may cost a pass over a data set

    def sample(self, size: int) -> Self:
        if size not in self._samples:
            if (data := self.take(size)) is self.rows:
                return self
            self._samples[size] = replace(self, rows=data, finish=None)
        return self._samples[size]

    def take(self, size: int) -> Data:
        return sample(self.rows, size)

    @property
    def data(self) -> Data:
        assert isinstance(self.rows, Data)
        return self.rows

    def residuals(self, values: Array) -> Residuals:
        return residuals_of(self.problem, values, self.data)

    def descend(
        self, objective: Objective, values: Array, options: Options | None = None
    ) -> Solution:
        if options is None and self.finish:
            return self.finish(objective, values)
        problem = self.problem._replace(
            objective=objective, options=options or self.problem.options
        )
        return solve(problem, self.rows, values)

    def descend_each(self, objective: Objective, starts: Array) -> list[Solution]:
        """Where each start leads, roughly."""
        rough = self.problem._replace(objective=objective, options=_ROUGHLY)
        if is_small(rough, self.n * len(starts)):
            return solve_each(rough, self.data, starts).unpack()
        return parallel_map(lambda start: solve(rough, self.data, start), list(starts))

    def fit_subsets(self, starts: Array) -> Array:
        """Least squares on small random subsets and on halves, from each of `starts` in turn."""
        data, size = self.data, len(self.problem.free) + 1
        count = int(min(_CLEAN_SUBSETS / _CLEAN**size, _MOST_SUBSETS))
        keys = np.column_stack((self.residuals(starts[0]).sizes, data.y, data.x))
        kinds = halves(keys), random_subsets(data.n, min(size, data.n), count)
        return np.vstack([_fits_to(self.problem, data, subsets, starts) for subsets in kinds])

    def is_admissible(self, values: Array) -> bool:
        return True


def needs_start(objective: Objective, size: int, n: int) -> bool:
    """Huber's loss is convex, so that no start can save it from leverage."""
    return objective.loss in (Loss.CAUCHY, Loss.BISQUARE) and 0 < size < n - 1


def pilot_objective(objective: Objective) -> Objective:
    """That of a first fit. Cauchy's loss drops no row, so that it finds its way from afar."""
    if objective.loss == Loss.BISQUARE:
        return Objective(Loss.CAUCHY.value, noise=objective.noise)
    return objective


def trial_size(parameters: float) -> int:
    """The rows on which starts are compared."""
    return max(_TRIAL_ROWS, int(_ROWS_PER_PARAMETER * parameters))


def robust_fit(fitter: ProblemFitter, start: Array) -> Solution:
    """The whole estimate, for a model that any start will do for."""
    if not needs_start(fitter.objective, len(fitter.problem.free), fitter.n):
        return local_estimate(fitter, fitter.descend(fitter.objective, start))
    pilot = fitter.descend(pilot_objective(fitter.objective), start)
    return mm_estimate(fitter, s_estimate(fitter, [pilot.values]), pilot)[0]


def s_estimate(fitter: ProblemFitter, starts: Sequence[Array]) -> Array:
    """Roughly, the values whose residuals have the least robust scale. `starts` compete too."""
    trial, given = fitter.sample(trial_size(fitter.parameters)), np.array(starts)
    candidates = np.vstack([given, trial.fit_subsets(given)])
    columns = trial.data.x, trial.data.y, or_empty(trial.data.weights)
    quantiles = residual_quantiles(flattened(trial.problem), *columns, candidates)
    chosen, least = [0], math.inf
    for k in quantiles.argsort(kind="stable").tolist():
        if len(chosen) > trial.finalists:
            break
        if trial.is_admissible(candidates[k]):
            chosen, least = chosen + [k] * (k > 0), min(least, quantiles[k])
    gentle = _gentle(trial.objective, min(least, quantiles[0]))
    refined = trial.descend_each(gentle, candidates[chosen])
    # Those that have met in one minimum need not all go on.
    distinct = {f"{one.cost:.3e}": one for one in reversed(refined) if one.cost < math.inf}
    refined = [one for one in distinct.values() if trial.is_admissible(one.values)] or refined[:1]
    if len(refined) == 1:
        return refined[0].values
    narrow = trial.descend_each(_least_scale(trial), np.array([one.values for one in refined]))
    narrow = [one for one in narrow if one.cost < math.inf and trial.is_admissible(one.values)]
    # Near its breakdown point the S-estimate's σ says little, and its minimum may lie elsewhere.
    sigmas = [one.sigma for one in narrow] + [_bound_on_sigma(trial, one) for one in refined]
    return (narrow + refined)[np.argmin(sigmas)].values


def _bound_on_sigma(trial: Fitter, solution: Solution) -> float:
    """σ from the deviation of the inliers. It is raised if they are few, and so easy to fit."""
    sizes = trial.residuals(solution.values).sizes
    sigma = sigma_within(sizes, trial.parameters, solution.rounding)
    share = max(int(np.count_nonzero(sizes <= OUTLYING_SIGMAS * sigma)), 1) / trial.n
    return _MOST_INFLATION * sigma * max(_CLEAN / share, 1.0) ** 2


class _InlierFit:
    """A bisquare fit at the largest σ that the deviation of its own inliers allows."""

    def __init__(self, fitter: Fitter, values: Array, floor: float, options: Options) -> None:
        """σ is never under `floor`. The first update knows no rounding errors, and needs none."""
        self.values, self.rounding, last = values, 0.0, 0.0
        for update in range(_MOST_UPDATES + 1):
            residuals = fitter.residuals(self.values)
            self.sizes = residuals.sizes
            self.floor = max(least_sigma(residuals, fitter.parameters, self.rounding), floor)
            self.deviation = sigma_within(self.sizes, fitter.parameters, self.rounding)
            self.ceiling = max(_MOST_INFLATION * self.deviation, self.floor)
            tolerance = 10.0 * options.tolerance * self.ceiling
            if update == _MOST_UPDATES or not abs(self.ceiling - last) > tolerance:
                break
            held = Objective(Loss.BISQUARE.value, 0.0, fitter.objective.noise, last := self.ceiling)
            fit = fitter.descend(held, self.values, options)
            if fit.stop == Stop.NOT_FINITE:
                break
            self.values, self.rounding = fit.values, fit.rounding
        # A fit that has chosen its rows understates their scatter, the more the fewer it keeps.
        self.inliers = np.count_nonzero(self.sizes <= OUTLYING_SIGMAS * self.ceiling)
        choice = max(fitter.n - fitter.parameters, 1.0) / max(self.inliers - fitter.parameters, 1.0)
        self.sigma = min(max(choice * self.deviation, self.floor), self.ceiling)

    def gain_over(self, sizes: Array) -> float:
        """By how many variances it fits its inliers better than a fit with these residuals."""
        reach = OUTLYING_SIGMAS * self.sigma
        inliers = self.sizes <= reach
        ours, theirs = self.sizes[inliers] / self.sigma, np.minimum(sizes[inliers], reach)
        return float((theirs / self.sigma) @ (theirs / self.sigma) - ours @ ours)


def mm_estimate(
    fitter: Fitter, start: Array, pilot: Solution | None = None, chance: float = 0.0
) -> tuple[Solution, bool]:
    """The solution from a high-breakdown `start`, and whether that displaced the `pilot`.

    The pilot is an ordinary fit under `pilot_objective`. An S-estimate is too inefficient to be
    trusted by itself: it will give up a narrow peak, or the first point of a decay, to follow the
    noise of the other rows. So it must fit its inliers better than the pilot does, by more
    variances than a linear model's luck and any other `chance`.
    """
    objective, trial = fitter.objective, fitter.sample(trial_size(fitter.parameters))
    luck = chance + 2.0 * fitter.parameters + 4.0  # about χ²'s 99th percentile
    floor, residuals = 0.0, None
    if pilot is not None and pilot.converged:
        residuals = trial.residuals(pilot.values)
        floor = least_sigma(residuals, trial.parameters, pilot.rounding)
        floor *= floor > 2.0 * pilot.sigma  # or else the pilot may be masked, and not collapsed
    is_whole = trial.n == fitter.n
    candidate = _InlierFit(trial, start, floor, _CLOSELY if is_whole else _ROUGHLY)
    if not candidate.sigma < math.inf:
        return pilot or fitter.descend(objective, start), False
    is_masked = residuals is None or candidate.gain_over(residuals.sizes) > luck
    start = candidate.values if is_masked or pilot is None else pilot.values

    # Cauchy's loss keeps the σ that the loop finds with it, unless outliers or ties spoil that.
    if objective.loss == Loss.CAUCHY and not objective.loss_scale:
        own = trial.descend(objective, start, _ROUGHLY) if is_masked or pilot is None else pilot
        sizes = trial.residuals(own.values).sizes
        ceiling = _MOST_INFLATION * sigma_within(sizes, trial.parameters, own.rounding)
        if candidate.floor <= own.sigma <= ceiling and not candidate.gain_over(sizes) > luck:
            return own if own is pilot else fitter.descend(objective, own.values), is_masked

    if is_masked and not is_whole:
        few = fitter.sample(_SIGMA_ROWS)
        start = few.descend(_gentle(objective, candidate.sigma), start, _ROUGHLY).values
    if objective.loss_scale:
        is_done = pilot is not None and not is_masked and objective == pilot_objective(objective)
        solution = pilot if pilot and is_done else fitter.descend(objective, start)
        return local_estimate(fitter, solution), is_masked
    # A candidate that keeps all the pilot's inliers is in the same minimum, and is not redone.
    few, fit, reach = fitter.sample(_SIGMA_ROWS), candidate, OUTLYING_SIGMAS * candidate.ceiling
    is_same = (
        is_masked
        or not residuals
        or candidate.sizes[residuals.sizes < reach].max(initial=0) < reach
    )
    if floor or not (is_whole and is_same):
        fit = _InlierFit(few, start, 0.0, _CLOSELY)
    objective = objective._replace(sigma=_s_scale(few, fit))
    if objective.loss == Loss.CAUCHY:
        objective = _narrowed(trial, objective, candidate, luck)
    return fitter.descend(objective, fit.values), is_masked


def _s_scale(fitter: Fitter, fit: _InlierFit) -> float:
    """σ, from the S-estimate nearest to this fit, so that it does not depend on the way there."""
    if fit.inliers < _FEW_INLIERS * fitter.n:
        return fit.ceiling
    least = fitter.descend(_least_scale(fitter), fit.values, _CLOSELY)
    if least.stop == Stop.NOT_FINITE:
        return fit.ceiling
    dof = max(fitter.n - fitter.parameters, 1.0)
    plausible = min(fit.deviation, least.sigma * (1.0 + _OVERFIT / dof**2))
    floor = fit.floor or least_sigma(
        fitter.residuals(least.values), fitter.parameters, least.rounding
    )
    return max(min(max(least.sigma, plausible), fit.ceiling), floor)


def _narrowed(trial: Fitter, objective: Objective, candidate: _InlierFit, luck: float) -> Objective:
    """Every outlier pulls a little under Cauchy's loss. If that shows, its scale is halved."""
    scale = CUTOFF_SIGMAS[objective.loss] * objective.sigma
    for _ in range(_MOST_HALVINGS if objective.sigma > candidate.floor else 0):
        pulled = trial.descend(objective, candidate.values, _ROUGHLY)
        if not candidate.gain_over(trial.residuals(pulled.values).sizes) > luck:
            break
        objective = objective._replace(loss_scale=(scale := 0.5 * scale))
    return objective


def local_estimate(fitter: Fitter, solution: Solution) -> Solution:
    """A local fit under the fitter's objective, with its σ or its standard errors put right."""
    if solution.stop == Stop.NOT_FINITE or fitter.n <= fitter.parameters:
        return solution
    few = fitter.sample(_SIGMA_ROWS)
    if fitter.objective.loss_scale:
        return _with_smoothed_errors(fitter, few, solution) if solution.converged else solution
    estimated = solution.sigma
    for _ in range(_MOST_UPDATES):
        floor = least_sigma(few.residuals(solution.values), few.parameters, solution.rounding)
        if floor <= estimated or abs(floor - solution.sigma) <= _SAME_SIGMA * floor:
            break
        solution = fitter.descend(fitter.objective._replace(sigma=floor), solution.values)
    return solution


def needing_local_estimate(problem: Problem, chunk: Chunk, solutions: Solutions) -> Indices:
    """The series whose solutions `local_estimate` may change, so that a batch can skip the rest."""
    objective, numbers = problem.objective, solutions.numbers
    if isinstance(chunk.rows, Data):
        if not objective.loss_scale:
            return may_have_collapsed(chunk.rows.y, chunk.edges, numbers)
        if objective.loss == Loss.HUBER:  # whose Σψ′ counts the rows within the scale
            fewest = _fewest_within(chunk.sizes, len(problem.free), True)
            return np.flatnonzero(numbers["psi_slopes"] <= fewest + 1.0)
    return np.arange(len(chunk))


def _fewest_within(n: Any, parameters: float, is_huber: bool) -> Any:
    """How many of `n` rows it takes to estimate the density of the residuals near 0."""
    dof = np.maximum(n - parameters, 0.0)
    return parameters + np.minimum(dof ** (2 / 3), 0.25 * dof) * (2.0 if is_huber else 1.0)


def _with_smoothed_errors(fitter: Fitter, few: Fitter, solution: Solution) -> Solution:
    """An M-estimate's variance is Σψ² over (Σψ′)², where ψ′ counts the rows within the scale.

    Under a tiny scale those are only the rows that the fit passes through. As for a median, their
    density is then taken from a wider band, which holds a multiple of n^⅔ rows.
    """
    scale, is_huber = fitter.objective.loss_scale, fitter.objective.loss == Loss.HUBER
    rank = min(int(_fewest_within(few.n, few.parameters, is_huber)), few.n - 1)
    width = float(np.partition(few.residuals(solution.values).sizes, rank)[rank])
    if not scale < width < math.inf:
        return solution
    # A loss that redescends curves upwards only near its middle.
    width *= 1.0 if is_huber else CUTOFF_SIGMAS[fitter.objective.loss]
    wide = fitter.descend(fitter.objective._replace(loss_scale=width), solution.values, _NO_STEPS)
    if wide.rank < solution.rank or not wide.scatter > 0.0:
        return solution
    if wide.rank > solution.rank:
        wide = _restricted(wide, solution)
    slopes = wide.psi_slopes * scale / width
    growth = solution.psi_squares / wide.psi_squares * (width / scale) ** 2
    return solution._replace(
        scatter=wide.scatter * max(growth, 1.0),
        psi_slopes=slopes,
        errors=wide.errors,
        directions=wide.directions,
        relative_error=wide.relative_error,
    )


def _restricted(wide: Solution, held: Solution) -> Solution:
    """`wide` with its covariance confined to the directions that an edge leaves to `held`."""
    directions, errors, basis = held.directions.copy(), held.errors.copy(), held.covariance_factor
    triangle = np.linalg.qr((basis @ np.linalg.pinv(wide.covariance_factor)).T).R
    directions[: held.rank] = factor = np.linalg.pinv(triangle.T) @ basis
    errors[~np.isnan(errors)] = np.linalg.norm(factor[:, held.statuses == Status.FREE], axis=0)
    return wide._replace(directions=directions, errors=errors)


def outlying_size(fitter: Fitter, solution: Solution) -> float:
    """The weighted residual past which a row is an outlier. A given scale says nothing of σ."""
    if solution.sigma:
        return OUTLYING_SIGMAS * solution.sigma
    few = fitter.sample(_SIGMA_ROWS)
    residuals, rest = few.residuals(solution.values), (few.parameters, solution.rounding)
    sigma = max(sigma_within(residuals.sizes, *rest), least_sigma(residuals, *rest))
    return OUTLYING_SIGMAS * sigma


def _least_scale(fitter: Fitter) -> Objective:
    return Objective(Loss.LEAST_SCALE.value, noise=fitter.objective.noise)


def _gentle(objective: Objective, size: float) -> Objective:
    """A loss that drops no row, so that it corrects a parameter which only a few rows decide."""
    return Objective(Loss.CAUCHY.value, max(0.5 * size, 1e-140), objective.noise)


@lru_cache(maxsize=64)
def random_subsets(n: int, size: int, count: int) -> Indices:
    """Up to `count` different subsets of `range(n)`, one to a row, and always the same ones."""
    keys = np.random.default_rng(0).random((count, n))
    return np.unique(np.sort(keys.argpartition(size - 1, axis=1)[:, :size], axis=1), axis=0)


def halves(keys: Array) -> Indices:
    """For each column of `keys`, the rows where it is low and those where it is high.

    Outliers that lie together are missing from one of them, however many parameters there are.
    """
    order, half = keys.argsort(axis=0, kind="stable").T, (len(keys) + 1) // 2
    return np.stack((order[:, :half], order[:, -half:]), axis=1).reshape(-1, half)


def _fits_to(problem: Problem, trial: Data, subsets: Indices, starts: Array) -> Array:
    """The values of least squares on each subset, as far as the work allows."""
    rows, brief = subsets.shape[1], problem._replace(objective=Objective(), options=_BRIEFLY)
    work = _BRIEFLY.max_iterations * pass_work(problem, rows + trial.n // 8)
    subsets = subsets[: max(_WORK // work, 2)]
    starts = starts[np.arange(len(subsets)) % len(starts)]

    def fit(span: slice) -> Array:
        data, edges = trial.take(subsets[span].ravel()), rows * np.arange(len(starts[span]) + 1)
        return solve_each(brief, data, starts[span], edges).values

    return np.vstack(parallel_map(fit, spans(len(subsets), SLICE // work + 1)))


@kernel(FLAT_PROBLEM, MATRIX, VECTOR, VECTOR, MATRIX)
def residual_quantiles(flat: Any, x: Array, y: Array, weights: Array, starts: Array) -> Array:
    """For each start, the weighted residual within which nearly half of the rows lie.

    A fit to a clean subset has a small one (least median of squares: Rousseeuw, 1984). Each is
    found to a factor of 1.01 by bisection, since sorting would cost more than the residuals do.
    """
    problem, found, n = unflattened(flat), np.empty(len(starts)), len(y)
    space, sizes, roots = new_workspace(problem, n), np.empty(n), np.empty(n)
    # The rows of a subset have no residual, whatever their fit is worth.
    subset = len(problem.free) // problem.model.components
    rank = min(int(_QUANTILE * n) + subset // 2 + 1, max(n - 2, subset), n - 1)
    for k in range(len(starts)):
        write_sizes(problem, starts[k], x, y, weights, space, sizes, roots)
        low, high = 1e-150, 1e150
        for _ in range(16):
            middle, within = math.sqrt(low * high), 0
            for i in range(len(y)):
                within += sizes[i] <= middle
            low, high = (low, middle) if within > rank else (middle, high)
        found[k] = high
    return found
