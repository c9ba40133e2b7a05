"""Stochastic gradient descent. It has no trust region: each trial is where an epoch of steps on
shuffled batches of rows ends, and the learning rate is halved whenever that is no better.
"""

import math
from collections.abc import Callable

import numpy as np

from fitwell.arrays import Array, or_empty
from fitwell.data import Data
from fitwell.errors import InvalidRequest
from fitwell.numerics.jit import INT, MATRIX, VECTOR, kernel, subroutine
from fitwell.numerics.vectors import dot
from fitwell.optimize.evaluation import clear, evaluate, merge, new_workspace
from fitwell.optimize.loop import accept, can_go_on, end_iteration, publish
from fitwell.optimize.problem import PROBLEM, Problem, pass_work, row_work
from fitwell.optimize.state import STATE, SUMMARY, State, Stop, Summary, Trial
from fitwell.optimize.termination import is_settled, stop_without_step
from fitwell.optimize.trust_region import actual_gain, gradient_direction
from fitwell.runtime.budget import SLICE, checkpoint
from fitwell.runtime.threads import spans

# A batch cannot be interrupted, so it may be no more work than this.
_LONGEST_BATCH = 100_000_000

# The epochs in a row that may gain nothing before the run ends.
_PATIENCE = 500


def take_epoch(
    problem: Problem,
    data: Data,
    state: State,
    random: np.random.Generator,
    summarize: Callable[[Trial], Summary],
) -> None:
    """One iteration of the method, or a pass at the point itself if the run is restarting."""
    if not state.progress[0].restarting:
        _choose_trial(problem, data, state, random)
    _judge_epoch(problem, state, summarize(state.trial))


def _choose_trial(problem: Problem, data: Data, state: State, random: np.random.Generator) -> None:
    batch = min(problem.options.batch_size or min(max(data.n // 8, 1), 64), data.n)
    if batch > (most := _LONGEST_BATCH // row_work(problem)):
        raise InvalidRequest(
            f"`batch_size` can be at most {most:,} for this formula.", "/batch_size"
        )
    state.parameters["trial"][:] = state.parameters["value"]
    order = random.permutation(data.n)
    for span in spans(data.n, batch * (SLICE // pass_work(problem, 2 * batch) + 1)):
        checkpoint()
        rows = order[span]
        weights = None if data.weights is None else data.weights[rows]
        _descend(problem, data.x[rows], data.y[rows], or_empty(weights), state, batch)


@kernel(PROBLEM, MATRIX, VECTOR, VECTOR, STATE, INT)
def _descend(
    problem: Problem, x: Array, y: Array, weights: Array, state: State, batch_size: int
) -> None:
    """Move the trial by one gradient step for each batch of these rows.

    A batch estimates only how the gradient has changed since the point, where it is known in full
    (Johnson and Zhang, 2013). So the noise dies away by itself, at a constant rate.
    """
    parameters, trial, factor = state.parameters, state.trial, state.summary.factor
    size, here, space = len(parameters), state.sums[0], new_workspace(problem, batch_size)
    for start in range(0, len(y), batch_size):
        rows = slice(start, start + batch_size)
        for p in parameters:
            p.step = p.descent
        for sign in (-1.0, 1.0):
            for p in parameters:
                trial.values[p.index] = p.value if sign < 0.0 else p.trial
            evaluate(problem, trial, x[rows], y[rows], weights[rows], state.summary, space)
            share = sign * here.rows / len(y[rows])
            for j in range(size):
                parameters[j].step += share * dot(factor[j, : j + 1], factor[size])
        for p in parameters:
            step = state.progress[0].rate * p.step
            moved = p.trial + gradient_direction(problem.options, p, step, here.weight)
            p.trial = min(max(moved, p.lower), p.upper)
    publish(parameters, trial)


@kernel(PROBLEM, STATE, SUMMARY, allocates=False)
def _judge_epoch(problem: Problem, state: State, summary: Summary) -> None:
    """Take in the summary at the trial, as `loop.advance` does for the other methods."""
    clear(state.summary, state.trial.weighting[0].describing)
    merge(state.summary, summary)
    if can_go_on(state):
        _iterate(problem, state)
        publish(state.parameters, state.trial)


@subroutine()
def _iterate(problem: Problem, state: State) -> None:
    options, run, here = problem.options, state.progress[0], state.sums[0]
    run.accepted = run.restarting
    if not run.restarting:
        gain = actual_gain(options, state.parameters, here, state.summary)
        run.accepted, run.iterations, run.idle_passes = gain > 0.0, run.iterations + 1, 0
        run.idle_steps = 0 if gain > options.tolerance * here.cost else run.idle_steps + 1
        run.rate *= 0.5 if not run.accepted else 1.0 if options.learning_rate else 1.1
    is_spent = False
    if run.accepted:
        drift = accept(problem, state)
        if math.isnan(drift):
            return
        settled = is_settled(options, run, here, state.trial.weighting[0].sigma, drift)
        run.stop = stop_without_step(run, state.parameters, here, settled)
        is_near = run.remaining**2 <= options.tolerance * here.cost
        is_spent = settled and is_near and run.idle_steps > 0
    if run.stop == Stop.RUNNING and (is_spent or run.idle_steps >= _PATIENCE):
        run.stop = Stop.NO_IMPROVEMENT
    run.restarting = False
    end_iteration(problem, state)
