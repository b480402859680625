"""Usage from metrics.k8s.io, which metrics-server serves."""

from collections.abc import Callable, Iterator

import msgspec

from extender.kube.client import Client, ClusterError
from extender.model import api
from extender.model.errors import BadInputError, reading
from extender.sources.poller import NotServedError, UsageSource
from extender.usage.samples import Reading, Readings, Samples, read_node_metrics, read_pod_metrics

ROOT = "/apis/metrics.k8s.io/v1beta1"


class MetricsApi(UsageSource):
    name = "metrics-server"

    def __init__(self, client: Client, required: bool) -> None:
        self._client = client
        self._required = required

    def poll(self) -> Samples:
        try:
            nodes = Readings.of(self._readings("nodes", read_node_metrics))
        except ClusterError as error:
            if error.status != 404:
                raise
            problem = "the cluster does not serve metrics.k8s.io"
            raise (ClusterError(problem) if self._required else NotServedError(problem)) from None
        return Samples(nodes, Readings.of(self._readings("pods", read_pod_metrics)))

    def _readings(self, plural: str, read: Callable[[api.Metrics], Reading]) -> Iterator[Reading]:
        """Item by item, so that decisions get their turn. An odd one is left out, as if not measured."""
        decoder = msgspec.json.Decoder(api.Metrics)
        for page in self._client.pages(f"{ROOT}/{plural}"):
            for raw in page.items or ():
                self.give_way()
                try:
                    with reading(plural):
                        yield read(decoder.decode(raw))
                except BadInputError:
                    continue
