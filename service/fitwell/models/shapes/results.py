"""What the fit of a shape returns: its dimensions, their errors, and how its points lie."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, NotRequired

import numba
import numpy as np
from numba.types import Tuple, UniTuple

from fitwell.arrays import Array, Indices, or_empty
from fitwell.data import Chunk, Data, Rows
from fitwell.limits import Limits
from fitwell.models.iterative import best_point, trace_steps
from fitwell.models.shapes import geometry
from fitwell.models.shapes.geometry import (
    COMPILED_SHAPE,
    CURVATURE,
    ORIGIN,
    PARAMETERS,
    REGISTERS,
    SCALE,
    SIZE,
    UNUSED,
    CompiledShape,
    Shape,
    Triple,
    U,
    V,
    W,
)
from fitwell.numerics.jit import (
    BOOL,
    CALLBACK,
    FLOAT,
    INT,
    INTS,
    MATRICES_OUT,
    MATRIX,
    MATRIX_OUT,
    REORDER,
    VECTOR,
    VECTOR_OUT,
    Callback,
    kernel,
    subroutine,
)
from fitwell.numerics.matrices import condition, update_qr
from fitwell.numerics.simd import LANES, aligned, lesser, padded, read, where, write
from fitwell.numerics.vectors import matrix, norm, vector
from fitwell.optimize.problem import (
    BLOCK,
    FLAT_PROBLEM,
    Model,
    Problem,
    call_model,
    flattened,
    unflattened,
)
from fitwell.optimize.records import dtype_of
from fitwell.optimize.solution import FLAT_SOLUTIONS, Solution, Solutions, TracePoint, new_solutions
from fitwell.results.fits import Fits, pick
from fitwell.runtime.threads import parallel_map, spans
from fitwell.specs.results import BestPoint, Fit, Maybe, TraceStep
from fitwell.specs.shapes import ShapeSpec

# The turn about a centre is cut into sectors, and only gaps between sectors are seen. With two
# sectors to a point the widest gap is always one of those, and with this many a gap that is missed
# is under 0.06°.
_MOST_SECTORS = 8192

_IMAGINARY_STEP = 1e-30
_ROWS_PER_PIECE = 2**16
_NOTHING, _NO_ROWS = np.empty(0), np.empty(0, np.int64)


class ShapeFit(Fit):
    """What every shape's result has."""

    rss: Maybe
    """The weighted sum of the squared distances."""
    dof: int
    """The residual degrees of freedom."""
    peak_to_valley: float
    """The range of the residuals, without the `outliers`."""
    converged: bool
    iterations: int
    alternatives: NotRequired[list[dict[str, float | list[float]]]]
    """With the warning `not_unique`: the dimensions of other shapes that fit about as well."""
    loss_scale: NotRequired[float]
    """With a robust `loss`: the scale used, given or estimated."""
    outliers: NotRequired[list[int]]
    """With a robust `loss`: the indices of the points beyond 3 robust σ."""
    trace: NotRequired[list[TraceStep]]
    """With `include`: the steps, with parameters named as in `covariance`."""


class Measures:
    """The numbers of a series that are no dimension of its shape, in the units of its points."""

    n: int  # 0 until the series has been described
    rss: float
    dof: int
    mse: float
    rmse: float
    peak_to_valley: float
    arc_degrees: float
    condition: float  # of the Jacobian by the dimensions
    sign: float  # that makes a distance the residual
    doubt: int  # which of the shape's `doubts` applies, from 1; or −1 if J has lost rank


_MEASURES = dtype_of(Measures)
_MOMENTS = UniTuple(FLOAT, 4)
# A `ShapeFits` as kernels take it: what is fitted and how, and then its columns.
_SETTINGS = FLAT_PROBLEM, COMPILED_SHAPE, FLOAT, BOOL
_FITS = Tuple((*_SETTINGS, FLAT_SOLUTIONS, numba.typeof(np.empty(0, _MEASURES)), MATRICES_OUT))


