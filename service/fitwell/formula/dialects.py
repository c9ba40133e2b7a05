"""What the names mean in a formula, in a term of a linear fit, and in a derived quantity."""

from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import NamedTuple

from fitwell.errors import InvalidFormula
from fitwell.formula import hints
from fitwell.formula import operations as op
from fitwell.formula.graph import Graph
from fitwell.formula.parser import Parser, tokenize
from fitwell.formula.tokens import Statement, Tokens, function_name, name_of
from fitwell.limits import Limits

POINTER = "/formula"


class Parsed(NamedTuple):
    graph: Graph
    root: int
    parameters: tuple[str, ...]
    """The parameters' names, in order of first appearance."""
    parts: Mapping[str, int] = MappingProxyType({})
    """The node of each named part."""


def parse_formula(
    text: str, feature_names: tuple[str, ...], limits: Limits, stored: bool
) -> Parsed:
    """A `stored` formula has been fitted already, so its names are not second-guessed."""
    parser = _FormulaParser(tokenize(text, limits, POINTER), feature_names, limits, stored)
    root, parameters = parser.parse(), tuple(parser.parameters)
    limits.require("max_parameters", len(parameters), "parameters", POINTER)
    used = {parser.features[name] for name in parser.names if name in parser.features}
    # One parameter alone is a constant. Among several, one is likely a feature's wrong name.
    if len(used) < len(feature_names) and (used or len(parameters) != 1):
        unused = next(k for k in range(len(feature_names)) if k not in used)
        raise InvalidFormula(hints.unused_feature(feature_names, unused, parameters), POINTER)
    if not parameters:
        raise InvalidFormula(hints.NO_PARAMETERS, POINTER)
    return Parsed(parser.graph, root, parameters, parser.parts)


def parse_term(text: str, feature_names: tuple[str, ...], limits: Limits, pointer: str) -> Parsed:
    parser = _TermParser(tokenize(text, limits, pointer), feature_names, limits, pointer)
    return Parsed(parser.graph, parser.parse(), ())


def parse_derived(
    text: str, known: Collection[str], formula: Parsed | None, limits: Limits, pointer: str
) -> Parsed:
    tokens = tokenize(text, limits, pointer, labels=True)
    parser = _DerivedParser(tokens, known, formula, limits, pointer)
    return Parsed(parser.graph, parser.parse(), tuple(parser.parameters))


def _spellings(names: tuple[str, ...], tokens: Tokens) -> dict[str, int]:
    """Each feature's column by its own name, and by `x` or `x1`, `x2`, … unless that is a name.

    One that the text does not use by either is also `X`, or `X1`, `X2`, ….
    """
    aliases = {hints.alias(names, index): index for index in range(len(names))}
    spellings = aliases | {name: index for index, name in enumerate(names)}
    written = {name_of(t) for s in tokens.statements() for t in tokens[s.body : s.stop]}
    used = {index for spelling, index in spellings.items() if spelling in written}
    return {a.upper(): spellings[a] for a in aliases if spellings[a] not in used} | spellings


