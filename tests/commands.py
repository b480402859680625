"""Running a command on a cluster that is written out as a snapshot."""

import json
from collections import Counter, defaultdict

from click.testing import CliRunner

from extender.commands import main
from extender.commands.demo.sandbox.kubelet import capped_node_metrics, pod_metrics
from extender.model.quantity import parse_resources, round_up
from tests.world import START, replica, running

# More columns than any paragraph has, so that no phrase is split over two lines.
UNWRAPPED = 2000


def run(folder, things, *arguments, columns=UNWRAPPED):
    (folder / "cluster.json").write_text(things if isinstance(things, str) else json.dumps(things))
    arguments = [*arguments, f"--snapshot={folder / 'cluster.json'}"]
    return CliRunner().invoke(main, arguments, env={"COLUMNS": str(columns)}, catch_exceptions=False)


def answer(folder, things, *arguments):
    result = run(folder, things, *arguments, "-o", "json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def service(app, *homes, cpu="500m", memory="2Gi", **settings):
    """A Ready replica on each of these nodes."""
    return [
        running(replica(app, cpu, memory, **{"schedulerName": "plimsoll"} | settings), home) for home in homes
    ]


def measured(things, use=lambda pod: ("1", "4Gi")):
    """With a sample of each pod, and of each node that shows nothing more."""
    samples, totals = [], defaultdict(Counter)
    for pod in (thing for thing in things if thing["kind"] == "Pod"):
        usage = dict(zip(("cpu", "memory"), use(pod), strict=True))
        samples.append(pod_metrics(pod["metadata"]["name"], usage, START))
        totals[pod["spec"].get("nodeName")].update(round_up(parse_resources(usage)))
    nodes = [thing for thing in things if thing["kind"] == "Node"]
    return (
        things
        + [capped_node_metrics(node, totals[node["metadata"]["name"]], START) for node in nodes]
        + samples
    )
