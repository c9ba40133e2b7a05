"""Series that are searched together each get the answer that they get alone."""

import numpy as np
import pytest

import fitwell
from tests.models.curves.problems import curve
from tests.models.curves.search.test_search import PEAK, WAVE, fit, spec_of

DECAY = "a*exp(-k*x) + c"
TWO_PEAKS = "a*exp(-(x - m)^2/s) + b*exp(-(x - n)^2/t)"
TWO_PEAKS_TRUTH = {"a": 3, "m": 6, "s": 0.5, "b": 2, "n": 3, "t": 0.3}


def assert_as_alone(formula, series, **options):
    spec = spec_of(formula, kind="nonlinear", **options)
    results = fitwell.batch(spec=spec, series=series).to_dict()["results"]
    for result, own in zip(results, series, strict=True):
        if "error" in result:
            with pytest.raises(fitwell.FitwellError) as refusal:
                fit(formula, **own, **options)
            assert refusal.value.detail == result["error"]["detail"]
        else:
            assert result["fit"] == fit(formula, **own, **options)
    return results


@pytest.mark.parametrize(
    ("formula", "truth", "options"),
    [
        (DECAY, {"a": 9, "k": 0.5, "c": 4}, {}),
        (DECAY, {"a": 9, "k": 0.5, "c": 4}, {"weighting": "1/y^2"}),
        (DECAY, {"a": 9, "k": 0.5, "c": 4}, {"bounds": {"k": (0.5, 2), "c": (4, 5)}}),
        (PEAK, {"a": 3, "m": 6, "s": 0.7, "c": 1}, {"initial": {"a": 3, "m": 2, "s": 1, "c": 1}}),
        (WAVE, {"a": 2, "w": 2.5, "p": 2, "c": 1}, {}),
        ("a*sin(w*x)", {"a": 2, "w": 2.5}, {"initial": {"a": 2, "w": 2}}),
        ("c + h*sign(x - t)", {"c": 1, "h": 2, "t": 4}, {}),
        (TWO_PEAKS, TWO_PEAKS_TRUTH, {}),
        (TWO_PEAKS, TWO_PEAKS_TRUTH, {"initial": TWO_PEAKS_TRUTH}),
        ("ka/(V*(ka - CL/V))*(exp(-CL/V*x) - exp(-ka*x))", {"ka": 2, "V": 0.2, "CL": 0.05}, {}),
    ],
)
def test_series_of_any_length_order_and_noise(formula, truth, options):
    random, series = np.random.default_rng(0), []
    for n in [30, 700, 12, *random.integers(15, 90, 20), 600, 40]:
        x = random.uniform(0, 10, n)
        x = np.sort(x) if n % 2 else x
        values = {name: value * random.uniform(0.8, 1.2) for name, value in truth.items()}
        noise = random.normal(0, random.choice([0.0, 0.02, 0.5]), n)
        series.append({"x": x, "y": curve(formula, x, values) + noise})
    results = assert_as_alone(formula, series, **options)
    assert sum("fit" in result for result in results) > 20


def test_a_series_whose_optimum_is_beyond_float64_fails_alone():
    steps = np.arange(1.0, 9.0)
    series = [{"x": steps + 1.7e9 * (k % 7 == 5), "y": np.exp(-steps / (3 + k))} for k in range(21)]
    results = assert_as_alone(DECAY, series)
    assert [k for k, result in enumerate(results) if "error" in result] == [5, 12, 19]
