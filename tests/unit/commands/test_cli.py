import json
import logging
import pkgutil
import platform
import pwd
import re
import socket
import subprocess
import sys

import pytest
import yaml
from click.shell_completion import ShellComplete
from click.testing import CliRunner
from kubernetes.config import incluster_config

from extender import commands, logs
from extender.clients.api_server.client import Client
from extender.commands import SUBCOMMANDS, main
from extender.commands.shared.options import parse_share
from tests.servers import write_kubeconfig
from tests.world import EXAMPLES

SNAPSHOT = f"--snapshot={EXAMPLES / 'cluster.yaml'}"
PROMETHEUS = "--prometheus-url=http://127.0.0.1:1"


def run(*arguments, **environment):
    return CliRunner().invoke(main, arguments, env=environment, catch_exceptions=False)


def listed_in(help_text):
    """The first word of each row of the help, by heading."""
    sections = re.findall(r"^(\S.*):\n((?:  .*\n)+)", help_text, re.MULTILINE)
    return {heading: re.findall(r"^  (?:-\w, )?([\w-]+)", rows, re.MULTILINE) for heading, rows in sections}


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_every_flag_has_a_variable_and_a_description_and_is_listed_once(name):
    options = [p for p in SUBCOMMANDS[name].load().params if p.param_type_name == "option"]
    for option in options:
        assert option.envvar == f"PLIMSOLL_{option.opts[0][2:].upper().replace('-', '_')}"
        assert option.help
    shown = run(name, "--help").stdout
    listed = [word for words in listed_in(shown).values() for word in words if word.startswith("--")]
    assert sorted(listed) == sorted(["--help", *(option.opts[0] for option in options)])
    assert f"  plimsoll {name}" in shown.partition("Examples:")[2]


def test_a_commands_own_flags_come_before_the_shared_groups():
    own, *groups = listed_in(run("plan", "--help").stdout).values()
    assert {"--replicas", "--upgrade", "--output"} <= set(own)
    assert ["--kubeconfig", "--context", "--snapshot"] in groups


@pytest.mark.parametrize("width", [60, 78, 100])
def test_the_help_breaks_no_name_at_a_hyphen(width):
    shown = CliRunner().invoke(main, ["serve", "--help"], terminal_width=width).stdout
    assert "kube-scheduler" in shown
    assert shown.isascii()
    assert "-\n" not in shown


def test_a_bad_value_in_a_variable_names_the_variable():
    assert "PLIMSOLL_CEILING" in run("serve", SNAPSHOT, PLIMSOLL_CEILING="150").stderr


def test_the_help_lists_every_command_with_serve_first():
    _options, *tasks = listed_in(run("--help").stdout).values()
    listed = [name.replace("-", "_") for names in tasks for name in names]
    modules = {module.name for module in pkgutil.iter_modules(commands.__path__)} - {"shared"}
    assert sorted(listed) == sorted(modules)
    assert listed[0] == "serve"


def test_a_shell_completes_commands_and_their_flags():
    def completions(words, word):
        return [item.value for item in ShellComplete(main, {}, "plimsoll", "").get_completions(words, word)]

    assert completions([], "re") == ["rebalance", "report"]
    assert completions(["top"], "--li") == ["--limit"]
    assert completions(["nothing"], "--li") == []


def test_the_recommended_configuration():
    assert yaml.safe_load(run("scheduler-config", PLIMSOLL_URL="http://127.0.0.1:9000/").stdout) == {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "extenders": [
            {
                "urlPrefix": "http://127.0.0.1:9000",
                "filterVerb": "select",
                "prioritizeVerb": "prioritize",
                "weight": 1,
                "nodeCacheCapable": True,
                "ignorable": True,
                "httpTimeout": "1s",
            }
        ],
    }


def test_the_entry_for_pinned_cores_comes_first_and_cannot_be_ignored():
    cores, select = yaml.safe_load(run("scheduler-config", "--pin-cpu").stdout)["extenders"]
    assert (cores["urlPrefix"], cores["ignorable"], select["filterVerb"]) == (
        "http://127.0.0.1:8888/cores",
        False,
        "select",
    )
    assert cores["managedResources"] == [{"name": "plimsoll/pin-cpu", "ignoredByScheduler": True}]


def test_a_second_scheduler_gets_its_own_profile_and_lease():
    configuration = yaml.safe_load(run("scheduler-config", "--scheduler-name=plimsoll", "--plain").stdout)
    assert configuration["profiles"] == [{"schedulerName": "plimsoll"}]
    assert configuration["leaderElection"] == {"resourceName": "plimsoll"}
    assert {"filterVerb": "filter", "weight": 100}.items() <= configuration["extenders"][0].items()


