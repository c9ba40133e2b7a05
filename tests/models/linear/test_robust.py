"""Linear fits under a robust loss."""

from functools import partial

import numpy as np
import pytest
from scipy import optimize

import fitwell
from fitwell.data import make_data
from tests.models.linear.tables import ols, rows_of, table
from tests.partitions import Partitioned

close = partial(np.testing.assert_allclose, rtol=1e-6)


def contaminated():
    random = np.random.default_rng(0)
    x = random.normal(size=(80, 2)) + np.array([3, 0])
    y = 1 + x @ [2, -1] + random.normal(0, 0.1, 80)
    y[::10] += 30
    return x, y, random.uniform(0.5, 2, 80)


@pytest.mark.parametrize("bounds", [{}, {"x2": {"min": -0.9}}, {"x2": {"min": -5}}], ids=str)
@pytest.mark.parametrize("loss", ["huber", "cauchy"])
def test_a_linear_fit_is_the_same_formula_fitted(loss, bounds):
    x, y, weights = contaminated()
    shared = {"x": x, "y": y, "sample_weight": weights, "loss": loss}
    ours = fitwell.fit("ols", bounds=bounds, **shared).to_dict()
    own = {"c": bounds["x2"]} if bounds else {}
    curve = fitwell.fit("nonlinear", formula="a + b*x1 + c*x2", bounds=own, **shared).to_dict()
    close([ours["intercept"], *ours["weights"]], list(curve["parameters"].values()))
    errors = [ours["intercept_std_error"], *ours["std_errors"]]
    close(np.array(errors, float), np.array(list(curve["std_errors"].values()), float), rtol=1e-5)
    for member in ("rss", "r2", "loss_scale", "dof"):
        close(ours[member], curve[member], rtol=1e-5)
    assert ours["aic"] is None


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_huber_with_a_category_agrees_with_scipy(fit_intercept):
    rows = rows_of(table("ISLR", "Wage"), "wage", ["age", "jobclass"])
    terms = ["age", "age^2", "jobclass"]
    options = {"terms": terms, "loss": "huber", "loss_scale": 25.0, "fit_intercept": fit_intercept}
    age, job = rows.x.T
    design = np.c_[age, age * age, job, np.ones(rows.n) if fit_intercept else 1 - job]
    peer = optimize.least_squares(
        lambda w: design @ w - rows.y,
        np.linalg.lstsq(design, rows.y)[0],
        lambda _: design,
        loss="huber",
        f_scale=25.0,
        **dict.fromkeys(["ftol", "xtol", "gtol"], 1e-15),
    )
    for source in (rows, Partitioned(rows, [2, 1000])):
        close(ols(source, **options)["weights"][[0, 1, -1]], peer.x[:3])


def test_a_robust_fit_follows_a_change_of_units():
    x, y, weights = contaminated()
    plain = ols(make_data(x, y, weights), loss="cauchy", degree=2)
    scaled = ols(make_data(x, y * 1e-90, weights * 1e80), loss="cauchy", degree=2)
    close(scaled["weights"], plain["weights"] * 1e-90)
    close(scaled["std_errors"], plain["std_errors"] * 1e-90)
    close(scaled["loss_scale"], plain["loss_scale"] * 1e-50)


def test_copies_share_the_weight():
    x, y, _ = contaminated()
    plain, twice = (ols(make_data(each, y), loss="huber") for each in (x, np.c_[x, x[:, 1]]))
    close(twice["weights"], plain["weights"][[0, 1, 1]] * [1, 0.5, 0.5])
    close(twice["std_errors"], [plain["std_errors"][0], np.nan, np.nan])


@pytest.mark.parametrize("rows", [1, 2, 3, 20])
def test_an_exact_line_is_found(rows):
    x = np.arange(1.0, rows + 1)
    result = ols(make_data(x, 3 * x), loss="cauchy")
    close(result["intercept"] + result["weights"] * x, 3 * x)


@pytest.mark.parametrize(
    "options",
    [
        {"loss_scale": 1},
        {"loss": "huber", "covariance_type": "hc1"},
        {"loss": "huber", "include": ["leverage"]},
        {"lags": 2},
        {"covariance_type": "hac"},
        {"terms": ["x"], "degree": 2},
    ],
    ids=str,
)
def test_no_option_is_ignored(options):
    with pytest.raises(fitwell.FitwellError) as refusal:
        fitwell.fit("ols", x=[1, 2, 3, 4], y=[1, 3, 2, 4], **options)
    assert refusal.value.code == "invalid_request"
