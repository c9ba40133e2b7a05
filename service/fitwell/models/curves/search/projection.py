"""Variable projection (Golub and Pereyra, 1973): descend in the nonlinear parameters alone, with
the linear ones solved for at every point. That widens the basin of each minimum severalfold.

Let Φ hold the derivatives by the linear parameters, D those by the others, and r the residuals. In
the QR factorisation of [Φ D r], the block below and right of Φ is the factor of D and r with Φ
projected out, which is Kaufman's Jacobian. The optimiser takes that block as its own.

The point at which a descent ends is a *candidate*. It is one row of numbers, so that compiled code
can hold and copy it: the fields from RSS to CANCELS, then a value for each parameter, and then the
standard error of each at unit noise.
"""

import math
from enum import IntEnum
from typing import Annotated, Any, NamedTuple

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.formula.evaluator import BLOCK, run_block, workspace
from fitwell.numerics.jit import Callback, jitable, subroutine
from fitwell.numerics.matrices import solve_transposed, solve_triangle, update_qr
from fitwell.numerics.simd import LANES, aligned, padded
from fitwell.numerics.vectors import add_multiple, dot, extent, matrix, norm, set_multiple, vector
from fitwell.optimize.loop import advance, begin
from fitwell.optimize.problem import Model, Objective, Options, Problem
from fitwell.optimize.state import State, Stop, new_state


class Coordinate(IntEnum):
    """The u that the optimiser moves, in the place of a parameter θ that starts at θ₀."""

    PLAIN = 0  # θ = u
    LOGARITHM = 1  # θ = θ₀·exp(u − 1)
    RECIPROCAL = 2  # θ = θ₀/u


class Outcome(IntEnum):
    UNFINISHED = 0
    SINGULAR = 1  # at a corner, or with a parameter that diverges or is undetermined
    MINIMUM = 2


class Tapes:
    """A formula split for projection. The last output of a tape is subtracted from y."""

    basis: Annotated[Indices, "basis"]
    """The value, Φ, and the part of the formula that has no linear parameter."""
    jacobian: Annotated[Indices, "jacobian"]
    """The value, Φ, D, and the value again."""
    linear: Annotated[Indices, "linear"]
    nonlinear: Annotated[Indices, "nonlinear"]
    coordinates: Annotated[Indices, "nonlinear"]


class Sample(NamedTuple):
    """The rows of one series, and bounds on every parameter."""

    x: Array
    y: Array
    roots: Array
    """The square roots of the weights."""
    lower: Array
    upper: Array


class _Workspace(NamedTuple):
    outputs: Array
    block: Array
    basis: Array
    """R of [Φ r]."""
    jacobian: Array
    """R of [Φ D r]."""
    held: Array
    """The value of each linear parameter that is not solved for, or NaN."""
    solution: Array
    ranges: Array
    """The least and the greatest of each column of Φ, and then of y."""


# A descent has converged when a full step promises less than this share of the RSS.
_CONVERGED = 1e-6
# Minima whose RSS differs by less than this share are taken for the same one.
SAME = 1e-4
# One that gains no more than that in this many steps has a parameter that diverges.
_CRAWL_STEPS = 11
# A column nearer than this to the span of the earlier ones would fit y with its rounding errors.
_DEPENDENT = 1e-11
# How many times a visible rounding error in the RSS is added to it.
_DISTRUST = 100.0
# The coefficient of a column shorter than this would leave float64.
_SHORTEST = 1e-304

# A term cancels another if its range is this many times that of y.
_CANCELLING = 1.5

_OBJECTIVE, _OPTIONS, _NOWHERE = Objective(), Options(), Callback(0)


@subroutine()
def _factor(tape: Indices, values: Array, sample: Sample, space: _Workspace, factor: Array) -> bool:
    """Triangulate a tape's weighted outputs. False if the formula is not finite."""
    last, block = len(factor) - 1, space.block
    for j in range(len(factor)):
        for i in range(len(factor)):
            factor[j, i] = 0.0
    for start in range(0, len(sample.y), BLOCK):
        y, roots = sample.y[start : start + BLOCK], sample.roots[start : start + BLOCK]
        if not run_block(tape, values, sample.x, start, len(y), True, space.outputs):
            return False
        for j in range(last + 1):
            column, output = block[j], space.outputs[1 + j]
            if j == last:
                for i in range(len(y)):
                    column[i] = roots[i] * (y[i] - output[i])
            else:  # an infinite derivative, as of √(x − c) at c, counts as none
                for i in range(len(y)):
                    column[i] = roots[i] * output[i] if abs(output[i]) < math.inf else 0.0
            for i in range(len(y), padded(len(y))):
                column[i] = 0.0
        update_qr(factor, block, padded(len(y)))
    return True


