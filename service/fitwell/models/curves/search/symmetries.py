"""What a formula's structure says about different values that give the same curve."""

import math
from collections import defaultdict
from collections.abc import Hashable
from itertools import combinations

import numpy as np

from fitwell.arrays import Array
from fitwell.formula import Formula
from fitwell.formula import operations as op
from fitwell.formula.evaluator import fill
from fitwell.formula.graph import Graph
from fitwell.formula.linearity import members
from fitwell.formula.tape import assemble
from fitwell.models.curves.search.structure import PRODUCTS, SUMS, WAVES, bits, factors

# A product of sums is multiplied out only up to this many terms.
_MOST_TERMS = 256


class Symmetries:
    def __init__(self, formula: Formula) -> None:
        graph = formula.graph
        self.periods = _periods(graph, formula.root)
        """Of each parameter that is an angle."""
        self.exchanges = _exchanges(graph, formula.root, ~bits(formula.linear))
        """The parameters of like subexpressions that might change roles."""
        self.oscillates = any(node[0].hint in WAVES for node in graph.nodes)
        powers = [graph.parameters[b] for kind, _, b, _ in graph.nodes if kind == op.POWER]
        self.exponents = {k for exponent in powers for k in members(exponent)}
        """The parameters in the exponent of a power."""
        self.logarithms = 0
        """Parameters whose sign means nothing, like k in exp(k)."""
        repeated = 0  # those that a coefficient holds twice, like p in p*(1 - p)
        self._differences: list[int] = []
        for node, (operation, a, b, _) in enumerate(graph.nodes):
            if graph.varies[node]:
                continue
            if operation in (op.EXP, op.POWER):
                self.logarithms |= graph.parameters[a if operation == op.EXP else b]
            if operation.arity == 2:
                repeated |= graph.parameters[a] & graph.parameters[b]
            if operation == op.SUBTRACT:
                self._differences.append(graph.parameters[node])
        self.may_have_alternatives = bool(self.exchanges or repeated)
        rates = _subtracted_rates(graph, self.exchanges)
        self.rates = list(members(bits({k for n in rates for k in members(graph.parameters[n])})))
        """The parameters of exchangeable rates that are subtracted, as in ka - CL/V."""
        self._rate_signs = np.array(list(rates.values()))
        self._rate_differences = assemble(graph, list(rates), len(rates)) if rates else None

    def misordered(self, values: Array) -> int:
        """How many pairs of subtracted rates are not in their usual order at these values."""
        if self._rate_differences is None:
            return 0
        differences = np.empty((len(self._rate_signs), 1))
        fill(self._rate_differences, values, np.empty((1, 0)), 0, 1, differences)
        return int((self._rate_signs * differences[:, 0] < 0.0).sum())

    def subtracts(self, parameters: int) -> bool:
        """Whether a coefficient takes one of them from another, so that their roles differ."""
        return any((difference & parameters).bit_count() > 1 for difference in self._differences)


def symmetries_of(formula: Formula) -> Symmetries:
    return formula.derived(Symmetries, lambda: Symmetries(formula))


def _periods(graph: Graph, root: int) -> dict[int, float]:
    """An angle appears only inside sin, cos and tan, in whole multiples of one of its multiples."""
    if not any(node[0].hint == op.Hint.PERIODIC for node in graph.nodes):
        return {}
    # For each node: the constant derivative by each parameter outside those functions, or NaN.
    slopes: list[dict[int, float]] = []
    multiples = defaultdict(list)
    for node, (operation, a, _, _) in enumerate(graph.nodes):
        own: dict[int, float] = {a: 1.0} if operation == op.PARAMETER else {}
        if operation.hint == op.Hint.PERIODIC:
            for k, slope in slopes[a].items():
                multiples[k].append(abs(slope))
        else:
            for position, operand in enumerate(graph.operands(node)):
                for k, slope in slopes[operand].items():
                    own[k] = own.get(k, 0.0) + slope * _constant_slope(graph, node, position)
        slopes.append(own)
    return {
        k: math.tau / min(found)
        for k, found in multiples.items()
        if k not in slopes[root] and all(m > 0.0 and (m / min(found)).is_integer() for m in found)
    }


