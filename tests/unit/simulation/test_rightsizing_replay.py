"""The replay behind `make bench-rightsize`, on traces that are made up."""

import gzip
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.rightsize.cases import CLUSTERS
from benchmarks.rightsize.replay import RightsizingReplay
from benchmarks.rightsize.saved import SavedResults
from benchmarks.traces.autoscaled import autoscaled_script
from benchmarks.traces.peers import DefaultScheduler
from benchmarks.traces.scenario import Fleet

FIRST_STEPS, LATER_STEPS = range(12), range(12, 48)


@pytest.fixture
def replay(tmp_path):
    random, steps = np.random.default_rng(0), 300
    rows = [["job", "series", *(f"t{step}" for step in range(steps))]]
    for series in ("cpu_percent", "memory_percent"):
        rows.append(["job", series, *map(str, random.integers(20, 40, steps))])
    (tmp_path / "google").mkdir()
    (tmp_path / "google/usage.csv.gz").write_bytes(gzip.compress("\n".join(map(",".join, rows)).encode()))
    script = autoscaled_script(replace(CLUSTERS["typical"], requested=(0.1, 0.1)), tmp_path, seed=0)
    replay = RightsizingReplay(script, DefaultScheduler(0))
    replay.play(FIRST_STEPS)
    return replay


def test_a_branch_does_not_affect_the_next_one(replay):
    expected = replay.branch().play(LATER_STEPS)
    other = replay.branch()
    other.resize({number: np.array(requests) / 2 for number, requests in other.requests().items()})
    assert other.play(LATER_STEPS) != expected
    assert replay.play(LATER_STEPS) == expected


def test_a_move_keeps_every_pod_and_applies_the_requests(replay):
    halved = {number: np.array(requests) / 2 for number, requests in replay.requests().items()}
    moved = replay.branch()
    moved.move_to(Fleet([(16, 128)] * len(replay.fleet.names)), DefaultScheduler(0), halved)
    assert moved.pods_changed_by(halved) == replay.pods_changed_by(halved)
    assert moved.requests() == {number: tuple(requests) for number, requests in halved.items()}
    assert moved.play(LATER_STEPS).nodes < replay.play(LATER_STEPS).nodes


def test_a_saved_result_is_not_computed_again(tmp_path):
    assert SavedResults(tmp_path, 1).read_or_compute("case", int, lambda: 5) == 5
    assert SavedResults(tmp_path, 1).read_or_compute("case", int, lambda: 6) == 5
    assert SavedResults(tmp_path, 2).read("case", int) is None
