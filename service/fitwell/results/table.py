"""Responses as flat tables: for summaries, data frames, and answers in CSV or Arrow."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fitwell.results.fits import Results

Columns: TypeAlias = dict[str, Any]
"""Each is a list, or an array in which NaN or a mask stands for a missing value."""

_NO_INTERVAL: dict[str, Any] = {"lower": None, "upper": None}
_MEASURES = ("n", "mse", "r2", "chi2", "aicc", "tau", "mu", "peak_to_valley")
_OWN_COLUMNS = frozenset({"id", *_MEASURES, "warnings", "error", "detail"})
_SUFFIXES = "", "_std_error", "_lower", "_upper"


class Estimate(NamedTuple):
    name: str
    estimate: float | None
    std_error: float | None = None
    lower: float | None = None
    upper: float | None = None
    p_value: float | None = None


def table_of(response: dict[str, Any]) -> Columns:
    """A row for each estimate of a fit, step of a sweep, series, rival, point or reading."""
    if "series" in response:
        series = response["series"]
        is_lazy = isinstance(series, Results)
        return _series_table(series if is_lazy else [{"id": s["id"], "fit": s} for s in series])
    if "kind" in response or "parameters" in response:
        return _columns(estimate._asdict() for estimate in estimates(response))
    if "steps" in response:
        return _columns(map(_scalars, response["steps"]))
    if "predictions" in response:
        return {n: response[n] for n in ("predictions", "lower", "upper") if n in response}
    results = response["results"]
    if isinstance(results, Results) or (results and results[0].keys() & {"fit", "error"}):
        return _columns(map(_rival_row, results)) if "best" in response else _series_table(results)
    return _columns(map(_scalars, results))


def as_lists(columns: Columns) -> Columns:
    """With None for a missing value."""
    return {name: _as_list(column) for name, column in columns.items()}


def estimates(fit: dict[str, Any]) -> list[Estimate]:
    """The weights, parameters or dimensions of a fit, and then what is derived from them.

    It takes a `Fits.summary` of many series too, and then gives a column for each number.
    """
    if "weights" in fit:
        return list(_weights(fit))
    if "parameters" not in fit:
        return list(_dimensions(fit))
    errors, intervals = fit["std_errors"], fit["confidence_intervals"]
    return [
        Estimate(name, value, errors[name], intervals[name]["lower"], intervals[name]["upper"])
        for name, value in fit["parameters"].items()
    ] + derived(fit)


def derived(fit: dict[str, Any]) -> list[Estimate]:
    return [
        Estimate(name, one["value"], one["std_error"], one["lower"], one["upper"])
        for name, one in fit.get("derived", {}).items()
    ]


def _weights(fit: dict[str, Any]) -> Iterator[Estimate]:
    names = list(fit["terms"])
    if fit.get("model", {}).get("centered") or np.any(fit["intercept"]):
        if "intercept" in names:
            names[names.index("intercept")] = _unused("intercept", "_term", names, ("",))
        interval = fit.get("intercept_confidence_interval", _NO_INTERVAL)
        error, p_value = fit.get("intercept_std_error"), fit.get("intercept_p_value")
        yield Estimate(
            "intercept", fit["intercept"], error, interval["lower"], interval["upper"], p_value
        )
    for name, weight, error, interval, p_value in zip(
        names,
        fit["weights"],
        fit.get("std_errors", repeat(None)),
        fit.get("confidence_intervals", repeat(_NO_INTERVAL)),
        fit.get("p_values", repeat(None)),
        strict=False,
    ):
        yield Estimate(name, weight, error, interval["lower"], interval["upper"], p_value)


def _dimensions(fit: dict[str, Any]) -> Iterator[Estimate]:
    """A shape's `std_errors` name what it estimates."""
    for name, error in fit["std_errors"].items():
        if hasattr(fit[name], "__len__"):
            parts = ("major", "minor") if name == "semi_axes" else "xyz"
            for part, value, own in zip(parts, fit[name], error, strict=False):
                yield Estimate(f"{name}_{part}", value, own)
        else:
            yield Estimate(name, fit[name], error)


def label_of(spec: dict[str, Any]) -> str:
    """A short name for one of several rival specs."""
    terms = " + ".join(spec.get("terms") or ()) or f"degree {spec.get('degree', 1)}"
    return str(spec.get("preset") or spec.get("formula") or f"{spec['kind']}, {terms}")


