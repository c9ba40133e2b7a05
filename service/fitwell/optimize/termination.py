"""When the loop has converged, when it is getting nowhere, and when its parameters diverge."""

import math

from fitwell.numerics.jit import subroutine
from fitwell.numerics.vectors import EPSILON
from fitwell.optimize.problem import Method, Options
from fitwell.optimize.records import Records
from fitwell.optimize.state import LinearModel, Parameter, Progress, Status, Stop, Sums
from fitwell.optimize.trust_region import RANK_TOLERANCE, cost_tolerance, decompose, place_trial

# A parameter near zero is converged relative to this share of its standard error instead.
_NEGLIGIBLE = 0.01

# A step that explains less than this share of the residuals' norm changes the MSE by 1e-12.
_UNSEEN = 1e-6

# Steps without progress, before giving up. Gradient descent does not close in steadily.
_PATIENCE, _GRADIENT_PATIENCE = 3, 500

# A fit has stalled once this many steps together lower the cost by less than this share.
_LONGEST_CRAWL, _CRAWL = 50, 1e-7


@subroutine()
def stop_at_point(
    options: Options,
    run: Progress,
    parameters: Records[Parameter],
    here: Sums,
    linear: LinearModel,
    gain: float,
    sigma: float,
    drift: float,
) -> Stop:
    """Whether to stop after a step that lowered the cost by `gain` and moved sigma by `drift`."""
    settled = is_settled(options, run, here, sigma, drift)
    stop = stop_without_step(run, parameters, here, settled)
    if stop != Stop.RUNNING:
        return stop
    if settled and _is_last_step(options.tolerance, run, parameters, here):
        return Stop.SMALL_STEP
    newton = options.method != Method.GRADIENT_DESCENT
    if newton and is_diverging(run, parameters, here, linear, gain):
        return Stop.NEGLIGIBLE_GAIN
    if _is_idle(options, run, here, drift) or _is_crawling(options, run, here, gain):
        return _dead_end(run, here)
    return Stop.RUNNING


@subroutine()
def is_settled(options: Options, run: Progress, here: Sums, sigma: float, drift: float) -> bool:
    """Whether the robust estimate of the noise has stopped moving."""
    return drift <= 100.0 * options.tolerance * sigma + run.rounding / math.sqrt(here.rows)


@subroutine()
def stop_without_step(
    run: Progress, parameters: Records[Parameter], here: Sums, settled: bool
) -> Stop:
    """Whether no method at all has a step to take from the point."""
    if settled and len(parameters) == 0:
        return Stop.NOTHING_TO_FIT
    if _is_stranded(run, parameters, here):
        return Stop.STALLED
    if settled and run.remaining <= 0.25 * run.rounding:
        return Stop.PRECISION_LIMIT
    return Stop.RUNNING


@subroutine()
def stop_at_trial(run: Progress, here: Sums, retrying: bool) -> Stop:
    """Whether the step just proposed is not worth a pass. `retrying` if the last one failed."""
    if retrying and not run.predicted > cost_tolerance(run, here):
        return _dead_end(run, here)
    return Stop.RUNNING


@subroutine()
def stop_at_stall(
    run: Progress, parameters: Records[Parameter], here: Sums, linear: LinearModel
) -> int:
    """A run may also stall because it has arrived where J loses rank."""
    if not run.confirming:
        forget_gains(run)
    if is_near_limit(run, parameters, here, linear):
        return Stop.NEGLIGIBLE_GAIN.value
    run.confirming = False
    return run.stop


