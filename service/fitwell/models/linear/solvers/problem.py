"""Factors with the penalty that a request's options lay on them."""

import math
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.errors import DegenerateData, InvalidRequest, pointer_to
from fitwell.models.linear.design import Design
from fitwell.models.linear.factor import (
    EXPONENT,
    FIGURES_OUT,
    NORM,
    Factor,
    Factors,
    exponent_of,
    rescale,
)
from fitwell.models.linear.factoring import ranked
from fitwell.models.linear.passes import Mask
from fitwell.models.linear.solvers.continuation import Descent
from fitwell.models.linear.solvers.penalty import GREATEST_PENALTY, Penalty
from fitwell.models.linear.solvers.ridge import Ridge
from fitwell.numerics.jit import (
    BOOL,
    FLOAT,
    MATRICES,
    MATRICES_OUT,
    MATRIX,
    MATRIX_OUT,
    jitable,
    kernel,
    subroutine,
)
from fitwell.runtime.deadline import checkpoint
from fitwell.specs.linear import LinearOptions

T = TypeVar("T")

# A term that is held to this many times the size of y leaves none of its digits.
_LOST = 1e14
_TINY = sys.float_info.min

# Scales up to this power of two either side of 1 have squares well inside float64.
_WIDEST_EXPONENT = 380
# Copies of a term are first sought in this many rows of the factor.
_FEW_ROWS = 8
# What `_pose_each` may find wrong.
_SOUND, _SCALES_APART, _BOUND_LOST = range(3)


class TermSettings(NamedTuple):
    """What a spec says of each term, whatever the rows."""

    table: Array
    """Three rows: the penalty factors, and the lower and upper bounds in the data's units."""
    bounded: bool
    standardize: bool
    has_factors: bool
    is_free: bool
    """Whether every penalty factor is 0."""


@dataclass(slots=True)
class PenalisedProblem:
    """The problem of one series.

    The ratios of the solvers' penalties to the user's τ and μ, and of the user's objective to the
    solvers', are kept as square roots, which stay inside float64.
    """

    factor: Factor
    options: TermSettings
    penalty: Penalty
    scales: Array
    """What each weight is multiplied by in the penalty, before any penalty factor."""
    tau_root: float
    mu_root: float
    objective_root: float
    descent: Descent | None = None
    """Where the last path ended, so that another can go on from there."""
    _smooth: Ridge | None = None

    def ridges(self, taus: Array) -> Array:
        return np.minimum(taus * self.tau_root * self.tau_root, GREATEST_PENALTY)

    def thresholds(self, mus: Array) -> Array:
        return np.minimum(mus * self.mu_root * self.mu_root, GREATEST_PENALTY)

    def ridge(self, tau: float) -> float:
        return in_solver_units(tau, self.tau_root)

    def threshold(self, mu: float) -> float:
        return in_solver_units(mu, self.mu_root)

    @property
    def smooth(self) -> Ridge:
        """The solver of this problem without its bounds and threshold."""
        if self._smooth is None:
            self._smooth = Ridge(self.factor, self.penalty.l2)
        return self._smooth

    @property
    def deviations(self) -> Array | None:
        """The standard deviations of the terms over all the rows, if they are the `scales`."""
        return self.scales if self.options.standardize else None

    def admits(self, slopes: Array) -> Mask:
        """Whether each row of slopes is within the bounds."""
        inside = (self.penalty.lower <= slopes) & (slopes <= self.penalty.upper)
        return np.asarray(inside.all(axis=-1))

    def on(self, factor: Factor, share: float = 1.0) -> "PenalisedProblem":
        """This problem with another factor of the same terms, and a share of the penalties."""
        if factor is self.factor:
            return self
        roots = (
            self.tau_root * math.sqrt(share),
            self.mu_root * math.sqrt(share),
            self.objective_root,
        )
        return PenalisedProblem(factor, self.options, self.penalty, self.scales, *roots)

    def ranked(self) -> "PenalisedProblem":
        return self.on(ranked(self.factor))

    def decomposable(self) -> "PenalisedProblem":
        """This problem on a factor whose rows are independent. A wide factor is ranked only if
        they may not be, since that costs as much as decomposing it."""
        unranked = not len(self.factor.functions)
        return self if unranked and self.smooth.is_well_conditioned else self.ranked()


