"""The application. Operations are dispatched directly; FastAPI serves everything else."""

import base64
import gc
import gzip
import hashlib
import re
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pyarrow
from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send
from threadpoolctl import threadpool_limits

from fitwell.errors import MethodNotAllowed, NotFound
from fitwell.limits import DEFAULT_LIMITS, read_limits
from fitwell.models.curves.presets import PRESETS
from fitwell.runtime.budget import Interrupted
from fitwell.runtime.threads import use_threads
from fitwell.server import monitoring
from fitwell.server.asgi import PROBLEM
from fitwell.server.body.writer import JSON, write_json
from fitwell.server.endpoint import Endpoint
from fitwell.server.jobs import Job, JobPool
from fitwell.server.openapi import openapi_document
from fitwell.server.operations import OPERATIONS
from fitwell.server.settings import Settings

# A batch makes a million small objects and no cycles. At Python's default of 700, the collector
# would walk them again and again.
COLLECT_AFTER = 200_000


class App:
    def __init__(self, settings: Settings) -> None:
        pool, limits = JobPool(settings), read_limits()
        self._endpoints = {op.path: Endpoint(op, pool, limits) for op in OPERATIONS}
        self._rest = _create_rest()
        self.routes = frozenset({*self._endpoints, "/v1/presets", "/metrics", "/docs", "/"})
        prepare_process(settings)

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        endpoint = self._endpoints.get(scope["route_path"]) if scope["method"] == "POST" else None
        return (endpoint or self._rest)(scope, receive, send)


def prepare_process(settings: Settings) -> None:
    """Set the threads, and run the examples, so that the first request pays for no first call."""
    threadpool_limits(1)
    use_threads(settings.threads_per_worker())
    pyarrow.set_cpu_count(settings.threads_per_worker())
    for operation in OPERATIONS:
        if operation.inline:
            body = write_json(operation.example)
            with suppress(Interrupted):  # too large for the event loop, and so for this
                write_json(operation.answer(body, None, Job(settings, DEFAULT_LIMITS)))
    gc.freeze()
    gc.set_threshold(COLLECT_AFTER)


def _create_rest() -> FastAPI:
    app = FastAPIOffline(
        title="Fitwell",
        redoc_url=None,
        openapi_url="/openapi.json",
        redirect_slashes=False,
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
        exception_handlers={HTTPException: _no_route},
    )
    app.openapi = openapi_document  # type: ignore[method-assign]
    presets = write_json({"presets": list(PRESETS.values())})

    @app.get("/v1/presets")
    async def list_presets() -> Response:
        return Response(presets, media_type=JSON)

    @app.get("/metrics")
    async def scrape() -> Response:
        return Response(
            await run_in_threadpool(monitoring.scrape), media_type=CONTENT_TYPE_PLAIN_0_0_4
        )

    add_playground(app)
    return app


async def _no_route(request: Request, error: Any) -> Response:
    path = request.scope["route_path"]
    allowed = (error.headers or {}).get("Allow")
    if any(path == operation.path for operation in OPERATIONS):
        allowed = "POST"
    elif path in ("/health", "/ready") or (error.status_code == 405 and not allowed):
        allowed = "GET, HEAD"
    if allowed:
        document = MethodNotAllowed(f"This route takes {allowed}.").problem()
    else:
        document = NotFound("There is no such route. /docs lists them.").problem()
    headers = {"Allow": allowed} if allowed else None
    return Response(write_json(document), document["status"], headers, PROBLEM)


_FOLDER = Path(__file__).parent.parent / "playground"
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "connect-src 'self'",
    "img-src 'self' data: blob:",  # Plotly exports a plot by way of an image
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
)
_HEADERS = {
    "Cache-Control": "no-cache",  # keep it, but ask each time, so an upgrade is seen at once
    "Referrer-Policy": "no-referrer",
    "Vary": "Accept-Encoding",
    "X-Content-Type-Options": "nosniff",
}
_MAP_STYLES = re.compile(rb"textContent=`(\.maplibregl[^`]*)`")
_ACCEPTS_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class _Asset:
    plain: bytes
    packed: bytes
    tag: str


def add_playground(app: FastAPI) -> None:
    """Serve the playground: its own files, and the script that the plotly package bundles."""
    files = {
        file.relative_to(_FOLDER).as_posix(): file
        for file in _FOLDER.rglob("*")
        if file.suffix in _MEDIA_TYPES
    }
    page = files.pop("index.html")
    plotly = files["plotly.min.js"] = _plotly_script()

    # Neither is async, so FastAPI reads and compresses in a thread.
    @app.api_route("/", methods=["GET", "HEAD"])
    def index(request: Request) -> Response:
        response = _respond(page, request)
        response.headers["Content-Security-Policy"] = _policy(plotly)
        return response

    @app.api_route("/playground/{name:path}", methods=["GET", "HEAD"])
    def asset(name: str, request: Request) -> Response:
        if name not in files:
            raise HTTPException(404)
        return _respond(files[name], request)


def _plotly_script() -> Path:
    """Found without importing the package, which is slow."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("The playground needs the plotly package.")
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"


@cache
def _policy(plotly: Path) -> str:
    """Plotly adds two style elements: an empty one, and one for maps. Only those are allowed."""
    sheets = [b"", *_MAP_STYLES.findall(plotly.read_bytes())]
    digests = (base64.b64encode(hashlib.sha256(sheet).digest()).decode() for sheet in sheets)
    styles = " ".join(f"'sha256-{digest}'" for digest in digests)
    return "; ".join([*_POLICY, f"style-src 'self' {styles}"])


def _respond(file: Path, request: Request) -> Response:
    asset = _load(file)
    headers = _HEADERS | {"ETag": f"W/{asset.tag}"}  # weak, because both encodings share it
    if asset.tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    body = asset.plain
    if _ACCEPTS_GZIP.search(request.headers.get("accept-encoding", "")):
        body, headers["Content-Encoding"] = asset.packed, "gzip"
    return Response(body, headers=headers, media_type=_MEDIA_TYPES[file.suffix])


@cache
def _load(file: Path) -> _Asset:
    plain = file.read_bytes()
    tag = f'"{hashlib.sha256(plain).hexdigest()[:20]}"'
    return _Asset(plain, gzip.compress(plain, compresslevel=6, mtime=0), tag)
