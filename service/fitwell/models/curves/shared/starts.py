"""Starts for a global fit, from the separate fits of a few of its series."""

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Chunk, Data, sample
from fitwell.errors import DegenerateData
from fitwell.limits import DEFAULT_LIMITS
from fitwell.models.curves.local import minimize
from fitwell.models.curves.problem import CurvePlan, FormulaProblem, may_search
from fitwell.models.curves.results import CurveFits
from fitwell.models.curves.search.budgets import search_budgets
from fitwell.models.curves.search.stage import find_best
from fitwell.models.curves.shared.experiment import Experiment
from fitwell.optimize.groups.run import solve_apart
from fitwell.optimize.ranking import demerit
from fitwell.optimize.robust.estimates import needs_start
from fitwell.optimize.solution import Solution, Solutions
from fitwell.runtime.threads import parallel_map, spans
from fitwell.specs.curves import NonlinearSpec

# The series that are searched alone, and how many of them lend their values to all the others.
_PILOTS, _LENDERS = 8, 3

# With up to this many series, several of the pilots' shared values are each followed to the end.
_FEW_SERIES, _RIVALS = 32, 3

# The rows of all series together that stand in, where a series is too short to be fitted alone.
_POOLED_ROWS = 2_000

# A series is mended if a search lowers its cost by this share.
_MENDED = 1e-4

# A series needs no mending if a robust loss at the noise's scale counts this share of its rows.
_MOST_ROWS = 0.8

_SERIES_PER_PIECE = 64


def pilots(experiment: Experiment, count: int = _PILOTS) -> Indices:
    """A few series, spread over all."""
    total = len(experiment.series)
    return np.arange(min(count, total)) * total // min(count, total)


def searched_starts(experiment: Experiment, starts: Array) -> list[Array]:
    """Values for every series, for each promising choice of the shared ones, the best first."""
    chosen = pilots(experiment)
    found = parallel_map(lambda g: separate_fit(experiment, g, starts[g]), chosen.tolist())
    if not any(found):
        _fit(*experiment.alone(0), experiment.series[0][0], starts[0])  # for its refusal
    fits = [fit for fit in found if fit]
    separate = np.array([(fit or fits[0]).values for fit in found])
    candidates = [*separate, np.median(separate, axis=0)]
    if any(fit.nullity or fit.rows <= fit.rank for fit in fits):
        pooled, start = sample(experiment.rows, _POOLED_ROWS), experiment.problem.start({})
        candidates.append(_fit(experiment.spec, experiment.problem, pooled, np.array(start)).values)

    # On each pilot, each candidate is tried with the pilot's own values and with the candidate's.
    members, shared = np.tile(chosen, len(candidates)), np.repeat(candidates, len(chosen), axis=0)
    tries = [np.tile(separate, (len(candidates), 1)), shared]
    values, misfits = _best_apart(experiment, members, shared, tries)
    totals = misfits.reshape(len(candidates), -1).sum(axis=1)
    order = np.argsort(totals, kind="stable")[: _RIVALS if len(starts) <= _FEW_SERIES else 1]
    values = values.reshape(len(candidates), len(chosen), -1)
    return [_lent(experiment, chosen, values[k], candidates[k]) for k in order]


def _lent(experiment: Experiment, chosen: Indices, fitted: Array, shared: Array) -> Array:
    """Values for every series: the best that it reaches from its own start or from a pilot's."""
    count, lenders = len(experiment.series), 1 if _is_linear(experiment) else _LENDERS
    if count == len(chosen):
        return fitted
    tries = [np.tile(values, (count, 1)) for values in fitted[:: -(-len(fitted) // lenders)]]
    tries[0][chosen] = fitted
    if not np.isnan(experiment.starts[:, experiment.local]).all():
        tries.append(np.where(np.isnan(experiment.starts), tries[0], experiment.starts))
    return _best_apart(experiment, np.arange(count), shared, tries)[0]


@np.errstate(all="ignore")
def _best_apart(
    experiment: Experiment, members: Indices, shared: Array, tries: list[Array]
) -> tuple[Array, Array]:
    """Fit each member's own parameters from each try. Returns the best values, and their misfit."""
    groups, reached, misfits = experiment.some(members), [], []
    for values in tries:
        starts = experiment.with_shared(values, shared, members)
        solutions = solve_apart(experiment.grouped.local, groups, starts, rough=True)
        numbers = solutions.numbers
        reached.append(solutions.values)
        misfits.append(numbers["spread"] ** 2 * np.exp(-numbers["log_weight"] / numbers["rows"]))
    table = np.where(np.isnan(misfits), np.inf, misfits)
    return np.array(reached)[table.argmin(axis=0), np.arange(len(members))], table.min(axis=0)


def mended(experiment: Experiment, each: Solutions, shared: Array) -> Array | None:
    """Values after a search of each series that may be in a wrong minimum. None if none was."""
    if _is_linear(experiment):
        return None
    fixed, solutions, values = (
        experiment.named(experiment.shared, shared),
        each.unpack(),
        each.values.copy(),
    )
    plain = next((g for g, (_, own) in enumerate(experiment.series) if not own), None)
    usual = None if plain is None else experiment.alone(plain, fixed)

    def mend(g: int) -> bool:
        data, own = experiment.series[g]
        spec, problem = usual if usual and not own else experiment.alone(g, fixed)
        given = None if own.get("fixed") else solutions[g]
        if given and experiment.sigma and given.robust_weights > _MOST_ROWS * given.rows:
            return False
        if given and given.converged and is_settled(problem, spec, data, given):
            return False
        try:
            found = _fit(spec, problem, data, values[g], given)
        except DegenerateData:
            return False
        if improved := demerit(found) < demerit(solutions[g]._replace(stop=0)) - _MENDED:
            values[g] = found.values
        return improved

    pieces = spans(len(solutions), _SERIES_PER_PIECE)
    counts = parallel_map(lambda piece: sum(map(mend, range(piece.start, piece.stop))), pieces)
    return values if any(counts) else None


def _is_linear(experiment: Experiment) -> bool:
    """Whether a series' own parameters have just one minimum, wherever the shared ones are."""
    convex = experiment.spec.loss in ("squared", "huber")
    return convex and set(experiment.local) <= set(experiment.problem.formula.linear)


def separate_fit(experiment: Experiment, g: int, start: Array) -> Solution | None:
    try:
        (spec, problem), data = experiment.alone(g), experiment.series[g][0]
        return _fit(spec, problem, data, start)
    except DegenerateData:
        return None


def _fit(
    spec: NonlinearSpec,
    problem: FormulaProblem,
    data: Data,
    start: Array,
    given: Solution | None = None,
) -> Solution:
    plan, chunk = CurvePlan(problem, spec, DEFAULT_LIMITS), Chunk.of(data)
    fits = CurveFits(plan, chunk, ())
    fits.keep(0, given) if given else minimize(plan, chunk, start[None], fits)
    find_best(plan, chunk, start[None], fits)
    if fits.errors:
        raise fits.errors[0]
    return fits.solution(0)


def is_settled(problem: FormulaProblem, spec: NonlinearSpec, data: Data, given: Solution) -> bool:
    """Whether a series' solution needs neither a search nor a robust start."""
    if needs_start(problem.core.objective, len(problem.free), data.n) and may_search(spec):
        return False
    plan, chunk = CurvePlan(problem, spec, DEFAULT_LIMITS), Chunk.of(data)
    fits = CurveFits(plan, chunk, ())
    fits.keep(0, given)
    return search_budgets(plan, chunk, fits.solutions) is None
