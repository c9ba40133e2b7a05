"""A fit as a Plotly figure: the data, the curve and its band above, and the residuals below."""

from html import escape
from itertools import cycle
from typing import Any, TypeAlias

import numpy as np
import plotly.graph_objects as go
from plotly.colors import qualitative
from plotly.subplots import make_subplots

from fitwell.arrays import Array
from fitwell.data import Data, sample
from fitwell.library.routes import Call, find_route
from fitwell.limits import read_limits
from fitwell.operations.batch import read_series
from fitwell.operations.models import load_model
from fitwell.operations.tables import with_data
from fitwell.results.fits import Fits
from fitwell.specs.base import validate
from fitwell.specs.common import DEFAULT_LEVEL

_MOST_POINTS = 20_000
_MOST_SERIES = 30
_CURVE_POINTS = 400
# Positive x that crowd into the lowest twentieth of their range are doses, or the like.
_CROWDED = 0.05
_DIMENSIONS = ("center", "point", "radius", "semi_axes", "angle", "normal", "direction")
_TURN = np.linspace(0, 2 * np.pi, 181)[:, None]

Fit: TypeAlias = dict[str, Any]
"""The response of a fit."""


def plot(fit: Fit, call: Call) -> Any:
    figure = make_subplots(2, 1, shared_xaxes=True, row_heights=[0.75, 0.25], vertical_spacing=0.04)
    figure.update_layout(template="simple_white")
    series = _data_of(call)
    if "series" in fit:
        fits = [(escape(str(one["id"])), one) for one in fit["series"]]
    else:
        fits, series = [("", fit)], [series[call.series or 0]]
    if "model" not in fits[0][1]:
        return _plot_shape(fit, series[0], call)
    for (name, one), data, colour in zip(fits[:_MOST_SERIES], series, cycle(qualitative.D3)):
        _add_curve(figure, one, data, name, colour, call.request.get("level", DEFAULT_LEVEL))
    y = fit.get("columns", {}).get("y")
    figure.update_yaxes(title=escape(y) if isinstance(y, str) else "y", row=1)
    return figure.update_yaxes(title="residual", zeroline=True, row=2)


def _data_of(call: Call) -> list[Any]:
    """The rows of each series of a request, read again as its route read them."""
    route, members, limits = call.route, call.request, read_limits()
    if route == "fit/dataset":
        raise ValueError("A data set is too large to plot. Predict at a sample of it instead.")
    if route == "fit/file":
        route = f"fit/{members['spec']['kind']}"
        members = members["spec"] | {"data": members["file"]}
    request = validate(find_route(route)[0], members)
    if "spec" in members:
        series = read_series(request, limits)
        chunks = dict(series.each())
        return [getattr(chunks.get(at), "rows", None) for at in range(len(series.ids))]
    specs = [request]
    if not route.startswith("fit/"):
        specs = request.fit_specs() if route == "compare" else [request.fit_spec()]
    return [with_data(request, specs, limits, lambda data: {"rows": data})["rows"]]


def _add_curve(figure: Any, fit: Fit, data: Data, name: str, colour: str, level: float) -> None:
    """Against its one feature. With several, or a category, against the fitted values."""
    model = load_model(fit["model"], read_limits())
    shown = sample(data, _MOST_POINTS)
    fitted, style = model.curve.values(shown.x), {"legendgroup": name, "showlegend": False}
    if len(model.feature_names) > 1 or model.levels:
        x, title = fitted, "fitted"
        grid = curve = np.array([fitted.min(), fitted.max()])
    else:
        x, title = shown.x[:, 0], model.feature_names[0]
        grid = np.linspace(x.min(), x.max(), _CURVE_POINTS)
        if x.min() >= 0 and 0 < np.median(np.unique(x)) < _CROWDED * x.max():
            grid = np.geomspace(least := x[x > 0].min() / (10 if x.min() == 0 else 1), x.max(), 400)
            x = np.maximum(x, least)  # a dose of 0 is drawn a decade below the next
            figure.update_xaxes(type="log")
        curve = model.curve.values(grid[:, None])
        errors = model.std_errors(grid[:, None]) if model.has_intervals else None
        if model.dates:
            x, grid = _as_dates(x), _as_dates(grid)
        if errors is not None:
            reach = model.critical_value(level) * errors
            band = {"fill": "toself", "fillcolor": colour, "opacity": 0.2, "mode": "none"}
            around = np.r_[grid, grid[::-1]], np.r_[curve + reach, (curve - reach)[::-1]]
            figure.add_scatter(x=around[0], y=around[1], name=f"{level:.0%} band", **band, **style)
    marks = {"mode": "markers", "marker": _marker(fit, shown, colour)}
    bars = {"array": shown.weights**-0.5} if shown.weighted_by == "sigma" else None  # type: ignore[operator]
    legend = style | {"showlegend": bool(name)}
    figure.add_scatter(x=x, y=shown.y, error_y=bars, name=name or "data", **marks, **legend)
    figure.add_scatter(x=grid, y=curve, mode="lines", line_color=colour, name="fit", **style)
    figure.add_scatter(x=x, y=shown.y - fitted, name="residual", row=2, col=1, **marks, **style)
    figure.update_xaxes(title=escape(title), row=2)


