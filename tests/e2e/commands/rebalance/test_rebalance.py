"""`rebalance`, `report` and `snapshot` with the real controllers, kube-scheduler and Eviction API."""

import itertools
import json
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from extender.clients.api_server.client import ClusterError
from extender.commands import main
from extender.commands.demo.sandbox.cluster import (
    DEFINITIONS,
    DEPLOYMENTS,
    NODES,
    PODS,
    REPLICA_SETS,
    SandboxCluster,
)
from extender.commands.demo.sandbox.kubelet import (
    NODE_METRICS,
    POD_METRICS,
    node_metrics,
    pod_metrics,
    publish,
    publish_usage,
    running_since,
    serve_metrics_api,
    stamp,
    starting_pods,
)
from extender.commands.demo.sandbox.objects import deployment, node, pod
from extender.commands.demo.sandbox.process import Process, wait_until
from extender.commands.rebalance.evicting import evictor
from extender.model.constraints.selector_syntax import parse_selector
from extender.model.constraints.selectors import selects
from extender.model.disruption.not_evictable import NotEvictable
from extender.model.errors import BadInputError
from extender.model.node import HOSTNAME
from extender.server.scheduler_config import extender_entry, scheduler_configuration
from tests.commands import answer
from tests.e2e.checks import make_lopsided, two_cores
from tests.e2e.proxy import proxy_to
from tests.servers import write_kubeconfig
from tests.world import GPU
from tools.testbed import floor_deployment, kubeconfig_of, requiring, spreading

BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
QUOTAS = "/api/v1/namespaces/default/resourcequotas"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
OWN_LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
READING = {"apiGroups": ["", "metrics.k8s.io"], "resources": ["nodes", "pods"], "verbs": ["list"]}
EVICTING = {"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]}
SEEING_OWNERS = {
    "apiGroups": ["", "apps"],
    "resources": ["replicasets", "deployments", "resourcequotas"],
    "verbs": ["list"],
}
LEASING = {
    "apiGroups": ["coordination.k8s.io"],
    "resources": ["leases"],
    "verbs": ["list", "get", "create", "patch"],
}
APPLY = ["rebalance", "--apply", "--scheduler-name=default-scheduler", "--warm-up=0"]


@pytest.fixture(scope="module")
def scheduler(plane):
    serve_metrics_api(plane.cluster)
    with (
        plane.start_plimsoll(["--poll-interval=200ms"]) as plimsoll,
        plane.start_scheduler(extender_entry(plimsoll.url)) as running,
    ):
        yield running
    plane.cluster.delete(DEFINITIONS)
    wait_until("the API to go", lambda: not plane.cluster.exists(NODE_METRICS))


@pytest.fixture(autouse=True)
def _clean(scheduler, cluster, monkeypatch):
    monkeypatch.setattr(evictor, "POLL_SECONDS", 0.1)
    yield
    for path in (BUDGETS, QUOTAS, NODE_METRICS, POD_METRICS, OWN_LEASES):
        cluster.delete(path)


def run(cluster, *arguments):
    return CliRunner().invoke(
        main, [*arguments, f"--kubeconfig={cluster.kubeconfig}"], catch_exceptions=False
    )


@pytest.fixture
def proxied(plane, tmp_path):
    """The cluster as seen through a proxy, by which a test can change it between two calls."""
    token = (plane.folder / "tokens.csv").read_text().partition(",")[0]
    with proxy_to(plane) as proxy:
        proxy.kubeconfig = write_kubeconfig(tmp_path, proxy.url, user={"token": token})
        yield proxy


def just_before(proxy, route, change, nth=1):
    """Make the change just before the route is listed for the nth time."""
    calls = itertools.count(1)
    proxy.before_call = lambda call: call.route == route and next(calls) == nth and change()


def uids(cluster, app=None):
    return {body["metadata"]["uid"] for body in cluster.bound_pods(app)}


def small(name, replicas, **settings):
    return deployment(name, replicas, "100m", "100Mi", **settings)


def account(plane, name, *rules):
    """The cluster, as a service account with these rules sees it."""
    named, subject = (
        {"metadata": {"name": name}},
        {"kind": "ServiceAccount", "name": name, "namespace": "default"},
    )
    plane.cluster.post("/api/v1/namespaces/default/serviceaccounts", named)
    plane.cluster.post(f"{RBAC}/clusterroles", named | {"rules": rules})
    binding = {"roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [subject]}
    plane.cluster.post(f"{RBAC}/clusterrolebindings", named | binding)
    seen = SandboxCluster(kubeconfig_of(plane, "default", name))
    wait_until("the role to count", lambda: not status_of(seen.get, NODES))
    return seen


def status_of(call, *arguments):
    """None if the call succeeds."""
    try:
        call(*arguments)
    except ClusterError as error:
        return error.status


@pytest.fixture(scope="module")
def least(plane):
    """The least that --apply needs: it may write no Event, and sees no StatefulSet or volume."""
    return account(plane, "least", READING, EVICTING, SEEING_OWNERS, LEASING)


@pytest.fixture(scope="module")
def reader(plane):
    return account(plane, "reader", READING)


def test_a_lopsided_cluster_gets_level_and_a_dry_run_changes_nothing(cluster):
    make_lopsided(cluster, small("web", 6))
    before = cluster.items(PODS)
    assert "3 moves would help" in run(cluster, "rebalance", "--scheduler-name=default-scheduler").stdout
    assert cluster.items(PODS) == before
    with starting_pods(cluster):
        result = run(cluster, *APPLY, "-o", "json")
    assert [(m["to"], m["landedOn"], m["result"]) for m in json.loads(result.stdout)["moves"]] == [
        ("cool", "cool", "moved")
    ] * 3
    assert cluster.wait_for_placement(6) == {"hot": 3, "cool": 3}


def guard(cluster, app, replicas):
    spec = {"minAvailable": replicas, "selector": {"matchLabels": {"app": app}}}
    cluster.post(BUDGETS, {"metadata": {"name": app}, "spec": spec})
    wait_until(
        "the budget's status", lambda: cluster.get(f"{BUDGETS}/{app}")["status"]["currentHealthy"] == replicas
    )


def test_a_disruption_budget_is_never_broken_and_does_not_use_up_the_moves(cluster):
    make_lopsided(cluster, small("guarded", 4), small("open", 2))
    guard(cluster, "guarded", 4)
    guarded, others = uids(cluster, "guarded"), uids(cluster, "open")
    with starting_pods(cluster):
        result = json.loads(run(cluster, *APPLY, "--max-moves=1", "-o", "json").stdout)
    assert result["left"] == {"its disruption budget refuses": 4}
    assert uids(cluster, "guarded") == guarded
    assert len(others - uids(cluster, "open")) == 1


def test_a_budget_that_appears_after_the_plan_is_kept_too(cluster, proxied):
    make_lopsided(cluster, small("web", 4))
    before = uids(cluster)
    just_before(proxied, PODS, lambda: guard(cluster, "web", 4))
    result = run(proxied, *APPLY)
    assert (result.exit_code, uids(cluster)) == (0, before)
    assert "skipped: its disruption budget refuses" in result.stderr


def test_each_protected_kind_of_pod_and_a_lone_replica_stay(cluster):
    kinds = {
        "annotated": {"annotations": {"plimsoll/evict": "false"}},
        "autoscaler": {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}},
        "karpenter": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}},
        "scratch": {"volumes": [{"name": "a", "emptyDir": {}}]},
        "host": {"volumes": [{"name": "a", "hostPath": {"path": "/a"}}]},
        "system": {"priorityClassName": "system-cluster-critical"},
        "device": {"devices": {GPU: 1}},
        "packed": {"annotations": {"plimsoll/strategy": "pack"}},
    }
    make_lopsided(
        cluster, small("lone", 1), *(small(name, 2, **settings) for name, settings in kinds.items())
    )
    before = uids(cluster)
    result = json.loads(run(cluster, *APPLY, "-o", "json").stdout)
    assert (result["moves"], sum(result["left"].values()), uids(cluster)) == ([], 17, before)


def test_pods_with_hard_constraints_move_only_within_them(cluster):
    spread = small("spread", 2, topologySpreadConstraints=spreading("spread", HOSTNAME, maxSkew=9))
    follower = small("follower", 2, affinity=requiring("podAffinity", "anchor"))
    make_lopsided(cluster, small("anchor", 1), spread, follower)
    with starting_pods(cluster):
        assert run(cluster, *APPLY).exit_code == 0
    assert cluster.wait_for_placement(2, "spread") == {"hot": 1, "cool": 1}
    assert cluster.wait_for_placement(2, "follower") == {"hot": 2}


