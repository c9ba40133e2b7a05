"""The stage of a formula's fit that looks for a better minimum, and puts its labels in order."""

from fitwell.arrays import Array
from fitwell.data import Chunk
from fitwell.errors import DegenerateData
from fitwell.models.curves import labels
from fitwell.models.curves.local import LocalFits
from fitwell.models.curves.problem import CurvePlan
from fitwell.models.curves.results import CurveFits
from fitwell.models.curves.search.alternatives import alternatives, not_unique
from fitwell.models.curves.search.decision import best_fit
from fitwell.runtime.deadline import Interrupted, checkpoint


def search(plan: CurvePlan, chunk: Chunk, starts: Array, fits: CurveFits) -> None:
    problem, spec = plan.problem, plan.spec
    for series in range(len(chunk)):
        checkpoint()
        rows, given = chunk.series(series), fits.solution(series)
        descend = LocalFits(problem, rows, plan.limits if "trace" in spec.include else None)
        try:
            found = best_fit(
                problem, spec, rows, starts[series], descend, given if given.rows else None
            )
            solution = labels.conventional(problem, spec, found.solution, descend)
        except DegenerateData as error:
            fits.fail(series, error)
            continue
        except Interrupted:
            if descend.best:
                fits.keep(series, descend.best)
            raise
        if solution is not given:
            fits.keep(series, solution)
        fits.searched[series] = found.searched
        warnings = [*found.warnings, *labels.swapped_plateaus(problem, spec, solution)]
        if others := alternatives(problem, rows, solution):
            fits.extras[series]["alternatives"] = others
            values = dict(zip(problem.names, solution.values.tolist(), strict=True))
            warnings.append(not_unique(values, others))
        if warnings:
            fits.warnings[series] += warnings
