"""The columns that `degree` or `terms` stands for, in blocks.

A block is a product of numbers and categories. Without categories it is one column. With them it
has a column for each combination of their levels. A category's first level is left out where other
terms already span it, which is the treatment coding of R and patsy.
"""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from fitwell import formula
from fitwell.arrays import Array
from fitwell.errors import InvalidRequest
from fitwell.formula import Factor
from fitwell.limits import Limits
from fitwell.runtime.budget import checkpoint

Coding: TypeAlias = Literal["with intercept", "without intercept", "first level left out"]
"""What decides the levels that get columns. The last is that of a `model` that names none."""


class Derived(Protocol):
    """A variable that is computed from the features. Terms multiply features and these."""

    @property
    def text(self) -> str: ...

    def evaluate(self, x: Array, earlier: Array) -> Array:
        """Compute it from the features `x`, or from the variables that come before it."""


@dataclass(frozen=True, slots=True)
class Transformed:
    """An expression in the features, such as `log(carat)`."""

    expression: Factor

    @property
    def text(self) -> str:
        return self.expression.text

    def evaluate(self, x: Array, earlier: Array) -> Array:
        return self.expression.evaluate(x)


@dataclass(frozen=True, slots=True)
class Indicator:
    """1 at one level of a category, such as `cut[Good]`, and 0 at the others."""

    text: str
    feature: int
    level: int

    def evaluate(self, x: Array, earlier: Array) -> Array:
        return np.where(x[:, self.feature] == self.level, 1.0, 0.0)


@dataclass(frozen=True, slots=True)
class Multiplied:
    """A product of variables, taken as it stands."""

    text: str
    variables: tuple[int, ...]

    def evaluate(self, x: Array, earlier: Array) -> Array:
        product: Array = earlier[:, self.variables].prod(axis=1)
        return product


@dataclass(frozen=True, slots=True)
class Crossed:
    """The column of its block that each row belongs to, from 1. It is 0 at a level left out."""

    text: str
    features: tuple[int, ...]
    levels: tuple[range, ...]
    """The levels of each feature that have columns."""

    def evaluate(self, x: Array, earlier: Array) -> Array:
        code, left_out = np.zeros(len(x)), np.zeros(len(x), np.bool_)
        for feature, levels in zip(self.features, self.levels, strict=True):
            level = x[:, feature]
            known = (level >= 0.0) & (level < levels.stop) & (level == np.floor(level))
            code = np.where(known, code * len(levels) + level - levels.start, np.nan)
            left_out |= level < levels.start
        return (code + 1.0) * ~left_out


class Variables:
    """Numbers the derived variables as they are first needed."""

    def __init__(self, features: int) -> None:
        self._features = features
        self._places: dict[object, int] = {}
        self.derived: list[Derived] = []

    def __len__(self) -> int:
        return self._features + len(self.derived)

    def add(self, key: object, variable: Derived) -> int:
        """The column of a variable. Those with equal keys share one."""
        if key not in self._places:
            self._places[key] = len(self)
            self.derived.append(variable)
        return self._places[key]

    def indicators(self) -> dict[int, Indicator]:
        """The variables that stand for one level of a category, by their columns."""
        return {at: key for key, at in self._places.items() if isinstance(key, Indicator)}


class Features(NamedTuple):
    names: tuple[str, ...]
    levels: tuple[tuple[int, tuple[str, ...]], ...]
    """The position of each category, with its levels."""

    def sizes(self) -> dict[int, int]:
        """The number of levels of each category, by its position."""
        return {position: len(levels) for position, levels in self.levels}


class Product(NamedTuple):
    categories: tuple[int, ...]
    """Features, in rising order."""
    numbers: tuple[int, ...]
    """Variables, in rising order. A power repeats its variable."""
    full: frozenset[int] = frozenset()
    """The categories that have a column for their first level too."""

    def times(self, numbers: tuple[int, ...]) -> "Product":
        """The same categories, multiplied by other numbers."""
        return Product(self.categories, numbers, self.full)

    def divisors(self) -> Iterator["Product"]:
        """This product without one of its numbers, for each of them."""
        for variable in dict.fromkeys(self.numbers):
            at = self.numbers.index(variable)
            yield self.times(self.numbers[:at] + self.numbers[at + 1 :])

    def levels(self, sizes: dict[int, int]) -> tuple[range, ...]:
        """The levels of each category that have columns."""
        return tuple(range(c not in self.full, sizes[c]) for c in self.categories)


CONSTANT = Product((), ())


