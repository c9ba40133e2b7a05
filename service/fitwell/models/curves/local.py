"""Local fits: from one start down to the nearest minimum.

On many rows, most of the way is travelled on a sample of them, as a warm start.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.linalg import norm

from fitwell.arrays import Array, Indices, or_empty
from fitwell.data import Chunk, Data, Rows, sample
from fitwell.formula.evaluator import fill
from fitwell.limits import Limits
from fitwell.models.curves.edges import along_edges, domain_of
from fitwell.models.curves.problem import CurvePlan, FormulaProblem
from fitwell.models.curves.results import CurveFits
from fitwell.numerics.jit import INT, INTS, MATRIX, VECTOR, jitable, kernel, subroutine
from fitwell.numerics.vectors import EPSILON, matrix
from fitwell.optimize.problem import FLAT_PROBLEM, Method, Problem, pass_work, unflattened
from fitwell.optimize.solution import FLAT_SOLUTIONS, SOLUTIONS, Solution, is_better
from fitwell.optimize.solve import (
    SHARED_PASSES,
    Unfinished,
    begun,
    finish,
    resume,
    solve,
    solve_series,
)
from fitwell.optimize.stalls import has_stalled, settle
from fitwell.optimize.state import State, Status, Stop
from fitwell.runtime.budget import SLICE, Interrupted

# The sample is this share of the rows, up to a size that saves all the passes that it can.
_SHARE, _MOST_ROWS = 1 / 16, 8_192

# Under this many rows in the sample, or this many to a parameter, it saves less than it costs.
_FEWEST_ROWS, _ROWS_PER_PARAMETER = 400, 32
FEWEST_SAMPLED = int(_FEWEST_ROWS / _SHARE)

# The optimum of a sample is seldom closer than this to the optimum of all the rows.
_ROUGH = 1e-4

# An amplitude within this many standard errors of zero may belong to a feature that is only noise.
_SIGNIFICANT = 5.0

# Each parameter must act on about this many rows of the sample.
_WITNESSES = 8.0


def minimize(plan: CurvePlan, chunk: Chunk, starts: Array, fits: CurveFits) -> None:
    """Descend from each start that is complete. The others are left at `Stop.NOT_FINITE`.

    One kernel call takes all the short series. Any that is long, slow or stuck then goes on alone.
    """
    problem, solutions, is_traced = plan.problem, fits.solutions, "trace" in plan.spec.include
    rows = chunk.rows
    if isinstance(rows, Data):
        rows = problem.model_rows(rows)
        most = 0 if is_traced else min(problem.most_shared_rows, FEWEST_SAMPLED - 1)
        columns = rows.x, rows.y, or_empty(rows.weights), chunk.edges
        if not _minimize_each(problem.flat, *columns, starts, most, (*solutions,)):
            return
    else:
        solutions.numbers["stop"] = Stop.NOT_FINITE if np.isnan(starts).any() else Stop.RUNNING
        solutions.values[:] = starts
    for series in _unsettled(solutions.numbers).tolist():
        own = chunk.series(series)
        if (solution := solutions.of(series)).stop == Stop.PRECISION_LIMIT:
            fits.keep(series, without_false_minimum(problem, own, solution))
            continue
        descend = LocalFits(problem, own, plan.limits if is_traced else None)
        try:
            fits.keep(series, descend(starts[series], solution))
        except Interrupted:
            if descend.best:
                fits.keep(series, descend.best)
            raise


@subroutine()
def _is_unsettled(solution: Solution) -> bool:
    """Whether a run is unfinished, has stalled, or may have found a minimum in rounding errors."""
    if solution.stop == Stop.PRECISION_LIMIT:
        return may_be_false_minimum(solution)
    return solution.stop >= Stop.NEGLIGIBLE_GAIN and solution.stop != Stop.NOT_FINITE


@kernel(FLAT_PROBLEM, MATRIX, VECTOR, VECTOR, INTS, MATRIX, INT, FLAT_SOLUTIONS)
def _minimize_each(
    flat: Any,
    x: Array,
    y: Array,
    weights: Array,
    edges: Indices,
    starts: Array,
    most_rows: int,
    out: Any,
) -> bool:
    """Returns whether any series is unsettled."""
    # A fit that runs out of passes must begin again, so a few series get all that time allows.
    work = len(starts) * pass_work(unflattened(flat), len(y) // max(len(starts), 1))
    passes = max(SHARED_PASSES, SLICE // max(work, 1))
    solve_series(flat, x, y, weights, edges, starts, False, 0.0, passes, most_rows, out)
    return len(_unsettled(out[0])) > 0


@kernel(SOLUTIONS[0])
def _unsettled(solutions: Any) -> Indices:
    found, count = np.empty(len(solutions), np.int64), 0
    for i in range(len(solutions)):
        found[count] = i
        count += _is_unsettled(solutions[i])
    return found[:count]


class LocalFits:
    """Called with a start, it gives the solution from there. With `trace`, that lists its steps."""

    def __init__(self, problem: FormulaProblem, rows: Rows, trace: Limits | None = None) -> None:
        self.problem, self.rows, self.trace = problem, problem.model_rows(rows), trace
        self._given = rows
        size = 0 if trace else sample_size(problem, rows.n)
        self.sample = rows.take(_spread(rows.n, size)) if size else None
        """The rows of the warm start, which are the same from memory and from partitions."""
        self.best: Solution | None = None
        """The best that any call has reached, even if the deadline cut it short."""

    def __call__(self, start: Array, reached: Solution | None = None) -> Solution:
        """`reached` is where a call for many series left this start, if there was one."""
        try:
            solution = self._descend(start, reached)
        except Unfinished as unfinished:
            self._noted(unfinished.solution)
            raise
        return self._noted(
            without_false_minimum(self.problem, self.sample or self._given, solution)
        )

    def _descend(self, start: Array, reached: Solution | None) -> Solution:
        core, spent = self.problem.core, 0
        if self.sample is not None:
            solution = self._warm_started(self.sample, start)
            if solution.converged and solution.rows == self.rows.n:
                return solution
            spent = solution.work
        solution = reached or solve(core, self.rows, start, self.trace)
        if solution.stop == Stop.RUNNING:
            state = begun(core, start, len(self.rows.feature_names))
            solution = finish(core, self.rows, state, self.trace)
        if has_stalled(core, solution):
            linear = self.problem.formula.linear
            on_edge = along_edges(domain_of(self.problem, self.rows), self._noted(solution))
            solution = on_edge or settle(core, self.finish, start, solution, linear)
        return solution._replace(work=solution.work + spent) if spent else solution

    def finish(self, core: Problem, state: State) -> Solution:
        """Run the loop on these rows from a state."""
        return finish(core, self.rows, state)

    def _noted(self, solution: Solution) -> Solution:
        best = self.best
        on_more_rows = best is None or solution.rows > best.rows
        if on_more_rows or (best and solution.rows == best.rows and is_better(solution, best)):
            self.best = solution
        return solution

    def _warm_started(self, sample: Data, start: Array) -> Solution:
        """The solution on all the rows, or only on the sample if that is not to be trusted."""
        core = self.problem.core
        options = core.options._replace(tolerance=max(core.options.tolerance, _ROUGH))
        rows = self.problem.model_rows(sample)
        rough = self._noted(solve(core._replace(options=options), rows, start))
        if not _is_representative(self.problem, sample, start, rough):
            return rough
        solution = resume(core, self.rows, rough)
        return solution._replace(work=solution.work + rough.work)


def sample_size(problem: FormulaProblem, n: int) -> int:
    """The rows of a warm start, or 0 if none pays.

    Whoever chooses a method or counts steps means the steps on all the rows.
    """
    if n < FEWEST_SAMPLED:
        return 0
    size, options = min(int(n * _SHARE), _MOST_ROWS), problem.core.options
    if size < _ROWS_PER_PARAMETER * len(problem.free):
        return 0
    return 0 if options.limit_is_given or options.method != Method.LEVENBERG_MARQUARDT else size


@lru_cache(maxsize=16)
def _spread(n: int, size: int) -> Indices:
    """One random position from each of `size` equal stretches."""
    edges = np.arange(size + 1) * n // size
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def _is_representative(
    problem: FormulaProblem, sample: Data, start: Array, solution: Solution
) -> bool:
    """False if the sample may have missed a feature, such as a narrow peak."""
    if not solution.converged or solution.nullity or solution.singular:
        return False
    margin, assured = _SIGNIFICANT * math.sqrt(solution.scatter / sample.n), solution.values.copy()
    for j in problem.formula.linear:
        if abs(assured[j]) < margin * solution.errors[j]:
            assured[j] = 0.0
    tape, size = problem.formula.tape_for(problem.free), len(problem.free)
    return _is_seen(tape, start, sample.x, size) and _is_seen(tape, assured, sample.x, size)


@kernel(INTS, VECTOR, MATRIX, INT)
def _is_seen(tape: Indices, values: Array, x: Array, size: int) -> bool:
    """Whether each of the `size` columns of the Jacobian is spread over many rows."""
    outputs = matrix(1 + size, len(x))
    fill(tape, values, x, 0, len(x), outputs)
    for j in range(1, 1 + size):
        total = largest = 0.0
        for i in range(len(x)):
            total, largest = total + abs(outputs[j, i]), max(largest, abs(outputs[j, i]))
        if not total > _WITNESSES * largest:
            return False
    return True


# Fits whose parameters have diverged so far that rounding errors shape the curve.
#
# In (1 + d*u)^(1/d) with d near 1e-12, the derivative by d is nothing but rounding, and the loop
# may find a minimum in it. The derivative then disagrees with the curve's own differences. So it
# does where a sigmoid fits a step or a flat line exactly: the EC50 then acts only on the last
# digits.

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
