"""Sweeps, their held-out errors, and penalties chosen by them."""

from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import ElasticNet, LinearRegression, Ridge, enet_path, lars_path
from sklearn.preprocessing import PolynomialFeatures

import fitwell
from fitwell.errors import DegenerateData, InvalidRequest
from fitwell.models.linear.selection.k_fold import shuffled_folds
from fitwell.operations.models import load_model
from tests.models.linear.calls import (
    along,
    coefficients,
    data,
    fit,
    predict,
    regression,
    sweep,
    wiggle,
)
from tests.models.linear.exact import Exact

close = partial(np.testing.assert_allclose, rtol=1e-7)
VALUES = {"degree": [3, 1, 2], "tau": [5.0, 0.0, 0.1, 300.0], "mu": [0.5, 40.0, 0.0, 4.0]}


def steep_problems():
    x, y = wiggle(34, seed=2)
    return {
        "scattered": (x, y, None, {}),
        "weighted years": (2000 + 20 * x, y, regression(34, 1)[2], {}),
        "decades": (10 ** (2 * x), y, None, {}),
        "replicates": (np.append(x[:-1], x[9]), y, None, {}),
        "no intercept": (x + 2, y, None, {"fit_intercept": False}),
    }


@pytest.mark.parametrize("name", steep_problems())
def test_leave_one_out_is_right_where_leverages_round_to_one(name):
    x, y, weights, options = steep_problems()[name]
    degrees = [1, 12, 24, 31]
    truth = [Exact(x, y, weights, degree, **options).leave_one_out() for degree in degrees]
    close(
        along(sweep("degree", x, y, degrees, weights, **options), "validation_mse"),
        truth,
        rtol=1e-6,
    )
    assert truth[-1] > 1e12


def ridge_problems():
    x, y, weights = regression(25, 3)
    return {
        "tall": (x, y, weights, {}),
        "a lone group": (np.c_[x, np.arange(25) == 4], y, None, {"standardize": False}),
        "copies": (np.c_[x, x], y, None, {"fit_intercept": False}),
        "wide": (*regression(12, 30), {}),
        "degree 20": (*wiggle(25), None, {"degree": 20}),
        "interpolating": (*wiggle(20), None, {"degree": 22}),
    }


@pytest.mark.parametrize("name", ridge_problems())
def test_leave_one_out_is_right_at_every_tau(name):
    x, y, weights, options = ridge_problems()[name]
    taus, exact = [1e-20, 1e-12, 1e-5, 1.0, 1e3], Exact(x, y, weights, **options)
    result = sweep("tau", x, y, taus, weights, **options)
    close(along(result, "validation_mse"), [exact.leave_one_out(tau) for tau in taus], rtol=1e-6)
    close(along(result, "mse"), [exact.ridge(tau)["mse"] for tau in taus], atol=1e-25)


def peer_errors(over, value, x, y, weights, train, share, fixed):
    """Squared errors of scikit-learn's fit to some rows, on terms scaled over all of them."""
    terms = PolynomialFeatures(value if over == "degree" else 1, include_bias=False).fit_transform(
        x
    )
    both = np.c_[terms, y]
    scales = np.sqrt(np.diag(np.cov(both.T, aweights=weights, ddof=0)))
    z, target = terms / scales[:-1], y / scales[-1]
    tau = share * (value if over == "tau" else fixed.get("tau", 0))
    mu, options = share * value * (over == "mu"), {"positive": fixed.get("nonnegative", False)}
    if mu:
        alpha, ratio = (tau + mu / 2) / weights[train].sum(), mu / (mu + 2 * tau)
        peer = ElasticNet(alpha, l1_ratio=ratio, tol=1e-12, max_iter=10**5, **options)
    else:
        peer = Ridge(tau, tol=1e-13, **options) if tau else LinearRegression(**options)
    peer.fit(z[train], target[train], weights[train])
    return (y - peer.predict(z) * scales[-1]) ** 2


