"""What `noise` and `weighting` ask of the rows, and what they mean for a fit's result."""

from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import TypeVar

import numpy as np

from fitwell.arrays import Array, or_empty
from fitwell.data import Data, Rows, sample
from fitwell.errors import DegenerateData, InvalidRequest
from fitwell.formula import Formula
from fitwell.models.curves.problem import FormulaProblem
from fitwell.models.mapped import mapped
from fitwell.numerics.jit import VECTOR, kernel
from fitwell.optimize.objectives.counts import FLOOR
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
def lifted(problem: FormulaProblem, rows: Rows, values: Array) -> tuple[int, float] | None:
    """If a curve of counts presses on 0: the parameter that this decides, and its value at 0.

    The optimiser's wall at 0 gives a little, by about `counts.FLOOR`.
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
