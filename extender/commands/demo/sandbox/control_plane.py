"""etcd, kube-apiserver and their clients, as real processes on loopback."""

import json
import secrets
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from extender.clients.api_server.client import ClusterError
from extender.commands.demo.sandbox.cluster import SandboxCluster
from extender.commands.demo.sandbox.objects import Json
from extender.commands.demo.sandbox.plimsoll import PlimsollProcess
from extender.commands.demo.sandbox.process import Process, free_port
from extender.server.scheduler_config import scheduler_configuration

UNLIMITED_RATE = 10_000


class ControlPlane:
    """A running etcd and kube-apiserver, with methods that start the other components.

    There are no kubelets, so pods are bound but never run. `control_plane()` creates one.
    """

    def __init__(self, programs: Path, folder: Path, stack: ExitStack, api_flags: Sequence[str]) -> None:
        self.programs = programs
        self.folder = folder
        self.port = free_port()
        self._stack = stack
        self._api_flags = api_flags
        # kube-apiserver generates this certificate and key at startup. The key also signs tokens.
        self.certificate, self._key = folder / "apiserver.crt", folder / "apiserver.key"
        token = secrets.token_hex(16)
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self.kubeconfig = self.write_kubeconfig("admin", token)
        self._etcd_url, self._peer_url = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.etcd = self.start_etcd()
        self.api_server = self.start_api_server()
        self.cluster = SandboxCluster(self.kubeconfig)

    def write_kubeconfig(self, user: str, token: str) -> Path:
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": str(self.certificate),
        }
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": user}}],
            "current-context": "sandbox",
        }
        path = self.folder / f"{user}.kubeconfig"
        path.write_text(json.dumps(content))
        return path

    def start_api_server(self) -> Process:
        # These plugins are off unless the caller enables them, because no controller here creates default
        # ServiceAccounts or removes a new node's not-ready taint.
        plugins = ("ServiceAccount", "TaintNodesByCondition")
        disabled = [name for name in plugins if f"--enable-admission-plugins={name}" not in self._api_flags]
        server = self._start(
            "kube-apiserver",
            f"--etcd-servers={self._etcd_url}",
            f"--cert-dir={self.folder}",
            f"--secure-port={self.port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://127.0.0.1",
            f"--service-account-key-file={self._key}",
            f"--service-account-signing-key-file={self._key}",
            f"--disable-admission-plugins={','.join(disabled)}",
            *self._api_flags,
        )
        server.wait_for(self._api_is_ready)
        return server

    def start_controllers(self, *more: str, flags: Sequence[str] = ()) -> Process:
        """Start the deployment, replicaset and disruption controllers, and those named in `more`."""
        return self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(['deployment', 'replicaset', 'disruption', *more])}",
            "--leader-elect=false",
            "--secure-port=0",
            f"--kube-api-qps={UNLIMITED_RATE}",
            f"--kube-api-burst={UNLIMITED_RATE}",
            *flags,
        )

    def start_scheduler(self, *extenders: Json, rate_limited: bool = False, wait: bool = True) -> Process:
        """Start kube-scheduler with its default profile and these extenders."""
        rate = {} if rate_limited else {"qps": UNLIMITED_RATE, "burst": UNLIMITED_RATE}
        connection = {"kubeconfig": str(self.kubeconfig), **rate}
        settings = {"clientConnection": connection, "leaderElection": {"leaderElect": False}}
        configuration = scheduler_configuration(list(extenders)) | settings
        scheduler = self.start_scheduler_with(configuration, logs_sync=wait)
        if wait:
            scheduler.wait_for(lambda: "Handlers synced" in scheduler.log())
        return scheduler

    def start_scheduler_with(self, configuration: Json, *flags: str, logs_sync: bool = True) -> Process:
        """Start kube-scheduler with this configuration.

        With `logs_sync` it logs when its caches have synced. The flag for that slows every log call.
        """
        path = self.folder / f"scheduler-{secrets.token_hex(4)}.json"
        path.write_text(json.dumps(configuration))
        verbosity = ["--vmodule=server=3"] if logs_sync else []
        return self._start("kube-scheduler", f"--config={path}", "--secure-port=0", *verbosity, *flags)

    def start_plimsoll(
        self, flags: Sequence[str] = (), kubeconfig: Path | None = None, address: str | None = None
    ) -> PlimsollProcess:
        command = [sys.executable, "-m", "extender", "serve", f"--kubeconfig={kubeconfig or self.kubeconfig}"]
        plimsoll = self._stack.enter_context(PlimsollProcess([*command, *flags], self.folder, address))
        plimsoll.wait_until_ready()
        return plimsoll

    def start_etcd(self) -> Process:
        url, peer_url = self._etcd_url, self._peer_url
        return self._start(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
        )

    def _start(self, program: str, *arguments: str) -> Process:
        return self._stack.enter_context(Process(program, [self.programs / program, *arguments], self.folder))

    def _api_is_ready(self) -> bool:
        if not self._key.exists():
            return False
        try:
            client = SandboxCluster(self.kubeconfig).client
            return all(client.request("GET", path) for path in ("/readyz", "/api/v1/namespaces/default"))
        except ClusterError:
            return False


@contextmanager
def control_plane(programs: Path, api_flags: Sequence[str] = ()) -> Iterator[ControlPlane]:
    """Run a control plane from the `programs` folder. On exit, stop its processes and delete its files."""
    with tempfile.TemporaryDirectory(prefix="plimsoll-") as folder, ExitStack() as stack:
        yield ControlPlane(programs, Path(folder), stack, api_flags)
