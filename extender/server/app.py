"""The Flask routes of `plimsoll serve`."""

import time
from collections.abc import Callable

from flask import Flask, Response, request
from gunicorn.http.errors import ParseException
from werkzeug.exceptions import RequestEntityTooLarge

from extender.model.errors import BadInputError
from extender.scheduler.decisions import MAX_DECISIONS
from extender.scheduler.explanation import explain
from extender.scheduler.overview import overview
from extender.scheduler.scheduler import Scheduler
from extender.server.feed import ServerFeed
from extender.server.metrics import Metrics
from extender.server.monitoring import create_monitoring_app
from extender.server.node_pods import node_pods
from extender.server.responses import error_response, handle_exception, json_response
from extender.server.verbs import Verb, Verbs

MAX_BODY_MIB = 32
# No decision holds the cache's lock for nearly this long, and kube-scheduler would have timed out.
HUNG_SECONDS = 2
_NAMESPACES_LISTED = 10


def create_app(scheduler: Scheduler, feed: ServerFeed, metrics: Metrics) -> Flask:
    """The app for `--listen`: the extender's verbs, /top and /explain, and the metrics and probes."""
    app = create_metrics_app(scheduler, feed, metrics)
    for route, verb in Verbs(scheduler, feed.pinner).by_route().items():
        view = _verb_view(route, verb, metrics, after_reply=scheduler.finish_decisions)
        app.add_url_rule(route, endpoint=route, view_func=view, methods=["POST"])
    app.add_url_rule("/top", "top", lambda: _top(scheduler, feed, metrics.scheduler_name))
    app.add_url_rule("/explain", "explain", lambda: _explain(scheduler))
    return app


def create_metrics_app(scheduler: Scheduler, feed: ServerFeed, metrics: Metrics) -> Flask:
    """The app for `--metrics-listen`: only the metrics and probes."""

    def liveness_problem() -> str | None:
        if dead := feed.dead_threads():
            return f"a background thread died: {', '.join(dead)}"
        if not scheduler.cache.is_responsive(HUNG_SECONDS):
            return "decisions are stuck"
        return None

    return create_monitoring_app(metrics.registry, feed, liveness_problem)


def _top(scheduler: Scheduler, feed: ServerFeed, scheduler_name: str) -> Response:
    if node := request.args.get("node"):
        return json_response(node_pods(scheduler, node, feed.pods_on, scheduler_name))
    return json_response(overview(scheduler, request.args.get("pool") or None))


def _explain(scheduler: Scheduler) -> Response:
    pod = request.args.get("pod", "")
    workload = request.args.get("workload", "")
    namespace = request.args.get("namespace")
    if pod:
        noun = "pod"
        decisions = scheduler.records_named(pod, namespace)
    elif "/" in workload:
        noun = "workload"
        kind, _, workload_name = workload.partition("/")
        decisions = scheduler.decisions_of_workload(kind, workload_name, namespace)
    else:
        raise BadInputError("name a pod: /explain?pod=NAME&namespace=NAMESPACE, or use workload=KIND/NAME")

    name = pod or workload
    found_in = sorted({decision.pod.key.partition("/")[0] for decision in decisions})
    if len(found_in) > 1:
        keys = ", ".join(f"{found_namespace}/{name}" for found_namespace in found_in[:_NAMESPACES_LISTED])
        raise BadInputError(f"several namespaces have a {noun} of that name: {keys}")
    if not decisions:
        key = f"{namespace}/{name}" if namespace else name
        return error_response(
            f"no record of {noun} {key}. Plimsoll remembers the last "
            f"{MAX_DECISIONS:,} pods that it was asked about since it started; is this the active replica?",
            404,
        )
    workload_decisions = [] if pod else decisions
    return json_response(explain(decisions[0], scheduler.cache.clock(), workload_decisions))


def _verb_view(
    route: str, verb: Verb, metrics: Metrics, after_reply: Callable[[], None]
) -> Callable[[], Response]:
    """A Flask view that calls `verb`, and counts and times the call."""

    def view() -> Response:
        began = time.perf_counter()
        try:
            outcome, reply = verb(_read_body())
            response = Response(reply, content_type="application/json")
        except Exception as error:
            response = handle_exception(error)
            outcome = "bad_request" if response.status_code < 500 else "error"
        metrics.count_request(route, outcome, time.perf_counter() - began)
        response.call_on_close(after_reply)
        return response

    return view


def _read_body() -> bytes:
    """The request's body. gunicorn's stream ends with it, so Flask's slower wrapper is not needed."""
    environ, limit = request.environ, MAX_BODY_MIB * 2**20
    if int(environ.get("CONTENT_LENGTH") or 0) > limit:
        raise _body_too_large()
    try:
        # One byte more, to tell a chunked body that is too long from one that just fits.
        body: bytes = environ["wsgi.input"].read(limit + 1)
    except (OSError, ValueError, ParseException):
        raise BadInputError("the request: its body is cut short, or its chunks are malformed") from None
    if len(body) > limit:
        raise _body_too_large()
    return body


def _body_too_large() -> RequestEntityTooLarge:
    return RequestEntityTooLarge(f"the body is larger than {MAX_BODY_MIB} MiB")
