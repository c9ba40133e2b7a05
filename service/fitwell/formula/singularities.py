"""Rows where a formula is 0/0, 0·∞ or ∞ - ∞, and has a finite limit all the same.

The tape is run again on series in ε, with each feature moved by a multiple of ε. If that leaves
the value undefined, as in (xᵃ - 1)/a at a = 0, the parameters are moved too. The limit must be the
same from every direction in which the formula is defined. The derivatives are limits as well.

The series are truncated, ε is above 0, and its powers may be any real numbers.
A series has a row of coefficients and a row of their powers, in rising order. An unused term has
the power ∞, so 0 has no terms. A coefficient of NaN is of unknown size: it is the O(εᵖ) of a
truncation. A power of -∞ makes the series undefined: it lies outside some function's domain.
"""

import math

import numpy as np
from numpy.polynomial import chebyshev

from fitwell.arrays import Array, Indices
from fitwell.formula import operations as op
from fitwell.formula.dispatch import apply, value_of
from fitwell.formula.overflow import ARITY
from fitwell.numerics.jit import INT, INTS, MATRIX, MATRIX_OUT, VECTOR, kernel, subroutine
from fitwell.numerics.simd import poke

TERMS = 6
# The degree of a function's Taylor polynomial. (sin u - u·cos u)/u³ and its slope need 5.
_DEGREE = 7

# -ln ε grows more slowly than any power, so it is stood for by ε to this power.
_LOGARITHM = -(2.0**-20)
# exp(-1/ε) vanishes faster than any power, so it is stood for by ε to this power.
_STEEP = 2.0**16
# A bound on what vanishes exponentially at a rate that is not known, such as 1 - tanh(1/ε).
_FLAT = 100.0
_SAME_POWER = 1e-9
# A sum this much smaller than its terms is 0. Other powers than 0 have interpolated coefficients.
_CANCELLED_CONSTANT, _CANCELLED = 1e-13, 1e-9

# A function's Taylor coefficients are those of its interpolant at Chebyshev points.
POINTS = 24
_NODES = chebyshev.chebpts1(POINTS)
_TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(_NODES, POINTS - 1))
_TO_POWERS = np.array(
    [np.r_[chebyshev.cheb2poly(row), np.zeros(_DEGREE)][: _DEGREE + 1] for row in np.eye(POINTS)]
)
_ROUNDING = 2e-15


@subroutine(allocates=True)
def monomial(coefficient: float, power: float) -> Array:
    series = np.empty((2, TERMS))
    for k in range(TERMS):
        series[0, k], series[1, k] = 0.0, math.inf
    add_term(series, coefficient, power)
    return series


@subroutine(allocates=True)
def undefined() -> Array:
    return monomial(math.nan, -math.inf)


@subroutine()
def is_undefined(u: Array) -> bool:
    return bool(u[1, 0] == -math.inf)


@subroutine(allocates=True)
def unknown() -> Array:
    """What may have a value, but not one that a series can bound."""
    return monomial(math.nan, -1e100)


@subroutine()
def add_term(series: Array, coefficient: float, power: float) -> None:
    power = 0.0 if abs(power) < _SAME_POWER else power
    for k in range(TERMS):
        if coefficient == 0.0:
            return
        if abs(series[1, k] - power) < _SAME_POWER:
            series[0, k] += coefficient
            if abs(series[0, k]) < (_CANCELLED if power else _CANCELLED_CONSTANT) * abs(
                coefficient
            ):
                for later in range(k + 1, TERMS):
                    series[0, later - 1], series[1, later - 1] = series[0, later], series[1, later]
                series[0, -1], series[1, -1] = 0.0, math.inf
            return
        if power < series[1, k]:
            series[0, k], coefficient = coefficient, series[0, k]
            series[1, k], power = power, series[1, k]
    if coefficient != 0.0:
        series[0, -1] = math.nan


@subroutine()
def add_multiple(series: Array, other: Array, factor: float, power: float, first: int) -> None:
    """Add factor·ε^power times the terms of `other` from `first` on."""
    for k in range(first, TERMS):
        if other[0, k] != 0.0:
            add_term(series, factor * other[0, k], power + other[1, k])


