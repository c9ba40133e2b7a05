"""Of the values that give one and the same curve, those that people expect."""

import math
from collections.abc import Mapping

import numpy as np

from fitwell.arrays import Array
from fitwell.models.curves.search.separable import FEW_STEPS, Candidate, SeparableProblem

# Bounds that leave this share of a period are a whole turn, perhaps written with π as 3.14.
WHOLE_TURN = 0.999


def conventional(problem: SeparableProblem, candidate: Candidate, start: Array) -> Candidate:
    """Each change is tried, and kept only if the fit is as good."""
    candidate = _with_positive_amplitudes(problem, with_positive_widths(problem, candidate, start))
    return _in_order(problem, candidate, start)


def with_positive_widths(
    problem: SeparableProblem, candidate: Candidate, start: Array
) -> Candidate:
    """And frequencies, which take their phase with them. Not those that were started negative."""
    phases = problem.plan.periods
    for k in problem.plan.nonlinear:
        if candidate.values[k] < 0.0 and not start[k] < 0.0 and k not in phases:
            for flipped in [[k], *([k, phase] for phase in phases)]:
                values = candidate.values.copy()
                values[flipped] *= -1.0
                if (twin := problem.descend(values, 0)).ties(candidate):
                    candidate = twin
                    break
    return candidate


def _with_positive_amplitudes(problem: SeparableProblem, candidate: Candidate) -> Candidate:
    def negatives(values: Array) -> int:
        return sum(values.item(k) < 0.0 for k in problem.plan.linear)

    for k, period in problem.plan.periods.items():
        if negatives(candidate.values):
            values = candidate.values.copy()
            values[k] += period / 2.0
            twin = problem.descend(values, 0)
            if twin.ties(candidate) and negatives(twin.values) < negatives(candidate.values):
                candidate = twin
    return candidate


def remoteness(values: Array, start: Array) -> float:
    return float(np.nansum(np.abs(values - start) / (np.abs(values) + np.abs(start))))


def _in_order(problem: SeparableProblem, candidate: Candidate, start: Array) -> Candidate:
    """Put like terms where their starts are, or else in the order of their first parameter."""
    for lesser, greater in problem.plan.like_components:
        old, new = candidate.values, candidate.values.copy()
        new[lesser + greater] = old[greater + lesser]
        if (remoteness(new, start), new[lesser[0]]) < (remoteness(old, start), old[lesser[0]]):
            twin = problem.descend(new, 0)
            candidate = twin if twin.ties(candidate) else candidate
    return candidate


def swapped(
    problem: SeparableProblem, values: Array, one: list[int], other: list[int]
) -> Candidate:
    """The best fit with two lists of parameters held at each other's values."""
    *_, lower, upper = problem.sample
    held, values, lower, upper = one + other, values.copy(), lower.copy(), upper.copy()
    values[held] = lower[held] = upper[held] = values[other + one].clip(lower[held], upper[held])
    return problem.replacing(lower=lower, upper=upper).descend(values, FEW_STEPS)


def wrapped(
    values: Array, periods: Mapping[int, float], start: Array, lower: Array, upper: Array
) -> Array:
    """Turn angles to within half a turn of 0, or of a start or bounds that lie further out."""
    values = values.copy()
    for k, period in periods.items():
        low, high, half = lower.item(k), upper.item(k), period / 2.0
        if high - low >= WHOLE_TURN * period:
            middle = start.item(k) if abs(start.item(k)) > half else 0.0
            middle = min(max(middle, low + half), high - half)
            if abs(values[k] - middle) > half:
                turned = middle + math.remainder(values.item(k) - middle, period)
                values[k] = min(max(turned, low), high)
    return values
