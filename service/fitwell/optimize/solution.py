"""What a finished run amounts to, and which of two runs on the same rows is the better fit."""

import inspect
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numba
import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.numerics.jit import INT, jitable, kernel, subroutine
from fitwell.numerics.matrices import condition
from fitwell.numerics.vectors import norm
from fitwell.optimize.objectives import scatter
from fitwell.optimize.problem import PROBLEM, Problem, pass_work
from fitwell.optimize.records import Records, dtype_of
from fitwell.optimize.state import STATE, LinearModel, Parameter, State, Status, Stop
from fitwell.optimize.trust_region import decompose

# A parameter has faded out if a change as large as its `reach` moves the residuals by less than
# this share, and the Gauss-Newton step would change it by this many times as much.
_FAINT, _WILD = 1e-3, 100.0

# A parameter takes part in an undetermined direction with more than this component. Rounding
# alone leaves float64's precision times the condition number of the other directions.
_INVOLVED = 1e-6


class TracePoint(NamedTuple):
    mse: float
    values: Array


class Solution(NamedTuple):
    """The end of a run. After `Stop.NOT_FINITE` only the values and the counts mean anything."""

    stop: int
    iterations: int
    work: int
    """Of all its passes, as `problem.pass_work` counts it."""
    rows: int
    rank: int
    nullity: int
    """The directions that the data do not determine."""
    nonpositive: bool
    """Whether weights come from a curve that is somewhere not positive."""
    floored: bool
    """Whether a curve of counts comes near 0."""
    singular: bool
    """Whether it is a minimum that the linear model cannot confirm: a kink, or a limit."""
    cost: float
    spread: float
    """A norm of the residuals that compares runs: √cost, or √rows times an estimated scale."""
    rss: float
    scatter: float
    """What stands for the RSS in the estimate of the noise: under a robust loss, Huber's."""
    psi_squares: float
    psi_slopes: float
    robust_weights: float
    tss: float
    """Of y about its mean, and exactly 0 if y does not vary."""
    y_mean: float
    fitted_tss: float
    """Of the curve about its mean."""
    weight: float
    log_weight: float
    loss_scale: float
    sigma: float
    """The robust estimate of the noise, or 0."""
    rounding: float
    """The norm of the residuals' rounding errors."""
    condition: float
    relative_error: float
    """The largest of the `errors`, each over the size of its value."""

    values: Array
    """All the model's values, fitted or not."""
    errors: Array
    """Of each value, at unit noise. NaN unless it is fitted and `Status.FREE`."""
    statuses: Indices
    """Of each fitted value."""
    directions: Array
    """One to a row: `covariance_factor`, and then `null_space`."""
    x_range: Array

    trace: Sequence[TracePoint] = ()

    @property
    def converged(self) -> bool:
        return self.stop < _UNCONVERGED

    @property
    def stop_reason(self) -> str:
        return _STOP_REASONS[self.stop]

    @property
    def mse(self) -> float:
        return self.rss / self.weight if self.weight else math.nan

    @property
    def covariance_factor(self) -> Array:
        """F, where FᵀF is the covariance of the fitted values at unit noise."""
        return self.directions[: self.rank]

    @property
    def null_space(self) -> Array:
        return self.directions[self.rank : self.rank + self.nullity]


_UNCONVERGED = Stop.MAX_ITERATIONS.value
_STOP_REASONS = [stop.name.lower() for stop in Stop]
_NUMBERS = dtype_of(Solution)


class Solutions(NamedTuple):
    """Many solutions of one problem, as compiled code holds them: row i belongs to the ith."""

    numbers: Any
    """Records of the scalar fields of `Solution`."""
    values: Array
    errors: Array
    statuses: Indices
    directions: Array
    x_range: Array

    def of(self, i: int) -> Solution:
        numbers, values, errors, statuses, directions, x_range = self
        arrays = values[i], errors[i], statuses[i], directions[i], x_range[i]
        return Solution._make((*numbers.item(i), *arrays, ()))

    def put(self, i: int, solution: Solution) -> None:
        """Make this the ith. Its trace is not kept."""
        self.numbers[i] = solution[: len(_NUMBERS)]
        arrays: Any = solution[len(_NUMBERS) :]
        for column, own in zip(self[1:], arrays, strict=False):
            column[i] = own

    def unpack(self) -> list[Solution]:
        return list(map(self.of, range(len(self.numbers))))


@kernel(INT, INT, INT, INT, brief=True)
def new_solutions(count: int, size: int, values: int, features: int) -> Solutions:
    return Solutions(
        np.zeros(count, _NUMBERS),
        np.empty((count, values)),
        np.empty((count, values)),
        np.empty((count, size), np.int64),
        np.empty((count, size, size)),
        np.empty((count, 2, features)),
    )


SOLUTIONS = numba.typeof(inspect.unwrap(new_solutions)(0, 0, 0, 0))
FLAT_SOLUTIONS = numba.types.Tuple(SOLUTIONS.types)
"""The same as a plain tuple, which Python passes to a kernel much faster."""


@subroutine()
def _final_statuses(parameters: Records[Parameter], psi_squares: float) -> None:
    """Also scale each column to length 1, so that the rank does not depend on the way here."""
    for p in parameters:
        p.scale = p.norm if p.norm > 1e-300 else 1.0
        faint = p.norm * p.reach < _FAINT * math.sqrt(psi_squares)
        if faint and abs(p.newton) > _WILD * p.reach:
            p.status = Status.UNIDENTIFIABLE
        if p.value == p.lower or p.value == p.upper:
            p.status = Status.AT_BOUND


