"""The `derived` of a global fit: quantities of each series, and those that name series."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from fitwell.errors import InvalidRequest, pointer_to
from fitwell.formula import Expression, expression
from fitwell.models.curves.intervals import derived_texts
from fitwell.models.curves.shared.experiment import Experiment

# An expression, with the index of each of its parameters among a problem's values.
Quantity: TypeAlias = tuple[Expression, list[int]]
# A series, or None for all of them, and a parameter.
Place: TypeAlias = tuple[int | None, int]


class Derivations(NamedTuple):
    of_each: dict[str, Quantity]
    across: dict[str, tuple[Expression, list[Place]]]


def derivations_of(experiment: Experiment, ids: Sequence[str | int]) -> Derivations:
    """It refuses an expression that makes no sense."""
    spec, names, limits = experiment.spec, experiment.problem.names, experiment.limits
    limits.require("max_parameters", len(spec.derived), "derived quantities", "/derived")
    places: dict[str, Place] = {name: (None, j) for j, name in enumerate(names)}
    repeated = set()
    if any("[" in text for text in spec.derived.values()):
        for g, series in enumerate(ids):
            own = {f"{name}[{series}]": (g, j) for j, name in enumerate(names)}
            repeated |= own.keys() & places.keys()
            places |= own
    found = Derivations({}, {})
    for name, text in derived_texts(spec.preset, spec.derived).items():
        pointer = pointer_to("derived", name)
        known = places if "[" in text else names
        function = expression(text, known, limits, pointer, experiment.problem.formula)
        used = [places[parameter] for parameter in function.parameters]
        named = {g for g, _ in used if g is not None}
        if not named:
            found.of_each[name] = function, [j for _, j in used]
            continue
        limits.require(
            "max_parameters", len(named) * len(names), "parameters in one quantity", pointer
        )
        for parameter, (owner, j) in zip(function.parameters, used, strict=True):
            if parameter in repeated:
                raise InvalidRequest(f"In `{parameter}`, several series have that `id`.", pointer)
            if owner is None and j in experiment.local:
                raise InvalidRequest(
                    f"`{parameter}` is not shared, so say of which series, as in "
                    f"`{parameter}[{str(ids[0])[:100]}]`.",
                    pointer,
                )
        found.across[name] = function, used
    return found
