"""Running a command on a week of history, which both benchmarks do."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.checkouts import THIS_CHECKOUT, CommandRun, run_command
from extender.commands.demo.sandbox.objects import Json


def run_with_history(
    arguments: Sequence[str], url: str, items: list[Json], checkout: Path = THIS_CHECKOUT
) -> CommandRun:
    """Run a command for its JSON, on these objects and a week from the Prometheus at `url`."""
    with tempfile.TemporaryDirectory() as folder:
        snapshot = Path(folder, "cluster.json")
        snapshot.write_text(json.dumps(items))
        flags = [f"--snapshot={snapshot}", f"--prometheus-url={url}", "--history=7d", "--output=json"]
        return run_command(checkout, *arguments, *flags)
