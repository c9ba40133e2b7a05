"""An ordinary least-squares fit: design, factor, solution, inference."""

import math
from functools import partial
from operator import add
from typing import cast

import numpy as np

from fitwell.arrays import Array
from fitwell.data import Data, Rows
from fitwell.errors import InvalidRequest
from fitwell.inference.document import ALWAYS_COVARIANCE
from fitwell.inference.goodness import FTest
from fitwell.inference.replicates import pure_error
from fitwell.inference.statistics import f_p_value, noise
from fitwell.limits import Limits
from fitwell.models.linear.conditioning import extremes
from fitwell.models.linear.design import design_for, listed
from fitwell.models.linear.factor import Factor, about_mean, factor_rows, ranked
from fitwell.models.linear.ols import dependence, influence, uncertainty
from fitwell.models.linear.ols.results import OlsFit
from fitwell.models.linear.ols.robust import robust_fit
from fitwell.models.linear.ols.sandwich import sandwich
from fitwell.models.linear.ols.small import fit_small
from fitwell.models.linear.ols.solve import least_squares
from fitwell.models.linear.ols.statistics import (
    Inference,
    coefficient_tables,
    covariance_of,
    ols_members,
)
from fitwell.models.linear.passes import Mask, over_rows
from fitwell.models.linear.report import Fitted, in_data_units, too_large
from fitwell.models.linear.small import fit_in_groups
from fitwell.models.linear.solvers.bounded import bounded_least_squares
from fitwell.runtime.deadline import checkpoint
from fitwell.specs.linear import OlsSpec
from fitwell.specs.results import FitWarning


@np.errstate(all="ignore")
def fit_ols(spec: OlsSpec, rows: Rows, limits: Limits) -> OlsFit:
    design = design_for(spec, rows, limits)
    if isinstance(rows, Data):
        if rows.clusters is not None and spec.covariance_type != "cluster":
            raise InvalidRequest(
                '`cluster` would go unused. Set `covariance_type` to "cluster", or leave it out.',
                "/covariance_type",
            )
        if result := next(fit_small(spec, design, [rows])):
            return result
    design.require_named(spec)
    return ols_result(spec, rows, factor_rows(rows, design), limits)


fit_many = partial(fit_in_groups, fit_small, fit_ols)


@np.errstate(all="ignore")
def ols_result(spec: OlsSpec, rows: Rows, factor: Factor, limits: Limits) -> OlsFit:
    """The whole response, from the factor of the rows."""
    checkpoint()
    factor = ranked(factor)
    basis, baseline = factor.basis, about_mean(rows, factor)
    solved = _solve(spec, rows, factor, limits)
    fitted = in_data_units(factor, baseline, solved.fits, solved.solver)
    dependent, unknown = _undetermined(spec, factor, solved.held, fitted)

    checkpoint()
    span, parameters = solved.span, solved.parameters
    projection = influence.Projection(basis, solved.fits.coefficients[0], span.functions)
    variance, dof = noise(solved.scatter, factor.n, parameters, rows.weighted_by)
    deviation = basis.root_unit * basis.y_unit if dof is None else math.sqrt(variance)
    reading = 1.0 if dof is None else deviation / basis.root_unit / basis.y_unit
    covariance = solved.covariance
    if spec.covariance_type != "classical":
        covariance, dof = sandwich(spec, rows, projection, parameters, factor.route == "qr", limits)
        deviation = 1.0 if dof else math.nan
    own_constant = baseline is not factor and uncertainty.spans_constant(factor, span)
    f, tested = uncertainty.wald_test(factor, span, own_constant, covariance, deviation)
    span = span if covariance is None else span.spread_by(covariance)
    if spec.covariance_type != "classical":
        classical = math.sqrt(solved.scatter / factor.n)
        lone = (
            influence.lone_rows(rows, projection)
            if dof
            else span.functions[:0, : len(span.weights)]
        )
        if (lost := uncertainty.vanished(span, solved.span, classical, lone) & ~unknown).any():
            fitted.warnings.append(_no_error(spec, basis.design.names, lost))
            f, unknown = math.nan, unknown | lost
    if "covariance" in spec.include or factor.count + basis.centred <= ALWAYS_COVARIANCE:
        fitted.curve.spread, fitted.curve.deviation = span.functions, deviation / basis.y_unit
    if not fitted.curve.is_finite():
        raise too_large()

    conditions = extremes(factor, factor.term_norms, None).numbers(0.0)
    rank = factor.rank + basis.centred
    # The test against replicates takes their noise to be equal and independent.
    replicates = pure_error(rows) if spec.covariance_type == "classical" else None
    inference = Inference(rank, parameters, reading, dof, f, tested, replicates, conditions)
    errors = uncertainty.errors_of(factor, span, deviation, unknown)
    (table,) = coefficient_tables(spec, fitted.weights[None], errors[None], [dof])
    result = ols_members(spec, rows, fitted, inference, table) | solved.members
    if "covariance" in spec.include:
        limits.require("max_response_numbers", 2 * len(errors) ** 2, "covariances", "/include")
        roots = np.where(unknown, math.nan, factor.in_data_units(deviation * span.weights))
        result["covariance"] = covariance_of(basis.design.names, basis.centred, roots)
    if wanted := set(influence.BY_ROW).intersection(spec.include):
        limits.require("max_response_numbers", len(wanted) * rows.n, "numbers by row", "/include")
        result |= influence.by_row(rows, projection, solved.scatter, parameters, wanted)
    if "vif" in spec.include:
        result["vif"] = influence.variance_inflation(factor, baseline, dependent)
    return cast(OlsFit, result)


