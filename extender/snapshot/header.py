"""A snapshot file's header, which is under the key `plimsoll` of its List, and the history in it."""

from math import prod
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from extender.model import api
from extender.model.errors import BadInputError
from extender.scheduler.usage.resources import MEASURED
from extender.snapshot.history.container_history import (
    FIGURE_COUNT,
    LAST_DAY,
    PERIOD_DETAILS,
    ContainerHistory,
)
from extender.snapshot.history.nodes.node_history import FormerNode, NodeHistory, Series
from extender.snapshot.history.usage_history import UsageHistory

_FLOAT16, _FLOAT32 = np.dtype("<f2"), np.dtype("<f4")
_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e20)]
_ByResource = Annotated[list[_Amount], msgspec.Meta(min_length=len(MEASURED), max_length=len(MEASURED))]


class _FormerNode(api.Object):
    allocatable: _ByResource
    labels: dict[str, str] = msgspec.field(default_factory=dict)


class _StoredContainers(api.Object):
    """A `ContainerHistory` as a snapshot file stores it."""

    ends: Annotated[list[Annotated[float, msgspec.Meta(ge=0, le=1e11)]], msgspec.Meta(max_length=100)]
    workloads: dict[str, dict[str, bytes]]
    """Each container has a row of 32-bit floats for each part, in base64."""
    lacks_oom_source: bool = False
    details: dict[str, dict[str, bytes]] = msgspec.field(default_factory=dict)
    """Each container has a PERIOD_DETAILS record for each part. An older snapshot has none."""
    last_day: dict[str, dict[str, bytes]] = msgspec.field(default_factory=dict)
    """Each container has a LAST_DAY record. An older snapshot has none."""

    @classmethod
    def of(cls, history: ContainerHistory) -> "_StoredContainers":
        def by_container(rows: NDArray[Any]) -> dict[str, dict[str, bytes]]:
            workloads: dict[str, dict[str, bytes]] = {}
            for (workload, name), row in zip(history.keys, rows, strict=True):
                workloads.setdefault(workload, {})[name] = row.tobytes()
            return workloads

        return cls(
            ends=history.ends.tolist(),
            workloads=by_container(history.figures.astype(_FLOAT32)),
            lacks_oom_source=history.lacks_oom_source,
            details=by_container(history.details) if any(history.details.tobytes()) else {},
            last_day=by_container(history.last_day) if any(history.last_day.tobytes()) else {},
        )

    def read(self) -> ContainerHistory:
        keys = [(workload, name) for workload, own in self.workloads.items() for name in own]

        def rows(stored: dict[str, dict[str, bytes]], dtype: np.dtype[Any], *shape: int) -> NDArray[Any]:
            unknown = bytes(dtype.itemsize * prod(shape))
            found = [stored.get(workload, {}).get(name, unknown) for workload, name in keys]
            for (workload, _), row in zip(keys, found, strict=True):
                if len(row) != len(unknown):
                    raise BadInputError(
                        f"the history of {workload}'s containers does not have {len(self.ends)} parts"
                    )
            numbers = np.frombuffer(b"".join(found), _FLOAT32)
            if not ((numbers >= 0) & (numbers < 1e18)).all():
                raise BadInputError("the history has a figure that is negative, too large or not a number")
            return numbers.view(dtype).reshape(len(keys), *shape)

        return ContainerHistory(
            keys,
            np.array(self.ends),
            rows(self.workloads, _FLOAT32, len(self.ends), FIGURE_COUNT),
            rows(self.details, PERIOD_DETAILS, len(self.ends)),
            rows(self.last_day, LAST_DAY),
            self.lacks_oom_source,
        )


