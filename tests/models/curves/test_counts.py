"""Counts by maximum likelihood, and weights from x."""

from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from iminuit import Minuit
from scipy.special import xlogy

import fitwell
from fitwell.data import make_data
from fitwell.operations.pipeline import fit_rows as fit_nonlinear
from fitwell.specs.curves import NonlinearSpec
from tests.models.linear.tables import table
from tests.partitions import Partitioned

close = np.testing.assert_allclose
X = np.arange(100) * 0.5 + 0.25
DECAY, PEAK = "a*exp(-x/t) + b", "a*exp(-(x - m)^2/(2*s^2)) + b"
fit = partial(fitwell.fit, "nonlinear", x=X, noise="poisson")


def decay(a, t, b):
    return a * np.exp(-X / t) + b


def peak(a, m, s, b):
    return a * np.exp(-((X - m) ** 2) / (2 * s * s)) + b


def counts(expected, seed=0):
    return np.random.default_rng(seed).poisson(expected).astype(float)


def deviance(y, f):
    return 2 * np.sum(f - y + xlogy(y, y) - xlogy(y, f))


def test_a_log_linear_model_of_real_counts_agrees_with_statsmodels():
    ships = table("MASS", "ships").query("service > 0")
    x = np.c_[np.log(ships["service"]), ships["year"] - 70]
    peer = sm.GLM(ships["incidents"], sm.add_constant(x), sm.families.Poisson()).fit(tol=1e-13)
    ours = fit(x=x, y=ships["incidents"], formula="exp(a + b*x1 + c*x2)")
    close(list(ours.parameters.values()), peer.params, rtol=1e-8)
    close(list(ours.std_errors.values()), peer.bse, rtol=1e-6)
    close([ours.deviance, ours.aic], [peer.deviance, peer.deviance + 6], rtol=1e-10)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("background", [0.02, 2])
def test_estimates_and_profiles_agree_with_minuit(background, seed):
    y, level = counts(peak(6, 20, 2, background), seed), 3.841459

    def least(**held):
        start = {"a": 6, "m": 20, "s": 2, "b": background} | held
        peer = Minuit(lambda a, m, s, b: deviance(y, peak(a, m, s, b)), **start)
        peer.limits["b"], peer.fixed[list(held)], peer.tol = (0, None), True, 1e-4
        return peer.migrad().fval

    ours = fit(y=y, formula=PEAK, bounds={"s": {"min": 0}, "b": {"min": 0}})
    assert least() - 1e-5 < ours.deviance < least() + 1e-9
    for name in "ams":
        for end in ours.confidence_intervals[name].values():
            assert least(**{name: end}) - ours.deviance == pytest.approx(level, rel=0.02)


def test_a_gaussian_takes_the_moments_of_the_counts_however_far_one_lies():
    y = counts(peak(40, 20, 1, 0))
    y[70] = 1
    mean = np.average(X, weights=y)
    ours = fit(y=y, formula=PEAK, fixed={"b": 0}).parameters
    close([ours["m"], ours["s"] ** 2], [mean, np.average((X - mean) ** 2, weights=y)], rtol=1e-8)


@pytest.mark.parametrize(
    ("formula", "curve", "truth"),
    [
        (DECAY, decay, {"a": 10, "t": 4, "b": 0}),
        (PEAK, peak, {"a": 10, "m": 20, "s": 2, "b": 0.2}),
    ],
    ids=["decay", "peak"],
)
def test_intervals_cover_on_histograms_that_are_mostly_empty(formula, curve, truth):
    covered = []
    for seed in range(500):
        y = counts(curve(**truth), seed)
        assert np.mean(y == 0) > 0.5
        ours = fit(y=y, formula=formula, initial=truth).to_dict()
        assert curve(**ours["parameters"]).min() >= 0
        ends = ours["confidence_intervals"]
        covered.append([ends[k]["lower"] <= v <= ends[k]["upper"] for k, v in truth.items()])
    assert np.mean(covered, axis=0).min() >= 0.93


def test_a_background_that_the_edge_decides_is_flagged():
    y = counts(peak(6, 20, 2, 0))
    ours, without = fit(y=y, formula=PEAK).to_dict(), fit(y=y, formula=PEAK, fixed={"b": 0})
    assert ours["parameters"] == pytest.approx(without.parameters, rel=1e-8, abs=1e-15)
    assert [warning["code"] for warning in ours["warnings"]] == ["at_bound"]
    assert ours["std_errors"]["b"] is None
    assert 0.01 < ours["confidence_intervals"]["b"]["upper"] < 0.1


