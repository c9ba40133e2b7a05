"""Optima on the edge of a formula's domain, as where `sqrt(r^2 - (x - c)^2)` meets an end row.

The loop stalls at such an edge, since every step that it wants is undefined. The edge is a
constraint on the parameters: an operand, on one row, is 0. So one parameter is solved for from
each constraint that blocks the way, and the loop goes on in the others: an active-set method with
reduced gradients.
"""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Data, Rows
from fitwell.formula import Formula
from fitwell.formula import operations as op
from fitwell.formula.dialects import Parsed
from fitwell.formula.graph import members
from fitwell.formula.prepared import Expression
from fitwell.models.curves.problem import FormulaProblem
from fitwell.numerics.matrices import update_qr
from fitwell.numerics.vectors import EPSILON
from fitwell.optimize.problem import Problem
from fitwell.optimize.solution import Solution, TracePoint, demerit
from fitwell.optimize.solve import advance_with, drive, resumed, summary_at
from fitwell.optimize.state import Status, Stop, Summary, Trial

# The operand u of each of these functions must keep each constant ± u at 0 or more.
_DOMAINS = {
    op.SQRT: [(0.0, op.ADD)],
    op.POWER: [(0.0, op.ADD)],
    op.FUNCTIONS["acosh"]: [(-1.0, op.ADD)],
    op.FUNCTIONS["asin"]: [(1.0, op.ADD), (1.0, op.SUBTRACT)],
    op.FUNCTIONS["acos"]: [(1.0, op.ADD), (1.0, op.SUBTRACT)],
}

# An edge blocks the way if it is within this relative change of the parameters.
_NEAR = 1e-4

# A fit is moved this far inside an edge, to see whether it comes back.
_INSIDE = 1e-6

# Costs this close are the same: rounding under a square root disturbs them by about as much.
_SAME = 1e-6

_NEWTON_STEPS, _ITERATIONS = 12, 200


class Constraint(NamedTuple):
    """A formula is defined on these rows only while the `margin` is not negative."""

    margin: Expression
    rows: Rows
    places: Indices
    """For each of the formula's parameters, its index among the problem's values."""


class Domain(NamedTuple):
    """A problem and its constraints. In a global fit, several series have their own."""

    problem: Problem
    rows: Rows | Callable[[Trial], Summary]
    """The rows as its model reads them, or a function that makes a pass over them."""
    constraints: list[Constraint]


class _Edge(NamedTuple):
    """Where the margin of a constraint is 0 at the one row `x`."""

    constraint: Constraint
    x: Array


def domain_of(problem: FormulaProblem, rows: Rows) -> Domain:
    """That of one series. `rows` are as the model reads them."""
    places = np.arange(len(problem.names))
    return Domain(
        problem.core, rows, [Constraint(one, rows, places) for one in margins_of(problem)]
    )


def margins_of(problem: FormulaProblem) -> list[Expression]:
    """With errors in x there are none, since a row can move away from an edge."""
    formula = problem.formula
    return formula.derived("margins", partial(_margins, formula)) if problem.ratio is None else []


def parameters_of(margin: Expression) -> list[int]:
    """The indices of the formula's parameters that a margin depends on."""
    return list(members(margin.graph.parameters[margin.root]))


def along_edges(domain: Domain, stalled: Solution) -> Solution | None:
    """The minimum on or near the edges at which a run stalled. None if it stalled at none."""
    edges: list[_Edge] = []
    solution, work = stalled, stalled.work
    while edge := _blocking(domain, solution.values, edges):
        edges.append(edge)
        solution = _solve_on(domain, edges, solution)
        work += solution.work
        if solution.converged or solution.stop == Stop.NOT_FINITE:
            break
    if not edges or solution.stop not in (Stop.STALLED, *range(Stop.MAX_ITERATIONS)):
        return None
    if solution.stop == Stop.STALLED:  # on the noise of that rounding
        solution = solution._replace(stop=Stop.PRECISION_LIMIT.value)
    for released in edges.copy():
        inside = _place(domain.problem, edges, solution.values, [e is released for e in edges])[0]
        others = [edge for edge in edges if edge is not released]
        candidate = _solve_on(domain, others, solution._replace(values=inside))
        work += candidate.work
        if candidate.converged and demerit(candidate) < demerit(solution) - _SAME:
            solution, edges = candidate, others
    if demerit(solution) > demerit(stalled._replace(stop=solution.stop)) + _SAME:
        return None
    trace = [*stalled.trace, TracePoint(solution.mse, solution.values)] if stalled.trace else ()
    return solution._replace(iterations=stalled.iterations + 1, work=work, trace=trace)


