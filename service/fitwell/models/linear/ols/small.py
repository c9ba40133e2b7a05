"""Small least-squares fits with classical errors: see `linear.small`."""

import math
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple, cast

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Data
from fitwell.inference.document import ALWAYS_COVARIANCE
from fitwell.inference.replicates import ALWAYS_GROUPED, PureError, pure_error, within_groups
from fitwell.inference.statistics import noise, r_squared
from fitwell.models.linear.conditioning import Extremes, extreme_norms
from fitwell.models.linear.curve import LinearCurve
from fitwell.models.linear.design import Design
from fitwell.models.linear.design.conversion import HIGH, convert, exact_weights
from fitwell.models.linear.design.layout import LAYOUT, Layout
from fitwell.models.linear.factor.sizes import NORM, standard_errors, to_data_units
from fitwell.models.linear.ols.refinement import (
    MOST_STEPS,
    correct,
    first_solution,
    gradient_rows,
    is_worth_refining,
)
from fitwell.models.linear.ols.results import OlsFit
from fitwell.models.linear.ols.statistics import (
    Inference,
    coefficient_tables,
    covariance_of,
    ols_members,
)
from fitwell.models.linear.report import REPRODUCED, Fitted
from fitwell.models.linear.small import SmallFactor, factor_small, stacked, store, where_small
from fitwell.numerics.jit import BOOL, INTS, MATRIX, VECTOR, kernel, subroutine
from fitwell.numerics.vectors import EPSILON, dot, matrix, set_multiple
from fitwell.specs.linear import OlsSpec


class _Solutions(NamedTuple):
    """Each array has an entry for each series."""

    weights: Array
    errors: Array
    """Under noise of deviation 1."""
    roots: Array
    """Of the weights' covariance, under that noise."""
    coefficients: Array
    functions: Array
    knots: Array
    extent: Array
    figures: Array
    """The total weight, or 0 if the series is left unsolved; the residual, explained and total
    sums of squares; the pure error and its dof; and the four `extreme_norms`."""


def fit_small(spec: OlsSpec, design: Design, series: Sequence[Data]) -> Iterator[OlsFit | None]:
    """The fit of each series, or None. They have the same features and the same kind of weights."""
    plain = spec.covariance_type == "classical" and spec.loss == "squared"
    plain = plain and not (spec.bounds or spec.nonnegative) and 0 < design.count < ALWAYS_COVARIANCE
    plain = plain and {"residuals", "covariance"}.issuperset(spec.include)
    return where_small(_fit, spec, design, series) if plain else repeat(None, len(series))


def _fit(spec: OlsSpec, design: Design, series: Sequence[Data]) -> Iterator[OlsFit | None]:
    x, y, weights, starts = stacked(series)
    shape = design.layout, design.intercept, design.mixes_terms
    found = _Solutions(*_solve(x, design.variables_at(x), y, weights, starts, *shape))
    figures, rank = found.figures.tolist(), design.count + design.intercept
    noises = [
        noise(own[1], data.n, rank, data.weighted_by)
        for own, data in zip(figures, series, strict=True)
    ]
    errors = found.errors * np.sqrt([[variance] for variance, _ in noises])
    tables = coefficient_tables(spec, found.weights, errors, [dof for _, dof in noises])
    for at, (data, (variance, dof), table) in enumerate(zip(series, noises, tables, strict=True)):
        weight, rss, explained, total, scatter, repeats, *norms = figures[at]
        if not weight:
            yield None
            continue
        deviation = math.sqrt(variance)
        curve = LinearCurve(
            design, found.knots[at], found.coefficients[at], found.functions[at], deviation
        )
        measures = rss, math.sqrt(rss / weight), r_squared(rss, total), design.intercept
        fitted = Fitted(
            found.weights[at], curve, *measures, found.extent[at], "normal-equation", []
        )
        f = explained / variance / design.count if variance else math.inf
        if data.n > ALWAYS_GROUPED:
            replicates = pure_error(data)
        else:
            replicates = PureError(scatter, int(repeats)) if repeats else None
        conditions = Extremes.of(*norms).numbers(0.0)
        inference = Inference(rank, rank, deviation, dof, f, design.count, replicates, conditions)
        if "covariance" in spec.include:
            table["covariance"] = covariance_of(
                design.names, design.intercept, deviation * found.roots[at]
            )
        yield cast(OlsFit, ols_members(spec, data, fitted, inference, table))


