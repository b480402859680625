"""An installed release. No kubelet runs, so the tests start its containers' commands and call its probes."""

import os
import re
import subprocess
import sysconfig
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import urllib3
import yaml
from urllib3.exceptions import InsecureRequestWarning

from extender.clients.api_server.client import ClusterError
from extender.commands.demo.sandbox.kubelet import running_since
from extender.commands.demo.sandbox.plimsoll import PlimsollProcess
from extender.commands.demo.sandbox.process import Process, free_port, wait_until
from extender.commands.demo.sandbox.programs import KUBERNETES_VERSION, fetch
from tests.e2e.helm import containers, helm_environment
from tests.world import ROOT
from tools.manifests import HELM_VERSIONS, helm_program
from tools.testbed import kubeconfig_of

OURS = "namespaces/plimsoll"
DEPLOYMENT = f"/apis/apps/v1/{OURS}/deployments/plimsoll"
WITH_POLICIES = [
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
]
_GIT_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_SYSTEM": os.devnull,
    "GIT_AUTHOR_NAME": "Ann",
    "GIT_COMMITTER_NAME": "Ann",
    "EMAIL": "ann@example.com",
}


def documented_commands(heading, page="install.md", language="sh"):
    """Each block of shell, or of another language, under that heading."""
    section = (ROOT / "docs" / page).read_text().partition(f"# {heading}\n")[2].partition("\n##")[0]
    return re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)


class Shell:
    """A user's shell in `folder`, with kubectl, helm and plimsoll pointed at this control plane."""

    def __init__(self, plane, folder=ROOT, helm_version=HELM_VERSIONS[0]):
        self.folder = folder
        kubectl = fetch(f"kubectl-{KUBERNETES_VERSION}", [f"kubernetes-client={KUBERNETES_VERSION}"])
        programs = [kubectl, helm_program(helm_version).parent, sysconfig.get_path("scripts")]
        self._environment = helm_environment(plane.folder / "helm", plane.kubeconfig) | {
            **_GIT_SETTINGS,
            "KUBECACHEDIR": str(plane.folder / "cache"),
            "PATH": ":".join([*map(str, programs), os.environ["PATH"]]),
        }

    def run(self, script):
        command = ["sh", "-ec", script]
        return subprocess.check_output(
            command, env=self._environment, text=True, cwd=self.folder, timeout=120
        )


def run_while_replicas_start(shell, cluster, script):
    """`helm --wait` returns only once the release's pods are Ready."""
    pods = f"/api/v1/{OURS}/pods"

    def finished():
        for pod in cluster.items(pods, {"fieldSelector": "status.phase=Pending"}):
            # Its controller may have deleted it since.
            with suppress(ClusterError):
                cluster.patch(f"{pods}/{pod['metadata']['name']}/status", {"status": running_since(1)})
        return running.done()

    with ThreadPoolExecutor() as pool:
        running = pool.submit(shell.run, script)
        wait_until(script, finished)
    running.result()


class Replica(NamedTuple):
    plimsoll: PlimsollProcess
    scheduler: Process
    metrics_url: str
    scheduler_is_ready: Callable[[], bool]


def start_replica(plane, stack, until_logged="Handlers synced"):
    """Both containers as rendered, under the chart's account. Only addresses and paths are changed."""
    cluster = plane.cluster
    kubeconfig = kubeconfig_of(plane, "plimsoll", "plimsoll")
    both = containers(cluster.get(DEPLOYMENT))
    _, *flags = both["plimsoll"]["args"]
    metrics_address = f"127.0.0.1:{free_port()}"
    flags = [
        flag.replace("=:8889", f"={metrics_address}") for flag in flags if not flag.startswith("--listen")
    ]
    plimsoll = stack.enter_context(plane.start_plimsoll(flags, kubeconfig))

    rendered = cluster.get(f"/api/v1/{OURS}/configmaps/plimsoll")["data"]["scheduler.yaml"]
    configuration = yaml.safe_load(rendered.replace("http://127.0.0.1:8888", plimsoll.url))
    configuration["clientConnection"] = {"kubeconfig": str(kubeconfig)}
    port = free_port()
    serving = ["--bind-address=127.0.0.1", f"--secure-port={port}"]
    serving += [f"--{kind}-kubeconfig={kubeconfig}" for kind in ("authentication", "authorization")]
    scheduler = stack.enter_context(plane.start_scheduler_with(configuration, *serving))
    scheduler.wait_for(lambda: until_logged in scheduler.log())

    def scheduler_is_ready():
        # Like the kubelet, this sends no credentials and takes any certificate.
        path = both["kube-scheduler"]["readinessProbe"]["httpGet"]["path"]
        pool = urllib3.HTTPSConnectionPool("127.0.0.1", port, cert_reqs="CERT_NONE", timeout=5)
        with pool, warnings.catch_warnings(action="ignore", category=InsecureRequestWarning):
            return pool.request("GET", path).status == 200

    return Replica(plimsoll, scheduler, f"http://{metrics_address}", scheduler_is_ready)