def decided_by_edge(problem: Problem, solution: Solution) -> list[int]:
    """The indices of the values that were solved for from an edge."""
    return [
        j
        for j, status in zip(problem.free.tolist(), solution.statuses.tolist(), strict=True)
        if status == Status.AT_BOUND and problem.lower[j] < solution.values[j] < problem.upper[j]
    ]


def bounded_by_edges(domain: Domain, values: Array) -> Problem | None:
    """The problem with those edges as bounds that lie on one parameter. None if there are none."""
    problem = domain.problem
    lower, upper = problem.lower.copy(), problem.upper.copy()
    for margin, rows, places in domain.constraints:
        used = [j for j in parameters_of(margin) if places[j] in problem.free]
        for j, at in zip(used, places[used], strict=True) if len(used) == 1 else ():
            for end in rows.reduce(partial(_ends, margin, j, values[places]), _stacked):
                lower[at], upper[at] = max(lower[at], end[0]), min(upper[at], end[1])
    if (lower == problem.lower).all() and (upper == problem.upper).all():
        return None
    return problem._replace(lower=lower, upper=upper)


@np.errstate(all="ignore")
def _ends(margin: Expression, j: int, values: Array, data: Data) -> Array:
    """How far value j can go each way, where the margin is straight in it."""
    distances, (slopes,) = margin.jacobian(values, data.x, (j,))
    ends = np.array([-np.inf, np.inf])
    for side, sign in enumerate((-1.0, 1.0)):
        closing = np.flatnonzero((distances >= 0.0) & (sign * slopes < 0.0))
        if len(closing):
            row, moved = closing[np.argmin(np.abs(distances / slopes)[closing])], values.copy()
            moved[j] -= distances[row] / slopes[row]
            left = margin.evaluate(moved, data.x[row : row + 1])[0]
            if abs(left) <= 64 * EPSILON * (distances[row] + abs(slopes[row] * moved[j])):
                ends[side] = moved[j]
    return ends[None]


def _margins(formula: Formula) -> list[Expression]:
    """What must not be negative for the formula to be defined, and depends on parameters."""
    graph, roots = formula.graph.copy(), set()
    for operation, operand, *_ in formula.graph.nodes:
        if operation in _DOMAINS and graph.parameters[operand]:
            for offset, combine in _DOMAINS[operation]:
                roots.add(graph.binary(combine, graph.constant(offset), operand))
    names = formula.feature_names
    return [Expression(Parsed(graph, root, formula.parameters), names) for root in sorted(roots)]


def _linearized(problem: Problem, edges: list[_Edge], values: Array) -> tuple[Array, Array]:
    """The margins, and a row of derivatives by the free parameters for each."""
    margins, slopes = np.empty(len(edges)), np.zeros((len(edges), len(values)))
    for k, ((margin, _, places), x) in enumerate(edges):
        used = parameters_of(margin)
        margins[k : k + 1], own = margin.jacobian(values[places], x, tuple(used))
        slopes[k, places[used]] = own[:, 0]
    return margins, slopes[:, problem.free]


@np.errstate(all="ignore")
def distances_to_edge(margin: Expression, free: tuple[int, ...], values: Array, x: Array) -> Array:
    """For each row, the relative change of the `free` values that takes it to the edge."""
    margins, slopes = margin.jacobian(values, x, free)
    distances: Array = margins / (np.abs(values[list(free)]) @ np.abs(slopes))
    return np.where(distances >= 0.0, distances, np.inf)


def _nearest_x(margin: Expression, free: tuple[int, ...], values: Array, data: Data) -> Array:
    """The different x that are near an edge, the nearest first. Each follows its distance."""
    distances = distances_to_edge(margin, free, values, data.x)
    near = np.flatnonzero(distances < _NEAR)
    near = near[np.unique(data.x[near], axis=0, return_index=True)[1]]
    near = near[np.argsort(distances[near])][: len(free) + 1]
    return np.column_stack((distances[near], data.x[near]))


