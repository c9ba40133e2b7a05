"""How to draw a formula's nonlinear parameters, worked out from its structure alone.

The rules go down the formula and make each subexpression matter on the data at hand: a function's
argument changes by about 1 between two rows, summands are of comparable size, a difference crosses
zero at a row, a denominator does not. They solve for one parameter at a time. So `exp(-(x - m)/t)`
gets an `m` on a random row, and a `t` near the distance from there to another row.

A node is *open* while it has unassigned parameters. Those called `node`, `term` or `factor` are the
formula's. Values, levels and changes are nodes of the sampling graph, `s`.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from fitwell.formula import Formula
from fitwell.formula import operations as op
from fitwell.formula.graph import members
from fitwell.formula.operations import Hint
from fitwell.models.curves.search.projection import Coordinate
from fitwell.models.curves.search.sampling import Point, SamplingGraph
from fitwell.models.curves.search.structure import PRODUCTS, SUMS, WAVES, factors, terms

# The ranges need only be wide: a descent does the rest, and a start costs little.
_ABOUT_ONE = 0.3, 3.0
_COMPARABLE = 0.03, 10.0
_OFFSET = 0.05, 50.0
_EXPONENT = 0.3, 4.0
_STEEPER = 3.0, 10.0  # times that, for a sigmoid that rises between two rows
_POSITIVE = 0.75  # people write formulas so that most parameters come out positive
_USUALLY, _OFTEN, _SELDOM = 0.8, 0.6, 0.12  # how often a rule is followed, where there is another
_LARGEST_EXPONENT = 690.0  # of an exp that stays inside float64
_DEEPEST = 40  # below this many levels, parameters are drawn by their units alone

_LOG_OF_BASE = {op.LOG2: math.log(2.0), op.LOG10: math.log(10.0)}


class _Target(NamedTuple):
    """A node is to equal `value` at `point`. Differences inside it cross zero at `row`."""

    value: int
    point: Point
    row: int


class _Variation(NamedTuple):
    """A function's argument is to equal `level` at `here`, and differ by `change` at `there`."""

    hint: Hint
    level: int
    change: int
    here: Point
    there: Point
    row: int


