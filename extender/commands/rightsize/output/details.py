"""The sections after the summary: the changes, their totals, the blockers, and what is left alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from extender.commands.rightsize.output.section import Entry, Section, count_of_nodes, money, short_name
from extender.commands.rightsize.results import (
    Blocker,
    ContainerAdvice,
    FromTo,
    RequestChange,
    Rightsizing,
    SettingsUsed,
    UnchangedWorkload,
)
from extender.commands.shared import words
from extender.model.disruption.autoscalers import Cause
from extender.model.quantity import CPU, MEMORY

RAISED = "^"
_NAMES_SHOWN = 5
_CAUSES = {
    Cause.NODE_ANNOTATION: "Nodes annotated to stay",
    Cause.NOT_SAFE_TO_EVICT: "Pods annotated as not safe to evict",
    Cause.DO_NOT_DISRUPT: "Pods annotated do-not-disrupt",
    Cause.NO_CONTROLLER: "Pods with no controller",
    Cause.CUSTOM_CONTROLLER: "Pods of a custom controller",
    Cause.LOCAL_STORAGE: "Pods with an emptyDir or hostPath",
    Cause.SPENT_BUDGET: "PodDisruptionBudgets that allow no disruption",
    Cause.SEVERAL_BUDGETS: "Pods under several PodDisruptionBudgets",
}


class _AdviceTable:
    """A row for each request that changes. Rows refer by number to notes under the table."""

    def __init__(self) -> None:
        self._rows: list[list[str]] = []
        self._notes: dict[str, int] = {}

    def add(
        self, name: str, advice: ContainerAdvice, saves: str, notes: Iterable[str], hpa: FromTo | None = None
    ) -> None:
        numbers = ",".join(str(self._notes.setdefault(note, len(self._notes) + 1)) for note in notes)
        rows = list(_request_rows(advice))
        if hpa:
            rows.append(["HPA", "", f"{hpa.old}%", f"{hpa.to}%", ""])
        for position, row in enumerate(rows):
            self._rows.append(["", *row, "", ""] if position else [name, *row, saves, numbers])

    def section(self, title: str, saves: str, notes: Sequence[str] = ()) -> Section:
        columns = ["Workload", "", "Used", "Request", "New", "Limit", saves, "Note"]
        kept = [index for index in range(len(columns)) if any(row[index] for row in self._rows)]
        return Section(
            title,
            [columns[index] for index in kept],
            [[row[index] for index in kept] for row in self._rows],
            notes=[*(f"{number}  {note}" for note, number in self._notes.items()), *notes],
        )


def _request_rows(advice: ContainerAdvice) -> Iterator[list[str]]:
    """For each resource that changes: its name, use, request, new request and limit."""
    for resource, request, used, limit, new_limit in (
        (CPU, advice.cpu, advice.observed_cpu, advice.cpu_limit, advice.new_cpu_limit),
        (MEMORY, advice.memory, advice.observed_memory, advice.memory_limit, advice.new_memory_limit),
    ):
        if request:
            limits = [words.amount(resource, amount) for amount in (limit, new_limit) if amount]
            yield [
                words.noun_of(resource),
                "" if used is None else words.amount(resource, used),
                words.amount(resource, request.old),
                f"{RAISED} " * (request.to > request.old) + words.amount(resource, request.to),
                " to ".join(limits) or "none",
            ]


def sections(result: Rightsizing, lists_all: bool = False, most_changes: int | None = None) -> list[Section]:
    """Those that have something to say. `most_changes` caps the cuts that are shown, and the raises."""
    names_shown = None if lists_all else _NAMES_SHOWN
    every = [
        _changes(result, lists_all, most_changes),
        _namespaces(result),
        Section(
            "What blocks scale-down", entries=[_blocker(blocker, names_shown) for blocker in result.blockers]
        ),
        _withheld([left for left in result.left if left.withheld], most_changes),
        _left_alone([left for left in result.left if not left.withheld], names_shown),
        Section("What the advice goes by", notes=[_basis(result), *warnings(result)]),
    ]
    return [section for section in every if section.rows or section.entries or section.notes]


def warnings(result: Rightsizing) -> list[str]:
    """What could not be read, and so may make the advice wrong."""
    lines = []
    if result.unread:
        lines.append(
            f"Not read, and taken to be absent: {', '.join(result.unread)}. Get permission to list them, or "
            "use a file from `plimsoll snapshot`."
        )
    if result.lacks_oom_source:
        lines.append(
            "OOM kills of earlier pods cannot be seen. Scrape kube-state-metrics' "
            "kube_pod_container_status_last_terminated_reason."
        )
    return lines


def _basis(result: Rightsizing) -> str:
    history = f"{words.hours_or_days(result.history_hours)} of use, to {words.day(result.end)}"
    return f"{history}. It misses longer cycles, such as month ends."


def _changes(result: Rightsizing, lists_all: bool, most: int | None) -> Section:
    raised = {change.workload for change in result.changes if change.raised}
    cuts = [change for change in result.changes if change.workload not in raised]
    raises = [change for change in result.changes if change.workload in raised]
    shown = cuts[:most] + raises[:most]
    containers = Counter(change.workload for change in result.changes)
    in_money = _has_amounts(result)
    table = _AdviceTable()
    for change in shown:
        name = short_name(change.workload)
        if containers[change.workload] > 1 or change.no_patch:
            name += f" ({change.container})"
        saves = money(change.monthly_saving or None) if in_money else _share(change.share_of_saving)
        table.add(name, change, saves, notes_on(change), change.hpa_target)
    notes = [f"{RAISED}  raised: it uses more than it requests"] if raised else []
    if shown:
        notes.append(_rule(result.settings))
    if hidden := len(result.changes) - len(shown):
        notes.append(f"`plimsoll rightsize` lists {words.count(hidden, 'more change')}.")
    if result.other_workloads and not lists_all:
        more = words.count(result.more_nodes_with_all, "more node")
        frees = f"would free {more}" if result.more_nodes_with_all else "would save next to nothing"
        notes.append(
            f"`rightsize --all` adds {words.count(result.other_workloads, 'workload')}, which {frees}."
        )
    title = "Changes to each pod's requests" if shown else ""
    return table.section(title, "Saves" if in_money else "Share", notes)


def notes_on(change: RequestChange) -> Iterator[str]:
    yield from change.notes
    if change.held_back_by:
        yield f"goes no further: {change.held_back_by}"
    if change.no_patch:
        yield f"no patch: {change.no_patch}"


def _rule(settings: SettingsUsed) -> str:
    memory = "the maximum" if settings.memory_percentile == 100 else f"p{settings.memory_percentile:g}"
    for_a_raise = " (p99 for a raise)" * (settings.memory_percentile > 99)
    used = f"p{settings.cpu_percentile:g} of CPU, {memory} of memory{for_a_raise}"
    return f"Used: {used}. Headroom: {settings.headroom:g}%."


def _has_amounts(result: Rightsizing) -> bool:
    """Whether savings can be given as money. Otherwise they are shares of the whole saving."""
    return not result.unpriced_nodes and any(change.monthly_saving for change in result.changes)


def _share(percent: float) -> str:
    if 0 < percent < 1:
        return "<1%"
    return f"{percent:.0f}%" if percent else ""


def _namespaces(result: Rightsizing) -> Section:
    in_money = _has_amounts(result)
    rows = [
        [
            total.namespace,
            f"{total.changed_workloads:,}",
            " to ".join(words.plain_amount(CPU, cpu).split()[0] for cpu in (total.cpu.old, total.cpu.to)),
            " to ".join(words.amount(MEMORY, memory) for memory in (total.memory.old, total.memory.to)),
            money(total.monthly_saving) if in_money else _share(total.share_of_saving),
        ]
        for total in result.by_namespace
    ]
    columns = ["Namespace", "Changes", "Cores", "Memory", "Saves" if in_money else "Share"]
    return Section("Total requests by namespace", columns, rows, name_columns=1)


def _blocker(blocker: Blocker, names_shown: int | None) -> Entry:
    cost = f", {money(blocker.monthly_cost)} a month" if blocker.monthly_cost else ""
    cause = _CAUSES.get(Cause(blocker.cause), blocker.cause)
    names = (
        [_listed([short_name(name) for name in blocker.workloads], names_shown)] if blocker.workloads else []
    )
    return Entry(f"{cause}: up to {count_of_nodes(blocker.blocked_nodes)}{cost}", [*names, blocker.fix])


def _withheld(entries: list[UnchangedWorkload], most: int | None) -> Section:
    table = _AdviceTable()
    entries = sorted(entries, key=lambda left: -left.withheld.nodes if left.withheld else 0)
    for left in entries[:most]:
        assert left.withheld
        containers, nodes = left.withheld.containers, round(left.withheld.nodes, 1)
        saves = money(left.withheld.monthly_saving or None) or (count_of_nodes(nodes) if nodes else "")
        for position, advice in enumerate(containers):
            name = short_name(left.workload) + f" ({advice.container})" * (len(containers) > 1)
            table.add(name, advice, "" if position else saves, [left.reason, *advice.notes])
    hidden = len(entries) - len(entries[:most])
    notes = [f"`plimsoll rightsize` lists {hidden:,} more."] if hidden else []
    return table.section("Not patched, and not in the totals", "Would save", notes)


def _left_alone(entries: list[UnchangedWorkload], names_shown: int | None) -> Section:
    by_reason: defaultdict[str, list[str]] = defaultdict(list)
    for left in entries:
        reason = (
            f"{left.reason} (only {words.noun_of(left.resource)} is left)" if left.resource else left.reason
        )
        about = ", ".join(filter(None, [left.container, left.detail]))
        by_reason[reason].append(short_name(left.workload) + (f" ({about})" if about else ""))
    return Section(
        "Left alone",
        entries=[Entry(reason, [_listed(names, names_shown)]) for reason, names in by_reason.items()],
    )


def _listed(names: Sequence[str], most: int | None) -> str:
    return words.list_names(names, most or len(names))
