"""The intervals of a global fit: of the shared parameters, of each series' own, and across series.

A limit is that of the whole fit, with every series refitted. For each series' own parameters that
would take time in the square of their number. But among many series, one hardly moves the shared
parameters. So its own are then profiled with those held, in a confidence region that is widened by
as much as they widen the standard error.
"""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.errors import InvalidRequest, pointer_to
from fitwell.formula import Expression, expression
from fitwell.inference.profiles.extreme import new_profiler
from fitwell.inference.profiles.quantities import (
    ERROR,
    ESTIMATES,
    FLAT_QUANTITIES,
    LOWER,
    VALUE,
    Quantities,
    Threshold,
    estimate_linearly,
    quantities_of,
    set_thresholds,
)
from fitwell.inference.profiles.solve import (
    advance_profile,
    begin_profile,
    has_region,
    is_quick,
    passes_for,
    profile_each,
    write_limits,
)
from fitwell.models.curves.edges import domain_of
from fitwell.models.curves.intervals import Function, is_noise_known, is_quadratic, profile_within
from fitwell.models.curves.local import FEWEST_SAMPLED
from fitwell.models.curves.results import CurveFits
from fitwell.models.curves.shared.solution import GlobalProblem, GlobalSolution, Part, Sharing
from fitwell.numerics.jit import BOOL, FLOAT, INT, INT_MATRIX, MATRIX, kernel
from fitwell.optimize.groups.elimination import GROUPED, LAYOUT, Groups, Layout, summarize_groups
from fitwell.optimize.problem import FLAT_PROBLEM, Problem, flattened, unflattened
from fitwell.optimize.solution import FLAT_SOLUTIONS, Solutions
from fitwell.runtime.deadline import SLICE, checkpoint, if_time_allows
from fitwell.runtime.threads import parallel_map

# A quantity that names series. Each of its parameters is that of a series, or of None if shared.
Across: TypeAlias = tuple[Expression, list[tuple[int | None, int]]]

# A few series all get the limits of the whole fit. Among more, at most so many do: those whose
# limits might otherwise be off the most, and by more than this share.
_FEW_SERIES, _MOST_EXACT, _ACCURACY = 8, 24, 0.005

# However linear the shared parameters' profiles are, their effect on a series is taken to bend by
# this share.
_LEAST_BEND = 0.03

# The refits of the other series may leave this share of the threshold ungained.
_SLACK = 1e-3

_NO_SERIES = np.empty((1, 0), np.int64)


def quantities_across(problem: GlobalProblem, ids: Sequence[str | int]) -> dict[str, Across]:
    """The `derived` expressions that name series. It refuses one that makes no sense."""
    spec, single, limits = problem.spec, problem.plan.problem, problem.limits
    limits.require("max_parameters", len(spec.derived), "derived quantities", "/derived")
    if not (texts := {n: t for n, t in spec.derived.items() if n not in problem.plan.spec.derived}):
        return {}
    places: dict[str, tuple[int | None, int]] = {n: (None, j) for j, n in enumerate(single.names)}
    repeated = set()
    for g, series in enumerate(ids):
        if any(f"[{series}]" in text for text in texts.values()):
            own = {f"{name}[{series}]": (g, j) for j, name in enumerate(single.names)}
            repeated |= own.keys() & places.keys()
            places |= own
    found = {}
    for name, text in texts.items():
        pointer = pointer_to("derived", name)
        function = expression(text, places, limits, pointer, single.formula)
        used = [places[parameter] for parameter in function.parameters]
        size = len({g for g, _ in used} - {None}) * len(single.names)
        limits.require("max_parameters", size, "parameters in one quantity", pointer)
        for parameter, (owner, j) in zip(function.parameters, used, strict=True):
            if parameter in repeated:
                raise InvalidRequest(f"In `{parameter}`, several series have that `id`.", pointer)
            if owner is None and j in problem.local:
                raise InvalidRequest(
                    f"`{parameter}` is not shared, so say of which series, as in "
                    f"`{parameter}[{str(ids[0])[:100]}]`.",
                    pointer,
                )
        found[name] = function, used
    return found


class _Joint(NamedTuple):
    """The shared parameters and some series' own as one problem, and what to estimate in it."""

    problem: Problem
    layout: Layout
    quantities: Quantities
    rows: Indices
    """Which rows of a series' table of estimates those quantities are."""


