"""`plimsoll split`, as text."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from extender.commands.shared import words
from extender.commands.split.split import Split


def show_split(split: Split, console: Console) -> None:
    table = Table("pool", "replicas", "slots", "fit at once", "cost", box=None, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    for pool in split.pools:
        figures = (f"{count:,}" for count in (pool.replicas, pool.slots, pool.fits))
        table.add_row(Text(words.shortened(pool.name, 32)), *figures, _money(pool.cost))
    console.print(table)
    console.print(
        f"\n{words.count(split.rounds, 'round')}, {split.hours:g} h in all. Cost {_money(split.cost)}."
    )
    if split.pay is None or split.profit is None:
        console.print("This is the cheapest plan within the deadline.")
        return
    earnings = f"Pay {_money(split.pay)}, profit {_money(split.profit)}."
    console.print(f"{earnings} Balance {split.balance:.3f}, value {split.value:.3f}.")
    if not split.any_plan_pays:
        console.print("No plan pays, so this is the one that leaves the pools best balanced.")


def _money(amount: float) -> str:
    return f"{amount:.2g}" if 0 < abs(amount) < 0.1 else f"{amount:,.2f}"
