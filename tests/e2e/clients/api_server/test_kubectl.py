"""Each kubeconfig leads Plimsoll and the real kubectl to the same server as the same user, or stops both."""

import base64
import json
import os
import pty
import ssl
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
import trustme
import yaml

from extender.clients.api_server.access import credentials
from extender.clients.api_server.client import Client
from extender.commands.demo.sandbox.objects import node
from tests.e2e.kubectl import BEHIND_A_PROXY, Seen, SideBySide, witnesses
from tests.servers import AUTHORITY, data, server_tls, serving
from tests.tunnels import QUOTED
from tests.world import EXAMPLES, ROOT

BOB = AUTHORITY.issue_cert("bob")
CERTIFICATE, KEY = BOB.cert_chain_pems[0], BOB.private_key_pem
AS_BOB = {"client-certificate-data": data(CERTIFICATE), "client-key-data": data(KEY)}
NO_AUTHORITY = {"certificate-authority-data": None}
V1, V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
MISSING_PLUGIN = {"exec": {"apiVersion": V1BETA1, "command": "no-such-plugin", "installHint": "Ask\nAnn."}}


@pytest.fixture(scope="module")
def servers():
    with witnesses() as running:
        yield running


@pytest.fixture
def pair(kubectl_program, servers, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    servers.take()
    return SideBySide(kubectl_program, servers, tmp_path)


@pytest.fixture
def listing(pair, monkeypatch):
    return lambda *names: monkeypatch.setenv(
        "KUBECONFIG", ":".join(n and str(pair.folder / n) for n in names)
    )


def basic(text):
    return f"Basic {base64.b64encode(text.encode()).decode()}"


# Choosing the cluster


def test_the_first_file_chooses_the_context_unless_a_flag_does(pair, listing):
    pair.write(file="staging")
    prod = pair.write(file="prod", name="prod")
    pair.file("empty", "# Nothing yet\n")
    listing("missing", "", "empty", "staging", "prod")
    pair.both_reach(Seen("staging"))
    pair.both_reach(Seen("prod"), context="prod")
    pair.both_reach(Seen("prod"), kubeconfig=prod)
    pair.both_stop("no context with name staging", kubeconfig=prod, context="staging")
    pair.both_stop("No such file", kubeconfig=pair.folder / "missing")
    listing("prod", "staging")
    pair.both_reach(Seen("prod"))


def test_the_first_entry_of_a_name_is_taken_whole(pair, listing):
    pair.write(file="first", current_context="")
    pair.write({"server": pair.urls["prod"]}, {"token": "bob", "as": "root"}, file="second")
    listing("first", "second")
    pair.both_reach(Seen())


def test_a_relative_path_starts_from_its_own_file(pair, listing):
    pair.write(NO_AUTHORITY | {"certificate-authority": "ca"}, file="a/config", users=None)
    user = {"tokenFile": "token", "client-certificate": "../a/bob.crt", "client-key": "bob.key"}
    pair.write(user=user, file="b/config", clusters=None)
    files = {"a/ca": AUTHORITY.cert_pem, "a/bob.crt": CERTIFICATE, "b/bob.key": KEY}
    for name, pem in files.items():
        pair.file(name, pem.bytes())
    pair.file("a/token", "wrong")
    pair.file("b/token", "ann\n")
    listing("a/config", "b/config")
    pair.both_reach(Seen(certificate="bob"))


def test_the_home_folder_is_used_only_without_the_variable(pair, monkeypatch):
    pair.write(file=".kube/config", name="prod")
    monkeypatch.setenv("KUBECONFIG", f"~/.kube/config:{pair.write()}")
    pair.both_reach(Seen("staging"))
    monkeypatch.setenv("KUBECONFIG", "")
    pair.both_reach(Seen("prod"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "not valid"),
        ("kind: Pod", "not a kubeconfig"),
        ("users: {token: s3cret}", "not a kubeconfig"),
        ("users: [{name: a}, {name: a}]", "two of its users are named a"),
        ("current-context: gone", "no context with name gone"),
    ],
)
def test_a_broken_file_does_not_leave_the_choice_to_the_next(pair, listing, content, cause):
    pair.file("broken", content)
    pair.write(file="prod", name="prod")
    listing("broken", "prod")
    pair.both_stop(cause)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(pair, encoding):
    text = yaml.safe_dump(json.loads(pair.write().read_text()), explicit_start=True)
    pair.file("config", text.replace("\n", "\r\n").encode(encoding))
    pair.both_reach(Seen())


