"""A global fit's series, checked and laid out for the optimiser, and a descent of them all.

Only the descent is a global fit's own. Afterwards each series is fitted with the shared parameters
held, by the stage that a batch goes through.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property, lru_cache, partial
from operator import itemgetter
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Chunk
from fitwell.errors import FitwellError, InvalidRequest
from fitwell.inference.document import ALWAYS_COVARIANCE
from fitwell.inference.statistics import POOR_FIT, deviance_test, extra_sum_of_squares
from fitwell.limits import Limits
from fitwell.models.curves.edges import (
    Constraint,
    Domain,
    along_edges,
    margins_of,
    parameters_of,
)
from fitwell.models.curves.fit import FormulaPlan, plan_curves
from fitwell.models.curves.local import LocalFits, minimize
from fitwell.models.curves.problem import CurvePlan, FormulaProblem, listed, problem_for
from fitwell.models.curves.results import CurveFits, estimated
from fitwell.optimize.groups import (
    GroupedProblem,
    GroupedRun,
    Groups,
    JointCovariance,
    Layout,
    accept,
    fit_each,
)
from fitwell.optimize.problem import Loss, Objective, Options, Problem
from fitwell.optimize.solution import Solution, Solutions, new_solutions
from fitwell.optimize.solve import resumed
from fitwell.optimize.stalls import has_stalled, settle, singular_minimum
from fitwell.optimize.state import Status, Stop, Summary, Trial
from fitwell.results.fits import pick
from fitwell.runtime.budget import reserve
from fitwell.runtime.threads import parallel_map, spans
from fitwell.specs.base import own_spec
from fitwell.specs.curves import NonlinearSpec

T = TypeVar("T")

# A stage takes series until they have this many rows. A covariance counts as a row for each 16 of
# its entries, so that few are in memory together.
_PART_ROWS, _ENTRIES_PER_ROW = 2**14, 16

# The shared parameters take at most this many steps, unless the request sets its own limit.
_ITERATIONS = 500

# A fit in progress has about so many copies of each series' values and responses, so many square
# matrices of the parameters, and so many other bytes for each series.
_COPIES, _SQUARES, _BYTES_PER_SERIES = 10, 150, 2_000

# This many series may follow the edges of the formula's domain together.
_ON_EDGES = 24

# A direction whose singular value is under this share of the largest is only rounding.
_NO_VARIANCE = 1e-8

# An own parameter is undetermined if it follows an undetermined shared one by this relative amount.
_FOLLOWS = 1e-6

# These options of a request are for the shared parameters, and not for a series alone.
_WITHOUT_LIMITS = {"max_iterations": None, "tolerance": None}

_EVERY, _UNIDENTIFIABLE = slice(None), Status.UNIDENTIFIABLE.value
_NO_SERIES = np.empty(0, np.int64)


class Part(NamedTuple):
    """Series that fix the same values, and so can go through a stage together."""

    plan: CurvePlan
    positions: Indices
    chunk: Chunk


class Sharing:
    """A formula's free parameters, split into the shared ones and each series' own."""

    def __init__(self, problem: FormulaProblem, names: tuple[str, ...]) -> None:
        if not names:
            raise InvalidRequest(
                "`shared` must name a parameter. To fit each series alone, use a batch.", "/shared"
            )
        for position, name in enumerate(names):
            if name not in problem.names:
                raise InvalidRequest(
                    f"`shared` names `{name[:100]}`, but the formula's parameters are "
                    f"{listed(problem.names)}.",
                    f"/shared/{position}",
                )
            if name not in problem.free_names:
                raise InvalidRequest(
                    f"`{name}` is fixed, so it is the same in all series already. Leave it out of "
                    "`shared`.",
                    f"/shared/{position}",
                )
        self.shared = shared = tuple(j for j in problem.free if problem.names[j] in names)
        self.local = local = tuple(j for j in problem.free if j not in shared)
        self.is_shared = np.isin(range(len(problem.names)), shared)
        _, objective, options, *_ = core = problem.core_for(shared)
        if not options.limit_is_given:
            core = core._replace(options=options._replace(max_iterations=_ITERATIONS))
        own = problem.core_for(local)._replace(options=Options(seed=options.seed))
        self.grouped = GroupedProblem(core, own, problem.core_for(local + shared))
        self.alone = problem.holding(local, np.zeros(len(problem.names)), objective, options)
        """The problem in which only the shared parameters are free."""
        used = [{*parameters_of(margin)} & {*problem.free} for margin in margins_of(problem)]
        self.has_tied_edges = any(len(own) > 1 and not own.isdisjoint(local) for own in used)
        """Whether an own parameter may have to follow another along an edge of the domain."""
        is_convex = objective.loss in (Loss.SQUARED, Loss.HUBER) and problem.ratio is None
        self.has_one_own_minimum = is_convex and {*local} <= {*problem.formula.linear}
        """Whether a series' own parameters need no search, wherever the shared ones are."""


