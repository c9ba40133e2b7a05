"""Ridge, lasso and elastic-net fits. Cross-validation chooses any penalty that was left out."""

import math
from functools import partial
from typing import Any

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Data, Rows
from fitwell.errors import InvalidRequest
from fitwell.limits import Limits
from fitwell.models.linear.conditioning import Extremes, extremes
from fitwell.models.linear.design import Design, design_for, listed
from fitwell.models.linear.factor import Factor, factor_rows, row_gram
from fitwell.models.linear.footprint import footprint
from fitwell.models.linear.ols.dependence import null_function, rank_warning, undetermined
from fitwell.models.linear.ols.solve import least_squares, refine_least_rss
from fitwell.models.linear.passes import gather
from fitwell.models.linear.report import linear_result
from fitwell.models.linear.selection import grids
from fitwell.models.linear.selection.choice import Choice, Chooser, Line
from fitwell.models.linear.selection.results import add_penalties
from fitwell.models.linear.selection.small import fit_small
from fitwell.models.linear.selection.validation import fit_validator
from fitwell.models.linear.small import fit_in_groups
from fitwell.models.linear.solvers.descent import Watch, is_large
from fitwell.models.linear.solvers.problem import Problem, build_problem
from fitwell.models.linear.solvers.solve import Solution, solve, solve_kinked
from fitwell.runtime.deadline import checkpoint
from fitwell.runtime.memory import reserve
from fitwell.specs.penalised import PenalisedSpec
from fitwell.specs.results import FitWarning, TraceStep

# Past this rank, an exact condition number would take longer than a lasso.
_MOST_EXACT_RANK = 2_000

_UNFINISHED: FitWarning = {
    "code": "not_converged",
    "message": "Rounding kept the weights from settling; `duality_gap` bounds how far they are "
    "from the optimum. Raise the penalty, or remove terms that are nearly dependent.",
}


@np.errstate(all="ignore")
def fit_penalised(spec: PenalisedSpec, rows: Rows, limits: Limits) -> Any:
    """A `RidgeFit` or a `SparseFit`."""
    design = design_for(spec, rows, limits)
    if isinstance(rows, Data) and (result := next(fit_small(spec, design, [rows]))):
        return result
    design.require_named(spec)
    if rows.n <= design.count and not isinstance(rows, Data):
        # The factor of a wide design is as large as its rows, so a data set is read just once.
        reserve(footprint(spec, rows, limits).working_bytes + 8 * rows.n * len(rows.feature_names))
        rows = gather(rows)
    problem = problem_of_rows(spec, rows, design)
    if not spec.chooses or (rows.n == 1 and spec.fit_intercept):
        return penalised_result(spec, rows, problem, *spec.penalties, limits)
    choice = _choose(spec, rows, ready_for_paths(rows, problem), limits)
    result = penalised_result(spec, rows, problem, *choice.penalties, limits)
    unit, (mse, std_error, _) = problem.factor.basis.y_unit, choice.scores
    result["validation_mse"] = mse.item(choice.best) / unit / unit
    result["validation_std_error"] = std_error.item(choice.best) / unit / unit
    result["warnings"] += choice.warnings
    if result["kind"] == "elastic-net" and choice.line.l1_ratio < 1.0:
        result["l1_ratio"] = choice.line.l1_ratio
    return result


fit_many = partial(fit_in_groups, fit_small, fit_penalised)


def problem_of_rows(spec: PenalisedSpec, rows: Rows, design: Design) -> Problem:
    return build_problem(factor_rows(rows, design), spec, spec.standardize, spec.penalty_factors)


def ready_for_paths(rows: Rows, problem: Problem) -> Problem:
    """Grids and held-out errors want the rank and the least RSS, unless those are costly."""
    problem = problem if is_large(problem.factor) else problem.ranked()
    refine_least_rss(rows, problem.factor)
    return problem


def _choose(spec: PenalisedSpec, rows: Rows, problem: Problem, limits: Limits) -> Choice:
    ridge = spec.kind == "ridge" or spec.l1_ratio == 0.0
    numbers, over = grids.PENALTIES * problem.factor.count, "tau" if ridge else "mu"
    validator = fit_validator(spec, rows, limits, numbers, over)
    if spec.seed and (validator.folds is None or spec.fold_ids is not None):
        raise InvalidRequest(
            "`seed` shuffles rows into `folds`. Leave-one-out and `fold_ids` take none.", "/seed"
        )
    chooser = Chooser(problem, validator, validator.scorer(problem))
    if ridge:
        return chooser.on_grid(Line("tau"))
    if spec.kind == "elastic-net" and spec.tau is None and spec.l1_ratio is None:
        return chooser.mix(spec.mu)
    return chooser.on_grid(Line("mu", tau=spec.tau or 0.0, l1_ratio=spec.l1_ratio or 1.0))