@pytest.mark.parametrize(
    ("missing", "cause"),
    [({"current_context": ""}, "no current-context"), ({"clusters": []}, "no cluster with name staging")],
)
def test_where_kubectl_falls_back_to_its_default_server_plimsoll_stops(pair, missing, cause):
    pair.write(**missing)
    assert pair.by_kubectl() == ([Seen("default", None)], None)
    pair.plimsoll_stops(cause)


def test_a_missing_user_matters_only_over_tls(pair):
    pair.write(users=[])
    pair.both_stop("no user with name staging")
    pair.write(name="plain", users=[])
    pair.both_reach(Seen("plain", None))


# The server


@pytest.mark.parametrize(
    ("name", "server", "seen"),
    [
        ("staging", "https://{}/", Seen()),
        ("staging", "https://{}/k8s/clusters/c-1/?x=1", Seen(path="/k8s/clusters/c-1/version")),
        ("staging", "https://bob:s3cret%21@{}", Seen(authorization=basic("bob:s3cret!"))),
        ("plain", "http://{}", Seen("plain", None)),
        ("plain", "{}", Seen("plain", None)),
    ],
)
def test_the_form_of_the_server(pair, name, server, seen):
    pair.write({"server": server.format(pair.urls[name].partition("//")[2])})
    pair.both_reach(seen)


@pytest.mark.parametrize(
    ("name", "cluster", "cause"),
    [
        ("renamed", {"tls-server-name": "api.example"}, None),
        ("renamed", NO_AUTHORITY | {"insecure-skip-tls-verify": True}, None),
        ("renamed", {}, "mismatch"),
        ("staging", {"tls-server-name": "api.example"}, "mismatch"),
        ("staging", NO_AUTHORITY, "certificate verify failed"),
        ("staging", {"insecure-skip-tls-verify": True}, "both certificate-authority-data and insecure"),
        ("staging", {"certificate-authority": "config"}, "both certificate-authority and"),
        ("staging", NO_AUTHORITY | {"certificate-authority": "gone"}, "File does not exist"),
        ("staging", {"certificate-authority-data": "AAAA"}, "no PEM certificate"),
        ("staging", {"certificate-authority-data": "A"}, "not base64"),
        ("renamed", NO_AUTHORITY | {"insecure-skip-tls-verify": "false"}, "Expected `bool`"),
        ("staging", {"server": "https://bob:s3cret@127.0.0.1:port"}, "not a URL"),
        ("staging", {"proxy-url": "ftp://bob:s3cret@127.0.0.1:1"}, "proxy-url is not a URL"),
    ],
)
def test_the_server_is_verified(pair, name, cluster, cause):
    pair.write(cluster, name=name)
    pair.both_stop(cause) if cause else pair.both_reach(Seen(name))


def test_without_an_authority_the_systems_are_trusted(pair, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(pair.file("system", AUTHORITY.cert_pem.bytes())))
    pair.write(NO_AUTHORITY)
    pair.both_reach(Seen())
    pair.write({"certificate-authority-data": data(trustme.CA().cert_pem)})
    pair.both_stop("certificate verify failed")


def test_an_older_clusters_certificate_is_accepted_and_still_verified(pair, monkeypatch):
    def as_in_python_3_13(create=ssl.create_default_context, **arguments):
        context = create(**arguments)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    pair.write(name="older")
    pair.both_reach(Seen("older"))
    pair.write({"certificate-authority-data": data(trustme.CA().cert_pem)}, name="older")
    pair.both_stop("certificate verify failed")


