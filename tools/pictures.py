"""Generate the docs' screenshots, with Chromium, from the real output for synthetic clusters."""

import io
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec
from rich.console import Console
from rich.terminal_theme import DIMMED_MONOKAI

from extender.commands.demo.sandbox import objects
from extender.commands.explain.output import show_explanation
from extender.commands.top.output import show_overview
from extender.model import api
from extender.model.node import read_node
from extender.model.pod import read_pod
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.explanation import explain
from extender.scheduler.extender_args import ExtenderArgs
from extender.scheduler.overview import overview
from extender.scheduler.scheduler import Scheduler
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.samples import Readings, Samples
from tools.browser import chromium
from tools.example_history import EXAMPLES

IMAGES = Path(__file__).parent.parent / "docs" / "images"
_LINE_PIXELS = 20
_PAGE = f"""<meta charset="utf-8">
<body style="margin: 16px; background: {{background}}; color: {{foreground}}">
<pre style="margin: 0; font: 15px/{_LINE_PIXELS}px 'DejaVu Sans Mono', monospace">{{code}}</pre>"""


def example_scheduler() -> Scheduler:
    """120 nodes with samples 12 s old, and six replicas of shop/web that have just been placed."""
    rng = random.Random(4)
    cache = ClusterCache(lambda: 1000.0)
    nodes, pods = [], []
    for number in range(120):
        name, cores = f"ip-10-0-{number % 3}-{10 + number}.ec2.internal", rng.choice([8, 16, 32])
        cache.put_node(read_node(msgspec.convert(objects.node(name, cores, f"{4 * cores}Gi"), api.Node)))
        requests = f"{rng.randint(400, 800) * cores}m", f"{rng.randint(1600, 3200) * cores}Mi"
        cache.put_pod(read_pod(_with_uid(objects.pod(f"on-{number}", *requests, nodeName=name))))
        use = rng.triangular(200, 950) * cores, rng.triangular(1, 3.4) * cores * 2**30
        nodes.append((name, use, 988.0))
        pods.append((f"default/on-{number}", use, 988.0))
    cache.record(Samples(Readings.of(nodes), Readings.of(pods)))
    cache.sync.freeze()
    scheduler = Scheduler(cache, Policy())
    for suffix in ["b4n8q", "f9w2c", "k5t7z", "m2r6d", "q8h4v", "x7k2p"]:
        waiting = objects.pod(f"web-6d4cf56db6-{suffix}", "1500m", "2Gi")
        owner = {"kind": "ReplicaSet", "name": "web-6d4cf56db6", "controller": True}
        waiting["metadata"] |= {"namespace": "shop", "ownerReferences": [owner]}
        args = ExtenderArgs.about(_with_uid(waiting), [name for name, *_ in nodes])
        _, (winner,) = scheduler.select(args)
    cache.put_pod(msgspec.structs.replace(args.pod, node=winner))
    return scheduler


def _with_uid(pod: objects.Json) -> api.Pod:
    return msgspec.convert(pod | {"metadata": pod["metadata"] | {"uid": pod["metadata"]["name"]}}, api.Pod)


def terminal_screenshot(name: str, command: str, show: Callable[[Console], None]) -> None:
    """Save what `show` prints as a picture of a terminal, under a prompt with `command`."""
    console = Console(file=io.StringIO(), width=80, record=True, highlight=False, force_terminal=True)
    console.print(f"$ {command}", style="bright_black")
    show(console)
    height = _LINE_PIXELS * len(console.export_text(clear=False).splitlines()) + 32
    screenshot(
        name, console.export_html(theme=DIMMED_MONOKAI, code_format=_PAGE, inline_styles=True), 756, height
    )


def screenshot(name: str, page: str, width: int, height: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "page.html"
        path.write_text(page, "utf-8")
        chromium(path, f"--window-size={width},{height}", f"--screenshot={IMAGES / name}.png")


def main() -> None:
    scheduler = example_scheduler()
    terminal_screenshot(
        "top", "plimsoll top --limit 8", lambda console: show_overview(overview(scheduler), console, 8)
    )
    (record,) = scheduler.records_named("web-6d4cf56db6-x7k2p", "shop")
    explanation = explain(record, now=1040)
    terminal_screenshot(
        "explain",
        f"plimsoll explain {record.pod.key}",
        lambda console: show_explanation(explanation, console),
    )
    for name, height, flags in [
        ("report", 1196, ["--snapshot=week.json", "--price=apps=0.77", "--price=data=0.77"]),
        ("comparison", 668, ["--snapshot=pilot.json", "--compare-at=2026-09-18"]),
    ]:
        command = [sys.executable, "-m", "extender", "report", "--output=html", *flags]
        page = subprocess.run(command, check=True, capture_output=True, text=True, cwd=EXAMPLES).stdout
        screenshot(name, page, 1060, height)


if __name__ == "__main__":
    main()
