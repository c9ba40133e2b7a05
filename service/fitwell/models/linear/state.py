"""What the stages know of each series: one record, which they fill in from top to bottom.

A linear fit is solved in a basis that suits the data, and in units that keep its numbers inside
float64. `Answer` is in the data's units, and the rest of `State` in those of the basis.
"""

from functools import lru_cache
from typing import Annotated, Any

from fitwell.arrays import Array, Indices
from fitwell.inference.statistics import Statistics
from fitwell.models.linear.design import Basis, Design
from fitwell.numerics.tables import Format, RecordType, Table, TableType

# `column_stats` has a column for each basis function after the constant, and one for y. Its rows
# are the mean (0 without an intercept), the norm about that mean, the norm of the column's rounding
# errors, and its weighted sum (kept only without an intercept).
MEAN, NORM, NOISE, TOTAL = range(4)
# `term_stats` has a column for each term. After MEAN and NORM, its rows are the power of two by
# which the term is larger in the data's units, and a bound on its magnitude in the data.
EXPONENT, REACH = 2, 3


class Answer(Statistics):
    """The part of the record that is kept, from which the response is written."""

    nodes: Annotated[Array, 2, "blocks"]
    ranges: Annotated[Array, 2, "ranges"]  # as `summaries` defines it
    weights: Annotated[Array, "size"]  # of the terms, the intercept first
    coefficients: Annotated[Array, "size"]  # of the basis functions
    norms: Annotated[Array, 1, 4]  # as `conditioning` defines them
    centered: bool  # whether R² is about the mean

    # A penalised fit:
    tau: float
    mu: float
    ridge: float  # τ in the units of the basis
    descended: bool  # whether a kink of the penalty matters, so that Cholesky's method is no use
    converged: bool
    iterations: int
    duality_gap: float

    # Least squares:
    table: Annotated[Array, 5, "size"]  # each weight's error, t, p-value and limits
    design_rank: int  # which counts the weights that rest on a bound too
    adjusted_r2: float
    f_statistic: float
    f_p_value: float
    t_dof: float  # the degrees of freedom of the tests, which are infinite under known noise
    deviation: float  # of a reading of weight 1
    spread_deviation: float  # of the fit along each function of its spread


class State(Answer):
    # The rest of the `Basis`:
    units: Annotated[Array, "variables"]
    y_unit: float
    root_unit: float

    # The `Factor`, but for its matrices:
    weight: float
    column_stats: Annotated[Array, 4, "size"]
    term_stats: Annotated[Array, 4, "terms"]
    tables: Annotated[Array, 3, "entries"]
    pivots: Annotated[Indices, "terms"]
    factor_rank: int
    inflation: float
    relative_error: float
    least_rss: float
    # The reasons why a factor needs steps of its own:
    extreme_units: bool  # products of its numbers could leave float64
    ill_conditioned: bool  # the normal equations have lost too many digits
    irregular: bool  # a term is constant, or the terms may span a constant without an intercept

    # The refinement of least squares:
    exact: Annotated[Array, 2, "size"]  # the high and the low parts of the coefficients
    cancelled: float  # the sum of squares that `least_rss` was subtracted from
    moved: float  # how far the last step moved the fit: infinite at first, and 0 when it is done
    refined: bool

    # The `PenalisedProblem`:
    penalty: Annotated[Array, 4, "terms"]
    scales: Annotated[Array, "terms"]
    tau_root: float
    mu_root: float
    objective_root: float
    threshold: float
    failures: int  # how many of the last rounds of descent met terms that are nearly dependent

    # The `Estimates`:
    solution: Annotated[Array, 2, "size"]  # its weights and its coefficients
    solution_rss: float
    rounding: float  # the error of evaluating the weights in float64, if it is too large


STATE, STATES = RecordType(State), TableType(State)
"""The types of a record and of a table in the signature of a kernel."""


@lru_cache(maxsize=64)
def formats_of(design: Design) -> tuple[Format, Format]:
    """The formats of `State` and of `Answer` for a design."""
    layout, variables = design.layout, len(design.features.names) + len(design.derived)
    sizes = {"size": layout.size, "terms": design.count, "blocks": len(layout.first)}
    sizes |= {"variables": variables, "ranges": variables + 3, "entries": len(layout.support)}
    return Format.of(State, **sizes), Format.of(Answer, **sizes)


def records_of(design: Design, states: Table) -> Any:
    return formats_of(design)[0].records(states)


def state_with(basis: Basis, **fields: Any) -> Table:
    """The table of one series, which has this basis and these other fields."""
    record = records_of(basis.design, states := formats_of(basis.design)[0].zeros(1))
    record["nodes"], record["units"] = basis.nodes, basis.units
    record["y_unit"], record["root_unit"] = basis.y_unit, basis.root_unit
    for name, value in fields.items():
        record[name] = value
    return states


def basis_in(design: Design, record: Any) -> Basis:
    units = float(record["y_unit"]), float(record["root_unit"])
    return Basis(design, record["nodes"], record["units"], *units)
