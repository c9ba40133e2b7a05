"""Between the basis, in which a fit is solved, and the terms, in which it is reported.

The terms here are products of the variables times their `units`, so that none overflows. The
`tables` have a column for each entry of `Layout.support`. For the entry s of block b:

    EXPANSION    is the share of function s in term b, and
    HIGH + LOW   is the share of term s in function b, in double-double.

The same shares hold for each level of a block with categories.
"""

import numpy as np

from fitwell.arrays import Array
from fitwell.models.linear.design.layout import LAYOUT, NONE, Layout
from fitwell.numerics.double_double import add_product, exact_sum
from fitwell.numerics.jit import MATRIX, MATRIX_OUT, REORDER, VECTOR, VECTOR_OUT, kernel, subroutine
from fitwell.numerics.vectors import vector

EXPANSION, HIGH, LOW = range(3)

# A refined weight below this share of what went into it is the rounding error of a zero.
DOUBLE_DOUBLE_NOISE = 1e-28


def expand_terms(layout: Layout, knots: Array, units: Array, block: int, shares: Array) -> None:
    """Fill in a block's EXPANSION from its parent's, by x·f = child/scale + node·f.

    It is compiled, and also run as it stands on `Decimal`s.
    """
    own, parent = layout.start[block], layout.start[layout.parent[block]]
    if layout.variable[block] == NONE:
        shares[own] = shares[0]
        return
    unit, inherited = units[layout.variable[block]], layout.start[layout.parent[block] + 1] - parent
    step = layout.start[block + 1] - own - inherited
    for entry in range(inherited):
        share, child = shares[parent + entry], layout.support[own + entry + step]
        shares[own + entry + step] += share / (knots[1, child] / unit)
        shares[own + entry] += share * (knots[0, child] * unit)


_expand_terms = subroutine()(expand_terms)


@subroutine()
def tabulate(layout: Layout, knots: Array, units: Array, tables: Array) -> None:
    """Fill in the tables, which start at zero."""
    high, low = tables[HIGH], tables[LOW]
    tables[EXPANSION, 0] = high[0] = 1.0
    for block in range(1, len(layout.first)):
        _expand_terms(layout, knots, units, block, tables[EXPANSION])
        own, parent = layout.start[block], layout.start[layout.parent[block]]
        inherited = layout.start[layout.parent[block] + 1] - parent
        step, variable = layout.start[block + 1] - own - inherited, layout.variable[block]
        scale = 1.0 if variable == NONE else knots[1, block] / units[variable]
        shift = -knots[0, block] * knots[1, block]
        for entry in range(inherited):
            at, upper, lower = own + entry, high[parent + entry], low[parent + entry]
            high[at + step], low[at + step] = upper * scale, lower * scale
            high[at], low[at] = exact_sum(*add_product(high[at], low[at], upper, lower, shift, 0.0))


def convert(layout: Layout, shares: Array, rows: Array) -> Array:
    """Rows of coefficients as weights, by HIGH. Or the other way, by EXPANSION."""
    out = np.zeros((len(rows), layout.size))
    convert_into(layout, shares, rows, out)
    return out


@kernel(LAYOUT, VECTOR, MATRIX, MATRIX_OUT, allocates=False, fastmath=REORDER)
def convert_into(layout: Layout, shares: Array, rows: Array, out: Array) -> None:
    """Add what `convert` gives to `out`."""
    for row in range(len(rows)):
        for block in range(len(layout.first)):
            for level in range(layout.width[block]):
                value = rows[row, layout.first[block] + level]
                if value != 0.0:
                    for entry in range(layout.start[block], layout.start[block + 1]):
                        out[row, layout.first[layout.support[entry]] + level] += (
                            shares[entry] * value
                        )


@kernel(LAYOUT, MATRIX, MATRIX, VECTOR, VECTOR_OUT)
def exact_weights(
    layout: Layout, tables: Array, coefficients: Array, norms: Array, high: Array
) -> None:
    """Fill `high`, from zeros, with the weights that these high and low parts of coefficients give.

    `norms` are those of the functions after the constant, and of y.
    """
    low, parts = vector(layout.size), vector(layout.size)
    for block in range(len(layout.first)):
        for level in range(layout.width[block]):
            function = layout.first[block] + level
            upper, lower = coefficients[0, function], coefficients[1, function]
            if upper == 0.0:
                continue
            magnitude = abs(upper) + (norms[-1] / norms[function - 1] if block else 0.0)
            for entry in range(layout.start[block], layout.start[block + 1]):
                t, share = layout.first[layout.support[entry]] + level, tables[HIGH, entry]
                high[t], low[t] = add_product(
                    high[t], low[t], upper, lower, share, tables[LOW, entry]
                )
                parts[t] += abs(share) * magnitude
    for t in range(layout.size):
        high[t] += low[t]
        if abs(high[t]) < DOUBLE_DOUBLE_NOISE * parts[t]:
            high[t] = 0.0
