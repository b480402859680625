"""The flags and entry point of `plimsoll split`."""

from pathlib import Path
from typing import Any

import click

from extender import logs
from extender.clients.documents import name_of, read_only_document
from extender.commands.shared.cluster_source import ClusterSource, cluster_options
from extender.commands.shared.help import command
from extender.commands.shared.options import FILE
from extender.commands.shared.printing import output_option, show
from extender.commands.split import split as splitting
from extender.commands.split.output import show_split
from extender.commands.split.split_file import NO_NODES, as_problem, read_split_file
from extender.model.errors import reading


@command("plimsoll split examples/split.yaml")
@click.argument("file", type=FILE)
@output_option
@cluster_options
def split(file: Path, output: str, **flags: Any) -> None:
    """Divide a batch job among priced node pools, for the most profit or to meet a deadline.

    FILE describes the job and the pools, and may be - for standard input. The cluster is read only if a
    pool has a nodeSelector.
    """
    logs.configure("text", "warning")
    with reading(name_of(file)):
        split_file = read_split_file(read_only_document(file))
    snapshot = None
    if split_file.needs_a_cluster:
        snapshot = ClusterSource.from_flags(flags).read(with_samples=False)
    problem = as_problem(split_file, snapshot)
    for pool in problem.pools:
        if pool.limited_by == NO_NODES:
            logs.warning(
                "no node matches this pool, so it takes nothing; if it is scaled to zero, give it `free`",
                pool=pool.name,
            )
    result = splitting.split(problem)
    show(output, result, lambda console: show_split(result, console))