@subroutine()
def _eliminate(factor: Array, j: int, value: float, block: Array) -> None:
    """Move `value` times column j to the right-hand side, and leave a column that solves to 0."""
    add_multiple(factor[-1, : j + 1], -value, factor[j])
    for k in range(len(factor)):
        for i in range(LANES):
            block[k, i] = factor[k, j] if i == 0 and k > j else 0.0
        factor[k, j] = factor[j, k] = 0.0
    update_qr(factor, block, LANES)
    factor[j, j] = 1.0


@subroutine()
def _project(tapes: Tapes, sample: Sample, values: Array, space: _Workspace) -> float:
    """Solve for the linear parameters among `values`, and return the RSS.

    One whose column is dependent is held at 0. While any is out of bounds, the one that is farthest
    out is held at its bound, and the others are solved for again.
    """
    factor, held, solution, size = space.basis, space.held, space.solution, len(tapes.linear)
    for k in tapes.nonlinear:
        if not math.isfinite(values[k]):
            return math.inf
    for k in tapes.linear:
        values[k] = 1.0
    if not _factor(tapes.basis, values, sample, space, factor):
        return math.inf
    for j in range(size):
        held[j], k = math.nan, tapes.linear[j]
        if abs(factor[j, j]) <= _DEPENDENT * norm(factor[j]) + _SHORTEST:
            held[j] = min(max(0.0, sample.lower[k]), sample.upper[k])
            _eliminate(factor, j, held[j], space.block)
    while True:
        set_multiple(solution, 1.0, factor[size])
        solve_triangle(factor, solution, size)
        worst, excess = -1, 0.0
        for j in range(size):
            k, value = tapes.linear[j], solution[j] if math.isnan(held[j]) else held[j]
            if not math.isfinite(value):
                return math.inf
            values[k] = min(max(value, sample.lower[k]), sample.upper[k])
            beyond = abs(values[k] - value) * norm(factor[j])
            if beyond > excess:
                worst, excess = j, beyond
        if worst < 0:
            rss = factor[size, size] ** 2
            return float(rss) if rss < math.inf else math.inf
        held[worst] = values[tapes.linear[worst]]
        _eliminate(factor, worst, held[worst], space.block)


@subroutine()
def _parameter(coordinate: int, origin: float, u: float) -> tuple[float, float]:
    """θ and dθ/du."""
    if coordinate == Coordinate.PLAIN or origin == 0.0:
        return u, 1.0
    if coordinate == Coordinate.LOGARITHM:
        return origin * math.exp(u - 1.0), origin * math.exp(u - 1.0)
    return origin / u, -origin / u / u


@subroutine()
def _coordinate(coordinate: int, origin: float, value: float) -> float:
    """The u of a value, which is infinite for a value on the other side of 0."""
    if coordinate == Coordinate.PLAIN or origin == 0.0:
        return value
    ratio = value / origin
    if coordinate == Coordinate.LOGARITHM:
        return 1.0 + math.log(ratio) if ratio > 0.0 else -math.inf
    return 1.0 / ratio if ratio > 0.0 else math.inf


@subroutine(allocates=True)
def _begin(tapes: Tapes, sample: Sample, origin: Array, state: State) -> Problem:
    """Start the optimiser on the coordinates of the nonlinear parameters. It calls no model."""
    size = len(tapes.nonlinear)
    free, start, lower, upper = np.empty(size, np.int64), vector(size), vector(size), vector(size)
    for j in range(size):
        k, kind = tapes.nonlinear[j], tapes.coordinates[j]
        free[j], start[j] = j, _coordinate(kind, origin[k], origin[k])
        one = _coordinate(kind, origin[k], sample.lower[k])
        other = _coordinate(kind, origin[k], sample.upper[k])
        lower[j], upper[j] = min(one, other), max(one, other)
        if sample.lower[k] == -math.inf and sample.upper[k] == math.inf:
            lower[j] = -math.inf  # through infinity, a decay's time becomes a growth's
    no_model = Model(_NOWHERE, 0, 0, tapes.basis, 1)
    problem = Problem(no_model, _OBJECTIVE, _OPTIONS, free, lower, upper)
    begin(problem, start, 0.0, state)
    return problem


