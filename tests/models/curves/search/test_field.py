"""Real data, which no formula describes exactly: instruments' spectra and textbook problems."""

import pytest

import fitwell
from tests import reference


def mse_of(problem, **options):
    given = {key: problem[key] for key in ("formula", "x", "y", "sigma") if key in problem}
    return fitwell.fit("nonlinear", **given, intervals="linear", **options).mse


def needing_no_start(problems):
    return [problem for problem in problems if not problem.get("needs_start")]


@pytest.mark.parametrize("problem", reference.cases("field"))
def test_from_its_published_start(problem):
    assert mse_of(problem, initial=problem["initial"]) <= problem["mse"] * (1 + problem["rtol"])


@pytest.mark.parametrize("problem", reference.cases("field", needing_no_start))
def test_with_no_start(problem):
    assert mse_of(problem) <= problem["mse"] * (1 + problem["rtol"])


@pytest.mark.parametrize("seed", range(3))
def test_99_in_100_curves_of_a_real_screen_reach_their_least_rss(seed):
    curves = reference.load("screen")["curves"]
    spec = {"kind": "nonlinear", "preset": "4pl", "intervals": "linear", "seed": seed}
    series = [{"x": curve["x"], "y": curve["y"]} for curve in curves]
    results = fitwell.batch(spec=spec, series=series).to_dict()["results"]
    pairs = zip(results, curves, strict=True)
    assert sum(own["fit"]["rss"] > 1.0001 * curve["rss"] for own, curve in pairs) <= 3
