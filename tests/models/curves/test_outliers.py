"""Robust fits, of formulas and of linear models, where outliers are many or of high leverage."""

from itertools import product

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import brentq, minimize

import fitwell
from fitwell.data import make_data
from fitwell.operations.pipeline import fit_rows as fit_nonlinear
from fitwell.specs.curves import NonlinearSpec
from tests.models.linear.tables import table
from tests.partitions import Partitioned

close = np.testing.assert_allclose
resistant = pytest.mark.parametrize("loss", ["bisquare", "cauchy"])
CURVES = {
    "a + b*x": (lambda x: 1 + 2 * x, {"a": 1, "b": 2}),
    "a*exp(-b*x) + c": (lambda x: 10 * np.exp(-0.3 * x) + 1, {"a": 10, "b": 0.3, "c": 1}),
    "a*sin(w*x + p) + c": (lambda x: 5 * np.sin(2 * x + 1) + 3, {"a": 5, "w": 2, "p": 1, "c": 3}),
}
DECAY = "a*exp(-b*x) + c"


def spoiled(formula, how, n=60, share=0.4, seed=0):
    """Rows with noise of 0.1, and the indices of the outliers."""
    random, k = np.random.default_rng(seed), int(share * n)
    x = np.sort(random.uniform(0, 10, n))
    y, bad = CURVES[formula][0](x) + random.normal(0, 0.1, n), random.choice(n, k, replace=False)
    if how == "shifted":
        y[bad] += 1.5
    elif how == "stuck":
        y[bad := np.arange(k)] = -3
    elif how == "far":
        x[bad], y[bad] = random.uniform(20, 30, k), random.normal(-10, 1, k)
    else:
        x[bad], y[bad] = random.normal(12, 0.1, k), random.normal(-8, 0.1, k)
    return x, y, sorted(bad.tolist())


@resistant
@pytest.mark.parametrize("started", [True, False])
@pytest.mark.parametrize("how", ["shifted", "stuck", "far", "clustered"])
@pytest.mark.parametrize("formula", CURVES)
def test_two_rows_in_five_are_found_wherever_they_lie(formula, how, started, loss):
    (x, y, bad), (curve, truth) = spoiled(formula, how), CURVES[formula]
    initial = truth if started else {}
    fit = fitwell.fit("nonlinear", x=x, y=y, formula=formula, loss=loss, initial=initial)
    assert fit.outliers == bad
    good = np.delete(x, bad)
    assert np.std(fit.predict(good).predictions - curve(good)) < 0.1


@resistant
@pytest.mark.parametrize("features", [3, 20])
def test_a_cluster_of_leverage_among_many_features_is_found(features, loss):
    random = np.random.default_rng(0)
    x = random.normal(size=(400, features))
    y = x.sum(axis=1) + random.normal(0, 0.1, 400)
    x[:160] += 5
    fit = fitwell.fit("ols", x=x, y=y, loss=loss)
    close(fit.weights, 1, atol=0.05)
    assert fit.outliers == list(range(160))


@resistant
@pytest.mark.parametrize(
    ("name", "y", "known"),
    [
        ("starsCYG", "log.light", [10, 19, 29, 33]),
        ("hbk", "Y", list(range(10))),
        ("wood", "y", [3, 5, 7, 18]),
        ("telef", "Calls", list(range(14, 21))),
    ],
)
def test_the_known_outliers_of_classic_tables_are_named(name, y, known, loss):
    frame = table("robustbase", name).drop(columns="rownames", errors="ignore")
    assert fitwell.fit("ols", data=frame, columns={"y": y}, loss=loss).outliers == known


@pytest.mark.parametrize(("kind", "options"), [("ols", {}), ("nonlinear", {"formula": "a + b*x"})])
def test_the_stars_have_the_mm_estimate_of_statsmodels(kind, options):
    stars = table("robustbase", "starsCYG")
    x, y = stars["log.Te"].to_numpy(), stars["log.light"].to_numpy()
    peer = sm.robust.resistant_linear_model.RLMDetSMM(y, sm.add_constant(x)).fit()
    fit = fitwell.fit(kind, x=x, y=y, loss="bisquare", **options)
    close(fit.predict(x).predictions, peer.fittedvalues, rtol=1e-2)

    def scale(line):
        def excess(sigma):
            u = np.minimum(abs(y - line[0] - line[1] * x) / (1.547645 * sigma), 1)
            return np.sum(1 - (1 - u * u) ** 3) - (len(y) - 2) / 2

        return brentq(excess, 1e-3, 1e3)

    least = minimize(scale, peer.params, method="Nelder-Mead", options={"xatol": 1e-6})
    close(fit.loss_scale / 4.685, least.fun, rtol=1e-6)


@pytest.mark.parametrize(
    ("loss", "norm"),
    [("huber", sm.robust.norms.HuberT), ("bisquare", sm.robust.norms.TukeyBiweight)],
)
def test_at_one_scale_ols_agrees_with_rlm(loss, norm):
    frame = table("MASS", "Boston")
    x, y = frame[["lstat", "rm", "ptratio"]].to_numpy(), frame["medv"].to_numpy()
    fit = fitwell.fit("ols", x=x, y=y, loss=loss)
    model = sm.RLM(y, sm.add_constant(x), norm(fit.loss_scale))
    peer = model.fit(start_scale=1.0, update_scale=False, conv="coefs", tol=1e-12, maxiter=500)
    close([fit.intercept, *fit.weights], peer.params, rtol=1e-7)
    close(fit.std_errors, peer.bse[1:], rtol=0.15)  # ours weigh the rows, as RLM's "H1" does not


