"""Fits with no start reach the best fit."""

import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import least_squares

import fitwell
from fitwell.errors import DegenerateData, NotConverged
from fitwell.formula.operations import FUNCTIONS
from fitwell.runtime.budget import Deadline, Interrupted
from tests import reference
from tests.models.curves.problems import curve, generate

PEAK, WAVE = "a*exp(-(x - m)^2/(2*s^2)) + c", "a*sin(w*x + p) + c"


def spec_of(formula, bounds=None, **options):
    """Bounds are pairs, with None for a side that is open."""
    sides = {name: {"min": low, "max": high} for name, (low, high) in (bounds or {}).items()}
    return {"formula": formula, "bounds": sides, "intervals": "linear"} | options


def fit(formula, x, y, **options):
    return fitwell.fit("nonlinear", x=x, y=y, **spec_of(formula, **options)).to_dict()


def fit_in_batch(formula, x, y, **options):
    """The fit of the second of two series."""
    spec = spec_of(formula, kind="nonlinear", **options)
    return fitwell.batch(spec=spec, x=x, y=[y[::-1], y]).to_dict()["results"][1]["fit"]


def noisy(formula, x, truth, noise, seed=0):
    return curve(formula, x, truth) + np.random.default_rng(seed).normal(0, noise, len(x))


def scipy_mse(formula, x, y, truth):
    """The MSE of SciPy's fit from the truth."""

    def residuals(theta):
        return curve(formula, x, dict(zip(truth, theta, strict=True))) - y

    return np.mean(least_squares(residuals, list(truth.values()), x_scale="jac").fun ** 2)


@pytest.mark.parametrize("problem", reference.cases("nist-nonlinear"))
def test_nist_problems_need_no_start(problem):
    x, y = np.array(problem["x"], float), np.array(problem["y"], float)
    for seed in range(5):
        rss = fit(problem["formula"], x, y, seed=seed)["mse"] * len(y)
        assert rss == pytest.approx(problem["certified"]["rss"], rel=1e-6, abs=1e-22)


def test_overlapping_peaks_are_not_taken_for_the_difference_of_two():
    formula = "a*exp(-(x - m)^2/s^2) + b*exp(-(x - n)^2/t^2) + c*exp(-k*x)"
    truth = {"a": 9, "m": 42, "s": 9, "b": 7, "n": 56, "t": 8, "c": 8, "k": 0.03}
    x = np.linspace(0, 100, 150)
    y = noisy(formula, x, truth, 0.2)
    goal = scipy_mse(formula, x, y, truth) * 1.00001
    assert [seed for seed in range(100) if fit(formula, x, y, seed=seed)["mse"] > goal] == []


def test_99_in_100_generated_problems_end_no_worse_than_from_the_truth():
    missed = [seed for seed in range(500) if not generate(seed).is_solved()]
    assert len(missed) <= 5, missed


@pytest.mark.parametrize("hint", ["signs", "one fixed", "one started"])
def test_generated_problems_with_hints(hint):
    for problem in map(generate, range(600, 660)):
        name, value = list(problem.truth.items())[-1]
        options = {
            "signs": {"bounds": {k: (0, None) for k, v in problem.truth.items() if v > 0}},
            "one fixed": {"fixed": {name: value}},
            "one started": {"initial": {name: 1.5 * value}},
        }[hint]
        start = {k: v for k, v in problem.truth.items() if k not in options.get("fixed", ())}
        goal = problem.fitted_rss(**options | {"initial": start, "search": "never"})
        assert problem.fitted_rss(**options) <= min(goal * (1 + 1e-6), problem.rss(problem.truth))


@pytest.mark.parametrize(
    ("formula", "low", "truth"),
    [
        ("a*sin(b*(x - m))/(b*(x - m))", 2000, {"a": 2, "b": 4, "m": 2006.1}),
        ("a*sin(2*pi*x/t) + c", 2000, {"a": 2, "t": 1.37, "c": 1}),
        ("a*sin(w*x + p) + b*sin(v*x + q)", 0, {"a": 2, "w": 7, "p": 1, "b": 0.4, "v": 3, "q": 2}),
        ("a*sin(w*x + k*x^2 + p)", 0, {"a": 1, "w": 2, "k": 0.2, "p": 1}),
        ("a/sqrt((w^2 - x^2)^2 + (g*x)^2)", 0, {"a": 4, "w": 6, "g": 0.5}),
        ("a*(q + (x - m)/g)^2/(1 + ((x - m)/g)^2)", 900, {"a": 1, "q": -2, "m": 904, "g": 0.4}),
        ("a/x*exp(-(log(x) - m)^2/s)", 0.1, {"a": 3, "m": 1, "s": 0.2}),
        ("a*exp(-exp(u/a*(l - x) + 1))", 1950, {"a": 1e6, "u": 1e6, "l": 1953}),
        ("k*p*exp(r*x)/(k + p*(exp(r*x) - 1))", 0, {"k": 1e5, "p": 300, "r": 1.2}),
        ("a/(1 + b*exp(-x/t))", 200, {"a": 2, "b": math.exp(205), "t": 1}),
        ("w*sqrt(1 + ((x - m)/z)^2)", 300, {"w": 1e-6, "m": 304, "z": 1.5}),
        ("sqrt(a^2 + (b*(x - m))^2)", 300, {"a": 1e-6, "b": 1e-6, "m": 304}),
        ("c + sqrt(r^2 - (x - m)^2)", 300, {"c": 5, "r": 9, "m": 304}),
        ("a*(t - x)^b", 280, {"a": 2, "t": 290.2, "b": 0.33}),
        ("a + b*x + c*max(0, x - t)", 1990, {"a": 1, "b": 1, "c": -3, "t": 1996.2}),
        ("4*h*((s/x)^12 - (s/x)^6)", 6, {"h": 1e-21, "s": 6.2}),
        ("log(a*exp(-k*x) + c)", 0, {"a": 1e8, "k": 1, "c": 1e6}),
    ],
)
def test_other_shapes_of_formula(formula, low, truth):
    x = low + np.linspace(0, 10, 120)
    y = noisy(formula, x, truth, 0.02 * curve(formula, x, truth).std())
    for seed in range(3):
        assert fit(formula, x, y, seed=seed)["mse"] < scipy_mse(formula, x, y, truth) * 1.00001


