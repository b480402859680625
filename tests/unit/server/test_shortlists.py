"""Shortlists are made in batches, some time after their decisions."""

from extender.scheduler.scheduler import SHORTLISTS_PER_BATCH
from tests.world import World, pod, sized


def test_an_explanation_shows_the_nodes_as_they_were_at_the_decision():
    pods = [pod("100m", "100Mi") for _ in range(2 * SHORTLISTS_PER_BATCH + 3)]
    asked_at_once, asked_later = (World(sized("S"), sized("M"), sized("L")) for _ in range(2))
    expected = []
    for waiting in pods:
        asked_at_once.place(waiting)
        expected.append(asked_at_once.explain(waiting))
        asked_later.place(waiting)
    assert [len(explanation["candidates"]) for explanation in expected] == [3] * len(pods)
    assert [asked_later.explain(waiting) for waiting in pods] == expected