@subroutine()
def _linearize(
    tapes: Tapes, sample: Sample, values: Array, slopes: Array, space: _Workspace, reduced: Array
) -> None:
    """After `_project`, write the factor of the projected Jacobian. `slopes` are dθ/du."""
    whole, first = space.jacobian, len(tapes.linear)
    _factor(tapes.jacobian, values, sample, space, whole)
    for j in range(first):
        if not math.isnan(space.held[j]):
            _eliminate(whole, j, 0.0, space.block)
    for j in range(len(slopes)):
        column = whole[first + j]
        acts = norm(column[first:]) > _DEPENDENT * norm(column)
        set_multiple(reduced[j], slopes[j] if acts else 0.0, column[first:])
    set_multiple(reduced[-1], 1.0, whole[-1, first:])


@subroutine()
def _is_determined(
    tapes: Tapes, sample: Sample, values: Array, space: _Workspace, state: State
) -> bool:
    """Whether the data determine every parameter that is not on a bound."""
    first, determined = len(tapes.linear), True
    for j in range(first):
        k = tapes.linear[j]
        determined &= math.isnan(space.held[j]) or not sample.lower[k] < values[k] < sample.upper[k]
    for j in range(len(tapes.nonlinear)):
        p, column = state.parameters[j], space.jacobian[first + j]
        # On a bound it must still have some effect, or the slope there tells nothing.
        effect = abs(column[first + j]) if p.lower < p.value < p.upper else norm(column)
        determined &= effect > _DEPENDENT * norm(column)
    return determined


@subroutine()
def _iterate(
    tapes: Tapes,
    sample: Sample,
    problem: Problem,
    origin: Array,
    steps: int,
    known: float,
    values: Array,
    slopes: Array,
    space: _Workspace,
    state: State,
) -> Outcome:
    """Run the optimiser from `origin`. A trial that raises the RSS needs no Jacobian."""
    run, here, there = state.progress[0], state.sums[0], state.summary.sums[0]
    there.rows, there.fitted_squares = len(sample.y), 0.0
    for i in range(len(sample.y)):
        there.fitted_squares += (sample.roots[i] * sample.y[i]) ** 2
    earlier = math.inf
    for step in range(steps):
        for j in range(len(slopes)):
            k = tapes.nonlinear[j]
            value, slopes[j] = _parameter(tapes.coordinates[j], origin[k], state.trial.values[j])
            values[k] = min(max(value, sample.lower[k]), sample.upper[k])
        rss = _project(tapes, sample, values, space)
        there.cost = there.comparable_cost = there.rss = there.psi_squares = rss
        if run.restarting or rss <= here.cost:
            _linearize(tapes, sample, values, slopes, space, state.summary.factor)
        advance(problem, state)
        if 0.0 <= here.cost - known < SAME * known:
            return Outcome.MINIMUM
        if run.stop < Stop.MAX_ITERATIONS or run.remaining**2 <= _CONVERGED * here.cost:
            determined = _is_determined(tapes, sample, values, space, state)
            return Outcome.MINIMUM if determined else Outcome.SINGULAR
        if run.stop != Stop.RUNNING:
            return Outcome.SINGULAR
        if step % _CRAWL_STEPS == 0:
            if earlier - here.cost < SAME * here.cost:
                return Outcome.SINGULAR
            earlier = here.cost
    return Outcome.UNFINISHED


@subroutine()
def _widen(limits: Array, values: Array) -> None:
    limits[0], limits[1] = extent(values, 0, len(values), 1, limits[0], limits[1])


