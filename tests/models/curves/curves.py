"""Formulas with the same function in NumPy, and short ways to fit them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from fitwell.data import Chunk, Source, make_data
from fitwell.limits import DEFAULT_LIMITS
from fitwell.operations.pipeline import fit_batch
from fitwell.operations.pipeline import fit_rows as fit_nonlinear
from fitwell.results.fits import Results
from tests.specs import formula_spec


class Curve(NamedTuple):
    formula: str
    function: Callable
    truth: dict[str, float]
    start: dict[str, float]

    def __repr__(self):
        return self.formula

    def at(self, x, values):
        return self.function(x, *values)

    def sample(self, n=60, noise=0.05, seed=0):
        random = np.random.default_rng(seed)
        x = np.sort(random.uniform(0.05, 5, n))
        return x, self.function(x, **self.truth) + random.normal(0, noise, n)

    def fit(self, x, y, **options):
        return fit(self.formula, x, y, **{"initial": self.start, **options})

    def listed(self, by_name):
        return np.array([by_name[name] for name in self.truth])

    def optimum(self, x, y, roots=1.0, start=None, **options):
        """SciPy's answer at its tightest, with complex-step derivatives."""
        return least_squares(
            lambda values: roots * (self.at(x, values) - y),
            self.listed(start or self.truth),
            **{"jac": "cs", "xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15, **options},
        )


DECAY = Curve(
    "a*exp(-b*x) + c",
    lambda x, a, b, c: a * np.exp(-b * x) + c,
    {"a": 3, "b": 0.7, "c": 1},
    {"a": 2, "b": 1, "c": 0.5},
)
PEAK = Curve(
    "a*exp(-0.5*((x-m)/s)^2) + c",
    lambda x, a, m, s, c: a * np.exp(-0.5 * ((x - m) / s) ** 2) + c,
    {"a": 3, "m": 2.4, "s": 0.6, "c": 1},
    {"a": 2, "m": 2, "s": 1, "c": 0.5},
)
LOGISTIC = Curve(
    "d + (a-d)/(1 + (x/c)^b)",
    lambda x, a, b, c, d: d + (a - d) / (1 + (x / c) ** b),
    {"a": 3, "b": 2.5, "c": 1.5, "d": 0.5},
    {"a": 2.5, "b": 1.5, "c": 1, "d": 0.1},
)
SATURATION = Curve(
    "v*x/(k + x)", lambda x, v, k: v * x / (k + x), {"v": 3, "k": 0.8}, {"v": 2, "k": 1.5}
)
CURVES = [DECAY, PEAK, LOGISTIC, SATURATION]


def data_of(x, y, sample_weight=None, sigma=None):
    arrays = [None if v is None else np.array(v, float) for v in (x, y, sample_weight, sigma)]
    return make_data(*arrays)


def fit(formula, x, y, sample_weight=None, sigma=None, **options):
    return fit_nonlinear(formula_spec(formula, **options), data_of(x, y, sample_weight, sigma))


def fit_many(spec, series):
    """The fit or the error of each pair of rows and a start."""
    sources = [
        Source(
            np.array([at]),
            np.array([data.n]),
            Chunk(data, np.array([0, data.n]), initial=[own or {}]).cut,
        )
        for at, (data, own) in enumerate(series)
    ]
    fit_batch(spec, sources, DEFAULT_LIMITS, results := Results(range(len(series))))
    return [results.errors.get(at) or results[at]["fit"] for at in range(len(series))]


def codes(result):
    return [warning["code"] for warning in result["warnings"]]
