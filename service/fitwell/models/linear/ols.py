"""Ordinary least squares: the stages from the factors on, and the inference that they write."""

import math
from operator import add
from typing import Any

import numba
import numpy as np

from fitwell.arrays import Array, Indices, or_empty
from fitwell.data import Chunk, Data, Rows
from fitwell.errors import InvalidRequest
from fitwell.inference.document import ALWAYS_COVARIANCE
from fitwell.inference.goodness import FTest
from fitwell.inference.replicates import may_repeat, within_groups
from fitwell.inference.statistics import (
    POOR_FIT,
    STATISTICS_OUT,
    check_lack_of_fit,
    chi2_too_large,
    estimate_noise,
    goodness_of,
    score_gaussian_fit,
)
from fitwell.limits import Limits
from fitwell.models.linear.conditioning import condition_numbers, extreme_norms, singular_norms
from fitwell.models.linear.design import design_for, listed
from fitwell.models.linear.factor import (
    EXPONENT,
    FIGURES_OUT,
    NORM,
    Estimates,
    Factor,
    Factors,
    exponent_of,
    rescale,
)
from fitwell.models.linear.factoring import factor_rows, ranked
from fitwell.models.linear.influence import BY_ROW, Projection, diagnostics, residuals_of, sandwich
from fitwell.models.linear.least_squares import least_squares
from fitwell.models.linear.passes import Mask, multiply_each, over_rows
from fitwell.models.linear.robust import robust_fit
from fitwell.models.linear.solvers.problem import TermSettings, pose, term_settings
from fitwell.models.linear.solvers.solve import solve_kinked
from fitwell.models.linear.stages import Group, LinearFits, report, report_dependence, run_stages
from fitwell.models.linear.uncertainty import (
    UNSEEN,
    Solved,
    Span,
    column_norms,
    free_span,
    tested_effects,
    whitened,
    without_error,
)
from fitwell.numerics.distributions import f_tail, t_quantile, t_tails
from fitwell.numerics.jit import BOOL, FLOAT, INTS, MATRICES, MATRICES_OUT, MATRIX, VECTOR, kernel
from fitwell.optimize.records import dtype_of
from fitwell.runtime.deadline import checkpoint
from fitwell.specs.linear import OlsSpec
from fitwell.specs.results import FitWarning

# The rows of the coefficient table, which has a column for the intercept and for each weight.
_ERROR, _T, _P, _LOWER, _UPPER = range(5)
_BY_ROW = frozenset(BY_ROW)
# What the kernels get in place of a sandwich's degrees of freedom, and of rows that they ignore.
_CLASSICAL = np.empty(0)
_NO_ROWS = np.empty((0, 0)), np.empty(0), np.empty(0), np.empty(0, np.int64)


class Inference:
    """What least squares adds to `Statistics`. A kernel fills a record for each series."""

    rank: int  # of the design, with the weights that rest on a bound
    adjusted_r2: float
    f_statistic: float
    f_p_value: float
    t_dof: float  # the degrees of freedom of the tests, which are infinite under known noise
    deviation: float  # of a reading of weight 1
    spread_deviation: float  # of the fit along each function of its spread


INFERENCE = dtype_of(Inference)
INFERENCE_OUT = numba.typeof(np.empty(0, INFERENCE))


class OlsFits(LinearFits):
    def measures(self, series: int | None, statistics: dict[str, Any]) -> dict[str, Any]:
        table = self.columns["table"]
        table = np.moveaxis(table, 0, -1) if series is None else table[series]
        errors, _, p_values, lower, upper = table if series is None else table.tolist()
        intervals = [{"lower": a, "upper": b} for a, b in zip(lower, upper, strict=True)]
        members = {
            "intercept_std_error": errors[0],
            "intercept_p_value": p_values[0],
            "intercept_confidence_interval": intervals[0],
            "std_errors": table[_ERROR, 1:],
            "t_values": table[_T, 1:],
            "p_values": table[_P, 1:],
            "confidence_intervals": intervals[1:],
        }
        if series is not None:
            return members | goodness_of(statistics, self.weighted_by)
        chi2 = {"chi2": statistics["rss"]} if self.weighted_by == "sigma" else {}
        return members | chi2 | {"aicc": statistics["aicc"]}

    def details(self, series: int) -> dict[str, Any]:
        columns = self.columns
        rank, adjusted_r2, f, p_value, dof, deviation, spread_deviation = columns["inference"].item(
            series
        )
        spread = columns["spread"][series] if "spread" in columns else None
        noise = math.nan if spread is None else spread_deviation, deviation
        members = {
            "solver": "normal-equation",
            "rank": rank,
            "adjusted_r2": adjusted_r2,
            "f_statistic": f,
            "f_p_value": p_value,
            "condition_numbers": condition_numbers(columns["norms"][series, 0].tolist(), 0.0),
            "model": self.model(series, spread, *noise, None if dof == math.inf else int(dof)),
        }
        if "covariance" in columns:
            names = ["intercept"] * self.design.intercept + self.design.names
            members["covariance"] = {"names": names, "matrix": columns["covariance"][series]}
        if "vif" in columns:
            members["vif"] = columns["vif"][series]
        return members


