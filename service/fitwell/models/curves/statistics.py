"""The last stage of a formula's fit: how good it is, and what the user must know of it.

A kernel computes the statistics of every series and flags those that need a word.
"""

import math
from enum import IntFlag
from typing import Any

import numba
import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Chunk, Data, Rows
from fitwell.errors import DegenerateData, NotConverged
from fitwell.formula.evaluator import fill
from fitwell.inference.statistics import (
    POOR_FIT,
    STATISTICS_OUT,
    Statistics,
    check_lack_of_fit,
    chi2_too_large,
    estimate_noise,
    may_repeat,
    measure_fit,
    score_gaussian_fit,
    score_likelihood,
    within_groups,
)
from fitwell.models.curves.diagnosis import (
    check_outcome,
    check_powers,
    redundant_parameters,
    undetermined_warnings,
)
from fitwell.models.curves.noise import (
    COUNT_SUMS,
    count_sums,
    dispersion_p_value,
    overdispersed,
    shift_to_zero,
    touches_zero,
)
from fitwell.models.curves.problem import CurvePlan
from fitwell.models.curves.results import CurveFits
from fitwell.models.iterative import check_loss_scale, is_in_range, listed_outliers
from fitwell.numerics.distributions import f_tail
from fitwell.numerics.jit import (
    BOOL,
    CUBE,
    FLOAT,
    INT,
    INTS,
    INTS_OUT,
    MATRIX,
    VECTOR,
    jitable,
    kernel,
    subroutine,
)
from fitwell.numerics.vectors import matrix
from fitwell.optimize.problem import Loss, Noise
from fitwell.optimize.solution import SOLUTIONS, Solution
from fitwell.optimize.state import Stop
from fitwell.specs.results import FitWarning

# A curve has no effect unless it beats a constant at this level.
_SIGNIFICANCE = 0.05
# No 5% point of F is this high, so a larger F needs no p-value.
_CLEAR_F = 255.0

# Two minima are the same if their costs differ by less than this share, or if both are within this
# many rounding errors of an exact fit.
_SAME_COST, _ROUNDINGS = 1e-6, 100.0

# What a preset says of where on the x axis its curve lies.
_LANDMARKS = {
    "4pl": "ec50",
    "4pl-log": "log_ec50",
    "5pl": "ec50",
    "hill": "k",
    "michaelis-menten": "km",
    "logistic": "midpoint",
    "gompertz": "inflection",
    "error-function": "edge",
} | dict.fromkeys(("gaussian", "lorentzian", "pseudo-voigt", "voigt", "tailing-peak"), "center")

_NO_ROWS = np.empty((0, 0)), np.empty(0), np.empty(0), np.zeros(2, np.int64)
_OWN_NOISE = math.nan, math.nan
NO_COUNTS = np.empty((0, COUNT_SUMS))


class Flag(IntFlag):
    UNUSUAL = 1  # it may be no fit at all, or the data leave some of it open
    POOR_FIT = 2
    NO_EFFECT = 4
    BEYOND_DATA = 8
    SEARCHED = 16


_UNUSUAL, _POOR_FIT, _NO_EFFECT, _BEYOND_DATA, _SEARCHED = (flag.value for flag in Flag)


def statistics(
    plan: CurvePlan, chunk: Chunk, fits: CurveFits, noise: tuple[float, float] = _OWN_NOISE
) -> bool:
    """Returns whether any fit comes from a search.

    The series of a global fit are given the variance of the `noise`, and its degrees of freedom.
    Their scatter is then tested as a whole, and not here.
    """
    problem, spec, counts, columns = plan.problem, plan.spec, NO_COUNTS, _NO_ROWS
    if spec.noise == "poisson":
        counts = count_sums(problem.formula, chunk, fits.solutions)
    # Rows with errors in x are no replicates, and those of a data set are not grouped.
    if isinstance(chunk.rows, Data) and problem.ratio is None and noise is _OWN_NOISE:
        columns = chunk.columns()
    found, flags = measure(plan, fits, counts, len(problem.free), columns, noise)
    if found & ~_SEARCHED:
        for series in np.flatnonzero(flags & ~_SEARCHED).tolist():
            if series not in fits.errors:
                _explain(plan, chunk, fits, series, flags.item(series))
    if spec.loss != "squared" or "residuals" in spec.include:
        for series in fits.fitted():
            solution = fits.solutions.of(series)
            fits.extras[series] |= _by_row(plan, chunk.series(series), solution)
            if warnings := check_loss_scale(plan.problem.core.objective, solution):
                fits.warnings[series] += warnings
    return bool(found & _SEARCHED)


