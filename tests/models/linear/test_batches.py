"""Series that go through the stages together get exactly the fits that they get alone."""

import sys

import numpy as np
import pytest

import fitwell
from fitwell.data import Chunk, make_data
from fitwell.errors import FitwellError
from fitwell.limits import DEFAULT_LIMITS
from fitwell.operations.pipeline import fit_chunk
from tests.models.linear.calls import fit, regression
from tests.models.linear.exact import Exact
from tests.specs import linear_spec

DIAGNOSTICS = ["residuals", "covariance", "leverage", "studentized_residuals", "cooks_distance"]
SPECS = [
    ("ols", {}),
    ("ols", {"degree": 2, "include": [*DIAGNOSTICS, "vif"]}),
    ("ols", {"fit_intercept": False, "include": ["vif"]}),
    ("ols", {"terms": ["log(abs(x1))", "x2"]}),
    ("ols", {"covariance_type": "hc1", "include": ["covariance"]}),
    ("ols", {"covariance_type": "hc3"}),
    ("ols", {"covariance_type": "hac", "lags": 2}),
    ("ols", {"covariance_type": "cluster"}),
    ("ols", {"bounds": {"x3": {"max": 0.3}}, "covariance_type": "hc3"}),
    ("ols", {"loss": "huber"}),
    ("ridge", {"tau": 2.0, "include": ["residuals"]}),
    ("ridge", {"tau": 0.0, "nonnegative": True}),
    ("ridge", {"tau": 2.0, "bounds": {"x3": {"max": 0.3}}, "penalty_factors": {"x1": 0.0}}),
    ("ridge", {}),
    ("lasso", {"mu": 3.0, "degree": 2, "standardize": False}),
    ("lasso", {"mu": 1e-12, "include": ["trace"]}),
    ("elastic-net", {"mu": 3.0, "tau": 0.5, "fit_intercept": False}),
]


def easy_and_hard_series():
    """Ordinary series, and between them one that each stage has to flag."""
    x, y, _ = regression(30, 3)
    hard = [
        (x[:3], y[:3]),
        (x * 1e80, y),
        (x, x[:, 0] + 1e-9 * y),
        (x[:, [0, 0, 1]], y),
        (np.c_[x[:, :2], np.ones(30)], y),
        (np.c_[x[:, :2], np.arange(30) == 4], y),
        (np.round(x), y),
        (x, 1e300 * y),
        regression(40_000, 3)[:2],
    ]
    easy = [regression(20 + 37 * seed, 3, seed)[:2] for seed in range(len(hard))]
    return [series for pair in zip(easy, hard, strict=True) for series in pair]


def outcome(work):
    try:
        return work()
    except FitwellError as error:
        return error.detail


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("kind", "options"), SPECS, ids=str)
def test_a_series_in_a_chunk_is_its_single_fit_bit_for_bit(kind, options, weighted):
    """A batch sizes its chunks by time, so this gives the pipeline one chunk of all the series."""

    def extras(y):
        labels = {"cluster": np.arange(len(y)) % 7 * 1000}
        weights = {"sample_weight": 1.0 + np.arange(len(y)) % 3} if weighted else {}
        return weights | (labels if options.get("covariance_type") == "cluster" else {})

    series = [(np.ascontiguousarray(x), y, extras(y)) for x, y in easy_and_hard_series()]
    if "terms" in options:  # a term that is undefined fails a whole chunk, which is then halved
        series = [one for one in series if one[0][:, 0].all()]
    joined = {name: np.concatenate([own[name] for _, _, own in series]) for name in series[0][2]}
    x, y = (np.concatenate([one[part] for one in series]) for part in (0, 1))
    rows = make_data(x, y, joined.get("sample_weight"), clusters=joined.get("cluster"))
    chunk = Chunk(rows, np.cumsum([0, *(len(y) for _, y, _ in series)]))
    fits = fit_chunk(linear_spec(kind, **options), chunk, DEFAULT_LIMITS)
    assert len(fits.errors) <= 3
    for index, (x, y, own) in enumerate(series):
        alone = outcome(lambda: fitwell.fit(kind, x=x, y=y, **own, **options).response)  # noqa: B023
        np.testing.assert_equal(outcome(lambda: fits.document(index)), alone)  # noqa: B023


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("ols", {"degree": 2}),
        ("ols", {"covariance_type": "hc3", "include": ["vif", "covariance"]}),
        ("ridge", {"tau": 1.0, "nonnegative": True}),
        ("lasso", {"mu": 1.0}),
    ],
    ids=str,
)
def test_a_chunk_makes_no_python_call_for_each_series(kind, options):
    def calls(count):
        x, y, _ = regression(40 * count, 3)
        chunk, events = Chunk(make_data(x, y), 40 * np.arange(count + 1)), []
        sys.setprofile(lambda frame, event, argument: events.append(event))
        try:
            fit_chunk(linear_spec(kind, **options), chunk, DEFAULT_LIMITS)
        finally:
            sys.setprofile(None)
        return events.count("call")

    calls(2)  # which loads the kernels
    assert calls(300) < calls(10) + 30


@pytest.mark.parametrize("noise", [1e-2, 1e-5, 1e-9])
def test_a_close_penalised_fit_keeps_the_digits_of_its_rss(noise):
    random = np.random.default_rng(1)
    x = random.uniform(0, 4, 50)
    y = 1 - x + 0.3 * x**3 + random.normal(0, noise, 50)
    found = fit("ridge", x, y, degree=3, tau=1e-3 * noise)
    assert found["mse"] == pytest.approx(Exact(x, y, degree=3).ridge(1e-3 * noise)["mse"], 1e-5, 0)