@pytest.mark.parametrize("fixed", [{}, {"tau": 2.0}, {"nonnegative": True}], ids=str)
@pytest.mark.parametrize("over", VALUES)
def test_folds_agree_with_refitting_by_hand(over, fixed):
    x, y, weights = regression(45, 2)
    labels = np.random.default_rng(0).choice([-3, 7, 8, 100], 45)
    result = sweep(over, x, y, VALUES[over], weights, fold_ids=labels, **fixed)
    for step, value in zip(result["steps"], VALUES[over], strict=True):
        held = [labels == label for label in np.unique(labels)]
        shares = np.array([weights[rows].sum() for rows in held]) / weights.sum()
        errors = [
            np.average(
                peer_errors(over, value, x, y, weights, ~rows, 1 - s, fixed), 0, weights * rows
            )
            for rows, s in zip(held, shares, strict=True)
        ]
        mean = shares @ errors
        close(step["validation_mse"], mean)
        close(step["validation_std_error"], np.sqrt(shares @ (errors - mean) ** 2 / 3), rtol=1e-6)
    assert result["best_value"] == VALUES[over][along(result, "validation_mse").argmin()]


@pytest.mark.parametrize("fixed", [{"tau": 2.0}, {"nonnegative": True}], ids=str)
@pytest.mark.parametrize("over", ["degree", "tau"])
def test_leave_one_out_agrees_with_refitting_by_hand(over, fixed):
    x, y, weights = regression(16, 2)
    step = sweep(over, x, y, [2, 1], weights, **fixed)["steps"][0]
    rows = np.arange(16)
    errors = [peer_errors(over, 2, x, y, weights, rows != row, 1, fixed)[row] for row in rows]
    close(step["validation_mse"], np.average(errors, weights=weights))


@pytest.mark.parametrize("shape", [(40, 3), (9, 3)])
@pytest.mark.parametrize("over", VALUES)
def test_each_step_is_the_fit_at_its_value(over, shape):
    (x, y, weights), held = regression(*shape), regression(15, 3, seed=1)
    result = sweep(over, x, y, VALUES[over], weights, validation=data(*held))
    for step, value in zip(result["steps"], VALUES[over], strict=True):
        single = fit(result["best"]["kind"], x, y, weights, **{over: value})
        close(coefficients(step), coefficients(single))
        close(step["mse"], single["mse"], atol=1e-25)
        close(*(np.array([*r["condition_numbers"].values()], float) for r in (step, single)))
        errors = (held[1] - load_model(single["model"]).curve.values(held[0])) ** 2
        close(step["validation_mse"], np.average(errors, weights=held[2]))
        assert step["nonzero"] == np.count_nonzero(single["weights"])
        assert step["max_abs_weight"] == abs(step["weights"]).max()
        if value == result["best_value"]:
            close(coefficients(result["best"]), coefficients(single))


def test_steps_of_high_degree_are_the_fits_at_those_degrees():
    x, y = wiggle(50, low=1990, high=2020)
    for step in sweep("degree", x, y, [4, 20, 45])["steps"]:
        single = fit("ols", x, y, degree=step["value"])
        close(coefficients(step), coefficients(single))
        close(step["mse"], single["mse"])


def test_folds_of_wide_and_of_ill_conditioned_data():
    for x, y, options in ((*regression(60, 400)[:2], {}), (*wiggle(30), {"degree": 25})):
        held, mus = np.arange(len(y)) % 2 == 0, np.array([20.0, 1.0, 1e-3])
        options["standardize"] = False
        errors = np.zeros((3, len(y)))
        for rows in (held, ~held):
            fits = [fit("lasso", x[~rows], y[~rows], mu=mu / 2, **options) for mu in mus]
            errors[:, rows] = [y[rows] - predict(single, x[rows]) for single in fits]
        result = sweep("mu", x, y, mus, fold_ids=held.astype(int), **options)
        close(along(result, "validation_mse"), (errors**2).mean(axis=1))


def test_folds_keep_their_digits_on_nearly_exact_data():
    x, y, _ = regression(40, 2, noise=1e-9)
    held = np.arange(40) % 2 == 0
    errors = [y[rows] - predict(fit("ols", x[~rows], y[~rows]), x[rows]) for rows in (held, ~held)]
    result = sweep("degree", x, y, [1], fold_ids=held.astype(int))
    close(along(result, "validation_mse"), np.mean(np.square(errors)), rtol=1e-4)


@pytest.mark.parametrize(("options", "first_null"), [({}, 11), ({"folds": 4}, 9)])
def test_a_fit_that_interpolates_has_no_held_out_error(options, first_null):
    result = sweep("degree", *wiggle(12), range(1, 15), **options)
    assert np.array_equal(np.isnan(along(result, "validation_mse")), np.arange(1, 15) >= first_null)
    with pytest.raises(DegenerateData, match="passes through"):
        sweep("degree", *wiggle(12), [11, 12], **options)