_sharing = lru_cache(maxsize=32)(Sharing)


class SeriesFits(CurveFits):
    """A series reports less than a single fit, since the measures of fit are those of the whole."""

    def summary(self, series: int | None) -> dict[str, Any]:
        numbers = pick(self.statistics, series)
        members = estimated(self.problem.names, self.derived, pick(self.estimates, series))
        return {"kind": "nonlinear", **members, "n": numbers["n"], "mse": numbers["mse"]}

    def details(self, series: int) -> dict[str, Any]:
        return {"model": self.model(series, self.solutions.of(series))}


class GlobalProblem:
    """`fixed` has the values that some series fix. `locate` points an error at one series."""

    def __init__(
        self,
        spec: NonlinearSpec,
        chunk: Chunk,
        fixed: Mapping[int, Mapping[str, float]],
        shared: Sequence[str],
        limits: Limits,
        locate: Callable[[FitwellError, int], FitwellError],
    ) -> None:
        _refuse_options(spec)
        self.spec, self.limits, self.locate, count = spec, limits, locate, len(chunk)
        derived = {name: text for name, text in spec.derived.items() if "[" not in text}
        own = spec.model_copy(update=_WITHOUT_LIMITS | {"derived": derived})
        self.plan = plan = plan_curves(own, chunk.rows, limits)
        """That of one series alone."""
        single, everyone = problem_for(spec, chunk.rows, limits), np.arange(count)
        self.sharing = sharing = _sharing(single, tuple(shared))
        self.shared, self.local, self.grouped = sharing.shared, sharing.local, sharing.grouped
        is_small = len(single.free) <= ALWAYS_COVARIANCE
        self.keeps_covariance = is_small or "covariance" in spec.include
        self._reserve(count)
        self.sent, self.chunk = chunk, self._checked(plan.prepared, everyone, chunk)
        """The second has the weights that `x` gives."""
        self.plans = self._own_plans(fixed)
        """Those of the series that fix values of their own."""
        self.parts = self.parts_of(everyone)
        self.starts = np.empty((count, len(single.names)))
        """A row for each series, with NaN for a parameter that has no start."""
        held = np.zeros(self.starts.shape, np.int64)
        for its, positions, some in self.parts:
            self.starts[positions] = self._checked(cast(FormulaPlan, its).starts, positions, some)
            held[positions] = its.problem.lower == its.problem.upper
        self.groups = Groups(*single.model_columns(self.chunk), held)

    def _reserve(self, count: int) -> None:
        """Memory grows with the series times the parameters. Only a covariance has their square."""
        plan, free = self.plan, len(self.plan.problem.free)
        size = len(plan.problem.names) + len(plan.estimands.derived)
        numbers = count * (4 * size + self.keeps_covariance * free**2)
        self.limits.require("max_response_numbers", numbers, "numbers to return", "/series")
        working = count * _COPIES * (size + free * len(self.local)) + _SQUARES * (size + 1) ** 2
        reserve(8 * (numbers + working) + _BYTES_PER_SERIES * count)

    def _checked(self, check: Callable[[Chunk], T], positions: Indices, chunk: Chunk) -> T:
        """What `check` gives for these series. Its refusal points at the first that causes it."""
        try:
            return check(chunk)
        except FitwellError:
            for index, position in enumerate(positions.tolist()):
                try:
                    check(chunk.cut(index, index + 1))
                except FitwellError as error:
                    raise self.locate(error, position) from None
            raise

    def _own_plans(self, fixed: Mapping[int, Mapping[str, float]]) -> dict[int, FormulaPlan]:
        plans, known = {}, {}
        for position, values in fixed.items():
            if (key := tuple(values.items())) not in known:
                spec = own_spec(self.plan.spec, {"fixed": dict(values)})
                try:
                    known[key] = plan_curves(spec, self.chunk.rows, self.limits)
                except FitwellError as error:
                    raise self.locate(error, position) from None
            plans[position] = known[key]
        return plans

    def parts_of(self, positions: Indices) -> list[Part]:
        """The series at these ascending positions. Their sizes alone decide the cuts."""
        chunk, entries, alike = self.chunk, len(self.plan.problem.free) ** 2, [positions]
        if self.plans:
            kinds = np.array([id(self.plans.get(position)) for position in positions.tolist()])
            order = kinds.argsort(kind="stable")
            alike = np.split(positions[order], np.diff(kinds[order]).nonzero()[0] + 1)
            alike.sort(key=itemgetter(0))
        most = _PART_ROWS // (chunk.rows.n // len(chunk) + entries // _ENTRIES_PER_ROW) + 1
        pieces = [own[span] for own in alike for span in spans(len(own), most)]
        return [Part(self.plans.get(at.item(0), self.plan), at, chunk.take(at)) for at in pieces]

    def under(self, objective: Objective, options: Options | None = None) -> Self:
        """The same under another objective. `options` that allow no step bind the series too."""
        other = copy(self)
        shared, local, whole = (core._replace(objective=objective) for core in self.grouped)
        if options and not options.max_iterations:
            local = local._replace(options=options)
        shared = shared._replace(options=options or shared.options)
        other.grouped = GroupedProblem(shared, local, whole)
        return other

    def run_from(self, starts: Array) -> GroupedRun:
        return GroupedRun(self.grouped.local, self.grouped.whole, self.groups, starts)

    def with_shared(self, values: Array, shared: Array, series: Indices | slice = _EVERY) -> Array:
        """Values for these series with the shared ones replaced, and what each fixes restored."""
        values = np.where(self.sharing.is_shared, shared, values)
        if self.plans:
            np.copyto(values, self.starts[series], where=self.groups.held[series] > 0)
        return values

    def median_of(self, values: Array, series: Indices | slice = _EVERY) -> Array:
        """For each parameter, the middle one of the values of the series that do not fix it."""
        median: Array = np.sort(values, axis=0)[(len(values) - 1) // 2]
        for j in self.shared if self.plans else ():
            if len(fitted := np.sort(values[self.groups.held[series, j] == 0, j])):
                median[j] = fitted[(len(fitted) - 1) // 2]
        return median

    def domain(
        self, core: Problem, kept: Indices, layout: Layout, summarize: Callable[[Trial], Summary]
    ) -> Domain:
        """The constraints on the problem of the shared parameters and the `kept` series' own."""
        constraints, places, held = [], np.arange(len(self.sharing.is_shared)), self.groups.held
        for margin in margins_of(self.plan.problem):
            if {*(used := parameters_of(margin))}.isdisjoint(self.local):
                sharers = np.flatnonzero(held[:, used] @ self.sharing.is_shared[used] == 0)
                constraints += [Constraint(margin, self.chunk.take(sharers).rows, places)]
            else:
                rows = map(self.chunk.series, kept.tolist())
                constraints += map(partial(Constraint, margin), rows, layout.places)
        return Domain(core, summarize, constraints)

    def fit_own(self, values: Array, loss_scale: float) -> list[tuple[Part, SeriesFits]]:
        """The local fits of all the series from these values, with the shared ones held."""
        local = self.grouped.local
        if (objective := local.objective).loss != Loss.SQUARED:
            objective = Objective(objective.loss, loss_scale, objective.noise)

        def fit(part: Part) -> tuple[Part, SeriesFits]:
            (plan, positions, chunk), starts = part, values[part.positions]
            problem = plan.problem.holding(self.shared, starts[0], objective, local.options)
            plan = CurvePlan(problem, plan.spec, plan.limits)
            fits = SeriesFits(plan, chunk, self.plan.estimands.derived)
            minimize(plan, chunk, starts, fits)
            # A series that gets nowhere, such as an inactive compound, must not fail the others.
            stops = fits.solutions.numbers["stop"]
            is_stuck = (stops == Stop.MAX_ITERATIONS.value) | (stops == Stop.STALLED.value)
            for k in is_stuck.nonzero()[0].tolist() if local.options.max_iterations else ():
                finish = LocalFits(problem, chunk.series(k)).finish
                fits.keep(k, singular_minimum(problem.core, finish, starts[k], fits.solution(k)))
            return Part(plan, positions, chunk), fits

        return parallel_map(fit, self.parts)


def _refuse_options(spec: NonlinearSpec) -> None:
    if spec.method != "levenberg-marquardt":
        raise InvalidRequest("A global fit has only the `method` `levenberg-marquardt`.", "/method")
    if "trace" in spec.include:
        raise InvalidRequest("A global fit has no `trace`. Leave it out of `include`.", "/include")


class GlobalSolution:
    """Where a descent of all the series ends. `starts` has a row of values for each series."""

    def __init__(self, problem: GlobalProblem, starts: Array) -> None:
        self.problem, core, start = problem, problem.grouped.shared, problem.median_of(starts)
        self.run = problem.run_from(problem.with_shared(starts, start))
        self.smoothed: GlobalSolution | None = None
        """Under a tiny `loss_scale`: the same at a wider one, which gives its covariance."""
        self._end_at(shared := self.run.solve(core, start))
        self.on_edges = self._series_on_edges() if problem.sharing.has_tied_edges else _NO_SERIES
        """The series whose own parameters rest on an edge of the domain, tied to other ones."""
        if shared.stop == Stop.STALLED and not shared.rank:  # the series' own make up for them
            self.shared = shared._replace(stop=Stop.PRECISION_LIMIT.value, singular=True)
        elif (is_stalled := has_stalled(core, shared)) or len(self.on_edges):
            if on_edges := self._along_edges(self.on_edges[:_ON_EDGES]):
                self._end_at(on_edges)
            elif is_stalled:
                linear = {*problem.plan.problem.formula.linear} & {*problem.shared}
                self._end_at(settle(core, self.run.finish, start, shared, linear))

    def _end_at(self, shared: Solution) -> None:
        self.shared = shared
        """The solution of the shared parameters. Its sums are those of all the rows."""
        self.values = self.problem.with_shared(self.run.values, shared.values)
        for stale in "parts", "own":
            vars(self).pop(stale, None)

    def _series_on_edges(self) -> Indices:
        local, own, is_fitted = self.problem.grouped.local, self.own, self.problem.groups.held == 0
        is_within = is_fitted & (local.lower < own.values) & (own.values < local.upper)
        is_on_edge = is_within[:, local.free] & (own.statuses == Status.AT_BOUND.value)
        return np.flatnonzero(is_on_edge.any(axis=1) & (self.shared.stop != Stop.NOT_FINITE))

    def _along_edges(self, kept: Indices) -> Solution | None:
        """As for one series, with the own parameters of the `kept` ones in the problem."""
        problem, stalled, held = self.problem, self.shared, self.problem.groups.held
        run = problem.run_from(values := self.own.values if len(kept) else self.values)
        core, layout = problem.grouped.keeping(held[kept])
        last = np.concatenate((stalled.values, values[kept].ravel()))

        def summarize(trial: Trial) -> Summary:
            if (trial.anchor == last).all():  # the loop has moved to the last trial
                accept(run.flat)
            last[:] = trial.values
            return run.summarize(len(core.free), 0.0, trial, (kept, *layout))

        domain = problem.domain(core, kept, layout, summarize)
        if (joint := along_edges(domain, stalled._replace(values=last.copy()))) is None:
            return None
        shared, run.values[kept] = _marginal(joint, stalled), joint.values[layout.places]
        # One more pass finds how all the series respond to the shared parameters there.
        self.run = run = problem.run_from(problem.with_shared(run.values, shared.values))
        run.summarize(len(problem.shared), 0.0, resumed(problem.grouped.shared, shared).trial)
        accept(run.flat)
        return shared

    @cached_property
    def parts(self) -> list[tuple[Part, SeriesFits]]:
        """The fits of the series' own parameters, with the shared ones held."""
        return self.problem.fit_own(self.values, self.shared.loss_scale)

    @cached_property
    def own(self) -> Solutions:
        """The solutions of `parts`. A series that fixes an own parameter has it at a bound."""
        problem, (count, size) = self.problem, self.values.shape
        if len(self.parts) == 1 and self.parts[0][1].problem.free == problem.local:
            return self.parts[0][1].solutions
        own = new_solutions(count, len(problem.local), size, problem.groups.x.shape[1])
        own.statuses[:], own.directions[:] = Status.AT_BOUND, 0.0
        for (_, at, _), fits in self.parts:
            columns = np.searchsorted(problem.local, fits.problem.free)
            own.numbers[at], own.values[at], own.errors[at] = fits.solutions[:3]
            own.statuses[np.ix_(at, columns)] = fits.solutions.statuses
            own.directions[np.ix_(at, np.arange(len(columns)), columns)] = fits.solutions.directions
        return own

    @cached_property
    def pooled(self) -> Solution:
        """`shared`, with the rank of the whole fit and the sums that the series end with."""
        numbers, is_squared = self.own.numbers, self.problem.spec.loss == "squared"
        summed = ("rank", "cost", "rss", "scatter") if is_squared else ("rank", "cost", "rss")
        totals: Any = {name: sum(numbers[name].tolist()) for name in summed}
        totals["rank"] += self.shared.rank
        return self.shared._replace(**totals)

    def covariance(self) -> JointCovariance:
        problem, shared, source = self.problem, self.shared, self.smoothed or self
        own, responses = source.own, source.run.estimates.responses[0]
        for j in (shared.statuses == _UNIDENTIFIABLE).nonzero()[0]:
            with np.errstate(all="ignore"):
                change = np.abs(responses[:, j] * shared.values[problem.shared[j]])
            sizes = (np.abs(own.values) + np.nan_to_num(own.errors))[:, problem.local]
            moves, responses = change > _FOLLOWS * sizes, responses.copy()
            responses[:, j] *= moves
            own = own._replace(statuses=np.where(moves, _UNIDENTIFIABLE, own.statuses))
        alone = new_solutions(1, len(problem.shared), len(shared.values), shared.x_range.shape[1])
        alone.put(0, self.pooled._replace(rank=shared.rank))
        return JointCovariance(alone, responses, own)

    @cached_property
    def sharing_test(self) -> tuple[float, float]:
        """F and its p-value against each series alone, under the weights that it has here."""
        problem, pooled, values = self.problem, self.pooled, self.own.values
        if problem.spec.loss != "squared":
            return math.nan, math.nan
        core, groups = problem.plan.problem.core, problem.groups
        if min((sizes := problem.chunk.sizes).tolist()) <= len(core.free):
            # A curve that can pass through every row of a series needs no fit to say so.
            still = core._replace(options=Options(max_iterations=0))
            rest = (fit_each(still, groups, values, values)[2] < sizes).nonzero()[0]
            groups, values = groups.take(rest), values[rest]
        _, costs, ranks = fit_each(core, groups, values, values)
        test = deviance_test if problem.spec.noise == "poisson" else extra_sum_of_squares
        dof = len(groups.y) - sum(ranks.tolist())
        return test(pooled.cost, pooled.rows - pooled.rank, sum(costs.tolist()), dof)

    @property
    def is_doubtful(self) -> bool:
        """Sharing that the series reject may have been fitted in a wrong minimum."""
        shared = self.shared
        is_open = not shared.converged or shared.nullity > 0 or shared.singular
        return is_open or not self.sharing_test[1] > POOR_FIT


@np.errstate(all="ignore")
def _marginal(joint: Solution, shared: Solution) -> Solution:
    """A solution that keeps some series' own parameters, in the place of the `shared` one."""
    size = len(shared.statuses)

    def basis(directions: Array) -> Array:
        scales = np.hypot.reduce(directions, axis=0, initial=1e-300)
        _, singular, right = np.linalg.svd(np.nan_to_num(directions / scales), full_matrices=False)
        rows: Array = singular[:, None] * right * scales
        return rows[: np.count_nonzero(singular > _NO_VARIANCE)]

    statuses, directions = joint.statuses[:size], np.zeros((size, size))
    null_space = basis(joint.null_space[:, :size] * (statuses == _UNIDENTIFIABLE))
    factor = basis(joint.covariance_factor[:, :size])[: size - len(null_space)]
    directions[: len(factor) + len(null_space)] = np.vstack((factor, null_space))
    return joint._replace(
        rank=len(factor),
        nullity=len(null_space),
        values=joint.values[: len(shared.values)],
        errors=joint.errors[: len(shared.values)],
        statuses=statuses,
        directions=directions,
    )
