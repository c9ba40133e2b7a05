"""Ridge, lasso and elastic-net fits. Cross-validation chooses any penalty that was left out."""

import math
from functools import partial
from typing import Any

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Chunk, Data, Rows
from fitwell.errors import InvalidRequest
from fitwell.limits import Limits
from fitwell.models.linear.conditioning import (
    leading_norms,
    measure_norms,
    singular_norms,
    top_eigenvalue,
)
from fitwell.models.linear.design import Design, design_for, listed
from fitwell.models.linear.factor import Estimates, Factor, Factors
from fitwell.models.linear.factoring import row_gram
from fitwell.models.linear.least_squares import least_squares, refine_close_fits
from fitwell.models.linear.passes import Series, gather
from fitwell.models.linear.selection.choice import PENALTIES, Choice, Chooser, Line, fit_validator
from fitwell.models.linear.solvers.continuation import Watch, is_large
from fitwell.models.linear.solvers.problem import (
    PenalisedProblem,
    TermSettings,
    pose,
    term_settings,
)
from fitwell.models.linear.solvers.solve import ProblemAt, keep_in_bounds, solve_each
from fitwell.models.linear.stages import (
    Group,
    LinearFits,
    footprint,
    report,
    report_dependence,
    run_stages,
)
from fitwell.runtime.budget import checkpoint, reserve
from fitwell.specs.penalised import PenalisedSpec
from fitwell.specs.results import FitWarning, TraceStep

# Past this rank, an exact condition number would take longer than a lasso.
_MOST_EXACT_RANK = 2_000

_UNFINISHED: FitWarning = {
    "code": "not_converged",
    "message": "Rounding kept the weights from settling; `duality_gap` bounds how far they are "
    "from the optimum. Raise the penalty, or remove terms that are nearly dependent.",
}


class PenalisedFits(LinearFits):
    def __init__(self, chunk: Chunk, spec: PenalisedSpec, design: Design) -> None:
        super().__init__(chunk, spec.kind, design)
        self.l1_ratio = spec.l1_ratio

    def measures(self, series: int | None, answer: dict[str, Any]) -> dict[str, Any]:
        tau, mu = answer["tau"], answer["mu"]
        if self.kind == "ridge":
            return {"tau": tau}
        members = {"tau": tau, "mu": mu, "converged": answer["converged"]}
        members |= {"iterations": answer["iterations"], "duality_gap": answer["duality_gap"]}
        if self.kind == "elastic-net" and series is not None:
            members["l1_ratio"] = self.l1_ratio or mu / (mu + 2.0 * tau or math.nan)
        return members


class PenalisedPlan:
    def __init__(
        self, spec: PenalisedSpec, rows: Rows, limits: Limits, settings: TermSettings | None = None
    ) -> None:
        """A sweep gives the `settings`, since it may name terms that this degree lacks."""
        self.spec, self.design, self.limits = spec, design_for(spec, rows, limits), limits
        if settings is None and (spec.bounds or spec.penalty_factors):
            self.design.require_named(spec)
        self.options = settings or term_settings(
            self.design, spec, spec.standardize, spec.penalty_factors
        )

    @np.errstate(all="ignore")
    def fit(self, chunk: Chunk) -> PenalisedFits:
        fits, rows = PenalisedFits(chunk, self.spec, self.design), chunk.rows
        if not isinstance(rows, Data) and rows.n <= self.design.count:
            # The factor of a wide design is as large as its rows, so a data set is read just once.
            reserve(
                footprint(self.spec, rows, self.limits).working_bytes
                + 8 * rows.n * len(rows.feature_names)
            )
            chunk = Chunk.of(gather(rows))
        run_stages(chunk, np.arange(fits.count), fits, self._finish)
        return fits

    def fit_problem(
        self, chunk: Chunk, problem: PenalisedProblem, tau: float, mu: float
    ) -> PenalisedFits:
        """The fit of one series whose problem is posed already."""
        fits = PenalisedFits(chunk, self.spec, self.design)
        self._fit_alone(0, chunk, problem, tau, mu, fits)
        return fits

    def _finish(self, group: Group, fits: PenalisedFits) -> None:
        """Solve the series together, unless each has a penalty to choose or a trace to record."""
        spec, factors = self.spec, group.factors
        pose(factors, self.options)
        problem_at = partial(PenalisedProblem.at, factors, self.options)
        if factors.alone is None and not (spec.chooses or "trace" in spec.include):
            self._fit_at(group, problem_at, *spec.penalties, fits)
            return
        for index, position in enumerate(group.positions.tolist()):
            own = position, group.chunk.cut(index, index + 1), problem_at(index)
            fits.attempt(position, partial(self._choose_and_fit, *own, fits))

    def _choose_and_fit(
        self, position: int, chunk: Chunk, problem: PenalisedProblem, fits: PenalisedFits
    ) -> None:
        spec, rows = self.spec, chunk.rows
        if not spec.chooses or (rows.n == 1 and spec.fit_intercept):
            self._fit_alone(position, chunk, problem, *spec.penalties, fits)
            return
        choice = _choose(spec, rows, ready_for_paths(rows, problem), self.limits)
        self._fit_alone(position, chunk, problem, *choice.penalties, fits)
        unit = problem.factor.basis.y_unit
        mse, std_error, _ = choice.scores
        extras = fits.extras[position]
        extras["validation_mse"] = mse.item(choice.best) / unit / unit
        extras["validation_std_error"] = std_error.item(choice.best) / unit / unit
        fits.warnings[position] += choice.warnings
        if spec.kind == "elastic-net" and choice.line.l1_ratio < 1.0:
            extras["l1_ratio"] = choice.line.l1_ratio

    def _fit_alone(
        self,
        position: int,
        chunk: Chunk,
        problem: PenalisedProblem,
        tau: float,
        mu: float,
        fits: PenalisedFits,
    ) -> None:
        """The fit of one series. Only such a fit can have dependent terms, or a trace."""
        factor, warnings = problem.factor, fits.warnings[position]
        if unpenalised := tau == mu == 0.0 or self.options.is_free:
            what = "rows and at least as many terms, and no penalty"
            self.limits.require("max_rank", min(factor.n, factor.count), what, "/x")
            problem = problem.ranked()
        trace = [problem.penalty.at_rest()] if "trace" in self.spec.include else None
        watch = None if trace is None else partial(_record, trace, self.limits)
        group, factor = Group.alone(position, chunk, problem.posed()), problem.factor
        self._fit_at(group, lambda _: problem, tau, mu, fits, watch)
        if unpenalised and factor.rank < factor.count:
            report_dependence(position, factor, fits)
        elif self.options.has_factors:
            warnings[:0] = _dependent_free_terms(problem)
        if trace is not None:
            fits.extras[position]["trace"] = _trace(factor, trace, group.factors.estimates(0))

    def _fit_at(
        self,
        group: Group,
        problem_at: ProblemAt,
        tau: float,
        mu: float,
        fits: PenalisedFits,
        watch: Watch = None,
    ) -> None:
        """The stages from the solution on."""
        positions, _, series, factors = group
        if tau == mu == 0.0 or self.options.is_free:
            least_squares(series, factors)
            continued = keep_in_bounds(factors, problem_at, tau, mu, watch)
        else:
            refine_close_fits(series, factors)
            continued = solve_each(factors, problem_at, tau, mu, watch)
        report(group, 0, self.spec.include, fits)
        for index, solution in continued.items():
            position = positions.item(index)
            fits.extras[position]["solver"] = solution.solver
            if solution.originals is not None:
                fits.warnings[position][:0] = _copies(self.design.names, solution.originals)
            if not solution.converged:
                fits.warnings[position].append(_UNFINISHED.copy())
        checkpoint()
        if factors.alone is None:
            measure_norms(factors, True)
        else:
            factors.records["norms"] = norms_of(problem_at(0), tau > 0.0, factors)
        fits.store(group)