def test_a_spare_node_is_emptied_over_two_runs(cluster):
    nodes = [node(name, 16, "64Gi") for name in "abc"]
    cluster.create(*nodes)
    with starting_pods(cluster, seconds_ago=3600):
        cluster.create(deployment("web", 12, 2, "8Gi"))
        wait_until(
            "Ready pods", lambda: len(cluster.items(PODS, {"fieldSelector": "status.phase=Running"})) == 12
        )
    assert cluster.wait_for_placement(12) == {"a": 4, "b": 4, "c": 4}
    publish_usage(cluster, nodes, two_cores)
    for name in "abc":
        cluster.patch(f"{NODES}/{name}", {"metadata": {"labels": {"plimsoll/strategy": "shrink"}}})
    for expected in ([2, 5, 5], [6, 6]):
        with starting_pods(cluster, seconds_ago=3600):
            assert run(cluster, *APPLY, "--max-moves=2").exit_code == 0
        assert sorted(cluster.wait_for_placement(12).values()) == expected
        publish_usage(cluster, nodes, two_cores)
    (lease,) = cluster.items(OWN_LEASES)
    assert list(json.loads(lease["metadata"]["annotations"]["plimsoll/journal"])["emptied"]) == ["c"]


def test_a_floor_that_is_no_floor_or_may_not_be_scaled_is_refused(cluster, least):
    cluster.create(small("web", 0), floor_deployment(0))
    for name, cause in {
        "web": "need not each have a node",
        "absent": "no such Deployment",
        "floor": 'cannot patch resource "deployments/scale"',
    }.items():
        command = [
            sys.executable,
            "-m",
            "extender",
            *APPLY,
            "--watch",
            f"--floor=a=default/{name}:3",
            f"--kubeconfig={least.kubeconfig}",
        ]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert (result.returncode, cause in result.stderr) == (1, True), result.stderr


def test_it_stops_when_a_replacement_does_not_come_so_no_service_loses_its_last_ready_replica(cluster):
    make_lopsided(cluster, small("web", 2), small("api", 2), small("mail", 2))
    before = uids(cluster)
    result = run(cluster, *APPLY, "--wait=1s")
    assert result.exit_code == 1
    assert "has no available replacement after 1 s" in result.stderr
    assert len(before - uids(cluster)) == 1


