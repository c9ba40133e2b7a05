"""A problem has one answer, whichever way it is sent.

Each seed makes a few series and a random combination of options. The answers that `fitwell.fit`
gives for their arrays, one series at a time, are what every other route is held to. A route that
cannot take an option must refuse it by name.
"""

import io
import json
import re
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
import pytest

import fitwell
from fitwell import cli

# Those past the first run are where a longer search once found two routes to differ.
SEEDS = [*range(48), 59, 103, 121, 172, 238]
BY_ROW = ("sample_weight", "sigma", "sigma_x", "cluster")
OF_A_TABLE = ("columns", "rows_read", "dropped", "dropped_rows")

CURVES = [
    ({"formula": "a*exp(-b*t) + c"}, {"a": 40, "b": 0.6, "c": 8}),
    ({"formula": "v*t/(k + t)"}, {"v": 60, "k": 1.5}),
    ({"formula": "h*exp(-(t - m)^2/2) + c"}, {"h": 50, "m": 3, "c": 10}),
    ({"formula": "a + b*sqrt(t)"}, {"a": 12, "b": 15}),
    ({"preset": "michaelis-menten"}, {"vmax": 60, "km": 1.5}),
]


@dataclass
class Problem:
    spec: dict
    features: list[str]
    series: list[pd.DataFrame]
    levels: dict = field(default_factory=dict)
    """What `columns` says of the category `g`, if there is one."""

    @property
    def kind(self):
        return self.spec["kind"]

    @property
    def options(self):
        return {name: value for name, value in self.spec.items() if name != "kind"}

    @property
    def columns(self):
        roles = {name: name for name in ("y", *BY_ROW) if name in self.series[0]}
        return {"x": self.features} | roles | self.levels

    def arrays(self, rows):
        """The data fields of one fit. Only a table can hold a category."""
        if "g" in rows:
            return {"data": rows, "columns": self.columns}
        fields = {name: rows[name].to_numpy() for name in ("y", *BY_ROW) if name in rows}
        x = rows[self.features].to_numpy()
        return fields | ({"x": x, "feature_names": self.features} if "y" in rows else {"points": x})

    def long_table(self):
        """The series' rows are dealt in turn, so that no group is a run of rows."""
        named = [rows.assign(sample=f"s{index}") for index, rows in enumerate(self.series)]
        return pd.concat(named).sort_index(kind="stable").reset_index(drop=True)


class Dice:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def one_of(self, *choices):
        return choices[self.random.integers(len(choices))]

    def some_of(self, *choices, chance=0.3):
        return [choice for choice in choices if self.random.random() < chance]

    def options(self, *choices, chance=0.25):
        chosen = self.some_of(*choices, chance=chance)
        return {name: value for option in chosen for name, value in option.items()}

    def robust(self):
        return {"loss": self.one_of("huber", "cauchy", "bisquare")} | self.options(
            {"loss_scale": 1.5}
        )

    def sizes(self):
        return self.random.integers(14, 40, 3)

    def noise(self, *shape):
        """Normal, but with one gross error."""
        values = self.random.normal(size=shape)
        values[3] += 8
        return values

    def weighted(self, series, *roles):
        """The series, all with the same kind of weights or with none."""
        role = self.one_of(None, None, *roles)
        for rows in series if role else ():
            values = self.random.uniform(0.5, 2, len(rows))
            if role == "some of weight 0":
                rows["sample_weight"] = np.where(np.arange(len(rows)) % 7 == 1, 0, values)
            else:
                rows[role] = values
        return series


