"""The factor: rows reduced to short columns with the same inner products.

A `Factor` is that of one series, as the solvers that work alone take it. `Factors` are those of
several, as the stages take them.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.errors import DegenerateData
from fitwell.models.linear.design import Basis, Design
from fitwell.models.linear.design.layout import (
    EXPANSION,
    HIGH,
    LAYOUT,
    NONE,
    Layout,
    add_shares,
    convert,
    recode,
    tabulate,
)
from fitwell.models.linear.passes import Mask
from fitwell.models.linear.state import (
    EXPONENT,
    MEAN,
    NOISE,
    NORM,
    REACH,
    STATE,
    State,
    basis_in,
    records_of,
    state_with,
)
from fitwell.numerics.jit import FLOAT, INTS, MATRIX, MATRIX_OUT, VECTOR_OUT, kernel, subroutine
from fitwell.numerics.simd import greater
from fitwell.numerics.tables import Table, take
from fitwell.numerics.vectors import EPSILON, add_multiple, dot, norm, set_multiple, vector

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
    ranges: Array
    """The ranges of the variables, as `summaries` defines them."""
    columns: Array
    """A row for each basis function after the constant, and a last one for y."""
    column_stats: Array
    route: str
    pivots: Indices
    """The functions that do not depend on earlier ones. Empty where no triangle was needed."""
    orthonormal: Array
    """Rows of coefficients, of functions orthonormal on the data: the constant (zero without an
    intercept), then one for each entry of a column. Empty for a wide design until `ranked`."""
    inflation: float
    """The sum of the variance inflation factors."""
    least_rss: float
    term_columns: Array
    """Like `columns`, for the terms as the user knows them."""
    term_stats: Array
    tables: Array
    """The tables that convert between basis and terms, as `design.layout` defines them."""
    refined: Array | None = None
    """The high and low parts of least squares, where the fit is so close that it was refined."""
    roots: Array | None = None
    """The square roots of the rows' weights, while `columns` are still the rows, reflected once
    to centre them."""

    @staticmethod
    def of(
        basis: Basis, n: int, weight: float, ranges: Array, columns: Array, stats: Array
    ) -> "Factor":
        """The factor that these centred columns are as they stand, with no triangle."""
        layout, state = (basis.design.layout, state_with(basis, ranges=ranges, column_stats=stats))
        term_columns = np.zeros(columns.shape) if layout.mixed else columns
        describe_terms(layout.record, state, columns, term_columns)
        own = records_of(basis.design, state)[0]
        unranked = "normal-equation", _NO_TERMS, NOTHING, math.inf, 0.0
        terms = term_columns, own["term_stats"], own["tables"]
        return Factor(basis, n, weight, ranges, columns, stats, *unranked, *terms)

    @property
    def count(self) -> int:
        return self.basis.design.count

    @property
    def rank(self) -> int:
        """The rank of the centred terms."""
        return int(self.columns.shape[1])

    @property
    def dof(self) -> int:
        return self.n - self.rank - self.basis.centred

    @property
    def relative_error(self) -> float:
        """The relative error of the orthonormal functions."""
        return EPSILON * (math.sqrt(self.inflation) if self.route == "qr" else self.inflation)

    @property
    def y_mean(self) -> float:
        return self.column_stats.item(MEAN, -1)

    @property
    def y_norm(self) -> float:
        return self.column_stats.item(NORM, -1)

    @property
    def means(self) -> Array:
        return self.column_stats[MEAN, :-1]

    @property
    def norms(self) -> Array:
        return self.column_stats[NORM, :-1]

    @property
    def noise(self) -> Array:
        return self.column_stats[NOISE, :-1]

    @property
    def term_means(self) -> Array:
        return self.term_stats[MEAN, :]

    @property
    def term_norms(self) -> Array:
        return self.term_stats[NORM, :]

    @property
    def term_noise(self) -> Array:
        return RANK_TOLERANCE * self.term_norms if self.basis.design.layout.mixed else self.noise

    def to_weights(self, coefficients: Array) -> Array:
        """Convert rows of coefficients in the basis to rows of weights, the intercept first."""
        return convert(self.basis.design.layout, self.tables[HIGH], coefficients)

    @property
    def exponents(self) -> Indices:
        """The power of two by which each weight, the intercept first, exceeds that in the data."""
        own = np.append(0, self.term_stats[EXPONENT]).astype(np.int64)
        return own + (math.frexp(self.basis.y_unit)[1] - 1)

    def in_data_units(self, weights: Array) -> Array:
        """Convert rows of weights, the intercept first."""
        scaled: Array = np.ldexp(weights, -self.exponents) + 0.0
        return scaled

    def mean_squares(self, rss: Array) -> Array:
        """Convert sums of squares in the basis to weighted means in the data's units."""
        return rss / self.weight / self.basis.y_unit / self.basis.y_unit

    def complete(self, slopes: Array, fitted: Array, *, with_mean: bool = True) -> Estimates:
        """Fits from rows of the terms' weights, and the columns that those give."""
        basis, y_mean = self.basis, self.y_mean if with_mean else 0.0
        weights, coefficients = np.zeros((2, len(slopes), self.count + 1))
        weights[:, 1:] = slopes
        fits = Estimates(weights, coefficients, np.full(len(slopes), self.least_rss))
        functions = self.orthonormal if basis.design.layout.mixed else NOTHING
        own = self.tables, self.columns, self.column_stats, self.term_stats, functions, self.pivots
        complete_fits(basis.design.layout.record, *own, y_mean, fitted, *fits)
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
            basis=replace(basis, design=design, nodes=basis.nodes[:, : len(layout.first)].copy()),
            columns=self.columns[kept, :rank],
            column_stats=np.ascontiguousarray(self.column_stats[:, kept]),
            pivots=pivots,
            orthonormal=self.orthonormal[: rank + 1, : count + 1].copy(),
            least_rss=self.least_rss + float(dropped @ dropped),
            term_columns=self.term_columns[kept, :rank],
            term_stats=self.term_stats[:, :count].copy(),
            tables=self.tables[:, : len(layout.support)].copy(),
            refined=None,
        )

    def distant_feature(self) -> str | None:
        """The name of a feature so far from 0 that its powers are parallel to within rounding."""
        return self.basis.design.distant_variable(self.ranges, _MOST_LOSS)

    def require_distinct_powers(self, standardize: bool) -> None:
        """Refuse a fit that rests on differences between powers which this factor has lost."""
        basis, safe = self.basis, self.inflation <= SAFE_INFLATION
        if safe and (self.rank == self.count or (standardize and self.dof == 0)):
            return
        about_data = basis.centred or len(basis.design.multiplied) == 1
        name = None if basis.design.layout.mixed and about_data else self.distant_feature()
        if name is not None:
            raise DegenerateData(
                f"`{name}` lies so far from 0, beside its spread, that float64 cannot tell its "
                "powers apart among these terms. Subtract its mean from it, lower `degree`, or "
                "give a larger penalty with `standardize` true."
                + ("" if about_data else " An intercept may help too."),
                "/x",
            )


