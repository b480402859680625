"""What real helm renders."""

import json
import re
import shlex

import msgspec
import pytest
import yaml
from click.testing import CliRunner

from benchmarks.traces.rebalancing import HOURLY_LIMITS, WATCH_LIMITS
from extender.commands import SUBCOMMANDS, main
from extender.commands.demo.sandbox.objects import node
from extender.commands.rebalance.controller import HOT_FOR_SECONDS
from extender.commands.serve import serve
from extender.commands.shared.policy_options import policy_from
from extender.model import api
from extender.model.disruption.floor import parse_floor, why_no_floor
from extender.scheduler.margins import FLOOR_TARGET
from extender.server.scheduler_config import extender_entry, pinning_entry
from tests.e2e.helm import EVERYTHING, Helm, HelmError, containers, only
from tests.e2e.release import documented_commands
from tools import dashboard, manifests

HAS_POLICY = "--api-versions=admissionregistration.k8s.io/v1/MutatingAdmissionPolicy"


@pytest.fixture
def helm(require, tmp_path):
    return Helm(require(manifests.helm_program), tmp_path)


def test_it_lints_and_deploy_is_in_step_with_it(helm):
    assert "0 chart(s) failed" in helm.with_values("lint", "--strict")
    for path, content in manifests.generated_files().items():
        assert path.read_text() == content, "run make generate"


@pytest.mark.parametrize("version", ["v1.29.0", "v1.35.0", "v1.36.0"])
def test_the_first_install_command_needs_no_optional_api(helm, version):
    command = documented_commands("Install the chart", "install.md")[0].splitlines()[0]
    _, verb, release, chart, *flags = shlex.split(command)
    assert verb == "install"
    rendered = helm.run("template", release, manifests.ROOT / chart, *flags, f"--kube-version={version}")
    stable = {"v1", "apps/v1", "policy/v1"} | {
        f"{group}.k8s.io/v1" for group in ("coordination", "rbac.authorization", "scheduling")
    }
    assert {found["apiVersion"] for found in yaml.safe_load_all(rendered) if found} == stable


@pytest.mark.parametrize(
    ("cluster", "override", "tag"),
    [
        ("v1.32.4-eks-abc", "", "v1.32.4"),
        ("v1.33.1+k3s1", "", "v1.33.1"),
        ("v1.34", "", "v1.34.0"),
        ("v1.34", "own", "own"),
    ],
)
def test_amalthea_699_the_schedulers_image_has_a_valid_tag(helm, cluster, override, tag):
    rendered = helm.template(f"--kube-version={cluster}", scheduler={"image": {"tag": override}})
    both = containers(only(rendered, "Deployment"))
    assert both["kube-scheduler"]["image"] == f"registry.k8s.io/kube-scheduler:{tag}"
    assert (f"--scheduler-version={tag}" in both["plimsoll"]["args"]) == (not override)


@pytest.mark.parametrize(
    ("cluster", "tag", "path"),
    [
        ("v1.30.9-eks-abc", "", "/healthz"),
        ("v1.31.0-gke.1", "", "/readyz"),
        ("v1.31.2", "v1.30.14", "/healthz"),
        ("v1.31.2", "1.31", "/readyz"),
        ("v1.31.2", "v1.31.2-eks-1-31-7@sha256:0a", "/readyz"),
        ("v1.31.2", "own", "/healthz"),
        ("v1.32.0", "own", "/readyz"),
    ],
)
def test_the_scheduler_is_ready_by_readyz_wherever_its_image_has_that(helm, cluster, tag, path):
    rendered = helm.template(f"--kube-version={cluster}", scheduler={"image": {"tag": tag}})
    assert (
        containers(only(rendered, "Deployment"))["kube-scheduler"]["readinessProbe"]["httpGet"]["path"]
        == path
    )


def test_a_frozen_container_is_killed_without_waiting_out_the_pods_grace_period(helm):
    def seconds_until_killed(probe):
        failing = probe.get("failureThreshold", 3) * probe.get("periodSeconds", 10) + probe["timeoutSeconds"]
        return failing + probe["terminationGracePeriodSeconds"]

    both = containers(only(helm.template(), "Deployment"))
    static_pod = yaml.safe_load((manifests.ROOT / "deploy/own-control-plane/static-pod.yaml").read_text())
    for plimsoll in (both["plimsoll"], *static_pod["spec"]["containers"]):
        assert seconds_until_killed(plimsoll["livenessProbe"]) == 20
        assert seconds_until_killed(plimsoll["startupProbe"]) == 125
    assert seconds_until_killed(both["kube-scheduler"]["livenessProbe"]) == 37


