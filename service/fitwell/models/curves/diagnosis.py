"""What to tell the user about a solution that is no fit, or that the data do not fully decide."""

import math
from functools import lru_cache, partial

import numpy as np

from fitwell.arrays import Array
from fitwell.data import Data, Rows
from fitwell.errors import DegenerateData, NotConverged, row_name
from fitwell.formula import Formula
from fitwell.models.curves.edges import decided_by_edge
from fitwell.models.curves.noise import check_counts_are_possible
from fitwell.models.curves.problem import FormulaProblem, listed, may_search
from fitwell.models.iterative import best_point, is_in_range
from fitwell.optimize.solution import Solution
from fitwell.optimize.state import Status, Stop
from fitwell.specs.curves import NonlinearSpec
from fitwell.specs.results import FitWarning

# Weighted values of y between these keep their squares, and their rounding errors', in float64.
_LEAST_Y, _MOST_Y = 1e-125, 1e140

# A relative change that moves an exponent off a whole number, and the curve hardly at all.
_NUDGE = 1e-12

# Columns of length 1 are dependent if they cancel to rounding. A parameter takes part in that with
# more than this component.
_DEPENDENT, _INVOLVED = 1e-14, 1e-3

# The quantities that a warning names.
_NAMED = 10

_FAILURES = {
    "max_iterations": "The fit was still moving after {iterations} iterations. The best fit may "
    "lie where a parameter is infinite: set `bounds`, simplify the formula, or give `initial` "
    "values nearer to the answer or a larger `max_iterations`.",
    "stalled": "After {iterations} iterations no step improves the fit, yet it is not at a "
    "minimum. Give `initial` values nearer to the answer, or `bounds` that keep the formula "
    "defined and finite.",
    "not_finite": "The formula is undefined, or overflows, at every start that was tried{where}. "
    "Leave out any row on which it takes the logarithm of 0, divides by 0, or takes a root or a "
    "power of a negative number. Or give `initial` values at which it is finite on all rows.",
}


def undetermined_warnings(
    problem: FormulaProblem, spec: NonlinearSpec, solution: Solution
) -> list[FitWarning]:
    """Warnings for the parameters that are undetermined or rest on a bound."""
    statuses, n = solution.statuses.tolist(), solution.rows

    def having(wanted: Status) -> list[str]:
        return [name for name, s in zip(problem.free_names, statuses, strict=True) if s == wanted]

    warnings: list[FitWarning] = []
    if unknown := having(Status.UNIDENTIFIABLE):
        if n < len(statuses):
            cause = f"parameters outnumber rows, {len(statuses)} to {n}. Add rows, or fix some"
        elif solution.stop == Stop.NEGLIGIBLE_GAIN:
            cause = (
                "the best curve is a limit, and the fit stopped on the way there, once its gain no "
                "longer mattered. The curve can be used. For values that mean something, simplify "
                "the formula or set `bounds`"
            )
        elif len(unknown) == 1:
            cause = "the fit does not depend on it here. Fix it, or remove it"
        else:
            cause = "other values of them give the same fit. Fix or remove some of them"
        message = f"The data do not determine {listed(unknown)}: {cause}."
        if not may_search(spec):
            message += " If the start may be to blame, set `search` to `auto`."
        warnings.append({"code": "not_identifiable", "message": message})
    if on_edge := [problem.names[j] for j in decided_by_edge(problem.core, solution)]:
        message = (
            "The fit ends on the edge of the formula's domain: any further, and a row would take "
            f"the root or power of a negative number. That decided {listed(on_edge)}, so there is "
            "no standard error. To let rows lie past the edge, write `max(..., 0)` around the base."
        )
        warnings.append({"code": "at_bound", "message": message})
    if held := [name for name in having(Status.AT_BOUND) if name not in on_edge]:
        message = (
            f"The fit ends on a bound of {listed(held)}, so the bound decided the value and there "
            "is no standard error. If that is not intended, widen `bounds`."
        )
        warnings.append({"code": "at_bound", "message": message})
    return warnings


@lru_cache(maxsize=32)
@np.errstate(all="ignore")
def redundant_parameters(problem: FormulaProblem) -> list[int]:
    """Those that no data could determine, as `a` and `b` in a·b·x, if none of them has a bound.

    Their columns of the Jacobian are dependent at a random point, and not only at the solution.
    """
    random, free = np.random.default_rng(0), np.array(problem.free)
    values = np.where(problem.lower == problem.upper, problem.lower, 0.0)
    values[free] = random.uniform(0.5, 1.5, len(free))
    x = random.uniform(0.5, 3.0, (8 * len(free), len(problem.formula.feature_names)))
    slopes = problem.formula.jacobian(values, x, problem.free)[1]
    norms = np.linalg.norm(slopes, axis=1)
    if not np.isfinite(norms).all() or not norms.any():
        return []
    left, singular, _ = np.linalg.svd(slopes[norms > 0] / norms[norms > 0, None], False)
    found = free[norms > 0][(abs(left[:, singular < _DEPENDENT]) > _INVOLVED).any(axis=1)]
    is_unbounded = np.isinf([problem.lower[found], problem.upper[found]]).all()
    return found.tolist() if is_unbounded else []


