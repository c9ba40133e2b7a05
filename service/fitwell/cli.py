"""The `fitwell` command."""

import argparse
import atexit
import gc
import io
import os
import sys
from pathlib import Path
from typing import Any

import orjson

import fitwell
from fitwell.errors import FitwellError, InvalidRequest, MalformedJson
from fitwell.limits import read_limits

# Of a request for many series, these stand beside its `spec`.
_BESIDE_SPEC = ("data", "shared")


def main() -> None:
    """Set the process up for the command, and run it."""
    if sys.argv[1:2] == ["fit"]:
        # Most of a fit's run is importing, which makes many objects and hardly any garbage.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    # Windows writes to a file or a pipe in a code page, which lacks `─`, `χ²` and most names.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    run(sys.argv[1:])


def run(arguments: list[str]) -> None:
    options = vars(_parser().parse_args(arguments))
    command = options.pop("command")
    try:
        command(**options)
    except FitwellError as error:
        sys.exit(f"fitwell: {error.code}: {error.detail}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fitwell", description="Least-squares fits.")
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(required=True)

    fit = commands.add_parser("fit", help="fit the columns of a file")
    fit.set_defaults(command=_fit)
    fit.add_argument("file", metavar="FILE", help="a table, or - for standard input")
    model = fit.add_mutually_exclusive_group()
    model.add_argument("--kind", metavar="K", help="the kind of fit (default ols)")
    model.add_argument("--formula", metavar="F", help="such as 'a*exp(-b*x) + c'")
    model.add_argument("--preset", metavar="P", help="a named formula, such as 4pl")
    fit.add_argument("--x", metavar="COL", action="append", help="a feature; repeat it for more")
    fit.add_argument("--y", metavar="COL", help="the column to predict")
    fit.add_argument("--spec", metavar="JSON", default="{}", help="any other fields of the request")
    fit.add_argument("--json", action="store_true", help="print the response, not a summary")
    fit.add_argument("--plot", metavar="OUT", type=Path, help="write a figure, such as fit.html")

    serve = commands.add_parser(
        "serve", help="run the service", epilog="FITWELL_… variables hold every setting."
    )
    serve.set_defaults(command=_serve)
    serve.add_argument("--host", help="the address to listen on (default 127.0.0.1)")
    serve.add_argument("--port", help="the port (default 8000)")
    serve.add_argument("--workers", help="processes, which share the cores (default 1)")

    for name, command, purpose in (
        ("compile", _compile, "compile the kernels now, so that no start has to"),
        ("openapi", _print_openapi, "print the OpenAPI document"),
    ):
        commands.add_parser(name, help=purpose).set_defaults(command=command)
    return parser


class _Version(argparse.Action):
    """Looks the version up only when asked, since that is slow."""

    def __init__(self, option_strings: list[str], dest: str, **options: Any) -> None:
        super().__init__(option_strings, argparse.SUPPRESS, default=argparse.SUPPRESS, **options)

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"fitwell {version('fitwell')}")
        parser.exit()


def _fit(file: str, spec: str, json: bool, plot: Path | None, **flags: Any) -> None:
    request = _request(spec, **flags)
    request["data"] = sys.stdin.buffer.read() if file == "-" else Path(file)
    columns = request.get("columns")
    if isinstance(columns, dict) and columns.keys() & {"group", "series"}:
        from fitwell.specs.tables import FileOptions

        beside = request.keys() & {*FileOptions.model_fields, *_BESIDE_SPEC}
        many: Any = {name: request.pop(name) for name in beside} | {"spec": request}
        result: Any = fitwell.fit("global", **many) if "shared" in many else fitwell.batch(**many)
    else:
        result = fitwell.fit(request.pop("kind"), **request)
    if plot is not None:
        _write_plot(result, plot)
    print(orjson.dumps(result.to_dict()).decode() if json else result)


def _request(spec: str, x: list[str] | None, y: str | None, **model: str | None) -> dict[str, Any]:
    """The fields of `--spec`, with those that the other flags set."""
    try:
        request = orjson.loads(spec)
    except orjson.JSONDecodeError as error:
        raise MalformedJson(f"--spec is not valid JSON: {error}.") from None
    if not isinstance(request, dict) or not isinstance(request.get("columns") or {}, dict):
        raise InvalidRequest("--spec must be a JSON object, and so must its `columns`.")
    request |= {name: value for name, value in model.items() if value is not None}
    request.setdefault("kind", "nonlinear" if request.keys() & {"formula", "preset"} else "ols")
    if chosen := {name: value for name, value in (("x", x), ("y", y)) if value is not None}:
        request["columns"] = (request.get("columns") or {}) | chosen
    return request


def _write_plot(result: Any, path: Path) -> None:
    if not isinstance(result, fitwell.Fit):
        raise InvalidRequest("--plot draws one fit. Give `shared` to draw groups together.")
    figure = result.plot()
    write = figure.write_html if path.suffix.lower() in (".html", ".htm") else figure.write_image
    try:
        write(path)
    except OSError as error:
        raise InvalidRequest(f"Cannot write {path}: {error.strerror}.") from None
    except (ValueError, RuntimeError):
        raise InvalidRequest(
            "--plot writes .html. For .png, .svg or .pdf, install Plotly's `kaleido` package."
        ) from None


def _serve(**options: str | None) -> None:
    from pydantic import ValidationError

    from fitwell.server.server import serve
    from fitwell.server.settings import Settings

    # Workers are other processes, and read their settings from the environment.
    os.environ.update({f"FITWELL_{k.upper()}": v for k, v in options.items() if v is not None})
    try:
        settings = Settings()
        read_limits()
    except InvalidRequest as error:
        sys.exit(error.detail)
    except ValidationError as error:
        sys.exit(
            "\n".join(f"FITWELL_{e['loc'][0]}".upper() + f": {e['msg']}" for e in error.errors())
        )
    serve(settings)


def _compile() -> None:
    from fitwell.numerics.precompile import precompile

    if not precompile():
        sys.exit("fitwell: the cache of kernels could not be filled.")


def _print_openapi() -> None:
    from fitwell.server.openapi import openapi_document

    style = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
    sys.stdout.buffer.write(orjson.dumps(openapi_document(), option=style))
