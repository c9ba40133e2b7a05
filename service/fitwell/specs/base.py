"""The base class of requests, their plain fields, and their faults in the user's terms."""

import re
from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import cache
from itertools import islice
from types import NoneType
from typing import Annotated, Any, TypeAlias, TypeVar, get_args

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    create_model,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from fitwell.errors import InvalidRequest, misspelling_of, pointer_to


@dataclass
class Flawed:
    """The place of the array's first flaw, and the rule broken there."""

    path: tuple[int, ...]
    rule: str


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


M = TypeVar("M", bound=BaseModel)
Path = list[str | int]

_LONGEST_NAME = 60

# What other fitting libraries call our fields.
_SYNONYMS = {
    "alpha": ("tau", "mu"),
    "lambda": ("tau", "mu"),
    "weights": ("sample_weight",),
    "intercept": ("fit_intercept",),
    "normalize": ("standardize",),
    "positive": ("nonnegative",),
    "order": ("degree",),
    "p0": ("initial",),
    "guess": ("initial",),
    "start": ("initial",),
    "model": ("formula",),
    "equation": ("formula",),
    "cv": ("folds",),
    "yerr": ("sigma",),
    "xerr": ("sigma_x",),
    "weight": ("sample_weight",),
    "deg": ("degree",),
    "tol": ("tolerance",),
    "max_iter": ("max_iterations",),
    "minimum": ("min",),
    "maximum": ("max",),
    "lower": ("min",),
    "upper": ("max",),
}
_RULES = {
    "missing": "is required",
    "model_type": "must be an object",
    "model_attributes_type": "must be an object",
    "dict_type": "must be an object",
    "list_type": "must be a list",
    "float_type": "must be a finite number",
    "int_type": "must be a whole number",
    "bool_type": "must be true or false",
    "string_type": "must be a string",
    "union_tag_not_found": "is required",
}


def conflict(field: str, message: str) -> PydanticCustomError:
    """What a schema's own validator raises about fields that make no sense together."""
    return PydanticCustomError("conflict", "{message}", {"field": field, "message": message})


def validate(schema: type[M], value: Any) -> M:
    try:
        request: M = schema.__pydantic_validator__.validate_python(value)
    except ValidationError as error:
        raise refusal(schema, error) from None
    return request


def refusal(schema: type[BaseModel], error: ValidationError, *prefix: str | int) -> InvalidRequest:
    """Unknown fields come first: a misspelt one is also why a required one is missing."""
    details = sorted(error.errors(include_url=False), key=lambda d: d["type"] != "extra_forbidden")
    errors: dict[str, str] = {}
    for detail in details[:MOST_ERRORS]:
        path, message = _explain(schema, detail, list(prefix))
        errors.setdefault(pointer_to(*path), message)
    listed = [{"pointer": pointer, "detail": message} for pointer, message in errors.items()]
    return InvalidRequest(" ".join(list(errors.values())[:3]), next(iter(errors)), errors=listed)


def _explain(schema: type[BaseModel], detail: ErrorDetails, prefix: Path) -> tuple[Path, str]:
    path, known = _follow(schema, detail["loc"])
    path = prefix + path
    kind, context = detail["type"], detail.get("ctx", {})
    if kind == "extra_forbidden":
        return path, f"Unknown field `{_spelt(path)}`. {_remedy(str(path[-1]), known)}"
    if kind == "conflict":
        return [*path, context["field"]], context["message"]
    if kind == "flaw":
        path, rule = [*path, *context["path"]], context["rule"]
    elif kind == "union_tag_invalid":
        rule = f"must be one of {context['expected_tags']}"
    elif kind == "list_type" and isinstance(detail["input"], Flawed):
        rule = "is too long"
    else:
        rule = _RULES.get(kind) or re.sub(r"^\w+ should", "must", detail["msg"])
    if kind.startswith("union_tag"):
        path.append("kind")
    subject = f"`{_spelt(path)}`" if path else "The request"
    return path, f"{subject} {rule.replace(' after validation', '')}."


def _follow(schema: type[BaseModel], location: tuple[str | int, ...]) -> tuple[Path, list[str]]:
    """A location without pydantic's labels of union members, and the fields known at its end."""
    path: Path = []
    known: list[str] = []
    models, keyed = [schema], False
    for step in location:
        if len(models) > 1 and not isinstance(step, int):
            models = [m for m in models if step in get_args(m.model_fields["kind"].annotation)]
        elif isinstance(step, int) or keyed:
            path.append(step if isinstance(step, int) else step[:_LONGEST_NAME])
            keyed = False
        elif models:
            path.append(step[:_LONGEST_NAME])
            known = list(models[0].model_fields)
            field = models[0].model_fields.get(step)
            parts = _parts(field.annotation) if field else []
            models = [p for p in parts if isinstance(p, type) and issubclass(p, BaseModel)]
            keyed = any(getattr(part, "__origin__", None) is dict for part in parts)
    return path, known


def _parts(annotation: Any) -> list[Any]:
    return [annotation, *(part for inner in get_args(annotation) for part in _parts(inner))]


def _spelt(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]


def _remedy(name: str, known: list[str]) -> str:
    meant = [field for field in _SYNONYMS.get(name.lower(), ()) if field in known]
    if guess := "` or `".join(meant) or misspelling_of(name, known):
        return f"Did you mean `{guess}`?"
    return f"The fields here are {', '.join(known)}."
