"""The shape that lies closest to the points of each series.

One kernel call starts all the series of a chunk, one descends from there and one describes the
shapes. In between, a series that is long, scattered, ambiguous or robust goes on by itself.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, cast

import numpy as np

from fitwell.arrays import Array, Indices, or_empty
from fitwell.data import Chunk, Data, Rows, sample
from fitwell.errors import DegenerateData, FitwellError, InvalidRequest, NotConverged
from fitwell.limits import Limits
from fitwell.models.iterative import FEW_ROWS, check_loss_scale, is_in_range, joined
from fitwell.models.shapes import geometry, results
from fitwell.models.shapes.geometry import (
    COMPILED_SHAPE,
    CURVATURE,
    REGISTERS,
    SCALE,
    SIZE,
    CompiledShape,
    Shape,
    never_degenerate,
)
from fitwell.models.shapes.results import ShapeFits
from fitwell.models.shapes.starts import (
    DECISIVE,
    algebraic_fits,
    are_distinct,
    fits_as_well,
    race,
    span,
    start_each,
    subset_fits,
    suits_frame,
    trial_rows,
    with_radius,
)
from fitwell.numerics.jit import BOOL, INT, INTS, MATRIX, VECTOR, jitable, kernel
from fitwell.optimize.problem import (
    FLAT_PROBLEM,
    Objective,
    Options,
    Problem,
    flattened,
    model_of,
    objective_for,
)
from fitwell.optimize.robust import estimates
from fitwell.optimize.robust.estimates import ProblemFitter
from fitwell.optimize.robust.outliers import Residuals, common_reading, residuals_of
from fitwell.optimize.solution import FLAT_SOLUTIONS, Solution, is_better
from fitwell.optimize.solve import (
    SHARED_PASSES,
    Unfinished,
    finish,
    most_shared_rows,
    resumed,
    solve,
    solve_series,
)
from fitwell.optimize.state import Stop
from fitwell.runtime.budget import checkpoint
from fitwell.specs.shapes import ShapeSpec

# A series of more than `FEW_ROWS` is first fitted on a sample of this many.
_SAMPLE_ROWS = 8_192

# A centre's coordinate may be a hundredth of the radius, and still deserves eleven digits.
_FULLY = Options(tolerance=1e-14)
# On many rows the last pass costs more than the digits past the tenth are worth.
_MANY_ROWS, _ON_MANY_ROWS = 2_000, Options(tolerance=1e-10)
# Starts are only compared, and so are not followed to the last digit or for long.
_ROUGHLY = Options(tolerance=1e-4, max_iterations=25, limit_is_given=True)

# Other minima appear where the points scatter by more than this share of their extent.
_SMALL_RESIDUALS = 0.015
# Where they do, this many algebraic fits to subsets compete.
_SUBSET_STARTS = 32
# The subsets that are drawn hold about this many clean ones when half of the points are outliers.
_CLEAN_SUBSETS = 16

# No more than this many minima are followed to the end.
_MOST_MINIMA = 8
# Under a robust loss the axis must stay within 30° of a nominal `direction`.
_LEAST_COSINE = 0.866

# A robust fit has found no shape if its inliers scatter by this share of the points' spread.
_WIDEST_SCATTER = 0.2

_FLATS = ("are all the same", "lie on one straight line", "lie in one plane")
_NO_DIRECTION, _UNCONVERGED = np.empty(0), Stop.MAX_ITERATIONS.value


class _Posed(NamedTuple):
    """A shape's least-squares problem, in the forms that Python and kernels take."""

    shape: Shape
    problem: Problem
    flat: Any
    rough: Any
    """As `flat`, with the options under which starts are compared."""
    compiled: tuple[int, ...]
    most_rows: int
    """Of a series that can share a kernel call with others."""


@lru_cache(maxsize=32)
def _pose(shape: Shape, holds_radius: bool) -> _Posed:
    if holds_radius:
        free = tuple(index for index in shape.free if index != CURVATURE)
        shape = replace(shape, free=free, is_degenerate=never_degenerate)
    rows, ends = geometry.output_rows(shape.free, shape.components), np.full(SIZE, math.inf)
    model = model_of(shape.distances, REGISTERS, 3 * len(shape.free), rows, shape.components)
    problem = Problem(model, Objective(), _FULLY, np.array(shape.free), -ends, ends)
    flats = flattened(problem), flattened(problem._replace(options=_ROUGHLY))
    most_rows = min(_MANY_ROWS, most_shared_rows(problem))
    return _Posed(shape, problem, *flats, (*shape.compiled,), most_rows)


