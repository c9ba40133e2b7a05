"""Ridge regression: by Cholesky where that is safe, and otherwise by a singular value
decomposition, which serves every ridge at once."""

import math
from functools import cached_property

import numpy as np
import scipy.linalg

from fitwell.arrays import Array
from fitwell.models.linear.factor import NOTHING, SAFE_INFLATION, Estimates, Factor
from fitwell.models.linear.factoring import STEP_CELLS, row_gram
from fitwell.models.linear.passes import multiply
from fitwell.numerics.jit import FLOAT, MATRIX, VECTOR, VECTOR_OUT, jitable, kernel, subroutine
from fitwell.numerics.matrices import MOST_SWEEPS, cholesky, gram_of, invert_triangle, jacobi_sweep
from fitwell.numerics.vectors import add_multiple, dot, set_multiple, vector
from fitwell.runtime.budget import checkpoint
from fitwell.runtime.threads import spans

# Past this mean variance inflation factor the solution is corrected once, by what it leaves of
# its equations. That is taken from the columns, and so wins back the digits that squaring lost.
_WORTH_REFINING = 10.0

# Up to this rank, Jacobi's method costs little more than LAPACK's overhead.
_SMALL_RANK = 6
# From this rank it takes minutes, so the normal equations may lose this factor, half the digits,
# which one step of refinement wins back.
_LARGE_RANK, _LARGE_INFLATION = 500, 1e8
# A part of an unpenalised column below this share of it is rounding.
_RANK_TOLERANCE = 1e-13


def lengths_of(factor: Factor) -> Array:
    """The norm of each term, or 1 for a constant one."""
    return np.where(factor.term_norms > 0.0, factor.term_norms, 1.0)


@jitable
def bearable_inflation(rank: int) -> float:
    """The most that the normal equations may lose."""
    return SAFE_INFLATION if rank < _LARGE_RANK else _LARGE_INFLATION


@jitable
def prefers_dual(terms: int, rank: int) -> bool:
    """Whether the system of the rows is so much smaller that it is the one to solve."""
    return terms > 2 * rank > 0


class Ridge:
    """Minimises ‖y − Fw‖² + ridge·Σ l2·w². Z is F with each column divided by √l2.

    Terms whose l2 is 0 are projected out of the others first, and then fit what those leave.
    """

    def __init__(self, factor: Factor, l2: Array) -> None:
        self._factor, self._l2 = factor, l2
        self._inflation = bearable_inflation(factor.rank)

    def by_dual(self, ridge: float) -> Estimates | None:
        """Solve a wide design by Cholesky's method on its rows. None if that does not serve."""
        factor = self._factor
        if not (prefers_dual(factor.count, factor.rank) and self._l2.all()):
            return None
        slopes, fitted = np.zeros((1, factor.count)), np.zeros((1, factor.rank))
        inflation = solve_ridge(
            factor.term_columns, self._l2, ridge, self.row_gram, slopes[0], fitted[0]
        )
        return factor.complete(slopes, fitted) if inflation <= self._inflation else None

    def fits(self, ridges: Array) -> Estimates:
        """Solve at each ridge by the decomposition. The factor must be ranked, unless it
        `is_well_conditioned`."""
        (values, left, right), factor = self._svd, self._factor
        y = left @ factor.term_columns[-1]
        shares = y / (values + ridges[:, None] / values)
        fitted = multiply(y / (1.0 + 1.0 / self._strengths(ridges)), left)
        if right is not None:
            slopes = multiply(shares, right) / self._scales
        else:
            slopes = self._from_dual(shares / values)
            if values[-1] ** 2 > SAFE_INFLATION * values[0] ** 2:
                reached = multiply(multiply(slopes, factor.term_columns[:-1]), left.T)
                rest = y - reached - shares * (ridges[:, None] / values)
                step = rest / (values * values + ridges[:, None])
                slopes += self._from_dual(step)
                fitted = multiply(reached + step * values * values, left)
        if len(spanned := self._unpenalised[0]):
            free, along = self._l2 == 0.0, spanned @ factor.term_columns[-1]
            rest = along - slopes @ (factor.term_columns[:-1] @ spanned.T)
            units = lengths_of(factor)[free]
            columns = factor.term_columns[:-1][free] @ spanned.T / units[:, None]
            slopes[:, free] = rest @ np.linalg.pinv(columns, rtol=0.0) / units
            fitted += along @ spanned
        return factor.complete(slopes, fitted)

    def shrinkage(self, ridges: Array) -> tuple[Array, Array]:
        """Orthonormal rows, and for each ridge the share of y along each that is left unfitted."""
        spanned, unfitted = self._unpenalised[0], 1.0 / (1.0 + self._strengths(ridges))
        if not len(spanned):
            return self._svd[1], unfitted
        return np.vstack([self._svd[1], spanned]), np.pad(unfitted, ((0, 0), (0, len(spanned))))

    @property
    def singular_values(self) -> Array:
        return self._svd[0]

    @property
    def is_well_conditioned(self) -> bool:
        """Whether the eigenvectors of ZZᵀ serve. If so, the factor's rows are independent."""
        if self._columns.shape[1] <= _SMALL_RANK:
            return False
        squares = self._eigen[0]
        return bool(squares[0] * self._inflation > squares[-1])

    @cached_property
    def row_gram(self) -> Array:
        return row_gram(self._columns, self._scales)

    def _from_dual(self, duals: Array) -> Array:
        """The slopes diag(1/l2)·Fᵀα, for rows of α along the left singular vectors."""
        slopes = multiply(multiply(duals, self._svd[1]), self._factor.term_columns[:-1].T)
        slopes /= self._scales
        slopes /= self._scales
        return slopes

    def _strengths(self, ridges: Array) -> Array:
        strengths: Array = (self.singular_values / np.sqrt(ridges)[:, None]) ** 2
        return strengths

    @cached_property
    def _scales(self) -> Array:
        return np.sqrt(np.where(self._l2 > 0.0, self._l2, np.inf))

    @cached_property
    def _unpenalised(self) -> tuple[Array, Array | None]:
        """Orthonormal rows that span the unpenalised terms, and those that complete them."""
        factor = self._factor
        free = np.flatnonzero((self._l2 == 0.0) & (factor.term_norms > 0.0))
        if not len(free):
            return NOTHING, None
        columns = factor.term_columns[free].T / factor.term_norms[free]
        vectors, triangle, _ = scipy.linalg.qr(columns, pivoting=True)
        rank = np.count_nonzero(abs(triangle.diagonal()) > _RANK_TOLERANCE)
        return vectors.T[:rank], vectors.T[rank:]

    @cached_property
    def _columns(self) -> Array:
        columns, others = self._factor.term_columns[:-1], self._unpenalised[1]
        return columns if others is None else multiply(columns, others.T)

    @cached_property
    def _eigen(self) -> tuple[Array, Array]:
        """The rising eigenvalues of ZZᵀ, and its eigenvectors as rows. If it overflowed, they are
        NaN and the identity."""
        gram = self.row_gram
        checkpoint()
        if not np.isfinite(gram).all():
            return np.full(len(gram), np.nan), np.eye(len(gram))
        squares, vectors = np.linalg.eigh(gram)
        return squares, vectors.T

    @cached_property
    def _svd(self) -> tuple[Array, Array, Array | None]:
        """Singular values, and rows of left and right vectors. The last follow from the others
        unless they come from Jacobi's method, which keeps the least values' digits."""
        right = None
        if self.is_well_conditioned:
            values, left = np.sqrt(self._eigen[0]), self._eigen[1]
        else:
            rows = (self._columns / self._scales[:, None]).T
            left = np.eye(len(rows))
            # The eigenvectors save most rotations, but would bury rows that shrink steadily.
            if len(rows) > _SMALL_RANK and not self._factor.basis.design.layout.mixed:
                left = self._eigen[1]
                rows = multiply(left, rows)
            values, left, right = _jacobi(np.ascontiguousarray(rows), left)
        checkpoint()
        others = self._unpenalised[1]
        return values, left if others is None else multiply(left, others), right


