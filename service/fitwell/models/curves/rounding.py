"""Fits that have slid so far towards a limit that rounding errors shape the curve.

In (1 + d*u)^(1/d) with d near 1e-12, the derivative by d is nothing but rounding, and the loop may
find a minimum in it. The derivative then disagrees with the curve's own differences. So it does
where a sigmoid fits a step or a flat line exactly: the EC50 then acts only on the last digits.
"""

import math

import numpy as np
from numpy.linalg import norm

from fitwell.data import Rows, sample
from fitwell.models.curves.problem import FormulaProblem
from fitwell.numerics.jit import jitable
from fitwell.numerics.vectors import EPSILON
from fitwell.optimize.solution import Solution
from fitwell.optimize.state import Status, Stop

# A parameter that fits rounding has a standard error of at least this share of its value.
_VAGUE = 0.05

# The share of its value by which it is moved, which is then far less than that error.
_STEP = 1e-4

# However exact a fit is, its noise is taken to be this many times the rounding of its residuals.
_LEAST_NOISE = 1e6

# A disagreement within this share of the curve is only the rounding that any formula has.
_ORDINARY = 1e4 * EPSILON

_ROWS = 1_000
_PRECISION_LIMIT = Stop.PRECISION_LIMIT.value


@jitable
def _deviation(solution: Solution) -> float:
    return max(math.sqrt(solution.psi_squares / solution.rows), _LEAST_NOISE * solution.rounding)


@jitable
def may_be_false_minimum(solution: Solution) -> bool:
    is_rounded = solution.stop == _PRECISION_LIMIT
    return is_rounded and _deviation(solution) * solution.relative_error > _VAGUE


@np.errstate(all="ignore")
def without_false_minimum(problem: FormulaProblem, rows: Rows, solution: Solution) -> Solution:
    """The solution, with each parameter that acts only through rounding marked as undetermined."""
    if not may_be_false_minimum(solution):
        return solution
    least, deviation = _LEAST_NOISE * solution.rounding, _deviation(solution)
    x, values, lost = sample(rows, _ROWS).x, solution.values, []
    formula, (curve, slopes) = problem.formula, problem.formula.jacobian(values, x)
    for j in np.flatnonzero(deviation * solution.errors > _VAGUE * abs(values)).tolist():
        step = max(_STEP * abs(values[j]), least * solution.errors[j])
        shift, change = step * (np.arange(len(values)) == j), step * slopes[j]
        difference = formula.evaluate(values + shift, x) - formula.evaluate(values - shift, x)
        # The central difference should not miss the derivative by half of its size.
        if not norm(difference - 2.0 * change) <= norm(change) + _ORDINARY * norm(curve):
            lost.append(j)
    if not lost:
        return solution
    errors, statuses = solution.errors.copy(), solution.statuses.copy()
    errors[lost], statuses[list(map(problem.free.index, lost))] = math.nan, Status.UNIDENTIFIABLE
    return solution._replace(errors=errors, statuses=statuses, singular=True, condition=math.nan)
