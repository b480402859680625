"""`python -m benchmarks.oracle`"""

import json
from collections import Counter

import click

from benchmarks.oracle.comparing import compare
from benchmarks.oracle.verdicts import judge
from benchmarks.reporting import print_table, progress
from extender.commands.demo.sandbox.control_plane import control_plane
from extender.commands.demo.sandbox.programs import control_plane_programs
from extender.commands.plan.output import verdict_of
from extender.commands.plan.plan import PlanOutcome

PODS_A_SEED = 40


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(["filters", "verdicts"]))
@click.option("--seeds", type=click.IntRange(1), default=50, show_default=True, help="For the filters.")
@click.option("--cases", type=click.IntRange(1), default=500, show_default=True, help="For the verdicts.")
@click.option("--first-case", type=click.IntRange(0), default=500, show_default=True)
def main(parts: tuple[str, ...], seeds: int, cases: int, first_case: int) -> None:
    """Fail if the filters differ from kube-scheduler's, or if a plan that passes leaves a pod unplaced."""
    faults = 0
    if "filters" in parts or not parts:
        faults += _filters(seeds)
    if "verdicts" in parts or not parts:
        faults += _verdicts(range(first_case, first_case + cases))
    raise SystemExit(bool(faults))


def _verdicts(seeds: range) -> int:
    """Count the plans that passed wrongly with a dry run.

    Half of the cases use the default scheduler, which is what a pod gets unless it opts in.
    """
    rows, faults = [], 0
    for name, its_seeds in [("Plimsoll", seeds[::2]), ("default scheduler", seeds[1::2])]:
        judged = list(
            progress(judge(control_plane_programs(), its_seeds, name == "Plimsoll"), name, len(its_seeds))
        )
        for basis, plans in [
            ("A dry run", [result.live for result in judged]),
            ("The model", [result.modelled for result in judged]),
        ]:
            counts: Counter[tuple[bool, bool]] = Counter()
            for result, planned in zip(judged, plans, strict=True):
                passed, ran = planned.outcome is PlanOutcome.FITS, not result.unplaced
                counts[passed, ran] += 1
                if passed != ran:
                    where = f"{result.case.name}, {name}, {basis}"
                    click.echo(f"{where}: {verdict_of(planned)}; lacking {result.unplaced}", err=True)
            order = [(True, True), (False, False), (True, False), (False, True)]
            rows.append([name, basis, *(f"{counts[key]:,}" for key in order)])
            if basis == "A dry run":
                faults += counts[True, False]
    print_table(
        [
            "Placed by",
            "Admission by",
            "Passed, and ran",
            "Failed, and did not",
            "Passed wrongly",
            "Failed needlessly",
        ],
        rows,
    )
    return faults


def _filters(seeds: int) -> int:
    """Count the pods for which the simulation and kube-scheduler allow different nodes."""
    with control_plane(control_plane_programs()) as plane:
        cases = list(progress(compare(plane, range(seeds), PODS_A_SEED), "Comparing", seeds * PODS_A_SEED))
    differing = [case for case in cases if case.offered != case.allowed]
    for case in differing:
        click.echo(
            f"seed {case.seed}: offered {case.offered}, allowed {case.allowed}: {json.dumps(case.pod)}",
            err=True,
        )
    refusals = Counter(refusal for case in cases for refusal in case.refusals)
    print_table(["Ruled out a node", "Cases"], [[name, f"{n:,}"] for name, n in refusals.most_common()])
    partly = sum(0 < len(case.offered) < case.nodes for case in cases)
    click.echo(
        f"{len(differing)} of {len(cases):,} cases differ. In {partly:,}, some nodes passed and some did not."
    )
    return len(differing)


if __name__ == "__main__":
    main()
