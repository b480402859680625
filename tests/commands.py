"""Running a command on a cluster that is written out as a snapshot."""

import json

from click.testing import CliRunner

from extender.cli import main
from extender.sandbox.kubelet import node_metrics, pod_metrics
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
    nothing = {"cpu": "0", "memory": "0"}
    return things + [
        node_metrics(thing["metadata"]["name"], nothing, START)
        if thing["kind"] == "Node"
        else pod_metrics(thing["metadata"]["name"], dict(zip(nothing, use(thing), strict=True)), START)
        for thing in things
    ]
