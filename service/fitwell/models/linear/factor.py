"""The factor: rows reduced to short columns with the same inner products.

`sizes` has a column for each basis function after the constant, and one for y. Its rows are MEAN
(0 without an intercept), NORM (about that mean), NOISE (the norm of the column's rounding errors)
and TOTAL (its weighted sum, kept only without an intercept).

`term_sizes` has a column for each term. Its rows are MEAN, NORM, EXPONENT (in the data's units
the term is 2^exponent times as large) and REACH (a bound on its magnitude in the data).
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import numba
import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.errors import DegenerateData
from fitwell.models.linear.design import Bases, Basis
from fitwell.models.linear.design.layout import (
    EXPANSION,
    HIGH,
    LAYOUT,
    NONE,
    Layout,
    convert,
    convert_into,
    tabulate,
    unpack,
)
from fitwell.models.linear.passes import Mask
from fitwell.numerics.jit import (
    BOOL,
    FLOAT,
    INTS,
    MATRICES,
    MATRICES_OUT,
    MATRIX,
    MATRIX_OUT,
    VECTOR_OUT,
    kernel,
    subroutine,
)
from fitwell.numerics.simd import greater
from fitwell.numerics.vectors import EPSILON, add_multiple, dot, norm, set_multiple, vector
from fitwell.optimize.records import dtype_of

MEAN, NORM, NOISE, TOTAL = range(4)
EXPONENT, REACH = 2, 3


NOTHING = np.empty((0, 0))
_NO_TERMS = np.empty(0, np.int64)
# Normal equations whose variance inflation factors sum to no more than this keep 11 digits.
SAFE_INFLATION = 1e5

# What QR's own roundings, and data written with 15 digits, leave of a dependent column.
RANK_TOLERANCE = 256 * EPSILON
# Powers about 0 lose as many digits as a variable's offset over its spread, to the degree, has.
_MOST_LOSS = 1e10
# Weights whose terms cancel by more than this no longer give the fitted values to 12 digits.
_CANCELLATION = 1e4


class Estimates(NamedTuple):
    """Several fits, in the units of their basis: a row for each series, or each step of a path."""

    weights: Array
    """The weights of the terms, the intercept first."""
    coefficients: Array
    """The multiples of the basis functions."""
    rss: Array

    def take(self, rows: Indices | slice) -> "Estimates":
        return Estimates(*(part[rows] for part in self))

    def put(self, rows: Indices | Mask | slice, others: "Estimates") -> None:
        for part, other in zip(self, others, strict=True):
            part[rows] = other


@dataclass(slots=True)
class Factor:
    """The R of a QR factorisation of the centred design, in its basis, with Qᵀy beside it."""

    basis: Basis
    n: int
    weight: float
    """The sum of the rows' weights."""
    extent: Array
    """The ranges of the variables, as `summaries` defines them."""
    columns: Array
    """A row for each basis function after the constant, and a last one for y."""
    sizes: Array
    route: str
    pivots: Indices
    """The functions that do not depend on earlier ones. Empty where no triangle was needed."""
    functions: Array
    """Rows of coefficients, of functions orthonormal on the data: the constant (zero without an
    intercept), then one for each entry of a column. Empty for a wide design until `ranked`."""
    inflation: float
    """The sum of the variance inflation factors."""
    least_rss: float
    term_columns: Array
    """Like `columns`, for the terms as the user knows them."""
    term_sizes: Array
    tables: Array
    """See `design.layout`."""
    refined: Array | None = None
    """The high and low parts of least squares, where the fit is so close that it was refined."""
    roots: Array | None = None
    """The square roots of the rows' weights, while `columns` are still the rows, reflected once
    to centre them."""

    @classmethod
    def of(
        cls,
        basis: Basis,
        n: int,
        weight: float,
        extent: Array,
        columns: Array,
        sizes: Array,
        route: str,
        pivots: Indices = _NO_TERMS,
        functions: Array = NOTHING,
        inflation: float = math.inf,
        least_rss: float = 0.0,
    ) -> "Factor":
        described = describe_terms(Bases.of(basis), extent[None], columns[None], sizes[None])
        terms = [array[0] for array in described]
        solved = route, pivots, functions, inflation, least_rss
        return cls(basis, n, weight, extent, columns, sizes, *solved, *terms)

    @property
    def count(self) -> int:
        return self.basis.design.count

    @property
    def rank(self) -> int:
        """Of the centred terms."""
        return int(self.columns.shape[1])

    @property
    def dof(self) -> int:
        return self.n - self.rank - self.basis.centred

    @property
    def relative_error(self) -> float:
        """The relative error of `functions`."""
        return EPSILON * (math.sqrt(self.inflation) if self.route == "qr" else self.inflation)

    @property
    def y_mean(self) -> float:
        return self.sizes.item(MEAN, -1)

    @property
    def y_norm(self) -> float:
        return self.sizes.item(NORM, -1)

    @property
    def means(self) -> Array:
        return self.sizes[MEAN, :-1]

    @property
    def norms(self) -> Array:
        return self.sizes[NORM, :-1]

    @property
    def noise(self) -> Array:
        return self.sizes[NOISE, :-1]

    @property
    def term_means(self) -> Array:
        return self.term_sizes[MEAN, :]

    @property
    def term_norms(self) -> Array:
        return self.term_sizes[NORM, :]

    @property
    def term_noise(self) -> Array:
        return RANK_TOLERANCE * self.term_norms if self.basis.design.mixes_terms else self.noise

    def to_weights(self, coefficients: Array) -> Array:
        """Rows of coefficients in the basis as rows of weights, the intercept first."""
        return convert(self.basis.design.layout, self.tables[HIGH], coefficients)

    def in_data_units(self, weights: Array) -> Array:
        """Rows of weights, the intercept first."""
        out = np.empty(weights.shape)
        to_data_units(weights, self.term_sizes, self.basis.y_unit, out)
        return out

    def from_data_units(self, slopes: Array) -> Array:
        exponents = (
            self.term_sizes[EXPONENT].astype(np.int64) + math.frexp(self.basis.y_unit)[1] - 1
        )
        scaled: Array = np.ldexp(slopes, exponents)
        return scaled

    def mean_squares(self, rss: Array) -> Array:
        """In the data's units."""
        return rss / self.weight / self.basis.y_unit / self.basis.y_unit

    def complete(self, slopes: Array, fitted: Array, *, with_mean: bool = True) -> Estimates:
        """Fits from rows of the terms' weights, and the columns that those give."""
        basis, y_mean = self.basis, self.y_mean if with_mean else 0.0
        weights, coefficients = np.zeros((2, len(slopes), self.count + 1))
        weights[:, 1:] = slopes
        fits = Estimates(weights, coefficients, np.full(len(slopes), self.least_rss))
        functions = self.functions if basis.design.mixes_terms else NOTHING
        own = self.columns, self.sizes, self.term_sizes, functions, self.pivots, basis.centred
        complete_fits(basis.design.layout, self.tables, *own, y_mean, fitted, *fits)
        return fits

    def leading(self, degree: int) -> "Factor":
        """The factor of a polynomial of lower degree."""
        basis = self.basis
        if degree == basis.design.degree:
            return self
        design = basis.design.of_degree(degree)
        count, layout = design.count, design.layout
        pivots = self.pivots[self.pivots < count]
        kept, rank = np.append(np.arange(count), -1), len(pivots)
        dropped = self.columns[-1, rank:]
        return replace(
            self,
            basis=replace(basis, design=design, knots=basis.knots[:, : len(layout.first)].copy()),
            columns=self.columns[kept, :rank],
            sizes=np.ascontiguousarray(self.sizes[:, kept]),
            pivots=pivots,
            functions=self.functions[: rank + 1, : count + 1].copy(),
            least_rss=self.least_rss + float(dropped @ dropped),
            term_columns=self.term_columns[kept, :rank],
            term_sizes=self.term_sizes[:, :count].copy(),
            tables=self.tables[:, : len(layout.support)].copy(),
            refined=None,
        )

    def distant_feature(self) -> str | None:
        """One so far from 0 that its powers are parallel to within rounding."""
        return self.basis.design.distant_variable(self.extent, _MOST_LOSS)

    def require_distinct_powers(self, standardize: bool) -> None:
        """Refuse a fit that rests on differences between powers which this factor has lost."""
        basis, safe = self.basis, self.inflation <= SAFE_INFLATION
        if safe and (self.rank == self.count or (standardize and self.dof == 0)):
            return
        about_data = basis.centred or len(basis.design.multiplied) == 1
        if (
            not (basis.design.mixes_terms and about_data)
            and (name := self.distant_feature()) is not None
        ):
            raise DegenerateData(
                f"`{name}` lies so far from 0, beside its spread, that float64 cannot tell its "
                "powers apart among these terms. Subtract its mean from it, lower `degree`, or "
                "give a larger penalty with `standardize` true."
                + " An intercept may help too."
                * (not about_data),
                "/x",
            )


