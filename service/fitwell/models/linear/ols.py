"""Ordinary least squares: the stages from the factors on, and the inference that they write."""

import math
from operator import add
from typing import Any

import numpy as np

from fitwell.arrays import Array, or_empty
from fitwell.data import Chunk, Data, Rows
from fitwell.errors import InvalidRequest
from fitwell.inference.document import ALWAYS_COVARIANCE
from fitwell.inference.statistics import (
    POOR_FIT,
    FTest,
    check_lack_of_fit,
    chi2_too_large,
    estimate_noise,
    goodness_of,
    may_repeat,
    score_gaussian_fit,
    within_groups,
)
from fitwell.limits import Limits
from fitwell.models.linear.conditioning import measure_norms, singular_norms
from fitwell.models.linear.design import design_for, listed
from fitwell.models.linear.design.layout import LAYOUT, Layout
from fitwell.models.linear.factor import Factor, Factors, exponent_of, rescale
from fitwell.models.linear.factoring import factor_rows, ranked
from fitwell.models.linear.influence import (
    BY_ROW,
    Lone,
    Projection,
    diagnostics,
    residuals_of,
    sandwich,
)
from fitwell.models.linear.least_squares import least_squares, null_function, undetermined
from fitwell.models.linear.passes import (
    ARRAYS,
    Arrays,
    Mask,
    arrays_of,
    multiply_each,
    over_rows,
    series_in,
)
from fitwell.models.linear.robust import robust_fit
from fitwell.models.linear.solvers.problem import (
    PenalisedProblem,
    TermSettings,
    breaks_bounds,
    pose,
    term_settings,
)
from fitwell.models.linear.solvers.solve import solve_kinked
from fitwell.models.linear.stages import Group, LinearFits, report, report_dependence, run_stages
from fitwell.models.linear.state import EXPONENT, NORM, STATES, records_of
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
from fitwell.numerics.jit import BOOL, FLOAT, MATRICES, MATRIX, kernel
from fitwell.numerics.tables import Table
from fitwell.runtime.budget import checkpoint
from fitwell.specs.linear import OlsSpec
from fitwell.specs.results import FitWarning

# The rows of the coefficient table, which has a column for the intercept and for each weight.
_ERROR, _T, _P, _LOWER, _UPPER = range(5)
# What the kernel gets in place of the rows, where replicates are not sought.
_NO_ROWS = np.empty((0, 0)), np.empty(0), np.empty(0), np.empty(0, np.int64)


