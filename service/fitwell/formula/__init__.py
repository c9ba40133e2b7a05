"""The formula language. A formula is data: parsed, differentiated and run from a tape."""

from fitwell.formula.prepared import (
    Expression,
    Factor,
    Formula,
    expression,
    is_bare_sum,
    prepare,
    restore,
    term,
)
from fitwell.formula.tokens import names_in, response_in

__all__ = [
    "Expression",
    "Factor",
    "Formula",
    "expression",
    "is_bare_sum",
    "names_in",
    "prepare",
    "response_in",
    "restore",
    "term",
]
