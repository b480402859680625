"""`plimsoll serve` as a process."""

import json
import re
import ssl
import sys

import pytest
import trustme
import urllib3
from click.testing import CliRunner

from extender.commands import main
from extender.commands.demo.sandbox.plimsoll import PlimsollProcess
from extender.commands.demo.sandbox.process import free_port, wait_until
from extender.server.scheduler_config import extender_entry
from tests.e2e.checks import deploy
from tests.e2e.scheduler.test_levelling import BIG_AND_SMALL, TEN_PODS
from tests.servers import write_kubeconfig
from tests.world import EXAMPLES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")

SERVE = [sys.executable, "-m", "extender", "serve"]
SNAPSHOT = f"--snapshot={EXAMPLES / 'cluster.yaml'}"
REQUEST = (EXAMPLES / "request.json").read_bytes()


def test_it_logs_one_json_line_an_event_and_ends_cleanly_with_a_connection_open(tmp_path):
    with (
        PlimsollProcess([*SERVE, SNAPSHOT, "--log-format=json"], tmp_path) as plimsoll,
        urllib3.PoolManager() as pool,
    ):
        plimsoll.wait_until_ready()
        assert pool.request("POST", f"{plimsoll.url}/select", body=REQUEST).json()["NodeNames"] == ["large"]
        assert plimsoll.terminate() == 0
        events = [json.loads(line) for line in plimsoll.log().splitlines()]
    assert [event["event"] for event in events] == ["serving", "decided", "stopped"]
    assert (events[1]["pod"], events[1]["node"]) == ("default/web", "large")
    assert plimsoll.status("/healthz") == 0


def test_the_metrics_listener_serves_nothing_else(tmp_path):
    with PlimsollProcess([*SERVE, SNAPSHOT, "--metrics-listen=127.0.0.1:0"], tmp_path) as plimsoll:
        plimsoll.wait_until_ready()
        url = "http://" + re.search(r"metrics=(\S+)", plimsoll.log())[1]
        assert [urllib3.request("GET", url + route).status for route in ("/healthz", "/readyz")] == [200, 200]
        assert b"plimsoll_nodes 2.0" in urllib3.request("GET", f"{url}/metrics").data
        assert urllib3.request("POST", f"{url}/select", body=REQUEST).status == 404
        assert urllib3.request("GET", f"{url}/top").status == 404


def test_an_unreachable_cluster_gets_one_line_and_every_pod_falls_back(tmp_path):
    server = f"http://127.0.0.1:{free_port()}"
    with PlimsollProcess(
        [*SERVE, f"--kubeconfig={write_kubeconfig(tmp_path, server)}"], tmp_path
    ) as plimsoll:
        plimsoll.wait_for(lambda: plimsoll.status("/healthz") == 200)
        wait_until("retries", lambda: plimsoll.metric("plimsoll_watch_errors_total") >= 6)
        _cluster, _serving, warning = plimsoll.log().splitlines()
        assert warning.endswith(f"warning cannot reach {server}: Connection refused; retrying")
        assert plimsoll.status("/readyz") == 503
        assert urllib3.request("POST", f"{plimsoll.url}/select", body=REQUEST).json()["NodeNames"] == [
            "small",
            "large",
        ]


def test_over_tls_kube_scheduler_is_answered_and_a_caller_without_a_certificate_is_not(
    plane, cluster, tmp_path
):
    authority = trustme.CA()
    ca, server, client = (str(tmp_path / name) for name in ("ca.pem", "server.pem", "client.pem"))
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(server)
    authority.issue_cert("scheduler").private_key_and_cert_chain_pem.write_to_path(client)
    cluster.create(*BIG_AND_SMALL)
    flags = [
        f"--kubeconfig={plane.kubeconfig}",
        f"--tls-cert={server}",
        f"--tls-key={server}",
        f"--tls-client-ca={ca}",
    ]
    with PlimsollProcess([*SERVE, *flags], tmp_path) as plimsoll:
        plimsoll.wait_for(lambda: "listed pods" in plimsoll.log() and "listed nodes" in plimsoll.log())
        url = plimsoll.url.replace("http", "https")
        with plane.start_scheduler(
            extender_entry(url, tls={"caFile": ca, "certFile": client, "keyFile": client})
        ):
            assert deploy(cluster, TEN_PODS) == {"big": 8, "small": 2}
        without_certificate = urllib3.PoolManager(
            ssl_context=ssl.create_default_context(cafile=ca), retries=False
        )
        with pytest.raises(urllib3.exceptions.HTTPError):
            without_certificate.request("POST", f"{url}/select", body=REQUEST)
        assert plimsoll.log().count(" decided ") == 10
        files = [f"--ca-file={ca}", f"--client-cert-file={client}", f"--client-key-file={client}"]
        assert CliRunner().invoke(main, ["top", f"--url={url}", *files]).stdout.startswith("2 nodes")


@pytest.mark.parametrize(("flags", "series"), [([], 8), (["--no-node-metrics"], 0)])
def test_the_metrics_by_node_can_be_switched_off(tmp_path, flags, series):
    with PlimsollProcess([*SERVE, SNAPSHOT, *flags], tmp_path) as plimsoll:
        plimsoll.wait_until_ready()
        scraped = urllib3.request("GET", f"{plimsoll.url}/metrics").data
    assert scraped.count(b'node="') == series
    assert b"plimsoll_cluster_spread_ratio{" in scraped
