"""Fitwell against the baseline service: one worker each, in one run."""

import json
import re
import statistics
import subprocess
import sys
import tempfile
from contextlib import closing

import numpy as np
import psutil

from benchmarks.memory import peak, reset_peak
from benchmarks.timing import Connection, duration, medians, ratio, table
from tests.serving import Server, free_port, running_server

CONNECTIONS, SECONDS, ROUNDS = 16, 1, 9


def report() -> str:
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.baseline:app", "--port", str(port)]
    with (
        running_server() as ours,
        running_server([*command, "--no-access-log"], port=port) as baseline,
    ):
        rows = [*_large(ours, baseline), *_small(ours, baseline)]
    return table(["request", "Fitwell", "baseline", "ratio (target)"], rows)


def _small(ours: Server, baseline: Server) -> list[list[str]]:
    random = np.random.default_rng(1)
    x, noise = np.sort(random.uniform(0, 4, 50)), random.normal(0, 0.05, 50)
    cubic = {"x": x.tolist(), "y": (1 - x + 0.3 * x**3 + noise).tolist(), "degree": 3, "tau": 0.1}
    decay = {"x": x.tolist(), "y": (2.5 * np.exp(-1.3 * x) + 0.5 + noise).tolist()}
    decay |= {"formula": "a*exp(-b*x)+c", "initial": {"a": 1, "b": 1, "c": 1}}
    linear, rows = decay | {"intervals": "linear"}, []
    for name, path, body, target in (
        ("50 points, cubic ridge", "/v1/fit/ridge", cubic | {"standardize": False}, 12),
        ("the same for a formula, linear intervals", "/v1/fit/nonlinear", linear, 5),
        ("the same with profile intervals", "/v1/fit/nonlinear", decay, 4),
    ):
        text = json.dumps(body)
        _require_agreement(*(s.client.post(path, json=body).json() for s in (ours, baseline)))
        rounds = [[_rate(s.url + path, text) for s in (ours, baseline)] for _ in range(ROUNDS)]
        we, they = map(statistics.median, zip(*rounds, strict=True))
        rates = [f"{rate:,.0f} requests/s" for rate in (we, they)]
        rows.append([f"{name}, {CONNECTIONS} connections", *rates, ratio(we / they, target)])
    health = statistics.median(_rate(f"{ours.url}/health") for _ in range(ROUNDS))
    return [*rows, ["`/health`: the floor of an empty route", f"{health:,.0f} requests/s", "", ""]]


def _rate(url: str, body: str | None = None) -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        if body is not None:
            script.write(f'wrk.method = "POST"\nwrk.body = [==[{body}]==]\n')
            script.write('wrk.headers["Content-Type"] = "application/json"\n')
            script.flush()
        command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "-s", script.name, url]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in output:
        raise RuntimeError(f"Some requests failed:\n{output}")
    return float(re.findall(r"Requests/sec:\s+([\d.]+)", output)[0])


def _large(ours: Server, baseline: Server) -> list[list[str]]:
    random = np.random.default_rng(2)
    x = random.normal(size=(100_000, 20))
    y = x @ random.normal(size=20) + random.normal(size=len(x))
    body = json.dumps({"x": x.tolist(), "y": y.tolist(), "tau": 1, "standardize": False}).encode()
    workers = ours.workers()[0], psutil.Process(baseline.process.pid)
    before = [reset_peak(worker) for worker in workers]
    with closing(Connection(ours.url)) as we, closing(Connection(baseline.url)) as they:
        sides = {
            "ours": lambda: we.post("/v1/fit/ridge", body),
            "baseline": lambda: they.post("/v1/fit/ridge", body),
        }
        _require_agreement(*(json.loads(post()) for post in sides.values()))
        seconds = medians(sides, ROUNDS)
    growth = [(peak(w) - start) / len(body) for w, start in zip(workers, before, strict=True)]
    return [
        [
            f"100,000 × 20 ridge, {len(body) / 1e6:.0f} MB of JSON",
            *map(duration, seconds.values()),
            ratio(seconds["baseline"] / seconds["ours"], 8),
        ],
        [
            "its peak memory growth, as a multiple of the body",
            *(f"{times:.1f}×" for times in growth),
            "under 4×" if growth[0] < 4 else "**not under 4×, missed**",
        ],
    ]


def _require_agreement(ours: dict, theirs: dict) -> None:
    np.testing.assert_allclose(ours["mse"], theirs["mse"], rtol=1e-7)
