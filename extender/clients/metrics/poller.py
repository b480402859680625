"""The interface of a usage source, and the loop that polls one into the cluster cache."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from extender import logs
from extender.model.errors import PlimsollError
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.thresholds import LOW_COVERAGE
from extender.scheduler.usage.samples import Readings, RunningMean, Samples
from extender.scheduler.usage.validation import NO_LIMITS, SampleLimits

POLL_SECONDS = 15
REQUESTS = "requests"
"""The value of `--usage` that turns measuring off."""
_MAX_NAMES_LOGGED = 20


class NotServedError(PlimsollError):
    """The source is not installed, and the user did not ask for it by name."""


class UsageSource(ABC):
    """A source of measured CPU and memory usage. Its methods raise PlimsollError when it fails."""

    name: str
    wait_for_decision: Callable[[], None] = staticmethod(lambda: None)
    """Called between the items of a long response, so that a scheduling decision can run first."""
    allows_partial_answers = False
    """Whether to use an answer that lacks some of a distributed store's series, rather than fail."""

    @abstractmethod
    def poll(self) -> Samples:
        """The latest usage of every node and pod."""

    def mean(self, seconds: float, interval: float, limits: SampleLimits = NO_LIMITS) -> Samples:
        """Mean usage over `seconds`. By default it blocks that long, and polls every `interval` seconds."""
        nodes, pods = RunningMean(), RunningMean()

        def add_poll() -> None:
            polled = self.poll()
            samples = limits.valid(polled)
            nodes.add(samples.nodes)
            # A name that goes and comes back is another pod, as in a StatefulSet.
            pods.keep(polled.pods.keys)
            pods.add(samples.pods)

        add_poll()
        logs.info(f"averaging samples for {seconds:g} s", source=self.name)
        end, failures, reason = time.monotonic() + seconds, 0, ""
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(interval, left))
            try:
                add_poll()
            except PlimsollError as error:
                failures, reason = failures + 1, str(error)
        if failures:
            logs.warning("the window has gaps", source=self.name, failed_polls=failures, reason=reason)
        return Samples(nodes.readings(), pods.readings())

    def history(self, limits: SampleLimits = NO_LIMITS) -> tuple[Readings, Readings] | None:
        """Each pod's mean use over the pod and workload smoothing windows, if the source keeps history."""
        return None


class _FutureSamples:
    """Drops repeats of samples that are dated in the future, by a node whose clock is ahead.

    The cache treats such a sample as taken just now, so one that stopped updating would never go stale.
    """

    def __init__(self) -> None:
        self._times: dict[str, float] = {}

    def without_repeats(self, readings: Readings, now: float) -> Readings:
        """Call with every poll in order. A sample from the future is kept only the first time."""
        if not self._times and not (readings.at > now).any():
            return readings
        times = list(zip(readings.keys, readings.at.tolist(), strict=True))
        previous = self._times
        self._times = {key: at for key, at in times if at > now or previous.get(key) == at}
        return readings.where([previous.get(key) != at for key, at in times])


class Poller:
    """Polls a source into the cache every `seconds`, and logs changes in the source's health."""

    def __init__(self, source: UsageSource, cache: ClusterCache, seconds: float = POLL_SECONDS) -> None:
        self.source = source
        source.wait_for_decision = cache.wait_for_decision
        # The cache estimates whatever has no sample, which is better than having no sample at all.
        source.allows_partial_answers = True
        self.polls = self.errors = 0
        self.expects_samples = False
        """False until a source answers or fails. One that is optional and not installed does neither."""
        self._cache = cache
        self._seconds = seconds
        self._asked_for_history = False
        self._future_nodes, self._future_pods = _FutureSamples(), _FutureSamples()
        self._last_logged: dict[str, object] = {"few pods": False}

    def run(self) -> NoReturn:
        while not self._cache.sync.listed:
            time.sleep(0.05)
        while True:
            began = time.monotonic()
            self.step()
            time.sleep(max(self._seconds / 10, began + self._seconds - time.monotonic()))

    def step(self) -> None:
        samples, problem = Samples(), None
        try:
            samples = self._poll()
            self.expects_samples = True
            self._start_from_history()
        except NotServedError as error:
            problem = str(error)
        except PlimsollError as error:
            problem = str(error)
            self.expects_samples = True
            self.errors += 1
        self._cache.record(samples)
        self._report(problem)
        self.polls += 1

    def _poll(self) -> Samples:
        samples, now = self.source.poll(), self._cache.clock()
        nodes = self._future_nodes.without_repeats(samples.nodes, now)
        return replace(samples, nodes=nodes, pods=self._future_pods.without_repeats(samples.pods, now))

    def _start_from_history(self) -> None:
        """Seed the cache from the source's history. A failure is not retried: the query may be too heavy."""
        if not self._asked_for_history:
            self._asked_for_history = True
            try:
                if history := self.source.history(SampleLimits.of(self._cache.nodes())):
                    self._cache.start_from_history(*history)
                    logs.info("began from the history of usage", pods=len(history[0].keys))
            except PlimsollError as error:
                logs.warning("beginning without the history of usage", reason=str(error))

    def _report(self, problem: str | None) -> None:
        loads = self._cache.node_loads()
        source = self.source.name
        if self._has_changed("problem", problem) and problem:
            logs.warning("cannot poll usage", source=source, reason=problem)
        if self._has_changed("measuring", loads.measuring):
            if loads.measuring:
                logs.info("placing by measured usage", source=source)
            else:
                logs.warning("no fresh usage; placing by requests and learned demand", source=source)
        uncovered = [name for name, sampled in zip(loads.names, loads.is_sampled, strict=True) if not sampled]
        if self._has_changed("uncovered", problem or uncovered) and uncovered and not problem:
            names = ",".join(uncovered[:_MAX_NAMES_LOGGED])
            if len(uncovered) > _MAX_NAMES_LOGGED:
                names += ",..."
            logs.warning("nodes without a fresh sample", source=source, count=len(uncovered), nodes=names)
        if loads.measuring:
            self._report_pods(loads.pod_coverage)

    def _report_pods(self, coverage: float) -> None:
        if self._has_changed("few pods", coverage < LOW_COVERAGE):
            fields = {"source": self.source.name, "coverage": f"{coverage:.0%}"}
            if coverage < LOW_COVERAGE:
                logs.warning("too few pods have a fresh sample; the rest are estimated", **fields)
            else:
                logs.info("enough pods have a fresh sample again", **fields)

    def _has_changed(self, topic: str, state: object) -> bool:
        """Record the topic's state, and return whether it differs from the last one."""
        has_changed = self._last_logged.get(topic) != state
        self._last_logged[topic] = state
        return has_changed
