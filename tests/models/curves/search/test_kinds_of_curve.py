"""Special functions, steps, counts and weights from the curve, all with no start."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.models.curves.problems import curve
from tests.models.curves.search.test_search import fit, noisy, scipy_mse

X = np.linspace(0, 10, 100)


@pytest.mark.parametrize(
    ("formula", "low", "truth"),
    [
        ("a*voigt(x - m, s, g) + c", 1000, {"a": 5, "m": 1004, "s": 0.3, "g": 0.2, "c": 1}),
        (
            "a*exp((s/t)^2/2 - (x - m)/t)*erfc((s/t - (x - m)/s)/sqrt(2)) + c",
            1000,
            {"a": 5, "s": 0.3, "t": 1, "m": 1003, "c": 1},
        ),
        ("a*j0(k*x) + c", 0, {"a": 2, "k": 3, "c": 1}),
        ("a*(exp(-k*x) + c)", 0, {"a": 2, "k": 0.2, "c": -11}),
        ("a*cos(w*(x - m))^2 + c", 50, {"a": 2, "w": 4.4, "m": 53, "c": 1}),
        ("where(x < t, c, c + a*(1 - exp(-k*(x - t))))", 0, {"t": 3.3, "c": 3, "a": 4, "k": 0.7}),
    ],
)
def test_special_functions_and_branches(formula, low, truth):
    x = low + X
    for seed in range(4):
        y = noisy(formula, x, truth, 0.02 * curve(formula, x, truth).std(), seed)
        assert fit(formula, x, y)["mse"] < scipy_mse(formula, x, y, truth) * 1.00001


def test_the_deviance_and_not_its_stand_in_chooses_between_two_faint_peaks():
    formula, x = "a*exp(-(x - m)^2/2) + c", np.linspace(0, 20, 80)
    means = curve("3*exp(-(x - 5)^2/2) + 3*exp(-(x - 15)^2/2) + c", x, {"c": 1})
    missed = 0
    for y in np.random.default_rng(0).poisson(means, (100, len(x))) * 1.0:
        starts = ({"a": 3, "m": m, "c": 1} for m in (5, 15))
        local = [fit(formula, x, y, noise="poisson", initial=s, search="never") for s in starts]
        least = min(one["deviance"] for one in local)
        missed += fit(formula, x, y, noise="poisson")["deviance"] > 1.0001 * least
    assert missed <= 2


@pytest.mark.parametrize("n", [40, 3000])
@pytest.mark.parametrize("initial", [{}, {"c": 1, "h": 1, "t": 2.0}])
def test_a_step_goes_to_the_best_of_all_gaps(n, initial):
    x = np.linspace(0, 10, n)
    y = noisy("c + h*sign(x - t)", x, {"c": 3, "h": 0.8, "t": 6.3}, 0.5)
    rss = [k * y[:k].var() + (n - k) * y[k:].var() for k in range(1, n)]
    best = int(np.argmin(rss))
    found = fit("c + h*sign(x - t)", x, y, initial=initial)
    assert found["mse"] == pytest.approx(rss[best] / n)
    assert x[best] < found["parameters"]["t"] < x[best + 1]


@pytest.mark.parametrize(
    ("formula", "truth"),
    [
        ("a*exp(-x/t)", {"a": 3, "t": 1}),
        ("a*exp(-(x - m)^2/(2*s^2)) + c", {"a": 2, "m": 6, "s": 0.3, "c": 0.1}),
    ],
)
def test_counts_that_are_mostly_zeros(formula, truth):
    for seed in range(20):
        y = np.random.default_rng(seed).poisson(curve(formula, X, truth)).astype(float)
        assert np.mean(y == 0) > 0.6
        known = fit(formula, X, y, noise="poisson", initial=truth, search="never")
        assert fit(formula, X, y, noise="poisson")["deviance"] < known["deviance"] + 0.5


@pytest.mark.parametrize(
    ("formula", "truth"),
    [
        ("a*sin(w*x + p) + c", {"a": 1, "w": 2, "p": 1, "c": 1.002}),
        ("c - a/(1 + ((x - m)/g)^2)", {"c": 1, "a": 0.999, "m": 4.04, "g": 1}),
        ("a*exp(-k*x) + c", {"a": 100, "k": 1.5, "c": 1e-3}),
    ],
)
def test_relative_weights_on_a_curve_that_nearly_touches_zero(formula, truth):
    exact = curve(formula, X, truth)
    for seed in range(8):
        y = exact * np.random.default_rng(seed).lognormal(0, 0.2, len(X))
        for initial in {}, {name: 2 * value for name, value in truth.items()}:
            found = fit(formula, X, y, weighting="1/y^2", initial=initial)["parameters"]
            assert curve(formula, X, found) == pytest.approx(exact, rel=0.5)


PLAIN_PYTHON = """
import numpy as np, fitwell
x = np.linspace(0.1, 10, 16)
for formula, y, bounds in [
    ("a*sin(t*x + p)", np.sin(1.3*x), {}),
    ("a*exp(-x/t) + c", np.exp(-x/2), {"c": {"min": 0.0}}),
    ("a + b*sign(x - t)", 1.0*(x > 4), {}),
]:
    print(fitwell.fit("nonlinear", formula=formula, x=x, y=y, bounds=bounds).parameters["t"])
"""


def test_the_search_runs_in_plain_python_with_every_index_checked():
    settings = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    printed = subprocess.check_output([sys.executable, "-c", PLAIN_PYTHON], env=settings)
    assert [*map(float, printed.split())] == pytest.approx([1.3, 2.0, 3.73])
