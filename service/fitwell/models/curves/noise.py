"""What `noise` and `weighting` ask of the rows, and what they mean for a fit's result."""

import math
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import TypeVar

import numpy as np

from fitwell.arrays import Array, Indices, or_empty
from fitwell.data import Chunk, Data, Rows, sample
from fitwell.errors import DegenerateData, InvalidRequest
from fitwell.formula import Formula
from fitwell.formula.evaluator import fill
from fitwell.inference.statistics import Statistics
from fitwell.models.curves.problem import FormulaProblem
from fitwell.models.mapped import mapped
from fitwell.numerics.distributions import chi2_tail
from fitwell.numerics.jit import BOOL, INTS, MATRIX, VECTOR, kernel, subroutine
from fitwell.numerics.vectors import matrix
from fitwell.optimize.objectives import FLOOR
from fitwell.optimize.solution import Solutions
from fitwell.specs.curves import NonlinearSpec
from fitwell.specs.results import FitWarning

R = TypeVar("R", bound=Rows)

_POWERS_OF_X = {"1/x": 1, "1/x^2": 2}

# A count may miss a whole number by this share, as one that was divided and multiplied does.
_ROUNDED = 1e-9

# The rows that show how much a parameter moves the curve elsewhere.
_FEW = 1024
# A tail that no parameter moves by this share of its usual effect has only faded, and holds none.
_FADED = 1e-3


def weighted_rows(spec: NonlinearSpec, rows: R) -> R:
    """The rows with any weights that `x` gives. It refuses those that the noise rules out."""
    if spec.noise == "poisson":
        _check_counts(rows)
    if spec.weighting is None:
        return rows
    if rows.weighted_by == "sigma":
        raise InvalidRequest("Give `weighting` or `sigma`, not both.", "/weighting")
    if (power := _POWERS_OF_X.get(spec.weighting)) is None:
        return rows
    if len(rows.feature_names) > 1 or rows.levels or rows.dates:
        raise InvalidRequest(
            f"`weighting` `{spec.weighting}` needs one feature, a number. Give the weights as "
            "`sample_weight` instead.",
            "/weighting",
        )
    if (row := rows.reduce(partial(_first_unweighable, power), min)) < np.inf:
        raise DegenerateData(
            f"`weighting` `{spec.weighting}` needs a positive `x`. Leave out this row, as a blank "
            "usually is, or give it `sample_weight` 0.",
            f"/x/{row}",
        )
    return mapped(rows, partial(_weighted_by_x, power))


def _check_counts(rows: Rows) -> None:
    if rows.weighted_by == "sigma":
        raise InvalidRequest(
            "With `noise: poisson` the variance of a count is the curve itself. Leave out `sigma`.",
            "/sigma",
        )
    if (row := rows.reduce(_first_impossible, min)) < np.inf:
        raise InvalidRequest(
            "With `noise: poisson`, `y` must be whole and not negative. Send the raw counts, and "
            "put any background or scale in the formula.",
            f"/y/{row}",
        )


def _first_impossible(data: Data) -> float:
    row = _impossible_count(data.y, or_empty(data.weights))
    return np.inf if row < 0 else data.origin(row)


@kernel(VECTOR, VECTOR, allocates=False)
def _impossible_count(y: Array, weights: Array) -> int:
    """The first, or −1. A rate is possible, if its weight is the exposure that makes it a count."""
    for i in range(len(y)):
        exposed = y[i] * weights[i] if len(weights) else y[i]
        is_whole = abs(y[i] - np.rint(y[i])) <= _ROUNDED * y[i]
        if not (is_whole or abs(exposed - np.rint(exposed)) <= _ROUNDED * exposed):
            return i
    return -1


@np.errstate(all="ignore")
def _first_unweighable(power: int, data: Data) -> float:
    x = data.x[:, 0]
    return _first_not((x > 0.0) & (abs(np.log10(x)) * power < 300.0), data)


def _first_not(good: np.ndarray, data: Data) -> float:
    return np.inf if good.all() else data.origin(int(good.argmin()))


def _weighted_by_x(power: int, data: Data) -> Data:
    weights = data.x[:, 0] ** -power
    return replace(data, weights=weights if data.weights is None else weights * data.weights)


def check_counts_are_possible(problem: FormulaProblem, rows: Rows, values: Array) -> None:
    if (row := rows.reduce(partial(_first_unexpected, problem.formula, values), min)) < np.inf:
        raise DegenerateData(
            "This row has a count, but the best curve found is 0 or negative there, so that "
            "`noise: poisson` rules the count out. Add a background to the formula, or leave the "
            "row out.",
            f"/y/{row}",
        )


def _first_unexpected(formula: Formula, values: Array, data: Data) -> float:
    return _first_not(~(formula.evaluate(values, data.x) <= 0.0) | (data.y == 0.0), data)


@np.errstate(all="ignore")
def shift_to_zero(problem: FormulaProblem, rows: Rows, values: Array) -> tuple[int, float] | None:
    """If a curve of counts presses on 0: the parameter that this decides, and its value at 0.

    The optimiser's wall at 0 gives a little, by about `objectives.FLOOR`.
    """
    formula, free = problem.formula, problem.free
    depth, x = rows.reduce(partial(_lowest, formula, values), partial(min, key=itemgetter(0)))
    if not depth < FLOOR or not free:
        return None
    slopes = formula.jacobian(values, x, free)[1][:, 0]
    usual = abs(formula.jacobian(values, sample(rows, _FEW).x, free)[1]).mean(axis=1)
    shares = np.nan_to_num(abs(slopes) / usual, posinf=0.0)
    k = int(shares.argmax())
    if depth >= 0.0 and shares[k] < _FADED:
        return None
    index = free[k]
    value = values[index] - min(depth, 0.0) / slopes[k] * (1.0 + _ROUNDED) + 0.0
    return (index, float(value)) if problem.lower[index] < value < problem.upper[index] else None


