"""The starts that a formula offers to the MM-estimator."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Data, Rows, sample
from fitwell.errors import DegenerateData
from fitwell.models.curves.problem import FormulaProblem
from fitwell.models.curves.search.starts import find_starts, surrogates
from fitwell.optimize.problem import Loss
from fitwell.optimize.robust.estimates import (
    ProblemFitter,
    halves,
    mm_estimate,
    s_estimate,
    trial_size,
)
from fitwell.optimize.robust.outliers import residual_sizes
from fitwell.optimize.solution import Solution

# The search is repeated without stretches of x: those of this share, and that begin at these.
_STRETCH, _BEGINNINGS = 0.42, (0.0, 0.145, 0.29, 0.435, 0.58)

# It does so along this many features.
_FEATURES = 3

# The variances that a nonlinear parameter may explain by picking the best stretch of noise.
_CHANCE = 12.0


def robust_solution(
    problem: FormulaProblem,
    fitter: ProblemFitter,
    rows: Rows,
    start: Array,
    pilot: Solution,
    is_sound: bool,
) -> tuple[Solution, bool]:
    """`mm_estimate` for a formula. If the pilot `is_sound`, its residuals look like noise."""
    is_linear = problem.ratio is None and set(problem.free) <= set(problem.formula.linear)
    starts = [pilot.values] if np.isnan(start).any() else [pilot.values, start]
    if not (is_sound or is_linear) or problem.ratio is not None:
        trial = sample(rows, trial_size(fitter.parameters))
        starts += _starts_from_parts(problem, trial, start, pilot)
    return mm_estimate(fitter, s_estimate(fitter, starts), pilot, 0.0 if is_linear else _CHANCE)


def _starts_from_parts(
    problem: FormulaProblem, data: Data, start: Array, pilot: Solution
) -> list[Array]:
    """Outliers can draw the search to a curve from which no fit to a subset finds its way."""
    core, size, starts = problem.core, len(problem.free), []
    weighted = surrogates(core.objective._replace(loss=Loss.SQUARED.value), data, size)[0]
    sizes = residual_sizes(core, pilot.values, problem.model_rows(data))
    keys = np.column_stack((sizes, data.y, abs(data.y - np.median(data.y))))
    box = problem.lower, problem.upper, core.options.seed
    for kept in (*halves(keys)[:-1], *_without_stretches(data)):
        if len(kept) > size:
            with suppress(DegenerateData):  # the outliers that are left drew it out of range
                starts += find_starts(problem.formula, weighted.take(np.sort(kept)), start, *box)
    return starts


def _without_stretches(data: Data) -> Iterator[Indices]:
    beginnings = _BEGINNINGS if data.x.shape[1] == 1 else (_BEGINNINGS[0], _BEGINNINGS[-1])
    for feature in data.x.T[:_FEATURES]:
        order = feature.argsort(kind="stable")
        for beginning in beginnings:
            first, last = round(beginning * data.n), round((beginning + _STRETCH) * data.n)
            yield np.delete(order, slice(first, last))