class Figures:
    """The numbers of a `Factor` that are no arrays. `Factors` has a record for each series."""

    n: int
    rank: int
    weight: float
    inflation: float
    relative_error: float
    least_rss: float
    refined: bool  # whether `least_rss` was taken from the rows
    # The reasons why a series needs steps of its own:
    extreme_units: bool  # products of its numbers could leave float64
    ill_conditioned: bool  # the normal equations have lost too many digits
    irregular: bool  # a term is constant, or the terms may span a constant without an intercept


FIGURES = dtype_of(Figures)
FIGURES_OUT = numba.typeof(np.empty(0, FIGURES))


@dataclass
class Factors:
    """The factors of several series: the arrays of a `Factor`, with a first axis for the series."""

    bases: Bases
    figures: Any
    extent: Array
    columns: Array
    sizes: Array
    pivots: Indices
    functions: Array
    term_columns: Array
    term_sizes: Array
    tables: Array
    refined: Array | None = None
    alone: Factor | None = None
    """The one factor that these are, if it took steps of its own. Only then can terms depend on
    each other."""

    @staticmethod
    def of(factor: Factor) -> "Factors":
        figures = np.zeros(1, FIGURES)
        known = factor.weight, factor.inflation, factor.relative_error, factor.least_rss
        figures[0] = factor.n, factor.rank, *known, False, False, False, False
        factors = Factors(Bases.of(factor.basis), figures, *[a[None] for a in _arrays_of(factor)])
        factors.alone = factor
        return factors

    def at(self, series: int) -> Factor:
        if self.alone is not None:
            return self.alone
        n, rank, weight, inflation, _, least_rss, refined, *_ = self.figures.item(series)
        extent, columns, sizes, pivots, functions, *terms = (a[series] for a in _arrays_of(self))
        if rank < len(pivots):  # the table has room for the terms that proved constant
            columns, terms[0] = columns[:, :rank].copy(), terms[0][:, :rank].copy()
        solved = "normal-equation", pivots[:rank], functions[: rank + 1], inflation, least_rss
        factor = Factor(self.bases.at(series), n, weight, extent, columns, sizes, *solved, *terms)
        factor.refined = self.refined[series] if refined and self.refined is not None else None
        return factor

    def take(self, series: Indices) -> "Factors":
        arrays = [array[series] for array in _arrays_of(self)]
        return Factors(self.bases.take(series), self.figures[series], *arrays)

    @cached_property
    def function_weights(self) -> Array:
        """The orthonormal `functions`, as weights of the terms."""
        weights = np.zeros(self.functions.shape)
        _convert_each(self.bases.design.packed_layout, self.tables, self.functions, weights)
        return weights


