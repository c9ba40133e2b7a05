"""Partitioned rows, threads, limits and deadlines."""

from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from fitwell.data import default_names
from fitwell.errors import TooLarge
from fitwell.limits import DEFAULT_LIMITS
from fitwell.models.linear.stages import footprint
from fitwell.operations.sweep import sweep as sweep_within
from fitwell.runtime import threads
from fitwell.runtime.budget import Deadline, Interrupted
from fitwell.specs.sweeps import LassoSweepRequest
from tests.models.linear.calls import (
    coefficients,
    data,
    fit,
    predict,
    regression,
    solve,
    sweep,
    wiggle,
)
from tests.partitions import Partitioned
from tests.reference import digits
from tests.specs import linear_spec

SPECS = {
    "ols": {"kind": "ols", "include": ["residuals"]},
    "nonnegative": {"kind": "ols", "nonnegative": True, "fit_intercept": False},
    "ridge": {"kind": "ridge", "tau": 1e-6},
    "tau left out": {"kind": "ridge"},
    "lasso": {"kind": "lasso", "mu": 1e-2},
    "mu left out": {"kind": "elastic-net", "tau": 0.5},
}


def data_sets():
    x, y, weights = regression(400, 4)
    share, wave = wiggle(400, low=0)
    return {
        "plain": (data(x, y, weights), 1),
        "sorted time": (data(np.c_[1.8e12 + 1e4 * share, x], y + wave), 1),
        "years": (data(1990 + 30 * share, wave, weights), 7),
        "correlated": (data(x[:, :1] + 1e-4 * x, y), 1),
        "a lone group": (data(np.c_[x, np.arange(400) == 77], y), 1),
        "extreme units": (data(x * 1e120, y * 1e-90), 2),
        "wide": (data(*regression(12, 30)), 1),
    }


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("name", data_sets())
def test_partitions_do_not_change_the_answer(name, spec):
    rows, degree = data_sets()[name]
    spec = linear_spec(degree=degree, **SPECS[spec])
    whole = solve(spec, rows)
    for cuts in ([1, 2, 5, rows.n - 1], range(0, rows.n, 1 + rows.n // 11)):
        parts = solve(spec, Partitioned(rows, cuts))
        assert digits(coefficients(parts), coefficients(whole)) >= 9
        assert parts["warnings"] == whole["warnings"]
        for member in parts.keys() & {"mse", "std_errors", "tau", "mu", "aic", "residuals"}:
            tiny = 1e-11 * abs(rows.y).max() * (member in ("mse", "residuals"))
            np.testing.assert_allclose(parts[member], whole[member], 1e-9, tiny)


@pytest.mark.parametrize(
    ("options", "passes"),
    [
        ({"kind": "ols"}, 1),
        ({"kind": "ridge", "tau": 1.0}, 1),
        ({"kind": "lasso", "mu": 1.0}, 1),
        ({"kind": "ols", "degree": 2}, 2),
        ({"kind": "ridge"}, 2),
        ({"kind": "lasso"}, 2),
    ],
)
def test_well_conditioned_rows_are_read_few_times(options, passes):
    rows = Partitioned(data(*regression(20_000, 4)), [7000, 9000])
    solve(linear_spec(**options), rows)
    assert rows.passes == passes


def test_threads_do_not_change_a_bit(monkeypatch):
    x, y, weights = regression(30_000, 50)
    answers = []
    for number in (1, 3):
        monkeypatch.setattr(threads, "_threads", number)
        answers.append(
            [coefficients(fit(kind, x, y, weights)) for kind in ("ols", "ridge", "lasso")]
        )
    assert np.array_equal(*answers)


def test_thousands_of_terms_are_fitted_as_monomials():
    x, y, _ = regression(20, 65)
    terms = np.c_[x, np.einsum("ni,nj->nij", x, x)[:, *np.triu_indices(65)]]
    for kind, options in (
        ("ols", {}),
        ("ridge", {"tau": 2.0, "standardize": False}),
        ("lasso", {}),
    ):
        result, expanded = fit(kind, x, y, degree=2, **options), fit(kind, terms, y, **options)
        np.testing.assert_allclose(coefficients(result), coefficients(expanded), 1e-7)
        np.testing.assert_allclose(predict(result, x)[0], predict_by_hand(result, x[0]))


def predict_by_hand(result, point):
    return (
        coefficients(result) @ np.r_[1, point, np.outer(point, point)[np.triu_indices(len(point))]]
    )


def size_of(n, features, degree):
    rows = SimpleNamespace(n=n, feature_names=default_names(features), levels={})
    return footprint(linear_spec("ols").model_copy(update={"degree": degree}), rows, DEFAULT_LIMITS)


@pytest.mark.parametrize(
    ("shape", "limit"),
    [
        ((50, 100, 10), "TERMS"),
        ((50, 1, 10**18), "DEGREE"),
        ((5000, 3000, 1), "RANK"),
        ((10**7, 10, 2), "CELLS"),
    ],
)
def test_work_past_the_limits_is_refused(shape, limit):
    with pytest.raises(TooLarge, match=f"FITWELL_MAX_{limit}"):
        size_of(*shape)


def test_the_limits_admit_a_million_rows_of_a_hundred_terms():
    terms, size, _ = size_of(10**6, 100, 1)
    assert terms == 100
    assert size < 8 * 10**8 / 4


@pytest.mark.parametrize(
    "limit", [{"max_sweep_values": 2}, {"max_folds": 4}, {"max_response_numbers": 8}], ids=str
)
def test_a_sweep_past_the_limits_is_refused(limit):
    x, y, _ = regression(20, 3)
    request = LassoSweepRequest(x=x, y=y, values=[1, 2, 3])
    with pytest.raises(TooLarge, match=next(iter(limit)).upper()):
        sweep_within(request, replace(DEFAULT_LIMITS, **limit))


@pytest.mark.parametrize("over", ["degree", "tau", "mu"])
def test_a_deadline_stops_a_sweep(over):
    ticks = count()
    with pytest.raises(Interrupted):
        Deadline(3, lambda: next(ticks)).run(lambda: sweep(over, *wiggle(40), folds=8))
