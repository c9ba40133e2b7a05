"""The stages that all linear fits share, and the columns that they write.

The series of a chunk go through each stage together, as a `Group`. A stage flags those for which
it is not enough. Each of them goes on from there as a group of one, through the same later stages
and into the same columns.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Chunk, Rows
from fitwell.errors import DegenerateData, FitwellError
from fitwell.inference.document import ALWAYS_COVARIANCE, model_document
from fitwell.inference.statistics import measure_fit
from fitwell.limits import Limits
from fitwell.models.kind import Footprint
from fitwell.models.linear.conditioning import condition_numbers
from fitwell.models.linear.curve import LinearCurve
from fitwell.models.linear.design import Design, design_for, listed
from fitwell.models.linear.design.layout import LAYOUT, Layout
from fitwell.models.linear.factor import (
    Estimates,
    Factor,
    Factors,
    exponent_of,
    rescale,
    to_data_units,
)
from fitwell.models.linear.factoring import (
    choose_bases,
    factor_rows,
    factor_series,
    finish_factor,
    flagged_series,
    is_wide_design,
    with_spanned_constant,
)
from fitwell.models.linear.influence import residuals_of
from fitwell.models.linear.least_squares import null_function, rank_warning, undetermined
from fitwell.models.linear.passes import WAVE_CELLS, Mask, Series, is_short
from fitwell.models.linear.state import NORM, REACH, STATES, formats_of
from fitwell.numerics.jit import FLOAT, INT, kernel
from fitwell.numerics.tables import Table
from fitwell.numerics.vectors import EPSILON, all_finite, largest, set_multiple
from fitwell.results.fits import Fits, pick
from fitwell.runtime.budget import checkpoint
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
    """The size by which a server admits a fit. It refuses one that is past the limits. `degree`
    overrides the spec's."""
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
    def alone(position: int, chunk: Chunk, factors: Factors) -> "Group":
        """The group of a chunk of one series, whose factor was made by itself."""
        series = Series.of(factors.design, chunk.rows, chunk.edges)
        return Group(np.array([position]), chunk, series, factors)

    def take(self, indices: Indices) -> "Group":
        if len(indices) == len(self.positions):
            return self
        first = indices.item(0)
        chunk = self.chunk.take(indices) if len(indices) > 1 else self.chunk.cut(first, first + 1)
        series = Series.of(self.series.design, chunk.rows, chunk.edges)
        return Group(self.positions[indices], chunk, series, self.factors.take(indices))

    def split(
        self,
        flagged: Mask,
        fits: "LinearFits",
        alone: Callable[[int], None],
        together: Callable[["Group"], None],
    ) -> None:
        """Go on `alone` with the index of each flagged series, and `together` with the others."""
        for index in np.flatnonzero(flagged).tolist():
            fits.attempt(self.positions.item(index), partial(alone, index))
        if not flagged.all():
            together(self.take(np.flatnonzero(~flagged)))


class LinearFits(Fits):
    """Linear fits as columns: the records of `Answer`, and any arrays that the spec asks for."""

    def __init__(self, chunk: Chunk, kind: str, design: Design) -> None:
        super().__init__(chunk)
        self.kind, self.design = kind, design
        self.columns: dict[str, Any] = {}
        self.null_functions: dict[int, Array] = {}
        """That of each series whose terms are dependent: see `LinearCurve.null`."""

    def store(self, group: Group, **columns: Array) -> None:
        """Write the rows of a group. The arrays of a whole chunk become the columns themselves."""
        columns["answers"] = formats_of(self.design)[1].copy_from(group.factors.states)
        if len(group.positions) == self.count:
            self.columns = columns
            return
        for name, values in columns.items():
            if name not in self.columns:
                self.columns[name] = np.zeros((self.count, *values.shape[1:]), values.dtype)
            self.columns[name][group.positions] = values

    def store_by_row(self, group: Group, name: str, values: Array) -> None:
        edges = group.chunk.edges.tolist()
        for index, position in enumerate(group.positions.tolist()):
            self.extras[position][name] = values[edges[index] : edges[index + 1]]

    def attempt(self, position: int, work: Callable[[], None]) -> None:
        """Do the work of one series, so that its failure is only its own."""
        checkpoint()
        try:
            work()
        except FitwellError as error:
            self.fail(position, error)

    def summary(self, series: int | None) -> dict[str, Any]:
        answer = pick(self.columns["answers"], series)
        weights = answer["weights"].T
        members = {
            "kind": self.kind,
            "intercept": weights[0] if series is None else weights.item(0),
            "weights": weights[1:],
            "terms": self.design.names,
            "n": answer["n"],
            "rss": answer["rss"],
            "mse": answer["mse"],
            "rmse": answer["rmse"],
            "r2": answer["r2"],
            "model": {"centered": self.design.intercept},
        }
        return members | self.measures(series, answer)

    @abstractmethod
    def measures(self, series: int | None, answer: dict[str, Any]) -> dict[str, Any]:
        """What the kind adds to the summary."""

    def details(self, series: int) -> dict[str, Any]:
        """A series that went on alone names its solver in `extras`, which overrides this one."""
        answer, features = self.columns["answers"][series], len(self.feature_names)
        curve = LinearCurve(self.design, answer["nodes"], answer["coefficients"])
        curve.null, ranges, dof = self.null_functions.get(series), answer["ranges"], answer["t_dof"]
        if "spread" in self.columns:
            curve.spread = self.columns["spread"][series]
            curve.deviation = float(answer["spread_deviation"])
        return {
            "solver": "coordinate-descent" if answer["descended"] else "normal-equation",
            "condition_numbers": condition_numbers(answer["norms"].tolist()[0], answer["ridge"]),
            "model": model_document(
                self.kind,
                self.feature_names,
                ranges[0, :features],
                ranges[1, :features],
                curve.document(),
                centered=bool(answer["centered"]),
                deviation=float(answer["deviation"]),
                dof=None if dof == math.inf else int(dof),
                weighted_by=self.weighted_by,
            ),
        }


