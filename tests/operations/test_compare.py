"""Rival models, against statsmodels and the definitions."""

import numpy as np
import pytest
import statsmodels.api as sm

import fitwell
from fitwell.errors import InvalidRequest

X = np.linspace(0.1, 8, 40)
Y = 5 * np.exp(-0.6 * X) + 1 + np.random.default_rng(0).normal(0, 0.05, 40)
POLYNOMIALS = [{"kind": "ols", "degree": degree} for degree in (1, 2, 4)]
DECAY = {"kind": "nonlinear", "formula": "a*exp(-b*x) + c"}


def test_nested_polynomials_get_the_f_tests_and_weights_of_the_textbook():
    found = fitwell.compare(x=X, y=Y, specs=POLYNOMIALS, nested=True)
    peers = [sm.OLS(Y, np.vander(X, spec["degree"] + 1)).fit() for spec in POLYNOMIALS]
    for before, after, result in zip(peers, peers[1:], found.results[1:], strict=False):
        f, p_value, _ = after.compare_f_test(before)
        assert result.f_test == pytest.approx({"f": f, "p_value": p_value}, rel=1e-8)
    counts = np.array([len(peer.params) + 1 for peer in peers])
    aicc = [peer.aic for peer in peers] + 2 * counts * (counts + 1) / (40 - counts - 1)
    odds = np.exp((aicc.min() - aicc) / 2)
    assert [one.delta_aicc for one in found.results] == pytest.approx(aicc - aicc.min())
    assert [one.akaike_weight for one in found.results] == pytest.approx(odds / odds.sum())
    assert (found.best, "f_test" in found.results[0]) == (2, False)


@pytest.mark.parametrize("weights", [{}, {"sigma": 0.05}, {"sample_weight": X}])
def test_one_model_written_as_ols_and_as_a_formula_ties(weights):
    specs = [POLYNOMIALS[1], {"kind": "nonlinear", "formula": "a + b*x + c*x^2"}]
    results = fitwell.compare(x=X, y=Y, specs=specs, **weights).results
    assert [one.akaike_weight for one in results] == pytest.approx([0.5, 0.5])


def test_a_rival_that_fails_is_reported_in_its_place():
    found = fitwell.compare(x=X, y=Y, specs=[DECAY | {"formula": "a*("}, POLYNOMIALS[0], DECAY])
    failed, _, decay = found.to_dict()["results"]
    assert failed["error"]["errors"][0]["pointer"] == "/specs/0/formula"
    assert (found.best, decay["spec"]) == (2, DECAY)
    assert decay["fit"] == fitwell.fit("nonlinear", x=X, y=Y, formula=DECAY["formula"]).to_dict()


def test_without_specs_it_names_the_curve_and_skips_presets_outside_their_domain():
    found = fitwell.compare(x=X - 1, y=Y)
    presets = [one.spec.get("preset") for one in found.results]
    assert presets[:3] == [None] * 3
    assert "4pl" not in presets
    assert found.results[presets.index("exponential-decay")].delta_aicc < 2


def test_of_exact_fits_the_simplest_is_best():
    found = fitwell.compare(x=range(8), y=range(0, 16, 2), specs=POLYNOMIALS[::-1])
    assert found.best == 2


@pytest.mark.parametrize(
    ("request_", "pointer"),
    [
        ({"specs": [DECAY, DECAY | {"loss": "cauchy"}]}, "/specs/1/loss"),
        ({"specs": [POLYNOMIALS[0], DECAY | {"weighting": "1/y"}]}, "/specs/1/weighting"),
        ({"specs": [{"kind": "ridge"}]}, "/specs/0/kind"),
        ({"specs": POLYNOMIALS, "sigma": 1, "sigma_x": 1}, "/sigma_x"),
        ({"nested": True}, "/nested"),
    ],
)
def test_what_cannot_be_compared_is_refused(request_, pointer):
    with pytest.raises(fitwell.FitwellError) as caught:
        fitwell.compare(x=X, y=Y, **request_)
    assert (caught.value.code, caught.value.pointer) == ("invalid_request", pointer)


@pytest.mark.parametrize("names", [None, ["u", "v"]])
def test_a_formula_may_do_without_a_feature_that_its_rival_uses(names):
    x = np.c_[np.cos(9 * X), X]
    specs = [{"kind": "nonlinear", "formula": "a + b*x2"}, {"kind": "ols"}]
    found = fitwell.compare(x=x, y=Y, feature_names=names, specs=specs, nested=True)
    simple, full = (sm.OLS(Y, sm.add_constant(columns)).fit() for columns in (X, x))
    assert found.results[1].f_test.f == pytest.approx(full.compare_f_test(simple)[0])


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", ["hc1", "hc3", "cluster", "hac"])
def test_a_robust_covariance_gives_the_wald_test(kind, fit_intercept, order):
    random, labels = np.random.default_rng(1), np.arange(40) // 4
    x, weights = random.normal(size=(40, 3)), random.uniform(1, 3, 40)
    y = x[:, 0] + x[:, 1] + x[:, 2] * random.normal(size=40)
    options = {"kind": "ols", "covariance_type": kind, "fit_intercept": fit_intercept}
    options |= {"lags": 2} if kind == "hac" else {}
    specs = [options | {"terms": ["(x1 + x2)"]}, options][::order]
    extra = {"cluster": labels} if kind == "cluster" else {}
    found = fitwell.compare(x=x, y=y, sample_weight=weights, specs=specs, nested=True, **extra)
    peer = sm.WLS(y, np.c_[x, np.ones((40, int(fit_intercept)))], weights).fit(
        cov_type=kind if kind == "cluster" else kind.upper(),
        cov_kwds={"cluster": {"groups": labels}, "hac": {"maxlags": 2}}.get(kind),
        use_t=True,
    )
    test = peer.f_test(np.array([[1, -1, 0, 0], [0, 0, 1, 0]])[:, : len(peer.params)])
    assert found.results[1].f_test == pytest.approx({"f": test.fvalue, "p_value": test.pvalue})


def test_a_level_of_one_row_has_no_robust_test():
    specs = [{"kind": "ols", "covariance_type": "hc3", "terms": t} for t in (["x1"], ["x1", "x2"])]
    found = fitwell.compare(x=np.c_[X, X[5] == X], y=Y, specs=specs, nested=True)
    assert found.to_dict()["results"][1]["f_test"] == {"f": None, "p_value": None}


def test_a_robust_test_against_a_formula_is_refused():
    specs = [{"kind": "ols", "covariance_type": "hc3"}, DECAY]
    with pytest.raises(InvalidRequest, match="covariance_type"):
        fitwell.compare(x=X, y=Y, specs=specs, nested=True)


def test_a_rival_with_fewer_features_predicts_at_points_shaped_like_x():
    spec = {"kind": "nonlinear", "formula": "a + b*x2", "predict_at": [[9.0, 2.0]]}
    found = fitwell.compare(x=np.c_[Y * Y, X], y=Y, specs=[spec])
    assert found.results[0].fit.predictions == pytest.approx([np.polyval(np.polyfit(X, Y, 1), 2)])
