"""A real mutating webhook on loopback. It injects a sidecar as a mesh does, and denies some pods."""

import base64
import json
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

from extender.clients.api_server.client import ClusterError
from extender.commands.demo.sandbox.cluster import PODS, SandboxCluster
from extender.commands.demo.sandbox.objects import Json, pod
from extender.commands.demo.sandbox.process import wait_until

INJECT_LABEL, DENY_LABEL = "mesh-injection", "deny"
SIDECAR = {
    "name": "mesh-proxy",
    "image": "proxy",
    "resources": {"requests": {"cpu": "250m", "memory": "64Mi"}, "limits": {"cpu": "500m"}},
}
_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response: Json = {"uid": review.pop("request")["uid"], "allowed": not self.path.startswith("/deny")}
        if response["allowed"]:
            patch = json.dumps([{"op": "add", "path": "/spec/containers/-", "value": SIDECAR}])
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(patch.encode()).decode()}
        else:
            response["status"] = {"code": 403, "message": "this team may not run pods"}
        body = json.dumps(review | {"response": response}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def injecting(cluster: SandboxCluster) -> Iterator[None]:
    """Within the block, inject SIDECAR in namespaces with INJECT_LABEL, and deny pods with DENY_LABEL."""
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.block_on_close = False
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def hook(name: str, selector: str, label: str) -> Json:
            bundle = base64.b64encode(authority.cert_pem.bytes()).decode()
            return {
                "name": f"{name}.example.com",
                "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}/{name}", "caBundle": bundle},
                "rules": [
                    {
                        "apiGroups": [""],
                        "apiVersions": ["v1"],
                        "operations": ["CREATE"],
                        "resources": ["pods"],
                    }
                ],
                selector: {"matchExpressions": [{"key": label, "operator": "Exists"}]},
                "sideEffects": "None",
                "admissionReviewVersions": ["v1"],
            }

        hooks = [
            hook("inject", "namespaceSelector", INJECT_LABEL),
            hook("deny", "objectSelector", DENY_LABEL),
        ]
        cluster.post(_CONFIGURATIONS, {"metadata": {"name": "mesh"}, "webhooks": hooks})
        try:
            wait_until("the webhook to take effect", lambda: _is_denying(cluster))
            yield
        finally:
            cluster.delete(f"{_CONFIGURATIONS}/mesh")
            server.shutdown()


def _is_denying(cluster: SandboxCluster) -> bool:
    try:
        return not cluster.post(PODS, pod("probe", labels={DENY_LABEL: "true"}), {"dryRun": "All"})
    except ClusterError as error:
        return "this team may not" in str(error)
