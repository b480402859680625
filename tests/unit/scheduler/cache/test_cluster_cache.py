import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.commands.demo.sandbox.objects import node
from extender.scheduler.cache.indexes.names import NameIndex
from tests.world import World, filler, pod, replica, running, sized


def test_pods_seen_before_their_node_count_once_it_appears():
    world = World(filler("M1", 50), sized("M1"), sized("M2"))
    assert world.select(pod(1)) == "M2"


def test_a_node_that_comes_back_at_another_size_keeps_its_pods():
    world = World(sized("M"), filler("M", 50))
    world.cache.remove_node("M")
    assert world.metric("nodes") == 0
    world.add(node("M", 16, "64Gi"))
    assert world.metric("node_utilization_ratio", resource="cpu") == 0.25


def test_a_relabelled_node_changes_zone():
    world = World(sized("L1", zone="a"), sized("L2", zone="a"), sized("S", zone="b"), replica("web", on="L1"))
    assert world.order(replica("web"))[0] == "S"
    world.add(sized("L2", zone="c"))
    assert world.order(replica("web"))[0] == "L2"


def test_a_huge_pod_leaves_no_trace():
    huge = pod(10**15, "7Ei", on="M")
    world = World(sized("M"), pod("1m", "1", on="M"), huge)
    assert world.metric("node_requested_ratio", resource="memory") > 1
    world.delete(huge)
    assert world.metric("node_requested_ratio", resource="memory") == 1 / 2**35


def test_the_tables_grow_between_decisions():
    world = World()
    for number in range(200):
        world.add(sized(f"M{number:03}", zone="abc"[number % 3]))
        assert world.place(pod(1)) == f"M{number:03}"


@given(st.lists(st.tuples(st.sampled_from(["place", "hold", "delete"]), st.integers(0, 3000)), max_size=25))
def test_the_books_match_the_pods_that_remain(steps):
    world = World(sized("S"), sized("M"), sized("L"))
    live = []
    for action, millicores in steps:
        if action != "delete":
            waiting = replica("web", f"{millicores}m")
            live.append(
                (waiting, action, (world.place if action == "place" else world.select)(waiting), millicores)
            )
        elif live:
            world.delete(live.pop(millicores % len(live))[0])
    loads = world.cache.node_loads()
    for table, kind in [(loads.typical_use, "place"), (loads.requested, "place"), (loads.held_load, "hold")]:
        expected = [
            sum(m for _, action, on, m in live if (action, on) == (kind, name)) for name in loads.names
        ]
        assert table[0].tolist() == pytest.approx(expected)


@given(st.sets(st.text("ab-9", min_size=1, max_size=4)), st.data())
def test_candidates_come_in_the_order_of_their_names_whether_or_not_they_are_known(names, data):
    column_of = {name: column for column, name in enumerate(data.draw(st.permutations(sorted(names))), 1)}
    asked = data.draw(st.lists(st.sampled_from([*sorted(names), "stranger"]), unique=True))
    feasible = NameIndex(column_of).feasible_nodes(asked)
    assert (feasible.names(), feasible.columns.tolist()) == (
        sorted(asked),
        [column_of.get(name, 0) for name in sorted(asked)],
    )


def test_a_node_replaced_while_the_watch_was_away_does_not_inherit_the_old_ones_usage():
    old, new = sized("M"), sized("M")
    old["metadata"]["uid"], new["metadata"]["uid"] = "old", "new"
    world = World(old)
    world.sample(M=60)
    world.add(old | {"spec": {"unschedulable": True}})
    assert world.percent("M") == 60
    world.add(new)
    assert world.percent("M") == 0


def test_a_pod_that_left_is_remembered_only_until_its_node_is_sampled_without_it():
    leaver = running(pod(1), "M")
    world = World(sized("M"), leaver)
    world.sample((leaver, "1", "1Gi"), M=20)
    world.now += 10
    world.delete(leaver)
    world.sample(M=20, age=10)
    assert len(world.cache._state.usage.sampler._departures) == 1
    world.sample(M=20, seconds=30)
    assert not world.cache._state.usage.sampler._departures


def test_a_preference_follows_a_nodes_new_label_and_can_name_a_node():
    def preferring(match, key, value):
        term = {"weight": 1, "preference": {match: [{"key": key, "operator": "In", "values": [value]}]}}
        return pod(1, affinity={"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}})

    world = World(sized("L"), sized("S1"), sized("S2"))
    assert world.order(preferring("matchExpressions", "disk", "ssd"))[0] == "L"
    world.add(sized("S2", labels={"disk": "ssd"}))
    assert world.order(preferring("matchExpressions", "disk", "ssd"))[0] == "S2"
    assert world.order(preferring("matchFields", "metadata.name", "S1")) == ["S1", "L", "S2"]
