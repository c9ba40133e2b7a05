"""Parses tokens into a graph by the shunting-yard method, in which nothing recurses."""

import math
from collections.abc import Mapping
from functools import cache
from typing import NoReturn

from fitwell.errors import InvalidFormula
from fitwell.formula import hints
from fitwell.formula import operations as op
from fitwell.formula.graph import Graph, regrouped
from fitwell.formula.tokens import END, Statement, Tokens, function_name, is_number, name_of
from fitwell.limits import DEFAULT_LIMITS, Limits

# Each operator's operation, how tightly it binds, and the weakest earlier one that it completes.
_PARENTHESIS, _OR, _AND, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER = range(8)
_BINARY = {
    "+": (op.ADD, _SUM, _SUM),
    "-": (op.SUBTRACT, _SUM, _SUM),
    "*": (op.MULTIPLY, _PRODUCT, _PRODUCT),
    "/": (op.DIVIDE, _PRODUCT, _PRODUCT),
    "^": (op.POWER, _POWER, _POWER + 1),
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), (op.STEP, _COMPARISON, _SUM)),
    "and": (op.AND, _AND, _AND),
    "or": (op.OR, _OR, _OR),
}
_CONSTANTS = {"pi": math.pi, "π": math.pi}
_CONSTANTS |= {f"{m}.{c}": getattr(math, c) for m in ("np", "numpy", "math") for c in ("pi", "e")}