@dataclass(slots=True)
class PenalisedProblems:
    """The problems of several series: the numbers of each, with a first axis for the series."""

    factors: Factors
    options: TermSettings
    penalties: Array
    scales: Array
    roots: Array
    alone: PenalisedProblem | None = None
    """That of a factor which is alone. It keeps the decompositions that it has made."""

    @staticmethod
    def of(problem: PenalisedProblem, factors: Factors) -> "PenalisedProblems":
        roots = np.array([[problem.tau_root, problem.mu_root, problem.objective_root]])
        return PenalisedProblems(
            factors,
            problem.options,
            np.array([problem.penalty]),
            problem.scales[None],
            roots,
            problem,
        )

    def at(self, series: int) -> PenalisedProblem:
        if self.alone is not None:
            return self.alone
        own = self.factors.at(series), self.options, Penalty(*self.penalties[series])
        problem = PenalisedProblem(*own, self.scales[series], *self.roots[series].tolist())
        self.alone = problem if self.factors.alone else None
        return problem

    def admit(self, weights: Array) -> Mask:
        """Whether the weights of each series, the intercept first, are within its bounds."""
        _, _, lower, upper = self.penalties.swapaxes(0, 1)
        return np.asarray(((lower <= weights[:, 1:]) & (weights[:, 1:] <= upper)).all(axis=1))


@jitable
def in_solver_units(penalty: float, root: float) -> float:
    return min(penalty * root * root, GREATEST_PENALTY)


def term_settings(
    design: Design,
    spec: LinearOptions,
    standardize: bool = True,
    factors: Mapping[str, float] | None = None,
) -> TermSettings:
    """Names that are not among the terms are passed over, since a lower degree lacks some."""
    table, least = np.empty((3, design.count)), 0.0 if spec.nonnegative else -math.inf
    table[0], table[1], table[2] = 1.0, least, math.inf
    for _, terms, share in _by_term(design, factors) if factors else ():
        table[0, terms] = share
    for name, terms, bound in _by_term(design, spec.bounds) if spec.bounds else ():
        if max(bound.min, least) > bound.max:
            reason = "its `min`" if bound.min > bound.max else "the 0 that `nonnegative` asks for"
            message = f"The `max` of `{name}` is below {reason}."
            raise InvalidRequest(message, pointer_to("bounds", name))
        table[1, terms], table[2, terms] = max(bound.min, least), bound.max
    bounded, has_factors = spec.nonnegative or bool(spec.bounds), bool(factors)
    return TermSettings(
        table, bounded, standardize, has_factors, has_factors and not table[0].any()
    )


def pose(factors: Factors, options: TermSettings) -> PenalisedProblems:
    """Lay the options on each factor, in its units."""
    (count, _, terms), bases = factors.term_sizes.shape, factors.bases
    posed = np.empty((count, 4, terms)), np.empty((count, terms)), np.empty((count, 3))
    sizes = factors.figures, factors.sizes, factors.term_sizes, bases.y_unit, bases.root_unit
    fault = _pose_each(*sizes, options.table, options.standardize, *posed)
    if fault == _SCALES_APART:
        raise DegenerateData(
            "The terms differ in size by more than one penalty can span in float64. "
            "Leave `standardize` true, or change the units of `x`.",
            "/standardize",
        )
    if fault == _BOUND_LOST:
        raise DegenerateData(
            "A bound keeps a weight from 0 by an amount that float64 cannot set beside the data. "
            "Bounds are in the units of `y` over those of the term.",
            "/bounds",
        )
    return PenalisedProblems(factors, options, *posed)


def pose_one(factor: Factor, options: TermSettings) -> PenalisedProblem:
    return pose(Factors.of(factor), options).at(0)


def _by_term(design: Design, values: Mapping[str, T]) -> Iterator[tuple[str, Indices, T]]:
    """A category comes before its levels, so that a level's own value overrides it."""
    found = [(name, design.columns_of(name), value) for name, value in values.items()]
    known = [(name, terms, value) for name, terms, value in found if terms is not None]
    return iter(sorted(known, key=lambda entry: (-len(entry[1]), len(entry[0]))))


