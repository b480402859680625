"""The tables, from whichever results have been saved."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from benchmarks.reporting import print_table, with_error
from benchmarks.rightsize.advice import Recommendation
from benchmarks.rightsize.cases import CLUSTERS, GROUPS, Case, baseline, with_advice
from benchmarks.rightsize.playing import CaseResult, advice_name, earlier_advice_name
from benchmarks.rightsize.saved import SavedResults

_LEAST_OVERLAP = 0.9


def print_tables(seeds: Sequence[SavedResults]) -> None:
    for cluster, scenario in CLUSTERS.items():
        cases = [case for group in GROUPS.values() for case in group if case.cluster == cluster]
        rows = [_case_row(case, results) for case in cases if (results := _beside_baseline(case, seeds))]
        if not rows:
            continue
        header = [
            scenario.title,
            "Shape",
            "Scheduler",
            "Seeds",
            "Nodes",
            "Bill",
            "Time over the ceiling, %",
            "Against the baseline's",
            "Time with memory over 100%, %",
            "Against the baseline's",
            "Evictions a day",
            "Restarts",
        ]
        print_table(header, rows)
        _print_estimates(cluster, seeds)
        _print_advice(cluster, seeds)


def _beside_baseline(case: Case, seeds: Sequence[SavedResults]) -> list[tuple[CaseResult, CaseResult]]:
    """The case's result and the baseline's, for each seed that has both."""
    pairs = []
    for saved in seeds:
        result, base = saved.read(case.name, CaseResult), saved.read(baseline(case.cluster).name, CaseResult)
        if result and base:
            pairs.append((result, base))
    return pairs


def _shape_title(is_on_shape: bool) -> str:
    return "Recommended" if is_on_shape else "The same"


def _case_row(case: Case, pairs: list[tuple[CaseResult, CaseResult]]) -> list[str]:
    is_baseline, results = case == baseline(case.cluster), [result for result, _ in pairs]

    def time_cells(field: str, decimals: int) -> list[str]:
        differences = [getattr(result, field) - getattr(base, field) for result, base in pairs]
        return [
            with_error([getattr(result, field) for result in results], f".{decimals}f"),
            "" if is_baseline else with_error(differences, f"+.{decimals}f"),
        ]

    return [
        case.sizing.value[0].upper() + case.sizing.value[1:],
        _shape_title(case.is_on_shape),
        "Plimsoll" if case.is_plimsoll else "Default",
        str(len(pairs)),
        f"{fmean(result.nodes for result in results):.1f}",
        "1" if is_baseline else with_error([result.bill / base.bill for result, base in pairs], ".3f"),
        *time_cells("hot_node_time", 2),
        *time_cells("out_of_memory_node_time", 3),
        f"{fmean(result.evictions_a_day for result in results):.0f}",
        f"{fmean(result.restarts for result in results):.0f}",
    ]


def _print_estimates(cluster: str, seeds: Sequence[SavedResults]) -> None:
    """Compare the saving that `rightsize` estimated with Plimsoll's real saving on the baseline's bill."""
    rows = []
    for is_on_shape in (False, True):
        estimated, real = [], []
        for saved in seeds:
            advice = saved.read(advice_name(cluster), Recommendation)
            pairs = _beside_baseline(with_advice(cluster, is_on_shape), [saved])
            if advice and pairs:
                ((result, base),) = pairs
                estimated.append(100 * (1 - (advice.bill_on_shape if is_on_shape else advice.bill)))
                real.append(100 * (1 - result.bill / base.bill))
        if real:
            near = sum(abs(said - was) <= abs(was) / 5 for said, was in zip(estimated, real, strict=True))
            cells = with_error(estimated, ".1f"), with_error(real, ".1f"), f"{near} of {len(real)}"
            rows.append([_shape_title(is_on_shape), *cells])
    print_table(["Shape", "Estimated saving, %", "Real saving, %", "Seeds within a fifth"], rows)


def _print_advice(cluster: str, seeds: Sequence[SavedResults]) -> None:
    all_advice, overlaps = [], []
    for saved in seeds:
        advice = saved.read(advice_name(cluster), Recommendation)
        earlier = saved.read(earlier_advice_name(cluster), Recommendation)
        if advice and earlier:
            all_advice.append(advice)
            either = advice.requests.keys() | earlier.requests.keys()
            both = advice.requests.keys() & earlier.requests.keys()
            overlaps.append(len(both) / len(either) if either else 1)
    shapes = Counter(
        f"{advice.memory_per_core:g}" if advice.memory_per_core else "none" for advice in all_advice
    )
    cells = {
        "Workloads": f"{fmean(advice.workloads for advice in all_advice):.0f}",
        "Listed": f"{fmean(len(advice.requests) for advice in all_advice):.0f}",
        "Left alone, in whole or part": f"{fmean(advice.left_alone for advice in all_advice):.0f}",
        "Recommended GiB a core": ", ".join(f"{shape} in {count}" for shape, count in shapes.most_common()),
        "Listed by both of two runs half an hour apart, of those listed by either": (
            f"{fmean(overlaps):.1%}, at least {min(overlaps):.1%}"
        ),
        f"Seeds with {_LEAST_OVERLAP:.0%} or more": (
            f"{sum(overlap >= _LEAST_OVERLAP for overlap in overlaps)} of {len(overlaps)}"
        ),
    }
    print_table(list(cells), [list(cells.values())])
