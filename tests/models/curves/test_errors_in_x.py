"""Orthogonal distance fits, against odrpack and closed forms."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from odrpack import odr_fit

import fitwell
from fitwell.data import make_data
from fitwell.operations.pipeline import fit_rows as fit_nonlinear
from tests.models.curves.curves import CURVES, DECAY, PEAK
from tests.partitions import Partitioned
from tests.specs import formula_spec

# Pearson (1901), with the weights of York (1966).
PEARSON_X = [0.0, 0.9, 1.8, 2.6, 3.3, 4.4, 5.2, 6.1, 6.5, 7.4]
PEARSON_Y = [5.9, 5.4, 4.4, 4.6, 3.5, 3.7, 2.8, 2.8, 2.4, 1.5]
YORK_X = np.array([1000, 1000, 500, 800, 200, 80, 60, 20, 1.8, 1]) ** -0.5
YORK_Y = np.array([1, 1.8, 4, 8, 20, 20, 70, 70, 100, 500]) ** -0.5


def fit(formula, x, y, **options):
    return fitwell.fit("nonlinear", formula=formula, x=x, y=y, **options).to_dict()


def blurred(curve, n=50, seed=0):
    random = np.random.default_rng(seed)
    x, sigma_x = np.linspace(0.5, 5, n), random.uniform(0.03, 0.1, n)
    y = curve.function(x, **curve.truth) + random.normal(0, 0.05, n)
    return x + random.normal(0, sigma_x), y, sigma_x


def peer(function, x, y, start, sigma_x, sigma, **options):
    tight = {"sstol": 1e-15, "partol": 1e-15, "maxit": 500, "diff_scheme": "central"}
    weights = {"weight_x": sigma_x**-2.0, "weight_y": sigma**-2.0}
    return odr_fit(lambda x, b: function(x, *b), x, y, start, **weights, **tight, **options)


def test_pearsons_data_with_yorks_weights():
    result = fit("a + b*x", PEARSON_X, PEARSON_Y, sigma=YORK_Y, sigma_x=YORK_X)
    assert result["parameters"] == pytest.approx({"a": 5.479910, "b": -0.480533}, abs=1e-6)
    assert result["std_errors"] == pytest.approx({"a": 0.294971, "b": 0.057985}, abs=1e-6)
    assert result["chi2"] == pytest.approx(11.866353, abs=1e-6)
    assert (result["model"]["x_min"], result["model"]["x_max"]) == ([0.0], [7.4])


@pytest.mark.parametrize("started", [True, False])
@pytest.mark.parametrize("curve", CURVES, ids=repr)
def test_estimates_and_errors_are_those_of_odrpack(curve, started):
    x, y, sigma_x = blurred(curve)
    start = curve.start if started else {}
    result = fit(curve.formula, x, y, sigma=0.05, sigma_x=sigma_x, initial=start)
    known = peer(curve.function, x, y, curve.listed(curve.truth), sigma_x, 0.05)
    assert_allclose(curve.listed(result["parameters"]), known.beta, rtol=1e-6)
    assert_allclose(curve.listed(result["std_errors"]), np.diag(known.cov_beta) ** 0.5, rtol=1e-4)
    assert result["chi2"] == pytest.approx(known.sum_square, rel=1e-10)


def test_several_features_and_one_without_error():
    random = np.random.default_rng(0)
    x, sigma_x = random.uniform(1, 3, (80, 3)), np.tile([0.05, 0.1, 0.0], (80, 1))

    def surface(x, a, b, c):
        return a * x[0] ** b * np.exp(-c * x[1]) + x[2]

    y = surface(x.T, 2, 1.5, 0.4) + random.normal(0, 0.05, 80)
    x += random.normal(0, sigma_x)
    result = fit("a*x1^b*exp(-c*x2) + x3", x, y, sigma=0.05, sigma_x=sigma_x)
    exact = np.ascontiguousarray(sigma_x.T == 0)
    deviations = np.ascontiguousarray(sigma_x.T + exact)
    known = peer(surface, x.T.copy(), y, np.array([2, 1.5, 0.4]), deviations, 0.05, fix_x=exact)
    assert_allclose([*result["parameters"].values()], known.beta, rtol=1e-6)
    assert_allclose([*result["std_errors"].values()], np.diag(known.cov_beta) ** 0.5, rtol=1e-4)


@pytest.mark.parametrize("ratio", [0.2, 1.0, [3.0]])
def test_a_ratio_gives_demings_line_and_takes_its_scale_from_the_residuals(ratio):
    x, y = np.array(PEARSON_X), np.array(PEARSON_Y)
    result = fit("a + b*x", x, y, sigma_ratio=ratio)
    ratio = float(np.squeeze(ratio))
    (xx, xy), (_, yy) = np.cov(x, y)
    gap = yy - xx / ratio**2
    slope = (gap + np.hypot(gap, 2 * xy / ratio)) / (2 * xy)
    known = peer(lambda x, a, b: a + b * x, x, y, np.array([5.0, -0.5]), ratio, 1.0)
    assert result["parameters"]["b"] == pytest.approx(slope, rel=1e-10)
    assert_allclose([*result["std_errors"].values()], known.sd_beta, rtol=1e-5)
    assert "chi2" not in result


def test_deviations_of_zero_give_the_ordinary_fit():
    x, y = DECAY.sample()
    plain, result = (
        fit(DECAY.formula, x, y, sigma=0.05),
        fit(DECAY.formula, x, y, sigma=0.05, sigma_x=0),
    )
    for member in ("parameters", "std_errors", "chi2"):
        assert result[member] == pytest.approx(plain[member], rel=1e-9)


def test_rows_near_the_edge_of_the_domain_stay_inside_it():
    random = np.random.default_rng(1)
    x = np.geomspace(0.01, 5, 40)
    y = 2 * np.log(x) + 1 + random.normal(0, 0.05, 40)
    x = np.abs(x + random.normal(0, 0.05, 40))
    result = fit("a*log(x) + b", x, y, sigma=0.05, sigma_x=0.05)
    a, b = result["parameters"].values()
    grid = np.geomspace(1e-4, 6, 200_001)[:, None]
    nearest = (((grid - x) ** 2 + (a * np.log(grid) + b - y) ** 2) / 0.05**2).min(axis=0)
    assert result["chi2"] == pytest.approx(nearest.sum(), rel=1e-4)
    assert abs(a - 2) < 3 * result["std_errors"]["a"]


def test_bounds_and_a_robust_loss_apply_to_the_distances():
    x, y, sigma_x = blurred(PEAK, n=100)
    options = {"sigma": 0.05, "sigma_x": sigma_x}
    clean = fit(PEAK.formula, x, y, **options)["parameters"]
    held = fit(PEAK.formula, x, y, bounds={"c": {"max": 0.9}}, **options)
    fixed = fit(PEAK.formula, x, y, fixed={"c": 0.9}, **options)
    assert held["parameters"] == pytest.approx(fixed["parameters"], rel=1e-8)
    y[::9] += 8
    robust = fit(PEAK.formula, x, y, loss="cauchy", **options)["parameters"]
    assert robust == pytest.approx(clean, rel=0.03)


def test_partitions_give_the_answer_of_memory():
    x, y, _ = blurred(DECAY, n=60_000)
    data, spec = make_data(x, y), formula_spec(DECAY.formula, initial=DECAY.start, sigma_ratio=1.3)
    whole, parts = fit_nonlinear(spec, data), fit_nonlinear(spec, Partitioned(data, [7, 31_000]))
    assert parts["parameters"] == pytest.approx(whole["parameters"], rel=1e-10)


@pytest.mark.parametrize("n", [200, 60_000])
def test_a_data_set_gives_the_answer_of_memory(tmp_path, n):
    x, y, sigma_x = blurred(DECAY, n)
    table = pa.table({"x": x, "y": y, "sx": sigma_x})
    pq.write_table(table[:7], tmp_path / "a.parquet")
    pq.write_table(table[7:], tmp_path / "b.parquet")
    spec = {"formula": DECAY.formula, "initial": DECAY.start, "sigma": 0.05}
    whole = fitwell.fit("nonlinear", x=x, y=y, sigma_x=sigma_x, **spec)
    spec |= {"kind": "nonlinear", "columns": {"x": "x", "y": "y", "sigma_x": "sx"}}
    stored = fitwell.fit("dataset", path=str(tmp_path), spec=spec)
    assert stored.parameters == pytest.approx(whole.parameters, rel=1e-9)
    assert stored.std_errors == pytest.approx(whole.std_errors, rel=1e-7)
    assert stored.chi2 == pytest.approx(whole.chi2, rel=1e-9)


def test_each_series_of_a_batch_may_have_its_own():
    x, y, sigma_x = blurred(DECAY)
    own = [{}, {"sigma_x": sigma_x}, {"sigma_x": 0.2}, {"fixed": {"c": 1.0}}]
    spec = {"kind": "nonlinear", "formula": DECAY.formula, "initial": DECAY.start}
    batch = fitwell.batch(spec=spec, x=x, series=[{"y": y, "sigma": 0.05, **o} for o in own])
    for found, options in zip(batch.to_dict()["results"], own, strict=True):
        alone = fit(DECAY.formula, x, y, sigma=0.05, initial=DECAY.start, **options)
        assert found["fit"]["parameters"] == alone["parameters"]


@pytest.mark.parametrize(
    ("options", "pointer"),
    [
        ({"sigma_x": 0.1}, "/sigma_x"),
        ({"sigma_ratio": 1, "sigma": 0.1}, "/sigma_ratio"),
        ({"sigma_ratio": 1, "sigma": 0.1, "sigma_x": 0.1}, "/sigma_ratio"),
        ({"sigma_ratio": [1, 2]}, "/sigma_ratio"),
        ({"sigma_ratio": 1, "weighting": "1/y"}, "/weighting"),
    ],
)
def test_combinations_without_a_meaning_are_refused(options, pointer):
    with pytest.raises(fitwell.FitwellError) as caught:
        fit("a + b*x", PEARSON_X, PEARSON_Y, **options)
    assert (caught.value.code, caught.value.pointer) == ("invalid_request", pointer)


def scattered(seed, features=1):
    """A few rows whose errors are as wide as their spread, and unequal."""
    random = np.random.default_rng(seed)
    truth, sigma_x = random.normal(6, 1, (8, features)), random.lognormal(0, 0.6, (8, features))
    sigma = random.lognormal(0, 0.6, 8)
    y = random.normal(2 * truth.sum(axis=1), sigma)
    return {"x": random.normal(truth, sigma_x), "y": y, "sigma": sigma, "sigma_x": sigma_x}


def chi2_of_planes(slopes, x, y, sigma, sigma_x):
    """York's closed form, with the intercept solved for."""
    weights, misfits = 1 / (sigma**2 + slopes**2 @ sigma_x.T**2), y - slopes @ x.T
    misfits -= np.average(misfits, axis=1, weights=weights, keepdims=True)
    return np.sum(weights * misfits**2, axis=1)


