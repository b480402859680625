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
from extender.commands.plan.plan import Outcome

PODS_A_SEED = 40


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(["filters", "verdicts"]))
@click.option("--seeds", type=click.IntRange(1), default=50, show_default=True, help="For the filters.")
@click.option("--cases", type=click.IntRange(1), default=500, show_default=True, help="For the verdicts.")
@click.option("--first-case", type=click.IntRange(0), default=500, show_default=True)
def main(parts: tuple[str, ...], seeds: int, cases: int, first_case: int) -> None:
    """It fails if the filters differ from kube-scheduler's, or a plan that passes leaves a pod unplaced."""
    faults = _filters(seeds) if "filters" in parts or not parts else 0
    faults += _verdicts(range(first_case, first_case + cases)) if "verdicts" in parts or not parts else 0
    raise SystemExit(bool(faults))


def _verdicts(seeds: range) -> int:
    """Half are placed by Plimsoll, and half by stock, which is what a pod gets unless it opts in."""
    rows, faults = [], 0
    for name, own in [("Plimsoll", seeds[::2]), ("stock", seeds[1::2])]:
        judged = list(progress(judge(control_plane_programs(), own, name != "stock"), name, len(own)))
        for basis, plans in [
            ("A dry run", [e.live for e in judged]),
            ("The model", [e.modelled for e in judged]),
        ]:
            counts: Counter[tuple[bool, bool]] = Counter()
            for each, planned in zip(judged, plans, strict=True):
                counts[key := (planned.outcome is Outcome.FITS, not each.unplaced)] += 1
                if key[0] != key[1]:
                    click.echo(
                        f"{each.case.name}, {name}, {basis}: {verdict_of(planned)}; lacking {each.unplaced}",
                        err=True,
                    )
            order = [(True, True), (False, False), (True, False), (False, True)]
            rows.append([name, basis, *(f"{counts[key]:,}" for key in order)])
            faults += counts[True, False] * (basis == "A dry run")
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
    """Try 40 pods on each seed's cluster."""
    with control_plane(control_plane_programs()) as plane:
        cases = list(progress(compare(plane, range(seeds), PODS_A_SEED), "Comparing", seeds * PODS_A_SEED))
    differing = [case for case in cases if case.offered != case.allowed]
    for case in differing:
        click.echo(
            f"seed {case.seed}: offered {case.offered}, allowed {case.allowed}: {json.dumps(case.pod)}",
            err=True,
        )
    print_table(
        ["Ruled out a node", "Cases"],
        [[name, f"{n:,}"] for name, n in Counter(r for c in cases for r in c.refusals).most_common()],
    )
    partly = sum(0 < len(case.offered) < case.nodes for case in cases)
    click.echo(
        f"{len(differing)} of {len(cases):,} cases differ. In {partly:,}, some nodes passed and some did not."
    )
    return len(differing)


if __name__ == "__main__":
    main()
