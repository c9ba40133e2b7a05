"""The quantities that get intervals, which are parameters and expressions in them.

Their standard errors come from the delta method, and give the linear intervals.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.formula import Expression
from fitwell.formula.evaluator import registers, run_block
from fitwell.numerics.distributions import t_quantile
from fitwell.numerics.jit import (
    BOOL,
    FLOAT,
    INT,
    INT_MATRIX,
    INTS,
    MATRIX,
    MATRIX_OUT,
    kernel,
    subroutine,
    tuple_of,
)
from fitwell.numerics.simd import LANES, aligned
from fitwell.numerics.vectors import dot, matrix, set_multiple, vector
from fitwell.optimize.problem import Problem
from fitwell.optimize.solution import FLAT_SOLUTIONS, SOLUTIONS, Solutions
from fitwell.optimize.state import Status

# The columns of a table of estimates, which has a row for each quantity.
VALUE, ERROR, LOWER, UPPER = range(4)
ESTIMATES = FLOAT[:, :, ::1]
"""The type of such a table for each series."""

# A quantity may vary with several fitted values, or with none.
SEVERAL, CONSTANT = -1, -2

# A quantity depends on an undetermined direction unless its terms cancel to this share.
_CANCELLED = 1e-6

# The places on each side at which a function of one parameter is checked for turning back.
_SAMPLES = 8


class Threshold(NamedTuple):
    rise: float
    """By how much the cost exceeds its minimum on the boundary of the confidence region."""
    deviation: float
    """That of the noise, which scales the standard errors."""
    critical: float
    """The standard errors that a linear interval reaches."""


@kernel(SOLUTIONS[0], FLOAT, BOOL, MATRIX_OUT, allocates=False)
def set_thresholds(solutions: Any, level: float, is_noise_known: bool, thresholds: Array) -> None:
    """Write the fields of each solution's `Threshold` to a row.

    The rise is the χ² quantile if the noise is known. Otherwise it is F(1, dof)·RSS/dof, where
    Σψ²/mean(ψ′) stands for the RSS under a robust loss.
    """
    last_dof = critical = math.nan
    for i in range(len(solutions)):
        fit, row, variance, scale = solutions[i], thresholds[i], 1.0, 1.0
        dof = math.inf if is_noise_known else float(max(fit.rows - fit.rank, 0))
        if dof != last_dof:
            last_dof, critical = dof, t_quantile(level, dof)
        if not is_noise_known:
            variance = fit.scatter / dof if dof else math.nan
            scale = fit.psi_squares * fit.rows / fit.psi_slopes / dof
        row[0], row[1], row[2] = critical * critical * scale, math.sqrt(variance), critical


class Quantities(NamedTuple):
    """Functions of a model's values: first some of the values themselves, then derived ones."""

    parameters: int
    """How many are values themselves."""
    tapes: Indices
    arguments: Indices
    """For each parameter of each quantity, its index among the model's values."""
    columns: Indices
    """For each of the same, its position among the fitted values, or −1."""
    offsets: Indices
    """Row q has where quantity q begins in `tapes` and in `arguments`."""
    sources: Indices
    """For each quantity, the parameter among them that alone makes it vary, SEVERAL or CONSTANT."""
    linear: Indices
    """For each fitted value, whether the model is linear in it."""
    registers: int


QUANTITIES = tuple_of(Quantities, INT, INTS, INTS, INTS, INT_MATRIX, INTS, INTS, INT)
FLAT_QUANTITIES = numba.types.Tuple(QUANTITIES.types)


def quantities_of(
    problem: Problem,
    parameters: Sequence[int],
    derived: Sequence[tuple[Expression, Sequence[int]]] = (),
    linear: Collection[int] = (),
) -> Quantities:
    """Values are given by their indices, and each expression with those of its own parameters.

    Profiles are quicker and surer if they know which values enter the model `linear`ly.
    """
    no_tape = np.empty(0, np.int64)
    functions = [*((no_tape, [j]) for j in parameters), *((f.tape, own) for f, own in derived)]
    column = {j: k for k, j in enumerate(problem.free.tolist())}
    position = {j: q for q, j in enumerate(parameters)}
    arguments = [j for _, indices in functions for j in indices]

    def source(indices: Sequence[int]) -> int:
        fitted = [position.get(j, SEVERAL) for j in indices if j in column]
        return SEVERAL if len(fitted) > 1 else fitted[0] if fitted else CONSTANT

    return Quantities(
        len(parameters),
        np.concatenate([no_tape, *(tape for tape, _ in functions)]),
        np.array(arguments, np.int64),
        np.array([column.get(j, -1) for j in arguments], np.int64),
        np.cumsum([(0, 0), *((len(tape), len(indices)) for tape, indices in functions)], axis=0),
        np.array([source(own) for _, own in functions], np.int64),
        np.array([j in linear for j in column], np.int64),
        max((registers(function.tape) for function, _ in derived), default=0),
    )


