"""The one kernel that runs every formula's tape, over a block of rows at a time."""

import math

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.formula import operations as op
from fitwell.formula.dispatch import apply, locate
from fitwell.formula.overflow import recover_overflow
from fitwell.formula.singularities import take_limit
from fitwell.numerics.jit import BOOL, INT, INTS, MATRIX, MATRIX_OUT, VECTOR, kernel, subroutine
from fitwell.numerics.simd import (
    LANES,
    aligned,
    load,
    padded,
    peek,
    poke,
    splat,
    store,
    total,
    where,
)
from fitwell.numerics.vectors import largest

# Rows in a block: enough to hide the cost of decoding, few enough to stay in the first cache.
BLOCK = 256

# A power below the first of these brings a base of 1e308 back to where it is felt. So does any root
# or logarithm, once a parameter is as large as the second and may multiply the result.
_SMALL_EXPONENT, _LARGE_PARAMETER = 0.1, 1e10

# Below this a float64 has lost digits to underflow.
_LEAST_NORMAL = 2.0**-1022


def registers(tape: Indices) -> int:
    """Rows of `work` that are enough for `run_block` at any width."""
    return int(tape[op.ROW_REGISTERS] + tape[op.SCALAR_REGISTERS])


@subroutine(allocates=True)
def workspace(tape: Indices, rows: int) -> Array:
    """Scratch memory for `run_block` on blocks of up to min(rows, BLOCK) rows."""
    width = padded(min(rows, BLOCK)) | LANES  # an odd stride spreads rows over the cache's sets
    packed = (tape[op.SCALAR_REGISTERS] * LANES + width - 1) // width
    return aligned(tape[op.ROW_REGISTERS] + packed, width)


@subroutine()
def _run(
    tape: Indices, end: int, theta: Array, x: Array, start: int, count: int, work: Array
) -> None:
    features = x.shape[1]
    for at in range(op.HEADER, end, op.INSTRUCTION):
        operation, first, second = tape[at], tape[at + 2], tape[at + 3]
        out, varies = locate(tape[at + 1], work)
        a, a_mask = locate(first, work)
        b, b_mask = locate(second, work)
        stop = padded(count) if varies else LANES
        rows = range(0, stop, LANES)
        if operation == op.CONSTANT:
            store(work, out, splat(np.int64(first).view(np.float64)))
        elif operation == op.PARAMETER:
            store(work, out, splat(peek(theta, first)))
        elif operation == op.FEATURE:
            whole = count & -LANES if features == 1 else 0
            for i in range(0, whole, LANES):
                store(work, out + i, load(x, start + i))
            for i in range(whole, stop):
                poke(work, out + i, peek(x, (start + min(i, count - 1)) * features + first))
        elif operation == op.ADD:
            for i in rows:
                store(work, out + i, load(work, a + (i & a_mask)) + load(work, b + (i & b_mask)))
        elif operation == op.SUBTRACT:
            for i in rows:
                store(work, out + i, load(work, a + (i & a_mask)) - load(work, b + (i & b_mask)))
        elif operation == op.MULTIPLY:
            for i in rows:
                store(work, out + i, load(work, a + (i & a_mask)) * load(work, b + (i & b_mask)))
        elif operation == op.DIVIDE:
            for i in rows:
                store(work, out + i, load(work, a + (i & a_mask)) / load(work, b + (i & b_mask)))
        elif operation == op.CHAIN:
            for i in rows:
                u, v = load(work, a + (i & a_mask)), load(work, b + (i & b_mask))
                store(work, out + i, where((u == 0.0) | (v == 0.0), 0.0, u * v))
        elif operation == op.CHAIN_DIVIDE:
            for i in rows:
                u, v = load(work, a + (i & a_mask)), load(work, b + (i & b_mask))
                store(work, out + i, where((u == 0.0) | (abs(v) == math.inf), 0.0, u / v))
        elif operation == op.COPY:
            for i in rows:
                store(work, out + i, load(work, a + (i & a_mask)))
        elif operation == op.NEGATE:
            for i in rows:
                store(work, out + i, 0.0 - load(work, a + i))
        elif operation == op.INTEGER_POWER and second == 2:
            for i in rows:
                store(work, out + i, load(work, a + i) * load(work, a + i))
        elif operation == op.INTEGER_POWER:
            for i in rows:
                u = v = load(work, a + i)
                for _ in range(abs(second) - 1):
                    v *= u
                store(work, out + i, 1.0 / v if second < 0 else v)
        else:
            if at < tape[op.VALUES_END] and _compresses(operation, peek(work, b), theta):
                for i in range(0, stop & a_mask or LANES, LANES):
                    u = load(work, a + i)
                    is_lost = (abs(u) < _LEAST_NORMAL) | (u == math.inf)
                    store(work, a + i, where(is_lost, math.nan, u))
            apply(operation, tape[at + 1], first, second, tape[at + 4], stop if varies else 1, work)


