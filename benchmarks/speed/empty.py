"""The baseline for one call: a Flask route that only reads the body, under the same server."""

import os

from flask import Flask, Response, request

from extender.server.gunicorn_app import MAX_CONNECTIONS, run_sites
from extender.server.listening import Address
from extender.server.worker import Site


def create_app() -> Flask:
    app = Flask("empty")

    @app.route("/<verb>", methods=["GET", "POST"])
    def nothing(verb: str) -> Response:
        request.get_data(cache=False)
        return Response(b"{}", content_type="application/json")

    return app


if __name__ == "__main__":
    listener = Address.parse(os.environ["PLIMSOLL_LISTEN"]).listen()
    run_sites(lambda: [Site(create_app(), MAX_CONNECTIONS)], [listener])