def test_a_replica_that_has_become_the_last_ready_one_since_the_plan_is_not_evicted(cluster, proxied):
    make_lopsided(cluster, small("web", 2))
    before = uids(cluster)

    def meanwhile():
        other = max(map(name_of, cluster.items(PODS)))
        cluster.patch(
            f"{PODS}/{other}/status", {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
        )

    just_before(proxied, PODS, meanwhile)
    assert "it is now the last Ready replica" in run(proxied, *APPLY).stderr
    assert uids(cluster) == before


def test_it_refuses_to_act_without_fresh_usage(cluster):
    make_lopsided(cluster, small("web", 6))
    before = uids(cluster)
    cluster.patch(f"{NODE_METRICS}/hot", {"timestamp": "2020-01-01T00:00:00Z"})
    for flags in ([], ["--usage=requests"]):
        result = run(cluster, *APPLY, *flags)
        assert (result.exit_code, "missing or stale usage" in result.stderr) == (1, True)
    assert uids(cluster) == before


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "killed"])
def test_interrupted_it_has_changed_nothing_but_one_pod_and_its_lease(cluster, interruption):
    def everything_else():
        return cluster.items(NODES), [
            (body["metadata"]["generation"], body["spec"]) for body in cluster.items(DEPLOYMENTS)
        ]

    make_lopsided(cluster, small("web", 6))
    before, pods = everything_else(), {body["metadata"]["uid"]: body for body in cluster.items(PODS)}
    command = [sys.executable, "-m", "extender", *APPLY, f"--kubeconfig={cluster.kubeconfig}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        wait_until("the first replacement", lambda: uids(cluster) - set(pods))
        process.send_signal(interruption)
        assert "Traceback" not in process.communicate(timeout=30)[1]
    assert everything_else() == before
    assert Counter(body == pods.get(body["metadata"]["uid"]) for body in cluster.items(PODS)) == {
        True: 5,
        False: 1,
    }


def test_report_gives_the_same_answer_on_the_snapshot_as_on_the_cluster_with_read_access_alone(
    reader, cluster, tmp_path
):
    leaky = small("web", 6, annotations={"note": "hunter2"})
    leaky["spec"]["template"]["spec"]["containers"][0] |= {
        "args": ["hunter2"],
        "env": [{"name": "A", "value": "hunter2"}],
    }
    make_lopsided(cluster, leaky)
    flags = [f"--kubeconfig={reader.kubeconfig}", "--window=1s", "--poll-interval=300ms"]

    def report(*flags):
        return CliRunner().invoke(main, ["report", "-o", "json", *flags]).stdout

    live = json.loads(report(*flags))
    (tmp_path / "snapshot.json").write_text(CliRunner().invoke(main, ["snapshot", *flags]).stdout)
    assert "hunter2" not in (tmp_path / "snapshot.json").read_text()
    assert json.loads(report(f"--snapshot={tmp_path / 'snapshot.json'}")) == live
    assert (live["before"]["cpu"], live["after"]["cpu"]) == ({"sd": 37.5, "max": 75}, {"sd": 0, "max": 37.5})


@contextmanager
def frozen(process):
    process.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.signal(signal.SIGCONT)


def left(cluster):
    return json.loads(run(cluster, *APPLY, "--wait=1s", "-o", "json").stdout)["left"]


def name_of(body):
    return body["metadata"]["name"]


def replica_set_of(cluster, app):
    (found,) = cluster.items(REPLICA_SETS, {"labelSelector": f"app={app}"})
    return f"{REPLICA_SETS}/{name_of(found)}"


def limit_pods(cluster, hard, used):
    """No quota controller runs here, but admission goes by the status."""
    cluster.post(QUOTAS, {"metadata": {"name": "pods"}, "spec": {"hard": {"pods": hard}}})
    cluster.patch(f"{QUOTAS}/pods/status", {"status": {"hard": {"pods": hard}, "used": {"pods": used}}})
    wait_until("the quota to count", lambda: status_of(cluster.post, PODS, pod("a"), {"dryRun": "All"}))


def test_ten_runs_with_the_scheduler_down_cost_one_replica_in_all(cluster, least, scheduler):
    make_lopsided(cluster, small("web", 8), small("api", 4))
    before = uids(cluster)
    with frozen(scheduler), starting_pods(cluster):
        results = [run(account, *APPLY, "--wait=300ms") for account in [least, cluster] * 5]
        assert len(before - uids(cluster)) == 1
    assert [result.exit_code for result in results] == [1] * 10
    assert "has no available replacement" in results[0].stderr
    for result in results[1:]:
        assert "is not placing pods: it has not attempted default/" in result.stderr


def test_pods_that_wait_for_other_reasons_do_not_hold_it_up_and_the_least_account_will_do(cluster, least):
    make_lopsided(cluster, small("web", 4))
    gated = pod("gated", schedulingGates=[{"name": "a"}])
    cluster.create(pod("huge", 99), gated, pod("foreign", schedulerName="another"))
    with starting_pods(cluster):
        assert run(least, *APPLY, "--max-moves=1").exit_code == 0
    assert cluster.wait_for_placement(4) == {"hot": 3, "cool": 1}


def test_a_scheduler_that_has_given_up_its_lease_costs_no_replica(plane, cluster):
    configuration = scheduler_configuration([], name="elected", kubeconfig=str(plane.kubeconfig))
    with plane.start_scheduler_with(configuration) as elected:
        make_lopsided(cluster, small("web", 4, schedulerName="elected"))
        elected.terminate()
    before = uids(cluster)
    for flags, sign in {
        (): "nobody holds its lease elected",
        ("--scheduler-lease=kube-system/elected",): "nobody holds its lease kube-system/elected",
        ("--scheduler-lease=default/elected",): "there is no lease default/elected",
    }.items():
        result = run(cluster, *APPLY, "--scheduler-name=elected", "--wait=100ms", *flags)
        assert (result.exit_code, sign in result.stderr, uids(cluster)) == (1, True, before)
    assert "2 moves would help" in run(cluster, "rebalance", "--scheduler-name=elected").stdout


def test_a_lapsed_lease_counts_unless_the_scheduler_has_placed_a_pod_since(cluster):
    make_lopsided(cluster, small("web", 4))
    before = uids(cluster)
    spec = {"holderIdentity": "killed", "renewTime": stamp(time.time() - 60).replace("Z", ".000000Z")}
    cluster.post(LEASES, {"metadata": {"name": "kube-scheduler"}, "spec": spec})
    try:
        assert "nobody holds its lease" in run(cluster, *APPLY, "--wait=100ms").stderr
        assert uids(cluster) == before
        cluster.create(pod("since"))
        cluster.wait_for_placement(5)
        with starting_pods(cluster):
            assert ": moved to cool" in run(cluster, *APPLY, "--max-moves=1").stderr
    finally:
        cluster.delete(f"{LEASES}/kube-scheduler")


def test_a_pod_whose_template_names_its_node_stays_for_any_account_and_in_a_snapshot(
    cluster, least, tmp_path
):
    make_lopsided(cluster, small("web", 4, nodeName="hot"))
    before, staying = uids(cluster), {NotEvictable.TEMPLATE_NODE_NAME: 4}
    assert (left(cluster), left(least), uids(cluster)) == (staying, staying, before)
    snapshot = run(least, "snapshot").stdout
    assert answer(tmp_path, snapshot, "rebalance", "--scheduler-name=default-scheduler")["left"] == staying
    assert list(answer(tmp_path, snapshot, "report")["staying"]) == list(staying)


def test_it_asks_the_owners_whether_a_like_replacement_would_come(cluster):
    templates = {
        NotEvictable.TEMPLATE_NODE_NAME: {"nodeName": "hot"},
        NotEvictable.TEMPLATE_SCHEDULER: {"schedulerName": "another"},
        NotEvictable.TEMPLATE_NODE_SELECTOR: {"nodeSelector": {"pool": "none"}},
        NotEvictable.TEMPLATE_SCHEDULING_GATES: {"schedulingGates": [{"name": "a"}]},
    }
    edited = [small(f"edited{number}", 2) | {"kind": "ReplicaSet"} for number in range(len(templates))]
    make_lopsided(cluster, *edited, *(small(app, 2) for app in ("paused", "deleted", "orphans")))
    for body, spec in zip(edited, templates.values(), strict=True):
        cluster.patch(f"{REPLICA_SETS}/{name_of(body)}", {"spec": {"template": {"spec": spec}}})
    cluster.patch(f"{DEPLOYMENTS}/paused", {"spec": {"paused": True}})
    # No garbage collector runs here, so the pods outlive their owners.
    cluster.delete(f"{DEPLOYMENTS}/orphans")
    cluster.delete(replica_set_of(cluster, "orphans"))
    cluster.patch(f"{DEPLOYMENTS}/deleted", {"metadata": {"finalizers": ["example.com/wait"]}})
    cluster.delete(f"{DEPLOYMENTS}/deleted")
    before, reasons = uids(cluster), left(cluster)
    cluster.patch(f"{DEPLOYMENTS}/deleted", {"metadata": {"finalizers": None}})
    assert reasons == dict.fromkeys([*templates, NotEvictable.PAUSED], 2) | {NotEvictable.OWNER_DELETED: 4}
    assert uids(cluster) == before


def test_a_replica_or_a_revision_that_a_quota_keeps_from_being_created_is_missed(cluster):
    make_lopsided(cluster, small("short", 3), small("rolling", 2))
    limit_pods(cluster, hard=5, used=5)
    cluster.patch(f"{DEPLOYMENTS}/short", {"spec": {"replicas": 4}})
    cluster.patch(f"{DEPLOYMENTS}/rolling", {"spec": {"template": {"metadata": {"labels": {"new": "yes"}}}}})
    wait_until(
        "the ReplicaSets", lambda: sum(r["spec"]["replicas"] for r in cluster.items(REPLICA_SETS)) == 7
    )
    assert left(cluster) == {NotEvictable.REPLICA_UNAVAILABLE: 3, NotEvictable.ROLLOUT: 2}


def test_a_namespace_over_its_quota_would_not_get_the_replacement(cluster):
    make_lopsided(cluster, small("web", 4))
    limit_pods(cluster, hard=3, used=4)
    assert left(cluster) == {NotEvictable.OVER_QUOTA: 4}


def patch_pods(cluster, app, changes):
    for body in cluster.bound_pods(app):
        cluster.patch(f"{PODS}/{name_of(body)}", changes)


CHANGES = {
    NotEvictable.ANNOTATED: lambda cluster: patch_pods(
        cluster, "web", {"metadata": {"annotations": {"plimsoll/evict": "false"}}}
    ),
    NotEvictable.REPLICA_UNAVAILABLE: lambda cluster: (
        cluster.patch(f"{DEPLOYMENTS}/web", {"spec": {"replicas": 5}}),
        cluster.wait_for_placement(5),
    ),
    "cool has gone": lambda cluster: cluster.delete(f"{NODES}/cool"),
    "cool can no longer take it: cordoned": lambda cluster: cluster.patch(
        f"{NODES}/cool", {"spec": {"unschedulable": True}}
    ),
    "cool can no longer take it: full": lambda cluster: cluster.create(pod("big", 16, nodeName="cool")),
}


@pytest.mark.parametrize("reason", CHANGES)
def test_what_has_changed_since_the_plan_counts(cluster, proxied, reason):
    make_lopsided(cluster, small("web", 4))
    before = uids(cluster)
    just_before(proxied, NODES, lambda: CHANGES[reason](cluster), nth=2)
    result = run(proxied, *APPLY, "--wait=1s")
    assert (result.exit_code, before - uids(cluster)) == (0, set())
    assert result.stderr.count(f"skipped: {reason.partition(':')[0]}") == 2


def test_a_pod_that_it_has_replaced_may_take_its_time_to_stop(cluster):
    make_lopsided(cluster, small("web", 4, terminationGracePeriodSeconds=300))
    with starting_pods(cluster):
        assert run(cluster, *APPLY).stderr.count(": moved to cool") == 2


def test_a_workload_whose_eviction_admission_refuses_is_skipped(cluster, needs_kubernetes):
    needs_kubernetes(30, "ValidatingAdmissionPolicy")
    make_lopsided(cluster, small("forbidden", 3), small("invalid", 3), small("open", 2))
    root, named = "/apis/admissionregistration.k8s.io/v1/validatingadmission", {"metadata": {"name": "guard"}}
    rule = {"apiGroups": [""], "apiVersions": ["*"], "operations": ["*"], "resources": ["pods/eviction"]}
    validations = [
        {"expression": f"!request.name.startsWith('{reason.lower()}')", "reason": reason}
        for reason in ("Forbidden", "Invalid")
    ]
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": validations}
    cluster.post(f"{root}policies", named | {"spec": policy})
    cluster.post(
        f"{root}policybindings", named | {"spec": {"policyName": "guard", "validationActions": ["Deny"]}}
    )
    name = name_of(cluster.bound_pods("forbidden")[0])
    trial = f"{PODS}/{name}/eviction", {"metadata": {"name": name}}, {"dryRun": "All"}
    try:
        wait_until("the policy to count", lambda: status_of(cluster.post, *trial) == 403)
        with starting_pods(cluster):
            result = json.loads(run(cluster, *APPLY, "--max-moves=1", "-o", "json").stdout)
    finally:
        cluster.delete(f"{root}policybindings")
        cluster.delete(f"{root}policies")
    assert result["left"] == {"the API server refuses": 6}
    assert [(move["pod"][:4], move["result"]) for move in result["moves"]] == [("open", "moved")]


def without(rule, key, word):
    return rule | {key: [other for other in rule[key] if other != word]}


LACKING = {
    "this account is forbidden to evict": [SEEING_OWNERS, LEASING],
    **{
        f"the permission to list {plural}": [EVICTING, without(SEEING_OWNERS, "resources", plural), LEASING]
        for plural in SEEING_OWNERS["resources"]
    },
    "the permission to list leases": [EVICTING, SEEING_OWNERS, without(LEASING, "verbs", "list")],
    'cannot get resource "leases"': [EVICTING, SEEING_OWNERS, without(LEASING, "verbs", "get")],
}


def test_an_account_that_lacks_a_permission_is_told_which_and_evicts_nothing(plane, cluster):
    make_lopsided(cluster, small("web", 4))
    before = uids(cluster)
    for number, (error, rules) in enumerate(LACKING.items()):
        result = run(account(plane, f"lacking{number}", READING, *rules), *APPLY)
        assert (result.exit_code, result.stdout, error in result.stderr) == (1, "", True), result.stderr
    assert uids(cluster) == before


def test_a_replacement_that_fails_within_min_ready_seconds_ends_the_evictions(cluster):
    web = small("web", 6)
    web["spec"]["minReadySeconds"] = 3
    make_lopsided(cluster, web)
    before = uids(cluster)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, cluster, *APPLY, "--wait=1s")
        (new,) = wait_until(
            "a replacement", lambda: [p for p in cluster.bound_pods() if p["metadata"]["uid"] not in before]
        )
        cluster.patch(f"{PODS}/{name_of(new)}/status", {"status": running_since(time.time())})
        # The first run is still waiting, so a second must not begin.
        second = run(cluster, *APPLY)
        time.sleep(0.5)
        cluster.patch(
            f"{PODS}/{name_of(new)}/status",
            {"status": {"conditions": [{"type": "Ready", "status": "False"}]}},
        )
    assert (second.exit_code, "another run has it" in second.stderr) == (1, True)
    assert "has no available replacement after 4 s" in running.result().stderr
    assert len(before - uids(cluster)) == 1


