"""A proxy on loopback, between Plimsoll and the real API server, that breaks things on demand."""

import queue
import socket
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

import urllib3

from extender.commands.demo.sandbox.process import wait_until
from tests.servers import server_tls, serving


class Proxy:
    """It passes everything on, until it is told otherwise."""

    def __init__(self, upstream, certificate):
        self.list_failures = []
        """Statuses, each of which answers one list."""
        self.compacted = set()
        """Paths whose next watch asks for a version that the API server no longer has."""
        self.refusing = False
        self.before_binding = lambda: None
        """A Binding is passed on only when this has returned."""
        self.before_call = lambda _call: None
        """Any call is passed on only when this has returned."""
        self.failing_answers = lambda _call: False
        """A call for which this is true is passed on, and then answered with 500."""
        self._upstream = upstream
        self._pool = urllib3.PoolManager(ca_certs=certificate, retries=False, maxsize=32)
        self._watches = {}

    def break_watch(self, path, how):
        """`how` is "end", cleanly, "close", "stall", or "cut", which sends half of the next event."""
        wait_until("a watch", lambda: self._watches.get(path)).put(how)

    def is_watching(self, path):
        return path in self._watches

    def answer(self, call):
        watch = "watch" in call.query
        if self.refusing or (self.list_failures and not watch):
            status = 503 if self.refusing else self.list_failures.pop(0)
            call.reply({"kind": "Status", "code": status, "message": "not now"}, status)
            return
        if watch and call.route in self.compacted:
            self.compacted.remove(call.route)
            call.query["resourceVersion"] = "1"
        if call.route.endswith("/binding"):
            self.before_binding()
        self.before_call(call)
        url = f"{self._upstream}{call.route}?{urlencode(call.query)}"
        try:
            headers = {name: call.headers[name] for name in ("Authorization", "Content-Type")}
            response = self._pool.request(
                call.command, url, body=call.body, headers=headers, preload_content=not watch
            )
        except urllib3.exceptions.HTTPError:
            call.close_connection = True
            return
        if watch and response.status == 200:
            self._relay(call, response)
        elif self.failing_answers(call):
            call.reply({"kind": "Status", "code": 500, "message": "lost"}, 500)
        else:
            call.reply(response.data, response.status)

    def _relay(self, call, response):
        """Events and orders share a queue, so that an order acts on a quiet watch too."""
        inbox = self._watches[call.route] = queue.SimpleQueue()

        def read():
            with suppress(urllib3.exceptions.HTTPError):
                for chunk in response.stream():
                    inbox.put(chunk)
            inbox.put("end")

        threading.Thread(target=read, daemon=True).start()
        call.begin_stream()
        while isinstance(item := inbox.get(), bytes):
            call.send_chunk(item)
        del self._watches[call.route]
        if item == "end":
            call.send_chunk(b"")
            return
        if item == "cut" and isinstance(event := inbox.get(), bytes):
            call.send_chunk(event[: len(event) // 2])
        if item == "stall":
            call.stall()
        call.connection.shutdown(socket.SHUT_RDWR)


@contextmanager
def proxy_to(plane):
    proxy = Proxy(plane.cluster.client.host, str(plane.certificate))
    with serving(proxy.answer, server_tls()) as url:
        proxy.url = url
        yield proxy
