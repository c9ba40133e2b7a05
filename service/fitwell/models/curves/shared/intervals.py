"""Intervals of a global fit: of the shared parameters, of each series' own, and across series.

A limit is that of the whole fit, with every series refitted. For each series' own parameters that
would take time in the square of their number. But among many series, one hardly moves the shared
parameters. So its own are then profiled with those held, on a contour that is widened by as much
as they widen the standard error.
"""

from typing import NamedTuple

import numpy as np

from fitwell.arrays import Array, or_empty
from fitwell.inference.profiles.quantities import (
    Threshold,
    estimate_linearly,
    quantities_of,
    threshold_of,
)
from fitwell.inference.profiles.solve import linear_intervals, profile, profile_each
from fitwell.inference.statistics import critical_value
from fitwell.models.curves.shared.covariance import SeriesCovariance
from fitwell.models.curves.shared.derived import Derivations, Quantity
from fitwell.models.curves.shared.joint import Joint
from fitwell.models.curves.shared.solve import GlobalSolution
from fitwell.models.iterative import joined
from fitwell.optimize.problem import Objective, flattened
from fitwell.runtime.deadline import if_time_allows
from fitwell.runtime.threads import parallel_map, spans

# The columns of a table of estimates, as in `profiles.state.Estimate`.
VALUE, ERROR, LOWER, UPPER, UNFINISHED = range(5)

# The most series whose own limits are those of the whole fit. Those are chosen whose limits might
# otherwise be off the most, and only if by more than this share.
_MOST_EXACT, _ACCURACY = 24, 0.005

# However linear the shared parameters' profiles are, their effect on a series is taken to bend by
# this share.
_LEAST_BEND = 0.03

# The refits of the other series may leave this share of the threshold ungained.
_SLACK = 1e-3

_SERIES_PER_PIECE = 64


class GlobalIntervals(NamedTuple):
    covariance: SeriesCovariance
    series: Array
    """For each series, a table of every parameter and then of its derived quantities."""
    shared: Array
    """A table of the shared parameters."""
    across: Array
    """A table of the quantities that name series."""
    lowest: Array | None
    """Values for every series that a profile met, and that cost less than the solution."""


class _Profiler:
    def __init__(self, solution: GlobalSolution) -> None:
        self.solution, self.covariance = solution, SeriesCovariance(solution)
        spec, shared = solution.experiment.spec, solution.shared
        variance, dof = solution.noise
        critical = critical_value(spec.level, dof)
        self.threshold = threshold_of(shared, critical, variance, np.inf if dof is None else dof)
        self.profiles = spec.intervals == "profile" and shared.converged
        self.lowest: Array | None = None

    def joint(self, members: list[int]) -> Joint:
        return Joint(
            self.solution, members, _SLACK * self.threshold.rise / self.solution.shared.rows
        )

    def estimate(self, joint: Joint, parameters: list[int], derived: list[Quantity]) -> Array:
        problem = self.solution.experiment.problem
        linear = [j for j in joint.problem.free if j % len(problem.names) in problem.formula.linear]
        quantities = quantities_of(joint.problem, parameters, derived, linear)
        solution, threshold = joint.solution(self.covariance), self.threshold
        if self.profiles:
            found = profile(
                joint.problem, joint.summarize, solution, threshold, quantities, joint.work
            )
            if found.lowest is not None:
                self.lowest = joint.series_values(found.lowest)
        else:
            found = linear_intervals(solution, threshold, quantities)
        return np.column_stack((found.estimates, found.unfinished))


def global_intervals(solution: GlobalSolution, derivations: Derivations) -> GlobalIntervals:
    experiment, profiler = solution.experiment, _Profiler(solution)
    shared, size, held = (
        list(experiment.shared),
        len(experiment.problem.names),
        experiment.groups.held,
    )
    table = _linear_table(profiler, list(derivations.of_each.values()))
    across = [np.empty((0, UNFINISHED + 1))]
    for function, places in derivations.across.values():
        joint = profiler.joint(sorted({g for g, _ in places if g is not None}))
        indices = [j if g is None else joint.index(g, j) for g, j in places]
        across.append(profiler.estimate(joint, [], [(function, indices)]))
    if not profiler.profiles:
        common = _linear(
            solution.shared.values[shared], solution.shared.errors[shared], profiler.threshold
        )
        return GlobalIntervals(profiler.covariance, table, common, np.vstack(across), None)

    # What depends on the shared parameters alone is the same in every series that shares them.
    derived = dict(enumerate(derivations.of_each.values(), size))
    alike = {q: one for q, one in derived.items() if {*one[1]}.isdisjoint(experiment.local)}
    common = profiler.estimate(profiler.joint([]), shared, [*alike.values()])
    for q, row in zip([*shared, *alike], common, strict=True):
        table[~held[:, [q] if q < size else alike[q][1]].any(axis=1), q] = row
    own = {q: one for q, one in derived.items() if q not in alike}
    exact = _exact_series(profiler, common[: len(shared)])
    if len(exact) < len(table):
        _widened(profiler, table, own)
    for g in exact if experiment.local else ():
        joint, local = profiler.joint([g]), [j for j in experiment.local if not held[g, j]]
        functions = [(f, [joint.index(g, j) for j in used]) for f, used in own.values()]
        table[g, [*local, *own]] = profiler.estimate(
            joint, [joint.index(g, j) for j in local], functions
        )
    return GlobalIntervals(
        profiler.covariance, table, common[: len(shared)], np.vstack(across), profiler.lowest
    )


