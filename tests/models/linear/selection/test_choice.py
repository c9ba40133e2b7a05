"""Fits that choose their penalty, folds that run forward, and grids that grow or warn."""

from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import ElasticNet, Lasso, Ridge
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit

import fitwell
from fitwell.models.linear.solvers import continuation
from fitwell.operations.pipeline import fit_rows
from tests.models.linear.calls import (
    along,
    codes,
    coefficients,
    data,
    fit,
    predict,
    regression,
    sweep,
    wiggle,
)
from tests.partitions import Partitioned
from tests.specs import linear_spec

close = partial(np.testing.assert_allclose, rtol=1e-8)
EXACTLY = {"tol": 1e-13, "max_iter": 10**5}
YEARS = np.random.default_rng(0).choice([-1, 2019, 2020, 2021], 61)
SCHEMES = {
    "forward": ({"split": "forward"}, list(TimeSeriesSplit(5).split(YEARS))),
    "3 forward": ({"split": "forward", "folds": 3}, list(TimeSeriesSplit(3).split(YEARS))),
    "never held out": ({"fold_ids": YEARS}, list(PredefinedSplit(YEARS).split())),
    "one fold": ({"fold_ids": np.minimum(YEARS, 0)}, [(YEARS < 0, YEARS > 0)]),
    "forward by label": (
        {"fold_ids": YEARS, "split": "forward"},
        [(year > YEARS, year == YEARS) for year in (2019, 2020, 2021)],
    ),
}


def held_out_error(make_peer, x, y, splits):
    errors = []
    for train, test in splits:
        peer = make_peer(len(y[train]) / len(y)).fit(x[train], y[train])
        errors += list(y[test] - peer.predict(x[test]))
    return np.mean(np.square(errors))


@pytest.mark.parametrize("features", [4, 70])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_chosen_penalty_has_the_held_out_error_of_scikit_learn(scheme, features):
    (x, y, _), (options, splits) = regression(61, features), SCHEMES[scheme]
    ridge, lasso = (fit(kind, x, y, standardize=False, **options) for kind in ("ridge", "lasso"))
    truth = held_out_error(lambda share: Ridge(ridge["tau"] * share), x, y, splits)
    close(ridge["validation_mse"], truth)
    truth = held_out_error(lambda _: Lasso(lasso["mu"] / 122, **EXACTLY), x, y, splits)
    close(lasso["validation_mse"], truth, rtol=1e-7)


@pytest.mark.parametrize("scheme", ["forward", "never held out"])
def test_partitions_do_not_change_the_folds(scheme):
    rows, spec = data(*regression(61, 4)), linear_spec("lasso", **SCHEMES[scheme][0])
    whole, parts = fit_rows(spec, rows), fit_rows(spec, Partitioned(rows, [1, 7, 40]))
    close([parts["mu"], parts["validation_mse"]], [whole["mu"], whole["validation_mse"]])


@pytest.mark.parametrize("options", [{"folds": 4, "seed": 3}, {"rule": "one-std-error"}], ids=str)
@pytest.mark.parametrize(("kind", "over"), [("ridge", "tau"), ("lasso", "mu")])
def test_a_fit_chooses_as_a_sweep_does(kind, over, options):
    x, y, weights = regression(60, 10)
    result, swept = fit(kind, x, y, weights, **options), sweep(over, x, y, None, weights, **options)
    (step,) = (step for step in swept["steps"] if step["value"] == result[over])
    assert result[over] == swept["best_value"] != fit(kind, x, y, weights)[over]
    assert result["validation_mse"] == step["validation_mse"]
    assert "validation_mse" not in fit(kind, x, y, **{over: 1.0})


@pytest.mark.parametrize("ratio", [0.05, 0.5, 1.0])
def test_the_l1_ratio_is_that_of_scikit_learn(ratio):
    x, y, _ = regression(61, 12)
    options, splits = SCHEMES["never held out"]
    result = fitwell.fit("elastic-net", x=x, y=y, l1_ratio=ratio, standardize=False, **options)
    peer = ElasticNet(result.mu / 122 / ratio, l1_ratio=ratio, **EXACTLY)
    close(result.weights, peer.fit(x, y).coef_, atol=1e-11)
    close(result.validation_mse, held_out_error(lambda _: peer, x, y, splits))
    given = fitwell.fit("elastic-net", x=x, y=y, mu=result.mu, l1_ratio=ratio, standardize=False)
    assert (given.tau, given.l1_ratio) == (result.tau, ratio)
    swept = fitwell.sweep("lasso", x=x, y=y, l1_ratio=ratio, standardize=False, **options)
    assert (swept.best.mu, swept.best.tau) == (result.mu, result.tau)
    entries = [max(s.value * bool(s.weights[term]) for s in swept.steps) for term in range(12)]
    assert (np.diff([entries[swept.terms.index(name)] for name in swept.ranking]) <= 0).all()


