"""A formula that is ready to evaluate, and the cache of them."""

from collections.abc import Callable, Collection, Hashable
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.formula.derivatives import differentiate
from fitwell.formula.dialects import Parsed, parse_derived, parse_formula
from fitwell.formula.evaluator import BLOCK, fill
from fitwell.formula.linearity import amplitudes, linear_set
from fitwell.formula.operations import FEATURE, HEADER, INSTRUCTION, POWER
from fitwell.formula.tails import fused
from fitwell.formula.tape import assemble
from fitwell.limits import DEFAULT_LIMITS, Limits
from fitwell.runtime.deadline import checkpoint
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
    """As `prepare`, for the formula of a stored model, which may have a parameter such as `Pi`."""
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
