"""The search for one limit: the greatest value of a quantity g in the confidence region.

A lower limit is the greatest value of −g, and the *level* of a point is g with that sign. Δχ² is
the cost less its minimum, in units of the threshold, so the region is where Δχ² ≤ 1. Each step s
raises the level as far as it can while

    the Gauss-Newton model of Δχ² at s  +  Σ (sₖ/radiusₖ)²  ≤  1.

The sum is Levenberg's damping, with a trust radius for each parameter. It keeps a step short where
the data hardly hold a parameter, and leaves a margin for the model's error. A trial that lands
outside the region is corrected, first by solving for the linear parameters alone, as in variable
projection. If that fails, the search goes back to its last point inside, with smaller radii.

The first trial is the linear limit, which in most fits one or two passes confirm or correct.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numba
import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.inference.profiles.quantities import (
    QUANTITIES,
    Evaluation,
    Quantities,
    new_evaluation,
)
from fitwell.numerics.jit import INT, INTS_OUT, MATRIX_OUT, VECTOR_OUT, kernel, subroutine, tuple_of
from fitwell.numerics.matrices import update_qr
from fitwell.numerics.simd import aligned, padded
from fitwell.numerics.vectors import matrix, norm, set_multiple, vector
from fitwell.optimize.records import Records, dtype_of
from fitwell.optimize.state import SUMMARY, TRIAL, WEIGHTING, Summary, Trial, new_summary

# A point counts as inside up to this Δχ², since a step to the boundary lands on either side of it.
_INSIDE = 1.002

# The last step is taken on trust if it is under the first of these shares of the limit's distance,
# and moving the other parameters promises less than the second. The linear limit stands if it is
# within the third. So a limit is right to 1%.
_TRUSTED, _SIDEWAYS, _CLOSE = 0.03, 0.004, 0.009

# A step gains nothing that matters if it is under this share of the distance.
_NEGLIGIBLE = 1e-3

# The first and the greatest relative radius of a parameter that moves by factors.
_FIRST_LOG_RADIUS, _MOST_LOG_RADIUS = 1.5, 30.0

# A step multiplies the radii by these, if it needed no correction, one, or more.
_GROWTH = 4.0, 3.0, 1.3

# Linear parameters are damped only so that dependent ones stay finite: by the first of these
# relative radii in a step, and by the second when they are solved for alone.
LINEAR_RADIUS, _PROJECTION_RADIUS = 1e3, 1e5

# A trial gets at most this many corrections, which have this share of the radii. They aim inside
# the boundary by this share of their excess, or of the threshold.
_MOST_CORRECTIONS, _CORRECTOR, _MARGIN = 5, 0.25, 0.1

# Many formulas have a pole or a mirror image where a nonlinear parameter is 0. So a step leaves
# this share of the way there, until the parameter acts smoothly, and moves the curve by under this
# many roots of the threshold.
_APPROACH, _FAINT = 0.2, 2.0

# A profile has levelled off once it gains under this share of what is left over this many decades.
_LEVEL, _DECADES = 0.05, 1.5

# A Δχ² above this shows that the cost depends on the quantity.
FELT = 0.02


class Phase(IntEnum):
    GUESS = 0  # the trial is the linear limit
    APPROACH = 1  # it is a correction of a guess, and no point inside is known yet
    START = 2  # it is a point that is known to be inside
    STEP = 3  # it is a step from the last point inside, or a correction of one
    LEAP = 4  # it is that point with the sign of the profiled parameter changed
    LOST = 5  # the guess led nowhere, so a start is wanted
    DONE = 6


class Profile:
    """The search for one limit. Its values of g are levels."""

    index: int  # twice the quantity's, and 1 more for its upper limit
    side: float  # the sign that makes g a level
    column: int  # of the parameter that g is, or −1
    origin: float  # the level of the estimate
    scale: float  # its size, or that of the first step if it is next to 0
    linear: float  # the linear limit, or NaN
    bound: float
    limit: float
    phase: int
    is_regular: bool  # the linear limit was a fair guess
    is_rough: bool  # it stalled, so `limit` is too short
    is_undefined: bool  # the model was undefined at the last trial that failed
    has_leapt: bool  # over a pole, into another part of the region

    # The last point inside, and the step from it.
    level: float
    delta: float  # its Δχ²
    profiled: float  # the least Δχ² at its level
    corrections: int
    excess: float  # of Δχ² over 1, before the last correction
    was_projected: bool  # that correction moved only the linear parameters
    failures: int
    idle_steps: int  # in a row, that gained next to nothing

    # Where the profile last changed, to tell when it has levelled off.
    first_profiled: float  # at the start
    mark_level: float
    mark_profiled: float
    mark_amplitude: float  # the least since then
    effect: float  # the level, over its change that would move the curve by the threshold's root

    # These last from one limit to the next, or serve `solve`.
    minimum: float  # the cost
    unit: float  # the reciprocal of the threshold's root
    critical: float  # the standard errors that a linear interval reaches
    linear_radius: float
    rank: int
    passes: int  # left for this limit
    spare_passes: int  # left for all
    lowest_cost: float
    met_edge: bool  # some profile stalled where the model is undefined
    turn: int  # counts through the limits, once for each round
    left: int  # the limits that have had no turn
    has_centre: bool
    volume: float  # of the scaled columns of J at the centre
    is_negative: bool  # a curve of counts is below 0 at the last point inside
    softer_limit: float  # the limit under the last, softer penalty on that


class Coordinate:
    """One of the fitted values, as steps move it."""

    index: int  # among all the model's values
    lower_bound: float
    upper_bound: float
    lower: float  # the least value that a step may give it
    upper: float
    is_linear: bool  # the model is linear in it
    is_logarithmic: bool  # it moves by factors, as suits a dose or a rate that is kept positive
    may_cross: bool  # it may change its sign in one step
    radius: float  # relative to its size, if it is linear or logarithmic
    reach: float  # the radius as a distance
    step: float  # as a share of that
    is_held: bool  # at that step, as by a bound
    use: float  # the share of its radius that the step from the last point inside took
    size: float  # its magnitude at that point
    norm: float  # the length of its column of J there, in roots of the threshold
    greatest_norm: float


PROFILE, COORDINATE = map(dtype_of, (Profile, Coordinate))


class Profiler(NamedTuple):
    """All that the profiles of one fit know. A pass fills `summary` at `trial`."""

    trial: Trial
    summary: Summary
    quantities: Quantities
    evaluation: Evaluation
    """It has the gradient of the level at the trial."""
    profile: Records[Profile]
    coordinates: Records[Coordinate]
    point: Array
    """All the model's values at the last point inside."""
    factor: Array
    """R of [J r] there. Its last row has the gradient of the level."""
    triangle: Array
    """Scratch memory for a step, as is `block`."""
    block: Array
    directions: Array
    """F, where FᵀF is the covariance at the minimum."""
    points: Array
    """For each limit of a parameter the farthest point inside, then a centre and the lowest."""
    estimates: Array
    unfinished: Indices
    """For each limit, whether it is only a guess."""


