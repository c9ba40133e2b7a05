"""Dependent terms, too few rows, and numbers at the edges of float64."""

import contextlib
import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from sklearn.preprocessing import PolynomialFeatures

import fitwell
from fitwell.errors import DegenerateData
from tests.models.linear.calls import codes, coefficients, fit, predict, regression, sweep

close = partial(np.testing.assert_allclose, rtol=1e-8, atol=1e-11)
KINDS = {"ols": {}, "ridge": {"tau": 1.0}, "lasso": {"mu": 0.1}}


def dependent_designs():
    """Each with its degree, and the terms that are not determined."""
    x = regression(30, 3)[0]
    groups, time = np.eye(3)[np.arange(30) % 3], 1.7e9 + 1000 * x[:, 0]
    wide = regression(8, 20)[0]
    return {
        "copy": (np.c_[x, x[:, 1]], 1, [1, 3]),
        "other units": (np.c_[x, 1.8 * x[:, 0] + 32], 1, [0, 3]),
        "sum": (np.c_[x[:, 0] + x[:, 1], x], 1, [0, 1, 2]),
        "constant": (np.c_[np.full(30, 0.1), x], 1, [0]),
        "zeros": (np.c_[x, np.zeros(30)], 1, [3]),
        "every group": (np.c_[groups, x[:, 0]], 1, [0, 1, 2]),
        "seconds and days": (np.c_[time, x[:, 1], time / 86400], 1, [0, 2]),
        "three levels": (np.arange(30.0)[:, None] % 3 - 1, 3, [0, 2]),
        "a flag squared": (np.c_[groups[:, 0], x[:, 0]], 2, [0, 2]),
        "wide": (wide, 1, list(range(20))),
        "wide, a row twice": (np.r_[wide, wide[:1]], 1, list(range(20))),
        "wide surface": (x[:7], 2, list(range(9))),
    }


@pytest.mark.parametrize("name", dependent_designs())
def test_dependent_terms_get_the_least_standardised_norm(name):
    x, degree, undetermined = dependent_designs()[name]
    y = regression(len(x), 3)[1]
    terms = PolynomialFeatures(degree, include_bias=False).fit_transform(x)
    scales = np.where(np.ptp(terms, axis=0) > 0, terms.std(axis=0), np.inf)
    z = (terms - terms.mean(axis=0)) / scales
    inverse = np.linalg.pinv(z, rcond=1e-8)
    result = fit("ols", x, y, degree=degree)
    close(result["weights"], inverse @ (y - y.mean()) / scales)
    close(predict(result, x), y.mean() + z @ inverse @ (y - y.mean()), atol=1e-8)
    assert codes(result) == ["rank_deficient"]
    assert f"`{result['terms'][undetermined[0]]}`" in result["warnings"][0]["message"]
    assert result["rank"] == 1 + np.linalg.matrix_rank(z, rtol=1e-8)
    assert math.isnan(result["condition_numbers"]["design"])
    variance = result["mse"] * len(y) / (len(y) - result["rank"] or np.nan)
    errors = np.sqrt(variance * (inverse**2).sum(axis=1)) / scales
    errors[undetermined] = np.nan
    close(result["std_errors"], errors)


def test_nearly_dependent_terms_are_named():
    x, y, _ = regression(30, 3)
    (warning,) = fit("ols", np.c_[x[:, :2], x[:, 0] + 1e-12 * x[:, 2]], y)["warnings"]
    assert warning["code"] == "ill_conditioned"
    assert "`x1`, `x3` are so nearly dependent" in warning["message"]


def test_a_curve_has_a_variance_only_where_the_data_determine_it():
    x, y = np.repeat([10.0, 20, 40], 4), regression(12, 1)[1]
    result = fit("ols", x, y, degree=3)
    found = fitwell.predict(result["model"], x=[10, 30, 40], interval="confidence")
    close(found.predictions, [y[:4].mean(), np.nan, y[8:].mean()])
    reach = stats.t.ppf(0.975, 9) * np.sqrt(result["mse"] * 12 / 9 / 4)
    close(found.upper - found.predictions, [reach, np.nan, reach])
    assert codes(found.response) == ["rank_deficient"]


