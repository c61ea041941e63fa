"""Runs an application on Uvicorn."""

import logging
import signal
import socket

import uvicorn
from starlette.types import ASGIApp

from tvdeploy.runtime.errors import InputError, Parameter

logger = logging.getLogger(__name__)


def run_application(application: ASGIApp, host: str, port: int) -> None:
    """Serve until SIGTERM or SIGINT, and then finish the requests in flight."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"cannot listen on {host}:{port} ({error}); choose another ", Parameter("port")
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    logger.info(
        "listening on http://%s:%d", f"[{host}]" if ":" in host else host, listener.getsockname()[1]
    )
    # Uvicorn raises the signal again after its shutdown, which would fail the exit status.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    config = uvicorn.Config(application, log_level="warning", access_log=False, proxy_headers=False)
    with listener:
        uvicorn.Server(config).run([listener])
