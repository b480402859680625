"""The idle extender: a Flask app that drains a watch of pods, and picks a node at random.

Any extender that counts pods must do this much. It has Plimsoll's server and API client, so the difference
between the two is what Plimsoll does with a pod. Its one argument is a kubeconfig.
"""

import os
import random
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import msgspec
from flask import Flask, Response, request

from extender.clients.api_server.client import Client, PartialObjectMetadata
from extender.clients.api_server.watch import GATHER_SECONDS
from extender.server.gunicorn_app import MAX_CONNECTIONS, run_sites
from extender.server.listening import Address
from extender.server.worker import Site

_PODS = "/api/v1/pods"
_SILENCE_SECONDS = 600


class _NodeNames(msgspec.Struct, rename="pascal"):
    node_names: list[str]


def create_app(client: Client) -> Flask:
    app, counts = Flask("idle"), Counter[str]()
    listed = msgspec.json.decode(client.request("GET", _PODS, {"limit": 1}), type=PartialObjectMetadata)

    def drain_watch() -> None:
        query = {"watch": "true", "resourceVersion": listed.metadata.resource_version}
        for _ in client.lines(_PODS, query, _SILENCE_SECONDS, lambda: time.sleep(GATHER_SECONDS)):
            counts["events"] += 1

    @app.post("/select")
    def select() -> Response:
        counts["calls"] += 1
        names = msgspec.json.decode(request.get_data(cache=False), type=_NodeNames).node_names
        reply = msgspec.json.encode(_NodeNames([random.choice(names)]))
        return Response(reply, content_type="application/json")

    @app.get("/readyz")
    @app.get("/metrics")
    def metrics() -> str:
        return "".join(f"{name}_total {counts[name]}\n" for name in ("calls", "events"))

    threading.Thread(target=drain_watch, daemon=True).start()
    return app


if __name__ == "__main__":
    listener = Address.parse(os.environ["PLIMSOLL_LISTEN"]).listen()
    run_sites(lambda: [Site(create_app(Client(Path(sys.argv[1]))), MAX_CONNECTIONS)], [listener])
