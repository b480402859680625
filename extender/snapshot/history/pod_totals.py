"""Adding up containers' series by pod, which costs Prometheus as much as reading all their samples."""

from collections.abc import Sequence

import numpy as np

from extender.clients.metrics.labels import Aliases, node_of_pod, pod_key
from extender.snapshot.history.queries import Points, is_valid_sample, numbered, split_by_series
from extender.snapshot.history.recording import UsageSeries
from extender.snapshot.history.steps import Steps


def pod_totals(answer: Sequence[Points], steps: Steps, aliases: Aliases, scale: float) -> list[UsageSeries]:
    """Each pod's sum over its containers, times `scale`. A step with an invalid sample is left out."""
    if not answer:
        return []
    pod_rows: dict[tuple[str, str | None], int] = {}
    container_rows: dict[tuple[int, str], int] = {}
    rows = []
    for labels, _ in answer:
        pod = pod_rows.setdefault((pod_key(labels), node_of_pod(labels, aliases)), len(pod_rows))
        rows.append(container_rows.setdefault((pod, labels.get("container", "")), len(container_rows)))
    series, numbers, values = numbered(answer, steps)
    width = len(steps.numbers)

    # A container may be scraped twice, or have restarted, and each leaves two series.
    highest = np.full(len(container_rows) * width, -np.inf)
    cells = np.array(rows)[series] * width + numbers - steps.numbers.start
    np.maximum.at(highest, cells, np.where(is_valid_sample(values), values, np.inf))

    sampled = np.flatnonzero(highest >= 0)
    pod_of_container = np.array([pod for pod, _ in container_rows])
    cells = pod_of_container[sampled // width] * width + sampled % width
    totals = np.bincount(cells, scale * highest[sampled]).astype(float)
    kept = np.flatnonzero((np.bincount(cells) > 0) & np.isfinite(totals))
    found = split_by_series(list(pod_rows), kept // width, steps.numbers.start + kept % width, totals[kept])
    return [UsageSeries(pod, node, at, amounts) for (pod, node), at, amounts in found]
