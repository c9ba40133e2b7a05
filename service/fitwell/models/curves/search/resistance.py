"""The search under a loss that outliers of high leverage can capture."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Data, Rows
from fitwell.errors import DegenerateData
from fitwell.models.curves.local import LocalFits
from fitwell.models.curves.problem import FormulaProblem
from fitwell.models.curves.search.starts import find_starts, surrogates
from fitwell.optimize.problem import Loss, Objective
from fitwell.optimize.robust.estimates import robust_solution, s_estimate, trial_rows
from fitwell.optimize.robust.outliers import residual_sizes
from fitwell.optimize.robust.subsets import halves
from fitwell.optimize.solution import Solution

# The search is repeated without stretches of x: those of this share, and that begin at these.
_STRETCH, _BEGINNINGS = 0.42, (0.0, 0.145, 0.29, 0.435, 0.58)

# It does so along this many features.
_FEATURES = 3

# The variances that a nonlinear parameter may explain by picking the best stretch of noise.
_CHANCE = 12.0


def resistant(
    problem: FormulaProblem,
    rows: Rows,
    start: Array,
    descend: LocalFits,
    pilot: Solution,
    in_doubt: bool,
) -> tuple[Solution, bool]:
    """As `robust_solution`. Afterwards `descend` keeps to its σ."""
    core, data = problem.core, trial_rows(problem.core, rows)
    is_linear = problem.ratio is None and set(problem.free) <= set(problem.formula.linear)
    starts = [pilot.values] if np.isnan(start).any() else [pilot.values, start]
    if (in_doubt and not is_linear) or problem.ratio is not None:
        starts += _starts_from_parts(problem, data, start, pilot)

    def descend_under(objective: Objective, values: Array) -> Solution:
        descend.use(objective)
        return descend(values)

    trial, chance = problem.model_rows(data), 0.0 if is_linear else _CHANCE
    found = s_estimate(core, trial, starts)
    return robust_solution(core, descend.rows, trial, pilot, found, descend_under, chance)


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