def _plot_shape(fit: Fit, data: Data, call: Call) -> Any:
    shown, residuals = sample(data, _MOST_POINTS), _distances(fit, call)
    solid, colour = shown.x.shape[1] == 3, qualitative.D3[0]
    panels = [[{"type": "scene" if solid else "xy"}], [{}]]
    figure = make_subplots(2, 1, specs=panels, row_heights=[0.75, 0.25], vertical_spacing=0.08)
    trace, marker = go.Scatter3d if solid else go.Scatter, _marker(fit, shown, colour)
    for points, mode in ((shown.x, "markers"), (_outline(fit, shown.x), "lines")):
        at = dict(zip("xyz", points.T, strict=False))
        name = "data" if mode == "markers" else "fit"
        drawn = trace(**at, mode=mode, name=name, marker=marker | {"size": 3 if solid else 6})
        figure.add_trace(drawn.update(line_color=qualitative.D3[1]), row=1, col=1)
    rows = _rows(shown)
    figure.add_scatter(
        x=rows, y=residuals[rows], mode="markers", marker=marker, name="residual", row=2, col=1
    )
    figure.update_scenes(aspectmode="data").update_yaxes(scaleanchor="x", row=1)
    figure.update_xaxes(title="point", row=2).update_yaxes(title="distance", zeroline=True, row=2)
    return figure.update_layout(template="simple_white", showlegend=False)


def _distances(fit: Fit, call: Call) -> Array:
    """A shape has no model to give them, so it is fitted again if they were not asked for."""
    if "residuals" in fit:
        return np.asarray(fit["residuals"])
    request, wanted = call.request, {"include": ["residuals"]}
    request = request | ({"spec": request["spec"] | wanted} if "spec" in request else wanted)
    again = call.answer(call.route, request)
    again = again.document(0) if isinstance(again, Fits) else again
    return np.asarray(
        (again if call.series is None else again["results"][call.series]["fit"])["residuals"]
    )


def _rows(shown: Data) -> Any:
    return np.arange(shown.n) if shown.origins is None else shown.origins


def _marker(fit: Fit, shown: Data, colour: str) -> dict[str, Any]:
    """Outliers are crosses."""
    stray = np.isin(_rows(shown), fit.get("outliers", []))
    return {"color": colour, "symbol": np.where(stray, "x", "circle") if stray.any() else "circle"}


def _as_dates(days: Array) -> Any:
    return np.round(days * 86_400e6).astype("datetime64[us]")


def _outline(fit: Fit, points: Array) -> Array:
    """The vertices of lines that show a shape among its points, with a row of NaN after each."""
    gap = np.full((1, points.shape[1]), np.nan)
    return np.concatenate([piece for line in _lines(fit, points) for piece in (line, gap)])


def _lines(fit: Fit, points: Array) -> list[Array]:
    """By what the result holds, so that a new shape of the same parts is drawn too."""
    part = {name: np.asarray(fit[name]) for name in _DIMENSIONS if name in fit}
    if "semi_axes" in part:
        cos, sin = np.cos(part["angle"]), np.sin(part["angle"])
        return [_ring(part["center"], part["semi_axes"][:, None] * [[cos, sin], [-sin, cos]])]
    if "center" in part:
        axes = np.eye(len(part["center"]))
        planes = [_across(part["normal"])] if "normal" in part else [axes[:2], axes[1:], axes[::2]]
        return [
            _ring(part["center"], part["radius"] * plane) for plane in planes if len(plane) == 2
        ]
    if "normal" in part:
        reach = np.linalg.norm(points - part["point"], axis=1).max()
        return [
            _ring(part["point"], share * reach * _across(part["normal"])) for share in (0.5, 1.0)
        ]
    along = (points - part["point"]) @ part["direction"]
    axis = part["point"] + np.linspace(along.min(), along.max(), 5)[:, None] * part["direction"]
    rings = [
        _ring(at, part["radius"] * _across(part["direction"])) for at in axis if "radius" in part
    ]
    return [axis, *rings]


def _ring(center: Array, axes: Array) -> Array:
    ring: Array = center + np.cos(_TURN) * axes[0] + np.sin(_TURN) * axes[1]
    return ring


def _across(direction: Array) -> Array:
    """Two unit vectors at right angles to this one and to each other."""
    return np.linalg.svd(direction[None, :])[2][1:]
