"""The exact solver of sparse and bounded fits: an active-set method that keeps the whole factor
rotated, as the simplex method keeps its tableau.

A term's correlation comes from what the active columns leave of its own, so it keeps its digits
where columns are parallel to within rounding. While the active set stands, the active weights and
the other terms' correlations are base + threshold·rate.
"""

import math
from typing import NamedTuple

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.models.linear.factor import Factor
from fitwell.models.linear.factoring import STEP_CELLS
from fitwell.models.linear.passes import multiply
from fitwell.models.linear.solvers.continuation import Watch
from fitwell.models.linear.solvers.penalty import (
    GREATEST_PENALTY,
    PENALTY,
    Penalty,
    breakpoint_of,
    next_kink,
    release_of,
    side_of,
    steepest,
)
from fitwell.numerics.jit import (
    BOOL,
    FLOAT,
    INT,
    INTS,
    INTS_OUT,
    MATRIX,
    MATRIX_OUT,
    VECTOR,
    VECTOR_OUT,
    kernel,
    subroutine,
    tuple_of,
)
from fitwell.numerics.vectors import (
    EPSILON,
    add_multiple,
    dot,
    largest,
    matrix,
    norm,
    rotate,
    unit_for,
    vector,
)
from fitwell.runtime.budget import checkpoint

# What `_improve` did.
SETTLED, ENTERED, LEFT, FULL = range(4)
# Entries of `Tableau.counts`.
ACTIVE, ROWS, LAST_CHANGE = range(3)

# Entries below this many roundings of their row's level are taken for zero.
_RANK_TOLERANCE = 48 * EPSILON
# A correlation must pass its threshold by this share, so that the first of tied terms stays.
MARGIN = 1e-11
# How far past a breakpoint the path is solved, to be on the next segment.
PAST = 1e-9

# Each change lowers the objective, so only rounding could bring a solve near this many a term.
CHANGES_PER_TERM = 200
# An elastic net's table grows with its active terms, so a ranking follows the path only until
# this many have entered, or as many as the factor has rows.
_RANKED_EXACTLY = 500
_LEAST_ROOM = 64


class ActiveSet:
    """Solves one problem at threshold after threshold, each from the solution before."""

    def __init__(self, factor: Factor, penalty: Penalty, norms: Array, ridge: float) -> None:
        """A term whose entry in `norms` is 0 stays at rest."""
        self._factor, self._penalty, movable = factor, penalty, norms.nonzero()[0]
        # Such terms may cancel, so their fitted column is rotated back instead of summed.
        self._graded = factor.basis.design.layout.mixed
        room = min(len(movable), _LEAST_ROOM) if ridge else 0
        self._state = set_tableau(
            factor.term_columns, norms, penalty, movable, ridge, room, self._graded
        )
        self._most_changes = CHANGES_PER_TERM * (len(movable) + 1)
        self.changes, self.converged = 0, True

    def solve(self, thresholds: Array, watch: Watch = None) -> tuple[Array, Array]:
        """Solve at each threshold. Returns rows of slopes and of fitted columns."""
        slopes, fitted = self._advance(thresholds, watch)
        if not (self._graded and self.converged):
            fitted = multiply(slopes, self._factor.term_columns[:-1])
        return slopes, fitted

    def ranking(self) -> Indices:
        """The terms in the order that they first leave 0 as the threshold falls from infinity.

        Those that never do follow, the nearest to it first.
        """
        most_active = max(_RANKED_EXACTLY, self._factor.rank + 1)
        self._state.entries[self._state.weights != 0.0] = threshold = below = GREATEST_PENALTY
        while below and self.changes < self._most_changes:
            threshold = below
            self._advance(np.array([threshold]), None)
            state = self._state
            if state.counts[ACTIVE] >= most_active or state.entries[state.order].all():
                break
            below = past_next_breakpoint(state, threshold)
        correlations = np.zeros(len(state.weights))
        correlations[state.order] = state.base + threshold * state.rate
        nearness = self._penalty.usable(correlations, self._slopes()) / state.l1
        terms = np.sort(state.order)
        never = state.entries[terms] == 0.0
        return terms[np.lexsort((np.where(never, -nearness[terms], 0.0), -state.entries[terms]))]

    def _advance(self, thresholds: Array, watch: Watch) -> tuple[Array, Array]:
        slopes = np.empty((len(thresholds), self._factor.count))
        fitted = np.zeros((len(thresholds), self._factor.rank if self._graded else 0))
        done, stop = 0, self.changes + self._most_changes
        while done < len(thresholds) and self.changes < stop:
            checkpoint()
            state = self._state
            allowed = 1 if watch else 1 + STEP_CELLS // (4 * state.table.size + 1024)
            solved, changes = solve_along(
                state, thresholds[done:], allowed, slopes[done:], fitted[done:]
            )
            done, self.changes = done + solved, self.changes + changes
            if state.counts[LAST_CHANGE] == FULL:
                self._grow()
            if watch and changes:
                watch(self._slopes())
        if done < len(thresholds):
            self.converged, slopes[done:] = False, self._slopes()
        return slopes, fitted

    def _slopes(self) -> Array:
        return self._state.weights * self._state.units

    def _grow(self) -> None:
        state = self._state
        more = (0, min(len(state.table), len(state.order)))
        self._state = state._replace(
            table=np.pad(state.table, (more, (0, 0))),
            levels=np.pad(state.levels, more),
            targets=np.pad(state.targets, more),
            shifts=np.pad(state.shifts, more),
        )