# Proxies


@pytest.mark.parametrize("proxy", ["http://{0}@{1}", "https://{0}@{2}", "socks5://{0}@{1}", "socks5://{1}"])
def test_a_proxy_url(pair, monkeypatch, proxy):
    monkeypatch.setenv("NO_PROXY", "*")
    proxy = proxy.format(QUOTED, pair.witnesses.proxy, pair.witnesses.tls_proxy)
    pair.write({"proxy-url": proxy, "server": pair.urls["staging"].replace("127.0.0.1", BEHIND_A_PROXY)})
    pair.both_reach(Seen(proxied_to=BEHIND_A_PROXY))


def test_a_proxy_url_holds_for_loopback_and_with_another_name(pair):
    proxy = f"http://{QUOTED}@{pair.witnesses.proxy}"
    pair.write({"proxy-url": proxy, "tls-server-name": "api.example"}, name="renamed")
    pair.both_reach(Seen("renamed", proxied_to="127.0.0.1"))


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_that_refuses_is_named(pair, scheme):
    pair.write({"proxy-url": f"{scheme}://ann:s3cret@{pair.witnesses.proxy}"})
    pair.both_stop(f"through the proxy {pair.witnesses.proxy}")


@pytest.mark.parametrize(
    ("variable", "name", "authorization"),
    [("HTTPS_PROXY", "staging", "Bearer ann"), ("http_proxy", "plain", None)],
)
def test_the_environments_proxy_is_for_all_but_loopback(pair, monkeypatch, variable, name, authorization):
    monkeypatch.setenv(variable, f"{QUOTED}@{pair.witnesses.proxy}")
    pair.write(name=name)
    pair.both_reach(Seen(name, authorization))
    pair.write({"server": pair.urls[name].replace("127.0.0.1", BEHIND_A_PROXY)})
    pair.both_reach(Seen(name, authorization, proxied_to=BEHIND_A_PROXY))


# The user


@pytest.mark.parametrize(
    ("user", "seen"),
    [
        ({"token": "bob", "tokenFile": "token"}, Seen()),
        ({"token": "ann", "tokenFile": "gone"}, Seen()),
        ({"username": "bob", "password": "wörd%21"}, Seen(authorization=basic("bob:wörd%21"))),
        (AS_BOB, Seen(authorization=None, certificate="bob")),
        (AS_BOB | MISSING_PLUGIN, Seen(authorization=None, certificate="bob")),
        ({"token": "ann"} | MISSING_PLUGIN, Seen()),
    ],
)
def test_which_credential_is_shown(pair, user, seen):
    pair.file("token", " ann\r\n")
    pair.write(user=user)
    pair.both_reach(seen)


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({}, "no token, certificate"),
        ({"tokenFile": "gone"}, "gone: No such file"),
        ({"tokenFile": os.devnull}, "is empty"),
        ({"token": "s3cret\nX-Other: 1"}, "line break"),
        ({"token": "s3cret", "username": "bob"}, "both token and username"),
        ({"token": "s3cret", "as-groups": ["admins"]}, "need `as`"),
        ({"token": "s3cret", "as": "bob", "as-groups": "admins"}, "Expected `array`"),
        (AS_BOB | {"client-key": "config"}, "both client-key and"),
        (AS_BOB | {"client-key-data": None}, "no client-key"),
        (AS_BOB | {"client-key-data": data(AUTHORITY.private_key_pem)}, "not a pair"),
        (MISSING_PLUGIN, "credential plugin no-such-plugin: not found. Ask Ann."),
        (MISSING_PLUGIN | {"auth-provider": {"name": "oidc"}}, "both exec and auth-provider"),
        ({"auth-provider": {"name": "gcp", "config": {"access-token": "s3cret"}}}, "auth-provider gcp"),
    ],
)
def test_a_user_that_cannot_be_shown_stops_both(pair, user, cause):
    pair.write(user=user)
    pair.both_stop(cause)


