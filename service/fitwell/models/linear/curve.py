"""The `curve` of a linear model: a sum of basis functions, which float64 evaluates accurately.

Its `nodes` and `scales` are those of the blocks of `design.layout`, after the constant.
"""

import math
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from fitwell.arrays import Array
from fitwell.errors import DegenerateData, InvalidFormula, InvalidRequest, TooLarge
from fitwell.inference.document import Fields, Levels
from fitwell.limits import Limits
from fitwell.models.linear.design import Design, design_of
from fitwell.models.linear.design.evaluation import curve_at, functions_at
from fitwell.models.linear.design.terms import Coding
from fitwell.models.linear.passes import PIECE_CELLS, Mask
from fitwell.numerics.vectors import all_finite
from fitwell.runtime.budget import checkpoint
from fitwell.runtime.threads import parallel_map, spans

# Where the parts of the null function cancel to less than this, the data determine the curve.
_DETERMINED = 1e-6
# A range is widened by this share of its ends, so that of a constant feature exceeds its rounding.
_WIDENED = 1e-8


@dataclass(slots=True)
class LinearCurve:
    design: Design
    nodes: Array
    coefficients: Array
    spread: Array | None = None
    """Rows of coefficients. Their covariance is deviation² · spreadᵀ·spread."""
    deviation: float = math.nan
    null: Array | None = None
    """With dependent terms, a function that is 0 only where the data determine the curve."""

    @property
    def size(self) -> int:
        return self.design.cells + 1

    def values(self, x: Array) -> Array:
        design, out = self.design, np.empty(len(x))

        def fill(span: slice) -> None:
            variables = design.variables_at(x[span])
            curve_at(variables, design.layout.record, self.nodes, self.coefficients, out[span])

        parallel_map(fill, spans(len(x), 1 + PIECE_CELLS // self.size))
        return out

    @np.errstate(all="ignore")
    def std_errors(self, x: Array) -> Array | None:
        if (spread := self.spread) is None:
            return None
        design, out = self.design, np.empty(len(x))

        def fill(span: slice) -> None:
            functions = functions_at(design.variables_at(x[span]), design.layout.record, self.nodes)
            parts = spread @ functions
            np.einsum("ij,ij->j", parts, parts, out=out[span])

        parallel_map(fill, spans(len(x), 64 + PIECE_CELLS // (8 * (design.count + self.size))))
        return self.deviation * np.sqrt(out)

    @np.errstate(all="ignore")
    def undetermined(self, x: Array, low: Array, high: Array) -> Mask | None:
        """The points at which other weights, which fit equally well, give another value.

        `low` and `high` are the ranges of the fitted features. None if the terms are independent.
        """
        if (null := self.null) is None:
            return None
        design, nodes = self.design, self.nodes

        def size_at(points: Array) -> Array:
            functions = functions_at(design.variables_at(points), design.layout.record, nodes)
            sizes: Array = abs(null) @ abs(functions)
            return sizes

        # At the mean of the data every part of the null function is a rounding error, so its
        # value is also set against the size of its parts at the corners of the data.
        margin = _WIDENED * np.maximum(abs(low), abs(high))
        margin[[position for position, _ in design.features.levels]] = 0.0
        corners = size_at(np.array([low - margin, high + margin]))
        floor = corners[np.isfinite(corners)].max(initial=0.0)
        values = abs(LinearCurve(design, nodes, null).values(x))
        found: Mask = values > _DETERMINED * floor
        suspects = np.flatnonzero(found)
        for span in spans(len(suspects), 1 + PIECE_CELLS // design.layout.size):
            checkpoint()
            rows = suspects[span]
            found[rows] = values[rows] > _DETERMINED * size_at(x[rows])
        return found

    def is_finite(self) -> bool:
        return all_finite(self.coefficients) and (self.null is None or all_finite(self.null))

    def document(self) -> dict[str, Any]:
        document = {
            "degree": self.design.degree,
            "nodes": self.nodes[0, 1:],
            "scales": self.nodes[1, 1:],
            "coefficients": self.coefficients,
            "spread": self.spread,
            "deviation": self.deviation,
            "null": self.null,
        }
        if self.design.terms is not None:
            document["terms"] = list(self.design.terms)
        if self.design.has_first_levels:
            document["coding"] = self.design.coding
        return document


def read_curve(
    curve: Fields, features: tuple[str, ...], levels: Levels, limits: Limits
) -> LinearCurve:
    degree = curve.integer("degree", 0, limits.max_degree)
    terms = curve.names("terms") if curve.has("terms") else None
    coding: Any = curve.text("coding", get_args(Coding)) if curve.has("coding") else None
    try:
        design = design_of(
            features, levels, terms, degree, True, limits, coding or "first level left out"
        )
    except TooLarge as error:
        raise TooLarge(error.detail, "/model/curve") from None
    except (DegenerateData, InvalidFormula, InvalidRequest):
        curve.refuse("terms", "must be terms in the model's features")
    blocks, size = len(design.layout.first) - 1, design.layout.size
    nodes = np.array([[0.0] * (blocks + 1), [1.0] * (blocks + 1)])
    nodes[0, 1:], nodes[1, 1:] = curve.array("nodes", (blocks,)), curve.array("scales", (blocks,))
    coefficients = curve.array("coefficients", (size,))
    spread = curve.array("spread", (None, size)) if curve.has("spread") else None
    if spread is not None and len(spread) > size:
        curve.refuse("spread", "must not have more rows than there are coefficients")
    deviation = curve.number("deviation") if curve.has("deviation") else math.nan
    null = curve.array("null", (size,)) if curve.has("null") else None
    return LinearCurve(design, nodes, coefficients, spread, deviation, null)
