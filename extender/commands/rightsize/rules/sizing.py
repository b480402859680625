"""What one container should request of one resource, going by its use."""

from math import ceil
from typing import NamedTuple

from extender.commands.rightsize.reasons import Exemption, Note
from extender.commands.rightsize.rules.cut_rules import CUT_RULES, LOWER_BOUNDS
from extender.commands.rightsize.rules.facts import ContainerFacts, Finding
from extender.commands.rightsize.workloads import in_words
from extender.model.quantity import CPU, MEMORY

UNITS = {CPU: 1, MEMORY: 2**20}
"""Advice is in whole millicores and mebibytes."""
SMALLEST_CHANGE = {CPU: 0.2, MEMORY: 0.1}
"""As a share of the current request. A smaller change is not worth a rollout."""
MEMORY_PERCENTILE_FOR_RAISES = 99
# Passing a limit is fatal, where passing a request is not.
LEAST_HEADROOM_UNDER_A_LIMIT = 0.3
# A rate is never quite exact, and a container that uses just its request must not pass for using more.
_NOISE = 1e-3


class Sizing(NamedTuple):
    """The outcome for one request. Amounts are in millicores or bytes."""

    observed: float
    """The use that it goes by."""
    request: int | None = None
    """None if it stays as it is."""
    notes: tuple[Note, ...] = ()
    reason: Exemption | None = None
    """Why it stays, if that is worth saying."""
    finding: Finding = False


def size(container: ContainerFacts, resource: str) -> Sizing:
    """Raise the request if the container uses more, and otherwise cut it if the rules allow."""
    return raised(container, resource) or _cut(container, resource)


def raised(container: ContainerFacts, resource: str) -> Sizing | None:
    """The raise that the container's use calls for, up to its limit. None if there is none."""
    old = container.requests[resource]
    used = _cpu_use(container) if resource == CPU else _sustained_memory_use(container)
    if used <= old * (1 + _NOISE) or (resource == MEMORY and _is_only_page_cache(container)):
        return None
    needed = _rounded_up(
        resource, max((1 + container.settings.headroom) * used, _minimum(container, resource))
    )
    new = min(needed, container.limits.get(resource) or needed)
    if new < old or is_small_change(resource, old, new):
        return None
    notes = [rule.note for rule in CUT_RULES[resource] if rule.note and rule.applies(container)]
    if resource == CPU and _last_day_was_busier(container):
        notes.append(Note.LAST_DAY)
    if new < needed:
        notes.append(Note.AT_ITS_LIMIT)
    return Sizing(used, new, tuple(notes))


def _cut(container: ContainerFacts, resource: str) -> Sizing:
    old, headroom = container.requests[resource], container.settings.headroom
    if resource == CPU:
        used = _cpu_use(container)
    elif container.memory_equals_limit:
        used, headroom = container.use.peak_memory, max(headroom, LEAST_HEADROOM_UNDER_A_LIMIT)
    else:
        used = _memory_use(container)
    for rule in CUT_RULES[resource]:
        if finding := rule.applies(container):
            return Sizing(used, reason=rule.reason, finding=finding)

    def is_a_cut(new: int) -> bool:
        return new < old and not is_small_change(resource, old, new)

    by_use = _rounded_up(resource, max((1 + headroom) * used, _minimum(container, resource)))
    if not is_a_cut(by_use):
        return Sizing(used)
    bound = max(LOWER_BOUNDS[resource], key=lambda bound: bound.amount(container))
    least = _rounded_up(resource, bound.amount(container))
    if least <= by_use:
        is_by_last_day = resource == CPU and _last_day_was_busier(container)
        return Sizing(used, by_use, (Note.LAST_DAY,) if is_by_last_day else ())
    if is_a_cut(least):
        return Sizing(used, least, (bound.note,))
    return Sizing(used, reason=bound.reason, finding=f"at least {in_words(resource, least)}")


def is_small_change(resource: str, old: int, new: int) -> bool:
    return new == old or abs(new - old) < SMALLEST_CHANGE[resource] * old


def _cpu_use(container: ContainerFacts) -> float:
    """The last day counts too, since a load that began yesterday is a small part of a week."""
    use, percent = container.use, container.settings.cpu_percentile
    return max(use.cpu_percentile(percent), use.last_day_cpu_percentile(percent) or 0)


def _last_day_was_busier(container: ContainerFacts) -> bool:
    over_whole_history = container.use.cpu_percentile(container.settings.cpu_percentile)
    return _cpu_use(container) > (1 + SMALLEST_CHANGE[CPU]) * over_whole_history


def _memory_use(container: ContainerFacts) -> float:
    """The use that a cut must cover. A history without percentiles of memory has only the maximum."""
    use, percent = container.use, container.settings.memory_percentile
    return max(
        use.memory_percentile(percent) or use.peak_memory, use.last_day_memory_percentile(percent) or 0
    )


def _sustained_memory_use(container: ContainerFacts) -> float:
    """The use that calls for a raise, which a rare spike does not.

    Its percentile is never above that for cuts, or each run would undo the one before.
    """
    percent = min(MEMORY_PERCENTILE_FOR_RAISES, container.settings.memory_percentile)
    return container.use.memory_percentile(percent) or container.use.peak_memory


def _is_only_page_cache(container: ContainerFacts) -> bool:
    """Whether its RSS fits its request. The kernel can take back the rest of the working set."""
    rss = container.use.peak_rss
    return rss is not None and rss <= container.requests[MEMORY]


def _minimum(container: ContainerFacts, resource: str) -> int:
    return container.settings.min_cpu if resource == CPU else container.settings.min_memory


def _rounded_up(resource: str, amount: float) -> int:
    return UNITS[resource] * ceil(amount / UNITS[resource] - _NOISE)
