"""How the blocks of a design become basis functions, in the form that kernels read.

Block 0 is the constant. Each other block is an earlier one, its parent, times one more factor:

    parent · (variable − node) · scale

With a node of its own for each power of a variable, that is Newton's basis of the polynomials. A
product of differences is accurate to a few roundings, however far the data lie from 0. It spans
what the terms span only if the lower products are terms too, so any other product is first
multiplied out, and counts as a variable.

A block with categories has one value for each row, which belongs to the column of that row's
level. The zeros of its other columns are never stored.

A fit is solved in the basis and reported in the terms, and tables convert between the two.
The terms here are products of the variables times their `units`, so that none overflows. The
`tables` have a column for each entry of `Layout.support`. For the entry s of block b:

    EXPANSION    is the share of function s in term b, and
    HIGH + LOW   is the share of term s in function b, in double-double.

The same shares hold for each level of a block with categories.

In `x*g` beside `g`, only the first has a column for the first level of `g`, so it is not the child
of the second. Such blocks are laid out as `x` and `x*g` without that level, which span the same,
and `Layout.recoding` turns their weights into those that were asked for.
"""

import itertools
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.models.linear.design.terms import (
    CONSTANT,
    Block,
    Crossed,
    Multiplied,
    Product,
    Variables,
)
from fitwell.numerics.double_double import add_product, exact_sum
from fitwell.numerics.jit import MATRIX, MATRIX_OUT, REORDER, VECTOR, VECTOR_OUT, kernel, subroutine
from fitwell.numerics.tables import Format, RecordType, Table
from fitwell.numerics.vectors import vector

NONE = -1
SWAP, ADD = range(2)
# Newton's basis is always factored by rows, which past this many blocks takes too long for a wide
# design. The products themselves are then the basis.
MOST_NEWTON_BLOCKS = 2_000
_NO_STEPS = np.zeros((0, 3), np.int64)


@dataclass(frozen=True, eq=False)
class Layout:
    """Each array has an entry for each block. Parents come before their children."""

    size: int
    """The number of functions, with the constant."""
    centred: bool
    """Whether the fits have an intercept."""
    nested: bool
    """Whether any block has a parent besides the constant."""
    mixed: bool
    """Whether the functions are sums of several terms, and not just shifted ones."""
    dense: bool
    """Whether block b is simply function b."""
    plane: bool
    """Whether, besides, block b is variable b − 1, and there are no others."""
    parent: Annotated[Indices, "blocks"]
    variable: Annotated[Indices, "blocks"]
    """NONE for a block of categories alone."""
    node: Annotated[Indices, "blocks"]
    """Which of the variable's nodes is subtracted, or NONE."""
    category: Annotated[Indices, "blocks"]
    """The variable that holds each row's level, or NONE."""
    first: Annotated[Indices, "blocks"]
    """The index of the block's first function. Function t + 1 belongs to term t."""
    width: Annotated[Indices, "blocks"]
    start: Annotated[Indices, "starts"]
    support: Annotated[Indices, "entries"]
    """From `start[b]` to `start[b + 1]`: the blocks whose terms appear when b is multiplied out."""
    recoding: Annotated[Indices, "steps", 3]
    """The steps (term, SWAP or ADD, other term) that `recode` takes. Most layouts have none."""

    @cached_property
    def record(self) -> Table:
        """The layout as Python gives it to a kernel."""
        sizes = {"blocks": len(self.first), "starts": len(self.start), "entries": len(self.support)}
        own = Format.of(Layout, steps=len(self.recoding), **sizes)
        own.records(table := own.zeros(1))[0] = astuple(self)
        return table


LAYOUT = RecordType(Layout)