def run_stages(
    chunk: Chunk, positions: Indices, fits: LinearFits, finish: Callable[[Group, Any], None]
) -> None:
    """Factor the series, and let `finish` take each group of them on to its rows of the fits."""
    design = fits.design
    if len(positions) > 1:
        shared = is_short(design, chunk.sizes) & ~is_wide_design(design, chunk.sizes)
        if not shared.all():  # long series are read in pieces, and wide ones have no Gram matrix
            for index in np.flatnonzero(~shared).tolist():
                own = chunk.cut(index, index + 1), positions[index : index + 1]
                fits.attempt(positions.item(index), partial(run_stages, *own, fits, finish))
            if len(others := np.flatnonzero(shared)):
                run_stages(chunk.take(others), positions[others], fits, finish)
            return
    elif is_wide_design(design, chunk.edges.item(1)):
        factors = Factors.of(factor_rows(chunk.rows, design))
        finish(Group.alone(positions.item(), chunk, factors), fits)
        return

    series = Series.of(design, chunk.rows, chunk.edges)
    factors, any_flagged = factor_series(series, choose_bases(series))
    group = Group(positions, chunk, series, factors)
    if not any_flagged:
        finish(group, fits)
        return

    def go_on(index: int) -> None:
        own = chunk.cut(index, index + 1)
        factor = finish_factor(own.rows, factors, index)
        finish(Group.alone(positions.item(index), own, Factors.of(factor)), fits)

    group.split(flagged_series(factors), fits, go_on, lambda others: finish(others, fits))


def report(
    group: Group, parameters: int, include: Collection[str], fits: LinearFits
) -> Factor | None:
    """Write each solution in the data's units, with its warnings and its residuals.

    Where the terms of one series span a constant without an intercept, R² is about the mean. This
    then returns the factor that has an intercept.
    """
    (positions, chunk, series, factors), baseline = group, None
    if (factor := factors.alone) is not None:
        if not factors.records["descended"].item():
            fits.extras[positions.item()]["solver"] = factor.route
        baseline = with_spanned_constant(chunk.rows, factor)
    y_norm = math.nan if baseline is None else baseline.y_norm
    if _report_each(factors.design.layout.record, factors.states, parameters, y_norm):
        for index in np.flatnonzero(factors.records["rounding"]).tolist():
            state = factors.records[index]
            _require_finite(state["mse"], state["rounding"], state["coefficients"])
            own = factors.at(index), factors.estimates(index), float(state["rounding"])
            fits.warnings[positions.item(index)] += _rounding_warnings(*own)
    if absent := chunk.rows.absent_references:
        moved = list(filter(series.design.compares_with_first_level, absent))
        for position in positions.tolist() if moved else ():
            fits.warnings[position].append(_reference_level(moved))
    if "residuals" in include:
        residuals = series.gather(partial(residuals_of, factors.design.layout, factors.states))
        unit = factors.records["y_unit"][0]
        fits.store_by_row(group, "residuals", np.concatenate(residuals) / unit)
    return baseline


@kernel(LAYOUT, STATES, INT, FLOAT, allocates=False)
def _report_each(layout: Layout, states: Table, parameters: int, centred_norm: float) -> bool:
    """Returns whether float64 holds any of the fits poorly. `centred_norm` is that of y about its
    mean, if the terms span a constant of their own, and otherwise NaN."""
    spanning, flagged = not math.isnan(centred_norm), False
    for s in range(len(states)):
        state = states[s]
        y_norm, exponent = state.column_stats[NORM, -1], exponent_of(state.y_unit)
        total = (centred_norm if spanning else y_norm) ** 2
        state.centered, state.deviation = layout.centred or spanning, math.nan
        measure_fit(state, state.n, parameters, state.solution_rss, total, state.weight)
        squared = 2.0 * (exponent + exponent_of(state.root_unit))
        state.rss = rescale(state.rss, squared)
        state.reduced_chi2 = rescale(state.reduced_chi2, squared)
        state.mse, state.rmse = rescale(state.mse, 2.0 * exponent), rescale(state.rmse, exponent)
        error = to_data_units(state.solution[0], state.term_stats, state.y_unit, state.weights)
        set_multiple(state.coefficients, 1.0 / state.y_unit, state.solution[1])
        error += 0.0 * (state.mse + largest(state.coefficients))  # NaN if one has overflowed
        if not error <= _REPRODUCED * y_norm / math.sqrt(state.weight):
            state.rounding, flagged = error, True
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
    elif error > _ROUNDING * abs(factor.ranges[:, -3]).max() * factor.basis.y_unit:
        worst = (abs(fits.weights[0, 1:]) * factor.term_stats[REACH]).argmax()
        message = (
            f"The weights, above all that of `{names[worst]}`, cannot reproduce the fit in "
            "float64: their terms cancel or leave its range. Send `model` to /v1/predict, which "
            "can. For weights to use by hand, centre and scale `x`, lower `degree`, or add a "
            "penalty."
        )
    else:
        return []
    return [{"code": "ill_conditioned", "message": message}]
