"""Intervals of a global fit: of the shared parameters, of each series' own, and across series.

A limit is that of the whole fit, with every series refitted. For each series' own parameters that
would take time in the square of their number. But among many series, one hardly moves the shared
parameters. So its own are then profiled with those held, on a contour that is widened by as much
as they widen the standard error.
"""

from typing import NamedTuple

import numpy as np

from fitwell.arrays import Array
from fitwell.inference.profiles.quantities import quantities_of
from fitwell.inference.profiles.solve import (
    Threshold,
    linear_intervals,
    profile,
    profile_each,
    threshold_of,
)
from fitwell.models.curves.shared.covariance import SeriesCovariance
from fitwell.models.curves.shared.derived import Derivations, Quantity
from fitwell.models.curves.shared.joint import Joint
from fitwell.models.curves.shared.solve import GlobalSolution
from fitwell.models.iterative import joined
from fitwell.optimize.problem import Objective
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
        self.threshold = threshold_of(shared, spec.level, *solution.noise)
        self.profiles = spec.intervals == "profile" and shared.converged
        self.lowest: Array | None = None

    def joint(self, members: list[int]) -> Joint:
        return Joint(
            self.solution, members, _SLACK * self.threshold.rise / self.solution.shared.rows
        )

    def estimate(self, joint: Joint, parameters: list[int], derived: list[Quantity]) -> Array:
        quantities = quantities_of(joint.problem, parameters, derived)
        solution, threshold = joint.solution(self.covariance), self.threshold
        if self.profiles:
            found = profile(
                joint.problem, joint.summarize, solution, threshold, quantities, joint.work
            )
            if found.lowest is not None:
                self.lowest = joint.series_values(found.lowest)
        else:
            (found,) = linear_intervals(joint.problem, [solution], [threshold], quantities)
        return np.array(found.estimates, float).reshape(-1, UNFINISHED + 1)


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
    problem, (rise, deviation, critical) = experiment.grouped.local, profiler.threshold
    linear = {*experiment.local} <= {*experiment.problem.formula.linear}
    unbounded = np.isinf([problem.lower[problem.free], problem.upper[problem.free]]).all()
    quadratic = (
        linear and unbounded and problem.objective == Objective() and not experiment.problem.ratio
    )
    wanted = {j: quantities_of(problem, [j]) for j in (() if quadratic else experiment.local)}
    wanted |= {q: quantities_of(problem, [], [one]) for q, one in derived.items()}
    plain = [g for g, (_, own) in enumerate(experiment.series) if not own.get("fixed")]

    def fill(piece: slice) -> None:
        members = plain[piece]
        solutions, datas = (
            [solution.each.of(g) for g in members],
            [experiment.series[g][0] for g in members],
        )
        rows, edges = (
            experiment.problem.model_rows(joined(datas)),
            np.cumsum([0, *(data.n for data in datas)]),
        )
        for q, quantities in wanted.items():
            held = linear_intervals(
                problem, solutions, [profiler.threshold] * len(members), quantities
            )
            widening = table[members, q, ERROR] / [one.estimates[0][ERROR] for one in held]
            factors = np.nan_to_num(widening, nan=1.0, posinf=1.0).tolist()
            thresholds = [Threshold(rise * w * w, deviation * w, critical) for w in factors]
            found = profile_each(problem, rows, solutions, thresholds, quantities, edges)
            for g, one in zip(members, found, strict=True):
                if one is not None:
                    table[g, q, LOWER:] = one.estimates[0][LOWER:]

    if wanted:
        table[np.ix_(plain, list(wanted), [UNFINISHED])] = True
        if_time_allows(lambda: parallel_map(fill, spans(len(plain), _SERIES_PER_PIECE)))
