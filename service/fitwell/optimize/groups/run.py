"""Fits of groups of rows that share some parameters. `elimination` explains the method."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import chain, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from fitwell.arrays import Array
from fitwell.numerics.jit import FLOAT, INT, MATRIX, kernel
from fitwell.optimize.evaluation import new_workspace
from fitwell.optimize.groups.elimination import (
    GROUPS,
    Estimates,
    Groups,
    begin_group,
    summarize_groups,
)
from fitwell.optimize.loop import minimize
from fitwell.optimize.objectives.weighting import freeze
from fitwell.optimize.problem import PROBLEM, Options, Problem, pass_work
from fitwell.optimize.solution import SOLUTIONS, Solution, Solutions, conclude, new_solutions
from fitwell.optimize.solve import add_summary, advance_with, drive, resumed_at
from fitwell.optimize.stalls import SINGULAR_TOLERANCE, has_stalled, settle
from fitwell.optimize.state import State, Stop, Summary, Trial, new_state, new_summary
from fitwell.runtime.threads import parallel_map, spans

# The work of one pass over a piece of the groups, in rough nanoseconds.
_PIECE = 300_000

# Pieces whose summaries are in memory together.
_WAVE = 32

# Groups are refitted if they promise more than this share of what the shared step did.
_SLACK = 0.1

# Of those refits. The next linear step takes what is left.
_ROUGH = 1e-6

# For one group alone, and for the shared parameters unless the request sets its own limit.
_PASSES, _ITERATIONS = 200, 500


# The first group of each piece, and the one after its last.
Pieces: TypeAlias = list[tuple[int, int]]


class GroupedProblem(NamedTuple):
    """Three problems that differ only in which values they fit."""

    shared: Problem
    local: Problem
    """A group's own."""
    whole: Problem
    """A group's own, and then the shared ones."""


def solve_apart(
    problem: Problem, groups: Groups, starts: Array, scale: float = 0.0, rough: bool = False
) -> Solutions:
    """Each group alone, from its start. Given a loss's `scale`, the starts' weights stay too.

    A `rough` fit finds the least cost as well, but fewer digits of the parameters.
    """
    solutions = new_solutions(len(starts), len(problem.free), starts.shape[1], groups.x.shape[1])
    problem = problem._replace(options=Options(tolerance=_ROUGH) if rough else Options())
    parallel_map(
        lambda piece: _solve_apart(problem, groups, *piece, starts, scale, solutions),
        _pieces(problem, groups),
    )
    return solutions


class GroupedRun:
    """A fit in progress. The loop steps the shared parameters, and each group's own follow."""

    def __init__(self, problem: GroupedProblem, groups: Groups, starts: Array) -> None:
        self.problem, self.groups = problem, groups
        self._local = problem.local._replace(options=Options(tolerance=_ROUGH))
        self._pieces = _pieces(problem.whole, groups)
        shape = len(starts), len(problem.shared.free) + 1, len(problem.local.free)
        self.estimates = Estimates(starts.copy(), np.full(len(starts), math.inf), np.zeros(shape))
        """At the loop's point."""
        self._trial = Estimates(*map(np.empty_like, self.estimates))

    def solve(self, start: Array, sigma: float) -> Solution:
        """The shared parameters' solution, from a start that the groups already fit."""
        shared = self.problem.shared
        if not shared.options.limit_is_given:
            shared = shared._replace(options=shared.options._replace(max_iterations=_ITERATIONS))
        solution = self.finish(shared, resumed_at(shared, start, self.groups.x.shape[1], sigma))
        if solution.stop == Stop.STALLED and not solution.rank:  # the groups' own make up for them
            return solution._replace(stop=Stop.PRECISION_LIMIT.value, singular=True)
        if has_stalled(shared, solution):
            solution = settle(shared, self.finish, start, solution, ())
        return solution

    def finish(self, shared: Problem, state: State) -> Solution:
        """Run the loop from this state."""
        run, rows = state.progress, len(self.groups.y)

        def proceed() -> None:
            slack = 0.0 if run["restarting"][0] else _SLACK * run["predicted"].item() / rows
            summary = self.summarize(state.trial, self.estimates.values, slack, self._pieces)
            advance_with(shared, state, summary)
            if run["accepted"][0]:
                self.estimates, self._trial = self._trial, self.estimates

        return drive(shared, state, proceed)

    def summarize(self, trial: Trial, anchors: Array, slack: float, pieces: Pieces) -> Summary:
        """One pass over these pieces, as in `summarize_groups`. Weights are the `anchors`'."""
        problems, places = (self.problem.whole, self._local), (self.estimates, self._trial)
        size, features = len(self.problem.shared.free), self.groups.x.shape[1]

        def of_piece(piece: tuple[int, int]) -> Summary:
            summary = new_summary(size, features)
            summarize_groups(
                *problems, self.groups, *piece, trial, anchors, *places, slack, summary
            )
            return summary

        waves = (parallel_map(of_piece, pieces[wave]) for wave in spans(len(pieces), _WAVE))
        return reduce(add_summary, chain.from_iterable(waves))

    def pieces_without(self, members: Sequence[int]) -> Pieces:
        """Of all the groups but these, which are in order."""
        pieces = []
        for first, last in self._pieces:
            gaps = [first - 1, *(g for g in members if first <= g < last), last]
            pieces += [(before + 1, after) for before, after in pairwise(gaps)]
        return [piece for piece in pieces if piece[0] < piece[1]] or [(0, 0)]

    def conclude(self, solution: Solution) -> Solutions:
        """Each group's solution, with the shared parameters held where `solution` has them."""
        starts, shared = self.estimates.values.copy(), self.problem.shared.free
        held = self.groups.held[:, shared] > 0
        starts[:, shared] = np.where(held, starts[:, shared], solution.values[shared])
        return solve_apart(self.problem.local, self.groups, starts, solution.loss_scale)


def _pieces(problem: Problem, groups: Groups) -> Pieces:
    """Of about equal work."""
    count, rows = len(groups.held), len(groups.y)
    parts = count * pass_work(problem, rows // count) // _PIECE + 1
    if parts == 1:
        return [(0, count)]
    cuts = np.searchsorted(groups.edges, np.arange(parts + 1) * rows // parts)
    return list(pairwise(np.unique(cuts).tolist()))


@kernel(PROBLEM, GROUPS, INT, INT, MATRIX, FLOAT, SOLUTIONS)
def _solve_apart(
    problem: Problem,
    groups: Groups,
    first: int,
    last: int,
    starts: Array,
    scale: float,
    solutions: Solutions,
) -> None:
    state = new_state(len(problem.free), starts.shape[1], groups.x.shape[1])
    space = new_workspace(problem, groups.edges[last] - groups.edges[first])
    for g in range(first, last):
        rows = slice(groups.edges[g], groups.edges[g + 1])
        begin_group(problem, starts[g], groups.held[g], state)
        if scale:
            freeze(problem.objective, state.trial.weighting[0], scale)
        x, y, weights = groups.x[rows], groups.y[rows], groups.weights[rows]
        minimize(problem, x, y, weights, state, space, _PASSES)
        if state.progress[0].stop >= Stop.MAX_ITERATIONS:
            state.progress[0].rank_tolerance = SINGULAR_TOLERANCE
            for p in state.parameters:
                p.reach = abs(starts[g, p.index])
        conclude(problem, state, solutions, g)
