"""The layout of `report`: what is printed by default, what `--verbose` adds, and the page's order."""

import json
import re
from math import ceil

import pytest
from click.testing import CliRunner

from extender.commands import main
from extender.commands.demo.sandbox.objects import node
from tests.commands import measured, run
from tests.histories import default_scheduled
from tests.world import EXAMPLES, sized

PRICES = ["--price=apps=0.77", "--price=data=0.77"]


def rows_of(text):
    """The cells of each line. A table's cells are two or more spaces apart."""
    return [re.split(" {2,}", line.strip()) for line in text.splitlines()]


@pytest.mark.parametrize(
    ("example", "flags", "pools"),
    [
        ("cluster.yaml", [], ["all"]),
        ("lopsided.json", ["--price=unlabelled=0.77"], ["all"]),
        ("typical.json", ["--price=general=0.77"], ["general"]),
        ("week.json", ["--compare-at=2026-09-18", *PRICES], ["apps", "data"]),
        ("pilot.json", ["--compare-at=2026-09-18", *PRICES], ["apps", "data"]),
    ],
)
def test_every_example_fits_in_40_lines_of_80_columns(example, flags, pools):
    arguments = ["report", f"--snapshot={EXAMPLES / example}", *flags]
    text = CliRunner().invoke(main, arguments, env={"COLUMNS": "80"}, catch_exceptions=False).stdout
    lines = text.splitlines()
    assert sum(ceil(len(line) / 80) or 1 for line in lines) <= 40
    # Only a command, which is left whole so that it can be copied, may be wider.
    assert {line.split()[0] for line in lines if len(line) > 80} <= {"plimsoll", "helm"}
    assert [row[0] for row in rows_of(text) if row[0] in pools] == pools
    assert lines[-1].split()[0] in ("plimsoll", "helm")


def test_long_names_stay_whole(tmp_path):
    names = [f"ip-10-0-{number}-17.eu-central-1.compute.internal" for number in (1, 2)]
    pool, app = "general-purpose-on-demand-eu-central-1a", "recommendation-service-" * 2 + "canary"
    nodes = [node(name, 8, "32Gi", labels={"plimsoll/pool": pool}) for name in names]
    cluster = measured([*nodes, *default_scheduled(app, *[names[0]] * 4)])
    text = run(tmp_path, cluster, "report", "--verbose", columns=80).stdout
    assert {*names, pool, f"default/{app}"} <= set(text.split())
    assert max(map(len, text.splitlines()[:-1])) <= 80


def test_verbose_adds_the_nodes_up_to_the_limit_and_is_not_repeated_in_the_next_step(tmp_path):
    cluster = measured(
        [*map(sized, ["M1", "M2", "M3"]), *default_scheduled("web", *["M1"] * 6, schedulerName="plimsoll")]
    )

    def nodes(*flags):
        text = run(tmp_path, cluster, "report", *flags).stdout
        assert "--verbose" not in text.splitlines()[-1]
        return [row[0] for row in rows_of(text) if re.fullmatch(r"M\d", row[0])]

    assert (nodes(), nodes("-v", "--limit=1"), nodes("-v", "--limit=0")) == ([], ["M1"], ["M1", "M2", "M3"])


def test_the_page_has_the_total_bill_the_pools_and_the_next_step_before_its_charts(tmp_path):
    week = json.loads((EXAMPLES / "week.json").read_text())
    top, _ = run(tmp_path, week, "report", "-o", "html", *PRICES).stdout.split("<figure>", 1)
    tables, _ = top.split("<pre>", 1)
    rows = [cells for line in tables.splitlines() if (cells := re.findall("<td.*?>(.*?)</td>", line))]
    assert [row[1:3] for row in rows[:4]] == [
        ["15", "8,432"],
        ["14", "7,869"],
        ["12", "6,745"],
        ["12", "5,808"],
    ]
    assert [row[0] for row in rows[4:]] == ["apps", "data"]
