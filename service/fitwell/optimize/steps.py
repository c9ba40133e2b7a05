"""The step rules. Each method chooses a step, and all share the bounds."""

import math

from fitwell.arrays import Array
from fitwell.numerics.jit import subroutine
from fitwell.optimize.problem import Method, Options
from fitwell.optimize.records import Records
from fitwell.optimize.state import LinearModel, Parameter, Progress, Status, Sums
from fitwell.optimize.subproblem import (
    curvature,
    damped_step,
    gauss_newton_step,
    predicted_gain,
    scaled_length,
)

# Extrapolation pays where steps shrink by less than this, once they explain little of the cost.
_SLOW, _NEAR = 0.02, 0.1

# The furthest that it leaps, in steps. The linear model says little about what lies beyond.
_LONGEST_LEAP = 50.0

# A gradient step of twice the best length gains nothing, and a longer one raises the cost.
_MOST_OVERSHOOT = 1.95


@subroutine()
def propose(
    options: Options, run: Progress, parameters: Records[Parameter], sums: Sums, linear: LinearModel
) -> None:
    """Choose the next trial."""
    bends = options.method == Method.LEVENBERG_MARQUARDT
    run.extrapolated = bends and _extrapolate(run, parameters, sums, linear.factor)
    if options.method == Method.GRADIENT_DESCENT:
        _gradient_step(options, run, parameters, sums, linear.factor)
    elif not run.extrapolated:
        _newton_step(bends, run, parameters, linear)
    _confine(run, parameters, linear.factor)
    run.length = scaled_length(parameters, parameters["step"])
    planned = parameters["newton"] if run.extrapolated else parameters["step"]
    run.predicted = predicted_gain(parameters, linear.factor, planned)


@subroutine()
def _newton_step(
    bends: bool, run: Progress, parameters: Records[Parameter], linear: LinearModel
) -> None:
    """Levenberg-Marquardt bends a step that is too long, and Gauss-Newton shortens it."""
    while True:
        length = scaled_length(parameters, parameters["newton"])
        run.full_step = length <= run.radius
        if bends and not run.full_step:
            damped_step(run, parameters, linear)
        else:
            for p in parameters:
                p.step = min(1.0, run.radius / length) * p.newton
        if not _hold_at_bounds(parameters):
            return
        gauss_newton_step(run, parameters, linear)


@subroutine()
def _hold_at_bounds(parameters: Records[Parameter]) -> bool:
    """Hold the parameters that rest on a bound which the step would cross. True if any do."""
    found = False
    for p in parameters:
        if (p.step < 0.0 and p.value == p.lower) or (p.step > 0.0 and p.value == p.upper):
            p.status, found = Status.AT_BOUND, True
    return found


@subroutine()
def _extrapolate(run: Progress, parameters: Records[Parameter], sums: Sums, factor: Array) -> bool:
    """Take Anderson's secant step from the last two Gauss-Newton steps, if that pays.

    Those converge only linearly under large residuals or changing weights, or not at all.
    """
    slow = run.full_step and run.remaining > _SLOW * run.last_remaining
    near = run.remaining**2 < _NEAR * sums.psi_squares
    if not (slow and near and scaled_length(parameters, parameters["newton"]) <= run.radius):
        return False
    for p in parameters:
        p.shift = p.newton - p.last_newton
    change = parameters["shift"]
    back = curvature(factor, parameters["newton"], change) / curvature(factor, change, change)
    if not -math.inf < back < 1.0:
        return False
    back = max(back, -_LONGEST_LEAP)
    for p in parameters:
        p.step = p.newton - back * (p.step + p.shift) if p.status == Status.FREE else 0.0
    return True


@subroutine()
def gradient_direction(options: Options, p: Parameter, descent: float, weight: float) -> float:
    """Down the gradient: of the MSE if the rate is given, or else in scaled parameters."""
    if p.status != Status.FREE:
        return 0.0
    return 2.0 * descent / weight if options.learning_rate else descent / p.scale / p.scale


@subroutine()
def _gradient_step(
    options: Options, run: Progress, parameters: Records[Parameter], sums: Sums, factor: Array
) -> None:
    """A step down the gradient, cut short of where the cost would rise.

    The automatic length is the one that was best for the last direction (Barzilai and Borwein),
    which breaks the zigzag of steepest descent.
    """
    downhill, step = 0.0, parameters["step"]
    for p in parameters:
        p.step = gradient_direction(options, p, p.descent, sums.weight)
        downhill += p.descent * p.step
    best = downhill / curvature(factor, step, step)
    rate = min(run.rate, _MOST_OVERSHOOT * best)
    if not options.learning_rate:
        reach = run.radius / scaled_length(parameters, step)
        rate, run.rate = min(rate if run.iterations else best, reach), best
    for p in parameters:
        p.step *= rate


@subroutine()
def place_trial(parameters: Records[Parameter]) -> float:
    """Take the step, clipped to the bounds. Returns its share that comes before the first bound."""
    share = 1.0
    for p in parameters:
        p.trial = min(max(p.value + p.step, p.lower), p.upper)
        p.shift = p.trial - p.value
        if p.trial != p.value + p.step:
            share = min(share, p.shift / p.step)
    return share


@subroutine()
def _confine(run: Progress, parameters: Records[Parameter], factor: Array) -> None:
    """Clip the step to the bounds, or end it at the first: whichever promises more."""
    share = place_trial(parameters)
    if share < 1.0:
        run.full_step = False
        for p in parameters:
            p.step *= share * (1.0 + 1e-12)  # to land on the bound itself
        clipped = predicted_gain(parameters, factor, parameters["shift"])
        if predicted_gain(parameters, factor, parameters["step"]) > clipped:
            place_trial(parameters)
        for p in parameters:
            p.step = p.shift
