"""Check the simulation against the real kube-scheduler: publish usage, roll every Deployment, compare."""

from pathlib import Path
from statistics import fmean

import click

from benchmarks.reporting import print_table, progress
from benchmarks.traces.data import STEPS_A_DAY
from benchmarks.traces.scenario import MIXED, SCENARIOS, replica_factor, write_script
from extender.commands.demo.output import ClusterLoad
from extender.commands.demo.rollouts import compare_rollouts
from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.control_plane import control_plane
from extender.commands.demo.sandbox.objects import Json
from extender.commands.demo.sandbox.programs import control_plane_programs
from extender.model.quantity import CPU, MEMORY, Amounts
from tools.testbed import preferring

CASES = {
    "plain": "One Deployment after another",
    "anti-affinity": "The same, with preferred anti-affinity",
    "at-once": "Every Deployment at once",
}


def play(data: Path, case: str, seed: int) -> tuple[ClusterLoad, ClusterLoad]:
    script = write_script(SCENARIOS["tight"], data, seed)
    workloads = {f"app{workload.number}": workload for workload in script.workloads[: script.running]}
    deployments = [
        objects.deployment(
            name,
            workload.replicas,
            f"{workload.requests[0]:.0f}m",
            f"{workload.requests[1]:.0f}",
            affinity=preferring("podAntiAffinity", name) if case == "anti-affinity" else None,
        )
        for name, workload in workloads.items()
    ]

    def use_of(pod: Json) -> Amounts:
        workload = workloads[pod["metadata"]["labels"]["app"]]
        serial = int(pod["metadata"]["uid"][:8], 16)
        cpu, memory = workload.use[:, STEPS_A_DAY] * replica_factor(seed, workload.number, serial)
        return {CPU: round(cpu), MEMORY: round(memory)}

    with control_plane(control_plane_programs()) as plane:
        plane.start_controllers()
        plane.cluster.create(*MIXED.nodes)
        return compare_rollouts(plane, MIXED.nodes, deployments, use_of, at_once=case == "at-once")


def _cell(runs: list[tuple[ClusterLoad, ClusterLoad]], resource: str) -> str:
    sds = [(getattr(baseline, resource).sd, getattr(plimsoll, resource).sd) for baseline, plimsoll in runs]
    baseline, plimsoll = map(fmean, zip(*sds, strict=True))
    ratios = [after / before for before, after in sds]
    spread = f"seeds {min(ratios):.2f}–{max(ratios):.2f}"
    return f"{baseline:.1f} → {plimsoll:.1f} ({plimsoll / baseline:.2f}×; {spread})"


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--case", "cases", type=click.Choice(list(CASES)), multiple=True, default=list(CASES))
@click.option("--seeds", type=click.IntRange(1), default=3, show_default=True)
def main(data: Path, cases: list[str], seeds: int) -> None:
    """DATA holds the folder google; benchmarks/README.md says what is in it."""
    rows = []
    for case in cases:
        runs = [play(data, case, seed) for seed in progress(range(seeds), case)]
        rows.append([CASES[case], _cell(runs, "cpu"), _cell(runs, "memory")])
    print_table(
        ["Rollout", "CPU sd, default scheduler → Plimsoll", "Memory sd, default scheduler → Plimsoll"], rows
    )


if __name__ == "__main__":
    main()
