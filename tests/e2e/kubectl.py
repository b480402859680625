"""Running kubectl and Plimsoll's client on the same kubeconfig, and seeing what reaches the servers."""

import json
import os
import ssl
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from trustme import Blob

from extender.clients.api_server.client import Client
from extender.model.errors import PlimsollError
from tests.servers import AUTHORITY, data, server_tls, serving
from tests.tunnels import tunnelling

TRUST = {"certificate-authority-data": data(AUTHORITY.cert_pem)}
# No resolver knows this name, so only a proxy can reach it.
BEHIND_A_PROXY = "cluster.invalid"


@dataclass
class Seen:
    """What a server saw of one call."""

    server: str = "staging"
    authorization: str | None = "Bearer ann"
    certificate: str | None = None
    path: str = "/version"
    impersonation: dict = field(default_factory=dict)
    proxied_to: str | None = None


def _tls_of_an_older_cluster():
    """The server's certificate has no Authority Key Identifier."""
    leaf = AUTHORITY.issue_cert("127.0.0.1")
    modern = x509.load_pem_x509_certificate(leaf.cert_chain_pems[0].bytes())
    builder = x509.CertificateBuilder(
        modern.issuer,
        modern.subject,
        modern.public_key(),
        modern.serial_number,
        modern.not_valid_before_utc,
        modern.not_valid_after_utc,
        [item for item in modern.extensions if item.oid != x509.AuthorityKeyIdentifier.oid],
    )
    key = serialization.load_pem_private_key(AUTHORITY.private_key_pem.bytes(), None)
    older = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with Blob(older + leaf.private_key_pem.bytes()).tempfile() as path:
        context.load_cert_chain(path)
    return context


class Witnesses:
    """Servers that note each call, and proxies that note each host."""

    def __init__(self, stack):
        self.calls, self.proxied = [], []
        usual = server_tls("127.0.0.1", BEHIND_A_PROXY)
        servers = {
            "staging": usual,
            "prod": usual,
            "renamed": server_tls("api.example"),
            "older": _tls_of_an_older_cluster(),
            "plain": None,
            "default": None,
        }
        self.urls = {
            name: stack.enter_context(serving(self._noting(name), tls)) for name, tls in servers.items()
        }
        self.proxy = stack.enter_context(tunnelling(self.proxied))
        self.tls_proxy = stack.enter_context(tunnelling(self.proxied, usual))

    def _noting(self, server):
        def answer(call):
            peer = call.connection.getpeercert() if isinstance(call.connection, ssl.SSLSocket) else None
            names = {name.lower() for name in call.headers if name.lower().startswith("impersonate-")}
            self.calls.append(
                Seen(
                    server,
                    call.headers["Authorization"],
                    peer["subjectAltName"][0][1] if peer else None,
                    call.route,
                    {name.removeprefix("impersonate-"): call.headers.get_all(name) for name in names},
                    self.proxied[-1] if self.proxied else None,
                )
            )
            call.reply({"major": "1", "minor": "34", "gitVersion": "v1.34.3"})

        return answer

    def take(self):
        calls, self.calls = self.calls, []
        self.proxied.clear()
        return calls


@contextmanager
def witnesses():
    with ExitStack() as stack:
        yield Witnesses(stack)


class SideBySide:
    def __init__(self, kubectl, witnesses, folder):
        self.witnesses, self.urls, self.folder = witnesses, witnesses.urls, folder
        self._kubectl = kubectl

    def write(self, cluster=None, user=None, file="config", name="staging", **replaced):
        """A cluster, a user and a context, all of one name."""
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [{"name": name, "cluster": {"server": self.urls[name]} | TRUST | (cluster or {})}],
            "users": [{"name": name, "user": {"token": "ann"} if user is None else user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        }
        return self.file(
            file, json.dumps(content | {key.replace("_", "-"): replaced[key] for key in replaced})
        )

    def file(self, name, content):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def kubectl(self, *arguments):
        # Where it finds no cluster, kubectl would otherwise try localhost:8080.
        environment = os.environ | {"KUBERNETES_MASTER": self.urls["default"]}
        return subprocess.run(
            [self._kubectl, *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def by_kubectl(self, **flags):
        result = self.kubectl("version", *(f"--{flag}={value}" for flag, value in flags.items()))
        return self.witnesses.take(), result.stderr if result.returncode else None

    def by_plimsoll(self, kubeconfig=None, context=None):
        try:
            Client(kubeconfig, context).request("GET", "/version")
        except PlimsollError as error:
            return self.witnesses.take(), str(error)
        return self.witnesses.take(), None

    def both_reach(self, seen, **flags):
        for ask in (self.by_kubectl, self.by_plimsoll):
            outcome = ask(**flags)
            assert outcome == ([seen], None), f"{ask.__name__}: {outcome}"

    def both_stop(self, cause, **flags):
        calls, error = self.by_kubectl(**flags)
        assert (calls, bool(error)) == ([], True), f"kubectl went on: {calls}"
        self.plimsoll_stops(cause, **flags)

    def plimsoll_stops(self, cause, **flags):
        calls, error = self.by_plimsoll(**flags)
        assert calls == [], f"Plimsoll went on: {calls}"
        assert cause in error, error
        assert "\n" not in error
        assert "s3cret" not in error
