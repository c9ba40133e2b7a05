"""Fits of groups of rows that share some parameters, and their covariance.

`elimination` explains the method. The loop itself is the one that every fit uses.
"""

import math
from functools import reduce
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.numerics.jit import (
    BOOL,
    CUBE,
    INT,
    INT_MATRIX,
    INTS,
    MATRIX,
    VECTOR,
    VECTOR_OUT,
    kernel,
    subroutine,
)
from fitwell.numerics.vectors import add_multiple, norm, set_multiple, vector
from fitwell.optimize.evaluation import new_workspace
from fitwell.optimize.groups.elimination import (
    GROUPED,
    LAYOUT,
    Estimates,
    Groups,
    Layout,
    summarize_groups,
)
from fitwell.optimize.objectives.weighting import first_stage
from fitwell.optimize.problem import (
    FLAT_PROBLEM,
    Problem,
    flattened,
    row_work,
    unflattened,
)
from fitwell.optimize.robust.outliers import Residuals, write_sizes
from fitwell.optimize.solution import FLAT_SOLUTIONS, Solution, Solutions, new_solutions
from fitwell.optimize.solve import add_summary, advance_with, drive
from fitwell.optimize.state import (
    STATE,
    SUMMARY,
    WEIGHTING,
    State,
    Status,
    Stop,
    Summary,
    Trial,
    new_summary,
)
from fitwell.runtime.deadline import SLICE
from fitwell.runtime.threads import parallel_map, spans

# One thread takes this much of a pass, in rough nanoseconds, and so many such pieces have their
# summaries in memory together.
_PIECE, _WAVE = 300_000, 32

# Refits may make a pass this many times as costly as it would be without them.
_REFITTING = 4

# Groups are refitted if they promise more than this share of what the shared step did.
_SLACK = 0.1

# Such a refit may be rough, since the next linear step takes what is left.
_ROUGH = 1e-6

NO_GROUPS = np.empty(0, np.int64)
_NO_LAYOUT = np.empty((0, 0), np.int64), np.empty((0, 0), np.int64)


class GroupedProblem(NamedTuple):
    """Three problems that differ only in which values they fit."""

    shared: Problem
    local: Problem
    """It fits a group's own parameters."""
    whole: Problem
    """It fits a group's own parameters, and then the shared ones."""

    def keeping(self, held: Indices) -> tuple[Problem, Layout]:
        """The problem of the shared parameters and of some groups' own, which hold these values.

        Its values are a block of all the model's for the shared ones, and another for each group.
        """
        shared, (count, size) = self.shared, held.shape
        places = np.arange(size, size * (count + 1)).reshape(count, size)
        places[:, shared.free] = np.where(held[:, shared.free], places[:, shared.free], shared.free)
        own = places[:, self.local.free][held[:, self.local.free] == 0]
        free = np.concatenate((shared.free, own))
        columns = np.full(size * (count + 1), -1)
        columns[free] = np.arange(len(free))
        lower = np.where(columns < 0, -math.inf, np.tile(shared.lower, count + 1))
        upper = np.where(columns < 0, math.inf, np.tile(shared.upper, count + 1))
        layout = Layout(places, columns[places.take(self.whole.free, axis=1)])
        return shared._replace(free=free, lower=lower, upper=upper), layout


