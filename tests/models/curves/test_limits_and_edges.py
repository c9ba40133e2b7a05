"""Fits whose best curve is a limit, or lies on the edge of the formula's domain."""

import numpy as np
import pytest
from scipy.optimize import minimize

import fitwell
from fitwell.operations.pipeline import fit_rows as fit_nonlinear
from fitwell.runtime.budget import Deadline, Interrupted
from tests.models.curves.curves import DECAY, codes, data_of, fit
from tests.models.curves.test_degenerate import X, least_rss, noise, undetermined
from tests.partitions import Partitioned
from tests.specs import formula_spec


@pytest.mark.parametrize("seed", range(5))
def test_a_slide_towards_a_straight_line_stops_and_says_so(seed):
    y = 0.5 * X + 0.02 * X**2 + 1 + noise(0.05, seed)  # it bends the way that no saturation can
    start = {"v": 5, "k": 5, "c": 0}
    result = fit(
        "v*x/(k + x) + c", X, y, initial=start, bounds={"k": (0, 1e300)}, intervals="linear"
    )
    assert result["rss"] == pytest.approx(least_rss([X**0, X], y), rel=1e-4)
    assert (result["stop_reason"], codes(result)) == ("negligible_gain", ["not_identifiable"])
    assert "limit" in result["warnings"][0]["message"]
    assert undetermined(result) == {"v", "k"}


@pytest.mark.parametrize("search", ["never", "auto"])
def test_a_minimum_that_only_rounding_makes_is_not_reported_as_one(search):
    """Richards' curve becomes Gompertz's as d goes to 0, and 1 + d*u loses all its digits."""
    x, random, lost = np.linspace(0.2, 10, 20), np.random.default_rng(0), 0
    spec = {"kind": "nonlinear", "formula": "a/(1 + d*exp(b - c*x))^(1/d)", "search": search}
    series = [
        {
            "y": 3 * np.exp(-np.exp(2 - 0.7 * x)) + random.normal(0, 0.003, 20),
            "initial": {"a": 3, "b": 2, "c": 0.7, "d": d},
        }
        for d in np.geomspace(1e-13, 1e-11, 40)
    ]
    for one in fitwell.batch(spec=spec, x=x, series=series).to_dict()["results"]:
        if "fit" in one and abs(one["fit"]["parameters"]["d"]) < 1e-9:
            assert "not_identifiable" in codes(one["fit"]) and one["fit"]["std_errors"]["d"] is None
            lost += 1
    assert lost or search == "auto"


def test_a_narrow_valley_out_of_a_limit_is_followed_to_its_minimum():
    x = np.linspace(0, 300, 31)
    y = 0.4 + 2 * np.exp(-0.013 * x) - 1.5 * np.exp(-0.022 * x)
    y += np.random.default_rng(0).normal(0, 1e-3, 31)
    formula, near = (
        "c + a*exp(-p*x) + b*exp(-q*x)",
        {"c": 0.4, "a": 2, "p": 0.013, "b": -1.5, "q": 0.022},
    )
    far = {"c": 0.4, "a": 200, "p": 0.0168, "b": -199.5, "q": 0.01689}
    found, known = (fit(formula, x, y, initial=start, search="never") for start in (far, near))
    assert found["parameters"] == pytest.approx(known["parameters"], rel=1e-7)


def test_many_parameters_reach_the_optimum_that_each_peak_has_alone():
    random, places = np.random.default_rng(0), 10.0 * np.arange(1, 16)
    x = np.linspace(5, 155, 1500, endpoint=False)
    y = np.exp(-(((x[:, None] - places) / 0.7) ** 2)).sum(axis=1) + random.normal(0, 0.02, 1500)
    peaks = [f"h{k}*exp(-((x - m{k})/s{k})^2)" for k in range(15)]
    starts = [{f"h{k}": 0.2, f"m{k}": m + 0.6, f"s{k}": 1} for k, m in enumerate(places)]
    together = fit(" + ".join(peaks), x, y, initial={k: v for s in starts for k, v in s.items()})
    for peak, start, xs, ys in zip(peaks, starts, np.split(x, 15), np.split(y, 15), strict=True):
        alone = fit(peak, xs, ys, initial=start)["parameters"]
        assert {name: together["parameters"][name] for name in alone} == pytest.approx(alone, 1e-8)


