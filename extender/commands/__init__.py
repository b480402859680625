"""The `plimsoll` command line. `extender.__main__` calls `main`, and no other package imports this one.

Each subcommand has a module or a folder with its flags, its logic and its output. In a folder, start with
`command.py`. `serve.py` runs the extender itself, and `shared/` has the flags and formatting that several
subcommands use.
"""

import gc
from typing import Any

import click

from extender import __version__
from extender.commands.demo.command import demo
from extender.commands.explain.command import explain
from extender.commands.plan.command import plan
from extender.commands.rebalance.command import rebalance
from extender.commands.report.command import report
from extender.commands.rightsize.command import rightsize
from extender.commands.scheduler_config import scheduler_config
from extender.commands.serve import serve
from extender.commands.snapshot import snapshot
from extender.commands.split.command import split
from extender.commands.top.command import top
from extender.logs import printable
from extender.model.errors import PlimsollError


class _Commands(click.Group):
    """A command group that reports expected errors in one line, without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PlimsollError as error:
            raise click.ClickException(printable(str(error))) from None
        except MemoryError:
            raise click.ClickException("there is not enough memory for this input") from None


@click.group(
    cls=_Commands,
    commands=[
        serve,
        scheduler_config,
        demo,
        top,
        explain,
        snapshot,
        report,
        rightsize,
        plan,
        rebalance,
        split,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  plimsoll demo",
)
@click.version_option(__version__, prog_name="plimsoll")
def main() -> None:
    """A kube-scheduler extender that places pods by the measured utilization of nodes."""
    # Reading a cluster makes millions of objects and no cycles, so frequent collections only cost time.
    gc.set_threshold(100_000)