@subroutine()
def _directions(
    parameters: Records[Parameter], linear: LinearModel, statuses: Indices, directions: Array
) -> tuple[int, int]:
    """Fill in the statuses and the directions from the SVD. Returns the rank and the nullity."""
    size, rank, found, nullity = len(parameters), 0, 0, 0
    for k in range(size):
        rank += linear.singular[k] > 0.0
        statuses[k] = Status.FREE
        for j in range(size):
            directions[k, j] = 0.0
    for k in range(size):
        singular = linear.singular[k]
        if singular:
            for j in range(size):
                directions[found, j] = linear.right[k, j] / singular / parameters[j].scale
            found += 1
        elif parameters[k].status == Status.AT_BOUND:  # never rotated, so direction k is its own
            statuses[k] = Status.AT_BOUND
        else:
            for j in range(size):
                if abs(linear.right[k, j]) > _INVOLVED:
                    directions[rank + nullity, j] = linear.right[k, j] / parameters[j].scale
                    statuses[j] = Status.UNIDENTIFIABLE
            nullity += 1
    return rank, nullity


@kernel(PROBLEM, STATE, SOLUTIONS, INT, allocates=False)
def conclude(problem: Problem, state: State, solutions: Solutions, i: int) -> None:
    """Write the ith solution. The run cannot go on afterwards."""
    run, sums, weighting = state.progress[0], state.sums[0], state.trial.weighting[0]
    parameters, linear, size = state.parameters, state.linear, len(state.parameters)
    out, values, errors = solutions.numbers[i], solutions.values[i], solutions.errors[i]
    for j in range(len(values)):
        values[j], errors[j] = state.trial.values[j], math.nan
    for p in parameters:
        values[p.index] = p.value
    for j in range(state.summary.x_range.shape[1]):
        for side in range(2):
            solutions.x_range[i, side, j] = state.summary.x_range[side, j]

    out.stop, out.iterations, out.rows = run.stop, run.iterations, state.summary.sums[0].rows
    out.work = run.passes * pass_work(problem, out.rows)
    out.cost, out.rss, out.scatter = sums.cost, sums.rss, scatter(weighting, sums)
    out.loss_scale, out.sigma, out.rounding = weighting.last_cutoff, weighting.sigma, run.rounding
    out.spread = math.sqrt(sums.rows) * out.loss_scale if out.sigma else math.sqrt(sums.cost)
    out.psi_squares, out.psi_slopes = sums.psi_squares, sums.psi_slopes
    out.robust_weights, out.nonpositive = sums.robust_weights, sums.nonpositive > 0.0
    out.floored = sums.floored > 0.0
    out.weight, out.log_weight, out.y_mean = sums.weight, sums.log_weight, sums.y_mean
    out.tss = max(sums.tss, 5e-324) if sums.y_min < sums.y_max else 0.0
    out.fitted_tss = sums.fitted_squares - sums.fitted * (sums.fitted / sums.weight)
    out.singular = run.stop == Stop.NEGLIGIBLE_GAIN
    out.rank, out.nullity, out.condition, out.relative_error = 0, 0, math.nan, 0.0
    if run.stop == Stop.NOT_FINITE:
        return

    _final_statuses(parameters, sums.psi_squares)
    decompose(run, parameters, linear, True)
    statuses, directions, column = solutions.statuses[i], solutions.directions[i], linear.along
    out.rank, out.nullity = _directions(parameters, linear, statuses, directions)
    for j in range(size):
        if out.singular and parameters[j].diverging:
            statuses[j] = Status.UNIDENTIFIABLE
        elif statuses[j] == Status.FREE:
            for k in range(out.rank):
                column[k] = directions[k, j]
            error = errors[parameters[j].index] = norm(column[: out.rank])
            out.relative_error = max(out.relative_error, error / abs(parameters[j].value))
    if 0 < size <= sums.rows and out.nullity == 0 and not out.singular:
        out.condition = condition(linear.factor, linear.right, size)


# Fits whose costs differ by less than this share are equally good.
_TIE = 1e-9
# So are those whose residuals differ by less than this many rounding errors, as exact fits do.
_ROUNDINGS = 100.0

# The most of a cost, though no more than one row's share, that rounding may remove from a fit
# whose parameters diverge.
_FAKED = 2e-3

# A fit that has not converged is preferred only if it cuts the cost to this share.
_DECISIVE = 0.5


@jitable
def is_better(solution: Solution, than: Solution) -> bool:
    """Whether a solution is clearly the better fit."""
    margin = _TIE + _handicap(solution, than) - _handicap(than, solution)
    return demerit(solution, _ROUNDINGS * solution.rounding) + margin < demerit(than)


@jitable
def _handicap(solution: Solution, other: Solution) -> float:
    """A run that diverged further than the other ends where rounding errors can lower the cost."""
    overshot = solution.singular and solution.stop != Stop.NEGLIGIBLE_GAIN
    diverged = other.stop == Stop.NEGLIGIBLE_GAIN
    return min(_FAKED, 1.0 / solution.rows) if overshot and diverged else 0.0


@jitable
def demerit(solution: Solution, margin: float = 0.0) -> float:
    """The deviance of a row, up to a constant. It compares fits whose weights or scales differ."""
    if solution.stop == Stop.NOT_FINITE:
        return math.inf
    deviance = 2.0 * math.log(solution.spread + margin + 5e-324)
    failed = solution.stop >= Stop.MAX_ITERATIONS or solution.nonpositive
    return deviance - solution.log_weight / solution.rows - failed * math.log(_DECISIVE)