def _joint(
    sharing: Sharing,
    held: Indices,
    parameters: Sequence[int],
    functions: Mapping[int, tuple[Expression, Sequence[tuple[int, int]]]],
) -> _Joint:
    """The `parameters` are the last kept series', or shared. A function's are (series, index)."""
    core, layout = sharing.grouped.keeping(held)
    # The last row is for the shared parameters, so that −1 is the series of a shared one.
    places = np.vstack((layout.places, np.arange(held.shape[1]))).tolist()
    derived = [(f, [places[k][j] for k, j in used]) for f, used in functions.values()]
    linear = {own[j] for own in places for j in sharing.alone.formula.linear}
    quantities = quantities_of(
        core, [places[len(held) - 1][j] for j in parameters], derived, linear
    )
    return _Joint(core, layout, quantities, np.array([*parameters, *functions], int))


@lru_cache(maxsize=32)
def _of_shared(sharing: Sharing, functions: tuple[Function, ...]) -> _Joint:
    """For the shared parameters, and what is derived from them alone."""
    size = len(sharing.alone.names)
    common = {
        q: (function, [(-1, j) for j in used])
        for q, (function, used) in enumerate(functions, size)
        if {*used}.isdisjoint(sharing.local)
    }
    return _joint(sharing, np.empty((0, size), np.int64), sharing.shared, common)


@lru_cache(maxsize=32)
def _of_series(
    sharing: Sharing,
    functions: tuple[Function, ...],
    held: tuple[int, ...],
    chosen: tuple[int, ...],
) -> _Joint:
    """For the `chosen` parameters of one series, and what is derived from them."""
    own = {
        q: (function, [(0, j) for j in used])
        for q, (function, used) in enumerate(functions, len(held))
        if not {*used}.isdisjoint(chosen) or not used
    }
    return _joint(sharing, np.array([held]), [j for j in chosen if not held[j]], own)


