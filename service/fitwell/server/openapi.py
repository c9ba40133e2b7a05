"""The OpenAPI document, derived from the operations, the request schemas and the result types."""

from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import ConfigDict, Field, TypeAdapter, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema
from typing_extensions import TypedDict

from fitwell.errors import ERRORS, Busy
from fitwell.models.curves.presets import Preset
from fitwell.operations.files import Upload
from fitwell.server.asgi import PROBLEM
from fitwell.server.body.writer import JSON
from fitwell.server.operations import OPERATIONS, Operation
from fitwell.specs.base import combined
from fitwell.specs.results import Problem

_DESCRIPTION = """\
Least-squares fitting: post points and a model, and get weights, MSE and condition numbers.

The service keeps no state. An optional field set to `null` is absent, and a number that does \
not exist is `null`. Errors are problem documents (RFC 9457) with a `code` and a pointer to the \
cause. A body may be sent with `Content-Encoding: gzip`. The [playground](.) shows fits as \
you change them."""
_TAGS = {
    "fit": "Fit one data set.",
    "sweep": "Choose a hyperparameter, or one of several models.",
    "model": "Use the `model` that a fit returned.",
    "data": "Many series, files and large data sets.",
    "server": "Health and metrics.",
}
# Only JSON is listed as content: a generated client would otherwise type each answer as a union.
_FLAT = (
    "\n\nWith `Accept: text/csv` or `Accept: application/vnd.apache.arrow.stream`, "
    "the answer is a flat table."
)
_ERRORS = (400, 401, 413, 415, 422, 500, 503, 504)
_REQUEST_ID = {"X-Request-ID": {"$ref": "#/components/headers/X-Request-ID"}}
_RETRY_AFTER = {"Retry-After": {"$ref": "#/components/headers/Retry-After"}}
_HEADERS = {
    "X-Request-ID": {
        "description": "The request's id in the log.",
        "schema": {"type": "string"},
    },
    "Retry-After": {
        "description": "Seconds to wait before trying again.",
        "schema": {"type": "integer", "format": "int64"},
    },
}
_OWN_ID = {
    "name": "X-Request-ID",
    "in": "header",
    "description": "Chooses the request's id in the log: up to 128 letters, digits and `_.:=-`.",
    "schema": {"type": "string"},
}
# Swagger UI and most generators look for a binary string. TypeScript's would then refuse a Blob.
_BINARY = {"type": "string", "format": "binary"}
_FILE = _BINARY | {"anyOf": [_BINARY, {}]}
# The key is needed only where the server has some.
_SECURITY: list[dict[str, list[str]]] = [{"apiKey": []}, {}]


class PresetList(TypedDict):
    """The named formulas."""

    presets: list[Preset]


class Status(TypedDict):
    """The server is in the state asked about."""

    status: str
    """`ok`."""


class _Schemas(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Any optional field may be null. No `default`: openapi-typescript would require it."""
        inner = schema["schema"]
        if inner["type"] == "literal" and len(inner["expected"]) == 1:
            return self.generate_inner(inner) | {"description": "The kind of fit."}
        return self.generate_inner(core_schema.nullable_schema(inner))

    def field_is_required(self, field: Any, total: bool) -> bool:
        """A spec's `kind` has a default only for the route that names it."""
        inner = field["schema"].get("schema", {})
        is_kind = inner.get("type") == "literal" and len(inner["expected"]) == 1
        return is_kind or super().field_is_required(field, total)

    def typed_dict_schema(self, schema: core_schema.TypedDictSchema) -> JsonSchemaValue:
        """A result's codes are open strings, so that a new one breaks no generated client."""
        result = super().typed_dict_schema(schema)
        for name, member in result["properties"].items():
            for choice in member.get("anyOf", [member]) if name != "kind" else ():
                if choice.get("type") == "string" and choice.keys() & {"enum", "const"}:
                    choice["examples"] = choice.pop("enum", None) or [choice.pop("const")]
        return result

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


@cache
def openapi_document() -> dict[str, Any]:
    types: dict[str, Any] = {f"{op.name}_in": op.request for op in OPERATIONS}
    types |= {f"{op.name}_out": op.response for op in OPERATIONS}
    types |= {f"{op.name}_upload": _upload(op) for op in OPERATIONS if op.takes_table}
    types |= {t.__name__: t for t in (Problem, PresetList, Status)}
    # Members of one model, so that the result types inherit its configuration.
    members: dict[str, Any] = {name: (annotation, ...) for name, annotation in types.items()}
    every = create_model("Every", __config__=ConfigDict(use_attribute_docstrings=True), **members)
    whole = TypeAdapter(every).json_schema(
        ref_template="#/components/schemas/{model}", schema_generator=_Schemas
    )
    _state_formats(whole)
    schemas = whole["properties"]
    paths = {op.path: {"post": _post(op, schemas, whole["$defs"])} for op in OPERATIONS}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Fitwell", "version": version("fitwell"), "description": _DESCRIPTION},
        "servers": [{"url": "."}],
        "tags": [{"name": name, "description": text} for name, text in _TAGS.items()],
        "paths": paths | _gets(schemas),
        "components": {
            "schemas": dict(sorted(whole["$defs"].items())),
            "responses": {_error_name(s): _error(s, schemas["Problem"]) for s in _ERRORS},
            "headers": _HEADERS,
            "parameters": {"X-Request-ID": _OWN_ID},
            "securitySchemes": {
                "apiKey": {
                    "type": "http",
                    "scheme": "bearer",
                    "description": "One of the server's `FITWELL_API_KEYS`, if it has any.",
                }
            },
        },
    }