PROFILER = tuple_of(
    Profiler,
    *(TRIAL, SUMMARY, QUANTITIES, tuple_of(Evaluation, *[VECTOR_OUT] * 2, *[MATRIX_OUT] * 2)),
    *(numba.from_dtype(PROFILE)[::1], numba.from_dtype(COORDINATE)[::1], VECTOR_OUT),
    *(*[MATRIX_OUT] * 6, INTS_OUT),
)


@kernel(QUANTITIES, INT, INT)
def new_profiler(quantities: Quantities, values: int, features: int) -> Profiler:
    size, count = len(quantities.linear), len(quantities.sources)
    return Profiler(
        Trial(vector(values), vector(values), np.empty(1, WEIGHTING)),
        new_summary(size, features),
        quantities,
        new_evaluation(quantities, size),
        np.empty(1, PROFILE),
        np.empty(size, COORDINATE),
        vector(values),
        matrix(size + 2, size + 1),
        matrix(size + 1, size + 1),
        aligned(size + 1, padded(size)),
        matrix(size, size),
        matrix(2 * quantities.parameters + 2, values),
        matrix(count, 4),
        np.empty(2 * count, np.int64),
    )


class _Forecast(NamedTuple):
    """What the damped model expects of a step."""

    change: float
    """The change in level."""
    remaining: float
    """That of a step all the way to the boundary."""
    least: float
    """The least Δχ² within reach. Above 1, no step leads back into the region."""
    profiled: float
    """The least Δχ² at the present level."""
    sideways: float
    """The level that may be gained by moving the other parameters, were they not damped."""


