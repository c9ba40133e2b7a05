"""What every request meets first: its id, the API key, the log and the metrics.

This module loads no solver, so that `/health` answers while the kernels compile.
"""

import asyncio
import gc
import hashlib
import itertools
import os
import re
import secrets
import threading
from collections.abc import Awaitable
from time import perf_counter

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.config import STARTUP_FAILURE

from fitwell.errors import Busy, FitwellError, InternalError, Unauthorized
from fitwell.numerics.precompile import load_kernels
from fitwell.server import monitoring
from fitwell.server.asgi import HungUp, send_json, send_problem
from fitwell.server.monitoring import FIT, AccessLog
from fitwell.server.protocol import has_arrived
from fitwell.server.settings import Settings

_HUNG_UP = 499  # as nginx logs it
_SAFE_ID = re.compile(rb"[\w.:=-]{1,128}")
_GUARDED = ("/v1", "/metrics")
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})


def create_middleware(settings: Settings) -> ASGIApp:
    middleware = Middleware(settings)
    if not settings.cors_origins:
        return middleware
    return CORSMiddleware(
        middleware,
        allow_origins=settings.cors_origins,
        allow_methods=["GET", "POST"],
        allow_headers=["Authorization", "Content-Encoding", "Content-Type", "X-Request-ID"],
        expose_headers=["Retry-After", "X-Request-ID"],
    )


class Middleware:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Looking up a digest takes the same time however much of a key is right.
        self._keys = {hashlib.sha256(key.encode()).digest() for key in settings.api_keys}
        self._logs_requests = settings.log_level == "info"
        self._access_log = AccessLog(self._logs_requests)
        self._ids = map(f"{secrets.token_hex(6)}-{{:x}}".format, itertools.count(1))
        self._loaded = asyncio.Event()
        self._app: ASGIApp | None = None
        self._routes = frozenset({"/health", "/ready"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._live(receive, send)
        began, status, code = perf_counter(), _HUNG_UP, None
        headers = scope["named_headers"] = dict(scope["headers"])
        own_id = headers.get(b"x-request-id")
        request_id = own_id.decode() if own_id and _SAFE_ID.fullmatch(own_id) else next(self._ids)
        path = scope["route_path"] = scope["path"].removeprefix(scope["root_path"])

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if "status" in message:
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
                if not has_arrived(scope):  # a refused client may send its body or not
                    message["headers"].append((b"connection", b"close"))
            return send(message)

        try:
            if self._keys and path.startswith(_GUARDED):
                self._require_key(headers.get(b"authorization", b""))
            await self._answer(path, scope, receive, send_with_id)
        except HungUp:
            pass
        except Exception as error:
            if isinstance(error, FitwellError):
                refusal = error
            else:
                monitoring.write_line(
                    "error", "failure", request_id=request_id, **monitoring.describe(error)
                )
                refusal = InternalError(f"The log has more, under {request_id}.")
            code = refusal.code
            if status == _HUNG_UP:
                await send_problem(send_with_id, refusal)
            del refusal  # with its frames, which hold the body, it would form a cycle
        self._access_log.record(
            {
                "request_id": request_id,
                "method": scope["method"] if scope["method"] in _METHODS else "other",
                "route": path if path in self._routes else "other",  # a path may hold anything
                "status": status,
                "code": code,
                "milliseconds": int((perf_counter() - began) * 1e6) / 1e3,
            },
            scope.get(FIT),
        )

    def _require_key(self, authorization: bytes) -> None:
        scheme, _, key = authorization.partition(b" ")
        if scheme.lower() != b"bearer" or hashlib.sha256(key.strip()).digest() not in self._keys:
            raise Unauthorized("Send one of this server's keys as `Authorization: Bearer <key>`.")

    def _answer(self, path: str, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if path in ("/health", "/ready") and scope["method"] in ("GET", "HEAD"):
            if path == "/ready" and self._app is None:
                raise Busy("The server is still loading its kernels.")
            return send_json(send, b'{"status":"ok"}')
        return (self._app or self._once_loaded)(scope, receive, send)

    async def _once_loaded(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._loaded.wait()
        assert self._app is not None
        await self._app(scope, receive, send)

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        threading.Thread(target=self._load, args=[asyncio.get_running_loop()], daemon=True).start()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await send({"type": "lifespan.shutdown.complete"})

    def _load(self, loop: asyncio.AbstractEventLoop) -> None:
        gc.disable()  # loading makes many objects, and hardly any garbage
        try:
            load_kernels()
            from fitwell.server.app import App

            app = App(self._settings)
        except Exception as error:
            monitoring.write_line("error", f"Cannot start: {error}", **monitoring.describe(error))
            os._exit(STARTUP_FAILURE)
        gc.enable()
        self._routes |= app.routes
        self._app = app
        loop.call_soon_threadsafe(self._loaded.set)
        if self._logs_requests:
            monitoring.write_line("info", "Ready")
