"""Client connections with deadlines and a limit, so that a slow or silent client delays no other."""

import errno
import socket
import ssl
import threading
import time
from contextlib import suppress
from typing import Any

# A client has this long to do the TLS handshake and send its request, and as long again to read the reply.
SILENCE_SECONDS = 5
# Go keeps an idle connection for 90 s, and does not resend a POST on one that we have closed.
KEEP_ALIVE_SECONDS = 120


class ClientConnection:
    """A socket on which every wait has a deadline. To gunicorn, a missed deadline looks like a disconnect."""

    def __init__(self, accepted: socket.socket) -> None:
        self._socket = accepted
        self._deadline = time.monotonic() + SILENCE_SECONDS
        self.between_requests = False
        """Whether the connection is idle and kept alive."""
        self.waiting_since: float | None = time.monotonic()
        """The monotonic time at which the server began to wait for the client. None if it is not waiting."""
        self._unsent = b""
        self._delays_next_write = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)

    def start_tls(self, context: ssl.SSLContext) -> None:
        self._socket = context.wrap_socket(self._socket, server_side=True, do_handshake_on_connect=False)
        self._socket.settimeout(SILENCE_SECONDS)
        self._socket.do_handshake()

    def await_next_request(self) -> None:
        """Allow the client the keep-alive time to begin its next request."""
        self.between_requests = True
        self._deadline = time.monotonic() + KEEP_ALIVE_SECONDS

    def recv(self, size: int) -> bytes:
        """Up to `size` bytes, or b"" once the deadline has passed."""
        # The deadline is for the whole request, so sending a byte at a time does not extend it.
        self.waiting_since = now = time.monotonic()
        try:
            self._socket.settimeout(max(self._deadline - now, 1e-3))
            data = self._socket.recv(size)
        except TimeoutError:
            data = b""
        self.waiting_since = None
        if time.monotonic() >= self._deadline:
            self.disconnect()
            return b""
        if self.between_requests:
            self.between_requests = False
            self._deadline = time.monotonic() + SILENCE_SECONDS
        return data

    def delay_next_write(self) -> None:
        """Send the next write together with the one after it, or at `flush`."""
        self._delays_next_write = True

    def sendall(self, data: bytes) -> None:
        self._unsent += data
        if self._delays_next_write:
            self._delays_next_write = False
        else:
            self.flush()

    def flush(self) -> None:
        data, self._unsent, self._delays_next_write = self._unsent, b"", False
        if not data:
            return
        self.waiting_since = time.monotonic()
        try:
            self._socket.settimeout(SILENCE_SECONDS)
            self._socket.sendall(data)
        except TimeoutError:
            raise BrokenPipeError(errno.EPIPE, "the client stopped reading") from None
        self.waiting_since = None

    def disconnect(self) -> None:
        """Shut the socket down. That wakes the connection's own thread, which then closes it."""
        with suppress(OSError):
            # A TLS socket's own method would also discard its state, under the thread that is using it.
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


class OpenConnections:
    """The open connections of one listener, up to a limit."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lock = threading.Lock()
        self._open: set[ClientConnection] = set()

    def admit(self, connection: ClientConnection) -> bool:
        """Add a connection, and return whether there was room for it.

        At the limit, the client that the server has waited for longest is disconnected, so that idle clients
        cannot keep others out.
        """
        with self._lock:
            if len(self._open) >= self._limit:
                waiting_since = {
                    client: since for client in self._open if (since := client.waiting_since) is not None
                }
                if not waiting_since:
                    return False
                longest_idle = min(waiting_since, key=lambda client: waiting_since[client])
                self._open.remove(longest_idle)
                longest_idle.disconnect()
            self._open.add(connection)
            return True

    def remove(self, connection: ClientConnection) -> None:
        with self._lock:
            self._open.discard(connection)

    def has_request_in_progress(self) -> bool:
        with self._lock:
            return any(client.waiting_since is None and not client.between_requests for client in self._open)