@subroutine()
def set_out(work: Profiler, phase: Phase) -> None:
    """Begin afresh from the values of the trial, with radii that suit their sizes."""
    p = work.profile[0]
    p.phase, p.level, p.is_regular, p.is_rough = phase, p.origin, False, False
    p.corrections, p.excess, p.failures, p.idle_steps = 0, math.inf, 0, 0
    set_multiple(work.point, 1.0, work.trial.values)
    for c in work.coordinates:
        value = work.trial.values[c.index] = min(max(work.trial.values[c.index], c.lower), c.upper)
        c.is_logarithmic = not c.is_linear and c.lower == 0.0 and value > 0.0
        c.radius = p.linear_radius if c.is_linear else abs(value)
        if c.is_logarithmic:  # one that has come far may have far to go
            way = abs(math.log(value / (work.trial.anchor[c.index] or value)))
            c.radius = max(_FIRST_LOG_RADIUS, 0.5 * way)
        c.may_cross, c.norm, c.size = False, 0.0, 0.0


@subroutine()
def judge(work: Profiler, level: float, delta: float) -> bool:
    """Take in the trial's level and Δχ², and choose the next. Returns whether it became `point`."""
    p = work.profile[0]
    if p.phase == Phase.GUESS:
        p.is_regular = _is_fair_guess(work, delta)
        p.phase = Phase.APPROACH if p.is_regular else Phase.LOST
        if not p.is_regular:
            return False
    if p.phase == Phase.START and not delta < math.inf:
        p.phase, p.limit, p.is_rough = Phase.DONE, p.origin, True
    elif p.phase == Phase.START or (delta <= _INSIDE and level > p.level):
        _move_to_trial(work, level, delta)
        _step_on(work)
        return delta <= _INSIDE
    elif not _correct(work, level, delta):
        if p.phase == Phase.APPROACH:
            p.phase = Phase.LOST
        elif p.phase == Phase.LEAP:
            p.phase, p.limit = Phase.DONE, 0.0
        else:
            _retreat(work, delta)
    return False


@subroutine()
def _is_fair_guess(work: Profiler, delta: float) -> bool:
    """Whether the linear limit may lie in the fit's own valley. If so, its step sets the radii."""
    p, is_far = work.profile[0], False
    for k in range(len(work.coordinates)):
        c = work.coordinates[k]
        old, new = work.trial.anchor[c.index], work.trial.values[c.index]
        c.norm, c.may_cross = p.unit * norm(work.summary.factor[k, : k + 1]), True
        c.greatest_norm = max(c.greatest_norm, c.norm)
        if not c.is_linear:
            if old * new < 0.0 and not c.norm * abs(old) < _FAINT:
                return False
            is_far |= not 0.3 < new / old < 3.0
            c.is_logarithmic &= new < 3.0 * old
            if not c.is_logarithmic:
                c.radius = max(abs(old), 4.0 * abs(new - old)) or _unit_radius(c)
    return 0.5 < delta < 2.0 if is_far else delta < 1e6


@subroutine()
def _unit_radius(c: Coordinate) -> float:
    """For a parameter that is 0: as far as it could go if the others stayed."""
    return 1.0 / c.norm if 0.0 < c.norm < math.inf else 1.0


