"""What a formula's graph says before any data is seen: its sums, products and symmetries.

A set of parameters is an int, in which bit k stands for parameter k. Compiled code and columns get
it as a mask, which is a row with a 1 for each member.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import combinations

import numpy as np

from fitwell.arrays import Indices
from fitwell.formula import Formula
from fitwell.formula import operations as op
from fitwell.formula.graph import Graph, assemble, members

SUMS = op.ADD, op.SUBTRACT
PRODUCTS = *op.PRODUCTS, op.DIVIDE, op.NEGATE, op.SQRT, op.INTEGER_POWER
WAVES = op.Hint.PERIODIC, op.Hint.OSCILLATING

# A product of sums is multiplied out only up to this many terms.
_MOST_TERMS = 256


def bits(parameters: Iterable[int]) -> int:
    return sum(1 << k for k in parameters)


def masks(sets: Sequence[Iterable[int]], size: int) -> Indices:
    """A mask of `size` parameters for each set."""
    rows = np.zeros((len(sets), size), np.int64)
    for row, chosen in zip(rows, sets, strict=True):
        row[list(chosen)] = 1
    return rows


def terms(graph: Graph, root: int) -> dict[int, float]:
    """The summands of a node from left to right, each with its sign."""
    found: dict[int, float] = {}
    stack = [(root, 1.0)]
    while stack:
        node, sign = stack.pop()
        operation, a, b, _ = graph.nodes[node]
        if operation in SUMS:
            stack += (b, sign if operation == op.ADD else -sign), (a, sign)
        elif operation == op.NEGATE:
            stack.append((a, -sign))
        else:
            found[node] = found.get(node, 0.0) + sign
    return found


def factors(graph: Graph, root: int) -> dict[int, float]:
    """The factors of a node from left to right, each with its power. Signs are left out."""
    found: dict[int, float] = {}
    stack = [(root, 1.0)]
    while stack:
        node, power = stack.pop()
        operation, a, b, _ = graph.nodes[node]
        if operation not in PRODUCTS:
            found[node] = found.get(node, 0.0) + power
        elif operation.arity == 2:
            stack += (b, -power if operation == op.DIVIDE else power), (a, power)
        else:
            stack.append((a, power * (0.5 if operation == op.SQRT else b or 1.0)))
    return found


def without(graph: Graph, root: int, parameters: int) -> int:
    """What is left of a node when some of its linear parameters are 0."""
    zero, left = graph.constant(0.0), dict[int, int]()
    for node in range(root + 1):
        operation = graph.nodes[node][0]
        operands = [left[k] for k in graph.operands(node)]
        if not graph.parameters[node] & parameters:
            left[node] = node
        elif operation == op.PARAMETER or (operation in PRODUCTS and zero in operands):
            left[node] = zero
        elif operation in SUMS and operands[1] == zero:
            left[node] = operands[0]
        elif operation == op.ADD and operands[0] == zero:
            left[node] = operands[1]
        else:
            left[node] = graph.apply(operation, *operands)
    return left[root]


class Symmetries:
    """The ways in which different values of a formula's parameters may give the same curve."""

    def __init__(self, formula: Formula) -> None:
        graph, size = formula.graph, len(formula.parameters)
        self.periods = _periods(graph, formula.root)
        """The period of each parameter that is an angle."""
        self.exchanges = _exchanges(graph, formula.root, ~bits(formula.linear))
        """The parameters of like subexpressions that might change roles."""
        self.oscillates = any(node[0].hint in WAVES for node in graph.nodes)
        powers = [graph.parameters[b] for kind, _, b, _ in graph.nodes if kind == op.POWER]
        self.exponents = np.array(sorted({k for power in powers for k in members(power)}), int)
        """The parameters in the exponent of a power."""

        logarithms, differences = 0, []
        repeated = 0  # those that a coefficient holds twice, like p in p*(1 - p)
        for node, (operation, a, b, _) in enumerate(graph.nodes):
            if graph.varies[node]:
                continue
            if operation in (op.EXP, op.POWER):
                logarithms |= graph.parameters[a if operation == op.EXP else b]
            if operation.arity == 2:
                repeated |= graph.parameters[a] & graph.parameters[b]
            if operation == op.SUBTRACT:
                differences.append(list(members(graph.parameters[node])))
        self.may_have_alternatives = bool(self.exchanges or repeated)
        self.signed = [k for k in range(size) if not logarithms >> k & 1]
        """The parameters whose sign means something, unlike that of k in exp(k)."""
        self.differences = masks(differences, size)
        """The parameters of each coefficient that is a difference."""

        rates = _subtracted_rates(graph, self.exchanges)
        self.rates = sorted({k for node in rates for k in members(graph.parameters[node])})
        """The parameters of exchangeable rates that are subtracted, as in ka - CL/V."""
        self.rate_signs = np.array(list(rates.values()))
        """The usual sign of each such difference."""
        self.rate_tape = assemble(graph, list(rates), len(rates)) if rates else formula.tape
        """It computes those differences, if there are any."""


def symmetries_of(formula: Formula) -> Symmetries:
    return formula.derived(Symmetries, lambda: Symmetries(formula))


def _periods(graph: Graph, root: int) -> dict[int, float]:
    """The period of each parameter that appears only inside sin, cos and tan.

    It may appear as p in one and as 3*p in another, but not as p and 1.5*p.
    """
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
