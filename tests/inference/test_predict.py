import json
from decimal import Decimal

import numpy as np
import pytest
import statsmodels.api as sm

import fitwell
from fitwell.data import make_data
from fitwell.errors import InvalidModel, InvalidRequest
from fitwell.inference.document import FORMAT
from fitwell.inference.predict import predict
from fitwell.limits import DEFAULT_LIMITS
from fitwell.operations.models import load_model
from fitwell.operations.pipeline import fit_rows as fit
from fitwell.server.body.reader import read_json
from fitwell.server.body.writer import write_json
from tests.specs import formula_spec, linear_spec

RANDOM = np.random.default_rng(3)
X, NEW = RANDOM.uniform(1, 5, 30), np.linspace(1.5, 4.5, 7)
Y = 2 + X - 0.3 * X**2 + RANDOM.normal(0, 0.2, 30)
QUADRATICS = [linear_spec("ols", degree=2), formula_spec("a + b*x + c*x^2")]


def model_of(spec, x=X, y=Y, **weights):
    return load_model(fit(spec, make_data(x, y, **weights))["model"], DEFAULT_LIMITS)


@pytest.mark.parametrize("spec", QUADRATICS, ids=["ols", "nonlinear"])
@pytest.mark.parametrize("interval", ["confidence", "prediction"])
@pytest.mark.parametrize("field", [None, "sample_weight", "sigma"])
def test_intervals_agree_with_statsmodels(spec, interval, field):
    def weights(x):
        return {None: np.ones(len(x)), "sample_weight": x, "sigma": x**-2}[field]

    model = model_of(spec, **({field: X} if field else {}))
    ours = predict(model, NEW, interval=interval, level=0.9, **({field: NEW} if field else {}))
    peer = sm.WLS(Y, np.vander(X, 3), weights(X))
    peer = peer.fit(cov_type="fixed scale") if field == "sigma" else peer.fit()
    if field == "sigma":
        peer._results._cache["scale"] = peer._results.scale = 1.0
    theirs = peer.get_prediction(np.vander(NEW, 3), weights=weights(NEW))
    band = theirs.conf_int(obs=interval == "prediction", alpha=0.1)
    np.testing.assert_allclose(np.c_[ours["lower"], ours["upper"]], band, rtol=1e-9)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_scoring_the_training_rows_gives_the_fits_own_figures(fit_intercept):
    spec = linear_spec("ridge", degree=2, tau=1.0, fit_intercept=fit_intercept)
    fitted = fit(spec, make_data(X, Y, sample_weight=X))
    scored = predict(load_model(fitted["model"], DEFAULT_LIMITS), X, Y, sample_weight=X)
    assert (scored["mse"], scored["r2"]) == pytest.approx((fitted["mse"], fitted["r2"]), rel=1e-12)
    assert scored["warnings"] == []


def test_r2_of_a_constant_y_does_not_exist():
    assert np.isnan(predict(model_of(QUADRATICS[0]), NEW, np.full(7, 0.1))["r2"])


def test_a_weighted_model_needs_weights_for_a_prediction_interval():
    with pytest.raises(InvalidRequest, match="needs `sigma`"):
        predict(model_of(QUADRATICS[0], sigma=X), NEW, interval="prediction")


def test_a_penalised_model_has_no_intervals():
    with pytest.raises(InvalidRequest, match="no intervals"):
        predict(model_of(linear_spec("ridge", tau=1.0)), NEW, interval="confidence")


def test_a_large_model_has_intervals_only_when_fitted_with_covariance():
    x, y = RANDOM.normal(size=(200, 60)), RANDOM.normal(size=200)
    with pytest.raises(InvalidRequest, match="covariance"):
        predict(model_of(linear_spec("ols"), x, y), x, interval="confidence")
    ours = predict(
        model_of(linear_spec("ols", include=["covariance"]), x, y), x, interval="confidence"
    )
    band = sm.OLS(y, sm.add_constant(x)).fit().get_prediction().conf_int()
    np.testing.assert_allclose(ours["upper"], band[:, 1], rtol=1e-9)


