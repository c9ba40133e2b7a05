"""The search for starts, on weighted least-squares problems.

Small series are searched together. A series is searched by itself if it has so many rows that a
subsample pays, or so many components that they are best fitted one at a time.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fitwell.arrays import Array, Indices
from fitwell.data import Chunk, Data, sample
from fitwell.errors import DegenerateData
from fitwell.models.curves.problem import FormulaProblem
from fitwell.models.curves.search.canonical import WHOLE_TURN, canonical, wrap_angles
from fitwell.models.curves.search.multistart import (
    DECISIVE,
    brief_search,
    full_search,
    shift_cycles,
    shift_steps,
)
from fitwell.models.curves.search.projection import (
    BY_CHANCE,
    RSS,
    Candidates,
    Coordinate,
    significance,
    ties,
)
from fitwell.models.curves.search.separable import (
    FAR,
    FEW_STEPS,
    MANY_STEPS,
    MINIMA,
    SeparableFormula,
    SeparableProblem,
    evaluate,
    evaluate_each,
    separated,
)
from fitwell.models.curves.search.structure import masks
from fitwell.models.iterative import FEW_ROWS
from fitwell.optimize.problem import Loss, Noise, Objective

# A smaller share of the RSS than this is not worth another fit.
_WORTHWHILE = 5e-4

# Where a brief search is this much work, a full one would not end in any useful time.
_AFFORDABLE = 3e8

# Each subsample after the first is this many times as large.
_GROWTH = 8

# A fit that explains this many variances has found more than noise, and so would a larger sample's.
_REAL = 200.0

# With fewer components than this, descents of the whole curve are cheap enough.
_MANY_COMPONENTS = 8
# Backfitting has this many attempts to end convincingly, or twice in one place.
_BACKFITS = 4
# An attempt has this many cycles. In each, a component is tried anew from the best of some draws.
_CYCLES, _TRIES, _DRAWS, _STEPS = 12, 2, 24, 16


class Minima:
    """The lowest minima of the RSS that a search finds for each series of a chunk.

    `starts` has a row for each series, with NaN where a parameter has no start. With `budgets`,
    each series has already been `fitted`: its search then ends after its budget unless it has far
    outdone that fit, and finds only what is better. The caller silences NumPy's warnings.
    """

    def __init__(
        self,
        given: FormulaProblem,
        chunk: Chunk,
        starts: Array,
        fitted: Array | None = None,
        budgets: Array | None = None,
    ) -> None:
        self._given, self._starts, self._seed = given, starts, given.core.options.seed
        self.errors: dict[int, DegenerateData] = {}
        """The series whose best fit lies beyond the range of float64."""
        parts, lower, upper = separated(given.formula, given.free), given.lower, given.upper
        # A bound on a phase would cut the valley that it shares with its frequency.
        for k, period in parts.periods.items():
            if upper[k] - lower[k] >= WHOLE_TURN * period:
                lower, upper = _without_bounds(lower, upper, [k])
        self._problem = problem = SeparableProblem(parts, chunk.columns(), lower, upper)
        if fitted is None or budgets is None:
            self._best = self._checked(problem, _lowest(problem, starts, self._seed))
        else:
            self._best = self._better_than(fitted, budgets, chunk.edges)
        if self.errors:
            self._best.rss[list(self.errors)] = math.inf

    def deviations(self, which: Indices) -> Array:
        """About the standard deviation of the y of these series."""
        deviations: Array = np.sqrt(self._problem.field("tss") / self._problem.field("n"))[which]
        return deviations

    def starts(self, is_settled: Any) -> Iterator[tuple[Indices, Array]]:
        """The series that have a best start and those starts, then the second best, and so on.

        The caller may mark a series as settled meanwhile, and then it gets no more. After the best
        come the minima that chance might have made the lowest, or any if the best is no proper
        minimum, such as a spike on one row.
        """
        problem, best = self._problem, self._best
        exists = best.rss < math.inf
        if len(which := exists.nonzero()[0]):
            yield which, self._canonical(best, which)
        if np.count_nonzero(is_settled) == len(which):
            return
        minima = problem.field("minima")
        margin = np.where(best.is_minimum, 1.0 + BY_CHANCE / problem.field("n"), math.inf)
        is_near = exists & (minima.T[RSS] < margin * best.rss) & ~ties(minima.T, best.table.T)
        for rank in range(MINIMA) if np.count_nonzero(is_near) else ():
            if len(which := (is_near[rank] & ~is_settled).nonzero()[0]):
                yield which, self._canonical(Candidates(minima[:, rank]), which)

    def _canonical(self, found: Candidates, which: Indices) -> Array:
        problem, starts = self._problem, self._starts
        if len(which) < len(starts):
            problem, found, starts = problem.take(which), found[which], starts[which]
        values = canonical(problem, found, starts)
        wrap_angles(values, problem.formula.periods, starts, self._given.lower, self._given.upper)
        return values

    def _better_than(self, fitted: Array, budgets: Array, edges: Indices) -> Candidates:
        """What brief searches find, and full ones after those that find much."""
        problem, seed = self._problem, self._seed
        known = problem.descend(fitted, FEW_STEPS)
        best = _briefly(problem, known, budgets, seed)
        is_outdone = best.beats(known, DECISIVE) & (problem.field("work") < _AFFORDABLE)
        if len(which := is_outdone.nonzero()[0]):
            some = problem.take(which)
            lowest = _lowest(some, self._starts[which], seed).or_better(best[which])
            best[which] = self._checked(some, lowest)
        x, y, roots = problem.x, problem.y, problem.roots
        residuals = roots * (y - evaluate_each(problem.formula.basis, fitted, x, edges, 1)[0])
        worthwhile = (1.0 - _WORTHWHILE) * np.add.reduceat(residuals * residuals, edges[:-1])
        best.rss[~is_outdone & ~(best.rss < worthwhile)] = math.inf
        return best

    def _checked(self, problem: SeparableProblem, best: Candidates) -> Candidates:
        """The results of full searches, after a look beyond the bounds and the range of float64."""
        formula, (lower, upper) = problem.formula, problem.bounds
        if self._given.has_nonzero_bounds:
            free = formula.linear + formula.nonlinear
            sides, values = np.array([lower, upper])[:, None, free], best.values[:, free]
            rests = (np.abs(values / sides - 1.0) < 1e-9).any(axis=(0, 2))
            # Bounds that cut the way to a minimum may yet hold it, so look without them too.
            if len(which := (rests & ~best.is_convincing).nonzero()[0]):
                some = problem.take(which)
                unbounded = some.within(*_without_bounds(lower, upper, free))
                found = _lowest(unbounded, self._starts[some.which], self._seed)
                best[which] = best[which].or_better(some.descend(found.values, MANY_STEPS))
        if problem.is_any_far and formula.can_overflow:
            for j in problem.field("is_far").nonzero()[0].tolist():
                if error := _overflow(problem.only(j), best[j], self._seed):
                    self.errors[problem.which.item(j)] = error
        return best


def _without_bounds(lower: Array, upper: Array, parameters: list[int]) -> tuple[Array, Array]:
    lower, upper = lower.copy(), upper.copy()
    lower[parameters], upper[parameters] = -math.inf, math.inf
    return lower, upper


def _lowest(problem: SeparableProblem, starts: Array, seed: int) -> Candidates:
    """The lowest candidates that full searches find."""
    if not problem.formula.nonlinear:
        return problem.descend(starts, 1)
    return _by_size(
        problem,
        lambda some, which: full_search(some, starts[which], seed),
        lambda one, j: _lowest_alone(one, starts[j], seed),
    )


def _briefly(problem: SeparableProblem, known: Candidates, budgets: Array, seed: int) -> Candidates:
    """Candidates lower than the known minima, where the budgets suffice to find any."""
    if not problem.formula.nonlinear:
        return Candidates(known.table.copy())
    return known.or_better(
        _by_size(
            problem,
            lambda some, which: brief_search(some, known[which], budgets[which], seed),
            lambda one, j: _briefly_alone(one, known[j], budgets[j], seed),
        )
    )


def _by_size(
    problem: SeparableProblem,
    together: Callable[[SeparableProblem, Any], Candidates],
    alone: Callable[[SeparableProblem, int], Candidates],
) -> Candidates:
    """Search the small series together, and each of the others alone."""
    formula = problem.formula
    most_rows = 2 * formula.sample_size if len(formula.amplitudes) < _MANY_COMPONENTS else 0
    if problem.most_rows <= most_rows:
        best = together(problem, slice(None))
    else:
        is_large = problem.field("n") > most_rows
        large = is_large.nonzero()[0]
        best = Candidates.unfitted(np.empty((len(is_large), formula.size)))
        if len(large) < len(is_large):
            best[~is_large] = together(problem.take(~is_large), ~is_large)
        for j in large.tolist():
            best[j] = alone(problem.only(j), j)
    for j in range(len(problem.which) if formula.lone_frequencies else 0):
        best[j] = shift_cycles(problem.only(j), best[j])
    return best


# Many rows are searched on a subsample, and on larger ones for as long as the result is in doubt.


def _lowest_alone(whole: SeparableProblem, start: Array, seed: int) -> Candidates:
    size, n, best = whole.formula.sample_size, whole.series["n"], Candidates.unfitted(start)
    if n <= 2 * size:
        return _search_components(whole, start, seed)
    while True:
        few = whole if n <= 2 * size else _subsample(whole, size, best, seed + size)
        found = _on_all_rows(whole, _search_components(few, best.values, seed + size))
        is_real = (whole.series["tss"] - best.rss) * n > _REAL * best.rss
        is_confirmed = is_real and (found.ties(best) or not found.beats(best))
        best = best.or_better(found)
        if few is whole or is_confirmed or best.is_convincing:
            return best
        size *= _GROWTH


def _briefly_alone(
    whole: SeparableProblem, known: Candidates, budget: float, seed: int
) -> Candidates:
    if len(whole.formula.amplitudes) >= _MANY_COMPONENTS:
        return _backfit(whole, known, seed, budget)
    few = _subsample(whole, whole.formula.sample_size, known, seed)
    local = few.descend(known.values, FEW_STEPS)
    found = brief_search(few, local[None], np.array([budget]), seed)[0]
    return _on_all_rows(whole, found) if found.beats(local) else known


def _on_all_rows(whole: SeparableProblem, found: Candidates) -> Candidates:
    if found.rss == math.inf:
        return found
    return shift_cycles(whole, shift_steps(whole, whole.descend(found.values, MANY_STEPS)))


def _subsample(whole: SeparableProblem, size: int, fit: Candidates, seed: int) -> SeparableProblem:
    """About `size` rows, weighted to stand for all. Half go where the residuals of a fit are.

    So a narrow peak keeps its rows. And as each is random within its stretch of x, the sample has
    no period at which a wave could hide.
    """
    (x, y, roots, _, _), squares = whole.sample, whole.residuals(fit) ** 2
    chances = 1.0 + squares * (len(y) / (squares.sum() or 1.0))
    ends = chances.cumsum()
    counts = np.bincount(ends[:-1].searchsorted(_stratified(size, seed) * ends[-1]))
    rows = counts.nonzero()[0]
    few = whole.on(x[rows], y[rows], roots[rows] * np.sqrt(counts[rows] / chances[rows]))
    few.whole = whole
    if whole.formula.wave_features:
        few.series["gaps"] = whole.series["gaps"]
    return few


@lru_cache(maxsize=16)
def _stratified(size: int, seed: int) -> Array:
    """A random point in each of so many stretches of 0 to 1."""
    points = (np.arange(size) + np.random.default_rng(abs(seed)).random(size)) / size
    points[0], points[-1] = 0.0, 1.0  # a formula is most likely undefined at the ends
    return points


# A sum of many components, such as dozens of peaks, is backfitted: each is fitted to what the
# others leave. A step of one component costs a small share of a step of all of them.


def _search_components(problem: SeparableProblem, start: Array, seed: int) -> Candidates:
    """A full search, which begins by backfitting if the components are many."""
    if len(problem.formula.amplitudes) >= _MANY_COMPONENTS:
        best, linear = Candidates.unfitted(start), problem.formula.linear
        for attempt in range(_BACKFITS):
            problem.favour_waves(Candidates.unfitted(start))
            values = problem.descend(start, 0, 1, seed, attempt).values
            values[linear] = np.clip(0.0, *problem.bounds)[linear]  # no component is there yet
            found = _backfit(problem, Candidates.unfitted(values), seed + attempt, math.inf)
            if (found.is_convincing or found.ties(best)) and not found.cancels:
                return found
            best = best.or_better(found)
        start = best.values
    return full_search(problem, np.array([start]), seed)[0]


def _backfit(whole: SeparableProblem, best: Candidates, seed: int, budget: float) -> Candidates:
    """Refit the components, the least significant first, and then all together, while it helps."""
    formula, limit = whole.formula, whole.series["work"] + budget
    amplitudes = masks(formula.amplitudes, formula.size)
    for cycle in range(_CYCLES):
        values = best.values
        strengths = [significance(mask, values, best.errors) for mask in amplitudes]
        for c in np.argsort(strengths, kind="stable").tolist():
            if whole.series["work"] < limit:
                values = _refit(whole, formula.one_by_one[c], values, hash((seed, cycle, c)))
        found = whole.descend(values, _STEPS)
        if found.ties(best) or not found.beats(best):
            break
        best = found
        if whole.series["work"] >= limit:
            break
    return best


def _refit(whole: SeparableProblem, part: SeparableFormula, values: Array, seed: int) -> Array:
    """The better of a component as it is and the component drawn anew where the residuals are."""
    x, y, roots, _, _ = whole.sample
    curve, own = (evaluate(f.basis, values, x, 1)[0] for f in (whole.formula, part))
    problem = whole.on(x, y - (curve - own), roots, part)
    best = problem.descend(values, _STEPS)
    for turn in range(_TRIES):
        blank = best.values.copy()
        blank[part.nonlinear] = math.nan
        problem.favour_waves(best)
        best = best.or_better(problem.descend(blank, _STEPS, _DRAWS, seed, turn, best))
    whole.series["work"] += whole.series["pass_work"] + problem.series["work"]
    return best.values if best.rss < math.inf else values


# Some optima lie beyond float64, such as the amplitude of a*exp(b*x) on epoch time.

# A fit is suspect once a parameter has this many digits before or after the point.
_EXTREME = 1e100
# The logarithm of the largest parameter that the search can reach, or a little less.
_LARGEST_LOG = 660.0

# A way to rewrite a feature: its text; the feature when rewritten but for a share, from 0 to 1;
# and a share small enough to change the curve only a little.
_Rewrite = tuple[str, Callable[[float], Array], float]


def _overflow(problem: SeparableProblem, best: Candidates, seed: int) -> DegenerateData | None:
    """The refusal of a fit that a shifted or scaled feature improves, though the model is the same.

    A parameter's drift as the feature is moved back a little says where it would end.
    """
    parts, (x, y, roots, lower, upper) = problem.formula, problem.sample
    scaling = parts.linear + [k for k, c in parts.coordinates.items() if c == Coordinate.LOGARITHM]
    if best.is_convincing and all(1.0 / _EXTREME < abs(best.values[k]) < _EXTREME for k in scaling):
        return None
    start = np.where(lower < upper, math.nan, lower)
    names = enumerate(parts.formula.feature_names)
    rewrites = ((name, way) for feature, name in names for way in _rewrites(x, feature, name))
    for name, (text, rewritten, share) in rewrites:
        near = _lowest(problem.on(rewritten(0.0), y, roots), start[None], seed)[0]
        if near.ties(best) or not near.beats(best):
            continue
        once = problem.on(rewritten(share), y, roots).descend(near.values, MANY_STEPS)
        twice = problem.on(rewritten(2.0 * share), y, roots).descend(once.values, MANY_STEPS)
        first, second, third = np.log(np.abs([c.values[scaling] for c in (near, once, twice)]))
        beyond = np.abs(first + (second - first) / share) > _LARGEST_LOG
        if once.ties(near) and beyond.any():
            # The logarithm of a parameter near 0 moves fast too, but not steadily.
            unsteadiness = np.nan_to_num(np.abs((third - second) / (second - first) - 1.0), nan=1.0)
            culprit = scaling[np.where(beyond, unsteadiness, np.inf).argmin()]
            return DegenerateData(
                f"The best fit needs a value of `{parts.formula.parameters[culprit]}` beyond the "
                f"range of float64, because `{name}` lies so far from 0. "
                f"Write `({text})` for `{name}` in the formula.",
                "/formula",
            )
    return None


def _rewrites(x: Array, feature: int, name: str) -> Iterator[_Rewrite]:
    """A shift and a scaling of a feature, if it lies far from 0."""
    least, span = float(x[:, feature].min()), float(np.ptp(x[:, feature]))
    if 0.0 < FAR * span < abs(least):
        origin = round(least, -math.floor(math.log10(span)))
        chosen, size = np.arange(x.shape[1]) == feature, abs(origin)
        shift = f"{name} {'-' if origin > 0.0 else '+'} {size:.15g}"
        yield shift, lambda share: x - chosen * (origin * (1.0 - share)), 0.1 * span / size
        yield f"{name}/{size:.15g}", lambda share: x / size ** (chosen * (1.0 - share)), 1e-4


# The search knows only weighted least squares, which must stand in for any other objective.

# A row is set aside when it is this many median deviations from the median of its neighbours.
_OUTLYING = 6.0

# Neighbours on each side: enough to outvote three outliers in a row.
_NEIGHBOURS = 3

# A cluster of outliers shields some of its members, until the others are gone.
_FILTERINGS = 4

# Weights taken from y stop growing where it falls below this share of its typical size.
_FAINT = 1e-3

# Weights are uneven if the greatest is this many times the median.
_UNEVEN = 1e3

# A row's variance goes as the curve to this power.
VARIANCE_POWERS: dict[int, float] = {
    Noise.CONSTANT: 0.0,
    Noise.PROPORTIONAL: 1.0,
    Noise.RELATIVE: 2.0,
    Noise.POISSON: 1.0,
}


def surrogate_chunks(
    objective: Objective, chunk: Chunk, which: Indices, parameters: int
) -> list[tuple[Indices, Chunk]]:
    """The first `surrogates` of the series `which`, then the second of those with one, and so on.

    Each chunk comes with the indices of its series.
    """
    chunk = in_memory(chunk.take(which), FEW_ROWS)
    if objective.noise == Noise.CONSTANT and objective.loss == Loss.SQUARED:
        return [(which, chunk)]
    each = [
        surrogates(objective, sample(chunk.series(i), FEW_ROWS), parameters)
        for i in range(len(chunk))
    ]
    chunks = []
    for turn in range(max(map(len, each))):
        members = [i for i, views in enumerate(each) if turn < len(views)]
        chunks.append((which[members], joined([each[i][turn] for i in members])))
    return chunks


def in_memory(chunk: Chunk, size: int) -> Chunk:
    """The chunk with `size` random rows in the place of any series of more than `FEW_ROWS`."""
    if chunk.rows.n <= FEW_ROWS or chunk.sizes.max() <= FEW_ROWS:
        return chunk
    series = map(chunk.series, range(len(chunk)))
    return joined([sample(rows, size if rows.n > FEW_ROWS else FEW_ROWS) for rows in series])


def joined(series: list[Data]) -> Chunk:
    if len(series) == 1:
        return Chunk.of(series[0])
    x, y = np.concatenate([one.x for one in series]), np.concatenate([one.y for one in series])
    weights = np.concatenate([np.ones(o.n) if o.weights is None else o.weights for o in series])
    data = Data(x, y, weights, "sample_weight", series[0].feature_names)
    return Chunk(data, np.cumsum([0, *(one.n for one in series)]))


def surrogates(objective: Objective, data: Data, parameters: int) -> list[Data]:
    """Rows and weights whose least-squares minima lie near the objective's, the likeliest first."""
    views = [data]
    if power := VARIANCE_POWERS[objective.noise]:
        is_counted = objective.noise == Noise.POISSON
        sizes = _local_counts(data) if is_counted else _sizes(data.y)
        factors = (_median(sizes) / sizes) ** power
        views = [_reweighted(data, factors)]
        # Weights from noisy rows draw a fit to those that happen to be low, so try milder ones too.
        if not data.y.all() or factors.max() > _UNEVEN:
            views.append(
                _reweighted(data, np.minimum(factors, 1.0 if is_counted else _UNEVEN**0.5))
            )
    if objective.loss != Loss.SQUARED:
        views[:1] = _without_outliers(views[0], parameters)
    return views