def profile_incomplete(names: list[str]) -> FitWarning:
    more = f", and of {len(names) - _NAMED:,} more," if len(names) > _NAMED else ""
    message = (
        f"The profiles of {listed(names[:_NAMED])}{more} ran out of time or stalled, so their "
        "limits are rough, or linear. Hold with `fixed` what the data hardly determine, or keep "
        "the formula defined with `bounds`."
    )
    return {"code": "profile_incomplete", "message": message}


def check_outcome(
    problem: FormulaProblem,
    spec: NonlinearSpec,
    rows: Rows,
    solution: Solution,
) -> list[FitWarning]:
    """Refuse a solution that is no fit, or warn of one that was cut short on request."""
    finite = solution.stop != Stop.NOT_FINITE
    if spec.noise == "poisson":
        check_counts_are_possible(problem, rows, solution.values)
    elif solution.nonpositive and finite:
        first = rows.reduce(partial(_first_nonpositive, problem.formula, solution.values), min)
        if first < math.inf:
            raise DegenerateData(
                f"`weighting` needs a positive curve, but the fitted curve is zero or negative at "
                f"{row_name(int(first))}. Leave that row out or give it `sample_weight` 0, keep "
                "the curve positive with `bounds`, or use `sigma` instead of `weighting`.",
                f"/y/{first}",
                row=int(first),
            )
    largest = rows.reduce(_largest_weighted, max)
    overflows = finite and not is_in_range(solution)
    if overflows or largest > _MOST_Y or 0.0 < largest < _LEAST_Y:
        raise DegenerateData(
            "`y` or its weights are so large or so small that the sum of squares leaves float64. "
            "Change their units, so that they lie between 1e-100 and 1e100.",
            "/y",
        )
    if solution.converged:
        return []
    row = None
    if not finite:
        first = rows.reduce(partial(_first_undefined, problem.formula, [solution.values]), min)
        row = int(first) if first < math.inf else None
    where = "" if row is None else f", as on {row_name(row)}"
    message = _FAILURES[solution.stop_reason].format(iterations=solution.iterations, where=where)
    if finite and spec.max_iterations is not None:
        return [{"code": "not_converged", "message": f"{listed(problem.names)}: {message}"}]
    best = best_point(problem.names, solution)
    raise NotConverged(message, "/initial", row=row, best=best)


@np.errstate(all="ignore")
def check_powers(problem: FormulaProblem, rows: Rows, solution: Solution) -> None:
    """Refuse a fit that is stuck on a whole exponent, the only kind that a negative base has."""
    if solution.stop == Stop.NOT_FINITE or not problem.formula.has_powers:
        return
    values = solution.values
    nudge = _NUDGE * np.where(values, values, 1.0) * np.arange(1, len(values) + 1)
    nudge[problem.lower == problem.upper] = 0.0
    sides = [values - nudge, values + nudge]
    if (row := rows.reduce(partial(_first_undefined, problem.formula, sides), min)) < math.inf:
        raise DegenerateData(
            f"On {row_name(int(row))} the formula raises a negative number to a fitted power, "
            "which is defined only for whole numbers. Leave out such rows, put the base in "
            "`abs(...)`, or hold the exponent with `fixed`.",
            f"/x/{row}",
            row=int(row),
        )


def _first_undefined(formula: Formula, points: list[Array], data: Data) -> float:
    """The first row on which the formula is finite for none of these parameter values."""
    finite = np.any([np.isfinite(formula.evaluate(values, data.x)) for values in points], axis=0)
    return math.inf if finite.all() else data.origin(int(finite.argmin()))


def _first_nonpositive(formula: Formula, values: Array, data: Data) -> float:
    found = np.flatnonzero(formula.evaluate(values, data.x) <= 0.0)
    return data.origin(int(found[0])) if len(found) else math.inf


@np.errstate(all="ignore")
def _largest_weighted(data: Data) -> float:
    sizes = np.abs(data.y)
    if data.weights is None or not sizes.any():
        return float(sizes.max())
    return max(float((sizes * np.sqrt(data.weights)).max()), 5e-324)
