import copy
import itertools
import json

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import assume, given
from hypothesis import strategies as st

from extender.commands import main
from extender.commands.demo.sandbox.kubelet import node_metrics
from extender.commands.demo.sandbox.objects import deployment, node
from extender.commands.plan.plan import plan
from extender.model.admission.manifest import Manifest, read_workload
from extender.model.node import ZONE
from extender.model.pinned_cores import OWN_CPUS, PIN_CPU
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.strategy import Strategy
from extender.scheduler.usage.samples import Readings, Samples
from extender.scheduler.usage.settings import UsageSettings
from tests.world import EXAMPLES, GPU, ROOT, START, World, filler, pod, replica, share_of, sized, snapshot_of
from tools.testbed import preferring

CPU_ONLY = Policy(resources=("cpu",))
SLOT = "example.com/slot"


def job(name, replicas, *requests, **settings):
    built = deployment(name, replicas, *requests, **settings) | {"kind": "Job"}
    built["spec"]["parallelism"] = built["spec"].pop("replicas")
    return built


@pytest.fixture
def run(tmp_path):
    def invoke(cluster, manifest, *flags):
        (tmp_path / "cluster.json").write_text(json.dumps(cluster))
        text = manifest if isinstance(manifest, str | bytes) else yaml.safe_dump_all(manifest)
        arguments = ["plan", "-", f"--snapshot={tmp_path / 'cluster.json'}", *flags]
        return CliRunner().invoke(main, arguments, input=text, env={"COLUMNS": "80"}, catch_exceptions=False)

    return invoke


@pytest.fixture
def placements(run):
    return lambda *arguments: json.loads(run(*arguments, "-o", "json").stdout)["placements"]


# Figures from the tests of projecteru2/core's GlobalPlan: each node's usage, rate and capacity.
LEVEL_CASES = {
    1: ([(0.8, 0.05, 1), (0.5, 0.12, 2), (2.2, 0.05, 1)], 3, [1, 2, 0]),
    2: ([(0.8, 0.05, 4), (0.5, 0.35, 1), (2.2, 0.05, 1)], 3, [2, 1, 0]),
    3: ([(0.8, 0.05, 4), (0.5, 0.35, 1), (2.2, 0.05, 1)], 100, None),
    4: ([(0.8, 0.05, 4), (0.5, 0.35, 1), (2.2, 0.05, 1)], 10, None),
    5: ([(0.8, 0, 10**10), (0.5, 0, 10**10), (2.2, 0, 10**10)], 10, [0, 10, 0]),
    6: ([(1.6, 0.05, 100), (0.5, 0.11, 100)], 2, [0, 2]),
    7: ([(0.5259232954545454, 7.12e-05, 100)], 1, [1]),
    8: ([(1, 0.3, 100)], 10, [10]),
    9: (
        [(0.08, 2**-28 * 10, 10726691), (0.24, 2**-28 * 10, 4290676), (0.46, 2**-28 * 10, 4290676)],
        1,
        [1, 0, 0],
    ),
    10: ([(0.5, 0.5, 1), (0.6, 0.1, 4)], 1, [0, 1]),
}


@pytest.mark.parametrize(("nodes", "needed", "expected"), LEVEL_CASES.values(), ids=map(str, LEVEL_CASES))
def test_the_least_usage_plus_rate_gets_each_replica(nodes, needed, expected):
    """Usage is a node's sample, the rate is a learned demand over its size, and capacity is a device."""
    demand = 1000 if nodes[0][1] else 0
    sizes = [round(demand / rate) if rate else 1000 for _, rate, _ in nodes]
    # Some of these figures are over 100%, which no sample can be, so every node is four times as large.
    things = [
        node(f"n{n}", f"{4 * sizes[n]}m", "1Gi", more={SLOT: slots}) for n, (*_, slots) in enumerate(nodes)
    ]
    teacher = replica("work", "1m", "0", kind="Job", on="elsewhere")
    samples = Samples(
        Readings.of((f"n{n}", (usage * sizes[n], 0), START) for n, (usage, *_) in enumerate(nodes)),
        Readings.of([(f"default/{teacher['metadata']['name']}", (demand, 0), START)]),
    )
    workload = read_workload(job("work", needed, "1m", "0", devices={SLOT: 1}), "default")
    result = plan(
        snapshot_of([*things, teacher], samples),
        Manifest([workload]),
        CPU_ONLY,
        UsageSettings(request_weight=0),
    )
    assert result.placements == {f"n{n}": count for n, count in enumerate(expected or ()) if count}
    assert expected or (result.shortfall.needed, result.shortfall.fit) == (needed, 6)


clusters = st.lists(
    st.tuples(st.integers(1, 16), st.integers(0, 100), st.sampled_from("abc")), min_size=1, max_size=4
)


def built(cluster):
    nodes = [node(f"n{n}", cores, f"{4 * cores}Gi", zone=zone) for n, (cores, _, zone) in enumerate(cluster)]
    return nodes + [
        pod(f"{10 * cores * used}m", "0", on=f"n{n}") for n, (cores, used, _) in enumerate(cluster)
    ]


