import numpy as np
import pytest
from scipy.stats import t as student

import fitwell
from fitwell.data import make_data
from fitwell.errors import InvalidModel
from fitwell.inference.invert import invert
from fitwell.inference.predict import predict
from fitwell.limits import DEFAULT_LIMITS
from fitwell.operations.models import load_model
from fitwell.operations.pipeline import fit_rows as fit
from tests.specs import formula_spec, linear_spec

DOSES = np.repeat([0, 0.1, 0.3, 1, 3, 10, 30, 100], 3).astype(float)
FOUR_PL = formula_spec("d + (a-d)/(1 + (x/c)^b)", weighting="1/y^2")
FOUR_PL.initial = {"a": 0.1, "d": 3, "c": 5, "b": 1}


def signal(dose):
    return 3 + (0.1 - 3) / (1 + (dose / 5) ** 1.3)


def model_of(spec, x, y, **weights):
    data = make_data(np.array(x, float), np.array(y, float), **weights)
    return load_model(fit(spec, data)["model"], DEFAULT_LIMITS)


def read(model, *y, **options):
    results = invert(model, np.array(y, float), **options)["results"]
    return {key: [result[key] for result in results] for key in results[0]}


@pytest.mark.parametrize("slope", [2.0, -2.0])
def test_a_lines_interval_is_fiellers(slope):
    x = np.arange(12.0)
    y = 1 + slope * x + np.random.default_rng(0).normal(0, 1.5, 12)
    b, a = np.polyfit(x, y, 1)
    spread = student.ppf(0.95, 10) ** 2 * np.sum((y - a - b * x) ** 2) / 10
    sxx, reading = np.sum((x - x.mean()) ** 2), 1 + slope * 7
    gap = reading - y.mean()
    ends = np.roots([b * b - spread / sxx, -2 * b * gap, gap * gap - spread * (1 + 1 / 12)])
    found = read(model_of(linear_spec("ols"), x, y), reading, level=0.9)
    assert found["x"] == pytest.approx([(reading - a) / b], rel=1e-13)
    assert found["lower"] + found["upper"] == pytest.approx(np.sort(ends) + x.mean(), rel=1e-11)


def test_a_slope_that_may_be_zero_leaves_the_interval_open():
    found = read(model_of(linear_spec("ols"), range(5), [1, 3, 0, 4, 1.5]), 1.9)
    assert found["status"] == ["ok"]
    assert np.isnan(found["lower"] + found["upper"]).all()


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
def test_readings_in_and_out_of_the_range_of_a_4pl(scale):
    spec = formula_spec(FOUR_PL.formula, initial=FOUR_PL.initial | {"c": 5 * scale})
    doses = np.array([1e-3, 4, 100, 5000])
    found = read(model_of(spec, DOSES * scale, signal(DOSES)), *signal(doses), 3.5, 0.05)
    assert found["status"] == ["ok", "ok", "ok", "above_range", "above_range", "below_range"]
    np.testing.assert_allclose(found["x"], [*doses * scale, np.nan, np.nan], rtol=1e-8)


def test_a_parabola_is_ambiguous_only_where_both_solutions_are_in_range():
    x = np.linspace(-1, 3, 9)
    found = read(model_of(linear_spec("ols", degree=2), x, x**2), 0.25, 1e-9, 4, 16, -1)
    assert found["status"][:4] == ["ambiguous", "ambiguous", "ok", "above_range"]
    np.testing.assert_allclose(found["x"], [np.nan, np.nan, 2, 4, np.nan], rtol=1e-12)


def test_a_curve_is_not_followed_past_a_turn():
    x = np.linspace(0, 1, 9)
    model = model_of(formula_spec("a*sin(x) + b*x", initial={"a": 1, "b": 0}), x, np.sin(x) + x / 9)
    found = read(model, np.sin(1.5) + 1.5 / 9, 1.5)
    np.testing.assert_allclose(found["x"], [1.5, np.nan], rtol=1e-9)


def test_a_pole_is_not_a_solution():
    x = np.array([0, 1, 2, 4, 5, 6.0])
    model = model_of(formula_spec("a/(x-b)", initial={"a": 1, "b": 3}), x, 2 / (x - 3.01))
    found = read(model, 4, -400, 0.1)
    assert found["status"] == ["ok", "ok", "above_range"]
    np.testing.assert_allclose(found["x"], [3.51, 3.005, 23.01], rtol=1e-9)


def test_timestamps_are_read_to_the_last_digit():
    x = 1.77e9 + 60 * np.arange(10.0)
    found = read(model_of(linear_spec("ols", degree=2), x, (x - 1.77e9 + 10) ** 2), 110.0**2)
    assert found["x"] == pytest.approx([1.77e9 + 100], abs=1e-6, rel=0)