def _linear(values: Array, unit_errors: Array, threshold: Threshold) -> Array:
    errors = threshold.deviation * unit_errors
    margins = threshold.critical * errors
    return np.stack((values, errors, values - margins, values + margins, 0.0 * values), axis=-1)


@np.errstate(all="ignore")
def _linear_table(profiler: _Profiler, derived: list[Quantity]) -> Array:
    """By the delta method, for all the series at once."""
    each, covariance = profiler.solution.each, profiler.covariance
    values, errors = [each.values], [covariance.errors]
    experiment = profiler.solution.experiment
    held = experiment.groups.held | (experiment.problem.lower == experiment.problem.upper)
    for function, used in derived:
        pairs = [function.gradient(theta) for theta in each.values.take(used, axis=1)]
        gradients = np.array([gradient for _, gradient in pairs]) * (1 - held[:, used])
        unknown = (np.isnan(covariance.errors[:, used]) & (gradients != 0.0)).any(axis=1)
        parts = [
            np.vstack((covariance.own[g], covariance.inherited(g)))[:, used] @ gradient
            for g, gradient in enumerate(gradients)
        ]
        error = np.hypot.reduce(parts, axis=1, initial=0.0)
        values.append(np.array([[value] for value, _ in pairs]))
        errors.append(np.where(unknown | held[:, used].all(axis=1), np.nan, error)[:, None])
    return _linear(np.hstack(values), np.hstack(errors), profiler.threshold)


@np.errstate(all="ignore")
def _exact_series(profiler: _Profiler, shared: Array) -> list[int]:
    """The widened contour errs by the inherited share of the variance, times its bend."""
    solution, each = profiler.solution, profiler.solution.each
    reaches = np.abs(shared[:, LOWER : UPPER + 1] - shared[:, VALUE, None])
    bends = np.abs(reaches / (profiler.threshold.critical * shared[:, ERROR, None]) - 1.0)
    bend = max(np.nan_to_num(bends, nan=1.0, posinf=1.0).max(), _LEAST_BEND)
    inherited = 1.0 - (each.errors / profiler.covariance.errors)[:, solution.experiment.local] ** 2
    misses = bend * np.nan_to_num(inherited, nan=1.0).max(axis=1, initial=0.0)
    misses[solution.experiment.groups.held[:, solution.experiment.problem.free].any(axis=1)] = 1.0
    chosen = np.argsort(-misses, kind="stable")[:_MOST_EXACT]
    return sorted(chosen[misses[chosen] > _ACCURACY].tolist())


@np.errstate(all="ignore")
def _widened(profiler: _Profiler, table: Array, derived: dict[int, Quantity]) -> None:
    """Profile each series with the shared values held. One that fixes values stays linear."""
    solution, experiment = profiler.solution, profiler.solution.experiment
    problem = experiment.grouped.local
    linear = {*experiment.local} <= {*experiment.problem.formula.linear}
    unbounded = np.isinf([problem.lower[problem.free], problem.upper[problem.free]]).all()
    quadratic = (
        linear and unbounded and problem.objective == Objective() and not experiment.problem.ratio
    )
    solved = experiment.problem.formula.linear
    wanted = {
        j: quantities_of(problem, [j], (), solved) for j in (() if quadratic else experiment.local)
    }
    wanted |= {q: quantities_of(problem, [], [one], solved) for q, one in derived.items()}
    plain = [g for g, (_, own) in enumerate(experiment.series) if not own.get("fixed")]

    def fill(piece: slice) -> None:
        members = plain[piece]
        solutions = tuple(column[members] for column in solution.each)
        datas = [experiment.series[g][0] for g in members]
        rows, edges = (
            experiment.problem.model_rows(joined(datas)),
            np.cumsum([0, *(data.n for data in datas)]),
        )
        for q, quantities in wanted.items():
            thresholds, found = (
                np.tile(profiler.threshold, (len(members), 1)),
                np.empty((len(members), 1, 4)),
            )
            estimate_linearly((*quantities,), solutions, thresholds, found)
            widening = np.nan_to_num(
                table[members, q, ERROR] / found[:, 0, ERROR], nan=1.0, posinf=1.0
            )
            thresholds *= widening[:, None] ** [2, 1, 0]
            estimate_linearly((*quantities,), solutions, thresholds, found)
            columns, flags = (
                (rows.x, rows.y, or_empty(rows.weights), edges),
                np.zeros((len(members), 2), bool),
            )
            profile_each(
                flattened(problem),
                (*quantities,),
                *columns,
                rows.n,
                solutions,
                thresholds,
                found,
                flags,
            )
            table[members, q, LOWER:] = np.column_stack((found[:, 0, LOWER:], flags.any(axis=1)))

    if wanted:
        table[np.ix_(plain, list(wanted), [UNFINISHED])] = True
        if_time_allows(lambda: parallel_map(fill, spans(len(plain), _SERIES_PER_PIECE)))