def measure(
    plan: CurvePlan,
    fits: CurveFits,
    counts: Array,
    size: int,
    columns: tuple[Array, Array, Array, Indices] = _NO_ROWS,
    noise: tuple[float, float] = _OWN_NOISE,
) -> tuple[int, Indices]:
    """Fill in the statistics of fits of `size` parameters. Returns all their flags, and each's."""
    problem, solutions, flags = plan.problem, fits.solutions, np.empty(fits.count, int)
    formula, objective = problem.formula, problem.core.objective
    is_tested = formula.graph.varies[formula.root]
    if noise is not _OWN_NOISE:  # an own amplitude near 0 leaves the other own parameters to noise
        is_tested = 0 < problem.nonlinear < len(problem.free)
    found = _statistics(
        formula.tape,
        *columns,
        counts,
        (objective.loss, objective.noise, size, _landmark(fits)),
        noise,
        fits.weighted_by == "sigma",
        is_tested,
        solutions.numbers,
        solutions.values,
        solutions.x_range,
        fits.estimates,
        fits.searched,
        fits.statistics,
        flags,
    )
    return found, flags


def _landmark(fits: CurveFits) -> int:
    """Its index among the estimates, or −1. One that is not fitted here is no finding."""
    name = _LANDMARKS.get(fits.spec.preset or "")
    if name is None or (name not in fits.problem.free_names and name not in fits.derived):
        return -1
    return (*fits.problem.names, *fits.derived).index(name)


def _explain(plan: CurvePlan, chunk: Chunk, fits: CurveFits, series: int, flags: int) -> None:
    """Put the warnings of a flagged series before any that it has, or refuse it."""
    warnings: list[FitWarning] = []
    if flags & _UNUSUAL:
        try:
            warnings += _diagnose(plan, chunk.series(series), fits, series)
        except (DegenerateData, NotConverged) as error:
            return fits.fail(series, error)
    if warnings := warnings + warnings_of(plan, fits, series, flags):
        fits.warnings[series][:0] = warnings


def warnings_of(plan: CurvePlan, fits: CurveFits, series: int, flags: int) -> list[FitWarning]:
    """The warnings that follow from a series' statistics alone."""
    warnings: list[FitWarning] = []
    if flags & _POOR_FIT:
        numbers = fits.statistics[series]
        warning = overdispersed if plan.spec.noise == "poisson" else chi2_too_large
        warnings.append(warning(float(numbers.deviance), int(numbers.dof)))
    if flags & _NO_EFFECT:
        message = (
            "The curve fits no better than a constant, so these data show no effect of `x`, and "
            "its parameters describe noise. Do not report them."
        )
        warnings.append({"code": "no_effect", "message": message})
    if flags & _BEYOND_DATA:
        message = (
            f"`{_LANDMARKS[plan.spec.preset or '']}` lies outside the range of `x`, so it is an "
            "extrapolation. Report it as beyond that range, or measure there."
        )
        warnings.append({"code": "beyond_data", "message": message})
    return warnings


def _diagnose(plan: CurvePlan, rows: Rows, fits: CurveFits, series: int) -> list[FitWarning]:
    """It refuses a solution that is no fit."""
    problem, spec, solution, warnings = plan.problem, plan.spec, fits.solutions.of(series), []
    if not solution.converged or solution.singular or solution.nullity:
        check_powers(problem, rows, solution)
    if not solution.converged or solution.nonpositive or not _is_ordinary(solution):
        warnings += check_outcome(problem, spec, rows, solution)
    if solution.rank < len(problem.free) or solution.singular:
        warnings += undetermined_warnings(problem, spec, solution)
    for j in redundant_parameters(problem) if solution.nullity else ():
        if math.isnan(solution.errors[j]):  # its profile is flat, wherever the search for it ended
            fits.estimates[series, j, 2:] = -math.inf, math.inf
    if solution.floored and (shift := shift_to_zero(problem, rows, solution.values)):
        fits.estimates[series, shift[0], :2] = shift[1], math.nan
        warnings.append(touches_zero(problem.names[shift[0]]))
    return warnings


def _by_row(plan: CurvePlan, rows: Rows, solution: Solution) -> dict[str, Any]:
    problem = plan.problem
    members: dict[str, Any] = {}
    if plan.spec.loss != "squared":
        members["outliers"] = listed_outliers(
            problem.core, solution, problem.model_rows(rows), plan.limits
        )
    if "residuals" in plan.spec.include and isinstance(rows, Data):
        fitted = problem.formula.evaluate(solution.values, rows.x)
        members["residuals"] = np.subtract(rows.y, fitted, out=fitted)
    return members


