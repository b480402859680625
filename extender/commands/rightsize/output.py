"""`plimsoll rightsize`, as text. The report's page uses its sentences and rows too."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial

import yaml
from rich.console import Console
from rich.table import Table
from rich.text import Text

from extender.commands.rightsize.patches import Json
from extender.commands.rightsize.results import FromTo, RequestChange, Rightsizing
from extender.commands.shared import words
from extender.logs import printable
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.cache.queries.spare import ScaleDownLimit

_NEXT_STEP = (
    "Add `-o patch` for patches that kubectl or kustomize can apply. Under the default scheduler, smaller "
    "requests can make hot nodes, so opt these workloads in to Plimsoll first."
)
_LIMITS = {
    ScaleDownLimit.REQUESTS: "the requests would still leave too little room",
    ScaleDownLimit.USAGE: "the rest would then run too hot",
    ScaleDownLimit.CONSTRAINTS: "some pods or nodes must stay where they are",
    ScaleDownLimit.LAST_NODE: "each zone keeps a node",
    ScaleDownLimit.UNKNOWN: "too much of the use is unknown",
}


def headline(result: Rightsizing) -> str:
    raised = len({change.workload for change in result.changes if change.raised})
    if not result.nodes_freed:
        uses = "uses more than it requests" if raised == 1 else "use more than they request"
        text = "No change of requests would free a node."
        return f"{text} {words.count(raised, 'workload')} {uses}." if raised else text
    worth = f", worth {result.monthly_saving:,.0f} a month" if result.monthly_saving else ""
    cut, nodes = words.count(result.changed_workloads, "workload"), words.count(result.nodes, "node")
    return f"Changing the requests of {cut} frees {result.nodes_freed:,} of {nodes}{worth}."


def summary(result: Rightsizing) -> list[str]:
    sentences, remaining = [], result.heat
    if result.nodes_freed:
        days = f"{words.hours_or_days(result.judged_hours)} to {words.day(result.end)}"
        hot = (
            f", and run hot for about {words.hours(remaining.hot_node_hours)}"
            if remaining.hot_node_hours
            else ""
        )
        peak = f"peaked {words.between(remaining.peak_range)} under Plimsoll"
        sentences.append(
            f"Over the {days}, the rest would have {peak}{hot}. The ceiling is {result.ceiling:g}%."
        )
    if spare := result.spare_nodes:
        nodes = words.count(spare, "more node" if result.nodes_freed else "node")
        sentences.append(f"{nodes} could go with no change at all.")
    for pool in result.by_pool:
        where = f" in {pool.name}" if len(result.by_pool) > 1 else ""
        if pool.more_nodes_needed:
            sentences.append(
                f"The raises would cost about {words.count(pool.more_nodes_needed, 'node')}{where}."
            )
        elif not result.nodes_freed or pool.limited_by is ScaleDownLimit.UNKNOWN:
            sentences.append(f"No more could go{where}, since {_LIMITS[pool.limited_by]}.")
    return sentences


def titles(result: Rightsizing) -> list[str]:
    """The table's column headings."""
    headings = ["Workload", "CPU", "Memory"]
    if any(change.hpa_target for change in result.changes):
        headings.append("HPA")
    headings.append("Frees")
    if result.monthly_saving:
        headings.append("Saves")
    return headings


def rows(result: Rightsizing) -> list[list[str]]:
    """A container is named only where its workload has several changes, or it has no patch."""
    counts = Counter(change.workload for change in result.changes)
    return [
        [_cells(change, counts[change.workload] > 1)[title] for title in titles(result)]
        for change in result.changes
    ]


