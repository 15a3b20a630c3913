"""Running the application in one process or in several."""

import multiprocessing
import os
import socket
import threading
from contextvars import Context
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from samewise.core.errors import SamewiseError
from samewise.server.app import create_app
from samewise.server.settings import ServerSettings

SECONDS_TO_FINISH = 1
"""When the server is stopped, the requests that are under way get so long."""

LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"timed": {"format": "%(asctime)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "timed"}},
    "loggers": {
        "samewise.server": {"handlers": ["stderr"], "level": "INFO", "propagate": False},
        "uvicorn.error": {"handlers": ["stderr"], "level": "WARNING", "propagate": False},
        # This parser would quote the bytes of a faulty upload.
        "python_multipart": {"level": "CRITICAL"},
    },
}


def listen(host: str, port: int) -> socket.socket:
    """Return a socket that accepts connections already, so that none is refused once the address is printed."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2_048)
    except (OSError, OverflowError) as error:
        raise SamewiseError(f"cannot listen on {host}, port {port} ({error}); choose another port or host") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Else an answer's second packet waits for 40 ms.
    listener.set_inheritable(True)
    return listener


def run(settings: ServerSettings, listener: socket.socket, n_workers: int) -> None:
    """Serve until a signal stops it."""
    settings.to_environment()
    config = uvicorn.Config(
        f"{__name__}:{worker_app.__name__}",
        factory=True,
        workers=n_workers,
        log_config=LOGGING,
        access_log=False,  # It would hold the names in query strings. The gate keeps a log without them.
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=SECONDS_TO_FINISH,
    )
    if n_workers > 1:
        Multiprocess(config, [listener]).run()
    else:
        # Requests must not inherit the context of the command, with its progress bars.
        Context().run(uvicorn.Server(config).run, [listener])


def worker_app() -> FastAPI:
    """Return the application of a worker, which ends if the process that started it is killed."""
    parent = multiprocessing.parent_process()
    if parent is not None:
        threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()
    return create_app(ServerSettings.from_environment())


def _exit_after(parent: multiprocessing.process.BaseProcess) -> None:
    parent.join()
    os._exit(1)