def plan_shapes(shapes: Sequence[Shape], spec: ShapeSpec, rows: Rows, limits: Limits) -> "_Plan":
    """`shapes` has one for each number of coordinates that the kind takes."""
    for shape in shapes:
        if shape.coordinates == len(rows.feature_names):
            break
    else:
        widths = " or ".join(str(shape.coordinates) for shape in shapes)
        raise InvalidRequest(f"Each of `points` must have {widths} coordinates.", "/points")
    if "roundness" in spec.include and not (shape.roundness and isinstance(rows, Data)):
        raise InvalidRequest("`roundness` needs points of two coordinates, in memory.", "/include")
    if spec.loss_scale:
        objective_for(spec.loss, spec.loss_scale)  # for its refusals
    radius, direction = spec.__dict__.get("radius") or 0.0, _NO_DIRECTION
    if nominal := spec.__dict__.get("direction"):
        direction = np.divide(nominal, max(map(abs, nominal)))
        direction /= math.hypot(*direction)
    return _Plan(_pose(shape, radius > 0.0), spec, limits, radius, direction)


@dataclass(slots=True)
class _Plan:
    posed: _Posed
    spec: ShapeSpec
    limits: Limits
    radius: float
    """The one that is held, or 0."""
    direction: Array
    """The nominal axis, of length 1. It is empty if there is none."""

    def fit(self, chunk: Chunk) -> ShapeFits:
        posed, spec, samples = self.posed, self.spec, _sampled(chunk, self.posed.shape)
        fits = ShapeFits(posed.shape, posed.problem, spec, chunk)
        columns = points, _, weights, edges = samples.columns()
        starts = np.empty((fits.count, SIZE))
        roundings, is_ambiguous = start_each(
            posed.rough, posed.compiled, self.radius, self.direction, points, weights, edges, starts
        )
        most_rows = posed.most_rows if spec.loss == "squared" else 0
        given = posed.flat, posed.compiled, *columns, starts, roundings, is_ambiguous
        unsettled = _minimize_each(*given, most_rows, (*fits.solutions,)).tolist()
        for series in range(fits.count) if _has_more_members(spec) else unsettled:
            checkpoint()
            rows, few = chunk.series(series), samples.series(series)
            assert isinstance(few, Data)
            try:
                alone = _Series(self, rows, few)
                alone.fit(fits, series, starts[series], is_ambiguous.item(series))
            except FitwellError as error:
                fits.fail(series, error)
                fits.solutions.numbers["rows"][series] = 0
            except Unfinished as unfinished:
                unfinished.best = results.best_shape(posed.shape, unfinished.solution)
                raise
        results.describe(chunk if chunk.rows.n > FEW_ROWS else samples, fits)
        return fits


def _has_more_members(spec: ShapeSpec) -> bool:
    """Whether a response has members that are no column, such as `outliers` or `residuals`."""
    return spec.loss != "squared" or spec.include not in ([], ["covariance"])


def _sampled(chunk: Chunk, shape: Shape) -> Chunk:
    """The same series in memory, with a sample in the place of each that is very long."""
    if isinstance(chunk.rows, Data) and (chunk.rows.n <= FEW_ROWS or max(chunk.sizes) <= FEW_ROWS):
        return chunk
    parts = []
    for rows in map(chunk.series, range(len(chunk))):
        parts.append(few := sample(rows, FEW_ROWS if rows.n <= FEW_ROWS else _SAMPLE_ROWS))
        if few.n < rows.n and trial_rows(few.x, shape.span)[1] < shape.span:
            # A sample may miss the few points that stand out from a line or a plane.
            parts[-1] = joined([few, rows.reduce(_corners, lambda *two: _corners(joined(two)))])
    if len(parts) == 1:
        return Chunk.of(parts[0])
    return Chunk(joined(parts), np.cumsum([0, *(part.n for part in parts)]))


def _corners(data: Data) -> Data:
    corners = np.zeros(data.x.shape[1] + 1, np.int64)
    span(data.x, corners)
    return data.take(np.unique(corners))


@jitable
def _has_small_residuals(solution: Solution) -> bool:
    """Whether the points lie so close to a fit that there is no other to look for."""
    return solution.stop < _UNCONVERGED and solution.rss <= solution.weight * _SMALL_RESIDUALS**2


_ROWS = MATRIX, VECTOR, VECTOR, INTS


