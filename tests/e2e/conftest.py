from contextlib import ExitStack

import pytest

from extender.clients.api_server.scheduler_monitor import minor_version
from extender.commands.demo.sandbox.cluster import NODES
from extender.commands.demo.sandbox.control_plane import control_plane
from extender.commands.demo.sandbox.programs import KUBERNETES_VERSION, control_plane_programs, fetch
from extender.server.scheduler_config import extender_entry


@pytest.fixture(scope="session")
def kubernetes_version(request):
    return request.config.getoption("--kubernetes")


@pytest.fixture(scope="session")
def needs_kubernetes(kubernetes_version):
    def skip_before(minor, feature):
        if minor_version(kubernetes_version) < minor:
            pytest.skip(f"{feature} came in Kubernetes 1.{minor}")

    return skip_before


@pytest.fixture(scope="session")
def programs(require, kubernetes_version):
    return require(lambda: control_plane_programs(kubernetes_version))


@pytest.fixture(scope="session")
def kubectl_program(require):
    package = f"kubernetes-client={KUBERNETES_VERSION}"
    return require(lambda: fetch(f"kubectl-{KUBERNETES_VERSION}", [package])) / "kubectl"


@pytest.fixture(scope="session")
def plane(programs):
    with control_plane(programs) as running:
        running.start_controllers()
        yield running


@pytest.fixture
def cluster(plane):
    yield plane.cluster
    plane.cluster.remove_workloads()
    plane.cluster.delete(NODES)


@pytest.fixture
def start(plane, cluster):
    """Starts Plimsoll and a kube-scheduler that calls it. Make the nodes first, so that both have them."""
    with ExitStack() as stack:

        def run(*flags, also=(), **entry):
            plimsoll = stack.enter_context(plane.start_plimsoll(flags))
            stack.enter_context(plane.start_scheduler(*also, extender_entry(plimsoll.url, **entry)))
            return plimsoll

        yield run