@dataclass(slots=True)
class Factors:
    """The states of several series, and the matrices of their factors, whose shapes vary with the
    rank. Each of those has a first axis for the series."""

    design: Design
    states: Table
    columns: Array
    term_columns: Array
    orthonormal: Array
    orthonormal_weights: Array
    """The `orthonormal` functions, as weights of the terms."""
    alone: Factor | None = None
    """The one factor that these are, if it took steps of its own. Only then can terms depend on
    each other."""

    @staticmethod
    def of(factor: Factor, **fields: Any) -> "Factors":
        """Wrap one factor for the stages. `fields` are other members of its `State`."""
        fields |= {name: getattr(factor, name) for name in _IN_STATE}
        states = state_with(factor.basis, factor_rank=factor.rank, **fields)
        weights = factor.to_weights(factor.orthonormal) if len(factor.orthonormal) else NOTHING
        matrices = factor.columns[None], factor.term_columns[None], factor.orthonormal[None]
        factors = Factors(factor.basis.design, states, *matrices, weights[None], factor)
        factors.records["pivots"][0, : len(factor.pivots)] = factor.pivots
        return factors

    @property
    def records(self) -> Any:
        return records_of(self.design, self.states)

    def at(self, series: int) -> Factor:
        if self.alone is not None:
            return self.alone
        own = self.records[series]
        # The table has room for the terms that proved constant, which this leaves out.
        rank = int(own["factor_rank"])
        return Factor(
            basis_in(self.design, own),
            int(own["n"]),
            float(own["weight"]),
            own["ranges"],
            np.ascontiguousarray(self.columns[series, :, :rank]),
            own["column_stats"],
            "normal-equation",
            own["pivots"][:rank],
            self.orthonormal[series, : rank + 1],
            float(own["inflation"]),
            float(own["least_rss"]),
            np.ascontiguousarray(self.term_columns[series, :, :rank]),
            own["term_stats"],
            own["tables"],
            own["exact"] if own["refined"] else None,
        )

    def take(self, series: Indices) -> "Factors":
        matrices = self.columns[series], self.term_columns[series], self.orthonormal[series]
        return Factors(
            self.design, take(self.states, series), *matrices, self.orthonormal_weights[series]
        )

    def estimates(self, series: int) -> Estimates:
        own = self.records[series]
        return Estimates(
            own["solution"][:1].copy(), own["solution"][1:].copy(), np.array([own["solution_rss"]])
        )

    def keep(self, series: int, estimates: Estimates) -> None:
        """Write the solution of a series that was solved alone."""
        own = self.records[series]
        own["solution"][:1], own["solution"][1:], (own["solution_rss"],) = estimates


