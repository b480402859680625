"""The baselines: Flask routes that read the body and do as little as they can, under the same server."""

import os
import random

import msgspec
from flask import Flask, Response, request

from extender.server.gunicorn_app import MAX_CONNECTIONS, run_sites
from extender.server.listening import Address
from extender.server.worker import Site


class _Call(msgspec.Struct, rename="pascal"):
    node_names: list[str]


def create_app() -> Flask:
    app = Flask("empty")

    @app.route("/<verb>", methods=["GET", "POST"])
    def nothing(verb: str) -> Response:
        request.get_data(cache=False)
        return Response(b"{}", content_type="application/json")

    @app.post("/any/select")
    def any_node() -> Response:
        names = msgspec.json.decode(request.get_data(cache=False), type=_Call).node_names
        return Response(msgspec.json.encode(_Call([random.choice(names)])), content_type="application/json")

    return app


if __name__ == "__main__":
    listener = Address.parse(os.environ["PLIMSOLL_LISTEN"]).listen()
    run_sites(lambda: [Site(create_app(), MAX_CONNECTIONS)], [listener])
