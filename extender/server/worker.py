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
from extender.server.connections import Connection, Connections
from extender.server.listening import Tls


@dataclass(frozen=True)
class Site:
    """What one listener serves."""

    app: WSGIApplication
    max_connections: int
    tls: Tls | None = None


class Worker(AsyncWorker):  # type: ignore[misc]
    """The application loads one `Site` for each address that gunicorn binds, in the same order."""

    def load_wsgi(self) -> None:
        self._sites: Sequence[Site] = self.app.wsgi()
        self._thread = threading.local()

    def wsgi(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        site: Site = self._thread.site
        return site.app(environ, start_response)

    def timeout_ctx(self) -> AbstractContextManager[None]:
        """gunicorn asks for this around each wait for a request, and `Connection` keeps the time already."""
        return nullcontext()

    def run(self) -> None:
        everyone = [Connections(site.max_connections) for site in self._sites]
        with selectors.DefaultSelector() as selector:
            for listener, site, connections in zip(self.sockets, self._sites, everyone, strict=True):
                listener.setblocking(False)
                selector.register(listener, selectors.EVENT_READ, (listener, site, connections))
            while self.alive and self.ppid == os.getppid():
                self.notify()
                for key, _ in selector.select(timeout=0.2):
                    self._accept(*key.data)
        # The master kills us if the answers under way take longer than its graceful timeout.
        deadline = time.monotonic() + self.cfg.graceful_timeout
        while any(each.any_being_answered() for each in everyone) and time.monotonic() < deadline:
            time.sleep(0.01)

    def handle_request(self, listener_name: Any, req: Any, sock: Connection, addr: Any) -> None:
        super().handle_request(listener_name, req, sock, addr)
        sock.await_next_request()

    def _accept(self, listener: Any, site: Site, connections: Connections) -> None:
        # The client may have gone again, or the process be out of files for a moment.
        with suppress(OSError):
            accepted, address = listener.accept()
            connection = Connection(accepted)
            if not connections.admit(connection):
                accepted.close()
                return
            arguments = listener, site, connections, connection, address
            threading.Thread(target=self._serve, args=arguments, daemon=True).start()

    def _serve(
        self, listener: Any, site: Site, connections: Connections, connection: Connection, address: Any
    ) -> None:
        self._thread.site = site
        try:
            if site.tls:
                connection.shake_hands(site.tls.server_context())
            self.handle(listener, connection, address)
        except (OSError, PlimsollError) as error:
            logs.warning("refused a connection", client=address[0], reason=str(error))
        finally:
            connections.remove(connection)
            connection.close()