_arrays_of = attrgetter(
    "extent", "columns", "sizes", "pivots", "functions", "term_columns", "term_sizes", "tables"
)


@kernel(INTS, MATRICES, MATRICES, MATRICES_OUT, allocates=False)
def _convert_each(packed: Indices, tables: Array, coefficients: Array, weights: Array) -> None:
    layout = unpack(packed)
    for s in range(len(weights)):
        convert_into(layout, tables[s, HIGH], coefficients[s], weights[s])


@kernel(MATRIX_OUT, FLOAT, LAYOUT, MATRIX)
def fill_noise(sizes: Array, weight: float, layout: Layout, knots: Array) -> None:
    """Follow the rounding of each x, to its own last digit, through the basis's products."""
    whole, relative = vector(layout.size), vector(layout.size)
    whole[0] = math.sqrt(weight)
    for block in range(1, len(layout.first)):
        shift, above = abs(knots[0, block] * knots[1, block]), layout.parent[block]
        for level in range(layout.width[block]):
            f, parent = layout.first[block] + level, layout.first[above] + level if above else 0
            whole[f] = math.sqrt(sizes[NORM, f - 1] ** 2 + weight * sizes[MEAN, f - 1] ** 2)
            own = EPSILON * (shift * whole[parent] + whole[f])
            relative[f] = relative[parent] + (own / whole[f] if whole[f] > 0.0 else 0.0)
            sizes[NOISE, f - 1] = relative[f] * whole[f] + RANK_TOLERANCE * sizes[NORM, f - 1]


