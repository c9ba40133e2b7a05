"""The base class of requests, and the types of their plain fields."""

from collections.abc import Mapping, Set
from functools import cache
from itertools import islice
from types import NoneType
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model, model_validator

T = TypeVar("T")
S = TypeVar("S", bound="Schema")

LARGEST_INTEGER = 2**53  # beyond it a double skips integers, so clients cannot spell them all
MOST_ERRORS = 20
"""How many faults of a request are reported."""


class Schema(BaseModel):
    # Validators are built on first use, so that a command pays only for the kind that it fits.
    model_config = ConfigDict(
        strict=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, members: Any) -> Any:
        """A null is an absent field. Unknown fields past those to be reported cost nothing."""
        if type(members) is not dict:
            return members
        fields = cls.__pydantic_fields__
        if len(members) > len(fields) + MOST_ERRORS:
            unknown = islice((name for name in members if name not in fields), MOST_ERRORS)
            members = {name: members[name] for name in (*unknown, *members.keys() & fields)}
        if not _has_null(members):
            return members
        return {
            name: value
            for name, value in members.items()
            if value is not None or name not in fields
        }

    def given(self, among: Set[str] | None = None) -> dict[str, Any]:
        """The fields that the request sets itself."""
        names = self.__pydantic_fields_set__
        return {name: self.__dict__[name] for name in (names if among is None else among & names)}


def own_spec(spec: S, options: Mapping[str, Any]) -> S:
    """The spec with a series' own options. Values by name are added to those of the spec."""
    merged = {
        name: getattr(spec, name) | value if isinstance(value, dict) else value
        for name, value in options.items()
    }
    return spec.model_copy(update=merged)


def combined(name: str, doc: str, *bases: type[Schema], **fields: Any) -> Any:
    """A schema with the fields of all the bases, the last one's first, and then with `fields`."""
    # A class made at run time has no source, and looking for docstrings in it is slow.
    config = ConfigDict(use_attribute_docstrings=False)
    return create_model(name, __doc__=doc, __config__=config, __base__=bases, **fields)


def _whole(value: Any) -> Any:
    """JSON has one kind of number, so 3.0 is an integer."""
    return int(value) if type(value) is float and value.is_integer() else value


def _listed(value: Any) -> Any:
    """Numbers where a list of something else belongs. This many are too many for any such field."""
    return value[:2000].tolist() if isinstance(value, np.ndarray) else value


def _has_null(members: dict[str, Any]) -> bool:
    return NoneType in map(type, members.values())


def _without_nulls(value: Any) -> Any:
    if type(value) is not dict or not _has_null(value):
        return value
    return {name: member for name, member in value.items() if member is not None}


@cache
def by_name(member: Any) -> tuple[Any, ...]:
    """The annotations of an object whose keys are the user's names. A null member is absent."""
    nullable = dict[str, member | None]
    return Field(fail_fast=True), BeforeValidator(_without_nulls, json_schema_input_type=nullable)


WHOLE = BeforeValidator(_whole)
LISTED = BeforeValidator(_listed)

Name: TypeAlias = Annotated[str, Field(min_length=1, max_length=200)]
Names: TypeAlias = Annotated[list[Name], Field(min_length=1, fail_fast=True), LISTED]
Count: TypeAlias = Annotated[int, Field(ge=1, le=LARGEST_INTEGER), WHOLE]
Natural: TypeAlias = Annotated[int, Field(ge=0, le=LARGEST_INTEGER), WHOLE]
Nonnegative: TypeAlias = Annotated[float, Field(ge=0)]
Positive: TypeAlias = Annotated[float, Field(gt=0)]
Level: TypeAlias = Annotated[float, Field(gt=0, lt=1)]
Id: TypeAlias = str | Annotated[int, Field(ge=-LARGEST_INTEGER, le=LARGEST_INTEGER), WHOLE]
Values: TypeAlias = Annotated[dict[str, float], *by_name(float)]
Few: TypeAlias = Annotated[list[T], Field(max_length=20), LISTED]
