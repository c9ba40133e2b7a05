"""Fits of groups of rows that have parameters of their own, beside the shared ones.

A group's own parameters touch no other rows. With their columns first, the QR factor of its rows is

    R₁₁ R₁₂ q₁
        R₂₂ q₂

Whatever step s the shared ones take, its own best step is R₁₁⁻¹(q₁ − R₁₂s), which leaves only
‖q₂ − R₂₂s‖². So the loop needs just the second rows of all the groups, merged into one small
triangle, and time and memory grow linearly with the groups. This is the Schur complement of
bundle adjustment, taken by QR.

Where that linear step leaves a group far from its own minimum, it is refitted alone. One difficult
group then does not hold back the steps of all the others.

A few groups may be *kept*: their own parameters are not eliminated, but stepped together with the
shared ones. That is how they get a profile, or follow the edge of a domain.
"""

import math
from functools import reduce
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numba import types

from fitwell.arrays import Array, Indices
from fitwell.numerics.jit import (
    BOOL,
    FLOAT,
    INT,
    INT_MATRIX,
    INTS,
    INTS_OUT,
    MATRICES,
    MATRICES_OUT,
    MATRIX,
    MATRIX_OUT,
    VECTOR,
    VECTOR_OUT,
    jitable,
    kernel,
    subroutine,
)
from fitwell.numerics.matrices import rank_detecting_qr, update_qr
from fitwell.numerics.simd import aligned, padded
from fitwell.numerics.vectors import EPSILON, add_multiple, dot, matrix, norm, set_multiple, vector
from fitwell.optimize.evaluation import add_sums, clear, evaluate, new_workspace
from fitwell.optimize.loop import begin, minimize
from fitwell.optimize.objectives import first_stage
from fitwell.optimize.problem import FLAT_PROBLEM, Problem, flattened, row_work, unflattened
from fitwell.optimize.robust.outliers import Residuals, write_sizes
from fitwell.optimize.solution import FLAT_SOLUTIONS, Solution, Solutions, conclude, new_solutions
from fitwell.optimize.solve import add_summary, advance_with, begun, drive
from fitwell.optimize.state import (
    SUMMARY,
    TRIAL,
    WEIGHTING,
    Progress,
    State,
    Status,
    Stop,
    Summary,
    Trial,
    new_state,
    new_summary,
)
from fitwell.optimize.trust_region import RANK_TOLERANCE
from fitwell.runtime.budget import SLICE, checkpoint
from fitwell.runtime.threads import parallel_map, spans

# One thread takes this much of a pass, in rough nanoseconds, and so many such pieces have their
# summaries in memory together.
_PIECE, _WAVE = 300_000, 32

# Refits may make a pass this many times as costly, and most fits take fewer passes than the second.
_REFITTING, _USUAL_PASSES = 4, 16

# Groups are refitted if they promise more than this share of what the shared step did.
_SLACK = 0.1

# Such a refit may be rough, since the next linear step takes what is left.
_ROUGH = 1e-6

# A group may spend this many passes alone, within one pass over all of them.
_PASSES = 60

# A column is taken to depend on those before it if only this share of it lies outside their span.
_DEPENDENT = 1e-10

# A group whose cost grows by this factor has been led astray by the linear step.
_ASTRAY = 4.0

# A group is at its minimum if a step promises less than this share of its cost.
_STATIONARY = 1e-12


_POINT, _TRIAL = range(2)
_NONE_KEPT = np.empty(0, np.int64), np.empty((0, 0), np.int64), np.empty((0, 0), np.int64)


class Groups(NamedTuple):
    """Group g has the rows from `edges[g]` up to `edges[g + 1]`."""

    x: Array
    y: Array
    weights: Array
    edges: Indices
    held: Indices
    """For each group and value: 1 if the group keeps it as its start has it, even a shared one."""

    def take(self, groups: Indices) -> "Groups":
        """These groups, in this order. One may come several times."""
        sizes = self.edges[groups + 1] - self.edges[groups]
        edges = np.concatenate(([0], sizes.cumsum()))
        rows = np.arange(edges[-1]) + (self.edges[groups] - edges[:-1]).repeat(sizes)
        weights = self.weights[rows] if len(self.weights) else self.weights
        return Groups(self.x[rows], self.y[rows], weights, edges, self.held[groups])


