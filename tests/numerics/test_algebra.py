"""A matrix goes in by columns, so A is passed as `by_columns(A)` and R comes back as `.T`."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

from fitwell.numerics.double_double import add_product
from fitwell.numerics.jit import INT, MATRIX, MATRIX_OUT, VECTOR, VECTOR_OUT, kernel
from fitwell.numerics.matrices import (
    add_gram,
    cholesky,
    condition,
    invert_triangle,
    jacobi_svd,
    jacobi_sweep,
    multiply_triangle,
    rank_detecting_qr,
    solve_transposed,
    solve_triangle,
    update_qr,
)
from fitwell.numerics.vectors import EPSILON, extent, norm


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


def by_columns(matrix):
    return matrix.T.copy()


def exact_singular_values(matrix):
    with mpmath.workdps(250):
        values = mpmath.svd_r(mpmath.matrix(matrix.tolist()), compute_uv=False)
    return sorted(map(float, values))


@pytest.mark.parametrize(("count", "size"), [(64, 1), (64, 5), (61, 5), (8, 20), (128, 110)])
@pytest.mark.parametrize("spread", [0, 280])
def test_blocks_of_rows_give_the_triangle_of_all_the_rows(count, size, spread):
    rows, units = normal(3 * count, size), np.logspace(-spread, spread, size)
    triangle = np.zeros((size, size))
    for part in np.split(rows * units, 3):
        block = np.full((size + 1, count + 3), np.nan)
        block[:size, :count] = part.T
        update_qr(triangle, block, count)
    found, expected = triangle.T / units, scipy.linalg.qr(rows, mode="economic")[1]
    signs = np.sign(np.diag(found) * np.diag(expected))
    assert_allclose(signs[:, None] * found, expected, atol=1e-12)


def test_a_column_of_zeros_leaves_the_others_right():
    rows, triangle = normal(16, 3) * [1, 0, 1], np.zeros((3, 3))
    update_qr(triangle, by_columns(rows), 16)
    assert_allclose(triangle @ triangle.T, rows.T @ rows, atol=1e-13)


def test_later_columns_that_follow_from_earlier_ones_are_passed_over():
    a, b, c = normal(3, 30)
    rows = np.column_stack([a, 0.1 * a, b, 3 * a - b / 7, 0 * a, b + 1e-9 * c])
    columns, norms, live = by_columns(rows), np.linalg.norm(rows, axis=0), np.zeros(6, np.int64)
    rank = rank_detecting_qr(columns, norms, 64 * EPSILON * norms, live, 0, 0, 2)
    rank = rank_detecting_qr(columns, norms, 64 * EPSILON * norms, live, rank, 2, 6)
    assert live[:rank].tolist() == [0, 2, 5]
    assert not columns[:, rank:].any()
    assert_allclose(columns @ columns.T, rows.T @ rows, atol=1e-12)


@pytest.mark.parametrize("size", [1, 2, 7])
def test_small_singular_values_of_scaled_columns_keep_their_digits(size):
    matrix = normal(size, size) * np.logspace(-40, 40, size)
    left, right = np.full((2, size + 1, size + 1), np.nan)
    left[:size, :size] = matrix.T
    exact = exact_singular_values(matrix)
    assert condition(left.copy(), right, size) == pytest.approx(exact[-1] / exact[0], rel=1e-13)
    jacobi_svd(left, right, size)
    left, right = left[:size, :size], right[:size, :size]
    assert_allclose(np.sort(np.linalg.norm(left, axis=1)), exact, rtol=1e-13)
    assert_allclose(right @ right.T, np.eye(size), atol=1e-14)
    assert_allclose(left.T @ right, matrix, rtol=1e-11)


def test_sweeps_over_a_tall_matrix_end_at_its_singular_values():
    matrix = normal(40, 6)
    left, right = by_columns(matrix), np.eye(6)
    rotations = [sum(jacobi_sweep(left, right, 40, i, i + 3) for i in (0, 3)) for _ in range(10)]
    assert rotations[0] > 0 == rotations[-1]
    assert_allclose(np.sort(np.linalg.norm(left, axis=1))[::-1], scipy.linalg.svdvals(matrix))


@pytest.mark.parametrize("size", [1, 4, 23, 130])
def test_a_gram_matrix_grows_by_the_products_of_a_block(size):
    block, gram = normal(size + 1, 50), np.ones((size, size))
    add_gram(gram, block, 37)
    assert_allclose(gram, 1 + np.tril(block[:size, :37] @ block[:size, :37].T), atol=1e-12)


@kernel(MATRIX_OUT, VECTOR_OUT, VECTOR_OUT)
def solve_by_cholesky(gram, values, product):
    definite = cholesky(gram)
    solve_transposed(gram, values, len(gram))
    solve_triangle(gram, values, len(gram))
    multiply_triangle(gram, values, len(gram), product)
    return definite


def test_triangles_solve_multiply_and_invert():
    rows, right, product = normal(30, 9), normal(9), np.empty(9)
    gram = rows.T @ rows
    triangle, solution = np.tril(gram), right.copy()
    assert solve_by_cholesky(triangle, solution, product)
    assert_allclose(solution, scipy.linalg.solve(gram, right), rtol=1e-12)
    assert_allclose(product, scipy.linalg.cholesky(gram) @ solution, rtol=1e-12)
    inflation = invert_triangle(triangle, np.sqrt(np.diag(gram)))
    assert_allclose(triangle.T @ triangle, scipy.linalg.inv(gram), rtol=1e-10)
    assert inflation == pytest.approx(np.diag(gram) @ np.diag(scipy.linalg.inv(gram)))
    assert not solve_by_cholesky(-gram, solution, product)
    assert invert_triangle(np.zeros((2, 2)), np.ones(2)) == np.inf


@kernel(VECTOR, VECTOR)
def precise_dot(a, b):
    high = low = 0.0
    for i in range(len(a)):
        high, low = add_product(high, low, a[i], 0.0, b[i], 0.0)
    return high + low


def test_a_sum_of_products_that_cancel_keeps_its_digits():
    a, b = normal(2, 50)
    b -= a * (a @ b) / (a @ a) - 1e-13 * a
    exact = sum(Fraction(p) * Fraction(q) for p, q in zip(a, b, strict=True))
    assert precise_dot(a, b) == pytest.approx(float(exact), rel=1e-14, abs=0)


@kernel(MATRIX, INT, INT, INT)
def measure(values, first, count, step):
    return norm(values[0]), extent(values, first, count, step, np.inf, -np.inf)


@pytest.mark.parametrize("unit", [0.0, 1e-300, 1.0, 1e300])
def test_norms_and_extents_hold_at_any_scale(unit):
    values = normal(21, 3) * unit
    length, column = measure(values, 1, 21, 3)
    assert length == pytest.approx(scipy.linalg.norm(values[0]), rel=1e-15, abs=0)
    assert column == (values[:, 1].min(), values[:, 1].max())
    assert measure(values, 3, 57, 1)[1] == (values[1:20].min(), values[1:20].max())