def _cells(change: RequestChange, names_container: bool) -> dict[str, str]:
    def from_to(resource: str, amounts: FromTo | None) -> str:
        return (
            f"{words.amount(resource, amounts.old)} to {words.amount(resource, amounts.to)}"
            if amounts
            else ""
        )

    name = change.workload.replace("/Deployment/", "/")
    if names_container or change.no_patch:
        name += f" ({change.container})"
    if change.raised:
        name += " ^"
    if change.no_patch:
        name += " *"
    return {
        "Workload": name,
        "CPU": from_to(CPU, change.cpu),
        "Memory": from_to(MEMORY, change.memory),
        "HPA": f"{change.hpa_target.old} to {change.hpa_target.to}%" if change.hpa_target else "",
        "Frees": f"+{change.nodes_freed}" if change.nodes_freed else "",
        "Saves": f"{change.monthly_saving:,.0f}" if change.monthly_saving else "",
    }


def notes(result: Rightsizing) -> list[str]:
    changes, sentences = result.changes, []
    if result.nodes_freed:
        sentences.append("Each line frees its nodes together with those above it.")
    elif any(change.raised for change in changes) and any(
        change.needed and not change.raised for change in changes
    ):
        sentences.append("The cuts make room for the raises.")
    if any(change.raised for change in changes):
        sentences.append("^ uses more than it requests, which is what makes nodes hot.")
    sentences += [
        f"* {change.workload} ({change.container}) has no patch: {change.no_patch}."
        for change in changes
        if change.no_patch
    ]
    held = {change.workload: change.held_back_by for change in changes if change.held_back_by}
    return sentences + [f"{workload} goes no further, or {reason}." for workload, reason in held.items()]


def caveats(result: Rightsizing) -> list[str]:
    sentences = [
        f"The advice comes from {words.hours_or_days(result.history_hours)} of use, so a longer cycle, such "
        "as a month's end, was not seen. The nodes were counted in a backtest that took its advice from the "
        "first half alone, and played the second half against it."
    ]
    if result.unread:
        sentences.append(
            f"These kinds were not read, and the advice takes there to be none: {', '.join(result.unread)}. "
            "Read the cluster with permission to list them, or use a file from `plimsoll snapshot`."
        )
    if result.lacks_oom_source:
        sentences.append(
            "No source of OOM kills is scraped, so memory may be cut for a container that was OOM-killed in "
            "an earlier pod. Scrape kube_pod_container_status_last_terminated_reason from kube-state-metrics."
        )
    return sentences


def show_rightsizing(result: Rightsizing, lists_all: bool, console: Console) -> None:
    say = partial(words.say, console)
    say(headline(result), "bold")
    if sentences := summary(result):
        say(" ".join(sentences))
    if result.changes:
        console.print("", _table(result), "")
    for note in notes(result):
        say(note)
    if (others := result.other_workloads) and not lists_all:
        more = (
            words.count(result.more_nodes_with_all, "more node")
            if result.more_nodes_with_all
            else "no further node"
        )
        say(f"--all adds {words.count(others, 'workload')}, whose advice would free {more}.")
    if result.left:
        _show_left(result, lists_all, console)
    console.print()
    for caveat in caveats(result):
        say(caveat)
    if any(not change.no_patch for change in result.changes):
        say(_NEXT_STEP)


def _table(result: Rightsizing) -> Table:
    table = Table(*titles(result), box=None, pad_edge=False)
    table.columns[0].overflow = "fold"
    for column in table.columns[1:]:
        column.justify, column.no_wrap = "right", True
    for row in rows(result):
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


def _show_left(result: Rightsizing, lists_all: bool, console: Console) -> None:
    by_reason = defaultdict(list)
    for left in result.left:
        by_reason[left.reason].append(left.workload)
    console.print("\nLeft as they are:", style="bold")
    for reason, names in by_reason.items():
        words.say(console, f"{words.list_names(names, len(names) if lists_all else 5)}: {reason}.", indent=2)


def as_yaml(result: Rightsizing, patches: Iterable[Json]) -> str:
    """Advice without a patch is in comments, so that it is not lost."""
    sentences = [
        headline(result),
        *(note for note in notes(result) if note.startswith("*")),
        *caveats(result)[1:],
    ]
    comments = "".join(f"# {printable(line.removeprefix('* '))}\n" for line in sentences)
    return comments + yaml.safe_dump_all(patches, sort_keys=False)
