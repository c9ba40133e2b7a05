"""Coordinate descent, finished by Newton steps on the active weights.

Descent finds which weights are active, and a Newton step then gives them all their digits, however
correlated the columns are. `norms` are those of the columns, with 0 for a term that must not move.
"""

import math

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.models.linear.solvers.penalty import (
    GREATEST_PENALTY,
    PENALTY,
    Penalty,
    is_held,
    next_kink,
    side_of,
    steepest,
)
from fitwell.numerics.jit import BOOL, FLOAT, INTS, MATRIX, VECTOR, VECTOR_OUT, kernel, subroutine
from fitwell.numerics.lapack import PLAIN, TRANSPOSED, UPPER, dsyrk, dtrsv
from fitwell.numerics.matrices import cholesky
from fitwell.numerics.vectors import EPSILON, add_multiple, dot, matrix, norm, set_multiple, vector

RUNNING, OPTIMAL, ILL_CONDITIONED = range(3)


# The rounding error of a correlation, as a share of its column's norm times that of y.
CORRELATION_NOISE = 1e-13
# A Cholesky pivot below this share of its diagonal leaves too few digits to judge signs by.
_LEAST_PIVOT = 1e-6
# The least curvature of a damped step, as a share of a term's own.
_SLIGHT = 1e-8
# With this many times as many terms as rows, a step is found from a system of the rows.
_DUAL = 1.4
# Up to this size of factor, a round takes microseconds.
_REFINED_CELLS = 2**12
# In one round: the most passes, the most weights stopped at a kink, and the fewest terms let in.
_PASSES, _STOPS, _FEWEST_ENTERING = 12, 256, 32


@subroutine(allocates=True)
def _scaled(penalty: Penalty, threshold: float, ridge: float) -> Penalty:
    l1, l2 = vector(len(penalty.l1)), vector(len(penalty.l1))
    for t in range(len(l1)):
        l1[t] = min(threshold * penalty.l1[t], GREATEST_PENALTY)
        l2[t] = min(ridge * penalty.l2[t], GREATEST_PENALTY)
    return Penalty(l1, l2, penalty.lower, penalty.upper)


@subroutine()
def _is_active(penalty: Penalty, t: int, weight: float) -> bool:
    return not is_held(weight, penalty.l1[t], penalty.lower[t], penalty.upper[t])


@subroutine()
def _evaluate(columns: Array, slopes: Array, fitted: Array, residual: Array) -> None:
    fitted[:] = 0.0
    for t in range(len(slopes)):
        if slopes[t] != 0.0:
            add_multiple(fitted, slopes[t], columns[t])
    set_multiple(residual, 1.0, columns[-1])
    add_multiple(residual, -1.0, fitted)


@subroutine()
def _violation(penalty: Penalty, t: int, weight: float, product: float) -> float:
    correlation = product - penalty.l2[t] * weight
    return abs(
        float(steepest(correlation, weight, penalty.l1[t], penalty.lower[t], penalty.upper[t]))
    )


@subroutine(allocates=True)
def _working_set(active: Array, violations: Array, rows: int) -> tuple[Indices, int]:
    """The places of the active terms and of about as many of the worst others, and how many
    others violate. A lasso has at most `rows` active, so few enter once it has nearly that many.
    """
    count, outside, low, high = 0, 0, 0.0, 0.0
    for j in range(len(active)):
        count += active[j] != 0.0
        outside += active[j] == 0.0 and violations[j] > 0.0
        high = max(high, violations[j])
    room = max(_FEWEST_ENTERING, min(count, abs(rows - count)))
    for _ in range(12 if outside > room else 0):
        middle, above = 0.5 * (low + high), 0
        for j in range(len(active)):
            above += (active[j] == 0.0) & (violations[j] > middle)
        low, high = (middle, high) if above >= room else (low, middle)
    chosen, count = np.zeros(len(active), np.int64), 0
    for j in range(len(active)):
        if active[j] != 0.0 or violations[j] > low:
            chosen[count], count = j, count + 1
    return chosen[:count], outside


@subroutine(allocates=True)
def _held(penalty: Penalty, terms: Indices, slopes: Array) -> Indices:
    held, count = np.zeros(len(terms), np.int64), 0
    for t in terms:
        if not _is_active(penalty, t, slopes[t]):
            held[count], count = t, count + 1
    return held[:count]


