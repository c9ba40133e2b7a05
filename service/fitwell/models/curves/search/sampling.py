"""Random starts that carry the scales of the data.

A variate is a random number such as "x on a badly fitted row" or "a likely wavelength". `rules`
reads a formula once and writes, in a `SamplingGraph`, the arithmetic that turns variates into
parameters. `draw` then runs that arithmetic for many starts at a time.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from functools import cached_property, partialmethod
from itertools import permutations
from typing import Any, TypeAlias

import numpy as np
from scipy.fft import next_fast_len

from fitwell.arrays import Array, Indices
from fitwell.formula import Formula
from fitwell.formula import operations as op
from fitwell.formula.evaluator import fill
from fitwell.formula.graph import Graph, assemble, members
from fitwell.models.curves.search.projection import Coordinate, Sample
from fitwell.models.curves.search.structure import SUMS, terms
from fitwell.numerics.jit import FLOAT, VECTOR, VECTOR_OUT, kernel, subroutine
from fitwell.numerics.vectors import matrix, vector
from fitwell.optimize.records import Records, dtype_of
from fitwell.runtime.budget import checkpoint

# A place among the data: gives the node of each feature's value there.
Point: TypeAlias = Callable[[int], int]

_GUIDED = 0.6  # the share of rows that are chosen by their residuals
_BELOW = 0.7  # poles and thresholds lie below the data more often than above
_FROM_PERIODOGRAM = 0.8  # the share of waves that follow the periodogram

# Functions whose arguments may have any unit, if it is the same, and the power of it in the value.
_HOMOGENEOUS = {op.Hint.CORNER: 1.0, op.Hint.STEP: 0.0, op.Hint.ANGLE: 0.0, op.Hint.PEAK: -1.0}


class Variate(IntEnum):
    UNIFORM = 0  # between its two numbers
    LOG_UNIFORM = 1  # between their exponentials
    COIN = 2  # its second number with the first as the probability, or else 1
    ROW = 3  # y on a random row, more often one that is badly fitted. The rest refer to one.
    ON_ROW = 4  # a feature on that row
    NEAR_ROW = 5  # another value of the feature, from the next one to the farthest
    OUTSIDE = 6  # a value outside its range
    RADIAN = 7  # the distance along it in which a likely wave advances by one radian


class Distribution:
    """What one variate is drawn from."""

    kind: int
    row: int  # the position of the ROW variate that it refers to
    feature: int
    first: float
    second: float


DISTRIBUTION = dtype_of(Distribution)


# A tape that computes the nonlinear parameters from variates, and the distributions of those.
Sampler: TypeAlias = tuple[Indices, Records[Distribution]]


class SamplingGraph:
    """The arithmetic that turns variates into parameters, kept as a formula's graph.

    The evaluator that runs formulas can then compute starts too. The graph's features are the
    variates. Its parameters are the formula's present values, followed by a flag for each that is
    1 if it is to be drawn anew. Each method returns a node unless it says otherwise.
    """

    def __init__(self, formula: Formula, sampled: int) -> None:
        self.sampled = self.unassigned = sampled
        """The parameters to draw, and those among them that have no node yet."""
        self.coordinates: dict[int, Coordinate] = {}
        """Of the parameters that a descent should not move in a straight line."""
        self.wave_features: set[int] = set()
        self._graph, self._formula = Graph(), formula
        self._assigned: dict[int, int] = {}
        self._variates: list[tuple[float, ...]] = []
        self._exponential: set[int] = set()  # nodes that range over many orders of magnitude
        self._located: dict[tuple[int, int, int], int] = {}
        self.zero, self.one = self.number(0.0), self.number(1.0)

    def sampler(self) -> Sampler:
        """Any parameter that is still unassigned is drawn by its units."""
        for parameter in members(self.unassigned):
            self.assign_by_units(parameter)
        outputs = [self._assigned[k] for k in members(self.sampled)] or [self.one]
        variates: Any = np.array(self._variates, DISTRIBUTION)
        return assemble(self._graph, outputs), variates

    def assign(self, parameter: int, value: int) -> None:
        if value in self._exponential:
            self.coordinates[parameter] = Coordinate.LOGARITHM
        present = self._graph.leaf(op.PARAMETER, parameter)
        flag = self._graph.leaf(op.PARAMETER, parameter + len(self._formula.parameters))
        self._assigned[parameter] = self.additive(self.either(flag, value, present))
        self.unassigned &= ~(1 << parameter)

    def assign_by_units(self, parameter: int, positive: float = 0.85) -> None:
        """A number near 1, times the scales of the data to the powers of the parameter's unit.

        It is positive with the given probability. A shift of a feature more often lies on a row.
        """
        value, row = self.times(self.log_uniform(0.2, 3.0), self.sign(positive)), self.row()
        *by_feature, by_y = self._units[parameter]
        for f, power in enumerate(by_feature):
            if power:
                width = self.abs(self.minus(self.near(row)(f), self.on(row)(f)))
                value = self.times(value, self.power(width, self.number(power)))
        if by_y:
            value = self.times(value, self.power(self.abs(self.y(row)), self.number(by_y)))
        if (feature := self._shifts.get(parameter)) is not None:
            value = self.either(self.coin(0.8), self.on(row)(feature), value)
        self.assign(parameter, value)

    @cached_property
    def _shifts(self) -> dict[int, int]:
        """The feature that each parameter like the m of x - m is subtracted from."""
        graph, found = self._formula.graph, {}
        for node, (operation, a, b, _) in enumerate(graph.nodes):
            if operation == op.SUBTRACT and not (
                graph.nodes[a][0].arity and graph.nodes[b][0].arity
            ):
                leaves = [
                    (*graph.nodes[term][:2], sign) for term, sign in terms(graph, node).items()
                ]
                for (kind, k, sign), (other, f, opposite) in permutations(leaves, 2):
                    if (kind, other, sign) == (op.PARAMETER, op.FEATURE, -opposite):
                        found[k] = f
        return found

    @cached_property
    def _units(self) -> list[list[float]]:
        formula = self._formula
        counts = len(formula.parameters), len(formula.feature_names)
        return list(_units(formula.graph, formula.root, *counts).tolist())

    def at(self, root: int, point: Point, replaced: dict[int, int] | None = None) -> int:
        """A node of the formula evaluated at a point, with some nodes below it replaced."""
        checkpoint()
        source, done, stack = self._formula.graph, dict(replaced or ()), [root]
        while stack:
            node = stack.pop()
            if node in done:
                continue
            operation, a, b, _ = source.nodes[node]
            if operation == op.CONSTANT:
                done[node] = self.number(a)
            elif operation == op.FEATURE:
                done[node] = point(a)
            elif operation == op.PARAMETER:
                if self.unassigned >> a & 1:
                    self.assign_by_units(a)
                done[node] = self._assigned.get(a) or self._graph.leaf(op.PARAMETER, a)
            elif waiting := [k for k in source.operands(node) if k not in done]:
                stack += node, waiting[0]
            elif operation == op.INTEGER_POWER:
                done[node] = self.power(done[a], self.number(float(b)))
            else:
                done[node] = self._apply(operation, *(done[k] for k in source.operands(node)))
        return done[root]

    # Variates.

    def _variate(self, kind: Variate, *numbers: float, row: int = 0, feature: int = 0) -> int:
        self._variates.append((kind, row, feature, *(numbers or (0.0, 0.0))))
        return self._graph.leaf(op.FEATURE, len(self._variates) - 1)

    def uniform(self, low: float, high: float) -> int:
        return self._variate(Variate.UNIFORM, low, high)

    def log_uniform(self, low: float, high: float) -> int:
        return self._variate(Variate.LOG_UNIFORM, math.log(low), math.log(high))

    def coin(self, chance: float) -> int:
        """1 with this probability, or else 0."""
        return self._variate(Variate.COIN, 1.0 - chance, 0.0)

    def sign(self, chance: float) -> int:
        """1 with this probability, or else -1."""
        return self._variate(Variate.COIN, 1.0 - chance, -1.0)

    def row(self) -> int:
        """Returns a handle to a new random row, for the methods that follow."""
        self._variate(Variate.ROW)
        return len(self._variates) - 1

    def y(self, row: int) -> int:
        return self._graph.leaf(op.FEATURE, row)

    def _point(self, kind: Variate, row: int) -> Point:
        def value(feature: int) -> int:
            if (key := (kind, row, feature)) not in self._located:
                self._located[key] = self._variate(kind, row=row, feature=feature)
                if kind == Variate.RADIAN:
                    self.wave_features.add(feature)
            return self._located[key]

        return value

    def on(self, row: int) -> Point:
        return self._point(Variate.ON_ROW, row)

    def near(self, row: int) -> Point:
        return self._point(Variate.NEAR_ROW, row)

    def outside(self, row: int) -> Point:
        return self._point(Variate.OUTSIDE, row)

    def radians_apart(self, row: int, radians: int) -> tuple[Point, Point]:
        """Two points so many radians of a likely wave apart, at a random phase from the row."""
        origin, radian = self.on(row), self._point(Variate.RADIAN, row)
        phase = self.times(self.uniform(-math.pi, math.pi), radians)

        def here(feature: int) -> int:
            return self.plus(origin(feature), self.times(phase, radian(feature)))

        return here, lambda feature: self.plus(here(feature), self.times(radians, radian(feature)))

    # Arithmetic.

    def _apply(self, operation: op.Operation, *operands: int) -> int:
        if operation in (op.MULTIPLY, op.DIVIDE) and operands[1] == self.one:
            return operands[0]
        node = self._graph.apply(operation, *operands)
        keeps_range = operation.arity > 1 or operation in (op.NEGATE, op.ABS, op.SQRT)
        if (
            operation == op.EXP
            or (operation == op.POWER and self._graph.varies[operands[1]])
            or (keeps_range and not self._exponential.isdisjoint(operands))
        ):
            self._exponential.add(node)
        return node

    def additive(self, node: int) -> int:
        """The same node, no longer taken to range over orders of magnitude."""
        self._exponential.discard(node)
        return node

    def either(self, coin: int, heads: int, tails: int) -> int:
        """One of two, though the other be NaN."""
        other = self._apply(op.CHAIN, self.minus(self.one, coin), tails)
        return self.plus(self._apply(op.CHAIN, coin, heads), other)

    def either_point(self, coin: int, heads: Point, tails: Point) -> Point:
        return lambda feature: self.either(coin, heads(feature), tails(feature))

    def number(self, value: float) -> int:
        return self._graph.constant(value)

    plus = partialmethod(_apply, op.ADD)
    minus = partialmethod(_apply, op.SUBTRACT)
    times = partialmethod(_apply, op.MULTIPLY)
    over = partialmethod(_apply, op.DIVIDE)
    power = partialmethod(_apply, op.POWER)
    max = partialmethod(_apply, op.MAX)
    abs = partialmethod(_apply, op.ABS)
    exp = partialmethod(_apply, op.EXP)
    log = partialmethod(_apply, op.LOG)

    def root(self, a: int, power: float) -> int:
        """What gives `a` when raised to this power, in size if not in sign."""
        return self.power(a if power in (1.0, -1.0) else self.abs(a), self.number(1.0 / power))


def _units(graph: Graph, root: int, parameters: int, features: int) -> Array:
    """Dimensional analysis: for each parameter, the power of each feature's unit, and of y's.

    Summands have equal units, and a function's argument has none. Where that leaves a choice or
    cannot hold, the least powers and the least contradiction are taken.
    """
    basis = np.eye(parameters + features + 2)  # the parameters, the features, y, and no unit
    basis[-1] = 0.0
    powers: dict[int, Array] = {}
    unitless = []
    for node, (operation, a, b, _) in enumerate(graph.nodes):
        unit, operands = basis[-1], graph.operands(node)
        if operation in (op.PARAMETER, op.FEATURE):
            unit = basis[a if operation == op.PARAMETER else parameters + a]
        elif operation in (op.NEGATE, op.SQRT, op.INTEGER_POWER):
            unit = powers[a] * (0.5 if operation == op.SQRT else b or 1.0)
        elif operation in (*op.PRODUCTS, op.DIVIDE):
            unit = powers[a] - powers[b] if operation == op.DIVIDE else powers[a] + powers[b]
        elif operation in SUMS or operation.hint in _HOMOGENEOUS:
            first = operands[-1] if graph.nodes[a][0] == op.CONSTANT else a
            unit = powers[first] * _HOMOGENEOUS.get(operation.hint, 1.0)
            if operation.hint != op.Hint.STEP:
                unitless += [powers[a] - powers[other] for other in operands[1:]]
        elif operation == op.POWER and graph.nodes[b][0] == op.CONSTANT:
            unit = powers[a] * graph.nodes[b][1]
        else:
            unitless += [powers[argument] for argument in operands]
        powers[node] = unit
    system = np.array([*unitless, powers[root] - basis[-2]]).clip(-100.0, 100.0)
    system = np.nan_to_num(system[:, :-1])
    solution = np.linalg.lstsq(system[:, :parameters], -system[:, parameters:], rcond=None)[0]
    halves: Array = np.round(2.0 * solution)
    return halves / 2.0


@subroutine()
def _uniform(state: Indices) -> float:
    """The next number of Steele, Lea and Flood's SplitMix64, in [0, 1)."""
    state[0] += -0x61C8864680B583EB
    z = np.uint64(state[0])
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@subroutine()
def _rank(ascending: Array, value: float) -> int:
    """The position of the first number that reaches `value`, or of the last."""
    low, high = 0, len(ascending) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low


