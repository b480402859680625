"""`plimsoll explain`"""

import re
from functools import partial
from typing import Any

import click

from extender.commands.explain.output import show_explanation
from extender.commands.shared.help import command
from extender.commands.shared.options import client_tls, client_tls_options, option, url_option
from extender.commands.shared.printing import output_option, show
from extender.commands.shared.server_client import NotFoundError, ask
from extender.scheduler.results.explanation import Explanation

# An argument that begins like this more likely names a workload than a namespace and a pod.
_WORKLOAD_KIND = re.compile(r"(deploy(ment)?|sts|statefulset|replicaset|(cron)?job|app|workload)s?[./]", re.I)


@command("plimsoll explain shop/web-6d4cf56db6-x7k2p", "plimsoll explain deployment/web")
@click.argument("pod")
@option("--namespace", "-n", metavar="NAME", show_default="any", help="The pod's or workload's namespace.")
@url_option
@output_option
@client_tls_options
def explain(pod: str, namespace: str | None, url: str, output: str, **tls_files: Any) -> None:
    """Ask a running Plimsoll why a recent pod was placed on its node.

    POD is NAME or NAMESPACE/NAME. Give a workload, as KIND/NAME or NAMESPACE/KIND/NAME, to see where its
    pods went, and why the latest did.
    """
    tls = client_tls(url, **tls_files)
    argument = pod.strip()
    errors = []
    for query in _possible_queries(argument, namespace or ""):
        try:
            explanation = ask(url, "/explain", query, Explanation, tls)
        except NotFoundError as error:
            errors.append(error)
        else:
            return show(output, explanation, partial(show_explanation, explanation))
    # Report the error for the likelier meaning. The query for a workload comes last.
    if _WORKLOAD_KIND.match(argument):
        raise errors[-1]
    raise errors[0]


def _possible_queries(argument: str, namespace: str) -> list[dict[str, str]]:
    """The queries to try, in order. `jobs/etl` may be a pod in the namespace jobs, or a Job."""
    if "/" not in argument:
        return [{"pod": argument, "namespace": namespace}]
    prefix, _, name = argument.partition("/")
    # `kubectl get -o name` writes pod/NAME.
    if prefix in ("", "pod", "pods"):
        return [{"pod": name, "namespace": namespace}]
    as_workload = {"workload": argument, "namespace": namespace}
    if "/" in name:
        return [{"workload": name, "namespace": prefix}, as_workload]
    return [{"pod": name, "namespace": prefix}, as_workload]