class Tableau(NamedTuple):
    table: Array
    """The rows of F, and one for each ridge whose term has entered. Its columns are the terms, the
    active ones first and in triangular form, then y, then any others to be rotated along."""
    counts: Indices
    order: Indices
    """The term in each column."""
    base: Array
    rate: Array
    levels: Array
    """For each row: the squared size of the numbers that it was made from."""
    targets: Array
    """For each row: y less the held terms."""
    shifts: Array
    """For each active row: what a unit of threshold takes from its fitted value."""
    units: Array
    """For each term: the power of two that brings its column near length 1. All that follow are
    for each term, in those units."""
    l1: Array
    ridges: Array
    """The root of its l2 penalty, until that has a row."""
    lower: Array
    upper: Array
    weights: Array
    sides: Array
    """The sign of an active weight, even where it has yet to leave 0."""
    entries: Array
    """The greatest threshold at which it was active."""
    barred: Indices
    """Whether only rounding makes it seem to belong in the active set."""


TABLEAU = tuple_of(Tableau, MATRIX_OUT, INTS_OUT, INTS_OUT, *[VECTOR_OUT] * 13, INTS_OUT)


@subroutine()
def _swap_columns(table: Array, order: Indices, rows: int, a: int, b: int) -> None:
    for i in range(rows):
        table[i, a], table[i, b] = table[i, b], table[i, a]
    order[a], order[b] = order[b], order[a]


@subroutine()
def _back_substitute(table: Array, values: Array) -> None:
    for i in range(len(values) - 1, -1, -1):
        values[i] = (values[i] - dot(values[i + 1 :], table[i, i + 1 :])) / table[i, i]


@subroutine()
def _refresh(state: Tableau) -> None:
    """Find `base` and `rate` for the present active set."""
    table, base, rate, targets = state.table, state.base, state.rate, state.targets
    active, rows, terms = state.counts[ACTIVE], state.counts[ROWS], len(state.order)
    for i in range(rows):
        targets[i] = table[i, terms]
    for j in range(terms):
        base[j] = rate[j] = 0.0
        t = state.order[j]
        if j >= active and state.weights[t] != 0.0:
            base[j] = -(state.ridges[t] ** 2) * state.weights[t]
            for i in range(rows):
                targets[i] -= state.weights[t] * table[i, j]
    for i in range(active):
        t = state.order[i]
        shift = (state.sides[t] * state.l1[t] - rate[i]) / table[i, i]
        add_multiple(rate[i + 1 :], shift, table[i, i + 1 :])
        state.shifts[i], base[i], rate[i] = shift, targets[i], -shift
    _back_substitute(table, base[:active])
    _back_substitute(table, rate[:active])
    for i in range(active, rows):
        add_multiple(base[active:], targets[i], table[i, active:])


@subroutine(allocates=True)
def _enter(table: Array, counts: Indices, order: Indices, levels: Array, j: int) -> None:
    """Make column `j` the last active one by a reflection, pivoting on its largest row."""
    active, rows = counts[ACTIVE], counts[ROWS]
    _swap_columns(table, order, rows, active, j)
    top = active
    for i in range(active, rows):
        top = i if abs(table[i, active]) > abs(table[top, active]) else top
    for column in range(active, table.shape[1]):
        table[active, column], table[top, column] = table[top, column], table[active, column]
    levels[active], levels[top] = levels[top], levels[active]
    reflector, sums = vector(rows - active), vector(table.shape[1] - active - 1)
    for i in range(rows - active):
        reflector[i], table[active + i, active] = table[active + i, active], 0.0
    table[active, active] = pivot = -math.copysign(norm(reflector), reflector[0])
    lead, mixed = reflector[0] - pivot, 0.0
    beta, reflector[0] = -lead / pivot, lead
    for i in range(rows - active):
        reflector[i] /= lead
        mixed += reflector[i] ** 2 * levels[active + i]
        if reflector[i] != 0.0:
            add_multiple(sums, reflector[i], table[active + i, active + 1 :])
    for i in range(rows - active):
        if reflector[i] != 0.0:
            add_multiple(table[active + i, active + 1 :], -beta * reflector[i], sums)
            own, level = reflector[i] ** 2, levels[active + i]
            others = max(0.0, mixed - own * level)
            levels[active + i] = level * (1.0 - beta * own) ** 2 + beta * beta * own * others
    counts[ACTIVE] += 1


