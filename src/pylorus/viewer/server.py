"""The server, on loopback and in a thread of its own, so that a notebook stays free."""

import socket
import threading
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from pylorus.core.errors import PylorusError
from pylorus.viewer.guard import Guard

_HOST = "127.0.0.1"


class Server:
    def __init__(self, app: ASGIApp, close: Callable[[], None], port: int) -> None:
        """`close` is called once it has stopped."""
        try:
            self._socket = socket.create_server((_HOST, port))
        except (OSError, OverflowError) as error:
            reason = getattr(error, "strerror", None) or error
            raise PylorusError(f"Port {port} cannot be used: {reason}. Choose another.") from None
        # Without this, each small answer waits 40 ms for the last one to be acknowledged.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port: int = self._socket.getsockname()[1]
        self._close, self._guard = close, Guard(app)
        config = uvicorn.Config(
            self._guard,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # It would record the token.
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([self._socket],), daemon=True
        )
        self._thread.start()

    @property
    def url(self) -> str:
        return f"http://{_HOST}:{self.port}/{self._guard.token}/"

    def url_for_one_visit(self) -> str:
        return f"http://{_HOST}:{self.port}/{self._guard.ticket()}"

    def wait(self) -> None:
        while self._thread.is_alive():
            self._thread.join(0.5)  # Windows delivers Ctrl+C only between waits.

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join()
        self._socket.close()
        self._close()
