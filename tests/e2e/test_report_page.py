"""The HTML report in Chromium."""

import html
import re

from extender.sandbox.objects import node
from tests.commands import measured, run, service
from tools.browser import chromium, find_chromium

MARKUP = "<img src=x onerror=alert(1)><b>é&amp;</td></table><script>document.title='owned'</script>"


def test_it_stands_alone_and_names_stay_text(require, tmp_path):
    require(find_chromium)
    cluster = measured([node(MARKUP, 8, "32Gi"), node("plain", 8, "32Gi"), *service(MARKUP, *[MARKUP] * 4)])
    (tmp_path / "report.html").write_text(run(tmp_path, cluster, "report", "-o", "html").stdout, "ascii")
    page = chromium(tmp_path / "report.html", "--dump-dom")

    assert not re.search(r"<(img|script|link|iframe)|url\(|@import", page)
    assert "<title>Plimsoll report</title>" in page
    assert "<h1>Worthwhile: Plimsoll would make CPU and memory markedly more level.</h1>" in page
    first_cells = [html.unescape(cell) for cell in re.findall(r"<tr><td>([^<]*)</td>", page)]
    assert first_cells == [f"default/Deployment/{MARKUP}", MARKUP, "plain"]
    assert re.findall(r'style="width: ([\d.]+)%"', page)[:2] == ["50.0", "25.0"]