def penalised_result(
    spec: PenalisedSpec, rows: Rows, problem: Problem, tau: float, mu: float, limits: Limits
) -> Any:
    """The response of the fit at these penalties."""
    trace = [problem.penalty.at_rest()] if "trace" in spec.include else None
    watch = None if trace is None else partial(_record, trace, limits)
    if unpenalised := problem.ridge(tau) == 0.0 == problem.threshold(mu) or problem.is_free:
        side = min(rows.n, problem.factor.count)
        limits.require("max_rank", side, "rows and at least as many terms, and no penalty", "/x")
        problem = problem.ranked()
        solution = _least_squares(rows, problem, watch)
    else:
        refine_least_rss(rows, problem.factor)
        solution = solve(problem, tau, mu, watch)
    factor = problem.factor
    result = linear_result(spec.kind, rows, factor, solution.fits, solution.solver, spec.include)
    if unpenalised and factor.rank < factor.count:
        result["model"]["curve"]["null"] = null = null_function(factor)
        dependent = undetermined(factor, null)
        result["warnings"].insert(0, rank_warning(factor, dependent))
    elif spec.penalty_factors:
        result["warnings"][:0] = _dependent_free_terms(problem)
    if solution.originals is not None:
        result["warnings"][:0] = _copies(result["terms"], solution.originals)
    if not solution.converged:
        result["warnings"].append(_UNFINISHED.copy())
    gap = _gap_in_data_units(problem, solution.gap)
    add_penalties(result, spec, tau, mu, solution.iterations, solution.converged, gap)
    if trace is not None:
        result["trace"] = _trace(factor, trace, solution)
    checkpoint()
    result["condition_numbers"] = extremes_of(problem, tau > 0.0).numbers(problem.ridge(tau))
    return result


def extremes_of(problem: Problem, ridged: bool) -> Extremes:
    """Those of the terms as they are scaled, before any penalty factor."""
    factor, scales = problem.factor, problem.scales
    if not ridged:
        return extremes(factor, scales, None)
    if _MOST_EXACT_RANK < factor.rank < factor.count:
        return Extremes(math.nan, _estimated_norm(factor.term_columns[:-1], scales), 0.0)
    if problem.penalty.l1 is scales:
        return extremes(factor, scales, lambda: problem.smooth.row_gram)
    return extremes(factor, scales, partial(row_gram, factor.term_columns, scales))


def _estimated_norm(columns: Array, scales: Array) -> float:
    """By Lanczos's method on the columns themselves, to about three digits."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    def product(vector: Array) -> Array:
        checkpoint()
        return (columns @ vector / scales / scales) @ columns

    rank = columns.shape[1]
    gram = LinearOperator((rank, rank), product, dtype=np.float64)
    start = np.sin(np.arange(1.0, rank + 1) ** 2)
    return math.sqrt(eigsh(gram, 1, v0=start, ncv=12, tol=1e-2, return_eigenvectors=False).item())


def _least_squares(rows: Rows, problem: Problem, watch: Watch) -> Solution:
    fits = least_squares(rows, problem.factor)
    if problem.bounded and not problem.admits(fits.weights[0, 1:]):
        return solve_kinked(problem, 0.0, 0.0, watch)
    return Solution(fits, problem.factor.route)


def _dependent_free_terms(problem: Problem) -> list[FitWarning]:
    factor, free = problem.factor, np.flatnonzero(problem.penalty.l1 == 0.0)
    columns = factor.term_columns[free] / np.maximum(factor.term_norms[free], 1e-300)[:, None]
    if not len(free) or (factor.rank and np.linalg.matrix_rank(columns, rtol=1e-12) == len(free)):
        return []
    message = (
        f"Among the terms without a penalty, {listed(factor.basis.design.names, free)}, some are "
        "constant or combinations of others, so other weights fit equally well. Remove one, or "
        "give it a penalty factor above 0."
    )
    return [{"code": "rank_deficient", "message": message}]


def _copies(names: list[str], originals: Indices) -> list[FitWarning]:
    copies = np.flatnonzero(originals != np.arange(len(originals)))
    if not len(copies):
        return []
    message = (
        f"{listed(names, copies)} cannot be told from "
        f"{listed(names, np.unique(originals[copies]))}, and the first of such terms takes all "
        "their weight. Remove the copies, or fit the elastic net, which shares it."
    )
    return [{"code": "rank_deficient", "message": message}]


def _gap_in_data_units(problem: Problem, gap: float) -> float:
    factor = problem.factor
    y_unit = factor.basis.y_unit
    if problem.standardize:
        y_unit = factor.y_norm / math.sqrt(factor.weight) or 1.0
    root = math.sqrt(gap) / factor.basis.root_unit / y_unit
    return root * root


def _record(trace: list[Array], limits: Limits, slopes: Array) -> None:
    numbers = (len(trace) + 1) * len(slopes)
    # A number with its name takes the memory of several bare ones.
    limits.require("max_response_numbers", 10 * numbers, "numbers' worth of trace", "/include")
    trace.append(slopes.copy())


def _trace(factor: Factor, trace: list[Array], last: Solution) -> list[TraceStep]:
    slopes = np.array(trace[:-1] or trace)
    fits = factor.complete(slopes, slopes @ factor.term_columns[:-1])
    weights = factor.in_data_units(np.vstack([fits.weights, last.fits.weights]))
    errors = factor.mean_squares(np.append(fits.rss, last.fits.rss)).tolist()
    keys = ["intercept", *factor.basis.design.names]
    return [
        {"iteration": step, "mse": errors[step], "parameters": dict(zip(keys, row, strict=True))}
        for step, row in enumerate(weights.tolist())
    ]