@kernel(FLAT_PROBLEM, COMPILED_SHAPE, *_ROWS, MATRIX, VECTOR, BOOL[::1], INT, FLAT_SOLUTIONS)
def _minimize_each(
    flat: Any,
    compiled: Any,
    points: Array,
    zeros: Array,
    weights: Array,
    edges: Indices,
    starts: Array,
    roundings: Array,
    is_ambiguous: Any,
    most_rows: int,
    out: Any,
) -> Indices:
    """Descend from each start. Returns the series that need more than that."""
    rows, shape = (points, zeros, weights, edges), CompiledShape(*compiled)
    solve_series(flat, *rows, starts, False, 0.0, SHARED_PASSES, most_rows, out)
    unsettled, count = np.empty(len(starts), np.int64), 0
    for k in range(len(starts)):
        solution, values = out[0][k], out[1][k]
        is_sound = _has_small_residuals(solution) and _is_in_range(solution, values[SCALE])
        is_sound = is_sound and not geometry.call_is_degenerate(
            shape.is_degenerate, values, roundings[k]
        )
        unsettled[count] = k
        count += is_ambiguous[k] or not is_sound
    return unsettled[:count]


@jitable
def _is_in_range(solution: Solution, scale: float) -> bool:
    return is_in_range(solution) and solution.rss / solution.weight / scale / scale < math.inf


@kernel(VECTOR, VECTOR, allocates=False, brief=True)
def _alignment(values: Array, direction: Array) -> float:
    """The cosine of the angle between a shape's axis and a nominal one."""
    return float(abs(geometry.inner(geometry.axes_of(values)[2], geometry.triple(direction, 0))))


