"""The search for the best solution of a global fit.

A few series are fitted alone by the stages of a batch, which proposes shared values. With those
held, the same search then looks for a better minimum of each series' own parameters.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Chunk, sample
from fitwell.errors import FitwellError
from fitwell.inference.statistics import POOR_FIT
from fitwell.models.curves import labels
from fitwell.models.curves.local import minimize
from fitwell.models.curves.problem import may_search
from fitwell.models.curves.results import CurveFits
from fitwell.models.curves.search.budgets import search_budgets
from fitwell.models.curves.search.canonical import misordered, wrap_angles
from fitwell.models.curves.search.separable import separated
from fitwell.models.curves.search.stage import find_best
from fitwell.models.curves.shared.solution import GlobalProblem, GlobalSolution, Part, SeriesFits
from fitwell.optimize.groups import fit_each, residuals_of_each
from fitwell.optimize.problem import Loss, Objective, Options
from fitwell.optimize.robust.estimates import local_estimate, mm_estimate, needs_start
from fitwell.optimize.robust.outliers import Residuals
from fitwell.optimize.solution import Solution, Solutions, demerit, is_better, new_solutions
from fitwell.optimize.state import Stop
from fitwell.runtime.threads import parallel_map

# This many series are searched alone, and every third of those lends its values to the others.
_SAMPLED, _LENDING = 8, 3

# With up to this many series, several candidates for the shared values are followed to the end.
_FEW_SERIES, _CANDIDATES = 32, 3

# With fewer rows than this for each parameter, a series says little alone. One curve through so
# many rows of all the series is then a candidate too.
_SHORT, _POOLED_ROWS = 3, 2_000

# A series has found another minimum if its cost falls by this share. All are then fitted again, at
# most so many times.
_GAIN, _ROUNDS = 1e-4, 3

# Outliers have not masked a series if a robust loss at the noise's scale counts this share of it.
_MOST_ROWS = 0.8

_UNCONVERGED = Stop.MAX_ITERATIONS.value


class GlobalSearch:
    """Finds the best solution. What it has reached outlasts a deadline."""

    def __init__(self, problem: GlobalProblem) -> None:
        self.problem, count = problem, len(problem.chunk)
        self.sampled = np.arange(min(_SAMPLED, count)) * count // min(_SAMPLED, count)
        """The series that are fitted alone, spread over all."""
        self.best: GlobalSolution | None = None
        self.given: GlobalSolution | None = None
        """The solution from a full `initial`."""
        self.exchanged: GlobalSolution | None = None
        """Another minimum, at which two subtracted rates have each other's roles."""
        self.is_searched = False
        """Whether the best solution came from a search."""
        # The start is also in doubt once a sampled series finds a better minimum by itself.
        self._is_in_doubt = problem.spec.search == "always"
        self._refusals: list[FitwellError] = []

    def solve(self) -> GlobalSolution:
        problem, objective = self.problem, self.problem.grouped.shared.objective
        if objective.loss == Loss.SQUARED:
            return self._lowest(problem, None)
        # Estimated along with the fit, σ would grow as outliers drag the curves, and let in more of
        # them. So the start is sought at the scale of the series that are fitted alone.
        size, sizes = len(problem.plan.problem.free), problem.chunk.sizes[self.sampled].tolist()
        if may_search(problem.spec) and any(needs_start(objective, size, n) for n in sizes):
            alone = self._fit_sample(problem.starts)
            start = self._lowest(problem.under(_at_scale_of(alone, objective)), alone)
            return self._robust(lambda fitter: mm_estimate(fitter, start.values)[0])
        local = self._lowest(problem, None)
        return self._robust(lambda fitter: local_estimate(fitter, fitter.noted(local)))

    def _robust(self, estimate: Callable[["GlobalFitter"], Solution]) -> GlobalSolution:
        found = estimate(fitter := GlobalFitter(self.problem))
        self.best = best = next(one for one in fitter.latest if one.values is found.values)
        if found.directions is not best.shared.directions:
            best.smoothed = fitter.latest[-1]
            best.shared = found._replace(values=best.shared.values, rank=best.shared.rank)
            vars(best).pop("pooled", None)
        return best

    def improve(self, starts: Array) -> GlobalSolution | None:
        """The solution from other starts, if it is better than the best so far."""
        known = self.best
        assert known is not None
        self._descend(known.problem, starts)
        return None if self.best is known else self._relabel()

    def _lowest(self, problem: GlobalProblem, alone: Solutions | None) -> GlobalSolution:
        starts, spec = problem.starts, problem.spec
        if not np.isnan(starts).any():
            self.best = self.given = GlobalSolution(problem, starts)
            is_cut = spec.max_iterations is not None and self.best.shared.stop == _UNCONVERGED
            if is_cut or not may_search(spec):
                return self._relabel()
            self._search_series(self.best)
            if not self.best.shared.singular:  # or each series would only diverge further
                starts = self.best.values
        alone = alone or self._fit_sample(starts)
        if self.best is None or self._is_in_doubt or self.best.is_doubtful:
            for values in self._candidates(problem, alone):
                self._descend(problem, values)
        return self._relabel()

    def _descend(self, problem: GlobalProblem, starts: Array) -> None:
        self._keep(solution := GlobalSolution(problem, starts))
        self._search_series(solution)

    def _keep(self, solution: GlobalSolution) -> None:
        if self.best is None or is_better(solution.shared, self.best.shared):
            self.best, self.is_searched = solution, True

    def _search_series(self, solution: GlobalSolution) -> None:
        """Go on from any better minimum that a series has with the shared parameters held."""
        problem = solution.problem
        for _ in range(0 if problem.sharing.has_one_own_minimum else _ROUNDS):
            values = solution.own.values
            if (better := _searched(values, solution.parts)) is values:
                return
            last, solution = solution, GlobalSolution(problem, better)
            if not is_better(solution.shared, last.shared):
                return
            self._keep(solution)

    def _relabel(self) -> GlobalSolution:
        """The best solution under its canonical labels, where the sharing allows them."""
        best = self.best
        assert best is not None
        problem, plan, values = best.problem, best.problem.plan, best.values.copy()
        single = plan.problem
        wrap_angles(values, single.symmetries.periods, problem.starts, single.lower, single.upper)
        if swapped := labels.usual_labels(plan, best.own.numbers, values):
            which, twins = swapped
            if len(which) == len(values) or (twins == values[which])[:, problem.shared].all():
                values[which] = twins
        if best.shared.converged and (values != best.values).any():
            refit = GlobalSolution(problem, values)
            is_swapped = labels.usual_labels(plan, refit.own.numbers, refit.values)
            if refit.shared.converged and not is_swapped:
                self.best = best = refit
        return self._order_rates(best)

    def _order_rates(self, best: GlobalSolution) -> GlobalSolution:
        """Sharing ka with the rates swapped is sharing CL/V, which may well fit a little better.

        So the usual order holds unless the series reject it, and the other one is noted.
        """
        problem, self.exchanged = best.problem, None
        single, values = problem.plan.problem, best.values.copy()
        symmetries = single.symmetries
        is_open = symmetries.rates and np.isnan(problem.starts[:, symmetries.rates]).all()
        if not (is_open and best.shared.converged and misordered(symmetries, values).all()):
            return best
        owners, twins = labels.equivalent_values(single, problem.chunk, values)
        if not len(owners):
            return best
        values[:], values[owners] = np.median(twins, axis=0), twins
        ordered = GlobalSolution(problem, values)
        if ordered.shared.converged and not misordered(symmetries, ordered.values).all():
            is_kept = ordered.sharing_test[1] >= POOR_FIT or not is_better(
                best.shared, ordered.shared
            )
            self.best, self.exchanged = (ordered, best) if is_kept else (best, ordered)
            return self.best
        return best

    def _fit_sample(self, starts: Array) -> Solutions:
        """The best fit of each sampled series alone, without its covariance."""
        problem, size = self.problem, starts.shape[1]
        alone = new_solutions(len(self.sampled), 0, size, 0)
        for plan, positions, chunk in problem.parts_of(self.sampled):
            fits, at = CurveFits(plan, chunk, ()), self.sampled.searchsorted(positions)
            minimize(plan, chunk, starts[positions], fits)
            find_best(plan, chunk, starts[positions], fits)
            alone.numbers[at], alone.values[at] = fits.solutions[:2]
            self._is_in_doubt |= bool(fits.searched.any())
            for k, error in fits.errors.items():
                alone.numbers["stop"][at[k]] = Stop.NOT_FINITE
                self._refusals.append(problem.locate(error, positions.item(k)))
        return alone

    def _candidates(self, problem: GlobalProblem, alone: Solutions) -> Iterator[Array]:
        """Values for every series, for each promising choice of the shared ones, the best first."""
        sampled, numbers = self.sampled, alone.numbers
        is_fitted = numbers["stop"] != Stop.NOT_FINITE.value
        if self._refusals and not is_fitted.any():
            raise self._refusals[0]
        separate = np.where(is_fitted[:, None], alone.values, alone.values[is_fitted.argmax()])
        problem = problem.under(_at_scale_of(alone, problem.grouped.shared.objective))
        # A candidate is some values, and the sampled series' own fits that go with them.
        candidates = [(values, separate) for values in (np.median(separate, axis=0), *separate)]
        if numbers["nullity"].any() or (numbers["rows"] < _SHORT * numbers["rank"]).any():
            candidates += [(values, separate) for values in _pooled_fit(problem)]
        usual, candidates = len(candidates), candidates + _exchanged(problem, sampled, separate)

        shared = np.array([values for values, _ in candidates]).repeat(len(sampled), axis=0)
        tries = [np.concatenate([own for _, own in candidates]), shared]
        ranking, objective = problem, problem.grouped.shared.objective
        if objective.loss == Loss.HUBER:  # which would favour a curve through the outliers
            ranking = problem.under(objective._replace(loss=Loss.CAUCHY.value))
        values, costs = _best_of_tries(ranking, np.tile(sampled, len(candidates)), shared, tries)
        totals = costs.reshape(len(candidates), -1).sum(axis=1)
        totals[usual:] *= 1.0 + _GAIN  # so that the usual labels win a tie
        order = np.unique(totals, return_index=True)[1]
        for k in order[: _CANDIDATES if len(problem.chunk) <= _FEW_SERIES else 1].tolist():
            yield _for_all(problem, sampled, values[k * len(sampled) : (k + 1) * len(sampled)])


