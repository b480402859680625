"""The Flask routes."""

import threading
import time
from collections.abc import Callable

import msgspec
from flask import Flask, Response, request
from gunicorn.http.errors import ParseException
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from werkzeug.exceptions import ClientDisconnected, HTTPException, RequestEntityTooLarge

from extender import logs
from extender.model.errors import BadInputError
from extender.scheduler.decisions import MAX_RECORDS
from extender.scheduler.explanation import explain
from extender.scheduler.overview import overview
from extender.scheduler.scheduler import Scheduler
from extender.server.feed import Feed
from extender.server.metrics import Metrics
from extender.server.node_pods import node_pods
from extender.server.verbs import Verb, Verbs

MAX_BODY_MIB = 32
# No decision holds the cache for anything like this long, and kube-scheduler would have given up.
HUNG_SECONDS = 2
# A scrape of a large cluster takes real CPU, which many at once would take from decisions.
MAX_SCRAPES_AT_ONCE = 4


def create_monitoring_app(scheduler: Scheduler, feed: Feed, metrics: Metrics) -> Flask:
    """Metrics and probes: all that the cluster's network gets to reach."""
    app = Flask("plimsoll", static_folder=None)
    app.register_error_handler(Exception, _refusal)

    scrapes = threading.Semaphore(MAX_SCRAPES_AT_ONCE)

    @app.get("/metrics")
    def scrape() -> Response:
        if not scrapes.acquire(blocking=False):
            return _error(f"{MAX_SCRAPES_AT_ONCE} scrapes are under way already", 503)
        try:
            return Response(generate_latest(metrics.registry), content_type=CONTENT_TYPE_PLAIN_0_0_4)
        finally:
            scrapes.release()

    @app.get("/healthz")
    def health() -> Response:
        if dead := feed.dead_threads():
            return _error(f"a background thread died: {', '.join(dead)}", 503)
        if not scheduler.cache.responsive(HUNG_SECONDS):
            return _error("decisions are stuck", 503)
        return _json({"status": "ok"})

    @app.get("/readyz")
    def readiness() -> Response:
        return _json({"status": "ok"}) if feed.ready() else _error("the cluster has not been read yet", 503)

    return app


def create_app(scheduler: Scheduler, feed: Feed, metrics: Metrics) -> Flask:
    """Every route."""
    app = create_monitoring_app(scheduler, feed, metrics)
    # One byte more, to tell a body without a stated length that is too long from one that just fits.
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_MIB * 2**20 + 1

    for route, verb in Verbs(scheduler, feed.pinner).by_route().items():
        app.add_url_rule(route, route, _measured(route, verb, metrics, scheduler.write_up), methods=["POST"])
    app.add_url_rule("/top", "top", lambda: _top(scheduler, feed, metrics.scheduler_name))
    app.add_url_rule("/explain", "explain", lambda: _explained(scheduler))
    return app


def _top(scheduler: Scheduler, feed: Feed, scheduler_name: str) -> Response:
    if node := request.args.get("node"):
        return _json(node_pods(scheduler, node, feed.pods_on, scheduler_name))
    return _json(overview(scheduler, request.args.get("pool") or None))


def _explained(scheduler: Scheduler) -> Response:
    name, workload, namespace = map(request.args.get, ("pod", "workload", "namespace"))
    if name:
        noun, records = "pod", scheduler.records_named(name, namespace)
    elif workload and "/" in workload:
        kind, _, name_of_workload = workload.partition("/")
        noun, records = "workload", scheduler.records_of_workload(kind, name_of_workload, namespace)
    else:
        raise BadInputError("name a pod: /explain?pod=NAME&namespace=NAMESPACE, or use workload=KIND/NAME")
    asked = name or workload
    if len(namespaces := sorted({record.pod.key.partition("/")[0] for record in records})) > 1:
        keys = ", ".join(f"{each}/{asked}" for each in namespaces[:10])
        raise BadInputError(f"several namespaces have a {noun} of that name: {keys}")
    if not records:
        return _error(
            f"no record of {noun} {f'{namespace}/' if namespace else ''}{asked}. Plimsoll remembers the last "
            f"{MAX_RECORDS:,} pods that it was asked about since it started; is this the active replica?",
            404,
        )
    return _json(explain(records[0], scheduler.cache.clock(), () if name else records))


def _measured(
    route: str, verb: Verb, metrics: Metrics, afterwards: Callable[[], None]
) -> Callable[[], Response]:
    def view() -> Response:
        began = time.perf_counter()
        try:
            outcome, reply = verb(_body())
            response = Response(reply, content_type="application/json")
        except Exception as error:
            response = _refusal(error)
            outcome = "bad_request" if response.status_code < 500 else "error"
        metrics.count_request(route, outcome, time.perf_counter() - began)
        response.call_on_close(afterwards)
        return response

    return view


def _body() -> bytes:
    try:
        body = request.get_data(cache=False)
    except (ClientDisconnected, OSError, ParseException):
        raise BadInputError("the request: its body is cut short, or its chunks are malformed") from None
    if len(body) > MAX_BODY_MIB * 2**20:
        raise RequestEntityTooLarge
    return body


def _refusal(error: Exception) -> Response:
    if isinstance(error, BadInputError):
        reason, status = str(error), 400
    elif isinstance(error, RequestEntityTooLarge):
        reason, status = f"the body is larger than {MAX_BODY_MIB} MiB", 413
    elif isinstance(error, HTTPException):
        return _error(f"{request.method} {request.path}: {error.name}", error.code or 400)
    else:
        logs.crash("a request failed", route=request.path)
        return _error("internal error; see Plimsoll's log", 500)
    logs.warning("refused a request", route=request.path, reason=reason[:500])
    return _error(reason[:500], status)


def _error(reason: str, status: int) -> Response:
    """`Error` is the protocol's own key."""
    return _json({"Error": reason}, status)


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, content_type="application/json")
