"""When a search follows a given start, and which fit is kept."""

from itertools import count

import numpy as np
import pytest

from fitwell.models.curves.search import stage
from fitwell.models.curves.search.separable import SeparableProblem
from fitwell.runtime.budget import Deadline
from tests.models.curves.curves import DECAY, codes, fit
from tests.models.curves.problems import generate

X = np.linspace(0, 10, 200)
NOISE = np.random.default_rng(0).normal(0, 0.02, len(X))
FLAT = {"a": 1, "b": 1e5, "c": 1}


@pytest.mark.parametrize("search", [None, "always"])
def test_a_good_start_is_kept(search):
    assert DECAY.fit(*DECAY.sample(), search=search)["start"] == "given"


@pytest.mark.parametrize("initial", [{}, {"b": 1}, FLAT, FLAT | {"b": -1e5}])
def test_a_missing_flat_or_overflowing_start_is_replaced(initial):
    x, y = DECAY.sample()
    result = DECAY.fit(x, y, initial=initial)
    assert result["start"] == "searched"
    assert DECAY.listed(result["parameters"]) == pytest.approx(DECAY.optimum(x, y).x, rel=1e-7)


@pytest.mark.parametrize("options", [{"search": "never"}, {"method": "gauss-newton"}])
def test_without_a_search_a_flat_start_is_reported(options):
    result = DECAY.fit(*DECAY.sample(), initial=FLAT, **options)
    assert (result["start"], codes(result)) == ("given", ["not_identifiable", "no_effect"])
    assert "`search`" in result["warnings"][0]["message"]


def test_another_method_searches_on_request():
    result = DECAY.fit(*DECAY.sample(), initial=FLAT, method="gauss-newton", search="auto")
    assert (result["start"], result["warnings"]) == ("searched", [])


@pytest.mark.parametrize("loss", ["squared", "cauchy"])
def test_a_wrong_valley_is_left_even_when_it_explains_most_of_y(loss):
    y = 5 * X + np.sin(4.3 * X + 1) + NOISE
    options = {"initial": {"s": 5, "a": 1, "w": 1.5, "p": 0}, "loss": loss}
    stuck = fit("s*x + a*sin(w*x + p)", X, y, search="never", **options)
    freed = fit("s*x + a*sin(w*x + p)", X, y, **options)
    assert stuck["r2"] > 0.99
    assert stuck["rmse"] > 0.5
    assert abs(freed["parameters"]["w"]) == pytest.approx(4.3, abs=0.01)


def test_no_fit_from_a_start_off_by_a_factor_of_2_ends_far_above_the_best():
    random, local_minima = np.random.default_rng(0), 0
    for problem in map(generate, range(2000, 2180)):
        start = problem.start_off_by(2.0, random)
        local_minima += problem.fitted_rss(initial=start, search="never") > 1.2 * problem.goal
        assert problem.fitted_rss(initial=start) <= 1.2 * problem.goal, problem.formula
    assert local_minima > 50


@pytest.mark.parametrize(
    ("formula", "y", "initial"),
    [
        ("a + b*x + c*sin(x)", np.exp(X), {"a": 0, "b": 0, "c": 0}),
        ("a*exp(-(x - m)^2/s)", 1 / np.cosh(X - 5), {"a": 1, "m": 4, "s": 2}),
    ],
    ids=["linear", "one peak that explains nearly all"],
)
def test_a_pattern_starts_no_search_where_there_is_nothing_to_find(
    formula, y, initial, monkeypatch
):
    monkeypatch.setattr(stage, "Minima", None)
    assert fit(formula, X, y, initial=initial)["start"] == "given"


# Two Gaussians on two Lorentzians leave a pattern at their best.
PAIR = "a*exp(-(x - m)^2/s) + b*exp(-(x - n)^2/t)"
LORENTZIANS = 3 / (1 + 9 * (X - 3) ** 2) + 1 / (1 + 9 * (X - 7) ** 2) + NOISE
NEAR = {"a": 3, "m": 3, "s": 0.3, "b": 1, "n": 7, "t": 0.3}


def test_confirming_a_fit_takes_a_small_share_of_a_full_search(monkeypatch):
    descents, run = [], SeparableProblem.run
    monkeypatch.setattr(SeparableProblem, "run", lambda *a: descents.append(1) or run(*a))
    confirmed = fit(PAIR, X, LORENTZIANS, initial=NEAR)
    brief = len(descents)
    assert fit(PAIR, X, LORENTZIANS)["mse"] == pytest.approx(confirmed["mse"])
    assert 1 < brief < 0.2 * len(descents)


def test_a_search_that_runs_out_of_time_leaves_the_fit_that_had_converged():
    options, ticks = {"initial": NEAR, "search": "always", "intervals": "linear"}, count()
    result = Deadline(60, lambda: next(ticks)).run(lambda: fit(PAIR, X, LORENTZIANS, **options))
    assert codes(result) == ["search_incomplete"]
    assert result["mse"] == pytest.approx(fit(PAIR, X, LORENTZIANS, **options)["mse"])