@subroutine(allocates=True)
def refine(
    x: Array,
    y: Array,
    weights: Array,
    layout: Layout,
    factor: SmallFactor,
    coefficients: Array,
    cancelled: float,
) -> float:
    """As `solve._refine`: correct the coefficients in place, and return the RSS."""
    functions, weight, relative_error = factor.functions, factor.weight, EPSILON * factor.inflation
    rss, moved = factor.least_rss, math.inf
    for _ in range(MOST_STEPS):
        gradient = gradient_rows(x, y, weights, layout, factor.knots, 1.0, 1.0, coefficients)
        rss, moved = correct(
            coefficients, gradient, functions, len(y), weight, cancelled, relative_error, moved
        )
        if not moved:
            break
    return rss


@subroutine(allocates=True)
def _least_squares(
    x: Array, y: Array, weights: Array, layout: Layout, factor: SmallFactor
) -> tuple[Array, float]:
    """As `solve.least_squares`: the high and low parts of the coefficients, and the RSS."""
    coefficients, cancelled = first_solution(factor.columns, factor.functions, factor.sizes)
    functions, rss, inflation = factor.functions, factor.least_rss, factor.inflation
    if is_worth_refining(
        layout, factor.tables, coefficients, functions, len(y), rss, inflation, cancelled
    ):
        rss = refine(x, y, weights, layout, factor, coefficients, cancelled)
    return coefficients, rss


@kernel(MATRIX, MATRIX, VECTOR, VECTOR, INTS, LAYOUT, BOOL, BOOL)
def _solve(
    features: Array,
    variables: Array,
    all_y: Array,
    all_weights: Array,
    starts: Indices,
    layout: Layout,
    centred: bool,
    mixed: bool,
) -> tuple[Array, ...]:
    """The members of `_Solutions`, for the series whose rows begin at `starts`."""
    count, size, counts = len(starts) - 1, layout.size, np.full(1, layout.size - 1)
    slopes, errors, solutions = matrix(count, size), matrix(count, size), matrix(count, size)
    roots, spreads = np.zeros((count, size, size)), np.zeros((count, size, size))
    all_knots = np.zeros((count, 2, len(layout.first)))
    extents, figures = np.zeros((count, 2, variables.shape[1] + 3)), matrix(count, 10)
    for at in range(count):
        start, stop = starts[at], starts[at + 1]
        x, y, w = variables[start:stop], all_y[start:stop], all_weights[start:stop]
        factor = factor_small(x, y, w, layout, centred, mixed)
        if not factor.sound:
            continue
        coefficients, rss = _least_squares(x, y, w, layout, factor)
        norms, term_sizes, total = factor.sizes[NORM], factor.term_sizes, factor.weight
        exact = exact_weights(layout, factor.tables, coefficients, norms)
        weights, rounding = to_data_units(exact, term_sizes, 1.0)
        if not rounding[0] < REPRODUCED * norms[-1] / math.sqrt(total):
            continue
        in_terms = convert(layout, factor.tables[HIGH], factor.functions)
        set_multiple(slopes[at], 1.0, weights[0])
        set_multiple(errors[at], 1.0, standard_errors(in_terms, 1.0, term_sizes, 1.0))
        set_multiple(solutions[at], 1.0, coefficients[0])
        store(roots[at], to_data_units(in_terms, term_sizes, 1.0)[0])
        store(spreads[at], factor.functions)
        store(all_knots[at], factor.knots)
        store(extents[at], factor.extent)

        own, effects = figures[at], factor.columns[-1]
        own[0], own[1], own[2], own[3] = total, rss, dot(effects, effects), norms[-1] ** 2
        if len(y) <= ALWAYS_GROUPED:
            own[4], own[5] = within_groups(features[start:stop], y, w)
        columns, scales = factor.term_columns, term_sizes[NORM]
        four = extreme_norms(columns, term_sizes, in_terms, scales, total, centred, counts, 0, 4)
        set_multiple(own[6:], 1.0, four.reshape(-1))
    return slopes, errors, roots, solutions, spreads, all_knots, extents, figures