def _state_formats(node: Any) -> None:
    """Without a format, Go's generators take a number for a float32."""
    if isinstance(node, dict):
        if node.get("type") in ("number", "integer"):
            node["format"] = "double" if node["type"] == "number" else "int64"
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            _state_formats(child)


def _upload(operation: Operation) -> Any:
    """The multipart form of a request that takes a table."""
    about = "JSON: the rest of the request. The file stands for `data`."
    name = operation.request.__name__.removesuffix("Request") + "Upload"
    spec = (operation.request, Field(None, description=about))
    return combined(name, operation.description, Upload, spec=spec)


def _post(operation: Operation, schemas: dict[str, Any], named: dict[str, Any]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    if operation.takes_json:
        content[JSON] = {"schema": schemas[f"{operation.name}_in"], "example": operation.example}
    if operation.takes_table or not operation.takes_json:
        form = schemas[operation.name + ("_upload" if operation.takes_table else "_in")]
        encoding = {"spec": {"contentType": JSON}}
        content["multipart/form-data"] = {"schema": form, "encoding": encoding}
        parts = named[form["$ref"].rpartition("/")[2]]["properties"]
        parts["file"] = _FILE | {"description": parts["file"]["description"]}
        # Swagger UI fills each part from that part's own example.
        parts["spec"]["examples"] = [operation.upload_example]
    post = _operation(
        operation.name,
        operation.tag,
        operation.summary,
        operation.description + (_FLAT if operation.flat else ""),
        {JSON: {"schema": schemas[f"{operation.name}_out"]}},
        _ERRORS,
    )
    return post | {"requestBody": {"required": True, "content": content}}


def _gets(schemas: dict[str, Any]) -> dict[str, Any]:
    status = {JSON: {"schema": schemas["Status"]}}
    presets = {JSON: {"schema": schemas["PresetList"]}}
    text = {"text/plain": {"schema": {"type": "string"}}}
    operations = {
        "/v1/presets": _operation(
            "listPresets", "fit", "Named formulas", "What `preset` may name.", presets, (401, 500)
        ),
        "/health": _operation("health", "server", "Liveness", "The process lives.", status, ()),
        "/ready": _operation(
            "ready", "server", "Readiness", "A fit will be served at full speed.", status, (503,)
        ),
        "/metrics": _operation(
            "metrics",
            "server",
            "Metrics",
            "In Prometheus format, over all workers.",
            text,
            (401, 500),
        ),
    }
    return {path: {"get": operation} for path, operation in operations.items()}


def _operation(
    name: str, tag: str, summary: str, description: str, content: Any, errors: tuple[int, ...]
) -> dict[str, Any]:
    answers: dict[str, Any] = {
        "200": {"description": "Success.", "headers": _REQUEST_ID, "content": content}
    }
    answers |= {str(s): {"$ref": f"#/components/responses/{_error_name(s)}"} for s in errors}
    return {
        "operationId": name,
        "tags": [tag],
        "summary": summary,
        "description": description,
        "parameters": [{"$ref": "#/components/parameters/X-Request-ID"}],
        "security": _SECURITY if 401 in errors else [],
        "responses": answers,
    }


def _error_name(status: int) -> str:
    return f"Problem{status}"


def _error(status: int, schema: dict[str, Any]) -> dict[str, Any]:
    causes = [f"`{code}`: {of.title}." for code, of in ERRORS.items() if of.status == status]
    return {
        "description": " ".join(causes),
        "headers": _REQUEST_ID | (_RETRY_AFTER if status == Busy.status else {}),
        "content": {PROBLEM: {"schema": schema}},
    }
