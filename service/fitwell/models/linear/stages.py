"""The stages that all linear fits share, and the columns that they write.

The series of a chunk go through each stage together, as a `Group`. A stage flags those for which
it is not enough. Each of them goes on from there as a group of one, through the same later stages
and into the same columns.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Chunk, Rows
from fitwell.errors import DegenerateData, FitwellError
from fitwell.inference.document import ALWAYS_COVARIANCE, model_document
from fitwell.inference.statistics import STATISTICS, STATISTICS_OUT, measure_fit
from fitwell.limits import Limits
from fitwell.models.kind import Footprint
from fitwell.models.linear.curve import LinearCurve
from fitwell.models.linear.design import Design, design_for, listed
from fitwell.models.linear.factor import (
    FIGURES_OUT,
    NORM,
    REACH,
    Estimates,
    Factor,
    Factors,
    exponent_of,
    rescale,
    to_data_units,
)
from fitwell.models.linear.factoring import (
    about_mean,
    choose_bases,
    factor_rows,
    factor_series,
    finish_factor,
    flagged_series,
    is_wide_design,
)
from fitwell.models.linear.influence import by_row, residuals_of
from fitwell.models.linear.least_squares import null_function, rank_warning, undetermined
from fitwell.models.linear.passes import WAVE_CELLS, Mask, Series, is_short
from fitwell.numerics.jit import (
    FLOAT,
    INT,
    MATRICES,
    MATRIX,
    MATRIX_OUT,
    VECTOR,
    VECTOR_OUT,
    kernel,
)
from fitwell.numerics.ranges import all_finite
from fitwell.numerics.vectors import EPSILON
from fitwell.results.fits import Fits, pick
from fitwell.runtime.deadline import checkpoint
from fitwell.specs.results import FitWarning

# The weights should give the fitted values to this share of the spread of y,
_REPRODUCED = 1e-6
# or to a few roundings of y itself.
_ROUNDING = 1e-14
# Past this share not even the model gives them. Rank decisions keep least squares well below it.
_LOST = 0.1

# Arrays as large as the factor that are alive at once, at the worst.
_COPIES = 10
# A wide design past `max_rank` is never triangulated. Ridge needs this many squares of its rows.
_SQUARES = 6
_NUMBERS_PER_TERM = 10


def footprint(spec: Any, rows: Rows, limits: Limits, degree: int | None = None) -> Footprint:
    """Refuses a fit that is past the limits. `degree` overrides the spec's."""
    design, n = design_for(spec, rows, limits, degree), rows.n
    limits.require("max_cells", n * design.cells, "rows × terms", design.pointer)
    count, size = design.count, design.count + 2
    factor, pieces = size * min(n, size), 2 * min(n * size, WAVE_CELLS)
    copies = _COPIES * factor
    if n > limits.max_rank < count:
        rows_of_ridge = n if spec.is_ridge else 0
        limits.require("max_ridge_rows", rows_of_ridge, "rows and more terms", design.pointer)
        copies = factor + (_SQUARES * n * n + factor if rows_of_ridge else 0)
    numbers = copies + 3 * len(design.layout.support) + pieces + 2 * n
    square = spec.kind == "ols" and (count <= ALWAYS_COVARIANCE or "covariance" in spec.include)
    return Footprint(count, 8 * numbers, count * (_NUMBERS_PER_TERM + count * square))


class Group(NamedTuple):
    """Some series of a chunk, with their factors."""

    positions: Indices
    """Their places in the chunk that is being fitted."""
    chunk: Chunk
    series: Series
    factors: Factors

    @staticmethod
    def alone(position: int, chunk: Chunk, factor: Factor) -> "Group":
        """The group of a chunk of one series, whose factor was made by itself."""
        series = Series.of(factor.basis.design, chunk.rows, chunk.edges)
        return Group(np.array([position]), chunk, series, Factors.of(factor))

    def take(self, indices: Indices) -> "Group":
        if len(indices) == len(self.positions):
            return self
        first = indices.item(0)
        chunk = self.chunk.take(indices) if len(indices) > 1 else self.chunk.cut(first, first + 1)
        series = Series.of(self.series.design, chunk.rows, chunk.edges)
        return Group(self.positions[indices], chunk, series, self.factors.take(indices))


