"""How often a fit with no start is the best one, beside `curve_fit` from its default start."""

import warnings
from collections import Counter

import numpy as np
from scipy.optimize import curve_fit

from fitwell.data import make_data
from fitwell.errors import FitwellError
from fitwell.operations.pipeline import fit_rows as fit_nonlinear
from tests import reference
from tests.models.curves.problems import FAMILIES, as_function, generate
from tests.specs import formula_spec

# The search was developed on seeds below 100,000.
SEEDS = range(1_200_000, 1_203_000)
POOR_START_SEEDS = range(4_800_000, 4_801_200)
NIST_SEEDS = range(1_000, 1_040)

_LINEAR = {"intervals": "linear"}


def report():
    with warnings.catch_warnings(action="ignore"):  # `curve_fit` overflows from its default start
        generated, poor = _generated(), _poor_starts()
    return f"""## With no start

A generated problem is solved when its RSS is no worse than that of a fit started at the truth.
These are seeds {SEEDS[0]:,} to {SEEDS[-1]:,} of `tests/models/curves/problems.py`, none of
which was used to develop the search. `curve_fit` has its default start of all ones.

| family | problems | Fitwell | `curve_fit` |
|---|--:|--:|--:|
{generated}

{_nist()}

## From a poor start

{poor}
"""


def _peer(function, x, y, start, sigma=None):
    try:
        return curve_fit(function, x, y, start, sigma)[0]
    except RuntimeError:
        return start


def _generated():
    tried, ours, theirs = Counter(), Counter(), Counter()
    for problem in map(generate, SEEDS):
        function, ones = as_function(problem.formula, problem.truth), np.ones(len(problem.truth))
        found = _peer(function, problem.x, problem.y, ones, problem.sigma)
        peer_solves = problem.rss(dict(zip(problem.truth, found, strict=True))) <= problem.goal
        for counter, solved in (tried, True), (ours, problem.is_solved()), (theirs, peer_solves):
            counter.update({problem.family: int(solved), "all": int(solved)})
    return "\n".join(
        f"| {name} | {tried[name]:,} | {ours[name] / tried[name]:.2%} "
        f"| {theirs[name] / tried[name]:.0%} |"
        for name in [*FAMILIES, "all"]
    )


def _poor_starts():
    random, missed = np.random.default_rng(0), Counter()
    for problem in map(generate, POOR_START_SEEDS):
        start = problem.start_off_by(2.0, random)
        function = as_function(problem.formula, start)
        found = _peer(function, problem.x, problem.y, [*start.values()], problem.sigma)
        ends = {
            "default": problem.fitted_rss(initial=start),
            "never": problem.fitted_rss(initial=start, search="never"),
            "peer": problem.rss(dict(zip(start, found, strict=True))),
        }
        missed.update(side for side, rss in ends.items() if not rss <= 1.2 * problem.goal)
    return (
        f"On {len(POOR_START_SEEDS):,} more generated problems, each parameter starts at twice or "
        "half its true value. The fit ends\nmore than 1.2 times above the RSS from the truth in "
        f"{missed['default']} of them, against {missed['never']} with `search: never`\n"
        f"and {missed['peer']} for `curve_fit`."
    )


def _nist():
    problems, solved = reference.load("nist-nonlinear"), 0
    for problem in problems:
        data = make_data(np.array(problem["x"], float), np.array(problem["y"], float))
        for seed in NIST_SEEDS:
            try:
                fit = fit_nonlinear(formula_spec(problem["formula"], seed=seed, **_LINEAR), data)
            except FitwellError:
                continue
            rss = fit["mse"] * data.n
            solved += rss < 1e-22 or reference.digits(rss, problem["certified"]["rss"]) >= 6
    return (
        f"Of NIST's {len(problems)} nonlinear problems with {len(NIST_SEEDS)} seeds each, "
        f"{solved:,} of {len(problems) * len(NIST_SEEDS):,} runs reach the certified RSS to\n"
        "6 digits (Lanczos1: below 1e-22)."
    )