class OlsPlan:
    def __init__(
        self, spec: OlsSpec, rows: Rows, limits: Limits, settings: TermSettings | None = None
    ) -> None:
        """A sweep gives the `settings`, since its bounds may name terms that this degree lacks."""
        self.spec, self.design, self.limits = spec, design_for(spec, rows, limits), limits
        self.bounds = None
        if spec.bounds or spec.nonnegative:
            if settings is None:
                self.design.require_named(spec)
            self.bounds = settings or term_settings(self.design, spec)
        if (
            isinstance(rows, Data)
            and rows.clusters is not None
            and spec.covariance_type != "cluster"
        ):
            raise InvalidRequest(
                '`cluster` would go unused. Set `covariance_type` to "cluster", or leave it out.',
                "/covariance_type",
            )

    @np.errstate(all="ignore")
    def fit(self, chunk: Chunk) -> OlsFits:
        fits = OlsFits(chunk, "ols", self.design)
        run_stages(chunk, np.arange(fits.count), fits, self._finish)
        return fits

    def fit_factor(self, chunk: Chunk, factor: Factor) -> OlsFits:
        """The fit of one series whose factor is known already."""
        fits = OlsFits(chunk, "ols", self.design)
        self._finish(Group.alone(0, chunk, factor), fits)
        return fits

    def _finish(self, group: Group, fits: OlsFits) -> None:
        """Solve the series together. One that breaks a bound or has a robust loss goes on alone."""
        if (factor := group.factors.alone) is not None and not len(factor.functions):
            group = group._replace(factors=Factors.of(ranked(factor)))
        free, robust = least_squares(group.series, group.factors), self.spec.loss != "squared"
        if self.bounds is None and not robust:
            self._infer(group, _unconstrained(group.factors, free), fits)
            return
        flagged = np.full(len(group.positions), robust)
        if self.bounds is not None:
            flagged |= ~pose(group.factors, self.bounds).admit(free.weights)

        def go_on(index: int) -> None:
            own = group.take(np.array([index]))
            self._infer(own, self.solve_alone(own, free.take(slice(index, index + 1))), fits)

        fits.each_alone(group.positions, np.flatnonzero(flagged), go_on)
        if len(others := np.flatnonzero(~flagged)):
            group = group.take(others)
            self._infer(group, _unconstrained(group.factors, free.take(others)), fits)

    def solve_alone(self, group: Group, free: Estimates) -> Solved:
        """From the `free` least squares of one series to the fit within its bounds and its loss."""
        factor, solved = group.factors.at(0), _unconstrained(group.factors, free)
        problem = None if self.bounds is None else pose(group.factors, self.bounds).at(0)
        if problem is not None and not problem.admits(free.weights[0, 1:]):
            solution = solve_kinked(problem, 0.0, 0.0)
            estimates, slopes = solution.fits, solution.fits.weights[0, 1:]
            held = (slopes == problem.penalty.lower) | (slopes == problem.penalty.upper)
            span = free_span(factor, estimates, held)
            parameters, members = (
                span.effects.size + self.design.intercept,
                {"solver": solution.solver},
            )
            solved = Solved(estimates, span, parameters, estimates.rss, held, None, members)
        if self.spec.loss == "squared":
            return solved
        return robust_fit(self.spec, group.chunk.rows, factor, solved.estimates, self.limits)

    def _infer(self, group: Group, solved: Solved, fits: OlsFits) -> None:
        """The stages after the solution: the sandwich, the statistics and the diagnostics."""
        checkpoint()
        spec, design, factors = self.spec, self.design, group.factors
        columns, baseline = report(group, solved.estimates, solved.parameters, spec.include, fits)
        dependent, unknown = self._undetermined(group, solved, fits)
        span, covariance, dofs, lone = solved.span, solved.covariance, _CLASSICAL, None
        if spec.covariance_type != "classical":
            covariance, dofs, lone = sandwich(
                spec, group.series, _projection(group, solved), solved.parameters, factors
            )
        effects = tested_effects(span, covariance, None if baseline is factors else factors.alone)
        span = span if covariance is None else span.spread_by(covariance)

        inference = self._score(group, solved, columns["statistics"], fits)
        table = np.empty((len(inference), 5, design.layout.size))
        tests = (
            dofs,
            spec.level,
            effects,
            design.intercept,
            design.intercept or baseline is not factors,
        )
        errors = span.weights, factors.term_sizes, factors.bases.y_unit, columns["weights"]
        _test_each(factors.figures, columns["statistics"], *tests, *errors, inference, table)
        if lone is not None:
            lost = without_error(
                span, solved.span, np.sqrt(solved.scatter / factors.figures["n"]), lone
            )
            lost &= (dofs > 0)[:, None] & (True if unknown is None else ~unknown)
            for index in np.flatnonzero(lost.any(axis=1)).tolist():
                fits.warnings[group.positions.item(index)].append(
                    _no_error(spec, design.names, lost[index])
                )
                inference["f_statistic"][index] = inference["f_p_value"][index] = math.nan
                table[index][:, lost[index]] = math.nan
        if unknown is not None:
            table[:, :, unknown] = math.nan

        if "covariance" in spec.include or design.count + design.intercept <= ALWAYS_COVARIANCE:
            missing = design.layout.size - span.functions.shape[1]
            columns["spread"] = (
                np.pad(span.functions, ((0, 0), (0, missing), (0, 0)))
                if missing
                else span.functions
            )
        if "covariance" in spec.include:
            self.limits.require(
                "max_response_numbers", 2 * design.layout.size**2, "covariances", "/include"
            )
            columns["covariance"] = _covariance(
                factors, span, inference, np.isnan(table[:, _ERROR])
            )
        if "vif" in spec.include:
            columns["vif"] = _variance_inflation(factors, baseline, dependent)
        if wanted := _BY_ROW.intersection(spec.include):
            self.limits.require(
                "max_response_numbers",
                len(wanted) * group.chunk.rows.n,
                "numbers by row",
                "/include",
            )
            found = diagnostics(
                group.series, _projection(group, solved), solved.scatter, solved.parameters
            )
            for name in filter(wanted.__contains__, found):
                fits.store_by_row(group, name, found[name])
        scales = np.ascontiguousarray(factors.term_sizes[:, NORM])
        norms = singular_norms() if dependent is not None else extreme_norms(factors, scales)
        fits.store(
            group.positions, columns | {"table": table, "inference": inference, "norms": norms}
        )

    def _undetermined(
        self, group: Group, solved: Solved, fits: OlsFits
    ) -> tuple[Mask | None, Mask | None]:
        """The weights of dependent terms, and all that have no error, the intercept first.

        Only a series that was solved alone can have any, and it gains the warnings about them."""
        factor, position, dependent = group.factors.alone, group.positions.item(0), None
        if solved.members is not None:
            fits.extras[position] |= solved.members
        if solved.warnings:
            fits.warnings[position] += solved.warnings
        if factor is not None and factor.rank < factor.count:
            dependent = report_dependence(position, factor, fits)
        if (held := solved.held) is None:
            return dependent, dependent
        if self.spec.bounds and held.any():
            fits.warnings[position].append(_at_bound(self.design.names, held))
        return dependent, np.append(False, held) | (False if dependent is None else dependent)

    def _score(self, group: Group, solved: Solved, statistics: Any, fits: OlsFits) -> Any:
        """Estimate the noise, and say how good each fit is. Returns the `Inference` so far."""
        spec, chunk, factors = self.spec, group.chunk, group.factors
        inference, squared = np.empty(len(statistics), INFERENCE), spec.loss == "squared"
        # The test against replicates takes their noise to be equal and independent.
        tested = squared and spec.covariance_type == "classical" and isinstance(chunk.rows, Data)
        noise = (
            solved.scatter,
            fits.weighted_by == "sigma",
            factors.bases.y_unit,
            factors.bases.root_unit,
        )
        if _score_each(
            *(chunk.columns() if tested else _NO_ROWS),
            *noise,
            squared,
            factors.extent,
            statistics,
            inference,
        ):
            for index in np.flatnonzero(statistics["chi2_p_value"] < POOR_FIT).tolist():
                warning = chi2_too_large(statistics["rss"][index], statistics["dof"][index])
                fits.warnings[group.positions.item(index)].append(warning)
        return inference


