"""A formula on the rows of many series, as a separable least-squares problem.

`SeparableFormula` is all that follows from the formula alone. `SeparableProblem` adds the rows, and
runs trials on them. A trial draws some starts and descends from the best, and one kernel call runs
a trial for every series.
"""

import math
import weakref
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Annotated, Any

import numba
import numpy as np
from numba import types

from fitwell.arrays import Array, Indices
from fitwell.formula import Formula
from fitwell.formula import operations as op
from fitwell.formula.derivatives import differentiate
from fitwell.formula.evaluator import fill
from fitwell.formula.graph import assemble, linear_set, members
from fitwell.models.curves.search.projection import (
    BY_CHANCE,
    CANCELS,
    IS_ADEQUATE,
    IS_NOISE,
    OUTCOME,
    ROUNDING,
    RSS,
    UNEXPLAINED,
    VALUES,
    Candidates,
    Coordinate,
    Outcome,
    Sample,
    Tapes,
    descend,
    is_noise,
    least_significance,
    ties,
    variance_ratio,
)
from fitwell.models.curves.search.rules import Rules
from fitwell.models.curves.search.sampling import (
    DISTRIBUTION,
    PEAKS,
    Sampler,
    SamplingGraph,
    draw,
    strongest_waves,
)
from fitwell.models.curves.search.structure import WAVES, bits, masks, symmetries_of, without
from fitwell.numerics.jit import (
    FLOAT,
    INT,
    INTS,
    MATRICES_OUT,
    MATRIX,
    MATRIX_OUT,
    VECTOR,
    VECTOR_OUT,
    kernel,
    subroutine,
)
from fitwell.numerics.tables import Format, RecordType, Table, TableType, record_of
from fitwell.numerics.vectors import matrix, set_multiple, vector
from fitwell.runtime.budget import SLICE, checkpoint

# Work is counted in rough nanoseconds. A pass is charged this much beside its rows. A draw and a
# descent are each charged this much beside their passes, so that cheap ones do not go on for ever.
_PASS, _ATTEMPT = 400, 14_000

# Steps in which a descent shows its promise, and in which nearly any comes to its end.
FEW_STEPS, MANY_STEPS = 24, 240

# Exact fits differ only in their rounding errors: those of y, as a share of Σy², and those of a
# large argument of a function, as a share of y's variation.
_ROUNDING_OF_Y, _ROUNDING_OF_ARGUMENTS = 1e-26, 1e-15

# A curve that changes by less than all of float64's digits across the data can need a parameter
# beyond its range only if the data lie this many spans from 0.
FAR = 10.0

# A subsample has at least this many rows, and this many to a parameter.
_FEWEST_ROWS, _ROWS_PER_PARAMETER = 256, 32

# The lowest minima that are kept for each series.
MINIMA = 3

# A large odd number, whose multiples set the random numbers of different trials far apart.
_FAR_APART = 0x5851F42D4C957F2D

# A trial has two candidates. FOUND is its start, with NaN for each value to be drawn, and later its
# end. Starts are drawn mostly where the curve of the GUIDE misses the data.
FOUND, GUIDE = 0, 1


class Traits(Tapes):
    """What the kernels know of a formula. A set of parameters is a mask."""

    angles: Annotated[Indices, "angles"]  # a tape of the argument of each wave
    sampled: Annotated[Indices, "size"]  # the nonlinear parameters
    exponents: Annotated[Indices, "size"]  # those that are worth trying with the other sign
    components: Annotated[Indices, "components", "size"]  # those of each term or factor
    scales: Annotated[Indices, "components", "size"]  # the linear parameters that scale each
    amplitudes: Annotated[Indices, "amplitudes", "size"]  # those of each term, whatever shapes it
    shapes: int  # how many curves the linear parameters mix, a constant aside
    has_waves: bool
    has_corners: bool  # `min`, `max` or `abs`, and so perhaps a minimum between any two rows
    has_repeats: bool  # a nonlinear parameter acts in two places, whose effects can trade off