@subroutine()
def _cycle(
    columns: Array, norms: Array, penalty: Penalty, chosen: Indices, slopes: Array, residual: Array
) -> int:
    """Minimise over each chosen weight in turn. Returns how many met, left or passed a kink."""
    changes = 0
    for t in chosen:
        old, square = slopes[t], norms[t] ** 2
        correlation = dot(residual, columns[t]) + square * old
        shrunk = math.copysign(max(abs(correlation) - penalty.l1[t], 0.0), correlation)
        new = min(max(shrunk / (square + penalty.l2[t]), penalty.lower[t]), penalty.upper[t])
        if new != old:
            add_multiple(residual, old - new, columns[t])
            slopes[t] = new
            smooth = _is_active(penalty, t, old) and _is_active(penalty, t, new)
            changes += not smooth or (new > 0.0) != (old > 0.0)
    return changes


@subroutine(allocates=True)
def _gram(columns: Array, terms: Indices, known: Indices, products: Array) -> Array:
    """Entries [i, j ≤ i] of the terms' Gram matrix, given that of the `known` ones. Both rise."""
    count, rows = len(terms), columns.shape[1]
    gram = matrix(count, count)
    places, fresh = np.zeros(count, np.int64), np.zeros(count, np.int64)
    place = missing = 0
    for j in range(count):
        while place < len(known) and known[place] < terms[j]:
            place += 1
        if place < len(known) and known[place] == terms[j]:
            places[j] = place
        else:
            fresh[missing], missing = j, missing + 1
    if 4 * missing > count:
        gathered = np.empty((count, rows))
        for j in range(count):
            set_multiple(gathered[j], 1.0, columns[terms[j]])
        dsyrk(UPPER, TRANSPOSED, count, rows, 1.0, gathered, rows, 0.0, gram, count)
        return gram
    for i in range(count):
        for j in range(i + 1):
            gram[i, j] = products[places[i], places[j]]
    for i in range(count):
        for j in fresh[:missing]:
            gram[max(i, j), min(i, j)] = dot(columns[terms[i]], columns[terms[j]])
    return gram


@subroutine(allocates=True)
def _hessian(
    columns: Array, terms: Indices, curvatures: Array, gram: Array, checked: bool
) -> Array:
    """The Cholesky triangle of AᵀA + D, or without `gram` of AD⁻¹Aᵀ + I.

    A has the terms' columns, and D their curvatures. It is empty if there is none, or if a
    `checked` pivot is too small.
    """
    count, rows = len(terms), columns.shape[1]
    size = count if len(gram) else rows
    triangle = matrix(size, size)
    if len(gram):
        for j in range(size):
            set_multiple(triangle[j, : j + 1], 1.0, gram[j])
    else:
        scaled = np.empty((count, rows))
        for j in range(count):
            set_multiple(scaled[j], 1.0 / math.sqrt(curvatures[j]), columns[terms[j]])
        dsyrk(UPPER, PLAIN, rows, count, 1.0, scaled, rows, 0.0, triangle, rows)
    for j in range(size):
        triangle[j, j] += curvatures[j] if len(gram) else 1.0
    sound = cholesky(triangle)
    for j in range(count if checked else 0):
        sound = sound and triangle[j, j] ** 2 >= _LEAST_PIVOT * (gram[j, j] + curvatures[j])
    return triangle if sound else matrix(0, 0)


@subroutine(allocates=True)
def _apply_inverse(
    triangle: Array, columns: Array, terms: Indices, curvatures: Array, values: Array
) -> None:
    """Multiply by (AᵀA + D)⁻¹ in place: by Woodbury's identity, if the triangle is of the rows."""
    size = len(triangle)
    dual = size < len(terms)
    inner = vector(size) if dual else values
    for j in range(len(terms) if dual else 0):
        add_multiple(inner, values[j] / curvatures[j], columns[terms[j]])
    dtrsv(UPPER, TRANSPOSED, PLAIN, size, triangle, size, inner, 1)
    dtrsv(UPPER, PLAIN, PLAIN, size, triangle, size, inner, 1)
    for j in range(len(terms) if dual else 0):
        values[j] = (values[j] - dot(inner, columns[terms[j]])) / curvatures[j]