def linear_problem(dice, kind):
    features = dice.one_of(["t"], ["t", "u"], ["t", "u", "w"])
    collinear = len(features) == 3 and dice.one_of(False, False, True)
    series = []
    for n in dice.sizes():
        rows = pd.DataFrame({name: dice.random.uniform(0.2, 6, n) for name in features})
        if collinear:
            rows["w"] = (1.8 * rows.t + 32).round(dice.one_of(1, 15))
        series.append(rows.assign(y=2 + rows.to_numpy() @ [3, -1, 0.5][: len(features)]))
        series[-1]["y"] += dice.noise(n)
    at = dice.random.uniform(0, 7, (2, len(features))).tolist()
    spec = dice.one_of({}, {}, {"degree": 2}, {"terms": [*features, "log(t)"]})
    spec |= dice.options({"fit_intercept": False}, {"predict_at": at})
    spec |= dice.options({"nonnegative": True}, {"bounds": {"t": {"max": 2.5}}}, chance=0.12)
    if kind == "ols":
        covariance = dice.one_of(*[{"covariance_type": one} for one in ("hc1", "hc3", "cluster")])
        hac = {"covariance_type": "hac", "lags": 2}
        spec |= dice.one_of({}, {}, covariance, covariance, hac, dice.robust())
        spec |= dice.options({"level": 0.9})
        extras = ("residuals", "covariance", "vif", "leverage", "cooks_distance")
        spec["include"] = dice.some_of(*extras[: 3 if "loss" in spec else 5], chance=0.2)
    else:
        given = {"ridge": {"tau": 0.5}, "lasso": {"mu": 2}, "elastic-net": {"mu": 2, "tau": 0.5}}
        chosen = dice.options({"folds": 3}, {"rule": "one-std-error"}, {"folds": 4, "seed": 7})
        spec |= dice.one_of(given[kind], chosen)
        spec |= dice.options({"standardize": False}, {"penalty_factors": {"t": 0}})
        spec["include"] = dice.some_of("residuals")
    for rows in series if spec.get("covariance_type") == "cluster" else ():
        rows["cluster"] = np.arange(len(rows)) % 5
    series = dice.weighted(series, "sample_weight", "sigma", "some of weight 0")
    problem = Problem({"kind": kind} | spec, features, series)
    return dice.one_of(problem, problem, None) or with_category(dice, problem)


def with_category(dice, problem):
    """Its levels are words or numbers, and a series has them in an order of its own."""
    levels = dice.one_of(["sand", "clay", "loam"], [10, 9, 100])
    for rows in problem.series:
        codes = dice.random.permutation(len(rows)) % 3
        rows["g"], rows["y"] = np.take(levels, codes), rows.y + 4 * codes
    problem.levels = dice.options({"reference": {"g": str(levels[2])}}, chance=0.5)
    problem.levels |= {} if type(levels[0]) is str else {"categories": ["g"]}
    problem.features = [*problem.features, "g"]
    if "terms" in problem.spec:
        problem.spec["terms"] += dice.one_of(["g"], ["g", "t*g"])
    if "predict_at" in problem.spec:
        columns = [*np.transpose(problem.spec["predict_at"]).tolist(), levels[:2]]
        problem.spec["predict_at"] = dict(zip(problem.features, columns, strict=True))
    return problem


def curve_problem(dice, kind):
    model, truth = dice.one_of(*CURVES)
    counts, series = dice.one_of(False, False, False, False, True), []
    formula = model.get("formula", "vmax*t/(km + t)").replace("^", "**")
    for n in dice.sizes():
        rows = pd.DataFrame({"t": np.sort(dice.random.uniform(0.2, 6, n))})
        curve = rows.eval(formula, resolvers=[truth]).to_numpy()
        y = dice.random.poisson(curve).astype(float) if counts else curve + dice.noise(n)
        series.append(rows.assign(y=y))
    (first, value), *_, (last, held) = truth.items()
    start = {name: 1.2 * one for name, one in truth.items()}
    spec = model | dice.one_of({}, {"initial": start}, {"initial": start, "search": "never"})
    spec |= dice.options(
        {"intervals": "linear"},
        {"level": 0.9},
        {"predict_at": [0.5, 9.0]},
        {"derived": {"ratio": f"{first}/{last}"}},
        {"bounds": {first: {"min": 0, "max": dice.one_of(2, 2, 0.95) * value}}},
    )
    if "initial" not in spec:
        spec |= dice.options({"fixed": {last: held}})
    spec["include"] = dice.some_of("residuals", "covariance")
    if counts:
        spec["noise"] = "poisson"
    else:
        spec |= dice.one_of({}, {}, dice.robust(), {"weighting": dice.one_of("1/y^2", "1/x")})
        series = dice.weighted(series, "sample_weight", "sigma", "some of weight 0")
    if "sigma" in series[0] and dice.one_of(False, True):
        series = [rows.assign(sigma_x=0.02) for rows in series]
    return Problem({"kind": kind} | spec, ["t"], series)


