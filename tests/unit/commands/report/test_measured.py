"""What the nodes really did, over 24 hours of which the last 12 are judged. An M node has 8 cores."""

import re
from datetime import UTC, datetime

import numpy as np
import pytest
from numpy import nan

from extender.model.node import INSTANCE_TYPE
from extender.snapshot.history.nodes.node_recording import NodeMetadataSample, NodeRecorder
from tests.commands import answer, run
from tests.histories import default_scheduled, with_history
from tests.world import START, sized, snapshot_of

FOUR = [f"M{n}" for n in range(1, 5)]
M = {"cpu": 8000, "memory": 32 * 2**30}
NOON = datetime.fromtimestamp(START - 12 * 3600, UTC).isoformat()


def level(**settings):
    return with_history(
        [*map(sized, FOUR), *default_scheduled("web", *FOUR)], lambda _: [1000] * 24, **settings
    )


def text_of(folder, things, *flags):
    return " ".join(run(folder, things, "report", *flags).stdout.split())


def test_hot_hours_count_though_the_pods_have_since_moved_and_no_gain_is_claimed_on_them(tmp_path):
    cluster = level(nodes={"M1": [7600] * 20 + [1000] * 4})
    report = answer(tmp_path, cluster, "report")
    assert (report["hotNodeHours"]["before"], report["hotNodeHours"]["replayed"]) == (8, 0)
    assert (report["peak"]["before"], report["worthwhile"]) == (pytest.approx(95, abs=0.1), False)
    assert re.findall(r"(\d+) hot node-hours", text_of(tmp_path, cluster)) == ["8", "0"]


def test_no_gain_is_claimed_on_heat_that_only_the_replay_has(tmp_path):
    things = [*map(sized, FOUR), *default_scheduled("web", *["M1"] * 8)]
    cluster = with_history(things, lambda _: [2000] * 24, nodes=dict.fromkeys(FOUR, [4000] * 24))
    report = answer(tmp_path, cluster, "report")
    assert (report["peak"]["before"], report["peak"]["replayed"], report["worthwhile"]) == (50, 200, False)


def test_nothing_is_called_cool_or_spare_on_hours_that_are_unknown(tmp_path):
    assert answer(tmp_path, level(), "report")["spareNodes"] == 3
    cluster = level(nodes={"M1": [1000] * 15 + [nan] * 4 + [1000] * 5})
    report, text = answer(tmp_path, cluster, "report"), text_of(tmp_path, cluster)
    assert (report["verdict"], report["spareNodes"], report["period"]["unknownNodeHours"]) == (
        "cannot tell",
        0,
        4,
    )
    assert "4 node-hours, on M1" in text


def test_in_a_large_pool_only_the_node_that_lacks_samples_is_in_doubt(tmp_path):
    names = [f"M{n}" for n in range(1, 25)]
    things = [*map(sized, names), *default_scheduled("web", "M1", "M2")]
    cluster = with_history(things, lambda _: [1000] * 24, nodes={"M9": [0] * 15 + [nan] * 4 + [0] * 5})
    (pool,) = answer(tmp_path, cluster, "report")["byPool"]
    assert (pool["spareNodes"], pool["unconfirmed"]) == (22, {"M9": "unknown"})


def test_load_that_only_the_nodes_samples_show_keeps_its_room(tmp_path):
    spike = [1000] * 18 + [6000] + [1000] * 5
    assert answer(tmp_path, level(nodes=dict.fromkeys(FOUR, spike)), "report")["spareNodes"] == 0


@pytest.mark.parametrize(
    ("facts", "hot", "unattributed"),
    [({"capacity": M}, 5, 0), ({}, 0, 5), ({"allocatable": M, "labels": {"plimsoll/pool": "old"}}, 5, 5)],
    ids=["with its size", "without", "of a pool that has gone"],
)
def test_a_node_that_has_gone(tmp_path, facts, hot, unattributed):
    sighting = NodeMetadataSample("gone", np.arange(17), **facts)
    report = answer(tmp_path, level(nodes={"gone": [8000] * 18 + [nan] * 6}, sightings=[sighting]), "report")
    period = report["period"]
    assert (report["hotNodeHours"]["before"], period["unattributedNodeHours"]) == (hot, unattributed)
    assert (period["unknownNodeHours"], report["byPool"][0]["unknownNodeHours"]) == (0, 0)


def test_a_history_without_the_nodes_own_use_says_that_now_is_a_replay(tmp_path):
    cluster = level(nodes=False)
    assert answer(tmp_path, cluster, "report")["period"]["nodesMeasured"] is False
    assert "no node metrics" in text_of(tmp_path, cluster)
    assert "needs the nodes' own past" in run(tmp_path, cluster, "report", f"--compare-at={NOON}").stderr