@subroutine()
def _along(kind: int, here: float, f: int, values: Array, radians: Array, state: Indices) -> float:
    """A variate of feature `f`, which has these ascending `values`, and `here` on the row."""
    u, v = _uniform(state), _uniform(state)
    n, least, greatest = len(values), float(values[0]), float(values[-1])
    if least == greatest:  # then only its size gives a scale
        return here if kind == Variate.ON_ROW else (here or 1.0) * (0.5 + u)
    if kind == Variate.ON_ROW:  # slightly off it, where 1/(x - a) is undefined
        return here + (u - 0.5) * 1e-6 * (greatest - least) / n
    if kind == Variate.OUTSIDE:  # by 0.03 to 12 times the distance from the row to that end
        end, other = (least, greatest) if v < _BELOW else (greatest, least)
        return end + (end - (other if here == end else here)) * math.exp(6.0 * u - 3.5)
    if kind == Variate.RADIAN:
        # Among several features, a wave may not show along any one of them.
        v, across = v * len(radians), math.log(math.pi) + math.log(n) / len(radians)
        if v >= _FROM_PERIODOGRAM:
            return (greatest - least) * math.exp(-math.sqrt(u) * across)
        return float(radians[f, int(u * u * u * radians.shape[1])])
    # Distances are counted in rows, to suit any spacing: nearly log-uniform, with fewer of 1 or 2.
    rank, distance = _rank(values, here), int(n ** (u * (1.4 - 0.4 * u)))
    if v * (n - 1) < rank or here == greatest:
        return float(values[max(rank - distance, 0)])
    above = _rank(values, np.nextafter(here, math.inf))
    return float(values[min(above + distance - 1, n - 1)])