def ready_for_paths(rows: Rows, problem: PenalisedProblem) -> PenalisedProblem:
    """Find the rank, unless it is costly, and the least RSS. Grids and held-out errors use both."""
    problem = problem if is_large(problem.factor) else problem.ranked()
    refine_close_fits(Series.of(problem.factor.basis.design, rows), Factors.of(problem.factor))
    return problem


def _choose(spec: PenalisedSpec, rows: Rows, problem: PenalisedProblem, limits: Limits) -> Choice:
    ridge = spec.kind == "ridge" or spec.l1_ratio == 0.0
    numbers, over = PENALTIES * problem.factor.count, "tau" if ridge else "mu"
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


def norms_of(problem: PenalisedProblem, ridged: bool, posed: Factors) -> list[float]:
    """The four norms of one series' terms as they are scaled, before any penalty factor."""
    factor, scales = problem.factor, problem.scales
    if len(factor.pivots) == factor.count:
        return leading_norms(posed, np.array([factor.count]))[0]
    if not ridged:
        return singular_norms()
    if _MOST_EXACT_RANK < factor.rank < factor.count:
        return singular_norms(_estimated_norm(factor.term_columns[:-1], scales))
    gram = (
        row_gram(factor.term_columns, scales)
        if problem.options.has_factors
        else problem.smooth.row_gram
    )
    return singular_norms(math.sqrt(top_eigenvalue(gram, factor.rank)))


def _estimated_norm(columns: Array, scales: Array) -> float:
    """The 2-norm of the scaled columns to about three digits, without forming their Gram matrix."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    def product(vector: Array) -> Array:
        checkpoint()
        return (columns @ vector / scales / scales) @ columns

    rank = columns.shape[1]
    gram = LinearOperator((rank, rank), product, dtype=np.float64)
    start = np.sin(np.arange(1.0, rank + 1) ** 2)
    return math.sqrt(eigsh(gram, 1, v0=start, ncv=12, tol=1e-2, return_eigenvectors=False).item())


def _dependent_free_terms(problem: PenalisedProblem) -> list[FitWarning]:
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


def _record(trace: list[Array], limits: Limits, slopes: Array) -> None:
    numbers = (len(trace) + 1) * len(slopes)
    # A number with its name takes the memory of several bare ones.
    limits.require("max_response_numbers", 10 * numbers, "numbers' worth of trace", "/include")
    trace.append(slopes.copy())


def _trace(factor: Factor, trace: list[Array], last: Estimates) -> list[TraceStep]:
    slopes = np.array(trace[:-1] or trace)
    fits = factor.complete(slopes, slopes @ factor.term_columns[:-1])
    weights = factor.in_data_units(np.vstack([fits.weights, last.weights]))
    errors = factor.mean_squares(np.append(fits.rss, last.rss)).tolist()
    keys = ["intercept", *factor.basis.design.names]
    return [
        {"iteration": step, "mse": errors[step], "parameters": dict(zip(keys, row, strict=True))}
        for step, row in enumerate(weights.tolist())
    ]