@subroutine()
def _describe(
    tapes: Tapes, sample: Sample, values: Array, space: _Workspace, errors: Array, residuals: Array
) -> bool:
    """After `_project`, write the linear parameters' errors at unit noise, and the residuals.

    Returns whether a term varies far more than y does, so that another must be cancelling it.
    """
    size, unit, outputs = len(tapes.linear), space.solution, space.outputs
    for j in range(size):
        for i in range(size):
            unit[i] = i == j
        solve_transposed(space.basis, unit, size)
        errors[tapes.linear[j]] = norm(unit) if math.isnan(space.held[j]) else math.nan
        space.ranges[j, 0], space.ranges[j, 1] = math.inf, -math.inf
    for start in range(0, len(residuals), BLOCK):
        count = min(BLOCK, len(residuals) - start)
        run_block(tapes.basis, values, sample.x, start, count, True, outputs)
        for i in range(start, start + count):
            residuals[i] = sample.roots[i] * (sample.y[i] - outputs[0, i - start])
        for j in range(size):
            _widen(space.ranges[j], outputs[1 + j, :count])
    of_y, cancels = space.ranges[size], False
    of_y[0], of_y[1] = math.inf, -math.inf
    _widen(of_y, sample.y)
    for j in range(size):
        height = abs(values[tapes.linear[j]]) * (space.ranges[j, 1] - space.ranges[j, 0])
        cancels |= height > _CANCELLING * (of_y[1] - of_y[0])
    return cancels


@subroutine(allocates=True)
def descend(
    tapes: Tapes,
    sample: Sample,
    starts: Array,
    steps: int,
    known: float,
    values: Array,
    errors: Array,
    residuals: Array,
) -> tuple[float, int, int, bool]:
    """Take up to `steps` from the best column of `starts`, and leave the end in `values`.

    `known` is the RSS of a minimum, at which a descent may stop short. It also writes the errors of
    the linear parameters and the weighted residuals. Returns the RSS, the outcome, the passes over
    the rows, and whether two terms cancel.
    """
    n, first, size = len(sample.y), len(tapes.linear), len(tapes.nonlinear)
    outputs, other = workspace(tapes.basis, n), workspace(tapes.jacobian, n)
    space = _Workspace(
        outputs if len(outputs) > len(other) else other,
        aligned(first + size + 1, outputs.shape[1]),
        matrix(first + 1, first + 1),
        matrix(first + size + 1, first + size + 1),
        vector(first),
        vector(first),
        matrix(first + 1, 2),
    )
    origin = vector(len(values))
    rss, outcome, passes = math.inf, Outcome.UNFINISHED, starts.shape[1]
    for c in range(starts.shape[1]):
        for j in range(size):
            k = tapes.nonlinear[j]
            values[k] = min(max(starts[j, c], sample.lower[k]), sample.upper[k])
        cost = _project(tapes, sample, values, space)
        if cost < rss:
            rss = cost
            set_multiple(origin, 1.0, values)
    if rss == math.inf:
        return rss, Outcome.SINGULAR.value, passes, False

    set_multiple(values, 1.0, origin)
    if steps:
        state = new_state(size, size, 0)
        problem, slopes = _begin(tapes, sample, origin, state), vector(size)
        outcome = _iterate(
            tapes, sample, problem, origin, steps, known, values, slopes, space, state
        )
        passes += state.progress[0].passes + state.progress[0].iterations + 3
        for j in range(size):
            k = tapes.nonlinear[j]
            value, _ = _parameter(tapes.coordinates[j], origin[k], state.parameters[j].value)
            values[k] = min(max(value, sample.lower[k]), sample.upper[k])
    if passes > 1:
        rss = _project(tapes, sample, values, space)
    cancels = _describe(tapes, sample, values, space, errors, residuals)
    # Where huge terms cancel, rounding errors can fit y. Then these two ways to the RSS disagree.
    rss += _DISTRUST * abs(dot(residuals, residuals) - rss)
    return rss if rss < math.inf else math.inf, outcome.value, passes, cancels


# Candidates, and the tests that compare and judge them.

RSS = 0  # with a penalty if a wave is an alias, and infinite if the formula is not finite
ROUNDING = 1  # what rounding alone may add to the RSS
OUTCOME = 2
IS_NOISE = 3  # the residuals show no pattern
IS_ADEQUATE = 4  # it leaves little of y, and only noise, and needs all its components
CANCELS = 5  # a term varies far more than y does, so another must be undoing it
VALUES = 6

# A fit is poor if it leaves more than this share of the variation of y.
UNEXPLAINED = 0.2

# In pure noise, the best of all peaks or waves seldom explains this many variances.
BY_CHANCE = 36.0

# A later candidate must be lower by this share to lead, so that a given start keeps its place.
LOWER = 1e-5

# On n rows of noise the `variance_ratio` is 1, with a standard error of about 1/√n. It shows a
# pattern when it is this many of those above 1, and at least this much.
_STANDARD_ERRORS, _SLIGHT = 2.0, 0.15

