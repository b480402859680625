"""A server's certificate authority is replaced while Plimsoll runs."""

import json
from types import SimpleNamespace

import pytest
import trustme
from kubernetes.config import incluster_config

from extender.clients.api_server.access import connection
from extender.clients.api_server.client import Client, ClusterError
from extender.clients.metrics.prometheus_api import PrometheusApi, PrometheusSettings
from tests.servers import AUTHORITY, data, server_tls, serving, write_kubeconfig

NEW = trustme.CA()
OLD_PEM, NEW_PEM = AUTHORITY.cert_pem.bytes(), NEW.cert_pem.bytes()
ANSWER = {"data": {"resultType": "vector", "result": []}}
SPOILT = pytest.mark.parametrize("spoilt", [None, b"", NEW_PEM[:200]], ids=["missing", "empty", "cut"])
WAYS = ["service account", "file", "file, with a plugin"]


@pytest.fixture
def server(tmp_path):
    """`ca_file` has the old authority. Each call makes a new connection, as after a server's restart."""
    (ca_file := tmp_path / "ca.crt").write_bytes(OLD_PEM)
    tls = server_tls()
    with serving(lambda call: call.reply(ANSWER, headers={"Connection": "close"}), tls) as url:
        yield SimpleNamespace(
            url=url, ca_file=ca_file, rotate=lambda: NEW.issue_cert("127.0.0.1").configure_cert(tls)
        )


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(connection, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


@pytest.fixture
def connect(server, tmp_path, monkeypatch):
    def by(way):
        if way == "service account":
            (tmp_path / "token").write_text("ann")
            monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
            monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(server.ca_file))
            monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            monkeypatch.setenv("KUBERNETES_SERVICE_PORT", server.url.rpartition(":")[2])
            return Client()
        version = "client.authentication.k8s.io/v1beta1"
        never_expires = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": "ann"}}
        plugin = {"exec": {"apiVersion": version, "command": "echo", "args": [json.dumps(never_expires)]}}
        path = write_kubeconfig(tmp_path, server.url, plugin if "plugin" in way else None)
        set_cluster(path, {"server": server.url, "certificate-authority": "ca.crt"})
        return Client(path)

    return by


def set_cluster(path, cluster):
    clusters = [{"name": "test", "cluster": cluster}]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"clusters": clusters}))


def is_trusted(client):
    try:
        return json.loads(client.request("GET", "/")) == ANSWER
    except ClusterError as error:
        if "certificate verify failed" in str(error):
            return False
        raise


def spoil(path, content):
    path.unlink() if content is None else path.write_bytes(content)


@pytest.mark.parametrize("way", WAYS)
def test_no_call_fails_if_the_new_authority_is_there_a_minute_ahead(server, connect, clock, way):
    client = connect(way)
    server.ca_file.write_bytes(OLD_PEM + NEW_PEM)
    clock.now += 60
    server.rotate()
    assert is_trusted(client)


@pytest.mark.parametrize("way", WAYS)
def test_one_call_fails_if_both_change_at_once(server, connect, clock, way):
    client = connect(way)
    server.ca_file.write_bytes(NEW_PEM)
    server.rotate()
    assert [is_trusted(client) for _ in range(2)] == [False, True]


def test_an_authority_that_was_taken_out_is_no_longer_trusted(server, connect, clock):
    client = connect("file")
    server.ca_file.write_bytes(NEW_PEM)
    clock.now += 60
    assert not is_trusted(client)


@SPOILT
@pytest.mark.parametrize("way", WAYS)
def test_the_last_authority_stays_while_its_file_is(server, connect, clock, way, spoilt):
    client = connect(way)
    spoil(server.ca_file, spoilt)
    clock.now += 60
    assert is_trusted(client)


def test_an_authority_in_the_kubeconfig_is_read_again_only_for_the_same_server(server, tmp_path, clock):
    client = Client(path := write_kubeconfig(tmp_path, server.url))
    server.rotate()
    trust = {"certificate-authority-data": data(NEW.cert_pem)}
    for cluster in (
        {"server": "https://127.0.0.1:1"} | trust,
        {"server": server.url, "insecure-skip-tls-verify": True},
    ):
        set_cluster(path, cluster)
        assert [is_trusted(client) for _ in range(2)] == [False, False]
    set_cluster(path, {"server": server.url} | trust)
    assert is_trusted(client)
    clock.now += 60
    assert is_trusted(client)


@SPOILT
def test_prometheus_s_authority_rotates_and_stays_while_its_file_is(server, spoilt):
    prometheus = PrometheusApi(PrometheusSettings(server.url, ca_file=server.ca_file))
    spoil(server.ca_file, spoilt)
    assert list(prometheus.instant_query("up", "up")) == []
    server.rotate()
    server.ca_file.write_bytes(NEW_PEM)
    assert list(prometheus.instant_query("up", "up")) == []