class GroupedRun:
    """A fit in progress. The loop steps the shared parameters, and each group's own follow."""

    def __init__(
        self, local: Problem, whole: Problem, groups: Groups, starts: Array, anchors: Any = None
    ) -> None:
        """Weights that follow the curve come from the point, unless there are `anchors`."""
        count, own, size = len(starts), len(local.free), len(whole.free)
        self.groups, shape = groups, (count, size - own + 1, own)
        self.point, self.trial = (
            Estimates(
                starts.copy(), np.full(count, math.inf), np.zeros(count, int), np.zeros(shape)
            )
            for _ in range(2)
        )
        rough = local._replace(options=local.options._replace(tolerance=_ROUGH))
        problems = flattened(whole), flattened(rough)
        anchors = self.point.values if anchors is None else anchors
        self.grouped = *problems, (*groups,), anchors, (*self.point,), (*self.trial,)
        """All that, as kernels take it."""
        works = groups.edges * row_work(whole) + np.arange(count + 1) * (1000 + size**3 // 4)
        self.work: int = works.item(-1)
        """That of a pass, in rough nanoseconds."""
        cuts = [0, count]
        if self.work > _PIECE:
            cuts = np.unique([*works.searchsorted(range(0, self.work, _PIECE)), count]).tolist()
        self.pieces = list(pairwise(cuts))

    @property
    def passes(self) -> int:
        """How many one kernel call may make, or 0 if each is shared among threads."""
        return SLICE // (_REFITTING * self.work) if len(self.pieces) == 1 else 0

    def finish(self, shared: Problem, state: State) -> Solution:
        """Run the loop from this state until it stops."""

        def proceed() -> None:
            if passes := self.passes:
                _minimize(flattened(shared), self.grouped, state, passes)
            else:
                slack = _slack(state.progress, len(self.groups.y))
                summary = self.summarize(state.trial, len(shared.free), slack)
                _advance(flattened(shared), self.grouped, state, summary)

        return drive(shared, state, proceed)

    def summarize(
        self,
        trial: Trial,
        size: int,
        slack: float,
        kept: Indices = NO_GROUPS,
        layout: tuple[Indices, Indices] = _NO_LAYOUT,
    ) -> Summary:
        """One pass over all the groups, for a trial of `size` parameters."""

        def of_piece(piece: tuple[int, int]) -> Summary:
            summary = new_summary(size, self.groups.x.shape[1])
            summarize_groups(self.grouped, kept, (*layout,), *piece, trial, slack, summary)
            return summary

        waves = spans(len(self.pieces), _WAVE)
        summaries = (parallel_map(of_piece, self.pieces[wave]) for wave in waves)
        return reduce(add_summary, chain.from_iterable(summaries))

    def accept(self) -> None:
        """Make the last pass's estimates those of the point."""
        _accept(self.grouped)


def fit_each(
    problem: Problem, groups: Groups, starts: Array, anchors: Array, guarded: bool = False
) -> Estimates:
    """Each group alone, roughly: a pass in which nothing is shared. It keeps no covariance.

    Costs compare, since weights stay those of the `anchors`. They should be `guarded` unless those
    are known to be near the data.
    """
    run = GroupedRun(problem, problem, groups, starts, anchors)
    parallel_map(lambda piece: _fit_each(run.grouped, *piece, guarded), run.pieces)
    return run.trial


def residuals_of_each(problem: Problem, groups: Groups, values: Array) -> Residuals:
    """Those of all the groups end to end, each at its own row of `values`."""
    sizes, roots = np.empty((2, len(groups.y)))
    _write_residuals(flattened(problem), *groups[:4], values, sizes, roots)
    return Residuals(sizes, roots, groups.y)


class JointCovariance(NamedTuple):
    """A group's own estimates err in two independent ways.

    They inherit the errors of the shared parameters, through their responses to those. And their
    own rows leave them uncertain even with the shared parameters held.
    """

    shared: Solutions
    """The one solution of the shared parameters."""
    responses: Array
    own: Solutions
    """Each group's, with the shared parameters held."""

    def keeping(self, kept: Indices, problem: Problem, layout: Layout) -> Solutions:
        """For each row of `kept`, the solution of the `problem` that keeps those groups."""
        out = new_solutions(
            len(kept), len(problem.free), len(problem.lower), self.own.x_range.shape[2]
        )
        _join(
            (*self.shared,), self.responses, (*self.own,), kept, problem.free, (*layout,), (*out,)
        )
        return out


@kernel(STATE[0], INT, allocates=False)
def _slack(progress: Any, rows: int) -> float:
    return 0.0 if progress[0].restarting else float(_SLACK * progress[0].predicted / rows)


@kernel(GROUPED, allocates=False)
def _accept(grouped: Any) -> None:
    point, trial = Estimates(*grouped[4]), Estimates(*grouped[5])
    for g in range(len(point.costs)):
        set_multiple(point.values[g], 1.0, trial.values[g])
        point.costs[g], point.ranks[g] = trial.costs[g], trial.ranks[g]
        for j in range(point.responses.shape[1]):
            set_multiple(point.responses[g, j], 1.0, trial.responses[g, j])


@kernel(FLAT_PROBLEM, GROUPED, STATE, SUMMARY, allocates=False)
def _advance(shared: Any, grouped: Any, state: State, summary: Summary) -> None:
    advance_with(unflattened(shared), state, summary)
    if state.progress[0].accepted:
        _accept(grouped)


@kernel(FLAT_PROBLEM, GROUPED, STATE, INT)
def _minimize(shared: Any, grouped: Any, state: State, passes: int) -> None:
    groups = Groups(*grouped[2])
    summary, count = new_summary(len(state.parameters), groups.x.shape[1]), len(groups.held)
    for _ in range(passes):
        if state.progress[0].stop != Stop.RUNNING:
            return
        slack = _slack(state.progress, len(groups.y))
        summarize_groups(grouped, NO_GROUPS, _NO_LAYOUT, 0, count, state.trial, slack, summary)
        _advance(shared, grouped, state, summary)


@kernel(GROUPED, INT, INT, BOOL)
def _fit_each(grouped: Any, first: int, last: int, guarded: bool) -> None:
    trial = Trial(vector(0), vector(0), np.empty(1, WEIGHTING))
    summary, weighting = new_summary(0, Groups(*grouped[2]).x.shape[1]), trial.weighting[0]
    first_stage(unflattened(grouped[0]).objective, weighting, 0.0)
    weighting.guarded &= guarded
    weighting.frozen, weighting.describing = True, False
    summarize_groups(grouped, NO_GROUPS, _NO_LAYOUT, first, last, trial, 0.0, summary)


@kernel(FLAT_PROBLEM, MATRIX, VECTOR, VECTOR, INTS, MATRIX, VECTOR_OUT, VECTOR_OUT)
def _write_residuals(
    flat: Any,
    x: Array,
    y: Array,
    weights: Array,
    edges: Indices,
    values: Array,
    sizes: Array,
    roots: Array,
) -> None:
    problem = unflattened(flat)
    space = new_workspace(problem, len(y))
    for g in range(len(values)):
        rows = slice(edges[g], edges[g + 1])
        write_sizes(
            problem, values[g], x[rows], y[rows], weights[rows], space, sizes[rows], roots[rows]
        )


@subroutine()
def _place(direction: Array, columns: Indices, joint: Array) -> None:
    for k in range(len(direction)):
        if columns[k] >= 0:
            joint[columns[k]] = direction[k]


@kernel(FLAT_SOLUTIONS, CUBE, FLAT_SOLUTIONS, INT_MATRIX, INTS, LAYOUT, FLAT_SOLUTIONS)
def _join(
    flat_shared: Any,
    responses: Array,
    flat_own: Any,
    kept: Indices,
    free: Indices,
    layout: Any,
    flat_out: Any,
) -> None:
    """The directions are the shared ones, which the groups follow, and then each group's own."""
    shared, own, out = Solutions(*flat_shared), Solutions(*flat_own), Solutions(*flat_out)
    (places, columns), common, size = layout, shared.numbers[0], shared.statuses.shape[1]
    followed, column = vector(own.statuses.shape[1]), vector(len(free))
    for i in range(len(kept)):
        out.numbers[i] = common
        joint, directions = out.numbers[i], out.directions[i]
        for direction in directions:
            for j in range(len(direction)):
                direction[j] = 0.0
        out.values[i] = 0.0
        set_multiple(out.values[i, : shared.values.shape[1]], 1.0, shared.values[0])
        for j in range(size):
            out.statuses[i, j] = shared.statuses[0, j]
        for g in kept[i]:
            joint.rank += own.numbers[g].rank

        determined, undetermined = common.rank, joint.rank + common.nullity
        for k in range(common.rank + common.nullity):
            row = directions[k if k < common.rank else joint.rank + k - common.rank]
            set_multiple(row[:size], 1.0, shared.directions[0, k])
            for position in range(kept.shape[1]):
                followed[:] = 0.0
                for j in range(size):
                    add_multiple(followed, row[j], responses[kept[i, position], j])
                _place(followed, columns[position], row)
        for position in range(kept.shape[1]):
            g, rank = kept[i, position], own.numbers[kept[i, position]].rank
            for k in range(rank + own.numbers[g].nullity):
                row = directions[determined + k if k < rank else undetermined + k - rank]
                _place(own.directions[g, k], columns[position], row)
            determined, undetermined = determined + rank, undetermined + own.numbers[g].nullity
            for j in range(places.shape[1]):
                if places[position, j] >= places.shape[1]:
                    out.values[i, places[position, j]] = own.values[g, j]
            for k in range(len(followed)):
                if columns[position, k] >= 0:
                    out.statuses[i, columns[position, k]] = own.statuses[g, k]
        joint.nullity, out.errors[i] = undetermined - joint.rank, math.nan
        for j in range(len(free)):
            if out.statuses[i, j] == Status.FREE:
                for k in range(joint.rank):
                    column[k] = directions[k, j]
                out.errors[i, free[j]] = norm(column[: joint.rank])