@pytest.mark.parametrize("over", VALUES)
def test_one_std_error_takes_the_simplest_fit_within_it(over):
    options = {} if over == "degree" else {"degree": 9}
    result = sweep(over, *wiggle(60), rule="one-std-error", **options)
    errors, values = along(result, "validation_mse"), along(result, "value")
    within = values[errors <= errors.min() + along(result, "validation_std_error")[errors.argmin()]]
    assert len(within) > 1
    assert result["best_value"] == (within.min() if over == "degree" else within.max())


def test_exact_data_get_their_own_degree():
    x = np.linspace(-3, 5, 40)
    assert sweep("degree", x, 0.1 + x / 3 - 0.7 * x**3)["best_value"] == 3


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(("kind", "over"), [("ridge", "tau"), ("lasso", "mu")])
@pytest.mark.parametrize("name", ["plain", "small units", "unlike units", "quiet", "years", "wide"])
def test_the_default_grid_reaches_the_optimum(name, kind, over, standardize):
    x, y, _ = regression(20, 40) if name == "wide" else regression(50, 5, noise=0.5)
    options = {"standardize": standardize}
    if name == "years":
        (x, y), options["degree"] = wiggle(50, low=2000, high=2020), 5
    elif name == "quiet":
        x, y, _ = regression(50, 5, noise=1e-6)
    elif "units" in name:
        x, y = x * (1e-9 if name == "small units" else np.geomspace(1e-8, 1e8, 5)), y * 1e5
    result = sweep(over, x, y, **options)
    everywhere = along(
        sweep(over, x, y, np.geomspace(1e-40, 1e40, 700), **options), "validation_mse"
    )
    assert len(result["steps"]) == 100
    assert along(result, "validation_mse").min() <= 1.03 * everywhere.min()
    assert fit(kind, x, y, **options)[over] == result["best_value"]


@pytest.mark.parametrize("shape", [(60, 12), (25, 60)])
def test_the_ranking_is_the_order_of_entry_on_the_path(shape):
    x, y, _ = regression(*shape)
    path = lars_path((x - x.mean(axis=0)) / x.std(axis=0), y - y.mean(), method="lasso")[2] != 0
    entries = sorted((row.argmax(), term) for term, row in enumerate(path) if row.any())
    result = sweep("mu", x, y, [1e3])
    assert result["ranking"][: len(entries)] == [f"x{term + 1}" for _, term in entries]
    assert sorted(result["ranking"]) == sorted(result["terms"])


def test_the_ranking_of_an_elastic_net():
    x, y, _ = regression(40, 6)
    padded = np.r_[x - x.mean(axis=0), 5 * np.eye(6)], np.r_[y - y.mean(), np.zeros(6)]
    path = enet_path(*padded, l1_ratio=1, alphas=np.geomspace(20, 1e-4, 3000), tol=1e-10)[1] != 0
    ranking = sweep("mu", x, y, [1.0], tau=25.0, standardize=False)["ranking"]
    assert ranking == [f"x{term + 1}" for term in np.argsort(path.argmax(axis=1))]


def test_shuffled_folds_are_even_and_follow_the_seed():
    rows = data(np.zeros(1003), np.zeros(1003))
    folds = shuffled_folds(1003, 5, 0)
    labels = folds.of(rows)
    assert np.array_equal(np.bincount(labels), folds.sizes)
    assert np.ptp(folds.sizes) == 1
    assert 0.1 < np.mean(labels == shuffled_folds(1003, 5, 1).of(rows)) < 0.3
    assert 0.1 < np.mean(labels[5:] == labels[:-5]) < 0.3


@pytest.mark.parametrize("options", [{"folds": 11}, {"fold_ids": np.ones(10, int)}])
def test_impossible_folds_are_refused(options):
    with pytest.raises(InvalidRequest) as refusal:
        sweep("tau", *wiggle(10), **options)
    assert refusal.value.field in options


@pytest.mark.parametrize("over", ["degree", "ridge", "lasso"])
def test_a_sweep_of_rows_that_all_have_weight_0_is_refused(over):
    with pytest.raises(fitwell.FitwellError, match="weight 0"):
        fitwell.sweep(over, x=[0, 1, 2], y=[0, 1, 3], sample_weight=[0, 0, 0])
