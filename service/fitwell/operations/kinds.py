"""The table of kinds of fit, and the schemas that range over all of them."""

from functools import reduce
from operator import or_
from typing import Annotated, Any

from pydantic import Field

from fitwell.models.curves.fit import NONLINEAR
from fitwell.models.linear import kinds as linear
from fitwell.models.shapes import kinds as shapes
from fitwell.specs.base import Schema, combined

KINDS = {kind.name: kind for kind in (*linear.KINDS, NONLINEAR, *shapes.KINDS)}


def by_kind(members: list[Any]) -> Any:
    """The union of these types, told apart by their `kind`."""
    return Annotated[reduce(or_, members), Field(discriminator="kind")]


def specs_with(label: str, options: type[Schema]) -> Any:
    """The union of all specs, each with the options for reading a file or the like."""
    return by_kind(
        [
            combined(f"{kind.label}{label}Spec", kind.spec.__doc__ or "", options, kind.spec)
            for kind in KINDS.values()
        ]
    )


AnySpec = by_kind([kind.spec for kind in KINDS.values()])
AnyFit = by_kind([kind.result for kind in KINDS.values()])