def test_a_start_may_be_negative():
    y, start = counts(decay(10, 4, 1)), {"a": 1, "t": 2, "b": -50}
    ours = fit(y=y, formula=DECAY, initial=start, search="never")
    assert ours.parameters == pytest.approx(fit(y=y, formula=DECAY).parameters, rel=1e-8)


def test_a_rate_with_its_exposure_is_a_count():
    exposure = np.linspace(1, 7, 100)
    y = counts(exposure * decay(10, 4, 1))
    rates = fit(y=y / exposure, sample_weight=exposure, formula=DECAY)
    raw = fit(x=np.c_[X, exposure], y=y, formula="x2*(a*exp(-x1/t) + b)")
    for member in ("parameters", "std_errors", "deviance"):
        assert getattr(rates, member) == pytest.approx(getattr(raw, member), rel=1e-7)


def test_a_new_count_has_the_variance_of_the_curve():
    ours = fit(y=counts(decay(400, 9, 20)), preset="exponential-decay")
    new, mean = (ours.predict([3, 30], interval=kind) for kind in ("prediction", "confidence"))
    reach, error = (np.subtract(band.upper, band.predictions) / 1.959964 for band in (new, mean))
    close(reach**2 - error**2, new.predictions, rtol=1e-6)


def test_a_global_fit_of_copies_is_the_fit_of_their_sum():
    ys = [counts(decay(10, 4, 0.1), seed) for seed in range(3)]
    spec = {"kind": "nonlinear", "formula": DECAY, "noise": "poisson"}
    ours = fitwell.fit("global", spec=spec, shared=list("atb"), x=X, series=[{"y": y} for y in ys])
    total = fit(y=sum(ys), formula="3*(a*exp(-x/t) + b)")
    assert ours.parameters == pytest.approx(total.parameters, rel=1e-7)
    assert ours.std_errors == pytest.approx(total.std_errors, rel=1e-6)
    close(ours.deviance, sum(deviance(y, decay(**ours.parameters)) for y in ys))


@pytest.mark.parametrize("options", [{"noise": "poisson"}, {"weighting": "1/x^2"}], ids=str)
def test_batches_and_partitions_give_the_single_fit(options):
    y = counts(decay(3000, 4, 200))
    spec = {"formula": DECAY, "initial": {"a": 2000, "t": 3, "b": 100}, **options}
    alone = fitwell.fit("nonlinear", x=X, y=y, **spec).to_dict()
    series = [{"x": -X, "y": -y}, {"x": X, "y": y}]
    bad, good = fitwell.batch(spec={"kind": "nonlinear", **spec}, series=series).to_dict()[
        "results"
    ]
    assert bad["error"]["errors"][0]["pointer"] in ("/series/0/y/0", "/series/0/x/0")
    parts = fit_nonlinear(NonlinearSpec(**spec), Partitioned(make_data(X, y), [7, 60]))
    for member in ("parameters", "std_errors", "aic"):
        assert good["fit"][member] == pytest.approx(alone[member], rel=1e-8)
        assert parts[member] == pytest.approx(alone[member], rel=1e-8)


@pytest.mark.parametrize(("weighting", "power"), [("1/x", 1), ("1/x^2", 2)])
def test_weights_from_x_agree_with_statsmodels(weighting, power):
    y = 1 + 2 * X + np.random.default_rng(0).normal(0, 0.1 * X ** (power / 2))
    peer = sm.WLS(y, sm.add_constant(X), X**-power).fit()
    ours = fitwell.fit("nonlinear", x=X, y=y, formula="a + b*x", weighting=weighting)
    close([*ours.std_errors.values(), ours.aic], [*peer.bse, peer.aic])
    band = peer.get_prediction([[1, 7]], weights=7.0**-power).conf_int(obs=True)
    close(ours.predict([7], interval="prediction").upper, band[:, 1])


@pytest.mark.parametrize(
    ("options", "pointer"),
    [
        ({"y": [1, -2, 3, 4]}, "/y/1"),
        ({"y": [1, 2, 2.5, 4]}, "/y/2"),
        ({"sigma": 1}, "/sigma"),
        ({"weighting": "1/y"}, "/weighting"),
        ({"loss": "huber"}, "/loss"),
        ({"sigma_ratio": 1}, "/noise"),
        ({"formula": "b*x"}, "/y/0"),
        ({"noise": "gaussian", "weighting": "1/x"}, "/x/0"),
        ({"noise": "gaussian", "weighting": "1/x", "sigma": 1}, "/weighting"),
    ],
    ids=str,
)
def test_what_has_no_meaning_is_refused_by_name(options, pointer):
    with pytest.raises(fitwell.FitwellError) as refusal:
        fit(**{"x": [0, 1, 2, 3], "y": [1, 2, 3, 4], "formula": "a + b*x"} | options)
    assert refusal.value.pointer == pointer
