"""The ingress in the command's own process. Ray Serve's proxy costs as much CPU as a small grader."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from .ingress import Ingress

_KEEP_ALIVE_SECONDS, _CLOSING_SECONDS = 90, 30


@contextmanager
def listening(ingress: Ingress, port: socket.socket) -> Iterator[None]:
    """At the end, the requests that it has taken are still answered."""
    config = uvicorn.Config(
        ingress.application(),
        lifespan="off",
        ws="none",
        proxy_headers=False,  # a proxy on this machine has its own login, and needs no token
        log_config=None,
        log_level="error",
        access_log=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_CLOSING_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([port],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