class GlobalIntervals:
    """A table has a row for each quantity, and the columns VALUE, ERROR, LOWER and UPPER."""

    def __init__(self, solution: GlobalSolution, across: Mapping[str, Across]) -> None:
        self.solution, self.covariance = solution, solution.covariance()
        problem, (count, size) = solution.problem, solution.values.shape
        spec, estimands = problem.spec, problem.plan.estimands
        self.functions, self.thresholds = estimands.functions, np.empty((1, 3))
        pooled = self.covariance.shared.numbers.copy()
        pooled["rank"] = solution.pooled.rank
        set_thresholds(
            pooled, spec.level, is_noise_known(spec, problem.chunk.rows), self.thresholds
        )
        self.threshold = Threshold(*self.thresholds[0].tolist())
        self.is_profiled = spec.intervals == "profile" and not (estimands.are_linear and not across)
        self.is_profiled &= has_region(solution.pooled, self.threshold.rise)
        self.is_profiled &= not solution.shared.nonpositive
        self.lowest: Array | None = None
        """Values for every series that a profile met, and that cost less than the solution."""

        self.whole = np.full((size + len(across), 4), math.nan)
        """The table of all the parameters, of which the shared count, and of `across`."""
        self.whole[:size, VALUE] = solution.shared.values
        self.whole_unfinished = np.zeros(size + len(across), bool)
        self.series = np.full((count, size + len(self.functions), 4), math.nan)
        """The table of each series' parameters and derived quantities."""
        self.unfinished = np.zeros(self.series.shape[:2], bool)

        # Limits that are sought together learn from each other. So, as in a single fit, those of a
        # lone series include the shared parameters'.
        shared, chosen = problem.grouped.shared.free, tuple(range(size))
        if count > 1:
            joint, chosen = _of_shared(problem.sharing, self.functions), problem.local
            _, self.series[:, joint.rows], self.unfinished[:, joint.rows] = self._estimate(
                joint, _NO_SERIES
            )
        self.is_exact = self._choose_exact(self.series[0, shared])
        """Whether each series gets the limits of the whole fit."""
        self.whole[shared], self.whole_unfinished[shared] = (
            self.series[0, shared],
            self.unfinished[0, shared],
        )
        self.covariances = [self._estimate_own(part, chosen) for part, _ in solution.parts]
        if count == 1:
            self.whole[shared], self.whole_unfinished[shared] = (
                self.series[0, shared],
                self.unfinished[0, shared],
            )
        for row, quantity in enumerate(across.values(), size):
            self._estimate_across(row, *quantity)
        if self.is_profiled and not self.is_exact.all():
            self._estimate_widened()

    def _estimate(
        self, joint: _Joint, kept: Indices, chosen: Any = None
    ) -> tuple[Solutions, Array, Any]:
        """For each row of `kept`: its solution, its table, and which limits are only guesses.

        The rows that are not `chosen` keep their linear limits.
        """
        problem, run = self.solution.problem, self.solution.run
        core = joint.problem._replace(objective=problem.grouped.shared.objective)
        solutions, functions = (
            self.covariance.keeping(kept, core, joint.layout),
            (*joint.quantities,),
        )
        table, thresholds = (
            np.empty((len(kept), len(joint.rows), 4)),
            self.thresholds.repeat(len(kept), 0),
        )
        estimate_linearly(functions, (*solutions,), thresholds, table)
        flags = np.zeros((len(kept), len(joint.rows) + 1), bool)
        flags[:, -1] = self.is_profiled and len(joint.rows) > 0 and (chosen is None or chosen)
        slack, views = (
            _SLACK * self.threshold.rise / len(problem.groups.y),
            (kept, (*joint.layout,)),
        )
        if len(run.pieces) == 1:
            fit = flattened(core), functions, (*solutions,), thresholds
            _profile_each(*fit, run.grouped, *views, run.work, slack, table, flags)
        for i in flags[:, -1].nonzero()[0].tolist():
            summarize = partial(
                run.summarize, size=len(core.free), slack=slack, kept=kept[i], layout=joint.layout
            )
            domain = problem.domain(core, kept[i], joint.layout, summarize)
            found = profile_within(
                domain, solutions.of(i), self.threshold, joint.quantities, run.work
            )
            table[i], flags[i, :-1] = found.estimates, found.unfinished
            if found.lowest is not None:
                self.lowest = problem.with_shared(self.solution.values, found.lowest)
                self.lowest[kept[i]] = found.lowest[joint.layout.places]
        return solutions, table, flags[:, :-1]

    def _estimate_across(
        self, row: int, function: Expression, used: list[tuple[int | None, int]]
    ) -> None:
        problem, kept = self.solution.problem, sorted({g for g, _ in used if g is not None})
        places = [(-1 if g is None else kept.index(g), j) for g, j in used]
        joint = _joint(problem.sharing, problem.groups.held[kept], (), {row: (function, places)})
        _, table, unfinished = self._estimate(joint, np.array([kept], np.int64))
        self.whole[row], self.whole_unfinished[row] = table[0, 0], unfinished[0, 0]

    def _estimate_own(self, part: Part, chosen: tuple[int, ...]) -> Solutions | None:
        """Fill in the tables of these series. Returns the solutions that their models keep."""
        checkpoint()
        problem, at = self.solution.problem, part.positions
        held = problem.groups.held[at[0]]
        if at.item(0) in problem.plans:  # what it fixes may differ from the others' too
            chosen = tuple(sorted({*chosen, *held.nonzero()[0].tolist()}))
        joint = _of_series(problem.sharing, self.functions, tuple(held.tolist()), chosen)
        solutions, table, unfinished = self._estimate(joint, at[:, None], self.is_exact[at])
        cells = at[:, None], joint.rows
        self.series[cells], self.unfinished[cells] = table, unfinished
        if len(fixed := held.nonzero()[0]):
            self.series[at[:, None], fixed], self.unfinished[at[:, None], fixed] = math.nan, False
            self.series[at[:, None], fixed, VALUE] = self.solution.values[at[:, None], fixed]
        if not problem.keeps_covariance:
            return None
        # A model has a column for each of the formula's free parameters, in their order.
        places = joint.layout.places[0, problem.plan.problem.core.free]
        selection = joint.problem.free[:, None] == places
        return solutions._replace(directions=solutions.directions @ selection)

    @np.errstate(all="ignore")
    def _choose_exact(self, shared: Array) -> Any:
        """A widened limit errs by the inherited share of its variance, times the profile's bend."""
        solution, own = self.solution, self.covariance.own
        if len(own.values) <= _FEW_SERIES or not self.is_profiled:
            return np.full(len(own.values), self.is_profiled)
        reaches = np.abs(shared[:, LOWER:] - shared[:, VALUE, None])
        bends = np.abs(reaches / (self.threshold.critical * shared[:, ERROR, None]) - 1.0)
        bend = max(np.nan_to_num(bends, nan=1.0, posinf=1.0).max(), _LEAST_BEND)
        followed = solution.shared.covariance_factor @ self.covariance.responses[:, :-1]
        inherited = (followed * followed).sum(axis=1)
        shares = inherited / (inherited + own.errors[:, solution.problem.local] ** 2)
        misses = bend * np.nan_to_num(shares, nan=1.0).max(axis=1, initial=0.0)
        misses[np.argsort(-misses, kind="stable")[_MOST_EXACT:]] = 0.0
        return misses > _ACCURACY

    def _estimate_widened(self) -> None:
        """Limits that the deadline leaves no time for stay linear, and are marked unfinished."""
        jobs, size = [], self.solution.values.shape[1]
        for part, fits in self.solution.parts:
            own, which = fits.problem, (~self.is_exact[part.positions]).nonzero()[0]
            of = partial(quantities_of, own.core, linear=own.formula.linear)
            wanted = {j: of([j]) for j in (() if is_quadratic(own) else own.free)}
            for q, function in enumerate(self.functions, size):
                if not {*function[1]}.isdisjoint(own.free):
                    wanted[q] = of([], [function])
            if wanted and len(which):
                self.unfinished[part.positions[which, None], list(wanted)] = True
                jobs.append(partial(self._profile_held, part, fits, which, wanted))
        if_time_allows(lambda: parallel_map(lambda job: job(), jobs))

    @np.errstate(all="ignore")
    def _profile_held(
        self, part: Part, fits: CurveFits, which: Indices, wanted: Mapping[int, Quantities]
    ) -> None:
        own, at, chunk = fits.problem, part.positions[which], part.chunk.take(which)
        solutions = Solutions._make(column[which] for column in fits.solutions)
        rows, table = own.model_columns(chunk), np.empty((len(at), 1, 4))
        for q, quantities in wanted.items():
            checkpoint()
            functions, thresholds = (*quantities,), self.thresholds.repeat(len(at), axis=0)
            estimate_linearly(functions, (*solutions,), thresholds, table)
            widening = self.series[at, q, ERROR] / table[:, 0, ERROR]
            thresholds *= np.nan_to_num(widening, nan=1.0, posinf=1.0)[:, None] ** (2, 1, 0)
            estimate_linearly(functions, (*solutions,), thresholds, table)
            flags = np.zeros((len(at), 2), bool)
            columns = *rows, FEWEST_SAMPLED - 1, (*solutions,)
            profile_each(own.flat, functions, *columns, thresholds, table, flags)
            for i in flags[:, 1].nonzero()[0].tolist():
                domain, threshold = (
                    domain_of(own, own.model_rows(chunk.series(i))),
                    Threshold(*thresholds[i].tolist()),
                )
                table[i], flags[i, :1], *_ = profile_within(
                    domain, solutions.of(i), threshold, quantities
                )
            self.series[at, q, LOWER:], self.unfinished[at, q] = table[:, 0, LOWER:], flags[:, 0]


