"""A command imports only what it uses, since the imports take longer than most commands' work."""

import json
import subprocess
import sys

import pytest

from extender.commands.demo.sandbox.objects import node
from tests.servers import serving
from tests.world import EXAMPLES, ROOT, World

LARGE_LIBRARIES = {
    "flask",
    "gunicorn",
    "jinja2",
    "kubernetes",
    "numpy",
    "prometheus_client",
    "rich",
    "urllib3",
    "yaml",
}
FOR_A_SNAPSHOT = {"numpy", "rich", "urllib3", "yaml"}
SNAPSHOT = f"--snapshot={EXAMPLES / 'cluster.yaml'}"
PROGRAM = """
import atexit, json, sys
from extender.__main__ import main
atexit.register(lambda: print(json.dumps(list(sys.modules)), file=sys.stderr))
main()
"""


def libraries_of(*arguments):
    """The large libraries that a new process has imported by the end of this command."""
    command = [sys.executable, "-c", PROGRAM, *arguments]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return LARGE_LIBRARIES.intersection(json.loads(result.stderr.splitlines()[-1]))


@pytest.mark.parametrize(
    ("arguments", "libraries"),
    [
        (["--version"], set()),
        (["--help"], set()),
        (["scheduler-config"], {"yaml"}),
        (["snapshot", SNAPSHOT], FOR_A_SNAPSHOT),
        (["split", EXAMPLES / "split-deadline.yaml", SNAPSHOT], FOR_A_SNAPSHOT),
        (["plan", EXAMPLES / "web.yaml", SNAPSHOT], FOR_A_SNAPSHOT),
        (["rebalance", SNAPSHOT], FOR_A_SNAPSHOT),
        (["report", SNAPSHOT], FOR_A_SNAPSHOT),
        (["rightsize", f"--snapshot={EXAMPLES / 'typical.json'}"], FOR_A_SNAPSHOT),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_command_that_calls_no_server(arguments, libraries):
    assert libraries_of(*arguments) == libraries


@pytest.mark.parametrize("arguments", [["top"], ["explain", "web"]], ids=lambda words: words[0])
def test_a_command_that_asks_plimsoll(arguments):
    world = World(node("small", 4, "16Gi"), node("large", 16, "64Gi"))
    world.http.post("/select", json=json.loads((EXAMPLES / "request.json").read_text()))
    with serving(lambda call: call.reply(world.http.get(call.path).data)) as url:
        assert libraries_of(*arguments, f"--url={url}") == {"rich", "urllib3"}
