"""Reading days of usage from Prometheus, in pieces that are small enough to be kind to it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import ceil
from string import ascii_lowercase, digits

import numpy as np

from extender.ledger.inventory import Inventory
from extender.model.quantity import NANO, nano_units_per_amount
from extender.sources.prometheus import Prometheus
from extender.usage.history import UsageHistory
from extender.usage.recording import Line, Recorder
from extender.usage.resources import MEASURED

# A week has this many steps of 30 minutes. A shorter history has shorter steps, down to 5 minutes.
MOST_STEPS, SHORTEST_STEP_SECONDS = 336, 300
STEPS_A_QUERY, PODS_A_QUERY = 48, 30_000
_ABSURD = 1e20

Piece = tuple[range, int]
"""These are some steps, and the row of one resource."""
Progress = Callable[[Sequence[Piece]], Iterable[Piece]]


def read_usage_history(
    source: Prometheus, inventory: Inventory, seconds: float, progress: Progress = iter
) -> UsageHistory:
    step = SHORTEST_STEP_SECONDS * ceil(seconds / MOST_STEPS / SHORTEST_STEP_SECONDS)
    count, end = ceil(seconds / step), inventory.at // step * step
    first = end - (count - 1) * step
    recorder = Recorder(inventory.nodes, inventory.pods, count)

    def lines(kind: str, resource: str, steps: range, endings: Sequence[str]) -> Iterator[Line]:
        scale = NANO // nano_units_per_amount(resource)
        for ending in endings:
            asked = f"{kind}-{resource}", first + steps[0] * step, first + steps[-1] * step, step, ending
            for pod, node, points in source.over_time(*asked):
                at, amounts = np.rint((points[:, 0] - first) / step), scale * points[:, 1]
                is_sound = (amounts >= 0) & (amounts < _ABSURD) & (at >= steps.start) & (at < steps.stop)
                yield Line(pod, node, at[is_sound].astype(np.intp), amounts[is_sound])

    # A query reaches one step past each end of its stretch, to show which pods began or ended in it.
    length = STEPS_A_QUERY - 2
    stretches = [range(count)[start : start + length] for start in range(0, count, length)]
    for steps, row in progress([(steps, row) for steps in stretches for row in range(len(MEASURED))]):
        resource = MEASURED[row]
        endings = _endings(len(inventory.pods)) if source.has_default(f"pod-{resource}") else [""]
        wider = range(count)[max(steps.start - 1, 0) : steps.stop + 1]
        recorder.add(row, steps, lines("pod", resource, wider, endings), lines("node", resource, steps, [""]))
    return recorder.history(seconds, end, step)


def _endings(pods: int) -> list[str]:
    """Share a large cluster's pods out among queries, by the last character of their names."""
    characters = digits + ascii_lowercase
    queries = min(ceil(pods / PODS_A_QUERY), len(characters))
    return [characters[number::queries] for number in range(queries)] if queries > 1 else [""]
