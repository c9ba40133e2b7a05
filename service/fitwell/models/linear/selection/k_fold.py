"""k-fold cross-validation: which rows are held out together, and the errors of fits on the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate
from operator import add
from typing import NamedTuple

import numpy as np

from fitwell.arrays import Array, Indices, or_empty
from fitwell.data import Data, Rows
from fitwell.models.linear.design import Basis
from fitwell.models.linear.factor import Factor
from fitwell.models.linear.factoring import by_cholesky, factor_part, from_stack, is_wide_design
from fitwell.models.linear.passes import Mask, Without, merge_present, over_rows, positions
from fitwell.models.linear.selection.paths import Path, Scores, score, tally, tally_errors
from fitwell.models.linear.solvers.continuation import is_large
from fitwell.models.linear.solvers.problem import PenalisedProblem
from fitwell.models.linear.state import state_with
from fitwell.models.linear.summaries import (
    Grams,
    Stack,
    centred_rows,
    grams_of,
    merge_grams,
    rss_from,
)
from fitwell.runtime.budget import checkpoint, reserve
from fitwell.runtime.threads import parallel_map, thread_count

NEVER_HELD_OUT = -1
# With more groups than this, one sort finds their rows faster than a scan for each.
_FEW_GROUPS = 20

# A matrix is kept for each fold if they are this few, or hold no more numbers than this.
_FEW_FOLDS, _MOST_CELLS = 10, 2**22
# Folds are worth a thread each from this size of factor.
_THREADED_CELLS = 2**11


@dataclass(frozen=True, slots=True)
class Folds:
    """The rows in groups, of which the last few are the folds."""

    of: Callable[[Data], Indices]
    """The group of each row."""
    sizes: Indices
    first: int = 0
    """The groups before this one are never held out."""
    forward: bool = False
    """Whether a fold is predicted from the groups before it, instead of from all the others."""

    @property
    def held_out(self) -> range:
        return range(self.first, len(self.sizes))

    def training_rows(self, rows: Rows, fold: int) -> Without:
        n = self.sizes[:fold].sum() if self.forward else rows.n - self.sizes[fold]
        return Without(rows, partial(self.unseen, fold), 1, int(n))

    def unseen(self, fold: int, data: Data) -> Indices:
        """1 for each row that the fit of this fold may not use."""
        groups = self.of(data)
        return (groups >= fold if self.forward else groups == fold).astype(np.int64)

    def members(self, data: Data) -> list[Indices]:
        """The rows of each group."""
        groups, count = self.of(data), len(self.sizes)
        if count <= _FEW_GROUPS:
            return [np.flatnonzero(groups == group) for group in range(count)]
        order = np.argsort(groups, kind="stable")
        return np.split(order, np.searchsorted(groups[order], np.arange(1, count)))


def shuffled_folds(n: int, count: int, seed: int) -> Folds:
    """Each run of `count` rows is dealt to the folds, starting from one drawn at random.

    So sizes differ by at most 1, and a row's fold depends on nothing but its position.
    """
    key = np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    last = _deal(count, key, np.arange(n - n % count, n))
    return Folds(partial(_dealt, count, key), n // count + np.bincount(last, minlength=count))


def forward_folds(n: int, count: int) -> Folds:
    """Equal runs of rows after a first one that takes the remainder, as in scikit-learn's
    `TimeSeriesSplit`."""
    size = n // (count + 1)
    sizes = np.array([n - count * size] + [size] * count)
    return Folds(partial(_run_of, np.cumsum(sizes)), sizes, 1, True)


def given_folds(labels: Indices, forward: bool) -> Folds:
    """Make folds in the order of their labels. Going forward, the first is never held out."""
    kept = labels == NEVER_HELD_OUT
    ordered = np.where(kept, np.iinfo(np.int64).min, labels)
    _, groups, sizes = np.unique(ordered, return_inverse=True, return_counts=True)
    return Folds(partial(_listed, groups), sizes, int(forward or kept.any()), forward)


def _listed(groups: Indices, data: Data) -> Indices:
    return groups[data.start : data.start + data.n]


def _run_of(ends: Indices, data: Data) -> Indices:
    return np.searchsorted(ends, positions(data), side="right")


def _dealt(count: int, key: np.uint64, data: Data) -> Indices:
    return _deal(count, key, positions(data))


def _deal(count: int, key: np.uint64, rows: Indices) -> Indices:
    """The draw for each run is its number mixed as in SplitMix64."""
    draw = (rows // count).astype(np.uint64) + key
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        draw = (draw ^ (draw >> np.uint64(shift))) * np.uint64(multiplier)
    return (rows + (draw >> np.uint64(32)).astype(np.int64)) % count


class _Trained(NamedTuple):
    basis: Basis
    coefficients: Array
    training_mse: Array


class KFold:
    """Scores path after path of one problem, on the same folds. It reads the rows for each."""

    def __init__(self, rows: Rows, folds: Folds, problem: PenalisedProblem) -> None:
        self._rows, self._folds, self._problem = rows, folds, problem
        self._threaded = isinstance(rows, Data) and problem.factor.columns.size >= _THREADED_CELLS
        count = len(folds.held_out)
        self._keeps = count <= _FEW_FOLDS or count * problem.factor.columns.size <= _MOST_CELLS
        self._kept: dict[int, PenalisedProblem] = {}

    def __call__(self, path: Path) -> Scores:
        folds = self._folds.held_out
        train = partial(self._train, path, path.interpolating(self._problem.factor, 0))
        trained = parallel_map(train, folds) if self._threaded else list(map(train, folds))
        rss, weights = self._errors(trained)
        training_mse = np.array([each.training_mse for each in trained]).sum(axis=0) / len(folds)
        return score(tally(rss.T / weights, weights), len(folds), training_mse)

    def _train(self, path: Path, undefined: Mask, fold: int) -> _Trained:
        checkpoint()
        if (problem := self._kept.get(fold)) is None:
            factor = self._factor(fold)
            problem = self._problem.on(factor, factor.weight / self._problem.factor.weight)
        if self._keeps:
            self._kept[fold] = problem
        factor = problem.factor
        wanted = ~(undefined | path.interpolating(factor, 1))
        if wanted.all():
            _, coefficients, rss = path.fits(problem)
        else:
            coefficients = np.full((len(wanted), factor.count + 1), np.nan)
            rss = np.full(len(wanted), np.nan)
            if wanted.any():
                _, coefficients[wanted], rss[wanted] = path.only(wanted).fits(problem)
        return _Trained(factor.basis, coefficients, rss / factor.weight)

    def _factor(self, fold: int) -> Factor:
        """The factor of the rows that predict a fold."""
        return factor_part(self._folds.training_rows(self._rows, fold), self._problem.factor.basis)

    def _errors(self, trained: list[_Trained]) -> tuple[Array, Array]:
        """Each fold's held-out RSS for each fit, and its weight."""
        work = partial(_tally_folds, self._folds, trained)
        sums = over_rows(self._rows, work, add, sum(trained[0].coefficients.shape))
        return sums[:, 1], sums[:, 0, 0]


