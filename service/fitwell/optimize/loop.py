"""The iteration of a trust-region method: evaluate a trial, judge it, stop or propose the next.

`advance` is the body of the loop, and needs only the trial's summary. `minimize` gets that from
rows in memory. Any other source will do, in compiled code or in Python:

    begin(problem, start, 0.0, state)
    while state.progress[0].stop == Stop.RUNNING:
        ...  # fill state.summary at state.trial
        advance(problem, state)
"""

import math

from fitwell.arrays import Array
from fitwell.numerics.jit import FLOAT, INT, MATRIX, VECTOR, kernel, subroutine
from fitwell.optimize.evaluation import WORKSPACE, Workspace, evaluate
from fitwell.optimize.objectives import adapt, first_stage, next_stage
from fitwell.optimize.problem import PROBLEM, Problem
from fitwell.optimize.records import Records
from fitwell.optimize.state import STATE, Parameter, Progress, State, Stop, Trial
from fitwell.optimize.termination import forget_gains, stop_at_point, stop_at_stall, stop_at_trial
from fitwell.optimize.trust_region import (
    RANK_TOLERANCE,
    actual_gain,
    is_finite,
    judge,
    linearize,
    open_region,
    propose,
)

# A step this much smaller than the one before only mends its rounding, and is part of it.
_REFINEMENT = 1e-9

# Passes in a row that may go to settling sigma or to shrinking a step. Either crosses the whole
# range of float64 in fewer.
_LONGEST_WAIT = 1200


@subroutine()
def start_at(problem: Problem, start: Array, state: State) -> None:
    """Make `start`, which has all the model's values, the first trial. The objective stays."""
    for j in range(len(start)):
        state.trial.values[j] = start[j]
    for k in range(len(problem.free)):
        p, j = state.parameters[k], problem.free[k]
        p.index, p.lower, p.upper, p.reach = j, problem.lower[j], problem.upper[j], math.inf
        p.value = p.trial = start[j]
        p.scale = p.newton = 0.0
    run, here = state.progress[0], state.sums[0]
    run.passes = run.iterations = run.idle_passes = run.restarted_until = run.short_steps = 0
    run.radius = run.remaining = run.predicted = run.rounding = run.short_gain = 0.0
    run.confirming = False
    forget_gains(run)
    run.rank_tolerance, run.extrapolated = RANK_TOLERANCE, False
    run.rate = problem.options.learning_rate or 0.5 / max(len(problem.free), 1)
    here.cost = here.rss = here.weight = math.nan
    here.nonpositive = 0.0
    _restart(run, state.parameters)


@kernel(PROBLEM, VECTOR, FLOAT, STATE, allocates=False)
def begin(problem: Problem, start: Array, sigma: float, state: State) -> None:
    """Set up a run. `sigma` is the robust estimate of the noise by an earlier one, or 0."""
    first_stage(problem.objective, state.trial.weighting[0], sigma)
    for j in range(len(start)):
        state.trial.anchor[j] = start[j]
    start_at(problem, start, state)


@subroutine()
def _restart(run: Progress, parameters: Records[Parameter]) -> None:
    """Spend the next pass on the point itself, and open the trust region afresh."""
    for p in parameters:
        p.trial = p.value
    run.stop, run.restarting, run.full_step = Stop.RUNNING, True, False
    run.closest, run.idle_steps = math.inf, 0


@subroutine()
def _move_to_trial(state: State) -> None:
    state.sums[0] = state.summary.sums[0]
    for j in range(len(state.linear.factor)):
        for i in range(len(state.linear.factor)):
            state.linear.factor[j, i] = state.summary.factor[j, i]
    for p in state.parameters:
        p.value = p.trial
    linearize(state.progress[0], state.parameters, state.sums[0], state.linear)


@subroutine()
def publish(parameters: Records[Parameter], trial: Trial) -> None:
    """Give the model the parameters' values."""
    for p in parameters:
        trial.values[p.index] = p.trial
        if not trial.weighting[0].frozen:
            trial.anchor[p.index] = p.value


@subroutine()
def _is_refining(run: Progress) -> bool:
    return run.full_step and run.remaining < _REFINEMENT * run.last_remaining