def test_the_chosen_mix_follows_the_truth():
    random = np.random.default_rng(1)
    x, noise = random.normal(size=(60, 40)), random.normal(size=60)
    sparse, dense = (
        fitwell.fit("elastic-net", x=x, y=y + noise) for y in (5 * x[:, 0], x.sum(axis=1) / 3)
    )
    assert dense.l1_ratio <= 0.1 < 0.9 <= sparse.l1_ratio
    for ratio in (0.1, 0.5, 1.0):
        fixed = fitwell.fit("elastic-net", x=x, y=x.sum(axis=1) / 3 + noise, l1_ratio=ratio)
        assert dense.validation_mse <= fixed.validation_mse
    beside = fitwell.fit("elastic-net", x=x, y=x.sum(axis=1) / 3 + noise, mu=0.01)
    assert (beside.mu, beside.tau > 1.0) == (0.01, True)


@pytest.mark.parametrize(
    ("over", "values", "warned"),
    [
        ("tau", [100, 300, 1000], True),
        ("tau", [1e-9, 1e-8], True),
        ("tau", [1e-9, 0.1, 1000], False),
        ("tau", [0, 1000], False),
        ("tau", [1000], False),
        ("mu", [20, 40], True),
        ("degree", [1, 2, 3], True),
        ("degree", [12, 14], True),
        ("degree", [1, 5, 14], False),
    ],
)
def test_a_best_value_at_the_edge_of_those_given_warns(over, values, warned):
    options = {} if over == "degree" else {"degree": 12}
    x, y = cubic() if values == [1, 2, 3] else wiggle(40, seed=1)
    assert codes(sweep(over, x, y, values, **options)) == ["at_grid_edge"] * warned


def cubic():
    x = np.linspace(-1, 1, 40)
    return x, x**3 + 0.01 * np.sin(100 * x)


def test_a_penalty_that_leaves_nothing_is_no_edge():
    x, y = np.random.default_rng(2).normal(size=(2, 40))
    result = sweep("mu", x, y, [1e-3, 1e3])
    assert (result["best_value"], codes(result)) == (1e3, [])


def test_the_default_grid_of_degrees_grows():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, 2000)
    result = sweep("degree", x, np.sin(24 * x) + random.normal(0, 0.01, 2000))
    assert 24 < result["best_value"] < len(result["steps"])
    assert codes(result) == []


def test_the_default_grid_of_penalties_grows():
    x, _, _ = regression(40, 80)
    result = sweep("mu", x, x[:, 0] + 1e-9 * np.sin(np.arange(40)))
    assert len(result["steps"]) == 100
    assert along(result, "validation_mse").min() < 1e-17
    assert codes(result) == []


@pytest.mark.parametrize(
    ("shape", "noise", "options"),
    [
        ((150, 1000), 1.0, {}),
        ((100, 1500), 1e-3, {"penalty_factors": {"x9": 0.0}, "bounds": {"x8": {"min": 1e-5}}}),
        ((150, 1000), 1.0, {"l1_ratio": 0.5, "rule": "one-std-error"}),
        ((1000, 370), 1.0, {}),
    ],
)
def test_a_large_path_stops_early_and_misses_nothing(shape, noise, options):
    x, y, _ = regression(*shape, noise=noise)
    result = fitwell.fit("elastic-net" if "l1_ratio" in options else "lasso", x=x, y=y, **options)
    swept = fitwell.sweep("lasso", x=x, y=y, **options).to_dict()
    assert (len(swept["steps"]), swept["best_value"]) == (100, result.mu)
    values = result.mu * np.geomspace(1, 0.01, 5)
    further = fitwell.sweep("lasso", x=x, y=y, values=values, **options).to_dict()
    close(further["steps"][0]["validation_mse"], result.validation_mse)
    assert along(swept, "validation_mse").min() <= along(further, "validation_mse").min() * 1.000001
    for step in swept["steps"][::33]:
        single = {"mu": step["value"], **options, "rule": "min"}
        single = fitwell.fit(result.kind, x=x, y=y, **single).to_dict()
        close(coefficients(step), coefficients(single), atol=1e-10)


