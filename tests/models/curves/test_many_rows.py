"""Rows on threads and in partitions, and many series in a batch."""

import tracemalloc

import numpy as np
import orjson
import pytest
from numpy.testing import assert_allclose

from fitwell.errors import FitwellError, InvalidFormula, InvalidRequest
from fitwell.operations.pipeline import fit_rows as fit_nonlinear
from fitwell.runtime import threads
from tests.models.curves.curves import DECAY, LOGISTIC, PEAK, data_of, fit_many
from tests.partitions import Partitioned
from tests.specs import formula_spec

N = 120_000
CUTS = [1, 3, 50_001, 50_002, 119_999]
OPTIONS = [
    {},
    {"initial": {}},
    {"method": "gauss-newton"},
    {"loss": "huber"},
    {"loss": "cauchy", "loss_scale": 0.1},
    {"weighting": "1/y^2"},
    {"bounds": {"c": (None, 0.9)}},
]


def spec_of(curve, **options):
    return formula_spec(curve.formula, **{"initial": curve.start, **options})


def written(result):
    return orjson.dumps(result, option=orjson.OPT_SERIALIZE_NUMPY)


def assert_same_fit(found, expected, rtol):
    for member in ("parameters", "std_errors", "mse", "r2", "aic", "condition_numbers"):
        assert found[member] == pytest.approx(expected[member], rel=rtol, nan_ok=True), member
    assert found["model"]["x_max"] == expected["model"]["x_max"]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("n", [40, N])
def test_partitions_give_the_answer_of_memory(options, n):
    data = data_of(*DECAY.sample(n), sample_weight=np.linspace(1, 3, n))
    spec, rows = spec_of(DECAY, **options), Partitioned(data, [cut for cut in CUTS if cut < n])
    assert_same_fit(fit_nonlinear(spec, rows), fit_nonlinear(spec, data), 1e-10)


def test_partitions_agree_on_an_ill_conditioned_problem():
    x = np.linspace(2000, 2020, N)
    y = 1 + (x - 2007) ** 2 + np.random.default_rng(0).normal(size=N)
    spec = formula_spec("a + b*x + c*x^2", initial=dict.fromkeys("abc", 0))
    whole = fit_nonlinear(spec, data_of(x, y))
    assert_allclose(
        [*whole["parameters"].values()], np.polynomial.Polynomial.fit(x, y, 2).convert().coef, 1e-10
    )
    assert_same_fit(fit_nonlinear(spec, Partitioned(data_of(x, y), CUTS)), whole, 1e-9)


def test_a_data_set_is_read_a_few_times():
    x, y = LOGISTIC.sample(N)
    rows = Partitioned(data_of(x, y), CUTS)
    result = fit_nonlinear(spec_of(LOGISTIC), rows)
    assert_allclose(LOGISTIC.listed(result["parameters"]), LOGISTIC.optimum(x, y).x, rtol=1e-9)
    assert rows.passes <= 4


def test_a_data_set_refuses_the_stochastic_method():
    rows = Partitioned(data_of(*DECAY.sample()), [30])
    with pytest.raises(InvalidRequest, match="stochastic-gradient-descent"):
        fit_nonlinear(spec_of(DECAY, method="stochastic-gradient-descent"), rows)


@pytest.mark.parametrize("seed", range(4))
def test_a_peak_too_narrow_for_a_sample_is_not_lost(seed):
    x = np.linspace(0, 5, 20_000)
    truth = {"a": 3, "m": 2.4, "s": 0.0003, "c": 1}
    y = (
        PEAK.function(x, **truth)
        + 0.3 * np.sin(x)
        + np.random.default_rng(seed).normal(0, 0.05, len(x))
    )
    result = PEAK.fit(x, y, initial={"a": 2, "m": 2.40015, "s": 0.0005, "c": 0}, search="never")
    assert result["parameters"] == pytest.approx(truth, rel=0.15)


def test_the_number_of_threads_changes_no_digit(monkeypatch):
    data, answers = data_of(*PEAK.sample(400_000)), set()
    for count in (1, 3):
        monkeypatch.setattr(threads, "_threads", count)
        answers.add(written(fit_nonlinear(spec_of(PEAK), data)))
    assert len(answers) == 1


def test_memory_does_not_grow_with_the_rows():
    data = data_of(*PEAK.sample(10**6))
    tracemalloc.start()
    fit_nonlinear(spec_of(PEAK), data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.y.nbytes / 4


def alone(spec, data, own):
    own_spec = spec.model_copy()
    own_spec.initial = {**spec.initial, **(own or {})}
    try:
        return fit_nonlinear(own_spec, data)
    except FitwellError as error:
        return error


def described(outcome):
    if isinstance(outcome, FitwellError):
        return outcome.code, outcome.pointer, outcome.detail
    return written(outcome)


@pytest.mark.parametrize(
    "options", [*OPTIONS, {"search": "never"}, {"include": ["trace", "residuals"]}], ids=str
)
def test_a_batch_gives_each_series_the_answer_that_it_gets_alone(options):
    series = [(data_of(*DECAY.sample(20 + seed, seed=seed)), None) for seed in range(30)]
    x, y = DECAY.sample()
    series[3:3] = [
        (data_of(x, y), {"b": 1e5}),
        (data_of(x, y), {"unknown": 1.0}),
        (data_of(x, y * 1e200), None),
        (data_of(x, y, sigma=x), {"a": 4.0}),
        (data_of([1.0], [2.0]), None),
        (data_of(np.column_stack((x, x)), y), None),
        (data_of(*DECAY.sample(7000)), None),
    ]
    spec = spec_of(DECAY, **options)
    found = [described(outcome) for outcome in fit_many(spec, series)]
    assert found == [described(alone(spec, *one)) for one in series]


def test_a_long_batch_keeps_its_order():
    x = np.linspace(0, 5, 50)
    series = [(data_of(x, DECAY.function(x, 1 + k / 100, 0.7, 1)), None) for k in range(1000)]
    heights = [result["parameters"]["a"] for result in fit_many(spec_of(DECAY), series)]
    assert_allclose(heights, 1 + np.arange(1000) / 100, rtol=1e-11)


def test_a_fault_of_the_spec_fails_the_batch():
    with pytest.raises(InvalidFormula):
        fit_many(formula_spec("a*x +"), [(data_of(*DECAY.sample()), None)])
