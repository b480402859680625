"""The scenarios for an autoscaled pool: a daily wave of replicas, and some pods that block scale-down."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.traces.data import STEPS_A_DAY
from benchmarks.traces.scenario import (
    SCENARIOS,
    USUAL_MEMORY,
    Fleet,
    Ratio,
    Scenario,
    Script,
    WorkloadEvent,
    write_script,
)
from extender.model.disruption.autoscalers import NODE_POOL_LABEL

# The tight scenario at 0.8 times its use of CPU, since an autoscaled pool has more of it requested.
_TIGHT = SCENARIOS["tight"]
_LARGE = replace(
    _TIGHT,
    title="About 50 nodes",
    ratios=(Ratio(1 / 0.8, 0.7, 0.4 / 0.8), USUAL_MEMORY),
    fleet=Fleet([(16, 64)] * 150),
    blocker_share=0.05,
)
POOLS = {
    "large": _LARGE,
    "small": replace(
        _LARGE, title="About 15 nodes", requested=(0.3 * _TIGHT.requested[0], 0.3 * _TIGHT.requested[1])
    ),
    "mixed": replace(_LARGE, title="Mixed sizes", fleet=Fleet([(8, 32), (16, 64), (32, 128), (16, 64)] * 45)),
}
LEAST_REPLICAS_WITH_AN_HPA = 5
# An HPA's replicas at the bottom and top of the daily wave, as multiples of the usual number.
NIGHT, DAY = 0.6, 1.2


def autoscaled_script(scenario: Scenario, data: Path, seed: int, is_karpenters: bool = False) -> Script:
    label = NODE_POOL_LABEL if is_karpenters else "plimsoll/pool"
    fleet = Fleet(scenario.fleet.shapes, {label: "pool"})
    return with_hpas(write_script(replace(scenario, fleet=fleet), data, seed))


def with_hpas(script: Script) -> Script:
    """Each large workload follows a daily wave, with its peak within two hours of the others'."""
    shifts = np.random.default_rng([script.seed, 2]).uniform(-1 / 12, 1 / 12, script.running)
    current = script.workloads[: script.running]
    replicas = [workload.replicas for workload in current]
    steps = []
    for step, events in enumerate(script.events):
        steps.append(
            [
                event
                for event in events
                if event.change != "scale" or event.workload.replicas < LEAST_REPLICAS_WITH_AN_HPA
            ]
        )
        for event in events:
            if event.change == "replace":
                current[event.position], replicas[event.position] = event.workload, event.replicas
        factors = NIGHT + (DAY - NIGHT) * (1 + np.sin(2 * np.pi * (step / STEPS_A_DAY + shifts))) / 2
        for position, (workload, factor) in enumerate(zip(current, factors.tolist(), strict=True)):
            wanted = round(workload.replicas * factor)
            if workload.replicas >= LEAST_REPLICAS_WITH_AN_HPA and wanted != replicas[position]:
                replicas[position] = wanted
                steps[-1].append(WorkloadEvent(position, "scale", workload, wanted))
    return replace(script, events=steps)