def _constant_slope(graph: Graph, node: int, position: int) -> float:
    operation = graph.nodes[node][0]
    if operation in (*SUMS, op.NEGATE):
        return 1.0 if operation == op.ADD or (operation == op.SUBTRACT and not position) else -1.0
    if operation == op.MULTIPLY or (operation == op.DIVIDE and not position):
        kind, number, _, _ = graph.nodes[graph.operands(node)[1 - position]]
        if kind == op.CONSTANT and number:
            return float(number if operation == op.MULTIPLY else 1.0 / number)
    return math.nan


def _exchanges(graph: Graph, root: int, among: int) -> list[tuple[list[int], list[int]]]:
    """Like subexpressions, such as exp(-a*x) and exp(-x/b), whose parameters multiply each other.

    Two are alike if they do the same to the same functions, powers and features. Those that meet
    only in a sum are like terms, whose order means nothing.
    """
    ingredients: list[frozenset[tuple[int, int]]] = []
    alike = defaultdict[Hashable, set[int]](set)
    for node, (operation, a, b, _) in enumerate(graph.nodes):
        found = frozenset().union(*(ingredients[k] for k in graph.operands(node)))
        if graph.varies[node] and operation not in PRODUCTS:
            kind = op.ADD if operation in SUMS else operation
            found |= set() if kind == op.ADD else {(kind, a if kind == op.FEATURE else 0)}
            alike[kind, found].add(graph.parameters[node] & among)
        elif graph.varies[node] and operation in (op.INTEGER_POWER, op.SQRT):
            found |= {(operation, b)}
        ingredients.append(found)
    pairs = {
        (one & ~other, other & ~one)
        for sets in alike.values()
        for one, other in combinations(sorted(sets), 2)
        if one & ~other
    }
    products = _multiplied_out(graph)[root] if pairs else ()
    return [
        (list(members(one)), list(members(other)))
        for one, other in sorted(pairs)
        if any(one & product and other & product for product in products)
    ]


def _subtracted_rates(
    graph: Graph, exchanges: list[tuple[list[int], list[int]]]
) -> dict[int, float]:
    """Each node like ka - CL/V that takes one exchangeable rate from another, and its usual sign.

    The rate that is written first is the greater, as absorption is faster than elimination. In
    ka/(ke - ka) that is `ka`: a rate that alone multiplies the curve counts as written first.
    """
    sources, found = graph.parameters, {}
    sides = [(bits(one), bits(other)) for one, other in exchanges]
    sides += [(other, one) for one, other in sides]
    for node, (operation, a, b, _) in enumerate(graph.nodes):
        is_coefficient = operation == op.SUBTRACT and not graph.varies[node]
        if is_coefficient and any(sources[a] & one and sources[b] & other for one, other in sides):
            found[node] = 1.0
    for node, (operation, *_) in enumerate(graph.nodes):
        powers = factors(graph, node) if found and operation in PRODUCTS else {}
        above = [sources[f] for f, power in powers.items() if power > 0.0 and not graph.varies[f]]
        for difference in [f for f in found if powers.get(f, 0.0) < 0.0]:
            _, a, b, _ = graph.nodes[difference]
            first, second = (any(sources[side] & factor for factor in above) for side in (a, b))
            found[difference] = -1.0 if second and not first else 1.0
    return found


def _multiplied_out(graph: Graph) -> list[set[int]]:
    """For each node, the parameters of each of its terms once brackets are multiplied out."""
    found: list[set[int]] = []
    for node, (operation, a, b, _) in enumerate(graph.nodes):
        own = {graph.parameters[node]}
        if operation in (*SUMS, op.NEGATE):
            own = set().union(*(found[k] for k in graph.operands(node)))
        elif operation == op.DIVIDE:
            own = {term | graph.parameters[b] for term in found[a]}
        elif operation in op.PRODUCTS and len(found[a]) * len(found[b]) <= _MOST_TERMS:
            own = {one | other for one in found[a] for other in found[b]}
        found.append(own)
    return found