@subroutine()
def _within(value: float, lower: float, upper: float, u: float) -> float:
    """A value outside its bounds is mirrored into them, or else replaced by a random one."""
    if lower <= value <= upper:
        return value
    if lower <= -value <= upper:
        return -value
    if upper - lower < math.inf:
        return lower + u * (upper - lower)
    return lower + u * abs(lower) if lower > -math.inf else upper - u * abs(upper)


@subroutine()
def _accumulate_misfit(residuals: Array, misfit: Array) -> None:
    """Running sums of how badly each row is fitted. Neighbours that err together count most."""
    n, largest, total = len(residuals), 1e-300, 0.0
    for i in range(n):
        largest = max(largest, abs(residuals[i]))
    for i in range(n):
        smoothed = residuals[max(i - 1, 0)] + 2.0 * residuals[i] + residuals[min(i + 1, n - 1)]
        total += (smoothed / largest) ** 4
        misfit[i] = total


@subroutine(allocates=True)
def draw(
    sampler: Sampler,
    nonlinear: Indices,
    sample: Sample,
    ordered: Array,
    radians: Array,
    residuals: Array,
    values: Array,
    count: int,
    seed: int,
) -> Array:
    """`count` columns of the `nonlinear` parameters: as in `values`, or drawn where that is NaN.

    `ordered` has the ascending values of each feature, one feature after another. `radians` has the
    likely RADIANs of each, the likeliest first.
    """
    tape, distributions = sampler
    n, size, state = len(sample.y), len(distributions), np.empty(1, np.int64)
    rows, misfit, variates = np.empty(size, np.int64), vector(n), matrix(count, size)
    state[0] = seed
    _accumulate_misfit(residuals, misfit)
    for c in range(count):
        for j in range(size):
            variate, u = distributions[j], _uniform(state)
            if variate.kind == Variate.UNIFORM:
                value = variate.first + u * (variate.second - variate.first)
            elif variate.kind == Variate.LOG_UNIFORM:
                value = math.exp(variate.first + u * (variate.second - variate.first))
            elif variate.kind == Variate.COIN:
                value = variate.second if u < variate.first else 1.0
            elif variate.kind == Variate.ROW:
                guided = _uniform(state) < _GUIDED
                rows[j] = _rank(misfit, u * misfit[-1]) if guided else int(u * n)
                value = sample.y[rows[j]]
            else:
                f = variate.feature
                here, ascending = sample.x[rows[variate.row], f], ordered[f * n : (f + 1) * n]
                value = _along(variate.kind, here, f, ascending, radians, state)
            variates[c, j] = value

    inputs, starts = vector(2 * len(values)), matrix(len(nonlinear), count)
    for k in range(len(values)):
        inputs[k], inputs[len(values) + k] = values[k], math.isnan(values[k])
    fill(tape, inputs, variates, 0, count, starts)
    for j in range(len(starts)):
        lower, upper = sample.lower[nonlinear[j]], sample.upper[nonlinear[j]]
        for c in range(count):
            starts[j, c] = _within(starts[j, c], lower, upper, _uniform(state))
    return starts


