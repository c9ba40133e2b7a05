"""Formulas, derived quantities and terms of linear fits, ready to evaluate, and their caches."""

import re
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.errors import InvalidFormula
from fitwell.formula import operations as op
from fitwell.formula.derivatives import differentiate
from fitwell.formula.dialects import Parsed, parse_derived, parse_formula, parse_term
from fitwell.formula.evaluator import BLOCK, fill
from fitwell.formula.graph import amplitudes, assemble, fused, linear_set
from fitwell.formula.operations import FEATURE, HEADER, INSTRUCTION, POWER
from fitwell.formula.tokens import Tokens, is_number, name_of
from fitwell.limits import DEFAULT_LIMITS, Limits
from fitwell.runtime.budget import checkpoint
from fitwell.runtime.threads import parallel_map, spans

T = TypeVar("T")

# Instructions times rows in one kernel call: under a millisecond, or a second if every row is 0/0.
_WORK_PER_PIECE = 2**20
# What a formula keeps of the tapes and plans derived from it, which requests can vary endlessly.
_MOST_DERIVED = 8
# A formula's memory grows with its text, so few long ones are kept.
_LONG = 500


class Expression:
    """A function of `parameters` and features, with its derivatives. Threads may share it."""

    def __init__(self, parsed: Parsed, feature_names: tuple[str, ...]) -> None:
        self.parsed = parsed
        self.graph, self.root, self.parameters, _ = parsed
        self.feature_names = feature_names
        self._derived: dict[Hashable, Any] = {}
        checkpoint()
        self.extended = fused(self.graph)
        """The graph as it is computed, with the nodes of the `derivatives` by each parameter."""
        self.derivatives = differentiate(self.extended, self.root, len(self.parameters))
        self.tape = assemble(self.extended, [self.root, *self.derivatives])
        """The value, and the derivatives by every parameter."""
        self.cost = (len(self.tape) - HEADER) // INSTRUCTION
        """Instructions for each row."""

    def derived(self, key: Hashable, build: Callable[[], T]) -> T:
        """What `build` makes from this formula, kept for as long as the formula is."""
        value: T | None = self._derived.get(key)
        if value is None:
            if len(self._derived) >= _MOST_DERIVED:
                self._derived.clear()
            value = self._derived[key] = build()
        return value

    def tape_for(self, free: tuple[int, ...], by_features: bool = False) -> Indices:
        """A tape of the value, the derivatives by these parameters, and perhaps by each feature."""
        if not by_features and free == tuple(range(len(self.parameters))):
            return self.tape

        def build() -> Indices:
            graph, outputs = self.extended, [self.root, *(self.derivatives[k] for k in free)]
            if by_features:
                graph = graph.copy()
                outputs += differentiate(graph, self.root, len(self.feature_names), FEATURE)
            return assemble(graph, outputs)

        return self.derived((free, by_features), build)

    def gradient(self, theta: Array) -> tuple[float, Array]:
        """The value and the derivatives of an expression that has no features."""
        values, slopes = self.jacobian(theta, np.empty((1, 0)))
        return float(values[0]), slopes[:, 0]

    def slopes(self, theta: Array, x: Array) -> Array:
        """A row of derivatives for each feature."""
        return self._outputs(self.tape_for((), by_features=True), theta, x, 1 + x.shape[1])[1:]

    def evaluate(self, theta: Array, x: Array) -> Array:
        """The value at each row of `x`: NaN or infinite where it is undefined or overflows."""
        values: Array = self._outputs(self.tape, theta, x, 1)[0]
        return values

    def jacobian(
        self, theta: Array, x: Array, free: tuple[int, ...] | None = None
    ) -> tuple[Array, Array]:
        """The values, and a row of derivatives for each parameter (of `free`, if given)."""
        tape = self.tape if free is None else self.tape_for(free)
        out = self._outputs(tape, theta, x, 1 + len(self.parameters if free is None else free))
        return out[0], out[1:]

    def _outputs(self, tape: Indices, theta: Array, x: Array, count: int) -> Array:
        if len(theta) != len(self.parameters) or x.shape[1] != len(self.feature_names):
            raise ValueError("The parameters or features are not this formula's.")
        out = np.empty((count, len(x)))
        pieces = spans(len(x), max(_WORK_PER_PIECE // self.cost // BLOCK, 1) * BLOCK)
        parallel_map(lambda piece: fill(tape, theta, x, piece.start, piece.stop, out), pieces)
        return out


class Formula(Expression):
    """A curve to be fitted."""

    def __init__(
        self, text: str, feature_names: tuple[str, ...], limits: Limits, stored: bool
    ) -> None:
        super().__init__(parse_formula(text, feature_names, limits, stored), feature_names)
        self.text, self._recipe = text, (text, feature_names, limits, stored)
        self.linear = linear_set(self.graph, self.root, (1 << len(self.parameters)) - 1)
        """A largest set of parameters that enter jointly linearly."""
        self._amplitudes = amplitudes(self.extended, self.derivatives, self.linear)

    def __reduce__(self) -> tuple[Any, ...]:
        return _cached, self._recipe

    @cached_property
    def has_powers(self) -> bool:
        """Whether an exponent depends on a parameter."""
        graph = self.graph
        return any(kind == POWER and graph.parameters[b] for kind, _, b, _ in graph.nodes)

    def amplitudes(self, free: Collection[int]) -> list[tuple[int, ...]]:
        """The amplitudes of each part, if the curve has several, that a fit could set to 0."""
        return [part for part in self._amplitudes if all(k in free for k in part)]


_short, _long = lru_cache(maxsize=256)(Formula), lru_cache(maxsize=4)(Formula)


def _cached(text: str, feature_names: tuple[str, ...], limits: Limits, stored: bool) -> Formula:
    size = len(text) + sum(map(len, feature_names))
    return (_short if size <= _LONG else _long)(text, feature_names, limits, stored)


def prepare(text: str, feature_names: tuple[str, ...], limits: Limits = DEFAULT_LIMITS) -> Formula:
    """Parse and differentiate a formula, or find it among the recent ones."""
    return _cached(text, feature_names, limits, False)


def restore(text: str, feature_names: tuple[str, ...], limits: Limits = DEFAULT_LIMITS) -> Formula:
    """Prepare a stored model's formula, which may have a name that is now refused, such as `Pi`."""
    return _cached(text, feature_names, limits, True)


def expression(
    text: str,
    known: Collection[str],
    limits: Limits = DEFAULT_LIMITS,
    pointer: str = "",
    formula: Formula | None = None,
) -> Expression:
    """A quantity derived from `known` parameters, and from the named parts of their `formula`.

    Its own parameters are those of them that it uses.
    """
    parsed = None if formula is None else formula.parsed
    return Expression(parse_derived(text, known, parsed, limits, pointer), ())


_SIGN = re.compile("[-+−–]")
# A level may hold any character. It ends at the bracket before the next factor or operator.
_LEVEL = re.compile(r"(?<=[\w`])\[.{0,200}?\](?=\s*(?:[-+*−–]|$))")


@dataclass(frozen=True, slots=True)
class Factor:
    """An expression to a whole power. All but `power` describe the expression alone."""

    text: str
    """The expression as it was typed. A bare name is without its backticks."""
    power: int
    features: tuple[int, ...]
    """The columns that it reads."""
    bare: int | None
    """The column, if it is only a feature's name."""
    _source: tuple[str, tuple[str, ...], Limits] = field(compare=False, repr=False)

    def evaluate(self, x: Array) -> Array:
        """The value at each row of `x`, which has every column. NaN where it is undefined."""
        return _expression(*self._source).evaluate(np.empty(0), x)


@lru_cache(maxsize=256)
def _expression(text: str, feature_names: tuple[str, ...], limits: Limits) -> Expression:
    return Expression(parse_term(text, feature_names, limits, ""), feature_names)


def term(
    text: str, feature_names: tuple[str, ...], limits: Limits, pointer: str
) -> tuple[Factor, ...]:
    """The factors of a term, from left to right. A sum is one factor."""
    if not any(parse_term(text, feature_names, limits, pointer).graph.varies):
        raise InvalidFormula(
            "The term uses no feature. For a constant, see `fit_intercept`.", pointer
        )
    tokens = Tokens(text)
    signs = _outer_operators(tokens)
    is_product = all(tokens[at] in ("*", "/", "^") for at in signs)
    cuts = [at for at in signs if is_product and tokens[at] == "*"]
    factors = []
    for start, stop in zip([0, *(at + 1 for at in cuts)], [*cuts, len(tokens) - 1], strict=True):
        power, last = 1, tokens[stop - 1]
        raised = tokens[stop - 2] == "^" and [at for at in signs if start <= at < stop] == [
            stop - 2
        ]
        if (
            raised
            and tokens[start] not in "+-"
            and is_number(last)
            and float(last).is_integer()
            and float(last)
        ):
            power, stop = int(float(last)), stop - 2
        source = tokens.source(start, stop)
        base = _expression(source, feature_names, limits)
        columns = sorted(a for kind, a, _, _ in base.graph.nodes if kind == op.FEATURE)
        bare = columns[0] if base.graph.nodes[base.root][0] == op.FEATURE else None
        name = name_of(source) if stop - start == 1 else None
        factors.append(
            Factor(name or source, power, tuple(columns), bare, (source, feature_names, limits))
        )
    return tuple(factors)


def is_bare_sum(text: str) -> bool:
    """Whether a term has a binary `+` or `-` outside all brackets, even those of `group[A+]`."""
    if not _SIGN.search(text):
        return False
    tokens = Tokens(_LEVEL.sub("", text))
    return any(tokens[at] in ("+", "-") for at in _outer_operators(tokens))


def _outer_operators(tokens: Tokens) -> list[int]:
    """The places of the tokens that join two operands outside all parentheses."""
    places, depth = [], 0
    for at, token in enumerate(tokens):
        depth += (token == "(") - (token == ")")
        if not depth and at in tokens.infixes:
            places.append(at)
    return places