@subroutine()
def _advance(penalty: Penalty, terms: Indices, step: Array, slopes: Array) -> tuple[int, float]:
    """Take as much of the step as keeps every weight off its next kink. The first weight to meet
    one, or −1, and the share taken."""
    first, share, stop = -1, 1.0, 0.0
    for j in range(len(terms)):
        t = terms[j]
        kink = next_kink(slopes[t], step[j], penalty.l1[t], penalty.lower[t], penalty.upper[t])
        if _is_active(penalty, t, slopes[t]) and abs(kink - slopes[t]) < share * abs(step[j]):
            first, share, stop = j, abs((kink - slopes[t]) / step[j]), kink
    for j in range(len(terms)):
        t = terms[j]
        if _is_active(penalty, t, slopes[t]):
            moved = stop if j == first else slopes[t] + share * step[j]
            slopes[t] = min(max(moved, penalty.lower[t]), penalty.upper[t])
    return first, share


@subroutine(allocates=True)
def _newton(
    columns: Array,
    norms: Array,
    penalty: Penalty,
    terms: Indices,
    gram: Array,
    damped: bool,
    slopes: Array,
    residual: Array,
) -> bool:
    """Go to the minimum over these weights, holding each that meets a kink on the way.

    A lasso of dependent terms has no such minimum. A `damped` step has a slight bias to the
    present weights, which gives it one, and then sheds terms without moving the fit.
    Returns False, having changed nothing, if the columns are too nearly dependent.
    """
    count = len(terms)
    slight = _SLIGHT if damped else 0.0
    curvatures, step = vector(count), vector(count)
    for j in range(count):
        t = terms[j]
        curvatures[j] = max(penalty.l2[t], slight * norms[t] ** 2)
        resistance = penalty.l2[t] * slopes[t] + math.copysign(penalty.l1[t], slopes[t])
        step[j] = dot(residual, columns[t]) - resistance
    triangle = _hessian(columns, terms, curvatures, gram, not damped)
    if not len(triangle):
        return False
    _apply_inverse(triangle, columns, terms, curvatures, step)
    # Holding a weight takes the outer product of one of these rows from the inverse.
    downdates = np.empty((min(count, _STOPS), count))
    for stops in range(len(downdates)):
        first, share = _advance(penalty, terms, step, slopes)
        if first < 0:
            break
        response = downdates[stops]
        response[:] = 0.0
        response[first] = 1.0
        _apply_inverse(triangle, columns, terms, curvatures, response)
        for earlier in range(stops):
            add_multiple(response, -downdates[earlier, first], downdates[earlier])
        if not response[first] > 0.0:
            break
        set_multiple(step, 1.0 - share, step)
        add_multiple(step, -step[first] / response[first], response)
        set_multiple(response, 1.0 / math.sqrt(response[first]), response)
    return True