class _ByGrams(KFold):
    """Reads a tall design once, into a Gram matrix for each fold, unless those lose digits."""

    def __init__(self, rows: Rows, folds: Folds, problem: PenalisedProblem) -> None:
        super().__init__(rows, folds, problem)
        whole, size = problem.factor, problem.factor.count + 2
        work = partial(_group_grams, whole.basis, folds)
        found = over_rows(rows, work, _merge_each, size, len(folds.sizes) * size * size)
        grams = [gram for (gram,) in found]
        self._held, self._training = grams[folds.first :], _training_grams(grams, folds.forward)

    def _factor(self, fold: int) -> Factor:
        whole, n = self._problem.factor, self._folds.training_rows(self._rows, fold).n
        if not is_wide_design(whole.basis.design, n):
            factors, _ = by_cholesky(
                whole.basis.design,
                state_with(whole.basis),
                self._training[fold],
                np.array([0, n]),
                False,
            )
            if not factors.records["ill_conditioned"].item():
                factor = factors.at(0)
                factor.basis = whole.basis
                return factor
        return super()._factor(fold)

    def _errors(self, trained: list[_Trained]) -> tuple[Array, Array]:
        if all(each.basis is self._problem.factor.basis for each in trained):
            pairs = zip(self._held, trained, strict=True)
            found = [rss_from(gram, each.coefficients) for gram, each in pairs]
            if len(rss := [each for each in found if each is not None]) == len(trained):
                return np.array(rss), np.array([gram.matrix.item(0) for gram in self._held])
        return super()._errors(trained)