class Parser:
    """The grammar. A subclass says what a name means."""

    functions: Mapping[str, op.Operation] = op.FUNCTIONS

    def __init__(self, tokens: Tokens, limits: Limits, pointer: str) -> None:
        self.tokens, self.limits, self.pointer = tokens, limits, pointer
        self.graph = Graph()
        self.names: dict[str, int] = {}
        """The node of each name that has been read or defined."""
        self.features: Mapping[str, int] = {}
        """Each spelling of a feature, with its column."""
        self.parts: dict[str, int] = {}
        """The node of each named part."""
        self._unused: dict[str, int] = {}  # named parts, and their tokens
        self._conditions: set[int] = set()  # nodes that are 1 or 0
        self._operands: list[int] = []
        self._operators: list[tuple[int, op.Operation, int]] = []  # binding, operation, token
        self._arguments: list[int] = []  # for each open parenthesis, the operands before it
        self._has_erf = "erf" in tokens.text.lower()

    def unknown(self, name: str, at: int) -> int:
        """The node of a name that is no feature, constant or named part."""
        raise NotImplementedError

    def could_be_factor(self, name: str) -> bool:
        """Whether this name before `(` would make sense with a `*` between them."""
        return name in self.names or name in self.features or name in _CONSTANTS

    def check_left_side(self, statement: Statement) -> None:
        self.refuse(hints.stray(self.tokens[statement.body - 1]), statement.body - 1)

    def check_power(self, base: int, exponent: int, at: int) -> None:
        """A chance to refuse a power."""

    def parse(self) -> int:
        """Read the named parts, and then the expression whose node is returned."""
        *parts, last = self.tokens.statements()
        if last.body > last.start:
            self.check_left_side(last)
        for part in parts:
            self._define(part)
        root = self.expression(last.body, last.stop)
        for name, at in self._unused.items():
            self.refuse(hints.unused_part(name), at)
        return root

    def _define(self, part: Statement) -> None:
        name = name_of(self.tokens[part.start])
        if not name or part.body != part.start + 2 or self.tokens[part.body - 1] != "=":
            self.refuse(hints.NOT_A_PART, part.stop if part.body == part.start else part.start)
        node = self.expression(part.body, part.stop)
        if name in self.names or name in self.features or name == "y":
            self.refuse(hints.taken(name), part.start)
        self.names[name] = self.parts[name] = node
        self._unused[name] = part.start

    def expression(self, at: int, stop: int) -> int:
        tokens = self.tokens
        while True:
            at = self._operand(at, stop)
            while tokens[at] == ")":
                self._close(at)
                at += 1
            if at == stop:
                self._reduce(_OR)
                if self._operators:
                    self.refuse("This `(` is never closed. Add a `)`.", self._operators[-1][2])
                return self._operands.pop()
            if (sign := tokens[at].lower()) in _BINARY:
                operation, binding, completes = _BINARY[sign]
                self._reduce(completes)
                if binding == _COMPARISON and self._operators and self._operators[-1][0] == binding:
                    self.refuse(hints.CHAINED, at)
                self._operators.append((binding, operation, at))
            elif tokens[at] == "," and self._arguments:
                self._reduce(_OR)
            else:
                self.refuse_syntax(hints.after_operand(tokens, at), at)
            at += 1

    def _operand(self, at: int, stop: int) -> int:
        """Read any signs and open parentheses, then a number or a name. Returns the next token."""
        tokens = self.tokens
        while True:
            token = tokens[at] if at < stop else END
            if token == "-":
                self._operators.append((_SIGN, op.NEGATE, at))
            elif token == "(":
                self._open(op.COPY, at)
            elif is_number(token):
                if math.isinf(value := float(token)):
                    self.refuse("This number is beyond the range of float64.", at)
                self._operands.append(self.graph.constant(value))
                return at + 1
            elif name := name_of(token):
                if tokens[at + 1] != "(":
                    self._operands.append(self._name(name, at))
                    return at + 1
                if name.lower() == "pi" and tokens[at + 2] == ")":
                    self._operands.append(self.graph.constant(math.pi))
                    return at + 3
                self._open(self._function(at), at + 1)
                at += 1
            elif token != "+":
                self.refuse_syntax(hints.before_operand(token, tokens, at), at)
            at += 1

    def _name(self, name: str, at: int) -> int:
        self._unused.pop(name, None)
        if name not in self.names:
            if name in self.features:
                self.names[name] = self.graph.leaf(op.FEATURE, self.features[name])
            elif name in _CONSTANTS:
                self.names[name] = self.graph.constant(_CONSTANTS[name])
            elif "." in self.tokens[at].partition("[")[0] and self.tokens[at][0] != "`":
                self.refuse(hints.not_a_constant(name), at)
            else:
                self.names[name] = self.unknown(name, at)
        return self.names[name]

    def _function(self, at: int) -> op.Operation:
        token = self.tokens[at]
        if doubt := hints.ambiguous_function(token, self.tokens):
            self.refuse(doubt, at)
        if (function := self.functions.get(function_name(token))) is None:
            may_multiply = self.could_be_factor(name_of(token) or token)
            self.refuse_syntax(hints.unknown_function(self.tokens, at, may_multiply), at)
        return function

    def _open(self, operation: op.Operation, at: int) -> None:
        self._operators.append((_PARENTHESIS, operation, at))
        self._arguments.append(len(self._operands))
        depth, what = len(self._arguments), "levels of nesting in its formula"
        self.limits.require("max_formula_depth", depth, what, self.pointer)

    def _close(self, at: int) -> None:
        if not self._arguments:
            self.refuse("This `)` closes nothing. Remove it, or add the `(`.", at)
        self._reduce(_OR)
        _, operation, opened = self._operators.pop()
        first, graph = self._arguments.pop(), self.graph
        operands = self._operands[first:]
        if operation.default is not None and len(operands) == operation.arity - 1:
            operands.append(graph.constant(operation.default))
        while operation in (op.MIN, op.MAX) and len(operands) > 2:
            operands[-2:] = [graph.apply(operation, *operands[-2:])]
        if len(operands) != operation.arity:
            self.refuse(hints.argument_count(operation), opened - (operation != op.COPY))
        if operation == op.IF and operands[0] not in self._conditions:
            self.refuse(hints.NOT_A_CONDITION, opened + 1)
        if operation.definition:
            node = graph.substitute(*template(operation.definition), operands)
        else:
            node = operands[0] if operation == op.COPY else graph.apply(operation, *operands)
        if operation == op.POWER:
            self.check_power(operands[0], operands[1], at)
        self._operands[first:] = [node]

    def _reduce(self, weakest: int) -> None:
        """Apply the waiting operators that bind at least this tightly."""
        operators, operands, graph = self._operators, self._operands, self.graph
        while operators and operators[-1][0] >= weakest:
            _, operation, at = operators.pop()
            if operation == op.NEGATE:
                operands[-1] = graph.unary(operation, operands[-1])
                continue
            right, left = operands.pop(), operands.pop()
            if operation == op.STEP:
                node = self._compare(left, self.tokens[at], right)
            elif operation in (op.AND, op.OR):
                if not self._conditions.issuperset((left, right)):
                    self.refuse(hints.joins_conditions(self.tokens[at]), at)
                node = graph.substitute(*template(operation.definition), (left, right))
                self._conditions.add(node)
            elif self._has_erf:
                node = regrouped(graph, operation, left, right)
            else:
                node = graph.binary(operation, left, right)
            if operation == op.POWER:
                self.check_power(left, right, at)
            elif (
                operation == op.MULTIPLY and left in self._conditions and right in self._conditions
            ):
                self._conditions.add(node)
            operands.append(node)

    def _compare(self, left: int, sign: str, right: int) -> int:
        graph = self.graph
        high, low = (left, right) if sign[0] == ">" else (right, left)
        excess = graph.binary(op.SUBTRACT, high, low)
        if sign in ("==", "!="):
            node = graph.unary(op.IS_ZERO, excess)
            node = node if sign == "==" else graph.binary(op.SUBTRACT, graph.constant(1.0), node)
        else:
            node = graph.binary(op.STEP, excess, graph.constant(1.0 if "=" in sign else 0.0))
        self._conditions.add(node)
        return node

    def refuse_syntax(self, detail: str, at: int) -> NoReturn:
        self.refuse(detail + hints.unwritable_feature(self.tokens.text, self.features), at)

    def refuse(self, detail: str, at: int) -> NoReturn:
        position = self.tokens.span(at)[0]
        raise InvalidFormula(f"At position {position}: {detail}", self.pointer, position=position)


def tokenize(text: str, limits: Limits, pointer: str, labels: bool = False) -> Tokens:
    limits.require("max_formula_length", len(text), "characters in its formula", pointer)
    return Tokens(text, labels)


@cache
def template(text: str) -> tuple[Graph, int]:
    """A formula from the table of operations, whose features are `u`, `v`, `w` and `f`."""
    parser = Parser(Tokens(text), DEFAULT_LIMITS, "")
    parser.functions = op.FUNCTIONS | {operation.name: operation for operation in op.OPERATIONS}
    parser.features = {name: index for index, name in enumerate("uvwf")}
    return parser.graph, parser.parse()
