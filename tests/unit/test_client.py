"""Credentials that change while Plimsoll runs."""

import ssl
from datetime import datetime

import pytest
import trustme
from kubernetes.config import incluster_config

from extender.cluster.client import Client, ClusterError
from tests.servers import serving, write_kubeconfig


def only_the_new_token(call):
    call.reply({}, 200 if call.headers["Authorization"].lower() == "bearer new" else 401)


def assert_refused(client):
    with pytest.raises(ClusterError, match="answered 401"):
        client.request("GET", "/")


def test_a_rewritten_kubeconfig_is_read_after_a_401(tmp_path):
    with serving(only_the_new_token) as url:
        client = Client(write_kubeconfig(tmp_path, url))
        write_kubeconfig(tmp_path, url, user={"token": "new"})
        assert_refused(client)
        assert client.request("GET", "/") == b"{}"


@pytest.mark.parametrize("spoilt", [False, True], ids=["names another cluster", "is half written"])
def test_a_kubeconfig_is_passed_over_if_it(tmp_path, spoilt):
    with serving(only_the_new_token) as url:
        client = Client(write_kubeconfig(tmp_path, url))
        path = write_kubeconfig(tmp_path, "http://127.0.0.1:1", user={"token": "new"})
        if spoilt:
            path.write_text("{")
        assert_refused(client)
        assert_refused(client)


def test_a_service_accounts_token_rotates_and_may_be_missing_for_a_moment(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.crt")
    token = tmp_path / "token"
    token.write_text("old")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(tmp_path / "ca.crt"))
    with serving(only_the_new_token, context) as url:
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", url.rpartition(":")[2])
        client = Client()
        assert_refused(client)

        token.unlink()
        # The client looks at the file again once a minute.
        later = type("Later", (datetime,), {"now": staticmethod(lambda: datetime(3000, 1, 1))})
        with monkeypatch.context() as patch:
            patch.setattr(incluster_config.datetime, "datetime", later)
            with pytest.raises(ClusterError, match=r"cannot renew the credentials .* No such file"):
                client.request("GET", "/")

        token.write_text("new")
        assert_refused(client)
        assert client.request("GET", "/") == b"{}"
