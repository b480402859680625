"""Taking spare nodes away one at a time, to confirm that their pods fit elsewhere and no pool gets hot."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from extender.arrays import Flags, Floats, sum_by
from extender.scheduler.cache.queries.spare import Limit, Spare
from extender.scheduler.margins import MOST_REQUESTED, MOST_REQUESTED_AT_PEAK
from extender.scheduler.pod_info import PodInfo
from extender.simulation.backtest.heating import Heating
from extender.simulation.backtest.past import Past
from extender.simulation.backtest.peak_demand import PeakDemand, peak_demands
from extender.simulation.backtest.replay import Replay, homes_of, requests_of
from extender.simulation.draining import drain
from extender.simulation.placing import place
from extender.simulation.simulation import Simulation

# A small node may go where a large one could not, so a pool is given up only at this many failures.
_FAILURES_A_POOL = 3


@dataclass(frozen=True)
class Terms:
    """These hold for every removal from one cluster."""

    replay: Replay
    past: Past | None
    allowed_heat: Floats
    must_stay: Flags
    """This goes by pod, and the next two by node."""
    is_in_doubt: Flags
    is_made_hot: Flags
    """The rollout alone takes its pool further over the ceiling, before any node has gone."""


class Removal:
    """Pools go by number."""

    def __init__(self, simulation: Simulation, terms: Terms, gone: Flags, spare: Spare) -> None:
        self.spare = spare
        self._simulation, self._terms, self._pool = simulation, terms, simulation.pools.pool
        self.homes, self.is_present = homes_of(simulation), simulation.filters.is_present
        self.is_present &= ~gone
        self._pods_on: defaultdict[int, list[int]] = defaultdict(list)
        is_movable = np.array([each.pod.is_reschedulable for each in simulation.running], bool)
        for pod in np.flatnonzero(is_movable).tolist():
            self._pods_on[self.homes[pod]].append(pod)
        self._is_room = simulation.pools.is_open & ~terms.is_in_doubt
        requests = requests_of(simulation)
        # The pods of a node in doubt stay on it, so neither they nor its room count.
        counted = is_movable & ~terms.is_in_doubt[self.homes]
        staying = sum_by(self.homes, requests * ~is_movable, len(self._pool))
        most = MOST_REQUESTED_AT_PEAK if terms.replay.churn else MOST_REQUESTED
        self._room = (most * simulation.start.allocatable - staying) * self._is_room
        self._requested = sum_by(self.homes, requests * counted, len(self._pool))
        self.peaks: dict[int, PeakDemand] = peak_demands(
            simulation, terms.replay, terms.past, requests, counted
        )
        self.heating = Heating(
            simulation, terms.replay, self.homes, self.peaks, self._is_room, terms.allowed_heat
        )
        self.gone: list[int] = []
        self.kept_out: list[PodInfo] = []
        """Each of these pods found no node with room for its requests."""
        self.unconfirmed: dict[int, Limit] = {}
        """This says why each spare node that could not go must stay, and the next sums that up by pool."""
        self.limits: dict[int, Limit] = {}

    def run(self, spare: Sequence[int], progress: Callable[[Sequence[int]], Iterable[int]] = iter) -> None:
        """Confirm that each of these spare nodes could go, in order."""
        failures = Counter[int]()
        for node in progress([node for node in spare if self.is_present[node]]):
            pool = int(self._pool[node])
            limit = self._try_to_remove(node) if failures[pool] < _FAILURES_A_POOL else self.limits[pool]
            if limit:
                failures[pool] += limit in (Limit.REQUESTS, Limit.USAGE)
                self.unconfirmed[node] = limit
                # Running out of room says more than a node that was passed over.
                if failures[pool] <= 1:
                    self.limits[pool] = min(limit, self.limits.get(pool, limit), key=list(Limit).index)

    def short(self, group: int, gone: Sequence[int]) -> Floats:
        """Say how much more some peers' pods request at their busiest than is left without these nodes."""
        members = self._simulation.pools.groups == group
        requests = self.peaks[group].requests if group in self.peaks else self._requested @ members
        short: Floats = requests - (self._room @ members - self._room[:, gone].sum(axis=1)).clip(0)
        return short

    def _try_to_remove(self, node: int) -> Limit | None:
        simulation, pods = self._simulation, self._pods_on[node]
        if self._terms.is_in_doubt[node]:
            return Limit.UNKNOWN
        if self._terms.is_made_hot[node]:
            return Limit.USAGE
        if self._terms.must_stay[pods].any():
            return Limit.CONSTRAINTS
        place_one = partial(place, simulation, among=~self._terms.is_in_doubt)
        drained = drain(simulation, [simulation.running[pod] for pod in pods], place_one, gone=[node])
        moves = {pod: simulation.column_of[name] for pod, name in zip(pods, drained.went_to, strict=False)}
        limit = self._what_keeps_out(drained.stuck) if drained.stuck else self._short_at_peak(node)
        if limit or not self.heating.take(node, moves):
            drained.undo()
            return limit or Limit.USAGE
        for pod, destination in moves.items():
            self.homes[pod] = destination
            self._pods_on[destination].append(pod)
        self.gone.append(node)
        return None

    def _what_keeps_out(self, each: PodInfo) -> Limit:
        is_allowed = self._simulation.filters.allowed(each.pod, each.constraints).any()
        self.kept_out += [each] * bool(is_allowed)
        return Limit.REQUESTS if is_allowed else Limit.CONSTRAINTS

    def _short_at_peak(self, node: int) -> Limit | None:
        simulation = self._simulation
        if (group := simulation.pools.groups[node]) not in self.peaks:
            return None
        members = simulation.pools.groups == group
        if (self.short(group, np.flatnonzero(members & ~self.is_present).tolist()) > 0).any():
            return Limit.REQUESTS
        room = (
            simulation.policy.ceiling * simulation.start.usable @ (members & self.is_present & self._is_room)
        )
        return Limit.USAGE if (self.peaks[group].use > room).any() else None
