"""Jobs, bare pods, operators' pods and rollouts: Plimsoll protects what the default scheduler does."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.commands.demo.sandbox.kubelet import stamp
from extender.commands.demo.sandbox.objects import node
from extender.model import api
from extender.model.constraints.selectors import pod_selector, read_selector, selects, selects_pod
from extender.model.node import ZONE
from extender.model.pod_labels import as_text
from extender.scheduler.cache.indexes.label_sets import LabelSets
from extender.snapshot.from_files import load_snapshot
from tests.commands import measured, run
from tests.world import GPU, START, World, filler, limited, pod, record_of, replica, running, sized
from tools.testbed import preferring

NAME, INSTANCE = "app.kubernetes.io/name", "app.kubernetes.io/instance"
ANY_APP = {"matchExpressions": [{"key": "app", "operator": "Exists"}]}


def owned(kind, name, *size, labels=None, **settings):
    built = pod(*size, labels=labels, **settings)
    built["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "controller": True}]
    return built


def changed(built, **metadata):
    built["metadata"] |= metadata
    return built


def lost_because(world, waiting):
    """Place the pod, and say why each of the other nodes lost."""
    world.select(waiting)
    answer = world.http.get(f"/explain?pod={waiting['metadata']['name']}").json
    return {candidate["node"]: candidate["lostBecause"] for candidate in answer["candidates"][1:]}


WORKLOADS = {
    "an annotation": (
        replica("web", annotations={"plimsoll/workload": "shop"}),
        ("workload/shop", "the annotation plimsoll/workload"),
    ),
    "a Job's labels": (
        owned("Job", "etl-x7", labels={NAME: "etl", INSTANCE: "eu", "app": "other"}),
        ("app/etl/eu", f"the labels {NAME}, {INSTANCE}"),
    ),
    "a Spark driver's executor": (owned("Pod", "d-1", labels={"app": "etl"}), ("app/etl", "the label app")),
    "a Workflow": (owned("Workflow", "w-1", labels={"app": "etl"}), ("app/etl", "the label app")),
    "a TaskRun": (owned("TaskRun", "t-1", labels={"app": "etl"}), ("app/etl", "the label app")),
    "a bare pod's label": (pod(labels={"app": "etl"}), ("app/etl", "the label app")),
    "a bare pod's prefix": (changed(pod(), generateName="ci-"), ("generated/ci", "its generateName")),
    "a Job without labels": (changed(owned("Job", "x"), generateName="x-"), ("Job/x", "its owner")),
    "a CronJob": (owned("Job", "etl-29000000", labels={"app": "shop"}), ("CronJob/etl", "its owner")),
    "a Deployment": (replica("etl"), ("Deployment/etl", "its owner")),
    "an operator's": (owned("Cluster", "db", labels={"app": "pg"}), ("Cluster/db", "its owner")),
}


class TestWorkloads:
    @pytest.mark.parametrize(("built", "named"), WORKLOADS.values(), ids=WORKLOADS)
    def test_the_name_and_its_source_are_explained_and_survive_a_snapshot(self, built, named, tmp_path):
        world, expected = World(sized("M")), (f"default/{named[0]}", named[1])
        world.select(built)
        answer = world.http.get(f"/explain?pod={built['metadata']['name']}").json
        assert (answer["workload"], answer["workloadFrom"]) == expected
        (_, saved) = json.loads(run(tmp_path, [sized("M"), running(built, "M")], "snapshot").stdout)["items"]
        assert record_of(saved).workload == record_of(built).workload

    def test_a_run_teaches_the_next_whatever_it_requests_but_not_a_deployment(self):
        first = running(owned("Job", "etl-1", 1, labels={"app": "etl"}), "L", since=START)
        world = World(sized("L"), first)
        world.sample((first, "6", "1Gi"))
        world.delete(first)
        world.sample(L=0)
        assert world.demand(owned("Job", "etl-2", 1, labels={"app": "etl"})) == 0.8 * 6000 + 0.2 * 1000
        assert world.demand(owned("Job", "etl-2", 2, labels={"app": "etl"})) == 0.8 * 6000 + 0.2 * 2000
        assert world.demand(replica("etl", 1)) == 2000

    def test_a_bare_pod_that_runs_to_completion_teaches_from_its_first_sample(self, tmp_path):
        def build():
            return changed(pod(1, restartPolicy="Never"), generateName="build-")

        things = measured([sized("L"), running(build(), "L", since=START - 20)], lambda _: ("6", "1Gi"))
        (tmp_path / "saved").write_text(run(tmp_path, things, "snapshot").stdout)
        assert World(cache=load_snapshot(tmp_path / "saved")).demand(build()) == 5000

    def test_an_annotation_does_not_make_two_deployments_one_rollout(self):
        shared = {"annotations": {"plimsoll/workload": "shop"}}
        world = World(sized("M1"), sized("M2"), replica("blue", 4, on="M1", **shared), filler("M2", 20))
        assert world.select(replica("green", 4, **shared)) == "M2"


class TestSpreading:
    def five_light_and_one_idle(self):
        world = World(*(sized(f"L{n}") for n in range(6)))
        light = [running(pod(1), f"L{n}") for n in range(5)]
        world.add(*light)
        world.sample(*((light_pod, "1500m", "4Gi") for light_pod in light))
        return world

    def test_a_quorum_of_three_deployments_gets_three_nodes(self):
        members = [
            replica(f"m{n}", "200m", affinity=preferring("podAntiAffinity", "quorum")) for n in range(3)
        ]
        for member in members:
            member["metadata"]["labels"]["app"] = "quorum"
        assert len(self.five_light_and_one_idle().place_all(members)) == 3

    def test_bare_pods_that_ask_to_be_apart_are(self):
        apart = {"labels": {"app": "etcd"}, "affinity": preferring("podAntiAffinity", "etcd")}
        assert len(self.five_light_and_one_idle().place_all(pod("100m", **apart) for _ in range(3))) == 3

    @pytest.mark.parametrize(
        ("kind", "nodes"), [("StrimziPodSet", 3), ("Job", 1), ("DaemonSet", 1), ("Node", 1)]
    )
    def test_the_replicas_of_any_controller_are_spread_over_zones(self, kind, nodes):
        world = World(*(sized(f"L{zone}", zone=zone) for zone in "abc"), filler("Lb", 10), filler("Lc", 10))
        assert len(world.place_all(owned(kind, "kafka", "100m") for _ in range(3))) == nodes

    def test_brokers_that_would_not_fit_if_doubled_are_still_spread(self):
        world = World(sized("Sa", zone="a"), sized("Sb", zone="b"), sized("Lc", zone="c"))
        world.sample(Sa=0, Sb=0, Lc=0)
        assert len(world.place_all(owned("StrimziPodSet", "kafka", 1, "10Gi") for _ in range(3))) == 3

    @pytest.mark.parametrize(
        ("resident", "term", "is_avoided"),
        [
            (replica("db"), {}, True),
            (changed(replica("db"), deletionTimestamp=stamp(START)), {}, False),
            (changed(replica("db"), namespace="other"), {}, False),
            (changed(replica("db"), namespace="other"), {"namespaces": ["other"]}, True),
            (changed(replica("db"), namespace="other"), {"namespaceSelector": {}}, True),
            (replica("db"), {"matchLabelKeys": ["pod-template-hash", "absent"]}, True),
            (replica("db", revision="b2"), {"matchLabelKeys": ["pod-template-hash"]}, False),
            (replica("db"), {"mismatchLabelKeys": ["pod-template-hash"]}, False),
            (replica("web", revision="old"), {"labelSelector": ANY_APP}, False),
            (replica("api", revision="old"), {"labelSelector": ANY_APP}, True),
        ],
    )
    def test_a_preference_to_be_apart_counts_what_its_selector_matches(self, resident, term, is_avoided):
        affinity = preferring("podAntiAffinity", "db")
        (preferred,) = affinity["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
        preferred["podAffinityTerm"] |= term
        world = World(sized("L"), sized("S"), filler("S", 50), running(resident, "L"))
        assert world.select(replica("web", affinity=affinity)) == ("S" if is_avoided else "L")

    def test_schedule_anyway_counts_other_controllers_and_follows_edited_labels(self):
        selector = {"matchExpressions": [{"key": "tier", "operator": "Exists"}]}
        constraint = {"topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector}
        resident = pod(labels={"tier": "data"}, on="L")
        world = World(sized("L", zone="a"), sized("S", zone="b"), filler("S", 50), resident)
        assert world.order(pod(topologySpreadConstraints=[constraint]))[0] == "S"
        world.add(changed(resident, labels={}))
        assert world.order(pod(topologySpreadConstraints=[constraint]))[0] == "L"

    def test_a_snapshot_keeps_the_labels_that_another_pod_selects_by(self, tmp_path):
        db = running(replica("db"), "M")
        db["metadata"]["labels"]["author"] = "someone"
        web = running(replica("web", affinity=preferring("podAntiAffinity", "db")), "M")
        _, saved, _ = json.loads(run(tmp_path, [sized("M"), db, web], "snapshot").stdout)["items"]
        assert saved["metadata"]["labels"] == {"app": "db", "pod-template-hash": "a1"}


keys, values = st.sampled_from(["a", "ab", "b"]), st.sampled_from(["", "1", "12"])
label_sets = st.dictionaries(keys, values)
operators = st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist", "Unknown"])
selectors = st.builds(
    api.LabelSelector,
    label_sets,
    st.lists(st.builds(api.Requirement, keys, operators, st.lists(values)), max_size=2),
)


@given(st.lists(st.tuples(label_sets, selectors, st.booleans()), max_size=8))
def test_the_index_of_labels_agrees_with_a_selector_as_pods_come_and_go(steps):
    index, present = LabelSets(), []
    for labels, selector, one_goes in steps:
        present.append((index.join(as_text("shop", labels)), labels))
        if one_goes:
            index.leave(present.pop(0)[0])
        ours = pod_selector(api.PodAffinityTerm(label_selector=selector), {}, ["shop"])
        expected = {column for column, labels in present if selects(read_selector(selector), labels)}
        assert set(index.selected_by(ours).nonzero()[0]) == expected
        assert selects_pod(ours, as_text("shop", labels)) == selects(read_selector(selector), labels)


class TestUnknownPods:
    def three_jobs_running(self, app):
        jobs = [running(owned("Job", "old", 1, "2Gi", labels={"app": app}), f"L{n}") for n in range(3)]
        world = World(*(sized(f"L{n}") for n in range(6)), *jobs)
        world.sample(*((job_pod, "4", "6Gi") for job_pod in jobs))
        placed = world.place_all(owned("Job", "new", 1, "2Gi", labels={"app": "etl"}) for _ in range(12))
        return sorted(25 * (placed[f"L{n}"] + (n < 3)) for n in range(6))

    def test_a_burst_like_the_last_run_is_level(self):
        assert self.three_jobs_running("etl") == [50, 50, 50, 75, 75, 75]

    def test_a_burst_with_no_earlier_run_is_no_hotter_than_under_stock(self):
        assert max(self.three_jobs_running("other")) == 75

    @pytest.mark.parametrize(
        ("waiting", "millicores"),
        [(pod(1), 2000), (pod(), 1000), (pod(0), 1000), (limited(pod(1), cpu="1500m"), 1500)],
    )
    def test_the_guess_is_twice_the_request_within_the_limit(self, waiting, millicores):
        world = World(sized("M"))
        world.sample(M=0)
        assert world.demand(waiting) == millicores

    @pytest.mark.parametrize(
        ("request_", "millicores_used", "guess"),
        [(None, 200, 200), (None, 3000, 3000), ("1", 200, 200), ("1", 3000, 1000), (None, 1, 100)],
    )
    def test_without_a_request_it_is_what_others_use(self, request_, millicores_used, guess):
        others = [running(pod(request_), "L") for _ in range(3)]
        agents = [running(owned("DaemonSet", f"agent{n}"), "L") for n in range(30)]
        world = World(sized("L"), *others, *agents)
        world.sample(
            *((p, f"{millicores_used}m", "1Gi") for p in others), *((p, "1m", "1Mi") for p in agents)
        )
        assert world.demand(pod()) == guess

    def test_a_sidecar_without_a_limit_lifts_the_cap(self):
        world, waiting = World(sized("M")), limited(pod(1), cpu="1")
        waiting["spec"]["initContainers"] = [{"name": "proxy", "restartPolicy": "Always"}]
        world.sample(M=0)
        assert world.demand(waiting) == 2000

    def test_it_is_in_the_projection_only_and_ends_with_the_warm_up(self):
        starting = running(pod(2), "M", since=START)
        world = World(sized("M"), starting)
        world.sample((starting, "2", "1Gi"))
        shares = world.candidates(pod(0), ["M"]).shares
        assert (shares.load[0, 0], shares.high_estimate[0, 0], world.percent("M")) == (0.5, 0.25, 25)
        world.sample((starting, "2", "1Gi"), seconds=330)
        assert world.candidates(pod(0), ["M"]).shares.load[0, 0] == 0.25


def made(app, revision, minutes_ago, home, cpu=1):
    at = START - 60 * minutes_ago
    return running(changed(replica(app, cpu, "0", revision=revision), creationTimestamp=stamp(at)), home, at)


class TestRollouts:
    def left_out(self, pods, app="web", revision="new"):
        world, waiting = World(sized("L1"), sized("L2"), *pods), replica(app, 1, revision=revision)
        world.select(waiting)
        return world.http.get(f"/explain?pod={waiting['metadata']['name']}").json["leavingPods"]

    @pytest.mark.parametrize("minutes_ago", [1, 60])
    def test_an_old_pods_replacement_sees_the_new_pods(self, minutes_ago):
        new = [made("web", "new", minutes_ago, "MA") for _ in range(5)]
        world = World(sized("MA"), sized("MB"), filler("MB", 20), made("web", "old", 600, "MB"), *new)
        world.add(made("web", "old", 600, "MA", cpu="1m"))
        assert world.select(replica("web", 1, "0", revision="old")) == "MB"

    @pytest.mark.parametrize(("minutes_ago", "left_out"), [(9, 1), (11, 0)])
    def test_a_rollout_that_stands_still_leaves_nothing_out(self, minutes_ago, left_out):
        assert (
            self.left_out([made("web", "old", 600, "L1"), made("web", "new", minutes_ago, "L2")]) == left_out
        )

    def test_a_third_revision_replaces_both_of_a_paused_rollouts(self):
        assert self.left_out([made("web", "old", 600, "L1"), made("web", "canary", 60, "L2")]) == 2

    def test_only_a_rolling_pod_leaves_out_the_old_pods_of_other_rollouts(self):
        others = [
            *(made("rolling", "old", 600, "L1") for _ in range(2)),
            made("rolling", "new", 1, "L2"),
            made("paused", "old", 600, "L1"),
            made("paused", "new", 60, "L2"),
            made("undoing", "old", 600, "L1"),
            made("undoing", "bad", 5, "L2"),
            made("undoing", "old", 1, "L2"),
            made("web", "old", 600, "L1"),
        ]
        assert self.left_out(others) == 3
        assert self.left_out(others, revision="old") == self.left_out(others, app="api") == 0

    def test_headroom_still_counts_them_in_a_sync_from_95_percent(self):
        old = [made("web", "old", 600, "M1", cpu=3), made("api", "old", 600, "M1", cpu="3700m")]
        world = World(sized("M1"), sized("M2"), *old, made("api", "new", 1, "M2"))
        assert world.select(replica("web", 1, "0", revision="new")) == "M2"


class TestLoadOutsidePods:
    def test_one_spike_is_smoothed_though_the_ceiling_sees_it(self):
        world = World(sized("M"))
        world.sample(seconds=3600, M=10)
        world.sample(seconds=30, M=70)
        assert world.percent("M") == 11
        assert world.candidates(pod(0), ["M"]).shares.high_estimate[0, 0] == pytest.approx(0.7)

    def test_skew_between_node_and_pod_samples_cancels_out(self):
        busy = running(pod(1), "M")
        world = World(sized("M"), busy)
        for percent in [40, 60] * 20:
            world.sample((busy, "4", "16Gi"), seconds=30, M=percent)
        assert world.percent("M") == 50

    def test_pods_that_are_sampled_after_their_node_correct_its_sample(self):
        busy = running(pod(1), "M")
        world = World(sized("M"), busy)
        world.sample(M=50)
        world.sample((busy, "4", "16Gi"), M=50)
        assert world.percent("M") == 50


class TestTightNodes:
    def overcommitted(self, name, times=3):
        return limited(pod(0, "1Mi", on=name), memory=f"{32 * times}Gi")

    def test_a_pods_own_limit_should_fit_in_what_is_unused(self):
        world = World(sized("M1"), sized("M2"), pod(1, "24Gi", on="M1"), pod(2, "8Gi", on="M2"))
        assert "less memory unused" in lost_because(world, limited(pod(1, "100Mi"), memory="10Gi"))["M1"]

    @pytest.mark.parametrize(("limit", "gap"), [("600Mi", 10), ("40Gi", 50)], ids=["summed", "its own"])
    def test_limits_do_not_herd_a_burst(self, limit, gap):
        nodes = [sized("M1"), sized("M2"), node("roomy", 8, "2048Gi")]
        world = World(*nodes, self.overcommitted("M1"), self.overcommitted("M2"), resources=("cpu",))
        placed = world.place_all(limited(pod("200m", "500Mi"), memory=limit) for _ in range(36))
        assert 2.5 * (placed["roomy"] - placed["M1"]) == pytest.approx(gap, abs=2.5)

    def test_an_enormous_limit_does_not_overflow(self):
        huge = [limited(pod(0, "1Mi", on="M1"), memory="7Ei") for _ in range(3)]
        world = World(sized("M1"), sized("M2"), filler("M2", 1), *huge)
        assert world.order(limited(pod(1, "1Gi"), memory="2Gi"))[0] == "M2"
        world.delete(*huge)
        assert world.order(limited(pod(1, "1Gi"), memory="2Gi"))[0] == "M1"

    @pytest.mark.parametrize(
        ("device", "taken", "on_it"),
        [(GPU, 0, 4), ("google.com/tpu", 0, 4), (GPU, 4, 6), ("vpc.amazonaws.com/pod-eni", 0, 6)],
    )
    def test_volcano_4244_idle_accelerators_keep_their_share_of_the_node(self, device, taken, on_it):
        world = World(node("big", 32, "128Gi", more={device: 4}), sized("L1"), sized("L2"))
        world.add(pod(0, "0", on="big", devices={device: taken}))
        assert world.place_all(pod(2, "4Gi") for _ in range(12))["big"] == on_it

    def test_a_reason_that_every_node_has_hides_none_of_the_others(self):
        nodes = [sized("M1", more={GPU: 1}), sized("M2")]
        full = [pod(cpu, "31500Mi", on=name) for cpu, name in [(1, "M1"), (2, "M2")]]
        world = World(*nodes, *full, resources=("cpu",))
        assert "idle accelerators" in lost_because(world, pod("100m", "1Gi"))["M1"]