def test_impersonation_goes_even_over_plain_http(pair):
    pair.write(user={"token": "ann", "as": "bob", "as-groups": ["a", "b"]}, name="plain")
    pair.both_reach(Seen("plain", None, impersonation={"user": ["bob"], "group": ["a", "b"]}))


def test_the_real_api_server_takes_both_for_the_same_impersonated_user(plane, pair):
    extra = {"example.com/team 1%": ["x", "y, z"]}
    content = json.loads(plane.kubeconfig.read_text())
    content["users"][0]["user"] |= {
        "as": "Zoë 李",
        "as-uid": "7",
        "as-groups": ["a", "b"],
        "as-user-extra": extra,
    }
    pair.file("config", json.dumps(content))
    review = Client().request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body={})
    expected = {
        "username": "Zoë 李",
        "uid": "7",
        "groups": ["a", "b", "system:authenticated"],
        "extra": extra,
    }
    assert json.loads(review)["status"]["userInfo"] == expected
    assert json.loads(pair.kubectl("auth", "whoami", "-o", "json").stdout)["status"]["userInfo"] == expected


# Credential plugins


def write_plugin(pair, script, cluster=None, **settings):
    pair.file("bin/plugin", f"#!/bin/sh\n{script}\n").chmod(0o755)
    pair.write(cluster, {"exec": {"apiVersion": V1BETA1, "command": "bin/plugin", "env": None} | settings})


def printing(version=V1BETA1, **status):
    return f"printf %s '{json.dumps({'apiVersion': version, 'kind': 'ExecCredential', 'status': status})}'"


@pytest.mark.parametrize("with_cluster", [False, True])
def test_a_plugin_is_told_the_same(pair, monkeypatch, with_cluster):
    monkeypatch.setenv("REGION", "outer")
    monkeypatch.setenv("PROFILE", "kept")
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "us"}}
    write_plugin(
        pair,
        f'echo "[\\"$1|$2|$REGION|$PROFILE|$(pwd)\\", $KUBERNETES_EXEC_INFO]" | tr -d "\\n" >> ~/told\n'
        f"echo >> ~/told; {printing(V1, token='ann')}",
        {"extensions": [extension], "tls-server-name": BEHIND_A_PROXY},
        apiVersion=V1,
        interactiveMode="IfAvailable",
        args=["two words", "$HOME"],
        env=[{"name": "REGION", "value": "inner"}],
        provideClusterInfo=with_cluster,
    )
    pair.both_reach(Seen())
    by_kubectl, by_plimsoll = map(json.loads, (pair.folder / "told").read_text().splitlines())
    assert by_plimsoll == by_kubectl
    assert by_plimsoll[0] == f"two words|$HOME|inner|kept|{Path.cwd()}"
    assert ("cluster" in by_plimsoll[1]["spec"]) == with_cluster


@pytest.mark.parametrize("mode", ["Never", "IfAvailable", "Always"])
@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_plugin_gets_standard_input_only_if_it_is_a_terminal_and_the_mode_allows(
    pair, kubectl_program, mode, is_terminal
):
    script = f'read line; echo "[\\"$line\\", $KUBERNETES_EXEC_INFO]" > ~/told; {printing(token="ann")}'
    write_plugin(pair, script, interactiveMode=mode)
    ours = [sys.executable, "-c", "from extender.clients.api_server.client import Client; Client()"]
    for command in ([kubectl_program, "version"], ours):
        (told := pair.folder / "told").unlink(missing_ok=True)
        writer, reader = pty.openpty() if is_terminal else reversed(os.pipe())
        os.write(writer, b"typed\n")
        result = subprocess.run(command, stdin=reader, capture_output=True, cwd=ROOT, timeout=60)
        os.close(writer), os.close(reader)
        if mode == "Always" and not is_terminal:
            assert (result.returncode, told.exists()) == (1, False)
        else:
            line, info = json.loads(told.read_text())
            expected = ("typed", True) if is_terminal and mode != "Never" else ("", False)
            assert (line, info["spec"]["interactive"]) == expected, command


