"""A spec, checked against its formula, as a problem for the optimiser."""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.data import Chunk, Rows
from fitwell.errors import InvalidRequest, misspelling_of, pointer_to
from fitwell.formula import Formula, prepare
from fitwell.formula.evaluator import registers, run_block
from fitwell.limits import Limits
from fitwell.models.curves.orthogonal import (
    has_errors_in_x,
    orthogonal_model,
    widened,
    widened_names,
)
from fitwell.models.curves.presets import PRESETS
from fitwell.models.curves.search.structure import masks, symmetries_of
from fitwell.models.mapped import mapped
from fitwell.optimize.problem import (
    Model,
    Noise,
    Objective,
    Options,
    Problem,
    flattened,
    model_of,
    objective_for,
    options_for,
)
from fitwell.optimize.solve import most_shared_rows
from fitwell.specs.curves import NonlinearSpec

R = TypeVar("R", bound=Rows)

_NOISES = {"1/y": Noise.PROPORTIONAL, "1/y^2": Noise.RELATIVE, "poisson": Noise.POISSON}

_settings_of = attrgetter(
    *("formula", "preset", "loss", "loss_scale", "weighting", "noise"),
    *("method", "tolerance", "max_iterations", "learning_rate", "batch_size", "seed"),
)


class FormulaProblem:
    """What stays the same from one start, or one series, to the next. Shared, so never changed."""

    def __init__(
        self,
        formula: Formula,
        box: Mapping[str, tuple[float, float]],
        objective: Objective,
        options: Options,
        ratio: tuple[float, ...] | None = None,
    ) -> None:
        self.ratio = ratio
        """With errors in x: σx/σy for each feature, or nothing if the rows have their own."""
        self.formula, self.names = formula, tuple(box)
        self.lower, self.upper = (np.array(side) for side in zip(*box.values(), strict=True))
        self.free = tuple(index for index, (low, high) in enumerate(box.values()) if low < high)
        """The indices of the parameters that are fitted: those whose two bounds differ."""
        self.free_names = tuple(self.names[index] for index in self.free)
        self.nonlinear = len({*self.free} - {*formula.linear})
        """How many of those enter nonlinearly."""
        sides = [side for low, high in box.values() if low < high for side in (low, high)]
        self.has_nonzero_bounds = any(0.0 < abs(side) < math.inf for side in sides)
        self.symmetries = symmetries_of(formula)
        self.amplitudes = masks(formula.amplitudes(self.free), len(box))
        """For each component of the curve, a mask of the parameters that scale it."""
        model, free = self._model(self.free), np.array(self.free, int)
        self.core = Problem(model, objective, options, free, self.lower, self.upper)
        """What the optimiser sees."""
        self.flat, self.most_shared_rows = flattened(self.core), most_shared_rows(self.core)
        self._slots = {name: (index, *box[name]) for index, name in enumerate(box)}
        self._unstarted = [low if low == high else math.nan for low, high in box.values()]

    def core_for(self, free: tuple[int, ...]) -> Problem:
        """The optimiser's problem of fitting only these parameters, in this order."""
        return self.core._replace(model=self._model(free), free=np.array(free, int))

    def under(self, objective: Objective) -> "FormulaProblem":
        other = copy(self)
        other.core = self.core._replace(objective=objective)
        other.flat = flattened(other.core)
        return other

    def holding(
        self, indices: Sequence[int], values: Array, objective: Objective, options: Options
    ) -> "FormulaProblem":
        """The problem with the parameters at these indices fixed at `values`, for given starts."""
        other = copy(_without(self, tuple(indices)))
        other.lower, other.upper = lower, upper = other.lower.copy(), other.upper.copy()
        for j in indices:
            lower[j] = upper[j] = values[j]
        other.core = Problem(other.core.model, objective, options, other.core.free, lower, upper)
        other.flat = flattened(other.core)
        return other

    def _model(self, free: tuple[int, ...]) -> Model:
        if self.ratio is not None:
            return orthogonal_model(self.formula, free)
        tape = self.formula.tape_for(free)
        return model_of(run_block, registers(tape), self.formula.cost, tape)

    def model_rows(self, rows: R) -> R:
        """The rows as the model of `core` reads them."""
        if self.ratio is None:
            return rows
        return mapped(rows, partial(widened, self.ratio), widened_names(len(rows.feature_names)))

    def model_columns(self, chunk: Chunk) -> tuple[Array, Array, Array, Indices]:
        """The same as `Chunk.columns`."""
        return Chunk(self.model_rows(chunk.rows), chunk.edges).columns()

    def start(self, initial: Mapping[str, float]) -> list[float]:
        """Every parameter's first value, NaN where there is none. `fixed` overrides `initial`."""
        start = self._unstarted.copy()
        for name, value in initial.items():
            if (slot := self._slots.get(name)) is None:
                raise _unknown("initial", name, self.names)
            index, lower, upper = slot
            if lower <= value <= upper:
                start[index] = value
            elif lower < upper:
                raise InvalidRequest(
                    f"The start of `{name}` is outside its bounds, {lower:g} to {upper:g}. "
                    "Move it inside, or widen them with `bounds`.",
                    pointer_to("initial", name),
                )
        return start


