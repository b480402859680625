"""`plimsoll explain`"""

from typing import Any

import click

from extender.cli.options import client_tls, client_tls_options, option, output_option, show, url_option
from extender.scheduling.explanation import Explanation
from extender.views.explanation import show_explanation
from extender.web.asking import ask


@click.command(epilog="\b\nExample:\n  plimsoll explain shop/web-6d4cf56db6-x7k2p")
@click.argument("pod")
@option("--namespace", "-n", metavar="NAME", show_default="any", help="The pod's namespace.")
@url_option
@output_option
@client_tls_options
def explain(pod: str, namespace: str | None, url: str, output: str, **tls_files: Any) -> None:
    """Show why a recent pod went where it did. POD is NAME or NAMESPACE/NAME."""
    prefix, _, name = pod.strip().rpartition("/")
    # `kubectl get -o name` writes pod/NAME.
    if prefix not in ("", "pod", "pods"):
        namespace = prefix
    query = {"pod": name, "namespace": namespace or ""}
    explanation = ask(url, "/explain", query, Explanation, client_tls(url, **tls_files))
    show(output, explanation, lambda console: show_explanation(explanation, console))