def shape_problem(dice, kind):
    series = []
    for n in dice.sizes():
        turn, height = dice.random.uniform(0, 6, n), dice.random.uniform(-0.9, 0.9, n)
        cos, sin, ring = np.cos(turn), np.sin(turn), np.sqrt(1 - height**2)
        points = {
            "line": [turn, 2 * turn],
            "plane": [turn, height, turn - height],
            "circle": [cos, sin],
            "ellipse": [2 * cos + sin, sin],
            "sphere": [ring * cos, ring * sin, height],
            "cylinder": [cos, sin, 3 * height],
        }[kind]
        coordinates = 50 * np.transpose(points) + 20 + 0.5 * dice.noise(n, len(points))
        series.append(pd.DataFrame(coordinates, columns=["t", "u", "w"][: len(points)]))
    features = list(series[0])
    spec = dice.one_of({}, dice.robust()) | {"include": dice.some_of("residuals", "covariance")}
    if kind in ("circle", "sphere", "cylinder"):
        spec |= dice.options({"radius": 50})
    series = dice.weighted(series, "sample_weight", "sigma", "some of weight 0")
    return Problem({"kind": kind} | spec, features, series)


@cache
def problem_of(seed):
    dice = Dice(seed)
    shape = dice.one_of("line", "plane", "circle", "ellipse", "sphere", "cylinder")
    make, kind = [
        (linear_problem, "ols"),
        (curve_problem, "nonlinear"),
        (linear_problem, dice.one_of("ridge", "lasso", "elastic-net")),
        (linear_problem, "ols"),
        (curve_problem, "nonlinear"),
        (shape_problem, shape),
    ][seed % 6]
    return make(dice, kind)


# A route gives an outcome for each series: its fit, or {"error": the problem document}.


def outcome_of(call, *arguments, **request):
    try:
        return call(*arguments, **request).to_dict()
    except fitwell.FitwellError as error:
        return {"error": error.problem()}


def outcomes_in(answer, count):
    """Those of a batch or a comparison. A refusal of the whole is that of each."""
    if "error" in answer:
        return [answer] * count
    return [one.get("fit") or {"error": one["error"]} for one in answer["results"]]


def alone(problem, api, folder):
    fit, options = api.fit, problem.options
    return [outcome_of(fit, problem.kind, **options, **problem.arrays(r)) for r in problem.series]


def batch(problem, api, folder):
    series = [problem.arrays(rows) for rows in problem.series]
    return outcomes_in(outcome_of(api.batch, spec=problem.spec, series=series), len(series))


def long_batch(problem, api, folder):
    """Enough copies to be cut into chunks for several threads, among series that fail."""
    good = [problem.arrays(rows) for rows in problem.series]
    bad = [problem.arrays(problem.series[0][:1]), {"y": [1, None]}]
    series = (good + bad) * 12
    outcomes = outcomes_in(outcome_of(api.batch, spec=problem.spec, series=series), len(series))
    fits = [[one.get("error", {}).get("code") or one for one in outcomes[at::5]] for at in range(3)]
    assert all(copies == copies[:1] * 12 for copies in fits)
    return outcomes[-5:-2]


def own_options(problem, api, folder):
    """Each series of a batch brings the options that it may."""
    own = {k: v for k, v in problem.spec.items() if k in ("initial", "fixed", "radius")}
    spec = {name: value for name, value in problem.spec.items() if name not in own}
    series = [problem.arrays(rows) | own for rows in problem.series]
    return outcomes_in(outcome_of(api.batch, spec=spec, series=series), len(series))


def rows_of_y(problem, api, folder):
    """Each series is the second row of a `y` that shares its `x`."""
    outcomes = []
    for rows in problem.series:
        request = problem.arrays(rows) | {"y": np.array([rows.y[::-1], rows.y])}
        outcomes.append(outcomes_in(outcome_of(api.batch, spec=problem.spec, **request), 2)[1])
    return outcomes


def table(problem, api, folder):
    request = problem.options | {"columns": problem.columns}
    return [outcome_of(api.fit, problem.kind, data=rows, **request) for rows in problem.series]


def table_with_gaps(problem, api, folder):
    """Rows that lack a value, and say so in words, are mixed in and left out again."""
    outcomes = []
    for index, rows in enumerate(problem.series):
        gaps = rows[2:9:3].assign(t=["n.d.", -999, None])
        data = pd.concat([gaps, rows]).sort_index(kind="stable")
        data = [data, data.to_dict("list"), data.to_csv(index=False).encode()][index]
        request = {"columns": problem.columns, "drop_missing": True, "missing": ["n.d.", -999]}
        outcomes.append(outcome_of(api.fit, problem.kind, data=data, **problem.options, **request))
        assert outcomes[-1].get("dropped", "error") in ([2, 6, 10], "error")
    return outcomes


