"""`plimsoll rebalance`, as text."""

from collections import Counter
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from extender.commands.rebalance.single_run import Move, RebalanceResult
from extender.commands.shared import words
from extender.commands.shared.levels import show_levels
from extender.logs import printable
from extender.model.disruption.not_evictable import LIFTED_BY_ALWAYS, NotEvictable, with_fix
from extender.scheduler.eviction.eligibility import EvictionLimits
from extender.scheduler.eviction.journal import Purpose

_WARNINGS_SHOWN = 3


def show_result(result: RebalanceResult, limits: EvictionLimits, applied: bool, console: Console) -> None:
    """Print the moves, the utilization before and after them, and the pods that were left alone."""
    _show_moves(result, limits, applied, console)
    _show_warnings(result, console)
    _show_spare_nodes(result, console)
    console.print()
    show_levels(result.before, result.after, "after", console)
    _show_pods_left(result, console)
    if result.moves and result.measured and not applied:
        console.print("\nNothing was changed. --apply evicts these pods, one at a time.")


def describe_progress(move: Move) -> str:
    """The line that --apply prints as soon as a move has a result."""
    line = f"{move.namespace}/{move.pod}: {move.result}"
    if move.landed_on:
        line += f" to {move.landed_on}"
    return printable(line)


def _show_moves(result: RebalanceResult, limits: EvictionLimits, applied: bool, console: Console) -> None:
    if not result.measured:
        console.print("There are no metrics, so this goes by requests, and cannot be applied.")
    if not result.moves:
        console.print("No move would help enough." if result.movable else "No pod may be moved.")
        for advice in _advice(result, limits):
            console.print(Text(advice))
        return
    console.print(f"{words.count(len(result.moves), 'move')} {'tried' if applied else 'would help'}:")
    for move in result.moves:
        note = str(move.reason)
        if move.tolerates_downtime:
            note += ", plimsoll/evict: always"
        route = f"{move.source} -> {move.landed_on or move.to}"
        console.print(Text(printable(f"  {move.namespace}/{move.pod}: {route} ({note})")))
    if not applied and any(move.reason is Purpose.LEVELLING for move in result.moves):
        console.print("--watch would not make the levelling moves.")


def _show_warnings(result: RebalanceResult, console: Console) -> None:
    for warning in result.warnings[:_WARNINGS_SHOWN]:
        words.say(console, warning)
    hidden = len(result.warnings) - _WARNINGS_SHOWN
    if hidden > 0:
        console.print(f"The JSON has {words.count(hidden, 'more warning')}.")
    if result.broken_nodes:
        nodes = words.list_names(result.broken_nodes)
        console.print(Text(printable(f"Pods do not become Ready on {nodes}, so none is moved there.")))


def _show_spare_nodes(result: RebalanceResult, console: Console) -> None:
    moved_from = Counter(move.source for move in result.moves if move.empties and move.is_made)
    last = result.emptying
    for node, moved in moved_from.items():
        if last and last.node == node and last.pods != moved:
            outcome = f"The next run goes on with its other {words.count(last.pods - moved, 'pod')}."
        else:
            outcome = "This empties it, for the autoscaler to remove."
        words.say(console, f"{node} is spare. {outcome}")
    if moved_from:
        words.say(
            console, "That goes by use now. `plimsoll report` goes by the history, and may keep more nodes."
        )
    for reason, count in result.not_emptied.items():
        console.print(Text(printable(f"{words.count(count, 'spare node')} cannot be emptied: {reason}.")))


def _show_pods_left(result: RebalanceResult, console: Console) -> None:
    if result.left:
        console.print(f"\nLeft alone: {words.count(sum(result.left.values()), 'pod')}")
        for reason, count in result.left.items():
            console.print(Text(f"{count:7,}  {printable(with_fix(reason))}"))
    if result.unchecked:
        hint = "It may need to list PersistentVolumes and their claims."
        console.print(Text(printable(f"Not checked: {words.list_names(result.unchecked)}. {hint}")))


def _advice(result: RebalanceResult, limits: EvictionLimits) -> Iterator[str]:
    """What would let more pods move, for a run that found no move."""
    if count := result.left.get(NotEvictable.OTHER_SCHEDULER):
        yield (
            f"{words.count(count, 'pod')} must first opt in. Set schedulerName: {limits.scheduler_name} "
            "in the workload's pod template, or name their scheduler with --scheduler-name."
        )
    if count := sum(result.left.get(reason, 0) for reason in LIFTED_BY_ALWAYS):
        yield (
            f'The annotation plimsoll/evict: "always" would admit {words.count(count, "more pod")}. '
            "Set it where a workload can bear to be a pod short, and to lose that pod's local data."
        )