class _Series:
    """A series that needs more than one short descent, or whose response has more members."""

    def __init__(self, plan: _Plan, rows: Rows, few: Data) -> None:
        """`few` are the rows, or a sample of them. It refuses points that determine no shape."""
        self.plan, self.few, self.shape = plan, few, plan.posed.shape
        self.rows = rows if isinstance(rows, Data) or rows.n > FEW_ROWS else few
        shape, problem = self.shape, plan.posed.problem
        self._positions, found, self.scale, self.rounding = trial_rows(few.x, shape.span)
        self.problem = problem._replace(options=_ON_MANY_ROWS) if rows.n > _MANY_ROWS else problem
        if math.isnan(self.scale):
            raise DegenerateData(
                "`points` are so far apart or so close that squared distances leave float64. "
                "Change their units, so that their extent lies between 1e-100 and 1e100.",
                "/points",
            )
        if found < shape.span:
            raise DegenerateData(
                f"`points` {_FLATS[found]}, so they determine no {shape.name}. Add points from "
                "other parts of it.",
                "/points",
            )
        if not suits_frame(plan.radius, self.scale):
            raise InvalidRequest(
                "`radius` differs from the extent of `points` by more than a factor of 1e50. "
                "Give both in the same units.",
                "/radius",
            )
        if rows.n * shape.components < len(shape.free):
            raise DegenerateData(
                f"{rows.n} `points` are too few to determine the {len(shape.free)} parameters of "
                f"this {shape.name}.",
                "/points",
            )

    @cached_property
    def trial(self) -> Data:
        """The rows on which starts are compared."""
        return self.few if len(self._positions) == self.few.n else self.few.take(self._positions)

    def fit(self, fits: ShapeFits, series: int, start: Array, is_ambiguous: bool) -> None:
        """Go on from the series' row in `fits`, and complete it."""
        outlying = math.inf
        if self.plan.spec.loss == "squared":
            reached = fits.solutions.of(series)
            solution, others = self._least_squares(start, reached, is_ambiguous)
            self._require_sound(solution)
        else:
            solution, outlying = self._robustly(start)
            self._require_sound(solution)
            others = self._check_inliers(solution, outlying, fits.warnings[series])
        fits.solutions.put(series, solution)
        fits.traces[series] = solution.trace
        if self.rows.n > FEW_ROWS or _has_more_members(self.plan.spec):
            results.describe_alone(self.rows, fits, series, self.plan.limits, outlying)
        if others:
            self._warn_not_unique(fits, series, others)

    def _least_squares(
        self, start: Array, solution: Solution, is_ambiguous: bool
    ) -> tuple[Solution, list[Array]]:
        """The best minimum, or the nearest to a nominal axis, and others that are about as good."""
        if solution.stop == Stop.RUNNING:
            solution = solve(self.problem, self.few, start)
        minima, is_sound = [(start, solution)], _has_small_residuals(solution)
        if is_ambiguous or not is_sound or self.is_degenerate(solution.values):
            minima += self._minima(self.few)
        start, solution = self._choose(minima)
        others = self._as_good(solution, [one for _, one in minima])
        if self.rows.n > FEW_ROWS or "trace" in self.plan.spec.include:
            solution = self._finish(self.problem, start, solution)
        return solution, others

    def _minima(self, data: Data) -> list[tuple[Array, Solution]]:
        """The best minimum from many starts, and others that may be as good, with their starts."""
        plan, trial = self.plan, self.trial if data is self.few else data
        columns = trial.x, trial.y, (weights := or_empty(trial.weights))
        given = plan.posed.rough, plan.posed.compiled, plan.radius, self.rounding, *columns
        ends, costs = race(*given, self.candidates(trial), _SUBSET_STARTS)
        size, starts = len(self.shape.free), [ends[0]]
        for end, cost in zip(ends[1:], costs[1:].tolist(), strict=True):
            dof = trial.n * self.shape.components - size
            if len(starts) == _MOST_MINIMA or not fits_as_well(cost, costs[0], size, dof, weights):
                break
            if all(self._differ(end, other) for other in starts):
                starts.append(end)
        return [(start, solve(self.problem, data, start)) for start in starts]

    def candidates(self, trial: Data) -> Array:
        """Algebraic fits to all of these points, and to small subsets of them."""
        shape = self.shape
        given = shape.compiled.start, shape.variants, trial.x
        size = min(shape.subset, trial.n)
        subsets = estimates.random_subsets(trial.n, size, _CLEAN_SUBSETS << shape.subset)
        whole = algebraic_fits(*given, or_empty(trial.weights), self.scale, _NO_DIRECTION)
        return np.vstack([whole, subset_fits(*given, subsets, self.scale)])

    def _choose(self, minima: list[tuple[Array, Solution]]) -> tuple[Array, Solution]:
        """The first is the one that the series' own start led to, and wins a tie."""
        chosen, direction = minima[0], self.plan.direction
        for start, solution in minima[1:]:
            two = solution, chosen[1]
            if len(direction) and self._are_rivals(*two):
                wins = _alignment(two[0].values, direction) > _alignment(two[1].values, direction)
            elif self._differ(two[0].values, two[1].values):
                wins = is_better(*map(self._handicapped, two))
            else:
                wins = is_better(*two)
            chosen = (start, solution) if wins else chosen
        return chosen

    def _handicapped(self, solution: Solution) -> Solution:
        if self.is_degenerate(solution.values):
            return solution._replace(spread=solution.spread * math.sqrt(DECISIVE))
        return solution

    def _as_good(self, solution: Solution, minima: list[Solution]) -> list[Array]:
        """The other shapes among which only the noise chooses, unless a nominal axis does."""
        found = [solution]
        for one in () if len(self.plan.direction) else minima:
            size, least = len(self.shape.free), min(other.cost for other in minima)
            dof, weights = one.rows * self.shape.components - size, or_empty(self.few.weights)
            is_new = one is not solution and all(self._are_rivals(one, other) for other in found)
            if is_new and fits_as_well(one.cost, least, size, dof, weights):
                found.append(one)
        return [one.values.copy() for one in found[1:]]  # one may be a view of the series' row

    def _are_rivals(self, *two: Solution) -> bool:
        """Whether both are true minima, and of different shapes."""
        are_sound = all(one.converged and not self.is_degenerate(one.values) for one in two)
        return are_sound and self._differ(two[0].values, two[1].values)

    def _differ(self, one: Array, other: Array) -> bool:
        return are_distinct(
            self.plan.posed.flat, one, other, self.shape.coordinates, self.plan.radius
        )

    def is_degenerate(self, values: Array) -> bool:
        return self.shape.is_degenerate(values, self.rounding)

    def _finish(self, problem: Problem, start: Array, on_few: Solution | None = None) -> Solution:
        """The solution on all the rows, with its steps if they are wanted."""
        trace = self.plan.limits if "trace" in self.plan.spec.include else None
        if self.rows.n <= FEW_ROWS:
            return solve(problem, self.few, start, trace)
        on_few = on_few or solve(problem, self.few, start)
        problem = problem._replace(objective=problem.objective._replace(sigma=on_few.sigma))
        return finish(problem, self.rows, resumed(problem, on_few), trace)

    def _robustly(self, start: Array) -> tuple[Solution, float]:
        """The solution, and the weighted distance past which a point is an outlier.

        Even Huber's loss gets a robust start, since a shape's cost is not convex under it.
        """
        spec = self.plan.spec
        objective = objective_for(spec.loss, spec.loss_scale and spec.loss_scale * self.scale)
        problem = self.problem._replace(objective=objective)

        def descend(objective: Objective, values: Array) -> Solution:
            return self._finish(problem._replace(objective=objective), values)

        fitter = _ShapeFitter(problem, self.rows, descend, series=self)
        start = estimates.s_estimate(fitter, [start])
        if estimates.needs_start(objective, self.shape.subset, self.rows.n):
            solution = estimates.mm_estimate(fitter, start)[0]
        else:
            solution = estimates.local_estimate(fitter, descend(objective, start))
        return solution, estimates.outlying_size(fitter, solution)

    def _check_inliers(self, solution: Solution, outlying: float, warnings: Any) -> list[Array]:
        """Warn if a robust fit follows no majority. Returns other shapes that fit its inliers."""
        shape, trial, spec = self.shape, self.trial, self.plan.spec
        sizes, roots, _ = residuals_of(self.problem, solution.values, trial)
        inliers = np.flatnonzero(sizes <= outlying)
        offsets = (trial.x[inliers] - trial.x[0]) * self.scale
        scatter, spread = np.mean((sizes / roots)[inliers] ** 2), offsets.var(axis=0).sum()
        warnings += check_loss_scale(objective_for(spec.loss, spec.loss_scale), solution)
        if not spec.loss_scale and scatter > _WIDEST_SCATTER**2 * spread:
            message = (
                f"No {shape.name} was found that most of the points lie close to. A robust fit "
                f"needs more than half of them on one {shape.name}: crop the others away."
            )
            warnings.append({"code": "poor_fit", "message": message})
        if shape.variants > 1 and len(shape.free) <= len(inliers) <= shape.subset + shape.variants:
            return self._as_good(solution, [one for _, one in self._minima(trial.take(inliers))])
        return []

    def _require_sound(self, solution: Solution) -> None:
        if self.is_degenerate(solution.values):
            raise DegenerateData(self.shape.degeneracy, "/points")
        if not _is_in_range(solution, self.scale):
            raise DegenerateData(
                "The weights of `points` are so large or so small that the sum of squares leaves "
                "float64. Change their units, so that they lie between 1e-100 and 1e100.",
                f"/{self.rows.weighted_by or 'points'}",
            )
        if not solution.converged:
            raise NotConverged(
                f"The fit does not settle on one {self.shape.name}. Check that `points` lie on "
                "one.",
                "/points",
                best=results.best_shape(self.shape, solution),
            )

    def _warn_not_unique(self, fits: ShapeFits, series: int, others: list[Array]) -> None:
        shape, centroid = self.shape, np.zeros(3)
        centroid[: shape.coordinates] = np.average(self.few.x, axis=0, weights=self.few.weights)
        fits.extras[series]["alternatives"] = [
            shape.by_member(results.dimensions_of(shape, values, centroid).tolist())
            for values in others
        ]
        remedy = ", or give its nominal `direction`" if shape.variants > 1 else ""
        message = (
            f"Another {shape.name} fits the points about as well, so only their noise chose this "
            f"one: see `alternatives`. Add points from other parts of it{remedy}."
        )
        fits.warnings[series].append({"code": "not_unique", "message": message})


