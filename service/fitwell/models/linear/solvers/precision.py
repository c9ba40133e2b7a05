"""How far the terms of a fit can cancel, which decides the precision that solves it."""

import math

import numpy as np

from fitwell.arrays import Array
from fitwell.models.linear.passes import Mask
from fitwell.models.linear.solvers.problem import Problem

# float64 keeps seven digits or more of weights whose terms cancel by up to this factor.
_TOLERATED = 1e9
_GREATEST = 1e300


def beyond_float64(
    problem: Problem, thresholds: Array | float, ridges: Array | float, *, cheap: bool = False
) -> Mask:
    """The penalties that need extended precision. Refuses those that it cannot serve.

    float64 gets the fit itself wrong only where the penalty is on the raw weights of a distant
    feature. Elsewhere it costs the weights some digits, which are worth having if `cheap`.
    """
    factor = problem.factor
    beyond: Mask = _by_penalty(problem, thresholds, ridges) > _TOLERATED
    if beyond.any():
        factor.require_distinct_powers(problem.standardize)
        wanted = cheap or (not problem.standardize and factor.distant_feature() is not None)
        wanted = wanted and factor.basis.mixes_terms
        beyond &= wanted and (factor.dof == 0 or _by_data(problem) > _TOLERATED)
    return beyond


def cancelled_digits(problem: Problem, threshold: float, ridge: float) -> int:
    """A bound on those lost down to these penalties. Only they tell dependent terms apart."""
    factor, lost = problem.factor, math.log10(_by_data(problem))
    if len(factor.pivots) < factor.count:
        l1 = problem.penalty.l1
        lengths = factor.term_norms / np.where(l1 > 0.0, l1, problem.scales)
        logs = np.log10(lengths[lengths > 0.0])
        hold = max(math.sqrt(ridge), threshold / (factor.y_norm or math.inf)) or math.inf
        lost += logs.max() - min(logs.min(), math.log10(hold))
    return math.ceil(lost)


def _by_data(problem: Problem) -> float:
    """The most that the terms of any fit can outweigh it."""
    factor = problem.factor
    slopes = factor.to_weights(factor.functions)[1:, 1:]
    most = float((abs(slopes) @ factor.term_norms).max(initial=1.0))
    return most if most < _GREATEST else _GREATEST


def _by_penalty(problem: Problem, thresholds: Array | float, ridges: Array | float) -> Array:
    """The same under each penalty, which at the optimum is no more than ‖y‖²."""
    factor, penalty = problem.factor, problem.penalty
    by_l1 = np.fmax.reduce(factor.term_norms / penalty.l1, initial=0.0) * (
        factor.y_norm or math.inf
    )
    by_l2 = np.fmax.reduce(factor.term_norms / np.sqrt(penalty.l2), initial=0.0)
    bounds: Array = np.atleast_1d(np.fmin(by_l1 / thresholds, by_l2 / np.sqrt(ridges)))
    return bounds
