"""Minima that the linear model cannot confirm, so that the loop stalls on them.

One kind lies on a kink, as when the break of `max(x - c, 0)` meets a row. The other lies where
the Jacobian loses rank, as when two exponentials merge or a sigmoid becomes a step.
"""

from collections.abc import Callable, Collection
from typing import TypeAlias

import numpy as np

from fitwell.arrays import Array
from fitwell.optimize.problem import Method, Problem
from fitwell.optimize.solution import Solution, TracePoint
from fitwell.optimize.solve import resumed
from fitwell.optimize.state import State, Stop

# Runs the loop from a state until it stops, on the rows in question.
Finish: TypeAlias = Callable[[Problem, State], Solution]

_ROUNDS, _ITERATIONS = 8, 100

# A round that lowers the cost by less than this share shows that no more is to be had.
_SPENT = 1e-7

# A curve that tends to pass through every row has a cost that falls for ever by the same share. So
# gains are measured against at least this share of the variation of y.
_LEAST_COST = 1e-3

# A run only seemed to diverge if its cost can be cut to this share.
_ESCAPED = 0.999

# The loop stalls some way short of where the Jacobian loses rank, as the cost is flat there.
SINGULAR_TOLERANCE = 1e-4

# A parameter past these was stopped by the end of float64, not by the data.
_LEAST, _MOST = 1e-280, 1e280

_STALLS = Stop.MAX_ITERATIONS, Stop.STALLED, Stop.NEGLIGIBLE_GAIN


def has_stalled(problem: Problem, solution: Solution) -> bool:
    """Whether the loop gave up or diverged, short of any limit that the request set."""
    if solution.stop not in _STALLS:
        return False
    options = problem.options
    if solution.stop == Stop.MAX_ITERATIONS:
        return not options.limit_is_given and options.method == Method.LEVENBERG_MARQUARDT
    return not (options.limit_is_given and solution.iterations == options.max_iterations)


def settle(
    problem: Problem, finish: Finish, start: Array, stalled: Solution, linear: Collection[int]
) -> Solution:
    """The minimum at or near a stall, as one more step. If there is none, the stall itself.

    The parameters are released one at a time, the `linear` ones first, and any that stalls the
    others is held again. Where a whole round of that gains nothing, the point is a minimum. One
    that diverges stands unless the linear ones alone escape it, as they do from the saddle of a·b.
    """
    free, work = problem.free.tolist(), stalled.work

    def descend(solution: Solution, moving: Collection[int]) -> Solution:
        nonlocal work
        held = [index for index in free if index not in moving]
        lower, upper = problem.lower.copy(), problem.upper.copy()
        lower[held] = upper[held] = solution.values[held]
        part = _limited(problem, _ITERATIONS)._replace(lower=lower, upper=upper)
        solution = finish(part, resumed(part, solution))
        work += solution.work
        return solution

    solution = stalled
    for _ in range(_ROUNDS):
        cost, moving = solution.cost, set(linear)
        solution = descend(solution, moving)
        if not solution.converged or (
            stalled.converged and solution.cost > _ESCAPED * stalled.cost
        ):
            break
        for index in sorted(set(free) - moving):
            solution = descend(solution, moving | {index})
            if solution.converged:
                moving.add(index)
        solution = descend(solution, free)
        if _is_lost(problem, solution):
            break
        little = _SPENT * max(cost, _LEAST_COST * solution.tss)
        if not solution.converged and abs(cost - solution.cost) <= little:
            solution = singular_minimum(problem, finish, start, descend(solution, moving))
        if solution.converged:
            last = [TracePoint(solution.mse, solution.values)] if stalled.trace else []
            trace = [*stalled.trace, *last]
            return solution._replace(iterations=stalled.iterations + 1, work=work, trace=trace)
    return stalled._replace(work=work)


def singular_minimum(
    problem: Problem, finish: Finish, start: Array, solution: Solution
) -> Solution:
    """The solution at the same place, taken as a minimum near which the rank may fall."""
    still = _limited(problem, 0)
    state = resumed(still, solution)
    state.progress[0].rank_tolerance = SINGULAR_TOLERANCE
    state.parameters["reach"][:] = np.maximum(abs(solution.values), abs(start))[problem.free]
    return finish(still, state)._replace(stop=Stop.PRECISION_LIMIT.value, singular=True)


def _limited(problem: Problem, iterations: int) -> Problem:
    return problem._replace(options=problem.options._replace(max_iterations=iterations))


def _is_lost(problem: Problem, solution: Solution) -> bool:
    """Whether no parameter has any effect, or one has reached the end of float64."""
    sizes = np.abs(solution.values[problem.free])
    return not solution.rank or any(0 < size < _LEAST or size > _MOST for size in sizes)