@dataclass
class _ShapeFitter(ProblemFitter):
    """A shape as the MM-estimator sees it. Its subsets are fitted algebraically."""

    series: _Series = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.finalists = 4 * self.series.shape.variants

    def take(self, size: int) -> Data:
        return (
            self.series.trial if size <= estimates.trial_size(self.parameters) else self.series.few
        )

    @cached_property
    def readings(self) -> Array:
        """Any coordinate may be the one that was rounded, so the most tied stands for them all.

        If none is tied, the one with the finest steps does.
        """
        columns = np.ascontiguousarray(self.data.x.T)
        ties = [np.count_nonzero(one == common_reading(one)) for one in columns]
        gaps = np.diff(np.sort(columns))
        keys = ties if any(ties) else -gaps.min(axis=1, where=gaps > 0.0, initial=math.inf)
        return cast(Array, columns[np.argmax(keys)])

    def residuals(self, values: Array) -> Residuals:
        sizes, roots, _ = super().residuals(values)
        return Residuals(sizes, roots * self.series.scale, self.readings)

    def fit_subsets(self, starts: Array) -> Array:
        return with_radius(self.series.candidates(self.data), self.series.plan.radius)

    def is_admissible(self, values: Array) -> bool:
        direction = self.series.plan.direction
        is_aligned = not len(direction) or _alignment(values, direction) > _LEAST_COSINE
        return is_aligned and not self.series.is_degenerate(values)
