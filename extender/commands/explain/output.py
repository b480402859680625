"""`plimsoll explain`, as text."""

from collections import Counter

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from extender.commands.shared import words
from extender.commands.shared.bars import bar
from extender.logs import printable
from extender.scheduler.extender_args import CallOutcome
from extender.scheduler.results.explanation import Basis, Candidate, Explanation, RecentPod

_OUTCOME_SENTENCES = {
    CallOutcome.DECIDED: "Plimsoll chose {node}",
    CallOutcome.ADVISED: "Plimsoll advised {node}",
    CallOutcome.OBSERVED: "Plimsoll would have chosen {node}",
    CallOutcome.STEPPED_ASIDE: "Plimsoll fell back to the default scheduler",
}
# The title of the column for each field of `ResourceLoad`.
_COLUMNS = {
    "usage": "usage",
    "held": "+ held",
    "rate": "+ pod",
    "projected": "= total",
    "peak": "peak",
    "requested": "requested",
}
# What the figures leave of an 80-column terminal.
_NAME_AND_BAR_WIDTH = 22
_NODES_LISTED = 10
_BASIS_SENTENCES: dict[str, str] = {
    Basis.LEARNED: "This is learned from the workload's other pods.",
    Basis.GUESSED: "This is a high guess, since no similar pod has been measured after warm-up.",
    Basis.REQUESTS: "This is what it requests, since no usage is being measured.",
}


def show_explanation(explanation: Explanation, console: Console) -> None:
    """Print a summary of the decision, and then each candidate with its score and figures."""
    if explanation.recent_pods:
        _show_recent_pods(explanation.recent_pods, console)
    console.print(Text(printable(explanation.pod), "bold"))
    for sentence in _summary(explanation):
        words.say(console, sentence)
    for place, candidate in enumerate(explanation.candidates, start=1):
        console.print()
        console.print(_heading(place, candidate))
        if candidate.score is not None:
            console.print(_indented(_score_as_sum(candidate.score, candidate.terms)))
        if candidate.lost_on:
            why_it_lost = f"Lost on {candidate.lost_on}: {candidate.lost_because}."
            console.print(_indented(Text(printable(why_it_lost))))
        if candidate.resources:
            console.print(_indented(_resource_table(candidate, console, has_header=place == 1)))
    console.print()
    if explanation.landed_on:
        words.say(console, f"To see its node now: plimsoll top {explanation.landed_on}")
    else:
        namespace, _, name = explanation.pod.partition("/")
        words.say(console, f"To see its events: kubectl -n {namespace} describe pod {name}")


def _indented(content: Text | Table) -> Padding:
    return Padding(content, (0, 0, 0, 3), expand=False)


def _show_recent_pods(pods: tuple[RecentPod, ...], console: Console) -> None:
    nodes = Counter(pod.landed_on or pod.choice or "no node yet" for pod in pods)
    outcomes = Counter(
        "fell back" if pod.outcome == CallOutcome.STEPPED_ASIDE else pod.outcome for pod in pods
    )
    by_outcome = ", ".join(f"{number:,} {outcome}" for outcome, number in outcomes.most_common())
    console.print(
        Text(
            printable(f"Plimsoll remembers {words.count(len(pods), 'pod')} of this workload ({by_outcome}):")
        )
    )
    for node, number in nodes.most_common(_NODES_LISTED):
        console.print(Text(printable(f"{number:6,} on {node}")))
    if len(nodes) > _NODES_LISTED:
        console.print(f"       and the rest on {words.count(len(nodes) - _NODES_LISTED, 'other node')}")
    console.print("\nThe latest is:")


def _summary(explanation: Explanation) -> list[str]:
    winner = explanation.candidates[0].node if explanation.candidates else "nothing yet"
    what = _OUTCOME_SENTENCES[CallOutcome(explanation.outcome)].format(node=winner)
    among = f"{words.count(explanation.candidate_count, 'feasible node')}, strategy {explanation.strategy}"
    why = f": {explanation.reason}" if explanation.reason else ""
    sentences = [f"{what} {words.age(explanation.age_seconds)} ago ({among}){why}."]
    if explanation.landed_on:
        landing = f"It was bound to {explanation.landed_on}."
    else:
        landing = "Plimsoll has not seen it bound to a node."
    if difference := explanation.points_cooler:
        comparison = "cooler" if difference > 0 else "warmer"
        landing += f" Plimsoll's choice was {abs(difference):.1f} points {comparison}."
    sentences.append(landing)
    if explanation.workload:
        sentences.append(f"Workload: {explanation.workload} (from {explanation.workload_from}).")
    if explanation.demand:
        parts = (
            f"{resource} {words.amount(resource, demand.amount)} (weight {demand.weight:.0f}%)"
            for resource, demand in explanation.demand.items()
        )
        sentences.append(f"Expected use: {', '.join(parts)}.")
    if explanation.demand_from in _BASIS_SENTENCES:
        sentences.append(_BASIS_SENTENCES[explanation.demand_from])
    if explanation.leaving_pods:
        old = words.count(explanation.leaving_pods, "old pod")
        sentences.append(f"It is part of a rollout, so `usage` leaves out {old}, but `peak` does not.")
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


def _score_as_sum(score: float, terms: dict[str, float]) -> Text:
    parts = " + ".join(f"{points:,.1f} {name}" for name, points in terms.items())
    return Text(printable(f"Score {score:,.1f} = {parts}" if parts else "Score 0"))


def _resource_table(candidate: Candidate, console: Console, has_header: bool) -> Table:
    table = Table(
        box=None, pad_edge=False, padding=(0, 1), header_style="bright_black", show_header=has_header
    )
    table.add_column(no_wrap=True)
    for title in _COLUMNS.values():
        table.add_column(title, justify="right", min_width=max(6, len(title)), no_wrap=True)
    table.add_column(no_wrap=True)
    names = {resource: words.shortened(resource, 14) for resource in candidate.resources}
    bar_width = _NAME_AND_BAR_WIDTH - max(len(name) for name in names.values())
    for resource, load in candidate.resources.items():
        figures = [f"{getattr(load, field):.1f}%" for field in _COLUMNS]
        usage_bar = bar(console, bar_width, load.usage, more=load.held + load.rate)
        table.add_row(Text(names[resource]), *figures, usage_bar)
    return table
