"""The columns of a linear fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Data, Rows
from fitwell.errors import DegenerateData, InvalidRequest, TooLarge, pointer_to, row_name
from fitwell.limits import Limits
from fitwell.models.linear.design.layout import Layout, lay_out, plane_layout
from fitwell.models.linear.design.terms import (
    Block,
    Coding,
    Derived,
    Features,
    Variables,
    code_levels,
    count_polynomial,
    polynomial_blocks,
    spelling,
    term_blocks,
)
from fitwell.numerics.vectors import all_finite

_NAMES_SHOWN = 6


@dataclass(frozen=True, eq=False)
class Design:
    """The terms of a linear fit. Fits of one spec share it, so nothing in it may be changed."""

    features: Features
    terms: tuple[str, ...] | None
    """The terms as the request gave them, or None for a polynomial of `degree`."""
    degree: int
    intercept: bool
    """Whether the basis may shift the terms by a constant."""
    coding: Coding
    """This decides which levels have columns, so `with_intercept` leaves it as it is."""
    limits: Limits
    _blocks: Sequence[Block] | None
    """None for the features as they are, which may be many thousands and are seldom listed."""
    derived: Sequence[Derived]
    layout: Layout

    def __reduce__(self) -> tuple[Any, ...]:
        recipe = self.features, self.terms, self.degree, self.intercept, self.coding, self.limits
        return _design, recipe

    @cached_property
    def count(self) -> int:
        """The number of columns, which a response calls its terms."""
        return self.layout.size - 1

    @cached_property
    def blocks(self) -> Sequence[Block]:
        return (
            polynomial_blocks(self.features, 1, self.coding)
            if self._blocks is None
            else self._blocks
        )

    @cached_property
    def cells(self) -> int:
        """The numbers that a row needs. A block needs one, however many levels it has."""
        return len(self.layout.first) - 1 + len(self.derived)

    @cached_property
    def pointer(self) -> str:
        """The field of the request that decides how many terms there are."""
        return _blamed(self.terms, self.degree)

    @property
    def names(self) -> list[str]:
        return self._names.copy()

    @cached_property
    def _names(self) -> list[str]:
        if self._blocks is None:
            return list(self.features.names)
        return [name for block in self.blocks for name in block.names(self.features)]

    def columns_of(self, name: str) -> Indices | None:
        """The one column of this name, or all of those that a category gives a term."""
        columns = self._columns.get(name, self._columns.get(spelling(name)))
        return None if columns is None else np.arange(columns.start, columns.stop)

    def require_named(self, spec: Any) -> None:
        """Refuse a name in `bounds` or `penalty_factors` that stands for no term."""
        for field in ("bounds", "penalty_factors"):
            for name in spec.__dict__.get(field, ()):
                if self.columns_of(name) is None:
                    raise InvalidRequest(
                        f"`{field}` names `{name}`, which is not a term. "
                        f"The terms are {listed(self._names)}."
                        + (" The intercept is always free." if name == "intercept" else ""),
                        pointer_to(field, name),
                    )

    @cached_property
    def _columns(self) -> dict[str, range]:
        columns, start = dict[str, range](), 0
        for block in self.blocks:  # a term's blocks are neighbours
            first = columns[block.name].start if block.name in columns else start
            start += block.width
            columns[block.name] = range(first, start)
        columns |= {name: range(at, at + 1) for at, name in enumerate(self._names)}
        # In one series of a batch a category may have a single level, and so no column.
        lone = [self.features.names[at] for at, levels in self.features.levels if len(levels) == 1]
        for name in (self.terms or lone) if lone else ():
            columns.setdefault(name, range(0))
        return {spelling(name): found for name, found in columns.items()} | columns

    @cached_property
    def has_first_levels(self) -> bool:
        """Whether the first level of some category has a column."""
        return any(block.product.full for block in self._blocks or ())

    def compares_with_first_level(self, name: str) -> bool:
        """Whether the meaning of some weight depends on which level of this category is first."""
        at = self.features.names.index(name)
        if self.features.sizes()[at] == 1:
            return True
        return any(at in p.categories and at not in p.full for p, _, _, _ in self.blocks)

    @cached_property
    def multiplied(self) -> Indices:
        """The variables by which one term is multiplied to give another."""
        layout = self.layout
        return np.unique(layout.variable[layout.parent > 0])

    @cached_property
    def top_power(self) -> int:
        """The most numbers that a term multiplies."""
        return max([1, *(len(block.product.numbers) for block in self.blocks)])

    def distant_variable(self, ranges: Array, loss: float) -> str | None:
        """A variable so far from 0 that its powers lose more than the factor `loss` in accuracy.

        That factor is its distance from 0 over half its range, raised to the highest power.
        """
        low, high = ranges[:, self.multiplied]
        distant = (abs(low + high) > loss ** (1.0 / self.top_power) * (high - low)) & (high > low)
        if not distant.any():
            return None
        names = [*self.features.names, *(variable.text for variable in self.derived)]
        return names[self.multiplied.item(distant.argmax())]

    def of_degree(self, degree: int) -> "Design":
        return _design(self.features, None, degree, self.intercept, self.coding, self.limits)

    def with_intercept(self, intercept: bool) -> "Design":
        if intercept == self.intercept:
            return self
        return _design(self.features, self.terms, self.degree, intercept, self.coding, self.limits)

    @np.errstate(all="ignore")
    def variables_at(self, x: Array) -> Array:
        """The features, followed by the derived variables. NaN where one is undefined."""
        if not self.derived:
            return x
        variables = np.empty((len(x), x.shape[1] + len(self.derived)))
        variables[:, : x.shape[1]] = x
        for column, variable in enumerate(self.derived, x.shape[1]):
            variables[:, column] = variable.evaluate(x, variables)
        return variables

    def variables_of(self, data: Data) -> Array:
        """The variables of rows to be fitted. It refuses a row at which a term has no value."""
        if not self.derived:
            return data.x
        variables = self.variables_at(data.x)
        if not all_finite(variables.ravel()):
            row, column = np.argwhere(~np.isfinite(variables))[0].tolist()
            raise DegenerateData(
                f"`{self.derived[column - data.x.shape[1]].text}` is undefined or infinite at "
                f"{row_name(data.origin(row))}. Leave such rows out, or change the term.",
                "/terms",
                row=data.origin(row),
            )
        return variables


def design_for(
    spec: Any, rows: Rows, limits: Limits, degree: int | None = None, pointer: str = "/degree"
) -> Design:
    """A linear spec's design on these rows, if the limits allow it. `degree` replaces its own."""
    terms, degree = (spec.terms, spec.degree) if degree is None else (None, degree)
    try:
        design = design_of(
            rows.feature_names, rows.levels, terms, degree, spec.fit_intercept, limits
        )
        # Penalised fits of a wide design need not factor a square matrix.
        if design.count > limits.max_rank < rows.n and (
            spec.kind == "ols" or rows.n >= design.count + 2
        ):
            what = f"{design.count:,} terms and {rows.n:,} rows, and both are more"
            raise limits.exceeded("max_rank", what, design.pointer)
    except TooLarge as error:
        raise TooLarge(error.detail, error.pointer.replace("/degree", pointer)) from None
    return design