def _exchanged(
    problem: GlobalProblem, sampled: Indices, separate: Array
) -> list[tuple[Array, Array]]:
    """Candidates with two rates or like terms exchanged.

    One series cannot tell which of two exponentials has the shared lifetime, but several can.
    """
    single, groups = problem.plan.problem, problem.groups.take(sampled)
    _, twins = labels.equivalent_values(single, problem.chunk.take(sampled), separate)
    candidates = [(values, separate) for values in twins]
    for one, other in separated(single.formula, single.free).like_components:
        starts = separate.copy()
        starts[:, one + other] = separate[:, other + one]
        starts = starts.clip(single.lower, single.upper)
        starts = problem.with_shared(starts, starts, sampled)  # to restore what each series fixes
        own = fit_each(problem.grouped.whole, groups, starts, separate, guarded=True)[0]
        candidates.append((np.median(own, axis=0), own))
    return candidates


def _at_scale_of(alone: Solutions, objective: Objective) -> Objective:
    """A robust objective with its scale held at the lower quartile of these fits' scales.

    Outliers that have masked each other only ever raise a series' scale.
    """
    numbers = alone.numbers
    if objective.loss == Loss.SQUARED or objective.loss_scale:
        return objective
    usable = (numbers["stop"] < _UNCONVERGED) & (numbers["rows"] > numbers["rank"] + 1)
    scale = np.quantile(numbers["loss_scale"][usable], 0.25) if usable.any() else 0.0
    return objective._replace(loss_scale=float(scale))


