"""The one way that fits are run: plan, fit chunks of series, and keep the columns.

Only this module cuts series into chunks, shares them among threads and keeps one series' error
from the others. A single fit is a chunk of one.
"""

import threading
from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from time import perf_counter
from typing import Any

import numpy as np

from fitwell.arrays import Array
from fitwell.data import Chunk, Data, Rows, Source, require_rows
from fitwell.errors import FitwellError, TooLarge
from fitwell.inference.predict import predict
from fitwell.limits import DEFAULT_LIMITS, Limits
from fitwell.models.kind import WORKING_VECTORS, Footprint
from fitwell.operations.kinds import KINDS
from fitwell.operations.models import load_model
from fitwell.operations.tables import has_table, of_table, points_of
from fitwell.results.fits import Fits, Results
from fitwell.runtime.budget import checkpoint, reserve
from fitwell.runtime.threads import parallel_map, thread_count
from fitwell.specs.base import own_spec
from fitwell.specs.common import Spec

# A chunk should take about this long: far more than its Python, and little beside a deadline.
_CHUNK_SECONDS = 0.02
# A chunk has at most this many times the rows of the last, which may have been unusually easy.
_GROWTH = 8.0
# Near the end, threads share what is left evenly, in chunks down to this share of the usual size.
_LAST_SHARE = 0.1

_BY_ROW = {"residuals", "leverage", "studentized_residuals", "cooks_distance"}


def fit(request: Any, limits: Limits = DEFAULT_LIMITS) -> Fits:
    """The one fit of a `Kind.request`, whose rows are arrays or a table."""
    if not has_table(request):
        return _fit_one(request, limits, request.to_data())
    work = partial(_fit_one, request, limits)
    fits, report = of_table(request.data, request, [request], limits, work)
    fits.extras[0].update(report)
    return fits


def fit_data(spec: Spec, data: Data, limits: Limits = DEFAULT_LIMITS) -> Any:
    """The response of one fit in memory."""
    return _fit_one(spec, limits, data).document(0)


def _fit_one(spec: Spec, limits: Limits, data: Data) -> Fits:
    require_rows(data)
    admit(spec, data, limits)
    fits = fit_chunk(spec, Chunk.of(data), limits)
    if fits.errors:
        raise fits.errors[0]
    return fits


def fit_rows(spec: Spec, rows: Rows, limits: Limits = DEFAULT_LIMITS) -> Any:
    """The same for rows anywhere, whose memory the caller has reserved."""
    require_rows(rows)
    return fit_chunk(spec, Chunk.of(rows), limits).document(0)


def fit_chunk(spec: Spec, chunk: Chunk, limits: Limits) -> Fits:
    if chunk.options:
        spec = own_spec(spec, chunk.options)
    at = check(spec, chunk, limits)
    fits = KINDS[spec.kind].plan(spec, chunk.rows, limits).fit(chunk)
    complete(fits, chunk, at, limits)
    return fits


def fit_batch(spec: Spec, sources: Sequence[Source], limits: Limits, results: Results) -> int:
    """Add each series' fit or error to `results`. A fault that no series escapes is raised.

    Returns about how many numbers those fits have.
    """
    if not (count := sum(len(source.sizes) for source in sources)):
        return 0
    # A short request may ask for a long answer, through a shared `x` or `predict_at`.
    numbers = _admit_largest(spec, sources, limits) * count
    limits.require("max_response_numbers", numbers, "numbers to return", "/series")
    reserve(8 * numbers)
    fit_sources(spec, sources, limits, results)
    return numbers


