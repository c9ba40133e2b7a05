"""A term of a linear fit: a product of expressions in the features."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from fitwell.arrays import Array
from fitwell.errors import InvalidFormula
from fitwell.formula import operations as op
from fitwell.formula.dialects import parse_term
from fitwell.formula.prepared import Expression
from fitwell.formula.tokens import Tokens, is_number, name_of
from fitwell.limits import Limits

_SIGN = re.compile("[-+−–]")
# A level may hold any character. It ends at the bracket before the next factor or operator.
_LEVEL = re.compile(r"(?<=[\w`])\[.{0,200}?\](?=\s*(?:[-+*−–]|$))")


@dataclass(frozen=True, slots=True)
class Factor:
    """An expression to a whole power. All but `power` describe the expression alone."""

    text: str
    """As it was typed. A bare name is without its backticks."""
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
