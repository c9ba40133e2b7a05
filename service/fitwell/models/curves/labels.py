"""The labels of a fit's parameters, where other values would give the same curve.

A dose-response curve is the same with its plateaus swapped and its slope negated, and a curve of
oral absorption with its rates swapped. No bounds can say which is meant, so the fit is free to find
either, and is then relabelled. Values come as one row, or as a row for each series.
"""

from collections.abc import Callable
from itertools import compress, groupby
from operator import itemgetter
from typing import Any

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Chunk, Data, Rows, sample
from fitwell.errors import InvalidRequest
from fitwell.models.curves.local import minimize
from fitwell.models.curves.problem import CurvePlan, FormulaProblem, listed
from fitwell.models.curves.results import CurveFits
from fitwell.models.curves.search.canonical import alternatives, differ, wrap_angles
from fitwell.models.curves.search.separable import SeparableProblem, separated
from fitwell.models.curves.search.starts import in_memory
from fitwell.models.iterative import FEW_ROWS
from fitwell.optimize.state import Stop
from fitwell.runtime.budget import if_time_allows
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

_PLATEAUS_SWAPPED: FitWarning = {
    "code": "plateaus_swapped",
    "message": "`fixed`, `bounds` or a shared `slope` have put `top` below `bottom`, so the curve "
    "runs against the sign of `slope`. `top` is meant to be the higher plateau, and `slope` "
    "negative if the curve falls.",
}

_UNCONVERGED = Stop.MAX_ITERATIONS.value


def check_domain(spec: NonlinearSpec, rows: Rows) -> None:
    if reason := _NEVER_NEGATIVE.get(spec.preset or ""):
        data = rows if isinstance(rows, Data) else sample(rows, FEW_ROWS)
        if data.x.min() < 0.0:
            raise InvalidRequest(f"`x` has negative values, but in `{spec.preset}` {reason}.", "/x")


def _named(problem: FormulaProblem, values: Array) -> dict[str, Any]:
    return dict(zip(problem.names, values.T, strict=True))


def _is_swapped(problem: FormulaProblem, spec: NonlinearSpec, values: Array) -> Any:
    named = _named(problem, values)
    if spec.preset == _ABSORPTION:
        return (named["ka"] > 0.0) & (named["ka"] < named["ke"])
    return named["top"] < named["bottom"]


@np.errstate(all="ignore")
def relabelled(problem: FormulaProblem, spec: NonlinearSpec, values: Array) -> Array:
    """The same curves with `top` above `bottom`, or `ka` above `ke`, whatever the bounds."""
    if spec.preset not in (*_WITH_PLATEAUS, _ABSORPTION):
        return values
    named = _named(problem, values)
    if spec.preset == _ABSORPTION:
        ka, ke = named["ka"], named["ke"]
        named |= {"ka": ke, "ke": ka, "scale": named["scale"] * ka / ke}
    else:
        named |= {"top": named["bottom"], "bottom": named["top"], "slope": -named["slope"]}
    is_swapped = _is_swapped(problem, spec, values)[..., None]
    return np.where(is_swapped, np.stack([*named.values()], -1), values)


@np.errstate(all="ignore")
def _with_nearer_plateau(problem: FormulaProblem, values: Array, deviations: Any) -> Array:
    """Nearly the same curves, with plateaus that float64 can subtract without losing one of them.

    Data that fall only at the last dose show just the foot of the curve, a power of x. There a
    `bottom` of -1e17 and one of -1e6 differ only by a shift of the midpoint.
    """
    named, reach = _named(problem, values), _FARTHEST * deviations
    top, bottom = named["top"], named["bottom"]
    share = reach / abs(top - bottom)
    if not np.count_nonzero(share < 1.0):
        return values
    is_top = abs(top) > abs(bottom)
    near = np.where(is_top, bottom, top)
    named["top"], named["bottom"] = near + share * (top - near), near + share * (bottom - near)
    decades = np.log10(share) / np.where(is_top, named["slope"], -named["slope"])
    if "log_ec50" in named:
        named["log_ec50"] = named["log_ec50"] + decades
    elif "ec50" in named:
        named["ec50"] = named["ec50"] * 10.0**decades
    else:  # at high doses the power of the 5PL's foot is its slope times its asymmetry
        decades = np.where(decades > 0.0, decades / named["asymmetry"], decades)
        named["c"] = named["c"] * 10.0**decades
    is_far = (share > 0.0) & (share < 1.0) & (abs(near) < reach) & (abs(decades) < 300.0)
    return np.where(is_far[..., None], np.stack([*named.values()], -1), values)


def _is_within(problem: FormulaProblem, values: Array) -> Any:
    return ~((values < problem.lower) | (values > problem.upper)).any(axis=-1)