class SeparableFormula:
    """A formula split into its linear and nonlinear parameters, of those that are `free`.

    The terms of the `omitted` amplitudes are left out of it.
    """

    def __init__(self, formula: Formula, free: Sequence[int], omitted: int = 0) -> None:
        graph, derivatives = formula.extended.copy(), formula.derivatives
        root = without(graph, formula.root, omitted) if omitted else formula.root
        self.formula, self.size = formula, len(formula.parameters)
        self.symmetries = symmetries_of(formula)
        self.amplitudes = formula.amplitudes(free)
        self.linear = list(linear_set(formula.graph, formula.root, bits(free)))
        self.nonlinear = [k for k in free if k not in self.linear]
        self._graph, self._sampled = graph, bits(self.nonlinear)

        rules = Rules(formula, bits(self.linear), self._sampled)
        self.sampler = rules.sampling.sampler()
        self.wave_features = sorted(rules.sampling.wave_features)
        self.coordinates = rules.sampling.coordinates
        parts = dict.fromkeys(part for part in rules.components if part not in (0, self._sampled))
        self.like_components = [
            (list(members(one)), list(members(other)))
            for one, other in combinations(sorted(parts), 2)
            if one.bit_count() == other.bit_count() and not one & other
        ]

        checkpoint()
        basis = [derivatives[k] for k in self.linear]
        self.basis = assemble(graph, [root, *basis, without(graph, root, bits(self.linear))])
        jacobian = assemble(graph, [root, *basis, *(derivatives[k] for k in self.nonlinear), root])
        instructions = (len(self.basis) + len(jacobian)) // op.INSTRUCTION
        self.row_work = 2 + instructions // 6 + (len(basis) ** 2 + len(free) ** 2) // 16
        """Roughly the nanoseconds that a pass, of either kind, spends on a row."""
        self.sample_size = max(_FEWEST_ROWS, _ROWS_PER_PARAMETER * len(free))
        """The rows of the first subsample, on which a long series is searched."""
        self.can_overflow = any(
            operation == op.POWER or operation.hint == op.Hint.EXPONENTIAL
            for operation, *_ in formula.graph.nodes
        )

        periods = self.symmetries.periods
        self.periods = {k: periods[k] for k in self.nonlinear if k in periods}
        angles = list(self._arguments(*WAVES))
        self.angles = assemble(graph, angles, len(angles)) if angles else self.basis
        """A tape of the argument of each wave, if there is any."""
        self.lone_frequencies = [
            (k, wave)
            for wave, angle in enumerate(angles)
            for k in self.nonlinear
            if graph.parameters[angle] & self._sampled == 1 << k and k not in periods
        ]
        """The parameter and the position of each wave that has no phase."""
        self.thresholds = [
            (k, assemble(graph, [side, differentiate(graph, side, len(derivatives))[k]]))
            for side in self._arguments(op.Hint.STEP)
            for k in members(graph.parameters[side] & self._sampled)
        ]
        """Each parameter that moves a step, and a tape of the step's argument and its slope."""
        self.traits = self._traits(jacobian, [list(members(part)) for part in parts])

    def _traits(self, jacobian: Indices, components: list[list[int]]) -> Table:
        graph, derivatives = self._graph, self.formula.derivatives
        nodes, sources = self.formula.graph.nodes, graph.parameters
        exponents = {*self.symmetries.exponents.tolist()} & {*self.nonlinear}
        scales = [members(sources[derivatives[k]] & bits(self.linear)) for k, *_ in components]
        return record_of(
            Traits,
            basis=self.basis,
            jacobian=jacobian,
            linear=self.linear,
            nonlinear=self.nonlinear,
            coordinates=[self.coordinates.get(k, Coordinate.PLAIN) for k in self.nonlinear],
            angles=self.angles,
            sampled=masks([self.nonlinear], self.size)[0],
            exponents=masks([exponents if len(self.nonlinear) > 1 else ()], self.size)[0],
            components=masks(components, self.size),
            scales=masks(scales, self.size),
            amplitudes=masks(self.amplitudes, self.size),
            shapes=sum(graph.varies[derivatives[k]] for k in self.linear),
            has_waves=bool(self.wave_features),
            has_corners=any(
                graph.varies[node] and operation.hint == op.Hint.CORNER
                for node, (operation, *_) in enumerate(nodes)
            ),
            has_repeats=any(
                operation.arity == 2 and sources[a] & sources[b] & self._sampled
                for operation, a, b, _ in nodes
            ),
        )

    def can_swap(self, one: list[int], other: list[int]) -> bool:
        return len(one) == len(other) and not bits(one + other) & ~self._sampled

    def _arguments(self, *hints: op.Hint) -> Iterator[int]:
        """The arguments of such functions that vary with the rows and a nonlinear parameter."""
        graph = self.formula.graph
        found = dict.fromkeys(a for operation, a, _, _ in graph.nodes if operation.hint in hints)
        return (a for a in found if graph.varies[a] and graph.parameters[a] & self._sampled)

    @cached_property
    def one_by_one(self) -> list["SeparableFormula"]:
        """For each of the `amplitudes`, its component with the baseline and nothing else."""
        sources, derivatives = self._graph.parameters, self.formula.derivatives
        scaled, parts = bits({k for part in self.amplitudes for k in part}), []
        for amplitudes in map(bits, self.amplitudes):
            others = scaled & ~amplitudes
            own = [k for k in self.nonlinear if sources[derivatives[k]] & scaled == amplitudes]
            free = sorted([*own, *(k for k in self.linear if not others >> k & 1)])
            parts.append(SeparableFormula(self.formula, free, others))
        return parts

    @cached_property
    def sampler_by_units(self) -> Sampler:
        """It goes by dimensional analysis alone, for a formula that misleads the rules."""
        return SamplingGraph(self.formula, self._sampled).sampler()


