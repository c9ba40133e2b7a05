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
from typing import Any

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Data
from fitwell.errors import DegenerateData
from fitwell.models.linear.design.design import Design
from fitwell.models.linear.design.evaluation import functions_at
from fitwell.models.linear.design.layout import LAYOUT, NONE, Layout, expand_terms, recode_in_python
from fitwell.numerics.jit import (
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
from fitwell.runtime.budget import checkpoint

LOW, HIGH, MEAN, COUNT, NODES = range(5)


@dataclass(slots=True)
class Basis:
    """A design's basis functions on given data, and the units that keep their numbers near 1.

    Every unit is a power of two, by which the data are multiplied without rounding.
    """

    design: Design
    nodes: Array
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

    def at(self, x: Array) -> Array:
        """Every function at every point, shaped (functions, points)."""
        return functions_at(self.design.variables_at(x), self.design.layout.record, self.nodes)

    def weights(self, data: Data) -> Array:
        if data.weights is None:
            return np.ones(data.n)
        return data.weights * self.root_unit * self.root_unit

    def in_units_of(self, ranges: Array) -> "Basis":
        """This basis in units that bring the data near 1."""
        low, high = ranges[:, :-1]
        if np.isinf(high[:-1] - low[:-1]).any():
            raise DegenerateData("The data span more than float64 holds. Change their units.", "/x")
        sizes = np.maximum(-low, high)
        sizes[-1] = np.sqrt(sizes[-1])
        units = np.ldexp(1.0, np.clip(-np.frexp(sizes)[1], -1020, 1020))
        basis = replace(self, y_unit=float(units[-2]), root_unit=float(units[-1]))
        if not (layout := self.design.layout).nested:
            basis.units, basis.nodes = units[:-2], nodes_at_zero(layout, units)
        return basis

    def exact_expansions(self) -> Any:
        """Row t is the term of function t in this basis, as `Decimal`s of the current precision."""
        layout = self.design.layout
        exactly: Any = np.frompyfunc(Decimal, 1, 1)
        shares, table = np.zeros(len(layout.support), object), np.zeros((layout.size,) * 2, object)
        shares[0] = Decimal(1)
        nodes, units = exactly(self.nodes), exactly(self.units)
        for block, (first, width) in enumerate(zip(layout.first, layout.width, strict=True)):
            checkpoint()
            expand_terms(layout, nodes, units, block, shares)
            own = slice(*layout.start[block : block + 2])
            for level in range(width):
                table[first + level, layout.first[layout.support[own]] + level] = shares[own]
        for function in table.T:
            recode_in_python(layout.recoding[:, ::-1], -1, function[1:])
        return table


def nodes_at_zero(layout: Layout, units: Array) -> Array:
    """The nodes that make the basis functions the terms themselves, in these units."""
    scales = np.where(layout.variable == NONE, 1.0, units[layout.variable])
    return np.array([np.zeros(len(scales)), scales])


def survey_series(design: Design, rows: tuple[Array, Array, Array, Indices]) -> Array:
    """The survey of each series. One node more than the basis needs sets the last scale."""
    x, _, weights, edges = rows
    surveys = np.zeros((len(edges) - 1, x.shape[1], NODES + 2 * (design.top_power + 1)))
    _survey_each(x, weights, edges, design.layout.record, surveys)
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


@kernel(MATRIX, VECTOR, INTS, LAYOUT, MATRICES_OUT, fastmath=REORDER)
def _survey_each(x: Array, weights: Array, edges: Indices, layout: Layout, surveys: Array) -> None:
    for s in range(len(surveys)):
        first, count = edges[s], edges[s + 1] - edges[s]
        points, roots = vector(count), vector(count)
        for variable in layout.variable:
            if variable == NONE or surveys[s, variable, COUNT]:
                continue
            low, high, mean = math.inf, -math.inf, 0.0
            for i in range(count):
                points[i] = x[np.uint64(first + i), variable]
            for i in range(count):
                low, high = lesser(low, points[i]), greater(high, points[i])
                mean += points[i]
                roots[i] = math.sqrt(weights[np.uint64(first + i)]) if len(weights) else 1.0
            # Without an intercept every function is 0 at 0, so a node there is of no use.
            for i in range(0 if layout.centred else count):
                roots[i] *= math.sqrt(abs(points[i]))
            row = surveys[s, variable]
            row[LOW], row[HIGH], row[COUNT] = low, high, count
            row[MEAN] = greater(low, lesser(high, mean / count))
            _choose(points, roots, row)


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


@kernel(MATRIX, LAYOUT, MATRIX_OUT, VECTOR_OUT)
def place_nodes(survey: Array, layout: Layout, nodes: Array, units: Array) -> None:
    """Fill in each block's node and scale, and each variable's unit, from a survey.

    A scale brings the basis function near 1 at the next node, which is where it is greatest.
    """
    wanted = (survey.shape[1] - NODES) // 2
    scales = matrix(len(survey), wanted)
    for variable in range(len(survey)):
        row = survey[variable]
        units[variable] = unit_for(greater(-row[LOW], row[HIGH]))
        spread = unit_for(row[HIGH] - row[LOW]) if row[HIGH] > row[LOW] else units[variable]
        for node in range(wanted - 1):
            following, value = row[NODES + node + 1], 1.0
            for earlier in range(node):
                value *= (following - row[NODES + earlier]) * scales[variable, earlier]
            value *= following - row[NODES + node]
            scales[variable, node] = unit_for(abs(value)) if value != 0.0 else spread
    for block in range(len(layout.node)):
        variable, node = layout.variable[block], layout.node[block]
        nodes[0, block] = 0.0 if node == NONE else survey[variable, NODES + node]
        unit = 1.0 if variable == NONE else units[variable]
        nodes[1, block] = unit if node == NONE else scales[variable, node]


@kernel(LAYOUT, MATRIX_OUT, VECTOR_OUT, allocates=False)
def move_nodes(layout: Layout, nodes: Array, origin: Array) -> None:
    """Move the nodes to the `origin` of their columns, which they take over, if none has a child.

    So a plane needs no survey: its nodes are the means, which the first pass finds anyway.
    """
    for block in range(0 if layout.nested else len(layout.node)):
        if layout.node[block] != NONE:
            nodes[0, block] += origin[layout.first[block]] / nodes[1, block]
            origin[layout.first[block]] = 0.0
