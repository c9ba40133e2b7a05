"""The processes: a supervisor that holds the socket, and workers that it replaces if they die."""

import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from functools import partial
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from fitwell.runtime.cache import cache_root
from fitwell.server.monitoring import logging_config
from fitwell.server.protocol import HttpProtocol
from fitwell.server.settings import Settings

# How long a computing thread may keep the event loop from the GIL. Python's default is 5 ms,
# and a request needs the GIL back many times.
SWITCH_SECONDS = 0.0005
# A worker answers its supervisor from a thread, which a loaded machine may hold up.
_WORKER_SILENCE_SECONDS = 30


class _Supervisor(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        # While this process holds a worker's end of its pipe, a dead worker seems only silent.
        for worker in self.processes:
            worker.child_conn.close()
        super().keep_subprocess_alive()

    def terminate_all(self) -> None:
        # While the workers finish, refuse new connections instead of leaving them to wait.
        for listener in self.sockets:
            listener.close()
        super().terminate_all()


def serve(settings: Settings) -> None:
    cache_root()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # see runtime.threads
    protocol: Any = partial(HttpProtocol, transfer_seconds=settings.transfer_seconds)
    config = uvicorn.Config(
        f"{__name__}:start_worker",
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        root_path=settings.root_path,
        lifespan="on",
        http=protocol,
        ws="none",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        log_config=logging_config(settings.log_level),
        timeout_keep_alive=settings.keep_alive_seconds,
        timeout_lame_duck=settings.drain_seconds,
        timeout_worker_healthcheck=_WORKER_SILENCE_SECONDS,
    )
    with tempfile.TemporaryDirectory(prefix="fitwell-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        listener = config.bind_socket()
        listener.listen(config.backlog)
        supervisor = _Supervisor(config, [listener])
        supervisor.run()
    if any(worker.exitcode == uvicorn.config.STARTUP_FAILURE for worker in supervisor.processes):
        sys.exit(1)


def start_worker() -> ASGIApp:
    from fitwell.server.middleware import create_middleware

    logging.captureWarnings(True)
    sys.setswitchinterval(SWITCH_SECONDS)
    threading.Thread(target=_leave_with_supervisor, daemon=True).start()
    return create_middleware(Settings())


def _leave_with_supervisor() -> None:
    """A supervisor that was killed must not leave a worker holding the port."""
    if (supervisor := multiprocessing.parent_process()) is not None:
        supervisor.join()
        os.kill(os.getpid(), signal.SIGTERM)