@subroutine()
def _move_to_trial(work: Profiler, level: float, delta: float) -> None:
    p, values = work.profile[0], work.trial.values
    if p.phase == Phase.STEP:
        if not p.failures:
            is_unfelt = abs(delta) < 1e-6 and not p.corrections
            _scale_radii(work, 16.0 if is_unfelt else _GROWTH[min(p.corrections, 2)])
        is_idle = p.profiled > FELT and level - p.level < _NEGLIGIBLE * span(p, level)
        p.idle_steps = p.idle_steps + 1 if is_idle else 0
    for k in range(len(work.coordinates)):
        c = work.coordinates[k]
        length, size = p.unit * norm(work.summary.factor[k, : k + 1]), abs(values[c.index])
        is_smooth = 0.5 * c.norm < length < 2.0 * c.norm and (c.may_cross or size < 0.5 * c.size)
        c.may_cross, c.norm, c.size = is_smooth and length * size < _FAINT, length, size
        c.greatest_norm, c.radius = max(c.greatest_norm, length), c.radius or _unit_radius(c)
        if c.is_linear or c.is_logarithmic:
            c.radius = min(c.radius, LINEAR_RADIUS if c.is_linear else _MOST_LOG_RADIUS)
    for k in range(len(work.summary.factor)):
        set_multiple(work.factor[k], 1.0, work.summary.factor[k])
    set_multiple(work.factor[-1, :-1], 1.0, work.evaluation.gradient)
    set_multiple(work.point, 1.0, values)
    p.level, p.delta, p.failures, p.is_undefined = level, delta, 0, False
    if p.phase == Phase.LEAP:
        work.coordinates[p.column].radius, p.has_leapt = 0.5 * abs(p.origin), p.corrections > 0


@subroutine()
def _step_on(work: Profiler) -> None:
    """From a new point inside: end the search, or choose the next trial."""
    p, forecast = work.profile[0], _plan_from_point(work)
    p.profiled = min(forecast.profiled, p.delta)
    if p.phase != Phase.STEP and p.phase != Phase.LEAP:
        p.first_profiled, p.mark_profiled, p.effect = p.profiled, math.nan, math.inf
        if p.is_regular or not p.scale:
            p.scale = max(p.scale, p.level - p.origin + forecast.change)
        elif p.column >= 0 and not _is_nonlinear_parameter(work):
            p.scale = max(p.scale, min(_unit_radius(work.coordinates[p.column]), forecast.change))
    p.phase, p.limit = Phase.DONE, p.level
    if p.level + 1e-8 * abs(p.level) >= p.bound:
        p.limit = p.bound
    elif _has_converged(p, p.level, forecast):
        return
    elif not _has_levelled_off(work):
        is_blocked = p.delta <= _INSIDE and not forecast.change > 1e-9 * span(p, p.level)
        if p.idle_steps < 3 and not is_blocked:
            p.phase = Phase.STEP
            _take_step(work, work.point, 1.0)
    elif p.level < 0.0 < p.bound and _is_nonlinear_parameter(work):
        # The profile may go on past a pole at 0, as from a decay through a line to a growth.
        work.trial.values[work.coordinates[p.column].index] *= -1.0
        p.phase = Phase.LEAP
    else:  # of a·b, either may change its sign, though neither can be 0
        is_redundant = p.column >= 0 and math.isnan(p.linear) and p.profiled < 0.5 * FELT
        p.limit = p.bound if p.level > 0.0 or is_redundant else 0.0


