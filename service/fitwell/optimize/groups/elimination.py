"""A pass over groups of rows that have parameters of their own, beside the shared ones.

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
from typing import Any, NamedTuple

import numpy as np
from numba import types

from fitwell.arrays import Array, Indices
from fitwell.numerics.jit import (
    FLOAT,
    INT,
    INT_MATRIX,
    INTS,
    INTS_OUT,
    MATRIX,
    MATRIX_OUT,
    VECTOR,
    VECTOR_OUT,
    kernel,
    subroutine,
)
from fitwell.numerics.qr import rank_detecting_qr, update_qr
from fitwell.numerics.simd import aligned, padded
from fitwell.numerics.vectors import EPSILON, dot, matrix, norm, set_multiple, vector
from fitwell.optimize.evaluation import add_sums, clear, evaluate, new_workspace
from fitwell.optimize.loop import begin, minimize
from fitwell.optimize.problem import FLAT_PROBLEM, Problem, unflattened
from fitwell.optimize.state import (
    SUMMARY,
    TRIAL,
    State,
    Status,
    Stop,
    Summary,
    Trial,
    new_state,
    new_summary,
)
from fitwell.optimize.subproblem import RANK_TOLERANCE

# A group may spend this many passes alone, within one pass over all of them.
_PASSES = 60

# A column is taken to depend on those before it if only this share of it lies outside their span.
_DEPENDENT = 1e-10

# A group whose cost grows by this factor has been led astray by the linear step.
_ASTRAY = 4.0

# A group is at its minimum if a step promises less than this share of its cost.
_STATIONARY = 1e-12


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
    """What is known of each group, at one place of the shared parameters."""

    values: Array
    costs: Array
    ranks: Indices
    """Those of its own parameters before any refit, in which some may have diverged."""
    responses: Array
    """[g, j] is how its own parameters follow shared parameter j. The last j is R₁₁⁻¹q₁."""


class Layout(NamedTuple):
    """Where the kept groups' parameters are in a trial. Row k belongs to the kth such group."""

    places: Indices
    """For each of the model's values, its index among those of the trial."""
    columns: Indices
    """For each of the group's own and then the shared parameters, its column of J, or −1."""


# Kernels take plain tuples, which Python passes much faster than named ones.
_ESTIMATES = types.Tuple([MATRIX_OUT, VECTOR_OUT, INTS_OUT, FLOAT[:, :, ::1]])
_GROUPS = types.Tuple([MATRIX, VECTOR, VECTOR, INTS, INT_MATRIX])
LAYOUT = types.UniTuple(INT_MATRIX, 2)
GROUPED = types.Tuple([FLAT_PROBLEM, FLAT_PROBLEM, _GROUPS, MATRIX_OUT, _ESTIMATES, _ESTIMATES])
"""The problem of a group's own and then the shared parameters, that of its own alone, the `Groups`,
the values that their weights come from, and their `Estimates` at the point and at the trial."""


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
    """Write a group's values where the shared ones are `shared`, by its linear `response`."""
    own = response.shape[1]
    set_multiple(new, 1.0, old)
    for k in range(own, len(whole.free)):
        if not held[whole.free[k]]:
            new[whole.free[k]] = shared[whole.free[k]]
    for k in range(own):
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


@kernel(GROUPED, INTS, LAYOUT, INT, INT, TRIAL, FLOAT, SUMMARY)
def summarize_groups(
    grouped: Any,
    kept: Indices,
    layout: Any,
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
    whole, local, groups = unflattened(grouped[0]), unflattened(grouped[1]), Groups(*grouped[2])
    anchors, old, new = grouped[3], Estimates(*grouped[4]), Estimates(*grouped[5])
    own, size, features = len(local.free), len(whole.free), groups.x.shape[1]
    longest, (places, columns) = groups.edges[last] - groups.edges[first], layout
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
        x, y, weights, values = groups.x[rows], groups.y[rows], groups.weights[rows], new.values[g]
        trial, position = Trial(values, anchors[g], shared.weighting), -1
        _follow(whole, shared.values, held, old.values[g], old.responses[g], values)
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
        new.ranks[g] = rank
        allowed = _STATIONARY * sums.psi_squares + (4.0 * EPSILON) ** 2 * sums.fitted_squares
        astray = not sums.comparable_cost <= _ASTRAY * old.costs[g] + allowed
        if local.options.max_iterations and (astray or not promise <= allowed + slack * len(y)):
            for j in local.free:
                values[j] = old.values[g, j] if astray else values[j]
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
        new.costs[g] = sums.cost
        sums.chi += 0.5 * rank  # the loop's estimate of σ counts only the parameters that it steps
        add_sums(summary, full)
        if sums.cost < math.inf:
            _respond(work, rank, new.responses[g])
            _add_remainder(work, own, rank, block, summary.factor)