def _rival_row(rival: dict[str, Any]) -> dict[str, Any]:
    fit = rival.get("fit", {})
    row = {"model": label_of(rival["spec"])} | _scalars(rival)
    row |= {name: fit[name] for name in _MEASURES if name in fit} | (rival.get("f_test") or {})
    if "error" in rival:
        row |= {"error": rival["error"]["code"], "detail": rival["error"]["detail"]}
    return row


def _series_table(results: Sequence[dict[str, Any]]) -> Columns:
    """The columns of a chunk's fits are copied whole. A server's fits come one by one."""
    ids: list[Any]
    blocks: list[tuple[Any, dict[str, Any]]]
    if isinstance(results, Results):
        chunks = sorted(results.chunks, key=lambda chunk: chunk[0][0])
        ids, blocks = list(results.ids), [(at, fits.summary(None)) for at, fits in chunks]
        warnings = {at[row]: own for at, fits in chunks for row, own in fits.warnings.items()}
        errors = {at: (error.code, error.detail) for at, error in results.errors.items()}
    else:
        ids = [one["id"] for one in results]
        blocks = [(at, one["fit"]) for at, one in enumerate(results) if "fit" in one]
        warnings = {at: fit.get("warnings", []) for at, fit in blocks}
        failed = ((at, one["error"]) for at, one in enumerate(results) if "error" in one)
        errors = {at: (error["code"], error["detail"]) for at, error in failed}

    table = {"id": ids, **_numbers(blocks, len(ids), list(errors))}
    texts = {
        "warnings": {
            at: " ".join(warning["code"] for warning in own)
            for at, own in warnings.items()
            if own and at not in errors
        },
        "error": {at: code for at, (code, _) in errors.items()},
        "detail": {at: detail for at, (_, detail) in errors.items()},
    }
    return table | {name: _sparse(cells, len(ids)) for name, cells in texts.items() if cells}


def _numbers(blocks: list[tuple[Any, dict[str, Any]]], count: int, failed: list[int]) -> Columns:
    """The estimates and measures of fits, each of which is at one position or at many."""
    by_estimate: dict[str, dict[str, Any]] = {}
    measures: Columns = {}

    def store(columns: Columns, name: str, positions: Any, values: Any) -> None:
        if name not in columns:
            columns[name] = np.full(count, np.nan)
        columns[name][positions] = values

    for positions, fit in blocks:
        kept = 4 if "confidence_intervals" in fit else 2 if "std_errors" in fit else 1
        seen: set[str] = set()
        for name, *numbers in estimates(fit):
            seen.add(name := _unused(name, "_derived", seen, ("",)))
            for suffix, values in zip(_SUFFIXES[:kept], numbers, strict=False):
                store(by_estimate.setdefault(name, {}), suffix, positions, values)
        for name in _MEASURES:
            if name in fit:
                store(measures, name, positions, fit[name])

    table: Columns = {}
    taken = set(_OWN_COLUMNS)
    for name, columns in by_estimate.items():
        name = _unused(name, "_estimate", taken, columns)
        taken.update(name + suffix for suffix in columns)
        table |= {name + suffix: column for suffix, column in columns.items()}
    table |= measures
    for column in table.values():
        column[failed] = np.nan
    if "n" in table:
        table["n"] = np.ma.array(np.nan_to_num(table["n"]).astype(int), mask=np.isnan(table["n"]))
    return table


def _unused(name: str, mark: str, taken: Container[str], suffixes: Iterable[str]) -> str:
    """A user's name, marked until it hides no other, with any of these suffixes."""
    while any(name + suffix in taken for suffix in suffixes):
        name += mark
    return name


def _sparse(cells: Mapping[int, str], count: int) -> list[str | None]:
    return list(map(cells.get, range(count)))


def _as_list(column: Any) -> Any:
    if not isinstance(column, np.ndarray):
        return column
    is_whole = column.dtype.kind != "f" or np.isfinite(column).all()
    return (column if is_whole else np.ma.masked_invalid(column)).tolist()


def _scalars(members: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in members.items()
        if value is None or isinstance(value, str | int | float)
    }


def _columns(rows: Iterable[dict[str, Any]]) -> Columns:
    """Any column that a row has, with None where another lacks it or a number is not finite."""
    listed = list(rows)
    names = dict.fromkeys(name for row in listed for name in row)
    return {name: [_or_none(row.get(name)) for row in listed] for name in names}


def _or_none(value: Any) -> Any:
    if isinstance(value, float):
        return float(value) if abs(value) < float("inf") else None
    return value
