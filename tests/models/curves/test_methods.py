"""The four step rules, their traces and their limits."""

from typing import get_args

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fitwell.errors import InvalidRequest, NotConverged, TooLarge
from fitwell.limits import Limits
from fitwell.operations.pipeline import fit_rows as fit_nonlinear
from fitwell.runtime.budget import Deadline, Interrupted
from fitwell.specs.curves import Method
from tests.models.curves.curves import CURVES, DECAY, PEAK, SATURATION, codes, data_of, fit
from tests.specs import formula_spec

METHODS = get_args(Method)
STOCHASTIC = "stochastic-gradient-descent"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("curve", CURVES, ids=repr)
def test_each_method_reaches_the_optimum_untuned(curve, method):
    x, y = curve.sample()
    result, optimum = curve.fit(x, y, method=method), curve.optimum(x, y)
    assert (result["converged"], result["solver"], result["start"]) == (True, method, "given")
    assert result["mse"] == pytest.approx(2 * optimum.cost / len(x), rel=2e-4)
    if method != STOCHASTIC:
        assert_allclose(curve.listed(result["parameters"]), optimum.x, rtol=1e-7)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-9, 1e9), (1e40, 1e-80)])
def test_units_do_not_matter(method, x_unit, y_unit):
    x, y = DECAY.sample()
    units = np.array([y_unit, 1 / x_unit, y_unit])
    start = dict(zip("abc", DECAY.listed(DECAY.start) * units, strict=True))
    result = DECAY.fit(x * x_unit, y * y_unit, initial=start, method=method, search="never")
    plain = DECAY.fit(x, y, method=method)
    assert_allclose(DECAY.listed(result["parameters"]) / units, DECAY.listed(plain["parameters"]))


@pytest.mark.parametrize("method", METHODS)
def test_a_trace_leads_from_the_start_down_to_the_fit(method):
    x, y = PEAK.sample()
    result = PEAK.fit(x, y, method=method, include=["trace"])
    steps = result["trace"]
    assert [step["iteration"] for step in steps] == list(range(result["iterations"] + 1))
    assert steps[0]["parameters"] == PEAK.start
    assert (
        steps[-1]["parameters"]
        == result["parameters"]
        == PEAK.fit(x, y, method=method)["parameters"]
    )
    errors = [np.mean((PEAK.function(x, **step["parameters"]) - y) ** 2) for step in steps]
    assert_allclose([step["mse"] for step in steps], errors, rtol=1e-10)
    assert (np.diff(errors) < 1e-13).all()


def test_gauss_newton_solves_a_linear_formula_in_one_step():
    x, y = DECAY.sample()
    start = {"a": 0, "b": 1e6, "c": -3}
    result = fit("a + b*x + c*sin(x)", x, y, initial=start, method="gauss-newton")
    expected = np.linalg.lstsq(np.column_stack((x**0, x, np.sin(x))), y)[0]
    assert result["iterations"] == 1
    assert_allclose([*result["parameters"].values()], expected, rtol=1e-12)


def test_a_learning_rate_multiplies_the_gradient_of_the_mse():
    x, y = DECAY.sample()
    options = {"method": "gradient-descent", "learning_rate": 0.01, "max_iterations": 1}
    result = fit("a*x + b", x, y, initial={"a": 0, "b": 0}, **options)
    assert_allclose([*result["parameters"].values()], [0.02 * np.mean(x * y), 0.02 * y.mean()])


@pytest.mark.parametrize("method", ["gradient-descent", STOCHASTIC])
def test_a_learning_rate_that_would_diverge_is_cut(method):
    x, y = SATURATION.sample()
    result = SATURATION.fit(x, y, method=method, learning_rate=50.0)
    assert result["mse"] == pytest.approx(2 * SATURATION.optimum(x, y).cost / len(x), rel=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_gradient_descent_does_not_leap_over_a_pole(seed):
    x, y = SATURATION.sample(n=12, seed=seed)
    result = SATURATION.fit(x, y, initial={"v": 1, "k": 2}, method="gradient-descent")
    assert_allclose(SATURATION.listed(result["parameters"]), SATURATION.optimum(x, y).x, rtol=1e-6)


def test_the_seed_and_batch_size_decide_the_stochastic_path():
    x, y = DECAY.sample()

    def after_two_passes(**options):
        return DECAY.fit(x, y, method=STOCHASTIC, max_iterations=2, **options)["parameters"]

    assert after_two_passes(seed=1) == after_two_passes(seed=1) != after_two_passes(seed=2)
    assert after_two_passes(batch_size=3) != after_two_passes(batch_size=30)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("limit", [0, 2])
def test_a_limit_on_iterations_gives_an_answer_and_a_warning(method, limit):
    result = PEAK.fit(*PEAK.sample(), method=method, max_iterations=limit)
    assert (result["converged"], result["iterations"]) == (False, limit)
    assert (result["stop_reason"], codes(result)) == ("max_iterations", ["not_converged"])


def test_a_looser_tolerance_stops_sooner():
    x, y = PEAK.sample()
    loose, tight = PEAK.fit(x, y, tolerance=1e-3), PEAK.fit(x, y)
    assert loose["iterations"] < tight["iterations"]
    assert loose["parameters"] == pytest.approx(tight["parameters"], rel=2e-3)


def test_running_out_of_iterations_is_an_error_with_the_best_point():
    x, y = DECAY.sample()
    with pytest.raises(NotConverged) as caught:
        DECAY.fit(x, y, method="gradient-descent", learning_rate=1e-7)
    best = caught.value.members["best"]
    assert best["stop_reason"] == "max_iterations"
    assert best["mse"] == pytest.approx(np.mean((DECAY.function(x, **best["parameters"]) - y) ** 2))


@pytest.mark.parametrize("method", METHODS)
def test_a_deadline_stops_every_method(method):
    ticks = iter(range(10**6))
    deadline = Deadline(2, clock=lambda: next(ticks))
    with pytest.raises(Interrupted):
        deadline.run(lambda: DECAY.fit(*DECAY.sample(n=200_000), method=method))


def test_a_trace_past_the_limit_is_refused():
    spec = formula_spec(PEAK.formula, initial=PEAK.start, include=["trace"])
    with pytest.raises(TooLarge, match="trace"):
        fit_nonlinear(spec, data_of(*PEAK.sample()), Limits(max_response_numbers=20))


@pytest.mark.parametrize(
    ("options", "pointer"),
    [
        ({"learning_rate": 0.1}, "/learning_rate"),
        ({"batch_size": 4, "method": "gradient-descent"}, "/batch_size"),
        ({"loss_scale": 1.0}, "/loss_scale"),
        ({"initial": {"z": 1}}, "/initial/z"),
        ({"fixed": {"z": 1}}, "/fixed/z"),
        ({"bounds": {"z": (0, 1)}}, "/bounds/z"),
        ({"bounds": {"a": (2, 1)}}, "/bounds/a"),
        ({"bounds": {"a": (5, None)}}, "/initial/a"),
        ({"bounds": {"a": (5, None)}, "fixed": {"a": 1}}, "/fixed/a"),
        ({"initial": {"a": 1}, "search": "never"}, "/initial"),
        ({"weighting": "1/y", "sigma": np.ones(60)}, "/weighting"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, pointer):
    with pytest.raises(InvalidRequest) as caught:
        DECAY.fit(*DECAY.sample(), **options)
    assert caught.value.pointer == pointer