def test_a_large_path_does_not_stop_before_the_terms_in_small_units_enter():
    x, y, _ = regression(1500, 370)
    x[:, :4] *= 1e-3
    assert fit("lasso", x, y, standardize=False, folds=2)["validation_mse"] < 0.1 * y.var()


@pytest.mark.parametrize("shape", [(120, 1200), (700, 370)])
@pytest.mark.parametrize(("over", "kind"), [("mu", "lasso"), ("tau", "ridge")])
def test_large_folds_are_the_fits_of_their_rows(over, kind, shape):
    x, y, weights = regression(*shape)
    x[:, 7] = np.arange(len(y)) == 3  # constant in one fold
    labels, options = np.arange(len(y)) % 3 - 1, {"standardize": False}
    options["penalty_factors"] = {"x8": 0.0}
    (step,) = sweep(over, x, y, [40.0], weights, fold_ids=labels, **options)["steps"]
    errors = np.zeros(len(y))
    for held in (labels == 0, labels == 1):
        penalty = {over: 40.0 * weights[~held].sum() / weights.sum()}
        single = fit(kind, x[~held], y[~held], weights[~held], **penalty, **options)
        errors[held] = y[held] - predict(single, x[held])
    close(step["validation_mse"], np.average(errors**2, weights=weights * (labels >= 0)))


@pytest.mark.parametrize("options", [{}, {"nonnegative": True}, {"l1_ratio": 0.3}], ids=str)
def test_a_screened_path_leaves_out_no_term(options, monkeypatch):
    monkeypatch.setattr(continuation, "_FEWEST", 2)  # so that most batches miss some, and go again
    monkeypatch.setattr(continuation, "_PER_TERM", 0)
    x, y, _ = regression(100, 1500)
    values, held = np.geomspace(3000, 20, 40), data(x[:5], y[:5])
    for step in sweep("mu", x, y, values, validation=held, standardize=False, **options)["steps"]:
        pulls = 2 * x.T @ (y - step["intercept"] - x @ step["weights"]) / step["value"]
        pulls = pulls if "nonnegative" in options else abs(pulls)
        assert pulls[step["weights"] == 0].max() < 1 + 1e-9


def test_a_large_lasso_of_tied_indicators_is_optimal():
    random = np.random.default_rng(0)
    x = (random.random((100, 1500)) < 0.02) * 1.0
    y = x[:, :30] @ random.normal(size=30) + 0.2 * random.normal(size=100)
    for mu in (1.0, 0.1, 0.01):
        result = fit("lasso", x, y, mu=mu, standardize=False)
        pulls, on = 2 * x.T @ (y - predict(result, x)) / mu, result["weights"] != 0
        close(pulls[on], np.sign(result["weights"][on]))
        assert abs(pulls).max() < 1 + 1e-8


@pytest.mark.parametrize(
    ("kind", "options", "field"),
    [
        ("ridge", {"tau": 1, "folds": 5}, "folds"),
        ("lasso", {"mu": 1, "rule": "one-std-error"}, "rule"),
        ("lasso", {"split": "forward", "seed": 1}, "seed"),
        ("lasso", {"split": "forward", "folds": 20}, "folds"),
        ("lasso", {"fold_ids": [-1] * 20}, "fold_ids"),
        ("lasso", {"fold_ids": [0, 1]}, "fold_ids"),
        ("elastic-net", {"tau": 1, "l1_ratio": 0.5}, "l1_ratio"),
        ("elastic-net", {"mu": 1, "l1_ratio": 0}, "l1_ratio"),
    ],
)
def test_an_option_that_could_not_take_effect_is_refused(kind, options, field):
    x, y, _ = regression(20, 2)
    with pytest.raises(fitwell.FitwellError) as refusal:
        fitwell.fit(kind, x=x, y=y, **options)
    assert (refusal.value.code, refusal.value.field) == ("invalid_request", field)


@pytest.mark.parametrize("kind", ["ridge", "lasso"])
def test_a_chosen_penalty_leaves_nearly_exact_data_as_close_as_least_squares(kind):
    x, noise, _ = regression(50, 3)
    y = x @ [1.0, 2.0, 3.0] + 1e-10 * noise
    least = np.linalg.lstsq(np.c_[x, np.ones(50)], y)[1].item()
    assert fit(kind, x, y)["rss"] < 1.2 * least
