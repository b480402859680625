"""`plimsoll snapshot`: save a cluster as a file that the other commands read with --snapshot."""

import json
from typing import Any

import click
import msgspec

from extender import logs
from extender.commands.shared.cluster_source import cluster_options
from extender.commands.shared.help import command
from extender.commands.shared.sources import Sources, history_option, usage_options, window_options
from extender.model.admission.kinds import KINDS
from extender.snapshot.export import as_list


@command("plimsoll snapshot --window 5m > cluster.json")
@cluster_options
@usage_options
@window_options
@history_option
def snapshot(window: float, poll_interval: float, history: float | None, **flags: Any) -> None:
    """Print the cluster and its usage as JSON, which other commands can read with --snapshot.

    It has only the fields that Plimsoll reads. That includes names, node labels and node addresses, but no
    environment variables, commands or images.
    """
    logs.configure("text", "info")
    sources = Sources.from_flags(flags)
    snapshot = sources.with_usage_history(sources.snapshot(window, poll_interval), history)
    objects = as_list(sources.with_rightsizing_data(snapshot, KINDS))
    # The standard library is several times slower when it indents.
    click.echo(msgspec.json.format(json.dumps(objects), indent=1))
