"""Prints `fitwell/__init__.pyi`: the library's options and results, from the OpenAPI document."""

import json
import re
import textwrap
from pathlib import Path
from typing import Any

HEAD = '''"""Generated from the OpenAPI document by `make openapi`. Do not edit."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, Required, Self, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fitwell.errors import FitwellError as FitwellError
from fitwell.library import results
from fitwell.library.results import Fit as Fit
from fitwell.library.results import Members
from fitwell.library.results import Result as Result
'''
CLIENT = '''
class Client:
    """The library's methods, over HTTP."""

    url: str
    def __init__(
        self,
        url: str = ...,
        api_key: str | None = None,
        *,
        retries: int = ...,
        timeout: float | None = None,
        ca_file: str | PathLike[str] | None = None,
    ) -> None: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *details: object) -> None: ...
'''
METHODS = ("fit", "sweep", "batch", "compare", "predict", "invert")
SCALARS = {"number": "float", "integer": "int", "string": "str", "boolean": "bool", "null": "None"}


class Stub:
    def __init__(self, document: dict[str, Any]) -> None:
        self.schemas = document["components"]["schemas"]
        self.classes: dict[str, str] = {}
        self.overloads: dict[str, list[tuple[str, str, str]]] = {name: [] for name in METHODS}
        for path, item in document["paths"].items():
            method, _, choice = path.removeprefix("/v1/").partition("/")
            if method in METHODS:
                self.add_route(method, choice, item["post"])

    def add_route(self, method: str, choice: str, post: dict[str, Any]) -> None:
        content = post["requestBody"]["content"]
        request = (content.get("application/json") or content["multipart/form-data"])["schema"]
        response = post["responses"]["200"]["content"]["application/json"]["schema"]
        first = f'{"kind" if method == "fit" else "over"}: Literal["{choice}"], /, ' * bool(choice)
        if method in ("predict", "invert"):
            first = "model: Fit | Mapping[str, Any], "
        arguments = f"{first}**request: Unpack[{self.type_of(request, sent=True)}]"
        base = "results.Prediction" if method == "predict" else "Result"
        returned = self.type_of(response, sent=False, base=base)
        self.overloads[method].append((arguments, returned, post["description"]))

    def type_of(self, schema: dict[str, Any], sent: bool, base: str = "Members") -> str:
        if "$ref" in schema:
            return self.declare(schema["$ref"].rpartition("/")[2], sent, base)
        if members := schema.get("anyOf") or schema.get("oneOf"):
            names = dict.fromkeys(self.type_of(one, sent, base) for one in members)
            return " | ".join(sorted(names, key="None".__eq__))
        if "enum" in schema or "const" in schema:
            return f"Literal[{json.dumps(schema.get('enum') or [schema['const']])[1:-1]}]"
        if schema.get("type") == "array":
            item = self.type_of(schema["items"], sent)
            if re.match(r"float\b|ArrayLike|NDArray" + r"|int\b" * sent, item):
                return "ArrayLike" if sent else "NDArray[np.float64]"
            return f"{'Sequence' if sent else 'list'}[{item}]"
        if schema.get("type") == "object":
            values = schema.get("additionalProperties")
            value = self.type_of(values, sent) if isinstance(values, dict) else "Any"
            return f"{'Mapping' if sent else 'dict'}[str, {value}]"
        return SCALARS.get(schema.get("type", ""), "Any")

    def declare(self, schema_name: str, sent: bool, base: str) -> str:
        schema = self.schemas[schema_name]
        fields = schema["properties"]
        name = schema_name.replace("-", "")
        name += "Members" * (not sent and schema_name.endswith(("Spec", "Bound")))
        if name in self.classes:
            return name
        self.classes[name] = ""
        if not sent and ("model" in fields or {"kind", "mse"} <= fields.keys()):
            base = "Fit"
        lines = [f"class {name}({'TypedDict, total=False' if sent else base}):"]
        lines += docstring(schema.get("description"))
        for field, member in fields.items():
            if sent and field == "model":
                continue
            kind = "Any" if sent and field in ("data", "file") else self.type_of(member, sent)
            required = sent and field in schema.get("required", ())
            lines.append(f"    {field}: {f'Required[{kind}]' if required else kind}")
            lines += docstring(member.get("description"))
        self.classes[name] = "\n".join(lines)
        return name

    def methods(self, first: str) -> str:
        lines = []
        for method, overloads in self.overloads.items():
            for arguments, returned, description in overloads:
                lines += ["@overload"] * (len(overloads) > 1)
                lines += [
                    f"def {method}({first}{arguments}) -> {returned}:",
                    *docstring(description),
                ]
        return "\n".join(lines)

    def text(self) -> str:
        client = CLIENT + textwrap.indent(self.methods("self, "), "    ")
        return "\n\n".join([HEAD.strip(), *self.classes.values(), self.methods(""), client.strip()])


def docstring(text: str | None) -> list[str]:
    lines = textwrap.wrap((text or "").replace('"', "'"), 86)
    return ['    """' + "\n    ".join(lines) + '"""'] if lines else []


if __name__ == "__main__":
    print(Stub(json.loads(Path(__file__).with_name("openapi.json").read_bytes())).text())
