"""Small HTTP servers on loopback, for what a real one will not do on demand."""

import base64
import json
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import trustme

AUTHORITY = trustme.CA()


def data(pem):
    """As a kubeconfig holds it."""
    return base64.b64encode(pem.bytes()).decode()


def server_tls(*names):
    """Credentials are sent only over TLS. A client's certificate is welcome, and not needed."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    AUTHORITY.issue_cert(*names or ["127.0.0.1"]).configure_cert(context)
    AUTHORITY.configure_trust(context)
    context.verify_mode = ssl.CERT_OPTIONAL
    return context


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        url = urlsplit(self.path)
        self.route, self.query = url.path, dict(parse_qsl(url.query))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.answer(self)

    do_POST = do_PATCH = do_GET  # noqa: N815

    def reply(self, value, status=200, headers=None):
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        for name, text in (headers or {}).items():
            self.send_header(name, text)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def stream(self, *events, stall=False):
        self.begin_stream()
        for event in events:
            self.send_chunk(event if isinstance(event, bytes) else json.dumps(event).encode() + b"\n")
        if stall:
            self.stall()
        else:
            self.send_chunk(b"")

    def begin_stream(self, headers=None):
        self.send_response(200)
        for name, text in {"Transfer-Encoding": "chunked", **(headers or {})}.items():
            self.send_header(name, text)
        self.end_headers()

    def send_chunk(self, chunk):
        """An empty one ends the stream."""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def stall(self):
        self.server.closing.wait()
        self.close_connection = True

    def log_message(self, *_):
        pass


@contextmanager
def serving(answer, tls=None):
    """Calls `answer(exchange)` for each request, and gives the server's URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Exchange) as server:
        server.answer, server.closing = answer, threading.Event()
        server.socket.listen(256)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        finally:
            server.closing.set()
            server.shutdown()


def write_kubeconfig(folder, url, user=None, **other_contexts):
    servers = {"test": url} | other_contexts
    trust = {"certificate-authority-data": data(AUTHORITY.cert_pem)}
    content = {
        "clusters": [{"name": name, "cluster": {"server": url} | trust} for name, url in servers.items()],
        "users": [{"name": "tester", "user": user or {"token": "open-sesame"}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": "tester"}} for name in servers],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(content))
    return folder / "kubeconfig"