def as_jsonb(value):
    """Keys reordered, no exponents, whole numbers as integers, and no −0."""
    if isinstance(value, dict):
        members = (f"{json.dumps(k)}: {as_jsonb(value[k])}" for k in sorted(value, reverse=True))
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_jsonb, value)) + "]"
    if isinstance(value, float):
        return format(Decimal(repr(value + 0.0)).normalize(), "f")
    return f"{value}.0" if type(value) is int else json.dumps(value)


@pytest.mark.parametrize("spec", QUADRATICS, ids=["ols", "nonlinear"])
def test_a_model_survives_reordered_keys_and_respelt_numbers(spec):
    document = fit(spec, make_data(X * 1e30, Y * 1e60))["model"]
    stored = read_json(as_jsonb(json.loads(write_json(document))).encode(), DEFAULT_LIMITS)
    before, after = (
        write_json(predict(load_model(d, DEFAULT_LIMITS), NEW * 1e30, interval="prediction"))
        for d in (document, stored)
    )
    assert before == after


def test_a_model_from_a_later_release_is_refused_by_its_format():
    with pytest.raises(InvalidModel, match="format"):
        load_model({"format": FORMAT + 1}, DEFAULT_LIMITS)


@pytest.mark.parametrize("size", [1e-170, 1e150])
def test_intervals_scale_with_y_however_small_or_large(size):
    x, y = np.arange(6.0), np.array([1, 3.2, 4.9, 7.1, 9.3, 10.8])
    plain, scaled = (fitwell.fit("ols", x=x, y=y * factor) for factor in (1, size))
    for interval in ("confidence", "prediction"):
        lower = [fit.predict([2.5], interval=interval).lower for fit in (plain, scaled)]
        np.testing.assert_allclose(lower[1] / size, lower[0])
    readings = plain.invert([5]).results[0], scaled.invert([5 * size]).results[0]
    assert readings[1].upper == pytest.approx(readings[0].upper)


def test_numbers_are_never_taken_for_the_levels_of_a_category():
    table = {"cylinders": [4, 6, 8, 4, 6, 8], "y": [30, 20, 15, 28, 21, 14]}
    request = {"data": table, "columns": {"categories": ["cylinders"]}}
    fit = fitwell.fit("ols", **request)
    assert fit.predict(data={"cylinders": [6]})[0] == pytest.approx(20.5)
    for call in (lambda: fit.predict([1]), lambda: fitwell.fit("ols", **request, predict_at=[1])):
        with pytest.raises(InvalidRequest, match="`cylinders` is a category"):
            call()


def test_a_formula_predicts_null_only_where_the_data_leave_it_open():
    t, noise = np.arange(8.0), np.random.default_rng(0).normal(0, 0.01, 8)
    plane = {"x": np.c_[t, 2 * t], "y": 1 + 3 * t + noise, "formula": "a + b*x1 + c*x2"}
    found = fitwell.fit("nonlinear", **plane).predict([[2.5, 5], [20, 40], [2.5, 0]])
    np.testing.assert_allclose(found.predictions, [8.5, 61, np.nan], rtol=0.01)
    assert found.warnings[0].code == "rank_deficient"

    late = fitwell.fit("nonlinear", x=t, y=1 + noise, formula="a + b*(x > 50)", predict_at=[9, 60])
    np.testing.assert_allclose(late.predictions, [1, np.nan], rtol=0.01)
    product = fitwell.fit("nonlinear", x=t, y=3 * t + noise, formula="a*b*x", predict_at=[0, 90])
    np.testing.assert_allclose(product.predictions, [0, 270], rtol=0.01)

    doses, step = [0.1, 0.4, 1.6, 6.4, 25.6, 102.4], [100, 100, 100, 0, 0, 0]
    for y in step, [100] * 6, [100, 100, 100, 30, 0, 0]:
        fitted = fitwell.fit("nonlinear", x=doses, y=y, preset="4pl", predict_at=doses)
        np.testing.assert_allclose(fitted.predictions, y, atol=0.01)