@given(clusters, st.integers(0, 12), st.integers(100, 3000), st.sampled_from([deployment, job]))
def test_it_is_all_or_nothing_within_capacity_and_changes_no_input(cluster, replicas, millicores, kind):
    given_to_it = (
        snapshot_of(built(cluster)),
        Manifest([read_workload(kind("web", replicas, f"{millicores}m", "0"), "default")]),
    )
    untouched = copy.deepcopy((given_to_it[0].nodes, given_to_it[0].pods, given_to_it[1]))
    result = plan(*given_to_it, Policy())
    capacity = {
        f"n{n}": 10 * cores * (100 - used) // millicores for n, (cores, used, _) in enumerate(cluster)
    }
    assert all(count <= capacity[name] for name, count in result.placements.items())
    assert sum(result.placements.values()) == (replicas if replicas <= sum(capacity.values()) else 0)
    assert (given_to_it[0].nodes, given_to_it[0].pods, given_to_it[1]) == untouched
    assert plan(*given_to_it, Policy()) == result


@given(clusters, st.integers(1, 6), st.integers(100, 1500))
def test_on_one_resource_no_other_plan_has_a_lower_maximum(cluster, replicas, millicores):
    def maximum(counts):
        shares = (
            used / 100 + x * millicores / (1000 * cores)
            for (cores, used, _), x in zip(cluster, counts, strict=True)
            if x
        )
        return max(shares)

    result = plan(
        snapshot_of(built(cluster)),
        Manifest([read_workload(job("a", replicas, f"{millicores}m", "0"), "")]),
        CPU_ONLY,
    )
    assume(not result.shortfall)
    every_plan = (
        c for c in itertools.product(range(replicas + 1), repeat=len(cluster)) if sum(c) == replicas
    )
    ours = [result.placements.get(f"n{n}", 0) for n in range(len(cluster))]
    assert maximum(ours) == pytest.approx(min(map(maximum, every_plan)))


@given(clusters, st.integers(1, 10), st.sampled_from(["level", "pack"]), st.booleans())
def test_it_agrees_with_deciding_one_pod_at_a_time(cluster, replicas, strategy, apart):
    wish = {"affinity": preferring("podAntiAffinity", "web", ZONE) if apart else None}
    things = [*built(cluster), replica("web", "500m", "1Gi", on="n0", **wish)]
    workload = read_workload(deployment("web", replicas, "500m", "1Gi", **wish), "default")
    result = plan(snapshot_of(things), Manifest([workload]), Policy(Strategy(strategy)))
    assume(not result.shortfall)
    world, landed = World(*things, strategy=Strategy(strategy)), []
    for _ in range(replicas):
        waiting = replica("web", "500m", "1Gi", **wish)
        landed.append(world.place(waiting, world.ask("filter", waiting)["NodeNames"]))
    assert result.placements == {name: landed.count(name) for name in landed}


HARD = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
NOT_L = {
    "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["L"]}]}]
}


@pytest.mark.parametrize(
    ("large", "settings", "winner"),
    [
        ({}, {}, "L"),
        ({"unschedulable": True}, {}, "S"),
        ({"taints": [HARD]}, {}, "S"),
        ({"taints": [HARD | {"effect": "NoExecute"}]}, {}, "S"),
        ({"taints": [HARD], "unschedulable": True}, {"tolerations": [{"operator": "Exists"}]}, "L"),
        ({"more": {"pods": 0}}, {}, "S"),
        ({}, {"nodeSelector": {"disk": "ssd"}}, "S"),
        ({}, {"nodeName": "S"}, "S"),
        ({}, {"affinity": {"nodeAffinity": {REQUIRED: NOT_L}}}, "S"),
    ],
)
def test_hard_constraints(placements, large, settings, winner):
    cluster = [sized("L", **large), sized("S", labels={"disk": "ssd"})]
    assert placements(cluster, [deployment("web", 1, 1, **settings)]) == {winner: 1}


def test_a_manifest_as_users_have_it(run, placements):
    limits_only = deployment("api", 2, containers=[{"name": "api", "resources": {"limits": {"cpu": 3}}}])
    del limits_only["metadata"]["namespace"]
    batch = job("batch", 9, 1)
    batch["spec"]["completions"] = 2
    hook = pod("0", annotations={"helm.sh/hook": "test"})
    documents = [None, {"kind": "ConfigMap", "data": {"a": "b"}}, limits_only, hook, batch, None]
    text = yaml.safe_dump_all(documents).replace("\n", "\r\n").encode("utf-8-sig")
    assert placements([sized("M")], text) == {"M": 4}
    assert "It is a hook" in run([sized("M")], text).stdout
    assert "Job/batch needs 2 replicas and 1 fit" in run([node("a", 7, "8Gi")], text).stderr
    assert placements([sized("M")], text, "--workload=batch", "--replicas=7") == {"M": 7}