def test_a_plugin_on_the_path_gives_a_certificate(pair, monkeypatch):
    monkeypatch.setenv("PATH", f"{pair.folder / 'bin'}:{os.environ['PATH']}")
    script = printing(clientCertificateData=CERTIFICATE.bytes().decode(), clientKeyData=KEY.bytes().decode())
    write_plugin(pair, script, command="plugin", env=[{"name": "PATH", "value": "/nowhere"}])
    pair.both_reach(Seen(authorization=None, certificate="bob"))


def test_a_plugin_may_write_null_for_what_it_leaves_out(pair):
    write_plugin(pair, printing(token="ann", clientKeyData=None, expirationTimestamp=None))
    pair.both_reach(Seen())


@pytest.mark.parametrize(
    ("script", "settings", "cause"),
    [
        (f"{printing(token='s3cret')}; exit 3", {}, "returned 3"),
        ("echo s3cret", {}, "failed to decode"),
        ("echo 7", {}, "no ExecCredential"),
        (printing(), {}, "neither a token nor"),
        (printing(clientKeyData="s3cret"), {}, "only one of"),
        (printing(V1, token="s3cret"), {}, f"{V1} does not match"),
        (printing(V1, token="s3cret"), {"apiVersion": V1}, "interactiveMode must be"),
        (printing(token="s3cret"), {"interactiveMode": "Always"}, "not a terminal"),
        (printing(token="s3cret"), {"apiVersion": f"{V1}alpha1"}, "apiVersion must be"),
        (printing(token="s3cret"), {"command": "./config"}, "Permission denied"),
    ],
)
def test_a_plugin_that_fails_stops_both(pair, script, settings, cause):
    write_plugin(pair, script, **settings)
    pair.both_stop(cause)


# OIDC


def jwt(expiry):
    return f"e30.{base64.urlsafe_b64encode(json.dumps({'exp': expiry}).encode()).decode().rstrip('=')}.c2ln"


VALID, EXPIRED = jwt(4e9), jwt(1e9)


class Issuer:
    """Each refresh token is good once. OAuth lets an issuer want the client in a header, or in the form."""

    def __init__(self):
        self.refresh_token, self.secret, self.reads = "first", "s3cret", "either"

    def answer(self, call):
        if call.route == "/.well-known/openid-configuration":
            return call.reply({"token_endpoint": f"{self.url}/token"})
        form = dict(parse_qsl(call.body.decode()))
        in_header = call.headers["Authorization"] == basic(f"k8s:{self.secret}")
        in_form = (form.get("client_id"), form.get("client_secret", "")) == ("k8s", self.secret)
        named = {
            "header": in_header,
            "form": in_form,
            "either": in_header or in_form,
            "only one": in_header != in_form,
        }
        if not named[self.reads] or form["refresh_token"] != self.refresh_token:
            return call.reply({"error": "invalid_grant"}, 400)
        self.refresh_token += "+"
        # It has expired already, so that each run must refresh.
        tokens = {"access_token": "unused", "id_token": EXPIRED, "refresh_token": self.refresh_token}
        return call.reply(tokens, headers={"Content-Type": "application/json"})

    def user(self, id_token, refresh_token, trusted=True):
        config = {
            "idp-issuer-url": self.url,
            "idp-certificate-authority-data": data(AUTHORITY.cert_pem) if trusted else None,
            "client-id": "k8s",
            "client-secret": self.secret or None,
            "id-token": id_token,
            "refresh-token": refresh_token,
        }
        return {"auth-provider": {"name": "oidc", "config": config}}


@pytest.fixture
def issuer():
    issuer = Issuer()
    with serving(issuer.answer, server_tls()) as issuer.url:
        yield issuer