# The periodogram, from which the frequencies of waves are drawn.

PEAKS = 12

# The grid is this many times as long as the data, so that no peak falls between frequencies,
# and has this many cells to the shortest half wave, so that moving a row to its cell is harmless.
_PADDING, _CELLS = 3, 2

# Uneven rows resolve waves down to the gap that a fifth of all are below, or this many if fewer.
_SMALL_GAPS = 200
# Clustered rows could ask for any resolution. They get this many half waves to a row, within
# a range whose transforms take from under a millisecond to a tenth of a second.
_HALVES_PER_ROW, _HALVES = 32, (2**13, 2**20)


def strongest_waves(x: Array, ordered: Array, residuals: Array, fine: bool) -> Array:
    """1/ω of the highest peaks of the residuals' periodogram, the highest first.

    `ordered` is `x` sorted. It may be unevenly spaced, so the residuals are spread over an even
    grid for one FFT, after Press and Rybicki (1989). The waves go down to two mean gaps in length
    or, if `fine`, to two of the smaller gaps.
    """
    least = float(ordered[0])
    span, places = float(ordered[-1]) - least, np.ones(PEAKS)
    if not 0.0 < span < math.inf:
        return places
    gaps = ordered[1:] - ordered[:-1]
    halves = int(np.count_nonzero(gaps))
    if fine:
        small = np.sort(gaps)[-halves:][min(halves // 5, _SMALL_GAPS)]
        most = min(max(_HALVES_PER_ROW * len(x), _HALVES[0]), _HALVES[1])
        halves = max(halves, round(min(span / small, most)))
    grid = np.zeros(next_fast_len(_PADDING * _CELLS * halves, real=True))
    _spread(x, residuals, least, span, float(_CELLS * halves), grid)
    _peaks(np.abs(np.fft.rfft(grid)[: len(grid) // (2 * _CELLS) + 1]), places)
    return span * (len(grid) / (_CELLS * halves * math.tau)) / places


@kernel(VECTOR, VECTOR, FLOAT, FLOAT, FLOAT, VECTOR_OUT)
def _spread(x: Array, values: Array, least: float, span: float, cells: float, grid: Array) -> None:
    """Share each value between two cells, less a straight trend, which would drown weak waves."""
    middle = square = product = 0.0
    for i in range(len(x)):
        middle += (x[i] - least) / span / len(x)
    for i in range(len(x)):
        arm = (x[i] - least) / span - middle
        square, product = square + arm * arm, product + arm * values[i]
    for i in range(len(x)):
        share = (x[i] - least) / span
        place, value = share * cells, values[i] - product / square * (share - middle)
        cell = int(place)
        grid[cell] += (cell + 1 - place) * value
        grid[cell + 1] += (place - cell) * value


@kernel(VECTOR, VECTOR_OUT)
def _peaks(heights: Array, places: Array) -> None:
    """The places of the highest local maxima, the highest first."""
    found = np.empty(len(places))
    for k in range(len(places)):
        found[k], places[k] = 0.0, k + 1.0
    for i in range(1, len(heights) - 1):
        before, height, after = heights[i - 1], heights[i], heights[i + 1]
        if before < height >= after and height > found[-1]:
            k = len(places) - 1
            while k and found[k - 1] < height:
                found[k], places[k] = found[k - 1], places[k - 1]
                k -= 1
            found[k] = height
            places[k] = i + 0.5 * (after - before) / (2.0 * height - before - after)
