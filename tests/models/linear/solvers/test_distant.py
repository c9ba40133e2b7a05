"""Polynomials of features far from 0, whose raw powers are parallel to within rounding."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fitwell.errors import DegenerateData
from tests.models.linear.calls import (
    along,
    coefficients,
    data,
    fit,
    predict,
    regression,
    solve,
    sweep,
)
from tests.models.linear.exact import Exact
from tests.partitions import Partitioned
from tests.specs import linear_spec

YEARS, SECONDS, MICROSECONDS, PLAIN = (2000, 20), (1.7e9, 1e5), (1.7e15, 1e8), (0, 1)
METRES = (5e6, 5e3)


def distant(features, rows=40, seed=0, noise=0.1):
    random = np.random.default_rng(seed)
    shares, (offsets, spreads) = (
        random.uniform(-1, 1, (rows, len(features))),
        np.transpose(features),
    )
    return offsets + spreads * shares, np.sin(2 * shares).sum(1) + random.normal(0, noise, rows)


def agrees(result, truth, x):
    assert_allclose(coefficients(result), truth["coefficients"], rtol=1e-7)
    assert_allclose(result["mse"], truth["mse"], rtol=1e-8, atol=1e-20)
    assert_allclose(predict(result, x), truth["fitted"], rtol=1e-12, atol=1e-8)


@pytest.mark.parametrize(
    ("kind", "penalties"),
    [
        ("ridge", {"tau": 1e-3}),
        ("lasso", {"mu": 1e-13}),
        ("lasso", {"mu": 1e-160}),
        ("elastic-net", {"tau": 1.0, "mu": 1e-6}),
        ("lasso", {"mu": 1e-6, "nonnegative": True}),
    ],
)
@pytest.mark.parametrize(
    ("features", "degree", "fit_intercept"),
    [
        ([YEARS], 11, True),
        ([YEARS], 11, False),
        ([MICROSECONDS], 8, True),
        ([MICROSECONDS], 8, False),
        ([MICROSECONDS, PLAIN], 4, True),
        ([SECONDS, YEARS], 3, True),
        ([YEARS, PLAIN], 3, False),
    ],
)
def test_a_penalty_on_raw_weights_is_optimal(features, degree, kind, penalties, fit_intercept):
    x, y = distant(features)
    options = {"degree": degree, "standardize": False, "fit_intercept": fit_intercept}
    result, exact = fit(kind, x, y, **options, **penalties), Exact(x, y, **options)
    signs = np.sign(result["weights"])
    agrees(result, exact.sparse(signs, **penalties) if "mu" in penalties else exact.ridge(1e-3), x)


@pytest.mark.parametrize("seed", range(4))
def test_a_vanishing_lasso_with_more_terms_than_rows_interpolates(seed):
    x, y = distant([(1e7, 1), (1e7, 1)], 12, seed)
    result = fit("lasso", x, y, mu=1e-160, degree=5, standardize=False)
    assert np.count_nonzero(result["weights"]) == 11
    assert_allclose([result["r2"], *predict(result, x)], [1, *y], atol=1e-7)


def test_a_close_fit_keeps_its_digits_beside_a_large_y():
    x, y = distant([(2e9, 2e7)], noise=1e-5)
    options = {"degree": 9, "standardize": False, "fit_intercept": False}
    result = fit("ridge", x, y + 1e6, tau=1e-3, **options)
    agrees(result, Exact(x, y + 1e6, **options).ridge(1e-3), x)


@pytest.mark.parametrize("features", [[YEARS, PLAIN], [YEARS] * 2, [YEARS, METRES, PLAIN]])
def test_a_distant_surface_through_zero(features):
    (x, y), weights = distant(features), regression(40, 1)[2]
    options = {"degree": 3, "fit_intercept": False}
    result, exact = fit("ols", x, y, weights, **options), Exact(x, y, weights, **options)
    agrees(result, exact.ridge(), x)
    assert_allclose(result["std_errors"], exact.std_errors(), rtol=1e-7)
    result = fit("lasso", x, y, weights, mu=0.1, **options)
    agrees(result, exact.sparse(np.sign(result["weights"]), 0.1), x)
    steps = sweep("degree", x, y, [2, 3], weights, fit_intercept=False)
    assert_allclose(along(steps, "validation_mse")[1], exact.leave_one_out(), rtol=1e-7)


@pytest.mark.parametrize(("first", "fit_intercept"), [(SECONDS, True), (YEARS, False)])
def test_sweeps_are_as_exact_as_single_fits(first, fit_intercept):
    x, y = distant([first, YEARS])
    options = {"degree": 3, "standardize": False, "fit_intercept": fit_intercept}
    exact, values, folds = Exact(x, y, **options), [1e3, 1e-3, 1e-20], np.arange(40) % 2
    lasso = sweep("mu", x, y, values, fold_ids=folds, **options)
    for step in lasso["steps"]:
        truth = exact.sparse(np.sign(step["weights"]), step["value"])
        assert_allclose(coefficients(step), truth["coefficients"], rtol=1e-7)
        errors = [
            y[held]
            - predict(fit("lasso", x[~held], y[~held], mu=step["value"] / 2, **options), x[held])
            for held in (folds == 0, folds == 1)
        ]
        assert_allclose(step["validation_mse"], np.mean(np.square(errors)), rtol=1e-6)
    entered = []
    for step in sweep("mu", x, y, np.geomspace(1e30, 1e-20, 1000), folds=2, **options)["steps"]:
        entered += [term for term in np.flatnonzero(step["weights"]) if term not in entered]
    assert lasso["ranking"][:2] == [lasso["terms"][term] for term in entered[:2]]
    for step in sweep("tau", x, y, values, **options)["steps"]:
        assert_allclose(coefficients(step), exact.ridge(step["value"])["coefficients"], rtol=1e-7)
        assert_allclose(step["validation_mse"], exact.leave_one_out(step["value"]), rtol=1e-6)


@pytest.mark.parametrize(("first", "fit_intercept"), [(SECONDS, True), (YEARS, False)])
@pytest.mark.parametrize("mu", [0.0, 1e-6])
def test_partitions_do_not_change_a_distant_fit(mu, first, fit_intercept):
    rows = data(*distant([first, YEARS], 200))
    spec = linear_spec("lasso", degree=3, mu=mu, standardize=False, fit_intercept=fit_intercept)
    whole, parts = (
        coefficients(solve(spec, each)) for each in (rows, Partitioned(rows, [1, 7, 120]))
    )
    assert_allclose(parts, whole, rtol=1e-9)


def test_thousands_of_standardised_terms_need_no_centring():
    x, y = distant([(1e7, 1)] + [PLAIN] * 64, 12)
    exact = np.array(x, np.longdouble)
    z = np.column_stack([exact, *(exact[:, [i]] * exact[:, i:] for i in range(65))])
    z = ((z - z.mean(axis=0)) / z.std(axis=0)).astype(float)
    dual = np.linalg.solve(z @ z.T + 500 * np.eye(12), y - y.mean())
    assert_allclose(predict(fit("ridge", x, y, tau=500.0, degree=2), x), y - 500 * dual, atol=1e-7)


@pytest.mark.parametrize(
    ("features", "rows", "options"),
    [
        ([(1e7, 1)] + [PLAIN] * 64, 100, {"degree": 2}),
        ([SECONDS] * 2, 8, {"degree": 4, "fit_intercept": False}),
        ([SECONDS, PLAIN], 40, {"degree": 3, "fit_intercept": False}),
        ([SECONDS] * 7, 400, {"degree": 4}),
    ],
    ids=[
        "thousands of terms",
        "a wide surface through 0",
        "a tall one",
        "too many for extended precision",
    ],
)
def test_what_no_precision_can_solve_is_refused_with_a_remedy_that_works(features, rows, options):
    x, y = distant(features, rows)
    with pytest.raises(DegenerateData, match="Subtract"):
        fit("ridge", x, y, tau=1e-3, standardize=False, **options)
    assert fit("ridge", x - x.mean(axis=0), y, tau=1e-3, **options)["r2"] > 0.9


def test_a_fit_that_rounding_would_decide_is_refused():
    x, y = distant([(1e7, 1)])
    with pytest.raises(DegenerateData, match="repeats others"):
        fit("elastic-net", np.c_[x, 3 * x], y, tau=1e-160, mu=1e-160, degree=3, standardize=False)


def test_a_vanishing_lasso_beside_outliers_is_never_worse_than_the_mean():
    random, fitted = np.random.default_rng(0), 0
    for _ in range(300):
        pool = np.r_[0, 1, -1, 2, random.normal(size=2), 1e9]
        x, y = random.choice(pool, (7, 2)), random.choice(pool, 7)
        with contextlib.suppress(DegenerateData):
            result = fit("lasso", x, y, mu=1e-160, degree=4, standardize=False)
            assert result["converged"]
            assert not result["r2"] < -1e-9
            fitted += 1
    assert fitted > 150