class Rules:
    """Assigns the `nonlinear` parameters in `sampling`."""

    def __init__(self, formula: Formula, linear: int, nonlinear: int) -> None:
        self.sampling = s = SamplingGraph(formula, nonlinear)
        self.components: list[int] = []
        """The parameters that shape each term or factor of the curve, such as one peak."""
        self._curves: set[int] = set()  # factors that are only scaled, and so may have any sign
        self._graph, self._linear, self._depth = formula.graph, linear, 0
        if linear or len(self._open(terms(formula.graph, formula.root))) > 1:
            self._linear_combination(formula.root)
        else:
            row = s.row()
            self._solve(formula.root, _Target(s.y(row), s.on(row), row))

    # Questions about nodes.

    def _is_open(self, node: int) -> bool:
        return bool(self._graph.parameters[node] & self.sampling.unassigned)

    def _open(self, nodes: Iterable[int]) -> list[int]:
        """The open nodes: first those that vary with the rows."""
        return sorted(filter(self._is_open, nodes), key=lambda node: not self._graph.varies[node])

    def _is_sum(self, node: int) -> bool:
        return self._graph.nodes[node][0] in SUMS

    def _is_shaped(self, term: int) -> bool:
        """Whether the sampled parameters of a term do more than scale it."""
        graph, sampled = self._graph, self.sampling.sampled
        return any(graph.varies[f] and graph.parameters[f] & sampled for f in factors(graph, term))

    def _is_scalable(self, term: int) -> bool:
        graph = self._graph
        return any(self._is_open(f) and not graph.varies[f] for f in factors(graph, term))

    def _is_centred(self, term: int) -> bool:
        """Whether a term has a factor like x - a, and with it a zero to place among the data."""
        graph, sampled = self._graph, self.sampling.sampled
        return any(
            power >= 1.0 and self._is_sum(f) and graph.varies[f] and graph.parameters[f] & sampled
            for f, power in factors(graph, term).items()
        )

    # The three requests that rules make of one another.

    def _draw(self, node: int, zero_at: int | None) -> None:
        """Assign a node whose size is free. A sum crosses zero at the row `zero_at`, if given."""
        self._descend(self._dispatch, node, None, zero_at)

    def _solve(self, node: int, target: _Target) -> None:
        """Assign a node so that it meets a target, as far as its parameters allow."""
        self._descend(self._dispatch, node, target, target.row)

    def _vary(self, node: int, variation: _Variation) -> None:
        """Assign a function's argument so that it varies as it should."""
        self._descend(self._argument, node, variation)

    def _descend(self, rule: Callable[..., None], node: int, *arguments: object) -> None:
        if self._is_open(node) and self._depth < _DEEPEST:
            self._depth += 1
            rule(node, *arguments)
            self._depth -= 1

    def _dispatch(self, node: int, target: _Target | None, zero_at: int | None) -> None:
        s, operands = self.sampling, self._graph.operands(node)
        operation, a, b, _ = self._graph.nodes[node]
        if operation == op.PARAMETER:
            s.assign_by_units(a) if target is None else s.assign(a, target.value)
        elif operation in SUMS:
            self._free_sum(node, zero_at) if target is None else self._sum(node, target)
        elif operation in PRODUCTS:
            self._product(node, target, zero_at)
        elif operation == op.ABS:
            self._descend(self._dispatch, a, target, s.row() if zero_at is None else zero_at)
        elif operation == op.POWER:
            self._power(a, b, target)
        elif operation == op.EXP:
            self._exponential(a, s.one, target)
        elif operation.hint == Hint.LOGARITHMIC:
            self._logarithm(a, _LOG_OF_BASE.get(operation, 1.0), target, zero_at)
        elif operation.hint == Hint.CORNER:
            self._corner(a, b, target)
        elif operation.hint == Hint.STEP and not self._graph.varies[a]:  # a switch: try both ways
            for k in members(self._graph.parameters[a] & s.unassigned):
                s.assign_by_units(k, positive=0.5)
        elif not self._graph.varies[a]:
            self._draw(a, None)
        elif operation.hint in WAVES:
            self._wave(node, operation.hint, a)
        elif operation.hint == Hint.POSITIVE:
            self._positive(a, s.row())
        else:
            self._function(operation.hint, a, operands[1:])

    # Sums and products.

    def _linear_combination(self, node: int) -> None:
        """The sums and products that hold the linear parameters, which take up any scale."""
        graph, s = self._graph, self.sampling
        signs = terms(graph, node)
        for term in self._open(signs):
            before_term = s.unassigned
            if graph.parameters[term] & self._linear:
                powers = factors(graph, term)
                for factor in self._open(powers):
                    before_factor = s.unassigned
                    if graph.parameters[factor] & self._linear:
                        self._descend(self._linear_combination, factor)
                    elif graph.varies[factor]:
                        self._curves.update([factor] if powers[factor] == 1.0 else [])
                        self._draw(factor, None)
                    self.components.append(before_factor & ~s.unassigned)
            else:  # it has no amplitude, so it must itself be a share of y
                row = s.row()
                height = s.minus(s.y(row), s.y(s.row())) if self._linear else s.y(row)
                value = s.times(height, s.uniform(0.0, signs[term]))
                self._solve(term, _Target(value, s.on(row), row))
            self.components.append(before_term & ~s.unassigned)

    def _sum(self, node: int, target: _Target) -> None:
        """Give each term a random share of the target, and the last what is left."""
        s, signs = self.sampling, terms(self._graph, node)
        waiting = self._open(signs)
        for term in waiting[:-1]:
            share = s.times(target.value, s.uniform(-0.3 * signs[term], signs[term]))
            self._solve(term, target._replace(value=share))
        if waiting and self._is_open(last := waiting[-1]):
            if any(self._is_centred(term) and signs[term] < 0.0 for term in signs):
                target = target._replace(point=s.outside(target.row))  # a dome must span the data
            self._last_term(node, last, signs[last], target)

    def _last_term(self, node: int, term: int, sign: float, target: _Target) -> None:
        """Assign the last open term of a sum so that the sum meets a target."""
        s = self.sampling
        gap = s.additive(s.minus(target.value, s.at(node, target.point, {term: s.zero})))
        self._solve(term, target._replace(value=s.over(gap, s.number(sign))))

    def _free_sum(self, node: int, zero_at: int | None) -> None:
        """Make the terms comparable, and perhaps put the sum's zero somewhere."""
        graph, s, signs = self._graph, self.sampling, terms(self._graph, node)
        row, waiting = s.row() if zero_at is None else zero_at, self._open(signs)
        if len(waiting) == len(signs):  # one term must set the size
            first = min(waiting, key=lambda term: (self._is_scalable(term), graph.varies[term]))
            self._draw(first, row if self._is_centred(first) else None)
            waiting = self._open(signs)
        waiting.sort(key=lambda t: (not graph.varies[t], -graph.parameters[t].bit_count()))
        left_out = dict.fromkeys(waiting, s.zero)
        for term in filter(self._is_open, waiting):
            is_last = self._open(waiting) == [term]
            if is_last and zero_at is not None:
                gap = s.zero
                if graph.varies[term]:  # exp(-a*x) - exp(-b*x) can cross 0 only by being 0 all over
                    gap = s.times(s.at(node, s.on(row), {term: s.zero}), s.uniform(-0.3, 0.3))
                self._last_term(node, term, signs[term], _Target(gap, s.on(row), row))
                return
            point = s.near(row)
            if any(map(self._is_centred, signs)):
                ratio = s.log_uniform(*_ABOUT_ONE)
            elif node in self._curves:
                ratio = s.times(s.log_uniform(*_OFFSET), s.sign(0.5))
            else:
                ratio = s.times(s.log_uniform(*_COMPARABLE), s.sign(_POSITIVE))
            size = s.at(node, point, left_out)
            if zero_at is not None and graph.varies[node] and not graph.varies[term]:  # a shift
                size = s.minus(size, s.at(node, s.on(row), left_out))
            value = s.times(s.abs(size), ratio)
            # Or else it gets a zero outside the data, unless it is a constant such as ka - CL/V.
            if is_last and graph.varies[node] and not any(map(self._is_shaped, signs)):
                coin, outside = s.coin(_OFTEN), s.outside(row)
                root = s.over(s.at(node, outside, {term: s.zero}), s.number(-signs[term]))
                value, point = s.either(coin, value, root), s.either_point(coin, point, outside)
            self._solve(term, _Target(value, point, row))

    def _product(self, node: int, target: _Target | None, zero_at: int | None) -> None:
        s = self.sampling
        if target is None:
            powers = factors(self._graph, node)
            for factor in self._open(powers):
                self._draw(factor, zero_at if powers[factor] >= 1.0 else None)
            return
        if self._is_centred(node):  # and so is 0 on the row itself
            target = target._replace(point=s.near(target.row))
        if last := self._all_but_one_factor(node, zero_at):
            rest = s.at(node, target.point, {last[0]: s.one})
            self._last_factor(*last, target._replace(value=s.over(target.value, rest)))

    def _all_but_one_factor(self, node: int, zero_at: int | None) -> tuple[int, float] | None:
        """Assign a product but for one factor, which is returned with its power."""
        graph, powers = self._graph, factors(self._graph, node)
        waiting = [factor for factor in self._open(powers) if powers[factor]]
        # The last is best at changing the size alone: a scalar, or else an exponential.
        waiting.sort(key=lambda f: (not graph.varies[f], graph.nodes[f][0] == op.EXP))
        for k, factor in enumerate(waiting):
            if self._is_open(factor):
                if not self._open(waiting[k + 1 :]):
                    return factor, powers[factor]
                self._draw(factor, zero_at if powers[factor] >= 1.0 else None)
        return None

    def _last_factor(self, factor: int, power: float, target: _Target) -> None:
        """Assign a factor so that its power meets a target."""
        operation, parameter, _, _ = self._graph.nodes[factor]
        self._solve(factor, target._replace(value=self.sampling.root(target.value, power)))
        if operation == op.PARAMETER and power < 0.0:
            self.sampling.coordinates.setdefault(parameter, Coordinate.RECIPROCAL)

    # The arguments of functions.

    def _variation(self, hint: Hint, row: int) -> _Variation:
        s = self.sampling
        return _Variation(hint, s.zero, s.log_uniform(*_ABOUT_ONE), s.on(row), s.near(row), row)

    def _argument(self, node: int, variation: _Variation) -> None:
        """Terms that vary give the argument its change, and an offset gives it its level."""
        graph, s, signs = self._graph, self.sampling, terms(self._graph, node)
        waiting, spare = self._open(signs), s.unassigned
        for term in waiting:
            spare &= ~graph.parameters[term] if graph.varies[term] else spare
        offsets = [term for term in waiting if graph.parameters[term] & spare]
        for term in waiting:
            if graph.varies[term]:
                level = None
                if not offsets and self._open(waiting) == [term] and not self._is_centred(term):
                    gap = s.minus(variation.level, s.at(node, variation.here, {term: s.zero}))
                    level = None if gap == s.zero else s.over(gap, s.number(signs[term]))
                self._varying_term(term, variation, bool(offsets), level)
                if variation.hint in WAVES and term != waiting[-1]:  # it may run either way
                    variation = variation._replace(change=s.times(variation.change, s.sign(0.5)))
        for term in self._open(offsets)[-1:]:
            target = _Target(variation.level, variation.here, variation.row)
            self._last_term(node, term, signs[term], target)

    def _varying_term(
        self, term: int, variation: _Variation, has_offset: bool, level: int | None
    ) -> None:
        """Assign a term of an argument so that it changes as much as it should.

        With no offset to set the argument's level, it sometimes takes the `level` that does.
        """
        graph, s = self._graph, self.sampling
        hint, _, change, here, there, row = variation
        if not (last := self._all_but_one_factor(term, row)):
            return
        factor, power = last
        rest = s.at(term, here, {factor: s.one})
        if graph.varies[factor]:
            change = s.over(change, rest)
            if self._is_sum(factor) and power > 0.0:
                inner = s.over(variation.level, rest) if power == 1.0 else s.zero
                self._vary(factor, variation._replace(level=inner, change=s.root(change, power)))
            else:
                self._last_factor(factor, power, _Target(s.abs(change), there, row))
            return
        span = s.abs(s.minus(s.at(term, there, {factor: s.one}), rest))
        if hint not in WAVES:
            change = s.abs(change)
            if not has_offset:  # then its size may be what matters, as in 1 - exp(-a*x)
                share = s.coin(1.0 - _USUALLY)
                if hint == Hint.EXPONENTIAL:
                    room = s.uniform(1.0 / _LARGEST_EXPONENT, 2.0 / _LARGEST_EXPONENT)
                    share = s.plus(share, s.times(change, room))
                span = s.max(span, s.times(share, s.abs(rest)))
            change = s.times(change, s.sign(_POSITIVE))
        value = s.over(change, span)
        if level is not None and hint not in WAVES:
            value = s.either(s.coin(_OFTEN), value, s.over(level, rest))
        self._last_factor(factor, power, _Target(value, here, row))

    # Functions.

    def _wave(self, node: int, hint: Hint, argument: int) -> None:
        """The data show sin² and |sin| at twice their frequency, and other waves now and then."""
        graph, s = self._graph, self.sampling
        is_folded = any(
            a == node and (kind in (op.ABS, op.INTEGER_POWER, op.POWER) or b == node)
            for kind, a, b, _ in graph.nodes
            if kind.arity
        )
        radians, row = s.plus(s.one, s.coin(_USUALLY if is_folded else _SELDOM)), s.row()
        self._vary(argument, _Variation(hint, s.zero, s.one, *s.radians_apart(row, radians), row))

    def _function(self, hint: Hint, argument: int, widths: Iterable[int]) -> None:
        """Any further arguments are widths, in the units of the first."""
        s = self.sampling
        _, _, _, here, there, row = variation = self._variation(hint, s.row())
        self._vary(argument, variation)
        for width in self._open(widths):
            span = s.abs(s.minus(s.at(argument, there), s.at(argument, here)))
            self._solve(width, _Target(s.times(span, s.log_uniform(*_ABOUT_ONE)), there, row))

    def _exponential(self, exponent: int, log_base: int, target: _Target | None) -> None:
        s = self.sampling
        variation = self._variation(Hint.EXPONENTIAL, s.row() if target is None else target.row)
        level = s.zero if target is None else s.over(s.log(s.abs(target.value)), log_base)
        change = s.over(variation.change, log_base)
        self._vary(exponent, variation._replace(level=level, change=change))

    def _power(self, base: int, exponent: int, target: _Target | None) -> None:
        graph, s = self._graph, self.sampling
        row = s.row() if target is None else target.row
        here, there = s.on(row), s.near(row)
        if not graph.varies[base] and not self._is_open(base):
            self._exponential(exponent, s.log(s.at(base, here)), target)
            return
        if graph.varies[exponent] and not graph.varies[base]:
            self._draw(exponent, row)
            span = s.minus(s.at(exponent, there), s.at(exponent, here))
            self._solve(base, _Target(s.exp(s.over(s.uniform(-2.0, 2.0), span)), here, row))
            return
        if self._is_open(exponent):
            is_negated = graph.nodes[exponent][0] == op.NEGATE
            sign = s.sign(1.0 - _POSITIVE if is_negated else _POSITIVE)
            value = s.times(s.log_uniform(*_EXPONENT), sign)
            if not self._is_open(base):  # far from 0, it takes a high power to make a difference
                span = s.abs(s.log(s.over(s.at(base, there), s.at(base, here))))
                value = s.either(s.coin(_USUALLY), value, s.over(value, span))
            elif graph.varies[base] and not self._is_sum(base):  # (c/x)^b can be a step at c
                value = s.either(s.coin(_USUALLY), value, s.times(value, s.log_uniform(*_STEEPER)))
            self._solve(exponent, _Target(value, here, row))
        if target is not None and not self._is_sum(base):
            value = s.power(s.abs(target.value), s.over(s.one, s.at(exponent, target.point)))
            self._solve(base, target._replace(value=value))
        else:
            self._positive(base, row)

    def _logarithm(
        self, argument: int, log_base: float, target: _Target | None, zero_at: int | None
    ) -> None:
        s = self.sampling
        if target is not None:
            value = s.exp(s.times(target.value, s.number(log_base)))
            self._solve(argument, target._replace(value=value))
        elif zero_at is not None and not self._is_sum(argument):
            self._solve(argument, _Target(s.one, s.on(zero_at), zero_at))
        else:
            self._positive(argument, s.row())

    def _positive(self, node: int, row: int) -> None:
        """A base or an argument that must be positive, when nothing else is asked of it."""
        if self._is_sum(node):
            self._draw(node, None)
        else:
            s = self.sampling
            self._solve(node, _Target(s.log_uniform(*_ABOUT_ONE), s.near(row), row))

    def _corner(self, a: int, b: int, target: _Target | None) -> None:
        """Make the two arguments of min or max meet at a row."""
        s = self.sampling
        variation = self._variation(Hint.CORNER, s.row() if target is None else target.row)
        size = s.one if target is None else target.value
        level, change = size, s.times(variation.change, size)
        for node in sorted((a, b), key=self._is_open):
            self._vary(node, variation._replace(level=level, change=change))
            level = s.at(node, variation.here)
