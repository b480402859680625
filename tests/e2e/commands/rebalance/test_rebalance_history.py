"""`rebalance` with a real Prometheus, which has the history that a running scheduler has."""

import time

from tests.commands import answer
from tests.world import replica, running, sized
from tools.prometheus import find_programs, prometheus


def test_load_that_has_just_shifted_moves_nothing_even_with_a_window(require, tmp_path):
    require(find_programs)
    now, homes = int(time.time()), ["M1", "M2"]
    pods = [
        running(replica(home.lower(), "100m", "100Mi", schedulerName="plimsoll"), home, since=now - 86400)
        for home in homes * 4
    ]

    def cores(pod, age, rose):
        return 1.5 if pod["spec"]["nodeName"] == "M1" and age <= rose else 0.5

    history = [
        f'rose_{rose}_s_ago{{namespace="default",pod="{pod["metadata"]["name"]}"}} '
        f"{cores(pod, age, rose)} {now - age}"
        for rose in (120, 1800)
        for pod in pods
        for age in range(1800, -1, -30)
    ]
    nothing = " or ".join(f'label_replace(vector(0), "node", "{home}", "", "")' for home in homes)
    with prometheus(tmp_path, [], history) as url:

        def moves(metric):
            queries = {"node-cpu": nothing, "node-memory": nothing, "pod-cpu": metric, "pod-memory": metric}
            flags = [f"--prometheus-{name}-query={query}" for name, query in queries.items()]
            things = [*map(sized, homes), *pods]
            return answer(tmp_path, things, "rebalance", "--window=1m", f"--prometheus-url={url}", *flags)[
                "moves"
            ]

        assert moves("rose_120_s_ago") == []
        assert moves("rose_1800_s_ago")[0]["from"] == "M1"
