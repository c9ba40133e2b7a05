"""A global fit's series, checked and laid out for the optimiser, and a descent of them all.

Only the descent is a global fit's own. Afterwards each series is fitted with the shared parameters
held, by the stage that a batch goes through.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple, Self, TypeVar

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
    distances_to_edge,
    margins_of,
    parameters_of,
)
from fitwell.models.curves.fit import FormulaPlan, plan_curves
from fitwell.models.curves.local import LocalFits, minimize
from fitwell.models.curves.problem import CurvePlan, FormulaProblem, listed, problem_for
from fitwell.models.curves.results import CurveFits
from fitwell.optimize.groups.elimination import Groups, Layout
from fitwell.optimize.groups.run import GroupedProblem, GroupedRun, JointCovariance, fit_each
from fitwell.optimize.problem import Loss, Objective, Options, Problem
from fitwell.optimize.solution import Solution, Solutions, new_solutions
from fitwell.optimize.solve import begun, resumed
from fitwell.optimize.stalls import has_stalled, settle, singular_minimum
from fitwell.optimize.state import Status, Stop, Summary, Trial
from fitwell.runtime.memory import reserve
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
_COPIES, _SQUARES, _BYTES_PER_SERIES = 20, 150, 2_000

# This many series, the nearest to an edge of the formula's domain, may follow it together.
_ON_EDGES = 24

# A direction whose singular value is under this share of the largest is only rounding.
_NO_VARIANCE = 1e-8

# An own parameter is undetermined if it follows an undetermined shared one by this relative amount.
_FOLLOWS = 1e-6

_EVERY, _UNIDENTIFIABLE = slice(None), Status.UNIDENTIFIABLE.value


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
        _, objective, options, *_ = core = problem.core_for(shared)
        if not options.limit_is_given:
            core = core._replace(options=options._replace(max_iterations=_ITERATIONS))
        own = problem.core_for(local)._replace(options=Options(seed=options.seed))
        self.grouped = GroupedProblem(core, own, problem.core_for(local + shared))
        self.alone = problem.holding(local, np.zeros(len(problem.names)), objective, options)
        """The problem in which only the shared parameters are free."""


_sharing = lru_cache(maxsize=32)(Sharing)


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
        self.spec, self.limits, self.locate = spec, limits, locate
        derived = {name: text for name, text in spec.derived.items() if "[" not in text}
        own = spec.model_copy(
            update={"max_iterations": None, "tolerance": None, "derived": derived}
        )
        self.plan = plan = plan_curves(own, chunk.rows, limits)
        """That of one series alone."""
        single, everyone = problem_for(spec, chunk.rows, limits), np.arange(len(chunk))
        self.sharing = sharing = _sharing(single, tuple(shared))
        self.shared, self.local, self.grouped = sharing.shared, sharing.local, sharing.grouped
        self.keeps_covariance = (
            len(single.free) <= ALWAYS_COVARIANCE or "covariance" in spec.include
        )
        """Whether each series' model has its covariance."""
        self._reserve(len(chunk))
        self.first_rows = (chunk.sent or chunk).edges
        """Where each series begins, among all the rows that were sent."""
        self.chunk = self._checked(plan.prepared, everyone, chunk)
        self.plans = self._own_plans(fixed)
        """Those of the series that fix values of their own."""
        self.parts = self.parts_of(everyone)
        self.starts = np.empty((len(chunk), len(single.names)))
        """A row for each series, with NaN for a parameter that has no start."""
        held = np.zeros(self.starts.shape, np.int64)
        for own_plan, positions, some in self.parts:
            assert isinstance(own_plan, FormulaPlan)
            self.starts[positions] = self._checked(own_plan.starts, positions, some)
            held[positions] = own_plan.problem.lower == own_plan.problem.upper
        self.groups = Groups(*single.model_columns(self.chunk), held)
        is_convex = spec.loss in ("squared", "huber")
        self.has_one_own_minimum = is_convex and {*self.local} <= {*single.formula.linear}
        """Whether a series' own parameters need no search, wherever the shared ones are."""

    def _reserve(self, count: int) -> None:
        """Memory grows with the series times the parameters. Only a covariance has their square."""
        plan, (shared, local) = self.plan, (len(self.shared), len(self.local))
        size = len(plan.problem.names) + len(plan.estimands.derived)
        numbers = count * (4 * size + self.keeps_covariance * (shared + local) ** 2)
        self.limits.require("max_response_numbers", numbers, "numbers to return", "/series")
        working = count * _COPIES * (size + (shared + local + 1) * local)
        reserve(8 * (numbers + working + _SQUARES * (size + 1) ** 2) + _BYTES_PER_SERIES * count)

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
        alike = {id(self.plan): positions}
        if self.plans:
            lists = defaultdict(list)
            for position in positions.tolist():
                lists[id(self.plans.get(position, self.plan))].append(position)
            alike = {key: np.array(own) for key, own in lists.items()}
        chunk, entries = self.chunk, len(self.plan.problem.free) ** 2
        most = _PART_ROWS // (chunk.rows.n // len(chunk) + entries // _ENTRIES_PER_ROW) + 1
        return [
            Part(self.plans.get(own.item(0), self.plan), own[span], chunk.take(own[span]))
            for own in alike.values()
            for span in spans(len(own), most)
        ]

    def under(self, objective: Objective, options: Options | None = None) -> Self:
        """The same under another objective. `options` that allow no step bind the series too."""
        other = copy(self)
        shared, local, whole = (core._replace(objective=objective) for core in self.grouped)
        if options and not options.max_iterations:
            local = local._replace(options=options)
        other.grouped = GroupedProblem(
            shared._replace(options=options or shared.options), local, whole
        )
        return other

    def run_from(self, starts: Array) -> GroupedRun:
        return GroupedRun(self.grouped.local, self.grouped.whole, self.groups, starts)

    def with_shared(self, values: Array, shared: Array, series: Indices | slice = _EVERY) -> Array:
        """Values for these series with the shared ones replaced, and what each fixes restored."""
        values, free = values.copy(), self.grouped.shared.free
        values[:, free] = shared[..., free]
        np.copyto(values, self.starts[series], where=self.groups.held[series] > 0)
        return values

    def median_of(self, values: Array, series: Indices | slice = _EVERY) -> Array:
        """For each parameter, the middle one of the values of the series that do not fix it."""
        held = self.groups.held[series]
        ordered = np.sort(np.where(held, np.inf, values), axis=0)
        middle = ordered[(len(values) - held.sum(axis=0) - 1) // 2, np.arange(values.shape[1])]
        medians: Array = np.where(middle < np.inf, middle, values[0])
        return medians

    def domain(
        self, core: Problem, kept: Indices, layout: Layout, summarize: Callable[[Trial], Summary]
    ) -> Domain:
        """The constraints on the problem of the shared parameters and the `kept` series' own."""
        constraints, places = [], np.arange(self.starts.shape[1])
        for margin in margins_of(self.plan.problem):
            if {*(used := parameters_of(margin))}.isdisjoint(self.local):
                constraints += [
                    Constraint(margin, chunk.rows, places)
                    for _, positions, chunk in self.parts
                    if positions.item(0) not in self.plans
                    or not self.groups.held[positions[0], used].any()
                ]
            else:
                rows = map(self.chunk.series, kept.tolist())
                constraints += map(partial(Constraint, margin), rows, layout.places)
        return Domain(core, summarize, constraints)

    def fit_own(self, values: Array, loss_scale: float) -> list[tuple[Part, CurveFits]]:
        """The local fits of all the series from these values, with the shared ones held."""
        local = self.grouped.local
        if (objective := local.objective).loss != Loss.SQUARED:
            objective = Objective(objective.loss, loss_scale, objective.noise)

        def fit(part: Part) -> tuple[Part, CurveFits]:
            (plan, positions, chunk), starts = part, values[part.positions]
            problem = plan.problem.holding(self.shared, starts[0], objective, local.options)
            fits = CurveFits(plan := CurvePlan(problem, plan.spec, plan.limits), chunk, ())
            minimize(plan, chunk, starts, fits)
            # A series that gets nowhere, such as an inactive compound, must not fail the others.
            stops = fits.solutions.numbers["stop"]
            has_stalled = (stops == Stop.MAX_ITERATIONS) | (stops == Stop.STALLED)
            for k in has_stalled.nonzero()[0].tolist() if local.options.max_iterations else ():
                proceed = LocalFits(problem, chunk.series(k)).finish
                fits.keep(k, singular_minimum(problem.core, proceed, starts[k], fits.solution(k)))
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
        self.smoothed = self
        """The solution whose covariance stands for this one's, as under a tiny `loss_scale`."""
        shared = self.run.finish(core, begun(core, start, problem.groups.x.shape[1]))
        if shared.stop == Stop.STALLED and not shared.rank:  # the series' own make up for them
            shared = shared._replace(stop=Stop.PRECISION_LIMIT.value, singular=True)
        elif has_stalled(core, shared):
            linear = {*problem.plan.problem.formula.linear} & {*problem.shared}
            shared = self._along_edges(shared) or settle(
                core, self.run.finish, start, shared, linear
            )
        self.shared = shared
        """The solution of the shared parameters. Its sums are those of all the rows."""
        self.values = problem.with_shared(self.run.point.values, shared.values)

    def _along_edges(self, stalled: Solution) -> Solution | None:
        """As for one series. Where an edge ties own parameters to shared ones, those are kept."""
        problem, run = self.problem, self.run
        values, free = (
            problem.with_shared(run.point.values, stalled.values),
            problem.grouped.whole.free,
        )
        distances = np.full(len(values), math.inf)
        for margin in margins_of(problem.plan.problem):
            used = {*parameters_of(margin)}
            for g in (
                range(len(values)) if used & {*problem.shared} and used & {*problem.local} else ()
            ):
                x = problem.groups.x[slice(*problem.groups.edges[g : g + 2])]
                distances[g] = distances_to_edge(margin, tuple(free.tolist()), values[g], x).min(
                    initial=distances[g]
                )
        kept = np.argsort(distances, kind="stable")[: min(np.isfinite(distances).sum(), _ON_EDGES)]
        core, layout = problem.grouped.keeping(problem.groups.held[kept])
        last = np.concatenate((stalled.values, values[kept].ravel()))
        run.trial.values[:] = run.point.values

        def summarize(trial: Trial) -> Summary:
            if (trial.anchor == last).all():  # the loop has moved to the last trial
                run.accept()
            last[:] = trial.values
            return run.summarize(trial, len(core.free), 0.0, kept, layout)

        domain = problem.domain(core, kept, layout, summarize)
        if (joint := along_edges(domain, stalled._replace(values=last.copy()))) is None:
            return None
        shared, values = _marginal(joint, stalled), run.point.values.copy()
        values[kept] = joint.values[layout.places]
        self.run = problem.run_from(problem.with_shared(values, shared.values))
        trial = resumed(problem.grouped.shared, shared).trial
        self.run.summarize(trial, len(problem.shared), 0.0)  # for the series' responses
        self.run.accept()
        return shared

    @cached_property
    def parts(self) -> list[tuple[Part, CurveFits]]:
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
        numbers, shared = self.own.numbers, self.shared
        sums = (
            ("cost", "rss", "scatter") if self.problem.spec.loss == "squared" else ("cost", "rss")
        )
        totals: Any = {name: float(numbers[name].sum()) for name in sums}
        return shared._replace(rank=shared.rank + int(numbers["rank"].sum()), **totals)

    @np.errstate(all="ignore")
    def covariance(self) -> JointCovariance:
        problem, shared, own = self.problem, self.shared, self.smoothed.own
        responses = self.smoothed.run.point.responses
        for j in (shared.statuses == _UNIDENTIFIABLE).nonzero()[0]:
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
        core, groups, exact = problem.plan.problem.core, problem.groups, 0
        if (sizes := problem.chunk.sizes).min() <= len(core.free):
            # A curve that can pass through every row of a series needs no fit to say so.
            still = core._replace(options=Options(max_iterations=0))
            rest = (fit_each(still, groups, values, values).ranks < sizes).nonzero()[0]
            groups, values, exact = groups.take(rest), values[rest], pooled.rows - sizes[rest].sum()
        apart = fit_each(core, groups, values, values)
        test = deviance_test if problem.spec.noise == "poisson" else extra_sum_of_squares
        dof = int(pooled.rows - exact - apart.ranks.sum())
        return test(pooled.cost, pooled.rows - pooled.rank, float(apart.costs.sum()), dof)

    @property
    def is_doubtful(self) -> bool:
        """Sharing that the series reject may have been fitted in a wrong minimum."""
        shared = self.shared
        is_open = not shared.converged or shared.nullity > 0 or shared.singular
        return (
            is_open or self.problem.spec.search == "always" or not self.sharing_test[1] > POOR_FIT
        )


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
