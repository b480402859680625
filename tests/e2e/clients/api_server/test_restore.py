"""etcd is put back as it was, with no bump of its revision, under a Plimsoll that keeps running."""

import shutil

from extender.commands.demo.sandbox.cluster import PODS
from extender.commands.demo.sandbox.control_plane import control_plane
from extender.commands.demo.sandbox.objects import node, pod
from tests.e2e.checks import wait_until_in_step


def test_the_cache_goes_back_too(programs):
    with control_plane(programs) as plane:
        cluster, data, backup = plane.cluster, plane.folder / "etcd", plane.folder / "backup"

        def restart(meanwhile):
            plane.api_server.kill()
            plane.etcd.terminate()
            meanwhile()
            plane.etcd, plane.api_server = plane.start_etcd(), plane.start_api_server()

        cluster.create(node("a", 64, "256Gi"), pod("deleted-later", 1, nodeName="a"))
        restart(lambda: shutil.copytree(data, backup))
        cluster.delete(f"{PODS}/deleted-later")
        cluster.create(node("b", 64, "256Gi"), *(pod(f"lost-{n}", "100m", nodeName="a") for n in range(100)))
        with plane.start_plimsoll() as plimsoll:
            wait_until_in_step(plimsoll, cluster)
            restart(lambda: (shutil.rmtree(data), backup.rename(data)))
            assert [each["metadata"]["name"] for each in cluster.items(PODS)] == ["deleted-later"]
            wait_until_in_step(plimsoll, cluster)
            assert "as after a restore of etcd" in plimsoll.log()
