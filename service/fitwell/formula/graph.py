"""A formula as a graph in which equal subexpressions are one node, and what is made of the graph.

It is rewritten to keep the digits of an error function's tails, as in a peak with a tail. It shows
which parameters the formula is linear in. And it is assembled into a tape: the list of instructions
that the evaluator runs.
"""

import math
import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from fitwell.arrays import Indices
from fitwell.formula.operations import (
    ADD,
    CONSTANT,
    COPY,
    DIVIDE,
    ERF,
    ERFC,
    EXP,
    EXP_ERFC,
    FEATURE,
    HEADER,
    INTEGER_POWER,
    MAX,
    MIN,
    MULTIPLY,
    NEGATE,
    POWER,
    PRODUCTS,
    SQRT,
    SUBTRACT,
    Operation,
)

# (operation, a, b, c). An operand is the index of an earlier node; see `operations` for the rest.
Node: TypeAlias = tuple[Operation, Any, int, int]

# Up to here, repeated multiplication is as accurate as a general power, and far cheaper.
_LARGEST_INTEGER_POWER = 6

_FOLD = {ADD: operator.add, SUBTRACT: operator.sub, MULTIPLY: operator.mul}


class Graph:
    """Nodes in an order in which they can be computed. Each method returns a node's index."""

    __slots__ = ("_index", "nodes", "parameters", "varies")

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.varies: list[bool] = []
        """Whether each node depends on a feature."""
        self.parameters: list[int] = []
        """The parameters that each node depends on, one bit each."""
        self._index: dict[Node, int] = {}

    def copy(self) -> "Graph":
        other = Graph()
        other.nodes, other.varies = self.nodes.copy(), self.varies.copy()
        other.parameters, other._index = self.parameters.copy(), self._index.copy()
        return other

    def _intern(self, node: Node, varies: bool, parameters: int) -> int:
        fresh = len(self.nodes)
        index = self._index.setdefault(node, fresh)
        if index == fresh:
            self.nodes.append(node)
            self.varies.append(varies)
            self.parameters.append(parameters)
        return index

    def constant(self, value: float) -> int:
        return self._intern((CONSTANT, value, 0, 0), False, 0)

    def leaf(self, operation: Operation, index: int) -> int:
        is_feature = operation == FEATURE
        return self._intern((operation, index, 0, 0), is_feature, 0 if is_feature else 1 << index)

    def unary(self, operation: Operation, a: int, exponent: int = 0) -> int:
        if operation == NEGATE and self.nodes[a][0] == CONSTANT:
            return self.constant(0.0 - self.nodes[a][1])
        return self._intern((operation, a, exponent, 0), self.varies[a], self.parameters[a])

    def binary(self, operation: Operation, a: int, b: int) -> int:
        if self.nodes[b][0] == CONSTANT and (simpler := self._simplify(operation, a, b)) >= 0:
            return simpler
        varies, parameters = self.varies, self.parameters
        if b < a and operation in (ADD, MULTIPLY):
            a, b = b, a
        elif operation in (MIN, MAX) and not parameters[a]:
            a, b = b, a  # a tie goes to the first, and a fit can leave it only if that moves
        return self._intern(
            (operation, a, b, 0), varies[a] or varies[b], parameters[a] | parameters[b]
        )

    def apply(self, operation: Operation, *operands: int) -> int:
        """Any operation but a leaf or INTEGER_POWER, which hold more than operands."""
        if operation.arity < 3:
            return (self.unary if operation.arity == 1 else self.binary)(operation, *operands)
        a, b, c = operands
        varies, parameters = self.varies, self.parameters
        return self._intern(
            (operation, a, b, c),
            varies[a] or varies[b] or varies[c],
            parameters[a] | parameters[b] | parameters[c],
        )

    def operands(self, node: int) -> tuple[int, ...]:
        return self.nodes[node][1 : 1 + self.nodes[node][0].arity]

    def substitute(self, template: "Graph", node: int, features: Sequence[int]) -> int:
        """A node of another graph, with nodes of this one in the place of its features."""
        return self.graft(template, node, features.__getitem__)

    def graft(self, other: "Graph", root: int, leaf: Callable[[int], int]) -> int:
        """Copy a node of another graph. `leaf` gives the node for a feature or parameter of it."""
        needed, copies = {root}, dict[int, int]()
        for node in range(root, -1, -1):
            needed.update(other.operands(node) if node in needed else ())
        for node in sorted(needed):
            operation, a, b, _ = other.nodes[node]
            if not operation.arity:
                copies[node] = self.constant(a) if operation == CONSTANT else leaf(a)
            elif operation == INTEGER_POWER:
                copies[node] = self.unary(operation, copies[a], b)
            else:
                copies[node] = self.apply(operation, *map(copies.__getitem__, other.operands(node)))
        return copies[root]

    def _simplify(self, operation: Operation, a: int, b: int) -> int:
        """A cheaper node for an operation whose second operand is a number, or -1."""
        right = self.nodes[b][1]
        if operation == POWER:
            if right == 0.5:
                return self.unary(SQRT, a)
            if right.is_integer() and 0 < abs(right) <= _LARGEST_INTEGER_POWER:
                return a if right == 1 else self.unary(INTEGER_POWER, a, int(right))
        elif self.nodes[a][0] == CONSTANT:
            left, value = self.nodes[a][1], math.nan
            if operation in _FOLD:
                value = _FOLD[operation](left, right)
            elif operation == DIVIDE and right:
                value = left / right
            if math.isfinite(value):
                return self.constant(value)
        return -1


