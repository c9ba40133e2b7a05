"""A formula as a graph in which equal subexpressions are one node."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from fitwell.formula.operations import (
    ADD,
    CONSTANT,
    DIVIDE,
    FEATURE,
    INTEGER_POWER,
    MAX,
    MIN,
    MULTIPLY,
    NEGATE,
    POWER,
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
