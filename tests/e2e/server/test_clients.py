"""Slow, silent and idle clients, against `plimsoll serve` as a process."""

import json
import re
import socket
import ssl
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import trustme
import urllib3

from extender.commands.demo.sandbox.plimsoll import PlimsollProcess
from extender.commands.demo.sandbox.process import wait_until
from extender.server.gunicorn_app import MAX_CONNECTIONS, MAX_MONITORING_CONNECTIONS
from tests.e2e.server.test_serve import REQUEST, SERVE, SNAPSHOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")

HEAD = b"POST /select HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % len(REQUEST)
WITH_FEW_FILES = ["sh", "-c", 'ulimit -n 480 && exec "$@"', "sh"]


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def run(url, sending=b""):
            port = int(url.rpartition(":")[2])
            client = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))
            client.sendall(sending)
            return client

        yield run


def is_dropped(client):
    """Reads to the end. If the server keeps the connection for 30 s, this raises."""
    with suppress(ConnectionResetError):
        while client.recv(4096):
            pass
    return True


def is_open(client):
    client.setblocking(False)
    try:
        return bool(client.recv(1, socket.MSG_PEEK))
    except BlockingIOError:
        return True
    finally:
        client.settimeout(30)


def test_silent_clients_hold_nobody_up_and_are_dropped_while_a_kept_connection_stays(tmp_path, connect):
    authority = trustme.CA()
    ca, pem = str(tmp_path / "ca.pem"), str(tmp_path / "own.pem")
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    tls = [f"--tls-cert={pem}", f"--tls-key={pem}", f"--tls-client-ca={ca}"]
    context = ssl.create_default_context(cafile=ca)
    context.load_cert_chain(pem)
    with (
        PlimsollProcess([*SERVE, SNAPSHOT], tmp_path) as plain,
        PlimsollProcess([*SERVE, SNAPSHOT, *tls], tmp_path) as secure,
        urllib3.PoolManager(ssl_context=context, retries=False, timeout=30) as pool,
    ):
        for server in (plain, secure):
            server.wait_for(lambda server=server: " serving " in server.log())
        kept, stalled_in_second_request = (
            connect(plain.url, HEAD + REQUEST),
            connect(plain.url, HEAD + REQUEST),
        )
        for client in (kept, stalled_in_second_request):
            while not client.recv(4096).endswith(b"}"):
                pass
        stalled_in_second_request.sendall(HEAD[:20])
        silent = [
            *(connect(plain.url, sent) for sent in (b"", HEAD[:20], HEAD + REQUEST[:20]) for _ in range(70)),
            *(connect(secure.url, b"\x16\x03\x01") for _ in range(70)),
        ]
        for url in (plain.url, secure.url.replace("http", "https")):
            assert pool.request("POST", f"{url}/select", body=REQUEST).json()["NodeNames"]
        assert is_open(silent[-1]), "the answers waited for the silent clients to go"

        assert all(map(is_dropped, [*silent, stalled_in_second_request]))
        kept.sendall(HEAD + REQUEST)
        assert kept.recv(4096).startswith(b"HTTP/1.1 200")
        assert "Traceback" not in plain.log() + secure.log()


def test_a_malformed_chunked_body_is_a_bad_request(tmp_path, connect):
    head = b"POST /select HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
    whole = b"%x\r\n%s\r\n" % (len(REQUEST), REQUEST)
    malformed = [
        b"zz\r\n{}\r\n",
        b"-1\r\n",
        b"2\r\n{}xx0\r\n\r\n",
        whole + b"0\r\nno header\r\n\r\n",
        whole[:50],
    ]
    with PlimsollProcess([*SERVE, SNAPSHOT], tmp_path) as plimsoll:
        plimsoll.wait_until_ready()
        for body in malformed:
            client = connect(plimsoll.url, head + body)
            client.shutdown(socket.SHUT_WR)
            with client.makefile("rb") as reply:
                answer = reply.read()
            assert answer.startswith(b"HTTP/1.1 400")
            assert b"chunks are malformed" in answer
        assert connect(plimsoll.url, head + whole + b"0\r\n\r\n").recv(4096).startswith(b"HTTP/1.1 200")
        assert plimsoll.metric("plimsoll_requests_total", outcome="bad_request") == len(malformed)
        assert "Traceback" not in plimsoll.log()


def test_a_reply_without_a_body_is_sent_on_a_connection_that_stays_open(tmp_path, connect):
    with PlimsollProcess([*SERVE, SNAPSHOT], tmp_path) as plimsoll:
        plimsoll.wait_until_ready()
        client = connect(plimsoll.url, b"HEAD /healthz HTTP/1.1\r\nHost: a\r\n\r\n")
        assert client.recv(4096).endswith(b"\r\n\r\n")
        client.sendall(HEAD + REQUEST)
        head, _, body = client.recv(4096).partition(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200")
        assert json.loads(body)["NodeNames"]


def test_more_idle_clients_than_it_may_have_files_shut_nobody_out(tmp_path, connect):
    with PlimsollProcess(
        [*WITH_FEW_FILES, *SERVE, SNAPSHOT, "--metrics-listen=127.0.0.1:0"], tmp_path
    ) as plimsoll:
        plimsoll.wait_until_ready()
        metrics = "http://" + re.search(r"metrics=(\S+)", plimsoll.log())[1]
        worker = Path(f"/proc/{plimsoll.pid}/task/{plimsoll.pid}/children").read_text().strip()
        for url, count in [(metrics, 500), (plimsoll.url, 400)]:
            for _ in range(count):
                connect(url)
        assert urllib3.request("GET", f"{metrics}/healthz", retries=False).status == 200
        assert urllib3.request("POST", f"{plimsoll.url}/select", body=REQUEST, retries=False).status == 200
        most = MAX_CONNECTIONS + MAX_MONITORING_CONNECTIONS + 20
        wait_until("few files", lambda: len(list(Path(f"/proc/{worker}/fd").iterdir())) < most, seconds=3)
        assert plimsoll.log().count(" serving ") == 1