class Estimates(NamedTuple):
    """What is known of each group. The first axis is for the loop's point, and then its trial."""

    values: Array
    costs: Array
    responses: Array
    """[:, g, j] is how its own parameters follow shared parameter j. The last j is R₁₁⁻¹q₁."""
    ranks: Indices
    """Those of its own parameters at the trial, before any refit in which some may diverge."""


class Layout(NamedTuple):
    """Where the kept groups' parameters are in a trial. Row k belongs to the kth such group."""

    places: Indices
    """For each of the model's values, its index among those of the trial."""
    columns: Indices
    """For each of the group's own and then the shared parameters, its column of J, or −1."""


_GROUPS = types.Tuple([MATRIX, VECTOR, VECTOR, INTS, INT_MATRIX])
_ESTIMATES = types.Tuple([MATRICES_OUT, MATRIX_OUT, FLOAT[:, :, :, ::1], INTS_OUT])
GROUPED = types.Tuple([FLAT_PROBLEM, FLAT_PROBLEM, _GROUPS, MATRIX_OUT, _ESTIMATES])
"""The type of `GroupedRun.flat`."""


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
        costs, responses = np.full((2, count), math.inf), np.zeros((2, count, size - own + 1, own))
        estimates = Estimates(np.array([starts, starts]), costs, responses, np.empty(count, int))
        self.groups, self.estimates, self.values = groups, estimates, estimates.values[_POINT]
        rough = local._replace(options=local.options._replace(tolerance=_ROUGH))
        anchors = self.values if anchors is None else anchors
        self.flat = flattened(whole), flattened(rough), (*groups,), anchors, (*estimates,)
        """All that as plain tuples, which Python passes to a kernel much faster."""
        per_row, per_group = row_work(whole), 1000 + size**3 // 4
        self.work = len(groups.y) * per_row + count * per_group
        """That of a pass, in rough nanoseconds."""
        self.pieces = [(0, count)]
        if self.work > _PIECE:
            works = groups.edges * per_row + np.arange(count + 1) * per_group
            cuts = np.unique([*works.searchsorted(range(0, self.work, _PIECE)), count])
            self.pieces = list(pairwise(cuts.tolist()))

    def solve(self, shared: Problem, start: Array) -> Solution:
        """The shared parameters' solution from a start. A quick one takes one kernel call."""
        if (passes := SLICE // (_REFITTING * self.work)) >= _USUAL_PASSES:
            checkpoint()
            starts, features = self.values.copy(), self.groups.x.shape[1]
            out = new_solutions(1, len(shared.free), len(start), features)
            _solve(flattened(shared), self.flat, start, passes, (*out,))
            if (solution := out.of(0)).stop != Stop.RUNNING:
                return solution
            self.values[:], self.estimates.costs[:] = starts, math.inf
        return self.finish(shared, begun(shared, start, self.groups.x.shape[1]))

    def finish(self, shared: Problem, state: State) -> Solution:
        """Run the loop from this state until it stops."""

        def proceed() -> None:
            slack = _slack(state.progress[0], len(self.groups.y))
            advance_with(shared, state, self.summarize(len(shared.free), slack, state.trial))
            if state.progress[0].accepted:
                accept(self.flat)

        return drive(shared, state, proceed)

    def summarize(self, size: int, slack: float, trial: Trial, kept: Any = _NONE_KEPT) -> Summary:
        """One pass at a trial of `size` parameters. `kept` is some groups, and their `Layout`."""

        def of_piece(piece: tuple[int, int]) -> Summary:
            summary = new_summary(size, self.groups.x.shape[1])
            summarize_groups(self.flat, kept[0], kept[1], kept[2], *piece, trial, slack, summary)
            return summary

        waves = spans(len(self.pieces), _WAVE)
        summaries = (parallel_map(of_piece, self.pieces[wave]) for wave in waves)
        return reduce(add_summary, chain.from_iterable(summaries))


def fit_each(
    problem: Problem, groups: Groups, starts: Array, anchors: Array, guarded: bool = False
) -> tuple[Array, Array, Indices]:
    """Each group's values, cost and rank when fitted alone, roughly: a pass that shares nothing.

    Costs compare, since weights stay those of the `anchors`. They should be `guarded` unless those
    are known to be near the data.
    """
    run = GroupedRun(problem, problem, groups, starts, anchors)
    parallel_map(lambda piece: _fit_each(run.flat, *piece, guarded), run.pieces)
    return run.estimates.values[_TRIAL], run.estimates.costs[_TRIAL], run.estimates.ranks


def residuals_of_each(problem: Problem, groups: Groups, values: Array) -> Residuals:
    """Those of all the groups end to end, each at its own row of `values`."""
    sizes, roots = np.empty((2, len(groups.y)))
    _write_residuals(flattened(problem), (*groups,), values, sizes, roots)
    return Residuals(sizes, roots, groups.y)


@kernel(FLAT_PROBLEM, _GROUPS, MATRIX, VECTOR_OUT, VECTOR_OUT)
def _write_residuals(flat: Any, groups: Any, values: Array, sizes: Array, roots: Array) -> None:
    problem, (x, y, weights, edges, _) = unflattened(flat), groups
    space = new_workspace(problem, len(y))
    for g in range(len(values)):
        at = slice(edges[g], edges[g + 1])
        write_sizes(problem, values[g], x[at], y[at], weights[at], space, sizes[at], roots[at])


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
        features = self.own.x_range.shape[2]
        out = new_solutions(len(kept), len(problem.free), len(problem.lower), features)
        shared, own = (*self.shared,), (*self.own,)
        _join(shared, self.responses, own, kept, problem.free, layout.columns, (*out,))
        return out


@jitable
def _slack(run: Progress, rows: int) -> float:
    return 0.0 if run.restarting else _SLACK * run.predicted / rows


@kernel(GROUPED, allocates=False)
def accept(flat: Any) -> None:
    """Make the estimates at the trial those of the point."""
    values, costs, responses, _ = flat[4]
    for g in range(costs.shape[1]):
        set_multiple(values[_POINT, g], 1.0, values[_TRIAL, g])
        costs[_POINT, g] = costs[_TRIAL, g]
        for j in range(responses.shape[2]):
            set_multiple(responses[_POINT, g, j], 1.0, responses[_TRIAL, g, j])


@kernel(FLAT_PROBLEM, GROUPED, VECTOR, INT, FLAT_SOLUTIONS)
def _solve(shared: Any, flat: Any, start: Array, passes: int, out: Any) -> None:
    problem, (x, y, _, _, held) = unflattened(shared), flat[2]
    state = new_state(len(problem.free), len(start), x.shape[1])
    run, summary = state.progress[0], new_summary(len(problem.free), x.shape[1])
    begin(problem, start, 0.0, state)
    while run.stop == Stop.RUNNING and run.passes < passes:
        summarize_groups(flat, *_NONE_KEPT, 0, len(held), state.trial, _slack(run, len(y)), summary)
        advance_with(problem, state, summary)
        if run.accepted:
            accept(flat)
    conclude(problem, state, Solutions(*out), 0)


@kernel(GROUPED, INT, INT, BOOL)
def _fit_each(flat: Any, first: int, last: int, guarded: bool) -> None:
    trial = Trial(vector(0), vector(0), np.empty(1, WEIGHTING))
    summary, weighting = new_summary(0, flat[2][0].shape[1]), trial.weighting[0]
    first_stage(unflattened(flat[0]).objective, weighting, 0.0)
    weighting.guarded &= guarded
    weighting.frozen, weighting.describing = True, False
    summarize_groups(flat, *_NONE_KEPT, first, last, trial, 0.0, summary)


class _Elimination(NamedTuple):
    columns: Array
    norms: Array
    noise: Array
    live: Indices
    """The own parameters that are eliminated: as many as the rank."""
    dropped: Indices
    """1 for each column that counts as zero."""


@subroutine()
def _follow(
    whole: Problem, shared: Array, held: Indices, old: Array, response: Array, new: Array
) -> None:
    """Write a group's values where the shared ones are `shared`, by its linear `response`.

    If those stay, so do its own: the loop would accept that trial however wild their step.
    """
    own, has_moved = response.shape[1], False
    set_multiple(new, 1.0, old)
    for j in whole.free[own:]:
        new[j] = old[j] if held[j] else shared[j]
        has_moved |= new[j] != old[j]
    for k in range(own if has_moved else 0):
        j, step = whole.free[k], response[-1, k]
        for i in range(len(response) - 1):
            step += response[i, k] * (new[whole.free[own + i]] - old[whole.free[own + i]])
        new[j] = min(max(old[j] + step, whole.lower[j]), whole.upper[j])


@subroutine()
def _drop_held(
    whole: Problem, own: int, held: Indices, values: Array, factor: Array, dropped: Indices
) -> None:
    """Drop the columns that the group holds, and its own that press on a bound."""
    for k in range(len(whole.free)):
        j, descent = whole.free[k], dot(factor[k, : k + 1], factor[-1])
        pressing = values[j] == (whole.upper[j] if descent > 0.0 else whole.lower[j])
        dropped[k] = 1 if held[j] or (k < own and pressing) else 0


@subroutine()
def _eliminate(factor: Array, own: int, work: _Elimination) -> tuple[int, float]:
    """Leave the factor without its dropped columns in `work`. Returns R₁₁'s rank and ‖q₁‖²."""
    columns = work.columns
    for k in range(len(factor)):
        set_multiple(columns[k], 0.0 if work.dropped[k] else 1.0, factor[k])
        work.norms[k] = norm(columns[k])
        work.noise[k] = _DEPENDENT * work.norms[k]
    rank = rank_detecting_qr(columns, work.norms, work.noise, work.live, 0, 0, own)
    return rank, dot(columns[-1, :rank], columns[-1])


@subroutine()
def _drop_unsettled(factor: Array, own: int, work: _Elimination, allowed: float) -> int:
    """Drop the own parameters that still promise a gain, as on a kink or where they diverge.

    The linear model would count on steps of theirs that cannot be taken. Returns the rank.
    """
    rank, promise = _eliminate(factor, own, work)
    while promise > allowed:
        worst = 0
        for k in range(rank):
            worst = k if abs(work.columns[-1, k]) > abs(work.columns[-1, worst]) else worst
        work.dropped[work.live[worst]] = 1
        rank, promise = _eliminate(factor, own, work)
    return rank


@subroutine()
def _respond(work: _Elimination, rank: int, response: Array) -> None:
    """Back-substitute for −R₁₁⁻¹R₁₂ and R₁₁⁻¹q₁."""
    columns, live, own = work.columns, work.live, response.shape[1]
    for j in range(len(response)):
        sign = 1.0 if j == len(response) - 1 else -1.0
        for k in range(own):
            response[j, k] = 0.0
        for i in range(rank - 1, -1, -1):
            rest = sign * columns[own + j, i]
            for k in range(i + 1, rank):
                rest -= columns[live[k], i] * response[j, live[k]]
            response[j, live[i]] = rest / columns[live[i], i]


@subroutine()
def _add_remainder(work: _Elimination, own: int, rank: int, block: Array, factor: Array) -> None:
    """Add [R₂₂ q₂] to the triangle. A column that R₁₁ explains leaves only rounding."""
    shared, height = len(work.columns) - own - 1, len(work.columns) - rank
    for j in range(len(factor)):
        is_last, column = j == len(factor) - 1, own + min(j, shared)
        rest = work.columns[column, rank:]
        counts = is_last or (j < shared and not norm(rest) <= RANK_TOLERANCE * work.norms[column])
        for i in range(padded(height)):
            block[j, i] = rest[i] if counts and i < height else 0.0
    update_qr(factor, block, padded(height))


@subroutine()
def _add_kept(whole: Array, columns: Indices, block: Array, factor: Array) -> None:
    """Add a group's whole factor to the triangle, with each of its columns in its place."""
    for j in range(len(block)):
        for i in range(block.shape[1]):
            block[j, i] = 0.0
    for k in range(len(whole)):
        column = columns[k] if k < len(columns) else len(block) - 1
        for i in range(k + 1 if column >= 0 else 0):
            block[column, i] = whole[k, i]
    update_qr(factor, block, block.shape[1])


@subroutine()
def _begin_refit(local: Problem, trial: Trial, held: Indices, state: State) -> None:
    """The refit minimises the cost by which the loop will judge the step."""
    begin(local, trial.values, 0.0, state)
    for p in state.parameters:
        if held[p.index]:
            p.lower = p.upper = p.value
    state.trial.weighting[0] = trial.weighting[0]
    set_multiple(state.trial.anchor, 1.0, trial.anchor)
    weighting = state.trial.weighting[0]
    weighting.frozen, weighting.estimating, weighting.describing = True, False, False
    weighting.cutoff = weighting.last_cutoff


@kernel(GROUPED, INTS, INT_MATRIX, INT_MATRIX, INT, INT, TRIAL, FLOAT, SUMMARY)
def summarize_groups(
    flat: Any,
    kept: Indices,
    places: Indices,
    columns: Indices,
    first: int,
    last: int,
    shared: Trial,
    slack: float,
    summary: Summary,
) -> None:
    """Summarize the groups from `first` up to `last` at a trial, and write their estimates there.

    A group is refitted if its next step promises more than `slack` for each of its rows, unless
    the options of its own problem allow no step.
    """
    whole, local, groups = unflattened(flat[0]), unflattened(flat[1]), Groups(*flat[2])
    anchors, (estimates, costs, responses, ranks) = flat[3], flat[4]
    own, size, features = len(local.free), len(whole.free), groups.x.shape[1]
    longest = groups.edges[last] - groups.edges[first]
    space, full = new_workspace(whole, longest), new_summary(size, features)
    local_space, state = new_workspace(local, longest), new_state(own, len(whole.lower), features)
    live, dropped = np.zeros(size + 1, np.int64), np.zeros(size + 1, np.int64)
    work = _Elimination(
        matrix(size + 1, size + 1), vector(size + 1), vector(size + 1), live, dropped
    )
    block, sums = aligned(len(summary.factor), padded(size + 1)), full.sums[0]
    clear(summary, True)
    for g in range(first, last):
        rows, held = slice(groups.edges[g], groups.edges[g + 1]), groups.held[g]
        x, y, weights = groups.x[rows], groups.y[rows], groups.weights[rows]
        old, values = estimates[_POINT, g], estimates[_TRIAL, g]
        trial, position = Trial(values, anchors[g], shared.weighting), -1
        _follow(whole, shared.values, held, old, responses[_POINT, g], values)
        for k in range(len(kept)):
            position = k if kept[k] == g else position
        for j in range(len(values) if position >= 0 else 0):
            values[j] = shared.values[places[position, j]]
        clear(full, True)
        evaluate(whole, trial, x, y, weights, full, space)
        if position >= 0:
            _add_kept(full.factor, columns[position], block, summary.factor)
            add_sums(summary, full)
            continue

        _drop_held(whole, own, held, values, full.factor, dropped)
        rank, promise = _eliminate(full.factor, own, work)
        ranks[g] = rank
        allowed = _STATIONARY * sums.psi_squares + (4.0 * EPSILON) ** 2 * sums.fitted_squares
        astray = not sums.comparable_cost <= _ASTRAY * costs[_POINT, g] + allowed
        if local.options.max_iterations and (astray or not promise <= allowed + slack * len(y)):
            for j in local.free:
                values[j] = old[j] if astray else values[j]
            _begin_refit(local, trial, held, state)
            minimize(local, x, y, weights, state, local_space, _PASSES)
            for p in state.parameters:
                values[p.index] = p.value
            evaluate(whole, trial, x, y, weights, full, space)
            _drop_held(whole, own, held, values, full.factor, dropped)
            for k in range(own):
                dropped[k] |= state.parameters[k].status == Status.UNIDENTIFIABLE
            settled = state.progress[0].stop <= Stop.PRECISION_LIMIT
            allowed = math.inf if settled else 1e4 * _STATIONARY * sums.psi_squares
            rank = _drop_unsettled(full.factor, own, work, allowed)
        costs[_TRIAL, g] = sums.cost
        sums.chi += 0.5 * rank  # the loop's estimate of σ counts only the parameters that it steps
        add_sums(summary, full)
        if sums.cost < math.inf:
            _respond(work, rank, responses[_TRIAL, g])
            _add_remainder(work, own, rank, block, summary.factor)


@subroutine()
def _place(own: Any, columns: Indices, joint: Any) -> None:
    for k in range(len(own)):
        if columns[k] >= 0:
            joint[columns[k]] = own[k]


@subroutine()
def _rows_of(solution: Solution, undetermined: bool) -> range:
    """Which of its directions are its null space, or else its covariance factor."""
    first = solution.rank if undetermined else 0
    return range(first, solution.rank + undetermined * solution.nullity)


@kernel(FLAT_SOLUTIONS, MATRICES, FLAT_SOLUTIONS, INT_MATRIX, INTS, INT_MATRIX, FLAT_SOLUTIONS)
def _join(
    flat_shared: Any,
    responses: Array,
    flat_own: Any,
    kept: Indices,
    free: Indices,
    columns: Indices,
    flat_out: Any,
) -> None:
    """The directions are the shared ones, which the groups follow, and then each group's own."""
    shared, own, out = Solutions(*flat_shared), Solutions(*flat_own), Solutions(*flat_out)
    size, followed = shared.statuses.shape[1], vector(responses.shape[2])
    for i in range(len(kept)):
        out.numbers[i] = shared.numbers[0]
        joint, directions, statuses, row = out.numbers[i], out.directions[i], out.statuses[i], 0
        for j in range(len(free)):
            directions[j, :] = 0.0
            statuses[j] = shared.statuses[0, min(j, size - 1)]
        for undetermined in (False, True):
            joint.rank = row
            for r in _rows_of(shared.numbers[0], undetermined):
                direction = shared.directions[0, r]
                set_multiple(directions[row, :size], 1.0, direction)
                for k, g in enumerate(kept[i]):
                    followed[:] = 0.0
                    for j in range(size):
                        add_multiple(followed, direction[j], responses[g, j])
                    _place(followed, columns[k], directions[row])
                row += 1
            for k, g in enumerate(kept[i]):
                for r in _rows_of(own.numbers[g], undetermined):
                    _place(own.directions[g, r], columns[k], directions[row])
                    row += 1
        joint.nullity = row - joint.rank
        for j in range(out.values.shape[1]):
            k, index = divmod(j, shared.values.shape[1])
            out.values[i, j] = own.values[kept[i, k - 1], index] if k else shared.values[0, index]
            out.errors[i, j] = math.nan
        for k, g in enumerate(kept[i]):
            _place(own.statuses[g], columns[k], statuses)
        for j in range(len(free)):
            error = 0.0
            for k in range(joint.rank):
                error = math.hypot(error, directions[k, j])
            out.errors[i, free[j]] = error if statuses[j] == Status.FREE else math.nan