@pytest.mark.parametrize("options", [("ols", {}), ("ridge", {"tau": 0}), ("lasso", {"mu": 0})])
@pytest.mark.parametrize("name", dependent_designs())
def test_only_the_predictions_that_the_data_leave_open_are_null(name, options):
    x, degree, undetermined = dependent_designs()[name]
    y, astray = regression(len(x), 3)[1], x[0].copy()
    astray[undetermined[0]] += 0.01 * (np.ptp(x[:, undetermined[0]]) or 1)
    at = np.vstack([x, x.mean(axis=0) if degree == 1 else x[0], astray])
    found = fitwell.fit(options[0], x=x, y=y, degree=degree, predict_at=at, **options[1])
    assert np.isnan(found.predictions).tolist() == [False] * (len(x) + 1) + [True]


@pytest.mark.parametrize("empty", range(12))
def test_an_empty_cell_leaves_the_others_their_means(empty):
    random = np.random.default_rng(empty)
    cells = pd.DataFrame({"g": list("aaabbbcccddd"), "h": list("uvw" * 4)})
    frame = cells.loc[random.permutation(np.arange(100) % 12)[:91]].assign(y=random.normal(size=91))
    frame = frame.drop(index=empty)
    found = fitwell.fit("ols", data=frame, terms=["g", "h", "g*h"], predict_at=cells)
    close(found.predictions, frame.y.groupby(level=0).mean().reindex(cells.index))


def test_no_x_is_read_off_a_part_of_the_curve_that_the_data_leave_open():
    found = fitwell.fit("ols", x=[1, 1, 2, 2], y=[1, 2, 3, 4], degree=2).invert(y=[2.5, 3.5])
    assert [one.status for one in found.results] == ["ambiguous", "ok"]
    assert [one.x for one in found.results] == [None, pytest.approx(2)]


def test_a_feature_that_varies_only_by_rounding_is_predicted_at_its_value():
    x, y, _ = regression(30, 1)
    x = np.c_[x, np.where(np.arange(30) % 2, 0.1 + 0.2, 0.3)]
    found = fitwell.fit("ols", x=x, y=y, predict_at=[x[0], x[1], [x[0, 0], 0.31]])
    assert np.isnan(found.predictions).tolist() == [False, False, True]


@pytest.mark.parametrize("mu", [1e-14, 1e-160])
@pytest.mark.parametrize("name", dependent_designs())
def test_a_vanishing_lasso_penalty_fits_as_well_as_none(name, mu):
    x, degree, _ = dependent_designs()[name]
    y = regression(len(x), 3)[1]
    result = fit("lasso", x, y, degree=degree, mu=mu)
    close(predict(result, x), predict(fit("ols", x, y, degree=degree), x), atol=1e-7)
    assert result["converged"]


def test_a_fold_that_holds_all_the_weight_is_refused():
    x, y, _ = regression(4, 3)
    with pytest.raises(DegenerateData, match="held out together"):
        sweep("tau", x, y, None, [1e300, 1e-300, 1e-300, 1e-300], folds=2, fit_intercept=False)


@pytest.mark.parametrize("shape", [(40, 5), (12, 60)])
@pytest.mark.parametrize("mu", [3.0, 1e-6])
def test_the_lasso_gives_the_weight_to_the_first_copy(shape, mu):
    x, y, _ = regression(*shape)
    extra = np.c_[x[:, 1], 5 - 1000 * x[:, 0], np.full(len(y), 0.3)]
    alone, result = fit("lasso", x, y, mu=mu), fit("lasso", np.c_[x, extra], y, mu=mu)
    close(result["weights"], [*alone["weights"], 0, 0, 0], atol=0)
    assert (codes(alone), codes(result)) == ([], ["rank_deficient"])