@lru_cache(maxsize=32)
def _without(problem: FormulaProblem, indices: tuple[int, ...]) -> FormulaProblem:
    """The problem with these parameters fixed at 0. Only its bounds depend on that value."""
    box = dict(zip(problem.names, zip(problem.lower, problem.upper, strict=True), strict=True))
    box |= {problem.names[j]: (0.0, 0.0) for j in indices}
    return FormulaProblem(problem.formula, box, *problem.core[1:3], problem.ratio)


@dataclass(slots=True)
class CurvePlan:
    """What each stage of a formula's fit knows of the request."""

    problem: FormulaProblem
    spec: NonlinearSpec
    limits: Limits


def problem_for(spec: NonlinearSpec, rows: Rows, limits: Limits) -> FormulaProblem:
    """The problem that a spec states for such rows, or a refusal of what in it makes no sense."""
    ratio = None
    if has_errors_in_x(spec, rows):
        ratio = tuple(np.atleast_1d(spec.sigma_ratio or ()).tolist())
    bounds = tuple([(name, (b.min, b.max)) for name, b in spec.bounds.items()])
    fixed = tuple(spec.fixed.items())
    return _build(rows.feature_names, limits, bounds, fixed, ratio, *_settings_of(spec))


@lru_cache(maxsize=32)
def _build(
    feature_names: tuple[str, ...],
    limits: Limits,
    bounds: tuple[tuple[str, tuple[float, float]], ...],
    fixed: tuple[tuple[str, float], ...],
    ratio: tuple[float, ...] | None,
    *settings: Any,
) -> FormulaProblem:
    text, preset, loss, loss_scale, weighting, noise, *options = settings
    if text is None:
        text = _preset_text(preset, feature_names)
    formula = prepare(text, feature_names, limits)
    box = _box(formula.parameters, preset, dict(bounds), dict(fixed))
    return FormulaProblem(
        formula,
        box,
        objective_for(loss, loss_scale, _NOISES.get(weighting or noise, Noise.CONSTANT)),
        options_for(*options),
        ratio,
    )


def _preset_text(name: str, feature_names: tuple[str, ...]) -> str:
    if name not in PRESETS:
        longer = [preset for preset in PRESETS if name and name.lower() in preset]
        meant = misspelling_of(name, PRESETS) or "` or `".join(longer)
        hint = f" Did you mean `{meant}`?" if meant else ""
        raise InvalidRequest(f"`preset` is not one of `GET /v1/presets`.{hint}", "/preset")
    if len(feature_names) != 1:
        raise InvalidRequest(
            f"A preset takes one feature, but `x` has {len(feature_names)}. Write a `formula`.",
            "/preset",
        )
    if feature_names[0] in PRESETS[name]["parameters"]:
        raise InvalidRequest(
            f"The feature `{feature_names[0]}` has the name of one of the preset's parameters. "
            "Rename the feature.",
            "/preset",
        )
    return PRESETS[name]["formula"]


def _box(
    names: tuple[str, ...],
    preset: str | None,
    bounds: dict[str, tuple[float, float]],
    fixed: dict[str, float],
) -> dict[str, tuple[float, float]]:
    """Each parameter's bounds. Those of a request replace a preset's, on both sides."""
    box = dict.fromkeys(names, (-math.inf, math.inf))
    for name, sides in PRESETS[preset]["bounds"].items() if preset else ():
        box[name] = sides.get("min", -math.inf), sides.get("max", math.inf)
    for name, (low, high) in bounds.items():
        if name not in box:
            raise _unknown("bounds", name, names)
        box[name] = low, high
        if low > high:
            raise InvalidRequest(
                f"The `min` of `{name}` is above its `max`.", pointer_to("bounds", name)
            )
    for name, value in fixed.items():
        if name not in box:
            raise _unknown("fixed", name, names)
        if name in bounds and not box[name][0] <= value <= box[name][1]:
            raise InvalidRequest(
                f"`{name}` is fixed outside its `bounds`. Remove one of the two.",
                pointer_to("fixed", name),
            )
        box[name] = value, value
    return {name: (float(low), float(high)) for name, (low, high) in box.items()}


def may_search(spec: NonlinearSpec) -> bool:
    """Whether a search may follow a fit from a start that gave every parameter."""
    return spec.search != "never" if spec.search else spec.method == "levenberg-marquardt"


def listed(names: Sequence[str]) -> str:
    """Names for a message: `a`, `b` and `c`."""
    quoted = [f"`{name}`" for name in names]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), quoted[-1]]))


def _unknown(field: str, name: str, names: tuple[str, ...]) -> InvalidRequest:
    return InvalidRequest(
        f"`{field}` names `{name[:100]}`, but the formula's parameters are {listed(names)}.",
        pointer_to(field, name),
    )
