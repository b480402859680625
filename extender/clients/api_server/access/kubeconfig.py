"""Merging kubeconfig files as kubectl does: the first file wins. In `kubernetes` the last file wins."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
from urllib3.util import Url, parse_url

from extender.clients.documents import Json, read_only_document, without_nulls
from extender.model.errors import BadInputError, reading

# `kubernetes` checks no types, and would take `insecure-skip-tls-verify: "false"` as true.
_NON_STRING_FIELDS: dict[str, Any] = {
    "insecure-skip-tls-verify": bool,
    "disable-compression": bool,
    "extensions": list[Json],
    "exec": Json,
    "auth-provider": Json,
    "as-groups": list[str],
    "as-user-extra": dict[str, list[str]],
}
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
# kubectl refuses each of these pairs, where `kubernetes` would pick one in silence.
_CONFLICTING_FIELDS = [
    *((name, f"{name}-data") for name in _PATH_FIELDS),
    ("certificate-authority", "insecure-skip-tls-verify"),
    ("certificate-authority-data", "insecure-skip-tls-verify"),
    ("token", "username"),
    ("token", "password"),
    ("tokenFile", "username"),
    ("tokenFile", "password"),
    ("exec", "auth-provider"),
]


class _Kubeconfig(msgspec.Struct, rename="kebab"):
    kind: Literal["Config", ""] = "Config"
    current_context: str = ""
    clusters: list[Json] = []
    users: list[Json] = []
    contexts: list[Json] = []


@dataclass(frozen=True)
class ResolvedContext:
    """A kubeconfig context, with the settings of its cluster and its user."""

    context: str
    """The context's name."""
    url: Url
    cluster: Json
    user: Json
    user_name: str = ""
    user_file: Path | None = None
    """The kubeconfig that defines the user, where a refreshed OIDC token is saved."""


def resolve_context(kubeconfig: Path | None, context: str | None) -> ResolvedContext | None:
    """Read `kubeconfig`, or else $KUBECONFIG or ~/.kube/config. None means the pod's service account."""
    paths = _paths(kubeconfig)
    files = {path: _read(path) for path in paths if kubeconfig or not _is_absent(path)}
    name = context or next((file.current_context for file in files.values() if file.current_context), "")
    if not (name or kubeconfig) and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return None
    with reading(f"kubeconfig {os.pathsep.join(map(str, files or paths))}"):
        if not files:
            raise BadInputError(
                "No such file or directory; name one with --kubeconfig, or a file with --snapshot"
            )
        if not name:
            raise BadInputError("there is no current-context; name one with --context")
        return _resolve(files, name)


def _paths(kubeconfig: Path | None) -> list[Path]:
    if not kubeconfig and (listed := os.environ.get("KUBECONFIG")):
        return [Path(part) for part in listed.split(os.pathsep) if part]
    # pathlib would raise for a container's user, who may have no home.
    return [Path(os.path.expanduser(kubeconfig or "~/.kube/config"))]  # noqa: PTH111


def _is_absent(path: Path) -> bool:
    """Whether to skip the file. Skipping an unreadable one in $KUBECONFIG could select another cluster."""
    try:
        path.stat()
    except OSError as error:
        # A container's user may have a home that it cannot enter.
        return isinstance(error, FileNotFoundError) or not os.environ.get("KUBECONFIG")
    return False


def _read(path: Path) -> _Kubeconfig:
    with reading(f"kubeconfig {path}"):
        document = read_only_document(path.absolute(), may_be_empty=True)
        with reading("it is not a kubeconfig"):
            file = msgspec.convert(without_nulls(document), _Kubeconfig)
        for kind in ("clusters", "users", "contexts"):
            names = [str(entry.get("name")) for entry in getattr(file, kind)]
            if len(set(names)) < len(names):
                raise BadInputError(f"two of its {kind} are named {max(names, key=names.count)}")
        return file


def _resolve(files: dict[Path, _Kubeconfig], name: str) -> ResolvedContext:
    def first(kind: str, name: str) -> tuple[Path, Json]:
        """The first file that has the name gives the whole entry."""
        for path, file in files.items():
            for entry in getattr(file, f"{kind}s"):
                if entry.get("name", "") == name:
                    with reading(f"{kind} {name}"):
                        return path.absolute(), _settings(entry.get(kind, {}), path.absolute().parent)
        raise BadInputError(f"there is no {kind} with name {name or repr(name)}")

    context = first("context", name)[1]
    cluster, user_name = first("cluster", context.get("cluster", ""))[1], context.get("user", "")
    url = server_url(cluster.get("server", ""))
    user_names = [user.get("name") for file in files.values() for user in file.users]
    if url.scheme == "http" and user_name not in user_names:
        return ResolvedContext(name, url, cluster, {})  # As behind `kubectl proxy`, which needs no user.
    path, user = first("user", user_name)
    return ResolvedContext(name, url, cluster, user, user_name, path)


def _settings(written: object, folder: Path) -> Json:
    """Validate a context, cluster or user. Relative paths are resolved against the file's `folder`."""
    settings = {}
    for key, value in msgspec.convert(written, Json).items():
        with reading(key):
            if value := msgspec.convert(value, _NON_STRING_FIELDS.get(key, str)):
                settings[key] = os.path.normpath(folder / value) if key in _PATH_FIELDS else value
    command = str(settings.get("exec", {}).get("command"))
    if os.sep in command:
        settings["exec"]["command"] = os.path.normpath(folder / command)
    for one, other in _CONFLICTING_FIELDS:
        if one in settings and other in settings:
            raise BadInputError(f"it has both {one} and {other}")
    provider = settings.get("auth-provider", {"name": "oidc"}).get("name")
    if provider != "oidc":
        raise BadInputError(f"kubectl has dropped the auth-provider {provider}; use a credential plugin")
    if "as" not in settings and settings.keys() & {"as-uid", "as-groups", "as-user-extra"}:
        raise BadInputError("as-uid, as-groups and as-user-extra need `as`")
    return settings


def server_url(server: str) -> Url:
    try:
        url = parse_url(server if "://" in server else f"http://{server}")
    except ValueError:
        url = Url()
    if url.scheme not in ("http", "https") or not url.host:
        # The value is not repeated, because it may hold a password.
        raise BadInputError("the server is not a URL, such as https://example.com:6443")
    return url
