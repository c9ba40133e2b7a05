"""The stage of a formula's fit that finds errors and confidence limits."""

from fitwell.arrays import Array
from fitwell.data import Chunk
from fitwell.models.curves.diagnosis import profile_incomplete
from fitwell.models.curves.intervals import wanted_of, with_intervals
from fitwell.models.curves.local import LocalFits
from fitwell.models.curves.problem import CurvePlan
from fitwell.models.curves.results import CurveFits
from fitwell.models.curves.search.stage import canonical_solution
from fitwell.optimize.solution import Solution


def intervals(plan: CurvePlan, chunk: Chunk, fits: CurveFits) -> None:
    for series in fits.fitted():
        _intervals_of(plan, chunk, fits, series)


def _intervals_of(plan: CurvePlan, chunk: Chunk, fits: CurveFits, series: int) -> None:
    problem, spec, rows, solution = (
        plan.problem,
        plan.spec,
        chunk.series(series),
        fits.solution(series),
    )
    descend = LocalFits(problem, rows, plan.limits if "trace" in spec.include else None)

    def refit(values: Array) -> Solution:
        return canonical_solution(plan, rows, descend(values), solution.values)

    wanted = wanted_of(problem, spec, plan.limits)
    best, found = with_intervals(problem, spec, rows, solution, wanted, refit, descend.sample)
    if best is not solution:
        fits.keep(series, best)
        fits.searched[series] = True
    fits.estimates[series] = [row[:4] for row in found.estimates]
    pairs = zip((*problem.names, *wanted.derived), found.estimates, strict=True)
    if guessed := [name for name, row in pairs if row[4]]:
        fits.warnings[series].append(profile_incomplete(guessed))
