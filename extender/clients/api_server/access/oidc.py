"""Refreshing the ID token of a kubeconfig's `auth-provider: oidc`, as kubectl does."""

import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import yaml

from extender import logs
from extender.clients.api_server.access.kubeconfig import ResolvedContext
from extender.clients.documents import Json, read_only_document
from extender.clients.transport import root_cause
from extender.model.errors import BadInputError, reading

_TOKENS = "id-token", "refresh-token"
_EXPIRED_JWT = "e30.eyJleHAiOjF9.e30"


@contextmanager
def refreshing(context: ResolvedContext) -> Iterator[tuple[Json, Callable[[], None]]]:
    """Yield the user entry to pass to `kubernetes`, and the function that it must call after a refresh."""
    provider, system = context.user["auth-provider"], ssl.get_default_verify_paths()
    with reading("auth-provider oidc"):
        # A public client has no secret. With no authority at all, `kubernetes` would not verify the issuer.
        config = {"client-secret": "", "id-token": _EXPIRED_JWT}
        config["idp-certificate-authority"] = system.cafile or system.openssl_cafile
        configured = msgspec.convert(provider.get("config"), dict[str, str])
        config |= {key: value for key, value in configured.items() if value}
        earlier = {name: config.get(name) for name in _TOKENS}

        def save() -> None:
            tokens = {name: config[name] for name in _TOKENS}
            if tokens == earlier:
                raise BadInputError("the issuer refused")
            provider["config"] |= tokens
            if context.user_file and tokens["refresh-token"] != earlier["refresh-token"]:
                _save_tokens(context.user_file, context.user_name, tokens)

        try:
            yield context.user | {"auth-provider": {"name": "oidc", "config": config}}, save
        except Exception as error:
            # Four libraries take part, and each has errors of its own.
            cause = root_cause(error) if config.get("refresh-token") else "there is no refresh-token"
            raise BadInputError(
                f"cannot renew the id-token: {' '.join(cause.split())}; sign in again"
            ) from None


def _save_tokens(path: Path, user_name: str, tokens: Json) -> None:
    """Write the tokens to the kubeconfig. The old refresh token is spent, so kubectl needs the new one."""
    lock = path.with_name(f"{path.name}.lock")  # kubectl takes the same lock.
    try:
        lock.touch(exist_ok=False)
        try:
            document = read_only_document(path)
            (user,) = (entry["user"] for entry in document["users"] if entry.get("name") == user_name)
            user["auth-provider"]["config"] |= tokens
            path.write_text(yaml.safe_dump(document, sort_keys=False))
        finally:
            lock.unlink()
    except (OSError, BadInputError, LookupError, TypeError, ValueError) as error:
        logs.warning("cannot save the new refresh-token", kubeconfig=path, cause=error)
