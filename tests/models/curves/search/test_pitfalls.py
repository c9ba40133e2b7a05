"""Problems on which a search, or a fit from a given start, can settle for a wrong answer."""

import weakref

import numpy as np
import pytest

from fitwell.errors import DegenerateData, NotConverged
from fitwell.formula.prepared import Formula
from fitwell.limits import DEFAULT_LIMITS
from fitwell.models.curves.search.separable import separated
from tests.models.curves.problems import curve
from tests.models.curves.search.test_search import fit, fit_in_batch, noisy, scipy_mse

DECAY = "a*exp(-b*x) + c"
X = np.linspace(0, 100, 150)

FAINT_PARTS = [
    ("a + b*x + c*x^2 + h*sin(w*x + p)", {"a": 3, "b": 1, "c": 0.02, "h": 0.3, "w": 3, "p": 1}),
    ("a*exp(-x/b) + h*sin(w*x) + g*cos(w*x)", {"a": 30, "b": 40, "h": 0.3, "w": 2.6, "g": 0.1}),
    ("a + b*x + h*exp(-(x - w)^2/s^2)", {"a": 3, "b": 1, "h": 0.7, "w": 61, "s": 1}),
]


def missed_seeds(formula, x, y, truth, **options):
    goal = scipy_mse(formula, x, y, truth) * 1.00001
    return [seed for seed in range(20) if fit(formula, x, y, seed=seed, **options)["mse"] > goal]


@pytest.mark.parametrize(("formula", "truth"), FAINT_PARTS)
def test_a_faint_part_is_found_beside_a_trend_that_explains_nearly_all(formula, truth):
    assert missed_seeds(formula, X, noisy(formula, X, truth, 0.1), truth) == []


@pytest.mark.parametrize(("formula", "truth"), FAINT_PARTS)
def test_a_start_that_misses_a_faint_part_leads_to_a_search(formula, truth):
    y, start = noisy(formula, X, truth, 0.1), truth | {"w": 1.25 * truth["w"]}
    in_batch = fit_in_batch(formula, X, y, initial=start)
    for result in fit(formula, X, y, initial=start), in_batch:
        assert result["mse"] == pytest.approx(scipy_mse(formula, X, y, truth), rel=1e-5)
    assert fit(formula, X, y, initial=truth)["start"] == "given"


@pytest.mark.parametrize(
    ("formula", "x", "truth"),
    [
        (
            "r + (s - r)/(1 + (a*x)^n)^(1 - 1/n)",
            np.geomspace(1, 15_000, 80),
            {"r": 0.07, "s": 0.43, "a": 0.03, "n": 1.6},
        ),
        (
            "g/(1 + x/d)/sqrt(1 + x/(25*d))*(1 + f/(1 - f)*exp(-x/t)) + 1",
            np.repeat(np.geomspace(1e-7, 1, 8), 3),
            {"g": 0.3, "d": 2e-4, "f": 0.2, "t": 3e-6},
        ),
        (
            "(a*x + m - sqrt((a*x + m)^2 - 4*t*a*x*m))/(2*t) - r",
            np.linspace(0, 2000, 60),
            {"a": 0.05, "m": 25, "t": 0.8, "r": 1.5},
        ),
    ],
    ids=["water retention", "fluorescence correlation", "light response"],
)
def test_formulas_that_use_a_parameter_twice(formula, x, truth):
    y = noisy(formula, x, truth, 0.01 * curve(formula, x, truth).std())
    assert missed_seeds(formula, x, y, truth) == []


def test_mixed_inhibition():
    doses = np.geomspace(1e-6, 1e-3, 8), [0, 3e-8, 1e-7, 3e-7, 1e-6]
    s, i = (grid.ravel() for grid in np.meshgrid(*doses))
    y = 3e-9 * s / (4e-5 * (1 + i / 1e-7) + s * (1 + i / 5e-7))
    for seed in range(10):
        found = fit("v*x1/(m*(1 + x2/i) + x1*(1 + x2/j))", np.c_[s, i], y, seed=seed)["parameters"]
        assert found == pytest.approx({"v": 3e-9, "m": 4e-5, "i": 1e-7, "j": 5e-7}, 1e-9, 0)


def test_two_dozen_peaks_need_no_start():
    random, truth = np.random.default_rng(0), {"c": 1}
    for k in range(24):
        height, place, width = random.uniform((1, 2, 0.5), (5, 8, 1.3))
        truth |= {f"a{k}": height, f"m{k}": 10 * k + place, f"s{k}": width}
    formula = "c + " + " + ".join(f"a{k}*exp(-(x - m{k})^2/(2*s{k}^2))" for k in range(24))
    x = np.linspace(0, 240, 720)
    found = fit(formula, x, noisy(formula, x, truth, 0.01))["parameters"]
    assert found == pytest.approx(truth, abs=0.05)


def test_tight_bounds_on_the_amplitude_of_an_exponential_of_timestamps():
    x, truth = 1.7e9 + np.linspace(0, 3e7, 60), {"a": 5 * np.exp(170), "b": 1e-7, "c": 1}
    y, bounds = curve(DECAY, x, truth), {"a": (0.9 * truth["a"], 1.1 * truth["a"])}
    for seed in range(40):
        assert fit(DECAY, x, y, bounds=bounds, seed=seed)["parameters"] == pytest.approx(truth)