def fit_sources(spec: Spec, sources: Sequence[Source], limits: Limits, results: Results) -> None:
    """Each thread takes chunks in turn, sized by the time that its last one took.

    So quick series go thousands at a time, and slow ones finish one by one.
    """
    queue = _Queue(sources)

    def fit_span(source: Source, start: int, stop: int) -> None:
        checkpoint()
        try:
            require_rows(chunk := source.cut(start, stop))
            results.add(source.positions[start:stop], fit_chunk(spec, chunk, limits))
            return
        except FitwellError as error:
            if stop - start == 1:
                results.errors[source.positions.item(start)] = error.with_traceback(None)
                return
        fit_span(source, start, middle := (start + stop) // 2)
        fit_span(source, middle, stop)

    def work(_: int) -> None:
        rows = 1.0
        try:
            while span := queue.take(rows):
                source, start, stop = span
                began = perf_counter()
                fit_span(source, start, stop)
                growth = _CHUNK_SECONDS / max(perf_counter() - began, _CHUNK_SECONDS / _GROWTH)
                rows = growth * source.sizes[start:stop].sum()
        finally:
            queue.close()  # so that an interruption of one thread stops them all

    parallel_map(work, range(thread_count()))


class _Queue:
    """The series that no thread has taken yet."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._waiting = [(one, one.sizes.cumsum()) for one in reversed(sources) if len(one.sizes)]
        self._rows_left = sum(int(ends[-1]) for _, ends in self._waiting)
        self._start, self._lock = 0, threading.Lock()

    def take(self, rows: float) -> tuple[Source, int, int] | None:
        """The next series of one source: about so many rows of them, but at least one series."""
        with self._lock:
            if not self._waiting:
                return None
            (source, ends), start = self._waiting[-1], self._start
            rows = min(rows, max(self._rows_left / (2 * thread_count()), _LAST_SHARE * rows))
            done = ends[start] - source.sizes[start]
            self._start = stop = max(int(ends.searchsorted(done + int(rows), "right")), start + 1)
            self._rows_left -= ends[stop - 1] - done
            if stop == len(ends):
                self._waiting.pop()
                self._start = 0
            return source, start, stop

    def close(self) -> None:
        with self._lock:
            self._waiting.clear()


def admit(spec: Spec, data: Data, limits: Limits) -> Footprint:
    """Reserve what a fit of rows in memory needs."""
    terms, size, numbers = KINDS[spec.kind].footprint(spec, data, limits)
    points = len(at) if (at := spec.__dict__.get("predict_at")) is not None else 0
    reserve(size + 8 * points * WORKING_VECTORS, (data.n + points + terms) * terms)
    return Footprint(terms, size, numbers + points)


def _admit_largest(spec: Spec, sources: Sequence[Source], limits: Limits) -> int:
    """Admit a batch as its most demanding series. Returns the numbers in that one's response.

    A term may name a level that some series lack, so a spec is refused only if it suits none.
    """
    admitted, refusals = [], {}
    for source in sources:
        for index in np.argsort(-source.sizes, kind="stable").tolist():
            checkpoint()
            try:
                require_rows(data := source.cut(index, index + 1).rows)
            except FitwellError:  # which is that series' own, and is met again
                continue
            if (columns := (data.feature_names, *data.levels.values())) in refusals:
                continue
            try:
                KINDS[spec.kind].plan(spec, data, limits)
                if not isinstance(data, Data):  # a data set's rows, which take no memory
                    return 0
                admitted.append((KINDS[spec.kind].footprint(spec, data, limits), data))
                break
            except TooLarge:
                raise
            except FitwellError as error:
                refusals[columns] = error.with_traceback(None)
    if admitted:
        _, largest = max(admitted, key=lambda pair: pair[0].working_bytes)
        return admit(spec, largest, limits).result_numbers
    for refusal in refusals.values():
        raise refusal
    return 0


def check(spec: Spec, chunk: Chunk, limits: Limits) -> Array | None:
    """Refuse before the work what `complete` could not add. Returns the points of `predict_at`."""
    if "residuals" in spec.include:
        limits.require("max_response_numbers", chunk.rows.n, "residuals to return", "/include")
    at = spec.__dict__.get("predict_at")
    return None if at is None else points_of(at, chunk.rows, "predict_at", limits)


def complete(fits: Fits, chunk: Chunk, at: Array | None, limits: Limits) -> None:
    """Add what no kind needs to know of: values at other points, and the rows of weight 0."""
    if at is not None:
        for series in fits.fitted():
            checkpoint()
            try:
                model = load_model(fits.document(series)["model"], limits)
                prediction = predict(model, at, limits=limits, field="predict_at")
            except FitwellError as error:
                fits.fail(series, error)
                continue
            fits.extras[series]["predictions"] = prediction["predictions"]
            if prediction["warnings"]:
                fits.warnings[series] += prediction["warnings"]
    if fits.extras:
        if chunk.rows.n_sent > chunk.rows.n:
            for series in fits.extras.keys() - fits.errors.keys():
                _count_in_sent_rows(fits, series, chunk.series(series), limits)
        if fits.count > 1:
            members = (member for extras in fits.extras.values() for member in extras.values())
            reserve(sum(member.nbytes for member in members if isinstance(member, np.ndarray)))


@np.errstate(all="ignore")
def _count_in_sent_rows(fits: Fits, series: int, kept: Rows, limits: Limits) -> None:
    """Solvers never see rows of weight 0, but the user counts them, and they have residuals."""
    if (count := kept.n_sent) == kept.n:
        return
    extras = fits.extras[series]
    if len(extras.get("outliers", ())):
        outliers: Any = kept.take(np.asarray(extras["outliers"], np.int64)).origins
        extras["outliers"] = outliers.tolist()
    for member in _BY_ROW & extras.keys():
        if len(extras[member]) < count:
            values = np.full(count, np.nan)
            if member == "residuals" and isinstance(kept, Data) and kept.sent is not None:
                model = load_model(fits.document(series)["model"], limits)
                values = kept.sent.y - model.curve.values(kept.sent.x)
            values[kept.reduce(attrgetter("origins"), np.append)] = extras[member]
            extras[member] = values