def _median(values: Array) -> float:
    """NumPy's own takes ten times as long on a short series."""
    ordered = np.sort(values)
    return float(0.5 * ordered[len(values) // 2] + 0.5 * ordered[(len(values) - 1) // 2])


def _reweighted(data: Data, factors: Array) -> Data:
    weights = factors if data.weights is None else factors * data.weights
    usable = np.isfinite(weights).all() and weights.all()
    return replace(data, weights=weights, weighted_by="sample_weight") if usable else data


def _sizes(y: Array) -> Array:
    sizes: Array = np.abs(y)
    return sizes if (y > 0.0).all() else np.maximum(sizes, _FAINT * _median(sizes))


def _local_counts(data: Data) -> Array:
    """Estimates of the expected counts that are never 0, from each row and its neighbours."""
    order, counts = np.argsort(data.x[:, 0], kind="stable"), data.y.copy()
    if data.x.shape[1] == 1:
        counts[order] = np.convolve(data.y[order], [0.25, 0.5, 0.25])[1:-1]
    return counts + min(1.0, float(data.y.sum()) / data.n)


def _without_outliers(data: Data, parameters: int) -> list[Data]:
    """The rows filtered thoroughly, once, and not at all: a filter also blunts narrow peaks."""
    found = [data]
    while len(found) <= _FILTERINGS and parameters < len(kept := _inliers(found[0])) < found[0].n:
        found.insert(0, found[0].take(kept))
    del found[1:-2]
    return found


def _inliers(data: Data) -> Indices:
    """The rows that lie near their neighbours in x. With several features, near all the rest."""
    order = np.argsort(data.x[:, 0], kind="stable")
    y = data.y[order]
    if data.x.shape[1] == 1:
        windows = sliding_window_view(np.pad(y, _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1)
        deviations = np.abs(y - np.sort(windows)[:, _NEIGHBOURS])
        typical = _median(np.abs(np.diff(y, prepend=y[0])))
    else:
        deviations = np.abs(y - _median(y))
        typical = _median(deviations)
    kept: Indices = np.sort(order[deviations <= _OUTLYING * typical])
    return kept