@pytest.mark.parametrize("formula", ["a + b*x", "a + b*x1 + c*x2"])
def test_a_line_or_plane_ends_at_the_least_of_its_minima(formula):
    features = formula.count("x")
    series = [scattered(seed, features) for seed in range(60)]
    slopes = 3 * np.random.default_rng(0).standard_cauchy((20_000, features))
    least = np.array([chi2_of_planes(slopes, **rows).min() for rows in series])

    def chi2(**options):
        spec = {"kind": "nonlinear", "formula": formula, "intervals": "linear", **options}
        results = fitwell.batch(spec=spec, series=series).to_dict()["results"]
        return np.array([one["fit"]["chi2"] if "fit" in one else np.inf for one in results])

    flat = {"initial": dict.fromkeys("abc"[: features + 1], 0.0)}
    assert (chi2(**flat, search="never") > 1.01 * least).any()
    assert (chi2(**flat) <= 1.0001 * least).all()
    assert (chi2() <= 1.0001 * least).all()


@pytest.mark.parametrize("seed", range(10))
def test_the_limits_of_a_slope_stop_where_chi2_first_passes_the_threshold(seed):
    rows = scattered(seed)
    result = fitwell.fit("nonlinear", formula="a + b*x", **rows).to_dict()
    slope, slopes = result["parameters"]["b"], np.tan(np.linspace(-1.5707, 1.5707, 40_001))
    outside = slopes[chi2_of_planes(slopes[:, None], **rows) > result["chi2"] + 3.8415]
    for side, beyond in (
        ("lower", outside[outside < slope][-1:]),
        ("upper", outside[outside > slope][:1]),
    ):
        wanted = (
            pytest.approx(beyond[0], abs=0.02 * abs(beyond[0] - slope)) if len(beyond) else None
        )
        assert result["confidence_intervals"]["b"][side] == wanted
