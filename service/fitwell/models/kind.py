"""What a kind of fit declares. Its route, batches, files, data sets and types follow from this."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Protocol

from pydantic.json_schema import SkipJsonSchema

from fitwell.data import Chunk, Data, Rows
from fitwell.inference.document import ReadCurve
from fitwell.limits import Limits
from fitwell.results.fits import Fits
from fitwell.specs.base import combined
from fitwell.specs.common import Spec
from fitwell.specs.data import DataFields
from fitwell.specs.tables import TableFields

WORKING_VECTORS = 6
"""About how many vectors as long as the data an iterative fit holds."""


class Footprint(NamedTuple):
    """The rough size of a fit, by which a server admits it."""

    terms: int
    working_bytes: int
    result_numbers: int


def usual_footprint(spec: Any, data: Data, limits: Limits) -> Footprint:
    rows, features = data.x.shape
    return Footprint(features, 8 * rows * WORKING_VECTORS, 8 * features)


class Plan(Protocol):
    """A spec that has been checked against the columns of some rows, and is ready to fit them."""

    def fit(self, chunk: Chunk) -> Fits:
        """Run each stage over all the series. No answer may depend on what else the chunk holds.

        A series that fails goes into `Fits.errors`. A check that is made before any real work may
        raise instead, and the pipeline then halves the chunk until that series is alone.
        """


@dataclass(frozen=True)
class Kind:
    title: str
    spec: type[Spec]
    """Its options. The default of `kind` is its name, and its docstring describes its route."""
    data: type[DataFields]
    plan: Callable[[Any, Rows, Limits], Plan]
    """It looks only at the names, levels and kinds of the columns, and refuses a faulty spec."""
    result: Any
    """The TypedDict of a fit's document."""
    example: dict[str, Any]
    """A small request that gives no warning."""
    read_curve: ReadCurve | None = None
    """For a fit with a `model`."""
    footprint: Callable[[Any, Data, Limits], Footprint] = usual_footprint
    series_options: tuple[str, ...] = ()
    """The options that a series of a batch may set for itself."""

    @cached_property
    def name(self) -> str:
        return str(self.spec.model_fields["kind"].default)

    @property
    def label(self) -> str:
        """The name as part of a class's: `ElasticNet`."""
        return self.spec.__name__.removesuffix("Spec")

    @cached_property
    def request(self) -> Any:
        """The schema of its own route, where the path already says the kind."""
        kind: Any = self.spec.model_fields["kind"].annotation
        return combined(
            f"{self.label}Request",
            self.spec.__doc__ or "",
            TableFields,
            self.spec,
            self.data,
            kind=(Annotated[kind, SkipJsonSchema()], self.name),  # type: ignore[type-arg]
        )
