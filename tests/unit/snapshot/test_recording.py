"""Pods that begin or end in the middle of a step of the history."""

import numpy as np
import pytest

from extender.snapshot.history.recording import HistoryRecorder, UsageSeries
from tests.commands import service
from tests.world import START, sized, snapshot_of

STEPS, GIB = 5, 2**30


def recorded(lives, node_memory=0):
    """Each of `lives` has a pod's first step, and its millicores from then on. The last pod runs today."""
    (today,) = service("web", "M1")
    names = [f"{today['metadata']['ownerReferences'][0]['name']}-{n}" for n in range(len(lives))]
    today["metadata"]["name"] = names[-1]
    listed = snapshot_of([sized("M1"), today])
    recorder = HistoryRecorder(listed.nodes, listed.pods, STEPS)
    cpu = [
        UsageSeries(f"default/{name}", "M1", first + np.arange(len(use)), np.array(use, float))
        for name, (first, use) in zip(names, lives, strict=True)
    ]
    memory = [line._replace(amounts=np.full(len(line.steps), GIB)) for line in cpu]
    recorder.add(0, range(STEPS), cpu, [])
    recorder.add(
        1, range(STEPS), memory, [UsageSeries(None, "M1", np.arange(STEPS), np.full(STEPS, node_memory))]
    )
    return recorder.history(STEPS * 1800, START, 1800)


@pytest.mark.parametrize(
    ("lives", "pods", "cores"),
    [
        ([(0, [1000, 1000, 250]), (2, [750, 1000, 1000])], [1] * 5, [1] * 5),
        ([(0, [1000, 1000]), (2, [1000, 1000, 1000])], [1] * 5, [1] * 5),
        ([(0, [1000] * 5), (2, [500, 1000, 1000])], [1, 1, 2, 2, 2], [1, 1, 0.75, 1, 1]),
        ([(0, [250]), (0, [250]), (4, [500])], [2, 0, 0, 0, 1], [0.25, 0, 0, 0, 0.5]),
    ],
    ids=["replaced within a step", "replaced between steps", "scaled up", "short runs"],
)
def test_replicas_times_their_mean_is_what_was_used(lives, pods, cores):
    history = recorded(lives)
    assert (history.pods[0].tolist(), history.use[0, 0].tolist()) == (pods, cores)
    assert history.use[1, 0].tolist() == [min(count, 1) for count in pods]
    assert list(history.factors.values()) == [[1, 1]]


def test_the_memory_of_a_replaced_pod_is_not_taken_off_the_load_outside_pods():
    history = recorded([(0, [1000, 1000, 250]), (2, [750, 1000, 1000])], node_memory=3 * GIB)
    assert history.outside_pods["M1"][1] == 2 * GIB


def test_the_steps_before_any_data_are_not_kept():
    history = recorded([(3, [1000, 1000])])
    assert (history.times().tolist(), history.asked_seconds) == ([START - 1800, START], STEPS * 1800)
