"""Whether to accept a trial, and how far to trust the next step."""

import math

from fitwell.numerics.jit import subroutine
from fitwell.numerics.vectors import EPSILON, norm
from fitwell.optimize.objectives.weighting import ENDLESS
from fitwell.optimize.problem import Method, Options
from fitwell.optimize.records import Records
from fitwell.optimize.state import Parameter, Progress, Summary, Sums
from fitwell.optimize.subproblem import FADED, scaled_length

# Shares of the promised fall in cost: to accept a step, to keep the trust region, to widen it.
_ACCEPTABLE, _FAIR, _GOOD = 1e-4, 0.25, 0.75

# The most that a column of the Jacobian may grow in one gradient step.
_STEEPENING = 2.0


@subroutine()
def cost_tolerance(run: Progress, sums: Sums) -> float:
    """The least change in cost that rounding cannot have caused."""
    return 4.0 * run.rounding * math.sqrt(sums.psi_squares) + 16.0 * EPSILON * sums.cost


@subroutine()
def is_finite(parameters: Records[Parameter], summary: Summary) -> bool:
    there = summary.sums[0]
    finite = there.cost + there.rss + there.fitted_squares < math.inf
    for j in range(len(parameters)):
        finite &= norm(summary.factor[j, : j + 1]) + abs(parameters[j].trial) < math.inf
    return finite


@subroutine()
def actual_gain(
    options: Options, parameters: Records[Parameter], here: Sums, summary: Summary
) -> float:
    """The fall in cost. NaN if the step has leapt to a plateau, towards a pole or out of range."""
    there, flat, steep = summary.sums[0], True, False
    for j in range(len(parameters)):
        length = norm(summary.factor[j, : j + 1])
        flat &= length <= FADED * parameters[j].norm
        steep |= length > _STEEPENING * parameters[j].scale > 0.0
    astray = flat and there.cost > FADED * here.cost
    astray |= steep and options.method == Method.GRADIENT_DESCENT
    if astray or not is_finite(parameters, summary):
        return math.nan
    return here.cost - there.comparable_cost


@subroutine()
def judge(options: Options, run: Progress, here: Sums, gain: float) -> bool:
    """Whether to accept a step that lowered the cost by `gain`. It also resizes the trust region.

    Where the cost is too flat to tell, the linear model is trusted, for the last digits.
    """
    tolerance = cost_tolerance(run, here)
    ratio = 1.0 if run.predicted <= tolerance and gain >= -tolerance else gain / run.predicted
    if run.extrapolated:
        return ratio > 0.0
    if ratio > _GOOD:
        run.radius = max(run.radius, (10.0 if abs(ratio - 1.0) < 1e-3 else 2.0) * run.length)
    elif not ratio > _FAIR:
        run.radius = min(run.radius, run.length) * (0.5 if ratio > -1.0 else 0.25)
    if options.learning_rate and not ratio > _ACCEPTABLE:
        run.rate *= 0.5
    return ratio > _ACCEPTABLE


@subroutine()
def open_region(options: Options, run: Progress, parameters: Records[Parameter]) -> None:
    """Trust a step as long as the parameters themselves. Gauss-Newton trusts any."""
    for p in parameters:
        p.scale = p.norm
    reach = max(min(scaled_length(parameters, parameters["value"]), ENDLESS), 0.01 * run.remaining)
    run.radius = math.inf if options.method == Method.GAUSS_NEWTON else reach
    run.decomposed = False
