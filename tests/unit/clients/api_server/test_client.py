"""What changes while Plimsoll runs: credentials, the kubeconfig, and how busy the server is."""

import gzip
import json
import multiprocessing
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from kubernetes.config import incluster_config

from extender.clients.api_server import client as client_module
from extender.clients.api_server.access import connection
from extender.clients.api_server.client import Client, ClusterError
from extender.commands import main
from extender.commands.demo.sandbox.objects import node
from extender.commands.shared.cluster_source import ClusterSource
from extender.model.errors import PlimsollError
from tests.servers import AUTHORITY, data, server_tls, serving, write_kubeconfig
from tests.world import ROOT

V1BETA1 = "client.authentication.k8s.io/v1beta1"


class Clock:
    def __init__(self):
        self.now = 0

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    time = SimpleNamespace(time=lambda: clock.now, monotonic=lambda: clock.now, sleep=clock.sleep)
    for module in (client_module, connection):
        monkeypatch.setattr(module, "time", time)
    return clock


def who_is_it(call):
    """Answers with the caller's token, or else the name in its certificate."""
    token = call.headers.get("Authorization", "").removeprefix("Bearer ")
    name = token or call.connection.getpeercert()["subjectAltName"][0][1]
    call.reply(name, 401 if name in ("open-sesame", "revoked") else 200)


@pytest.fixture
def url():
    with serving(who_is_it, server_tls()) as url:
        yield url


def identity(client):
    return json.loads(client.request("GET", "/"))


def assert_refused(client):
    with pytest.raises(ClusterError, match="answered 401"):
        identity(client)


def test_a_rewritten_kubeconfig_is_read_after_a_401(tmp_path, url):
    client = Client(write_kubeconfig(tmp_path, url))
    write_kubeconfig(tmp_path, url, user={"token": "new"})
    assert_refused(client)
    assert identity(client) == "new"


@pytest.mark.parametrize("spoilt", [False, True], ids=["names another cluster", "is half written"])
def test_a_kubeconfig_is_passed_over_if_it(tmp_path, url, spoilt):
    client = Client(write_kubeconfig(tmp_path, url))
    path = write_kubeconfig(tmp_path, "https://127.0.0.1:1", user={"token": "new"})
    if spoilt:
        path.write_text("{")
    assert_refused(client)
    assert_refused(client)


def test_a_command_keeps_its_cluster_and_user_when_the_current_context_changes(tmp_path, url):
    path = write_kubeconfig(tmp_path, url)
    source = ClusterSource(path, None, None)
    assert_refused(source.client())
    content = json.loads(write_kubeconfig(tmp_path, url, prod="https://127.0.0.1:1").read_text())
    content["users"].append({"name": "root", "user": {"token": "root"}})
    content["contexts"].append({"name": "root", "context": {"cluster": "test", "user": "root"}})
    for context in ("prod", "root"):
        path.write_text(json.dumps(content | {"current-context": context}))
        assert_refused(source.client())


def test_the_cluster_is_named_without_its_password(tmp_path, caplog):
    ClusterSource(write_kubeconfig(tmp_path, "https://ann:s3cret@127.0.0.1:1/k8s/"), None, None).client()
    assert [record.fields for record in caplog.records] == [
        {"context": "test", "server": "https://127.0.0.1:1/k8s"}
    ]


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_fork_makes_its_own_connection(tmp_path):
    ports = []

    def answer(call):
        ports.append(call.client_address[1])
        call.reply("")

    with serving(answer) as url:
        client = Client(write_kubeconfig(tmp_path, url))
        identity(client)
        child = multiprocessing.get_context("fork").Process(target=identity, args=[client])
        child.start()
        child.join()
        identity(client)
    before, in_the_child, after = ports
    assert before == after != in_the_child


@pytest.fixture
def pod(tmp_path, monkeypatch, url):
    """The file of the service account's token."""
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.crt")
    (tmp_path / "token").write_text("first")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(tmp_path / "ca.crt"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", url.rpartition(":")[2])
    return tmp_path / "token"


def test_a_service_accounts_token_rotates_and_may_be_missing_for_a_moment(pod, clock):
    client = Client()
    pod.unlink()
    clock.sleep(60)
    assert identity(client) == "first"
    pod.write_text("revoked")
    assert identity(client) == "first"
    clock.sleep(60)
    assert_refused(client)
    pod.write_text("third")
    assert identity(client) == "third"


def test_the_service_account_is_only_for_when_no_cluster_is_named(pod, url, tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "empty"))
    assert identity(Client()) == "first"
    with pytest.raises(PlimsollError, match="no context with name prod"):
        Client(context="prod")
    monkeypatch.setenv("KUBECONFIG", str(write_kubeconfig(tmp_path, url, user={"token": "mine"})))
    assert identity(Client()) == "mine"


