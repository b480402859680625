"""`plimsoll top`"""

from typing import Any

import click

from extender.commands.shared.help import command
from extender.commands.shared.options import client_tls, client_tls_options, option, pool_option, url_option
from extender.commands.shared.printing import output_option, show
from extender.commands.shared.server_client import ask
from extender.commands.top.node_output import show_node_pods
from extender.commands.top.output import show_overview
from extender.model.errors import PlimsollError
from extender.scheduler.results.node_pods import NodePods
from extender.scheduler.results.overview import Overview


@command("plimsoll top --url http://127.0.0.1:8888 --limit 30", "plimsoll top node-7")
@click.argument("node", required=False)
@url_option
@pool_option
@option(
    "--limit",
    type=click.IntRange(0),
    default=15,
    metavar="N",
    help="How many nodes or pods to show, or 0 for all.",
)
@output_option
@client_tls_options
def top(node: str | None, url: str, pool: str | None, limit: int, output: str, **tls_files: Any) -> None:
    """Show how full each node is, as a running Plimsoll sees it.

    With NODE, list that node's pods by usage, and say which could be moved.
    """
    tls = client_tls(url, **tls_files)
    if node is None:
        overview = ask(url, "/top", {"pool": pool} if pool else {}, Overview, tls)
        return show(output, overview, lambda console: show_overview(overview, console, limit))
    # `kubectl get -o name` writes node/NAME.
    name = node.strip().removeprefix("node/")
    if not name:
        raise PlimsollError("NODE is empty")
    pods = ask(url, "/top", {"node": name}, NodePods, tls)
    return show(output, pods, lambda console: show_node_pods(pods, console, limit))
