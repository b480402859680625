"""Loading a user's credentials with the `kubernetes` library, corrected where it differs from kubectl."""

import binascii
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader
from urllib3 import HTTPHeaderDict

from extender.clients.api_server.access import oidc
from extender.clients.api_server.access.exec_plugin import run_plugin
from extender.clients.api_server.access.kubeconfig import ResolvedContext
from extender.clients.documents import Json
from extender.clients.transport import basic_auth
from extender.model.errors import BadInputError

# Token and certificate files are rotated while the program runs.
REREAD_SECONDS = 60

_STATIC_AUTH_KEYS = {"token", "tokenFile", "username"}
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


@dataclass(frozen=True, repr=False)
class Credential:
    """What a request needs to authenticate. It has no repr, to keep secrets out of logs."""

    server: str
    authority: bytes
    """The CA certificates, in PEM."""
    authorization: str
    """The Authorization header's value, or empty."""
    certificate: bytes
    """The client certificate and its key, in PEM, or empty."""
    expiry: float = inf
    """When to load the credential again, in seconds since the epoch."""
    impersonation: list[tuple[str, str]] = field(default_factory=list)
    """The names and values of the Impersonate-* headers."""

    def headers(self) -> HTTPHeaderDict:
        headers = HTTPHeaderDict()
        for name, value in [("Authorization", self.authorization), *self.impersonation]:
            if _CONTROL_CHARACTER.search(value):
                raise BadInputError(f"its {name} header would hold a line break or a control character")
            if value:
                # The server reads UTF-8, and Python writes a header as Latin-1.
                headers.add(name, value.encode().decode("latin-1"))
        return headers


def load_credential(context: ResolvedContext | None, previous: Credential | None, now: float) -> Credential:
    """Load the credential of the context's user, or of the pod's service account if `context` is None.

    `previous` is the same user's last credential, which is kept if its files cannot be read.
    """
    try:
        with _as_bad_input():
            credential = _static_credential(context) if context else _service_account_credential()
    except BadInputError:
        if previous is None:
            raise
        credential = previous  # A file may be missing for a moment while it is replaced.
    credential = replace(credential, expiry=now + REREAD_SECONDS)
    if context:
        if context.url.scheme == "https" and not context.user.keys() & _STATIC_AUTH_KEYS:
            with _as_bad_input():
                credential = _provider_credential(context, credential)
        authorization = basic_auth(context.url.auth) if context.url.auth else credential.authorization
        credential = replace(
            credential, authorization=authorization, impersonation=_impersonation(context.user)
        )
    credential.headers()  # Raises now for an invalid header, and not on every call.
    return credential


def read_authority(context: ResolvedContext | None) -> bytes:
    """Read the current CA certificates, in PEM, without running a credential plugin."""
    with _as_bad_input():
        return (_load(context, {}) if context else _service_account_credential()).authority


def _service_account_credential() -> Credential:
    configuration = Configuration()
    load_incluster_config(configuration)
    return _credential_in(configuration)


def _static_credential(context: ResolvedContext) -> Credential:
    """The credential in the kubeconfig or the files it names. Like kubectl, send none over plain HTTP."""
    if context.url.scheme == "http":
        return _load(context, {})
    user = {key: value for key, value in context.user.items() if key not in ("exec", "auth-provider")}
    if "username" in user:
        # `kubernetes` would encode them as Latin-1.
        user_and_password = f"{quote(user.pop('username'))}:{quote(user.get('password', ''))}"
        return replace(_load(context, user), authorization=basic_auth(user_and_password))
    if "tokenFile" not in user:
        return _load(context, user)
    # kubectl prefers tokenFile to token.
    token = user.pop("token", "")
    try:
        if not (from_file := _load(context, user)).authorization:
            raise BadInputError(f"token file {user['tokenFile']} is empty")
    except (OSError, BadInputError):
        if not token:
            raise
        return _load(context, user | {"token": token})
    return from_file


def _provider_credential(context: ResolvedContext, static: Credential) -> Credential:
    """The credential from OIDC or an exec plugin, if the user has one.

    `kubernetes` would continue without a credential when a plugin fails, and never let one expire.
    """
    if "auth-provider" in context.user:
        with oidc.refreshing(context) as (user, save):
            static = replace(_load(context, user, save), expiry=static.expiry)
        if not static.authorization:
            raise BadInputError("its id-token is not a JWT")
    if context.user.keys() & {"auth-provider", "client-certificate", "client-certificate-data"}:
        return static
    if "exec" not in context.user:
        raise BadInputError("it has no token, certificate, password or credential plugin")
    status = run_plugin(context.user["exec"], context.cluster, static.authority)
    return replace(
        static,
        authorization=f"Bearer {status.token.strip()}" if status.token else "",
        certificate=f"{status.client_certificate_data}\n{status.client_key_data}".strip().encode(),
        expiry=status.expiration_timestamp.timestamp() if status.expiration_timestamp else inf,
    )


def _load(context: ResolvedContext, user: Json, save: Callable[[], None] | None = None) -> Credential:
    """Have `kubernetes` load this user on the context's cluster. It calls `save` after an OIDC refresh."""
    config = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": context.cluster | {"server": context.url.url}}],
        "users": [{"name": "only", "user": user or {"token": ""}}],
    }
    # `kubernetes` writes keys to files, and would leave them there until the process ends.
    with TemporaryDirectory() as folder:
        configuration = Configuration()
        KubeConfigLoader(config, "only", config_persister=save, temp_file_path=folder).load_and_set(
            configuration
        )
        return _credential_in(configuration)


def _credential_in(configuration: Configuration) -> Credential:
    authority, certificate, key = (
        Path(path).read_bytes() if path else b""
        for path in (configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file)
    )
    if certificate and not key:
        raise BadInputError("it has a client-certificate and no client-key")
    scheme, _, secret = configuration.api_key.get("BearerToken", "").partition(" ")
    secret = secret.removeprefix("\ufeff").strip()
    authorization = f"{scheme.title()} {secret}" if secret else ""
    certificate_and_key = certificate + b"\n" + key if certificate else b""
    return Credential(configuration.host, authority, authorization, certificate_and_key)


def _impersonation(user: Json) -> list[tuple[str, str]]:
    return [
        ("Impersonate-User", user.get("as", "")),
        ("Impersonate-Uid", user.get("as-uid", "")),
        *(("Impersonate-Group", group) for group in user.get("as-groups", ())),
        *(
            (f"Impersonate-Extra-{quote(key, safe='')}", value)
            for key, values in user.get("as-user-extra", {}).items()
            for value in values
        ),
    ]


@contextmanager
def _as_bad_input() -> Iterator[None]:
    try:
        yield
    except binascii.Error:
        raise BadInputError("the -data of a certificate or a key is not base64") from None
    except OSError as error:
        raise BadInputError(f"{error.filename or 'a temporary folder'}: {error.strerror}") from None
    except (ConfigException, ValueError) as error:
        raise BadInputError(error) from None