@kernel(
    *(FLAT_PROBLEM, FLAT_QUANTITIES, FLAT_SOLUTIONS, MATRIX, GROUPED, INT_MATRIX, LAYOUT),
    *(INT, FLOAT, ESTIMATES, BOOL[:, ::1]),
)
def _profile_each(
    flat: Any,
    functions: Any,
    columns: Any,
    thresholds: Array,
    grouped: Any,
    kept: Indices,
    layout: Any,
    cost: int,
    slack: float,
    estimates: Array,
    flags: Any,
) -> None:
    """As `profile_each`, with passes over all the series, for the rows whose last flag is set."""
    problem, quantities, solutions = unflattened(flat), Quantities(*functions), Solutions(*columns)
    groups, passes = Groups(*grouped[2]), passes_for(quantities, cost)
    work = new_profiler(quantities, len(problem.lower), groups.x.shape[1])
    for i in range(len(kept)):
        if not (flags[i, -1] and is_quick(problem, solutions, i, cost, work)):
            continue
        running = begin_profile(problem, solutions, i, thresholds[i], passes, estimates[i], work)
        for _ in range(SLICE // cost):
            if not running:
                break
            summarize_groups(
                grouped, kept[i], layout, 0, len(groups.held), work.trial, slack, work.summary
            )
            running = advance_profile(work)
        write_limits(work, running, estimates[i], flags[i])