@subroutine()
def _correct(work: Profiler, level: float, delta: float) -> bool:
    """From a trial outside the region: end the search, or step back in. False if neither can be."""
    p, values, factor = work.profile[0], work.trial.values, work.summary.factor
    if not 1.0 < delta < math.inf or p.corrections >= _MOST_CORRECTIONS:
        return False
    for c in work.coordinates:  # a correction could lead on to a mirror image of the fit
        has_crossed = values[c.index] * work.point[c.index] < 0.0 and not c.is_linear
        if has_crossed and delta > 4.0 and p.phase != Phase.LEAP:
            return False
    gradient, may_project = work.evaluation.gradient, not (p.corrections and p.was_projected)
    p.corrections, p.was_projected = p.corrections + 1, False
    if delta > 1.2 and may_project:
        forecast = _plan(work, values, factor, gradient, delta, 0.0, 0.0)
        p.was_projected = forecast.least < max(1.0, min(0.2 * delta, 30.0, 1.0 + 0.5 * p.excess))
    if not p.was_projected:
        if not delta - 1.0 < 0.5 * p.excess:
            return False
        share, most = _CORRECTOR if p.phase == Phase.STEP else 1.0, 0.25 * max(level - p.level, 0.0)
        forecast = _plan(work, values, factor, gradient, delta, share, most)
        if p.phase == Phase.APPROACH and _has_converged(p, level, forecast):
            p.phase = Phase.DONE
            return True
        if not forecast.least < 1.0 and p.phase != Phase.APPROACH:
            return False
    p.excess = min(p.excess, delta - 1.0)
    _take_step(work, values, 1.0)
    return level + forecast.change > p.level


@subroutine()
def _retreat(work: Profiler, delta: float) -> None:
    """After a step that failed: try a shorter one, or end the search if that would gain nothing."""
    p, culprit, forecast = work.profile[0], work.coordinates[0], _plan_from_point(work)
    p.failures, p.is_undefined = p.failures + 1, math.isnan(delta)
    for c in work.coordinates:
        culprit = c if c.use > culprit.use else culprit
    wanted = 0.4 * culprit.use * culprit.reach
    for _ in range(20):
        _scale_radii(work, 0.3)
        forecast = _plan_from_point(work)
        if not culprit.use * culprit.reach > wanted:
            break
    share = 0.5 ** max(p.failures - 2, 0)  # in case another parameter was at fault
    if share * forecast.change > _NEGLIGIBLE * span(p, p.level) * (1.0 if p.failures > 1 else 0.01):
        return _take_step(work, work.point, share)
    p.phase, p.limit, is_short = Phase.DONE, p.level, p.profiled < 0.9 and not p.idle_steps
    if is_short and p.level - p.origin > 1e3 * p.scale:  # float64 stopped it, and not the data
        p.limit = p.bound
    elif not math.isnan(p.linear):  # a derived quantity may just have no more extreme value
        p.is_rough = p.is_undefined or (is_short and p.column >= 0)


@subroutine()
def span(p: Profile, level: float) -> float:
    """What the error of a limit is measured against: its distance, and near 0 its own size."""
    distance = max(level - p.origin, 1e-6 * min(p.scale, p.linear - p.origin))
    return min(distance, 3.0 * abs(level))


@subroutine()
def _has_converged(p: Profile, level: float, forecast: _Forecast) -> bool:
    """Whether the step to the boundary needs no pass to confirm it. If so, it sets the limit."""
    distance = span(p, level)
    is_near = abs(forecast.remaining) <= _TRUSTED * distance and abs(1.0 - forecast.profiled) < 0.1
    # The model lacks the curvature of a derived quantity, which can make a small promise a saddle.
    allowed = _SIDEWAYS if p.column >= 0 else 0.05 * _SIDEWAYS
    if not (is_near and forecast.sideways <= allowed * distance):
        return False
    p.limit = max(level + forecast.remaining, p.level)
    if abs(p.limit - p.linear) + forecast.sideways <= _CLOSE * distance:
        p.limit = p.linear
    return True