@pytest.mark.parametrize("share", [0, 0.3])
def test_errors_agree_with_simulation(share):
    estimates, errors, covered = [], [], []
    for seed in range(300):
        x, y, _ = spoiled("a + b*x", "far", n=40, share=share, seed=seed)
        fit = fitwell.fit("nonlinear", x=x, y=y, formula="a + b*x", loss="bisquare")
        estimates.append(fit.parameters["b"])
        errors.append(fit.std_errors["b"])
        covered.append(fit.confidence_intervals["b"]["lower"] < 2)
        covered[-1] &= fit.confidence_intervals["b"]["upper"] > 2
    assert np.mean(errors) == pytest.approx(np.std(estimates), rel=0.1)
    assert 0.92 <= np.mean(covered) <= 0.98


@resistant
def test_a_narrow_peak_is_not_given_up_as_outliers(loss):
    x = np.linspace(0, 10, 300)
    for seed in range(10):
        y = 3 * np.exp(-(((x - 4) / 0.06) ** 2)) + np.random.default_rng(seed).normal(0, 0.1, 300)
        start = {"height": 3, "center": 4, "sigma": 0.05, "baseline": 0}
        fit = fitwell.fit("nonlinear", x=x, y=y, preset="gaussian", initial=start, loss=loss)
        assert fit.parameters["center"] == pytest.approx(4, abs=0.02)


def test_a_few_clean_rows_seldom_have_outliers():
    x, random = np.linspace(0, 10, 8), np.random.default_rng(0)
    series = [{"y": CURVES[DECAY][0](x) + random.normal(0, 0.2, 8)} for _ in range(60)]
    spec = {"kind": "nonlinear", "formula": DECAY, "loss": "bisquare", "intervals": "linear"}
    results = fitwell.batch(spec=spec, x=x, series=series).to_dict()["results"]
    assert sum(len(one["fit"]["outliers"]) for one in results) <= 3


@pytest.mark.parametrize("n", [200, 3000])
def test_a_small_level_with_an_outlier_is_not_lost(n):
    random = np.random.default_rng(0)
    x, level = random.normal(size=n), np.where(np.arange(n) < 4, "rare", "usual")
    y = x + 10 * (level == "rare") + random.normal(0, 0.1, n)
    y[0] += 50
    x[-n // 3 :] += 10
    data = {"x": x, "level": level, "y": y}
    fit = fitwell.fit("ols", data=data, terms=["x", "level"], loss="bisquare")
    close(fit.weights, [1, -10], atol=0.15)


@pytest.mark.parametrize("loss", ["huber", "cauchy", "bisquare"])
def test_a_given_scale_does_not_decide_the_outliers_and_unweighted_rows_are_counted(loss):
    x, y, bad = spoiled(DECAY, "shifted", share=0.1)
    weights = (np.arange(60) != bad[0]) * 1.0
    options = {"formula": DECAY, "loss": loss, "loss_scale": 0.15, "sample_weight": weights}
    assert fitwell.fit("nonlinear", x=x, y=y, **options).outliers == bad[1:]


@resistant
def test_batches_and_partitions_give_the_single_fit(loss):
    x, y, bad = spoiled(DECAY, "far", n=60_000)
    spec = {"formula": DECAY, "loss": loss, "initial": CURVES[DECAY][1], "intervals": "linear"}
    alone = fitwell.fit("nonlinear", x=x, y=y, **spec)
    parts = fit_nonlinear(NonlinearSpec(**spec), Partitioned(make_data(x, y), [7, 31_000]))
    assert parts["parameters"] == pytest.approx(alone.parameters, rel=1e-8)
    assert parts["outliers"] == alone.outliers
    assert len(set(alone.outliers) ^ set(bad)) < 10
    x, y, bad = spoiled(DECAY, "far")
    batch = fitwell.batch(spec={"kind": "nonlinear", **spec}, series=[{"x": x, "y": y}] * 2)
    assert batch.to_dict()["results"][1]["fit"]["outliers"] == bad


@pytest.mark.parametrize(
    ("how", "loss"),
    [("stuck", "bisquare"), *product(["shifted", "far"], ["bisquare", "cauchy"])],
)
def test_a_global_fit_resists_too(how, loss):
    tables = [spoiled(DECAY, how, share=0.3, seed=seed) for seed in range(4)]
    spec = {"kind": "nonlinear", "formula": DECAY, "loss": loss}
    series = [{"x": x, "y": y} for x, y, _ in tables]
    fit = fitwell.fit("global", spec=spec, shared=["b"], series=series).to_dict()
    assert fit["parameters"]["b"] == pytest.approx(0.3, rel=0.1)
    planted = {60 * g + row for g, (_, _, bad) in enumerate(tables) for row in bad}
    assert planted <= set(fit["outliers"])
    assert len(fit["outliers"]) <= len(planted) + 3


@resistant
def test_errors_in_x_resist_too(loss):
    x, y, bad = spoiled("a + b*x", "clustered")
    fit = fitwell.fit("nonlinear", x=x, y=y, formula="a + b*x", loss=loss, sigma_ratio=1)
    assert fit.outliers == bad


@resistant
def test_one_outlier_in_four_rows_is_found(loss):
    assert fitwell.fit("ols", x=[0, 1, 2, 3], y=[1, 2, 3.1, 50], loss=loss).outliers == [3]
