"""Clients' connections, kept so that a slow or silent client costs nobody else anything."""

import errno
import socket
import ssl
import threading
import time
from contextlib import suppress
from typing import Any

# A client has this long to shake hands and send its request, and as long again to read the answer.
SILENCE_SECONDS = 5
# Go keeps an idle connection for 90 s, and does not resend a POST on one that we have closed.
KEEP_ALIVE_SECONDS = 120


class Connection:
    """A socket on which every wait has a deadline. A client that misses one seems to have hung up."""

    def __init__(self, accepted: socket.socket) -> None:
        self._socket = accepted
        self._deadline = time.monotonic() + SILENCE_SECONDS
        self.between_requests = False
        self.waiting_since: float | None = time.monotonic()
        """When we began to wait for the client, or None while the client waits for us."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)

    def shake_hands(self, context: ssl.SSLContext) -> None:
        self._socket = context.wrap_socket(self._socket, server_side=True, do_handshake_on_connect=False)
        self._socket.settimeout(SILENCE_SECONDS)
        self._socket.do_handshake()

    def await_next_request(self) -> None:
        self.between_requests = True
        self._deadline = time.monotonic() + KEEP_ALIVE_SECONDS

    def recv(self, size: int) -> bytes:
        """The deadline is for the whole request, so that sending a byte at a time gains a client nothing."""
        self.waiting_since = now = time.monotonic()
        try:
            self._socket.settimeout(max(self._deadline - now, 1e-3))
            data = self._socket.recv(size)
        except TimeoutError:
            data = b""
        self.waiting_since = None
        if time.monotonic() >= self._deadline:
            self.hang_up()
            return b""
        if self.between_requests:
            self.between_requests = False
            self._deadline = time.monotonic() + SILENCE_SECONDS
        return data

    def sendall(self, data: bytes) -> None:
        self.waiting_since = time.monotonic()
        try:
            self._socket.settimeout(SILENCE_SECONDS)
            self._socket.sendall(data)
        except TimeoutError:
            raise BrokenPipeError(errno.EPIPE, "the client stopped reading") from None
        self.waiting_since = None

    def hang_up(self) -> None:
        """This blocks_scale_down the connection's own thread, which then closes it."""
        with suppress(OSError):
            # A TLS socket's own method would also discard its state, under the thread that is using it.
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


class Connections:
    """The open connections of one listener, up to a limit."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lock = threading.Lock()
        self._open: set[Connection] = set()

    def admit(self, connection: Connection) -> bool:
        """At the limit, the client that has kept us waiting longest makes room, so idlers shut nobody out."""
        with self._lock:
            if len(self._open) >= self._limit:
                waiting = {each: since for each in self._open if (since := each.waiting_since) is not None}
                if not waiting:
                    return False
                slowest = min(waiting, key=waiting.__getitem__)
                self._open.remove(slowest)
                slowest.hang_up()
            self._open.add(connection)
            return True

    def remove(self, connection: Connection) -> None:
        with self._lock:
            self._open.discard(connection)

    def any_being_answered(self) -> bool:
        with self._lock:
            return any(each.waiting_since is None and not each.between_requests for each in self._open)
