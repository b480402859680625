"""A stand-in for the API server, metrics-server and Prometheus, for a cluster too large for a small etcd.

Pods are numbered. Each replacement binds the next one and deletes the oldest, so the cluster keeps its size.
"""

import json
import multiprocessing
import random
import re
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain, islice
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from benchmarks.speed import objects
from extender.clients.metrics.metrics_server import ROOT
from extender.clients.metrics.promql import default_queries, node_pressure, nodes_with_containers
from extender.commands.demo.sandbox.kubelet import stamp
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.usage.settings import UsageSettings

ROLLOUT_REPLICAS = 3000
_RUNNING = objects.pod_template()
_FIRST_ROLLOUT_POD = 10**9
_LIMIT = re.compile(r"<= [0-9.]+")
# A query for a mean has the size of the largest node in it, which is left out here.
_QUERY_NAMES = {
    _LIMIT.sub("", query): name
    for seconds in (0, UsageSettings.pod_smoothing, UsageSettings.demand_smoothing)
    for name, query in default_queries(seconds=seconds, highest={CPU: 1, MEMORY: 1}).items()
} | {nodes_with_containers(): "node-count", node_pressure(""): "node-pressure"}


def in_rollout(fields: dict[bytes, bytes], revision: bytes) -> dict[bytes, bytes]:
    """Change a pod's fields so that it belongs to this revision of the large Deployment."""
    return fields | {
        b"namespace": b"shop",
        b"app": b"big",
        b"hash": revision,
        b"cpu": b"1",
        b"memory": b"1Gi",
    }