@subroutine()
def _has_levelled_off(work: Profiler) -> bool:
    """Whether the level runs to infinity, or from below to 0, while the profile stays as it is.

    A profile is also flat on its way in from a parameter that has diverged, and on its way out from
    one that is next to 0. Then the amplitudes shrink, or the quantity's effect on the curve grows.
    """
    p, size, reach = work.profile[0], amplitude(work), 0.0
    for k in range(len(work.coordinates)):
        c, slope = work.coordinates[k], abs(work.factor[-1, k])
        reach += slope / c.norm if slope else 0.0
        is_diverging = c.size > 1e12 * abs(work.trial.anchor[c.index]) > 0.0
        if is_diverging and not c.is_logarithmic and 0.05 * p.origin < p.level < 0.0:
            return True  # its steps would crawl the rest of the way, as where b·log(c) is fixed
    is_waking, p.effect = 1.2 * p.effect < abs(p.level) / reach < 1.0, abs(p.level) / reach
    is_inward, risen = p.level < 0.0, p.mark_profiled - p.first_profiled
    ratio = p.mark_level / p.level if is_inward else (p.scale + p.level) / (p.scale + p.mark_level)
    decades = math.log10(ratio)
    allowed = _LEVEL * (1.0 - p.profiled) * max(decades / _DECADES, 1.0)
    allowed = min(allowed, 0.25 * max(risen, FELT)) if is_inward else allowed
    is_level = -0.1 < p.profiled - p.mark_profiled < allowed and not is_waking
    if not is_level or (p.mark_level < 0.0) != is_inward:
        p.mark_level, p.mark_profiled, p.mark_amplitude = p.level, p.profiled, size
        return p.level > 1e30 * p.scale
    p.mark_amplitude = min(p.mark_amplitude, size)
    growth = size / p.mark_amplitude
    if growth > 1e3 and decades > 0.1 * _DECADES:  # any further, and rounding would shape the curve
        return True
    if not is_inward or risen > FELT or p.effect < 0.01 or growth > 20.0:
        return decades > _DECADES
    return decades > (40.0 if _is_nonlinear_parameter(work) else 8.0)


@subroutine()
def _is_nonlinear_parameter(work: Profiler) -> bool:
    column = work.profile[0].column
    return column >= 0 and not work.coordinates[column].is_linear


@subroutine()
def amplitude(work: Profiler) -> float:
    """The size of the linear parameters at the point, in roots of the threshold."""
    total = 0.0
    for c in work.coordinates:
        total += c.size * c.greatest_norm if c.is_linear else 0.0
    return total


@subroutine()
def _scale_radii(work: Profiler, factor: float) -> None:
    """Scale the radius that was used most by this factor, and the others by less."""
    most = 0.0
    for c in work.coordinates:
        most = max(most, c.use)
    for c in work.coordinates:
        c.radius *= 1.0 + (factor - 1.0) * c.use / most if most else 1.0


@subroutine()
def _take_step(work: Profiler, start: Array, share: float) -> None:
    for c in work.coordinates:
        value, step = start[c.index], share * c.step * c.reach
        if step:
            value = value * math.exp(step / value) if c.is_logarithmic else value + step
        work.trial.values[c.index] = min(max(value, c.lower), c.upper)


@subroutine()
def _plan_from_point(work: Profiler) -> _Forecast:
    p = work.profile[0]
    p.corrections, p.excess = 0, math.inf
    forecast = _plan(work, work.point, work.factor, work.factor[-1], p.delta, 1.0, math.inf)
    for c in work.coordinates:
        c.use = abs(c.step)
    return forecast


@subroutine()
def _plan(
    work: Profiler,
    values: Array,
    factor: Array,
    gradient: Array,
    delta: float,
    share: float,
    most: float,
) -> _Forecast:
    """Choose a step from `values`, where R, the level's gradient and Δχ² are these.

    Nonlinear parameters get a `share` of their radii, and the level rises by at `most` so much. A
    parameter that would pass a bound is held on it, and the others are solved for again.
    """
    for c in work.coordinates:
        size = abs(values[c.index])
        if c.is_linear:
            size = size + 1.0 / c.greatest_norm if c.greatest_norm else size or 1.0
            c.reach = size * (c.radius if share else _PROJECTION_RADIUS)
        else:
            c.reach = share * c.radius * (size if c.is_logarithmic else 1.0)
        c.step, c.is_held = 0.0, not c.reach
    while True:
        forecast = _solve(work, factor, gradient, delta, most)
        first, part = -1, 1.0
        for k in range(len(work.coordinates)):
            c = work.coordinates[k]
            room = _room(c, values[c.index]) / c.reach / c.step
            if room < part and not c.is_held:
                first, part = k, room
        if first < 0:
            return forecast
        c = work.coordinates[first]
        c.step, c.is_held = part * c.step, True


