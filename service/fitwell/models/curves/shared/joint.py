"""The shared parameters together with a few series' own, as one problem that can be profiled.

Its values are a block of all the formula's parameters for the shared ones, and another block for
each of those series. The other series are refitted and eliminated at every trial.
"""

from collections.abc import Sequence

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.models.curves.shared.covariance import SeriesCovariance
from fitwell.models.curves.shared.solve import GlobalSolution
from fitwell.numerics.qr import update_qr
from fitwell.optimize.evaluation import merge
from fitwell.optimize.problem import pass_work
from fitwell.optimize.solution import Solution
from fitwell.optimize.solve import summary_at
from fitwell.optimize.state import Summary, Trial

# What Python adds to a pass, in rough nanoseconds.
_OVERHEAD = 100_000


class Joint:
    def __init__(self, solution: GlobalSolution, members: Sequence[int], slack: float) -> None:
        """A series is refitted if it promises to gain more than `slack` for each row."""
        self._solution, self.members, self._slack = solution, members, slack
        experiment = self._experiment = solution.experiment
        shared, blocks = experiment.grouped.shared, 1 + len(members)
        self._indices = [self._block(k, g) for k, g in enumerate(members, 1)]
        held = experiment.groups.held
        own = [
            indices[j]
            for g, indices in zip(members, self._indices, strict=True)
            for j in experiment.local
            if not held[g, j]
        ]
        self.problem = shared._replace(
            free=np.array([*experiment.shared, *own]),
            lower=np.tile(shared.lower, blocks),
            upper=np.tile(shared.upper, blocks),
        )
        self.work = pass_work(experiment.grouped.whole, experiment.rows.n) + _OVERHEAD
        self._rows = [experiment.problem.model_rows(experiment.series[g][0]) for g in members]
        fitted = self.problem.free[:, None]
        self._selections = [(fitted == indices).astype(float) for indices in self._indices]
        """Each takes the formula's parameters, as a member has them, to the fitted values."""
        self._others = solution.run.pieces_without(members)

    def _block(self, k: int, g: int) -> Indices:
        experiment = self._experiment
        indices = np.arange(size := len(experiment.problem.names))
        common = np.isin(indices, experiment.shared) & (experiment.groups.held[g] == 0)
        return np.where(common, indices, k * size + indices)

    def index(self, g: int, j: int) -> int:
        """Among the values, that of parameter j of series g."""
        return int(self._indices[self.members.index(g)][j])

    def solution(self, covariance: SeriesCovariance) -> Solution:
        whole, shared, size = self._solution, self._solution.shared, len(self.problem.free)
        first = len(shared.statuses)
        inherited, undetermined = np.zeros((shared.rank, size)), np.zeros((shared.nullity, size))
        factor, null_space, statuses = [inherited], [undetermined], [shared.statuses]
        for g, selection in zip(self.members, self._selections, strict=True):
            inherited += covariance.inherited(g) @ selection.T
            undetermined += covariance.undetermined(g) @ selection.T
            own, local = whole.each.of(g), selection[:, self._experiment.local].T
            factor.append(own.covariance_factor @ local)
            null_space.append(own.null_space @ local)
            statuses.append(own.statuses[local.any(axis=1)])
        inherited[:, :first], undetermined[:, :first] = shared.covariance_factor, shared.null_space
        directions, rank = np.vstack([*factor, *null_space]), sum(map(len, factor))
        errors = np.concatenate([shared.errors, *covariance.errors[list(self.members)]])
        return shared._replace(
            cost=whole.cost,
            rank=rank,
            nullity=len(directions) - rank,
            values=np.concatenate([shared.values, *whole.each.values[list(self.members)]]),
            errors=errors,
            statuses=np.concatenate(statuses),
            directions=np.vstack((directions, np.zeros((size - len(directions), size)))),
        )

    def series_values(self, values: Array) -> Array:
        """The values of all the series, with the members' taken from these."""
        table = self._solution.each.values
        table = self._experiment.with_shared(table, values, slice(None))
        for g, indices in zip(self.members, self._indices, strict=True):
            table[g] = values[indices]
        return table

    def summarize(self, trial: Trial) -> Summary:
        solution, whole, size = (
            self._solution,
            self._experiment.grouped.whole,
            len(self.problem.free),
        )
        others = solution.run.summarize(trial, solution.each.values, self._slack, self._others)
        first, factor = len(others.factor) - 1, np.zeros((size + 1, size + 1))
        factor[:first, : first + 1], factor[-1, : first + 1] = others.factor[:-1], others.factor[-1]
        total = others._replace(factor=factor)
        for rows, indices, selection in zip(
            self._rows, self._indices, self._selections, strict=True
        ):
            own = Trial(trial.values[indices], trial.anchor[indices], trial.weighting)
            part = summary_at(whole, rows, own)
            columns = np.vstack((selection[:, whole.free] @ part.factor[:-1], part.factor[-1]))
            update_qr(factor, columns, len(part.factor))
            merge(total, part._replace(factor=np.zeros_like(factor)))
        return total
