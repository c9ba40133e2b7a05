"""The steps of a trust-region method (Moré, 1978).

`linearize` makes the linear model at the point, and finds which parameters can move. `propose`
chooses a step by the method's rule, within the trust region and the bounds. `judge` accepts or
rejects the trial, and resizes the region.
"""

import math

import numpy as np

from fitwell.arrays import Array
from fitwell.numerics.jit import INT, MATRIX_OUT, kernel, subroutine
from fitwell.numerics.lapack import routine
from fitwell.numerics.matrices import jacobi_svd
from fitwell.numerics.vectors import EPSILON, dot, matrix, norm, set_multiple, vector
from fitwell.optimize.objectives import ENDLESS
from fitwell.optimize.problem import Method, Options
from fitwell.optimize.records import Records
from fitwell.optimize.state import LinearModel, Parameter, Progress, Status, Summary, Sums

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


# Up to this many columns, Jacobi's method is as fast.
FEW_COLUMNS = 32

_ALL = ord("A")

_dgesdd = routine(
    "lapack",
    "dgesdd",
    lambda job, m, n, a, lda, s, u, ldu, vt, ldvt, work, lwork, iwork: [
        *(n * lda, n, m * ldu, n * ldvt),
        *(lwork, 8 * n),
    ],
)


@kernel(MATRIX_OUT, MATRIX_OUT, INT)
def large_svd(left: Array, right: Array, size: int) -> None:
    """As `jacobi_svd`, but singular values within rounding of the largest come out as 0."""
    a, u, transposed = matrix(size, size), matrix(size, size), matrix(size, size)
    singular, work = vector(size), vector(4 * size * size + 80 * size)
    for j in range(size):
        set_multiple(a[j], 1.0, left[j])
    integers = np.empty(8 * size, np.int32)
    if _dgesdd(
        _ALL, size, size, a, size, singular, u, size, transposed, size, work, len(work), integers
    ):
        return jacobi_svd(left, right, size)
    for k in range(size):
        kept = singular[k] > size * EPSILON * singular[0]
        set_multiple(left[k, :size], singular[k] if kept else 0.0, u[k])
        for j in range(size):
            right[k, j] = transposed[j, k]


# Extrapolation pays where steps shrink by less than this, once they explain little of the cost.
_SLOW, _NEAR = 0.02, 0.1

# The furthest that it leaps, in steps. The linear model says little about what lies beyond.
_LONGEST_LEAP = 50.0

# A gradient step of twice the best length gains nothing, and a longer one raises the cost.
_MOST_OVERSHOOT = 1.95


@subroutine()
def propose(
    options: Options, run: Progress, parameters: Records[Parameter], sums: Sums, linear: LinearModel
) -> None:
    """Choose the next trial."""
    bends = options.method == Method.LEVENBERG_MARQUARDT
    run.extrapolated = bends and _extrapolate(run, parameters, sums, linear.factor)
    if options.method == Method.GRADIENT_DESCENT:
        _gradient_step(options, run, parameters, sums, linear.factor)
    elif not run.extrapolated:
        _newton_step(bends, run, parameters, linear)
    _confine(run, parameters, linear.factor)
    run.length = scaled_length(parameters, parameters["step"])
    planned = parameters["newton"] if run.extrapolated else parameters["step"]
    run.predicted = predicted_gain(parameters, linear.factor, planned)


@subroutine()
def _newton_step(
    bends: bool, run: Progress, parameters: Records[Parameter], linear: LinearModel
) -> None:
    """Levenberg-Marquardt bends a step that is too long, and Gauss-Newton shortens it."""
    while True:
        length = scaled_length(parameters, parameters["newton"])
        run.full_step = length <= run.radius
        if bends and not run.full_step:
            damped_step(run, parameters, linear)
        else:
            for p in parameters:
                p.step = min(1.0, run.radius / length) * p.newton
        if not _hold_at_bounds(parameters):
            return
        gauss_newton_step(run, parameters, linear)


@subroutine()
def _hold_at_bounds(parameters: Records[Parameter]) -> bool:
    """Hold the parameters that rest on a bound which the step would cross. True if any do."""
    found = False
    for p in parameters:
        if (p.step < 0.0 and p.value == p.lower) or (p.step > 0.0 and p.value == p.upper):
            p.status, found = Status.AT_BOUND, True
    return found


@subroutine()
def _extrapolate(run: Progress, parameters: Records[Parameter], sums: Sums, factor: Array) -> bool:
    """Take Anderson's secant step from the last two Gauss-Newton steps, if that pays.

    Those converge only linearly under large residuals or changing weights, or not at all.
    """
    slow = run.full_step and run.remaining > _SLOW * run.last_remaining
    near = run.remaining**2 < _NEAR * sums.psi_squares
    if not (slow and near and scaled_length(parameters, parameters["newton"]) <= run.radius):
        return False
    for p in parameters:
        p.shift = p.newton - p.last_newton
    change = parameters["shift"]
    back = curvature(factor, parameters["newton"], change) / curvature(factor, change, change)
    if not -math.inf < back < 1.0:
        return False
    back = max(back, -_LONGEST_LEAP)
    for p in parameters:
        p.step = p.newton - back * (p.step + p.shift) if p.status == Status.FREE else 0.0
    return True


