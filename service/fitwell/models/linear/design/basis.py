"""The functions and units in which a fit is solved.

A polynomial has a Newton basis on Leja points, which is well conditioned on the data. Each node is
the point where the product of the distances to the earlier nodes is greatest, which is partial
pivoting on the Vandermonde matrix (Reichel, "Newton interpolation at Leja points", 1990). The nodes
of a union of rows are chosen among those of its parts.

A survey has one row for each variable: LOW, HIGH, MEAN, COUNT, then the nodes, then the square
roots of their weights.
"""

import math
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from fitwell.arrays import Array, Indices, or_empty
from fitwell.data import Data
from fitwell.errors import DegenerateData
from fitwell.models.linear.design.design import Design
from fitwell.models.linear.design.evaluation import functions_at
from fitwell.models.linear.design.layout import LAYOUT, NONE, Layout, expand_terms, unpack
from fitwell.numerics.jit import (
    BOOL,
    FLOAT,
    INTS,
    MATRICES,
    MATRICES_OUT,
    MATRIX,
    MATRIX_OUT,
    REORDER,
    VECTOR,
    VECTOR_OUT,
    kernel,
)
from fitwell.numerics.simd import greater, lesser
from fitwell.numerics.vectors import largest, matrix, unit_for, vector
from fitwell.runtime.deadline import checkpoint

LOW, HIGH, MEAN, COUNT, NODES = range(5)

ROWS = (MATRIX, VECTOR, VECTOR, LAYOUT, MATRIX, FLOAT, FLOAT)
"""The types of `Basis.arguments`."""


@dataclass(slots=True)
class Basis:
    """A design's basis functions on given data, and the units that keep their numbers near 1.

    Every unit is a power of two, by which the data are multiplied without rounding.
    """

    design: Design
    knots: Array
    """Each block's node and scale."""
    units: Array
    """The unit of each variable."""
    y_unit: float = 1.0
    root_unit: float = 1.0
    """The unit of the square roots of the rows' weights."""

    @property
    def centred(self) -> bool:
        """Whether the fits have an intercept."""
        return self.design.intercept

    def arguments(self, data: Data) -> tuple[Array, Array, Array, Layout, Array, float, float]:
        """What the kernels that read rows start with. The weights are empty if there are none."""
        x, weights = self.design.variables_of(data), or_empty(data.weights)
        return x, data.y, weights, self.design.layout, self.knots, self.y_unit, self.root_unit

    def at(self, x: Array) -> Array:
        """Every function at every point, shaped (functions, points)."""
        return functions_at(self.design.variables_at(x), self.design.layout, self.knots)

    def weights(self, data: Data) -> Array:
        if data.weights is None:
            return np.ones(data.n)
        return data.weights * self.root_unit * self.root_unit

    def in_units_of(self, extent: Array) -> "Basis":
        """This basis in units that bring the data near 1."""
        low, high = extent[:, :-1]
        if np.isinf(high[:-1] - low[:-1]).any():
            raise DegenerateData("The data span more than float64 holds. Change their units.", "/x")
        sizes = np.maximum(-low, high)
        sizes[-1] = np.sqrt(sizes[-1])
        units = np.ldexp(1.0, np.clip(-np.frexp(sizes)[1], -1020, 1020))
        basis = replace(self, y_unit=float(units[-2]), root_unit=float(units[-1]))
        if not (layout := self.design.layout).nested:
            basis.units, basis.knots = units[:-2], knots_at_zero(layout, units)
        return basis

    def exact_expansions(self) -> Any:
        """Row t is the term of function t in this basis, as `Decimal`s of the current precision."""
        layout = self.design.layout
        exactly: Any = np.frompyfunc(Decimal, 1, 1)
        shares, table = np.zeros(len(layout.support), object), np.zeros((layout.size,) * 2, object)
        shares[0] = Decimal(1)
        knots, units = exactly(self.knots), exactly(self.units)
        for block, (first, width) in enumerate(zip(layout.first, layout.width, strict=True)):
            checkpoint()
            expand_terms(layout, knots, units, block, shares)
            own = slice(*layout.start[block : block + 2])
            for level in range(width):
                table[first + level, layout.first[layout.support[own]] + level] = shares[own]
        return table


class Bases(NamedTuple):
    """The bases of several series: the arrays of a `Basis`, with a first axis for the series."""

    design: Design
    knots: Array
    units: Array
    y_unit: float = 1.0
    root_unit: float = 1.0

    @staticmethod
    def of(basis: Basis) -> "Bases":
        return Bases(
            basis.design, basis.knots[None], basis.units[None], basis.y_unit, basis.root_unit
        )

    def at(self, series: int) -> Basis:
        return Basis(
            self.design, self.knots[series], self.units[series], self.y_unit, self.root_unit
        )

    def take(self, series: Indices) -> "Bases":
        return self._replace(knots=self.knots[series], units=self.units[series])


def knots_at_zero(layout: Layout, units: Array) -> Array:
    """The knots that make the basis functions the terms themselves, in these units."""
    scales = np.where(layout.variable == NONE, 1.0, units[layout.variable])
    return np.array([np.zeros(len(scales)), scales])


def survey_series(x: Array, y: Array, weights: Array, edges: Indices, design: Design) -> Array:
    """The survey of each series. One node more than the basis needs sets the last scale."""
    surveys = np.zeros((len(edges) - 1, x.shape[1], NODES + 2 * (design.top_power + 1)))
    _survey_each(x, weights, edges, design.layout.variable, design.intercept, surveys)
    return surveys


