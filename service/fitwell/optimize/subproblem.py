"""The linear model at the point: which parameters can move, and where it leads them."""

import math

from fitwell.arrays import Array
from fitwell.numerics.jit import subroutine
from fitwell.numerics.matrices import jacobi_svd
from fitwell.numerics.vectors import EPSILON, dot, norm
from fitwell.optimize.large_svd import FEW_COLUMNS, large_svd
from fitwell.optimize.records import Records
from fitwell.optimize.state import LinearModel, Parameter, Progress, Status, Sums

# A direction is undetermined where the columns cancel to this share of their size. Rounding in
# the derivatives and in a long pass reaches some hundred times float64's precision.
RANK_TOLERANCE = 1e-12

# A parameter has faded out of the fit once its column has shrunk by this much, and doubling it
# would change the curve by no more than this share.
FADED = 1e-10

# Residuals that are all shorter than this have squares that vanish.
_LEAST_ROUNDING = 1e-150

# While each column keeps this share outside the span of those before it, no SVD is needed.
_CLEARLY_INDEPENDENT = 1e-5

# A damped step may miss the edge of the trust region by this share, as in Moré (1978).
_EDGE = 0.1


@subroutine()
def linearize(
    run: Progress, parameters: Records[Parameter], sums: Sums, linear: LinearModel
) -> None:
    """Work out all that follows from a new `linear.factor`."""
    size, factor = len(parameters), linear.factor
    magnitude = math.sqrt(sums.fitted_squares)
    unfelt = FADED * magnitude + _LEAST_ROUNDING / FADED
    for j in range(size):
        p = parameters[j]
        p.norm, p.descent = norm(factor[j, : j + 1]), dot(factor[j, : j + 1], factor[size])
        p.scale, p.last_newton = max(p.scale, p.norm), p.newton
        magnitude += p.norm * abs(p.value)
        faded = p.norm < FADED * p.scale and 0.0 < p.norm * abs(p.value) < unfelt
        if p.descent and p.value == (p.upper if p.descent > 0.0 else p.lower):
            p.status = Status.AT_BOUND
        else:
            p.status = Status.UNIDENTIFIABLE if faded or p.norm == 0.0 else Status.FREE
    run.rounding = EPSILON * magnitude + _LEAST_ROUNDING
    run.decomposed, run.last_remaining = False, run.remaining
    run.remaining = gauss_newton_step(run, parameters, linear)


@subroutine()
def decompose(
    run: Progress, parameters: Records[Parameter], linear: LinearModel, final: bool
) -> None:
    """The SVD of the columns that are free to move, each divided by its scale.

    A `final` one has all the digits of small singular values, and never rotates a held column.
    """
    size, factor, left, right = len(parameters), linear.factor, linear.left, linear.right
    for j in range(size):
        p = parameters[j]
        for i in range(size):
            left[j, i] = factor[j, i] / p.scale if p.status == Status.FREE else 0.0
    if final or size <= FEW_COLUMNS:
        jacobi_svd(left, right, size)
    else:
        large_svd(left, right, size)
    for k in range(size):
        uncancelled = 0.0
        for j in range(size):
            p = parameters[j]
            if p.status == Status.FREE:
                uncancelled += abs(right[k, j]) * (p.norm / p.scale)
        singular = norm(left[k, :size])
        linear.singular[k] = (
            singular if singular > run.rank_tolerance * uncancelled + 1e-70 else 0.0
        )
        linear.along[k] = dot(left[k, :size], factor[size])
    run.decomposed = True


@subroutine()
def _combine(
    parameters: Records[Parameter], linear: LinearModel, damping: float, step: Array
) -> None:
    """The step that minimises ‖r − J·step‖² + damping·‖scale·step‖²."""
    size = len(parameters)
    for j in range(size):
        step[j] = 0.0
    for k in range(size):
        if linear.singular[k] > 0.0:
            amount = linear.along[k] / (linear.singular[k] ** 2 + damping)
            for j in range(size):
                step[j] += amount * linear.right[k, j]
    for j in range(size):
        step[j] = step[j] / parameters[j].scale if parameters[j].status == Status.FREE else 0.0


@subroutine()
def gauss_newton_step(run: Progress, parameters: Records[Parameter], linear: LinearModel) -> float:
    """Set `newton`, the shortest such step if there are many. Returns ‖J·newton‖."""
    size, factor, regular = len(parameters), linear.factor, True
    for j in range(size):
        regular &= parameters[j].status == Status.FREE
        regular &= abs(factor[j, j]) > _CLEARLY_INDEPENDENT * parameters[j].norm
    if regular:
        for i in range(size - 1, -1, -1):
            rest = factor[size, i]
            for j in range(i + 1, size):
                rest -= factor[j, i] * parameters[j].newton
            parameters[i].newton = rest / factor[i, i]
        return norm(factor[size, :size])
    decompose(run, parameters, linear, False)
    _combine(parameters, linear, 0.0, parameters["newton"])
    explained = 0.0
    for k in range(size):
        if linear.singular[k] > 0.0:
            explained += (linear.along[k] / linear.singular[k]) ** 2
    return math.sqrt(explained)


@subroutine()
def damped_step(run: Progress, parameters: Records[Parameter], linear: LinearModel) -> None:
    """Set `step` to the best within the trust region.

    The reciprocal of its length is nearly linear in the damping, so Newton's method finds that.
    """
    if not run.decomposed:
        decompose(run, parameters, linear, False)
    singular, along, damping = linear.singular, linear.along, 0.0
    for k in range(len(parameters)):  # no single direction may reach past the edge
        if singular[k] > 0.0:
            damping = max(damping, abs(along[k]) / run.radius - singular[k] ** 2)
    for _ in range(30):
        square = slope = 0.0
        for k in range(len(parameters)):
            if singular[k] > 0.0:
                stiffness = singular[k] ** 2 + damping
                part = (along[k] / run.radius / stiffness) ** 2
                square += part
                slope += part / stiffness
        if not math.sqrt(square) > 1.0 + _EDGE:
            break
        damping += (math.sqrt(square) - 1.0) * square / slope
    _combine(parameters, linear, damping, parameters["step"])


@subroutine()
def curvature(factor: Array, step: Array, other: Array) -> float:
    """(J·step)ᵀ(J·other)."""
    total = 0.0
    for i in range(len(step)):
        first = second = 0.0
        for j in range(i, len(step)):
            first += factor[j, i] * step[j]
            second += factor[j, i] * other[j]
        total += first * second
    return total


@subroutine()
def predicted_gain(parameters: Records[Parameter], factor: Array, step: Array) -> float:
    """The fall in cost that the linear model promises for a step."""
    downhill = 0.0
    for j in range(len(step)):
        downhill += parameters[j].descent * step[j]
    return 2.0 * downhill - curvature(factor, step, step)


@subroutine()
def scaled_length(parameters: Records[Parameter], step: Array) -> float:
    square = 0.0
    for j in range(len(step)):
        square += (parameters[j].scale * step[j]) ** 2
    return math.sqrt(square)
