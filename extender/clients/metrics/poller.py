"""Polling a source of measured usage, off the request path, and saying how that goes."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from extender import logs
from extender.clients.metrics.clocks import FutureSamples
from extender.model.errors import PlimsollError
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.usage.samples import Readings, RunningMean, Samples
from extender.scheduler.usage.settings import LOW_COVERAGE
from extender.scheduler.usage.validation import NO_LIMITS, SampleLimits

POLL_SECONDS = 15
REQUESTS = "requests"
_MAX_NAMES_LOGGED = 20


class NotServedError(PlimsollError):
    """The source is not installed, and nobody asked for it by name."""


class UsageSource(ABC):
    """Its methods raise PlimsollError when the source fails."""

    name: str
    give_way: Callable[[], None] = staticmethod(lambda: None)
    """To be called between the items of a long answer."""

    @abstractmethod
    def poll(self) -> Samples: ...

    def mean(self, seconds: float, interval: float, limits: SampleLimits = NO_LIMITS) -> Samples:
        """Use over a window. A source that keeps no history has to be watched for that long."""
        nodes, pods = RunningMean(), RunningMean()

        def add_a_poll() -> None:
            polled = self.poll()
            samples = limits.valid(polled)
            nodes.add(samples.nodes)
            # A name that goes and comes back is another pod, as in a StatefulSet.
            pods.keep(polled.pods.keys)
            pods.add(samples.pods)

        add_a_poll()
        logs.info(f"averaging samples for {seconds:g} s", source=self.name)
        end, failures, reason = time.monotonic() + seconds, 0, ""
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(interval, left))
            try:
                add_a_poll()
            except PlimsollError as error:
                failures, reason = failures + 1, str(error)
        if failures:
            logs.warning("the window has gaps", source=self.name, failed_polls=failures, reason=reason)
        return Samples(nodes.readings(), pods.readings())

    def history(self, limits: SampleLimits = NO_LIMITS) -> tuple[Readings, Readings] | None:
        """If there is any: each pod's mean use over the pods' and the workloads' smoothing windows."""
        return None


class Poller:
    def __init__(self, source: UsageSource, cache: ClusterCache, seconds: float = POLL_SECONDS) -> None:
        self.source = source
        source.give_way = cache.give_way
        self.polls = self.errors = 0
        self.expects_samples = False
        """False only while a source that nobody asked for by name has never been there."""
        self._cache = cache
        self._seconds = seconds
        self._asked_for_history = False
        self._future_nodes, self._future_pods = FutureSamples(), FutureSamples()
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
        """Once only: if it is too much for the source, asking again would not help."""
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
        if self._is_news("problem", problem) and problem:
            logs.warning("cannot poll usage", source=source, reason=problem)
        if self._is_news("measuring", loads.measuring):
            if loads.measuring:
                logs.info("placing by measured usage", source=source)
            else:
                logs.warning("no fresh usage; placing by requests and learned demand", source=source)
        uncovered = [name for name, sampled in zip(loads.names, loads.is_sampled, strict=True) if not sampled]
        if self._is_news("uncovered", problem or uncovered) and uncovered and not problem:
            names = ",".join(uncovered[:_MAX_NAMES_LOGGED]) + (
                ",..." if uncovered[_MAX_NAMES_LOGGED:] else ""
            )
            logs.warning("nodes without a fresh sample", source=source, count=len(uncovered), nodes=names)
        if loads.measuring:
            self._report_pods(loads.pod_coverage)

    def _report_pods(self, coverage: float) -> None:
        if self._is_news("few pods", coverage < LOW_COVERAGE):
            fields = {"source": self.source.name, "coverage": f"{coverage:.0%}"}
            if coverage < LOW_COVERAGE:
                logs.warning("too few pods have a fresh sample; the rest are estimated", **fields)
            else:
                logs.info("enough pods have a fresh sample again", **fields)

    def _is_news(self, topic: str, state: object) -> bool:
        is_news = self._last_logged.get(topic) != state
        self._last_logged[topic] = state
        return is_news