@subroutine()
def _leave(table: Array, counts: Indices, order: Indices, levels: Array, j: int) -> None:
    """Move active column `j` behind the others, and restore the triangle by Givens rotations."""
    counts[ACTIVE] -= 1
    for i in range(j, counts[ACTIVE]):
        _swap_columns(table, order, i + 2, i, i + 1)
        radius = math.hypot(table[i, i], table[i + 1, i])
        cosine, sine = table[i, i] / radius, table[i + 1, i] / radius
        rotate(table[i, i:], table[i + 1, i:], cosine, sine)
        table[i + 1, i], upper, lower = 0.0, levels[i], levels[i + 1]
        levels[i] = cosine**2 * upper + sine**2 * lower
        levels[i + 1] = sine**2 * upper + cosine**2 * lower


@subroutine()
def _move(state: Tableau, step: Array, most: float) -> tuple[int, float]:
    """Add up to `most` times `step` to the active weights. The first to meet a kink stops it."""
    first, stop = -1, 0.0
    for i in range(len(step)):
        t = state.order[i]
        kink = next_kink(state.sides[t], step[i], state.l1[t], state.lower[t], state.upper[t])
        distance = abs((kink - state.weights[t]) / step[i])
        if distance <= most and distance < math.inf:
            first, most, stop = i, distance, kink
    for i in range(len(step) if most < math.inf else 0):
        t = state.order[i]
        state.weights[t] = stop if i == first else state.weights[t] + most * step[i]
    return first, most


@subroutine()
def _worst(state: Tableau, threshold: float) -> tuple[int, float]:
    """The held column that most wants to move, or −1, and its direction."""
    worst, most, direction = -1, 0.0, 0.0
    for j in range(state.counts[ACTIVE], len(state.order)):
        t = state.order[j]
        correlation, l1 = state.base[j] + threshold * state.rate[j], threshold * state.l1[t]
        slope = steepest(correlation, state.weights[t], l1, state.lower[t], state.upper[t])
        if abs(slope) - MARGIN * l1 > most and not state.barred[t]:
            worst, most, direction = j, abs(slope) - MARGIN * l1, math.copysign(1.0, slope)
    return worst, direction


@subroutine(allocates=True)
def _admit(state: Tableau, j: int, direction: float, threshold: float) -> bool:
    """Let column `j` enter, in exchange for an active one if it depends on them."""
    table, counts, levels = state.table, state.counts, state.levels
    active, t = counts[ACTIVE], state.order[j]
    if state.ridges[t] > 0.0:
        row, ridge = counts[ROWS], state.ridges[t]
        table[row, j], levels[row], state.targets[row] = ridge, ridge**2, -ridge * state.weights[t]
        state.ridges[t], counts[ROWS] = 0.0, row + 1
    independent, rounding = False, 0.0
    for i in range(active, counts[ROWS]):
        level = math.sqrt(levels[i])
        independent = independent or abs(table[i, j]) > _RANK_TOLERANCE * level
        rounding += EPSILON * min(level, 1.0) * abs(state.targets[i])
    side = side_of(state.weights[t], direction)
    excess = threshold * (direction * state.rate[j] - state.l1[t] * (direction * side + MARGIN))
    # An unpenalised term has no margin of its own against the rounding of its rate.
    for i in range(0 if independent or state.l1[t] > 0.0 else active):
        excess -= threshold * MARGIN * abs(state.shifts[i])
    if not excess + (direction * state.base[j] - rounding if independent else 0.0) > 0.0:
        return False
    if not independent:
        step = vector(active)
        for i in range(active):
            step[i] = -direction * table[i, j]
        _back_substitute(table, step)
        kink = next_kink(side, direction, state.l1[t], state.lower[t], state.upper[t])
        first, distance = _move(state, step, abs(kink - state.weights[t]))
        if distance == math.inf:
            return False
        state.weights[t] = kink if first < 0 else state.weights[t] + direction * distance
        if first < 0:
            return True
        for i in range(active, counts[ROWS]):
            table[i, j] = 0.0
        _leave(table, counts, state.order, levels, first)
    state.sides[t] = side
    _enter(table, counts, state.order, levels, j)
    return True