@np.errstate(all="ignore")
def nested_wald_test(full: OlsSpec, simple: OlsSpec, rows: Data, limits: Limits) -> FTest:
    """The Wald test, under the covariance of `full`, that it adds nothing to `simple`."""

    def solve(spec: OlsSpec) -> tuple[Group, Projection]:
        plan = OlsPlan(spec, rows, limits)
        group = Group.alone(0, Chunk.of(rows), ranked(factor_rows(rows, plan.design)))
        fit = _projection(
            group, plan.solve_alone(group, least_squares(group.series, group.factors))
        )
        return group, fit._replace(functions=fit.functions[:, int(not spec.fit_intercept) :])

    def evaluate(fit: Projection, data: Data) -> tuple[Array, Array]:
        x, edges = fit.bases.design.variables_of(data), np.array([0, data.n])
        residuals = residuals_of(x, data.y, data.y, edges, fit.bases, fit.coefficients)
        return fit.at(x, edges)[0], residuals / fit.bases.y_unit

    def project(data: Data) -> Array:
        """The simple functions, and what the full fit gains, along the full functions."""
        (functions, residuals), (others, more) = evaluate(fit, data), evaluate(part, data)
        others = np.vstack([others, (more - residuals) * fit.bases.y_unit])
        return fit.weighed(functions, or_empty(data.weights)) @ others.T

    (group, fit), (_, part) = solve(full), solve(simple)
    covariance, dofs, lone = sandwich(
        full, group.series, fit, fit.functions.shape[1], group.factors
    )
    along: Array = over_rows(rows, project, add, 4 * fit.functions.shape[2])
    tested = np.linalg.svd(along[:, :-1])[0][:, part.functions.shape[1] :]
    effects = whitened(along[None, :, -1] @ tested, tested.T @ covariance @ tested)
    unseen = any(np.linalg.norm(rows @ tested) > UNSEEN for _, rows in lone)
    f = math.nan if unseen else float(np.mean(effects * effects))
    return {"f": f, "p_value": f_tail(f, effects.size, dofs.item())}


