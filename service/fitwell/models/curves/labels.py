"""What some presets ask beyond their bounds: an x that is not negative, and an order of labels.

A dose-response curve is the same with its plateaus swapped and its slope negated, and a curve of
oral absorption with its rates swapped. No box can say which is meant, so the fit is free to find
either, and is then relabelled.
"""

import math
from collections.abc import Callable

import numpy as np

from fitwell.arrays import Array
from fitwell.data import Data, Rows, sample
from fitwell.errors import InvalidRequest
from fitwell.models.curves.problem import FormulaProblem
from fitwell.models.iterative import FEW_ROWS
from fitwell.optimize.solution import Solution
from fitwell.optimize.state import Stop
from fitwell.specs.curves import NonlinearSpec
from fitwell.specs.results import FitWarning

_WITH_PLATEAUS = "4pl", "4pl-log", "5pl"
_ABSORPTION = "oral-absorption"

# A plateau this many standard deviations of y away is as good as infinite, and costs six digits.
_FARTHEST = 1e6

_LOG_DOSES = "a dose cannot be negative. For logarithms of doses, use the preset `4pl-log`"
_NEVER_NEGATIVE = dict.fromkeys(("4pl", "5pl", "hill"), _LOG_DOSES) | {
    _ABSORPTION: "it is the time since the dose. Give a sample from before the dose the time 0"
}


def check_domain(spec: NonlinearSpec, rows: Rows) -> None:
    if reason := _NEVER_NEGATIVE.get(spec.preset or ""):
        data = rows if isinstance(rows, Data) else sample(rows, FEW_ROWS)
        if data.x.min() < 0.0:
            raise InvalidRequest(f"`x` has negative values, but in `{spec.preset}` {reason}.", "/x")


def relabelled(problem: FormulaProblem, spec: NonlinearSpec, values: Array) -> Array | None:
    """The same curve with `top` above `bottom`, or `ka` above `ke`. None if it has that already."""
    if spec.preset not in (*_WITH_PLATEAUS, _ABSORPTION):
        return None
    named = dict(zip(problem.names, values.tolist(), strict=True))
    if spec.preset in _WITH_PLATEAUS and named["top"] < named["bottom"]:
        named |= {"top": named["bottom"], "bottom": named["top"], "slope": -named["slope"]}
    elif spec.preset == _ABSORPTION and 0.0 < named["ka"] < named["ke"]:
        ka, ke = named["ka"], named["ke"]
        named |= {"ka": ke, "ke": ka, "scale": named["scale"] * ka / ke}
    else:
        return None
    return np.array(list(named.values()))


def conventional_start(problem: FormulaProblem, spec: NonlinearSpec, start: Array) -> Array:
    """So that the steps of a trace have the labels of its end."""
    twin = relabelled(problem, spec, start) if spec.preset in _WITH_PLATEAUS else None
    return start if twin is None or _is_outside(problem, twin) else twin


def conventional(
    problem: FormulaProblem,
    spec: NonlinearSpec,
    solution: Solution,
    descend: Callable[[Array], Solution],
) -> Solution:
    """The solution under the usual labels, where the request allows them.

    `bounds` and `fixed` speak of those labels. A fit that escaped the bound on `bottom` by calling
    it `top` is brought back within it, though it then fits less well.
    """
    if spec.preset in _WITH_PLATEAUS and solution.stop == Stop.STALLED:
        nearer = _with_nearer_plateau(problem, solution.values, solution)
        if nearer is not solution.values and not _is_outside(problem, nearer):
            solution = descend(nearer)
    twin = relabelled(problem, spec, solution.values) if solution.converged else None
    if twin is None:
        return solution
    if spec.preset == _ABSORPTION:  # slow absorption is real, if rarer, and a request may mean it
        if _is_outside(problem, twin) or spec.initial.keys() & {"ka", "ke"}:
            return solution
    elif not _may_change_sign(problem, problem.names.index("slope"), twin):
        return solution
    else:
        twin = _with_nearer_plateau(problem, twin, solution)
    refit = descend(np.clip(twin, problem.lower, problem.upper))
    if not refit.converged or relabelled(problem, spec, refit.values) is not None:
        return solution
    return refit._replace(iterations=solution.iterations + refit.iterations)


def _with_nearer_plateau(problem: FormulaProblem, values: Array, fit: Solution) -> Array:
    """Nearly the same curve, with plateaus that float64 can subtract without losing one of them.

    Data that fall only at the last dose show just the foot of the curve, a power of x. There a
    `bottom` of -1e17 and one of -1e6 differ only by a shift of the midpoint.
    """
    named = dict(zip(problem.names, values.tolist(), strict=True))
    near, far = sorted(("top", "bottom"), key=lambda name: abs(named[name]))
    reach = _FARTHEST * math.sqrt(fit.tss / fit.weight)
    if not abs(named[near]) < reach < abs(named[far] - named[near]) or not named["slope"]:
        return values
    share = reach / abs(named[far] - named[near])
    named[far] = named[near] + share * (named[far] - named[near])
    decades = math.log10(share) / (named["slope"] if far == "top" else -named["slope"])
    if "log_ec50" in named:
        named["log_ec50"] += decades
    elif "ec50" in named and abs(decades) < 300.0:
        named["ec50"] *= 10.0**decades
    else:
        return values
    return np.array(list(named.values()))


def swapped_plateaus(
    problem: FormulaProblem, spec: NonlinearSpec, solution: Solution
) -> list[FitWarning]:
    if spec.preset not in _WITH_PLATEAUS or not solution.converged:
        return []
    if relabelled(problem, spec, solution.values) is None:
        return []
    message = (
        "`fixed` or `bounds` have put `top` below `bottom`, so the curve runs against the sign of "
        "`slope`. `top` is meant to be the higher plateau, and `slope` negative if the curve falls."
    )
    return [{"code": "plateaus_swapped", "message": message}]


def _is_outside(problem: FormulaProblem, values: Array) -> bool:
    return bool(((values < problem.lower) | (values > problem.upper)).any())


def _may_change_sign(problem: FormulaProblem, index: int, twin: Array) -> bool:
    farthest = problem.upper[index] if twin[index] > 0.0 else problem.lower[index]
    return bool(farthest * math.copysign(1.0, twin[index]) > 0.0)
