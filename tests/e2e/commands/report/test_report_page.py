"""The HTML report in Chromium."""

import html
import json
import re
from math import nan

import pytest

from extender.commands.demo.sandbox.objects import node
from tests.commands import measured, run
from tests.histories import default_scheduled, with_history
from tests.world import EXAMPLES, sized
from tools.browser import chromium, find_chromium

MARKUP = "<img src=x onerror=alert(1)><b>é&amp;</td></table><script>document.title='owned'</script>"


@pytest.fixture
def rendered(require, tmp_path):
    require(find_chromium)

    def render(cluster, *flags):
        (tmp_path / "report.html").write_text(
            run(tmp_path, cluster, "report", "-o", "html", *flags).stdout, "ascii"
        )
        page = chromium(tmp_path / "report.html", "--dump-dom")
        assert not re.search(r"<(img|script|link|iframe)|url\(|@import", page)
        return page

    return render


def test_it_stands_alone_and_names_stay_text(rendered):
    nodes = [node(name, 8, "32Gi", labels={"plimsoll/pool": MARKUP}) for name in (MARKUP, "plain")]
    items = measured([*nodes, *default_scheduled(MARKUP, *[MARKUP] * 4)])
    page = rendered({"kind": "List", "items": items, "plimsoll": {"cluster": MARKUP}})

    assert html.unescape(re.search("<title>(.*)</title>", page)[1]) == f"Plimsoll report: {MARKUP}"
    assert "<h1>Worthwhile" in page
    first_cells = [html.unescape(cell) for cell in re.findall(r"<tr[^>]*><td[^>]*>([^<]+)</td>", page)]
    assert first_cells == [MARKUP, MARKUP, MARKUP, "plain", "CPU", "Memory", f"default/{MARKUP}"]
    assert '<path class="now" d="M0 50.0V50.0H500.0V100.0H1000.0">' in page
    assert "4.0 of 2.0 cores" in page


def test_with_a_history_each_pool_has_two_heat_maps_and_only_todays_has_hot_cells(rendered):
    page = rendered(json.loads((EXAMPLES / "week.json").read_text()))
    assert "made-up-shop, 22 Sep 2026" in page
    assert (
        re.findall(r'class="map" viewBox="0 0 (\d+) (\d+)"', page) == [("84", "10")] * 2 + [("84", "5")] * 2
    )
    assert [bool(cells) for cells in re.findall(r'fill: var\(--s4\)" d="([^"]*)"', page)] == [
        True,
        False,
        False,
        False,
    ]


def test_a_comparison_leads_and_the_past_has_its_unknown_hours_marked(rendered):
    things = [sized("M1"), sized("M2"), *default_scheduled("web", "M1", "M2")]
    cluster = with_history(things, lambda _: [1000] * 24, nodes={"M1": [8000] * 16 + [nan] * 3 + [1000] * 5})
    page = rendered(cluster, "--compare-at=2027-01-15")
    assert re.findall(r"\d+", re.search("<h1>(.*)</h1>", page)[1]) == ["15", "2027", "24", "0"]
    assert re.findall(r'class="unknown" d="([^"]*)"', page) == ["M16 0h3v1h-3z", "M4 0h3v1h-3z", ""]
    assert re.findall(r'class="moment" d="([^"]*)"', page) == ["M16.00 0V2"]