def frame_as_x(problem, api, folder):
    """`predict_at` is a frame too, with its columns in another order."""
    options = problem.options
    if "predict_at" in options:
        points = pd.DataFrame(options["predict_at"], columns=problem.features)
        options["predict_at"] = points.iloc[:, ::-1]
    outcomes = []
    for rows in problem.series:
        fields = {name: rows[name] for name in ("y", *BY_ROW) if name in rows}
        fields["x" if "y" in rows else "points"] = rows[problem.features]
        fields |= {"columns": problem.levels} if problem.levels else {}
        outcomes.append(outcome_of(api.fit, problem.kind, **options, **fields))
    return outcomes


def groups(problem, api, folder):
    request = {"data": problem.long_table(), "columns": problem.columns | {"group": "sample"}}
    return outcomes_in(outcome_of(api.batch, spec=problem.spec, **request), len(problem.series))


def file(problem, api, folder):
    spec, (first, second, third) = problem.spec | {"columns": problem.columns}, problem.series
    contents = [
        first.to_csv(index=False).encode(),
        second.to_csv(index=False, sep=";", decimal=",").encode(),
        third.to_parquet(),
    ]
    return [outcome_of(api.fit, "file", file=content, spec=spec) for content in contents]


def command(problem, api, folder):
    """One file of all the series, which the command fits as a batch, and one of the first."""

    def run(rows, columns):
        rows.to_csv(path := folder / "rows.csv", index=False)
        spec = json.dumps(problem.spec | {"columns": columns})
        try:
            with redirect_stdout(io.StringIO()) as printed:
                cli.run(["fit", str(path), "--json", "--spec", spec])
        except SystemExit as refusal:
            return {"error": {"code": refusal.code.split(": ")[1]}}
        return json.loads(printed.getvalue())

    together = run(problem.long_table(), problem.columns | {"group": "sample"})
    first = run(problem.series[0], problem.columns)
    return [first, *outcomes_in(together, len(problem.series))[1:]]


def compare(problem, api, folder):
    answers = [
        outcome_of(api.compare, specs=[problem.spec] * 2, **problem.arrays(rows))
        for rows in problem.series
    ]
    return [outcomes_in(answer, 2)[1] for answer in answers]


def global_fit(problem, api, folder):
    """A global fit of one series is that series' fit, whichever parameters are called shared."""
    names = next(list(truth) for model, truth in CURVES if model.items() <= problem.spec.items())
    free = [name for name in names if name not in problem.spec.get("fixed", ())]
    outcomes = []
    for count, rows in enumerate(problem.series, 1):
        request = {"spec": problem.options, "shared": free[:count]}
        fit = outcome_of(api.fit, "global", series=[problem.arrays(rows)], **request)
        if "error" not in fit:
            [own] = fit["series"]
            whole = {name: fit[name] for name in ("rss", "dof", "loss_scale") if name in fit}
            fit = own | whole | {"warnings": fit["warnings"] + own["warnings"]}
        outcomes.append(fit)
    return outcomes


def fit_as_data_set(problem, rows, columns, folder):
    folder.mkdir()
    for part, start in enumerate(range(0, len(rows), 25)):
        rows[start : start + 25].to_parquet(folder / f"part-{part}.parquet", index=False)
    spec = problem.spec | {"columns": columns}
    spec["include"] = [name for name in spec["include"] if name != "residuals"]
    return outcome_of(fitwell.fit, "dataset", path=str(folder), spec=spec)


def data_set(problem, api, folder):
    return [
        fit_as_data_set(problem, rows, problem.columns, folder / str(index))
        for index, rows in enumerate(problem.series)
    ]


def data_set_by_group(problem, api, folder):
    columns = problem.columns | {"group": "sample"}
    answer = fit_as_data_set(problem, problem.long_table(), columns, folder / "all")
    return outcomes_in(answer, len(problem.series))


# These do the arithmetic of a single fit, and must give every bit of it.
BATCHES = [batch, long_batch, own_options, rows_of_y]
EXACT = [*BATCHES, table, table_with_gaps, frame_as_x, groups, file, command, compare]
# These sum the rows in another order, or take other steps to the same minimum.
CLOSE = [global_fit, data_set, data_set_by_group]
MAY_REFUSE = [compare, *CLOSE]
THROUGH_A_SERVER = [alone, batch, rows_of_y, table_with_gaps, frame_as_x, groups, file, compare]
THROUGH_A_SERVER += [global_fit]