@subroutine(allocates=True)
def multiple(u: Array, factor: float, power: float, first: int) -> Array:
    series = monomial(0.0, 0.0)
    add_multiple(series, u, factor, power, first)
    return series


@subroutine(allocates=True)
def product(u: Array, v: Array) -> Array:
    series = monomial(0.0, 0.0)
    for k in range(TERMS):
        if v[0, k] != 0.0:
            add_multiple(series, u, v[0, k], v[1, k], 0)
    return series


@subroutine()
def limit(u: Array) -> float:
    """The value as ε goes to 0."""
    return 0.0 if u[1, 0] > 0.0 else u[0, 0] if u[1, 0] == 0.0 else u[0, 0] * math.inf


@subroutine(allocates=True)
def _compose(taylor: Array, small: Array) -> Array:
    """The sum of taylor[k]·small^k, with its remainder."""
    series = monomial(math.nan, 0.0)
    for k in range(_DEGREE if small[0, 0] != 0.0 else 0, -1, -1):
        series = product(series, small)
        add_term(series, taylor[k], 0.0)
    return series


@subroutine(allocates=True)
def power(u: Array, exponent: float) -> Array:
    lead, order = u[0, 0], u[1, 0]
    if exponent == 0.0 or (lead == 0.0 and exponent > 0.0):
        return monomial(0.0 if exponent else 1.0, 0.0)
    if lead == 0.0 or (lead < 0.0 and exponent != np.floor(exponent)):
        return undefined()
    if math.isnan(lead) and exponent < 0.0:
        return unknown()
    binomial = np.empty(_DEGREE + 1)
    binomial[0] = lead**exponent
    for k in range(_DEGREE):
        binomial[k + 1] = binomial[k] * (exponent - k) / (k + 1)
    return multiple(
        _compose(binomial, multiple(u, 1.0 / lead, -order, 1)), 1.0, order * exponent, 0
    )


@subroutine(allocates=True)
def log(u: Array) -> Array:
    lead, order = u[0, 0], u[1, 0]
    if lead <= 0.0:
        return undefined()
    if math.isnan(lead) or not (order == 0.0 or -1e3 * _LOGARITHM < abs(order) < _FLAT):
        return unknown()  # the powers that stand for logarithms and exponentials are not to scale
    taylor = np.empty(_DEGREE + 1)
    taylor[0] = np.log(lead)
    for k in range(1, _DEGREE + 1):
        taylor[k] = (1.0 if k % 2 else -1.0) / k
    series = _compose(taylor, multiple(u, 1.0 / lead, -order, 1))
    add_term(series, -order, _LOGARITHM)
    return series


@subroutine(allocates=True)
def exp(u: Array, steepest: Array) -> Array:
    """`steepest` keeps |c| and p of the first exp(c·εᵖ) with p < 0, to rank the later ones by."""
    taylor, order, first = np.ones(_DEGREE + 1), 0.0, 0
    while first < TERMS and u[1, first] <= 0.0:
        coefficient, grade = u[0, first], u[1, first]
        if grade == 0.0:
            taylor[0] = np.exp(coefficient)
        elif first == 0 and abs(grade - _LOGARITHM) < _SAME_POWER:
            order = -coefficient
        else:
            if steepest[0] == 0.0:
                steepest[0], steepest[1] = abs(coefficient), grade
            order = -_STEEP * coefficient / steepest[0]
            if first or grade != steepest[1] or not abs(order) > _FLAT:
                return monomial(math.nan, _FLAT) if u[0, 0] < 0.0 else unknown()
        first += 1
    if math.isnan(order):
        return unknown()
    for k in range(_DEGREE):
        taylor[k + 1] = taylor[k] / (k + 1)
    return multiple(_compose(taylor, multiple(u, 1.0, 0.0, first)), 1.0, order, 0)


