"""All the limits of a fit: of many small ones in one kernel, or of one on threads or partitions.

Like the optimiser's loop, profiles see rows only through their summary:

    running = begin_profile(problem, solutions, i, threshold, passes, estimates, work)
    while running:
        ...  # fill work.summary at work.trial
        running = advance_profile(work)

Every point that is met inside the region bounds all the limits. So a limit that stopped short of
one, on another branch of its profile, is searched for again from there.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fitwell.arrays import Array, Indices, or_empty
from fitwell.data import Data, Rows
from fitwell.inference.profiles.extreme import (
    FELT,
    LINEAR_RADIUS,
    PROFILER,
    Phase,
    Profiler,
    amplitude,
    judge,
    new_profiler,
    set_out,
    span,
)
from fitwell.inference.profiles.quantities import (
    CONSTANT,
    ERROR,
    ESTIMATES,
    FLAT_QUANTITIES,
    LOWER,
    UPPER,
    VALUE,
    Quantities,
    Threshold,
    estimate_linearly,
    evaluate_quantity,
    transform_limits,
)
from fitwell.numerics.jit import BOOL, INT, INTS, MATRIX, VECTOR, jitable, kernel, subroutine
from fitwell.numerics.vectors import EPSILON, add_multiple, dot, set_multiple
from fitwell.optimize.evaluation import evaluate, new_workspace
from fitwell.optimize.objectives import first_stage, freeze
from fitwell.optimize.problem import FLAT_PROBLEM, PROBLEM, Noise, Problem, pass_work, unflattened
from fitwell.optimize.solution import FLAT_SOLUTIONS, SOLUTIONS, Solution, Solutions, new_solutions
from fitwell.optimize.solve import piece_of, solve, summary_at
from fitwell.optimize.state import Status, Stop, Summary, Trial
from fitwell.runtime.budget import SLICE, checkpoint, if_time_allows

# The work of all the profiles of a fit, in rough nanoseconds, and the passes that any fit gets.
_BUDGET, _LEAST_BUDGET = 2_000_000_000, 100

# The passes that a limit usually stays under, that it may take on average, and at most.
_USUAL_PASSES, _MEAN_PASSES, _MOST_PASSES = 4, 100, 200

# A limit has this many shares of the passes that are left, where each later one has 1.
_SHARES = 3

# No profile is begun unless there are this many passes for each limit, or this many if the data
# leave some parameter undetermined.
_FEWEST_PASSES, _FEWEST_IF_UNDETERMINED = 2, 10

# Profiles need a threshold this many times the rounding error of the cost.
_RESOLVED = 1e3

# A cost is below the minimum's if by this share of the threshold.
_LOWER = 0.01

# Steps stop short of a bound by this share of it: an infinite slope there would trap them.
_SHORT = 1e-9

# A point is no start for other profiles once its amplitudes are so large that they may cancel.
_TAME = 1e8

# A curve of counts may dip below 0 by about this much at first. While that matters to a limit, the
# slack is multiplied by the second, down to the third.
_SLACK, _HARDENING, _LEAST_SLACK = 0.03, 0.2, 1e-11

# The deviance is not quadratic in linear parameters, so they too need a modest relative radius.
_RADIUS_FOR_COUNTS = 3.0

# A sample stands for all the rows if its standard errors are in proportion to within this factor.
_ALIKE = 1.3

# The rounds in which limits are found. Those of nonlinear parameters explore the region for the
# others, and first one that may lie far out, where the cost is flat, comes in towards 0.
_INWARD, _NONLINEAR, _LINEAR, _PARAMETERS_AGAIN, _DERIVED, _DERIVED_AGAIN = range(6)

# The last rows of `Profiler.points`. The centre is where profiles start if they have no guess.
_CENTRE, _LOWEST = -2, -1

# The centre may move while the scaled columns of J have less than this volume there.
_FLAT = 0.03


class Intervals(NamedTuple):
    estimates: Array
    """A row for each quantity, with the columns VALUE, ERROR, LOWER and UPPER."""
    unfinished: Any
    """For each quantity, whether a limit is only a guess."""
    lowest: Array | None = None
    """Values that were met on the way, and cost less than the solution."""
    met_edge: bool = False
    """Whether a profile stalled where the model is undefined."""


def linear_intervals(solution: Solution, threshold: Threshold, quantities: Quantities) -> Intervals:
    """Estimate ± t × standard error, by the delta method."""
    estimates = np.empty((1, len(quantities.sources), 4))
    estimate_linearly((*quantities,), (*_alone(solution),), np.array([threshold]), estimates)
    return Intervals(estimates[0], np.zeros(len(quantities.sources), bool))


def profile(
    problem: Problem,
    rows: Rows | Callable[[Trial], Summary],
    solution: Solution,
    threshold: Threshold,
    quantities: Quantities,
    work: int = 0,
    sample: Data | None = None,
) -> Intervals:
    """`work` is that of a pass, if `pass_work` cannot tell. A `sample` may spare the passes.

    Limits that the deadline or the budget leaves no room for are linear, and `unfinished`.
    """
    linear = linear_intervals(solution, threshold, quantities)
    check = partial(_is_linear, problem, solution, threshold, quantities, linear.estimates)
    is_resolved = has_region(solution, threshold.rise)
    if not is_resolved or (sample is not None and if_time_allows(partial(check, sample))):
        return linear
    work = work or pass_work(problem, solution.rows)
    profiler = new_profiler(quantities, len(solution.values), solution.x_range.shape[1])

    def finish() -> bool:
        running, trial = True, profiler.trial
        while running:
            checkpoint()
            if isinstance(rows, Data) and rows.n <= piece_of(problem):
                columns = rows.x, rows.y, or_empty(rows.weights)
                running = _proceed(problem, profiler, *columns, SLICE // work + 1)
            else:
                sums, factor, _ = (
                    rows(trial) if callable(rows) else summary_at(problem, rows, trial)
                )
                profiler.summary.sums[0], profiler.summary.factor[:] = sums[0], factor
                running = advance_profile(profiler)
        return True

    start = _alone(solution), 0, np.array(threshold), passes_for(quantities, work), linear.estimates
    if begin_profile(problem, *start, profiler) and not if_time_allows(finish):
        abandon_profile(profiler)
    unfinished, lowest = profiler.unfinished.reshape(-1, 2).any(axis=1), profiler.points[_LOWEST]
    found = None if np.isnan(lowest).any() else lowest
    return Intervals(profiler.estimates, unfinished, found, bool(profiler.profile["met_edge"][0]))


def _alone(solution: Solution) -> Solutions:
    sizes = len(solution.statuses), len(solution.values), solution.x_range.shape[1]
    solutions = new_solutions(1, *sizes)
    solutions.put(0, solution)
    return solutions


@np.errstate(all="ignore")
def _is_linear(
    problem: Problem,
    solution: Solution,
    threshold: Threshold,
    quantities: Quantities,
    whole: Array,
    sample: Data,
) -> bool:
    """Whether the fit of a sample is linear over twice the distance of the `whole` fit's limits."""
    at, ends = quantities.arguments[: quantities.parameters], whole[: quantities.parameters].T
    is_bounded = (ends[LOWER] < problem.lower[at]) | (ends[UPPER] > problem.upper[at])
    if solution.rank < len(problem.free) or is_bounded.any():
        return False
    own, share = solve(problem, sample, solution.values), 4.0 * sample.n / solution.rows
    if not own.converged or own.rank < solution.rank:
        return False
    rise, deviation, critical = threshold
    near = Threshold(rise * share, deviation, critical * math.sqrt(share))
    linear = linear_intervals(own, near, quantities).estimates
    profiled, unfinished, *_ = profile(problem, sample, own, near, quantities)
    reach, wanted = linear[:, UPPER] - linear[:, VALUE], 2.0 * critical * whole[:, ERROR]
    stands = abs(profiled - linear)[:, LOWER:].sum(axis=1) <= 0.02 * reach
    is_alike = (wanted <= _ALIKE * reach) & (reach <= _ALIKE * wanted)
    has_none = np.isnan(whole[:, UPPER]) & np.isnan(profiled[:, UPPER])
    return bool(((is_alike & stands & ~unfinished) | has_none).all())