def test_it_goes_by_measured_use(placements):
    cluster = [sized("M1"), sized("M2"), filler("M2", 20), node_metrics("M1", share_of("M1", 80), START)]
    assert placements(cluster, [pod(1)]) == {"M2": 1}
    assert placements(cluster, [pod(1)], "--usage=requests") == {"M1": 1}


def test_pinned_pods_count_by_the_rules_for_cores(run, placements):
    taken = pod(1, on="S", devices={PIN_CPU: 1}, annotations={OWN_CPUS: "0"})
    redis = [deployment(name, 1, "600m", devices={PIN_CPU: 1}) for name in ("a", "b", "c", "d")]
    assert placements([sized("S"), taken], redis[:3]) == {"S": 3}
    assert (
        "Deployment/d needs 1 replica and 0 fit: 1 short; cores to pin ran out"
        in run([sized("S"), taken], redis).stderr
    )
    assert "Deployment/c needs" in run([sized("S"), taken], redis, "--max-shared-cores=2").stderr
    assert "must request CPU" in run([sized("S")], [pod(devices={PIN_CPU: 1})]).stderr


def test_a_shortfall_says_what_is_short_and_by_how_much(run):
    cluster = [sized("S"), sized("M"), filler("M", 50), sized("L", unschedulable=True)]
    result = run(cluster, [deployment("web", 10, 1, "1Gi")], "-o", "json")
    assert (result.exit_code, json.loads(result.stdout)["placements"]) == (1, {})
    assert result.stderr == (
        "Does not fit: Deployment/web needs 10 replicas and 8 fit: 2 short; "
        "cpu ran out on 2 nodes (the rest need 2000m); a cordon rules out 1 node.\n"
    )
    assert f"{GPU} ran out on 2 nodes (the rest need 2)" in run(cluster, [pod(devices={GPU: 2})]).stderr
    assert "the cluster has no nodes" in run({"kind": "List", "items": []}, [pod(1)]).stderr


@pytest.mark.parametrize(
    ("manifest", "flags", "cause"),
    [
        ("", [], "standard input: the file is empty"),
        ((EXAMPLES / "web.yaml").read_text().replace("---\n", ""), [], "'apiVersion' is there twice"),
        ([pod(), deployment("db", 1) | {"kind": "Statefulset"}], [], "'Statefulset' is not a kind"),
        ([{"kind": "Service"}], [], "it holds Service"),
        ([{"kind": "Deployment", "spec": {}}], [], "missing required field `template` - at `$.spec`"),
        (
            [deployment("web", "three")],
            [],
            "Deployment web: Expected `int | null`, got `str` - at `$.spec.replicas`",
        ),
        ([deployment("web", -1)], [], "$.spec.replicas"),
        ([deployment("web", 1, containers=None)], [], "spec.template.spec.containers is missing"),
        (
            [deployment("web", 1, 1, "2GB")],
            [],
            "resources in spec.template.spec: memory: '2GB' is not a quantity",
        ),
        ([deployment("web", 10**30)], [], "more than the 150,000"),
        ([deployment("a", 1), deployment("b", 1)], ["--replicas=2"], "any of Deployment/a, Deployment/b"),
        ([deployment("a", 1)], ["--workload=b"], "not in the manifest"),
    ],
)
def test_a_wrong_file_names_the_field(run, manifest, flags, cause):
    result = run([sized("M")], manifest, *flags)
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr


def test_many_nodes_with_long_names_fit_80_columns(run):
    cluster = [node(f"gke-production-general-pool-[b]5f8e0b15-{n:03}", 8, "32Gi") for n in range(200)]
    lines = run(cluster, [deployment("web", 1500, 1, "4Gi")]).stdout.splitlines()
    assert max(map(len, lines)) <= 80
    assert len(lines) < 40
    assert "... 170 more nodes, with 1,260 replicas; --limit 0 shows all" in lines


def test_a_shortfall_has_a_row_for_each_cause_and_ends_with_the_verdict(run):
    name = "a-long-release-name-with-a-long-component-name-and-a-suffix"
    result = run([sized("M"), sized("L", unschedulable=True)], [deployment(name, 10, 1, "1Gi")])
    *lines, verdict = result.stdout.splitlines()
    assert f"{verdict}\n" == result.stderr
    assert max(map(len, lines)) <= 80
    assert f"Deployment/{name}:" in lines[0].split()
    cpu, cordon = (line for line in lines if line.split()[:1] == ["1"])
    assert ("2000m" in cpu, "cordon" in cordon) == (True, True)


def test_the_worked_example_in_the_docs(run):
    cluster = yaml.safe_load((EXAMPLES / "cluster.yaml").read_text())
    printed = "\n".join(
        line.rstrip() for line in run(cluster, (EXAMPLES / "web.yaml").read_text()).stdout.splitlines()
    )
    assert printed in (ROOT / "docs/plan.md").read_text()