@subroutine(allocates=True)
def _improve(state: Tableau, threshold: float) -> int:
    """Make one change to the active set that lowers the objective, unless it is SETTLED."""
    active, order = state.counts[ACTIVE], state.order
    step = vector(active)
    for i in range(active):
        step[i] = state.base[i] + threshold * state.rate[i] - state.weights[order[i]]
    first, distance = _move(state, step, 1.0)
    if first >= 0:
        # A term that leaves at once came in on a rounding error, and would come in again.
        state.barred[order[first]] = distance == 0.0
        _leave(state.table, state.counts, order, state.levels, first)
        return LEFT
    for i in range(active):
        state.weights[order[i]] = state.base[i] + threshold * state.rate[i]
        state.entries[order[i]] = max(state.entries[order[i]], threshold)
    if state.counts[LAST_CHANGE] != LEFT:
        state.barred[:] = 0
    while True:
        worst, direction = _worst(state, threshold)
        if worst < 0:
            return SETTLED
        if state.ridges[order[worst]] > 0.0 and state.counts[ROWS] == len(state.table):
            return FULL
        if _admit(state, worst, direction, threshold):
            return ENTERED
        state.barred[order[worst]] = 1


@kernel(MATRIX, VECTOR, PENALTY, INTS, FLOAT, INT, BOOL)
def set_tableau(
    columns: Array,
    norms: Array,
    penalty: Penalty,
    movable: Indices,
    ridge: float,
    room: int,
    graded: bool,
) -> Tableau:
    """Make the tableau of the `movable` terms, at rest and with `room` for more rows.

    The errors of a `graded` factor shrink with its rows, and its table ends in an identity.
    """
    terms, rows = len(movable), columns.shape[1]
    table = matrix(rows + room, terms + 1 + (rows if graded else 0))
    base, rate = vector(terms), vector(terms)
    levels, targets, shifts = vector(len(table)), vector(len(table)), vector(len(table))
    counts, order = np.zeros(3, np.int64), np.zeros(terms, np.int64)
    own = matrix(8, len(norms))
    units, l1, ridges, lower, upper, weights = own[0], own[1], own[2], own[3], own[4], own[5]
    for t in range(len(norms)):
        units[t] = unit = unit_for(norms[t])
        l1[t] = penalty.l1[t] * unit
        ridges[t] = min(math.sqrt(ridge) * math.sqrt(penalty.l2[t]) * unit, 1e150)
        lower[t], upper[t] = penalty.lower[t] / unit, penalty.upper[t] / unit
        weights[t] = min(max(lower[t], 0.0), upper[t])
    for j, t in enumerate(movable):
        order[j] = t
        for i in range(rows):
            table[i, j] = columns[t, i] * units[t]
    for i in range(rows):
        table[i, terms] = columns[-1, i]
        levels[i] = largest(table[i, :terms]) ** 2 if graded else 1.0
        if graded:
            table[i, terms + 1 + i] = 1.0
    counts[ROWS], barred = rows, np.zeros(len(norms), np.int64)
    by_term = units, l1, ridges, lower, upper, weights, own[6], own[7], barred
    return Tableau(table, counts, order, base, rate, levels, targets, shifts, *by_term)


@kernel(TABLEAU, VECTOR, INT, MATRIX_OUT, MATRIX_OUT)
def solve_along(
    state: Tableau, thresholds: Array, most_changes: int, slopes: Array, fitted: Array
) -> tuple[int, int]:
    """Solve at each threshold in turn, until the table is FULL or the changes are spent. Returns
    the thresholds solved and the changes made.

    `fitted` is filled if the table ends in the columns of an identity, and must be empty if not.
    """
    table, terms = state.table, len(state.order)
    done = changes = 0
    _refresh(state)
    while done < len(thresholds) and changes < most_changes:
        state.counts[LAST_CHANGE] = change = _improve(state, thresholds[done])
        if change == FULL:
            break
        if change != SETTLED:
            changes += 1
            _refresh(state)
            continue
        for t in range(len(state.weights)):
            slopes[done, t] = min(max(state.weights[t], state.lower[t]), state.upper[t])
            slopes[done, t] *= state.units[t]
        for i in range(state.counts[ROWS] if fitted.shape[1] else 0):
            # What the held terms fit, and in an active row what the others do.
            along = table[i, terms] - state.targets[i]
            if i < state.counts[ACTIVE]:
                along = table[i, terms] - thresholds[done] * state.shifts[i]
            add_multiple(fitted[done], along, table[i, terms + 1 :])
        done += 1
    return done, changes


@kernel(TABLEAU, FLOAT)
def past_next_breakpoint(state: Tableau, threshold: float) -> float:
    """Just below the greatest threshold under this one at which the active set changes, or 0."""
    found = 0.0
    for j, t in enumerate(state.order):
        base, rate, l1 = state.base[j], state.rate[j], state.l1[t] * (1.0 + MARGIN)
        if j < state.counts[ACTIVE]:
            at = breakpoint_of(base, rate, state.sides[t], l1, state.lower[t], state.upper[t])
        else:
            at = release_of(base, rate, state.weights[t], l1, state.lower[t], state.upper[t])
        if found < at < threshold:
            found = at
    return found * (1.0 - PAST)
