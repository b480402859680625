"""The docs, and the generated files, agree with the code."""

import re
import shlex

import pytest
import yaml
from click.testing import CliRunner

from extender import __version__
from extender.commands import main
from extender.commands.rebalance.monitoring import create_app
from extender.snapshot.from_files import cache_to_serve_from, read_snapshot
from tests.unit.commands.rebalance.simulated import Cluster
from tests.unit.scheduler.test_asking import run as ask
from tests.world import EXAMPLES, ROOT, World
from tools import dashboard

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [*MANUAL, ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md"]
CHART = ROOT / "charts/plimsoll"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_metrics_reference_has_every_metric_with_its_type():
    text = (
        World().http.get("/metrics").text
        + create_app(Cluster().controller, None).test_client().get("/metrics").text
    )
    exported = set(re.findall(r"# TYPE (plimsoll_\w+) (\w+)", text))
    names = re.findall(r"^\| `(plimsoll_\w+)", (ROOT / "docs/alerts.md").read_text(), re.MULTILINE)
    # The page gives the types by this rule.
    types = {name: "counter" if name.endswith("_total") else "gauge" for name in names}
    types["plimsoll_request_duration_seconds"] = "histogram"
    assert len(names) == len(types)
    assert set(types.items()) == exported


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
    assert page.name == "README.md" or f"({page.relative_to(ROOT)})" in PAGES[0].read_text()


def test_every_path_that_the_architecture_names_exists():
    text = (ROOT / "docs/architecture.md").read_text()
    paths = re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", text)
    assert paths
    assert [
        path for path in paths if not any((top / path).exists() for top in (ROOT, ROOT / "extender"))
    ] == []


def output_of(command):
    """`top` is answered as by `serve --snapshot examples/lopsided.json`."""
    arguments, snapshot = shlex.split(command), read_snapshot(EXAMPLES / "lopsided.json")
    if arguments[0] == "top":
        result = ask(World(cache=cache_to_serve_from(snapshot, None), snapshot=snapshot), *arguments)
    else:
        result = CliRunner().invoke(main, arguments, env={"COLUMNS": "80"}, catch_exceptions=False)
    return [line.rstrip() for line in result.stdout.splitlines()]


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        pytest.param(command, shown, id=f"{page.stem}: {command[:30]}")
        for page in PAGES
        for command, shown in re.findall(
            r"```console\n\$ plimsoll ((?:top|report|rightsize|rebalance) .*?)\n(.*?)\n```",
            page.read_text(),
            re.DOTALL,
        )
    ],
)
def test_the_output_that_is_shown_is_how_the_real_output_begins(command, shown, monkeypatch):
    monkeypatch.chdir(ROOT)
    lines = shown.splitlines()
    assert output_of(command)[: len(lines)] == lines


def test_every_alert_links_its_runbook_entry():
    (group,) = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"]
    for rule in group["rules"]:
        assert rule["annotations"]["runbook_url"] == f"docs/alerts.md#{rule['alert'].lower()}"
        assert rule["alert"].lower() in anchors(ROOT / "docs/alerts.md")


def test_the_dashboard_is_what_make_generate_writes():
    assert dashboard.PATH.read_text() == dashboard.generate()


def test_the_chart_and_the_static_pod_have_the_packages_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__
    assert f"plimsoll:{__version__}\n" in (ROOT / "deploy/own-control-plane/static-pod.yaml").read_text()
