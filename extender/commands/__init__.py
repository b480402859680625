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


_BY_TASK = {
    "Schedule pods": {
        "serve": Subcommand("serve:serve", "Run the extender that kube-scheduler calls."),
        "scheduler-config": Subcommand(
            "scheduler_config:scheduler_config", "Print kube-scheduler's configuration."
        ),
        "rebalance": Subcommand(
            "rebalance.command:rebalance", "Evict a few pods from hot or unneeded nodes."
        ),
    },
    "Ask a running Plimsoll": {
        "top": Subcommand("top.command:top", "Show how full each node is."),
        "explain": Subcommand("explain.command:explain", "Show why a pod was placed on its node."),
    },
    "Find savings, with nothing installed": {
        "report": Subcommand("report.command:report", "Estimate what Plimsoll would do for a cluster."),
        "rightsize": Subcommand("rightsize.command:rightsize", "Recommend requests that cut the bill."),
        "snapshot": Subcommand("snapshot:snapshot", "Save a cluster and its usage, for --snapshot."),
    },
    "Plan ahead": {
        "plan": Subcommand("plan.command:plan", "Say whether a manifest's pods would run, and where."),
        "split": Subcommand("split.command:split", "Divide a batch job among priced node pools."),
    },
    "Try it without a cluster": {
        "demo": Subcommand("demo.command:demo", "Compare a real kube-scheduler without and with Plimsoll."),
    },
}
SUBCOMMANDS = {name: command for task in _BY_TASK.values() for name, command in task.items()}


class _Commands(click.Group):
    """A group that lists commands by task, imports the chosen one, and gives expected errors one line."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, SUBCOMMANDS))
        for task, commands in _BY_TASK.items():
            with formatter.section(task):
                formatter.write_dl(
                    [(name.ljust(width), command.summary) for name, command in commands.items()]
                )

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
    # Placeholders, which are enough for shell completion and for suggesting a name.
    commands=[click.Command(name, short_help=command.summary) for name, command in SUBCOMMANDS.items()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Run `plimsoll COMMAND --help` for a command's flags and examples.",
)
@click.version_option(__version__, prog_name="plimsoll")
def main() -> None:
    """A kube-scheduler extender that places pods by the measured utilization of nodes."""
    # Reading a cluster makes millions of objects and no cycles, so frequent collections only cost time.
    gc.set_threshold(100_000)