def describe_terms(
    bases: Bases, extent: Array, columns: Array, sizes: Array
) -> tuple[Array, Array, Array]:
    """For each series: the terms' own columns, `term_sizes`, and the tables of `design.layout`.

    Unless the basis mixes the terms, their centred columns are those of its functions.
    """
    design, count = bases.design, len(columns)
    mixed, tables = design.mixes_terms, np.zeros((count, 3, len(design.layout.support)))
    terms = (
        np.zeros(columns.shape) if mixed else columns,
        np.zeros((count, 4, design.count)),
        tables,
    )
    _describe_each(
        design.packed_layout, bases.knots, bases.units, mixed, extent, columns, sizes, *terms
    )
    return terms


@kernel(INTS, MATRICES, MATRIX, BOOL, *[MATRICES] * 3, *[MATRICES_OUT] * 3, allocates=False)
def _describe_each(
    packed: Indices,
    knots: Array,
    units: Array,
    mixed: bool,
    extent: Array,
    columns: Array,
    sizes: Array,
    term_columns: Array,
    term_sizes: Array,
    tables: Array,
) -> None:
    layout = unpack(packed)
    for s in range(len(columns)):
        tabulate(layout, knots[s], units[s], tables[s])
        _measure_reach(layout, units[s], extent[s], term_sizes[s])
        shares = tables[s, EXPANSION]
        _expand_columns(layout, shares, mixed, columns[s], sizes[s], term_columns[s], term_sizes[s])


@subroutine()
def _measure_reach(layout: Layout, units: Array, extent: Array, term_sizes: Array) -> None:
    """Fill in the EXPONENT and REACH of each term, from those of the term that it multiplies."""
    for block in range(1, len(layout.first)):
        variable, above = layout.variable[block], layout.first[layout.parent[block]] - 1
        exponent, reach = 0.0, 1.0
        if variable != NONE:
            exponent = 0.0 if units[variable] == 1.0 else 1.0 - math.frexp(units[variable])[1]
            reach = greater(-extent[0, variable], extent[1, variable]) * units[variable]
        if above >= 0:
            exponent += term_sizes[EXPONENT, above]
            reach *= term_sizes[REACH, above]
        for t in range(layout.first[block] - 1, layout.first[block] - 1 + layout.width[block]):
            term_sizes[EXPONENT, t], term_sizes[REACH, t] = exponent, reach