class LinearFits(Fits):
    """The columns that every linear fit has. Its kind adds others to `columns`."""

    def __init__(self, chunk: Chunk, kind: str, design: Design) -> None:
        super().__init__(chunk)
        self.kind, self.design = kind, design
        self.columns: dict[str, Any] = {}
        self.spanning_constant: set[int] = set()
        """The series without an intercept whose terms span a constant, so that R² is centred."""
        self.null_functions: dict[int, Array] = {}
        """That of each series whose terms are dependent: see `LinearCurve.null`."""

    def store(self, positions: Indices, columns: dict[str, Any]) -> None:
        """Write the rows of a group. The arrays of a whole chunk become the columns themselves."""
        if len(positions) == self.count:
            self.columns |= columns
            return
        for name, values in columns.items():
            if name not in self.columns:
                self.columns[name] = np.zeros((self.count, *values.shape[1:]), values.dtype)
            self.columns[name][positions] = values

    def store_by_row(self, group: Group, name: str, values: Array) -> None:
        for position, (a, b) in zip(
            group.positions.tolist(), pairwise(group.chunk.edges.tolist()), strict=True
        ):
            self.extras[position][name] = values[a:b]

    def each_alone(
        self, positions: Indices, indices: Iterable[int], work: Callable[[int], None]
    ) -> None:
        """Do the `work` of each of these series of a group, so that its failure is only its own."""
        for index in indices:
            checkpoint()
            try:
                work(index)
            except FitwellError as error:
                self.fail(positions.item(index), error)

    def summary(self, series: int | None) -> dict[str, Any]:
        weights, numbers = self.columns["weights"], pick(self.columns["statistics"], series)
        return {
            "kind": self.kind,
            "intercept": weights[:, 0] if series is None else weights.item(series, 0),
            "weights": weights[:, 1:].T if series is None else weights[series, 1:],
            "terms": self.design.names,
            "n": numbers["n"],
            "rss": numbers["rss"],
            "mse": numbers["mse"],
            "rmse": numbers["rmse"],
            "r2": numbers["r2"],
            "model": {"centered": self.design.intercept},
        } | self.measures(series, numbers)

    @abstractmethod
    def measures(self, series: int | None, statistics: dict[str, Any]) -> dict[str, Any]:
        """What the kind adds to the summary."""

    def model(
        self,
        series: int,
        spread: Array | None = None,
        curve_deviation: float = math.nan,
        deviation: float = math.nan,
        dof: int | None = 0,
    ) -> dict[str, Any]:
        """The `model` document. The arguments after `series` give it intervals."""
        columns, features = self.columns, len(self.feature_names)
        own = columns["knots"][series], columns["coefficients"][series]
        curve = LinearCurve(
            self.design, *own, spread, curve_deviation, self.null_functions.get(series)
        )
        return model_document(
            self.kind,
            self.feature_names,
            columns["extent"][series, 0, :features],
            columns["extent"][series, 1, :features],
            curve.document(),
            centered=self.design.intercept or series in self.spanning_constant,
            deviation=deviation,
            dof=dof,
            weighted_by=self.weighted_by,
        )


Finish: TypeAlias = Callable[[Group, Any], None]
"""Takes a group from its factors to its rows of the fits."""


def run_stages(chunk: Chunk, positions: Indices, fits: LinearFits, finish: Finish) -> None:
    """Factor the series, and `finish` each group of them."""
    design = fits.design
    if len(positions) > 1:
        shared = is_short(design, chunk.sizes) & ~is_wide_design(design, chunk.sizes)
        if not shared.all():
            fits.each_alone(
                positions,
                np.flatnonzero(~shared),
                lambda i: run_stages(chunk.cut(i, i + 1), positions[i : i + 1], fits, finish),
            )
            if len(others := np.flatnonzero(shared)):
                run_stages(chunk.take(others), positions[others], fits, finish)
            return
    elif is_wide_design(design, chunk.edges.item(1)):
        finish(Group.alone(positions.item(), chunk, factor_rows(chunk.rows, design)), fits)
        return

    series = Series.of(design, chunk.rows, chunk.edges)
    factors, any_flagged = factor_series(series, choose_bases(series))
    group = Group(positions, chunk, series, factors)
    if not any_flagged:
        finish(group, fits)
        return

    def go_on(index: int) -> None:
        own = chunk.cut(index, index + 1)
        finish(
            Group.alone(positions.item(index), own, finish_factor(own.rows, factors, index)), fits
        )

    flagged = flagged_series(factors)
    fits.each_alone(positions, np.flatnonzero(flagged), go_on)
    if not flagged.all():
        finish(group.take(np.flatnonzero(~flagged)), fits)


def report(
    group: Group, estimates: Estimates, parameters: int, include: Collection[str], fits: LinearFits
) -> tuple[dict[str, Any], Factors]:
    """The columns that every linear fit has, in the data's units, and the factors about which R² is
    taken: see `about_mean`. The fits gain their warnings and residuals.
    """
    positions, chunk, series, factors = group
    bases, baseline = factors.bases, factors
    if (factor := factors.alone) is not None:
        fits.extras[positions.item()].setdefault("solver", factor.route)
        if (centred := about_mean(chunk.rows, factor)) is not factor:
            baseline = Factors.of(centred)
            fits.spanning_constant.add(positions.item())
    weights, coefficients = np.empty(estimates.weights.shape), np.empty(estimates.weights.shape)
    statistics, errors = np.empty(len(positions), STATISTICS), np.zeros(len(positions))
    known = factors.figures, factors.sizes, baseline.sizes, factors.term_sizes
    units = bases.y_unit, bases.root_unit
    if _report_each(
        *known, *units, parameters, *estimates, weights, coefficients, statistics, errors
    ):
        for index in np.flatnonzero(errors).tolist():
            _require_finite(statistics["mse"][index], errors[index], coefficients[index])
            own = factors.at(index), estimates.take(slice(index, index + 1)), errors.item(index)
            fits.warnings[positions.item(index)] += _rounding_warnings(*own)
    if absent := chunk.rows.absent_references:
        moved = list(filter(series.design.compares_with_first_level, absent))
        for position in positions.tolist() if moved else ():
            fits.warnings[position].append(_reference_level(moved))
    if "residuals" in include:
        residuals = by_row(series, residuals_of, bases, estimates.coefficients)
        fits.store_by_row(group, "residuals", residuals / bases.y_unit)
    columns = {"weights": weights, "coefficients": coefficients, "statistics": statistics}
    return columns | {"knots": bases.knots, "extent": factors.extent}, baseline