def separated(formula: Formula, free: tuple[int, ...]) -> SeparableFormula:
    # The formula keeps the result. A strong link back would leave both to the cycle collector.
    key = SeparableFormula, free
    return formula.derived(key, lambda: SeparableFormula(weakref.proxy(formula), free))


class Series:
    """What is known of one series of a problem."""

    first: int  # its first row
    n: int
    y_mean: float
    tss: float
    rounding: float  # what rounding alone may add to an RSS
    is_far: bool  # a feature lies FAR from 0
    pass_work: int
    work: int  # spent on it so far
    lower: Annotated[Array, "size"]
    upper: Annotated[Array, "size"]
    minima: Annotated[Array, MINIMA, "width"]  # the lowest candidates that are minima, ascending
    # A formula without waves has no room for these two.
    gaps: Annotated[Array, "points", "features"]  # a middle row, then moved by each median gap
    radians: Annotated[Array, "features", PEAKS]  # 1/ω of the waves that the next draw favours


@lru_cache(maxsize=64)
def _format_of_series(size: int, features: int) -> Format:
    width = Candidates.width(size)
    return Format.of(Series, size=size, width=width, points=1 + features, features=features)


class Trial:
    is_due: bool
    draws: int  # the starts to draw, or 0 to descend from the values as they are
    by_units: bool  # they come from the `sampler_by_units`
    number: int  # with the seed, it chooses the random numbers
    steps: int
    more_steps: int  # taken after those, if the RSS and the work are then below the next two
    promising: float
    budget: float  # the series' work at which its search ends


_TRIAL = Format.of(Trial)