def lay_out(
    blocks: Sequence[Block], sizes: dict[int, int], variables: Variables, intercept: bool
) -> Layout:
    blocks, recoding = _without_first_levels(blocks, sizes)
    products = _hierarchical(blocks, variables)
    firsts = np.cumsum([1, *(block.width for block in blocks)]).tolist()
    position = {product: at for at, product in enumerate(products)}
    index = _divisors_first(products)
    nested = any(len(p.numbers) > 1 or (p.numbers and p.times(()) in position) for p in products)
    newton = not nested or len(blocks) <= MOST_NEWTON_BLOCKS
    entries, supports, child = [(0, NONE, NONE, NONE, 0, 1)], [[0]], {}
    for product in list(index)[1:]:
        (categories, numbers, full), at = product, position[product]
        parent, variable, node, category = 0, NONE, NONE, NONE
        if numbers:
            parent, variable = index.get(product.times(numbers[:-1]), 0), numbers[-1]
            # With no constant to take up a shift, the first factor stays as it is.
            constant = product.times(()) in position or (intercept and not categories)
            power = numbers.count(variable)
            node = power - 1 - (not constant and power == len(numbers)) if newton else NONE
        if categories:
            category = categories[0]
        if len(categories) > 1 or (categories and full):
            crossed = Crossed(blocks[at].name, categories, product.levels(sizes))
            category = variables.add(product.times(()), crossed)
        if parent or not categories:
            child[parent, variable] = len(entries)
        supports.append(_support(entries, supports, child, parent, variable, node))
        entries.append((parent, variable, node, category, firsts[at], blocks[at].width))
    parent_, variable_, node_, category_, first, width = np.array(entries, np.int64).T.copy()
    start = np.cumsum([0, *map(len, supports)])
    support = np.array([block for blocks in supports for block in blocks])
    dense = bool((category_ == NONE).all() and (first == np.arange(len(first))).all())
    plane = dense and not nested and variable_[1:].tolist() == list(range(len(variables)))
    links = parent_, variable_, node_, category_
    flags = intercept, nested, nested and bool((node_ != NONE).any()), dense, plane
    return Layout(firsts[-1], *flags, *links, first, width, start, support, recoding)


def plane_layout(features: int, intercept: bool) -> Layout:
    """What `lay_out` makes of the features themselves, of which there may be many thousands."""
    blocks = np.arange(features + 1)
    parent, node, category, width = np.full((4, features + 1), [[0], [NONE], [NONE], [1]])
    start, support = np.arange(features + 2), blocks
    if intercept:
        node[1:], start = 0, np.maximum(2 * start - 1, 0)
        support = np.column_stack([parent, blocks]).ravel()[1:]
    links = parent, blocks - 1, node, category
    flags = intercept, False, False, True, True
    return Layout(features + 1, *flags, *links, blocks, width, start, support, _NO_STEPS)


def _without_first_levels(
    blocks: Sequence[Block], sizes: dict[int, int]
) -> tuple[Sequence[Block], Indices]:
    """The blocks to lay out, and their `recoding`. None is split unless one so gets a parent."""
    if not any(block.product.full for block in blocks):
        return blocks, _NO_STEPS
    split, closed = dict[Block, list[tuple[Block, Indices]]](), set[Product]()
    for block in sorted(blocks, key=lambda block: len(block.product.numbers)):
        own = _parts(block, sizes)
        lower = [divisor for part, _ in own for divisor in part.product.divisors()]
        # Parts are added up, so they need one unit, which they lack if some are multiplied out.
        if len(block.product.numbers) < 2 or closed.issuperset(lower):
            split[block] = own
            closed.update(part.product for part, _ in own)
    has_parent = any(p.numbers and closed.issuperset(p.divisors()) for p in closed)
    parts, slots, sums = list[Block](), list[int](), list[tuple[int, int, int]]()
    for block in blocks:
        start, (categories, _, full) = len(slots), block.product
        for part, columns in split.get(block, [(block, np.arange(block.width))]):
            # A constant that stands in for the intercept must not be taken for block 0.
            apart = CONSTANT in closed and not part.product.categories
            parts.append(part.coded(frozenset(), frozenset([NONE]), sizes) if apart else part)
            slots += (start + columns).tolist()
        for category in sorted(full) if block in split else ():
            along = np.moveaxis(start + _columns(block, sizes), categories.index(category), -1)
            rows = along.reshape(-1, sizes[category]).tolist()
            sums += [(term, ADD, first) for first, *others in rows for term in others]
    if not has_parent or len(parts) > MOST_NEWTON_BLOCKS:
        return blocks, _NO_STEPS
    swaps = []
    for at in range(len(slots)):
        while (slot := slots[at]) != at:
            swaps.append((at, SWAP, slot))
            slots[at], slots[slot] = slots[slot], slot
    return parts, np.array(swaps + sums, np.int64).reshape(-1, 3)


def _parts(block: Block, sizes: dict[int, int]) -> list[tuple[Block, Indices]]:
    """The blocks with no first level that span this one, each with the columns that it replaces.

    A part that lacks a category takes the place of that category's first level.
    """
    (categories, _, full), columns, parts = block.product, _columns(block, sizes), []
    choices: Any = [(0, slice(1, None)) if c in full else (slice(None),) for c in categories]
    for levels in itertools.product(*choices):
        kept = frozenset(c for c, own in zip(categories, levels, strict=True) if own != 0)
        parts.append((block.coded(kept, frozenset(), sizes), np.ravel(columns[levels])))
    return [(part, own) for part, own in parts if part.width]


def _columns(block: Block, sizes: dict[int, int]) -> Indices:
    """The numbers of a block's columns, with an axis for each of its categories."""
    return np.arange(block.width).reshape([len(levels) for levels in block.product.levels(sizes)])


