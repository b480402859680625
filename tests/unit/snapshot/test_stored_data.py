"""What an earlier release stored still opens whole. Each sample was written by a release of its format."""

import json

import yaml

from extender.commands.demo.sandbox.objects import deployment
from extender.model.disruption.not_evictable import NotEvictable
from tests.commands import answer, run
from tests.world import ROOT, World, pod, sized
from tools.testbed import requiring

FORMAT_1 = (ROOT / "tests/samples/snapshot-format-1.json").read_text()


def test_a_snapshot_of_format_1_has_every_node_pod_and_sample(tmp_path):
    report = answer(tmp_path, FORMAT_1, "report")
    assert (len(report["nodes"]), report["pods"], report["sampledNodes"], report["podCoverage"]) == (
        2,
        8,
        2,
        100,
    )
    assert report["before"] == {"cpu": {"sd": 25, "max": 75}, "memory": {"sd": 25, "max": 75}}
    assert (
        json.loads(run(tmp_path, FORMAT_1, "snapshot").stdout)["items"][-10:]
        == json.loads(FORMAT_1)["items"][-10:]
    )


def test_the_constraints_that_format_1_only_hinted_at_are_unchecked_and_not_taken_for_absent(tmp_path):
    assert answer(tmp_path, FORMAT_1, "report")["staying"][NotEvictable.UNCHECKED_CONSTRAINT]["pods"] == 2
    manifest = tmp_path / "manifest.yaml"
    manifest.write_text(yaml.safe_dump(deployment("new", 1, affinity=requiring("podAntiAffinity", "api"))))
    (planned,) = answer(tmp_path, FORMAT_1, "plan", str(manifest), "--no-strict")["workloads"]
    assert planned["unchecked"] == ["pod anti-affinity by the label app, which the snapshot lacks"]


def test_a_snapshot_with_a_history_is_replayed_and_written_again_whole(tmp_path):
    stored = (ROOT / "tests/samples/snapshot-with-history.json").read_text()
    report = answer(tmp_path, stored, "report")
    assert (len(report["nodes"]), report["pods"], report["period"]["coveredHours"]) == (2, 6, 24)
    again = json.loads(run(tmp_path, stored, "snapshot").stdout)
    assert again["plimsoll"] == json.loads(stored)["plimsoll"]
    assert again["items"] == json.loads(stored)["items"]


def test_a_history_with_nodes_and_containers_gives_its_past_and_its_advice_and_is_written_again_whole(
    tmp_path,
):
    stored = (ROOT / "tests/samples/snapshot-with-nodes-and-containers.json").read_text()
    period = answer(tmp_path, stored, "report")["period"]
    (change,) = answer(tmp_path, stored, "rightsize", "--all")["changes"]
    assert (period["nodesMeasured"], change["cpu"]["to"], change["hpaTarget"]["to"]) == (True, 690, 72)
    assert json.loads(run(tmp_path, stored, "snapshot").stdout) == json.loads(stored)


def test_pinned_core_annotations_of_format_1_keep_their_cores_taken():
    stored = {"plimsoll/cpuset": "0-2", "plimsoll/own-cpus": "1-2", "plimsoll/shared-cpu": "0"}
    world = World(sized("S"), pod("2500m", on="S", devices={"plimsoll/pin-cpu": 1}, annotations=stored))
    assert list(world.free_cores("S")) == [500, 0, 0, 1000]
