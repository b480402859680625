"""Having `kubernetes` run a credential plugin, such as `aws`, and telling it what kubectl would."""

import base64
import os
import shutil
import sys
from contextlib import redirect_stdout
from datetime import datetime
from typing import Literal

import msgspec
from kubernetes.config import ConfigException
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode

from extender.files.documents import Json, without_nulls
from extender.model.errors import BadInputError, reading

_V1, _V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"


class ExecStatus(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


def run_plugin(plugin: Json, cluster: Json, authority: bytes) -> ExecStatus:
    command = str(plugin.get("command", ""))
    with reading(f"credential plugin {command}"):
        _check(plugin)
        # Go looks for the command on our own PATH, and not on one that `env` gives it.
        settings = plugin | {"command": shutil.which(command) or command}
        settings["env"] = [{"name": "", "value": ""} | each for each in plugin.get("env", ())]
        provider = ExecProvider(
            ConfigNode("exec", settings), None, ConfigNode("cluster", _told(cluster, authority))
        )
        try:
            # It shows how to sign in only if standard output is a terminal, and ours often goes to a file.
            with redirect_stdout(sys.stderr):
                status = msgspec.convert(without_nulls(provider.run()), ExecStatus)
        except FileNotFoundError:
            raise BadInputError(
                " ".join(["not found.", *str(plugin.get("installHint", "")).split()])
            ) from None
        except (ConfigException, OSError) as error:
            raise BadInputError(" ".join(str(error).removeprefix("exec: ").split())) from None
        except TypeError:
            raise BadInputError("it printed no ExecCredential") from None
        if bool(status.client_certificate_data) != bool(status.client_key_data):
            raise BadInputError("it gave only one of a certificate and its key")
        if not (status.token or status.client_certificate_data):
            raise BadInputError("it gave neither a token nor a certificate")
        return status


def _check(plugin: Json) -> None:
    msgspec.convert(plugin.get("args", []), list[str])
    msgspec.convert(plugin.get("env", []), list[dict[Literal["name", "value"], str]])
    version = plugin.get("apiVersion")
    mode = plugin.get("interactiveMode") or ("IfAvailable" if version == _V1BETA1 else "")
    if version not in (_V1, _V1BETA1):
        raise BadInputError(f"its apiVersion must be {_V1} or {_V1BETA1}")
    if mode not in ("Never", "IfAvailable", "Always"):
        raise BadInputError("its interactiveMode must be Never, IfAvailable or Always")
    if mode == "Always" and not os.isatty(0):
        raise BadInputError("its interactiveMode is Always, and standard input is not a terminal")


def _told(cluster: Json, authority: bytes) -> Json:
    told = {
        key: value for key, value in cluster.items() if key not in ("certificate-authority", "extensions")
    }
    if authority:
        told["certificate-authority-data"] = base64.b64encode(authority).decode()
    configs = (
        e.get("extension") for e in cluster.get("extensions", ()) if e.get("name") == _CLUSTER_EXTENSION
    )
    return told | {"config": next(configs, None)}
