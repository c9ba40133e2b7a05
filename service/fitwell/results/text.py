"""A response as a page to read, in a terminal or a notebook."""

import math
import textwrap
from dataclasses import dataclass, field
from html import escape
from typing import Any

from fitwell.results import table as flat

_WIDTH = 100
_MOST_ROWS = 60
_TITLES = {
    "ols": "Ordinary least squares",
    "nonlinear": "Nonlinear least squares",
    "global": "Global fit",
}
_FACTS = {
    "n": "rows",
    "dropped_rows": "rows left out",
    "dof": "degrees of freedom",
    "best_value": "best value",
    "rmse": "RMSE",
    "mse": "MSE",
    "r2": "R²",
    "adjusted_r2": "adjusted R²",
    "f_statistic": "F",
    "f_p_value": "p of F",
    "chi2": "χ²",
    "reduced_chi2": "reduced χ²",
    "chi2_p_value": "p of χ²",
    "deviance": "deviance",
    "aic": "AIC",
    "aicc": "AICc",
    "bic": "BIC",
    "tau": "τ",
    "mu": "μ",
    "validation_mse": "held-out MSE",
    "loss_scale": "loss scale",
    "peak_to_valley": "peak to valley",
    "arc_degrees": "arc, degrees",
    "iterations": "iterations",
}
_TESTS = {"lack_of_fit": "p of lack of fit", "sharing_test": "p of sharing"}


@dataclass
class Summary:
    title: list[str]
    facts: dict[str, str] = field(default_factory=dict)
    tables: list[list[list[str]]] = field(default_factory=list)
    """Each has a header, and names in its first column."""
    notes: list[str] = field(default_factory=list)

    def text(self) -> str:
        facts = [*self.facts.items(), ("", "")]
        half = len(facts) // 2
        pairs = [[*left, *right] for left, right in zip(facts[:half], facts[half:], strict=False)]
        blocks = [self.title, _aligned(pairs, left={0, 2})]
        for table in self.tables:
            header, *rows = _aligned(table, left={0})
            blocks.append([header, "─" * max(map(len, [header, *rows])), *rows])
        blocks += [textwrap.wrap(note, _WIDTH, subsequent_indent="  ") for note in self.notes]
        return "\n\n".join("\n".join(map(_printable, block)) for block in blocks if block)

    def html(self) -> str:
        def row(cells: list[str], tag: str = "td") -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        title, *more = map(escape, self.title)
        facts = " · ".join(f"{escape(name)} <b>{value}</b>" for name, value in self.facts.items())
        parts = [f"<p><b>{title}</b>{''.join(f'<br>{line}' for line in more)}</p><p>{facts}</p>"]
        for header, *rows in self.tables:
            body = "".join(map(row, rows))
            parts.append(f"<table><thead>{row(header, 'th')}</thead><tbody>{body}</tbody></table>")
        return (
            "<div>" + "".join(parts + [f"<p>{escape(note)}</p>" for note in self.notes]) + "</div>"
        )


def of(response: dict[str, Any], level: float | None) -> Summary:
    if "kind" in response or "parameters" in response:
        page = _of_fit(response, level)
    elif "steps" in response:
        page = _of_fit(response["best"], level)
        page.title.insert(0, f"The best of {len(response['steps'])} fits, by held-out error")
        page.facts = _facts(response) | page.facts
    else:
        columns = flat.as_lists(flat.table_of(response))
        if "best" in response:
            return _of_rivals(columns)
        brief = {n: v for n, v in columns.items() if not n.endswith(("_lower", "_upper"))}
        count = len(next(iter(columns.values()), ()))
        page = Summary([f"{count:,} result{'s' * (count != 1)}"], _facts(response))
        page.tables += [_table(brief)] if count else []
    page.notes += [f"Warning ({w['code']}): {w['message']}" for w in response.get("warnings", ())]
    return page


