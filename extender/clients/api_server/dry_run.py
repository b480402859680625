"""Asking the API server what it would make of a pod. Admission runs in full, and nothing is stored."""

from collections.abc import Mapping
from typing import Any

import msgspec

from extender.clients.api_server.client import Client, ClusterError
from extender.clients.api_server.paths import collection_path
from extender.model import api
from extender.model.errors import DeniedError, NotAllowedError, NoVerdictError, reading


def dry_run(client: Client, pod: Mapping[str, Any]) -> api.Pod:
    path = collection_path("/api/v1", pod["metadata"]["namespace"], "pods")
    try:
        answer = client.request("POST", path, {"dryRun": "All"}, pod)
    except ClusterError as error:
        message = str(error).partition(f"answered {error.status}: ")[2]
        if error.status == 403 and 'cannot create resource "pods"' in message:
            raise NotAllowedError(message) from None
        if error.status in (0, 401):
            raise
        # A webhook that is down or a server that is busy has not judged the pod.
        is_judged = error.status < 500 and error.status != 429
        raise (DeniedError if is_judged else NoVerdictError)(message) from None
    with reading("the dry run's answer"):
        return msgspec.json.decode(answer, type=api.Pod)