# How many products deep exp and erfc are looked for. Further apart, `overflow` still copes.
_DEEPEST = 8


def regrouped(graph: Graph, operation: Operation, a: int, b: int) -> int:
    """A binary operation, with 1 ± erf(v) as erfc(∓v), and exp(u) beside erfc(v) in a product."""
    if operation in (ADD, SUBTRACT):
        for one, other in (a, b), (b, a):
            if graph.nodes[one][:2] == (CONSTANT, 1.0) and graph.nodes[other][0] == ERF:
                v = graph.nodes[other][1]
                tail = graph.unary(ERFC, graph.unary(NEGATE, v) if operation == ADD else v)
                return graph.unary(NEGATE, tail) if operation == SUBTRACT and one == b else tail
    elif operation == MULTIPLY:
        for one, other in (a, b), (b, a):
            to_erfc = _path(graph, one, ERFC, _DEEPEST)
            if to_erfc and (to_exp := _path(graph, other, EXP, _DEEPEST)):
                pair = graph.binary(MULTIPLY, to_exp[0], to_erfc[0])
                return _replaced(graph, to_exp, _replaced(graph, to_erfc, pair))
    return graph.binary(operation, a, b)


def _path(graph: Graph, node: int, wanted: Operation, depth: int) -> list[int]:
    """The nodes from a factor with this operation up to the product `node`, if it has one."""
    operation, a, b, _ = graph.nodes[node]
    if operation == wanted:
        return [node]
    if depth and operation in (MULTIPLY, DIVIDE, NEGATE) and not _pair(graph, node):
        for factor in (a, b) if operation == MULTIPLY else (a,):
            if path := _path(graph, factor, wanted, depth - 1):
                return [*path, node]
    return []


def _replaced(graph: Graph, path: list[int], new: int) -> int:
    """The last node of a path, with `new` in the place of the first."""
    for old, parent in pairwise(path):
        operands = list(graph.operands(parent))
        operands[operands.index(old)] = new
        new = graph.apply(graph.nodes[parent][0], *operands)
    return new


def _pair(graph: Graph, node: int) -> tuple[int, int] | None:
    """u and v, if a node is exp(u)*erfc(v)."""
    operation, a, b, _ = graph.nodes[node]
    if operation == MULTIPLY:
        arguments = dict(graph.nodes[factor][:2] for factor in (a, b))
        if EXP in arguments and ERFC in arguments:
            return arguments[EXP], arguments[ERFC]
    return None


def fused(graph: Graph) -> Graph:
    """A copy in which each exp(u)*erfc(v) is one operation. Every node keeps its index."""
    copy = graph.copy()
    if any(node[0] == ERFC for node in graph.nodes):
        for node in range(len(graph.nodes)):
            if pair := _pair(graph, node):
                copy.nodes[node] = EXP_ERFC, *pair, 0
    return copy