def _jacobi(rows: Array, left: Array) -> tuple[Array, Array, Array]:
    """Rotate the rows until they are orthogonal, and `left` alike."""
    left = left.copy()
    for _ in range(MOST_SWEEPS):
        rotations = 0
        for span in spans(len(rows), 1 + STEP_CELLS // (2 * rows.size + 1)):
            checkpoint()
            rotations += jacobi_sweep(rows, left, rows.shape[1], span.start, span.stop)
        if not rotations:
            break
    values = np.maximum(np.hypot.reduce(rows, axis=1), np.finfo(float).tiny)
    return values, left, rows / values[:, None]


@subroutine(allocates=True)
def _invert(gram: Array) -> float:
    """Leaves the inverse of Cholesky's triangle. Returns the sum of the variance inflation
    factors, which bounds the loss of precision."""
    norms = vector(len(gram))
    for i in range(len(gram)):
        norms[i] = math.sqrt(gram[i, i])
    return invert_triangle(gram, norms) if cholesky(gram) else math.inf


@subroutine(allocates=True)
def _solve(inverse: Array, right: Array) -> Array:
    out = vector(len(inverse))
    for j in range(len(inverse)):
        add_multiple(out[: j + 1], dot(inverse[j, : j + 1], right), inverse[j])
    return out


@kernel(MATRIX, VECTOR, FLOAT, MATRIX, VECTOR_OUT, VECTOR_OUT)
def solve_ridge(
    columns: Array, l2: Array, ridge: float, row_gram: Array, w: Array, fitted: Array
) -> float:
    """Minimise ‖y − Fw‖² + ridge·Σ l2·w². Fills in w, from zeros, and Fw. Returns the inflation.

    It solves for w, unless `row_gram`, the matrix F·diag(1/l2)·Fᵀ, is given.
    """
    terms, rows, dual = len(l2), columns.shape[1], len(row_gram) > 0
    rest, correlations = vector(rows), vector(terms)
    gram = row_gram.copy() if dual else gram_of(columns[:terms])
    for i in range(len(gram)):
        gram[i, i] += ridge if dual else ridge * l2[i] if gram[i, i] > 0.0 else 1.0
    inflation = _invert(gram)
    set_multiple(rest, 1.0, columns[terms])
    set_multiple(fitted, 1.0 if dual else 0.0, rest)
    for step in range(2 if inflation > _WORTH_REFINING * len(gram) else 1):
        if dual:
            for t in range(terms if step else 0):
                add_multiple(rest, -w[t], columns[t])
            change = _solve(gram, rest)
            for t in range(terms):
                w[t] += dot(change, columns[t]) / l2[t]
            add_multiple(fitted, -ridge, change)
            set_multiple(rest, 1.0, fitted)
        else:
            for t in range(terms):
                correlations[t] = dot(rest, columns[t]) - ridge * l2[t] * w[t]
            change = _solve(gram, correlations)
            add_multiple(w, 1.0, change)
            for t in range(terms):
                add_multiple(fitted, change[t], columns[t])
            set_multiple(rest, 1.0, columns[terms])
            add_multiple(rest, -1.0, fitted)
    return inflation
