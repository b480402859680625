"""`plimsoll serve` on a fake cluster, and a client that calls it as kube-scheduler would."""

import re
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import msgspec

from benchmarks.speed import objects
from benchmarks.speed.fake_cluster import FakeCluster
from extender.commands.demo.sandbox.plimsoll import PlimsollProcess
from extender.commands.demo.sandbox.process import wait_until

CANDIDATES = 500
PENDING_POD = objects.pod_template(pending=True)


class Caller:
    """An HTTP client on a bare socket, since a library's overhead would pad both sides of a ratio."""

    def __init__(self, url: str) -> None:
        host, _, port = url.removeprefix("http://").partition(":")
        self._socket = socket.create_connection((host, int(port)))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._replies = self._socket.makefile("rb")
        # A connection that has asked nothing is dropped after a few seconds.
        self._socket.sendall(b"GET /healthz HTTP/1.1\r\nHost: plimsoll\r\n\r\n")
        self._read_reply()

    def seconds_for(self, verbs: tuple[str, ...], body: bytes) -> float:
        began = time.perf_counter()
        for verb in verbs:
            head = f"POST /{verb} HTTP/1.1\r\nHost: plimsoll\r\nContent-Length: {len(body)}\r\n\r\n"
            self._socket.sendall(head.encode() + body)
            self._read_reply()
        return time.perf_counter() - began

    def _read_reply(self) -> None:
        lines = list(takewhile(bytes.strip, self._replies))
        if not lines:
            raise RuntimeError("the server closed the connection")
        header = next(line for line in lines if line.startswith(b"Content-Length:"))
        reply = self._replies.read(int(header.removeprefix(b"Content-Length:")))
        if b" 200 " not in lines[0]:
            raise RuntimeError(f"the server answered {lines[0]!r}: {reply!r}")

    def close(self) -> None:
        self._replies.close()
        self._socket.close()


@dataclass
class RunningServer:
    """A running `plimsoll serve`, with its fake cluster and a connection to it."""

    cluster: FakeCluster
    plimsoll: PlimsollProcess
    caller: Caller
    seconds_to_ready: float

    def __post_init__(self) -> None:
        names = [objects.node_name(number) for number in range(self.cluster.nodes)]
        self._samples = [
            msgspec.json.encode(names[start : start + CANDIDATES])
            for start in range(0, len(names), CANDIDATES)
        ]

    def request_body(self, pod: bytes) -> bytes:
        """The ExtenderArgs for a pod, with the next sample of nodes, as kube-scheduler rotates them."""
        names = self._samples[self.cluster.replaced.value % len(self._samples)]
        return b'{"Pod":%b,"Nodes":null,"NodeNames":%b}' % (pod, names)

    def place(self, body: bytes | None = None, verbs: tuple[str, ...] = ("select",)) -> float:
        """Schedule the next pod, and have the watch show it bound. Returns the call's seconds."""
        seconds = self.caller.seconds_for(
            verbs, body or self.request_body(PENDING_POD % self.cluster.next_pod())
        )
        self.cluster.replaced.value += 1
        return seconds

    def catch_up(self) -> None:
        """Wait until Plimsoll has seen every watch event so far."""
        self.place()
        wait_until(
            "the watch to catch up", lambda: self.plimsoll.metric("plimsoll_holds") == 0, 600, every=0.5
        )

    def mebibytes(self, field: str) -> float:
        """The worker's VmRSS or VmHWM, and the pages that gunicorn's master does not share with it."""
        master = self.plimsoll.pid
        (worker,) = Path(f"/proc/{master}/task/{master}/children").read_text().split()
        kibibytes = [
            *re.findall(rf"{field}:\s+(\d+) kB", Path(f"/proc/{worker}/status").read_text()),
            *re.findall(r"Private_\w+:\s+(\d+) kB", Path(f"/proc/{master}/smaps_rollup").read_text()),
        ]
        return sum(map(int, kibibytes)) / 1024

    def cpu_seconds(self) -> float:
        return self.plimsoll.metric("process_cpu_seconds_total")


@contextmanager
def running_server(
    nodes: int, pods: int, *flags: str, prometheus: bool = False, may_fall_back: bool = False
) -> Iterator[RunningServer]:
    cluster = FakeCluster(nodes, pods)
    with tempfile.TemporaryDirectory(prefix="plimsoll-") as name, cluster.serving(Path(name)) as kubeconfig:
        command = [sys.executable, "-m", "extender", "serve", f"--kubeconfig={kubeconfig}", *flags]
        usage = f"--prometheus-url={cluster.url}" if prometheus else "--usage=metrics-server"
        began = time.monotonic()
        with PlimsollProcess([*command, usage], Path(name)) as plimsoll:
            plimsoll.wait_until_ready(600)
            seconds = time.monotonic() - began
            with closing(Caller(plimsoll.url)) as caller:
                yield RunningServer(cluster, plimsoll, caller, seconds)
            _check(plimsoll, may_fall_back)


@contextmanager
def _serving(module: str, *arguments: str | Path) -> Iterator[PlimsollProcess]:
    command = [sys.executable, "-m", module, *arguments]
    with (
        tempfile.TemporaryDirectory(prefix="plimsoll-") as name,
        PlimsollProcess(command, Path(name)) as server,
    ):
        server.wait_until_ready()
        yield server


def idle_extender(kubeconfig: Path) -> AbstractContextManager[PlimsollProcess]:
    return _serving("benchmarks.speed.idle_extender", kubeconfig)


@contextmanager
def empty_route() -> Iterator[Caller]:
    with _serving("benchmarks.speed.empty") as server, closing(Caller(server.url)) as caller:
        yield caller


def _check(plimsoll: PlimsollProcess, may_fall_back: bool) -> None:
    """A Plimsoll that falls back, or reads no usage, would be quick for the wrong reason."""
    must_be_zero = [
        ("watch_skipped_objects_total", {}),
        ("usage_poll_errors_total", {}),
        ("usage_source", {"source": "requests"}),
    ]
    if not may_fall_back:
        must_be_zero.append(("decisions_total", {"outcome": "stepped_aside"}))
    for name, labels in must_be_zero:
        if plimsoll.metric(f"plimsoll_{name}", **labels):
            raise RuntimeError(f"plimsoll_{name} {labels} is not 0, so the figures would mislead")