class ShapeFits(Fits):
    """The fits of one shape."""

    def __init__(self, shape: Shape, problem: Problem, spec: ShapeSpec, chunk: Chunk) -> None:
        super().__init__(chunk)
        count, size = self.count, len(problem.free)
        self.shape, self.problem, self.spec = shape, problem, spec
        self.radius: float = spec.__dict__.get("radius") or 0.0
        """The one that is held, or 0."""
        self.solutions = new_solutions(count, size, SIZE, shape.coordinates)
        """In the units of each series' frame."""
        self.traces: dict[int, Sequence[TracePoint]] = {}
        self.measures = np.zeros(count, _MEASURES)
        self.dimensions = np.zeros((count, size + 2, len(shape.names)))
        """For each series: the estimates, their errors, and a factor of their covariance."""
        settings = flattened(problem), (*shape.compiled,), self.radius, self.weighted_by == "sigma"
        self.flat = *settings, (*self.solutions,), self.measures, self.dimensions

    def summary(self, series: int | None) -> dict[str, Any]:
        shape, numbers = self.shape, pick(self.measures, series)
        estimates, errors = pick(self.dimensions[:, :2], series)
        fit = {"kind": shape.name, **shape.by_member(estimates)}
        fit["std_errors"] = shape.by_member(errors)
        if self.radius and series is not None:
            fit["std_errors"]["radius"] = None
        for name in ("n", "rss", "dof", "mse", "rmse", "peak_to_valley"):
            fit[name] = numbers[name]
        if shape.has_arc:
            fit["arc_degrees"] = numbers["arc_degrees"]
        return fit

    def details(self, series: int) -> dict[str, Any]:
        design = self.measures["condition"].item(series)
        fit = {
            "converged": True,
            "iterations": self.solutions.numbers["iterations"].item(series),
            "condition_numbers": {"design": design, "gram": design * design},
            "solver": "levenberg-marquardt",
        }
        if "covariance" in self.spec.include:
            with np.errstate(all="ignore"):
                factor = self.dimensions[series, 2:]
                fit["covariance"] = {"names": self.shape.names, "matrix": factor.T @ factor}
        return fit


def describe(chunk: Chunk, fits: ShapeFits) -> None:
    """Describe each series that `describe_alone` has not, and warn of what is undetermined."""
    rows, shape = chunk.rows, fits.shape
    if isinstance(rows, Data) and not _describe_each(fits.flat, *chunk.columns()):
        return
    singular = (
        f"The points do not determine the {shape.name}: others fit as well. Add points from other "
        "parts of it, or even out their weights."
    )
    doubts = fits.measures["doubt"]
    for series in np.flatnonzero(doubts).tolist():
        message = singular if doubts[series] < 0 else shape.doubts[doubts[series] - 1]
        fits.warnings[series].append({"code": "not_identifiable", "message": message})


def describe_alone(
    rows: Rows, fits: ShapeFits, series: int, limits: Limits, outlying: float = math.inf
) -> None:
    """Describe a series that is large or has members for each row. `outlying` marks outliers."""
    shape, spec, model, extras = fits.shape, fits.spec, fits.problem.model, fits.extras[series]
    values, keep = fits.solutions.values[series], "residuals" in spec.include
    sectors, scale = min(2 * rows.n, _MOST_SECTORS) * shape.has_arc, values.item(SCALE)
    seen = rows.reduce(partial(_survey, model, values, sectors, outlying, keep), _merged)
    _describe(fits.flat, series, moments := (*seen.moments,), seen.extremes)
    if spec.loss != "squared":
        limits.require("max_response_numbers", len(seen.outliers), "outliers to return", "/loss")
        estimated = fits.solutions.numbers["loss_scale"].item(series) / scale
        extras |= {"loss_scale": spec.loss_scale or estimated, "outliers": seen.outliers.tolist()}
    if keep:
        if isinstance(rows, Data) and rows.sent is not None:  # rows of weight 0 have residuals too
            seen = _survey(model, values, 0, math.inf, True, rows.sent)
        extras["residuals"] = fits.measures["sign"].item(series) / scale * seen.distances
    if "trace" in spec.include:
        centroid = np.array(_centroid(values, moments))
        steps = [_in_data_units(shape, *step, centroid) for step in fits.traces[series]]
        extras["trace"] = trace_steps(shape.names, steps)
    if "roundness" in spec.include:
        assert isinstance(rows, Data) and shape.roundness
        inliers = np.delete(rows.x, extras.get("outliers", []), axis=0)
        extras["roundness"] = shape.roundness(inliers, fits.summary(series))


def dimensions_of(shape: Shape, values: Array, centroid: Array) -> Array:
    out = np.empty(len(shape.names), complex)
    shape.dimensions(values.astype(complex), centroid, out)
    return out.real


def best_shape(shape: Shape, solution: Solution) -> BestPoint:
    """What an error says of a fit that was not finished."""
    origin = solution.values[ORIGIN:SCALE]
    mse, values = _in_data_units(shape, solution.mse, solution.values, origin)
    return best_point(shape.names, solution._replace(values=values, rss=mse, weight=1.0))


def _in_data_units(shape: Shape, mse: float, values: Array, centroid: Array) -> TracePoint:
    scale = values.item(SCALE)
    return TracePoint(mse / scale / scale, dimensions_of(shape, values, centroid))


