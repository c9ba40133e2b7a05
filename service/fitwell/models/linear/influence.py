"""What each row does to a least-squares fit: its residual, its leverage and its score.

The scores give standard errors that do not assume equal, independent noise, as statsmodels defines
them. Each is a sandwich (XᵀWX)⁻¹·M·(XᵀWX)⁻¹, whose meat M sums products of the rows' scores: weight
× residual × terms. Along functions that are orthonormal on the data the bread is the identity, so
the meat is the covariance itself. Each takes one more pass over the rows. HC1 and HC3 are those of
MacKinnon and White (1985), and HAC is Newey and West's, with no correction for few rows.
"""

from functools import partial
from operator import add
from typing import NamedTuple, TypeAlias

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Data
from fitwell.errors import DegenerateData, InvalidRequest
from fitwell.models.linear.design import Design
from fitwell.models.linear.design.evaluation import BLOCK, blocks_at, curve_at
from fitwell.models.linear.design.layout import LAYOUT, Layout
from fitwell.models.linear.factor import Factors
from fitwell.models.linear.passes import (
    ARRAYS,
    PIECE_CELLS,
    Arrays,
    Series,
    in_pieces,
    multiply_each,
    pieces_of,
    series_in,
)
from fitwell.models.linear.state import STATES, records_of
from fitwell.models.linear.summaries import grams_of
from fitwell.numerics.jit import (
    INT,
    INTS,
    MATRICES,
    MATRICES_OUT,
    MATRIX,
    MATRIX_OUT,
    VECTOR,
    VECTOR_OUT,
    kernel,
    subroutine,
)
from fitwell.numerics.lapack import PLAIN, TRANSPOSED, dgemm
from fitwell.numerics.matrices import add_gram
from fitwell.numerics.tables import Table
from fitwell.numerics.vectors import matrix, set_multiple, vector
from fitwell.runtime.budget import checkpoint, reserve
from fitwell.specs.linear import OlsSpec

BY_ROW = ("leverage", "studentized_residuals", "cooks_distance")
# Past this leverage a row has a weight to itself, and its residual is only rounding.
_ALONE = 1.0 - 1e-10
# The residual of such a row is under this share of the range of y, plus this share of its size.
_OF_RANGE, _OF_SIZE = 1e-6, 1e-12

Lone: TypeAlias = list[tuple[int, Array]]
"""Rows of leverage 1, whose noise no residual shows: the index of a series, and its weighted
orthonormal functions at such rows."""