_IN_STATE = (
    "n",
    "weight",
    "ranges",
    "column_stats",
    "term_stats",
    "tables",
    "inflation",
    "relative_error",
    "least_rss",
)


@kernel(MATRIX_OUT, FLOAT, LAYOUT, MATRIX)
def fill_noise(stats: Array, weight: float, layout: Layout, nodes: Array) -> None:
    """Follow the rounding of each x, to its own last digit, through the basis's products."""
    whole, relative = vector(layout.size), vector(layout.size)
    whole[0] = math.sqrt(weight)
    for block in range(1, len(layout.first)):
        shift, above = abs(nodes[0, block] * nodes[1, block]), layout.parent[block]
        for level in range(layout.width[block]):
            f, parent = layout.first[block] + level, layout.first[above] + level if above else 0
            whole[f] = math.sqrt(stats[NORM, f - 1] ** 2 + weight * stats[MEAN, f - 1] ** 2)
            own = EPSILON * (shift * whole[parent] + whole[f])
            relative[f] = relative[parent] + (own / whole[f] if whole[f] > 0.0 else 0.0)
            stats[NOISE, f - 1] = relative[f] * whole[f] + RANK_TOLERANCE * stats[NORM, f - 1]


@kernel(LAYOUT, STATE, MATRIX, MATRIX_OUT, allocates=False)
def describe_terms(layout: Layout, state: State, columns: Array, term_columns: Array) -> None:
    """Fill in the terms' own columns, `term_stats`, and the tables of `design.layout`.

    Unless the basis mixes the terms, their centred columns are those of its functions.
    """
    units, stats, term_stats = state.units, state.column_stats, state.term_stats
    tabulate(layout, state.nodes, units, state.tables)
    set_multiple(term_columns[-1], 1.0, columns[-1])
    for block in range(1, len(layout.first)):
        variable, above = layout.variable[block], layout.first[layout.parent[block]] - 1
        exponent, reach = 0.0, 1.0
        if variable != NONE:
            exponent = exponent_of(units[variable])
            reach = greater(-state.ranges[0, variable], state.ranges[1, variable]) * units[variable]
        if above >= 0:
            exponent += term_stats[EXPONENT, above]
            reach *= term_stats[REACH, above]
        for level in range(layout.width[block]):
            t, parts = layout.first[block] + level - 1, 0.0
            term_stats[EXPONENT, t], term_stats[REACH, t] = exponent, reach
            for entry in range(layout.start[block], layout.start[block + 1]):
                s = layout.first[layout.support[entry]] + level - 1
                share = state.tables[EXPANSION, entry]
                term_stats[MEAN, t] += share * (stats[MEAN, s] if s >= 0 else 1.0)
                if layout.mixed and s >= 0 and share != 0.0:
                    add_multiple(term_columns[t], share, columns[s])
                    parts += abs(share) * stats[NORM, s]
            term_stats[NORM, t] = parts if layout.mixed else stats[NORM, t]
    if not layout.mixed:
        return
    steps = layout.recoding[:, ::-1]
    recode(steps, -1, term_stats[MEAN])
    recode(steps, 1, term_stats[NORM])
    for entry in range(term_columns.shape[1]):
        recode(steps, -1, term_columns[:, entry])
    for t in range(layout.size - 1):
        parts, term_stats[NORM, t] = term_stats[NORM, t], norm(term_columns[t])
        if term_stats[NORM, t] <= RANK_TOLERANCE * parts:
            term_stats[NORM, t] = 0.0
            set_multiple(term_columns[t], 0.0, term_columns[t])