@subroutine(allocates=True)
def function(operation: int, u: Array, scratch: Array) -> Array:
    """Any smooth function of one operand, of which only the values are known."""
    centre = limit(u)
    value = value_of(operation, centre, 0.0, 0.0, scratch)
    if not math.isfinite(value):
        return undefined() if math.isnan(value) and math.isfinite(centre) else unknown()
    series = monomial(value, 0.0)
    if math.isinf(centre):
        flat = value == value_of(operation, math.copysign(1e3, centre), 0.0, 0.0, scratch)
        add_term(series, math.nan, -u[1, 0] * (_FLAT if flat else 0.5))
        return series
    small = multiple(u, 1.0, 0.0, 1 if u[1, 0] == 0.0 else 0)
    if small[0, 0] == 0.0:
        return series
    taylor = np.zeros(_DEGREE + 1)
    for halvings in range(8):
        if _interpolate(operation, centre, 0.5**halvings, taylor, scratch):
            taylor[0] = value
            return _compose(taylor, small)
    add_term(series, math.nan, 0.5 * small[1, 0])  # as for acos at 1
    return series


@subroutine()
def _interpolate(
    operation: int, centre: float, radius: float, taylor: Array, scratch: Array
) -> bool:
    """Fill `taylor`, if a polynomial matches the function to rounding within this radius."""
    for i in range(POINTS):
        scratch[1, i] = centre + radius * _NODES[i]
    apply(operation, 0, 1, 1, 1, POINTS, scratch)
    noise = 0.0
    for i in range(POINTS):
        noise += abs(scratch[0, i]) * (_ROUNDING / POINTS)
    for degree in range(POINTS - 1, -1, -1):
        coefficient = 0.0
        for i in range(POINTS):
            coefficient += _TO_CHEBYSHEV[degree, i] * scratch[0, i]
        if not abs(coefficient) <= noise < math.inf:
            if degree >= POINTS - 2:
                return False
            for k in range(_DEGREE + 1):
                taylor[k] += coefficient * _TO_POWERS[degree, k] / radius**k
    return True


# Limits from two directions are the same if they differ by less than this share.
_AGREEMENT = 1e-8


@subroutine(allocates=True)
def _apply(operation: int, u: Array, v: Array, w: Array, scratch: Array, steepest: Array) -> Array:
    if operation == op.CHAIN or (operation == op.CHAIN_DIVIDE and u[0, 0] == 0.0):
        return product(u, v)
    if is_undefined(u) or is_undefined(v) or is_undefined(w):
        return undefined()
    if operation == op.MULTIPLY:
        return product(u, v)
    if operation == op.DIVIDE or operation == op.CHAIN_DIVIDE:
        return product(u, power(v, -1.0)) if v[0, 0] else undefined()
    if operation in (op.ADD, op.SUBTRACT, op.MIN, op.MAX):
        total = multiple(u, 1.0, 0.0, 0)
        add_multiple(total, v, 1.0 if operation == op.ADD else -1.0, 0.0, 0)
        if operation == op.ADD or operation == op.SUBTRACT:
            return total
        if math.isnan(total[0, 0]):
            return unknown()
        return u if (total[0, 0] < 0.0) == (operation == op.MIN) else v
    if operation in (op.COPY, op.NEGATE, op.ABS):
        flips = operation == op.NEGATE or (operation == op.ABS and u[0, 0] < 0.0)
        return multiple(u, -1.0 if flips else 1.0, 0.0, 0)
    if operation == op.SIGN or operation == op.STEP:
        return monomial(value_of(operation, u[0, 0], limit(v), 0.0, scratch), 0.0)
    if operation == op.SQRT:
        return power(u, 0.5)
    if operation in (op.POWER, op.INTEGER_POWER, op.POWER_SLOPE):
        less = 1.0 if operation == op.POWER_SLOPE else 0.0
        if u[0, 0] == 0.0 or v[1, 0] == math.inf or (v[1, 0] == 0.0 and v[0, 1] == 0.0):
            raised = power(u, limit(v) - less)
        else:
            exponent = multiple(v, 1.0, 0.0, 0)
            add_term(exponent, -less, 0.0)
            raised = exp(product(exponent, log(u)), steepest)
        return product(v, raised) if less else raised
    if operation in (op.LOG, op.LOG2, op.LOG10, op.LOG1P):
        argument = multiple(u, 1.0, 0.0, 0)
        add_term(argument, 1.0 if operation == op.LOG1P else 0.0, 0.0)
        base = 2.0 if operation == op.LOG2 else 10.0 if operation == op.LOG10 else math.e
        return multiple(log(argument), 1.0 / math.log(base), 0.0, 0)
    if operation in (op.EXP, op.EXPM1, op.EXP_ERFC):
        grown = exp(u, steepest)
        add_term(grown, -1.0 if operation == op.EXPM1 else 0.0, 0.0)
        if operation == op.EXP_ERFC:
            return product(grown, function(op.ERFC, v, scratch))
        return grown
    if operation in (op.SINH, op.COSH) and u[1, 0] < 0.0:
        sign = -1.0 if u[0, 0] < 0.0 else 1.0
        grown = exp(multiple(u, sign, 0.0, 0), steepest)
        add_multiple(grown, power(grown, -1.0), 1.0 if operation == op.COSH else -1.0, 0.0, 0)
        return multiple(grown, 0.5 if operation == op.COSH else 0.5 * sign, 0.0, 0)
    if ARITY[operation] == 1:
        return function(operation, u, scratch)
    value = value_of(operation, limit(u), limit(v), limit(w), scratch)
    if not math.isfinite(value) or min(u[1, 0], v[1, 0], w[1, 0]) < 0.0:
        return unknown()
    result = monomial(value, 0.0)
    add_term(result, math.nan, min(_first_change(u), _first_change(v), _first_change(w)))
    return result