def design_of(
    names: tuple[str, ...],
    levels: Mapping[str, tuple[str, ...]],
    terms: Sequence[str] | None,
    degree: int,
    intercept: bool,
    limits: Limits,
    coding: Coding | None = None,
) -> Design:
    """The levels are coded to suit `intercept`, unless a stored model gives its own `coding`."""
    coding = coding or ("with intercept" if intercept else "without intercept")
    categories = (
        tuple((at, levels[name]) for at, name in enumerate(names) if name in levels)
        if levels
        else ()
    )
    written = None if terms is None else tuple(terms)
    return _design((names, categories), written, degree, intercept, coding, limits)


def listed(names: Sequence[str], chosen: Indices | None = None) -> str:
    """The first few of the names, or of the chosen ones, for a message."""
    places = range(len(names)) if chosen is None else chosen
    shown = ", ".join(f"`{names[place]}`" for place in places[:_NAMES_SHOWN])
    more = len(places) - _NAMES_SHOWN
    return f"{shown} and {more:,} more" if more > 0 else shown


def count_terms(design: Design, degree: int) -> int:
    """The number of terms of the polynomial of this degree in the design's features."""
    return count_polynomial(design.features, degree, design.coding)


def _blamed(terms: Sequence[str] | None, degree: int) -> str:
    return "/terms" if terms is not None else "/degree" if degree > 1 else "/x"


@lru_cache(maxsize=32)
def _design(
    columns: tuple[Any, Any],
    terms: tuple[str, ...] | None,
    degree: int,
    intercept: bool,
    coding: Coding,
    limits: Limits,
) -> Design:
    features = Features(*columns)
    variables, pointer = Variables(len(features.names)), _blamed(terms, degree)
    what = "terms, with one for each level of a category" if features.levels else "terms"
    if terms is None:
        limits.require("max_degree", degree, "degrees in its polynomial", pointer)
        limits.require("max_terms", count_polynomial(features, degree, coding), what, pointer)
        if degree == 1 and not features.levels:
            plane = plane_layout(len(features.names), intercept)
            return Design(features, terms, degree, intercept, coding, limits, None, (), plane)
        blocks = polynomial_blocks(features, degree, coding)
    else:
        limits.require("max_terms", len(terms), what, pointer)
        blocks = term_blocks(terms, features, variables, limits)
        if features.levels and coding != "first level left out":
            blocks = code_levels(blocks, features, variables, coding == "with intercept", limits)
        blocks = [block for block in blocks if block.width]
        limits.require("max_terms", sum(block.width for block in blocks), what, pointer)
    if degree and not blocks:
        raise DegenerateData(
            "Each category has just one level, which leaves no term to fit. Add a feature.", pointer
        )
    layout = lay_out(blocks, features.sizes(), variables, intercept)
    return Design(
        features, terms, degree, intercept, coding, limits, blocks, variables.derived, layout
    )