class OlsFits(LinearFits):
    def measures(self, series: int | None, answer: dict[str, Any]) -> dict[str, Any]:
        table = np.moveaxis(answer["table"], 0, -1) if series is None else answer["table"]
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
            "rank": answer["design_rank"],
            "adjusted_r2": answer["adjusted_r2"],
            "f_statistic": answer["f_statistic"],
            "f_p_value": answer["f_p_value"],
        }
        if series is None:
            chi2 = {"chi2": answer["rss"]} if self.weighted_by == "sigma" else {}
            return members | chi2 | {"aicc": answer["aicc"]}
        if "covariance" in self.columns:
            names = ["intercept"] * self.design.intercept + self.design.names
            members["covariance"] = {"names": names, "matrix": self.columns["covariance"][series]}
        if "vif" in self.columns:
            members["vif"] = self.columns["vif"][series]
        return members | goodness_of(answer, self.weighted_by)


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
        self._finish(Group.alone(0, chunk, Factors.of(factor)), fits)
        return fits

    def _finish(self, group: Group, fits: OlsFits) -> None:
        """Solve the series together. One that breaks a bound or has a robust loss goes on alone."""
        if (factor := group.factors.alone) is not None and not len(factor.orthonormal):
            group = group._replace(factors=Factors.of(ranked(factor)))
        least_squares(group.series, group.factors)
        if self.bounds is None and self.spec.loss == "squared":
            self._infer(group, None, fits)
            return
        flagged = self.flag(group.factors) | (self.spec.loss != "squared")

        def go_on(index: int) -> None:
            own = group.take(np.array([index]))
            self._infer(own, self.solve_alone(own), fits)

        group.split(flagged, fits, go_on, lambda others: self._infer(others, None, fits))

    def flag(self, factors: Factors) -> Mask:
        """The series whose least squares breaks a bound."""
        if self.bounds is None:
            return np.zeros(len(factors.columns), np.bool_)
        pose(factors, self.bounds)
        return breaks_bounds(factors)

    def solve_alone(self, group: Group) -> Solved | None:
        """Go on from the least squares of one flagged series to its fit within its bounds and under
        its loss. None if that is the same."""
        factors, solved = group.factors, None
        factor = factors.at(0)
        if self.bounds is not None and breaks_bounds(factors).item():
            problem = PenalisedProblem.at(factors, self.bounds, 0)
            solution = solve_kinked(problem, 0.0, 0.0)
            fit, slopes = solution.fits, solution.fits.weights[0, 1:]
            held = (slopes == problem.penalty.lower) | (slopes == problem.penalty.upper)
            span, members = free_span(factor, fit, held), {"solver": solution.solver}
            solved = Solved(
                fit, span, span.effects.size + self.design.intercept, fit.rss, held, None, members
            )
            factors.keep(0, fit)
        if self.spec.loss != "squared":
            solved = robust_fit(
                self.spec, group.chunk.rows, factor, factors.estimates(0), self.limits
            )
            factors.keep(0, solved.estimates)
        return solved

    def _infer(self, group: Group, solved: Solved | None, fits: OlsFits) -> None:
        """The stages after the solution: the sandwich, the statistics and the diagnostics."""
        checkpoint()
        spec, design, (positions, chunk, series, factors) = self.spec, self.design, group
        span = plain = _span_of(factors) if solved is None else solved.span
        parameters = (
            plain.effects.shape[1] + design.intercept if solved is None else solved.parameters
        )
        baseline = report(group, parameters, spec.include, fits)
        unknown = self._undetermined(group, solved, fits) if solved or factors.alone else None

        covariance, lone = None if solved is None else solved.covariance, None
        if sandwiched := spec.covariance_type != "classical":
            fit = Projection(design, factors.states, span.orthonormal)
            covariance, factors.records["t_dof"], lone = sandwich(
                spec, series, fit, parameters, factors
            )
        effects = tested_effects(span, covariance, baseline and factors.alone)
        span = span if covariance is None else span.spread_by(covariance)

        # The test against replicates takes their noise to be equal and independent.
        squared = spec.loss == "squared"
        scatter = math.nan if solved is None else solved.scatter.item()
        tested = squared and not sandwiched and isinstance(chunk.rows, Data)
        noise = scatter, fits.weighted_by == "sigma", squared
        if _score_each(chunk.columns() if tested else _NO_ROWS, factors.states, *noise):
            states = factors.records
            for index in np.flatnonzero(states["chi2_p_value"] < POOR_FIT).tolist():
                fits.warnings[positions.item(index)].append(
                    chi2_too_large(states["rss"][index], states["dof"][index])
                )
        _test_each(
            design.layout.record, factors.states, span.weights, effects, spec.level, sandwiched
        )
        if unknown is not None:
            factors.records["table"][:, :, unknown] = math.nan
        if lone is not None:
            self._drop_unseen_errors(group, span, plain, lone, fits)
        if factors.columns.shape[2] == design.count:
            measure_norms(factors, False)
        else:
            factors.records["norms"] = singular_norms()

        columns = self._diagnose(group, span, plain, baseline, fits) if spec.include else {}
        if "covariance" in columns or design.count + design.intercept <= ALWAYS_COVARIANCE:
            missing = design.layout.size - span.orthonormal.shape[1]
            columns["spread"] = (
                np.pad(span.orthonormal, ((0, 0), (0, missing), (0, 0)))
                if missing
                else span.orthonormal
            )
        fits.store(group, **columns)

    def _undetermined(self, group: Group, solved: Solved | None, fits: OlsFits) -> Mask:
        """The weights, the intercept first, of one series that have no standard error because their
        terms are dependent or rest on a bound. The series gains the warnings about them."""
        factor, position = group.factors.at(0), group.positions.item()
        unknown = np.zeros(self.design.layout.size, np.bool_)
        if factor.rank < factor.count:
            unknown = report_dependence(position, factor, fits)
        if solved is not None:
            fits.extras[position] |= solved.members
            fits.warnings[position] += solved.warnings
            if solved.held is not None:
                unknown[1:] |= solved.held
                if self.spec.bounds and solved.held.any():
                    fits.warnings[position].append(_at_bound(self.design.names, solved.held))
        return unknown

    def _drop_unseen_errors(
        self, group: Group, robust: Span, plain: Span, lone: Lone, fits: OlsFits
    ) -> None:
        states = group.factors.records
        lost = without_error(robust, plain, np.sqrt(states["solution_rss"] / states["n"]), lone)
        lost &= ~np.isnan(states["table"][:, _ERROR])
        for index in np.flatnonzero(lost.any(axis=1)).tolist():
            fits.warnings[group.positions.item(index)].append(
                _no_error(self.spec, self.design.names, lost[index])
            )
            states["f_statistic"][index] = states["f_p_value"][index] = math.nan
            states["table"][index][:, lost[index]] = math.nan

    def _diagnose(
        self, group: Group, span: Span, plain: Span, baseline: Factor | None, fits: OlsFits
    ) -> dict[str, Array]:
        """Return the columns that `include` asks for, and give each series its values by row."""
        include, factors, columns = self.spec.include, group.factors, {}
        if "covariance" in include:
            numbers = 2 * self.design.layout.size**2
            self.limits.require("max_response_numbers", numbers, "covariances", "/include")
            columns["covariance"] = _covariance(factors, span)
        if "vif" in include:
            columns["vif"] = _variance_inflation(factors, baseline)
        if wanted := [name for name in BY_ROW if name in include]:
            numbers = len(wanted) * group.chunk.rows.n
            self.limits.require("max_response_numbers", numbers, "numbers by row", "/include")
            fit = Projection(self.design, factors.states, plain.orthonormal)
            found = diagnostics(group.series, fit, factors.records["rank"].item(0))
            for name in wanted:
                fits.store_by_row(group, name, found[name])
        return columns