@subroutine()
def _earns_restart(run: Progress) -> bool:
    """Whether a stall or a divergence gets another try. Old scales may be all that hinders it."""
    if run.stop == Stop.NEGLIGIBLE_GAIN and not run.confirming:
        run.confirming = True
        forget_gains(run)
        return True
    if run.stop != Stop.STALLED or run.iterations <= run.restarted_until:
        return False
    run.restarted_until = 2 * run.iterations
    return True


@subroutine()
def accept(problem: Problem, state: State) -> float:
    """Make the trial the point, and let the objective follow. Returns by how much sigma moved.

    If that is far, the linear model is that of another objective. The run then restarts, and NaN
    is returned.
    """
    run, weighting = state.progress[0], state.trial.weighting[0]
    _move_to_trial(state)
    drift = adapt(weighting, run, state.sums[0], len(state.parameters))
    if drift > 0.5 * weighting.sigma:
        _restart(run, state.parameters)
        return math.nan
    if run.restarting:
        open_region(problem.options, run, state.parameters)
    return drift


@subroutine()
def end_iteration(problem: Problem, state: State) -> None:
    """Give a run that has stopped another try or its next stage, or stop one at its limit."""
    run, here, weighting = state.progress[0], state.sums[0], state.trial.weighting[0]
    exhausted = run.iterations >= problem.options.max_iterations
    ended = exhausted or run.stop != Stop.RUNNING
    if _earns_restart(run) or (
        not weighting.frozen and next_stage(problem.objective, weighting, run, here, ended)
    ):
        _restart(run, state.parameters)
    elif exhausted and run.stop == Stop.RUNNING and not _is_refining(run):
        run.stop = Stop.MAX_ITERATIONS


@subroutine()
def _iterate(problem: Problem, state: State) -> None:
    options, parameters, linear = problem.options, state.parameters, state.linear
    run, here, weighting = state.progress[0], state.sums[0], state.trial.weighting[0]

    accepted, gain = True, math.nan
    if not run.restarting:
        gain = actual_gain(options, parameters, here, state.summary)
        accepted = judge(options, run, here, gain)
        if accepted and not _is_refining(run):
            run.iterations, run.idle_passes = run.iterations + 1, 0

    run.accepted = accepted
    if accepted:
        drift = accept(problem, state)
        if math.isnan(drift):
            return
        run.stop = stop_at_point(
            options, run, parameters, here, linear, gain, weighting.sigma, drift
        )
    else:
        run.full_step = False
    run.restarting = False

    if run.stop == Stop.RUNNING:
        retrying = not (accepted or run.extrapolated)
        propose(options, run, parameters, here, linear)
        run.stop = stop_at_trial(run, here, retrying)
    if run.stop == Stop.STALLED or (run.confirming and run.stop == Stop.PRECISION_LIMIT):
        run.stop = stop_at_stall(run, parameters, here, linear)
    end_iteration(problem, state)


@subroutine()
def can_go_on(state: State) -> bool:
    """Count a pass, and stop the run if its start is not finite or its passes lead nowhere."""
    run = state.progress[0]
    run.passes, run.idle_passes, run.accepted = run.passes + 1, run.idle_passes + 1, False
    if run.restarting and not is_finite(state.parameters, state.summary):
        run.stop = Stop.NOT_FINITE
        return False
    if run.idle_passes > _LONGEST_WAIT:
        run.stop = Stop.STALLED
        return False
    return True


@kernel(PROBLEM, STATE, allocates=False)
def advance(problem: Problem, state: State) -> None:
    """Take in the summary at the trial. Afterwards there is a new trial, or a `stop`."""
    if can_go_on(state):
        _iterate(problem, state)
        publish(state.parameters, state.trial)


@kernel(PROBLEM, MATRIX, VECTOR, VECTOR, STATE, WORKSPACE, INT, allocates=False)
def minimize(
    problem: Problem,
    x: Array,
    y: Array,
    weights: Array,
    state: State,
    space: Workspace,
    passes: int,
) -> None:
    """Run the loop on rows in memory, until it stops or for this many passes."""
    for _ in range(passes):
        if state.progress[0].stop != Stop.RUNNING:
            return
        evaluate(problem, state.trial, x, y, weights, state.summary, space)
        advance(problem, state)