class Block(NamedTuple):
    product: Product
    name: str
    """The term that it belongs to, such as `log(carat)*cut`."""
    parts: tuple[str | int, ...]
    """The factors as written: the text of a number, or the position of a category."""
    width: int

    def names(self, features: Features) -> list[str]:
        """Its columns' names, such as `log(carat)*cut[Good]`. The last category varies fastest."""
        categories = self.product.categories
        if not categories:
            return [self.name]
        levels, names = dict(features.levels), []
        for chosen in itertools.product(*self.product.levels(features.sizes())):
            named = {
                category: f"{features.names[category]}[{levels[category][level]}]"
                for category, level in zip(categories, chosen, strict=True)
            }
            names.append("*".join(p if isinstance(p, str) else named[p] for p in self.parts))
        return names

    def coded(
        self, categories: frozenset[int], full: frozenset[int], sizes: dict[int, int]
    ) -> "Block":
        """This term with only some of its categories, of which those in `full` keep every level."""
        product = Product(tuple(sorted(categories)), self.product.numbers, full)
        parts = tuple(part for part in self.parts if isinstance(part, str) or part in categories)
        return Block(product, self.name, parts, math.prod(map(len, product.levels(sizes))))


def count_polynomial(features: Features, degree: int, coding: Coding) -> int:
    """The number of columns of `polynomial_blocks`, found without listing them."""
    numeric = len(features.names) - len(features.levels)
    # crossed[k] counts the columns of all the products of k categories.
    crossed = [1] + [0] * min(degree, len(features.levels))
    for size in features.sizes().values():
        for k in range(len(crossed) - 1, 0, -1):
            crossed[k] += (size - 1) * crossed[k - 1]
    count = sum(n * math.comb(numeric + degree - k, numeric) for k, n in enumerate(crossed))
    return count - (_in_place_of_intercept(features, degree, coding) is None)


def _in_place_of_intercept(features: Features, degree: int, coding: Coding) -> int | None:
    """A polynomial has all its lower terms, so only the constant can be missing from its span."""
    needed = degree and features.levels and coding == "without intercept"
    return features.levels[0][0] if needed else None


def polynomial_blocks(features: Features, degree: int, coding: Coding) -> list[Block]:
    """The order is that of scikit-learn's `PolynomialFeatures`, with no power of a category."""
    sizes, blocks = features.sizes(), []
    usable = [feature for feature in range(len(features.names)) if sizes.get(feature) != 1]
    following = {feature: at + (feature in sizes) for at, feature in enumerate(usable)}
    order: list[tuple[int, ...]] = [()]
    for _ in range(degree):
        checkpoint()
        order = [(*f, last) for f in order for last in usable[following[f[-1]] if f else 0 :]]
        for factors in order:
            powers = [(f, features.names[f], factors.count(f)) for f in dict.fromkeys(factors)]
            blocks.append(_block(powers, sizes))
    if (first := _in_place_of_intercept(features, degree, coding)) is not None:
        # It is the first category, so each feature before it has one block.
        alone = frozenset([first])
        block = _block([(first, features.names[first], 1)], sizes).coded(alone, alone, sizes)
        blocks[first : first + (first in following)] = [block]
    return blocks


def term_blocks(
    texts: Sequence[str], features: Features, variables: Variables, limits: Limits
) -> list[Block]:
    """One block for each term, with the first level of each category left out."""
    sizes, blocks = features.sizes(), dict[Product, Block]()
    for index, text in enumerate(texts):
        checkpoint()
        pointer, powers = f"/terms/{index}", []
        plain, chosen = _without_levels(text, features, limits, pointer)
        factors = formula.term(plain, features.names, limits, pointer)
        for factor in factors:
            limits.require("max_degree", factor.power, "degrees in a power", pointer)
            _require_plain_categories(factor, factors, features, pointer)
            variable, written = factor.bare, factor.text
            if variable in chosen:
                variable, written = (
                    variables.add(chosen[variable], chosen[variable]),
                    chosen[variable].text,
                )
            elif variable is None:
                variable = variables.add(
                    (spelling(factor.text), factor.features), Transformed(factor)
                )
            powers.append((variable, written, factor.power))
        limits.require("max_degree", sum(f.power for f in factors), "factors in a term", pointer)
        block = _block(powers, sizes)
        if not block.product.categories and (len(factors) > 1 or factors[0].bare is None):
            block = block._replace(name=text.strip())
        if block.product in blocks:
            earlier = blocks[block.product].name
            raise InvalidRequest(f"`{text}` repeats the term `{earlier}`. Remove one.", pointer)
        blocks[block.product] = block
    return list(blocks.values())


