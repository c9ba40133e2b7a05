"""Errors in x: the model whose residual is a row's weighted distance from the curve.

Orthogonal distance regression (Boggs, Byrd and Schnabel, 1987) gives each row a shift of its x as
parameters of its own. They touch no other row, so they are solved for inside the model. With
ρ = σx/σy, and u the shift in units of ρ, a row's squared distance is the least

    (y − f(x + ρu))² + ‖u‖².

With g = ρ∇f there, the distance has the derivatives of f divided by √(1 + ‖g‖²).
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Chunk, Data, Rows
from fitwell.errors import InvalidRequest
from fitwell.formula import Formula
from fitwell.formula.evaluator import registers, run_block
from fitwell.formula.operations import OUTPUTS
from fitwell.numerics.jit import kernel, subroutine
from fitwell.numerics.vectors import EPSILON
from fitwell.optimize.problem import MODEL_SIGNATURE, Model, Problem, model_of
from fitwell.optimize.solution import Solutions
from fitwell.optimize.solve import solve_each
from fitwell.optimize.state import Stop
from fitwell.specs.curves import NonlinearSpec

# A shift is found once the next step is this share of the distance. Most take four steps.
_TOLERANCE, _USUAL_STEPS, _MOST_STEPS = 1e-9, 4, 60

# A step is at most this many Gauss-Newton steps long, and is cut to this share if it fails.
_LONGEST, _CUT = 20.0, 0.3

# A feature's errors matter if, as the residuals show them, they are this share of its variance.
_BLUR = 0.03

# The slopes that are added to the data, in standard deviations of y for each one of the feature.
_TILTS = -6.0, -1.5, -0.5, 0.5, 1.5, 6.0

# Starts are tried on at most this many rows, along at most this many features.
_MOST_ROWS, _MOST_FEATURES = 500, 3

# A minimum is a lower one if its residuals are shorter by this factor.
_DISTINCT = 1.0 - 1e-6


def orthogonal_model(formula: Formula, free: tuple[int, ...]) -> Model:
    tape, features = formula.tape_for(free, by_features=True), len(formula.feature_names)
    cost = _USUAL_STEPS * (formula.cost + 30 * features)
    return model_of(_predict, registers(tape) + 3 * features + 2, cost, tape)


def has_errors_in_x(spec: NonlinearSpec, rows: Rows) -> bool:
    """Whether the fit is an orthogonal one. It refuses what has no meaning in that."""
    known = getattr(rows, "sigma_x", None) is not None
    if not known and spec.sigma_ratio is None:
        return False
    field = "sigma_x" if known else "sigma_ratio"
    if known and spec.sigma_ratio is not None:
        raise InvalidRequest("Give `sigma_x` or `sigma_ratio`, not both.", "/sigma_ratio")
    if known and rows.weighted_by != "sigma":
        raise InvalidRequest(
            "`sigma_x` needs `sigma`, the deviations of `y`. If only σx/σy is known, give that as "
            "`sigma_ratio`.",
            "/sigma_x",
        )
    if not known and rows.weighted_by == "sigma":
        raise InvalidRequest("With `sigma`, give `sigma_x` instead of a ratio.", "/sigma_ratio")
    if spec.weighting is not None or spec.noise != "gaussian":
        other = "weighting" if spec.weighting else "noise"
        raise InvalidRequest(
            f"`{other}` decides the noise of `y` by itself, so it cannot go with `{field}`. "
            "Give `sigma` and `sigma_x` instead.",
            f"/{other}",
        )
    if isinstance(spec.sigma_ratio, list) and len(spec.sigma_ratio) != len(rows.feature_names):
        raise InvalidRequest(
            f"`sigma_ratio` has {len(spec.sigma_ratio)} values but `x` has "
            f"{len(rows.feature_names)} features.",
            "/sigma_ratio",
        )
    return True


def widened(ratio: tuple[float, ...], data: Data) -> Data:
    """The rows as the model reads them: x, ρ and y. ρ is `ratio` unless they have `sigma_x`."""
    features = data.x.shape[1]
    x = np.empty((data.n, 2 * features + 1))
    x[:, :features], x[:, -1] = data.x, data.y
    if data.sigma_x is not None and data.weights is not None:
        x[:, features:-1] = data.sigma_x * np.sqrt(data.weights)[:, None]
    else:
        x[:, features:-1] = ratio
    return replace(data, x=x, feature_names=widened_names(features), sigma_x=None)


@np.errstate(all="ignore")
def better_starts(problem: Problem, chunk: Chunk, solutions: Solutions) -> tuple[Indices, Array]:
    """The series of a `widened` chunk that have a lower minimum, and a start near each.

    Even a line can have several minima, and no descent gets from a rising one through the vertical
    to a falling one. So the data are tilted along the features whose errors matter most, and an
    ordinary fit of the tilted data is tried as a start.
    """
    x, y, weights, edges = chunk.columns()
    features, sizes, first, fits = x.shape[1] // 2, chunk.sizes, edges[:-1], solutions.numbers
    centred = x - (np.add.reduceat(x, first) / sizes[:, None]).repeat(sizes, axis=0)
    squares = np.add.reduceat(centred**2, first)  # the last column is y's
    errors = x[:, features:-1] ** 2 / (weights[:, None] if len(weights) else 1.0)
    blur = np.add.reduceat(errors, first) / squares[:, :features]
    blur = np.nan_to_num(blur * (fits["rss"] / fits["rows"])[:, None], posinf=0.0)
    which = np.flatnonzero(blur.max(axis=1) > _BLUR)
    values, starts = solutions.values[which], np.full(solutions.values[which].shape, np.nan)
    if not len(which):
        return which, starts

    counts = np.minimum(sizes[which], _MOST_ROWS)
    ends, owners = np.r_[0, counts.cumsum()], which.repeat(counts)
    places = np.arange(ends[-1]) - ends[:-1].repeat(counts)
    at = first[owners] + places * sizes[owners] // counts.repeat(counts)
    rows = Data(x[at], y[at], weights[at] if len(weights) else None, None, ())
    exact, least = rows.x.copy(), solve_each(problem, rows, values, ends).numbers["spread"]
    exact[:, features:] = 0.0
    for j in np.argsort(-blur, axis=1).T[:_MOST_FEATURES, owners]:
        ramp = np.nan_to_num(centred[at, j] * np.sqrt(squares[owners, -1] / squares[owners, j]))
        for tilt in _TILTS:
            exact[:, -1] = rows.y + tilt * ramp
            tilted = solve_each(
                problem, replace(rows, x=exact, y=exact[:, -1].copy()), values, ends
            )
            found, reached = solve_each(problem, rows, tilted.values, ends)[:2]
            is_lower = (found["stop"] < Stop.MAX_ITERATIONS) & (found["spread"] < _DISTINCT * least)
            least[is_lower], starts[is_lower] = found["spread"][is_lower], reached[is_lower]
    has_start = ~np.isnan(starts).any(axis=1)
    return which[has_start], starts[has_start]


def widened_names(features: int) -> tuple[str, ...]:
    return ("",) * (2 * features + 1)


class _Descents(NamedTuple):
    """Of each row of a block towards its nearest point. Rows run along the last axis."""

    shift: Array
    """The best u so far."""
    direction: Array
    """The Gauss-Newton step from there."""
    length: Array
    """The multiple of it that is under trial. It is 0 once the descent is over."""
    square: Array
    """The squared distance at `shift`."""


@subroutine(forceinline=True)
def _step(rows: Array, values: Array, slopes: Array, descents: _Descents, i: int) -> None:
    """Judge row i's trial, at which f and ∇f are known, and choose its next.

    The length is a secant step on the direction, as Gauss-Newton alone converges only linearly.
    """
    shift, direction, length, square = descents
    features, y = len(slopes), rows[i, -1]
    misfit = y - values[i]
    reached, steepness, rounding = misfit * misfit, 1.0, abs(y)
    for j in range(features):
        u, g = shift[j, i] + length[i] * direction[j, i], _slope(rows, slopes, i, j)
        reached, misfit, steepness = reached + u * u, misfit + g * u, steepness + g * g
        rounding += abs(slopes[j, i] * rows[i, j]) if g else 0.0
    rounding *= 4.0 * EPSILON
    if not reached <= square[i] + 2.0 * rounding * math.sqrt(min(square[i], reached)):
        length[i] = _CUT * length[i] if length[i] > _TOLERANCE else 0.0
        return
    before = overlap = after = 0.0
    for j in range(features):
        last = direction[j, i]
        shift[j, i] += length[i] * last
        new = direction[j, i] = _slope(rows, slopes, i, j) * (misfit / steepness) - shift[j, i]
        before, overlap, after = before + last * last, overlap + last * new, after + new * new
    square[i] = reached
    if not after > _TOLERANCE**2 * reached + rounding**2:
        length[i] = 0.0
    elif before:
        growth = before / (before - overlap) if overlap < before else 2.0
        length[i] = min(length[i] * growth, _LONGEST)


@subroutine(forceinline=True)
def _slope(rows: Array, slopes: Array, i: int, j: int) -> float:
    """g, where an infinite slope counts as none."""
    g: float = slopes[j, i] * rows[i, len(slopes) + j]
    return g if abs(g) < math.inf else 0.0


@kernel(*MODEL_SIGNATURE, allocates=False)
def _predict(
    tape: Indices, theta: Array, x: Array, start: int, count: int, derivatives: bool, out: Array
) -> bool:
    rows, features = x[start : start + count], x.shape[1] // 2
    size = tape[OUTPUTS] - 1 - features
    work, own = out[: -3 * features - 2], out[-3 * features - 2 :]
    values, slopes = work[0], work[1 + size : 1 + size + features]
    moved = own[:features].reshape(out.shape[1], features)
    descents = _Descents(own[features : 2 * features], own[2 * features : -2], own[-2], own[-1])
    shift, direction, length, square = descents
    for i in range(count):
        length[i], square[i] = 1.0, math.inf
        for j in range(features):
            shift[j, i] = direction[j, i] = 0.0

    for steps_left in range(_MOST_STEPS, -1, -1):
        for j in range(features):
            for i in range(count):
                u = shift[j, i] + (length[i] * direction[j, i] if steps_left else 0.0)
                moved[i, j] = rows[i, j] + rows[i, features + j] * u
        finite = run_block(tape, theta, moved, 0, count, True, work)
        if not finite and steps_left == _MOST_STEPS:
            return False
        pending = False
        for i in range(count if steps_left else 0):
            if length[i]:
                last = square[i]
                _step(rows, values, slopes, descents, i)
                pending |= length[i] > 0.0 or square[i] == last  # it must return to its best
        if not pending:
            break

    for i in range(count):
        misfit, steepness = rows[i, -1] - values[i], 1.0
        for j in range(features):
            g = _slope(rows, slopes, i, j)
            misfit, steepness = misfit + g * shift[j, i], steepness + g * g
        values[i] = rows[i, -1] - math.copysign(math.sqrt(square[i]), misfit)
        share = 1.0 / math.sqrt(steepness)
        for k in range(size):
            work[1 + k, i] *= share
    return True
