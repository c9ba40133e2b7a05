"""What the server tells its operator: logs, and Prometheus metrics.

A log is one JSON object on each line of standard error, and never holds the user's data. Each
worker writes its metrics to its own files, and a scrape adds them up.
"""

import asyncio
import collections
import logging
import os
import select
import sys
import traceback
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypedDict

import orjson
import psutil
from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    generate_latest,
    multiprocess,
)

_STANDARD_ERROR = 2
# A pipe takes this many bytes at once (PIPE_BUF), so the lines of several workers never mix.
_UNBROKEN_BYTES = 4096
_SLOW_READER_SECONDS = 0.5


class _Output:
    """Standard error. Lines are lost if its disk is full, or its reader has gone or stopped."""

    stalled = False

    def write(self, text: bytes) -> None:
        with suppress(OSError):
            if sys.platform != "win32":  # where `select` takes only sockets
                patience = 0 if self.stalled else _SLOW_READER_SECONDS
                self.stalled = not select.select([], [_STANDARD_ERROR], [], patience)[1]
            if not self.stalled:
                os.write(_STANDARD_ERROR, text)


_output = _Output()


def write_line(level: str, message: str, **members: Any) -> None:
    write_lines(level, message, [members])


def write_lines(level: str, message: str, entries: Iterable[Mapping[str, Any]]) -> None:
    """A line for each entry, in as few writes as keep every line whole."""
    shared, text = {"time": datetime.now(UTC), "level": level, "message": message}, b""
    for entry in entries:
        line = orjson.dumps({**shared, **entry}, option=orjson.OPT_APPEND_NEWLINE)
        if text and len(text) + len(line) > _UNBROKEN_BYTES:
            _output.write(text)
            text = b""
        text += line
    _output.write(text)


def describe(error: BaseException) -> dict[str, Any]:
    """An exception's type and stack. Its message is left out, since that may quote data."""
    stack = traceback.extract_tb(error.__traceback__)
    return {
        "exception": type(error).__name__,
        "stack": [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in stack],
    }


class JsonHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        members = describe(error) if error else {}
        write_line(record.levelname.lower(), record.getMessage().strip(), **members)


def logging_config(level: str) -> dict[str, Any]:
    """Sends what uvicorn and the libraries log, and Python's warnings, the same way."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "handlers": {"json": {"class": f"{__name__}.JsonHandler"}},
        "root": {"handlers": ["json"], "level": "WARNING"},
        "loggers": {
            "uvicorn": {"level": level.upper()},
            "fitwell": {"level": level.upper()},
            "python_multipart": {"level": "CRITICAL"},  # its warnings quote the upload
        },
    }


_REQUESTS = Counter("fitwell_requests", "Requests answered.", ["route", "status"])
_LATENCY = Histogram(
    "fitwell_request_duration_seconds",
    "Time from a request's headers to the end of its answer.",
    ["route"],
    buckets=(0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60),
)
_FITS = Counter("fitwell_fits", "Fits, those of batches and sweeps too.", ["kind", "outcome"])
JOBS = Gauge(
    "fitwell_jobs_in_flight", "Jobs running in a thread or waiting.", multiprocess_mode="livesum"
)
MEMORY = Gauge(
    "fitwell_reserved_bytes", "Memory set aside for work in flight.", multiprocess_mode="livesum"
)


@cache
def _request_series(route: str, status: int) -> tuple[Counter, Histogram]:
    return _REQUESTS.labels(route, status), _LATENCY.labels(route)


@cache
def _fit_series(kind: str, outcome: str) -> Counter:
    return _FITS.labels(kind, outcome)


def count_requests(route: str, status: int, seconds: list[float]) -> None:
    requests, latency = _request_series(route, status)
    requests.inc(len(seconds))
    for each in seconds:
        latency.observe(each)


def count_fits(kind: str, outcome: str, fits: int) -> None:
    """`outcome` is `ok` or the code of an error."""
    _fit_series(kind, outcome).inc(fits)


def scrape() -> bytes:
    folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
    if folder is None:
        return generate_latest(REGISTRY)
    for file in Path(folder).glob("gauge_livesum_*.db"):
        if not psutil.pid_exists(int(file.stem.rpartition("_")[2])):
            file.unlink(missing_ok=True)  # a dead worker has no work in flight
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)


# An endpoint that runs one fit leaves its kind and outcome in the scope, under this key.
FIT = "fit"
Fit: TypeAlias = tuple[str, str]


class Entry(TypedDict):
    request_id: str
    method: str
    route: str
    status: int
    code: str | None
    milliseconds: float


class AccessLog:
    """Logs and counts the requests of one turn of the event loop together, in the next turn.

    So no client waits for that, and the requests share their writes to the log and the metrics.
    """

    def __init__(self, logs_requests: bool) -> None:
        self._logs_requests = logs_requests
        self._entries: list[Entry] = []
        self._fits: list[Fit] = []

    def record(self, entry: Entry, fit: Fit | None) -> None:
        if not self._entries:
            asyncio.get_running_loop().call_soon(self._flush)
        self._entries.append(entry)
        if fit is not None:
            self._fits.append(fit)

    def _flush(self) -> None:
        entries, fits, self._entries, self._fits = self._entries, self._fits, [], []
        seconds: dict[tuple[str, int], list[float]] = collections.defaultdict(list)
        for entry in entries:
            seconds[entry["route"], entry["status"]].append(entry["milliseconds"] / 1e3)
        for (route, status), each in seconds.items():
            count_requests(route, status, each)
        for (kind, outcome), count in collections.Counter(fits).items():
            count_fits(kind, outcome, count)
        if self._logs_requests:
            write_lines("info", "request", entries)