@kernel(MATRIX, VECTOR, PENALTY, FLOAT, FLOAT, INTS, INTS, MATRIX, VECTOR_OUT, VECTOR_OUT)
def descend(
    columns: Array,
    norms: Array,
    unit: Penalty,
    threshold: float,
    ridge: float,
    candidates: Indices,
    known: Indices,
    products: Array,
    slopes: Array,
    fitted: Array,
) -> tuple[int, Indices, Array]:
    """One round on the candidates' slopes. If they are OPTIMAL already, it only fills `fitted`.

    `products` is the Gram matrix of the `known` terms. A round returns those for the next.
    More active terms than rows, with next to no ridge on them, are never taken for the optimum.
    """
    penalty, rows = _scaled(unit, threshold, ridge), len(fitted)
    residual, spare = vector(rows), rows
    _evaluate(columns, slopes, fitted, residual)
    noise = CORRELATION_NOISE * max(norm(columns[-1]), norm(fitted))
    active, violations = vector(len(candidates)), vector(len(candidates))
    for j, t in enumerate(candidates):
        active[j] = _is_active(penalty, t, slopes[t])
        spare -= active[j] != 0.0 and penalty.l2[t] < _SLIGHT * norms[t] ** 2
        violation = _violation(penalty, t, slopes[t], dot(residual, columns[t]))
        violations[j] = max(0.0, violation / norms[t] - noise)
    if dot(violations, violations) == 0.0:
        return OPTIMAL if spare >= 0 else ILL_CONDITIONED, known, products
    chosen, outside = _working_set(active, violations, rows)
    for j in range(len(chosen)):
        chosen[j] = candidates[chosen[j]]
    # Where few terms enter, the Newton step does all that passes over the others would.
    entering = chosen if 4 * outside > len(chosen) else _held(penalty, chosen, slopes)
    for _ in range(_PASSES):
        if not _cycle(columns, norms, penalty, entering, slopes, residual):
            break
    # On a small factor, a second step is a cheap refinement of the first.
    for step in range(2 if columns.size <= _REFINED_CELLS else 1):
        count = 0
        for t in chosen:
            if _is_active(penalty, t, slopes[t]):
                chosen[count], count = t, count + 1
        # A Newton step is wasted while the set still grows.
        if count == 0 or (outside > max(_FEWEST_ENTERING, count // 4) and 2 * count < rows):
            break
        chosen, gram = chosen[:count], matrix(0, 0)
        if count <= _DUAL * rows:
            gram = _gram(columns, chosen, known, products)
            known, products = chosen.copy(), gram
        if step:
            _evaluate(columns, slopes, fitted, residual)
        if not _newton(columns, norms, penalty, chosen, gram, count > rows, slopes, residual):
            _newton(columns, norms, penalty, chosen, gram, True, slopes, residual)
            return ILL_CONDITIONED, known, products
    return RUNNING, known, products


@kernel(PENALTY, VECTOR, VECTOR, FLOAT, VECTOR_OUT)
def extrapolate(penalty: Penalty, earlier: Array, last: Array, share: float, out: Array) -> None:
    """Go on along the line through two solutions, each active weight as far as its next kink."""
    for t in range(len(out)):
        out[t], step = last[t], share * (last[t] - earlier[t])
        if step != 0.0 and _is_active(penalty, t, last[t]):
            kink = next_kink(last[t], step, penalty.l1[t], penalty.lower[t], penalty.upper[t])
            out[t] = last[t] + step if abs(step) < abs(kink - last[t]) else kink


@kernel(VECTOR, PENALTY, FLOAT, allocates=False)
def least_penalties(norms: Array, penalty: Penalty, y_norm: float) -> tuple[float, float]:
    """A threshold and a ridge. With either, every penalised term's test of optimality stands
    clear of rounding."""
    threshold = ridge = 0.0
    for t in range(len(norms)):
        if penalty.l1[t] > 0.0:
            threshold = max(threshold, 1e4 * CORRELATION_NOISE * y_norm * norms[t] / penalty.l1[t])
            ridge = max(ridge, _LEAST_PIVOT * norms[t] ** 2 / penalty.l2[t])
    return threshold, ridge


@kernel(MATRIX, VECTOR, PENALTY, FLOAT, FLOAT, VECTOR, VECTOR, BOOL)
def duality_gap(
    columns: Array,
    norms: Array,
    unit: Penalty,
    threshold: float,
    ridge: float,
    slopes: Array,
    fitted: Array,
    checked: bool,
) -> float:
    """Twice the gap to the dual point that the residual gives, once it is scaled to be feasible.

    `checked`: the terms at 0 are known to belong there.
    """
    penalty = _scaled(unit, threshold, ridge)
    residual, correlations = vector(len(fitted)), vector(len(slopes))
    set_multiple(residual, 1.0, columns[-1])
    add_multiple(residual, -1.0, fitted)
    share, square, noise = 1.0, dot(residual, residual), CORRELATION_NOISE * norm(columns[-1])
    for t in range(len(slopes)):
        noise += 16.0 * EPSILON * abs(slopes[t]) * norms[t]
    for t in range(len(slopes)):
        if norms[t] > 0.0 and (slopes[t] != 0.0 or not checked):
            correlation = dot(residual, columns[t]) - penalty.l2[t] * slopes[t]
            square += penalty.l2[t] * slopes[t] * slopes[t]
            edge = side_of(slopes[t], correlation) * penalty.l1[t]
            correlations[t] = correlation = (
                edge if abs(correlation - edge) <= noise * norms[t] else correlation
            )
            end = penalty.upper[t] if correlation > 0.0 else penalty.lower[t]
            if abs(correlation) > penalty.l1[t] and math.isinf(end):
                share = min(share, penalty.l1[t] / abs(correlation))
    gap = (1.0 - share) ** 2 * square
    for t in range(len(slopes)):
        # The weight that maximises correlation·w less its penalty, which gives the conjugate.
        correlation, l1 = share * correlations[t], penalty.l1[t]
        best = penalty.upper[t] if correlation > 0.0 else penalty.lower[t]
        if abs(correlation) <= l1 or math.isinf(best):
            best = min(max(0.0, penalty.lower[t]), penalty.upper[t])
        gap += 2.0 * (l1 * (abs(slopes[t]) - abs(best)) - correlation * (slopes[t] - best))
    return max(gap, 0.0)