class Evaluation(NamedTuple):
    """Scratch memory for evaluating a quantity."""

    gradient: Array
    """The derivatives by the fitted values."""
    theta: Array
    no_features: Array
    work: Array


@subroutine(allocates=True)
def new_evaluation(quantities: Quantities, size: int) -> Evaluation:
    theta, work = vector(len(quantities.arguments)), aligned(quantities.registers, LANES)
    return Evaluation(vector(size), theta, matrix(1, 0), work)


@subroutine()
def evaluate_quantity(
    quantities: Quantities, q: int, values: Array, room: Evaluation, derivatives: bool
) -> float:
    """Quantity q, with its gradient left in `room`. An infinite derivative counts as none."""
    for k in range(len(room.gradient) if derivatives else 0):
        room.gradient[k] = 0.0
    if q < quantities.parameters:
        if derivatives and quantities.columns[q] >= 0:
            room.gradient[quantities.columns[q]] = 1.0
        return float(values[quantities.arguments[q]])
    tape = quantities.tapes[quantities.offsets[q, 0] : quantities.offsets[q + 1, 0]]
    first, last = quantities.offsets[q, 1], quantities.offsets[q + 1, 1]
    for at in range(first, last):
        room.theta[at - first] = values[quantities.arguments[at]]
    run_block(tape, room.theta, room.no_features, 0, 1, derivatives, room.work)
    for at in range(first, last if derivatives else first):
        slope = room.work[1 + at - first, 0]
        if quantities.columns[at] >= 0 and abs(slope) < math.inf:
            room.gradient[quantities.columns[at]] += slope
    return float(room.work[0, 0])


@kernel(FLAT_QUANTITIES, FLAT_SOLUTIONS, MATRIX, ESTIMATES)
def estimate_linearly(functions: Any, columns: Any, thresholds: Array, estimates: Array) -> None:
    """Give each solution its estimates, with the limits value ± t × standard error."""
    quantities, solutions = Quantities(*functions), Solutions(*columns)
    room = new_evaluation(quantities, len(quantities.linear))
    for i in range(len(estimates)):
        for q in range(len(quantities.sources)):
            row, error = estimates[i, q], math.nan
            row[VALUE] = evaluate_quantity(quantities, q, solutions.values[i], room, True)
            if q < quantities.parameters:
                error = solutions.errors[i, quantities.arguments[q]]
            elif quantities.sources[q] != CONSTANT and math.isfinite(row[VALUE]):
                error = _unit_error(solutions, i, room.gradient)
            row[ERROR] = thresholds[i, 1] * error
            margin = thresholds[i, 2] * row[ERROR]
            row[LOWER], row[UPPER] = row[VALUE] - margin, row[VALUE] + margin


@subroutine()
def _unit_error(solutions: Solutions, i: int, gradient: Array) -> float:
    """The standard error at unit noise, by the delta method. NaN if the data leave it open."""
    fit, directions, error = solutions.numbers[i], solutions.directions[i], 0.0
    for k in range(len(gradient)):
        status = solutions.statuses[i, k]
        diverges = status == Status.UNIDENTIFIABLE and not fit.nullity
        if gradient[k] and (diverges or status == Status.AT_BOUND):
            return math.nan
    for k in range(fit.rank, fit.rank + fit.nullity):
        size = 0.0
        for j in range(len(gradient)):
            size += abs(directions[k, j] * gradient[j])
        if abs(dot(gradient, directions[k])) > _CANCELLED * size:
            return math.nan
    for k in range(fit.rank):
        error = math.hypot(error, dot(gradient, directions[k]))
    return error


@subroutine()
def transform_limits(
    quantities: Quantities, q: int, values: Array, estimates: Array, point: Array, room: Evaluation
) -> bool:
    """Give a monotone function of one parameter the image of that parameter's interval.

    Returns False if quantity q is no such function. `point` is scratch memory.
    """
    if quantities.sources[q] < 0:
        return False
    source, j = estimates[quantities.sources[q]], quantities.arguments[quantities.sources[q]]
    set_multiple(point, 1.0, values)
    rises = falls = 0
    first = last = math.nan
    for sample in range(-_SAMPLES, _SAMPLES + 1):
        end = source[UPPER if sample > 0 else LOWER]
        if abs(sample) == _SAMPLES:
            point[j] = end
        elif abs(end) < math.inf:
            point[j] = values[j] + (end - values[j]) * abs(sample) / _SAMPLES
        else:
            point[j] = values[j] + sample * abs(values[j]) * 4.0 ** (abs(sample) - 2)
        value = evaluate_quantity(quantities, q, point, room, False)
        rises, falls = rises + (value > last), falls + (value < last)
        if math.isnan(value) or (rises and falls):
            return False
        first, last = value if sample == -_SAMPLES else first, value
    estimates[q, LOWER], estimates[q, UPPER] = min(first, last), max(first, last)
    return True
