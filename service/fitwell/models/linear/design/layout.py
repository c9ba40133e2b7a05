"""How the blocks of a design become basis functions, in the form that kernels read.

Block 0 is the constant. Each other block is an earlier one, its parent, times one more factor:

    parent · (variable − node) · scale

With a node of its own for each power of a variable, that is Newton's basis of the polynomials. A
product of differences is accurate to a few roundings, however far the data lie from 0. It spans
what the terms span only if the lower products are terms too, so any other product is first
multiplied out, and counts as a variable.

A block with categories has one value for each row, which belongs to the column of that row's
level. The zeros of its other columns are never stored.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fitwell.arrays import Indices
from fitwell.models.linear.design.terms import (
    CONSTANT,
    Block,
    Crossed,
    Multiplied,
    Product,
    Variables,
)
from fitwell.numerics.jit import BOOL, INT, INTS, subroutine
from fitwell.numerics.tuples import tuple_of

NONE = -1
# Newton's basis is always factored by rows, which past this many blocks takes too long for a wide
# design. The products themselves are then the basis.
MOST_NEWTON_BLOCKS = 2_000


class Layout(NamedTuple):
    """Each array has an entry for each block. Parents come before their children."""

    parent: Indices
    variable: Indices
    """NONE for a block of categories alone."""
    node: Indices
    """Which of the variable's nodes is subtracted, or NONE."""
    category: Indices
    """The variable that numbers each row's column of the block from 1 (0 for none), or NONE."""
    first: Indices
    """The index of the block's first function. Function t + 1 belongs to term t."""
    width: Indices
    start: Indices
    support: Indices
    """From `start[b]` to `start[b + 1]`: the blocks whose terms appear when b is multiplied out."""
    size: int
    """The number of functions, with the constant."""
    nested: bool
    """Whether any block has a parent besides the constant."""
    dense: bool
    """Whether block b is simply function b."""
    plane: bool
    """Whether, besides, block b is variable b − 1, and there are no others."""


LAYOUT = tuple_of(Layout, *[INTS] * 8, INT, BOOL, BOOL, BOOL)


def pack(layout: Layout) -> Indices:
    """The layout as one array. A kernel is called with that in a tenth of the time."""
    return np.concatenate([(len(layout.first), *layout[8:]), *layout[:8]])


@subroutine(inline="always")
def unpack(packed: Indices) -> Layout:
    """It is inlined, so that its slices are counted as references just if its caller's are."""
    n, rest = packed[0], packed[5:]
    links = rest[:n], rest[n : 2 * n], rest[2 * n : 3 * n], rest[3 * n : 4 * n]
    places = rest[4 * n : 5 * n], rest[5 * n : 6 * n], rest[6 * n : 7 * n + 1], rest[7 * n + 1 :]
    return Layout(*(links + places + (packed[1], packed[2] > 0, packed[3] > 0, packed[4] > 0)))


def lay_out(
    blocks: Sequence[Block], sizes: dict[int, int], variables: Variables, intercept: bool
) -> Layout:
    products = _hierarchical(blocks, variables)
    firsts = np.cumsum([1, *(block.width for block in blocks)]).tolist()
    position = {product: at for at, product in enumerate(products)}
    index = _divisors_first(products)
    nested = any(
        len(p.numbers) > 1 or (p.categories and p.numbers and p.times(()) in index)
        for p in products
    )
    newton = not nested or len(blocks) <= MOST_NEWTON_BLOCKS
    entries, supports, child = [(0, NONE, NONE, NONE, 0, 1)], [[0]], {}
    for product in list(index)[1:]:
        (categories, numbers, full), at = product, position[product]
        parent, variable, node, category = 0, NONE, NONE, NONE
        if numbers:
            parent, variable = index.get(product.times(numbers[:-1]), 0), numbers[-1]
            # With no constant to take up a shift, the first factor stays as it is.
            constant = product.times(()) in index if categories else intercept
            power = numbers.count(variable)
            node = power - 1 - (not constant and power == len(numbers)) if newton else NONE
        if categories:
            category = categories[0]
        if len(categories) > 1 or full:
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
    return Layout(*links, first, width, start, support, firsts[-1], nested, dense, plane)


def plane_layout(features: int, intercept: bool) -> Layout:
    """What `lay_out` makes of the features themselves, of which there may be many thousands."""
    blocks = np.arange(features + 1)
    parent, node, category, width = np.full((4, features + 1), [[0], [NONE], [NONE], [1]])
    start, support = np.arange(features + 2), blocks
    if intercept:
        node[1:], start = 0, np.maximum(2 * start - 1, 0)
        support = np.column_stack([parent, blocks]).ravel()[1:]
    links = parent, blocks - 1, node, category
    return Layout(*links, blocks, width, start, support, features + 1, False, True, True)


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