class TestLives:
    TIMES = START + 3600 * np.arange(8.0)

    def lives(self, lines, sightings=(), created=None):
        today = sized("M1")
        today["status"]["addresses"] = [{"address": "10.0.0.1"}]
        if created:
            today["metadata"]["creationTimestamp"] = datetime.fromtimestamp(created, UTC).isoformat()
        recorder = NodeRecorder(snapshot_of([today]).nodes, 8)
        for row in range(2):
            recorder.add(row, [(node, "10.0.0.1", np.array(at), np.ones(len(at))) for node, at in lines])
        for sample in sightings:
            recorder.add_metadata(sample)
        nodes, _ = recorder.finish(self.TIMES)
        states = nodes.existed.astype(int) + nodes.is_known
        return {name: "".join(" ?#"[n] for n in row) for name, row in zip(nodes.names, states, strict=True)}

    @pytest.mark.parametrize(
        ("created", "life"),
        [
            (None, "   ##?#?"),
            (START - 86400, "???##?#?"),
            (START + 2.99 * 3600, "   ##?#?"),
            (START + 1e6, "   ## # "),
        ],
    )
    def test_a_node_is_unknown_only_after_it_was_created(self, created, life):
        assert self.lives([("M1", [3, 4, 6])], created=created) == {"M1": life}

    def test_an_address_goes_to_the_node_that_had_it_then(self):
        sightings = [
            NodeMetadataSample("old", np.arange(3), "10.0.0.1"),
            NodeMetadataSample("M1", np.arange(5, 8), "10.0.0.1"),
        ]
        assert self.lives([(None, [0, 1, 2, 3, 5, 6, 7])], sightings) == {"M1": "     ###", "old": "###     "}

    def test_the_list_of_nodes_tells_a_name_that_was_used_again_from_a_gap(self):
        lines = [("M1", range(8)), ("old", [0, 1, 5, 6])]
        assert self.lives(lines)["old"] == "##???#  "
        listed = [
            NodeMetadataSample("M1", np.arange(8), is_listed=True),
            NodeMetadataSample("old", np.array([0, 5]), is_listed=True),
        ]
        assert self.lives(lines, listed)["old"] == "#    #  "


class TestComparison:
    def pilot(self, after=1000):
        nodes = [sized(name, labels={INSTANCE_TYPE: "m"}) for name in FOUR[:3]]
        measured = {"M1": [8000] * 6 + [4000] * 6 + [3 * after] * 12, "gone": [0] * 13 + [nan] * 11}
        measured |= dict.fromkeys(["M2", "M3"], [1500] * 12 + [3 * after] * 12)
        sightings = [NodeMetadataSample("gone", np.arange(12), capacity=M)]
        return with_history(
            [*nodes, *default_scheduled("web", *FOUR[:3])], lambda _: [1000] * 24, (), 0, measured, sightings
        )

    def test_each_side_is_measured(self, tmp_path):
        comparison = answer(tmp_path, self.pilot(), "report", f"--compare-at={NOON}", "--price=m=1")[
            "comparison"
        ]
        keys = "hotNodeHoursADay", "peak", "meanNodes", "meanUse", "monthlyCost"
        assert [comparison["before"][key] for key in keys] == [12, 100, 4, 28.12, 4 * 730]
        assert [comparison["after"][key] for key in keys] == [0, 37.5, 3, 37.5, 3 * 730]
        assert comparison["loadDiffers"] == ["memory"]

    def test_the_text_leads_with_it_and_says_if_the_load_differed(self, tmp_path):
        text = text_of(tmp_path, self.pilot(after=500), f"--compare-at={NOON}")
        assert text.startswith("Since 14 Jan 2027 at 20:00 UTC")
        assert "Hot node-hours a day 12.0 0.0" in text
        assert "50% lower" in text

    @pytest.mark.parametrize(
        ("text", "at"),
        [
            ("2027-01-15", "2027-01-15T00:00:00Z"),
            (" 2027-01-15 01:30", "2027-01-15T01:30:00Z"),
            ("2027-01-15T01:00+02:00", "2027-01-14T23:00:00Z"),
        ],
    )
    def test_it_takes_a_date_or_a_time(self, tmp_path, text, at):
        assert answer(tmp_path, self.pilot(), "report", f"--compare-at={text}")["comparison"]["at"] == at

    @pytest.mark.parametrize(
        ("text", "cause"),
        [
            ("tuesday", "not a date or a time"),
            ("0001-01-01T00:00+05:00", "not a date or a time"),
            (
                "2020-01-01",
                "not an hour of samples before 2020-01-01 00:00 UTC; the nodes' history goes from",
            ),
            ("2030-01-01", "not an hour of samples after"),
        ],
    )
    def test_a_moment_that_cannot_be_used_is_refused(self, tmp_path, text, cause):
        assert cause in " ".join(run(tmp_path, self.pilot(), "report", f"--compare-at={text}").stderr.split())

    def test_it_needs_a_history(self, tmp_path):
        assert (
            "needs --prometheus-url" in run(tmp_path, [sized("M1")], "report", f"--compare-at={NOON}").stderr
        )