@kernel(VECTOR, VECTOR, VECTOR_OUT)
def _choose(points: Array, roots: Array, survey: Array) -> None:
    """Fill in the nodes of one variable. The first is a heavy point near the mean."""
    wanted = (len(survey) - NODES) // 2
    unit = unit_for(survey[HIGH] - survey[LOW])
    score, mean = vector(len(points)), survey[MEAN]
    for i in range(len(points)):
        score[i] = roots[i] * (1.25 - abs(points[i] - mean) * unit)
    best = 0
    for node in range(wanted):
        most = largest(score)
        for i in range(len(points) if most > 0.0 else 0):
            if score[i] == most:
                best = i
                break
        chosen, factor = points[best], unit_for(most)
        survey[NODES + node], survey[NODES + wanted + node] = chosen, roots[best]
        if not node:
            for i in range(len(points)):
                score[i] = roots[i]
        for i in range(len(points)):
            score[i] = (score[i] * factor) * (abs(points[i] - chosen) * unit)


@kernel(MATRIX, VECTOR, INTS, BOOL, MATRIX_OUT, fastmath=REORDER)
def _survey(x: Array, weights: Array, variables: Indices, centred: bool, survey: Array) -> None:
    """Find each variable's range and nodes.

    Without an intercept every function is 0 at 0, so the nodes are kept away from there.
    """
    count = len(x)
    points, roots = vector(count), vector(count)
    for variable in variables:
        if variable == NONE or survey[variable, COUNT]:
            continue
        low, high, mean = math.inf, -math.inf, 0.0
        for i in range(count):
            points[i] = x[i, variable]
        for i in range(count):
            low, high = lesser(low, points[i]), greater(high, points[i])
            mean += points[i]
            roots[i] = math.sqrt(weights[i]) if len(weights) else 1.0
        for i in range(0 if centred else count):
            roots[i] *= math.sqrt(abs(points[i]))
        row = survey[variable]
        row[LOW], row[HIGH], row[COUNT] = low, high, count
        row[MEAN] = greater(low, lesser(high, mean / count))
        _choose(points, roots, row)


@kernel(MATRIX, VECTOR, INTS, INTS, BOOL, MATRICES_OUT, allocates=False)
def _survey_each(
    x: Array, weights: Array, edges: Indices, variables: Indices, centred: bool, surveys: Array
) -> None:
    for s in range(len(surveys)):
        a, b = edges[s], edges[s + 1]
        _survey(x[a:b], weights[a:b], variables, centred, surveys[s])


@kernel(MATRICES, MATRICES)
def merge_surveys(a: Array, b: Array) -> Array:
    """Join the surveys of two parts of one series."""
    _, variables, width = a.shape
    wanted = (width - NODES) // 2
    survey = a.copy()
    points, roots = vector(2 * wanted), vector(2 * wanted)
    for variable in range(variables):
        row, left, right = survey[0, variable], a[0, variable], b[0, variable]
        if not left[COUNT]:
            continue
        row[LOW], row[HIGH] = lesser(left[LOW], right[LOW]), greater(left[HIGH], right[HIGH])
        row[COUNT] = left[COUNT] + right[COUNT]
        row[MEAN] = left[MEAN] + (right[MEAN] - left[MEAN]) * (right[COUNT] / row[COUNT])
        for i in range(wanted):
            points[i], points[wanted + i] = left[NODES + i], right[NODES + i]
            roots[i], roots[wanted + i] = left[NODES + wanted + i], right[NODES + wanted + i]
        _choose(points, roots, row)
    return survey


@kernel(MATRICES, INTS, MATRICES_OUT, MATRIX_OUT)
def place_knots(surveys: Array, packed: Indices, knots: Array, units: Array) -> None:
    """Fill in each block's node and scale, and each variable's unit, for each series.

    A scale brings the basis function near 1 at the next node, which is where it is greatest.
    """
    layout, variables, wanted = unpack(packed), units.shape[1], (surveys.shape[2] - NODES) // 2
    scales = matrix(variables, wanted)
    for s in range(len(surveys)):
        for variable in range(variables):
            row = surveys[s, variable]
            units[s, variable] = unit = unit_for(greater(-row[LOW], row[HIGH]))
            spread = unit_for(row[HIGH] - row[LOW]) if row[HIGH] > row[LOW] else unit
            for node in range(wanted - 1):
                following, value = row[NODES + node + 1], 1.0
                for earlier in range(node):
                    value *= (following - row[NODES + earlier]) * scales[variable, earlier]
                value *= following - row[NODES + node]
                scales[variable, node] = unit_for(abs(value)) if value != 0.0 else spread
        for block in range(len(layout.node)):
            variable, node = layout.variable[block], layout.node[block]
            if node != NONE:
                knots[s, 0, block] = surveys[s, variable, NODES + node]
                knots[s, 1, block] = scales[variable, node]
            else:
                knots[s, 1, block] = 1.0 if variable == NONE else units[s, variable]


@kernel(LAYOUT, MATRIX_OUT, VECTOR_OUT, allocates=False)
def move_knots(layout: Layout, knots: Array, origin: Array) -> None:
    """Move the nodes to the `origin` of their columns, which they take over, if none has a child.

    So a plane needs no survey: its nodes are the means, which the first pass finds anyway.
    """
    for block in range(0 if layout.nested else len(layout.node)):
        if layout.node[block] != NONE:
            knots[0, block] += origin[layout.first[block]] / knots[1, block]
            origin[layout.first[block]] = 0.0