def _hierarchical(blocks: Sequence[Block], variables: Variables) -> list[Product]:
    """Each block's product, multiplied out unless all the lower products are there."""
    closed: set[Product] = set()
    for product in sorted((block.product for block in blocks), key=lambda p: len(p.numbers)):
        if len(product.numbers) < 2 or closed.issuperset(product.divisors()):
            closed.add(product)
    return [
        product
        if product in closed
        else product.times((variables.add(product.numbers, Multiplied(name, product.numbers)),))
        for product, name, _, _ in blocks
    ]


def _divisors_first(products: list[Product]) -> dict[Product, int]:
    """The number of each product: in the order given, but after those that divide it."""
    present, index = set(products), {CONSTANT: 0}

    def visit(product: Product) -> None:
        if product in present and product not in index:
            for divisor in product.divisors():
                visit(divisor)
            index[product] = len(index)

    for product in products:
        visit(product)
    return index


def _support(
    entries: Sequence[tuple[int, ...]],
    supports: list[list[int]],
    child: dict[tuple[int, int], int],
    parent: int,
    variable: int,
    node: int,
) -> list[int]:
    """The blocks whose terms appear when a new block is multiplied out.

    They are the parent's, and then those of them with the top power of the variable, raised by one.
    So multiplying by the variable moves each entry on by the difference of the two lengths.
    """
    if node == NONE:
        return [len(entries)]
    inherited = top = supports[parent]
    grandparent, earlier_variable, earlier_node = entries[parent][:3]
    if earlier_variable == variable and earlier_node != NONE:
        top = inherited[len(supports[grandparent]) :]
    return inherited + [child[block, variable] for block in top]


EXPANSION, HIGH, LOW = range(3)

# A refined weight below this share of what went into it is the rounding error of a zero.
DOUBLE_DOUBLE_NOISE = 1e-28


def expand_terms(layout: Layout, nodes: Array, units: Array, block: int, shares: Array) -> None:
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
        shares[own + entry + step] += share / (nodes[1, child] / unit)
        shares[own + entry] += share * (nodes[0, child] * unit)


_expand_terms = subroutine()(expand_terms)


@subroutine()
def tabulate(layout: Layout, nodes: Array, units: Array, tables: Array) -> None:
    """Fill in the tables, which start at zero."""
    high, low = tables[HIGH], tables[LOW]
    tables[EXPANSION, 0] = high[0] = 1.0
    for block in range(1, len(layout.first)):
        _expand_terms(layout, nodes, units, block, tables[EXPANSION])
        own, parent = layout.start[block], layout.start[layout.parent[block]]
        inherited = layout.start[layout.parent[block] + 1] - parent
        step, variable = layout.start[block + 1] - own - inherited, layout.variable[block]
        scale = 1.0 if variable == NONE else nodes[1, block] / units[variable]
        shift = -nodes[0, block] * nodes[1, block]
        for entry in range(inherited):
            at, upper, lower = own + entry, high[parent + entry], low[parent + entry]
            high[at + step], low[at + step] = upper * scale, lower * scale
            high[at], low[at] = exact_sum(*add_product(high[at], low[at], upper, lower, shift, 0.0))


def recode_in_python(steps: Indices, sign: int, values: Array) -> None:
    """Swap each step's two values, or add the second times `sign` to the first.

    With `Layout.recoding` and 1, the weights of the blocks become those of the terms. The steps in
    reverse order and −1 undo that. Each step read backwards and −1 do the same for their columns.
    """
    for step in range(len(steps)):
        first, second = steps[step, 0], steps[step, 2]
        if steps[step, 1] == SWAP:
            values[first], values[second] = values[second], values[first]
        else:
            values[first] += sign * values[second]


recode = subroutine()(recode_in_python)


def convert(layout: Layout, shares: Array, rows: Array) -> Array:
    """Rows of coefficients as weights, by HIGH."""
    out = np.zeros((len(rows), layout.size))
    convert_into(layout.record, shares, rows, out)
    return out


@kernel(LAYOUT, VECTOR, MATRIX, MATRIX_OUT, allocates=False)
def convert_into(layout: Layout, shares: Array, rows: Array, out: Array) -> None:
    """Fill `out`, from zeros, with what `convert` gives."""
    add_shares(layout, shares, rows, out)
    for row in range(len(out)):
        recode(layout.recoding, 1, out[row, 1:])


@subroutine(fastmath=REORDER)
def add_shares(layout: Layout, shares: Array, rows: Array, out: Array) -> None:
    """Turn coefficients into the blocks' weights by HIGH, or the other way by EXPANSION."""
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
    recode(layout.recoding, 1, high[1:])