@subroutine(forceinline=True)
def _compresses(operation: int, exponent: float, theta: Array) -> bool:
    """Whether this function may turn an operand that has overflowed into a wrong, finite value.

    (ec50/x)^0.01 is about 1200 where ec50/x passes 1e308, and not infinite. So an operand of ∞ or 0
    is replaced by NaN, which has its row computed again with the exponent kept apart.
    """
    if operation == op.POWER and abs(exponent) < 1.0:
        return abs(exponent) < _SMALL_EXPONENT or largest(theta) > _LARGE_PARAMETER
    return operation in (op.LOG, op.LOG2, op.LOG10) and largest(theta) > _LARGE_PARAMETER


@subroutine()
def _recover(
    tape: Indices, end: int, theta: Array, x: Array, row: int, work: Array, column: int
) -> bool:
    """Mend a column of `work` whose value is not finite. Returns whether it now is."""
    if recover_overflow(tape, end, theta, x, row, work, column):
        take_limit(tape, end, theta, x, row, work, column)
    return math.isfinite(peek(work, column))


@kernel(INTS, VECTOR, MATRIX, INT, INT, BOOL, MATRIX_OUT, allocates=False)
def run_block(
    tape: Indices, theta: Array, x: Array, start: int, count: int, derivatives: bool, work: Array
) -> bool:
    """Leave the values of `count` rows from `start` in work[0], and derivative j in work[1 + j].

    Returns whether every value is finite. If not, later rows may lack their recovery from
    overflow or 0/0. The rows of `work` are padded to whole lanes with copies of the last.
    """
    end = len(tape) if derivatives else tape[op.VALUES_END]
    _run(tape, end, theta, x, start, count, work)
    check = splat(0.0)
    for i in range(0, count, LANES):
        check += 0.0 * load(work, i)
    if total(check) == 0.0:
        return True
    for i in range(padded(count)):
        row = start + min(i, count - 1)
        if not math.isfinite(peek(work, i)) and not _recover(tape, end, theta, x, row, work, i):
            return False
    return True


@kernel(INTS, VECTOR, MATRIX, INT, INT, MATRIX_OUT)
def fill(tape: Indices, theta: Array, x: Array, start: int, stop: int, out: Array) -> None:
    """Write the tape's first len(out) outputs for these rows of `x` to the same columns."""
    work = workspace(tape, stop - start)
    end = len(tape) if len(out) > 1 else tape[op.VALUES_END]
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        if not run_block(tape, theta, x, first, count, len(out) > 1, work):
            for i in range(count):
                if not math.isfinite(peek(work, i)):
                    _recover(tape, end, theta, x, first + i, work, i)
        for k in range(len(out)):
            source, target = k * work.shape[1], k * out.shape[1] + first
            for i in range(0, count & -LANES, LANES):
                store(out, target + i, load(work, source + i))
            for i in range(count & -LANES, count):
                poke(out, target + i, peek(work, source + i))
