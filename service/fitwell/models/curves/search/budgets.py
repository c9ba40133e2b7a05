"""Whether a fit from a given start needs a search, and for how long. Nothing else decides that.

A fit that fails gets a full search, and one that shows no sign of a better minimum gets none. Any
other gets a brief search, with a budget in proportion to its own work. It is brief because few
formulas describe real data exactly, so that most fits with such a sign are at the right minimum.
"""

import math
from typing import Any

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Chunk
from fitwell.formula.evaluator import fill
from fitwell.models.curves.problem import CurvePlan, FormulaProblem, may_search
from fitwell.models.curves.search.projection import (
    BY_CHANCE,
    UNEXPLAINED,
    is_noise,
    least_significance,
    variance_ratio,
)
from fitwell.models.curves.search.separable import in_order_of_x, strided_rows
from fitwell.models.curves.search.starts import VARIANCE_POWERS, in_memory
from fitwell.numerics.jit import (
    BOOL,
    FLOAT,
    INT,
    INT_MATRIX,
    INTS,
    MATRIX,
    MATRIX_OUT,
    VECTOR,
    VECTOR_OUT,
    kernel,
    subroutine,
)
from fitwell.numerics.vectors import matrix
from fitwell.optimize.problem import FLAT_PROBLEM, Loss, Noise, pass_work, unflattened
from fitwell.optimize.solution import SOLUTIONS, Solution, Solutions
from fitwell.optimize.state import Stop

# A brief search gets the fit's own work, up to that of this many passes, and this much more. Work
# is counted in rough nanoseconds.
_MOST_PASSES, _LEAST_WORK = 30, 30_000
# That is multiplied by what a search might gain: by how far the RSS exceeds the noise, again for a
# weak fit, and by the number of components if one is idle.
_PER_NOISE, _WEAK, _MOST_MULTIPLE = 0.25, 2.0, 20.0
# It gets no more than this, or a quarter of the fit's own work.
_MOST_WORK = 1e8

# A component that explains this many times the RSS can be nowhere else.
_DOMINANT = 20.0

# A wrong fit can leave residuals that pass for noise, unless there are this many rows for each
# nonlinear parameter after the first. A low R² takes more rows still to put down to noise.
_TELLING_ROWS, _PLAIN_ROWS = 30, 100

# Residuals within this many rounding errors are those of an exact fit.
_EXACT = 16.0

# A parameter is hardly determined once its standard error is this many times its value.
_VAGUE = 100.0

# The noise is estimated from at most this many rows.
_NOISE_ROWS = 1024

_NO_RATIOS = np.empty((0, 2))


def search_budgets(plan: CurvePlan, chunk: Chunk, solutions: Solutions) -> Array | None:
    """The work to spend on a better solution for each series, or None if none needs a search.

    That of a full search is infinite. A series that has no solution yet always needs one.
    """
    problem, spec, budgets = plan.problem, plan.spec, np.empty(len(solutions.values))
    if not problem.free or not may_search(spec) or spec.search == "always":
        budgets[:] = math.inf if problem.free and may_search(spec) else 0.0
        budgets[solutions.numbers["rows"] == 0] = math.inf
        return budgets if budgets.any() else None
    symmetries = problem.symmetries
    traits = problem.nonlinear, symmetries.oscillates, problem.amplitudes, symmetries.exponents
    fits = problem.flat, *traits, *solutions[:3]
    # Most fits are judged without a look at their rows. The others are left at NaN.
    total = _fill_budgets(*fits, _NO_RATIOS, budgets)
    if math.isnan(total):
        which, ratios = np.isnan(budgets).nonzero()[0], np.empty((len(budgets), 2))
        ratios[which] = variance_ratios(problem, chunk, solutions, which)
        total = _fill_budgets(*fits, ratios, budgets)
    return budgets if total else None