@pytest.mark.parametrize("text", ["85%", "85", "0.85", " 85 % "])
def test_a_share_as_people_write_it(text):
    assert parse_share(text) == 0.85


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["serve", "--ceiling=150"], "not a percentage"),
        (["serve", "--ceiling=nan"], "not a percentage"),
        (["serve", "--resources=cpu,ram"], "'ram' is not a resource"),
        (["serve", "--resources=,"], "not a resource"),
        (["serve", "--warm-up=5"], "not a duration"),
        (["serve", "--poll-interval=10m"], "would go stale"),
        (["serve", "--request-weight=-1"], "not a percentage"),
        (["serve", "--listen=8888"], "not HOST:PORT"),
        (["serve", "--listen=127.0.0.1:99999"], "not HOST:PORT"),
        (["scheduler-config", "--url=127.0.0.1:8888"], "not a URL"),
        (["scheduler-config", "--url=http://127.0.0.1:port"], "not a URL"),
        (["scheduler-config", "--scheduler-name=My Scheduler"], "not a name"),
    ],
)
def test_a_bad_value_names_its_flag(arguments, cause):
    result = run(*arguments)
    assert result.exit_code == 2
    assert cause in result.stderr
    assert arguments[1].partition("=")[0] in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["serve", "--snapshot=missing.json"], "snapshot missing.json: No such file"),
        (["serve", "--snapshot=\x1b[2Jtwo\nlines"], r"\x1b[2Jtwo\nlines"),
        (["serve", f"--snapshot={EXAMPLES.parent / 'docs'}"], "it holds no Node"),
        (["serve", "--kubeconfig=missing"], "kubeconfig missing: No such file"),
        (["serve", f"--kubeconfig={EXAMPLES / 'cluster.yaml'}"], "cluster.yaml: it is not a kubeconfig"),
        (["serve"], "name one with --kubeconfig, or a file with --snapshot"),
        (["serve", SNAPSHOT, "--context=a"], "not both"),
        (["serve", SNAPSHOT, "--listen=:8888"], "beyond loopback"),
        (["serve", SNAPSHOT, "--usage=prometheus"], "needs --prometheus-url"),
        (["serve", SNAPSHOT, PROMETHEUS, "--prometheus-token-file=t"], "token file t: No such file"),
        (["serve", SNAPSHOT, PROMETHEUS, f"--prometheus-token-file={EXAMPLES}/request.json"], "one line"),
        (["serve", SNAPSHOT, PROMETHEUS, "--prometheus-ca-file=ca"], "CA file ca: No such file"),
        (["serve", SNAPSHOT, "--tls-cert=a"], "go together"),
        (["serve", SNAPSHOT, "--tls-cert=a", "--tls-key=b", "--tls-client-ca=c"], "TLS file a: No such file"),
        (["scheduler-config", "--url=https://127.0.0.1:8888"], "--ca-file"),
    ],
)
def test_a_failure_is_one_line(arguments, cause):
    result = run(*arguments)
    (line,) = result.output.splitlines()
    assert result.exit_code == 1
    assert cause in line


def test_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert run("serve", SNAPSHOT, f"--listen={address}").stderr == (
            f"Error: cannot listen on {address}: Address already in use\n"
        )


def test_the_kubeconfig_and_context_are_found_as_kubectl_finds_them(tmp_path, monkeypatch):
    path = write_kubeconfig(tmp_path, "http://127.0.0.1:1", other="http://127.0.0.1:2")
    path.write_bytes(path.read_text().encode("utf-8-sig"))
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'missing'}:{path}")
    assert Client().host == "http://127.0.0.1:1"
    assert Client(context="other").host == "http://127.0.0.1:2"
    assert "with name third" in run("serve", "--context=third").stderr


def test_in_a_pod_whose_user_has_no_home_it_looks_for_the_service_account(monkeypatch, tmp_path):
    def no_such_user(_uid):
        raise KeyError

    monkeypatch.setattr(pwd, "getpwuid", no_such_user)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    in_a_pod = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "1"}
    result = run("serve", HOME=None, KUBECONFIG=None, **in_a_pod)
    assert result.stderr == "Error: service account: Service token file does not exist.\n"


def test_the_demo_says_what_to_run_on_a_platform_without_the_programs(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    result = run("demo")
    assert result.exit_code == 1
    assert "only for Linux" in result.stderr
    assert "plimsoll serve --snapshot" in result.stderr


@pytest.mark.skipif(platform.system() != "Linux", reason="the demo needs Linux")
def test_the_demo_names_the_missing_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "rattler", None)
    assert "sandbox extra" in run("demo", XDG_CACHE_HOME=str(tmp_path)).stderr


def test_a_log_event_is_one_line_whatever_it_holds():
    record = logging.makeLogRecord(
        {"msg": "decided", "levelname": "INFO", "fields": {"pod": "a\nb\x1b[31m c"}}
    )
    assert logs.TextFormatter().format(record).endswith(r' info decided pod="a\nb\u001b[31m c"')
    line = logs.JsonFormatter().format(record)
    assert line.isprintable()
    assert json.loads(line)["pod"] == "a\nb\x1b[31m c"


def test_a_small_file_is_read_within_a_small_address_space():
    command = [
        sys.executable,
        "-m",
        "extender",
        "plan",
        EXAMPLES / "web.yaml",
        "--snapshot",
        EXAMPLES / "cluster.yaml",
    ]
    limited = subprocess.run(
        ["sh", "-c", 'ulimit -v 600000 && exec "$@"', "sh", *command], capture_output=True, text=True
    )
    assert (limited.returncode, limited.stderr) == (0, "")
