"""Runs the loop on rows of any size: inside one kernel, on threads, or over partitions."""

import math
from collections.abc import Callable
from functools import partial, reduce
from itertools import chain
from typing import Any

import numpy as np

from fitwell.arrays import Array, Indices, or_empty
from fitwell.data import Data, Rows
from fitwell.limits import Limits
from fitwell.numerics.jit import BOOL, FLOAT, INT, INTS, MATRIX, VECTOR, kernel
from fitwell.numerics.vectors import dot, set_multiple
from fitwell.optimize.evaluation import clear, evaluate, merge, new_workspace
from fitwell.optimize.loop import advance, begin, minimize
from fitwell.optimize.problem import (
    FLAT_PROBLEM,
    PROBLEM,
    Method,
    Problem,
    flattened,
    pass_work,
    row_work,
    unflattened,
)
from fitwell.optimize.records import copied
from fitwell.optimize.solution import (
    FLAT_SOLUTIONS,
    Solution,
    Solutions,
    TracePoint,
    conclude,
    new_solutions,
)
from fitwell.optimize.state import (
    STATE,
    SUMMARY,
    SUMS,
    TRIAL,
    WEIGHTING,
    State,
    Stop,
    Summary,
    Trial,
    new_state,
    new_summary,
)
from fitwell.optimize.stochastic import take_epoch
from fitwell.runtime.budget import SLICE, Interrupted, checkpoint
from fitwell.runtime.threads import parallel_map, spans

ALL_ROWS = np.empty(0, np.int64)
_RUNNING, _STOCHASTIC = Stop.RUNNING.value, Method.STOCHASTIC_GRADIENT_DESCENT.value

# Passes that most fits stay under, and that each may take in a call that it shares with others.
_USUAL_PASSES, SHARED_PASSES = 16, 100

# The work after which a fit is given up, unless the request sets its own limit on iterations.
_PATIENCE, _FEWEST_ITERATIONS = 20_000_000_000, 200

# The work in one thread's share of a pass, and the fewest rows per column worth a summary.
_PIECE, _ROWS_PER_COLUMN = 600_000, 12

# Pieces whose summaries are in memory together.
_WAVE = 32


class Unfinished(Interrupted):
    """The deadline passed during a run that had got as far as `solution`."""

    def __init__(self, solution: Solution) -> None:
        self.solution = solution


def solve(problem: Problem, rows: Rows, start: Array, trace: Limits | None = None) -> Solution:
    """The solution reached from a start. With `trace` it lists its steps, within those limits."""
    if trace is None and isinstance(rows, Data) and rows.n <= most_shared_rows(problem):
        solution = solve_each(problem, rows, start[None]).of(0)
        if solution.stop != _RUNNING:
            return solution
    return finish(problem, rows, begun(problem, start, len(rows.feature_names)), trace)


def resume(problem: Problem, rows: Rows, earlier: Solution) -> Solution:
    """The solution reached from one that is nearly there, such as that of a sample of the rows."""
    if isinstance(rows, Data) and is_small(problem, rows.n):
        solution = solve_each(problem, rows, earlier.values[None], after=earlier).of(0)
        if solution.stop != _RUNNING:
            return solution
    return finish(problem, rows, resumed(problem, earlier))


def solve_each(
    problem: Problem,
    data: Data,
    starts: Array,
    edges: Indices = ALL_ROWS,
    after: Solution | None = None,
) -> Solutions:
    """From each start, on all the rows or on those between its two `edges`, in one kernel call.

    It is meant for series of which `is_small` holds, and leaves slow fits at `Stop.RUNNING`.
    Runs that come `after` a solution begin as `resumed` ones do.
    """
    checkpoint()
    solutions = new_solutions(len(starts), len(problem.free), starts.shape[1], data.x.shape[1])
    rows = data.x, data.y, or_empty(data.weights), edges
    run = (False, 0.0, SHARED_PASSES) if after is None else (True, after.sigma, _USUAL_PASSES)
    solve_series(flattened(problem), *rows, starts, *run, data.n, (*solutions,))
    return solutions


