"""Addresses to listen on, and who may call there."""

import ipaddress
import os
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path

from extender.model.errors import BadInputError, PlimsollError


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """`:8888` is every interface, as in Go."""
        host, colon, port = text.strip().rpartition(":")
        if not (colon and port.isdecimal() and len(port) <= 5 and int(port) < 2**16) or "/" in host:
            raise BadInputError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:8888")
        return cls(host.strip("[]"), int(port))

    @classmethod
    def of(cls, listener: socket.socket) -> "Address":
        return cls(*listener.getsockname()[:2])

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def listen(self) -> socket.socket:
        both_families = not self.host and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both_families or ":" in self.host else socket.AF_INET
        try:
            return socket.create_server((self.host, self.port), family=family, dualstack_ipv6=both_families)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
            raise PlimsollError(f"cannot listen on {self}: {cause}") from None


@dataclass(frozen=True)
class Tls:
    """Both ends show a certificate."""

    cert: Path
    key: Path
    peer_ca: Path

    def server_context(self) -> ssl.SSLContext:
        """Made for each connection, so that renewed files are picked up."""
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
