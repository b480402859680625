"""The baseline: a Flask route that reads the body and does nothing, under the same server."""

import os

from flask import Flask, Response, request

from extender.web.listening import Address
from extender.web.server import run_app


def create_app() -> Flask:
    app = Flask("empty")

    @app.route("/<verb>", methods=["GET", "POST"])
    def nothing(verb: str) -> Response:
        request.get_data(cache=False)
        return Response(b"{}", content_type="application/json")

    return app


if __name__ == "__main__":
    run_app(create_app, Address.parse(os.environ["PLIMSOLL_LISTEN"]).listen())
