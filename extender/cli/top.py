"""`plimsoll top`"""

from typing import Any

import click

from extender.cli.options import (
    client_tls,
    client_tls_options,
    option,
    output_option,
    pool_option,
    show,
    url_option,
)
from extender.scheduling.overview import Overview
from extender.views.overview import show_overview
from extender.web.asking import ask


@click.command(epilog="\b\nExample:\n  plimsoll top --url http://127.0.0.1:8888 --limit 30")
@url_option
@pool_option
@option("--limit", type=click.IntRange(0), default=15, metavar="N", help="Nodes to draw, or 0 for all.")
@output_option
@client_tls_options
def top(url: str, pool: str | None, limit: int, output: str, **tls_files: Any) -> None:
    """Show how full each node is, as a running Plimsoll sees it."""
    overview = ask(url, "/top", {"pool": pool} if pool else {}, Overview, client_tls(url, **tls_files))
    show(output, overview, lambda console: show_overview(overview, console, limit))