class Projection(NamedTuple):
    """The solutions of some series, as projections of y on orthonormal functions."""

    design: Design
    states: Table
    orthonormal: Array
    """The orthonormal functions of each series, as rows of coefficients."""

    def at(self, x: Array, edges: Indices) -> tuple[Array, Array]:
        """The functions at these rows, shaped (functions, rows), and their sum of squares."""
        values, squares = np.zeros((self.orthonormal.shape[1], len(x))), np.zeros(len(x))
        own = self.design.layout.record, self.states, self.orthonormal
        _project_each(x, edges, *own, values.reshape(-1), squares)
        return values, squares

    def leverages(
        self, x: Array, weights: Array, edges: Indices, squares: Array | None = None
    ) -> Array:
        """The diagonal of the hat matrix. `squares` are those of `at`, if they are known."""
        if squares is None:
            squares = np.empty(len(x))
            for span, own in pieces_of(edges, 64 + PIECE_CELLS // (8 * self.orthonormal.shape[1])):
                checkpoint()
                squares[span] = self.at(x[span], own)[1]
        leverages = self.weighed(squares, weights)
        return np.where(leverages < _ALONE, leverages, 1.0)

    def weighed(self, values: Array, weights: Array) -> Array:
        """Each row's value times its weight. The weights are empty if there are none."""
        unit = records_of(self.design, self.states)["root_unit"].item(0)
        return values * (weights * unit * unit) if len(weights) else values


def residuals_of(layout: Layout, states: Table, rows: Arrays) -> Array:
    """The residual of each row, in the units of the basis."""
    _residuals_each(rows, layout.record, states, residuals := np.empty(len(rows[1])))
    return residuals


def diagnostics(series: Series, fit: Projection, parameters: int) -> dict[str, Array]:
    """The members named in `BY_ROW`, as statsmodels' `OLSInfluence` defines them."""
    leverage, residuals = np.hstack(series.gather(partial(_leverages_and_residuals, fit)))
    sizes, rss = np.diff(series.edges), records_of(fit.design, fit.states)["solution_rss"]
    rss = rss.repeat(sizes)
    dof = np.where(sizes > parameters, sizes - parameters, np.nan).repeat(sizes)
    slack = np.where(leverage < 1.0, 1.0 - leverage, np.nan)
    standardized = residuals / np.sqrt(slack)
    # The variance of the noise, as the other rows alone estimate it.
    without = np.maximum(rss - standardized**2, 0.0) / np.where(dof > 1.0, dof - 1.0, np.nan)
    cooks = standardized**2 * dof / rss * leverage / slack / parameters
    return dict(zip(BY_ROW, (leverage, standardized / np.sqrt(without), cooks), strict=True))


def _leverages_and_residuals(fit: Projection, rows: Arrays) -> Array:
    (x, _, weights, edges), residuals = rows, residuals_of(fit.design.layout, fit.states, rows)
    roots = np.sqrt(fit.weighed(np.ones(len(x)), weights))
    return np.array([fit.leverages(x, weights, edges), roots * residuals])


class Sandwich(NamedTuple):
    covariance: Array
    """For each series, the covariance of the fit's parts along its orthonormal functions."""
    dof: Array
    """The degrees of freedom of Student's t."""
    lone: Lone


def sandwich(
    spec: OlsSpec, series: Series, fit: Projection, parameters: int, factors: Factors
) -> Sandwich:
    """The spec's robust covariance."""
    kind, design, n = spec.covariance_type, series.design, np.diff(series.edges).astype(np.float64)
    dof, size, lags = n - parameters, design.layout.size, spec.lags or 0
    if kind == "cluster":
        meat, clusters, lone = _clustered(series, fit)
        correction, dof = clusters / (clusters - 1) * (n - 1) / dof, (clusters - 1.0) * (dof > 0)
        return Sandwich(meat * correction[:, None, None], dof, lone)
    if kind == "hac" and lags >= n.min():
        raise InvalidRequest(f"`lags` must be less than the {n.min():,.0f} rows.", "/lags")
    by_qr = factors.alone is not None and factors.alone.route == "qr"  # which must not be squared
    if kind == "hac" or by_qr or (kind == "hc3" and design.layout.dense):
        reserve(80 * lags * size, 0)
        work, cells = partial(_stretch, fit, kind == "hc3", lags), 4 * size * max(size, 4 * lags)
        meat, lone, _, _ = series.reduce(work, partial(_join, lags), 4 * size, cells)
    else:  # it is quicker to sum in the basis, where the zeros of categories cost nothing
        score = partial(_scored_grams, fit, kind == "hc3")
        grams, lone = series.reduce(score, _add, design.cells + 2, size * size)
        meat = multiply_each(multiply_each(fit.orthonormal, _symmetric(grams)), fit.orthonormal.mT)
    return Sandwich(meat * (n / dof)[:, None, None] if kind == "hc1" else meat, dof, lone)


def _scores(
    fit: Projection, hc3: bool, rows: Arrays, squares: Array | None = None
) -> tuple[Array, Lone]:
    """Each row's weight times its residual, and the rows of leverage 1."""
    (x, _, weights, edges), residuals = rows, residuals_of(fit.design.layout, fit.states, rows)
    if hc3:  # which takes the residual that a row would have, were it left out
        slack = 1.0 - fit.leverages(x, weights, edges, squares)
        alone = np.flatnonzero(slack == 0.0)
        residuals /= slack
        residuals[alone] = 0.0
    else:
        states = records_of(fit.design, fit.states)
        low, high = states["ranges"][:, :, -3].T * states["y_unit"]
        rounding = _OF_RANGE * (high - low) + _OF_SIZE * np.maximum(-low, high)
        alone = np.flatnonzero(abs(residuals) <= rounding.repeat(edges[1:] - edges[:-1]))
        if len(alone):
            own = weights[alone] if len(weights) else weights
            alone = alone[fit.leverages(x[alone], own, alone.searchsorted(edges)) == 1.0]
    lone = []
    if len(alone):
        values, squares = fit.at(x[alone], ends := alone.searchsorted(edges))
        values = (values / np.sqrt(squares)).T
        lone = [(s, values[ends[s] : ends[s + 1]]) for s in np.flatnonzero(np.diff(ends)).tolist()]
    return fit.weighed(residuals, weights), lone


def _scored_grams(fit: Projection, hc3: bool, rows: Arrays) -> tuple[Array, Lone]:
    """White's meat in the basis: the Gram matrix of the design, with squared scores as weights."""
    (x, y, _, edges), (scores, lone) = rows, _scores(fit, hc3, rows)
    states = fit.states[0].copy(), fit.states[1]
    records_of(fit.design, states)["root_unit"] = 1.0  # since the scores are in its units already
    grams = grams_of(fit.design.layout, states, False, (x, y, scores * scores, edges))
    return grams.matrix[:, :-1, :-1], lone


def _add(a: tuple[Array, Lone], b: tuple[Array, Lone]) -> tuple[Array, Lone]:
    return a[0] + b[0], a[1] + b[1]


def _symmetric(lower: Array) -> Array:
    return np.where(np.tri(lower.shape[1], dtype=np.bool_), lower, lower.mT)


class _Stretch(NamedTuple):
    """Consecutive rows: their own meat, and their first and last scores, which are within reach
    of their neighbours."""

    meat: Array
    lone: Lone
    head: Array
    tail: Array


def _stretch(fit: Projection, hc3: bool, lags: int, rows: Arrays) -> _Stretch:
    values, squares = fit.at(rows[0], edges := rows[3])
    scores, lone = _scores(fit, hc3, rows, squares)
    values *= scores
    return _Stretch(
        _bartlett(values, lags, edges), lone, values[:, :lags].copy(), _last(values, lags)
    )


@np.errstate(all="ignore")
def _join(lags: int, a: _Stretch, b: _Stretch) -> _Stretch:
    within = _bartlett(a.tail, lags) + _bartlett(b.head, lags)
    meat = a.meat + b.meat + (_bartlett(np.hstack([a.tail, b.head]), lags) - within)
    head = np.hstack([a.head, b.head])[:, :lags].copy()
    return _Stretch(meat, a.lone + b.lone, head, _last(np.hstack([a.tail, b.tail]), lags))


def _last(scores: Array, count: int) -> Array:
    return scores[:, max(scores.shape[1] - count, 0) :].copy()


def _bartlett(scores: Array, lags: int, edges: Indices | None = None) -> Array:
    """For each series, Σ (1 − |i − j|/(lags + 1))·sᵢsⱼᵀ over the pairs of columns within `lags`.

    Two such columns lie together in lags + 1 − |i − j| windows of that length, so this is the
    Gram matrix of the windows' sums, whose cost does not grow with the lags. With no lags, it is
    White's meat.
    """
    edges = np.array([0, scores.shape[1]]) if edges is None else edges
    meat = np.zeros((len(edges) - 1, len(scores), len(scores)))
    _add_windows(scores, edges, lags, meat)
    return _symmetric(meat) / (lags + 1)


class _Clusters(NamedTuple):
    labels: Indices
    """The clusters of each series in turn, in rising order."""
    edges: Indices
    scores: Array
    """For each cluster, the sum of its rows' scores in the basis."""
    lone: Lone


def _clustered(series: Series, fit: Projection) -> tuple[Array, Indices, Lone]:
    """The meat of each series, and its number of clusters."""
    summarize = partial(_sum_by_cluster, fit, series.edges)
    _, edges, scores, lone = series.rows.reduce(summarize, _merge_clusters)
    if np.diff(edges).min() < 2:
        raise DegenerateData("Clustered errors need at least two clusters.", "/cluster")
    count, functions, size = fit.orthonormal.shape

    def meat_of(span: slice) -> Array:
        meat = np.zeros((count, functions, functions))
        own = edges if count > 1 else np.array([span.start, span.stop])
        _add_clusters(scores, own, fit.orthonormal, meat)
        return meat

    step = len(scores) if count > 1 else max(size, PIECE_CELLS // size)
    return _symmetric(in_pieces(len(scores), step, meat_of, add, size * size)), np.diff(edges), lone


@np.errstate(all="ignore")
def _sum_by_cluster(fit: Projection, edges: Indices, data: Data) -> _Clusters:
    if data.clusters is None:
        raise InvalidRequest(
            "Clustered errors need `cluster`, a label for each row, or `columns.cluster`.",
            "/cluster",
        )
    design, (labels, clusters) = fit.design, _numbered(data.clusters)
    series = Series.of(design, data, edges if len(edges) > 2 else None)
    ends = np.array([0, len(labels)])
    if len(edges) > 2:  # the same label in two series is two clusters
        firsts = len(labels) * np.arange(len(edges))
        labels, clusters = _numbered(clusters + firsts[:-1].repeat(np.diff(edges)))
        ends = labels.searchsorted(firsts)
    design.limits.require("max_cells", len(labels) * design.count, "clusters × terms", "/cluster")
    reserve(16 * len(labels) * design.layout.size)
    sums = np.zeros((len(labels), design.layout.size))
    parts = series.gather(partial(_scores, fit, False))
    scores = np.concatenate([scores for scores, _ in parts])
    for span, own in pieces_of(series.edges, 1 + PIECE_CELLS // (design.cells + 1)):
        checkpoint()
        x = design.variables_at(data.x[span])
        _add_scores(x, own, design.layout.record, fit.states, scores[span], clusters[span], sums)
    return _Clusters(labels, ends, sums, [rows for _, lone in parts for rows in lone])


def _numbered(labels: Indices) -> tuple[Indices, Indices]:
    """`np.unique` and its inverse, without the sort where the labels are small whole numbers."""
    if not 0 <= labels.min() <= labels.max() <= 4 * len(labels):
        return np.unique(labels, return_inverse=True)
    present = np.bincount(labels) > 0
    return np.flatnonzero(present), labels if present.all() else (np.cumsum(present) - 1)[labels]


def _merge_clusters(a: _Clusters, b: _Clusters) -> _Clusters:
    labels = np.union1d(a.labels, b.labels)
    scores = np.zeros((len(labels), a.scores.shape[1]))
    for part in (a, b):
        scores[np.searchsorted(labels, part.labels)] += part.scores
    return _Clusters(labels, np.array([0, len(labels)]), scores, a.lone + b.lone)


@kernel(ARRAYS, LAYOUT, STATES, VECTOR_OUT, allocates=False)
def _residuals_each(rows: Arrays, layout: Layout, states: Table, residuals: Array) -> None:
    for s in range(len(states)):
        (x, y, _), out, y_unit = series_in(rows, s), residuals[rows[3][s] :], states[s].y_unit
        curve_at(x, layout, states[s].nodes, states[s].solution[1], out[: len(y)])
        for i in range(len(y)):
            out[i] = y[i] * y_unit - out[i]


@kernel(MATRIX, INTS, LAYOUT, STATES, MATRICES, VECTOR_OUT, VECTOR_OUT)
def _project_each(
    x: Array,
    edges: Indices,
    layout: Layout,
    states: Table,
    functions: Array,
    out: Array,
    squares: Array,
) -> None:
    """The kernel of `Projection.at`. `out` is its matrix of values, flattened."""
    (_, count, size), n = functions.shape, len(x)
    for s in range(len(states)):
        for a in range(edges[s], edges[s + 1], BLOCK):
            b = min(a + BLOCK, edges[s + 1])
            values, places = blocks_at(x[a:b], layout, states[s].nodes)
            if layout.dense:
                dgemm(
                    PLAIN,
                    PLAIN,
                    b - a,
                    count,
                    size,
                    1.0,
                    values,
                    b - a,
                    functions[s],
                    size,
                    0.0,
                    out[a:],
                    n,
                )
            _add_squares(functions[s], values, places, out[a:], n, squares[a:b])


@subroutine()
def _add_squares(
    functions: Array, values: Array, places: Indices, out: Array, stride: int, squares: Array
) -> None:
    """Add up the squares of each function's row of `out`. With categories, first fill it in."""
    for j in range(len(functions)):
        row, function = out[j * stride : j * stride + len(squares)], functions[j]
        for block in range(len(values) if places.shape[1] else 0):
            for i in range(len(row)):
                row[i] += function[np.uint64(places[block, i])] * values[block, i]
        for i in range(len(row)):
            squares[i] += row[i] * row[i]


@kernel(MATRIX, INTS, INT, MATRICES_OUT)
def _add_windows(scores: Array, edges: Indices, lags: int, meat: Array) -> None:
    """Add the Gram matrix of the sums of each lags + 1 neighbouring columns of a series."""
    windows, totals = matrix(len(scores), min(scores.shape[1] + lags, BLOCK)), vector(len(scores))
    for s in range(len(meat)):
        a, b = edges[s], edges[s + 1]
        totals[:] = 0.0
        for start in range(a, b + lags, BLOCK):
            count = min(BLOCK, b + lags - start)
            for j in range(len(scores)):
                _slide(scores[j, a:b], start - a, lags, totals[j:], windows[j, :count])
            add_gram(meat[s], windows, count)


@subroutine()
def _slide(values: Array, start: int, lags: int, total: Array, windows: Array) -> None:
    """Fill in the sums of the windows that end from `start` on. `total[0]` is the one before."""
    if not lags:
        set_multiple(windows, 1.0, values[start:])
        return
    running = total[0]
    for i in range(start, start + len(windows)):
        running += (values[i] if i < len(values) else 0.0) - (
            values[i - lags - 1] if i > lags else 0.0
        )
        windows[i - start] = running
    total[0] = running


@kernel(MATRIX, INTS, LAYOUT, STATES, VECTOR, INTS, MATRIX_OUT)
def _add_scores(
    x: Array,
    edges: Indices,
    layout: Layout,
    states: Table,
    scores: Array,
    clusters: Indices,
    sums: Array,
) -> None:
    """Add each row's score times its basis functions to the sum of its cluster."""
    for s in range(len(states)):
        for start in range(edges[s], edges[s + 1], BLOCK):
            values, places = blocks_at(
                x[start : min(start + BLOCK, edges[s + 1])], layout, states[s].nodes
            )
            for i in range(values.shape[1]):
                cluster, score = np.uint64(clusters[start + i]), scores[start + i]
                for block in range(len(values)):
                    place = np.uint64(block if layout.dense else places[block, i])
                    sums[cluster, place] += score * values[block, i]


@kernel(MATRIX, INTS, MATRICES, MATRICES_OUT)
def _add_clusters(sums: Array, edges: Indices, functions: Array, meat: Array) -> None:
    """Add the Gram matrix of the clusters' sums, taken along the orthonormal functions."""
    _, rank, size = functions.shape
    along = matrix(rank, BLOCK)
    for s in range(len(meat)):
        for start in range(edges[s], edges[s + 1], BLOCK):
            count, own = min(BLOCK, edges[s + 1] - start), functions[s]
            dgemm(
                TRANSPOSED,
                PLAIN,
                count,
                rank,
                size,
                1.0,
                sums[start:],
                size,
                own,
                size,
                0.0,
                along,
                BLOCK,
            )
            add_gram(meat[s], along, count)
