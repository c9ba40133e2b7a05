"""The best global solution: from the given start, and from searched ones if that is in doubt."""

import math
from functools import cached_property

import numpy as np

from fitwell.arrays import Array
from fitwell.inference.goodness import FTest, deviance_test, f_test
from fitwell.inference.statistics import noise
from fitwell.models.curves.diagnosis import check_outcome
from fitwell.models.curves.labels import relabelled
from fitwell.models.curves.problem import may_search
from fitwell.models.curves.shared.experiment import Experiment
from fitwell.models.curves.shared.starts import is_settled, mended, pilots, searched_starts
from fitwell.optimize.groups.run import GroupedRun, solve_apart
from fitwell.optimize.problem import Loss
from fitwell.optimize.ranking import is_better
from fitwell.optimize.solution import Solution, Solutions
from fitwell.optimize.state import Stop

# Sharing that the separate fits reject at this level may have been fitted in a wrong minimum.
_REJECTED = 1e-3

# The series whose separate fits are looked at, and the most times that series are mended.
_INSPECTED, _MENDINGS = 4, 3


class GlobalSolution:
    """Where a descent from one set of starts ends."""

    def __init__(
        self, experiment: Experiment, each: Solutions, shared: Array, searched: bool
    ) -> None:
        """`each` has the series' solutions with the `shared` values held."""
        self.experiment, self.searched = experiment, searched
        self.run = GroupedRun(experiment.grouped, experiment.groups, each.values)
        estimated = experiment.spec.loss != "squared" and experiment.spec.loss_scale is None
        sigma = float(np.median(each.numbers["sigma"])) if estimated else 0.0
        self.shared = self.run.solve(shared, sigma)
        self.each = each if self.shared.stop == Stop.NOT_FINITE else self.run.conclude(self.shared)

    @cached_property
    def separate(self) -> Solutions:
        """Of each series alone, from here, and with the weights that it has here."""
        core, groups = self.experiment.problem.core, self.experiment.groups
        return solve_apart(core, groups, self.each.values, self.shared.loss_scale, rough=True)

    @property
    def rank(self) -> int:
        return self.shared.rank + int(self.each.numbers["rank"].sum())

    @property
    def cost(self) -> float:
        return float(self.each.numbers["cost"].sum())

    @cached_property
    def pooled(self) -> Solution:
        """The shared parameters' solution, with the rank and the sums of the whole fit."""
        sums = {name: float(self.each.numbers[name].sum()) for name in ("rss", "scatter")}
        scatter = sums["scatter"] if self.experiment.spec.loss == "squared" else self.shared.scatter
        return self.shared._replace(
            rank=self.rank, cost=self.cost, rss=sums["rss"], scatter=scatter
        )

    @property
    def noise(self) -> tuple[float, int | None]:
        if self.experiment.spec.noise == "poisson":
            return 1.0, None
        pooled = self.pooled
        return noise(pooled.scatter, pooled.rows, pooled.rank, self.experiment.rows.weighted_by)

    @cached_property
    def sharing_test(self) -> FTest:
        """An F test needs squared residuals. Under a robust loss there is none."""
        if self.experiment.problem.core.objective.loss != Loss.SQUARED:
            return {"f": math.nan, "p_value": math.nan}
        n, apart = self.experiment.rows.n, self.separate.numbers
        cost, apart_cost = self.cost, float(apart["cost"].sum())
        test = deviance_test if self.experiment.spec.noise == "poisson" else f_test
        return test(cost, n - self.rank, apart_cost, n - int(apart["rank"].sum()))


def solve_global(experiment: Experiment, found: list[GlobalSolution]) -> GlobalSolution:
    """`found` gains each solution as it is reached, so that they outlast a deadline."""
    starts, best = experiment.starts, None
    if not np.isnan(starts).any():
        best = _descend(experiment, starts, found, searched=False)
        if not may_search(experiment.spec) or not _is_doubtful(best):
            return _checked(_conventional(best, found))
        if not best.shared.singular:  # from far along a slide, a fit only slides further
            starts = best.each.values
    for values in searched_starts(experiment, starts):
        rival = _descend(experiment, values, found, searched=True)
        if best is None or is_better(rival.shared, best.shared):
            best = rival
    assert best is not None
    return _checked(_conventional(best, found))


