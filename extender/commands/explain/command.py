"""`plimsoll explain`"""

import re
from functools import partial
from typing import Any

import click

from extender.commands.explain.output import show_explanation
from extender.commands.shared.options import (
    client_tls,
    client_tls_options,
    option,
    output_option,
    show,
    url_option,
)
from extender.commands.shared.server_client import NotFoundError, ask
from extender.scheduler.explanation import Explanation

_USUAL_KIND = re.compile(r"(deploy(ment)?|sts|statefulset|replicaset|(cron)?job|app|workload)s?[./]", re.I)


@click.command(
    epilog="\b\nExample:\n  plimsoll explain shop/web-6d4cf56db6-x7k2p\n  plimsoll explain deployment/web"
)
@click.argument("pod")
@option("--namespace", "-n", metavar="NAME", show_default="any", help="The pod's or workload's namespace.")
@url_option
@output_option
@client_tls_options
def explain(pod: str, namespace: str | None, url: str, output: str, **tls_files: Any) -> None:
    """Show why a recent pod went where it did.

    POD is NAME or NAMESPACE/NAME. Give a workload, as KIND/NAME or NAMESPACE/KIND/NAME, to see where its
    pods went, and why the latest did.
    """
    tls, refusals = client_tls(url, **tls_files), []
    for query in _readings(pod.strip(), namespace or ""):
        try:
            explanation = ask(url, "/explain", query, Explanation, tls)
        except NotFoundError as refusal:
            refusals.append(refusal)
        else:
            return show(output, explanation, partial(show_explanation, explanation))
    raise refusals[-1] if _USUAL_KIND.match(pod.strip()) else refusals[0]


def _readings(asked: str, namespace: str) -> list[dict[str, str]]:
    """`jobs/etl` may be a pod in the namespace jobs, or a Job. Each reading is tried in turn."""
    prefix, _, name = asked.partition("/") if "/" in asked else ("", "", asked)
    # `kubectl get -o name` writes pod/NAME.
    if prefix in ("", "pod", "pods"):
        return [{"pod": name, "namespace": namespace}]
    as_workload = {"workload": asked, "namespace": namespace}
    if "/" in name:
        return [{"workload": name, "namespace": prefix}, as_workload]
    return [{"pod": name, "namespace": prefix}, as_workload]