@kernel(
    FIGURES_OUT,
    MATRICES,
    MATRICES,
    FLOAT,
    FLOAT,
    MATRIX,
    BOOL,
    MATRICES_OUT,
    MATRIX_OUT,
    MATRIX_OUT,
    allocates=False,
)
def _pose_each(
    figures: Any,
    sizes: Array,
    term_sizes: Array,
    y_unit: float,
    root_unit: float,
    options: Array,
    standardize: bool,
    penalties: Array,
    scales: Array,
    roots: Array,
) -> int:
    """Fill in the arrays of `PenalisedProblems`. It stops at the first fault, which it returns."""
    for s, own in enumerate(figures):
        common = _scale_terms(term_sizes[s], own.weight, standardize, scales[s])
        if math.isnan(common):
            return _SCALES_APART
        y_norm = sizes[s, NORM, -1]
        y_scale = (
            (y_norm / math.sqrt(own.weight) if y_norm > 0.0 else 1.0) if standardize else y_unit
        )
        roots[s, 0], roots[s, 2] = root_unit * common, 1.0 / root_unit / y_scale
        roots[s, 1] = root_unit * math.sqrt(0.5 * y_scale) * math.sqrt(common)
        for t, scale in enumerate(scales[s]):
            exponent = term_sizes[s, EXPONENT, t] - exponent_of(y_unit)
            l1, lower, upper = (
                scale * options[0, t],
                rescale(options[1, t], exponent),
                rescale(options[2, t], exponent),
            )
            penalties[s, 0, t], penalties[s, 1, t] = l1, l1 * scale
            penalties[s, 2, t], penalties[s, 3, t] = lower, upper
            if max(options[1, t], -options[2, t]) > 0.0:  # so that the weight cannot be 0
                distance = max(lower, -upper)
                if distance < _TINY or not distance * term_sizes[s, NORM, t] < _LOST * (
                    y_norm or 1.0
                ):
                    return _BOUND_LOST
    return _SOUND


@subroutine()
def _scale_terms(term_sizes: Array, weight: float, standardize: bool, scales: Array) -> float:
    """Fill in what each weight is multiplied by in the penalty, but for a power of two that they
    have in common. Returns that, or NaN if the scales are too far apart for float64."""
    low, high = math.inf, -math.inf
    for t in range(0 if standardize else len(scales)):
        if term_sizes[NORM, t] > 0.0:
            low, high = min(low, term_sizes[EXPONENT, t]), max(high, term_sizes[EXPONENT, t])
    middle = 0.0 if low > high else max(-1e3, min(1e3, (low + high) // 2.0))
    for t in range(len(scales)):
        if term_sizes[NORM, t] == 0.0:
            scales[t] = 1.0
        elif standardize:
            scales[t] = term_sizes[NORM, t] / math.sqrt(weight)
        else:
            scales[t] = rescale(1.0, middle - term_sizes[EXPONENT, t])
    return (
        rescale(1.0, -middle) if max(high - middle, middle - low) <= _WIDEST_EXPONENT else math.nan
    )


def originals(problem: PenalisedProblem) -> Indices:
    """For each term, the first that has the same column, cost and bounds: itself, if none does."""
    factor, (l1, _, lower, upper) = problem.factor, problem.penalty
    first, least = np.arange(factor.count), lower.min()
    if len(factor.pivots) == factor.count or least not in (0.0, -np.inf):
        return first
    eligible = (factor.term_norms > 0.0) & (l1 > 0.0) & (lower == least) & (upper == np.inf)
    columns, terms, slack = (
        factor.term_columns[:-1],
        eligible.nonzero()[0],
        2 * factor.term_noise / l1,
    )
    # Copies are neighbours along any direction. One that takes few rows usually shows none.
    for rows in (min(_FEW_ROWS, factor.rank), factor.rank):
        probe = np.sin(np.arange(1.0, rows + 1) ** 2)
        marks = columns[:, :rows] @ (probe / np.linalg.norm(probe)) / l1
        signs = np.copysign(1.0, marks) if least else np.ones(len(marks))
        order = terms[np.argsort((signs * marks)[terms])]
        close = np.diff((signs * marks)[order]) <= slack[order[1:]] + slack[order[:-1]]
        if not close.any():
            return first
    edges = np.flatnonzero(np.diff(close, prepend=False, append=False))
    dependent = np.isin(first, factor.pivots, invert=True)
    for start, stop in edges.reshape(-1, 2):
        run = np.sort(order[start : stop + 1])
        while len(run) > 1:
            checkpoint()
            scaled = columns[run] * (signs[run] / l1[run])[:, None]
            same = np.linalg.norm(scaled - scaled[0], axis=1) <= slack[run] + slack[run[0]]
            same &= dependent[run]
            first[run[same]] = run[0]
            run = run[1:][~same[1:]]
    return first


def movable_norms(problem: PenalisedProblem, first: Indices | None) -> Array:
    """The norm of each term, or 0 for a copy, as the solvers take them."""
    norms = problem.factor.term_norms
    return norms if first is None else norms * (first == np.arange(len(first)))
