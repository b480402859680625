"""Warnings about pods and nodes that have no fresh usage sample."""

from extender.commands.shared import words
from extender.scheduler.thresholds import LOW_COVERAGE


def is_low(pod_coverage: float) -> bool:
    """Whether too few running pods have a fresh sample. `pod_coverage` is a percentage."""
    return pod_coverage < 100 * LOW_COVERAGE


def about_pods(pod_coverage: float) -> list[str]:
    if not is_low(pod_coverage):
        return []
    if not pod_coverage:
        return ["No pod has a fresh sample, so what each pod uses is an estimate."]
    return [
        f"Only {pod_coverage:.3g}% of running pods have a fresh sample, so what the rest use is an estimate."
    ]


def about_nodes(sampled: int, total: int) -> list[str]:
    if sampled == total:
        return []
    nodes = f"{total - sampled:,} of {words.count(total, 'node')}"
    return [f"There is no fresh sample of {nodes}, so load outside pods is not seen there."]
