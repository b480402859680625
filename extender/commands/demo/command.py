"""The flags and entry point of `plimsoll demo`."""

import signal
import sys

import click

from extender.commands.demo import demo as scenario
from extender.commands.demo.output import show_demo
from extender.commands.demo.sandbox.control_plane import control_plane
from extender.commands.demo.sandbox.programs import KUBERNETES_VERSION, control_plane_programs
from extender.commands.shared.help import command
from extender.commands.shared.printing import output_option, show


@command("plimsoll demo", "plimsoll demo -o json")
@output_option
def demo(output: str) -> None:
    """Compare a real kube-scheduler without and with Plimsoll.

    It runs a throwaway control plane on loopback, and never touches a cluster of yours. It needs Linux and
    the `sandbox` extra, and keeps the programs that it downloads in $XDG_CACHE_HOME/plimsoll
    (~/.cache/plimsoll).
    """
    # Exit through Python when the terminal closes, so that the temporary files are removed.
    signal.signal(signal.SIGHUP, lambda received, _frame: sys.exit(128 + received))

    def say(step: str) -> None:
        click.echo(step, err=True)

    programs = control_plane_programs()
    say(f"Starting etcd and Kubernetes {KUBERNETES_VERSION} on loopback")
    with control_plane(programs) as plane:
        result = scenario.run(plane, say)
    show(output, result, lambda console: show_demo(result, console))