@kernel(VECTOR, _MOMENTS, allocates=False)
def _centroid(values: Array, moments: tuple[float, ...]) -> Triple:
    u, v, w, total = moments
    return geometry.place(values, geometry.axes_of(values), (u / total, v / total, w / total))


@kernel(_FITS, MATRIX, VECTOR, VECTOR, INTS)
def _describe_each(fits: Any, points: Array, _: Array, weights: Array, edges: Indices) -> bool:
    """Returns whether any series has a doubt. One that failed has a solution with no rows."""
    flat, shape, _radius, _is_known, solutions, measures, _dimensions = fits
    model, numbers, values = unflattened(flat).model.address, solutions[0], solutions[1]
    has_arc, has_doubts, unwanted = CompiledShape(*shape).has_arc, False, vector(0)
    for k in range(len(measures)):
        if numbers[k].rows and not measures[k].n:
            own = points[edges[k] : edges[k + 1]], weights[edges[k] : edges[k + 1]]
            extremes = matrix(min(2 * numbers[k].rows, _MOST_SECTORS) * has_arc + 1, 2)
            moments = _scan(model, values[k], *own, math.inf, extremes, unwanted)
            _describe(fits, k, moments, extremes)
        has_doubts |= measures[k].doubt != 0
    return has_doubts


@kernel(_FITS, INT, _MOMENTS, MATRIX)
def _describe(fits: Any, series: int, moments: tuple[float, ...], extremes: Array) -> None:
    """Fill in a series' columns, from its solution and what `_scan` saw of its points."""
    flat, compiled, radius, is_noise_known, columns, measures, dimensions = fits
    problem, shape, solutions = unflattened(flat), CompiledShape(*compiled), Solutions(*columns)
    solution, values = solutions.numbers[series], solutions.values[series]
    out, table, scale = measures[series], dimensions[series], values[SCALE]
    out.n, out.rss = solution.rows, solution.rss / scale / scale
    out.dof = max(solution.rows * problem.model.components - solution.rank, 0)
    out.mse = solution.rss / solution.weight / scale / scale
    out.rmse, out.arc_degrees = math.sqrt(out.mse), _degrees_covered(extremes)
    out.peak_to_valley = (-extremes[-1, 1] - extremes[-1, 0]) / scale

    centroid, directions = np.array(_centroid(values, moments)), solutions.directions[series]
    out.sign, out.condition = _propagate(shape, values, problem.free, directions, centroid, table)
    deviation = math.sqrt(solution.scatter / out.dof) if out.dof else math.nan
    deviation = scale if is_noise_known else deviation
    if solution.nullity:
        deviation = out.condition = math.nan
    for k in range(1, len(table)):
        for j in range(table.shape[1]):
            table[k, j] *= deviation
        if radius:
            table[0, -1], table[k, -1] = radius, math.nan
    out.doubt = (
        -1 if solution.nullity else geometry.call_doubt(shape.doubt, table[0], table[1], out.dof)
    )


@subroutine(allocates=True)
def _propagate(
    shape: CompiledShape,
    values: Array,
    free: Indices,
    directions: Array,
    centroid: Array,
    table: Array,
) -> tuple[float, float]:
    """Fill a table of `ShapeFits.dimensions` at unit noise. Returns the sign and the condition.

    A derivative is the imaginary part after an imaginary step, which is exact to rounding (the
    complex-step method).
    """
    size, count, sign = len(free), table.shape[1], 1.0
    stepped, out = np.empty(len(values), np.complex128), np.empty(count, np.complex128)
    block, triangle = matrix(size, padded(count)), matrix(size, size)
    for j in range(len(values)):
        stepped[j] = values[j]
    for k in range(size):
        length = norm(directions[k]) + 1e-300
        for j in range(size):
            stepped[free[j]] = complex(values[free[j]], _IMAGINARY_STEP * directions[k, j] / length)
        sign = geometry.call_dimensions(shape.dimensions, stepped, centroid, out)
        for i in range(count):
            table[2 + k, i] = block[k, i] = out[i].imag / _IMAGINARY_STEP * length
            table[0, i], table[1, i] = out[i].real, math.hypot(table[1, i], block[k, i])
    update_qr(triangle, block, padded(count))
    return sign, condition(triangle, block, size)


class _Survey(NamedTuple):
    """What one pass sees of how the points lie around a shape."""

    extremes: Array
    """Each row has a least value and a negated greatest, so that two surveys merge by a minimum.
    They are of the inliers' bearings in each sector, and lastly of their distances."""
    moments: Array
    """The weighted sums of the coordinates u, v and w, and the sum of the weights."""
    distances: Array
    """Of each point, if they are wanted."""
    outliers: Indices