def test_a_valid_id_token_is_shown_as_it_is(pair, issuer):
    pair.write(user=issuer.user(VALID, "first"))
    pair.both_reach(Seen(authorization=f"Bearer {VALID}"))
    assert issuer.refresh_token == "first"


@pytest.mark.parametrize(("reads", "secret"), [("header", "s3cret"), ("form", "s3cret&"), ("form", "")])
def test_each_leaves_the_next_refresh_token_for_the_other(pair, issuer, reads, secret, monkeypatch):
    monkeypatch.setattr(credentials, "REREAD_SECONDS", 0)
    issuer.reads, issuer.secret = reads, secret
    pair.write(user=issuer.user(None, "first"))
    running = Client()
    assert pair.by_kubectl() == ([Seen(authorization=f"Bearer {EXPIRED}")], None)
    running.request("GET", "/version")
    pair.witnesses.take()
    pair.both_reach(Seen(authorization=f"Bearer {EXPIRED}"))


@pytest.mark.parametrize(
    ("id_token", "refresh_token", "trusted", "cause"),
    [
        (EXPIRED, "spent", True, "invalid_grant"),
        (EXPIRED, "", True, "no refresh-token"),
        ("s3cret", "first", True, "not a JWT"),
        (EXPIRED, "first", False, "certificate verify failed"),
    ],
)
def test_an_id_token_that_cannot_be_renewed_stops_both(pair, issuer, id_token, refresh_token, trusted, cause):
    pair.write(user=issuer.user(id_token, refresh_token, trusted))
    pair.both_stop(cause)
    assert issuer.refresh_token == "first"


def test_an_issuer_that_refuses_a_client_named_twice_stops_plimsoll(pair, issuer):
    issuer.reads = "only one"
    pair.write(user=issuer.user(EXPIRED, "first"))
    pair.plimsoll_stops("cannot renew the id-token")
    assert pair.by_kubectl() == ([Seen(authorization=f"Bearer {EXPIRED}")], None)


# Throttling, and the commands


def test_both_outlast_throttling(pair):
    statuses = []

    def answer(call):
        call.reply({"gitVersion": "v1.34.3"}, statuses.pop(0), {"Retry-After": "0"})

    with serving(answer) as url:
        pair.write({"server": url})
        for ask in (pair.by_kubectl, pair.by_plimsoll):
            statuses += [429, 503, 429, 200]
            assert (ask(), statuses) == (([], None), [])


@pytest.mark.parametrize("command", ["report", "rebalance", "snapshot", "plan", "split"])
def test_a_command_says_which_cluster_once_and_keeps_its_output_clean(plane, cluster, pair, listing, command):
    cluster.create(node("big", 64, "256Gi"))
    job = yaml.safe_load((EXAMPLES / "split.yaml").read_text())
    del job["pools"][0]["free"]
    job["pools"][0]["nodeSelector"] = {"kubernetes.io/hostname": "big"}
    files = {"plan": [EXAMPLES / "web.yaml"], "split": [pair.file("job", json.dumps(job))]}
    arguments = [command, *files.get(command, []), *([] if command == "snapshot" else ["-o", "json"])]
    pair.write(file="prod", name="prod")
    listing(plane.kubeconfig, "prod")
    result = subprocess.run(
        [sys.executable, "-m", "extender", *arguments], cwd=ROOT, capture_output=True, text=True
    )
    assert json.loads(result.stdout)
    assert result.stderr.count(f"using the cluster context=sandbox server={cluster.client.host}\n") == 1
    assert pair.witnesses.take() == []


def test_serve_says_which_cluster_once_in_its_log_format(plane):
    with plane.start_plimsoll(["--log-format=json", "--log-level=warning", "--usage=requests"]) as plimsoll:
        (line,) = map(json.loads, plimsoll.log().splitlines())
    said = {"event": "using the cluster", "context": "sandbox", "server": plane.cluster.client.host}
    assert said.items() <= line.items()