def _unconstrained(factors: Factors, estimates: Estimates) -> Solved:
    span = Span(
        factors.functions, factors.function_weights, np.ascontiguousarray(factors.columns[:, -1])
    )
    return Solved(
        estimates, span, factors.columns.shape[2] + factors.bases.design.intercept, estimates.rss
    )


def _projection(group: Group, solved: Solved) -> Projection:
    return Projection.of(group.factors, solved.estimates.coefficients, solved.span.functions)


def _covariance(factors: Factors, span: Span, inference: Any, unknown: Mask) -> Array:
    """That of the weights in the data's units, with gaps for those that have no error."""
    roots = span.weights * inference["spread_deviation"][:, None, None]
    roots[:, :, 1:] = np.ldexp(
        roots[:, :, 1:], -factors.term_sizes[:, None, EXPONENT].astype(np.int64)
    )
    roots = np.where(unknown[:, None], math.nan, roots)[
        :, :, int(not factors.bases.design.intercept) :
    ]
    return multiply_each(roots.mT, roots)


def _variance_inflation(factors: Factors, baseline: Factors, dependent: Mask | None) -> Array:
    """For each term, 1/(1 − R²) of its fit by the others. R² is taken as the fit's own is."""
    norms = baseline.term_sizes[:, NORM]
    inflation = ((factors.function_weights[:, :, 1:] * norms[:, None]) ** 2).sum(axis=1)
    return np.where(
        (norms > 0.0) & (True if dependent is None else ~dependent[1:]), inflation, np.nan
    )


