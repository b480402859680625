"""Running the product's `rightsize` on a replay, and keeping what the benchmark needs of its answer."""

from dataclasses import dataclass

from benchmarks.rightsize.replay import Requests, RightsizingReplay
from benchmarks.traces.scenario import Fleet
from extender.commands.rightsize.bill.shapes import price_in_cores
from extender.commands.rightsize.rightsize import rightsize
from extender.commands.rightsize.settings import AdviceSettings
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.settings import UsageSettings
from extender.simulation.backtest.backtest import Backtest

LEAN_SETTINGS = AdviceSettings(memory_percentile=99, headroom=0.05)


@dataclass(frozen=True)
class Recommendation:
    """One run of `rightsize`."""

    requests: Requests
    """For the workloads that it lists."""
    memory_per_core: float | None
    """The GiB a core of the shape that it recommends, if any."""
    bill: float
    """Its estimate with the new requests, as a multiple of the last day's bill."""
    bill_on_shape: float
    workloads: int
    left_alone: int
    """The workloads of which a safety rule leaves at least one request."""


def recommend(replay: RightsizingReplay, settings: AdviceSettings) -> Recommendation:
    """Advise from the whole of the replay so far, as the command does with up to a week of history."""
    snapshot = replay.as_snapshot()
    result, _ = rightsize(Backtest(snapshot, Policy(), UsageSettings()), snapshot, settings)
    now, requests = replay.requests(), {}
    for change in result.changes:
        number = int(change.workload.rpartition("/app")[2])
        cpu, memory = now[number]
        requests[number] = (
            float(change.cpu.to) if change.cpu else cpu,
            float(change.memory.to) if change.memory else memory,
        )
    (pool,) = result.by_pool
    return Recommendation(
        requests=requests,
        memory_per_core=pool.node_shape.memory_per_core if pool.node_shape else None,
        bill=pool.after.cost_ratio,
        bill_on_shape=(pool.node_shape or pool.after).cost_ratio,
        workloads=result.workloads,
        left_alone=len({left.workload for left in result.left}),
    )


def price_of(fleet: Fleet) -> float:
    """The price of one node, as `rightsize` takes it when it is given none."""
    return price_in_cores(fleet.allocatable[:, 0])
