"""Splits a formula's text into tokens and statements. Other tools' spellings become ours."""

import re
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from fitwell.formula.operations import FUNCTIONS

# Python counts these as letters, but `x²` and `½a` are not names.
SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹ⁿ"
_NOT_LETTERS = SUPERSCRIPTS + "¼-¾⅐-⅞"
NAME = re.compile(rf"[^\W\d{_NOT_LETTERS}][^\W{_NOT_LETTERS}]*")
END = ""
# Between two operands these join conditions. Anywhere else they are names like any other.
CONNECTIVES = ("and", "or")

_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_MODULE = r"(?:np|numpy|math|scipy\.special|special|sp)\."
_SIGNS = r"\.?\*\*|\.[*/^]|[<>=!]=|\S"
_TOKEN = re.compile(rf"{_NUMBER}|`[^`]+`|(?:{_MODULE})?{NAME.pattern}|{_SIGNS}")
# A parameter of one series among several is a single name: `ec50[A]`.
_TOKEN_WITH_LABELS = re.compile(rf"{NAME.pattern}\[[^\]]*\]|{_TOKEN.pattern}")

_SPELLINGS = {"**": "^", ".^": "^", ".*": "*", "./": "/", "≤": "<=", "≥": ">=", "÷": "/"}
_SPELLINGS |= dict.fromkeys("−–", "-") | dict.fromkeys("×·⋅∗", "*")


class Statement(NamedTuple):
    """Tokens from `start` up to `stop`. Those before `body` say what it defines."""

    start: int
    body: int
    stop: int


class Tokens(list[str]):
    """The tokens of a text, and then END."""

    def __init__(self, text: str, labels: bool = False) -> None:
        self.text, self._pattern = text, _TOKEN_WITH_LABELS if labels else _TOKEN
        super().__init__([_SPELLINGS.get(token, token) for token in self._pattern.findall(text)])
        while self and self[-1] == ";":
            self.pop()
        self.append(END)
        self._spans: list[tuple[int, int]] = []

    def span(self, at: int) -> tuple[int, int]:
        """Where a token stands in the text."""
        if not self._spans:
            self._spans = [match.span() for match in self._pattern.finditer(self.text)]
            self._spans.append((len(self.text), len(self.text)))
        return self._spans[at]

    def source(self, start: int, stop: int) -> str:
        return self.text[self.span(start)[0] : self.span(stop - 1)[1]]

    @cached_property
    def is_excel(self) -> bool:
        return self[0] == "="

    @cached_property
    def is_prism(self) -> bool:
        return "X" in self and ("Y", "=") in pairwise(self)

    def statements(self) -> list[Statement]:
        """One ends at `;`, or at the end of a line if the next line is `name = ...`."""
        found, start, body, depth = [], 0, 0, 0
        for at, token in enumerate(self):
            depth += (token == "(") - (token == ")")
            if token == ";" and depth <= 0:
                found.append(Statement(start, body, at))
                start = body = at + 1
            elif token in ("=", "~") and (depth <= 0 or self._begins_line(at - 1)):
                if at - 1 > body and self._begins_line(at - 1):
                    found.append(Statement(start, body, at - 1))
                    start = body = at - 1
                body = at + 1 if body == start else body
        return [*found, Statement(start, body, len(self) - 1)]

    def _begins_line(self, at: int) -> bool:
        return at > 0 and "\n" in self.text[self.span(at - 1)[1] : self.span(at)[0]]

    @cached_property
    def infixes(self) -> set[int]:
        """The places of the signs and words that follow an operand, such as a binary `-`."""
        places, after_operand = set(), False
        for at, token in enumerate(self[:-1]):
            is_word = after_operand and token.lower() in CONNECTIVES
            is_operand = not is_word and (token == ")" or is_number(token) or bool(name_of(token)))
            if after_operand and not is_operand:
                places.add(at)
            after_operand = is_operand
        return places


def is_number(token: str) -> bool:
    return token.removeprefix(".")[:1] in tuple("0123456789")


def name_of(token: str) -> str | None:
    """The name that a token stands for, if it is one."""
    if len(token) > 1 and token[0] == "`":
        return token[1:-1]
    return token if NAME.match(token) else None


def function_name(token: str) -> str:
    """A token as the table of functions would spell it."""
    return token if token in FUNCTIONS else token.rpartition(".")[2].lower()


def response_in(text: str) -> str | None:
    """The name on a formula's left side, as in `uptake ~ …`, unless it is just `y` or `Y`."""
    tokens = Tokens(text)
    last = tokens.statements()[-1]
    named = last.body == last.start + 2 and tokens[last.start] not in ("y", "Y")
    return name_of(tokens[last.start]) if named else None


def names_in(text: str) -> tuple[str, ...]:
    """The names that a formula or a term reads and does not define, even if it is not valid."""
    tokens = Tokens(text)
    statements = tokens.statements()
    parts = {name_of(tokens[part.start]) for part in statements[:-1] if part.body > part.start}
    read = (
        name_of(tokens[at])
        for statement in statements
        for at in range(statement.body, statement.stop)
        if tokens[at + 1] != "(" and at not in tokens.infixes and not re.match(_MODULE, tokens[at])
    )
    return tuple(name for name in dict.fromkeys(read) if name and name not in parts)
