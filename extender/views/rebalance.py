"""`plimsoll rebalance`, as text."""

from rich.console import Console
from rich.text import Text

from extender.logs import printable
from extender.rebalance.moves import Move, Rebalancing
from extender.views import words
from extender.views.report import show_levels


def show_rebalancing(rebalancing: Rebalancing, applying: bool, console: Console) -> None:
    moves = rebalancing.moves
    if not rebalancing.measured:
        console.print("There are no metrics, so this goes by requests, and cannot be applied.")
    console.print(f"{words.count(len(moves), 'move')} would help:" if moves else "No move would help enough.")
    for move in moves:
        console.print(Text(printable(f"  {move.namespace}/{move.pod}: {move.source} -> {move.to}")))
    if emptying := rebalancing.emptying:
        later = emptying.pods - sum(move.empties for move in moves)
        rest = f"The next run goes on with its other {words.count(later, 'pod')}."
        sentence = (
            f"{emptying.node} is spare. {rest if later else 'This empties it, for the autoscaler to remove.'}"
        )
        console.print(Text(printable(sentence)))
    for reason, count in rebalancing.not_emptied.items():
        console.print(Text(printable(f"{words.count(count, 'spare node')} cannot be emptied: {reason}.")))
    console.print()
    show_levels(rebalancing.before, rebalancing.after, "after", console)
    if rebalancing.left:
        console.print(f"\nLeft alone: {words.count(sum(rebalancing.left.values()), 'pod')}")
        for reason, count in rebalancing.left.items():
            console.print(Text(f"{count:7,}  {printable(reason)}"))
    if unchecked := rebalancing.unchecked:
        hint = "It may need to list PersistentVolumes and their claims."
        console.print(Text(printable(f"Not checked: {words.some(unchecked)}. {hint}")))
    if moves and rebalancing.measured and not applying:
        console.print("\nNothing was changed. --apply evicts these pods, one at a time.")


def describe_result(move: Move) -> str:
    return printable(
        f"{move.namespace}/{move.pod}: {move.result}{f' to {move.landed_on}' if move.landed_on else ''}"
    )
