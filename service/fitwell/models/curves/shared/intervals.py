"""The intervals of a global fit: of the shared parameters, of each series' own, and across series.

A limit is that of the whole fit, with every series refitted. For each series' own parameters that
would take time in the square of their number. But among many series, one hardly moves the shared
parameters. So its own are then profiled with those held, in a confidence region that is widened by
as much as they widen the standard error.
"""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Chunk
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
from fitwell.models.curves.diagnosis import profile_incomplete
from fitwell.models.curves.edges import domain_of
from fitwell.models.curves.intervals import is_noise_known, is_quadratic, linear_in, profile_within
from fitwell.models.curves.local import FEWEST_SAMPLED
from fitwell.models.curves.results import CurveFits
from fitwell.models.curves.shared.solution import (
    GlobalProblem,
    GlobalSolution,
    Part,
    SeriesFits,
    Sharing,
)
from fitwell.numerics.jit import BOOL, FLOAT, INT, INT_MATRIX, MATRIX, kernel
from fitwell.optimize.groups import GROUPED, Layout, summarize_groups
from fitwell.optimize.problem import FLAT_PROBLEM, Problem, flattened, unflattened
from fitwell.optimize.solution import FLAT_SOLUTIONS, Solutions
from fitwell.runtime.budget import SLICE, checkpoint, if_time_allows
from fitwell.runtime.threads import parallel_map
from fitwell.specs.results import FitWarning

# An expression, and for each of its parameters a series and an index. Series −1 is all of them.
Function: TypeAlias = tuple[Expression, tuple[tuple[int, int], ...]]

# A few series all get the limits of the whole fit. Among more, at most so many do: those whose
# limits might otherwise be off the most, and by more than this share.
_FEW_SERIES, _MOST_EXACT, _ACCURACY = 8, 24, 0.005

# However linear the shared parameters' profiles are, their effect on a series is taken to bend by
# this share.
_LEAST_BEND = 0.03

# The refits of the other series may leave this share of the threshold ungained.
_SLACK = 1e-3


GUESSED = 4
"""The column of a table of estimates that is 1 where a limit is only a guess."""


def incomplete(fits: CurveFits, table: Array) -> FitWarning:
    return profile_incomplete([*compress((*fits.problem.names, *fits.derived), table[:, GUESSED])])


def quantities_across(problem: GlobalProblem, ids: Sequence[str | int]) -> dict[str, Function]:
    """The `derived` expressions that name series. It refuses one that makes no sense."""
    spec, single, limits = problem.spec, problem.plan.problem, problem.limits
    limits.require("max_parameters", len(spec.derived), "derived quantities", "/derived")
    if not (texts := {n: t for n, t in spec.derived.items() if n not in problem.plan.spec.derived}):
        return {}
    places = {name: (-1, j) for j, name in enumerate(single.names)}
    repeated = set()
    for g, series in enumerate(ids):
        own = {f"{name}[{series}]": (g, j) for j, name in enumerate(single.names)}
        repeated |= own.keys() & places.keys()
        places |= own
    found = {}
    for name, text in texts.items():
        pointer = pointer_to("derived", name)
        function = expression(text, places, limits, pointer, single.formula)
        used = tuple(places[parameter] for parameter in function.parameters)
        size = len({g for g, _ in used} - {-1}) * len(single.names)
        limits.require("max_parameters", size, "parameters in one quantity", pointer)
        for parameter, (owner, j) in zip(function.parameters, used, strict=True):
            if parameter in repeated:
                raise InvalidRequest(f"In `{parameter}`, several series have that `id`.", pointer)
            if owner < 0 and j in problem.local:
                raise InvalidRequest(
                    f"`{parameter}` is not shared, so say of which series, as in "
                    f"`{parameter}[{str(ids[0])[:100]}]`.",
                    pointer,
                )
        found[name] = function, used
    return found


