"""Ordinary least squares and its statistics, on data of full rank."""

from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from sklearn.preprocessing import PolynomialFeatures

from fitwell.operations.models import load_model
from tests.models.linear.calls import codes, coefficients, fit, predict, regression, wiggle
from tests.models.linear.exact import Exact
from tests.reference import digits

close = partial(np.testing.assert_allclose, rtol=1e-9)


def hard_problems():
    random = np.random.default_rng(3)
    x, y, weights = regression(40, 3)
    share, wave = wiggle(40, low=0)
    near = np.c_[x[:, 0], x[:, 0] + 1e-10 * x[:, 1], x[:, 2]]
    return {
        "seconds": (1.8e9 + 600 * share, wave, None, {"degree": 5}),
        "nanoseconds": (1.8e18 + 1e9 * share, wave, weights, {"degree": 2}),
        "years": (np.arange(1980.0, 2020), wave, None, {"degree": 9}),
        "years, no intercept": (
            1980 + 40 * share,
            wave,
            None,
            {"degree": 6, "fit_intercept": False},
        ),
        "decades of dose": (10 ** (6 * share - 3), wave, None, {"degree": 8}),
        "an outlying x": (np.append(share[1:], 1e5), wave, None, {"degree": 7}),
        "two clusters": (np.arange(40) // 20 + 1e-4 * share, wave, None, {"degree": 9}),
        "degree 30": (share, wave, weights, {"degree": 30}),
        "unlike units": (x * [1e-12, 1, 1e15], y, weights, {}),
        "offsets": (x + np.array([1e9, -1e12, 0]), y + 1e8, None, {}),
        "nearly dependent": (near, y, None, {}),
        "surface": (x[:, :2] + np.array([4e5, 5e6]), y, weights, {"degree": 4}),
        "surface, no intercept": (x + 30, y, None, {"degree": 2, "fit_intercept": False}),
        "stiff weights": (x, y, 10 ** random.uniform(-12, 12, 40), {}),
        "one heavy row": (share, wave, np.append(1e18, np.ones(39)), {"degree": 3}),
        "tiny noise": (x, x @ [1, 2, 3] + 1e-11 * y, None, {}),
        "huge": (x * 1e250, y * 1e140, weights * 1e-200, {}),
        "minute": (x * 1e-150, y * 1e-130, weights * 1e290, {"degree": 2}),
    }


@pytest.mark.parametrize("name", hard_problems())
def test_hard_problems_keep_their_digits(name):
    x, y, weights, options = hard_problems()[name]
    result, exact = fit("ols", x, y, weights, **options), Exact(x, y, weights, **options)
    truth = exact.ridge()
    assert digits(coefficients(result), truth["coefficients"]) >= 12
    assert digits(result["mse"], truth["mse"]) >= 12
    assert digits(result["std_errors"], exact.std_errors()) >= (5 if "dependent" in name else 8)
    if "dependent" not in name:
        close(predict(result, x), truth["fitted"], atol=1e-9 * np.abs(y).max())
    assert "rank_deficient" not in codes(result)


@pytest.mark.parametrize("noise", [1, 1e-4, 1e-9])
@pytest.mark.parametrize("gap", [1, 1e-2, 1e-6])
def test_many_rows_keep_their_digits(gap, noise):
    """Repeating every row changes neither the weights nor the mean squared error."""
    x, y, _ = regression(30, 3, noise=noise)
    x[:, 1] = x[:, 0] + gap * x[:, 1] + 1e3
    truth = Exact(x, y).ridge()
    result = fit("ols", np.tile(x, (9000, 1)), np.tile(y, 9000))
    assert digits(coefficients(result), truth["coefficients"]) >= 9.5
    assert digits(result["mse"], truth["mse"]) >= 9.5


def curve(result):
    return load_model(result["model"])


def test_an_exact_polynomial_is_returned_exactly():
    x = np.arange(-7.0, 20)
    result = fit("ols", x, 3 - 2 * x**3, degree=5)
    assert coefficients(result).tolist() == [3, 0, 0, -2, 0, 0]
    assert (result["mse"], result["r2"]) == (0, 1)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_statistics_agree_with_statsmodels(intercept, weighted):
    x, y, weights = regression(60, 3)
    expand = PolynomialFeatures(2, include_bias=intercept).fit(x)
    design, first = expand.transform(x), int(intercept)
    peer = sm.WLS(y, design, weights if weighted else 1.0).fit()
    options = {"degree": 2, "fit_intercept": intercept, "include": ["covariance", "residuals"]}
    result = fit("ols", x, y, weights if weighted else None, level=0.9, **options)
    names = expand.get_feature_names_out(["x1", "x2", "x3"])[first:]
    assert result["terms"] == [name.replace(" ", "*") for name in names]
    assert result["covariance"]["names"] == ["intercept"] * first + result["terms"]
    assert result["rank"] == design.shape[1]
    close(result["weights"], peer.params[first:])
    close(result["std_errors"], peer.bse[first:])
    close(result["p_values"], peer.pvalues[first:])
    ends = [[interval["lower"], interval["upper"]] for interval in result["confidence_intervals"]]
    close(ends, peer.conf_int(0.1)[first:])
    close(result["covariance"]["matrix"], peer.cov_params())
    close(result["residuals"], peer.resid)
    ours = [result[member] for member in ("r2", "adjusted_r2", "aic", "bic")]
    close(ours, [peer.rsquared, peer.rsquared_adj, peer.aic, peer.bic])
    close(result["condition_numbers"]["design"], peer.condition_number)
    new = regression(7, 3, seed=1)[0]
    close(
        curve(result).std_errors(new) ** 2, peer.get_prediction(expand.transform(new)).var_pred_mean
    )


def test_statistics_follow_a_change_of_units():
    x, y, weights = regression(30, 2)
    plain, scaled = fit("ols", x, y, weights), fit("ols", x * 1e-90, y * 1e60, weights * 1e80)
    close(scaled["std_errors"], plain["std_errors"] * 1e150)
    close(scaled["aic"], plain["aic"] + 60 * np.log(1e60))
    close(scaled["model"]["deviation"], plain["model"]["deviation"] * 1e100)
    close(curve(scaled).std_errors(x * 1e-90) ** 2, curve(plain).std_errors(x) ** 2 * 1e120)


@pytest.mark.parametrize("unit", [1.0, 1e-150, 1e150])
def test_reduced_chi2_is_that_of_the_data_s_own_units(unit):
    x, y, sigma = regression(25, 2)
    peer = sm.WLS(y, sm.add_constant(x), weights=sigma**-2).fit()
    close(fit("ols", unit * x, y, sigma=sigma)["reduced_chi2"], peer.scale)


def test_known_sigma_is_not_rescaled():
    x, y, sigma = regression(25, 2)
    result, design = fit("ols", x, y, sigma=sigma), sm.add_constant(x) / sigma[:, None]
    errors = np.sqrt(np.linalg.inv(design.T @ design).diagonal())
    close([result["intercept_std_error"], *result["std_errors"]], errors)
    close(result["p_values"], 2 * stats.norm.sf(abs(result["weights"] / errors[1:])))


@pytest.mark.parametrize("shape", [(40, 6), (300, 40), (8, 20)])
def test_nonnegative_agrees_with_nnls(shape):
    x, y, _ = regression(*shape)
    result = fit("ols", x, y, nonnegative=True, fit_intercept=False)
    weights, norm = optimize.nnls(x, y)
    close(result["mse"] * len(y), norm**2, atol=1e-20)
    assert result["weights"].min() == 0
    if shape[0] > shape[1]:
        close(result["weights"], weights)


def test_nonnegative_statistics_are_those_of_the_terms_left_on():
    x, y, _ = regression(50, 2)
    result = fit("ols", x, y, nonnegative=True, degree=3)
    on, design = result["weights"] > 0, PolynomialFeatures(3).fit_transform(x)
    peer = sm.OLS(y, design[:, np.append(True, on)]).fit()
    assert 0 < on.sum() < len(on)
    close([result["intercept_std_error"], *result["std_errors"][on]], peer.bse)
    assert np.isnan(result["std_errors"][~on]).all()
    close(curve(result).std_errors(x) ** 2, peer.get_prediction().var_pred_mean)


def test_a_large_model_carries_its_spread_only_on_request():
    x, y, _ = regression(80, 50)
    assert curve(fit("ols", x[:, :49], y)).std_errors(x[:, :49].copy()) is not None
    assert curve(fit("ols", x, y)).std_errors(x) is None
    assert curve(fit("ols", x, y, include=["covariance"])).std_errors(x) is not None