_MINIMUM = Outcome.MINIMUM.value


# The next four take one candidate, or the transpose of a table of them.


@jitable
def ties(one: Any, other: Any) -> Any:
    margin = SAME * one[RSS] + one[ROUNDING]
    return (abs(one[RSS] - other[RSS]) <= margin) & (margin < math.inf)


@jitable
def beats(one: Any, other: Any, by: float) -> Any:
    return one[RSS] + one[ROUNDING] < other[RSS] * (1.0 - by)


@jitable
def is_exact(one: Any) -> Any:
    return one[RSS] <= one[ROUNDING]


@jitable
def is_convincing(one: Any) -> Any:
    return (one[IS_ADEQUATE] > 0.0) & (one[OUTCOME] == _MINIMUM)


class Candidates:
    """One candidate, or a table with one for each series. A property is a number or a column."""

    __slots__ = ("table",)

    def __init__(self, table: Array) -> None:
        self.table = table

    @staticmethod
    def width(parameters: int) -> int:
        return VALUES + 2 * parameters

    @staticmethod
    def unfitted(values: Array) -> "Candidates":
        """What stands for a candidate before any is known."""
        size = values.shape[-1]
        table = np.zeros((*values.shape[:-1], Candidates.width(size)))
        table[..., RSS], table[..., VALUES : VALUES + size] = math.inf, values
        return Candidates(table)

    def __getitem__(self, series: Any) -> "Candidates":
        return Candidates(self.table[series])

    def __setitem__(self, series: Any, others: "Candidates") -> None:
        self.table[series] = others.table

    @property
    def rss(self) -> Any:
        return self.table.T[RSS]

    @property
    def values(self) -> Array:
        return self.table[..., VALUES : (self.table.shape[-1] + VALUES) // 2]

    @property
    def errors(self) -> Array:
        return self.table[..., (self.table.shape[-1] + VALUES) // 2 :]

    @property
    def is_minimum(self) -> Any:
        return self.table.T[OUTCOME] == _MINIMUM

    @property
    def is_convincing(self) -> Any:
        return is_convincing(self.table.T)

    @property
    def is_exact(self) -> Any:
        return is_exact(self.table.T)

    @property
    def cancels(self) -> Any:
        return self.table.T[CANCELS] > 0.0

    def ties(self, others: "Candidates") -> Any:
        return ties(self.table.T, others.table.T)

    def beats(self, others: "Candidates", by: float = LOWER) -> Any:
        return beats(self.table.T, others.table.T, by)

    def or_better(self, others: "Candidates") -> "Candidates":
        """These, except where the others beat them."""
        return Candidates(np.where(others.beats(self)[..., None], others.table, self.table))


@jitable
def significance(amplitudes: Indices, values: Array, errors: Array) -> float:
    """About the fall in RSS that a component owes to the amplitudes in a mask: their Σt²."""
    total = 0.0
    for k in range(len(amplitudes)):
        if amplitudes[k] and errors[k] > 0.0:
            total += (values[k] / errors[k]) ** 2
    return total


@subroutine()
def least_significance(amplitudes: Indices, values: Array, errors: Array) -> float:
    """That of the weakest component. There is a mask of `amplitudes` for each."""
    least = math.inf
    for c in range(len(amplitudes)):
        least = min(least, significance(amplitudes[c], values, errors))
    return least


@subroutine()
def variance_ratio(residuals: Array, mean_square: float) -> float:
    """The mean square of residuals in order of x, over an estimate of the noise's variance.

    The differences of neighbours give that estimate whatever smooth pattern lies under the noise,
    as in the Durbin-Watson statistic. So the ratio bounds how many times lower another minimum's
    RSS could be. Taking the differences' mean size, and not their mean square, also exposes a
    misfit on a few rows. `mean_square` is that of all the rows, if these are only some.
    """
    n, differences = len(residuals), 0.0
    for i in range(1, n):
        differences += abs(residuals[i] - residuals[i - 1])
    variance = math.pi / 4.0 * (differences / max(n - 1, 1)) ** 2  # of normal noise
    return max(mean_square, dot(residuals, residuals) / n) / (variance + 1e-300)


@jitable
def is_noise(ratio: float, n: float) -> bool:
    """Whether the `variance_ratio` of n residuals is that of noise."""
    return ratio <= 1.0 + max(_STANDARD_ERRORS / math.sqrt(n), _SLIGHT)