@pytest.mark.parametrize(
    ("formula", "function", "truth"),
    [
        (
            "a*exp(-((x1 - m)^2 + (x2 - n)^2)/s^2)",
            lambda u, v: 3 * np.exp(-((u - 70) ** 2 + (v - 20) ** 2) / 150),
            {"a": 3, "m": 70, "n": 20, "s": math.sqrt(150)},
        ),
        (
            "v*x1/(k*(1 + x2/i) + x1)",
            lambda u, v: 4 * u / (9 * (1 + v / 30) + u),
            {"v": 4, "k": 9, "i": 30},
        ),
        (
            "a*exp(-x1/t)*sin(w*x2)",
            lambda u, v: 2 * np.exp(-u / 50) * np.sin(0.7 * v),
            {"a": 2, "t": 50, "w": 0.7},
        ),
    ],
)
def test_several_features(formula, function, truth):
    x = np.random.default_rng(1).uniform(0, 100, (200, 2))
    assert fit(formula, x, function(*x.T))["parameters"] == pytest.approx(truth, rel=1e-8)


def test_a_seed_gives_one_answer_and_another_seed_another_path():
    problem = generate(4)
    first, again, other = (
        fit(problem.formula, problem.x, problem.y, seed=seed, include=["trace"])["trace"][0]
        for seed in (7, 7, 8)
    )
    assert first == again != other


TWO_PEAKS_X = np.linspace(0, 100, 200)
TWO_PEAKS = 5 * np.exp(-((TWO_PEAKS_X - 20) ** 2) / 8) + np.exp(-((TWO_PEAKS_X - 70) ** 2) / 8)


@pytest.mark.parametrize(
    ("options", "centre"),
    [
        ({}, 20),
        ({"bounds": {"m": (50, None), "a": (0, None)}}, 70),
        ({"bounds": {"m": (60, 90), "s": (1, 3)}}, 70),
        ({"fixed": {"s": 2, "c": 0}, "bounds": {"m": (40, 100)}}, 70),
        ({"sigma": np.where(TWO_PEAKS_X < 50, 100.0, 1.0)}, 70),
        ({"initial": {"m": 70}}, 20),
    ],
)
def test_bounds_and_weights_decide_which_fit_is_best(options, centre):
    found = fit(PEAK, TWO_PEAKS_X, TWO_PEAKS, **options)["parameters"]
    assert found["m"] == pytest.approx(centre, abs=0.01)


def test_a_bound_on_an_amplitude_picks_the_peak_over_the_dip():
    y = TWO_PEAKS * np.where(TWO_PEAKS_X < 50, -1, 1)
    found = fit("a*exp(-(x - m)^2/s)", TWO_PEAKS_X, y, bounds={"a": (0, None)})["parameters"]
    assert found == pytest.approx({"a": 1, "m": 70, "s": 8})


@pytest.mark.parametrize(
    ("initial", "m", "n"), [({}, 20, 70), ({"m": 21}, 20, 70), ({"m": 65}, 70, 20)]
)
def test_like_terms_are_in_order_unless_a_start_says_which_is_which(initial, m, n):
    formula = "a*exp(-(x - m)^2/s) + b*exp(-(x - n)^2/t)"
    for seed in range(5):
        found = fit(formula, TWO_PEAKS_X, TWO_PEAKS, initial=initial, seed=seed)["parameters"]
        assert (found["m"], found["n"]) == pytest.approx((m, n))


@pytest.mark.parametrize("seed", range(10))
def test_of_equal_curves_the_conventional_one_is_returned(seed):
    x, wave = 1990 + np.arange(60.0), {"a": 2, "w": 0.3 * (seed + 1), "p": -2.5, "c": 1}
    assert fit(WAVE, x, curve(WAVE, x, wave), seed=seed)["parameters"] == pytest.approx(wave)
    turned = fit(WAVE, x, curve(WAVE, x, wave), seed=seed, bounds={"p": (0, 6.28)})
    assert turned["parameters"] == pytest.approx(wave | {"p": math.tau - 2.5})
    peak = {"a": 2, "m": 2020, "s": 3, "c": 1}
    assert fit(PEAK, x, curve(PEAK, x, peak), seed=seed)["parameters"] == pytest.approx(peak)