class SeparableProblem:
    """Each argument and result of its methods has a row for each of the series `which`.

    A problem of one series also takes a single row, and then returns a single candidate.
    """

    def __init__(
        self,
        formula: SeparableFormula,
        rows: tuple[Array, Array, Array, Indices],
        lower: Array,
        upper: Array,
    ) -> None:
        """`rows` are the columns of a chunk."""
        (x, y, weights), edges = in_order_of_x(*rows), rows[3]
        count, features = len(edges) - 1, x.shape[1]
        self.formula, self.which, self.bounds = formula, np.arange(count), (lower, upper)
        self.x, self.y, self.roots = x, y, np.empty(len(y))
        """The rows of each series are in order of their first feature."""
        self._ordered = x.ravel() if features == 1 else _sorted_features(x, edges)
        """For each series, the ascending values of one feature after another."""
        self._format = _format_of_series(formula.size, features if formula.wave_features else 0)
        self.table = self._format.zeros(count)
        self.most_rows, self.is_any_far = _describe(
            self._ordered, y, weights, edges, lower, upper, formula.row_work, self.roots, self.table
        )
        self.whole: SeparableProblem | None = None
        """The series of which these rows are a subsample. Waves are looked for on all its rows."""
        self._periodograms: dict[tuple[int, float, bool], Array] = {}
        if formula.wave_features:
            for i in range(count):
                self.only(i)._find_median_gaps()

    def take(self, positions: Any) -> "SeparableProblem":
        """Some of these series, which may repeat. Their work and minima stay shared."""
        other = object.__new__(SeparableProblem)  # `copy` takes as long as a short descent
        vars(other).update(vars(self), which=self.which[positions])
        return other

    def only(self, position: int) -> "SeparableProblem":
        return self if len(self.which) == 1 else self.take([position])

    def within(self, lower: Array, upper: Array) -> "SeparableProblem":
        """The same series with no minima known, under other bounds: one row, or one for each."""
        other = self.take(slice(None))
        other.bounds, other.table = (lower, upper), (self.table[0].copy(), self.table[1])
        records = self._format.records(other.table)
        records["lower"], records["upper"], records["minima"] = lower, upper, math.inf
        return other

    def field(self, name: str) -> Any:
        """A field of `Series`, for each series."""
        return self._format.records(self.table)[name][self.which]

    def descend(
        self,
        values: Array,
        steps: int,
        draws: int = 0,
        seed: int = 0,
        numbers: Any = 0,
        guide: Candidates | None = None,
    ) -> Candidates:
        """Descend from `values`, or from the best of some `draws` for those that are NaN."""
        trials, start = _TRIAL.zeros(len(self.which)), Candidates.unfitted(values).table
        records = _TRIAL.records(trials)
        records["is_due"], records["steps"] = True, steps
        records["draws"], records["number"] = draws, numbers
        pairs = start.reshape(-1, 1, start.shape[-1]).repeat(2, 1)
        if guide is not None:
            pairs[:, GUIDE] = guide.table
        self.run(trials, pairs, seed, self.formula.sampler)
        return Candidates(pairs[:, FOUND].reshape(start.shape))

    def run(self, trials: Table, candidates: Array, seed: int, by_units: Sampler) -> None:
        """Run each series' trial, if it is due, on its candidates FOUND and GUIDE."""
        formula, done = (self.formula.traits, self.formula.sampler, by_units), 0
        rows: Any = self.x, self.y, self.roots, self._ordered, self.table, self.which
        while done < len(candidates):
            checkpoint()
            done = _run_trials(trials, candidates, seed, done, *formula, *rows)

    # The rest is for a problem of one series.

    @property
    def series(self) -> Any:
        """Its record, which may be written to."""
        return self._format.records(self.table)[self.which.item(0)]

    @property
    def sample(self) -> Sample:
        series = self.series
        rows = slice(series["first"], series["first"] + series["n"])
        return Sample(self.x[rows], self.y[rows], self.roots[rows], *self.bounds)

    @property
    def ordered(self) -> Array:
        """A row of ascending values for each feature."""
        series, features = self.series, self.x.shape[1]
        start, n = features * series["first"], series["n"]
        return self._ordered[start : start + features * n].reshape(features, n)

    def on(
        self, x: Array, y: Array, roots: Array, formula: SeparableFormula | None = None
    ) -> "SeparableProblem":
        """A problem with the same bounds on other rows, and perhaps with another formula."""
        rows = x, y, roots * roots, np.array([0, len(y)])
        return SeparableProblem(formula or self.formula, rows, *self.bounds)

    def residuals(self, candidate: Candidates) -> Array:
        """The weighted residuals. Those of an unfitted candidate are the deviations of y."""
        x, y, roots, _, _ = self.sample
        residuals = np.empty(len(y))
        tape, mean = self.formula.basis, self.series["y_mean"]
        _fill_residuals(tape, x, y, roots, mean, candidate.table, residuals)
        return residuals

    def favour_waves(self, candidate: Candidates, fine: bool = False) -> None:
        """Let the next draw favour the waves that stand out in a candidate's residuals."""
        if not self.formula.wave_features:
            return
        whole = self.whole or self
        key = whole.which.item(0), float(candidate.rss), fine
        if key not in whole._periodograms:
            x, _, roots, _, _ = whole.sample
            radians, residuals = np.empty((x.shape[1], PEAKS)), roots * whole.residuals(candidate)
            for f in self.formula.wave_features:
                checkpoint()
                radians[f] = strongest_waves(x[:, f].copy(), whole.ordered[f], residuals, fine)
            whole._periodograms[key] = radians
        self.series["radians"] = whole._periodograms[key]

    def _find_median_gaps(self) -> None:
        x, ordered = self.sample.x, self.ordered
        points = np.repeat(x[None, len(x) // 2], 1 + len(ordered), 0)
        for f in self.formula.wave_features:
            gaps = np.sort(ordered[f, 1:] - ordered[f, :-1])
            points[1 + f, f] += gaps[-1 - np.count_nonzero(gaps) // 2 :][:1].sum()
        self.series["gaps"] = points


def in_order_of_x(x: Array, y: Array, weights: Array, edges: Indices) -> tuple[Array, Array, Array]:
    """The columns of a chunk, with the rows of each series sorted by their first feature."""
    if _is_ascending(x, edges):
        return x, y, weights
    order = np.lexsort((x[:, 0], np.arange(len(edges) - 1).repeat(edges[1:] - edges[:-1])))
    return x[order], y[order], weights[order] if len(weights) else weights


def strided_rows(firsts: Indices, sizes: Indices, strides: Indices) -> tuple[Indices, Indices]:
    """Every so many rows of some series, and the edges between the series among those rows."""
    counts = 1 + (sizes - 1) // strides
    edges = np.concatenate(([0], counts.cumsum()))
    places = np.arange(edges[-1]) - edges[:-1].repeat(counts)
    return firsts.repeat(counts) + places * strides.repeat(counts), edges


def _sorted_features(x: Array, edges: Indices) -> Array:
    features, sizes = x.shape[1], edges[1:] - edges[:-1]
    owners = features * np.arange(len(sizes)).repeat(sizes)[:, None] + np.arange(features)
    return x.ravel()[np.lexsort((x.ravel(), owners.ravel()))]


@kernel(MATRIX, INTS, allocates=False, brief=True)
def _is_ascending(x: Array, edges: Indices) -> bool:
    for i in range(len(edges) - 1):
        for row in range(edges[i] + 1, edges[i + 1]):
            if x[row, 0] < x[row - 1, 0]:
                return False
    return True


@kernel(*[VECTOR] * 3, INTS, VECTOR, VECTOR, INT, VECTOR_OUT, TableType(Series), allocates=False)
def _describe(
    ordered: Array,
    y: Array,
    weights: Array,
    edges: Indices,
    lower: Array,
    upper: Array,
    row_work: int,
    roots: Array,
    all_series: Table,
) -> tuple[int, bool]:
    """Fill in the last two. The roots of a series' weights are scaled to at most 1.

    Returns the most rows of a series, and whether any `is_far`.
    """
    features, most_rows, is_any_far = len(ordered) // len(y), 0, False
    for i in range(len(all_series)):
        series, first, last = all_series[i], edges[i], edges[i + 1]
        largest = weight = moment = squares = tss = 0.0
        for row in range(first, last):
            roots[row] = math.sqrt(weights[row]) if len(weights) else 1.0
            largest = max(largest, roots[row])
        for row in range(first, last):
            roots[row] /= largest
            weight += roots[row] * roots[row]
            moment += roots[row] * roots[row] * y[row]
        series.first, series.n, series.y_mean = first, last - first, moment / weight
        for row in range(first, last):
            squares += (roots[row] * y[row]) * (roots[row] * y[row])
            deviation = roots[row] * (y[row] - series.y_mean)
            tss += deviation * deviation
        series.tss, series.rounding = tss, _ROUNDING_OF_Y * squares + _ROUNDING_OF_ARGUMENTS * tss
        series.pass_work = _PASS + series.n * row_work
        for at in range(features * first, features * last, series.n):
            span = ordered[at + series.n - 1] - ordered[at]
            series.is_far |= 0.0 < FAR * span < abs(ordered[at])
        for rank in range(MINIMA):
            series.minima[rank, RSS] = math.inf
        for k in range(len(lower)):
            series.lower[k], series.upper[k] = lower[k], upper[k]
        most_rows, is_any_far = max(most_rows, series.n), is_any_far or series.is_far
    return most_rows, is_any_far


@kernel(INTS, MATRIX, VECTOR, VECTOR, FLOAT, VECTOR, VECTOR_OUT)
def _fill_residuals(
    tape: Indices, x: Array, y: Array, roots: Array, mean: float, candidate: Array, out: Array
) -> None:
    curve, is_fitted = matrix(1, len(y)), candidate[RSS] < math.inf
    if is_fitted:
        fill(tape, candidate[VALUES:], x, 0, len(y), curve)
    for row in range(len(y)):
        out[row] = roots[row] * (y[row] - (curve[0, row] if is_fitted else mean))


@subroutine(allocates=True)
def _is_alias(angles: Indices, values: Array, gaps: Array) -> bool:
    """Whether a wave is past the Nyquist frequency: it turns by more than π in a median gap."""
    turned = matrix(angles[op.OUTPUTS], len(gaps))
    fill(angles, values, gaps, 0, len(gaps), turned)
    for wave in range(len(turned)):
        for f in range(1, len(gaps)):
            if abs(turned[wave, f] - turned[wave, 0]) > math.pi:
                return True
    return False


@subroutine()
def _keep_minimum(found: Array, minima: Array) -> None:
    """Insert a candidate among the lowest minima, unless it is one of them again."""
    for rank in range(MINIMA):
        if ties(found, minima[rank]):
            return
    for rank in range(MINIMA - 1, -1, -1):
        if found[RSS] < minima[rank, RSS]:
            if rank + 1 < MINIMA:
                set_multiple(minima[rank + 1], 1.0, minima[rank])
            set_multiple(minima[rank], 1.0, found)


@subroutine()
def _goes_on(trial: Trial, series: Series, found: Array) -> bool:
    """Whether a trial has more steps to take, after those that it has just taken."""
    if not trial.steps and found[RSS] < trial.promising and series.work < trial.budget:
        trial.steps, trial.more_steps = trial.more_steps, 0
    return bool(trial.steps > 0 and found[OUTCOME] == Outcome.UNFINISHED.value)


_SAMPLER = types.Tuple([INTS, numba.from_dtype(DISTRIBUTION)[::1]])


@kernel(
    *(TableType(Trial), MATRICES_OUT, INT, INT, RecordType(Traits), _SAMPLER, _SAMPLER),
    *(MATRIX, VECTOR, VECTOR, VECTOR, TableType(Series), INTS),
)
def _run_trials(
    trials: Table,
    candidates: Array,
    seed: int,
    j: int,
    traits: Traits,
    by_rules: Sampler,
    by_units: Sampler,
    x: Array,
    y: Array,
    roots: Array,
    ordered: Array,
    all_series: Table,
    which: Indices,
) -> int:
    """Run the trials from the jth, until a checkpoint is due. Returns the first that is left.

    A descent on many rows is cut into pieces by the size of its series alone.
    """
    features, at_errors, spent = x.shape[1], VALUES + len(traits.sampled), 0
    while j < len(trials) and spent < SLICE:
        trial, series, found = trials[j], all_series[which[j]], candidates[j, FOUND]
        if not trial.is_due:
            j += 1
            continue
        values, errors = found[VALUES:at_errors], found[at_errors:]
        first, last = series.first, series.first + series.n
        sample = Sample(x[first:last], y[first:last], roots[first:last], series.lower, series.upper)
        most_passes, work = max(4 * SLICE // series.pass_work, 12), _ATTEMPT if trial.steps else 0

        residuals, starts = vector(series.n), matrix(len(traits.nonlinear), 1)
        for k in range(len(starts)):
            starts[k, 0] = values[traits.nonlinear[k]]
        if trial.draws:
            guide = candidates[j, GUIDE]
            _fill_residuals(
                traits.basis, sample.x, sample.y, sample.roots, series.y_mean, guide, residuals
            )
            starts = draw(
                by_units if trial.by_units else by_rules,
                traits.nonlinear,
                sample,
                ordered[features * first : features * last],
                series.radians,
                residuals,
                values,
                min(trial.draws, most_passes),
                seed ^ (trial.number * _FAR_APART),
            )
            trial.draws, work = 0, work + _ATTEMPT

        steps = min(trial.steps, most_passes // 2)
        rss, found[OUTCOME], passes, found[CANCELS] = descend(
            traits, sample, starts, steps, series.minima[0, RSS], values, errors, residuals
        )
        # With several features the rows have no order, so no pattern can be ruled out.
        is_random = features == 1 and is_noise(variance_ratio(residuals, 0.0), float(series.n))
        weakest = least_significance(traits.amplitudes, values, errors)
        explains = is_random and weakest * series.n > BY_CHANCE * rss
        explains &= rss <= UNEXPLAINED * series.tss
        found[IS_NOISE], found[IS_ADEQUATE] = is_random, explains or rss <= series.rounding
        # On nearly even rows a slower wave fits nearly as well as an alias, and chance decides
        # which is lower. So the alias must win by more than chance allows.
        if traits.has_waves and _is_alias(traits.angles, values, series.gaps):
            rss *= 1.0 + BY_CHANCE / series.n
        found[RSS], found[ROUNDING] = rss, series.rounding
        if found[OUTCOME] == Outcome.MINIMUM.value:
            _keep_minimum(found, series.minima)

        work += passes * series.pass_work
        series.work, spent, trial.steps = series.work + work, spent + work, trial.steps - steps
        trial.is_due = _goes_on(trial, series, found)
    return j


def evaluate(tape: Indices, values: Array, x: Array, count: int = 0) -> Array:
    """A row for each of the tape's outputs, or for the first `count`."""
    return evaluate_each(tape, values[None], x, np.array([0, len(x)]), count)


def evaluate_each(tape: Indices, values: Array, x: Array, edges: Indices, count: int = 0) -> Array:
    """The same for many series, each at its own row of `values`."""
    outputs = np.empty((count or tape[op.OUTPUTS], len(x)))
    _fill_each(tape, np.ascontiguousarray(values), x, edges, outputs)
    return outputs


@kernel(INTS, MATRIX, MATRIX, INTS, MATRIX_OUT, allocates=False)
def _fill_each(tape: Indices, values: Array, x: Array, edges: Indices, outputs: Array) -> None:
    for i in range(len(values)):
        fill(tape, values[i], x, edges[i], edges[i + 1], outputs)