def canonical_start(
    problem: FormulaProblem,
    spec: NonlinearSpec,
    starts: Array,
    deviations: Callable[[], Array] | None = None,
) -> Array:
    """Starts with the labels that their fits should end with, where the bounds allow that.

    It saves a second fit, and gives the steps of a trace the labels of its end. With the standard
    `deviations` of y, a plateau that lies absurdly far away is drawn in as well.
    """
    if spec.preset not in _WITH_PLATEAUS:
        return starts
    twins = relabelled(problem, spec, starts)
    if deviations is not None:
        twins = _with_nearer_plateau(problem, twins, deviations())
    return np.where(_is_within(problem, twins)[..., None], twins, starts)


def make_canonical(plan: CurvePlan, chunk: Chunk, starts: Array, fits: CurveFits) -> None:
    """Wrap the fits' angles, and give presets their usual labels where the request allows them."""
    problem, (numbers, values) = plan.problem, fits.solutions[:2]
    wrap_angles(values, problem.symmetries.periods, starts, problem.lower, problem.upper)
    if swapped := usual_labels(plan, numbers, values):
        which, twins = swapped
        refits = CurveFits(plan, some := chunk.take(which), ())
        minimize(plan, some, twins, refits)
        ends, values = refits.solutions[:2]
        ends["iterations"] += numbers["iterations"][which]
        is_kept = (ends["stop"] < _UNCONVERGED) & ~_is_swapped(problem, plan.spec, values)
        fits.adopt(which[is_kept], refits, is_kept.nonzero()[0])


def usual_labels(plan: CurvePlan, numbers: Any, values: Array) -> tuple[Indices, Array] | None:
    """The series whose solutions should be relabelled, and a start for each. None if none should.

    `bounds` and `fixed` speak of the usual labels. A fit that escaped the bound on `bottom` by
    calling it `top` is brought back within it, though it then fits less well.
    """
    problem, spec = plan.problem, plan.spec
    if spec.preset not in (*_WITH_PLATEAUS, _ABSORPTION):
        return None
    if not np.count_nonzero(chosen := _is_swapped(problem, spec, values)):
        return None
    twins = relabelled(problem, spec, values)
    if spec.preset == _ABSORPTION:  # slow absorption is real, if rarer, and a request may mean it
        chosen &= _is_within(problem, twins) & (not spec.initial.keys() & {"ka", "ke"})
    else:
        k = problem.names.index("slope")
        chosen &= np.where(twins[:, k] > 0.0, problem.upper[k] > 0.0, problem.lower[k] < 0.0)
        with np.errstate(all="ignore"):
            twins = _with_nearer_plateau(
                problem, twins, np.sqrt(numbers["tss"] / numbers["weight"])
            )
    which = (chosen & (numbers["stop"] < _UNCONVERGED)).nonzero()[0]
    return (which, twins[which].clip(problem.lower, problem.upper)) if len(which) else None


def warn_of_ambiguity(plan: CurvePlan, chunk: Chunk, fits: CurveFits) -> None:
    """Warn of plateaus that had to stay swapped, and of other values that give the same curve."""
    problem, spec, (numbers, values) = plan.problem, plan.spec, fits.solutions[:2]
    if spec.preset in _WITH_PLATEAUS:
        is_swapped = _is_swapped(problem, spec, values) & (numbers["stop"] < _UNCONVERGED)
        for series in is_swapped.nonzero()[0].tolist():
            fits.warnings[series].append(_PLATEAUS_SWAPPED)
    if not problem.symmetries.may_have_alternatives:
        return
    which = ((numbers["stop"] < _UNCONVERGED) & (numbers["nullity"] == 0)).nonzero()[0]
    owners, others = equivalent_values(problem, chunk.take(which), values[which])
    for series, group in groupby(zip(which[owners].tolist(), others, strict=True), itemgetter(0)):
        own = np.array([one for _, one in group])
        named = [dict(zip(problem.names, one, strict=True)) for one in own.tolist()]
        fits.extras[series]["alternatives"] = named
        fits.warnings[series].append(not_unique(problem.names, values[series], own))


def equivalent_values(
    problem: FormulaProblem, chunk: Chunk, values: Array
) -> tuple[Indices, Array]:
    """Other values that give the curves of `values` on these series, and mean something else.

    Returns the series of each, ascending, and a row for each. They are optional work, so none is
    returned if the deadline is near.
    """
    nothing = np.empty(0, int), np.empty((0, len(problem.names)))
    if not (len(chunk) and problem.nonlinear and problem.symmetries.may_have_alternatives):
        return nothing
    formula, rows = separated(problem.formula, problem.free), in_memory(chunk, FEW_ROWS).columns()
    own = SeparableProblem(formula, rows, problem.lower, problem.upper)
    return if_time_allows(lambda: alternatives(own, values)) or nothing


def not_unique(names: tuple[str, ...], values: Array, others: Array) -> FitWarning:
    changed = list(compress(names, differ(values, others).any(axis=0)))
    return {
        "code": "not_unique",
        "message": f"Other values of {listed(changed)} give the same curve, so the data cannot "
        "choose between them: see `alternatives`. Set `bounds` that rule the others out.",
    }
