"""Information criteria, χ² and lack of fit, which every kind of curve gives alike."""

import math

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import fitwell


@pytest.fixture(params=["ols", "nonlinear"])
def fit(request):
    """Fits a line or a plane, by its terms or as a formula."""

    def by_kind(x, y, **options):
        if request.param == "nonlinear":
            options["formula"] = "a + b*x" if np.ndim(x) == 1 else "a + b*x1 + c*x2"
        return fitwell.fit(request.param, x=x, y=y, **options)

    return by_kind


def test_criteria_and_lack_of_fit_agree_with_statsmodels(fit):
    random = np.random.default_rng(0)
    x, weights = random.integers(-2, 2, (60, 2)) * 1.0, random.uniform(0.5, 2, 60)
    x[::2] *= -1  # so that some zeros are negative
    y = 1e6 + x[:, 0] ** 2 + random.normal(size=60)
    line = sm.WLS(y, sm.add_constant(x), weights).fit()
    cells = np.unique(x + 0.0, axis=0, return_inverse=True)[1]
    full = sm.WLS(y - 1e6, np.eye(cells.max() + 1)[cells], weights).fit()
    result = fit(x, y, sample_weight=weights)
    f, p_value, _ = full.compare_f_test(line)
    assert result.lack_of_fit == pytest.approx({"f": f, "p_value": p_value}, rel=1e-7)
    expected = [57, line.aic, line.aic + 2 * 4 * 5 / (60 - 5), line.bic]
    assert [result.dof, result.aic, result.aicc, result.bic] == pytest.approx(expected)


@pytest.mark.parametrize(("chi2", "warnings"), [(30, ["poor_fit"]), (20, [])])
def test_known_noise_gives_chi_squared(fit, chi2, warnings):
    x = np.arange(10.0)
    bend = x**2 - np.polyval(np.polyfit(x, x**2, 1), x)
    result = fit(x, 9 * x + 2 * math.sqrt(chi2) * bend / np.linalg.norm(bend), sigma=2)
    expected = {
        "dof": 8,
        "aic": chi2 + 4,
        "aicc": chi2 + 4 + 12 / 7,
        "bic": chi2 + 2 * math.log(10),
    }
    expected |= {"chi2": chi2, "reduced_chi2": chi2 / 8, "chi2_p_value": stats.chi2.sf(chi2, 8)}
    assert {name: result[name] for name in expected} == pytest.approx(expected)
    assert [warning.code for warning in result.warnings] == warnings


def test_criteria_are_null_where_they_mean_nothing(fit):
    x = np.arange(9.0)
    assert fit(x[:4], np.sin(x[:4])).aicc is None
    assert fit(x, 0 * x).aic is None
    assert fit(x, np.sin(x), sigma=1, loss="huber").bic is None


@pytest.mark.parametrize("arrange", [np.repeat, np.tile])
def test_pairs_are_found_among_many_rows(fit, arrange):
    random = np.random.default_rng(1)
    x = random.normal(size=50_000)
    y = arrange(x, 2) + random.normal(size=100_000)
    first, second = y[np.argsort(arrange(x, 2))].reshape(-1, 2).T
    result, pure_error = fit(arrange(x, 2), y), ((first - second) ** 2).sum() / 2
    f = (result.rss - pure_error) / 49_998 / (pure_error / 50_000)
    assert result.lack_of_fit.f == pytest.approx(f)
    assert "lack_of_fit" not in fit(x, y[:50_000])