def test_a_replacement_that_crashes_soon_after_it_is_ready_is_the_last(cluster):
    make_lopsided(cluster, small("web", 6))
    before = uids(cluster)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, cluster, *APPLY, "--warm-up=4s")
        (new,) = wait_until(
            "a replacement", lambda: [p for p in cluster.bound_pods() if p["metadata"]["uid"] not in before]
        )
        path, ready_at = f"{PODS}/{name_of(new)}/status", int(time.time())
        cluster.patch(path, {"status": running_since(ready_at)})
        wait_until(
            "the journal to have it", lambda: new["metadata"]["uid"] in json.dumps(cluster.items(OWN_LEASES))
        )
        # It restarts, and is Ready again at once.
        cluster.patch(path, {"status": running_since(ready_at + 1)})
    assert (running.result().exit_code, "did not stay Ready" in running.result().stderr) == (1, True)
    assert left(cluster)[NotEvictable.BACKING_OFF] >= 5
    assert len(before - uids(cluster)) == 1


def test_an_eviction_that_is_carried_out_and_answered_with_500_counts(cluster, proxied):
    make_lopsided(cluster, *(small(app, 2) for app in ("web", "api", "mail")))
    before = uids(cluster)
    proxied.failing_answers = lambda call: call.route.endswith("/eviction") and "dryRun" not in call.query
    with starting_pods(cluster):
        result = json.loads(run(proxied, *APPLY, "--max-moves=1", "-o", "json").stdout)
    assert ([move["result"] for move in result["moves"]], len(before - uids(cluster))) == (["moved"], 1)


