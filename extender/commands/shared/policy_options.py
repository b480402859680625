"""The flags that set the `Policy` by which nodes are chosen."""

from typing import Any

import click

from extender.commands.shared.options import (
    option,
    parse_label_key,
    parse_resources,
    parse_share,
    parsed_by,
    together,
)
from extender.model.disruption.autoscalers import AutoscalerFlags
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.strategy import Strategy

policy_options = together(
    option(
        "--strategy",
        type=click.Choice([strategy.value for strategy in Strategy]),
        default=Policy.strategy.value,
        help="Where neither a pod's annotation nor its pool's label plimsoll/strategy names one.",
    ),
    option(
        "--pool-label",
        metavar="LABEL",
        show_default="the provider's",
        callback=parsed_by(parse_label_key),
        help="The node label whose value names a node's pool.",
    ),
    option(
        "--resources",
        default=",".join(Policy.resources),
        metavar="LIST",
        callback=parsed_by(parse_resources),
        help="The resources to level.",
    ),
    option(
        "--ceiling",
        default=f"{Policy.ceiling:.0%}",
        metavar="PERCENT",
        callback=parsed_by(parse_share),
        help="A node that would be fuller than this comes last.",
    ),
    option(
        "--max-shared-cores",
        type=click.IntRange(0),
        metavar="N",
        show_default="no cap",
        help="How many of a node's cores pinned pods may share at once.",
    ),
    option(
        "--skip-nodes-with-local-storage",
        type=bool,
        default="true",
        metavar="true|false",
        help="As Cluster Autoscaler runs. With false, a hostPath or emptyDir keeps no node.",
    ),
    option(
        "--skip-nodes-with-system-pods",
        type=bool,
        default="true",
        metavar="true|false",
        help="As Cluster Autoscaler runs. With false, kube-system's pods are like any others.",
    ),
)


def policy_from(flags: dict[str, Any]) -> Policy:
    return Policy(
        Strategy(flags["strategy"]),
        flags["resources"],
        flags["ceiling"],
        flags["max_shared_cores"],
        flags["pool_label"],
        autoscaler_flags=AutoscalerFlags(
            flags["skip_nodes_with_local_storage"], flags["skip_nodes_with_system_pods"]
        ),
    )
