"""Usage from metrics.k8s.io, which metrics-server serves."""

from collections.abc import Callable, Iterator

import msgspec

from extender.clients.api_server.client import Client, ClusterError
from extender.clients.metrics.poller import NotServedError, UsageSource
from extender.model import api
from extender.model.errors import BadInputError, reading
from extender.scheduler.usage.samples import Reading, Readings, Samples, read_node_metrics, read_pod_metrics

ROOT = "/apis/metrics.k8s.io/v1beta1"
# Served from Kubernetes 1.37, with the same fields.
V1_ROOT = "/apis/metrics.k8s.io/v1"


class MetricsApi(UsageSource):
    """A usage source that reads the Metrics API. Unless `required`, its absence is not a failure."""

    name = "metrics-server"

    def __init__(self, client: Client, required: bool) -> None:
        self._client = client
        self._required = required
        self._root = ROOT

    def poll(self) -> Samples:
        """Try the API version that worked last, then the other, since an upgrade may remove either."""
        for root in dict.fromkeys([self._root, ROOT, V1_ROOT]):
            try:
                nodes = Readings.of(self._readings(root, "nodes", read_node_metrics))
            except ClusterError as error:
                if error.status != 404:
                    raise
            else:
                self._root = root
                return Samples(nodes, Readings.of(self._readings(root, "pods", read_pod_metrics)))
        problem = "the cluster does not serve metrics.k8s.io"
        raise ClusterError(problem) if self._required else NotServedError(problem)

    def _readings(
        self, root: str, plural: str, read: Callable[[api.ResourceMetrics], Reading]
    ) -> Iterator[Reading]:
        """Decode one item at a time, so that decisions can run in between. Skip a malformed item."""
        decoder = msgspec.json.Decoder(api.ResourceMetrics)
        for page in self._client.pages(f"{root}/{plural}"):
            for raw in page.items or ():
                self.wait_for_decision()
                try:
                    with reading(plural):
                        yield read(decoder.decode(raw))
                except BadInputError:
                    continue