@subroutine(forceinline=True)
def _room(c: Coordinate, value: float) -> float:
    """The longest step that a parameter may take in the direction of its `step`."""
    end = c.upper if c.step > 0.0 else c.lower
    if not c.step or (c.is_logarithmic and not 0.0 < end < math.inf):
        return math.nan
    if c.is_logarithmic:
        return value * math.log(end / value)
    if value * end < 0.0 and value * c.step < 0.0 and not (c.is_linear or c.may_cross):
        end = _APPROACH * value
    return end - value


@subroutine()
def _solve(work: Profiler, factor: Array, gradient: Array, delta: float, most: float) -> _Forecast:
    """Set the steps of the parameters that are not held.

    QR makes the damped model least + ‖z − Rs‖². With w = R⁻ᵀ∇g, the step is R⁻¹(z + length·w/‖w‖),
    which costs least + length².
    """
    coordinates, triangle, block = work.coordinates, work.triangle, work.block
    unit = work.profile[0].unit
    size, width, change, least = len(coordinates), block.shape[1], 0.0, delta
    for i in range(width):
        block[size, i] = unit * factor[size, i] if i < size else 0.0
        least -= block[size, i] * block[size, i]
    for k in range(size):
        c = coordinates[k]
        multiple = 0.0 if c.is_held else unit * c.reach
        for i in range(width):
            block[k, i] = multiple * factor[k, i] if i <= k else 0.0
        if c.is_held and c.step:
            change += gradient[k] * c.reach * c.step
            for i in range(k + 1):
                block[size, i] -= unit * c.reach * c.step * factor[k, i]
        for i in range(k):
            triangle[k, i] = 0.0
        triangle[k, k], triangle[size, k] = 1.0, 0.0
    triangle[size, size] = 0.0
    update_qr(triangle, block, width)
    least += triangle[size, size] ** 2

    z, w = triangle[size], block[0, :size]
    for k in range(size):
        w[k] = 0.0 if coordinates[k].is_held else gradient[k] * coordinates[k].reach
        for i in range(k):
            w[k] -= triangle[k, i] * w[i]
        w[k] /= triangle[k, k]
    error, along = norm(w), 0.0
    for k in range(size):
        w[k] = w[k] / error if error else 0.0
        along += w[k] * z[k]
    whole = math.sqrt(max(1.0 - least, 0.0))
    margin = _MARGIN * min(max(delta - 1.0, 0.0), 1.0) if most else 0.0
    length = math.sqrt(max(1.0 - margin - least, 0.0))
    length = min(length, max((most - change) / error - along, 0.0)) if error else 0.0
    total = damping = 0.0
    for k in range(size):
        w[k] = z[k] + length * w[k]
        total += w[k] * w[k]
    for k in range(size - 1, -1, -1):
        w[k] /= triangle[k, k]
        for i in range(k):
            w[i] -= triangle[k, i] * w[k]
        if not coordinates[k].is_held:
            coordinates[k].step, damping = w[k], damping + w[k] * w[k]

    # Where the damping is all that holds a step back, a whole radius would gain 2√damping.
    change, profiled = change + error * along, least + along * along
    withheld = 2.0 * math.sqrt(damping) * min(damping / total, 1.0) if total else 0.0
    sideways = (abs(delta - profiled) + withheld) * error / (2.0 * whole)
    return _Forecast(change + error * length, change + error * whole, least, profiled, sideways)
