"""Reading usage once, for the commands that do not keep polling it."""

import time
from dataclasses import replace

from extender import logs
from extender.clients.metrics.poller import NotServedError, UsageSource
from extender.model.errors import PlimsollError
from extender.scheduler.usage.samples import Readings
from extender.scheduler.usage.settings import FRESH_SECONDS
from extender.scheduler.usage.validation import SampleLimits
from extender.snapshot.snapshot import Snapshot


def with_usage(
    snapshot: Snapshot, source: UsageSource, required: bool, window: float, interval: float
) -> Snapshot:
    """The snapshot with fresh samples: one poll, or the mean of polls over `window` seconds.

    If the source fails and is not `required`, the snapshot is returned without samples. Stale samples are
    dropped, because a saved snapshot takes its time from its samples.
    """
    limits = SampleLimits.of(snapshot.nodes, snapshot.pods)
    try:
        samples = limits.valid(source.mean(window, interval, limits) if window else source.poll())
    except PlimsollError as error:
        if required:
            raise
        if not isinstance(error, NotServedError):
            logs.warning("cannot read usage", source=source.name, reason=str(error))
        return snapshot
    now = time.time()
    oldest = now - FRESH_SECONDS
    fresh = replace(samples, nodes=samples.nodes.since(oldest), pods=samples.pods.since(oldest))
    if (newest := samples.newest()) and not fresh.newest():
        age = f"{now - newest:.0f}s"
        logs.warning("every sample is stale, or this machine's clock is fast", source=source.name, age=age)
    return replace(snapshot, samples=fresh, at=now)


def read_smoothed_usage(snapshot: Snapshot, source: UsageSource) -> tuple[Readings, Readings] | None:
    """Each pod's mean use over the two smoothing windows, if the source can give it."""
    try:
        return source.history(SampleLimits.of(snapshot.nodes))
    except PlimsollError as error:
        logs.warning("cannot read the history of usage", source=source.name, reason=str(error))
        return None