@subroutine()
def _expand_columns(
    layout: Layout,
    shares: Array,
    mixed: bool,
    columns: Array,
    sizes: Array,
    term_columns: Array,
    term_sizes: Array,
) -> None:
    """Fill in each term's column, MEAN and NORM, from its `shares` of the basis functions."""
    set_multiple(term_columns[-1], 1.0, columns[-1])
    for block in range(1, len(layout.first)):
        for level in range(layout.width[block]):
            t, parts = layout.first[block] + level - 1, 0.0
            for entry in range(layout.start[block], layout.start[block + 1]):
                s, share = layout.first[layout.support[entry]] + level - 1, shares[entry]
                term_sizes[MEAN, t] += share * (sizes[MEAN, s] if s >= 0 else 1.0)
                if mixed and s >= 0 and share != 0.0:
                    add_multiple(term_columns[t], share, columns[s])
                    parts += abs(share) * sizes[NORM, s]
            term_sizes[NORM, t] = norm(term_columns[t]) if mixed else sizes[NORM, t]
            if mixed and term_sizes[NORM, t] <= RANK_TOLERANCE * parts:
                term_sizes[NORM, t] = 0.0
                set_multiple(term_columns[t], 0.0, term_columns[t])


@kernel(LAYOUT, *[MATRIX] * 5, INTS, BOOL, FLOAT, MATRIX, MATRIX_OUT, MATRIX_OUT, VECTOR_OUT)
def complete_fits(
    layout: Layout,
    tables: Array,
    columns: Array,
    sizes: Array,
    term_sizes: Array,
    functions: Array,
    pivots: Indices,
    centred: bool,
    y_mean: float,
    fitted: Array,
    weights: Array,
    coefficients: Array,
    rss: Array,
) -> None:
    """From rows of the terms' weights and their `fitted` columns, fill in the intercepts and the
    coefficients, and add to each RSS what the fit leaves of the column of y.

    Where the terms cancel, and there are `functions`, the pivots' coefficients come from the fitted
    column instead of from the weights.
    """
    terms, rest = len(columns) - 1, vector(columns.shape[1])
    convert_into(layout, tables[EXPANSION], weights, coefficients)
    for row in range(len(weights)):
        slopes, out, parts = weights[row, 1:], coefficients[row], 0.0
        set_multiple(rest, 1.0, columns[terms])
        add_multiple(rest, -1.0, fitted[row])
        rss[row] += dot(rest, rest)
        weights[row, 0] = y_mean - dot(slopes, term_sizes[MEAN])
        for t in range(terms if len(functions) else 0):
            parts += abs(slopes[t]) * term_sizes[NORM, t]
        if parts > _CANCELLATION * norm(fitted[row]):
            set_multiple(rest, 1.0, fitted[row])
            out[0] = 0.0
            for t in pivots:
                out[t + 1] = 0.0
            for t in range(terms):
                add_multiple(rest, -out[t + 1], columns[t])
            for j in range(len(rest)):
                add_multiple(out, rest[j], functions[j + 1])
        if centred:
            out[0] = y_mean - dot(out[1:], sizes[MEAN])


@subroutine()
def rescale(value: float, exponent: float) -> float:
    """value · 2^exponent, which rounds nothing."""
    return value if exponent == 0.0 else math.ldexp(value, int(exponent))


@subroutine()
def exponent_of(unit: float) -> float:
    """The power of two by which a `unit` is undone."""
    return 0.0 if unit == 1.0 else 1.0 - math.frexp(unit)[1]


@kernel(MATRIX, MATRIX, FLOAT, MATRIX_OUT, allocates=False)
def to_data_units(weights: Array, term_sizes: Array, y_unit: float, out: Array) -> float:
    """Write rows of weights, the intercept first, for the terms and y as they were given.

    Returns the error of evaluating the last row in float64. That is in the fit's unit of y, and is
    not finite if a weight is not.
    """
    error, y_exponent = 0.0, exponent_of(y_unit)
    for row in range(len(weights)):
        out[row, 0] = weights[row, 0] / y_unit + 0.0
        error = EPSILON * abs(weights[row, 0]) + 0.0 * out[row, 0]
        for t in range(weights.shape[1] - 1):
            weight, exponent = weights[row, t + 1], y_exponent - term_sizes[EXPONENT, t]
            out[row, t + 1] = rescale(weight, exponent) + 0.0
            if weight != 0.0:
                lost = abs(rescale(out[row, t + 1], -exponent) - weight)
                error += (EPSILON * abs(weight) + lost) * term_sizes[REACH, t]
    return error