def _of_fit(fit: dict[str, Any], level: float | None) -> Summary:
    kind = fit.get("kind", "nonlinear")
    page = Summary([_TITLES.get(kind) or kind.replace("-", " ").capitalize()], _facts(fit))
    used = fit.get("columns") or {}
    y = used.get("y") or "y"
    y = y if isinstance(y, str) else ", ".join(y)
    model: Any = fit.get("model") or next((one["model"] for one in fit.get("series", ())), {})
    if formula := model.get("curve", {}).get("formula"):
        page.title.append(f"{y} = {formula}")
    if used:
        x = _some(used["x"])
        page.title.append(f"{y} against {x}" if model else f"Coordinates: {x}")
    if used.get("ignored"):
        page.notes.append(f"Columns not used: {_some(used['ignored'])}.")
    rows = flat.estimates(fit)
    if "mu" in fit and (zeros := sum(row.estimate == 0 for row in rows)):
        rows = [row for row in rows if row.estimate != 0]
        page.notes.append(f"{zeros} other weight{'s are' if zeros > 1 else ' is'} exactly 0.")
    for one in fit.get("series", ())[:_MOST_ROWS]:
        own = [row for row in flat.estimates(one) if row.name not in fit["parameters"]]
        rows += [row._replace(name=f"{row.name}[{one['id']}]") for row in own]
    page.tables.append(_estimates(rows, level))
    if len(outliers := fit.get("outliers", ())):
        page.notes.append(f"Outliers, counted from 0: {_some(list(map(str, outliers)))}.")
    return page


def _of_rivals(columns: flat.Columns) -> Summary:
    shown = ("model", "delta_aicc", "akaike_weight", "mse", "r2", "f", "p_value", "error")
    gaps = [math.inf if gap is None else gap for gap in columns["delta_aicc"]]
    order = sorted(range(len(gaps)), key=gaps.__getitem__)
    ranked = {name: [columns[name][at] for at in order] for name in shown if name in columns}
    return Summary([f"{len(gaps)} models, the best by AICc first"], tables=[_table(ranked)])


def _facts(members: dict[str, Any]) -> dict[str, str]:
    facts = {label: members.get(name) for name, label in _FACTS.items()}
    facts |= {label: (members.get(name) or {}).get("p_value") for name, label in _TESTS.items()}
    facts |= {
        f"roundness, {k.replace('_', ' ')}": v for k, v in members.get("roundness", {}).items()
    }
    facts["condition number"] = members.get("condition_numbers", {}).get("design")
    return {label: _cell(value) for label, value in facts.items() if _exists(value)}


def _estimates(rows: list[flat.Estimate], level: float | None) -> list[list[str]]:
    share = f"{100 * level:g}% " if level else ""
    columns = {"": [row.name for row in rows]}
    columns["estimate"] = [_rounded(row.estimate, row.std_error) for row in rows]
    if any(_exists(row.std_error) for row in rows):
        columns["std error"] = [_rounded(row.std_error, row.std_error) for row in rows]
    if any(_exists(row.lower) or _exists(row.upper) for row in rows):
        columns[f"{share}lower"] = [_limit(row.lower, row) for row in rows]
        columns[f"{share}upper"] = [_limit(row.upper, row) for row in rows]
    if any(_exists(row.p_value) for row in rows):
        columns["p"] = [f"{row.p_value:.2g}" if _exists(row.p_value) else "" for row in rows]
    return _table(columns)


def _limit(limit: float | None, row: flat.Estimate) -> str:
    """A profile's limit may lie much nearer to 0 than a standard error, and keeps its digits."""
    if not _exists(limit):
        return "none" if _exists(row.std_error) else ""
    assert limit is not None
    return _rounded(limit, min(row.std_error or math.inf, 10 * abs(limit) or math.inf))


def _rounded(value: float | None, error: float | None) -> str:
    """To the third significant digit of its error. Further digits would be noise."""
    if value is None or not _exists(value):
        return ""
    if not value or not error or not _exists(error):
        return f"{value:.7g}"
    last = math.floor(math.log10(error)) - 2
    digits = min(math.floor(math.log10(abs(value))) - last + 1, 15)
    if -9 <= last <= 4 and abs(value) < 1e15:
        return f"{value:.{max(-last, 0)}f}"
    return f"{value:.{max(digits, 1)}g}"


def _table(columns: flat.Columns) -> list[list[str]]:
    count = len(next(iter(columns.values())))
    shown = range(count) if count <= _MOST_ROWS else range(_MOST_ROWS - 10)
    rows = [[_cell(column[at]) for column in columns.values()] for at in shown]
    if len(rows) < count:
        rows.append([f"… {count - len(rows):,} more", *[""] * (len(columns) - 1)])
    return [list(columns), *rows]


def _cell(value: Any) -> str:
    if not _exists(value):
        return ""
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def _exists(value: Any) -> bool:
    return value is not None and (not isinstance(value, float) or math.isfinite(value))


def _some(names: list[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def _aligned(rows: list[list[str]], left: set[int]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "   ".join(
            cell.ljust(width) if at in left else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def _printable(line: str) -> str:
    """A column's name must not be able to steer a terminal."""
    return "".join(letter if letter.isprintable() else "�" for letter in line)