def half_round(seed):
    """Measured from rim to rim, so the best curve may end on neither end row, one or both."""
    x = np.linspace(4, 16, 13)
    return x, 1.5 + np.sqrt(36 - (x - 10) ** 2) + np.random.default_rng(seed).normal(0, 0.1, 13)


def best_half_round(x, y):
    """The circle crosses the base at 4 − u² and 16 + v², which frees it of constraints."""

    def rss(gaps):
        rest = y - np.sqrt((x - 4 + gaps[0] ** 2) * (16 + gaps[1] ** 2 - x))
        return np.sum((rest - rest.mean()) ** 2)

    tight = {"xatol": 1e-10, "fatol": 1e-15}
    best = minimize(rss, [0.05, 0.05], method="Nelder-Mead", options=tight)
    return best.fun, int((np.abs(best.x) < 1e-6).sum())


@pytest.mark.parametrize("start", [{}, {"base": 1, "r": 8, "c": 9}], ids=str)
@pytest.mark.parametrize("seed", range(12))
def test_an_optimum_on_the_edge_of_the_domain_is_reached_and_flagged(seed, start):
    x, y = half_round(seed)
    result = fit("base + sqrt(r^2 - (x - c)^2)", x, y, initial=start, intervals="linear")
    rss, edges = best_half_round(x, y)
    assert result["rss"] == pytest.approx(rss, rel=1e-5)
    assert (codes(result), len(undetermined(result))) == (["at_bound"] * (edges > 0), edges)
    if edges:
        margin = result["confidence_intervals"]["base"]["upper"] - result["parameters"]["base"]
        assert margin == pytest.approx(2.2 * result["std_errors"]["base"], rel=0.02)


@pytest.mark.parametrize("options", [{}, {"loss": "huber", "loss_scale": 0.3}], ids=str)
@pytest.mark.parametrize("power", [0.5, 0.9, 1.6])
def test_a_threshold_pinned_on_the_first_row_is_like_a_bound(power, options):
    x = np.repeat(np.linspace(0.5, 6, 12), 2)
    y = 3 * np.maximum(x - 1.4, 0) ** power - 0.02
    options = {"initial": {"k": 1, "h": 0, "n": 1}, "fixed": {"n": power}, **options}
    bounded = fit("k*(x - h)^n", x, y, bounds={"h": (-9, 0.5)}, search="never", **options)
    spec = formula_spec("k*(x - h)^n", search="never", **options)
    for rows in (data_of(x, y), Partitioned(data_of(x, y), [5])):
        result = fit_nonlinear(spec, rows)
        assert (codes(result), result["parameters"]["h"]) == (["at_bound"], pytest.approx(0.5))
        assert "domain" in result["warnings"][0]["message"]
        for member in ("parameters", "std_errors"):
            assert result[member] == pytest.approx(bounded[member], rel=1e-6, nan_ok=True)


@pytest.mark.parametrize("ticks", [3, 12])
def test_a_deadline_leaves_the_best_point_so_far(ticks):
    clock, (x, y) = iter(range(10**6)), DECAY.sample(n=20_000)
    with pytest.raises(Interrupted) as caught:
        Deadline(ticks, clock=lambda: next(clock)).run(
            lambda: DECAY.fit(x, y, method="gradient-descent", learning_rate=1e-3)
        )
    best = caught.value.best
    assert best["stop_reason"] == "deadline"
    assert best["mse"] == pytest.approx(np.mean((DECAY.function(x, **best["parameters"]) - y) ** 2))
    assert best["mse"] < np.mean((DECAY.function(x, **DECAY.start) - y) ** 2)
