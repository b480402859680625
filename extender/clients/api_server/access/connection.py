"""The connection to one cluster. The server is chosen once, and credentials and CAs can rotate."""

import os
import ssl
import tempfile
import threading
import time
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import urllib3

from extender.clients.api_server.access.credentials import (
    REREAD_SECONDS,
    Credential,
    load_credential,
    read_authority,
)
from extender.clients.api_server.access.kubeconfig import ResolvedContext, resolve_context, server_url
from extender.clients.documents import Json
from extender.clients.transport import kubeconfig_tls_context, pool_for, proxy_for
from extender.model.errors import BadInputError, reading

# More than there are threads, since urllib3 warns of each connection that it has no room to keep.
MAX_POOL_SIZE = 128


class Connection:
    """A connection pool and its current credential, shared between threads.

    The first credential is loaded at once, so that a command with a broken kubeconfig fails at its start.
    """

    def __init__(self, kubeconfig: Path | None, context: str | None) -> None:
        self._kubeconfig = kubeconfig
        self._resolved = resolve_context(kubeconfig, context)
        self._user_as_read = deepcopy(self._resolved and self._resolved.user)
        self._lock = threading.Lock()
        self._refused: Credential | None = None
        self.context = self._resolved.context if self._resolved else ""
        with reading(f"context {self.context}" if self._resolved else "service account"):
            self._credential = load_credential(self._resolved, None, time.time())
            self._cluster = self._resolved.cluster if self._resolved else {}
            url = self._resolved.url if self._resolved else server_url(self._credential.server)
            self.host = url._replace(auth=None, query=None, fragment=None).url.rstrip("/")
            proxy = proxy_for(self.host, self._cluster.get("proxy-url", ""))
            self._authority = self._credential.authority
            self._authority_expiry, self._has_tls_failed = time.time() + REREAD_SECONDS, False
            self._make_pool(self._credential)
        self.accepts_gzip = not self._cluster.get("disable-compression")
        self.route = f"{self.host} through the proxy {proxy.netloc}" if proxy else self.host
        """The server, and any proxy, for error messages."""

    def pool_and_credential(self, seconds: float) -> tuple[urllib3.PoolManager, Credential]:
        """Renew whatever has expired. Waits up to `seconds` for another thread that is doing so."""
        if not self._lock.acquire(timeout=seconds):
            raise BadInputError("an earlier renewal has not finished")
        try:
            if self._has_tls_failed or time.time() >= self._authority_expiry:
                self._reload_authority()
            credential = self._credential
            if credential is self._refused or time.time() >= credential.expiry:
                credential = self._renew_credential()
            # A pool keeps the certificates that it began with, and a fork must not share one.
            if self._pool_key != (self._authority, credential.certificate, os.getpid()):
                self._make_pool(credential)
            self._credential = credential
            return self._pool, credential
        finally:
            self._lock.release()

    def on_unauthorized(self, credential: Credential) -> None:
        """The server answered 401, so renew the credential before the next call."""
        self._refused = credential

    def on_tls_error(self) -> None:
        """The server's CA may have been rotated, so read it again before the next call."""
        self._has_tls_failed = True

    def _reload_authority(self) -> None:
        """Read the CA again. Keep the last one while its file is missing, empty or half written."""
        has_tls_failed, self._has_tls_failed = self._has_tls_failed, False
        self._authority_expiry = time.time() + REREAD_SECONDS
        with suppress(BadInputError):
            resolved = self._resolved
            # The authority may be written in the kubeconfig itself.
            if resolved and has_tls_failed and (latest := self._reread_context()):
                resolved = replace(resolved, cluster=latest.cluster)
            if authority := read_authority(resolved):
                kubeconfig_tls_context(authority, "certificate-authority")
                self._resolved, self._authority = resolved, authority

    def _reread_context(self) -> ResolvedContext | None:
        """The context as the kubeconfig has it now. None if it is unreadable or names another server."""
        with suppress(BadInputError):
            latest = resolve_context(self._kubeconfig, self.context)
            if latest and _address(latest.cluster) == _address(self._cluster):
                return latest
        return None

    def _renew_credential(self) -> Credential:
        # kubectl may have spent an OIDC refresh token, and left the next one in the file.
        if self._resolved and (self._credential is self._refused or "auth-provider" in self._resolved.user):
            with suppress(BadInputError):
                if (latest := self._reread_context()) and latest.user != self._user_as_read:
                    resolved = replace(latest, cluster=self._resolved.cluster)
                    as_read = deepcopy(latest.user)
                    credential = load_credential(resolved, None, time.time())
                    self._resolved, self._user_as_read = resolved, as_read
                    return credential
        return load_credential(self._resolved, self._credential, time.time())

    def _make_pool(self, credential: Credential) -> None:
        self._pool = pool_for(
            self.host,
            _tls_context(self._cluster, self._authority, credential),
            self._cluster.get("proxy-url", ""),
            server_hostname=self._cluster.get("tls-server-name"),
            maxsize=MAX_POOL_SIZE,
        )
        self._pool_key = self._authority, credential.certificate, os.getpid()


def _address(cluster: Json) -> list[object]:
    return [cluster.get(key) for key in ("server", "proxy-url", "tls-server-name")]


def _tls_context(cluster: Json, authority: bytes, credential: Credential) -> ssl.SSLContext:
    context = kubeconfig_tls_context(authority, "certificate-authority")
    if cluster.get("insecure-skip-tls-verify"):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        # The kubeconfig asks for this, and urllib3 would warn of it at every call.
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    if credential.certificate:
        try:
            # Python loads a key only from a file. Only we can read this one, and it is gone at once.
            with tempfile.NamedTemporaryFile(buffering=0) as file:
                file.write(credential.certificate)
                context.load_cert_chain(file.name, password="")
        except ssl.SSLError:
            raise BadInputError("the client certificate and key are not a pair, in unencrypted PEM") from None
        except OSError as error:
            raise BadInputError(f"a client certificate needs a temporary file: {error.strerror}") from None
    return context