class FakeCluster:
    """The state of the fake cluster, shared with the process that serves it.

    `pods` includes the large Deployment's, half of which are of each revision.
    """

    def __init__(self, nodes: int, pods: int) -> None:
        self.nodes = nodes
        self.replaceable_pods = pods - ROLLOUT_REPLICAS
        """The number of pods outside the large Deployment. Only those are replaced."""
        self.replaced = multiprocessing.RawValue("q", 0)
        """How many pods have been replaced so far. Raising it sends watch events."""
        self.expired = multiprocessing.RawValue("b", False)
        """When set, the watch of pods ends with a 410, which forces a relist."""
        self.list_seconds = multiprocessing.RawValue("d", 0)
        """The least time that a list of all pods takes."""
        self.list_began = 0.0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def next_pod(self) -> dict[bytes, bytes]:
        return objects.pod_fields(self.replaceable_pods + self.replaced.value, self.nodes)

    def pods(self, replaced: int, skipping: int = 0) -> Iterator[dict[bytes, bytes]]:
        for number in range(skipping, ROLLOUT_REPLICAS):
            yield in_rollout(
                objects.pod_fields(_FIRST_ROLLOUT_POD + number, self.nodes), b"new" if number % 2 else b"old"
            )
        for number in range(replaced + max(0, skipping - ROLLOUT_REPLICAS), replaced + self.replaceable_pods):
            yield objects.pod_fields(number, self.nodes)

    @contextmanager
    def serving(self, folder: Path) -> Iterator[Path]:
        """Serve from a separate process, and yield the path of a kubeconfig for it."""
        server = ThreadingHTTPServer(("", 0), type("Handler", (_Handler,), {"cluster": self}), False)
        server.socket = self._listener
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        content = {
            "clusters": [{"name": "fake", "cluster": {"server": self.url}}],
            "contexts": [{"name": "fake", "context": {"cluster": "fake"}}],
            "current-context": "fake",
        }
        kubeconfig = folder / f"fake-{process.pid}.kubeconfig"
        kubeconfig.write_text(json.dumps(content))
        try:
            yield kubeconfig
        finally:
            process.kill()
            process.join()
            server.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    cluster: FakeCluster

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if "watch" in query:
            self._send(self._events(url.path.endswith("pods"), query))
        elif url.path.startswith(ROOT):
            # metrics-server ignores `limit`.
            samples = self._pod_samples() if url.path.endswith("pods") else self._node_samples()
            self._send(_json_list(b'{"metadata":{},"items":[', samples, b"]}"))
        elif url.path.endswith(("/nodes", "/pods")):
            self._send(self._page(url.path.endswith("pods"), query))
        else:
            self.send_error(404)

    def do_POST(self) -> None:
        query = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))["query"]
        kind, _, measure = _QUERY_NAMES[_LIMIT.sub("", query)].partition("-")
        if kind == "pod":
            pods = self.cluster.pods(self.cluster.replaced.value)
            labels = (b'"namespace":"%(namespace)b","pod":"%(name)b"' % fields for fields in pods)
        else:
            labels = (b'"node":"%b"' % objects.node_name(n).encode() for n in range(self.cluster.nodes))
        now = time.time()
        base, spread = {
            "cpu": (0, 0.2),
            "memory": (1e8, 4e8),
            "time": (now - 15, 15),
            "count": (60, 0),
            "pressure": (0, 0.15),
        }[measure]
        series = (
            b'{"metric":{%b},"value":[%f,"%f"]}' % (series_labels, now, base + spread * random.random())
            for series_labels in labels
        )
        self._send(
            _json_list(b'{"status":"success","data":{"resultType":"vector","result":[', series, b"]}}")
        )

    def _page(self, of_pods: bool, query: dict[str, str]) -> Iterator[bytes]:
        cluster, limit = self.cluster, int(query["limit"])
        replaced, start = map(int, query.get("continue", f"{cluster.replaced.value}/0").split("/"))
        if of_pods:
            self._pace_page(start)
            items = [_RUNNING % fields for fields in islice(cluster.pods(replaced, start), limit)]
        else:
            numbers = range(cluster.nodes)[start : start + limit]
            items = [msgspec.json.encode(objects.node_with_images(number)) for number in numbers]
        more = b"%d/%d" % (replaced, start + limit) if len(items) == limit else b""
        head = b'{"metadata":{"resourceVersion":"%d","continue":"%b"},"items":[' % (2 * replaced, more)
        return _json_list(head, items, b"]}")

    def _pace_page(self, start: int) -> None:
        """Wait until the page that begins with this pod is due."""
        cluster = self.cluster
        if start == 0:
            cluster.list_began = time.monotonic()
        share = start / (cluster.replaceable_pods + ROLLOUT_REPLICAS)
        time.sleep(max(0, cluster.list_began + share * cluster.list_seconds.value - time.monotonic()))

    def _events(self, of_pods: bool, query: dict[str, str]) -> Iterator[bytes]:
        """Event 2n + 1 binds a pod, and 2n + 2 deletes one."""
        cluster, version = self.cluster, int(query["resourceVersion"])
        end = time.monotonic() + int(query["timeoutSeconds"])
        while time.monotonic() < end:
            if of_pods and cluster.expired.value:
                cluster.expired.value = False
                yield b'{"type":"ERROR","object":{"code":410,"message":"too old resource version"}}\n'
                return
            if not of_pods or version == 2 * cluster.replaced.value:
                time.sleep(0.005 if of_pods else 0.5)
                continue
            number, deletes = divmod(version, 2)
            version += 1
            fields = objects.pod_fields(
                number if deletes else number + cluster.replaceable_pods, cluster.nodes
            )
            pod = _RUNNING % (fields | {b"version": b"%d" % version})
            yield b'{"type":"%b","object":%b}\n' % (b"DELETED" if deletes else b"ADDED", pod)

    def _pod_samples(self) -> Iterator[bytes]:
        now = stamp(time.time()).encode()
        for fields in self.cluster.pods(self.cluster.replaced.value):
            use: dict[bytes, Any] = {b"now": now, b"proxy": random.getrandbits(15)}
            use |= {b"nanocores": random.getrandbits(27), b"kibibytes": random.getrandbits(19)}
            yield objects.POD_SAMPLE % (fields | use)

    def _node_samples(self) -> Iterator[bytes]:
        now = stamp(time.time()).encode()
        for number in range(self.cluster.nodes):
            name = objects.node_name(number).encode()
            yield objects.NODE_SAMPLE % (name, now, random.getrandbits(32), random.getrandbits(23))

    def _send(self, chunks: Iterable[bytes]) -> None:
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in chain(chunks, [b""]):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        pass


def _json_list(head: bytes, items: Iterable[bytes], tail: bytes) -> Iterator[bytes]:
    yield head
    remaining, separator = iter(items), b""
    while batch := list(islice(remaining, 500)):
        yield separator + b",".join(batch)
        separator = b","
    yield tail
