"""Large images: how names are matched, what they cost, and what a snapshot keeps of them."""

import pytest

from extender.model.images import image_key
from extender.snapshot.from_files import load_snapshot
from tests.commands import answer, run
from tests.world import World, filler, pod, running, sized, with_image, with_images

DIGEST = f"sha256:{'9a' * 32}"


def points_for_images(world, waiting):
    world.select(waiting)
    return {
        candidate["node"]: candidate["terms"].get("images", 0)
        for candidate in world.explain(waiting)["candidates"]
    }


@pytest.mark.parametrize(
    ("in_a_pod", "on_a_node", "same"),
    [
        ("nginx", "docker.io/library/nginx:latest", True),
        ("team/app:1", "docker.io/team/app:1", True),
        ("example.com:5000/app", "example.com:5000/app:latest", True),
        (f"example.com/app:1@{DIGEST}", f"example.com/app@{DIGEST}", True),
        ("example.com/app:1", "example.com/app:2", False),
        ("example.com/app:1", "example.org/app:1", False),
    ],
)
def test_names_match_as_a_runtime_spells_them(in_a_pod, on_a_node, same):
    assert (image_key(in_a_pod) == image_key(on_a_node)) == same


@pytest.mark.parametrize(("gigabytes", "points"), [(0.499, 0), (0.5, 0.5), (3, 3), (40, 10)])
def test_each_gigabyte_to_pull_is_a_point_up_to_ten(gigabytes, points):
    world = World(sized("M1"), with_images(sized("M2"), big=gigabytes))
    assert points_for_images(world, with_image(pod(1), "big")) == {"M1": points, "M2": 0}


def test_the_images_of_init_containers_count_and_one_that_is_used_twice_counts_once():
    waiting = with_image(pod(1, initContainers=[{"image": "model"}, {"image": "big"}]), "big")
    world = World(sized("M1"), with_images(sized("M2"), big=2), with_images(sized("M3"), model=3))
    assert points_for_images(world, waiting) == {"M1": 5, "M2": 3, "M3": 2}


def test_the_index_follows_the_nodes_and_keeps_one_copy_of_a_name():
    world = World(sized("M1"), with_images(sized("M2"), big=2), with_images(sized("M3"), big=2))
    assert world.cache.node("M2").large_images[0] is world.cache.node("M3").large_images[0]
    world.add(sized("M2"))
    assert points_for_images(world, with_image(pod(1), "big")) == {"M1": 2, "M2": 2, "M3": 0}
    world.cache.remove_node("M3")
    assert set(points_for_images(world, with_image(pod(1), "big")).values()) == {0}


def test_a_snapshot_steers_by_large_images_and_names_none(tmp_path):
    resident = running(with_image(pod("10m"), "secret-small"), "M1")
    things = [sized("M1"), with_images(sized("M2"), **{"secret-big": 5}), filler("M2", 2), resident]
    saved = run(tmp_path, things, "snapshot").stdout
    assert "secret" not in saved
    (tmp_path / "saved").write_text(saved)
    assert World(cache=load_snapshot(tmp_path / "saved")).select(with_image(pod(1), "secret-big")) == "M2"

    (tmp_path / "pod.yaml").write_text(
        "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: secret-big}]}}"
    )
    assert answer(tmp_path, things, "plan", str(tmp_path / "pod.yaml"))["placements"] == {"M2": 1}