def variance_ratios(
    problem: FormulaProblem, chunk: Chunk, solutions: Solutions, which: Indices
) -> Array:
    """For some series, the residuals' `variance_ratio` and the number of rows that it is from."""
    ratios = np.empty((len(which), 2))
    if len(chunk.rows.feature_names) > 1:  # the rows have no order, so no pattern is ruled out
        ratios[:] = 1.0 / _PER_NOISE, 1.0
        return ratios
    x, y, weights, edges = in_memory(chunk.take(which), _NOISE_ROWS).columns()
    if len(y) > _NOISE_ROWS and (sizes := edges[1:] - edges[:-1]).max() > _NOISE_ROWS:
        rows, edges = strided_rows(edges[:-1], sizes, 1 + (sizes - 1) // _NOISE_ROWS)
        x, y, weights = x[rows], y[rows], weights[rows] if len(weights) else weights
    objective = problem.core.objective
    noise = VARIANCE_POWERS[objective.noise], objective.loss != Loss.SQUARED
    fits = problem.formula.tape, solutions.numbers, solutions.values, which
    _fill_ratios(*fits, *in_order_of_x(x, y, weights, edges), edges, *noise, ratios)
    return ratios


@kernel(INTS, SOLUTIONS[0], MATRIX, INTS, MATRIX, VECTOR, VECTOR, INTS, FLOAT, BOOL, MATRIX_OUT)
def _fill_ratios(
    tape: Indices,
    solutions: Any,
    values: Array,
    which: Indices,
    x: Array,
    y: Array,
    weights: Array,
    edges: Indices,
    power: float,
    is_robust: bool,
    ratios: Array,
) -> None:
    """A row's variance goes as the curve to a `power`. Under a robust loss outliers are clipped."""
    curves = matrix(1, len(y))
    for j in range(len(which)):
        solution, first, last = solutions[which[j]], edges[j], edges[j + 1]
        fill(tape, values[which[j]], x, first, last, curves)
        residuals, clip = curves[0], solution.loss_scale if is_robust else math.inf
        for i in range(first, last):
            weight = weights[i] if len(weights) else 1.0
            weight /= (abs(curves[0, i]) + 1e-150) ** power if power else 1.0
            residuals[i] = min(max((y[i] - curves[0, i]) * math.sqrt(weight), -clip), clip)
        ratios[j, 0] = variance_ratio(residuals[first:last], solution.psi_squares / solution.rows)
        ratios[j, 1] = last - first


@subroutine()
def _is_degenerate(solution: Solution) -> bool:
    """Whether a parameter is hardly determined, or most rows are outliers."""
    if solution.singular or solution.nullity:
        return True
    if solution.relative_error * math.sqrt(solution.psi_squares / solution.rows) > _VAGUE:
        return True
    return solution.robust_weights < 0.5 * solution.rows


@kernel(
    *(FLAT_PROBLEM, INT, BOOL, INT_MATRIX, INTS, SOLUTIONS[0], MATRIX, MATRIX, MATRIX, VECTOR_OUT),
    allocates=False,
    brief=True,
)
def _fill_budgets(
    flat: Any,
    nonlinear: int,
    oscillates: bool,
    amplitudes: Indices,
    exponents: Indices,
    solutions: Any,
    values: Array,
    errors: Array,
    ratios: Array,
    budgets: Array,
) -> float:
    """Returns the sum of the budgets. Without `ratios`, one that depends on them is NaN."""
    problem, total = unflattened(flat), 0.0
    loss, is_counted = problem.objective.loss, problem.objective.noise == Noise.POISSON
    is_convex = not nonlinear and (loss == Loss.SQUARED or loss == Loss.HUBER)
    for i in range(len(budgets)):
        fit = solutions[i]
        # Under a robust loss, outliers do not count.
        left = fit.rss if loss == Loss.SQUARED else fit.psi_squares
        explained = fit.tss - left if loss == Loss.SQUARED else fit.fitted_tss
        is_exact = not math.sqrt(left) > _EXACT * fit.rounding and not fit.nullity
        # Few counts leave much of y unexplained, but their noise is known: this is Pearson's test.
        is_counting_noise = (
            is_counted and not oscillates and is_noise(fit.psi_squares / fit.rows, float(fit.rows))
        )
        weakest = least_significance(amplitudes, values[i], errors[i])
        has_idle_component = weakest * fit.rows <= BY_CHANCE * fit.scatter
        # Noise too can leave much. That is plain to see only on many rows, and not beside waves.
        is_poor = left > UNEXPLAINED * (left + explained) and not is_counting_noise
        is_poor &= fit.rows < _PLAIN_ROWS or oscillates or explained < left
        is_weak = has_idle_component or is_poor or _is_degenerate(fit)
        # A far point may give much the same curve, by a cycle more or by an exponent's sign.
        is_alone = nonlinear <= 2 and fit.rank == len(problem.free) and not oscillates
        for j in range(len(exponents)):
            is_alone &= values[i, exponents[j]] >= 0.0
        is_dominant = is_alone and min(weakest, explained) > _DOMINANT * left

        if fit.stop >= Stop.MAX_ITERATIONS or fit.nonpositive:
            on_request = problem.options.limit_is_given and fit.stop == Stop.MAX_ITERATIONS
            budget = 0.0 if on_request else math.inf
        elif is_convex or is_exact:
            budget = 0.0
        elif fit.tss > 0.0 and explained < UNEXPLAINED * left and not is_counting_noise:
            budget = math.inf
        elif is_dominant and not is_weak:
            budget = 0.0
        elif not len(ratios):
            budget = math.nan
        else:
            ratio, tested = ratios[i, 0], ratios[i, 1]
            if is_counting_noise and tested == 1.0:
                ratio, tested = 1.0, float(fit.rows)
            multiple = max(1.0, _PER_NOISE * ratio) * (_WEAK if is_weak else 1.0)
            multiple *= len(amplitudes) if has_idle_component else 1
            own = min(fit.work, _MOST_PASSES * pass_work(problem, fit.rows)) + _LEAST_WORK
            budget = min(min(multiple, _MOST_MULTIPLE) * own, max(fit.work / 4, _MOST_WORK))
            if not is_weak and is_noise(ratio, tested) and tested > _TELLING_ROWS * (nonlinear - 1):
                budget = 0.0
        budgets[i], total = budget, total + budget
    return total