@jitable
def passes_for(quantities: Quantities, work: int) -> int:
    """The passes that all the profiles of a fit may take, if each is so much work."""
    return min(2 * _MEAN_PASSES * len(quantities.sources), max(_BUDGET // work, _LEAST_BUDGET))


@jitable
def has_region(solution: Solution, rise: float) -> bool:
    """False of an exact fit, whose region is lost in rounding, and of one that is no minimum."""
    rounding = solution.rounding * math.sqrt(solution.psi_squares) + EPSILON * solution.cost
    least = _RESOLVED * (rounding + solution.rounding * solution.rounding)
    return solution.stop < Stop.MAX_ITERATIONS and least < rise < math.inf


@kernel(PROBLEM, SOLUTIONS, INT, VECTOR, INT, MATRIX, PROFILER, allocates=False)
def begin_profile(
    problem: Problem,
    solutions: Solutions,
    i: int,
    threshold: Array,
    passes: int,
    estimates: Array,
    work: Profiler,
) -> bool:
    """Set out from the ith solution and its linear `estimates`. True if a pass is wanted."""
    p, fit, values = work.profile[0], solutions.numbers[i], solutions.values[i]
    weighting, fewest = work.trial.weighting[0], _FEWEST_PASSES
    first_stage(problem.objective, weighting, 0.0)
    freeze(problem.objective, weighting, fit.loss_scale)
    weighting.describing = False
    set_multiple(work.trial.anchor, 1.0, values)
    for point in work.points:
        set_multiple(point, 1.0, values)
    work.points[_LOWEST, 0] = math.nan
    for k in range(len(problem.free)):
        c, j = work.coordinates[k], problem.free[k]
        c.index, c.is_linear, c.greatest_norm = j, work.quantities.linear[k] > 0, 0.0
        c.lower_bound, c.upper_bound = c.lower, c.upper = problem.lower[j], problem.upper[j]
        lower = c.lower * (1.0 + math.copysign(_SHORT, c.lower))
        upper = c.upper * (1.0 - math.copysign(_SHORT, c.upper))
        if lower < upper:
            c.lower, c.upper = lower, upper
        set_multiple(work.directions[k], 1.0, solutions.directions[i, k])
        if solutions.statuses[i, k] == Status.UNIDENTIFIABLE:
            fewest = _FEWEST_IF_UNDETERMINED
    rise, _, p.critical = threshold
    p.minimum, p.unit, p.rank = fit.cost, 1.0 / math.sqrt(rise), fit.rank
    p.lowest_cost, p.has_centre, p.met_edge = fit.cost - _LOWER * rise, False, False
    p.spare_passes = passes if passes >= fewest * len(work.unfinished) else 0
    p.turn, p.left, p.volume = -1, len(work.unfinished), math.nan
    are_counts = problem.objective.noise == Noise.POISSON
    p.linear_radius = _RADIUS_FOR_COUNTS if are_counts else LINEAR_RADIUS
    for q in range(len(estimates)):
        set_multiple(work.estimates[q], 1.0, estimates[q])
        work.unfinished[2 * q] = work.unfinished[2 * q + 1] = False
    return _next_limit(work)


@kernel(PROFILER, allocates=False)
def advance_profile(work: Profiler) -> bool:
    """Take in the summary at the trial. Returns whether another pass is wanted."""
    p, values, sums = work.profile[0], work.trial.values, work.summary.sums[0]
    p.passes, p.spare_passes = p.passes - 1, p.spare_passes - 1
    level = p.side * evaluate_quantity(work.quantities, p.index // 2, values, work.evaluation, True)
    set_multiple(work.evaluation.gradient, p.side, work.evaluation.gradient)
    delta = math.nan if math.isnan(level) else (sums.cost - p.minimum) * p.unit * p.unit
    is_negative = sums.floored > 0.0
    if sums.cost < p.lowest_cost and not is_negative:
        p.lowest_cost = sums.cost
        set_multiple(work.points[_LOWEST], 1.0, values)
    if judge(work, level, delta):
        p.is_negative = is_negative
        if not (is_negative or p.has_leapt) and amplitude(work) < _TAME:
            _note_point(work)

    if p.phase == Phase.LOST:
        _start_inside(work, False)
    elif p.phase == Phase.DONE and p.limit < p.bound:
        _harden_penalty(work, is_negative or p.is_negative)
    if p.phase != Phase.DONE:
        if p.passes > 0:
            return True
        p.limit, p.is_rough = p.bound if p.level - p.origin > 10.0 * p.scale else p.level, True
    p.met_edge |= p.is_rough and p.is_undefined
    _record(work)
    return _next_limit(work)


@kernel(PROFILER, allocates=False)
def abandon_profile(work: Profiler) -> None:
    """Settle the remaining limits without another pass."""
    p = work.profile[0]
    p.spare_passes, p.limit, p.is_rough = 0, p.level, True
    _record(work)
    _next_limit(work)


@subroutine()
def _record(work: Profiler) -> None:
    """A limit that is only a guess is never narrower than the linear one."""
    p = work.profile[0]
    if p.is_rough:
        p.limit = math.inf if math.isnan(p.linear) else max(p.limit, p.linear)
    work.estimates[p.index // 2, LOWER + p.index % 2] = p.side * min(p.limit, p.bound) + 0.0
    work.unfinished[p.index] = p.is_rough


@kernel(PROFILER, allocates=False)
def _next_limit(work: Profiler) -> bool:
    """Set out for the next limit that needs a pass. False if none is left."""
    p, count = work.profile[0], len(work.unfinished)
    while p.turn + 1 < (_DERIVED_AGAIN + 1) * count:
        p.turn += 1
        now, p.index = divmod(p.turn, count)
        if not _is_due(work, now):
            continue
        is_again = now in (_PARAMETERS_AGAIN, _DERIVED_AGAIN)
        p.passes = min(_SHARES * p.spare_passes // (p.left + _SHARES), _MOST_PASSES)
        p.has_leapt = p.is_negative = p.is_undefined = False
        p.softer_limit, work.trial.weighting[0].slack = math.inf, _SLACK
        if p.origin >= p.bound or p.spare_passes <= p.left:
            p.limit, p.is_rough = p.origin, p.origin < p.bound
            _record(work)
        elif is_again or p.has_centre or not p.origin < p.linear < math.inf:
            _start_inside(work, is_again)
            return True
        else:
            _guess(work)
            return True
    return False


@subroutine()
def _is_due(work: Profiler, now: int) -> bool:
    """Describe the limit at `index` in the profile. Returns whether this round is to find it."""
    p, quantities, q = work.profile[0], work.quantities, work.profile[0].index // 2
    row, source, is_derived = work.estimates[q], quantities.sources[q], q >= quantities.parameters
    if is_derived != (now >= _DERIVED) or source == CONSTANT or not math.isfinite(row[VALUE]):
        return False
    p.side, p.column = 1.0 if p.index % 2 else -1.0, -1 if is_derived else quantities.columns[q]
    p.origin, p.scale, p.bound = p.side * row[VALUE], abs(row[VALUE]), math.inf
    p.linear, limit = p.origin + p.critical * row[ERROR], p.side * row[LOWER + p.index % 2]
    own = _DERIVED
    if not is_derived:
        c = work.coordinates[p.column]
        p.bound = c.upper_bound if p.side > 0.0 else -c.lower_bound
        is_far_out = p.origin < 0.0 and not p.linear < 2.0 * p.scale
        own = _LINEAR if c.is_linear else _INWARD if is_far_out else _NONLINEAR
    if now in (_PARAMETERS_AGAIN, _DERIVED_AGAIN):
        return p.spare_passes > p.left and _farthest(work)[1] > limit + 0.005 * span(p, limit)
    if own != now:
        return False
    p.left -= 1
    scratch, is_first = (work.point, work.evaluation), is_derived and p.side < 0.0
    if is_first and transform_limits(quantities, q, work.trial.anchor, work.estimates, *scratch):
        work.unfinished[p.index] = work.unfinished[2 * source] | work.unfinished[2 * source + 1]
        p.turn, p.left = p.turn + 1, p.left - 1  # that was its upper limit too
        return False
    return True


@subroutine()
def _guess(work: Profiler) -> None:
    """Put the trial where the linear model has the limit, or as near as the bounds allow."""
    p, values, shift = work.profile[0], work.trial.values, work.triangle[0, :-1]
    gradient, variance = work.evaluation.gradient, 0.0
    set_multiple(values, 1.0, work.trial.anchor)
    set_out(work, Phase.GUESS)
    evaluate_quantity(work.quantities, p.index // 2, work.trial.anchor, work.evaluation, True)
    set_multiple(shift, 0.0, gradient)
    for k in range(p.rank):
        along = dot(gradient, work.directions[k]) / (p.linear - p.origin)
        add_multiple(shift, along, work.directions[k])
        variance += along * along
    for k in range(len(shift)):
        c, step = work.coordinates[k], p.side * shift[k] / variance
        room = (c.upper if step > 0.0 else c.lower) - values[c.index]
        values[c.index] += step if abs(step) < abs(room) else 0.9 * room


@subroutine()
def _start_inside(work: Profiler, is_again: bool) -> None:
    """Start from the centre, or from the farthest point so far if that is very far out."""
    p, (farthest, level) = work.profile[0], _farthest(work)
    is_far = level > (0.01 * p.origin if p.origin < 0.0 else 10.0 * p.scale)
    set_multiple(work.trial.values, 1.0, work.points[farthest if is_far or is_again else _CENTRE])
    set_out(work, Phase.START)


@subroutine()
def _farthest(work: Profiler) -> tuple[int, float]:
    """Which of the `points` has the highest level, and that level."""
    p, farthest, best = work.profile[0], _CENTRE, -math.inf
    for k in range(len(work.points) - 2):
        if p.column < 0 or k == p.index:
            point, q = work.points[k], p.index // 2
            level = p.side * evaluate_quantity(work.quantities, q, point, work.evaluation, False)
            if level > best:
                farthest, best = k, level
    return farthest, best


@subroutine()
def _note_point(work: Profiler) -> None:
    """Keep a new point inside for the other profiles.

    Where a sigmoid has become a step, the cost no longer shows what a gentler slope would allow.
    So if J is nearly singular at the minimum, a point where it is less so becomes the centre.
    """
    p = work.profile[0]
    for index in range(len(work.points) - 2):
        j, side = work.quantities.arguments[index // 2], 1.0 if index % 2 else -1.0
        if side * work.point[j] > side * work.points[index, j]:
            set_multiple(work.points[index], 1.0, work.point)
    volume = 1.0
    for k in range(len(work.coordinates)):
        c, length = work.coordinates[k], p.unit * abs(work.factor[k, k])
        volume *= length / (c.norm or 1.0) if c.is_linear else min(length * c.size, 1.0)
    if math.isnan(p.volume):
        p.volume = volume if p.delta < FELT else math.nan
    elif p.volume < _FLAT and volume > 3.0 * p.volume:
        set_multiple(work.points[_CENTRE], 1.0, work.point)
        p.has_centre, p.volume = True, volume


@subroutine()
def _harden_penalty(work: Profiler, is_negative: bool) -> None:
    """Go on from a limit at which a curve of counts is below 0, unless that no longer matters."""
    p, weighting = work.profile[0], work.trial.weighting[0]
    is_open = abs(p.softer_limit - p.limit) > 2e-3 * abs(p.limit - p.origin)
    if p.is_rough and p.softer_limit < math.inf:  # which is too wide, if anything
        p.limit, p.is_rough = p.softer_limit, False
    elif is_negative and is_open and weighting.slack > _LEAST_SLACK:
        if p.failures:
            set_multiple(work.trial.values, 1.0, work.point)
        weighting.slack, p.softer_limit = _HARDENING * weighting.slack, p.limit
        p.phase, p.level, p.is_rough, p.is_negative = Phase.APPROACH, p.origin, False, False
        p.corrections, p.excess, p.failures, p.idle_steps = 0, math.inf, 0, 0


@kernel(PROBLEM, PROFILER, MATRIX, VECTOR, VECTOR, INT)
def _proceed(
    problem: Problem, work: Profiler, x: Array, y: Array, weights: Array, passes: int
) -> bool:
    """Go on for at most so many passes over rows in memory. Returns whether more are wanted."""
    space = new_workspace(problem, len(y))
    for _ in range(passes):
        evaluate(problem, work.trial, x, y, weights, work.summary, space)
        if not advance_profile(work):
            return False
    return True


@kernel(
    *(FLAT_PROBLEM, FLAT_QUANTITIES, MATRIX, VECTOR, VECTOR, INTS, INT),
    *(FLAT_SOLUTIONS, MATRIX, ESTIMATES, BOOL[:, ::1]),
)
def profile_each(
    flat: Any,
    functions: Any,
    x: Array,
    y: Array,
    weights: Array,
    edges: Indices,
    most_rows: int,
    columns: Any,
    thresholds: Array,
    estimates: Array,
    flags: Any,
) -> bool:
    """Replace the linear limits of each series by its profiles'. Returns whether any flag is set.

    A series has a flag for each quantity that is unfinished. One more says that it is left to
    `profile`: it is long or slow, lies on an edge of the domain, or has a lower minimum.
    """
    problem, quantities, solutions = unflattened(flat), Quantities(*functions), Solutions(*columns)
    work, is_flagged = new_profiler(quantities, len(problem.lower), x.shape[1]), False
    for i in range(len(estimates)):
        fit, rows, rise = solutions.numbers[i], slice(edges[i], edges[i + 1]), thresholds[i, 0]
        if fit.nonpositive or not has_region(fit, rise):
            continue
        cost = pass_work(problem, fit.rows)
        flags[i, -1] = fit.rows > most_rows or not is_quick(problem, solutions, i, cost, work)
        if not flags[i, -1]:
            passes, own = passes_for(quantities, cost), estimates[i]
            running = begin_profile(problem, solutions, i, thresholds[i], passes, own, work)
            if running:
                running = _proceed(problem, work, x[rows], y[rows], weights[rows], SLICE // cost)
            write_limits(work, running, own, flags[i])
        for flag in flags[i]:
            is_flagged |= flag
    return is_flagged


@subroutine()
def is_quick(problem: Problem, solutions: Solutions, i: int, cost: int, work: Profiler) -> bool:
    """Whether passes of this `cost` can find all the limits in one call, with no edge to follow."""
    is_on_edge = False
    for k in range(len(problem.free)):
        j = problem.free[k]
        is_within = problem.lower[j] < solutions.values[i, j] < problem.upper[j]
        is_on_edge |= is_within and solutions.statuses[i, k] == Status.AT_BOUND
    return not is_on_edge and SLICE // cost >= _USUAL_PASSES * len(work.unfinished)


@subroutine()
def write_limits(work: Profiler, running: bool, estimates: Array, flags: Any) -> None:
    """Write one series' estimates and flags, as `profile_each` returns them."""
    flags[-1] = running or work.profile[0].met_edge or not math.isnan(work.points[_LOWEST, 0])
    for q in range(0 if flags[-1] else len(estimates)):
        set_multiple(estimates[q], 1.0, work.estimates[q])
        flags[q] = work.unfinished[2 * q] or work.unfinished[2 * q + 1]