def _lowest(formula: Formula, values: Array, data: Data) -> tuple[float, Array]:
    curve = formula.evaluate(values, data.x)
    row = int(curve.argmin())
    return curve.item(row), data.x[row : row + 1]


def touches_zero(name: str) -> FitWarning:
    message = (
        f"The curve touches 0, below which no expected count can go. That decided `{name}`, so it "
        "has no standard error. Its profile interval holds."
    )
    return {"code": "at_bound", "message": message}


# Tests of a curve of Poisson counts: against a constant, and for too much scatter.
#
# On mostly empty bins neither Pearson's χ² nor the deviance follows a χ² distribution. But the
# deviance is a sum over bins, and each bin's mean, variance and skewness follow from its expected
# count. A scaled χ² with the same three gives a p-value that holds there too.

COUNT_SUMS = 4
"""A constant's deviance, and the first three cumulants of the curve's, were the curve right."""

# Above this expected count, the cumulants are those of χ² with their first correction in 1/count.
_MANY = 30.0

# The cumulants are worked out only if Pearson's χ² is this many standard errors above its mean.
_SUSPICIOUS = 2.0


def count_sums(formula: Formula, chunk: Chunk, solutions: Solutions) -> Array:
    """The `COUNT_SUMS` of each series."""
    numbers = solutions.numbers
    dof = np.maximum(numbers["rows"] - numbers["rank"], 1)
    is_suspicious = numbers["psi_squares"] > dof + _SUSPICIOUS * np.sqrt(2.0 * dof)
    known = formula.tape, solutions.values, numbers["y_mean"].copy(), is_suspicious
    if isinstance(chunk.rows, Data):
        return _count_sums(*known, *chunk.columns())
    return chunk.rows.reduce(partial(_of_partition, known), np.add)


def _of_partition(known: tuple[Indices, Array, Array, Array], data: Data) -> Array:
    return _count_sums(*known, *Chunk.of(data).columns())


def overdispersed(deviance: float, dof: int) -> FitWarning:
    message = (
        f"The deviance is {deviance:,.5g} on {dof:,} degrees of freedom, far more than Poisson "
        "noise explains. Either the model misses something or the counts are overdispersed, and "
        "the standard errors are then too small. Look at the residuals. For overdispersed counts, "
        "send `weighting: 1/y` instead of `noise`."
    )
    return {"code": "poor_fit", "message": message}


@subroutine()
def dispersion_p_value(fit: Statistics, sums: Array) -> float:
    """The chance of so large a deviance, or NaN if it was not tested.

    Fitting lowers the deviance, but by less than 1 for each parameter where bins are sparse.
    """
    mean, variance, third = sums[1] * fit.dof / fit.n, sums[2], sums[3]
    if not (fit.dof and third > 0.0):
        return math.nan
    scale = third / (4.0 * variance)
    dof = variance / (2.0 * scale * scale)
    return chi2_tail(max(dof + (fit.deviance - mean) / scale, 0.0), dof)


@subroutine()
def _add_cumulants(expected: float, sums: Array) -> None:
    """Add those of one bin's deviance."""
    if expected > _MANY:
        sums[1] += 1.0 + 1.0 / (6.0 * expected)
        sums[2] += 2.0 + 2.0 / (3.0 * expected)
        sums[3] += 8.0 + 4.0 / expected
    elif expected > 0.0:
        chance, log_expected, first, second, third = (
            math.exp(-expected),
            math.log(expected),
            0.0,
            0.0,
            0.0,
        )
        for count in range(int(expected + 7.0 * math.sqrt(expected)) + 8):
            deviance = 2.0 * (expected - count + count * (math.log(max(count, 1)) - log_expected))
            first += chance * deviance
            second += chance * deviance**2
            third += chance * deviance**3
            chance *= expected / (count + 1)
        sums[1] += first
        sums[2] += second - first**2
        sums[3] += third - 3.0 * first * second + 2.0 * first**3


@kernel(INTS, MATRIX, VECTOR, BOOL[::1], MATRIX, VECTOR, VECTOR, INTS)
def _count_sums(
    tape: Indices,
    values: Array,
    means: Array,
    is_suspicious: Array,
    x: Array,
    y: Array,
    weights: Array,
    edges: Indices,
) -> Array:
    """A row's weight is its exposure, so that its count is `y` times that."""
    sums = matrix(len(values), COUNT_SUMS)
    for i in range(len(values)):
        start, stop = edges[i], edges[i + 1]
        for row in range(start, stop):
            weight = weights[row] if len(weights) else 1.0
            sums[i, 0] += 2.0 * weight * y[row] * math.log(y[row] / means[i]) if y[row] else 0.0
        if is_suspicious[i]:
            curve = matrix(1, stop - start)
            fill(tape, values[i], x[start:stop], 0, stop - start, curve)
            for row in range(start, stop):
                _add_cumulants(
                    curve[0, row - start] * (weights[row] if len(weights) else 1.0), sums[i]
                )
    return sums
