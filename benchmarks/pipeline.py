"""Small fits, alone and by the thousand: the work in which Python's own cost shows most."""

import json
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import polars_ds
from scipy.optimize import curve_fit

import fitwell
from benchmarks.timing import Connection, duration, medians, ratio, table
from fitwell.server.body.writer import write_json
from tests import reference
from tests.models.curves.problems import as_function
from tests.serving import running_server

ROWS, ROUNDS = 50, 7
TIMES = np.linspace(0, 4, ROWS)
FORMULA, START = "a*exp(-k*x) + c", {"a": 4.0, "k": 1.2, "c": 0.8}
_COMPILED_PEER = reference.FOLDER.parent / "peers" / "curves.cc"

# A curve is at its least RSS if it is within this share of the least that is known.
_LEAST = 1e-3

Line = list[str]


def report() -> str:
    parts = _decays, _screen, _regressions, _single_fits, _field
    with warnings.catch_warnings(action="ignore"):
        lines = [line for part in parts for line in part()]
    return table(["work", "Fitwell", "peer", "ratio (target)"], lines)


def _line(work: str, ours: Callable, name: str, peer: Callable, target: float) -> Line:
    we, they = medians({"ours": ours, "peer": peer}, ROUNDS).values()
    return _compared(work, we, name, they, target)


def _compared(work: str, we: float, name: str, they: float, target: float) -> Line:
    return [work, duration(we), f"{name}, {duration(they)}", ratio(they / we, target)]


def _decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def _readings(count: int) -> np.ndarray:
    random = np.random.default_rng(count)
    values = random.uniform([2, 0.6, 0.3], [6, 2, 1.3], (count, 3))
    return _decay(TIMES, *values.T[:, :, None]) + random.normal(0, 0.05, (count, ROWS))


def _by_scipy(y: np.ndarray) -> np.ndarray:
    return curve_fit(_decay, TIMES, y, [*START.values()])[0]


def _batch(spec: dict, **series) -> Callable[[], dict]:
    return lambda: fitwell.batch(spec=spec, **series).to_table()


def _decays() -> Iterator[Line]:
    spec, y = {"kind": "nonlinear", "formula": FORMULA}, _readings(20_000)
    started = spec | {"initial": START, "intervals": "linear"}
    for form, series in ("rows of `y`", {"y": y}), ("`series`", {"series": [{"y": r} for r in y]}):
        if _COMPILED_PEER.exists():
            yield _against_ceres(form, _batch(started, x=TIMES, **series), y)
    y = _readings(3_000)
    ours = _batch(spec, x=TIMES, y=y)
    np.testing.assert_allclose(ours()["k"], [_by_scipy(row)[1] for row in y], rtol=1e-4)
    peer = "`curve_fit` from a good start"
    yield _line("3,000 decays, no start", ours, peer, lambda: list(map(_by_scipy, y)), 4)


def _against_ceres(form: str, ours: Callable[[], dict], y: np.ndarray) -> Line:
    """The peer times its own loop, and prints its microseconds for each fit and its mean rate."""
    with tempfile.TemporaryDirectory() as folder:
        program, data = Path(folder, "curves"), Path(folder, "data")
        headers = "-I/usr/include/eigen3", "-I/usr/include/cminpack-1"
        build = "g++", "-O3", "-march=native", "-DNDEBUG", *headers, _COMPILED_PEER, "-lcminpack"
        subprocess.run([*build, "-o", program], check=True)
        np.concatenate([TIMES, y.ravel()]).tofile(data)
        rounds = []
        for _ in range(ROUNDS):
            printed = subprocess.check_output([program, data, *map(str, y.shape)], text=True)
            microseconds, rate = map(float, printed.split()[1:3])
            rounds.append((medians({"ours": ours}, 1)["ours"], 1e-6 * microseconds * len(y)))
    np.testing.assert_allclose(np.mean(ours()["k"]), rate, rtol=1e-6)
    we, they = np.median(rounds, axis=0)
    work = f"20,000 decays from a start, linear intervals, as {form}"
    return _compared(work, we, "Ceres's TinySolver in C++, on one core", they, 1)


def _screen() -> Iterator[Line]:
    if not (reference.FOLDER / "screen.json").exists():
        return
    curves = reference.load("screen")["curves"]
    series = [{name: np.array(curve[name], float) for name in "xy"} for curve in curves]
    ours = _batch({"kind": "nonlinear", "preset": "4pl"}, series=series)

    def logistic(x, bottom, top, ec50, slope):
        return bottom + (top - bottom) / (1 + (ec50 / x) ** slope)

    def peer() -> None:
        for one in series:
            x, y = one.values()
            with suppress(RuntimeError):
                curve_fit(logistic, x, y, [y.min(), y.max(), np.median(x), 1])

    found = ours()
    rss = np.array(found["mse"], float) * np.array(found["n"], float)
    share = np.mean(rss <= (1 + _LEAST) * np.array([curve["rss"] for curve in curves]))
    work = f"a real screen of {len(curves)} compounds, `4pl`, with {share:.1%} at their least RSS"
    yield _line(work, ours, "`curve_fit`", peer, 2)


