"""Adding up containers' series by pod, which costs Prometheus as much as reading all their samples."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from extender.arrays import Floats, Ints
from extender.clients.metrics.labels import Aliases, node_of_pod, pod_key
from extender.snapshot.history.queries import Points, is_valid_sample, numbered, split_by_series
from extender.snapshot.history.recording import UsageSeries
from extender.snapshot.history.steps import Steps

# More would take more memory, and be no faster.
_PODS_AT_ONCE = 200

_PodOnNode = tuple[str, str | None]
_NamedPoints = tuple[str, Floats]
"""A container's name, and the times and values of one of its series."""


def pod_totals(answer: Iterable[Points], steps: Steps, aliases: Aliases, scale: float) -> list[UsageSeries]:
    """Each pod's sum over its containers, times `scale`. A step with an invalid sample is left out."""
    by_pod = defaultdict[_PodOnNode, list[_NamedPoints]](list)
    for labels, points in answer:
        by_pod[pod_key(labels), node_of_pod(labels, aliases)].append((labels.get("container", ""), points))
    found: list[UsageSeries] = []
    while by_pod:
        part = dict(by_pod.popitem() for _ in range(min(len(by_pod), _PODS_AT_ONCE)))
        totals = split_by_series(list(part), *_totals(list(part.values()), steps))
        found += (UsageSeries(pod, node, at, scale * amounts) for (pod, node), at, amounts in totals)
    return found


def _totals(pods: Sequence[Sequence[_NamedPoints]], steps: Steps) -> tuple[Ints, Ints, Floats]:
    """The pod's index, the step's number and the sum, for each step in which a pod has valid samples."""
    row_of: dict[tuple[int, str], int] = {}
    rows = [row_of.setdefault((pod, name), len(row_of)) for pod, own in enumerate(pods) for name, _ in own]
    series, numbers, values = numbered([points for own in pods for _, points in own], steps)
    width = len(steps.numbers)

    # A container may be scraped twice, or have restarted, and each leaves two series.
    highest = np.full(len(row_of) * width, -np.inf)
    cells = np.array(rows)[series] * width + numbers - steps.numbers.start
    np.maximum.at(highest, cells, np.where(is_valid_sample(values), values, np.inf))

    sampled = np.flatnonzero(highest >= 0)
    pod_of_row = np.array([pod for pod, _ in row_of])
    cells = pod_of_row[sampled // width] * width + sampled % width
    totals = np.bincount(cells, highest[sampled]).astype(float)
    kept = np.flatnonzero((np.bincount(cells) > 0) & np.isfinite(totals))
    return kept // width, steps.numbers.start + kept % width, totals[kept]