@np.errstate(all="ignore")
def nested_wald_test(full: OlsSpec, simple: OlsSpec, rows: Data, limits: Limits) -> FTest:
    """The Wald test, under the covariance of `full`, that it adds nothing to `simple`."""
    fits = []
    for spec in (full, simple):
        factor = ranked(factor_rows(rows, design_for(spec, rows, limits)))
        solved = _solve(spec, rows, factor, limits)
        functions = solved.span.functions[int(not spec.fit_intercept) :]
        fit = influence.Projection(factor.basis, solved.fits.coefficients[0], functions)
        fits.append((fit, factor.route == "qr"))
    (fit, by_qr), (part, _) = fits
    covariance, dof = sandwich(full, rows, fit, len(fit.functions), by_qr, limits)

    def project(data: Data) -> Array:
        gain = part.residuals(data) / part.basis.y_unit * fit.basis.y_unit - fit.residuals(data)
        others = np.vstack([part.functions @ part.basis.at(data.x), gain])
        return fit.functions @ (fit.basis.at(data.x) * fit.basis.weights(data) @ others.T)

    along: Array = over_rows(rows, project, add, 4 * fit.basis.design.layout.size)
    tested = np.linalg.svd(along[:, :-1])[0].T[len(part.functions) :]
    f, count = uncertainty.wald_statistic(tested @ along[:, -1], tested @ covariance @ tested.T)
    if not dof or np.linalg.norm(influence.lone_rows(rows, fit) @ tested.T) > uncertainty.UNSEEN:
        f = math.nan
    return {"f": f, "p_value": f_p_value(f, count, dof)}


def _solve(spec: OlsSpec, rows: Rows, factor: Factor, limits: Limits) -> uncertainty.Solved:
    fits, held, solver = least_squares(rows, factor), None, factor.route
    if (spec.bounds or spec.nonnegative) and (bounded := bounded_least_squares(factor, spec, fits)):
        fits, held, solver = bounded
    if spec.loss != "squared":
        return robust_fit(spec, rows, factor, fits, limits)
    span = uncertainty.span_of(factor, fits, held)
    parameters = len(span.effects) + factor.basis.centred
    return uncertainty.Solved(fits, solver, held, span, parameters, fits.rss.item(), None, {})


def _undetermined(
    spec: OlsSpec, factor: Factor, held: Mask | None, fitted: Fitted
) -> tuple[Mask, Mask]:
    """The weights, the intercept first, of dependent terms; and all that have no standard error.

    The fit gains the warnings about them.
    """
    dependent = np.zeros(factor.count + 1, np.bool_)
    if factor.rank < factor.count:
        checkpoint()
        fitted.curve.null = dependence.null_function(factor)
        dependent = dependence.undetermined(factor, fitted.curve.null)
        fitted.warnings.insert(0, dependence.rank_warning(factor, dependent))
    if held is None:
        return dependent, dependent
    if spec.bounds and held.any():
        fitted.warnings.append(_at_bound(factor.basis.design.names, held))
    return dependent, dependent | np.append(False, held)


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
