"""The covariance of each series' parameters, the shared ones included.

A series' own estimates err by what its rows leave open with the shared ones held, plus what they
inherit from the error of those. The two parts are independent.
"""

import numpy as np

from fitwell.arrays import Array
from fitwell.models.curves.shared.solve import GlobalSolution
from fitwell.optimize.state import Status

# An own parameter is undetermined if it follows an undetermined shared one by this relative amount.
_FOLLOWS = 1e-6


class SeriesCovariance:
    """At unit noise. The last axis of each factor is the formula's parameters.

    Only the own parameters' columns are kept, since the shared ones' are the same in all series.
    """

    @np.errstate(all="ignore")
    def __init__(self, solution: GlobalSolution) -> None:
        experiment, each, shared = solution.experiment, solution.each, solution.shared
        self._shared, self._experiment = shared, experiment
        local, common, (count, size) = experiment.local, experiment.shared, each.values.shape
        self.own = np.zeros((count, len(local), size))
        """A factor of the first part, for each series."""
        determined = np.arange(len(local)) < each.numbers["rank"][:, None]
        self.own[:, :, local] = np.where(determined[:, :, None], each.directions, 0.0)
        is_free = experiment.groups.held == 0
        follows = solution.run.estimates.responses[:, :-1] * is_free[:, None, local]
        self.errors = errors = np.full((count, size), np.nan)
        errors[:, common] = np.where(is_free[:, common], shared.errors[list(common)], np.nan)
        parts = np.concatenate((self.own[:, :, local], shared.covariance_factor @ follows), axis=1)
        own_errors = np.hypot.reduce(parts, axis=1, initial=0.0)
        known = np.isfinite(each.errors[:, local])
        for j in np.flatnonzero(shared.statuses == Status.UNIDENTIFIABLE):
            change = np.abs(follows[:, j] * shared.values[common[j]])
            unmoved = change <= _FOLLOWS * (np.abs(each.values[:, local]) + own_errors)
            follows[:, j] *= ~unmoved
            known &= unmoved
        errors[:, local] = np.where(known, own_errors, np.nan)
        self._follows = follows

    def inherited(self, g: int) -> Array:
        """A factor of the second part, whose rows are the same sources of error in every series."""
        return self._followed(self._shared.covariance_factor, g)

    def undetermined(self, g: int) -> Array:
        """The directions that all series can take together without changing the fit."""
        return self._followed(self._shared.null_space, g)

    def _followed(self, directions: Array, g: int) -> Array:
        experiment = self._experiment
        whole = np.zeros((len(directions), self.errors.shape[1]))
        whole[:, experiment.shared] = directions * (
            1 - experiment.groups.held[g, experiment.shared]
        )
        whole[:, experiment.local] = directions @ self._follows[g]
        return whole
