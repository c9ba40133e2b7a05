"""How rows are held out, and how the best fit is then picked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import TypeAlias

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Data, Rows, require_length
from fitwell.errors import DegenerateData, InvalidRequest
from fitwell.limits import Limits
from fitwell.models.linear.factor import Factor
from fitwell.models.linear.passes import over_rows
from fitwell.models.linear.selection.k_fold import (
    Folds,
    forward_folds,
    given_folds,
    k_fold,
    shuffled_folds,
)
from fitwell.models.linear.selection.leave_one_out import leave_one_out
from fitwell.models.linear.selection.paths import Path, Scores, score, tally_errors
from fitwell.models.linear.solvers.problem import PenalisedProblem
from fitwell.specs.penalised import HoldOutOptions
from fitwell.specs.sweeps import SweepRequest

Scorer: TypeAlias = Callable[[Path], Scores]

DEFAULT_FOLDS = 5
# A bounded fit is made again for each row left out, so on more rows it takes folds instead.
MOST_REFITS = 200
# Errors within this share of the least, or this share of the variance of y, tie with it.
_TIED, _EXACT = 1e-12, 1e-28


@dataclass(frozen=True, slots=True)
class Validator:
    rows: Rows
    rule: str
    folds: Folds | None = None
    held_out: Data | None = None
    """With neither this nor `folds`, each row is left out in turn."""
    sparse: bool = False

    def scorer(self, problem: PenalisedProblem) -> Scorer:
        if self.held_out is not None:
            return partial(_on_held_out, self.held_out, problem)
        if self.folds is None:
            return partial(leave_one_out, self.rows, problem)
        return k_fold(self.rows, self.folds, self.sparse, problem)

    def best(self, complexity: Array | Indices, scores: Scores, factor: Factor) -> tuple[int, int]:
        """The simplest fit of least error, and the simplest that the rule cannot tell from it."""
        errors = np.fmin(scores.mse, np.inf)
        if errors[least := errors.argmin()] == np.inf:
            raise DegenerateData(
                "No fit has a held-out error: each passes through all its rows, or leaves "
                "float64. Add rows or a penalty, or try lower degrees.",
                "/x",
            )

        def simplest_within(bound: float) -> int:
            return int(np.where(errors <= bound, complexity, np.inf).argmin())

        bound = scores.mse[least] * (1.0 + _TIED) + _EXACT * factor.y_norm**2 / factor.weight
        tied = simplest_within(bound)
        if self.rule == "one-std-error" and np.isfinite(scores.std_error[least]):
            return tied, simplest_within(bound + scores.std_error[least])
        return tied, tied


def fit_validator(
    options: HoldOutOptions,
    rows: Rows,
    limits: Limits,
    numbers: int,
    over: str,
) -> Validator:
    """`numbers`: how many weights all the fits of one fold have. `over`: the field to choose."""
    if rows.n < 2:
        raise DegenerateData(
            f"One row is too few to choose `{over}` by cross-validation. Add rows, or "
            f"fit with `{over}` given.",
            "/x",
        )
    forward, linear = options.split == "forward", over in ("degree", "tau")
    bounded = options.nonnegative or options.bounds
    if options.fold_ids is not None:
        folds, pointer = _given(options.fold_ids, forward, rows), "/fold_ids"
        limits.require("max_folds", len(folds.held_out), "folds", pointer)
    elif options.folds or forward or not linear or (bounded and rows.n > MOST_REFITS):
        count, pointer = options.folds or min(DEFAULT_FOLDS, rows.n - forward), "/folds"
        limits.require("max_folds", count, "folds", pointer)
        if count + forward > rows.n:
            first = ", and the first fold needs rows before it" * forward
            message = f"`folds` is {count} but there are only {rows.n} rows{first}."
            raise InvalidRequest(message, pointer)
        folds = (
            forward_folds(rows.n, count) if forward else shuffled_folds(rows.n, count, options.seed)
        )
    else:
        return Validator(rows, options.rule)
    numbers *= len(folds.held_out)
    limits.require("max_response_numbers", numbers, "weights in folds", pointer)
    return Validator(rows, options.rule, folds, sparse=not linear)


def sweep_validator(
    request: SweepRequest, data: Data, held_out: Data | None, limits: Limits, numbers: int
) -> Validator:
    """`numbers`: how many weights its steps have."""
    limits.require("max_response_numbers", numbers, "weights in its steps", "/values")
    if held_out is not None:
        return Validator(data, request.rule, held_out=held_out)
    return fit_validator(request, data, limits, numbers, request.over)


def _given(labels: Indices, forward: bool, rows: Rows) -> Folds:
    if isinstance(rows, Data):
        labels = rows.of_kept_rows("fold_ids", labels)
    require_length("fold_ids", labels, rows.n)
    folds = given_folds(labels, forward)
    if len(folds.sizes) < 2:
        raise InvalidRequest(
            "`fold_ids` must name at least two folds with rows, or one beside rows of -1, which "
            "are never held out.",
            "/fold_ids",
        )
    return folds


def _on_held_out(held_out: Data, problem: PenalisedProblem, path: Path) -> Scores:
    basis, fits = problem.factor.basis, path.fits(problem)
    if held_out.weights is not None:
        basis = replace(basis, root_unit=1.0)
        held_out = replace(held_out, weights=held_out.weights / held_out.weights.max())
    work = partial(tally_errors, basis, fits.coefficients)
    sums = over_rows(held_out, work, add, sum(fits.coefficients.shape))
    return score(sums, held_out.n, fits.rss / problem.factor.weight)
