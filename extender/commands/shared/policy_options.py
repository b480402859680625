"""The flags that set the `Policy` by which nodes are chosen."""

from functools import partial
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

_placement_option = partial(option, heading="Placement")

policy_options = together(
    _placement_option(
        "--strategy",
        type=click.Choice([strategy.value for strategy in Strategy]),
        default=Policy.strategy.value,
        help="level spreads load evenly, shrink also leaves unneeded nodes to empty, pack fills nodes by "
        "requests, and none leaves pods to kube-scheduler. plimsoll/strategy on a pod or pool overrides it.",
    ),
    _placement_option(
        "--pool-label",
        metavar="LABEL",
        show_default="the cloud provider's",
        callback=parsed_by(parse_label_key),
        help="The node label whose value names a node's pool.",
    ),
    _placement_option(
        "--resources",
        default=",".join(Policy.resources),
        metavar="LIST",
        callback=parsed_by(parse_resources),
        help="The resources whose utilization is evened out, such as cpu,memory,nvidia.com/gpu.",
    ),
    _placement_option(
        "--ceiling",
        default=f"{Policy.ceiling:.0%}",
        metavar="PERCENT",
        callback=parsed_by(parse_share),
        help="A node is hot above this utilization. Nodes that a pod would make hot are ranked lower.",
    ),
    _placement_option(
        "--max-shared-cores",
        type=click.IntRange(0),
        metavar="N",
        show_default="no limit",
        help="How many of a node's cores pinned pods may share at once.",
    ),
    _placement_option(
        "--skip-nodes-with-local-storage",
        type=bool,
        default="true",
        metavar="true|false",
        help="Match Cluster Autoscaler's flag. If true, a hostPath or emptyDir blocks scale-down.",
    ),
    _placement_option(
        "--skip-nodes-with-system-pods",
        type=bool,
        default="true",
        metavar="true|false",
        help="Match Cluster Autoscaler's flag. If true, kube-system's pods can block scale-down.",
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