@np.errstate(all="ignore")
def nested_wald_test(full: OlsSpec, simple: OlsSpec, rows: Data, limits: Limits) -> FTest:
    """The Wald test, under the covariance of `full`, that it adds nothing to `simple`."""

    def solve(spec: OlsSpec) -> tuple[Group, Projection]:
        plan = OlsPlan(spec, rows, limits)
        factors = Factors.of(ranked(factor_rows(rows, plan.design)))
        group = Group.alone(0, Chunk.of(rows), factors)
        least_squares(group.series, factors)
        solved = plan.solve_alone(group) if plan.flag(factors).item() else None
        functions = factors.orthonormal if solved is None else solved.span.orthonormal
        return group, Projection(
            plan.design, factors.states, functions[:, int(not spec.fit_intercept) :]
        )

    def evaluate(fit: Projection, data: Data) -> tuple[Array, Array]:
        """The functions at these rows, and the residuals in the data's units."""
        own, unit = arrays_of(fit.design, data), records_of(fit.design, fit.states)["y_unit"]
        return fit.at(own[0], own[3])[0], residuals_of(fit.design.layout, fit.states, own) / unit

    def project(data: Data) -> Array:
        """The simple functions, and what the full fit gains, along the full functions."""
        (functions, residuals), (others, more) = evaluate(fit, data), evaluate(part, data)
        others = np.vstack([others, (more - residuals) * group.factors.records["y_unit"]])
        return fit.weighed(functions, or_empty(data.weights)) @ others.T

    (group, fit), (_, part) = solve(full), solve(simple)
    covariance, dofs, lone = sandwich(
        full, group.series, fit, fit.orthonormal.shape[1], group.factors
    )
    along: Array = over_rows(rows, project, add, 4 * fit.orthonormal.shape[2])
    tested = np.linalg.svd(along[:, :-1])[0][:, part.orthonormal.shape[1] :]
    effects = whitened(along[None, :, -1] @ tested, tested.T @ covariance @ tested)
    unseen = any(np.linalg.norm(rows @ tested) > UNSEEN for _, rows in lone)
    f = math.nan if unseen else float(np.mean(effects * effects))
    return {"f": f, "p_value": f_tail(f, effects.size, dofs.item())}


def _span_of(factors: Factors) -> Span:
    """The span of all the terms."""
    effects = np.ascontiguousarray(factors.columns[:, -1])
    return Span(factors.orthonormal, factors.orthonormal_weights, effects)


