"""Creating a pod as a server-side dry run. Admission runs in full, and nothing is stored."""

from collections.abc import Mapping
from typing import Any

import msgspec

from extender.clients.api_server.client import Client, ClusterError
from extender.clients.api_server.paths import collection_path
from extender.model import api
from extender.model.errors import DeniedError, NotAllowedError, NoVerdictError, reading


def dry_run(client: Client, pod: Mapping[str, Any]) -> api.Pod:
    """Return the pod as admission would change it.

    Raises DeniedError if admission rejects it, NotAllowedError if this account may not create pods, and
    NoVerdictError if the server is busy or a webhook is down.
    """
    path = collection_path("/api/v1", pod["metadata"]["namespace"], "pods")
    try:
        answer = client.request("POST", path, {"dryRun": "All"}, pod)
    except ClusterError as error:
        message = str(error).partition(f"answered {error.status}: ")[2]
        if error.status == 403 and 'cannot create resource "pods"' in message:
            raise NotAllowedError(message) from None
        if error.status in (0, 401):
            raise
        if error.status >= 500 or error.status == 429:
            raise NoVerdictError(message) from None
        raise DeniedError(message) from None
    with reading("the dry run's answer"):
        return msgspec.json.decode(answer, type=api.Pod)
