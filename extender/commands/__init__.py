"""The `plimsoll` command line. `extender.__main__` calls `main`, and no other package imports this one.

Each subcommand has a module or a folder with its flags, its logic and its output. In a folder, start with
`command.py`. `serve.py` runs the extender itself, and `shared/` has the flags and formatting that several
subcommands use.

A subcommand is imported only when it runs, because the imports take longer than most commands' work.
"""

import gc
import pkgutil
from typing import Any, NamedTuple

import click

from extender import __version__
from extender.logs import printable
from extender.model.errors import PlimsollError


class Subcommand(NamedTuple):
    """A command that can be listed without being imported."""

    path: str
    """MODULE:NAME, under this package."""
    summary: str
    """Its line in `plimsoll --help`."""

    def load(self) -> click.Command:
        command: click.Command = pkgutil.resolve_name(f"{__name__}.{self.path}")
        return command


SUBCOMMANDS = {
    "demo": Subcommand("demo.command:demo", "Compare a real kube-scheduler without and with Plimsoll."),
    "explain": Subcommand("explain.command:explain", "Show why a recent pod went where it did."),
    "plan": Subcommand("plan.command:plan", "Say whether a manifest's pods would run, and where."),
    "rebalance": Subcommand("rebalance.command:rebalance", "Evict a few pods to cool, empty or level nodes."),
    "report": Subcommand("report.command:report", "Say whether Plimsoll would mean cooler, or fewer, nodes."),
    "rightsize": Subcommand("rightsize.command:rightsize", "List the changes to requests that free nodes."),
    "scheduler-config": Subcommand(
        "scheduler_config:scheduler_config", "Print kube-scheduler's configuration."
    ),
    "serve": Subcommand("serve:serve", "Run the extender that kube-scheduler calls."),
    "snapshot": Subcommand("snapshot:snapshot", "Print nodes, pods and their usage, for --snapshot."),
    "split": Subcommand("split.command:split", "Divide a job over priced pools."),
    "top": Subcommand("top.command:top", "Show how full each node is."),
}


class _Commands(click.Group):
    """A group that imports the chosen command, and reports expected errors in one line."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, _placeholder, rest = super().resolve_command(ctx, args)
        return name, SUBCOMMANDS[name].load() if name else None, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PlimsollError as error:
            raise click.ClickException(printable(str(error))) from None
        except MemoryError:
            raise click.ClickException("there is not enough memory for this input") from None


@click.group(
    cls=_Commands,
    # Placeholders, which are enough for the help, for shell completion and for suggesting a name.
    commands=[click.Command(name, short_help=command.summary) for name, command in SUBCOMMANDS.items()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  plimsoll demo",
)
@click.version_option(__version__, prog_name="plimsoll")
def main() -> None:
    """A kube-scheduler extender that places pods by the measured utilization of nodes."""
    # Reading a cluster makes millions of objects and no cycles, so frequent collections only cost time.
    gc.set_threshold(100_000)
