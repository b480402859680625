"""Asking `kubernetes` for a user's credentials, and mending what it does differently from kubectl."""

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
from extender.clients.api_server.access.kubeconfig import Access
from extender.clients.documents import Json
from extender.clients.transport import basic_auth
from extender.model.errors import BadInputError

# Files of tokens and certificates are replaced under a running program.
REREAD_SECONDS = 60

_TOKENS = {"token", "tokenFile", "username"}
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


@dataclass(frozen=True, repr=False)
class Credential:
    server: str
    authority: bytes
    authorization: str
    certificate: bytes
    """This is with its key, in PEM."""
    expiry: float = inf
    impersonation: list[tuple[str, str]] = field(default_factory=list)

    def headers(self) -> HTTPHeaderDict:
        headers = HTTPHeaderDict()
        for name, value in [("Authorization", self.authorization), *self.impersonation]:
            if _CONTROL_CHARACTER.search(value):
                raise BadInputError(f"its {name} header would hold a line break or a control character")
            if value:
                # The server reads UTF-8, and Python writes a header as Latin-1.
                headers.add(name, value.encode().decode("latin-1"))
        return headers


def obtain(access: Access | None, previous: Credential | None, now: float) -> Credential:
    """`previous` is the same user's last credential. Without `access`, the user is the service account."""
    try:
        with _as_bad_input():
            credential = _written(access) if access else _of_service_account()
    except BadInputError:
        if previous is None:
            raise
        credential = previous  # A file may be missing for a moment while it is replaced.
    credential = replace(credential, expiry=now + REREAD_SECONDS)
    if access:
        if access.url.scheme == "https" and not access.user.keys() & _TOKENS:
            with _as_bad_input():
                credential = _from_a_provider(access, credential)
        authorization = basic_auth(access.url.auth) if access.url.auth else credential.authorization
        credential = replace(
            credential, authorization=authorization, impersonation=_impersonation(access.user)
        )
    credential.headers()  # What cannot be sent is refused now, and not at each call.
    return credential


def read_authority(access: Access | None) -> bytes:
    """The authorities to trust, in PEM, as their file has them now. No plugin is run."""
    with _as_bad_input():
        return (_load(access, {}) if access else _of_service_account()).authority


def _of_service_account() -> Credential:
    configuration = Configuration()
    load_incluster_config(configuration)
    return _credential_in(configuration)


def _written(access: Access) -> Credential:
    """Give what the kubeconfig holds, or the files that it names. kubectl keeps these off plain HTTP."""
    if access.url.scheme == "http":
        return _load(access, {})
    user = {key: value for key, value in access.user.items() if key not in ("exec", "auth-provider")}
    if "username" in user:
        # `kubernetes` would encode them as Latin-1.
        both = f"{quote(user.pop('username'))}:{quote(user.get('password', ''))}"
        return replace(_load(access, user), authorization=basic_auth(both))
    if "tokenFile" not in user:
        return _load(access, user)
    # To kubectl the file comes first.
    token = user.pop("token", "")
    try:
        if not (from_file := _load(access, user)).authorization:
            raise BadInputError(f"token file {user['tokenFile']} is empty")
    except (OSError, BadInputError):
        if not token:
            raise
        return _load(access, user | {"token": token})
    return from_file


def _from_a_provider(access: Access, written: Credential) -> Credential:
    """`kubernetes` would go on without a credential where a plugin fails, and never let one expire."""
    if "auth-provider" in access.user:
        with oidc.signing_in(access) as (user, save):
            written = replace(_load(access, user, save), expiry=written.expiry)
        if not written.authorization:
            raise BadInputError("its id-token is not a JWT")
    if access.user.keys() & {"auth-provider", "client-certificate", "client-certificate-data"}:
        return written
    if "exec" not in access.user:
        raise BadInputError("it has no token, certificate, password or credential plugin")
    status = run_plugin(access.user["exec"], access.cluster, written.authority)
    return replace(
        written,
        authorization=status.token and f"Bearer {status.token.strip()}",
        certificate=f"{status.client_certificate_data}\n{status.client_key_data}".strip().encode(),
        expiry=status.expiration_timestamp.timestamp() if status.expiration_timestamp else inf,
    )


def _load(access: Access, user: Json, save: Callable[[], None] | None = None) -> Credential:
    config = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": access.cluster | {"server": access.url.url}}],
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
    return Credential(configuration.host, authority, authorization, certificate and certificate + b"\n" + key)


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