@np.errstate(all="ignore")
def note_abandoned_starts(plan: CurvePlan, numbers: Any, values: Array, fits: CurveFits) -> None:
    """Warn where the fit from `initial`, which these columns held, was a minimum of its own."""
    now, names = fits.solutions, plan.problem.names
    if not np.count_nonzero(numbers["rows"]):  # no start was complete
        return
    was_minimum = (numbers["stop"] < Stop.NEGLIGIBLE_GAIN.value) & ~numbers["singular"]
    was_minimum &= fits.searched & (numbers["nullity"] == 0)
    if plan.spec.loss == "squared" and plan.spec.weighting not in ("1/y", "1/y^2"):
        same = _SAME_COST * numbers["cost"] + (_ROUNDINGS * numbers["rounding"]) ** 2
        has_left = now.numbers["cost"] < numbers["cost"] - same
    else:  # the scale or the weights follow the fit, so that two costs do not compare
        has_left = (abs(now.values - values) > fits.estimates[:, : len(names), 1]).any(axis=1)
    message = (
        "`initial` led to a minimum of its own, but a better one lies elsewhere, and that is "
        "returned. `from_start` has the first. To keep it, set `bounds`, or `search: never`."
    )
    for series in np.flatnonzero(was_minimum & has_left).tolist():
        parameters = dict(zip(names, values[series].tolist(), strict=True))
        fits.extras[series]["from_start"] = {
            "parameters": parameters,
            "rss": numbers["rss"].item(series),
        }
        fits.warnings[series].append({"code": "start_abandoned", "message": message})


@jitable
def _is_ordinary(solution: Solution) -> bool:
    """Whether its sums of squares are far from both ends of float64."""
    return 1e-240 < solution.rss + solution.tss < 1e280 and is_in_range(solution)


@subroutine()
def has_no_effect(out: Statistics, gain: float, parameters: int) -> bool:
    """`gain` is by how much the curve lowers the RSS, or the deviance, below a constant's."""
    tested = max(parameters - 1, 1)
    f = gain / tested / out.variance
    return f < _CLEAR_F and f_tail(max(f, 0.0), tested, out.noise_dof) >= _SIGNIFICANCE


@subroutine(allocates=True)
def _pure_error(
    tape: Indices, values: Array, noise: int, x: Array, y: Array, weights: Array
) -> tuple[float, int]:
    """The scatter of replicates, under the weights that the fit ended with."""
    if noise == Noise.CONSTANT:
        return within_groups(x, y, weights)
    curve = matrix(1, len(y))
    fill(tape, values, x, 0, len(y), curve)
    own = curve[0]
    for i in range(len(y)):
        variance = own[i] * own[i] if noise == Noise.RELATIVE else abs(own[i])
        own[i] = (weights[i] if len(weights) else 1.0) / variance
    return within_groups(x, y, own)


@kernel(
    *(INTS, MATRIX, VECTOR, VECTOR, INTS, MATRIX, numba.types.UniTuple(INT, 4)),
    *(numba.types.UniTuple(FLOAT, 2), BOOL, BOOL),
    *(SOLUTIONS[0], MATRIX, CUBE, CUBE, BOOL[::1], STATISTICS_OUT, INTS_OUT),
)
def _statistics(
    tape: Indices,
    x: Array,
    y: Array,
    weights: Array,
    edges: Indices,
    counts: Array,
    settings: tuple[int, int, int, int],
    pooled: tuple[float, float],
    has_sigma: bool,
    is_tested: bool,
    solutions: Any,
    values: Array,
    x_range: Array,
    estimates: Array,
    searched: Any,
    records: Any,
    flags: Indices,
) -> int:
    """Fill in the `records` and the `flags`. Returns all the flags that any series has."""
    (loss, noise, size, landmark), found = settings, 0
    is_pooled = not math.isnan(pooled[1])
    for i in range(len(solutions)):
        fit, out = solutions[i], records[i]
        rows = slice(edges[i], edges[i + 1]) if len(y) else slice(0, 0)
        measure_fit(out, fit.rows, fit.rank, fit.rss, fit.tss, fit.weight)
        estimate_noise(out, fit.scatter, has_sigma or noise == Noise.POISSON)
        if is_pooled:
            out.variance, out.noise_dof = pooled
        gain, p_value = fit.tss - fit.rss, math.nan
        if noise == Noise.POISSON:
            score_likelihood(out, fit.cost)
            gain, p_value = counts[i, 0] - fit.cost, dispersion_p_value(out, counts[i])
        elif loss != Loss.SQUARED:  # outliers count in both sums of squares, but not in the curve
            gain = fit.fitted_tss
        else:
            score_gaussian_fit(out, fit.log_weight)
            p_value = out.chi2_p_value
            if may_repeat(x[rows]):
                check_lack_of_fit(
                    out, *_pure_error(tape, values[i], noise, x[rows], y[rows], weights[rows])
                )

        converged, flag = fit.stop < Stop.MAX_ITERATIONS, _SEARCHED * searched[i]
        is_open = fit.rank < size or fit.singular or fit.floored
        if not converged or is_open or fit.nonpositive or not _is_ordinary(fit):
            flag |= _UNUSUAL
        if p_value < POOR_FIT and not is_pooled:
            flag |= _POOR_FIT
        if converged and is_tested and (fit.tss == 0.0 or has_no_effect(out, gain, size)):
            flag |= _NO_EFFECT
        if converged and landmark >= 0:
            place = estimates[i, landmark, 0]
            flag |= _BEYOND_DATA * (place < x_range[i, 0, 0] or place > x_range[i, 1, 0])
        flags[i], found = flag, found | flag
    return found
