"""Each preset fits its own curve with no start, and its parameters mean what it says."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import fitwell
from fitwell.data import make_data
from fitwell.formula import expression, prepare
from fitwell.models.curves.presets import PRESETS, presets_for
from fitwell.operations.pipeline import fit_rows as fit_nonlinear
from tests.specs import formula_spec

X = np.linspace(0.1, 10, 80)
DOSES = np.array([0, *np.geomspace(1e-10, 1e-5, 23)])
KELVIN = np.linspace(280, 340, 12)
BELL, CUSP = stats.norm.pdf(X, 4, 0.5), stats.cauchy.pdf(X, 4, 0.5)
HALF_WIDTH = 0.5 * math.sqrt(2 * math.log(2))

# The curves come from SciPy's distributions where there is one. Values are in the formula's order.
CURVES = {
    "exponential-decay": (X, 3 * 0.5 ** (X / 2) + 1, [3, math.log(2) / 2, 1]),
    "exponential-growth": (X, 3 * 2 ** (X / 4), [3, math.log(2) / 4]),
    "exponential-rise": (X, 3 * stats.expon.cdf(X, scale=2), [3, 0.5]),
    "double-exponential": (X, 3 * np.exp(-2 * X) + 2 * np.exp(-0.3 * X) + 1, [2, 0.3, 3, 2, 1]),
    "stretched-exponential": (X, 3 * stats.weibull_min.sf(X, 0.7, scale=2) + 1, [3, 2, 0.7, 1]),
    "gaussian": (X, 1 - 3 * BELL / stats.norm.pdf(0, 0, 0.5), [-3, 4, 0.5, 1]),
    "lorentzian": (X, 1 + 3 * CUSP * math.pi * 0.5, [3, 4, 0.5, 1]),
    "pseudo-voigt": (
        X,
        1
        + 0.9 * stats.cauchy.pdf(X, 4, HALF_WIDTH) * math.pi * HALF_WIDTH
        + 2.1 * BELL / stats.norm.pdf(0, 0, 0.5),
        [3, 0.3, 4, HALF_WIDTH, 1],
    ),
    "logistic": (X, 3 * stats.logistic.sf(X, 4, 0.5), [3, -2, 4]),
    "4pl": (DOSES, 98 - 90 * stats.fisk.cdf(DOSES, 1.3, scale=4e-8), [8, 98, 4e-8, -1.3]),
    "4pl-log": (X - 12, 2 + 90 * stats.logistic.cdf(X, 5, 1 / math.log(10)), [2, 92, -7, 1]),
    "voigt": (X, 1 + 3 * special.voigt_profile(X - 4, 0.5, 0.3), [3, 4, 0.5, 0.3, 1]),
    "tailing-peak": (X, 1 + 3 * stats.exponnorm.pdf(X, 2, 3, 0.4), [3, 0.8, 0.4, 3, 1]),
    "oral-absorption": (X, 6 * stats.expon.pdf(X, scale=5) - np.exp(-1.2 * X) * 1.2, [1, 1.2, 0.2]),
    "5pl": (DOSES, 2 + 90 * stats.burr12.cdf(DOSES, 1.3, 0.6, scale=4e-8), [92, 2, 4e-8, 1.3, 0.6]),
    "hill": (DOSES, 3 * stats.fisk.cdf(DOSES, 2, scale=4e-8), [3, 2, 4e-8]),
    "michaelis-menten": (DOSES, 3 * stats.fisk.cdf(DOSES, 1, scale=4e-8), [3, 4e-8]),
    "gompertz": (X, 3 * stats.gumbel_r.cdf(X, 4, 2), [3, 0.5, 4]),
    "weibull": (X, 3 * stats.weibull_min.cdf(X, 2.5, scale=4), [3, 4, 2.5]),
    "arrhenius": (KELVIN, 1e13 * np.exp(-8e4 / 8.31446261815324 / KELVIN), [1e13, 8e4]),
    "power-law": (X, 3 / np.sqrt(X), [3, -0.5]),
    "logarithmic": (X, 3 + np.log(X**2), [3, 2]),
    "error-function": (X, 5 - 3 * stats.norm.cdf(X, 4, 0.5), [3.5, -3, 4, 0.5]),
    "sinusoid": (X, 1 - 3 * np.cos(math.tau * 1.5 * X), [3, 1.5, -math.pi / 2, 1]),
    "damped-sinusoid": (
        X,
        1 + 3 * np.exp(-0.4 * X) * np.cos(math.tau * 1.5 * X),
        [3, 0.4, 1.5, math.pi / 2, 1],
    ),
}


EXPECTED = {"oral-absorption": {"not_unique"}}


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_explains_each_of_its_parameters(name):
    preset = PRESETS[name]
    assert tuple(preset["parameters"]) == prepare(preset["formula"], ("x",)).parameters
    assert preset["bounds"].keys() <= preset["parameters"].keys()


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_finds_its_curve_with_no_start(name):
    x, y, truth = CURVES[name]
    for seed in range(10):
        result = fit_nonlinear(formula_spec(preset=name, seed=seed), make_data(x, y))
        found = list(result["parameters"].values())
        assert found == pytest.approx(truth, rel=1e-7)
        assert {warning["code"] for warning in result["warnings"]} == EXPECTED.get(name, set())


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_is_only_its_text_and_bounds(name):
    preset, (x, y, _) = PRESETS[name], CURVES[name]
    data = make_data(x, y + np.random.default_rng(0).normal(0, 0.01 * y.std(), len(y)))
    bounds = {k: (sides.get("min"), sides.get("max")) for k, sides in preset["bounds"].items()}
    typed = fit_nonlinear(formula_spec(preset["formula"], bounds=bounds), data)
    fit = fit_nonlinear(formula_spec(preset=name), data)
    if name in ("4pl", "4pl-log", "5pl", "oral-absorption"):  # which may be relabelled
        assert fit["mse"] == pytest.approx(typed["mse"], rel=1e-9)
    else:
        assert fit["parameters"] == typed["parameters"]


def curve_of(name, values):
    formula = prepare(PRESETS[name]["formula"], ("x",))
    return lambda x: formula.evaluate(np.array(values, float), np.array([[x]], float))[0]


def measured(name):
    """The derived quantities of a curve in CURVES, found on the curve itself."""
    values = CURVES[name][2]
    f, named = curve_of(name, values), dict(zip(PRESETS[name]["parameters"], values, strict=True))

    def reaching(level, low, high):
        return optimize.brentq(lambda x: f(x) - level, low, high, xtol=1e-300)

    def moment(weight=lambda x: 1.0, base=0.0, low=-np.inf):
        halves = (low, 4), (4, np.inf)
        return sum(integrate.quad(lambda x: weight(x) * (f(x) - base), *h)[0] for h in halves)

    def share(part, low=0.0, high=1e4):
        return reaching(f(low) + part * (f(high) - f(low)), low, high)

    if name in ("gaussian", "lorentzian", "pseudo-voigt", "voigt"):
        fwhm = 2 * (reaching((f(4) + 1) / 2, 4, 9) - 4)
        return {"area": moment(base=1), "height": f(4) - 1, "fwhm": fwhm}
    if name in ("4pl", "5pl", "hill"):
        half = share(0.5, high=1e9)
        doses = {"ec10": share(0.1, high=1e9), "ec90": share(0.9, high=1e9), "ec50": half}
        return doses | dict.fromkeys(("log_ec50", "log_k"), math.log10(half))
    if name == "4pl-log":
        return {f"ec{k}": 10 ** share(k / 100, -40) for k in (10, 50, 90)}
    if name == "oral-absorption":
        tmax = optimize.brentq(lambda x: f(x + 1e-5) - f(x - 1e-5), 0.1, 9)
        half_life = reaching(f(50) / 2, 50, 99) - 50
        return {"tmax": tmax, "cmax": f(tmax), "auc": moment(low=0), "half_life": half_life}
    if name == "tailing-peak":
        mean, variance, skewness = stats.exponnorm.stats(2, 3, 0.4, "mvs")
        return {"centroid": mean, "std_dev": math.sqrt(variance), "skewness": skewness}
    if name in ("logistic", "gompertz"):  # each is steepest at 4
        slope = (f(4 + 1e-5) - f(4 - 1e-5)) / 2e-5
        early = 4 - 25 / named["rate"]
        doubling = reaching(2 * f(early), early, 4) - early
        return {"max_slope": slope, "lag": 4 - f(4) / slope, "doubling_time": doubling}
    if name in ("exponential-decay", "exponential-rise", "stretched-exponential", "weibull"):
        mean = moment(base=f(1e4), low=0) / (f(0) - f(1e4))
        means = dict.fromkeys(("time_constant", "mean_time", "mean"), mean)
        return means | dict.fromkeys(("half_life", "median"), share(0.5))
    return {
        "exponential-growth": {"doubling_time": 4},
        "double-exponential": {
            "half_life1": stats.expon.median(scale=1 / 0.3),
            "half_life2": stats.expon.median(scale=1 / 2),
            "fraction1": 0.4,
        },
        "michaelis-menten": {"efficiency": f(1e-20) / 1e-20},
        "arrhenius": {"ln_prefactor": 13 * math.log(10)},
        "error-function": {"fwhm": 2 * HALF_WIDTH},
        "sinusoid": {"period": 2 / 3},
        "damped-sinusoid": {
            "period": 2 / 3,
            "half_life": stats.expon.median(scale=1 / 0.4),
            "quality_factor": math.tau * 1.5 / (2 * 0.4),
        },
    }[name]


@pytest.mark.parametrize("name", [name for name in PRESETS if PRESETS[name]["derived"]])
def test_a_derived_quantity_is_what_the_curve_shows(name):
    named = dict(zip(PRESETS[name]["parameters"], CURVES[name][2], strict=True))
    truths = measured(name)
    for quantity, text in PRESETS[name]["derived"].items():
        derived = expression(text, named)
        value, _ = derived.gradient(np.array([named[k] for k in derived.parameters], float))
        assert value == pytest.approx(truths[quantity], rel=1e-7), quantity
        assert quantity not in named


@pytest.mark.parametrize("slope", [1.3, -1.3])
@pytest.mark.parametrize("name", ["4pl", "4pl-log", "5pl"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fixed": {"top": 100}},
        {"fixed": {"bottom": 0}},
        {"fixed": {"top": 100, "bottom": 0}},
        {"bounds": {"top": {"min": 80, "max": 120}, "bottom": {"min": -10}}},
        {"initial": {"top": 0, "bottom": 100, "slope": 1}},
    ],
)
def test_top_is_the_higher_plateau_and_a_falling_slope_is_negative(name, slope, options):
    asymmetry = 0.6 if name == "5pl" else 1.0
    change = stats.burr12.cdf(DOSES[1:], 1.3, asymmetry, scale=4e-8)
    x, y = DOSES[1:], 100 * (change if slope > 0 else 1 - change)
    for seed in range(3):
        fit = fitwell.fit(
            "nonlinear",
            preset=name,
            x=np.log10(x) if "log" in name else x,
            y=y,
            seed=seed,
            **options,
        )
        found = [fit.parameters[k] for k in ("top", "bottom", "slope")]
        assert found == pytest.approx([100, 0, slope], abs=1e-6)
        assert fit.warnings == []


FALLING = {"x": DOSES, "y": 97 - 100 * stats.fisk.cdf(DOSES, 1.3, scale=4e-8)}


def test_a_fit_cannot_escape_a_bound_by_swapping_the_plateaus():
    for seed in range(5):
        fit = fitwell.fit(
            "nonlinear", preset="4pl", bounds={"bottom": {"min": 0}}, seed=seed, **FALLING
        )
        assert fit.parameters["bottom"] == 0
        assert fit.parameters["slope"] < 0


@pytest.mark.parametrize(
    "options",
    [
        {"fixed": {"slope": 1.3}},
        {"bounds": {"slope": {"min": 0}}},
        {"fixed": {"top": -3, "bottom": 97}},
    ],
)
def test_a_request_that_forces_the_plateaus_the_wrong_way_round_is_told(options):
    fit = fitwell.fit("nonlinear", preset="4pl", **FALLING, **options).to_dict()
    assert list(fit["parameters"].values()) == pytest.approx([97, -3, 4e-8, 1.3])
    assert [warning["code"] for warning in fit["warnings"]] == ["plateaus_swapped"]


@pytest.mark.parametrize("name", ["4pl", "4pl-log", "5pl"])
@pytest.mark.parametrize(
    "y", [[0, 0, 0, 0, 80, 80, 80], [90, 90, 90, 70, 5, 5, 5], [0, 0, 10, 100, 100, 100], [7] * 6]
)
def test_an_exact_step_or_flat_line_leaves_the_slope_undetermined(name, y):
    doses = 0.05 * 3.0 ** np.arange(len(y))
    x = np.log10(doses) if name == "4pl-log" else doses
    result = fitwell.fit("nonlinear", preset=name, x=x, y=y).to_dict()
    assert result["mse"] < 1e-6
    assert result["std_errors"]["slope"] is None
    assert "not_identifiable" in [warning["code"] for warning in result["warnings"]]


@pytest.mark.parametrize(
    ("formula", "values", "logarithm"),
    [
        ("a/(1 + (c/x)^s)", (1e84, 1.5e308, 0.27), lambda a, c, s: s * (np.log(c) - np.log(X))),
        ("a/(1 + (c*x)^s)", (1.0, 1e-323, 0.002), lambda a, c, s: s * (np.log(c) + np.log(X))),
        ("a/(1 + (1 + exp(c*x))^s)", (1.0, 900.0, 0.001), lambda a, c, s: s * c * X),
    ],
)
def test_a_root_of_what_leaves_float64_has_its_true_value(formula, values, logarithm):
    y, fixed = values[0] * special.expit(-logarithm(*values)), dict(zip("acs", values, strict=True))
    result = fitwell.fit("nonlinear", formula=formula, x=X, y=y, fixed=fixed).to_dict()
    assert result["rmse"] < 1e-3 * np.ptp(y)


def test_each_series_of_a_batch_is_labelled_by_its_own_direction():
    spec = {"preset": "4pl", "initial": {"bottom": 0, "top": 90, "ec50": 5e-8, "slope": 1}}
    series = [FALLING, FALLING | {"y": 94 - FALLING["y"]}]
    results = fitwell.batch(spec={"kind": "nonlinear"} | spec, series=series).to_dict()["results"]
    for result, slope in zip(results, (-1.3, 1.3), strict=True):
        assert list(result["fit"]["parameters"].values()) == pytest.approx([-3, 97, 4e-8, slope])


@pytest.mark.parametrize("name", ["gaussian", "voigt", "tailing-peak"])
def test_a_peak_is_found_far_from_the_origin(name):
    x, y, truth = CURVES[name]
    found = fitwell.fit("nonlinear", preset=name, x=x + 24_000, y=y).parameters
    found["center"] -= 24_000
    assert list(found.values()) == pytest.approx(truth, rel=1e-6)


def test_absorption_is_the_faster_rate_unless_the_start_says_otherwise():
    x, y, _ = CURVES["oral-absorption"]
    fit = fitwell.fit(
        "nonlinear", preset="oral-absorption", x=x, y=y, initial={"scale": 5, "ka": 0.1, "ke": 1}
    )
    assert list(fit.parameters.values()) == pytest.approx([6, 0.2, 1.2])


@pytest.mark.parametrize("name", ["4pl", "5pl", "hill"])
def test_logarithms_of_doses_are_sent_to_their_own_preset(name):
    x, y, _ = CURVES["4pl-log"]
    with pytest.raises(fitwell.FitwellError, match="`4pl-log`") as refusal:
        fitwell.fit("nonlinear", preset=name, x=x, y=y)
    assert (refusal.value.code, refusal.value.pointer) == ("invalid_request", "/x")
    assert name in presets_for(0.0)
    assert name not in presets_for(x.min())


def test_the_manual_lists_every_preset():
    page = (Path(__file__).parents[3] / "docs" / "formulas.md").read_text(encoding="utf-8")
    for name, preset in PRESETS.items():
        assert f"| `{name}` | `{preset['formula']}` |" in page
