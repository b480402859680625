"""A gunicorn worker with a thread for each connection.

gunicorn's own threaded worker shares a pool of threads, which a few dozen slow clients can use up.
"""

import os
import selectors
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from gunicorn.workers.base_async import AsyncWorker

from extender import logs
from extender.model.errors import PlimsollError
from extender.server.connections import ClientConnection, OpenConnections
from extender.server.listening import Tls


@dataclass(frozen=True)
class Site:
    """The app that one listening socket serves, with its connection limit and TLS files."""

    app: WSGIApplication
    max_connections: int
    tls: Tls | None = None


class Worker(AsyncWorker):  # type: ignore[misc]
    """Accepts connections, and serves each in its own thread.

    The application must load one `Site` for each address that gunicorn binds, in the same order.
    """

    def load_wsgi(self) -> None:
        self._sites: Sequence[Site] = self.app.wsgi()
        self._thread_state = threading.local()

    def wsgi(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        """Pass a request to the app of the site that accepted this thread's connection."""
        site: Site = self._thread_state.site
        body = site.app(environ, start_response)
        # gunicorn writes the headers and the body separately, which would wake the client twice.
        environ["gunicorn.socket"].delay_next_write()
        return body

    def timeout_ctx(self) -> AbstractContextManager[None]:
        """No timeout around the wait for a request, since `ClientConnection` has its own deadlines."""
        return nullcontext()

    def run(self) -> None:
        connections_by_site = [OpenConnections(site.max_connections) for site in self._sites]
        with selectors.DefaultSelector() as selector:
            for listener, site, connections in zip(
                self.sockets, self._sites, connections_by_site, strict=True
            ):
                listener.setblocking(False)
                selector.register(listener, selectors.EVENT_READ, (listener, site, connections))
            while self.alive and self.ppid == os.getppid():
                self.notify()
                for key, _ in selector.select(timeout=0.2):
                    self._accept(*key.data)
        # Finish the requests in progress. The master kills the worker after its graceful timeout.
        deadline = time.monotonic() + self.cfg.graceful_timeout
        while time.monotonic() < deadline:
            if not any(connections.has_request_in_progress() for connections in connections_by_site):
                break
            time.sleep(0.01)

    def handle_request(self, listener_name: Any, req: Any, sock: ClientConnection, addr: Any) -> None:
        try:
            super().handle_request(listener_name, req, sock, addr)
        finally:
            sock.flush()
        sock.await_next_request()

    def _accept(self, listener: Any, site: Site, connections: OpenConnections) -> None:
        # The client may have disconnected already, or the process may be out of file descriptors.
        with suppress(OSError):
            accepted, address = listener.accept()
            connection = ClientConnection(accepted)
            if not connections.admit(connection):
                accepted.close()
                return
            arguments = listener, site, connections, connection, address
            threading.Thread(target=self._serve, args=arguments, daemon=True).start()

    def _serve(
        self,
        listener: Any,
        site: Site,
        connections: OpenConnections,
        connection: ClientConnection,
        address: Any,
    ) -> None:
        self._thread_state.site = site
        try:
            if site.tls:
                connection.start_tls(site.tls.server_context())
            self.handle(listener, connection, address)
        except (OSError, PlimsollError) as error:
            logs.warning("refused a connection", client=address[0], reason=str(error))
        finally:
            connections.remove(connection)
            connection.close()
