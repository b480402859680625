"""JSON responses, and the response for each kind of exception."""

import msgspec
from flask import Response, request
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from extender import logs
from extender.model.errors import BadInputError

# A reason may quote the request, which can be very long.
_MAX_REASON_LENGTH = 500


def json_response(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, content_type="application/json")


def error_response(reason: str, status: int) -> Response:
    """A response with the reason under `Error`, as in kube-scheduler's extender protocol."""
    return json_response({"Error": reason}, status)


def handle_exception(error: Exception) -> Response:
    """The response to a request that raised `error`. Bad input and internal errors are also logged."""
    if isinstance(error, BadInputError):
        return _refuse(str(error), 400)
    if isinstance(error, RequestEntityTooLarge):
        return _refuse(str(error.description), 413)
    if isinstance(error, HTTPException):
        return error_response(f"{request.method} {request.path}: {error.name}", error.code or 400)
    logs.crash("a request failed", route=request.path)
    return error_response("internal error; see Plimsoll's log", 500)


def _refuse(reason: str, status: int) -> Response:
    reason = reason[:_MAX_REASON_LENGTH]
    logs.warning("refused a request", route=request.path, reason=reason)
    return error_response(reason, status)