@pytest.mark.parametrize("shape", [(40, 3), (10, 30)])
@pytest.mark.parametrize("tau", [1e-5, 1e-7, 1e-9])
def test_the_elastic_net_shares_the_weight_between_copies(shape, tau):
    x, y, _ = regression(*shape)
    weights = fit("elastic-net", np.c_[x, x], y, mu=0.5, tau=tau)["weights"]
    single = fit("elastic-net", x, y, mu=0.5, tau=tau / 2)["weights"]
    close(weights, np.tile(single / 2, 2), rtol=1e-5)


@pytest.mark.parametrize("options", [*KINDS.items(), ("ridge", {}), ("lasso", {})], ids=str)
@pytest.mark.parametrize("rows", [1, 2, 30])
def test_a_constant_y_is_a_flat_line(options, rows):
    x, _, weights = regression(rows, 2)
    result = fit(options[0], x, np.full(rows, 0.7), weights, degree=2, **options[1])
    assert coefficients(result).tolist() == [0.7, 0, 0, 0, 0, 0]
    assert result["mse"] == 0
    assert math.isnan(result["r2"])


def test_one_row_without_an_intercept():
    result = fit("ols", [2.0], [6.0], fit_intercept=False)
    assert (result["weights"].tolist(), codes(result)) == ([3], [])
    assert np.isnan(result["std_errors"]).all()
    with pytest.raises(DegenerateData, match="One row"):
        fit("ridge", [2.0], [6.0], fit_intercept=False)


@pytest.mark.parametrize(("x_size", "y_size", "pointer"), [(1, 1e300, "/y"), (1e-300, 1e100, "/x")])
def test_an_answer_outside_float64_is_refused(x_size, y_size, pointer):
    x, y, _ = regression(20, 2)
    with pytest.raises(DegenerateData, match="units") as refusal:
        fit("ols", x * x_size, y * y_size)
    assert refusal.value.pointer == pointer


def test_weights_that_underflow_point_to_the_model():
    x, y, _ = regression(20, 1)
    result = fit("ols", x * 1e200, y, degree=3)
    assert codes(result) == ["ill_conditioned"]
    close(predict(result, x * 1e200), np.polyval(np.polyfit(x[:, 0], y, 3), x[:, 0]))


NUMBERS = st.one_of(
    st.sampled_from([0.0, 1.0, 2.0, -1.0, 0.1, 1e300, -1.7e308, 1e-300, 5e-324, 1e15]),
    st.floats(allow_nan=False, allow_infinity=False),
)


@st.composite
def requests(draw):
    rows, features = draw(st.integers(1, 9)), draw(st.integers(1, 3))
    positive = NUMBERS.map(abs)
    return {
        "x": draw(arrays(float, (rows, features), elements=NUMBERS)),
        "y": draw(arrays(float, rows, elements=NUMBERS)),
        "sample_weight": draw(st.none() | arrays(float, rows, elements=positive.filter(bool))),
        "degree": draw(st.integers(1, 4)),
        **{name: draw(st.booleans()) for name in ("fit_intercept", "standardize", "nonnegative")},
    }, draw(st.none() | positive)


@settings(max_examples=250)
@given(requests(), st.sampled_from(["ols", "ridge", "lasso", "degree", "tau", "mu"]))
def test_any_finite_input_is_fitted_or_refused(request_and_penalty, what):
    request, penalty = request_and_penalty
    with contextlib.suppress(DegenerateData):
        if what in KINDS:
            result = fit(what, **request, **dict.fromkeys(KINDS[what], penalty))
        else:
            result = sweep(what, **request)["best"]
        assert np.isfinite([result["mse"], *coefficients(result)]).all()
        # A constant among the terms puts R² about the mean, yet is held back like any other.
        held_back = result["model"]["centered"] and not request["fit_intercept"]
        assert held_back or not result["r2"] < -1e-6
        assert len(predict(result, request["x"])) == len(request["y"])