def test_a_service_account_in_an_ipv6_cluster(pod, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    assert Client().host.startswith("https://[::1]:")


def test_a_certificates_file_rotates_even_while_the_connection_stays_open(tmp_path, url, clock):
    def issue(name):
        AUTHORITY.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")

    issue("first")
    client = Client(write_kubeconfig(tmp_path, url, user={"client-certificate": "pem", "client-key": "pem"}))
    assert identity(client) == "first"
    issue("second")
    clock.sleep(60)
    assert identity(client) == "second"
    (tmp_path / "pem").write_text("half written")
    clock.sleep(60)
    with pytest.raises(ClusterError, match="not a pair"):
        identity(client)
    issue("third")
    assert identity(client) == "third"


def test_a_plugin_runs_again_only_on_expiry_or_a_401(tmp_path, url, clock):
    def will_print(token, expiry=None):
        status = {"token": token, "expirationTimestamp": expiry}
        (tmp_path / "answer").write_text(
            json.dumps({"apiVersion": V1BETA1, "kind": "ExecCredential", "status": status})
        )

    will_print("first", "1970-01-01T00:15:00Z")
    plugin = {"apiVersion": V1BETA1, "command": "cat", "args": [str(tmp_path / "answer")]}
    client = Client(write_kubeconfig(tmp_path, url, user={"exec": plugin}))
    (tmp_path / "answer").unlink()
    clock.sleep(899)
    assert identity(client) == "first"
    clock.sleep(1)
    with pytest.raises(ClusterError, match=r"cannot renew .* plugin cat: process returned 1"):
        identity(client)
    will_print("revoked")
    assert_refused(client)
    will_print("third")
    assert identity(client) == "third"


def test_no_key_is_left_in_a_temporary_file(tmp_path, url, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    bob = AUTHORITY.issue_cert("bob")
    user = {
        "client-certificate-data": data(bob.cert_chain_pems[0]),
        "client-key-data": data(bob.private_key_pem),
    }
    assert identity(Client(write_kubeconfig(tmp_path, url, user=user))) == "bob"
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("command", ["report", "rebalance", "snapshot", "plan"])
def test_a_command_that_reads_a_file_does_not_import_the_client(command):
    arguments = [command, "--snapshot=examples/lopsided.json", *(["examples/web.yaml"] * (command == "plan"))]
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "extender", *arguments],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert (result.returncode, "numpy" in imported, "kubernetes" in imported) == (0, True, False)


@pytest.mark.parametrize("nested", [0, 3])
def test_a_list_that_ignores_its_limit_is_read_whole_without_being_held_whole(tmp_path, monkeypatch, nested):
    monkeypatch.setattr(client_module, "LARGEST_PAGE_BYTES", 10_000)
    monkeypatch.setattr(client_module, "_PIECE_BYTES", 1000)
    inner = [{"metadata": {"name": '},{"metadata":'}}] * nested
    items = [{"metadata": {"name": str(number)}, "templates": inner} for number in range(2000)]
    body = json.dumps({"metadata": {"resourceVersion": "7"}, "items": items}, separators=(",", ":")).encode()
    with serving(lambda call: call.reply(body)) as url:
        pages = list(Client(write_kubeconfig(tmp_path, url)).pages("/"))
    assert [json.loads(bytes(raw)) for page in pages for raw in page.items] == items
    assert (len(pages) > 5, pages[-1].metadata.resource_version) == (True, "7")


BUDGET = {"details": {"causes": [{"reason": "DisruptionBudget"}]}}


@pytest.mark.parametrize(
    ("method", "status", "body", "retry_after", "seconds", "calls", "waited"),
    [
        ("POST", 429, {}, "2", 30, 11, 20),
        ("GET", 429, b"Too many requests", "2", 5, 3, 4),
        ("GET", 429, {}, "2", 2, 1, 0),
        ("GET", 429, {}, "soon", 30, 1, 0),
        ("POST", 429, BUDGET, "10", 30, 1, 0),
        ("GET", 503, {}, "20", 30, 2, 20),
        ("POST", 503, {}, "1", 30, 1, 0),
    ],
)
def test_retry_after_is_obeyed_within_bounds(
    tmp_path, clock, method, status, body, retry_after, seconds, calls, waited
):
    seen = []

    def answer(call):
        seen.append(call.command)
        call.reply(body, status, {"Retry-After": retry_after})

    with serving(answer) as url, pytest.raises(ClusterError) as raised:
        Client(write_kubeconfig(tmp_path, url)).request(method, "/", seconds=seconds)
    assert (seen, clock.now, raised.value.status) == ([method] * calls, waited, status)
    assert ("DisruptionBudget" in raised.value.causes) == (body == BUDGET)


def test_a_report_outlasts_throttling(tmp_path, clock):
    seen = []

    def answer(call):
        seen.append(call.route)
        if len(seen) % 2:
            call.reply(b"Too many requests", 429, {"Retry-After": "3"})
        else:
            call.reply({"items": [node("only", 4, "16Gi")] if call.route == "/api/v1/nodes" else []})

    with serving(answer) as url:
        flags = [f"--kubeconfig={write_kubeconfig(tmp_path, url)}", "--usage=requests", "-o", "json"]
        result = CliRunner().invoke(main, ["report", *flags])
    assert result.exit_code == 0, result.output
    assert seen.count("/api/v1/pods") == 2
    assert clock.now == 3 * len(seen) / 2


@pytest.mark.parametrize("is_disabled", [False, True])
def test_a_list_comes_compressed_unless_the_kubeconfig_says_not_to(tmp_path, is_disabled):
    body, asked = json.dumps({"items": [node("a", 1, "1Gi")]}).encode(), []

    def answer(call):
        asked.append(call.headers["Accept-Encoding"] == "gzip")
        # The API server sends a compressed list in chunks.
        call.begin_stream({"Content-Encoding": "gzip"} if asked[-1] else {})
        call.send_chunk(gzip.compress(body) if asked[-1] else body)
        call.send_chunk(b"")

    with serving(answer, server_tls()) as url:
        settings = json.loads((path := write_kubeconfig(tmp_path, url)).read_text())
        settings["clusters"][0]["cluster"]["disable-compression"] = is_disabled
        path.write_text(json.dumps(settings))
        (page,) = Client(path).pages("/api/v1/nodes")
    assert (len(page.items), asked) == (1, [not is_disabled])