def improved(
    solution: GlobalSolution, starts: Array, found: list[GlobalSolution]
) -> GlobalSolution | None:
    """The solution from other starts, if it is better."""
    rival = _conventional(_descend(solution.experiment, starts, found, searched=True), found)
    return rival if rival.shared.converged and is_better(rival.shared, solution.shared) else None


def _conventional(solution: GlobalSolution, found: list[GlobalSolution]) -> GlobalSolution:
    """The same curves under a preset's usual labels, if the sharing and the bounds allow that."""
    experiment, problem = solution.experiment, solution.experiment.problem
    if experiment.spec.preset is None:
        return solution
    values = solution.each.values
    twins = relabelled(problem, experiment.spec, values)
    allowed = (problem.lower <= twins) & (twins <= problem.upper)
    consistent = experiment.with_shared(twins, twins[0], slice(None)) == twins
    if (twins == values).all() or not (allowed & consistent).all():
        return solution
    return _descend(experiment, twins, found, solution.searched)


def _descend(
    experiment: Experiment, starts: Array, found: list[GlobalSolution], searched: bool
) -> GlobalSolution:
    """Fit the series at the shared values of the starts, then all together, and mend them."""
    local, groups = experiment.grouped.local, experiment.groups
    shared = _typical(experiment, starts)
    each = solve_apart(local, groups, experiment.with_shared(starts, shared, slice(None)))
    if searched and (better := mended(experiment, each, shared)) is not None:
        each = solve_apart(local, groups, better)
    found.append(solution := GlobalSolution(experiment, each, shared, searched))
    for _ in range(_MENDINGS if may_search(experiment.spec) else 0):
        shared = solution.shared.values
        if (better := mended(experiment, solution.each, shared)) is None:
            break
        rival = GlobalSolution(experiment, solve_apart(local, groups, better), shared, True)
        if not is_better(rival.shared, solution.shared):
            break
        found.append(solution := rival)
    return solution


def _typical(experiment: Experiment, starts: Array) -> Array:
    """For each parameter, the middle one of the starts of the series that do not hold it."""
    held = experiment.groups.held
    ordered = np.sort(np.where(held, np.inf, starts), axis=0)
    middle = np.maximum(len(starts) - held.sum(axis=0) - 1, 0) // 2
    values: Array = ordered[middle, np.arange(starts.shape[1])]
    return np.where(np.isinf(values), starts[0], values)


def _is_doubtful(solution: GlobalSolution) -> bool:
    experiment, shared = solution.experiment, solution.shared
    if experiment.spec.max_iterations is not None and shared.stop == Stop.MAX_ITERATIONS:
        return False
    if not shared.converged or shared.nullity or shared.singular:
        return True
    if not (solution.sharing_test["p_value"] or 0.0) > _REJECTED:
        return True
    for g in pilots(experiment, _INSPECTED).tolist():
        spec, problem = experiment.alone(g)
        if not is_settled(problem, spec, experiment.series[g][0], solution.separate.of(g)):
            return True
    return False


def _checked(solution: GlobalSolution) -> GlobalSolution:
    """Refuse a solution on behalf of the first series that it does not fit at all."""
    experiment, numbers = solution.experiment, solution.each.numbers
    usual = (numbers["rss"] + numbers["tss"] < 1e280) & ~numbers["nonpositive"]
    if not usual.all() or not solution.shared.tss > 1e-240:
        g = int(usual.argmin())
        own = solution.each.of(g)
        stop = own.stop if own.stop == Stop.NOT_FINITE else Stop.PRECISION_LIMIT
        spec, problem = experiment.alone(g)
        with experiment.pointing_at(g):
            check_outcome(problem, spec, experiment.series[g][0], own._replace(stop=stop))
    return solution