def test_the_documented_values_for_openshift_leave_every_pod_without_a_fixed_user(helm):
    section = (manifests.ROOT / "docs/install.md").read_text().partition("## OpenShift")[2]
    values = yaml.safe_load(re.search(r"```yaml\n(.*?)```", section, re.DOTALL)[1])
    rendered = helm.with_values("template", rebalance={"enabled": True}, **values)
    assert re.findall(r"runAs\w+", rendered) == ["runAsNonRoot"] * 3


def test_the_only_hook_is_the_test_which_argo_cd_skips(helm):
    annotations = [
        found["metadata"].get("annotations") or {} for found in helm.template(HAS_POLICY, **EVERYTHING)
    ]
    assert [each["helm.sh/hook"] for each in annotations if "helm.sh/hook" in each] == ["test"]


def test_the_scheduler_has_the_recommended_entry_and_its_own_profile_and_lease(helm):
    configuration = yaml.safe_load(only(helm.template(), "ConfigMap")["data"]["scheduler.yaml"])
    assert configuration["extenders"] == [extender_entry("http://127.0.0.1:8888")]
    assert configuration["profiles"] == [{"schedulerName": "plimsoll"}]
    assert configuration["leaderElection"]["resourceName"] == "plimsoll"


def test_the_switch_for_pinned_cores_puts_their_entry_first(helm):
    rendered = helm.template(pinCpu={"enabled": True, "maxSharedCores": 0})
    entries = yaml.safe_load(only(rendered, "ConfigMap")["data"]["scheduler.yaml"])["extenders"]
    assert entries == [pinning_entry("http://127.0.0.1:8888"), extender_entry("http://127.0.0.1:8888")]
    assert "--max-shared-cores=0" in containers(only(rendered, "Deployment"))["plimsoll"]["args"]


def test_plan_reads_what_helm_renders(helm):
    arguments = ["plan", "-", f"--snapshot={helm.folder / 'nodes.json'}", "-o", "json"]
    (helm.folder / "nodes.json").write_text(
        json.dumps([node("a", 4, "8Gi", labels={"kubernetes.io/os": "linux"})])
    )
    result = CliRunner().invoke(main, arguments, input=helm.with_values("template"))
    assert json.loads(result.stdout)["placements"] == {"a": 2}


def test_values_reach_serve_as_flags_that_it_takes(helm):
    query = 'label_replace(x{a="b: c"}, "node", "$1", "instance", "(.*)")\n'
    prometheus = {
        "url": "https://prom:9090",
        "tokenSecret": "t",
        "caSecret": "c",
        "queries": {"pod-cpu": query},
    }
    rendered = helm.template(
        mode="observe", ceiling=72.5, usage={"prometheus": prometheus}, extraArgs=["--warm-up=1m"]
    )
    _, *arguments = containers(only(rendered, "Deployment"))["plimsoll"]["args"]
    flags = serve.make_context("serve", [argument.replace("$$", "$") for argument in arguments]).params
    assert (flags["mode"], flags["ceiling"], flags["warm_up"]) == ("observe", 0.725, 60)
    assert flags["prometheus_pod_cpu_query"] == query
    assert not [found for found in rendered if found["kind"] == "ClusterRole"]


def serve_and_rebalance(rendered):
    found = {}
    for each in rendered:
        if each["kind"] in ("Deployment", "CronJob"):
            found |= containers(each["spec"].get("jobTemplate", each))
    return found["plimsoll"], found["rebalance"]


@pytest.mark.parametrize(("schedule", "limits"), [("", WATCH_LIMITS), ("17 * * * *", HOURLY_LIMITS)])
def test_rebalance_watches_unless_it_has_a_schedule_and_is_set_as_the_benchmark_is(helm, schedule, limits):
    rendered = helm.template(HAS_POLICY, rebalance={"enabled": True, "schedule": schedule}, **EVERYTHING)
    kinds = {each["kind"] for each in rendered if each["metadata"]["name"] == "plimsoll-rebalance"}
    assert kinds & {"CronJob", "Deployment", "ServiceMonitor"} == (
        {"CronJob"} if schedule else {"Deployment", "ServiceMonitor"}
    )
    name, *arguments = serve_and_rebalance(rendered)[1]["args"]
    flags = SUBCOMMANDS[name].load().make_context(name, arguments).params
    assert (flags["watch"], flags["max_moves"], flags["hot_for"]) == (
        not schedule,
        limits.max_moves,
        HOT_FOR_SECONDS,
    )