def code_levels(
    terms: Sequence[Block],
    features: Features,
    variables: Variables,
    intercept: bool,
    limits: Limits,
) -> list[Block]:
    """The terms' blocks, with columns for the first levels that no other term spans.

    This is patsy's coding of full rank. With a₋ for the category `a` less its first level, the term
    `x*a*b` spans x, x·a₋, x·b₋ and x·a₋·b₋. Terms with fewer factors are served first, and each
    takes those of its parts that none has taken yet. So `a*b` beside `a` takes b₋ and a₋·b₋, which
    together are b₋ at every level of `a`.
    """
    sizes, single = features.sizes(), variables.indicators()
    written = {term.product for term in terms}
    taken = {CONSTANT} if intercept else set()

    def is_spanned(part: Product, term: Product) -> bool:
        """A term may name one level, as `g[b]*h` does. That level is spanned where `g` is."""
        named = [single[number].feature for number in part.numbers if number in single]
        others = tuple(number for number in part.numbers if number not in single)
        return (
            part in taken
            or Product(tuple(sorted([*part.categories, *named])), others) in taken
            or any(has_first_level(term, c) for c in term.categories if c not in part.categories)
        )

    def has_first_level(term: Product, category: int) -> bool:
        """Whether another term is this one at the category's first level, as `g[a]` is for `g`."""
        first = first_levels.get(category)
        rest = tuple(other for other in term.categories if other != category)
        return first is not None and Product(rest, tuple(sorted([*term.numbers, first]))) in written

    first_levels = {one.feature: at for at, one in single.items() if one.level == 0}
    coded: dict[Product, list[Block]] = {}
    for term in sorted(terms, key=lambda term: len(term.product.categories + term.product.numbers)):
        checkpoint()
        product = term.product
        # The terms together have a column for each combination, so this also bounds the parts.
        combinations = math.prod(max(sizes[category], 2) for category in product.categories)
        limits.require("max_terms", combinations - 1, "combinations of levels in a term", "/terms")
        categories = [part for part in term.parts if isinstance(part, int)]
        parts = [
            Product(tuple(sorted(some)), product.numbers)
            for count in range(len(categories))
            for some in itertools.combinations(categories, count)
        ]
        # The term's own columns are never dropped: if they repeat others, the fit says so.
        own = [*(part for part in parts if not is_spanned(part, product)), product]
        taken.update([*parts, product])
        joined = _join_parts([frozenset(part.categories) for part in own], categories)
        coded[product] = [term.coded(some, full, sizes) for some, full in joined.items()]
    return [block for term in terms for block in coded[term.product]]


def _join_parts(
    parts: Sequence[frozenset[int]], categories: Sequence[int]
) -> dict[frozenset[int], frozenset[int]]:
    """Join each pair u and u·a₋ into u·a, from the left. A part maps to its full categories."""
    full = dict.fromkeys(parts, frozenset[int]())
    while True:
        checkpoint()
        pairs = ((part, added) for part in full for added in categories if added not in part)
        pair = next(((p, added) for p, added in pairs if full.get(p | {added}) == full[p]), None)
        if pair is None:
            return full
        part, added = pair
        full[part | {added}] = full.pop(part) | {added}


def _without_levels(
    text: str, features: Features, limits: Limits, pointer: str
) -> tuple[str, dict[int | None, Indicator]]:
    """A term with each factor such as `cut[Good]` cut back to `cut`, and the levels so chosen."""
    limits.require("max_formula_length", len(text), "characters in a term", pointer)
    chosen: dict[int | None, Indicator] = {}
    for position, levels in features.levels if "[" in text else ():
        name = features.names[position]
        pattern = rf"(?:^|(?<=\*))\s*`?{re.escape(name)}`?\[(.*?)\]\s*(?=\*|$)"
        if found := re.search(pattern, text):
            if found[1] not in levels:
                raise InvalidRequest(f"`{name}` has no level `{found[1]}`.", pointer)
            chosen[position] = Indicator(f"{name}[{found[1]}]", position, levels.index(found[1]))
            text = f"{text[: found.start()]}`{name}`{text[found.end() :]}"
    bracketed = re.findall(r"(\w+|`[^`]*`)(\[?)", text) if "[" in text else ()
    for name in (name.strip("`") for name, bracket in bracketed if bracket):
        if name in features.names:
            raise InvalidRequest(
                f"A level of `{name}` stands alone or once in a product, with no power. A column "
                "of numbers has levels only if it is listed in `columns.categories`.",
                pointer,
            )
    return text, chosen


def spelling(text: str) -> str:
    """What is left of a term's text once the ways to write the same thing are evened out."""
    return "".join(text.replace("`", "").replace("**", "^").split())


def _block(powers: list[tuple[int, str, int]], sizes: dict[int, int]) -> Block:
    """A term's block, from each factor's variable, text and power."""
    categories = sorted(variable for variable, _, _ in powers if variable in sizes)
    numbers = sorted(v for v, _, power in powers if v not in sizes for _ in range(power))
    texts = [text if power == 1 else f"{text}^{power}" for _, text, power in powers]
    parts = [v if v in sizes else text for (v, _, _), text in zip(powers, texts, strict=True)]
    width = math.prod(sizes[category] - 1 for category in categories)
    return Block(Product(tuple(categories), tuple(numbers)), "*".join(texts), tuple(parts), width)


def _require_plain_categories(
    factor: Factor, factors: Sequence[Factor], features: Features, pointer: str
) -> None:
    for position, _ in features.levels:
        if position in factor.features and (
            factor.bare is None or sum(f.power for f in factors if f.bare == position) > 1
        ):
            name = features.names[position]
            raise InvalidRequest(
                f"`{name}` is a category, so it has no powers, sums or functions. Use it alone, "
                f"or once in a product such as `x*{name}`.",
                pointer,
            )
