"""The warnings that say a formula's fit means less than it seems to."""

import numpy as np
import pytest
from scipy import optimize, stats

import fitwell

X = np.linspace(0, 5, 20)


def flagged(code, spec, x, y):
    """For each row of `y`, whether its fit has this warning."""
    table = fitwell.batch(spec={"kind": "nonlinear", **spec}, x=x, y=y).to_table()
    assert "error" not in table
    return np.array([code in (codes or "") for codes in table.get("warnings", [None] * len(y))])


def codes(fit):
    return [warning.code for warning in fit.warnings]


def test_a_line_has_no_effect_where_the_t_test_of_its_slope_says_so():
    y = 0.25 * X + np.random.default_rng(0).normal(size=(200, len(X)))
    expected = [stats.linregress(X, row).pvalue >= 0.05 for row in y]
    assert 50 < sum(expected) < 150
    assert flagged("no_effect", {"formula": "a + b*x"}, X, y).tolist() == expected


def test_known_noise_is_tested_by_the_likelihood_ratio():
    y = 0.25 * X + np.random.default_rng(1).normal(size=(200, len(X)))
    series = [{"y": row, "sigma": 1.0} for row in y]
    spec = {"kind": "nonlinear", "formula": "a + b*x + c*x^2"}
    found = [
        "no_effect" in codes(one.fit)
        for one in fitwell.batch(spec=spec, x=X, series=series).results
    ]
    gains = len(X) * y.var(axis=1) - np.polyfit(X, y.T, 2, full=True)[1]
    assert found == (stats.chi2.sf(gains, 2) >= 0.05).tolist()


def test_counts_are_tested_by_their_deviance():
    y = np.random.default_rng(2).poisson(20 * np.exp(-0.05 * X), (100, len(X))).astype(float)

    def p_value(counts):
        def cost(rate):
            shape = np.exp(-rate * X)
            return -2 * stats.poisson.logpmf(counts, shape * counts.sum() / shape.sum()).sum()

        return stats.chi2.sf(cost(0.0) - optimize.minimize_scalar(cost, (0, 0.1)).fun, 1)

    expected = [p_value(row) >= 0.05 for row in y]
    assert 20 < sum(expected) < 80
    spec = {"formula": "a*exp(-k*x)", "noise": "poisson"}
    assert flagged("no_effect", spec, X, y).tolist() == expected


def test_outliers_neither_make_nor_hide_an_effect_under_a_robust_loss():
    noise = np.random.default_rng(3).normal(0, 0.1, len(X))
    noise[[-1, -2]] += 50
    for slope, expected in (0.0, True), (1.0, False):
        fit = fitwell.fit("nonlinear", formula="a + b*x", x=X, y=slope * X + noise, loss="bisquare")
        assert ("no_effect" in codes(fit)) == expected


def test_a_formula_with_no_feature_is_never_without_effect():
    assert codes(fitwell.fit("nonlinear", formula="g", x=X, y=np.sin(9 * X))) == []


@pytest.mark.parametrize("total", [0.02, 0.3, 2.0, 50.0])
def test_the_test_of_dispersion_holds_its_level_however_empty_the_bins(total):
    x = np.linspace(0, 8, 200)
    expected = 30 * total * np.exp(-x)
    y = np.random.default_rng(4).poisson(expected, (1500, len(x))).astype(float)
    spec = {"formula": "a*exp(-k*x)", "noise": "poisson", "intervals": "linear", "search": "never"}
    y = y[(y[:, 1:] > 0).sum(axis=1) > 2]
    assert flagged("poor_fit", spec | {"initial": {"a": 30 * total, "k": 1}}, x, y).sum() <= 5


@pytest.mark.parametrize("mean", [0.3, 5.0, 500.0])
def test_counts_that_come_in_clusters_fit_poorly(mean):
    x, random = np.linspace(0, 1, 300), np.random.default_rng(5)
    y = 5.0 * random.poisson(mean / 5 * np.exp(-x), (20, len(x)))
    spec = {"formula": "a*exp(-k*x)", "noise": "poisson", "intervals": "linear"}
    assert flagged("poor_fit", spec, x, y).mean() > 0.9


@pytest.mark.parametrize(
    ("preset", "name", "curve"),
    [
        ("gaussian", "center", lambda x, at: 5 * np.exp(-0.5 * ((x - at) / 1.5) ** 2)),
        ("logistic", "midpoint", lambda x, at: 5 / (1 + np.exp(at - x))),
        ("4pl", "ec50", lambda x, at: 5 * x / (at + x)),
        ("5pl", "ec50", lambda x, at: 5 * x / (at + x)),
        ("4pl-log", "log_ec50", lambda x, at: 5 / (1 + 10 ** (0.5 * (at - x)))),
        ("hill", "k", lambda x, at: 5 * x / (at + x)),
    ],
)
def test_a_place_on_the_axis_is_beyond_the_data_only_outside_their_range(preset, name, curve):
    noise = np.random.default_rng(6).normal(0, 1e-5, len(X))
    assert codes(fitwell.fit("nonlinear", preset=preset, x=X, y=curve(X, 4.5) + noise)) == []
    (warning,) = fitwell.fit("nonlinear", preset=preset, x=X, y=curve(X, 5.5) + noise).warnings
    assert (warning.code, f"`{name}`" in warning.message) == ("beyond_data", True)


def test_a_place_that_is_fixed_is_no_finding():
    y = 5 * X / (9 + X) + np.random.default_rng(7).normal(0, 0.01, len(X))
    assert (
        codes(fitwell.fit("nonlinear", preset="michaelis-menten", x=X, y=y, fixed={"km": 9})) == []
    )


@pytest.mark.parametrize("options", [{}, {"weighting": "1/y"}, {"loss": "huber"}])
def test_a_start_on_the_lesser_of_two_peaks_is_reported_as_abandoned(options):
    x = np.linspace(0, 20, 120)
    y = 1 + 2 * np.exp(-((x - 5) ** 2)) + 9 * np.exp(-((x - 14) ** 2) / 4)
    y += np.random.default_rng(8).normal(0, 0.03, len(x))
    request = {"formula": "h*exp(-(x - m)^2/w) + c", "x": x, "y": y, **options}
    start = {"h": 2, "m": 5, "w": 1, "c": 1}
    kept = fitwell.fit("nonlinear", **request, initial=start, search="never")
    fit = fitwell.fit("nonlinear", **request, initial=start, search="always")
    assert fit.parameters["m"] == pytest.approx(14, abs=0.05)
    assert "start_abandoned" in codes(fit)
    assert fit.from_start.parameters == pytest.approx(kept.parameters)
    assert fit.from_start.rss == pytest.approx(kept.rss)
    near = fitwell.fit("nonlinear", **request, initial=start | {"m": 13.5}, search="always")
    assert "start_abandoned" not in codes(near)
    assert "from_start" not in near