@pytest.mark.parametrize(("value", "label"), [("example.com/pool",) * 2, ("", None), (None, None)])
def test_serve_and_rebalance_agree_on_pools(helm, value, label):
    rendered = helm.template(rebalance={"enabled": True}, strategy="shrink", poolLabel=value)
    for container in serve_and_rebalance(rendered):
        name, *arguments = container["args"]
        flags = SUBCOMMANDS[name].load().make_context(name, arguments).params
        assert (flags["strategy"], flags["pool_label"]) == ("shrink", label)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"skipNodesWithLocalStorage": False}, (False, True)),
        ({"skipNodesWithSystemPods": False}, (True, False)),
        (None, (True, True)),
    ],
)
def test_serve_and_rebalance_agree_on_cluster_autoscalers_flags(helm, values, expected):
    for container in serve_and_rebalance(
        helm.template(rebalance={"enabled": True}, clusterAutoscaler=values)
    ):
        name, *arguments = container["args"]
        flags = SUBCOMMANDS[name].load().make_context(name, arguments).params
        assert policy_from(flags).autoscaler_flags == expected


@pytest.mark.parametrize(
    ("minutes", "schedule", "seconds"), [(720, "", 43200), (None, "", None), (720, "17 * * * *", None)]
)
def test_spare_for_is_passed_only_when_it_is_set_and_rebalance_watches(helm, minutes, schedule, seconds):
    rendered = helm.template(rebalance={"enabled": True, "spareForMinutes": minutes, "schedule": schedule})
    name, *arguments = serve_and_rebalance(rendered)[1]["args"]
    assert SUBCOMMANDS[name].load().make_context(name, arguments).params["spare_for"] == seconds


def prometheus_flags(helm, **prometheus):
    """Those of `serve`, and those of `rebalance`."""
    rendered = helm.template(
        rebalance={"enabled": True}, usage={"prometheus": {"url": "http://p"} | prometheus}
    )
    both = serve_and_rebalance(rendered)
    return [[flag for flag in each["args"] if flag.startswith("--prometheus")] for each in both]


def test_headers_and_the_selector_reach_serve_and_rebalance(helm):
    headers = {"X-Scope-OrgID": "a|b", "X-Note": 'it: "$(HOME)" # all'}
    expected = [
        "--prometheus-url=http://p",
        '--prometheus-header=X-Note: it: "$$(HOME)" # all',
        "--prometheus-header=X-Scope-OrgID: a|b",
        '--prometheus-selector=cluster=~"prod$$",region="eu"',
    ]
    assert prometheus_flags(helm, headers=headers, selector='cluster=~"prod$",region="eu"') == [expected] * 2


def test_reused_values_may_lack_headers_and_the_selector(helm):
    assert prometheus_flags(helm, headers=None, selector=None) == [["--prometheus-url=http://p"]] * 2


@pytest.mark.parametrize(("value", "reported"), [(True, True), (False, False), (None, True)])
def test_metrics_by_node_are_on_unless_switched_off_even_with_reused_values_that_lack_the_key(
    helm, value, reported
):
    _, *arguments = containers(only(helm.template(nodeMetrics=value), "Deployment"))["plimsoll"]["args"]
    assert serve.make_context("serve", arguments).params["node_metrics"] == reported


def test_it_grants_only_the_schedulers_roles_its_lease_and_reading_metrics(helm):
    rendered = helm.template(HAS_POLICY, **EVERYTHING)
    assert {found["roleRef"]["name"] for found in rendered if "roleRef" in found} == {
        "system:kube-scheduler",
        "system:volume-scheduler",
        "extension-apiserver-authentication-reader",
        "plimsoll",
        "plimsoll-metrics",
    }
    assert only(rendered, "ClusterRole")["rules"] == [
        {"apiGroups": ["metrics.k8s.io"], "resources": ["nodes", "pods"], "verbs": ["list"]}
    ]
    assert [rule["resourceNames"] for rule in only(rendered, "Role")["rules"]] == [["plimsoll"]]


