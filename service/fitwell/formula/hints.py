"""What to tell a user whose formula is refused. A rewriting always means what was written."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import islice

from fitwell.errors import misspelling_of
from fitwell.formula import operations as op
from fitwell.formula.tokens import NAME, SUPERSCRIPTS, Tokens, function_name, is_number, name_of

NO_PARAMETERS = "The formula has no parameters to fit. Name each unknown number, as in `a*x + b`."
NOT_A_PART = (
    "A `;` ends a named part, as in `u = x/s; a*exp(-u^2)`, and the formula itself comes last. "
    "The operators are `+ - * / ^`."
)
LEFT_OF_TERM = (
    "A term has no left side. Name the column to predict in `columns.y`, and compare with `==`."
)
NOT_A_CONDITION = "The first argument of `if` is a comparison, as in `if(x < c, a, b)`."
CHAINED = "Tools read `a < x < b` in different ways. For both to hold, write `a < x and x < b`."

_BOTH = "Join conditions with `and` or `or`, as in `a < x and x < b`."
_REMAINDER = "Write a remainder as `mod(a, b)`."
_NEGATION = "To negate a condition, reverse its comparison: `x >= c` for `x < c`, `!=` for `==`."
_CHOICE = "Write a choice as `if(x < c, a, b)`."
# Other languages put these between operands, where an added `*` would make them parameters.
_WORDS = {
    **dict.fromkeys(("if", "then", "else", "when", "where", "for", "otherwise"), _CHOICE),
    **dict.fromkeys(("mod", "rem"), _REMAINDER),
    "div": "Write a whole quotient as `floor(a/b)`.",
    "not": _NEGATION,
    "xor": "For exactly one of two conditions, write `(a < x) != (x < b)`.",
    **dict.fromkeys(("in", "is", "between"), f"The comparisons are `< <= > >= == !=`. {_BOTH}"),
}
_SIGNS = {
    ("—", "‐", "‑"): "Write a minus sign as `-`.",
    ("[", "]", "{", "}"): (
        "Group and call with `(` and `)`. Give each parameter a name of its own. "
        "Several features are `x1`, `x2`, … or their own names."
    ),
    ("|",): f"Write an absolute value as `abs(...)`. {_BOTH}",
    ("&",): _BOTH,
    ("√",): "Write a square root as `sqrt(...)`.",
    ("?",): "Write `c ? a : b` as `if(c, a, b)`.",
    (":",): "Write a product with `*`, and `c ? a : b` as `if(c, a, b)`.",
    ("!",): "Write a factorial as `gamma(n + 1)`.",
    ("=", "~"): (
        "The left side may be only a name, or `f(x)`. "
        "Solve for `y`, and send the right-hand side alone."
    ),
    ("#",): "A formula has no comments.",
    ("%",): f"{_REMAINDER} Write 5% as `0.05`.",
    ("@",): "Leave out `@(...)`, and send the expression after it.",
    ("$",): "Write `x` for the data, and a name such as `a` for each cell that is to be fitted.",
    ("'", '"'): "A formula has no text. One level of a category is a term of its own: `cut[Good]`.",
    ("`",): "Put a name between two backticks.",
    (",",): "A comma separates a function's arguments. Write decimals with a point.",
    (";",): "Separate a function's arguments with `,`.",
    tuple(SUPERSCRIPTS): "Write a power with `^`, as in `x^2`.",
}
_NORMAL = "`erfc(-u/sqrt(2))/2` for the standard normal distribution function of u"
_ELSEWHERE = {
    "lg": "`log10(u)`",
    "exp2": "`2^u`",
    "exp10": "`10^u`",
    "cbrt": "`sign(u)*abs(u)^(1/3)`",
    "sec": "`1/cos(u)`",
    "csc": "`1/sin(u)`",
    "csch": "`1/sinh(u)`",
    "acot": "`atan(1/u)`",
    "acoth": "`atanh(1/u)`",
    "sind": "`sin(u*pi/180)`",
    "cosd": "`cos(u*pi/180)`",
    "tand": "`tan(u*pi/180)`",
    "plogis": "`1/(1 + exp(-u))`",
    "logit": "`log(u/(1 - u))`",
    "clip": "`min(max(u, low), high)`",
    "xlogy": "`u*log(v)`",
    "productlog": "`lambertw(u)`",
    "unitstep": "`heaviside(u, 1)`",
    "besselj": "`j0(u)` or `j1(u)` for the orders 0 and 1",
    "besseli": "`i0(u)` for the order 0",
    **dict.fromkeys(("radians", "deg2rad"), "`u*pi/180`"),
    **dict.fromkeys(("degrees", "rad2deg"), "`u*180/pi`"),
    **dict.fromkeys(("fact", "factorial"), "`gamma(u + 1)`"),
    **dict.fromkeys(("pnorm", "norm", "normcdf", "normsdist", "ndtr"), _NORMAL),
    **dict.fromkeys(("dnorm", "normpdf"), "`exp(-((x - m)/s)^2/2)/(s*sqrt(2*pi))`"),
    "and": "`a < x and x < b`",
    "or": "`x < a or b < x`",
    "not": "the opposite comparison, such as `x >= c` for `x < c`",
    "remainder": "`mod(u, v)`, which has the sign of v",
    **dict.fromkeys(("ceil", "ceiling"), "`-floor(-u)`"),
    "round": "`floor(u + 0.5)`, which rounds halves up",
    **dict.fromkeys(("trunc", "fix"), "`sign(u)*floor(abs(u))`"),
}
# R and patsy wrap terms in these.
_WRAPPERS = {
    "I": "In a term, write what is inside it alone.",
    **dict.fromkeys(("C", "factor"), "For a category, list its column in `columns.categories`."),
    "poly": "List the powers as terms, such as `x` and `x^2`, or set `degree`.",
    **dict.fromkeys(
        ("ns", "bs", "cr", "cc", "rcs"),
        "For a cubic spline, list `x`, `x^2`, `x^3` and a term `max(x - 5, 0)^3` for each knot.",
    ),
}
# As the base of a power these are slips, as in `sin^2(x)`. Others, such as `gamma`, are parameters.
_NEVER_PARAMETERS = {
    *("exp", "log", "ln", "log10", "log2", "sqrt", "abs", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
}
# What is left of `1_000`, `1d3` or `2e` once its first digits have been read as a number.
_REST_OF_NUMBER = re.compile(r"_[0-9_]+|[dD][0-9]+|[eE]")
_LONGEST_QUOTE = 40
_MOST_LISTED = 20


def alias(names: Sequence[str], index: int) -> str:
    """The name that a feature has by its place."""
    return "x" if len(names) == 1 else f"x{index + 1}"


def _quote(text: str) -> str:
    shown = text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…"
    return f"`{shown if shown.isprintable() else ascii(shown)[1:-1]}`"


def stray(token: str) -> str:
    remedy = next((text for signs, text in _SIGNS.items() if token in signs), None)
    return f"{_quote(token)} cannot stand here. {remedy or 'The operators are `+ - * / ^`.'}"


def before_operand(token: str, tokens: Sequence[str], at: int) -> str:
    """Why a token cannot be where a number, a name or `(` is due."""
    if not token and at == 0:
        return "The formula is empty. Write one such as `a*exp(-b*x) + c`."
    if not token:
        return f"The formula ends after {_quote(tokens[at - 1])}. Add a number or a name."
    if at and (tokens[at - 1], token) == ("<", ">"):
        return "Write `!=` for unequal."
    if at and (tokens[at - 1], token) == ("/", "/"):
        return f"A formula has no comments. {_WORDS['div']}"
    if token in ("!", "~"):
        return f"{_quote(token)} cannot stand here. {_NEGATION}"
    if token in ("*", "/", "^", ")", ",", "<", "<=", ">", ">=", "==", "!="):
        return f"A number, a name or `(` must come before {_quote(token)}."
    return stray(token)


def after_operand(tokens: Sequence[str], at: int) -> str:
    """Why a token cannot be where an operator is due."""
    before, token = tokens[at - 1], tokens[at]
    if token == "." and before == "NORM":
        return f"Write {_NORMAL}, or {_ELSEWHERE['dnorm']} for the density."
    if token[:1] == "." and NAME.match(before):
        return (
            f"Write a function by itself, without {_quote(before + '.')}. "
            "A name that holds a point goes between backticks."
        )
    if before == "return":
        return "Leave out `return`, and send the expression after it."
    if token == "(" and at > 2 and tokens[at - 2] == "^" and tokens[at - 3] in _NEVER_PARAMETERS:
        return f"Write the power last, as in {_quote(f'{tokens[at - 3]}(x)^{before}')}."
    if token in ("=", "~") and tokens[:at].count("(") > tokens[:at].count(")"):
        return "Compare with `==` or `!=`. A function's arguments go in order, without names."
    if token != "(" and not is_number(token) and not name_of(token):
        return stray(token)
    if before == "lambda" and ":" in tokens[at:]:
        return "Leave out `lambda ...:`, and send the expression after it."
    if remedy := _WORDS.get(token.lower()) or _WORDS.get(before.lower()):
        return remedy
    if is_number(before) and token in ("i", "j"):
        return (
            f"A formula has no imaginary numbers. If `{token}` is a parameter, put `*` before it."
        )
    if is_number(before) and (is_number(token) or _REST_OF_NUMBER.fullmatch(token)):
        return "Write a number with no spaces or separators, as in `1000.5` or `1e-3`."
    if before.lower() in _NEVER_PARAMETERS:
        return f"A function's argument needs parentheses: {_quote(f'{before}({token})')}."
    return (
        f"An operator is missing between {_quote(before)} and {_quote(token)}. "
        f"If they are multiplied, write {_quote(f'{before}*{token}')}."
    )


def ambiguous_function(token: str, tokens: Tokens) -> str | None:
    """Both readings of a name that tools give to different functions."""
    name = function_name(token)
    may_be_decimal = tokens.is_excel or tokens.is_prism or not token.endswith("log")
    if name == "log" and may_be_decimal:
        readings = "`log10(u)`, as in Excel and Prism, or `ln(u)`"
    elif name == "sinc":
        readings = "`sin(pi*u)/(pi*u)`, as in NumPy and MATLAB, or `sin(u)/u`"
    elif name == "sqr":
        readings = "`u^2`, as in Prism, or `sqrt(u)`"
    elif name == "atan2" and tokens.is_excel:
        readings = "`atan2(v, u)` for Excel's `ATAN2(u, v)`, or `atan2(u, v)`, and no leading `=`"
    else:
        return None
    return f"{_quote(token)} means different things in different tools. Write {readings}."


def unknown_function(tokens: Tokens, at: int, may_multiply: bool) -> str:
    """`may_multiply` says whether the name could be a factor that lacks its `*`."""
    token, opening = tokens[at], f"{_quote(tokens[at])} is not a function here."
    if meant := _ELSEWHERE.get(function_name(token)):
        return f"{opening} Write {meant}."
    remedies = [_WRAPPERS[token]] if token in _WRAPPERS else []
    if may_multiply and not _has_several_arguments(tokens, at + 1):
        remedies.append(f"If it is a factor, write {_quote(token + '*(...)')}.")
        if tokens[at + 2].isdecimal() and tokens[at + 3] == ")":
            indexed, plain = f"{token}({tokens[at + 2]})", token + tokens[at + 2]
            remedies.append(f"Names are not indexed: for {_quote(indexed)}, write {_quote(plain)}.")
    functions = dict.fromkeys(function.name for function in op.FUNCTIONS.values())
    return " ".join([opening, *remedies, f"The functions are {', '.join(functions)}."])


def _has_several_arguments(tokens: Tokens, opened: int) -> bool:
    depth = 0
    for token in tokens[opened:]:
        depth += (token == "(") - (token == ")")
        if depth == 0 or (depth, token) == (1, ","):
            break
    return depth == 1 and token == ","


def joins_conditions(word: str) -> str:
    return f"{_quote(word)} needs a comparison on each side, as in `a < x {word} x < b`."


def argument_count(function: op.Operation) -> str:
    if function == op.COPY:
        return f"These parentheses hold a comma. {_SIGNS[(',',)]}"
    name = function.name
    if function in (op.MIN, op.MAX):
        return f"`{name}` takes two or more arguments, as in `{name}(x, a)`."
    if function == op.LOG:
        return "`log` takes one argument. For base b, write `log(x)/log(b)`."
    count = ("one argument", "two arguments", "three arguments")[function.arity - 1]
    return f"`{name}` takes {count}."


def as_base(parameter: str, exponent_varies: bool) -> str | None:
    """Why this parameter is not likely to be meant as the base of a power."""
    if parameter == "e" or (parameter == "E" and exponent_varies):
        return (
            f"`{parameter}` would be fitted as a parameter. Write `exp(...)` for the exponential, "
            "or give the parameter another name."
        )
    if parameter in _NEVER_PARAMETERS:
        return f"`{parameter}` is a function. Write `{parameter}(...)`, and any power after that."
    return None


def capital_pi(name: str) -> str:
    return (
        f"`{name}` would be fitted as a parameter. Write `pi` for the constant, "
        "or give the parameter another name."
    )


def two_cases(one: str, other: str) -> str:
    return (
        f"{_quote(one)} and {_quote(other)} would be two parameters, though in Prism they are one. "
        "Spell them alike, or give one another name."
    )


def on_the_right(response: str) -> str:
    return (
        f"`{response}` is what the formula predicts, so it cannot be on the right. "
        "Solve the equation for it, or rename this parameter."
    )


def not_the_response(name: str) -> str:
    return (
        f"The left side names what the formula predicts, but {_quote(name)} is a feature or a "
        "named part. Solve the equation for `y`."
    )


def part_with_feature(name: str) -> str:
    return (
        f"The part {_quote(name)} depends on a feature, so it has no single value. "
        "Write it out, with a number in the feature's place."
    )


def not_a_constant(token: str) -> str:
    return f"{_quote(token)} is not `pi` or `e`. If it is a function, `(` must follow it."


def taken(name: str) -> str:
    return f"{_quote(name)} already has a meaning, so it cannot name a part. Choose another name."


def unused_part(name: str) -> str:
    return f"The part {_quote(name)} is never used. Use it, or remove it."


def unknown_name(name: str, role: str, known: Collection[str]) -> str:
    listed = [_quote(other) for other in islice(known, _MOST_LISTED)]
    listed += ["…"] * (len(known) > _MOST_LISTED)
    meant = misspelling_of(name, islice(known, 1000))
    guess = f" Did you mean {_quote(meant)}?" if meant else ""
    return f"{_quote(name)} is not a {role}.{guess} The {role}s are {', '.join(listed)}."


def unused_feature(names: tuple[str, ...], index: int, parameters: Sequence[str]) -> str:
    name, by_place = names[index], alias(names, index)
    spellings = [_quote(name)] if NAME.fullmatch(name) else []
    spellings += [] if by_place in names else [_quote(by_place)]
    spellings += [] if NAME.fullmatch(name) else ["its name between backticks"]
    meant = [other for other in parameters if other.lower() in (name.lower(), by_place, "x", "t")]
    guess = f" As it stands, {_quote(meant[0])} is a parameter." if meant else ""
    other = "name it in `feature_names`" if len(names) == 1 else "leave it out of the data"
    return (
        f"The formula does not use the feature {_quote(name)}.{guess} "
        f"Write it as {' or '.join(spellings)}, or {other}."
    )


def unwritable_feature(text: str, spellings: Mapping[str, int]) -> str:
    """A further sentence, if the text spells out a feature whose name is not one word."""
    for name, index in spellings.items():
        if NAME.search(name) and not NAME.fullmatch(name) and name in text.replace(f"`{name}`", ""):
            short = [s for s, k in spellings.items() if k == index and s != name and s.islower()]
            ways = " or ".join([*map(_quote, short), "between backticks"])
            return f" The feature {_quote(name)} is written {ways}."
    return ""