class _FormulaParser(Parser):
    """Any other name is a parameter."""

    def __init__(
        self, tokens: Tokens, feature_names: tuple[str, ...], limits: Limits, stored: bool
    ) -> None:
        super().__init__(tokens, limits, POINTER)
        self.features, self._feature_names = _spellings(feature_names, tokens), feature_names
        self.parameters: list[str] = []
        self._stored, self._responses = stored, {"y"}
        self._by_lower_case: dict[str, str] = {}

    def unknown(self, name: str, at: int) -> int:
        if name in self._responses:
            self.refuse(hints.on_the_right(name), at)
        if name in ("Pi", "PI") and not self._stored:
            self.refuse(hints.capital_pi(name), at)
        first = self._by_lower_case.setdefault(name.lower(), name)
        if first != name and len(name) > 2 and self.tokens.is_prism:  # Prism ignores letter case
            self.refuse(hints.two_cases(first, name), at)
        self.parameters.append(name)
        return self.graph.leaf(op.PARAMETER, len(self.parameters) - 1)

    def could_be_factor(self, name: str) -> bool:
        """Any name could be a new parameter, but only one as short as `a` or `k1` is likely to."""
        return super().could_be_factor(name) or len(name.rstrip("0123456789_")) == 1

    def check_left_side(self, statement: Statement) -> None:
        """A left side may be empty, the name of `y`, or a function's head such as `f(x, a)`."""
        left = self.tokens[statement.start : statement.body - 1]
        if len(left) == 1 and (name := name_of(left[0])):
            parts = (name_of(self.tokens[part.start]) for part in self.tokens.statements()[:-1])
            if name not in ("y", "Y"):
                if name in (*self._feature_names, *parts):
                    self.refuse(hints.not_the_response(name), statement.start)
                # In `x ~ a*t`, `x` is no longer another name for the feature `t`.
                self.features = {key: k for key, k in self.features.items() if key != name}
            self._responses.add(name)
        elif left and not _is_head(left):
            super().check_left_side(statement)

    def check_power(self, base: int, exponent: int, at: int) -> None:
        operation, index, _, _ = self.graph.nodes[base]
        if operation == op.PARAMETER and not self._stored:
            name = self.parameters[index]
            if doubt := hints.as_base(name, self.graph.varies[exponent]):
                uses = (k for k in range(at, -1, -1) if name_of(self.tokens[k]) == name)
                self.refuse(doubt, next(uses))


def _is_head(left: list[str]) -> bool:
    names, signs = left[::2], left[1::2]
    return (
        signs == ["(", *[","] * (len(names) - 2), ")"]
        and len(names) == len(signs)
        and all(map(name_of, names))
        and function_name(names[0]) not in op.FUNCTIONS
        and not {"y", "Y"}.intersection(names[1:])
    )


class _TermParser(Parser):
    """Every name is a feature."""

    def __init__(
        self, tokens: Tokens, feature_names: tuple[str, ...], limits: Limits, pointer: str
    ) -> None:
        super().__init__(tokens, limits, pointer)
        self.features, self._feature_names = _spellings(feature_names, tokens), feature_names

    def unknown(self, name: str, at: int) -> int:
        self.refuse_syntax(hints.unknown_name(name, "feature", self._feature_names), at)

    def check_left_side(self, statement: Statement) -> None:
        self.refuse(hints.LEFT_OF_TERM, statement.body - 1)


class _DerivedParser(Parser):
    """Every name is one of a fit's parameters, or a named part of its formula."""

    def __init__(
        self,
        tokens: Tokens,
        known: Collection[str],
        formula: Parsed | None,
        limits: Limits,
        pointer: str,
    ) -> None:
        super().__init__(tokens, limits, pointer)
        self.parameters: list[str] = []
        self._known, self._formula = known, formula

    def could_be_factor(self, name: str) -> bool:
        return super().could_be_factor(name) or name in self._known

    def unknown(self, name: str, at: int) -> int:
        # In a global fit `k10[A]` is the part `k10` with the parameters of the series `A`.
        part, formula = name.partition("[")[0], self._formula
        if formula is None or part not in formula.parts:
            return self._parameter(name, at)
        if formula.graph.varies[formula.parts[part]]:
            self.refuse(hints.part_with_feature(part), at)
        names = [parameter + name.removeprefix(part) for parameter in formula.parameters]
        return self.graph.graft(
            formula.graph, formula.parts[part], lambda k: self._parameter(names[k], at)
        )

    def _parameter(self, name: str, at: int) -> int:
        if name not in self._known:
            self.refuse(hints.unknown_name(name, "parameter", self._known), at)
        if name not in self.parameters:
            self.parameters.append(name)
        return self.graph.leaf(op.PARAMETER, self.parameters.index(name))
