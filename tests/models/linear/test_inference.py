"""Robust errors, tests, diagnostics and bounds of least squares."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, stats
from statsmodels.stats.outliers_influence import OLSInfluence, variance_inflation_factor

import fitwell
from fitwell.data import make_data
from fitwell.errors import DegenerateData, InvalidRequest
from tests.models.linear.tables import in_our_order, ols, rows_of, table
from tests.models.linear.test_terms import curve_of
from tests.partitions import Partitioned

close = partial(np.testing.assert_allclose, rtol=1e-8)


def plain(rows=50, features=3, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, features)) + random.normal(size=(rows, 1)) + 2
    return x, 5 + x @ np.linspace(-1, 1, features) + x[:, 0] * random.normal(size=rows)


def peer_options(kind, frame):
    extra = {"cluster": {"groups": frame.firm}, "hac": {"maxlags": 7}}.get(kind)
    name = {"classical": "nonrobust", "cluster": "cluster"}.get(kind, kind.upper())
    return {"cov_type": name, "cov_kwds": extra, "use_t": True}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ["classical", "hc1", "hc3", "cluster", "hac"])
def test_errors_agree_with_statsmodels_on_petersens_panel(kind, weighted):
    frame = table("sandwich", "PetersenCL").astype({"year": str})
    frame["w"] = 1 + frame.firm % 3 if weighted else 1.0
    peer = smf.wls("y ~ x + year", frame, weights=frame.w).fit(**peer_options(kind, frame))
    cluster = "firm" if kind == "cluster" else None
    rows = rows_of(frame, "y", ["x", "year"], "w" if weighted else None, cluster)
    options = {"covariance_type": kind, "lags": 7 if kind == "hac" else None}
    for source in (rows, Partitioned(rows, [3, 5, 1004, 4999])):
        result = ols(source, include=["covariance"], **options)
        ordered = partial(in_our_order, result)
        close([result["intercept_std_error"], *result["std_errors"]], ordered(peer.bse))
        close([result["intercept_p_value"], *result["p_values"]], ordered(peer.pvalues), rtol=1e-7)
        intervals = [result["intercept_confidence_interval"], *result["confidence_intervals"]]
        close([interval["lower"] for interval in intervals], ordered(peer.conf_int()[0]))
        close(result["covariance"]["matrix"][1], ordered(peer.cov_params()["x"]), rtol=1e-7)
        close([result["f_statistic"], result["f_p_value"]], [peer.fvalue, peer.f_pvalue], rtol=1e-6)
        band = peer.get_prediction(frame[:20]).se_mean
        close(curve_of(result, rows).std_errors(rows.x[:20]), band)


@pytest.mark.parametrize("kind", ["hc1", "hc3", "hac"])
def test_robust_errors_survive_nearly_dependent_terms(kind):
    x, y = plain()
    options = {"covariance_type": kind, "lags": 3 if kind == "hac" else None}
    near = np.c_[x[:, 0], x[:, 0] + 2.0**-24 * x[:, 1], x[:, 2]]
    apart = np.c_[near[:, 0], near[:, 1] - near[:, 0], near[:, 2]]
    ours, easy = (ols(make_data(each, y), **options) for each in (near, apart))
    assert ours["solver"] == "qr"
    close(ours["std_errors"][1:], easy["std_errors"][1:], rtol=1e-6)


def test_clusters_are_needed_and_never_ignored():
    x, y = plain()
    with pytest.raises(InvalidRequest, match="need `cluster`"):
        ols(make_data(x, y), covariance_type="cluster")
    with pytest.raises(InvalidRequest, match="unused"):
        ols(make_data(x, y, clusters=np.arange(50)))
    with pytest.raises(DegenerateData, match="two clusters"):
        ols(make_data(x, y, clusters=np.zeros(50, int)), covariance_type="cluster")
    few = ols(make_data(x, y, clusters=np.arange(50) % 2 * -(10**15)), covariance_type="cluster")
    assert np.isnan(few["f_statistic"])
    assert np.isfinite(few["std_errors"]).all()


@pytest.mark.parametrize("kind", ["classical", "hc1", "hc3", "cluster", "hac"])
def test_a_fit_through_every_row_has_no_errors(kind):
    x, y = plain(4)
    rows = make_data(x, y, clusters=np.arange(4) if kind == "cluster" else None)
    result = ols(rows, covariance_type=kind, lags=1 if kind == "hac" else None)
    assert np.isnan([*result["std_errors"], result["f_statistic"]]).all()


@pytest.mark.parametrize("kind", ["hc1", "hc3", "cluster", "hac"])
def test_a_weight_that_rests_on_one_row_has_no_robust_error(kind):
    x, y = plain()
    extra = {"cluster": {"cluster": np.arange(50) // 2}, "hac": {"lags": 2}}.get(kind, {})
    found = fitwell.fit("ols", x=np.c_[x, np.arange(50) == 7], y=y, covariance_type=kind, **extra)
    assert np.isnan(found.std_errors).tolist() == [False, False, False, True]
    assert [warning["code"] for warning in found.warnings] == ["no_standard_error"]
    if kind == "hc3":
        others = sm.OLS(np.delete(y, 7), sm.add_constant(np.delete(x, 7, axis=0)))
        close(found.std_errors[:3], others.fit(cov_type="HC3").bse[1:])


def test_lack_of_fit_is_tested_only_under_equal_noise():
    x, y = np.repeat(np.arange(10.0), 5), plain()[1]
    assert "lack_of_fit" in fitwell.fit("ols", x=x, y=y).response
    assert "lack_of_fit" not in fitwell.fit("ols", x=x, y=y, covariance_type="hc3").response


@pytest.mark.parametrize("kind", ["classical", "hc1"])
def test_a_data_set_by_group_gives_each_group_its_own_weights(kind, tmp_path):
    x, y = plain(200)
    columns = {"c": x[:, 0], "f": np.round(1.8 * x[:, 0] + 32, 3), "z": x[:, 1], "y": y}
    frame = pd.DataFrame(columns).assign(g=np.arange(200) % 2)
    frame.to_parquet(tmp_path / "rows.parquet")
    spec = {"kind": "ols", "covariance_type": kind, "columns": {"y": "y", "group": "g"}}
    found = fitwell.fit("dataset", path=str(tmp_path / "rows.parquet"), spec=spec)
    for entry, (_, rows) in zip(found.to_dict()["results"], frame.groupby("g"), strict=True):
        peer = sm.OLS(rows.y, sm.add_constant(rows[["c", "f", "z"]])).fit()
        assert entry["fit"]["solver"] == "qr"
        close(entry["fit"]["weights"], peer.params[1:], rtol=1e-6)


def test_diagnostics_agree_with_statsmodels():
    frame = table("palmerpenguins", "penguins")
    peer = smf.ols("body_mass_g ~ species + flipper_length_mm + bill_depth_mm", frame).fit()
    rows = rows_of(frame, "body_mass_g", ["species", "flipper_length_mm", "bill_depth_mm"])
    result = ols(rows, include=["leverage", "studentized_residuals", "cooks_distance", "vif"])
    influence = OLSInfluence(peer)
    close(result["leverage"], influence.hat_matrix_diag)
    close(result["studentized_residuals"], influence.resid_studentized_external)
    close(result["cooks_distance"], influence.cooks_distance[0])
    close(result["vif"], [variance_inflation_factor(peer.model.exog, t) for t in range(1, 5)])


@pytest.mark.parametrize("constant", ["ones", "every level", "shares"])
def test_r2_is_about_the_mean_where_the_terms_span_a_constant(constant):
    x, y = plain()
    own = {
        "ones": np.ones((50, 1)),
        "every level": np.eye(3)[np.arange(50) % 3],
        "shares": np.c_[x[:, 0] / 10, 1 - x[:, 0] / 10],
    }[constant]
    design = np.c_[own, x[:, 1:]]
    result, peer = ols(make_data(design, y), fit_intercept=False), sm.OLS(y, design).fit()
    ours = [result[member] for member in ("r2", "adjusted_r2", "f_statistic", "f_p_value")]
    close(ours, [peer.rsquared, peer.rsquared_adj, peer.fvalue, peer.f_pvalue])
    assert result["model"]["centered"]


def test_a_feature_far_from_zero_is_no_constant():
    x, y = plain()
    result = ols(make_data(1.7e9 + x[:, 0], y), fit_intercept=False)
    close(result["r2"], 1 - result["rss"] / (y @ y))


def test_known_noise_tests_by_chi_squared():
    x = np.repeat(np.arange(5.0), 2)
    result = ols(make_data(x, x * x + np.tile([0.1, -0.1], 5), sigma=np.full(10, 0.1)))
    close([result["chi2"], result["lack_of_fit"]["f"]], [2810, 28 / 3 / 0.02])
    close(result["f_statistic"], result["t_values"][0] ** 2)
    close(result["chi2_p_value"], stats.chi2.sf(2810, 8))
    assert [warning["code"] for warning in result["warnings"]] == ["poor_fit"]


def test_bounds_agree_with_scipy_and_leave_the_others_their_errors():
    x, y = plain()
    bounds = {"x1": {"min": 0.25}, "x2": {"min": -9, "max": 9}}
    result = ols(make_data(x, y), bounds=bounds, covariance_type="hc1")
    ends = [-np.inf, 0.25, -9, -np.inf], [np.inf, np.inf, 9, np.inf]
    truth = optimize.lsq_linear(sm.add_constant(x), y, ends, "bvls").x
    close([result["intercept"], *result["weights"]], truth)
    rest = sm.OLS(y - 0.25 * x[:, 0], sm.add_constant(x[:, 1:])).fit(cov_type="HC1")
    close(result["std_errors"], [np.nan, *rest.bse[1:]])
    close(result["f_statistic"], rest.fvalue)
    assert [warning["code"] for warning in result["warnings"]] == ["at_bound"]