class _ByStack(KFold):
    """Reads a large design of few rows once, into a stack from which each fold takes its own."""

    def __init__(self, data: Data, folds: Folds, problem: PenalisedProblem) -> None:
        super().__init__(data, folds, problem)
        self._data = data
        held = len(folds.held_out) if self._keeps else thread_count()
        reserve(int(8 * data.n * problem.factor.count * (1 + held * (1 - 1 / len(folds.sizes)))))
        self._members = folds.members(data)[folds.first :]
        self._stack = _stack_of(data, problem.factor)

    def _factor(self, fold: int) -> Factor:
        kept = np.flatnonzero(self._folds.unseen(fold, self._data) == 0)
        part = self._stack._replace(matrix=self._stack.matrix.take(kept, axis=1, mode="clip"))
        return from_stack(len(kept), self._problem.factor.basis, part, triangular=False)

    def _errors(self, trained: list[_Trained]) -> tuple[Array, Array]:
        (stack, origin, _), rss = self._stack, []
        for members, (_, coefficients, _) in zip(self._members, trained, strict=True):
            used = np.flatnonzero(coefficients[:, 1:].any(axis=0)) + 1
            offsets = coefficients[:, 0] + coefficients[:, used] @ origin[used] - origin[-1]
            errors = coefficients[:, used] @ stack[np.ix_(used, members)] - stack[-1, members]
            errors += np.outer(offsets, stack[0, members])
            rss.append(np.einsum("ij,ij->i", errors, errors))
        return np.array(rss), np.array([(stack[0, rows] ** 2).sum() for rows in self._members])


def k_fold(rows: Rows, folds: Folds, sparse: bool, problem: PenalisedProblem) -> KFold:
    """Choose the cheapest way to score these folds. `sparse` says that the paths are a lasso's,
    which gains little from a triangle."""
    whole, size = problem.factor, problem.factor.count + 2
    short = whole.roots is not None or (sparse and rows.n <= 2 * size)
    if short and is_large(whole) and isinstance(rows, Data) and not whole.basis.design.layout.mixed:
        return _ByStack(rows, folds, problem)
    few = len(folds.held_out) <= _FEW_FOLDS and rows.n > 2 * size
    if whole.route != "qr" and rows.n > size and (few or len(folds.sizes) * size**2 <= _MOST_CELLS):
        return _ByGrams(rows, folds, problem)
    return KFold(rows, folds, problem)


def _stack_of(data: Data, whole: Factor) -> Stack:
    """A row for each function and for y, with the rows' weighted values."""
    basis = whole.basis
    if whole.roots is not None:
        return centred_rows(data, basis)
    stack = np.vstack([basis.at(data.x), data.y * basis.y_unit - whole.y_mean])
    origin = np.append(np.zeros(whole.count + 1), whole.y_mean)
    return Stack(stack * np.sqrt(basis.weights(data)), origin, whole.ranges)


def _tally_folds(folds: Folds, trained: list[_Trained], data: Data) -> Array:
    sums = np.zeros((len(trained), 3, len(trained[0].coefficients)))
    for at, members in enumerate(folds.members(data)[folds.first :]):
        if len(members):
            sums[at] = tally_errors(trained[at].basis, trained[at].coefficients, data.take(members))
    return sums


def _group_grams(basis: Basis, folds: Folds, data: Data) -> list[list[Grams]]:
    x, state = basis.design.variables_of(data), state_with(basis)

    def gram(rows: Indices) -> Grams:
        weights = or_empty(None if data.weights is None else data.weights[rows])
        own = x.take(rows, axis=0), data.y[rows], weights, np.array([0, len(rows)])
        return grams_of(basis.design.layout, state, basis.centred, own)

    return [[gram(rows)] if len(rows) else [] for rows in folds.members(data)]


def _merge_each(a: list[list[Grams]], b: list[list[Grams]]) -> list[list[Grams]]:
    return [merge_present(merge_grams, *pair) for pair in zip(a, b, strict=True)]


def _training_grams(grams: list[Grams], forward: bool) -> dict[int, Grams]:
    """The Gram matrix of the rows that predict each fold. It is made by adding, since subtracting
    one from the total could cancel."""
    if forward:
        return dict(enumerate(accumulate(grams[:-1], merge_grams), 1))
    return dict(enumerate(_all_but_each(grams, [])))


def _all_but_each(grams: list[Grams], outside: list[Grams]) -> list[Grams]:
    if len(grams) == 1:
        return outside
    left, right = grams[: len(grams) // 2], grams[len(grams) // 2 :]
    return _all_but_each(left, [reduce(merge_grams, outside + right)]) + _all_but_each(
        right, [reduce(merge_grams, outside + left)]
    )