@subroutine()
def _is_last_step(
    tolerance: float, run: Progress, parameters: Records[Parameter], here: Sums
) -> bool:
    """Whether the Gauss-Newton step changes no parameter by more than a relative `tolerance`.

    A somewhat larger one is taken without a pass, if it changes no statistic and the rate of
    convergence shows that the next would be within the tolerance.
    """
    negligible = _NEGLIGIBLE * math.sqrt(here.psi_squares / here.rows)
    change = run.remaining**2 / (here.psi_squares + 1e-300)
    for p in parameters:
        if p.status == Status.FREE:
            change = max(change, abs(p.newton) / max(abs(p.value), negligible / p.norm))
    if change <= tolerance:
        return True
    unseen = run.remaining <= _UNSEEN * math.sqrt(here.psi_squares) and change <= 100.0 * tolerance
    following = change * run.remaining / run.last_remaining
    if not (unseen and run.full_step and following <= 0.1 * tolerance):
        return False
    for p in parameters:
        p.step = p.newton
    place_trial(parameters)
    for p in parameters:
        p.value = p.trial
    return True


@subroutine()
def _dead_end(run: Progress, here: Sums) -> Stop:
    """Why no step helps: because rounding hides the rest of the way, or for no good reason.

    The margins allow for models that lose digits inside, which `rounding` cannot see.
    """
    hidden = 1e-5 * math.sqrt(here.psi_squares) + 1e4 * EPSILON * math.sqrt(here.fitted_squares)
    near = run.remaining <= hidden or run.remaining**2 <= 16.0 * cost_tolerance(run, here)
    return Stop.PRECISION_LIMIT if near else Stop.STALLED


@subroutine()
def _is_stranded(run: Progress, parameters: Records[Parameter], here: Sums) -> bool:
    """Whether the curve misses the data, and no parameter has any effect on it."""
    stranded = len(parameters) > 0 and here.cost > run.rounding**2
    for p in parameters:
        stranded &= p.status == Status.UNIDENTIFIABLE
    return stranded


@subroutine()
def _is_idle(options: Options, run: Progress, here: Sums, drift: float) -> bool:
    """Whether steps too small for the cost to judge have stopped closing in."""
    distance = run.remaining + drift
    if distance < run.closest or run.predicted > cost_tolerance(run, here):
        run.idle_steps, run.closest = 0, distance
    else:
        run.idle_steps += 1
    descending = options.method == Method.GRADIENT_DESCENT
    return run.idle_steps >= (_GRADIENT_PATIENCE if descending else _PATIENCE)


@subroutine()
def _is_crawling(options: Options, run: Progress, here: Sums, gain: float) -> bool:
    """Whether Newton's methods have long been held to short steps that lead nowhere."""
    run.short_steps, run.short_gain = run.short_steps + 1, run.short_gain + gain
    exempt = options.method == Method.GRADIENT_DESCENT or run.full_step or run.restarting
    if exempt or run.short_gain > _CRAWL * here.cost:
        run.short_steps, run.short_gain = 0, 0.0
    return run.short_steps >= _LONGEST_CRAWL


# Fits whose best curve is a limit, as when a sigmoid becomes a step or two exponentials merge.
#
# The cost then falls for ever, by less and less, while J loses rank. The Gauss-Newton step goes on
# promising a gain that no step delivers, so the usual tests never end the run. A narrow valley that
# leads to a true minimum looks much the same, but for two things: its gains do not dwindle, and on
# the way out of a limit J gains rank.
#
# A direction may seem weak only because its columns were once far longer, as near a saddle. So the
# loop confirms a divergence by one more window of steps, with its scales taken afresh.

# Gains are added up over this many steps, or until J has lost this much of its log-volume. A fast
# divergence would otherwise reach the values at which rounding shapes the curve.
_WINDOW, _COLLAPSE = 8, 3.0

# Steps that gain more than this share of the cost are too large for the end of a divergence.
_BRISK = 1e-3

# A gain matters if it is this share of the cost for each pair of parameters (more of them can trade
# off in more ways), or moves χ² by this much for each parameter.
_SHARE, _CHI_SQUARE = 1e-7, 0.003

# Fresh scales may let the confirming window take all the gain that is left: this many windows'.
_TAIL = 20.0

