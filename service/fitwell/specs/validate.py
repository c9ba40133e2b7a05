"""Validation, and its failures in the user's terms."""

import re
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, PydanticCustomError

from fitwell.errors import InvalidRequest, misspelling_of, pointer_to
from fitwell.specs.base import MOST_ERRORS
from fitwell.specs.flaws import Flawed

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