def _pooled_fit(problem: GlobalProblem) -> list[Array]:
    """The values of one curve through the rows of all the series, if there is one."""
    plan, chunk = problem.plan, Chunk.of(sample(problem.chunk.rows, _POOLED_ROWS))
    fits, start = CurveFits(plan, chunk, ()), np.array([plan.problem.start({})])
    minimize(plan, chunk, start, fits)
    find_best(plan, chunk, start, fits)
    return [] if fits.errors else [fits.solutions.values[0]]


def _for_all(problem: GlobalProblem, sampled: Indices, fitted: Array) -> Array:
    """Values for every series, from the sampled ones' or its own start, and searched if need be."""
    if len(fitted) == len(problem.chunk):
        return fitted
    everyone, median = np.arange(len(problem.chunk)), problem.median_of(fitted, sampled)
    lenders = fitted[:1] if problem.sharing.has_one_own_minimum else fitted[::_LENDING]
    tries = [np.tile(values, (len(everyone), 1)) for values in lenders]
    tries[0][sampled] = fitted
    if not np.isnan(problem.starts[:, problem.local]).all():
        tries.append(np.where(np.isnan(problem.starts), tries[0], problem.starts))
    values = _best_of_tries(problem, everyone, median, tries)[0]
    if problem.sharing.has_one_own_minimum:
        return values
    return _searched(values, problem.fit_own(values, problem.grouped.local.objective.loss_scale))


