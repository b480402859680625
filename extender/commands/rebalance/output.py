"""`plimsoll rebalance`, as text."""

from collections import Counter
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from extender.commands.rebalance.single_run import Move, Rebalancing
from extender.commands.shared import words
from extender.commands.shared.levels import show_levels
from extender.logs import printable
from extender.scheduler.eviction.eligibility import LIFTED_BY_ALWAYS, EvictionLimits
from extender.scheduler.eviction.journal import Purpose

_WARNINGS_SHOWN = 3


def show_rebalancing(
    rebalancing: Rebalancing, limits: EvictionLimits, applying: bool, console: Console
) -> None:
    _show_moves(rebalancing, limits, applying, console)
    console.print()
    show_levels(rebalancing.before, rebalancing.after, "after", console)
    _show_pods_left(rebalancing, console)
    if rebalancing.moves and rebalancing.measured and not applying:
        console.print("\nNothing was changed. --apply evicts these pods, one at a time.")


def _show_moves(rebalancing: Rebalancing, limits: EvictionLimits, applying: bool, console: Console) -> None:
    moves = rebalancing.moves
    if not rebalancing.measured:
        console.print("There are no metrics, so this goes by requests, and cannot be applied.")
    if moves:
        console.print(f"{words.count(len(moves), 'move')} {'tried' if applying else 'would help'}:")
    else:
        console.print("No move would help enough." if rebalancing.movable else "No pod may be moved.")
        for advice in _advice(rebalancing, limits):
            console.print(Text(advice))
    for move in moves:
        notes = [move.reason, *(["plimsoll/evict: always"] if move.tolerates_downtime else [])]
        route = f"{move.source} -> {move.landed_on or move.to}"
        console.print(Text(printable(f"  {move.namespace}/{move.pod}: {route} ({', '.join(notes)})")))
    if not applying and any(move.reason is Purpose.LEVELLING for move in moves):
        console.print("--watch would not make the levelling moves.")
    for warning in rebalancing.warnings[:_WARNINGS_SHOWN]:
        words.say(console, warning)
    if more := len(rebalancing.warnings[_WARNINGS_SHOWN:]):
        console.print(f"The JSON has {words.count(more, 'more warning')}.")
    if broken := rebalancing.broken_nodes:
        console.print(
            Text(printable(f"Pods do not become Ready on {words.some(broken)}, so none is moved there."))
        )
    _show_spare_nodes(rebalancing, console)


def _show_spare_nodes(rebalancing: Rebalancing, console: Console) -> None:
    moved_from = Counter(move.source for move in rebalancing.moves if move.empties and move.is_made)
    last = rebalancing.emptying
    for node, moved in moved_from.items():
        later = last.pods - moved if last and last.node == node else 0
        rest = f"The next run goes on with its other {words.count(later, 'pod')}."
        words.say(
            console, f"{node} is spare. {rest if later else 'This empties it, for the autoscaler to remove.'}"
        )
    if moved_from:
        words.say(
            console, "That goes by use now. `plimsoll report` goes by the history, and may keep more nodes."
        )
    for reason, count in rebalancing.not_emptied.items():
        console.print(Text(printable(f"{words.count(count, 'spare node')} cannot be emptied: {reason}.")))


def _show_pods_left(rebalancing: Rebalancing, console: Console) -> None:
    if rebalancing.left:
        console.print(f"\nLeft alone: {words.count(sum(rebalancing.left.values()), 'pod')}")
        for reason, count in rebalancing.left.items():
            console.print(Text(f"{count:7,}  {printable(reason)}"))
    if unchecked := rebalancing.unchecked:
        hint = "It may need to list PersistentVolumes and their claims."
        console.print(Text(printable(f"Not checked: {words.some(unchecked)}. {hint}")))


def _advice(rebalancing: Rebalancing, limits: EvictionLimits) -> Iterator[str]:
    left = rebalancing.left
    if count := left.get(limits.of_another_scheduler):
        yield (
            f"{words.count(count, 'pod')} must first opt in. Set schedulerName: {limits.scheduler_name} "
            "in the workload's pod template, or name their scheduler with --scheduler-name."
        )
    if count := sum(left.get(reason, 0) for reason in LIFTED_BY_ALWAYS):
        yield (
            f'The annotation plimsoll/evict: "always" would admit {words.count(count, "more pod")}. '
            "Set it where a workload can bear to be a pod short, and to lose that pod's local data."
        )


def describe_result(move: Move) -> str:
    return printable(
        f"{move.namespace}/{move.pod}: {move.result}{f' to {move.landed_on}' if move.landed_on else ''}"
    )