@kernel(LAYOUT, *[MATRIX] * 5, INTS, FLOAT, MATRIX, MATRIX_OUT, MATRIX_OUT, VECTOR_OUT)
def complete_fits(
    layout: Layout,
    tables: Array,
    columns: Array,
    stats: Array,
    term_stats: Array,
    functions: Array,
    pivots: Indices,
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
    of_blocks = weights.copy() if len(layout.recoding) else weights
    for row in range(len(weights)):
        recode(layout.recoding[::-1], -1, of_blocks[row, 1:])
    add_shares(layout, tables[EXPANSION], of_blocks, coefficients)
    for row in range(len(weights)):
        slopes, out, parts = weights[row, 1:], coefficients[row], 0.0
        set_multiple(rest, 1.0, columns[terms])
        add_multiple(rest, -1.0, fitted[row])
        rss[row] += dot(rest, rest)
        weights[row, 0] = y_mean - dot(slopes, term_stats[MEAN])
        for t in range(terms if len(functions) else 0):
            parts += abs(slopes[t]) * term_stats[NORM, t]
        if parts > _CANCELLATION * norm(fitted[row]):
            set_multiple(rest, 1.0, fitted[row])
            out[0] = 0.0
            for t in pivots:
                out[t + 1] = 0.0
            for t in range(terms):
                add_multiple(rest, -out[t + 1], columns[t])
            for j in range(len(rest)):
                add_multiple(out, rest[j], functions[j + 1])
        if layout.centred:
            out[0] = y_mean - dot(out[1:], stats[MEAN])


@subroutine()
def rescale(value: float, exponent: float) -> float:
    """value · 2^exponent, which rounds nothing."""
    return value if exponent == 0.0 else math.ldexp(value, int(exponent))


@subroutine()
def exponent_of(unit: float) -> float:
    """The power of two by which a `unit` is undone."""
    return 0.0 if unit == 1.0 else 1.0 - math.frexp(unit)[1]


@subroutine()
def to_data_units(weights: Array, term_stats: Array, y_unit: float, out: Array) -> float:
    """Write the weights, the intercept first, for the terms and y as they were given.

    Returns the error of evaluating them in float64. That is in the fit's unit of y, and is not
    finite if a weight is not.
    """
    out[0], y_exponent = weights[0] / y_unit + 0.0, exponent_of(y_unit)
    error: float = EPSILON * abs(weights[0]) + 0.0 * out[0]
    for t in range(len(weights) - 1):
        weight, exponent = weights[t + 1], y_exponent - term_stats[EXPONENT, t]
        out[t + 1] = rescale(weight, exponent) + 0.0
        if weight != 0.0:
            lost = abs(rescale(out[t + 1], -exponent) - weight)
            error += (EPSILON * abs(weight) + lost) * term_stats[REACH, t]
    return error
