"""Addresses to listen on, and the files for mutual TLS."""

import ipaddress
import os
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path

from extender.model.errors import BadInputError, PlimsollError


@dataclass(frozen=True)
class Address:
    """A host and a TCP port. An empty host means every interface."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """The address written as HOST:PORT. `:8888` is every interface, as in Go."""
        host, colon, port = text.strip().rpartition(":")
        is_port = port.isdecimal() and len(port) <= 5 and int(port) < 2**16
        if not colon or not is_port or "/" in host:
            raise BadInputError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:8888")
        return cls(host.strip("[]"), int(port))

    @classmethod
    def of(cls, listener: socket.socket) -> "Address":
        """The address that a socket is bound to."""
        host, port = listener.getsockname()[:2]
        return cls(host, port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def listen(self) -> socket.socket:
        """A new socket that listens on the address."""
        dual_stack = not self.host and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if dual_stack or ":" in self.host else socket.AF_INET
        try:
            return socket.create_server((self.host, self.port), family=family, dualstack_ipv6=dual_stack)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
            raise PlimsollError(f"cannot listen on {self}: {cause}") from None


@dataclass(frozen=True)
class Tls:
    """The PEM files for mutual TLS, at either end of a connection."""

    cert: Path
    key: Path
    peer_ca: Path
    """The CA that must have signed the other end's certificate."""

    def server_context(self) -> ssl.SSLContext:
        """A new context, read from the files. Call it for each connection, to pick up renewed files."""
        return self._context(ssl.Purpose.CLIENT_AUTH)

    def client_context(self) -> ssl.SSLContext:
        return self._context(ssl.Purpose.SERVER_AUTH)

    def _context(self, purpose: ssl.Purpose) -> ssl.SSLContext:
        try:
            for path in (self.cert, self.key, self.peer_ca):
                if not path.is_file():
                    raise PlimsollError(f"TLS file {path}: No such file")
            context = ssl.create_default_context(purpose, cafile=self.peer_ca)
            context.load_cert_chain(self.cert, self.key)
        except OSError as error:
            raise PlimsollError(
                f"cannot use {self.cert}, {self.key} and {self.peer_ca} for TLS: {error}"
            ) from None
        context.verify_mode = ssl.CERT_REQUIRED
        return context