def test_the_ends_of_the_range_are_in_range():
    x = np.linspace(0.1, 0.7, 7)
    model = model_of(linear_spec("ols"), x, 3 * x + 0.2)
    assert read(model, *(3 * x + 0.2))["status"] == ["ok"] * 7


def test_a_flat_curve_is_ambiguous_at_its_own_level():
    found = read(model_of(linear_spec("ols"), range(4), [2] * 4), 2, 3)
    assert found["status"][0] == "ambiguous"
    assert np.isnan(found["x"]).all()


@pytest.mark.parametrize(
    ("spec", "weights"),
    [(linear_spec("ridge", tau=0.1), {}), (linear_spec("ols"), {"sigma": np.ones(4)})],
)
def test_an_unknown_band_gives_x_alone(spec, weights):
    found = read(model_of(spec, range(4), [0, 1.1, 1.9, 3], **weights), 1.5)
    assert found["x"] == pytest.approx([1.5])
    assert np.isnan(found["lower"] + found["upper"]).all()


def test_only_one_feature_can_be_inverted():
    with pytest.raises(InvalidModel, match="one feature"):
        read(model_of(linear_spec("ols"), [[0, 1], [1, 0], [1, 1]], [1, 2, 3]), 1)


def test_95_percent_intervals_cover_about_95_percent():
    random, unknown, trials = np.random.default_rng(1), np.array([0.7, 4, 20]), 1000
    covered = {"confidence": 0, "prediction": 0, "inverse": 0}
    for _ in range(trials):
        model = model_of(FOUR_PL, DOSES, signal(DOSES) * random.normal(1, 0.04, len(DOSES)))
        reading = signal(unknown) * random.normal(1, 0.04, len(unknown))
        for name, truth in (("confidence", signal(unknown)), ("prediction", reading)):
            band = predict(model, unknown, interval=name)
            covered[name] += np.mean((band["lower"] <= truth) & (truth <= band["upper"]))
        found = read(model, *reading)
        covered["inverse"] += np.mean(~(unknown < found["lower"]) & ~(unknown > found["upper"]))
    assert covered == pytest.approx(dict.fromkeys(covered, 0.95 * trials), abs=0.015 * trials)


def test_a_reading_on_a_plateau_is_ambiguous():
    x = np.arange(11.0)
    spec = formula_spec("min(a + b*x, p)", initial={"a": 1, "b": 2}, fixed={"p": 12})
    found = read(model_of(spec, x, np.minimum(1 + 2 * x, 12)), 12, 6)
    assert found["status"] == ["ambiguous", "ok"]
    assert found["x"] == pytest.approx([np.nan, 2.5], nan_ok=True)


def test_an_asymptote_is_not_reached_where_the_curve_underflows():
    x = np.linspace(0.5, 3, 9)
    spec = formula_spec("a*exp(-(x/s)^2)", initial={"a": 2, "s": 1})
    found = read(model_of(spec, x, 2 * np.exp(-(x**2))), 0, 2 * np.exp(-16))
    assert found["status"] == ["above_range"] * 2
    assert found["x"] == pytest.approx([np.nan, 4], nan_ok=True)


def test_a_sample_in_replicate_has_the_textbook_interval_times_its_dilution():
    """Fieller's limits for the mean of m readings are the roots of a quadratic in x."""
    x = np.arange(10.0)
    y = 1 + 2 * x + np.random.default_rng(0).normal(0, 0.4, 10)
    readings = np.array([8.1, 8.9, 8.3])
    samples = [{"id": "S", "y": readings, "dilution": 20}, {"y": [8.1]}]
    line = fitwell.fit("ols", x=x, y=y)
    diluted, single = line.invert(samples=samples).results
    slope, intercept = np.polyfit(x, y, 1)
    reach = student.ppf(0.975, 8) ** 2 * np.sum((y - intercept - slope * x) ** 2) / 8
    at = np.polynomial.Polynomial([0, 1])
    band = reach * (1 / 3 + 1 / 10 + (at - x.mean()) ** 2 / np.sum((x - x.mean()) ** 2))
    limits = ((readings.mean() - intercept - slope * at) ** 2 - band).roots()
    own = (readings - intercept) / slope
    assert [diluted.lower, diluted.upper] == pytest.approx(20 * limits)
    assert (diluted.id, diluted.x) == ("S", pytest.approx(20 * own.mean()))
    assert diluted.cv == pytest.approx(own.std(ddof=1) / own.mean())
    assert single == line.invert([8.1]).results[0] | {"id": 1, "cv": None}