def _blocking(domain: Domain, values: Array, edges: list[_Edge]) -> _Edge | None:
    """The nearest edge that does not follow from those already held, if one is near."""
    problem, near = domain.problem, []
    for constraint in domain.constraints:
        margin, rows, places = constraint
        if free := tuple(j for j in parameters_of(margin) if places[j] in problem.free):
            found = rows.reduce(partial(_nearest_x, margin, free, values[places]), _stacked)
            near += [(row[0], _Edge(constraint, row[None, 1:].copy())) for row in found]
    for _, edge in sorted(near, key=itemgetter(0)):
        if len(_pivots(problem, [*edges, edge], values)) > len(edges):
            return edge
    return None


def _stacked(first: Array, second: Array) -> Array:
    return np.vstack((first, second))


@np.errstate(all="ignore")
def _pivots(problem: Problem, edges: list[_Edge], values: Array) -> list[int]:
    """Among the free parameters, one to solve for from each edge, while they are independent."""
    slopes, pivots = _linearized(problem, edges, values)[1], []
    movable = (problem.lower < values) & (values < problem.upper)
    slopes *= (np.where(values, np.abs(values), 1.0) * movable)[problem.free]
    least = 1e-8 * np.abs(slopes).max(axis=1, initial=0.0)
    for k, row in enumerate(slopes):
        pivot = int(np.abs(row).argmax())
        if not abs(row[pivot]) > least[k]:
            break
        pivots.append(pivot)
        slopes[k + 1 :] -= np.outer(slopes[k + 1 :, pivot] / row[pivot], row)
    return pivots


@np.errstate(all="ignore")
def _place(
    problem: Problem,
    edges: list[_Edge],
    values: Array,
    inside: list[bool] | bool = False,
    pivots: list[int] | None = None,
) -> tuple[Array, Array]:
    """Values on the edges, by Newton's method. They are NaN if none are found within the bounds.

    With them come the derivatives of the free parameters by those that are not pivots.
    """
    pivots = _pivots(problem, edges, values) if pivots is None else pivots
    free, values = problem.free, values.copy()
    basis, slack = np.delete(np.eye(len(free)), pivots, axis=1), 0.0
    for _ in range(_NEWTON_STEPS if len(pivots) == len(edges) else 0):
        margins, slopes = _linearized(problem, edges, values)
        sizes = np.abs(slopes) @ np.abs(values[free])
        misses = margins - _INSIDE * sizes * inside
        if not np.isfinite(slopes).all() or (edges and not np.linalg.det(slopes[:, pivots])):
            break
        inverse, rounded = np.linalg.inv(slopes[:, pivots]), np.abs(misses) <= 64 * EPSILON * sizes
        if rounded.all() and (margins >= 0.0).all():
            basis[pivots] = -inverse @ slopes @ basis
            within = ((problem.lower <= values) & (values <= problem.upper)).all()
            return values if within else values * np.nan, basis
        slack += EPSILON * rounded.all()  # rounding must leave it on the defined side
        values[free[pivots]] -= inverse @ (misses - slack * sizes)
    return values * np.nan, basis


def _solve_on(domain: Domain, edges: list[_Edge], start: Solution) -> Solution:
    (core, rows, _), pivots = domain, _pivots(domain.problem, edges, start.values)
    options = core.options._replace(max_iterations=_ITERATIONS)
    reduced = core._replace(free=np.delete(core.free, pivots), options=options)
    state, place = resumed(reduced, start), partial(_place, core, edges, pivots=pivots)

    def proceed() -> None:
        values, basis = place(state.trial.values)
        trial = state.trial._replace(values=values, anchor=place(state.trial.anchor)[0])
        sums, whole, x_range = rows(trial) if callable(rows) else summary_at(core, rows, trial)
        columns = np.vstack((basis.T @ whole[:-1], whole[-1]))
        factor = np.zeros((len(columns), len(columns)))
        update_qr(factor, columns, len(whole))
        advance_with(reduced, state, Summary(sums, factor, x_range))

    with np.errstate(all="ignore"):
        solution = drive(reduced, state, proceed)
        values, basis = place(solution.values)
        statuses = np.full(len(core.free), Status.AT_BOUND.value)
        statuses[np.delete(np.arange(len(statuses)), pivots)] = solution.statuses
        directions = np.zeros((len(statuses), len(statuses)))
        directions[: len(reduced.free)] = solution.directions @ basis.T
    return solution._replace(values=values, statuses=statuses, directions=directions)