# The linear model is no guide if a window delivers less than this share of what it promises.
_DELIVERED = 0.01

# J is losing rank if its volume shrinks by this share in a window.
_SHRINKING = 0.01

# A direction is weak if its singular value, with the columns scaled to 1 at most, is below this.
_WEAK = 1e-3

# A parameter diverges if the weak directions multiply its variance by this much.
_INFLATION = 100.0


@subroutine()
def forget_gains(run: Progress) -> None:
    run.window_steps, run.window_gain = 0, 0.0
    run.last_window_gain = run.volume = math.nan


@subroutine()
def is_diverging(
    run: Progress, parameters: Records[Parameter], here: Sums, linear: LinearModel, gain: float
) -> bool:
    """Whether some parameters diverge, and what they still gain has stopped mattering."""
    if run.restarting:
        run.volume = _log_volume(parameters, linear)
        return False
    run.window_steps, run.window_gain = run.window_steps + 1, run.window_gain + gain
    if run.window_steps < _WINDOW and gain > _BRISK * here.psi_squares:
        return False
    gained, volume = run.window_gain, _log_volume(parameters, linear)
    if run.window_steps < _WINDOW and not volume < run.volume - _COLLAPSE:
        return False
    dwindling = gained <= run.last_window_gain and volume < run.volume - _SHRINKING
    suspect = run.confirming or (dwindling and gained < _DELIVERED * run.remaining**2)
    if suspect and is_near_limit(run, parameters, here, linear):
        return True
    run.window_steps, run.window_gain, run.last_window_gain, run.volume = 0, 0.0, gained, volume
    run.confirming = False
    return False


@subroutine()
def is_near_limit(
    run: Progress, parameters: Records[Parameter], here: Sums, linear: LinearModel
) -> bool:
    """Whether the last steps gained nothing that matters, and only weak directions promise more.

    If so, `diverging` marks the parameters that take them.
    """
    negligible = _negligible(len(parameters), here)
    if run.confirming:
        return run.window_gain < _TAIL * negligible
    if not run.window_gain < negligible:
        return False
    if not run.decomposed:
        decompose(run, parameters, linear, False)
    return _promise_of_strong(linear) < negligible and _mark_diverging(parameters, linear)


@subroutine()
def _negligible(size: int, here: Sums) -> float:
    share = min(_SHARE * size * size, _CHI_SQUARE * size / max(here.rows - size, 1.0))
    return share * here.psi_squares


@subroutine()
def _log_volume(parameters: Records[Parameter], linear: LinearModel) -> float:
    """Of the scaled columns of J."""
    volume = 0.0
    for j in range(len(parameters)):
        share = abs(linear.factor[j, j]) / parameters[j].scale
        volume += math.log(share if share > RANK_TOLERANCE else RANK_TOLERANCE)
    return volume


@subroutine()
def _promise_of_strong(linear: LinearModel) -> float:
    """The gain that is left in the directions that the data do determine."""
    promise = 0.0
    for k in range(len(linear.singular)):
        if linear.singular[k] >= _WEAK:
            promise += (linear.along[k] / linear.singular[k]) ** 2
    return promise


@subroutine()
def _mark_diverging(parameters: Records[Parameter], linear: LinearModel) -> bool:
    """Mark those that the weak directions would move by more than their own size. True if any."""
    found = False
    for j in range(len(parameters)):
        p, weak, strong = parameters[j], 0.0, 0.0
        for k in range(len(parameters)):
            if linear.singular[k] >= _WEAK:
                strong += (linear.right[k, j] / linear.singular[k]) ** 2
            elif linear.singular[k] > 0.0:
                weak += (linear.right[k, j] / linear.singular[k]) ** 2
        wild = p.status == Status.FREE and abs(p.newton) > abs(p.value)
        p.diverging = wild and weak > _INFLATION * strong
        found |= p.diverging
    return found
