"""The fit of a formula, for one series or many: each stage runs over a whole chunk."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fitwell.arrays import Array
from fitwell.data import Chunk, Data, Rows, sample
from fitwell.errors import InvalidRequest
from fitwell.limits import Limits
from fitwell.models.curves.curve import read_curve
from fitwell.models.curves.intervals import Estimands, estimands_of, intervals
from fitwell.models.curves.labels import canonical_start, check_domain
from fitwell.models.curves.local import minimize
from fitwell.models.curves.noise import weighted_rows
from fitwell.models.curves.problem import CurvePlan, FormulaProblem, listed, problem_for
from fitwell.models.curves.results import CurveFits, NonlinearFit
from fitwell.models.curves.search.stage import search
from fitwell.models.curves.statistics import note_abandoned_starts, statistics
from fitwell.models.iterative import FEW_ROWS, best_point
from fitwell.models.kind import Kind
from fitwell.optimize.state import Stop
from fitwell.runtime.budget import Interrupted
from fitwell.specs.curves import NonlinearSpec
from fitwell.specs.data import UncertainData

_NO_START = Stop.NOT_FINITE.value


def plan_curves(spec: NonlinearSpec, rows: Rows, limits: Limits) -> "FormulaPlan":
    problem = problem_for(spec, rows, limits)
    start, estimands = problem.start(spec.initial), estimands_of(problem, spec, limits)
    return FormulaPlan(problem, spec, limits, start, estimands)


@dataclass(slots=True)
class FormulaPlan(CurvePlan):
    start: list[float]
    """NaN for a parameter that has none."""
    estimands: Estimands

    def fit(self, chunk: Chunk) -> CurveFits:
        chunk, starts = self.prepared(chunk), self.starts(chunk)
        fits = CurveFits(self, chunk, self.estimands.derived)
        numbers, values = fits.solutions[:2]
        try:
            if chunk.initial or not any(map(math.isnan, self.start)):
                minimize(self, chunk, starts, fits)
                given = numbers.tobytes(), values.copy()
            else:  # no start is complete
                numbers["stop"], given = _NO_START, None
            search(self, chunk, starts, fits)
            intervals(self, chunk, fits, self.estimands)
            if statistics(self, chunk, fits) and given:
                note_abandoned_starts(self, np.frombuffer(given[0], numbers.dtype), given[1], fits)
        except Interrupted as interrupted:
            if (reached := fits.solution(0)).rows and reached.stop != Stop.NOT_FINITE:
                interrupted.best = best_point(self.problem.names, reached)
            raise
        return fits

    def prepared(self, chunk: Chunk) -> Chunk:
        """With the weights that `x` gives, and in memory if they are a small data set."""
        rows = weighted_rows(self.spec, chunk.rows)
        _check_rows(self.problem, self.spec, rows, self.limits)
        if not isinstance(rows, Data) and rows.n <= FEW_ROWS:
            rows = sample(rows, FEW_ROWS)
        check_domain(self.spec, rows)
        return chunk if rows is chunk.rows else replace(chunk, rows=rows, sent=None)

    def starts(self, chunk: Chunk) -> Array:
        """A row for each series."""
        problem, spec, starts = self.problem, self.spec, [self.start]
        if chunk.initial:
            starts = [problem.start({**spec.initial, **own}) for own in chunk.initial]
        for start in starts:
            _check_start(problem, spec, start)
        table = canonical_start(problem, spec, np.array(starts, float))
        return table if len(table) == len(chunk) else table.repeat(len(chunk), axis=0)


def _check_rows(problem: FormulaProblem, spec: NonlinearSpec, rows: Rows, limits: Limits) -> None:
    if isinstance(rows, Data):
        limits.require("max_cells", rows.n * len(problem.names), "rows × parameters", "/x")
    elif spec.method == "stochastic-gradient-descent":
        raise InvalidRequest(
            "`stochastic-gradient-descent` shuffles the rows, which a data set does not allow. "
            "Choose another `method`.",
            "/method",
        )


def _check_start(problem: FormulaProblem, spec: NonlinearSpec, start: list[float]) -> None:
    if spec.search == "never" and any(map(math.isnan, start)):
        missing = [name for name, v in zip(problem.names, start, strict=True) if math.isnan(v)]
        raise InvalidRequest(
            f"With `search: never`, `initial` needs a value for {listed(missing)}.", "/initial"
        )


NONLINEAR = Kind(
    "A formula",
    NonlinearSpec,
    UncertainData,
    plan_curves,
    NonlinearFit,
    example={
        "x": [0, 1, 2, 3, 4, 6, 8, 10],
        "y": [10.1, 6.4, 4.3, 3.1, 2.2, 1.5, 1.1, 1.0],
        "formula": "a*exp(-b*x) + c",
    },
    read_curve=lambda curve, features, levels, limits: read_curve(curve, features, limits),
    series_options=("initial", "fixed"),
)
