"""Running a credential plugin, such as `aws`, as kubectl does.

`kubernetes` can run one too, but always hands it our standard input.
"""

import base64
import os
import shutil
import subprocess
from datetime import datetime
from typing import Literal

import msgspec

from extender.clients.documents import Json, without_nulls
from extender.model.errors import BadInputError, reading

_V1, _V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"


class ExecStatus(msgspec.Struct, rename="camel"):
    """The status of an ExecCredential: a token, or a client certificate and key in PEM."""

    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str
    status: ExecStatus


def run_plugin(plugin: Json, cluster: Json, authority: bytes) -> ExecStatus:
    """Run the plugin that a kubeconfig user's `exec` describes. `authority` is the cluster's CA, in PEM."""
    with reading(f"credential plugin {plugin.get('command', '')}"):
        _check(plugin)
        spec: Json = {"interactive": _is_interactive(plugin)}
        if plugin.get("provideClusterInfo"):
            spec["cluster"] = _cluster_info(cluster, authority)
        status = _parse_status(_run(plugin, spec), plugin["apiVersion"])
        if bool(status.client_certificate_data) != bool(status.client_key_data):
            raise BadInputError("it gave only one of a certificate and its key")
        if not (status.token or status.client_certificate_data):
            raise BadInputError("it gave neither a token nor a certificate")
        return status


def _run(plugin: Json, spec: Json) -> bytes:
    """Return the plugin's standard output. `spec` is the ExecCredential spec that is passed to it."""
    command = str(plugin["command"])
    info = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    variables = {entry.get("name", ""): entry.get("value", "") for entry in plugin.get("env", ())}
    try:
        result = subprocess.run(
            # Go looks for the command on our own PATH, and not on one that `env` gives it.
            [shutil.which(command) or command, *plugin.get("args", ())],
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": msgspec.json.encode(info).decode()},
            stdin=None if spec["interactive"] else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            # On a terminal it may show how to sign in. Elsewhere its output would break up the log.
            stderr=None if os.isatty(2) else subprocess.PIPE,
        )
    except FileNotFoundError:
        raise BadInputError(" ".join(["not found.", *str(plugin.get("installHint", "")).split()])) from None
    except OSError as error:
        raise BadInputError(error.strerror) from None
    if result.returncode:
        problem = f"process returned {result.returncode}"
        stderr = " ".join((result.stderr or b"").decode(errors="replace").split())
        raise BadInputError(f"{problem}. {stderr}" if stderr else problem)
    return result.stdout


def _parse_status(output: bytes, version: str) -> ExecStatus:
    with reading("failed to decode its output"):
        printed = msgspec.json.decode(output)
    with reading("it printed no ExecCredential"):
        credential = msgspec.convert(without_nulls(printed), _ExecCredential)
    if credential.api_version != version:
        raise BadInputError(f"its answer's apiVersion {credential.api_version} does not match {version}")
    return credential.status


def _check(plugin: Json) -> None:
    msgspec.convert(plugin.get("args", []), list[str])
    msgspec.convert(plugin.get("env", []), list[dict[Literal["name", "value"], str]])
    if not plugin.get("command"):
        raise BadInputError("its command is missing")
    if plugin.get("apiVersion") not in (_V1, _V1BETA1):
        raise BadInputError(f"its apiVersion must be {_V1} or {_V1BETA1}")


def _is_interactive(plugin: Json) -> bool:
    """Whether it gets our standard input. As under client-go, it never gets a pipe or a file."""
    mode = plugin.get("interactiveMode") or ("IfAvailable" if plugin["apiVersion"] == _V1BETA1 else "")
    if mode not in ("Never", "IfAvailable", "Always"):
        raise BadInputError("its interactiveMode must be Never, IfAvailable or Always")
    if mode == "Always" and not os.isatty(0):
        raise BadInputError("its interactiveMode is Always, and standard input is not a terminal")
    return mode != "Never" and os.isatty(0)


def _cluster_info(cluster: Json, authority: bytes) -> Json:
    """The ExecCredential's `spec.cluster`, for a plugin that sets `provideClusterInfo`."""
    info = {
        key: value for key, value in cluster.items() if key not in ("certificate-authority", "extensions")
    }
    if authority:
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    configs = (
        entry.get("extension")
        for entry in cluster.get("extensions", ())
        if entry.get("name") == _CLUSTER_EXTENSION
    )
    return info | {"config": next(configs, None)}