def has_place_for(route, problem):
    """Whether the problem can be written as this route's request at all."""
    if route in BATCHES and "g" in problem.features:
        return False
    if route is rows_of_y:
        return problem.columns.keys() == {"x", "y"}
    if route is own_options:
        return not problem.spec.keys().isdisjoint({"initial", "fixed", "radius"})
    kinds = {compare: ("ols", "nonlinear"), global_fit: ("nonlinear",)}
    return problem.kind in kinds.get(route, [problem.kind])


# What a user reads off a fit. The rest tells how the solver got there.
ANSWERS = re.compile(
    r"/(n|dof|rss|mse|r2|chi2|aicc|tau|mu|loss_scale|outliers|predictions|residuals|terms|vif"
    r"|(intercept_)?(std_errors?|confidence_intervals?)|intercept|weights|parameters|derived"
    r"|center|radius|semi_axes|angle|point|normal|direction)(/|$)"
)


def leaves(value, path=""):
    """Each number, text and null of a document, by its path."""
    if not isinstance(value, dict | list):
        return {path: value}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, one in members for at, leaf in leaves(one, f"{path}/{key}").items()}


def comparable(fit):
    """A fit without what only a table has. A warning's message names a table's rows as such."""
    members = {name: member for name, member in fit.items() if name not in OF_A_TABLE}
    return leaves(members | {"warnings": " ".join(sorted({w["code"] for w in fit["warnings"]}))})


def roughly(path, value):
    """A profile's limit is found to fewer digits than the minimum is."""
    digits = 3 if path.endswith(("/lower", "/upper")) else 5
    return pytest.approx(value, rel=10**-digits, abs=1e-6) if type(value) is float else value


def names_an_option(error, problem):
    named = {cause["pointer"].rpartition("/")[2] for cause in error["errors"]}
    options = {*problem.options, *problem.columns} - {"x", "y", "formula", "preset"}
    return error["code"] == "invalid_request" and named & options


@cache
def expected_of(seed):
    return alone(problem_of(seed), fitwell, None)


def check_route(route, seed, api, folder):
    problem = problem_of(seed)
    for found, expected in zip(route(problem, api, folder), expected_of(seed), strict=True):
        if "error" in found and route in MAY_REFUSE and names_an_option(found["error"], problem):
            continue
        if "error" in found or "error" in expected:
            codes = [one.get("error", {}).get("code") for one in (found, expected)]
            assert codes[0] == codes[1], f"{found.get('error') or expected} under {problem.spec}"
            continue
        found, expected = comparable(found), comparable(expected)
        if route in CLOSE:
            absent = "/residuals" if route is not global_fit else ("/r2", "/chi2", "/aicc")
            expected = {
                path: roughly(path, value)
                for path, value in expected.items()
                if path == "/warnings" or (ANSWERS.match(path) and not path.startswith(absent))
            }
            found = {path: found.get(path, "absent") for path in expected}
        differences = {
            path: (found.get(path, "absent"), expected.get(path, "absent"))
            for path in sorted(found.keys() | expected.keys())
            if found.get(path, "absent") != expected.get(path, "absent")
        }
        assert not differences, f"{differences} under {problem.spec} of {problem.columns}"


def cases(routes, seeds):
    return [
        pytest.param(route, seed, id=f"{route.__name__}-{seed}-{problem_of(seed).kind}")
        for route in routes
        for seed in seeds
        if has_place_for(route, problem_of(seed))
    ]


@pytest.mark.parametrize(("route", "seed"), cases(EXACT + CLOSE, SEEDS))
def test_every_route_gives_the_answer_of_a_single_fit(route, seed, tmp_path):
    check_route(route, seed, fitwell, tmp_path)


@pytest.fixture(scope="module")
def remote(server):
    with fitwell.Client(server.url) as client:
        yield client


@pytest.mark.parametrize(("route", "seed"), cases(THROUGH_A_SERVER, SEEDS[:24]))
def test_the_client_gives_the_answer_of_the_library(route, seed, remote):
    problem = problem_of(seed)
    assert route(problem, remote, None) == route(problem, fitwell, None), problem.spec


def test_most_problems_have_an_answer_to_agree_on():
    outcomes = [outcome for seed in SEEDS for outcome in expected_of(seed)]
    assert sum("error" in outcome for outcome in outcomes) < 0.15 * len(outcomes)