@lru_cache(maxsize=32)
def _joint(
    sharing: Sharing,
    held: tuple[tuple[int, ...], ...],
    parameters: tuple[tuple[int, int], ...],
    functions: tuple[Function, ...],
) -> tuple[Problem, Layout, Quantities]:
    """The problem that keeps series which have these values `held`, and quantities in it."""
    size = len(sharing.is_shared)
    core, layout = sharing.grouped.keeping(np.array(held, np.int64).reshape(len(held), size))
    places = [*layout.places.tolist(), range(size)]
    derived = [(function, [places[k][j] for k, j in used]) for function, used in functions]
    linear = {own[j] for own in places for j in linear_in(sharing.alone)}
    return core, layout, quantities_of(core, [places[k][j] for k, j in parameters], derived, linear)


class GlobalIntervals:
    """Fills in each series' table of estimates, and that of the whole fit.

    A table has a row for each parameter and then each derived quantity. Its columns are VALUE,
    ERROR, LOWER and UPPER, and here also GUESSED.
    """

    def __init__(self, solution: GlobalSolution, across: Mapping[str, Function]) -> None:
        self.solution, self.covariance = solution, solution.covariance()
        problem, (count, size), pooled = solution.problem, solution.values.shape, solution.pooled
        spec, self.functions = problem.spec, problem.plan.estimands.functions
        numbers, self.thresholds = self.covariance.shared.numbers, np.empty((1, 3))
        numbers["rank"], is_known = pooled.rank, is_noise_known(spec, problem.chunk.rows)
        set_thresholds(numbers, spec.level, is_known, self.thresholds)
        numbers["rank"], self.threshold = (
            solution.shared.rank,
            Threshold(*self.thresholds[0].tolist()),
        )
        is_wanted = spec.intervals == "profile" and (
            across or not problem.plan.estimands.are_linear
        )
        is_possible = has_region(pooled, self.threshold.rise) and not pooled.nonpositive
        # As in a single fit, no profile can follow an edge that ties parameters together.
        self.is_profiled = bool(is_wanted and is_possible and not len(solution.on_edges))
        self.lowest: Array | None = None
        """Values for every series that a profile met, and that cost less than the solution."""
        self.covariances: list[Solutions] = []
        """For each part, the solutions that its models keep, if they keep any."""

        # Limits that are sought together learn from each other. So, as in a single fit, a lone
        # series has all its own sought with the shared parameters'.
        own, kept = (problem.local, []) if count > 1 else ((), [0])
        self._common = np.full((size + len(self.functions), 5), math.nan)
        self._common[:size, VALUE], self._common[:, GUESSED] = solution.shared.values, 0.0
        first = [j for j in problem.plan.problem.free if j not in own]
        rows = first + [
            q for q, (_, used) in enumerate(self.functions, size) if {*used}.isdisjoint(own)
        ]
        self._common[rows] = self._estimate_rows(rows, np.array([kept], np.int64))[1]
        self.whole = np.vstack([self._common[:size], *map(self._estimate_across, across.values())])
        """The table of the whole fit, in which only the shared parameters and `across` count."""
        self._is_exact = self._choose_exact()
        tables = [self._estimate_own(part, fits, own) for part, fits in solution.parts]
        if self.is_profiled and not self._is_exact.all():
            self._widen(tables)
        for (_, fits), table in zip(solution.parts, tables, strict=True):
            fits.estimates[:] = table[:, :, :GUESSED]
            fits.warnings.clear()
            for k in dict.fromkeys(table[:, :, GUESSED].nonzero()[0].tolist()):
                fits.warnings[k].append(incomplete(fits, table[k]))

    def _estimate_across(self, quantity: Function) -> Any:
        function, used = quantity
        kept = sorted({g for g, _ in used if g >= 0})
        function_of_kept = function, tuple((kept.index(g) if g >= 0 else g, j) for g, j in used)
        return self._estimate(np.array([kept], np.int64), (), (function_of_kept,), True)[1][0]

    def _estimate_rows(
        self, rows: list[int], kept: Indices, chosen: Any = True
    ) -> tuple[Solutions, Array]:
        """`_estimate` for these rows of a series' table."""
        size, k = self.solution.values.shape[1], kept.shape[1] - 1
        functions = [self.functions[q - size] for q in rows if q >= size]
        placed = tuple((function, tuple((k, j) for j in used)) for function, used in functions)
        return self._estimate(kept, tuple((k, j) for j in rows if j < size), placed, chosen)

    def _estimate(
        self,
        kept: Indices,
        parameters: tuple[tuple[int, int], ...],
        functions: tuple[Function, ...],
        chosen: Any,
    ) -> tuple[Solutions, Array]:
        """For each row of series to keep: its solution, and its table of these quantities.

        The rows that are not `chosen` keep their linear limits. All must hold the same values.
        """
        problem, run, count = self.solution.problem, self.solution.run, len(kept)
        held = tuple(map(tuple, problem.groups.held[kept[0]].tolist()))
        core, layout, quantities = _joint(problem.sharing, held, parameters, functions)
        core = core._replace(objective=problem.grouped.shared.objective)
        solutions, size = self.covariance.keeping(kept, core, layout), len(quantities.sources)
        table, flags = np.empty((count, size, 4)), np.zeros((count, size + 1), bool)
        fit = (*quantities,), (*solutions,), self.thresholds.repeat(count, axis=0), table
        estimate_linearly(*fit)
        flags[:, -1] = self.is_profiled and size > 0 and chosen
        slack = _SLACK * self.threshold.rise / len(problem.groups.y)
        if len(run.pieces) == 1:
            _profile_each(flattened(core), *fit, flags, run.flat, kept, *layout, run.work, slack)
        for i in flags[:, -1].nonzero()[0].tolist():
            summarize = partial(run.summarize, len(core.free), slack, kept=(kept[i], *layout))
            domain = problem.domain(core, kept[i], layout, summarize)
            found = profile_within(domain, solutions.of(i), self.threshold, quantities, run.work)
            table[i], flags[i, :-1] = found.estimates, found.unfinished
            if (lowest := found.lowest) is not None:
                self.lowest = problem.with_shared(
                    self.solution.values, lowest[: layout.places.shape[1]]
                )
                self.lowest[kept[i]] = lowest[layout.places]
        return solutions, np.concatenate((table, flags[:, :-1, None]), axis=2)

    def _estimate_own(self, part: Part, fits: SeriesFits, own: tuple[int, ...]) -> Array:
        """The tables of these series."""
        checkpoint()
        problem, at = self.solution.problem, part.positions
        held, free = problem.groups.held[at[0]], problem.plan.problem.core.free
        if at.item(0) in problem.plans:  # what it fixes may differ from the others' values too
            own = tuple({*own, *held.nonzero()[0].tolist()})
        derived = enumerate(self.functions, len(held))
        rows = sorted(own) + [q for q, (_, used) in derived if not {*used}.isdisjoint(own)]
        tables = self._common[None].repeat(len(at), axis=0)
        joint, tables[:, rows] = self._estimate_rows(rows, at[:, None], self._is_exact[at])
        if problem.keeps_covariance:  # with a column for each free parameter, in their order
            columns = np.array([-1 if held[j] else j for j in problem.shared + fits.problem.free])
            self.covariances.append(
                joint._replace(directions=joint.directions @ (columns[:, None] == free))
            )
        return tables

    def _choose_exact(self) -> Any:
        """Whether each series gets the limits of the whole fit.

        A widened limit errs by the inherited share of its variance, times the profile's bend.
        """
        solution, (_, responses, own) = self.solution, self.covariance
        if len(own.values) <= _FEW_SERIES or not self.is_profiled:
            return np.full(len(own.values), True)
        with np.errstate(all="ignore"):
            shared = self._common.take(solution.problem.shared, axis=0)
            reaches = np.abs(shared[:, LOWER:GUESSED] - shared[:, VALUE, None])
            bends = np.abs(reaches / (self.threshold.critical * shared[:, ERROR, None]) - 1.0)
            inherited = ((solution.shared.covariance_factor @ responses[:, :-1]) ** 2).sum(axis=1)
            shares = inherited / (inherited + own.errors[:, solution.problem.local] ** 2)
        bend = max(np.nan_to_num(bends, nan=1.0, posinf=1.0).max(), _LEAST_BEND)
        misses = bend * np.nan_to_num(shares, nan=1.0).max(axis=1, initial=0.0)
        misses[np.argsort(-misses, kind="stable")[_MOST_EXACT:]] = 0.0
        return misses > _ACCURACY

    def _widen(self, tables: list[Array]) -> None:
        """Limits that the deadline leaves no time for stay linear, and are marked as guesses."""
        jobs = []
        for (part, fits), table in zip(self.solution.parts, tables, strict=True):
            own, which = fits.problem, (~self._is_exact[part.positions]).nonzero()[0]
            wanted: dict[int, Any] = {j: ([j], []) for j in (() if is_quadratic(own) else own.free)}
            for q, function in enumerate(self.functions, len(own.names)):
                if not {*function[1]}.isdisjoint(own.free):
                    wanted[q] = [], [function]
            for q, (parameters, derived) in wanted.items() if len(which) else ():
                table[which, q, GUESSED] = 1.0
                quantities = quantities_of(own.core, parameters, derived, linear_in(own))
                jobs.append((part.chunk, fits, which, quantities, table[:, q]))
        if_time_allows(lambda: parallel_map(lambda job: self._profile_held(*job), jobs))

    @np.errstate(all="ignore")
    def _profile_held(
        self, chunk: Chunk, fits: CurveFits, which: Indices, quantities: Quantities, rows: Array
    ) -> None:
        """Give one quantity its limits in some series. `rows` has its estimates in each."""
        own, chunk, solutions = (
            fits.problem,
            chunk.take(which),
            Solutions._make(column[which] for column in fits.solutions),
        )
        table, flags = np.empty((len(which), 1, 4)), np.zeros((len(which), 2), bool)
        thresholds = self.thresholds.repeat(len(which), axis=0)
        functions, fit = (*quantities,), ((*solutions,), thresholds, table)
        estimate_linearly(functions, *fit)
        widening = np.nan_to_num(rows[which, ERROR] / table[:, 0, ERROR], nan=1.0, posinf=1.0)
        thresholds *= widening[:, None] ** (2, 1, 0)
        estimate_linearly(functions, *fit)
        profile_each(
            own.flat, functions, *own.model_columns(chunk), FEWEST_SAMPLED - 1, *fit, flags
        )
        for i in flags[:, 1].nonzero()[0].tolist():
            domain = domain_of(own, own.model_rows(chunk.series(i)))
            found = profile_within(domain, solutions.of(i), Threshold(*thresholds[i]), quantities)
            table[i], flags[i, :1] = found.estimates, found.unfinished
        rows[which, LOWER:] = np.column_stack((table[:, 0, LOWER:], flags[:, 0]))