def _survey(
    model: Model, values: Array, sectors: int, outlying: float, keep: bool, data: Data
) -> _Survey:
    weights, robust = or_empty(data.weights), outlying < math.inf

    def of_piece(rows: slice) -> _Survey:
        x, own = data.x[rows], weights[rows]
        extremes = np.empty((sectors + 1, 2))
        distances = np.empty(len(x)) if keep or robust else _NOTHING
        moments = _scan(model.address, values, x, own, outlying, extremes, distances)
        outliers = _NO_ROWS
        if robust:
            sizes = abs(distances) * np.sqrt(own) if len(own) else abs(distances)
            outliers = data.start + rows.start + np.flatnonzero(sizes > outlying)
        return _Survey(extremes, np.array(moments), distances if keep else _NOTHING, outliers)

    if data.n <= _ROWS_PER_PIECE:
        return of_piece(slice(0, data.n))
    return _merged(*parallel_map(of_piece, spans(data.n, _ROWS_PER_PIECE)))


def _merged(*parts: _Survey) -> _Survey:
    extremes, moments, distances, outliers = zip(*parts, strict=True)
    return _Survey(
        reduce(np.minimum, extremes),
        np.sum(moments, axis=0),
        np.concatenate(distances),
        np.concatenate(outliers),
    )


@kernel(CALLBACK, VECTOR, MATRIX, VECTOR, FLOAT, MATRIX_OUT, VECTOR_OUT)
def _scan(
    model: Callback,
    values: Array,
    points: Array,
    weights: Array,
    outlying: float,
    extremes: Array,
    distances: Array,
) -> tuple[float, float, float, float]:
    """Fill in the `extremes` of a `_Survey` and any `distances`, and return its `moments`."""
    sectors, out = len(extremes) - 1, aligned(REGISTERS, padded(min(len(points), BLOCK)) | LANES)
    for k in range(sectors):
        extremes[k, 0] = extremes[k, 1] = math.inf
    low = negated_high = math.inf
    moments, no_slopes = (0.0, 0.0, 0.0, 0.0), np.full(2 * PARAMETERS, UNUSED)
    for start in range(0, len(points), BLOCK):
        count, own = min(BLOCK, len(points) - start), weights[start:]
        call_model(model, no_slopes, values, points, start, count, False, out)
        moments = _added_moments(moments, out, own, count)
        _write_bearings(values[CURVATURE], out, count if sectors else 0)
        for i in range(count if len(distances) else 0):
            distances[start + i] = out[0, i]
        for i in range(count):
            distance = out[0, i]
            if (own[i] if len(own) else 1.0) * distance * distance <= outlying * outlying:
                low, negated_high = lesser(low, distance), lesser(negated_high, -distance)
                if sectors:
                    bearing = out[1, i]
                    k = min(int((0.25 * bearing + 0.5) * sectors), sectors - 1)
                    extremes[k, 0] = lesser(extremes[k, 0], bearing)
                    extremes[k, 1] = lesser(extremes[k, 1], -bearing)
    extremes[sectors, 0], extremes[sectors, 1] = low, negated_high
    return moments


@subroutine(fastmath=REORDER)
def _added_moments(
    moments: tuple[float, float, float, float], out: Array, weights: Array, count: int
) -> tuple[float, float, float, float]:
    u, v, w, total = moments
    for i in range(count):
        weight = weights[i] if len(weights) else 1.0
        u, v, w = u + weight * out[U, i], v + weight * out[V, i], w + weight * out[W, i]
        total += weight
    return u, v, w, total


@subroutine()
def _write_bearings(curvature: float, out: Array, count: int) -> None:
    """A bearing grows from −2 to 2 with the angle about the centre, and needs no arctangent."""
    for i in range(0, count, LANES):
        across, along = curvature * read(out, U, i), 1.0 - curvature * read(out, V, i)
        lean = across / (abs(across) + abs(along))
        lean = where(along < 0.0, where(across < 0.0, -2.0, 2.0) - lean, lean)
        write(out, 1, i, where(abs(lean) <= 2.0, lean, 0.0))


@subroutine()
def _angle(bearing: float) -> float:
    size = abs(bearing)
    return math.copysign(math.atan2(min(size, 2.0 - size), 1.0 - size), bearing)


@subroutine()
def _degrees_covered(extremes: Array) -> float:
    """A whole turn less the widest gap between the points."""
    first = last = math.nan
    widest = 0.0
    for k in range(len(extremes) - 1):
        bearing = extremes[k, 0]
        if bearing < math.inf:
            if math.isnan(first):
                first = bearing
            elif 2.0 * (bearing - last) > widest:  # an angle grows at most twice as fast
                widest = max(widest, _angle(bearing) - _angle(last))
            last = -extremes[k, 1]
    return math.degrees(min(_angle(last) - _angle(first), 2.0 * math.pi - widest))