@pytest.mark.parametrize(
    "spec",
    [{"replicas": 3}, {"template": {"metadata": {"labels": {"new": "yes"}}}}],
    ids=["scaled down", "rolled out"],
)
def test_a_change_of_the_workload_while_its_replacement_starts_is_no_failure(cluster, proxied, spec):
    make_lopsided(cluster, small("web", 4))
    just_before(proxied, PODS, lambda: cluster.patch(f"{DEPLOYMENTS}/web", {"spec": spec}), nth=2)
    result = run(proxied, *APPLY, "--max-moves=1", "--wait=20s")
    (lease,) = cluster.items(OWN_LEASES)
    journal = json.loads(lease["metadata"]["annotations"]["plimsoll/journal"])
    assert (result.exit_code, journal.keys() & {"backoffs", "notBefore"}) == (0, set())


def add_idle_pod(cluster, name, *requests):
    cluster.create(pod(name, *requests, nodeName="cool"))
    cluster.patch(f"{PODS}/{name}/status", {"status": running_since(time.time() - 3600)})
    publish(cluster, pod_metrics(name, {"cpu": "0", "memory": "1Mi"}, time.time()))


def test_a_pod_that_was_resized_is_planned_with_its_templates_requests(cluster, needs_kubernetes):
    needs_kubernetes(33, "Resizing in place")
    make_lopsided(cluster, deployment("web", 4, 4, "100Mi"))
    smaller = {"name": "app", "resources": {"requests": {"cpu": "100m", "memory": "100Mi"}}}
    (status,) = running_since(time.time() - 3600)["containerStatuses"]
    for body in cluster.bound_pods():
        path, strategic = f"{PODS}/{name_of(body)}", "application/strategic-merge-patch+json"
        cluster.patch(f"{path}/status", {"status": {"containerStatuses": [status | smaller]}})
        cluster.client.request(
            "PATCH", f"{path}/resize", None, {"spec": {"containers": [smaller]}}, strategic
        )
    add_idle_pod(cluster, "big", 13)
    before = uids(cluster)
    result = json.loads(run(cluster, *APPLY, "--request-weight=0", "-o", "json").stdout)
    assert (result["moves"], result["movable"], uids(cluster)) == ([], 4, before)
    cluster.delete(f"{PODS}/big")
    add_idle_pod(cluster, "smaller", 11)
    flags = ["--scheduler-name=default-scheduler", "--request-weight=0"]
    assert "1 move would help" in run(cluster, "rebalance", *flags).stdout


