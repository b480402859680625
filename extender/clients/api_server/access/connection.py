"""The way to one cluster: it is chosen once, and only its credentials and authorities change afterwards."""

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

from extender.clients.api_server.access.credentials import REREAD_SECONDS, Credential, obtain, read_authority
from extender.clients.api_server.access.kubeconfig import Access, find_access, server_url
from extender.clients.documents import Json
from extender.clients.transport import pool_for, proxy_for, trusting
from extender.model.errors import BadInputError, reading

# More than there are threads, since urllib3 warns of each connection that it has no room to keep.
KEPT_CONNECTIONS = 128


class Connection:
    """It gets its first credential at once, so that a command with a broken kubeconfig stops at its start."""

    def __init__(self, kubeconfig: Path | None, context: str | None) -> None:
        self._kubeconfig = kubeconfig
        self._access = find_access(kubeconfig, context)
        self._user_as_read = deepcopy(self._access and self._access.user)
        self._lock = threading.Lock()
        self._refused: Credential | None = None
        self.context = self._access.context if self._access else ""
        with reading(f"context {self.context}" if self._access else "service account"):
            self._credential = obtain(self._access, None, time.time())
            self._cluster = self._access.cluster if self._access else {}
            url = self._access.url if self._access else server_url(self._credential.server)
            self.host = url._replace(auth=None, query=None, fragment=None).url.rstrip("/")
            proxy = proxy_for(self.host, self._cluster.get("proxy-url", ""))
            self._authority = self._credential.authority
            self._authority_expiry, self._has_tls_failed = time.time() + REREAD_SECONDS, False
            self._make_pool(self._credential)
        self.takes_gzip = not self._cluster.get("disable-compression")
        self.route = f"{self.host} through the proxy {proxy.netloc}" if proxy else self.host

    def ready(self, seconds: float) -> tuple[urllib3.PoolManager, Credential]:
        """Waits that long for another thread that is renewing the credential."""
        if not self._lock.acquire(timeout=seconds):
            raise BadInputError("an earlier renewal has not finished")
        try:
            if self._has_tls_failed or time.time() >= self._authority_expiry:
                self._reload_authority()
            credential = self._credential
            if credential is self._refused or time.time() >= credential.expiry:
                credential = self._renewed()
            # A pool keeps the certificates that it began with, and a fork must not share one.
            if self._pool_is_for != (self._authority, credential.certificate, os.getpid()):
                self._make_pool(credential)
            self._credential = credential
            return self._pool, credential
        finally:
            self._lock.release()

    def refused(self, credential: Credential) -> None:
        """The server answered 401, so the next call gets another."""
        self._refused = credential

    def tls_failed(self) -> None:
        """The server's authority may have been rotated, so the next call reads it again."""
        self._has_tls_failed = True

    def _reload_authority(self) -> None:
        """The last one stays while its file is missing, empty or half written."""
        has_tls_failed, self._has_tls_failed = self._has_tls_failed, False
        self._authority_expiry = time.time() + REREAD_SECONDS
        with suppress(BadInputError):
            access = self._access
            # The authority may be written in the kubeconfig itself.
            if access and has_tls_failed and (now := self._access_now()):
                access = replace(access, cluster=now.cluster)
            if authority := read_authority(access):
                trusting(authority, "certificate-authority")
                self._access, self._authority = access, authority

    def _access_now(self) -> Access | None:
        """The context as the kubeconfig has it now, unless that cannot be read or names another server."""
        with suppress(BadInputError):
            now = find_access(self._kubeconfig, self.context)
            if now and _address(now.cluster) == _address(self._cluster):
                return now
        return None

    def _renewed(self) -> Credential:
        # kubectl may have spent an OIDC refresh token, and left the next one in the file.
        if self._access and (self._credential is self._refused or "auth-provider" in self._access.user):
            with suppress(BadInputError):
                if (now := self._access_now()) and now.user != self._user_as_read:
                    access, as_read = replace(now, cluster=self._access.cluster), deepcopy(now.user)
                    credential = obtain(access, None, time.time())
                    self._access, self._user_as_read = access, as_read
                    return credential
        return obtain(self._access, self._credential, time.time())

    def _make_pool(self, credential: Credential) -> None:
        self._pool = pool_for(
            self.host,
            _tls(self._cluster, self._authority, credential),
            self._cluster.get("proxy-url", ""),
            server_hostname=self._cluster.get("tls-server-name"),
            maxsize=KEPT_CONNECTIONS,
        )
        self._pool_is_for = self._authority, credential.certificate, os.getpid()


def _address(cluster: Json) -> list[object]:
    return [cluster.get(key) for key in ("server", "proxy-url", "tls-server-name")]


def _tls(cluster: Json, authority: bytes, credential: Credential) -> ssl.SSLContext:
    context = trusting(authority, "certificate-authority")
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