@kernel(
    *(FLAT_PROBLEM, FLAT_QUANTITIES, FLAT_SOLUTIONS, MATRIX, ESTIMATES, BOOL[:, ::1]),
    *(GROUPED, INT_MATRIX, INT_MATRIX, INT_MATRIX, INT, FLOAT),
)
def _profile_each(
    flat: Any,
    functions: Any,
    fits: Any,
    thresholds: Array,
    estimates: Array,
    flags: Any,
    grouped: Any,
    kept: Indices,
    places: Indices,
    columns: Indices,
    cost: int,
    slack: float,
) -> None:
    """As `profile_each`, with passes over all the series, for the rows whose last flag is set."""
    problem, quantities, solutions = unflattened(flat), Quantities(*functions), Solutions(*fits)
    (x, _, _, _, held), passes = grouped[2], passes_for(quantities, cost)
    work = new_profiler(quantities, len(problem.lower), x.shape[1])
    for i in range(len(kept)):
        if not (flags[i, -1] and is_quick(problem, solutions, i, cost, work)):
            continue
        running = begin_profile(problem, solutions, i, thresholds[i], passes, estimates[i], work)
        for _ in range(SLICE // cost):
            if not running:
                break
            view = kept[i], places, columns
            summarize_groups(grouped, *view, 0, len(held), work.trial, slack, work.summary)
            running = advance_profile(work)
        write_limits(work, running, estimates[i], flags[i])
