"""`plimsoll demo`"""

import signal
import sys

import click

from extender.cli.options import output_option, show
from extender.views.comparison import show_demo


@click.command(epilog="\b\nExample:\n  plimsoll demo -o json")
@output_option
def demo(output: str) -> None:
    """Compare stock and Plimsoll under a real kube-scheduler.

    It runs a throwaway control plane on loopback, and never touches a cluster of yours.
    """
    # No other command loads the sandbox.
    from extender.sandbox import demo as scenario
    from extender.sandbox.control_plane import control_plane
    from extender.sandbox.programs import KUBERNETES_VERSION, control_plane_programs

    signal.signal(signal.SIGHUP, lambda received, _frame: sys.exit(128 + received))

    def say(step: str) -> None:
        click.echo(step, err=True)

    programs = control_plane_programs()
    say(f"Starting etcd and Kubernetes {KUBERNETES_VERSION} on loopback")
    with control_plane(programs) as plane:
        result = scenario.run(plane, say)
    show(output, result, lambda console: show_demo(result, console))