def is_small(problem: Problem, rows: int) -> bool:
    """Whether a whole fit of this many rows usually fits between two checkpoints."""
    return _passes(problem, rows) >= _USUAL_PASSES


def most_shared_rows(problem: Problem) -> int:
    """The longest series whose `SHARED_PASSES` fit between two checkpoints, or less than 1."""
    if problem.options.method == _STOCHASTIC:
        return 0
    return (SLICE // SHARED_PASSES - pass_work(problem, 0)) // row_work(problem)


def begun(problem: Problem, start: Array, features: int) -> State:
    state = new_state(len(problem.free), len(start), features)
    begin(problem, start, 0.0, state)
    return state


def resumed(problem: Problem, earlier: Solution) -> State:
    """A run that goes on from a solution, with its weights and its estimate of the noise."""
    return resumed_at(problem, earlier.values, earlier.x_range.shape[1], earlier.sigma)


def resumed_at(problem: Problem, values: Array, features: int, sigma: float) -> State:
    state = new_state(len(problem.free), len(values), features)
    _begin_again(problem, values, sigma, state)
    return state


def finish(problem: Problem, rows: Rows, state: State, trace: Limits | None = None) -> Solution:
    """Run the loop from this state until it stops."""
    options, work = problem.options, pass_work(problem, rows.n)
    if not options.limit_is_given and _PATIENCE // work < options.max_iterations:
        affordable = min(max(_PATIENCE // work, _FEWEST_ITERATIONS), options.max_iterations)
        problem = problem._replace(options=options._replace(max_iterations=affordable))
    random = np.random.default_rng(options.seed) if options.method == _STOCHASTIC else None
    passes = 1 if trace else SLICE // work + 1
    piece = piece_of(problem)
    points: list[TracePoint] = []

    def proceed() -> None:
        if random:
            assert isinstance(rows, Data)
            take_epoch(problem, rows, state, random, partial(summary_at, problem, rows))
        elif isinstance(rows, Data) and rows.n <= piece:
            _minimize(problem, *_columns(rows), state, passes)
        else:
            advance_with(problem, state, summary_at(problem, rows, state.trial))
        if trace:
            _record(state, points, trace)

    solution = drive(problem, state, proceed)
    return solution._replace(trace=points) if trace else solution


def summary_at(problem: Problem, rows: Rows, trial: Trial) -> Summary:
    """One pass over rows of any size."""
    summarize = partial(_summarize_in_pieces, problem, _own_trial(trial), piece_of(problem))
    return _own_summary(rows.reduce(summarize, _merged))


def drive(problem: Problem, state: State, proceed: Callable[[], None]) -> Solution:
    """Call `proceed`, which makes one or more passes and advances the loop, until that stops.

    This is also the way in for a model that Python must evaluate.
    """
    try:
        while state.progress["stop"][0] == _RUNNING:
            checkpoint()
            proceed()
    except Interrupted:
        if not state.progress[0].passes:
            raise
        raise Unfinished(solution_of(problem, state)) from None
    return solution_of(problem, state)


def solution_of(problem: Problem, state: State) -> Solution:
    solutions = new_solutions(
        1, len(problem.free), len(problem.lower), state.summary.x_range.shape[1]
    )
    conclude(problem, state, solutions, 0)
    return solutions.of(0)


def _passes(problem: Problem, rows: int) -> int:
    return 0 if problem.options.method == _STOCHASTIC else SLICE // pass_work(problem, rows)


def piece_of(problem: Problem) -> int:
    """The most rows that one thread takes of a pass."""
    return max(_PIECE // row_work(problem), _ROWS_PER_COLUMN * (len(problem.free) + 1))


def _columns(data: Data) -> tuple[Array, Array, Array]:
    return data.x, data.y, or_empty(data.weights)


def _summarize_in_pieces(problem: Problem, trial: Trial, piece: int, data: Data) -> Summary:
    (x, y, weights), trial = _columns(data), _own_trial(trial)

    def of_piece(rows: slice) -> Summary:
        summary = new_summary(len(problem.free), x.shape[1])
        summarize(problem, trial, x[rows], y[rows], weights[rows], summary)
        return summary

    pieces = spans(data.n, piece)
    waves = (parallel_map(of_piece, pieces[wave]) for wave in spans(len(pieces), _WAVE))
    return reduce(add_summary, chain.from_iterable(waves))


def add_summary(total: Summary, summary: Summary) -> Summary:
    merge(total, summary)
    return total


# `Rows.reduce` may not change its arguments, and what a cluster hands over may be read-only.


def _own_trial(trial: Trial) -> Trial:
    return Trial(trial.values.copy(), trial.anchor.copy(), copied(trial.weighting, WEIGHTING))


def _own_summary(summary: Summary) -> Summary:
    return Summary(copied(summary.sums, SUMS), summary.factor.copy(), summary.x_range.copy())


def _merged(left: Summary, right: Summary) -> Summary:
    return add_summary(_own_summary(left), _own_summary(right))


def _record(state: State, points: list[TracePoint], limits: Limits) -> None:
    """Note the point. A pass that took no new step replaces the last entry."""
    run, here, values = state.progress[0], state.sums[0], state.trial.values.copy()
    if run.stop == Stop.NOT_FINITE:
        return
    values[state.parameters["index"].astype(int)] = state.parameters["value"]
    del points[run.iterations :]
    points.append(TracePoint(float(here.rss) / float(here.weight or np.nan), values))
    numbers = len(points) * (len(values) + 2)
    limits.require("max_response_numbers", numbers, "numbers in its trace", "/include")


@kernel(PROBLEM, VECTOR, FLOAT, STATE, allocates=False)
def _begin_again(problem: Problem, values: Array, sigma: float, state: State) -> None:
    begin(problem, values, sigma, state)
    state.trial.weighting[0].guarded = False


@kernel(FLAT_PROBLEM, MATRIX, VECTOR, VECTOR, INTS, MATRIX, BOOL, FLOAT, INT, INT, FLAT_SOLUTIONS)
def solve_series(
    flat: Any,
    x: Array,
    y: Array,
    weights: Array,
    edges: Indices,
    starts: Array,
    again: bool,
    sigma: float,
    passes: int,
    most_rows: int,
    out: Any,
) -> None:
    """`solve_each` for compiled code. It passes over a series of more than `most_rows`."""
    problem, solutions = unflattened(flat), Solutions(*out)
    state = new_state(len(problem.free), starts.shape[1], x.shape[1])
    space = new_workspace(problem, len(y))
    for i in range(len(starts)):
        rows = slice(edges[i], edges[i + 1]) if len(edges) else slice(0, len(y))
        has_start = not math.isnan(dot(starts[i], starts[i]))
        if not has_start or len(y[rows]) > most_rows:
            solutions.numbers[i].stop = Stop.RUNNING if has_start else Stop.NOT_FINITE
            set_multiple(solutions.values[i], 1.0, starts[i])
            continue
        if again:
            _begin_again(problem, starts[i], sigma, state)
        else:
            begin(problem, starts[i], sigma, state)
        minimize(problem, x[rows], y[rows], weights[rows], state, space, passes)
        conclude(problem, state, solutions, i)


@kernel(PROBLEM, MATRIX, VECTOR, VECTOR, STATE, INT)
def _minimize(
    problem: Problem, x: Array, y: Array, weights: Array, state: State, passes: int
) -> None:
    minimize(problem, x, y, weights, state, new_workspace(problem, len(y)), passes)


@kernel(PROBLEM, TRIAL, MATRIX, VECTOR, VECTOR, SUMMARY)
def summarize(
    problem: Problem, trial: Trial, x: Array, y: Array, weights: Array, summary: Summary
) -> None:
    """Fill a new summary with that of these rows."""
    clear(summary, True)
    evaluate(problem, trial, x, y, weights, summary, new_workspace(problem, len(y)))


@kernel(PROBLEM, STATE, SUMMARY, allocates=False)
def advance_with(problem: Problem, state: State, summary: Summary) -> None:
    """`loop.advance`, with a summary that was made elsewhere."""
    clear(state.summary, state.trial.weighting[0].describing)
    merge(state.summary, summary)
    advance(problem, state)