@kernel(
    FIGURES_OUT,
    *[MATRICES] * 3,
    FLOAT,
    FLOAT,
    INT,
    MATRIX,
    MATRIX,
    VECTOR,
    MATRIX_OUT,
    MATRIX_OUT,
    STATISTICS_OUT,
    VECTOR_OUT,
    allocates=False,
)
def _report_each(
    figures: Any,
    sizes: Array,
    baseline_sizes: Array,
    term_sizes: Array,
    y_unit: float,
    root_unit: float,
    parameters: int,
    weights: Array,
    coefficients: Array,
    rss: Array,
    data_weights: Array,
    data_coefficients: Array,
    statistics: Any,
    errors: Array,
) -> bool:
    """Convert each fit to the data's units. Where float64 does not hold it well, `errors` gets the
    rounding error of evaluating its weights. Returns whether there is any such fit."""
    y_exponent, flagged = exponent_of(y_unit), False
    for s, own in enumerate(figures):
        out = statistics[s]
        measure_fit(out, own.n, parameters, rss[s], baseline_sizes[s, NORM, -1] ** 2, own.weight)
        out.rss = rescale(out.rss, 2.0 * (y_exponent + exponent_of(root_unit)))
        out.mse, out.rmse = rescale(out.mse, 2.0 * y_exponent), rescale(out.rmse, y_exponent)
        error = to_data_units(weights[s : s + 1], term_sizes[s], y_unit, data_weights[s : s + 1])
        error += 0.0 * out.mse  # so that the error is NaN if anything has overflowed
        for t in range(coefficients.shape[1]):
            data_coefficients[s, t] = coefficients[s, t] / y_unit
            error += 0.0 * data_coefficients[s, t]
        if not error <= _REPRODUCED * sizes[s, NORM, -1] / math.sqrt(own.weight):
            errors[s], flagged = error, True
    return flagged


def report_dependence(position: int, factor: Factor, fits: LinearFits) -> Mask:
    """Warn that a fit with no penalty has dependent terms. Returns its undetermined weights."""
    checkpoint()
    fits.null_functions[position] = null = null_function(factor)
    _require_finite(0.0, 0.0, null)
    dependent = undetermined(factor, null)
    fits.warnings[position].insert(0, rank_warning(factor, dependent))
    return dependent


def _require_finite(mse: float, error: float, coefficients: Array) -> None:
    if not math.isfinite(mse):
        raise DegenerateData(
            "The squared residuals are too large for float64. Give `y` in larger units.", "/y"
        )
    if not (math.isfinite(error) and all_finite(coefficients)):
        raise DegenerateData(
            "A weight is too large for float64. Change the units of `x` or `y`, centre `x`, "
            "or lower `degree`.",
            "/x",
        )


def _reference_level(categories: list[str]) -> FitWarning:
    message = (
        f"This series has no row at the table's first level of {listed(categories)}, so it takes "
        "its own first level as the reference. Its weights do not mean what those of the other "
        "series do. Choose a level that every series has in `columns.reference`."
    )
    return {"code": "reference_level", "message": message}


def _rounding_warnings(factor: Factor, fits: Estimates, error: float) -> list[FitWarning]:
    """Say why the weights of a fit give its values only to within this `error`, if it matters."""
    shares, names = abs(fits.coefficients[0, 1:]) * factor.norms, factor.basis.design.names
    if EPSILON * shares.sum() > _LOST * factor.y_norm > 0.0:
        raise DegenerateData(
            "Some terms are dependent, and the penalty is too slight to keep the rounding of "
            "`x` from deciding the fit. Remove a feature that repeats others, subtract each "
            "feature's mean from it, or raise the penalty.",
            "/x",
        )
    if EPSILON * shares.sum() > _REPRODUCED * factor.y_norm:
        message = (
            f"The terms {listed(names, np.flatnonzero(shares > factor.y_norm))} are so nearly "
            "dependent that the last digits of the data decide their weights, which cancel. "
            "Remove one of them, or fit ridge."
        )
    elif error > _ROUNDING * abs(factor.extent[:, -3]).max() * factor.basis.y_unit:
        worst = (abs(fits.weights[0, 1:]) * factor.term_sizes[REACH]).argmax()
        message = (
            f"The weights, above all that of `{names[worst]}`, cannot reproduce the fit in "
            "float64: their terms cancel or leave its range. Send `model` to /v1/predict, which "
            "can. For weights to use by hand, centre and scale `x`, lower `degree`, or add a "
            "penalty."
        )
    else:
        return []
    return [{"code": "ill_conditioned", "message": message}]
