"""`plimsoll split`, as text."""

from rich.console import Console

from extender.commands.shared import words
from extender.commands.shared.columns import show_columns
from extender.commands.split.split import Split


def show_split(split: Split, console: Console) -> None:
    plan = "The cheapest plan within the deadline" if split.pay is None else "The best plan"
    rounds = words.count(split.rounds, "round")
    words.say(console, f"{plan} costs {_money(split.cost)} and takes {split.hours:g} h, in {rounds}.", "bold")
    rows = [
        [pool.name, f"{pool.replicas:,}", f"{pool.slots:,}", f"{pool.fits:,}", _money(pool.cost)]
        for pool in split.pools
    ]
    console.print()
    show_columns(console, ["pool", "replicas", "at once", "room for", "cost"], rows, "<>>>>")
    console.print()
    if split.pay is not None and split.profit is not None:
        earnings = f"It earns {_money(split.pay)}, for a profit of {_money(split.profit)}."
        words.say(console, f"{earnings} Its balance is {split.balance:.3f} and its value {split.value:.3f}.")
        if not split.any_plan_pays:
            words.say(console, "No plan makes a profit, so this is the one with the best balance.")
    words.say(console, 'Next, run a Job per pool: "replicas" is completions, "at once" is parallelism.')


def _money(amount: float) -> str:
    return f"{amount:.2g}" if 0 < abs(amount) < 0.1 else f"{amount:,.2f}"