def _regressions() -> Iterator[Line]:
    random, count = np.random.default_rng(0), 10_000
    x = random.normal(size=(count * ROWS, 3))
    columns = dict(zip("abc", x.T.copy(), strict=True))
    columns |= {"y": x @ [1, 2, 3] + random.normal(size=len(x)), "w": random.uniform(1, 2, len(x))}
    frame = pl.DataFrame(columns | {"group": np.repeat(np.arange(count), ROWS)})
    report = polars_ds.lin_reg_report("a", "b", "c", target="y", add_bias=True).alias("report")

    def ours(roles: dict | None = None, **options) -> Callable[[], dict]:
        chosen = {"x": list("abc"), "y": "y", "group": "group", **(roles or {})}
        return _batch({"kind": "ols", **options}, data=frame, columns=chosen)

    def peer() -> pl.Series:
        return frame.group_by("group", maintain_order=True).agg(report)["report"]

    errors = peer().list.explode().struct.field("std_err").to_numpy()[::4]
    np.testing.assert_allclose(ours()()["a_std_error"], errors, rtol=1e-9)
    yield _line("10,000 OLS of 3 terms, from a data frame", ours(), "polars-ds", peer, 5)
    for name, other in {
        "`hc3`": ours(covariance_type="hc3"),
        "`vif`": ours(include=["vif"]),
        "weights": ours({"sample_weight": "w"}),
    }.items():
        yield _line(f"the same with {name}", other, "itself without", ours(), 0.5)


def _single_fits() -> Iterator[Line]:
    y = _readings(5)
    fit = partial(fitwell.fit, "nonlinear", formula=FORMULA, x=TIMES)
    peer = "`curve_fit` from a good start", partial(_by_scipy, y[0])
    linear = partial(fit, y=y[0], initial=START, intervals="linear")
    yield _line("one formula from a start, linear intervals", linear, *peer, 2.5)
    yield _line("one formula, no start", partial(fit, y=y[0]), *peer, 1)

    levels = np.arange(ROWS) % 3
    frame = pd.DataFrame({"t": TIMES, "batch": np.array(list("ABC"))[levels], "y": y[0]})
    by_name = partial(fitwell.fit, "ols", data=frame, columns={"x": ["t", "batch"], "y": "y"})
    coded = partial(fitwell.fit, "ols", x=np.c_[TIMES, levels == 1, levels == 2], y=y[0])
    np.testing.assert_allclose(by_name().weights, coded().weights)
    yield _line(
        "one OLS from a data frame with a category", by_name, "itself from arrays", coded, 0.2
    )

    random, spec = np.random.default_rng(1), {"formula": FORMULA, "initial": START}
    y = _decay(TIMES, np.linspace(2, 6, 5)[:, None], 1.3, 0.5) + random.normal(0, 0.05, y.shape)
    together = partial(fitwell.fit, "global", spec=spec, shared=["k"], x=TIMES, y=y)

    def apart() -> None:
        for row in y:
            fit(y=row, initial=START)

    yield _line("a global fit of 5 series", together, "its 5 single fits", apart, 0.33)


def _field() -> Iterator[Line]:
    """Of the problems that `curve_fit` solves."""
    if not (reference.FOLDER / "field.json").exists():
        return
    bodies, calls = [], []
    for problem in reference.load("field"):
        given = {
            key: problem[key] for key in ("formula", "initial", "x", "y", "sigma") if key in problem
        }
        x, y, sigma = (
            problem.get(key) and np.array(problem[key], float) for key in ("x", "y", "sigma")
        )
        function, start = (
            as_function(given["formula"], given["initial"]),
            [*given["initial"].values()],
        )
        call = partial(curve_fit, function, x, y, start, sigma, maxfev=20_000)
        if not problem.get("needs_start"):
            with suppress(RuntimeError):
                call()
                bodies.append(write_json(given))
                calls.append(call)
    with running_server() as server, closing(Connection(server.url)) as link:

        def ours() -> list:
            return [json.loads(link.post("/v1/fit/nonlinear", body)) for body in bodies]

        work = f"{len(bodies)} real problems over HTTP, in all"
        yield _line(work, ours, "`curve_fit` in process", lambda: [call() for call in calls], 1)