@kernel(
    MATRIX,
    VECTOR,
    VECTOR,
    INTS,
    VECTOR,
    BOOL,
    FLOAT,
    FLOAT,
    BOOL,
    MATRICES,
    STATISTICS_OUT,
    INFERENCE_OUT,
    allocates=False,
)
def _score_each(
    x: Array,
    y: Array,
    weights: Array,
    edges: Indices,
    scatter: Array,
    known: bool,
    y_unit: float,
    root_unit: float,
    squared: bool,
    extent: Array,
    statistics: Any,
    inference: Any,
) -> bool:
    """Returns whether any fit is poor. The rows are empty if replicates are not to be sought."""
    poor = False
    for s, own in enumerate(statistics):
        # The variance stays in the units of the basis, since in the data's it could underflow.
        estimate_noise(own, scatter[s], known)
        deviation = root_unit * y_unit if known else math.sqrt(own.variance)
        inference[s].deviation = 1.0 if known else deviation / root_unit / y_unit
        inference[s].spread_deviation = deviation / y_unit
        if squared:
            score_gaussian_fit(own, extent[s, 0, -1])
        if len(y) and may_repeat(x[edges[s] : edges[s + 1]]):
            a, b = edges[s], edges[s + 1]
            check_lack_of_fit(own, *within_groups(x[a:b], y[a:b], weights[a:b]))
        poor = poor or own.chi2_p_value < POOR_FIT
    return poor


@kernel(
    FIGURES_OUT,
    STATISTICS_OUT,
    VECTOR,
    FLOAT,
    MATRIX,
    BOOL,
    BOOL,
    MATRICES,
    MATRICES,
    FLOAT,
    MATRIX,
    INFERENCE_OUT,
    MATRICES_OUT,
    allocates=False,
)
def _test_each(
    figures: Any,
    statistics: Any,
    robust_dofs: Array,
    level: float,
    effects: Array,
    intercept: bool,
    centered: bool,
    spread: Array,
    term_sizes: Array,
    y_unit: float,
    weights: Array,
    inference: Any,
    table: Array,
) -> None:
    """Fill in each coefficient table and F test. `spread` holds functions, as weights of the terms,
    along which the fit has independent errors. Under a sandwich those are of variance 1."""
    tested, y_exponent, last_dof, reach = effects.shape[1], exponent_of(y_unit), math.nan, math.nan
    for s, out in enumerate(inference):
        own, rows = statistics[s], table[s]
        out.t_dof = robust_dofs[s] if len(robust_dofs) else own.noise_dof
        if len(robust_dofs):
            out.spread_deviation = 1.0 / y_unit if out.t_dof else math.nan
        if out.t_dof != last_dof:
            last_dof, reach = out.t_dof, t_quantile(level, out.t_dof)
        deviation, chi2 = out.spread_deviation * y_unit, 0.0
        for effect in effects[s]:
            chi2 += (effect / deviation) ** 2
        out.f_statistic = chi2 / tested
        out.f_p_value = f_tail(out.f_statistic, tested, out.t_dof)
        out.rank = figures[s].rank + intercept
        out.adjusted_r2 = (
            1.0 - (1.0 - own.r2) * (own.n - centered) / own.dof if own.dof else math.nan
        )

        column_norms(spread[s], rows[_T], rows[_ERROR])
        for t, weight in enumerate(weights[s]):
            exponent = y_exponent - (term_sizes[s, EXPONENT, t - 1] if t else 0.0)
            error = rescale(deviation * rows[_ERROR, t], exponent) if t or intercept else math.nan
            rows[_ERROR, t], rows[_T, t] = error, weight / error
            rows[_P, t] = t_tails(weight / error, out.t_dof)
            rows[_LOWER, t], rows[_UPPER, t] = weight - reach * error, weight + reach * error


def _at_bound(names: list[str], held: Mask) -> FitWarning:
    message = (
        f"The weight of {listed(names, np.flatnonzero(held))} rests on a bound, and has no "
        "standard error. The other statistics take it as fixed there."
    )
    return {"code": "at_bound", "message": message}


def _no_error(spec: OlsSpec, names: list[str], lost: Mask) -> FitWarning:
    message = (
        f"`{spec.covariance_type}` gives no standard error for "
        f"{listed(['intercept', *names], np.flatnonzero(lost))}: the residuals that would show it "
        "cancel, as they do where a level of a category has one row, or each level is one "
        "cluster. Merge such levels, or use finer clusters or `classical`."
    )
    return {"code": "no_standard_error", "message": message}