@subroutine()
def gradient_direction(options: Options, p: Parameter, descent: float, weight: float) -> float:
    """Down the gradient: of the MSE if the rate is given, or else in scaled parameters."""
    if p.status != Status.FREE:
        return 0.0
    return 2.0 * descent / weight if options.learning_rate else descent / p.scale / p.scale


@subroutine()
def _gradient_step(
    options: Options, run: Progress, parameters: Records[Parameter], sums: Sums, factor: Array
) -> None:
    """A step down the gradient, cut short of where the cost would rise.

    The automatic length is the one that was best for the last direction (Barzilai and Borwein),
    which breaks the zigzag of steepest descent.
    """
    downhill, step = 0.0, parameters["step"]
    for p in parameters:
        p.step = gradient_direction(options, p, p.descent, sums.weight)
        downhill += p.descent * p.step
    best = downhill / curvature(factor, step, step)
    rate = min(run.rate, _MOST_OVERSHOOT * best)
    if not options.learning_rate:
        reach = run.radius / scaled_length(parameters, step)
        rate, run.rate = min(rate if run.iterations else best, reach), best
    for p in parameters:
        p.step *= rate


@subroutine()
def place_trial(parameters: Records[Parameter]) -> float:
    """Take the step, clipped to the bounds. Returns its share that comes before the first bound."""
    share = 1.0
    for p in parameters:
        p.trial = min(max(p.value + p.step, p.lower), p.upper)
        p.shift = p.trial - p.value
        if p.trial != p.value + p.step:
            share = min(share, p.shift / p.step)
    return share


@subroutine()
def _confine(run: Progress, parameters: Records[Parameter], factor: Array) -> None:
    """Clip the step to the bounds, or end it at the first: whichever promises more."""
    share = place_trial(parameters)
    if share < 1.0:
        run.full_step = False
        for p in parameters:
            p.step *= share * (1.0 + 1e-12)  # to land on the bound itself
        clipped = predicted_gain(parameters, factor, parameters["shift"])
        if predicted_gain(parameters, factor, parameters["step"]) > clipped:
            place_trial(parameters)
        for p in parameters:
            p.step = p.shift


# Shares of the promised fall in cost: to accept a step, to keep the trust region, to widen it.
_ACCEPTABLE, _FAIR, _GOOD = 1e-4, 0.25, 0.75

# The most that a column of the Jacobian may grow in one gradient step.
_STEEPENING = 2.0


@subroutine()
def cost_tolerance(run: Progress, sums: Sums) -> float:
    """The least change in cost that rounding cannot have caused."""
    return 4.0 * run.rounding * math.sqrt(sums.psi_squares) + 16.0 * EPSILON * sums.cost


@subroutine()
def is_finite(parameters: Records[Parameter], summary: Summary) -> bool:
    there = summary.sums[0]
    finite = there.cost + there.rss + there.fitted_squares < math.inf
    for j in range(len(parameters)):
        finite &= norm(summary.factor[j, : j + 1]) + abs(parameters[j].trial) < math.inf
    return finite


@subroutine()
def actual_gain(
    options: Options, parameters: Records[Parameter], here: Sums, summary: Summary
) -> float:
    """The fall in cost. NaN if the step has leapt to a plateau, towards a pole or out of range."""
    there, flat, steep = summary.sums[0], True, False
    for j in range(len(parameters)):
        length = norm(summary.factor[j, : j + 1])
        flat &= length <= FADED * parameters[j].norm
        steep |= length > _STEEPENING * parameters[j].scale > 0.0
    astray = flat and there.cost > FADED * here.cost
    astray |= steep and options.method == Method.GRADIENT_DESCENT
    if astray or not is_finite(parameters, summary):
        return math.nan
    return here.cost - there.comparable_cost


@subroutine()
def judge(options: Options, run: Progress, here: Sums, gain: float) -> bool:
    """Whether to accept a step that lowered the cost by `gain`. It also resizes the trust region.

    Where the cost is too flat to tell, the linear model is trusted, for the last digits.
    """
    tolerance = cost_tolerance(run, here)
    ratio = 1.0 if run.predicted <= tolerance and gain >= -tolerance else gain / run.predicted
    if run.extrapolated:
        return ratio > 0.0
    if ratio > _GOOD:
        run.radius = max(run.radius, (10.0 if abs(ratio - 1.0) < 1e-3 else 2.0) * run.length)
    elif not ratio > _FAIR:
        run.radius = min(run.radius, run.length) * (0.5 if ratio > -1.0 else 0.25)
    if options.learning_rate and not ratio > _ACCEPTABLE:
        run.rate *= 0.5
    return ratio > _ACCEPTABLE


@subroutine()
def open_region(options: Options, run: Progress, parameters: Records[Parameter]) -> None:
    """Trust a step as long as the parameters themselves. Gauss-Newton trusts any."""
    for p in parameters:
        p.scale = p.norm
    reach = max(min(scaled_length(parameters, parameters["value"]), ENDLESS), 0.01 * run.remaining)
    run.radius = math.inf if options.method == Method.GAUSS_NEWTON else reach
    run.decomposed = False
