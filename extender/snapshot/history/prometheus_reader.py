"""Reading days of usage from Prometheus, in queries that are small enough not to overload it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, islice

from extender.clients.metrics import promql
from extender.clients.metrics.labels import node_of_pod, pod_key, unit_scale
from extender.clients.metrics.prometheus_api import PrometheusSettings
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.usage.resources import ROW
from extender.snapshot.history.container_queries.step_means import MemoryMeans
from extender.snapshot.history.cpu_rates import RATE_SECONDS, CpuRates, seconds_between_rates
from extender.snapshot.history.nodes.node_reader import NodeReader
from extender.snapshot.history.pod_totals import pod_totals
from extender.snapshot.history.queries import HistoryQueries
from extender.snapshot.history.recording import HistoryRecorder, UsageSeries
from extender.snapshot.history.steps import Steps
from extender.snapshot.history.subsets import Subset, named_subsets
from extender.snapshot.history.usage_history import UsageHistory
from extender.snapshot.snapshot import Snapshot

STEPS_PER_QUERY = 48
# A namespace has a name of up to 63 bytes, and these must fit in one query.
_NAMESPACES_PER_QUERY = 80
# Memory comes before CPU, since only memory tells a sandboxed pod from an idle one.
_READING_ORDER = (MEMORY, CPU)

Progress = Callable[[Sequence[Steps]], Iterable[Steps]]


class HistoryReader:
    """Reads the usage of the `seconds` before a snapshot was taken."""

    def __init__(self, settings: PrometheusSettings, snapshot: Snapshot, seconds: float) -> None:
        self.snapshot, self._asked_seconds = snapshot, seconds
        self.queries = HistoryQueries(settings, snapshot, seconds)
        self._steps = Steps.ending_by(snapshot.at, seconds)
        # A query of pods reaches one step past each end of its batch, to show which began or ended in it.
        self._batches = self._steps.in_batches(STEPS_PER_QUERY - 2)
        self.memory_means: list[MemoryMeans] = []
        """Each container's mean working set in the steps that `read` has read, for `read_containers`."""

    @cached_property
    def cpu_rates(self) -> CpuRates:
        """Holds any rates that `read` took pods' means from, for `read_containers`."""
        return CpuRates(self.queries, sorted({self._steps.last, *(batch.first for batch in self._batches)}))

    def read(self, progress: Progress = iter) -> UsageHistory:
        recorder = HistoryRecorder(self.snapshot.nodes, self.snapshot.pods, len(self._steps.numbers))
        node_reader = NodeReader(self.queries, self.snapshot.nodes)
        with self.queries.cancelled_on_error():
            jobs = {
                (batch, resource): self._pod_jobs(resource, batch)
                for batch in self._batches
                for resource in _READING_ORDER
            }
            pod_answers = self.queries.in_order(chain.from_iterable(jobs.values()))
            node_answers = self.queries.in_order(partial(node_reader.read, batch) for batch in self._batches)
            for batch, nodes in zip(progress(self._batches), node_answers, strict=True):
                # The nodes' sizes come first, since they say which samples are possible.
                for sample in nodes.metadata:
                    recorder.nodes.add_metadata(sample)
                sandboxed: set[str] = set()
                for resource in _READING_ORDER:
                    of_containers = chain.from_iterable(islice(pod_answers, len(jobs[batch, resource])))
                    of_pods = self._with_sandboxed(of_containers, resource, batch, sandboxed)
                    recorder.add(ROW[resource], batch.numbers, of_pods, nodes.use[resource])
        return recorder.history(self._asked_seconds, float(self._steps.last), self._steps.seconds)

    def _pod_jobs(self, resource: str, batch: Steps) -> list[Callable[[], list[UsageSeries]]]:
        """Jobs that together read every pod's use of the resource."""
        steps, subsets = self._widened(batch), self.queries.pod_subsets
        if query := self.queries.replaced.get(f"pod-{resource}"):
            return [partial(self._users_query, resource, query, steps)]
        if resource == CPU and self._can_share_rates(batch):
            return [partial(self.cpu_rates.pod_means, pods, steps, batch) for pods in subsets]
        return [partial(pods.read, partial(self._step_means, resource, batch)) for pods in subsets]

    def _can_share_rates(self, batch: Steps) -> bool:
        """Whether pods' means can come from the rates that containers need: all of them, and few enough."""
        return (
            seconds_between_rates(len(self.snapshot.pods), self._asked_seconds) == RATE_SECONDS
            and self.cpu_rates.density(batch.first, batch.last) is promql.ScrapeDensity.DENSE
        )

    def _with_sandboxed(
        self, of_containers: Iterable[UsageSeries], resource: str, batch: Steps, sandboxed: set[str]
    ) -> Iterator[UsageSeries]:
        """A pod whose containers have no memory is added to `sandboxed`, and read from its own cgroup."""
        for usage in of_containers:
            if resource == MEMORY and usage.pod and not usage.amounts[0] and not usage.amounts.any():
                sandboxed.add(usage.pod)
            if usage.pod not in sandboxed:
                yield usage
        if not self.queries.replaced.keys().isdisjoint(promql.POD_USE_QUERY_NAMES):
            return

        def read(pods: Subset, namespaces: str) -> list[UsageSeries]:
            cgroups = f"{promql.POD_CGROUPS},{namespaces}"
            return pods.read(partial(self._step_means, resource, batch, cgroups=cgroups))

        names = (pod.partition("/")[0] for pod in sandboxed)
        jobs = (
            partial(namespaces.read, partial(read, pods))
            for namespaces in named_subsets("namespace", names, _NAMESPACES_PER_QUERY)
            for pods in self.queries.pod_subsets
        )
        yield from (
            usage for answer in self.queries.in_order(jobs) for usage in answer if usage.pod in sandboxed
        )

    def _step_means(
        self, resource: str, batch: Steps, pods: str, cgroups: str = promql.CONTAINERS
    ) -> list[UsageSeries]:
        steps = self._widened(batch)
        query = promql.container_step_mean(resource, self.queries.selector(pods), steps.seconds, cgroups)
        answer = list(self.queries.points(f"pod-{resource}", query, steps))
        if answer and resource == MEMORY and cgroups == promql.CONTAINERS:
            self.memory_means.append(MemoryMeans.of(answer, batch))
        return pod_totals(answer, steps, self.queries.aliases, unit_scale(resource))

    def _users_query(self, resource: str, query: str, steps: Steps) -> list[UsageSeries]:
        found = self.queries.range(f"pod-{resource}", query, steps, unit_scale(resource))
        return [
            UsageSeries(pod_key(labels), node_of_pod(labels, self.queries.aliases), numbers, amounts)
            for labels, numbers, amounts in found
        ]

    def _widened(self, batch: Steps) -> Steps:
        return batch.only(self._steps.numbers[max(batch.numbers.start - 1, 0) : batch.numbers.stop + 1])