@subroutine()
def _first_change(u: Array) -> float:
    """The power of the first term that is not a constant."""
    return float(abs(u[1, 1 if u[1, 0] == 0.0 else 0]))


@subroutine(allocates=True)
def _approach(
    tape: Indices, end: int, theta: Array, point: Array, direction: int, moves_theta: bool
) -> Array:
    """The series in each register. Odd directions are opposite to the even ones before them."""
    scalars = tape[op.SCALAR_REGISTERS]
    registers = np.zeros((tape[op.ROW_REGISTERS] + scalars, 2, TERMS))
    scratch, steepest = np.zeros((4, POINTS)), np.zeros(2)
    for at in range(op.HEADER, end, op.INSTRUCTION):
        operation, a, b, c = tape[at], tape[at + 2], tape[at + 3], tape[at + 4]
        if operation == op.CONSTANT:
            result = monomial(float(np.int64(a).view(np.float64)), 0.0)
        elif operation == op.FEATURE or operation == op.PARAMETER:
            result = monomial(point[a] if operation == op.FEATURE else theta[a], 0.0)
            if operation == op.FEATURE or moves_theta:
                # No two move at the same speed, nor at speeds in any simple ratio.
                speed = 2.0 + np.sin(
                    a + 100 * (direction // 2) + (0.5 if operation == op.FEATURE else 1.0)
                )
                add_term(result, -speed if direction % 2 else speed, 1.0)
        else:
            u = registers[scalars + a]
            v = registers[scalars + b] if ARITY[operation] > 1 else monomial(float(b), 0.0)
            w = registers[scalars + c] if ARITY[operation] > 2 else v
            result = _apply(operation, u, v, w, scratch, steepest)
        for k in range(TERMS):
            registers[scalars + tape[at + 1], 0, k] = result[0, k]
            registers[scalars + tape[at + 1], 1, k] = result[1, k]
    return registers[scalars:]


@kernel(INTS, INT, VECTOR, MATRIX, INT, MATRIX_OUT, INT)
def take_limit(
    tape: Indices, end: int, theta: Array, x: Array, row: int, work: Array, column: int
) -> None:
    """Put the limits at one row of `x` in a column of `work`, whose value is NaN till then."""
    outputs = tape[op.OUTPUTS] if end == len(tape) else 1
    for moves_theta in (False, True):
        found = math.nan
        for direction in range(4 if moves_theta or x.shape[1] > 1 else 2):
            stop = end if math.isnan(found) else tape[op.VALUES_END]
            registers = _approach(tape, stop, theta, x[row], direction, moves_theta)
            value = limit(registers[0])
            if is_undefined(registers[0]):
                continue
            if direction % 2 and not math.isfinite(value) and not math.isnan(found):
                continue  # exp(-1/x)/x is meant for x above 0
            if not math.isfinite(value) or abs(value - found) > _AGREEMENT * abs(found):
                poke(work, column, math.nan)
                return
            if math.isnan(found):
                found = value
                for k in range(outputs):
                    poke(work, k * work.shape[1] + column, limit(registers[k]))
        if not math.isnan(found):
            return
