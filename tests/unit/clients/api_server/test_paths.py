"""No name can send a call to another URL path than its own."""

import json

import pytest
from click.testing import CliRunner

from extender.clients.api_server.binding import ApiBinder
from extender.clients.api_server.client import Client, ClusterError
from extender.clients.api_server.dry_run import dry_run
from extender.clients.api_server.events import Event, record
from extender.clients.api_server.evicting import evict
from extender.clients.api_server.leases import get_lease
from extender.clients.api_server.scaling import find_deployment, scale
from extender.commands import main
from extender.commands.demo.sandbox.objects import deployment
from extender.model import api
from extender.model.admission.controllers import ControllerObject
from extender.scheduler.pinning.pinner import NotBoundError
from tests.servers import serving, write_kubeconfig
from tests.world import record_of


def pod(namespace, name):
    return record_of({"metadata": {"namespace": namespace, "name": name}})


CALLS = {
    "/api/v1/namespaces/{}/pods": lambda client, name: dry_run(client, {"metadata": {"namespace": name}}),
    "/api/v1/namespaces/{}/pods/a/eviction": lambda client, name: evict(client, pod(name, "a"), False),
    "/api/v1/namespaces/a/pods/{}/eviction": lambda client, name: evict(client, pod("a", name), False),
    "/api/v1/namespaces/a/pods/{}/binding": lambda client, name: ApiBinder(client).bind(
        pod("a", name), "n", {}
    ),
    "/api/v1/namespaces/a/pods/{}/status": lambda client, name: ApiBinder(client).claim(pod("a", name), "n"),
    "/apis/coordination.k8s.io/v1/namespaces/a/leases/{}": lambda client, name: get_lease(client, "a", name),
    "/apis/apps/v1/namespaces/{}/deployments": lambda client, name: find_deployment(client, name, "a"),
    "/apis/apps/v1/namespaces/a/deployments/{}/scale": lambda client, name: scale(
        client, ControllerObject(metadata=api.Metadata(name, namespace="a")), 1, False
    ),
}


@pytest.fixture
def routes(tmp_path):
    """The paths that a server was asked for. Its kubeconfig is in `tmp_path`."""
    routes = []

    def answer(call):
        routes.append(call.route)
        call.reply({})

    with serving(answer) as url:
        write_kubeconfig(tmp_path, url)
        yield routes


@pytest.fixture
def client(tmp_path, routes):
    return Client(tmp_path / "kubeconfig")


@pytest.mark.parametrize("path", CALLS)
def test_a_name_is_escaped_or_else_refused(client, routes, path):
    for name in ("../../odd", "a/b", "..", ".", "%2e%2e"):
        with pytest.raises((ClusterError, NotBoundError), match="cannot be the name of a Kubernetes object"):
            CALLS[path](client, name)
    assert routes == []
    CALLS[path](client, "a?b#c d")
    assert routes[0] == path.format("a%3Fb%23c%20d")


def test_an_event_in_an_impossible_namespace_stops_nothing(client, routes, caplog):
    record(client, Event("../Pod/a", "uid", "Evicted", "why"))
    assert (routes, caplog.messages) == ([], ["cannot record an event"])


@pytest.mark.parametrize("by_flag", [False, True])
@pytest.mark.parametrize("namespace", ["../../odd", "Shop", "a" * 64])
def test_plan_refuses_a_namespace_before_it_sends_anything(tmp_path, routes, namespace, by_flag):
    manifest = deployment("web", 1, "1", "1Gi")
    manifest["metadata"]["namespace"] = None if by_flag else namespace
    (tmp_path / "web.json").write_text(json.dumps(manifest))
    flags = [f"--kubeconfig={tmp_path / 'kubeconfig'}", *[f"--namespace={namespace}"] * by_flag]
    result = CliRunner().invoke(main, ["plan", str(tmp_path / "web.json"), *flags], catch_exceptions=False)
    assert (result.exit_code, routes) == (1, [])
    assert f"Deployment web: the namespace {namespace!r} is not a name" in result.stderr