def members(bits: int) -> Iterator[int]:
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1


def amplitudes(
    graph: Graph, derivatives: Sequence[int], linear: Sequence[int]
) -> list[tuple[int, ...]]:
    """The amplitudes of each part of a curve that has others beside it, such as a peak on a slope.

    Those of a part are the `linear` parameters without which some other parameter has no effect.
    A constant does not count as a part.
    """
    mask = sum(1 << k for k in linear)
    sources = [graph.parameters[node] & mask for node in derivatives]
    shapes = [bits | 1 << k for k, bits in enumerate(sources) if graph.varies[derivatives[k]]]
    return [
        tuple(members(bits))
        for bits in dict.fromkeys(sources)
        if bits and any(not bits & shape for shape in shapes)
    ]


def linear_set(graph: Graph, root: int, among: int) -> tuple[int, ...]:
    """Parameters, of those in the bit set `among`, in which `root` is jointly affine.

    Two that multiply each other exclude each other. Those with the fewest such rivals are taken
    first, which finds the largest set for sums and products of sums.
    """
    parameters = graph.parameters
    rivals = dict.fromkeys(members(among & parameters[root]), 0)
    reached = {root}
    for node in range(root, -1, -1):
        operation, a, b, _ = graph.nodes[node]
        if node not in reached or not operation.arity:
            continue
        if operation in PRODUCTS:
            for one, other in (a, b), (b, a):
                for index in members(parameters[one] & among) if parameters[other] & among else ():
                    rivals[index] |= parameters[other]
        if operation in (ADD, SUBTRACT, *PRODUCTS):
            reached.update((a, b))
        elif operation in (NEGATE, DIVIDE):
            reached.add(a)
            among &= ~parameters[b] if operation == DIVIDE else among
        else:
            among &= ~parameters[node]
    left = sum(1 << k for k, bits in rivals.items() if among >> k & 1 and not bits >> k & 1)
    chosen = []
    for index in sorted(members(left), key=lambda k: (rivals[k] & left).bit_count()):
        if left >> index & 1:
            chosen.append(index)
            left &= ~rivals[index]
    return tuple(sorted(chosen))


_AS_BYTES, _AS_INTEGER = struct.Struct("d").pack, struct.Struct("q").unpack


def assemble(graph: Graph, outputs: Sequence[int], values: int = 1) -> Indices:
    """A tape that leaves `outputs[k]` in row k. A prefix of it computes the first `values`.

    It is written last instruction first. A node is then met at its last use, which takes a
    register, and later at its definition, which frees it; a node never met is never computed.
    """
    nodes, varies = graph.nodes, graph.varies
    registers: dict[int, int] = {}
    free: list[int] = []
    rows, scalars = len(outputs), 0

    def register(node: int) -> int:
        nonlocal rows, scalars
        if node in registers:
            return registers[node]
        if not varies[node]:
            taken = scalars = scalars - 1
        elif free:
            taken = free.pop()
        else:
            taken, rows = rows, rows + 1
        registers[node] = taken
        return taken

    for row, node in enumerate(outputs):
        if varies[node]:
            registers.setdefault(node, row)
    backward: list[int] = []
    last_value, after_values = max(outputs[:values]), 0
    for row in range(values, len(outputs)):
        if registers.get(outputs[row]) != row:
            backward += 0, 0, register(outputs[row]), row, COPY
    for node in range(max(outputs), -1, -1):
        if node == last_value:
            after_values = len(backward)
            for row in range(values):
                if registers.get(outputs[row]) != row:
                    backward += 0, 0, register(outputs[row]), row, COPY
        if node not in registers:
            continue
        target = registers[node]
        if target >= values:
            free.append(target)
        operation, a, b, c = nodes[node]
        if arity := operation.arity:
            a = registers.get(a) or register(a)
            if arity > 1:
                b = registers.get(b) or register(b)
                c = register(c) if arity > 2 else 0
        elif operation == CONSTANT:
            (a,) = _AS_INTEGER(_AS_BYTES(a))
        backward += c, b, a, target, operation
    backward += len(outputs), HEADER + len(backward) - after_values, -scalars, rows
    backward.reverse()
    return np.frombuffer(struct.pack(f"{len(backward)}q", *backward), np.int64)
