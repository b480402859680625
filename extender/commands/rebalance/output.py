"""`plimsoll rebalance`, as text: a headline, the moves, what was left alone, and the next step."""

from collections import Counter
from collections.abc import Iterator, Mapping

from rich.console import Console

from extender.commands.rebalance.single_run import Move, RebalanceResult
from extender.commands.shared import words
from extender.commands.shared.columns import show_columns
from extender.logs import printable
from extender.model.disruption.eviction import EVICT_ALWAYS
from extender.model.disruption.not_evictable import LIFTED_BY_ALWAYS, NotEvictable, with_fix
from extender.model.pod import DEFAULT_SCHEDULER
from extender.scheduler.eviction.eligibility import EvictionLimits
from extender.scheduler.eviction.journal import Purpose

_WARNINGS_SHOWN = 3
# Two node names and a reason must fit in 80 columns.
_NODE_NAME_WIDTH = 29
_AIMS = {
    Purpose.RELIEF: "to cool hot nodes",
    Purpose.EMPTYING: "to empty spare nodes",
    Purpose.LEVELLING: "to even out the load",
}


def show_result(result: RebalanceResult, limits: EvictionLimits, applied: bool, console: Console) -> None:
    words.say(console, _headline(result, applied), "bold")
    if not result.measured:
        words.say(console, "There are no usage metrics, so these figures are based on requests.")
    if result.moves:
        _show_moves(result.moves, console)
    _show_utilization(result, console)
    _show_reasons(result.left, "pods", "left alone because", console)
    _show_reasons(result.not_emptied, "spare nodes", "not emptied because", console)
    for paragraph in (list(_notes(result)), list(_next_steps(result, limits, applied))):
        if paragraph:
            console.print()
        for sentence in paragraph:
            words.say(console, sentence)


def describe_progress(move: Move) -> str:
    """The line that --apply prints as soon as a move has a result."""
    line = f"{move.namespace}/{move.pod}: {move.result}"
    if move.landed_on:
        line += f" to {move.landed_on}"
    return printable(line)


def _headline(result: RebalanceResult, applied: bool) -> str:
    if not result.moves:
        return "No move would help." if result.movable else "No pod can be moved."
    moves = words.count(len(result.moves), "move")
    if applied:
        return f"{sum(move.is_made for move in result.moves):,} of {moves} succeeded."
    counts = Counter(move.reason for move in result.moves)
    if len(counts) == 1:
        return f"{moves} would help {_AIMS[result.moves[0].reason]}."
    aims = ", ".join(f"{counts[purpose]:,} {aim}" for purpose, aim in _AIMS.items() if counts[purpose])
    return f"{moves} would help: {aims}."


def _show_moves(moves: list[Move], console: Console) -> None:
    nodes = [node for move in moves for node in (move.source, move.landed_on or move.to)]
    names = words.distinct(nodes, _NODE_NAME_WIDTH)
    rows = []
    for move in moves:
        # The progress line has already said why a move was skipped.
        note = move.reason if move.is_made else str(move.result).partition(":")[0]
        rows.append(
            [f"{move.namespace}/{move.pod}", names[move.source], names[move.landed_on or move.to], note]
        )
    console.print()
    show_columns(console, ["pod", "from", "to", "reason"], rows, "<<<<")


def _show_utilization(result: RebalanceResult, console: Console) -> None:
    rows = []
    for resource, title in words.RESOURCES.items():
        before, after = getattr(result.before, resource), getattr(result.after, resource)
        hottest, deviation = f"{before.max:.0f}%", f"{before.sd:.1f}"
        if result.moves:
            hottest += f" -> {after.max:.0f}%"
            deviation += f" -> {after.sd:.1f}"
        rows.append([title, hottest, deviation])
    console.print()
    show_columns(console, ["", "hottest node", "standard deviation"], rows, "<>>")


def _show_reasons(counts: Mapping[str, int], counted: str, title: str, console: Console) -> None:
    if not counts:
        return
    rows = [[f"{count:,}", with_fix(reason)] for reason, count in counts.items()]
    console.print()
    show_columns(console, [counted, title], rows, "><")


def _notes(result: RebalanceResult) -> Iterator[str]:
    yield from result.warnings[:_WARNINGS_SHOWN]
    if (hidden := len(result.warnings) - _WARNINGS_SHOWN) > 0:
        yield f"-o json has {words.count(hidden, 'more warning')}."
    if result.broken_nodes:
        yield f"No pod is moved to {words.list_names(result.broken_nodes)}, where pods do not become Ready."
    if result.unchecked:
        yield (
            f"The constraints of {words.list_names(result.unchecked)} could not be checked. "
            "If they use volumes, grant list on PersistentVolumes and PersistentVolumeClaims."
        )
    if annotated := [move.pod for move in result.moves if move.tolerates_downtime]:
        yield f"Expect downtime, which {EVICT_ALWAYS} allows, for {words.list_names(annotated)}."
    yield from _emptied_nodes(result)


def _emptied_nodes(result: RebalanceResult) -> Iterator[str]:
    moved_from = Counter(move.source for move in result.moves if move.empties and move.is_made)
    last = result.emptying
    unfinished = last if last and 0 < moved_from[last.node] < last.pods else None
    if emptied := [node for node in moved_from if not unfinished or node != unfinished.node]:
        yield f"These moves empty {words.list_names(emptied)}, which the autoscaler can then remove."
    if unfinished:
        pods = words.count(unfinished.pods - moved_from[unfinished.node], "pod")
        yield f"That leaves {pods} on {unfinished.node} for the next run to move."
    if moved_from:
        yield "This is based on current usage. `plimsoll report` uses the history, and may keep more nodes."


def _next_steps(result: RebalanceResult, limits: EvictionLimits, applied: bool) -> Iterator[str]:
    if not result.moves:
        yield from _how_to_allow_more(result, limits)
    elif applied:
        yield "Next, check the nodes with `plimsoll top`."
    elif not result.measured:
        yield "Nothing was changed. --apply needs usage metrics, from metrics-server or --prometheus-url."
    else:
        yield "Nothing was changed. To evict these pods, run it on the cluster with --apply."
        if any(move.reason is Purpose.LEVELLING for move in result.moves):
            yield "With --watch, it would skip the levelling moves."


def _how_to_allow_more(result: RebalanceResult, limits: EvictionLimits) -> Iterator[str]:
    # A preview of the default scheduler's pods leaves those that have opted in already.
    is_preview_before_opting_in = limits.scheduler_name == DEFAULT_SCHEDULER
    if (count := result.left.get(NotEvictable.OTHER_SCHEDULER)) and not is_preview_before_opting_in:
        yield (
            f"To opt {words.count(count, 'pod')} in, set schedulerName: {limits.scheduler_name} in the pod "
            "template. If Plimsoll runs under another name, pass --scheduler-name."
        )
    if count := sum(result.left.get(reason, 0) for reason in LIFTED_BY_ALWAYS):
        yield (
            f"To let {words.count(count, 'more pod')} move, annotate the pod template with {EVICT_ALWAYS}. "
            "Do so only where downtime and the loss of local data are acceptable."
        )
