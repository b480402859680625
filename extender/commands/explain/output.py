"""`plimsoll explain`, as text."""

from collections import Counter

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from extender.commands.shared import words
from extender.commands.shared.bars import bar
from extender.logs import printable
from extender.scheduler.explanation import Candidate, Explanation, RecentPod
from extender.scheduler.extender_args import Outcome
from extender.scheduler.usage.model import Basis

_OUTCOMES = {
    Outcome.DECIDED: "Plimsoll chose {node}",
    Outcome.ADVISED: "Plimsoll advised {node}",
    Outcome.OBSERVED: "Plimsoll would have chosen {node}",
    Outcome.STEPPED_ASIDE: "Plimsoll stepped aside",
}
_COLUMNS = {"usage": "usage", "held": "+ held", "rate": "+ rate", "projected": "= total", "peak": "peak"}
# What the figures leave of 80 columns, for a resource's name and its bar.
_ROOM = 22
_NODES_LISTED = 10
_BASES: dict[str, str] = {
    Basis.LEARNED: "That was learned from the workload's other pods.",
    Basis.GUESSED: "That is a high guess, since no warm pod like it has been measured.",
    Basis.REQUESTS: "That goes by its requests, since nothing is being measured.",
}


def show_explanation(explanation: Explanation, console: Console) -> None:
    if explanation.recent_pods:
        _show_recent_pods(explanation.recent_pods, console)
    console.print(Text(printable(explanation.pod), "bold"))
    for sentence in _summary(explanation):
        console.print(Text(printable(sentence)))
    for place, candidate in enumerate(explanation.candidates, start=1):
        console.print()
        console.print(_heading(place, candidate))
        if candidate.score is not None:
            console.print(Padding(_sum(candidate.score, candidate.terms), (0, 0, 0, 3), expand=False))
        if candidate.lost_on:
            because = f": {candidate.lost_because}" if candidate.lost_because else ""
            lost = Text(printable(f"Lost on {candidate.lost_on}{because}."))
            console.print(Padding(lost, (0, 0, 0, 3), expand=False))
        if candidate.resources:
            figures = _figures(candidate, console, has_header=place == 1)
            console.print(Padding(figures, (0, 0, 0, 3), expand=False))


def _show_recent_pods(pods: tuple[RecentPod, ...], console: Console) -> None:
    nodes = Counter(pod.landed_on or pod.choice or "no node yet" for pod in pods)
    outcomes = Counter(pod.outcome.replace("_", " ") for pod in pods)
    how = ", ".join(f"{number:,} {outcome}" for outcome, number in outcomes.most_common())
    console.print(Text(printable(f"Plimsoll remembers {words.count(len(pods), 'pod')} of it ({how}):")))
    for node, number in nodes.most_common(_NODES_LISTED):
        console.print(Text(printable(f"{number:6,} on {node}")))
    if len(nodes) > _NODES_LISTED:
        console.print(f"       and the rest on {words.count(len(nodes) - _NODES_LISTED, 'other node')}")
    console.print("\nThe latest is:")


def _summary(explanation: Explanation) -> list[str]:
    winner = explanation.candidates[0].node if explanation.candidates else "nothing yet"
    what = _OUTCOMES[Outcome(explanation.outcome)].format(node=winner)
    among = f"{words.count(explanation.candidate_count, 'candidate')}, {explanation.strategy}"
    why = f": {explanation.reason}" if explanation.reason else ""
    sentences = [f"{what} {words.age(explanation.age_seconds)} ago ({among}){why}."]
    landing = (
        f"It landed on {explanation.landed_on}." if explanation.landed_on else "It has not been seen bound."
    )
    if difference := explanation.points_cooler:
        landing += (
            f" Plimsoll's choice was {abs(difference):.1f} points {'cooler' if difference > 0 else 'warmer'}."
        )
    sentences.append(landing)
    if explanation.workload:
        sentences.append(f"Its workload is {explanation.workload}, named from {explanation.workload_from}.")
    if explanation.demand:
        parts = (
            f"{r} {words.amount(r, d.amount)} (weight {d.weight:.0f}%)" for r, d in explanation.demand.items()
        )
        sentences.append(f"Its demand: {', '.join(parts)}.")
    if basis := _BASES.get(explanation.demand_from or ""):
        sentences.append(basis)
    if explanation.leaving_pods:
        old = words.count(explanation.leaving_pods, "old pod")
        sentences.append(f"It is part of a rollout, so usage leaves out {old}. The peak does not.")
    return sentences


def _heading(place: int, candidate: Candidate) -> Text:
    projection = (
        "no projection" if candidate.projection is None else f"projection {candidate.projection:.1f}%"
    )
    sample_age = candidate.sample_age_seconds
    sample = "no sample" if sample_age is None else f"sample {words.age(sample_age)} old"
    name = Text(f"{place}. {printable(candidate.node)}", "bold green" if place == 1 else "bold")
    pressure = f", pressure {candidate.pressure:.0f}%" if candidate.pressure >= 1 else ""
    return Text.assemble(name, f"  {projection}{pressure}, {sample}")


def _sum(score: float, terms: dict[str, float]) -> Text:
    parts = " + ".join(f"{points:,.1f} {name}" for name, points in terms.items())
    return Text(printable(f"Score {score:,.1f} = {parts}" if parts else "Score 0"))


def _figures(candidate: Candidate, console: Console, has_header: bool) -> Table:
    table = Table(
        box=None, pad_edge=False, padding=(0, 1), header_style="bright_black", show_header=has_header
    )
    table.add_column(no_wrap=True)
    for title in [*_COLUMNS.values(), "requested"]:
        table.add_column(title, justify="right", min_width=max(6, len(title)), no_wrap=True)
    table.add_column(no_wrap=True)
    names = {resource: words.shortened(resource, 14) for resource in candidate.resources}
    for resource, load in candidate.resources.items():
        figures = (f"{getattr(load, field):.1f}%" for field in [*_COLUMNS, "requested"])
        drawn = bar(console, _ROOM - max(map(len, names.values())), load.usage, more=load.held + load.rate)
        table.add_row(Text(names[resource]), *figures, drawn)
    return table