def _covariance(factors: Factors, span: Span) -> Array:
    """The covariance of the weights in the data's units, with gaps for those that have no error."""
    states = factors.records
    roots = span.weights * states["spread_deviation"][:, None, None]
    exponents = states["term_stats"][:, None, EXPONENT].astype(np.int32)
    roots[:, :, 1:] = np.ldexp(roots[:, :, 1:], -exponents)
    roots = np.where(np.isnan(states["table"][:, None, _ERROR]), math.nan, roots)
    roots = roots if factors.design.intercept else roots[:, :, 1:]
    return multiply_each(roots.mT, roots)


def _variance_inflation(factors: Factors, baseline: Factor | None) -> Array:
    """For each term, 1/(1 − R²) of its fit by the others. R² is taken as the fit's own is."""
    norms = (
        factors.records["term_stats"][:, NORM] if baseline is None else baseline.term_norms[None]
    )
    inflation = ((factors.orthonormal_weights[:, :, 1:] * norms[:, None]) ** 2).sum(axis=1)
    if (factor := factors.alone) is not None and factor.rank < factor.count:
        inflation[:, undetermined(factor, null_function(factor))[1:]] = np.nan
    return np.where(norms > 0.0, inflation, np.nan)


@kernel(ARRAYS, STATES, FLOAT, BOOL, BOOL, allocates=False)
def _score_each(rows: Arrays, states: Table, scatter: float, known: bool, squared: bool) -> bool:
    """Estimate the noise, and say how good each fit is. Returns whether any is poor.

    `scatter` stands for the RSS of one series under a robust loss.
    """
    poor = False
    for s in range(len(states)):
        state = states[s]
        # The variance stays in the units of the basis, since in the data's it could underflow.
        estimate_noise(state, state.solution_rss if squared else scatter, known)
        deviation = state.root_unit * state.y_unit if known else math.sqrt(state.variance)
        state.deviation = 1.0 if known else deviation / state.root_unit / state.y_unit
        state.spread_deviation = deviation / state.y_unit
        if squared:
            score_gaussian_fit(state, state.ranges[0, -1])
        if len(rows[1]):
            x, y, weights = series_in(rows, s)
            if may_repeat(x):
                check_lack_of_fit(state, *within_groups(x, y, weights))
        poor |= state.chi2_p_value < POOR_FIT
    return poor


@kernel(LAYOUT, STATES, MATRICES, MATRIX, FLOAT, BOOL, allocates=False)
def _test_each(
    layout: Layout, states: Table, spread: Array, effects: Array, level: float, sandwiched: bool
) -> None:
    """Fill in each coefficient table and F test. `spread` holds functions, as weights of the terms,
    along which the fit has independent errors. Under a sandwich those are of variance 1."""
    tested, last_dof, reach = effects.shape[1], math.nan, math.nan
    for s in range(len(states)):
        state, table = states[s], states[s].table
        if sandwiched:
            state.spread_deviation = 1.0 / state.y_unit if state.t_dof else math.nan
        else:
            state.t_dof = state.noise_dof
        if state.t_dof != last_dof:
            last_dof, reach = state.t_dof, t_quantile(level, state.t_dof)
        deviation, chi2 = state.spread_deviation * state.y_unit, 0.0
        for effect in effects[s]:
            chi2 += (effect / deviation) ** 2
        state.f_statistic = chi2 / tested if tested else math.nan
        state.f_p_value = f_tail(state.f_statistic, tested, state.t_dof)
        inflated = (state.n - state.centered) / state.dof if state.dof else math.nan
        state.design_rank = state.factor_rank + layout.centred
        state.adjusted_r2 = 1.0 - (1.0 - state.r2) * inflated

        column_norms(spread[s], table[_T], table[_ERROR])
        for t, weight in enumerate(state.weights):
            exponent = exponent_of(state.y_unit) - (state.term_stats[EXPONENT, t - 1] if t else 0.0)
            error = (
                rescale(deviation * table[_ERROR, t], exponent) if t or layout.centred else math.nan
            )
            table[_ERROR, t], table[_T, t] = error, weight / error
            table[_P, t] = t_tails(weight / error, state.t_dof)
            table[_LOWER, t], table[_UPPER, t] = weight - reach * error, weight + reach * error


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