@pytest.mark.parametrize("formula", [DECAY, "c + (a - c)*exp(-b*x)", DECAY + " + d*x"])
def test_the_parameter_that_overflows_is_the_one_named(formula):
    steps = np.arange(1.0, 9.0)
    with pytest.raises(DegenerateData, match="value of `a` beyond"):
        fit(formula, 1.7e9 + steps, np.exp(-steps / 3))


@pytest.mark.parametrize("x", [[3.0], [3.0] * 6, [3.0, 3, 3, 4, 4, 4]])
def test_parameters_that_the_data_leave_open_get_tame_values(x):
    y = np.array([2, 2.1, 1.9, 1, 1.1, 0.9])[: len(x)]
    for seed in range(10):
        result = fit(DECAY, np.array(x), y, seed=seed)
        codes = [warning["code"] for warning in result["warnings"]]
        assert codes == ["not_identifiable"] + ["no_effect"] * (len(set(x)) == 1)
        assert max(map(abs, result["parameters"].values())) < 1e8


@pytest.mark.parametrize("initial", [{}, {"a": 1, "b": 2}])
@pytest.mark.parametrize("shift", [0.0, 0.5])
def test_a_fitted_power_of_a_negative_number_is_refused(shift, initial):
    x = np.array([3.0, 2, 1, 0, -1, -2]) + shift
    y = x**2 + 0.1 * np.sin(9 * x)
    with pytest.raises(DegenerateData, match=r"index 4 .* negative number to a fitted power"):
        fit("a*x^b", x, y, initial=initial)
    held = fit("a*x^b", x, y, fixed={"b": 2})["parameters"]
    assert held["a"] == pytest.approx(x**2 @ y / (x**4).sum())


@pytest.mark.parametrize("formula", ["a*log(x) + b", "a/x + b"])
def test_a_row_on_which_the_formula_is_never_defined_is_named(formula):
    with pytest.raises(NotConverged, match="on the row of index 2"):
        fit(formula, np.array([2.0, 1, 0, 3]), np.arange(4.0))


def test_a_wrong_minimum_is_noticed_in_shuffled_rows():
    formula, x = "a*exp(-(x - m)^2/s^2) + b*x", np.random.default_rng(4).permutation(X)
    y = noisy("5*exp(-(x - 20)^2/64) + 9*exp(-(x - 70)^2/64) + x", x, {"unused": 0}, 0.1)
    start = {"a": 5, "m": 20, "s": 8, "b": 1}
    local = fit(formula, x, y, initial=start, search="never")
    assert local["parameters"]["m"] == pytest.approx(20, abs=1)
    assert local["r2"] > 0.9
    for result in fit(formula, x, y, initial=start), fit_in_batch(formula, x, y, initial=start):
        assert result["parameters"]["m"] == pytest.approx(70, abs=1)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    ("formula", "truth", "start", "x", "noise"),
    [
        pytest.param(
            "d*(1 - exp(-a*(x - r)))^2 + e",
            {"d": 0.17, "a": 1.9, "r": 0.74, "e": -1.17},
            {"d": -0.3, "a": -0.4, "r": 3, "e": -1},
            np.linspace(0.45, 3.5, 30),
            5e-4,
            id="one large residual at an end",
        ),
        pytest.param(
            "a*exp(-(x - m)^2/s^2) + b*x",
            {"a": 2, "m": 70, "s": 8, "b": 1},
            {"a": -1, "m": 95, "s": 8, "b": 1},
            np.linspace(0, 100, 2000),
            0.7,
            id="a faint pattern in many rows",
        ),
    ],
)
def test_a_wrong_minimum_is_noticed_by_its_residuals(formula, truth, start, x, noise, shuffled):
    x = np.random.default_rng(1).permutation(x) if shuffled else x
    y = noisy(formula, x, truth, noise)
    least = scipy_mse(formula, x, y, truth)
    local = fit(formula, x, y, initial=start, search="never")
    assert local["mse"] > 1.2 * least
    assert local["r2"] > 0.8
    assert fit(formula, x, y, initial=start)["mse"] == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize("rows", [50, 5000])
def test_the_right_minimum_of_an_imperfect_formula_is_kept(rows):
    x, start = np.linspace(0, 5, rows), {"a": 2, "b": 1, "c": 0.5}
    y = noisy("2*exp(-x/2) + exp(-3*x) + c", x, {"c": 1}, 0.01)
    result = fit(DECAY, x, y, initial=start)
    assert result["start"] == "given"
    assert result["mse"] == pytest.approx(scipy_mse(DECAY, x, y, start), rel=1e-6)


def test_a_shift_inside_a_wave_of_known_frequency_is_not_turned_like_a_phase():
    x, formula = np.linspace(0, 360, 60), "a*cos((x - t)*pi/180)^2 + c"
    y = curve(formula, x, {"a": 5, "t": 33, "c": 1})
    assert fit(formula, x, y)["r2"] == pytest.approx(1, abs=1e-12)


def test_a_formula_that_was_searched_is_freed_without_the_cycle_collector():
    formula = Formula("a*exp(-b*x) + c*exp(-d*x)", ("x",), DEFAULT_LIMITS, False)
    assert separated(formula, (0, 1, 2, 3)).one_by_one
    alive = weakref.ref(formula)
    del formula
    assert alive() is None