class StoredHistory(api.Object):
    """A `UsageHistory` as a snapshot file stores it."""

    asked_seconds: Annotated[float, msgspec.Meta(ge=0, le=1e9)]
    end: Annotated[float, msgspec.Meta(ge=1e9, le=1e11)]
    step_seconds: Annotated[float, msgspec.Meta(ge=1, le=86400)]
    steps: Annotated[int, msgspec.Meta(ge=1, le=10_000)]
    workloads: dict[str, bytes]
    """Indexed by workload: a row of 16-bit floats for each resource, and one for its number of pods."""
    factors: dict[str, _ByResource]
    outside_pods: dict[str, _ByResource]
    unmatched_share: Annotated[float, msgspec.Meta(ge=0, le=1)]
    unmatched: dict[str, bytes] = msgspec.field(default_factory=dict)
    """The use of pods that match no workload. Indexed by node, with the same rows as a workload."""
    nodes: dict[str, bytes] = msgspec.field(default_factory=dict)
    """Indexed by node. The last row is 0 where the node did not exist, 1 where its use is unknown, else 2."""
    former_nodes: dict[str, _FormerNode] = msgspec.field(default_factory=dict)
    containers: _StoredContainers | None = None

    @classmethod
    def of(cls, history: UsageHistory) -> "StoredHistory":
        rows = np.concatenate([history.use, history.pods[None]]).astype(_FLOAT16)
        return cls(
            asked_seconds=history.asked_seconds,
            end=history.end,
            step_seconds=history.step_seconds,
            steps=history.pods.shape[1],
            workloads={name: rows[:, row].tobytes() for row, name in enumerate(history.workloads)},
            factors={key: list(factors) for key, factors in history.factors.items() if set(factors) != {1}},
            outside_pods={name: list(use) for name, use in history.outside_pods.items() if any(use)},
            unmatched_share=history.unmatched_share,
            unmatched={node: use.astype(_FLOAT16).tobytes() for node, use in history.unmatched.items()},
            nodes=_stored_nodes(history.nodes) if history.nodes else {},
            former_nodes={
                name: _FormerNode(list(node.allocatable), dict(node.labels))
                for name, node in (history.nodes.former if history.nodes else {}).items()
            },
            containers=_StoredContainers.of(history.containers) if history.containers else None,
        )

    def read(self) -> UsageHistory:
        rows = self._rows(self.workloads).transpose(1, 0, 2)
        return UsageHistory(
            self.asked_seconds,
            self.end,
            self.step_seconds,
            list(self.workloads),
            rows[:-1],
            rows[-1],
            self.factors,
            self.outside_pods,
            dict(zip(self.unmatched, self._rows(self.unmatched), strict=True)),
            self.unmatched_share,
            self._node_history() if self.nodes else None,
            self.containers.read() if self.containers else None,
        )

    def _node_history(self) -> NodeHistory:
        rows = self._rows(self.nodes).transpose(1, 0, 2)
        former = {name: FormerNode(node.allocatable, node.labels) for name, node in self.former_nodes.items()}
        return NodeHistory(list(self.nodes), rows[:-1], rows[-1] > 0, rows[-1] > 1, former)

    def _rows(self, by_name: dict[str, bytes]) -> Series:
        """Decode and check the series. Shape (names, resources + 1, steps)."""
        shape = len(MEASURED) + 1, self.steps
        for name, stored in by_name.items():
            if len(stored) != _FLOAT16.itemsize * np.prod(shape):
                raise BadInputError(f"the history of {name} does not have {self.steps} steps")
        rows = np.frombuffer(b"".join(by_name.values()), _FLOAT16).reshape(-1, *shape)
        if not (np.isfinite(rows).all() and (rows >= 0).all()):
            raise BadInputError("the history has a figure that is negative or not a number")
        return rows


def _stored_nodes(nodes: NodeHistory) -> dict[str, bytes]:
    rows = np.concatenate([nodes.use, [nodes.existed.astype(int) + nodes.is_known]]).astype(_FLOAT16)
    return {name: rows[:, row].tobytes() for row, name in enumerate(nodes.names)}


class SnapshotHeader(api.Object):
    """What a snapshot file says about itself."""

    label_keys: list[str] | None = None
    """The keys of the labels that every pod has kept. None if pods have all of their labels."""
    cluster: str | None = None
    history: StoredHistory | None = None
    kinds: list[str] = msgspec.field(default_factory=list)
    """The kinds of which the file has every object, even if there are none."""