def _best_of_tries(
    problem: GlobalProblem, series: Indices, shared: Array, tries: list[Array]
) -> tuple[Array, Array]:
    """Fit these series' own parameters from each try. Returns the best values, and their costs."""
    local, groups = problem.grouped.local, problem.groups.take(series)
    starts = [problem.with_shared(values, shared, series) for values in tries]
    ends = [fit_each(local, groups, values, tries[0], guarded=True)[:2] for values in starts]
    values, costs = map(np.array, zip(*ends, strict=True))
    costs[np.isnan(costs)] = math.inf
    return values[costs.argmin(axis=0), np.arange(len(series))], costs.min(axis=0)


def _searched(values: Array, parts: list[tuple[Part, SeriesFits]]) -> Array:
    """The values after a search of each series that needs one. The same array, if none gains."""

    def gains(fitted: tuple[Part, SeriesFits]) -> dict[int, Array]:
        (plan, positions, chunk), fits = fitted
        numbers = fits.solutions.numbers
        if plan.spec.loss in ("cauchy", "bisquare"):
            which = (~(numbers["robust_weights"] > _MOST_ROWS * numbers["rows"])).nonzero()[0]
        elif (budgets := search_budgets(plan, chunk, fits.solutions)) is not None:
            which = budgets.nonzero()[0]
        else:
            return {}
        if not len(which):
            return {}
        trials = CurveFits(plan, some := chunk.take(which), ())
        trials.adopt(np.arange(len(which)), fits, which)
        find_best(plan, some, fits.solutions.values[which], trials)
        found = {k: trials.solution(k) for k in trials.fitted() if trials.searched[k]}
        return {
            positions[which[k]]: solution.values
            for k, solution in found.items()
            if demerit(solution) < demerit(fits.solution(which[k])) - _GAIN
        }

    if not any(found := parallel_map(gains, parts)):
        return values
    values = values.copy()
    for better in filter(None, found):
        values[list(better)] = list(better.values())
    return values


class GlobalFitter:
    """A global fit as the robust estimator sees it. Its `values` have a row for each series."""

    def __init__(self, problem: GlobalProblem) -> None:
        self.problem, self.objective = problem, problem.grouped.shared.objective
        self.n, held = problem.chunk.rows.n, problem.groups.held
        own = np.minimum((1 - held[:, problem.local]).sum(axis=1), problem.chunk.sizes)
        self.parameters = float(len(problem.shared) + own.sum())
        self.latest: deque[GlobalSolution] = deque(maxlen=2)

    def sample(self, size: int) -> Self:
        """A sample of the rows would leave too few for each series' own parameters."""
        return self

    def residuals(self, values: Array) -> Residuals:
        return residuals_of_each(self.problem.grouped.whole, self.problem.groups, values)

    def descend(
        self, objective: Objective, values: Array, options: Options | None = None
    ) -> Solution:
        return self.noted(GlobalSolution(self.problem.under(objective, options), values))

    def noted(self, solution: GlobalSolution) -> Solution:
        self.latest.append(solution)
        return solution.shared._replace(values=solution.values)