def test_the_dashboard_and_the_alerts_come_through_whole(helm):
    rendered = helm.template(
        dashboard={"enabled": True}, prometheusRule={"enabled": True, "runbookUrl": "https://x/y"}
    )
    (board,) = (
        found["data"]["plimsoll.json"] for found in rendered if "plimsoll.json" in found.get("data", ())
    )
    assert json.loads(board) == json.loads(dashboard.generate())
    down = only(rendered, "PrometheusRule")["spec"]["groups"][0]["rules"][0]
    assert (
        re.findall(r"{(.*?)}", down["expr"]) == ['job="plimsoll",namespace="plimsoll",service="plimsoll"'] * 3
    )
    assert down["annotations"]["runbook_url"] == "https://x/y#plimsolldown"


def test_one_replica_has_no_disruption_budget(helm):
    assert "PodDisruptionBudget" in [found["kind"] for found in helm.template()]
    assert "PodDisruptionBudget" not in [found["kind"] for found in helm.template(replicaCount=1)]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"image": {}}, "Set image.repository"),
        ({"mode": "observing"}, "mode"),
        ({"replicas": 3}, "replicas"),
        ({"ceiling": 0.85}, "ceiling"),
        ({"schedulerName": "default-scheduler"}, "would compete"),
        ({"schedulerName": "a'b"}, "schedulerName"),
        ({"usage": {"source": "prometheus"}}, "needs usage.prometheus.url"),
        ({"usage": {"prometheus": {"selector": 'a="b"'}}}, "needs usage.prometheus.url"),
        ({"usage": {"prometheus": {"headers": {"A": "b"}}}}, "needs usage.prometheus.url"),
        ({"usage": {"prometheus": {"url": "http://p", "headers": {"A: b": "c"}}}}, "headers"),
        ({"usage": {"prometheus": {"url": "http://p", "headers": {"A": "b\nC: d"}}}}, "headers"),
        ({"rebalance": {"enabled": True}, "mode": "observe"}, "needs mode decide"),
        ({"rebalance": {"windowMinutes": 1}}, "windowMinutes"),
        ({"namespaceOptIn": {"enabled": True}}, "deploy/kyverno.yaml"),
    ],
)
def test_bad_values_are_refused_by_name(helm, values, cause):
    with pytest.raises(HelmError, match=cause):
        helm.template(**values)


FLOOR = {"pool": "tainted/GPU=yes", "selector": {"a": "b"}, "maximum": 9}


def test_each_floor_has_a_deployment_that_only_its_flag_and_one_permission_name(helm):
    floors = [
        FLOOR,
        FLOOR | {"pool": "tainted/GPU=no", "tolerations": [{"operator": "Exists", "key": "GPU"}]},
    ]
    rendered = helm.template(fullnameOverride="a" * 40, rebalance={"enabled": True, "floors": floors})
    deployments = {each["metadata"]["name"]: each for each in rendered if each["kind"] == "Deployment"}
    flags = containers(deployments["a" * 40 + "-rebalance"])["rebalance"]["args"]
    parsed = [parse_floor(flag.removeprefix("--floor=")) for flag in flags if flag.startswith("--floor=")]
    assert [(each.pool, each.maximum) for each in parsed] == [(each["pool"], 9) for each in floors]
    assert f"--floor-target={FLOOR_TARGET:.0%}" in flags
    rules = [
        rule
        for each in rendered
        for rule in each.get("rules", ())
        if "deployments/scale" in rule["resources"]
    ]
    assert [rule["resourceNames"] for rule in rules] == [[each.name] for each in parsed]
    for each in parsed:
        spec = deployments[each.name]["spec"]
        assert (len(each.name) <= 63, "replicas" in spec) == (True, False)
        assert why_no_floor("plimsoll", msgspec.convert(spec["template"], api.Pod)) is None


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"floors": [{"pool": "a", "selector": {"a": "b"}}]}, "maximum"),
        ({"floors": [FLOOR, FLOOR]}, "twice"),
        ({"floors": [FLOOR], "schedule": "17 * * * *"}, "leave rebalance.schedule empty"),
        ({"floors": [FLOOR], "floorTarget": 90}, "over the ceiling"),
        ({"floors": [FLOOR | {"selector": {"karpenter.sh/nodepool": "a"}}]}, "instance-type"),
    ],
)
def test_a_floor_that_could_not_work_is_refused(helm, settings, cause):
    with pytest.raises(HelmError, match=cause):
        helm.template(rebalance={"enabled": True} | settings)