def test_with_plimsoll_down_and_stock_placing_ten_runs_evict_one_pod(plane, cluster):
    configuration = scheduler_configuration([], name="stock", kubeconfig=str(plane.kubeconfig))
    with plane.start_scheduler_with(configuration | {"leaderElection": {"leaderElect": False}}):
        make_lopsided(cluster, *(small(app, 2, schedulerName="stock") for app in ("web", "api", "mail")))
        # By requests `cool` is nearly full, so stock sends every replacement back.
        add_idle_pod(cluster, "big", 15, "60Gi")
        before = uids(cluster)
        with starting_pods(cluster):
            results = [
                run(cluster, *APPLY, "--scheduler-name=stock", "--request-weight=0") for _ in range(10)
            ]
    assert "came back to hot" in results[0].stderr
    assert all("refusing to evict until" in result.stderr for result in results[1:])
    assert len(before - uids(cluster)) == 1


@pytest.mark.parametrize(
    ("arguments", "ready", "sign"),
    [(["--mode=observe"], True, "has the mode observe"), ([], False, "is not ready")],
)
def test_nothing_is_evicted_if_the_leaders_pod_shows_that_plimsoll_is_not_deciding(
    cluster, arguments, ready, sign
):
    make_lopsided(cluster, small("web", 4))
    leader = pod("leader", nodeName="hot")
    leader["spec"]["containers"][0] |= {"name": "plimsoll", "args": ["serve", *arguments]}
    cluster.create(leader)
    status = {"name": "plimsoll", "ready": ready, "image": "a", "imageID": "a", "restartCount": 0}
    cluster.patch(f"{PODS}/leader/status", {"status": {"containerStatuses": [status]}})
    spec = {"holderIdentity": "leader_1", "renewTime": stamp(time.time() + 60).replace("Z", ".000000Z")}
    cluster.post(OWN_LEASES, {"metadata": {"name": "scheduler"}, "spec": spec})
    before, result = uids(cluster), run(cluster, *APPLY, "--scheduler-lease=default/scheduler")
    assert (result.exit_code, f"default/leader {sign}" in result.stderr, uids(cluster)) == (1, True, before)


