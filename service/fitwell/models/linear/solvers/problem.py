"""Factors with the penalty that a request's options lay on them."""

import math
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.errors import DegenerateData, InvalidRequest, pointer_to
from fitwell.models.linear.design import Design
from fitwell.models.linear.factor import Factor, Factors, exponent_of, rescale
from fitwell.models.linear.factoring import ranked
from fitwell.models.linear.passes import Mask
from fitwell.models.linear.solvers.continuation import Descent
from fitwell.models.linear.solvers.penalty import GREATEST_PENALTY, Penalty
from fitwell.models.linear.solvers.ridge import Ridge
from fitwell.models.linear.state import EXPONENT, NORM, STATES
from fitwell.numerics.jit import BOOL, MATRIX, jitable, kernel, subroutine
from fitwell.numerics.tables import Table
from fitwell.runtime.budget import checkpoint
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

    @staticmethod
    def at(factors: Factors, options: TermSettings, series: int) -> "PenalisedProblem":
        """The problem of one series, on whose factor the options have been posed."""
        own = factors.records[series]
        roots = float(own["tau_root"]), float(own["mu_root"]), float(own["objective_root"])
        penalty = Penalty(*own["penalty"])
        return PenalisedProblem(factors.at(series), options, penalty, own["scales"], *roots)

    def posed(self) -> Factors:
        """This problem in the form that the stages take."""
        roots = {name: getattr(self, name) for name in ("tau_root", "mu_root", "objective_root")}
        return Factors.of(self.factor, penalty=self.penalty, scales=self.scales, **roots)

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
        unranked = not len(self.factor.orthonormal)
        return self if unranked and self.smooth.is_well_conditioned else self.ranked()


@jitable
def in_solver_units(penalty: float, root: float) -> float:
    return min(penalty * root * root, GREATEST_PENALTY)


def term_settings(
    design: Design,
    spec: LinearOptions,
    standardize: bool = True,
    factors: Mapping[str, float] | None = None,
) -> TermSettings:
    """Read a spec's bounds and penalty factors. Names that are not among the terms are passed over,
    since a lower degree lacks some."""
    alike = _all_alike(design.count, spec.nonnegative, standardize)
    if not (factors or spec.bounds):
        return alike
    table, least = alike.table.copy(), 0.0 if spec.nonnegative else -math.inf
    for _, terms, share in _by_term(design, factors or {}):
        table[0, terms] = share
    for name, terms, bound in _by_term(design, spec.bounds):
        if max(bound.min, least) > bound.max:
            reason = "its `min`" if bound.min > bound.max else "the 0 that `nonnegative` asks for"
            message = f"The `max` of `{name}` is below {reason}."
            raise InvalidRequest(message, pointer_to("bounds", name))
        table[1, terms], table[2, terms] = max(bound.min, least), bound.max
    bounded, has_factors = spec.nonnegative or bool(spec.bounds), bool(factors)
    return TermSettings(
        table, bounded, standardize, has_factors, has_factors and not table[0].any()
    )


@lru_cache(maxsize=64)
def _all_alike(terms: int, nonnegative: bool, standardize: bool) -> TermSettings:
    table = np.tile([[1.0], [0.0 if nonnegative else -math.inf], [math.inf]], terms)
    return TermSettings(table, nonnegative, standardize, False, False)


def pose(factors: Factors, options: TermSettings) -> None:
    """Lay the options on each factor, in its units."""
    fault = _pose_each(factors.states, options.table, options.standardize)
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


def pose_one(factor: Factor, options: TermSettings) -> PenalisedProblem:
    pose(factors := Factors.of(factor), options)
    return PenalisedProblem.at(factors, options, 0)


def breaks_bounds(factors: Factors) -> Mask:
    """Whether the solution of each series lies outside the bounds that were posed."""
    states = factors.records
    slopes = states["solution"][:, 0, 1:]
    lower = states["penalty"][:, 2]
    upper = states["penalty"][:, 3]
    return np.asarray(~((lower <= slopes) & (slopes <= upper)).all(axis=1))


def _by_term(design: Design, values: Mapping[str, T]) -> Iterator[tuple[str, Indices, T]]:
    """A category comes before its levels, so that a level's own value overrides it."""
    found = [(name, design.columns_of(name), value) for name, value in values.items()]
    known = [(name, terms, value) for name, terms, value in found if terms is not None]
    return iter(sorted(known, key=lambda entry: (-len(entry[1]), len(entry[0]))))


@kernel(STATES, MATRIX, BOOL, allocates=False)
def _pose_each(states: Table, options: Array, standardize: bool) -> int:
    """Write each penalty. It stops at the first fault, which it returns."""
    for s in range(len(states)):
        state, penalty, term_stats = states[s], states[s].penalty, states[s].term_stats
        common = _scale_terms(term_stats, state.weight, standardize, state.scales)
        if math.isnan(common):
            return _SCALES_APART
        y_norm, y_scale = state.column_stats[NORM, -1], state.y_unit
        if standardize:
            y_scale = y_norm / math.sqrt(state.weight) if y_norm > 0.0 else 1.0
        state.tau_root = state.root_unit * common
        state.objective_root = 1.0 / state.root_unit / y_scale
        state.mu_root = state.root_unit * math.sqrt(0.5 * y_scale) * math.sqrt(common)
        for t, scale in enumerate(state.scales):
            exponent = term_stats[EXPONENT, t] - exponent_of(state.y_unit)
            penalty[0, t], penalty[1, t] = scale * options[0, t], scale * options[0, t] * scale
            penalty[2, t] = lower = rescale(options[1, t], exponent)
            penalty[3, t] = upper = rescale(options[2, t], exponent)
            if max(options[1, t], -options[2, t]) > 0.0:  # so that the weight cannot be 0
                distance = max(lower, -upper)
                if distance < _TINY or not distance * term_stats[NORM, t] < _LOST * (y_norm or 1.0):
                    return _BOUND_LOST
    return _SOUND


@subroutine()
def _scale_terms(term_stats: Array, weight: float, standardize: bool, scales: Array) -> float:
    """Fill in what each weight is multiplied by in the penalty, but for a power of two that they
    have in common. Returns that, or NaN if the scales are too far apart for float64."""
    low, high = math.inf, -math.inf
    for t in range(0 if standardize else len(scales)):
        if term_stats[NORM, t] > 0.0:
            low, high = min(low, term_stats[EXPONENT, t]), max(high, term_stats[EXPONENT, t])
    middle = 0.0 if low > high else max(-1e3, min(1e3, (low + high) // 2.0))
    for t in range(len(scales)):
        if term_stats[NORM, t] == 0.0:
            scales[t] = 1.0
        elif standardize:
            scales[t] = term_stats[NORM, t] / math.sqrt(weight)
        else:
            scales[t] = rescale(1.0, middle - term_stats[EXPONENT, t])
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
    columns = factor.term_columns[:-1]
    terms = eligible.nonzero()[0]
    slack = 2 * factor.term_noise / l1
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