def test_a_parameter_that_is_more_than_a_phase_is_not_turned():
    x, formula, truth = np.linspace(0, 9, 80), "sin(w*x + p) + p", {"w": 2, "p": 5}
    assert fit(formula, x, curve(formula, x, truth))["parameters"] == pytest.approx(truth)


def test_uneven_rows_reveal_waves_shorter_than_their_mean_gap():
    random = np.random.default_rng(2)
    nights = np.repeat(random.choice(300, 30), 5) + random.uniform(0, 0.2, 150)
    y = noisy(WAVE, nights, {"a": 1, "w": 17, "p": 1, "c": 9}, 0.2)
    assert fit(WAVE, nights, y)["parameters"]["w"] == pytest.approx(17, abs=1e-3)


@pytest.mark.parametrize(
    ("formula", "truth", "n"),
    [
        (PEAK, {"a": 10, "m": 0.373, "s": 1e-4, "c": 3}, 40_000),
        (WAVE, {"a": 0.4, "w": 0.37 * math.tau * 40_000, "p": 1, "c": 3}, 40_000),
        (WAVE, {"a": 1, "w": 0.37 * math.tau * 200_000, "p": 1, "c": 3}, 200_000),
    ],
)
def test_many_rows_keep_a_narrow_peak_and_a_short_wave(formula, truth, n):
    x = np.random.default_rng(3).permutation(n) / n
    result = fit(formula, x, noisy(formula, x, truth, 1.0))
    for name, value in truth.items():
        assert abs(result["parameters"][name] - value) < 4 * result["std_errors"][name]


@pytest.mark.parametrize(
    ("formula", "low", "span", "remedy"),
    [
        ("a*exp(b*x)", 1.7e9, 86400, "(x - 1700000000)"),
        ("c + a*exp(-x/t)", 1.7e9, 10, "(x - 1700000000)"),
        ("a/(1 + b*exp(-k*x))", -5e6, 300, "(x + 5000000)"),
        ("a*x^b", 2000, 20, "(x/2000)"),
    ],
)
def test_an_optimum_beyond_float64_is_refused_with_a_remedy_that_works(formula, low, span, remedy):
    u = np.linspace(0, 1, 50)
    x, y = low + span * u, 1 / (1 + np.exp(6 - 5 * u))
    with pytest.raises(DegenerateData) as refusal:
        fit(formula, x, y)
    assert f"`{remedy}`" in refusal.value.detail
    assert (
        fit(formula.replace("exp", "E").replace("x", remedy).replace("E", "exp"), x, y)["r2"] > 0.99
    )


def test_an_optimum_just_inside_float64_is_found():
    x = np.arange(2000.0, 2025)
    found = fit("a*exp(-b*x)", x, np.exp(-0.33 * (x - 2000)))["parameters"]
    assert found == pytest.approx({"a": math.exp(660), "b": 0.33})


def test_a_long_search_stops_at_its_deadline():
    x, ticks = np.linspace(0, 1, 300), iter(range(10**9))
    formula = " + ".join(f"a{k}*exp(-(x - m{k})^2/s{k})" for k in range(6))
    with pytest.raises(Interrupted):
        Deadline(60, lambda: next(ticks)).run(lambda: fit(formula, x, np.sin(1e4 * x)))


EXPRESSIONS = st.recursive(
    st.sampled_from([*"xxxabcd012", "1e300"]),
    lambda parts: st.one_of(
        st.builds("({}{}{})".format, parts, st.sampled_from("+-*/^"), parts),
        st.builds(
            "{}({})".format,
            st.sampled_from([k for k, f in FUNCTIONS.items() if f.arity == 1]),
            parts,
        ),
        st.builds("max({}, {})".format, parts, parts),
    ),
    max_leaves=10,
)
SCALES = st.sampled_from([1.0, 0.0, 1e-320, 1e-300, 1e9, 1e308])
BOUNDS = st.sampled_from([(None, None), (0, None), (1, 1), (-4, 4), (-1e308, -1)])


@given(EXPRESSIONS, SCALES, SCALES, st.sampled_from([1, 3, 40]), st.tuples(*[BOUNDS] * 4))
def test_any_fit_that_is_found_is_finite_and_within_bounds(text, width, height, n, sides):
    x, y = np.random.default_rng(n).uniform(-0.2, 1, (2, n))
    formula = f"{text} + a*x"
    names = [name for name in "abcd" if re.search(rf"\b{name}\b", formula)]
    bounds = dict(zip(names, sides, strict=False))
    try:
        found = fit(formula, width * x, height * y, bounds=bounds)["parameters"]
    except (DegenerateData, NotConverged):
        return
    for name, (low, high) in bounds.items():
        assert (-math.inf if low is None else low) <= found[name] <= (high or math.inf)