def test_a_replacement_lands_elsewhere_though_serve_still_goes_by_a_lower_mean(cluster):
    singles = (small(app, 1, annotations={"plimsoll/evict": "always"}) for app in "abcd")
    make_lopsided(cluster, *singles, is_measured=False)
    cluster.create(pod("steady", "100m", nodeName="cool"))
    cluster.patch(f"{PODS}/steady/status", {"status": running_since(time.time() - 3600)})

    def publish_with(millicores, seconds_ago):
        use = {name_of(body): millicores for body in cluster.bound_pods()} | {"steady": 5000}
        at = time.time() - seconds_ago
        publish(
            cluster, *(pod_metrics(name, {"cpu": f"{m}m", "memory": "1Mi"}, at) for name, m in use.items())
        )
        publish(cluster, *(node_metrics(name, {"cpu": "0", "memory": "0"}, at) for name in ("hot", "cool")))
        time.sleep(0.6)

    for seconds_ago in (170, 2):
        publish_with(10, seconds_ago)
    publish_with(2600, 0)
    with starting_pods(cluster):
        result = run(cluster, *APPLY, "--max-moves=1")
    assert (result.exit_code, ": moved to cool" in result.stderr) == (0, True), result.output


def test_a_stateful_sets_member_moves_if_it_is_annotated(plane, cluster):
    members = small("db", 4, annotations={"plimsoll/evict": "always"}) | {"kind": "StatefulSet"}
    configuration = [
        f"--kubeconfig={plane.kubeconfig}",
        "--controllers=statefulset",
        "--leader-elect=false",
        "--secure-port=0",
    ]
    with Process("controllers", [plane.programs / "kube-controller-manager", *configuration], plane.folder):
        try:
            make_lopsided(cluster, members)
            with starting_pods(cluster):
                assert run(cluster, *APPLY, "--max-moves=1").exit_code == 0
            assert cluster.wait_for_placement(4) == {"hot": 3, "cool": 1}
        finally:
            cluster.delete("/apis/apps/v1/namespaces/default/statefulsets")


SELECTORS = (
    "a|!a|a=x|a==x|a!=x|a=|a!=| a = x , b.io/n|a in (x,y)|a in(x, )|a in ()|a notin (x),! b.io/n|b.io/n>3"
    "|b.io/n < 3|in=x|a in x|a in (x|a=x y|a=x,|,a|!a=x|a>x|a=-x|A.io/n|a/b/c|=x|a===x|(a)|a in (x y)|a=é"
)


def test_a_selector_means_what_it_means_to_the_api_server(cluster):
    labels = [{}, {"a": "x"}, {"a": ""}, {"a": "y", "b.io/n": "2"}, {"a": "x", "b.io/n": "10"}, {"in": "x"}]
    cluster.create(*(pod(str(number), labels=pod_labels) for number, pod_labels in enumerate(labels)))
    for text in SELECTORS.split("|"):
        if status_of(cluster.items, PODS, {"labelSelector": text}):
            with pytest.raises(BadInputError):
                parse_selector(text)
        else:
            ours = [
                str(number)
                for number, pod_labels in enumerate(labels)
                if selects(parse_selector(text), pod_labels)
            ]
            assert ours == list(map(name_of, cluster.items(PODS, {"labelSelector": text}))), text
