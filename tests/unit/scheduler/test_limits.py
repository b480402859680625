"""No pod can delay the scheduling cycle for long, either by waiting or by its size."""

import pytest

from extender.model.constraints import complexity_limits as limits
from extender.model.pinned_cores import OWN_CPUS, PIN_CPU
from extender.server.protocol import MAX_CANDIDATES
from tests.world import ROOT, World, filler, parse_cpu_list, pod, replica, sized

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def preferring(terms=1, expressions=1, values=1):
    expression = {"key": "size", "operator": "In", "values": [str(value) for value in range(values)]}
    term = {"weight": 1, "preference": {"matchExpressions": [expression] * expressions}}
    return {"affinity": {"nodeAffinity": {PREFERRED: [term] * terms}}}


def spreading_over(keys):
    constraint = {"whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {}}
    return {"topologySpreadConstraints": [constraint | {"topologyKey": str(key)} for key in range(keys)]}


LIMITS = {
    "containers": (
        limits.MAX_CONTAINERS,
        lambda count: {"initContainers": [{"restartPolicy": "Always"}] * (count - 1)},
    ),
    "tolerations": (limits.MAX_TOLERATIONS, lambda count: {"tolerations": [{"key": "a"}] * count}),
    "preferred terms and constraints": (limits.MAX_TERMS, lambda count: preferring(terms=count)),
    "expressions in its preferences": (limits.MAX_EXPRESSIONS, lambda count: preferring(expressions=count)),
    "values in its preferences": (limits.MAX_VALUES, lambda count: preferring(values=count)),
    "topology keys": (limits.MAX_TOPOLOGY_KEYS, spreading_over),
}


@pytest.fixture
def world():
    return World(sized("S"), sized("L"))


@pytest.mark.parametrize("what", LIMITS)
def test_a_pod_at_a_limit_is_decided_and_one_past_it_falls_back_with_the_reason(world, what):
    limit, spec_with = LIMITS[what]
    assert world.passed(replica("web", 1, **spec_with(limit))) == ["L"]
    large = replica("web", 1, **spec_with(limit + 1))
    assert world.passed(large) == world.ask("filter", large)["NodeNames"] == ["S", "L"]
    assert not any(world.scores(large).values())
    explained = world.http.get(f"/explain?pod={large['metadata']['name']}").json
    assert explained["reason"] == f"the pod has more than {limit:,} {what}"
    assert f"| {limit:,} |" in (ROOT / "docs/configuration.md").read_text()


def test_a_pod_past_the_limits_still_counts_on_its_node(world):
    devices = {f"a.io/{number}": 1 for number in range(1000)} | {PIN_CPU: 1}
    sidecars = [{"restartPolicy": "Always", "resources": {"requests": {"cpu": "1m"}}}] * 2000
    world.add(pod(1, on="S", devices=devices, initContainers=sidecars, annotations={OWN_CPUS: "0-2"}))
    assert world.metric("node_requested_ratio", node="S", resource="cpu") == 0.75
    assert world.free_cores("S") == [0, 0, 0, 1000]


def test_a_cpu_list_may_repeat_itself():
    assert parse_cpu_list(",".join(["0-8190", "4-9"] * 4096)) == tuple(range(8191))


def test_too_many_candidates_are_refused(world):
    names = [str(number) for number in range(MAX_CANDIDATES + 1)]
    response = world.http.post("/select", json={"Pod": pod(1), "NodeNames": names})
    assert (response.status_code, response.json["Error"]) == (
        400,
        "the request: it has more than 20,000 candidates",
    )


class TestWaiting:
    @pytest.fixture
    def waits(self, world, monkeypatch):
        """Each wait takes its whole time, on the test's clock."""
        asked = []

        def wait_for(_satisfied, seconds):
            asked.append(seconds)
            world.now += seconds

        world.add(filler("S", 100), filler("L", 100))
        monkeypatch.setattr(world.cache._changed, "wait_for", wait_for)
        return asked

    def test_all_pods_and_both_filters_share_200_ms_in_any_5_s(self, world, waits):
        for _ in range(40):
            world.ask("cores/filter", pod(32, devices={PIN_CPU: 1}))
            world.ask("filter", pod(1))
            world.now += 0.1
        assert waits[:3] == pytest.approx([0.1, 0.05, 0.025])
        assert sum(waits) < 0.2
        world.now += 2
        world.ask("filter", pod(1))
        assert waits[-1] == 0.1

    def test_the_watch_stops_gathering_events_while_a_refused_pod_may_be_retried(self, world, waits):
        assert not world.cache.needs_events_without_delay()
        world.ask("cores/filter", pod(32, devices={PIN_CPU: 1}))
        world.now += 300
        assert world.cache.needs_events_without_delay()
        world.now += 60
        assert not world.cache.needs_events_without_delay()

    def test_a_wait_that_ends_early_leaves_the_rest_to_others(self, world, waits, monkeypatch):
        def wait_for(_satisfied, seconds):
            waits.append(seconds)
            world.now += 0.02
            return True

        monkeypatch.setattr(world.cache._changed, "wait_for", wait_for)
        for _ in range(3):
            world.ask("filter", pod(1))
        assert waits == pytest.approx([0.1, 0.09, 0.08], abs=1e-6)
