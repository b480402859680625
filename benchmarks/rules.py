"""What each gate, term and smoothing is worth: the traces and the users' cases, with one taken out."""

import io
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import islice, product
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np
import pytest

from benchmarks.reporting import print_table, progress, with_error
from benchmarks.traces.peers import DefaultScheduler
from benchmarks.traces.product import PlimsollScheduler
from benchmarks.traces.scenario import SCENARIOS, write_script
from benchmarks.traces.simulation import Figures, TraceReplay
from extender.scheduler.scoring.candidates import Candidates
from extender.scheduler.scoring.policy import ORDERS, Policy
from extender.scheduler.scoring.projection import projection
from extender.scheduler.scoring.ranking import Order, Ranking, rank
from extender.scheduler.scoring.score import over_ceiling, projected
from extender.scheduler.strategy import Strategy
from extender.scheduler.usage.settings import UsageSettings
from extender.scheduler.usage.smoothing import FIRST_SAMPLE_SECONDS

NOTHING = "nothing"
RULES = list({rule.name: None for order in ORDERS.values() for rule in [*order.gates, *order.terms]})
SETTINGS = {
    "learned demand": UsageSettings(learns_demand=False),
    "smoothing of demand": UsageSettings(demand_smoothing=FIRST_SAMPLE_SECONDS),
    "smoothing of a pod's use": UsageSettings(pod_smoothing=FIRST_SAMPLE_SECONDS),
    "smoothing of load outside pods": UsageSettings(outside_smoothing=FIRST_SAMPLE_SECONDS),
    "the blend with requests": UsageSettings(request_weight=0),
    "leaving out a rollout's old pods": UsageSettings(leaves_out_rollouts=False),
    "the high guess": UsageSettings(guesses_high=False),
}
CASES = sorted((Path(__file__).parent.parent / "tests/unit/scheduler/scoring").glob("test_user_*.py"))
COLUMNS = {
    "hot_node_time": "Time over the ceiling, %",
    "cpu_sd": "CPU sd",
    "memory_sd": "Memory sd",
    "nearly_full_node_time": "Time over 95% requested, %",
    "missing_a_zone": "Miss a zone, %",
}


def orders_without(name: str) -> dict[Strategy, Order]:
    # The term for the ceiling takes the projection's place, so without it every node needs a projection.
    everywhere = replace(projected, points=lambda candidates, _: projection(candidates))
    stand_ins = {projected: everywhere} if name == over_ceiling.name else {}
    return {
        strategy: Order(
            [gate for gate in order.gates if gate.name != name],
            [stand_ins.get(term, term) for term in order.terms if term.name != name],
        )
        for strategy, order in ORDERS.items()
    }


def play(data: Path, scenario: str, job: tuple[str, int]) -> tuple[Figures, set[str]]:
    """Return the week's figures, and the rules that scored two nodes differently at least once."""
    taken_out, seed = job
    applied: set[str] = set()

    def recording_rank(candidates: Candidates, order: Order) -> Ranking:
        ranking = rank(candidates, order)
        applied.update(rule.name for rule, key in [*ranking.keys, *ranking.points] if np.any(key != key[0]))
        return ranking

    plimsoll = PlimsollScheduler(
        policy=Policy(orders=orders_without(taken_out)), settings=SETTINGS.get(taken_out)
    )
    with patch("extender.scheduler.choice.rank", recording_rank if taken_out == NOTHING else rank):
        return TraceReplay(write_script(SCENARIOS[scenario], data, seed), DefaultScheduler(seed)).run(
            plimsoll
        ), applied


def failing_cases(taken_out: str) -> list[str]:
    failed: Counter[str] = Counter()

    class Listener:
        def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
            failed[report.nodeid.partition("::test_")[2].partition("[")[0]] += report.failed

    defaults = {"settings": SETTINGS.get(taken_out), "orders": orders_without(taken_out)}
    with patch.dict(import_module("tests.world").DEFAULTS, defaults), redirect_stdout(io.StringIO()):
        pytest.main(["--tb=no", "-p", "no:cacheprovider", *map(str, CASES)], [Listener()])
    if not failed:
        raise click.ClickException("the users' cases did not run")
    return [case for case, failures in failed.items() if failures]


def _changes(runs: list[Figures], with_all_rules: list[Figures]) -> list[str]:
    """The mean change in each column, against the same seed's run with nothing taken out."""
    pairs = list(zip(runs, with_all_rules, strict=True))
    return [
        with_error([getattr(run, field) - getattr(baseline, field) for run, baseline in pairs], "+.2f")
        for field in COLUMNS
    ]


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--scenario", type=click.Choice(list(SCENARIOS)), default="tight", show_default=True)
@click.option("--seeds", type=click.IntRange(1), default=12, show_default=True)
def main(data: Path, scenario: str, seeds: int) -> None:
    """DATA is as for benchmarks.traces. A rule that never applies in the traces is not replayed."""
    names, playing = [NOTHING, *RULES, *SETTINGS], partial(play, data, scenario)
    with ProcessPoolExecutor() as pool:
        cases = dict(zip(names, progress(pool.map(failing_cases, names), "Cases", len(names)), strict=True))
        played = list(pool.map(playing, product([NOTHING], range(seeds))))
        with_all_rules = [figures for figures, _ in played]
        applied = set(SETTINGS).union(*(rules for _, rules in played))
        jobs = list(product([name for name in names if name in applied], range(seeds)))
        runs = iter([figures for figures, _ in progress(pool.map(playing, jobs), "Replaying", len(jobs))])
    rows = [
        [NOTHING, *(with_error([getattr(figures, field) for figures in with_all_rules]) for field in COLUMNS)]
    ]
    for name in names[1:]:
        if name in applied:
            cells = _changes(list(islice(runs, seeds)), with_all_rules)
        else:
            cells = [""] * len(COLUMNS)
        rows.append([name, *cells])
    print_table(
        ["Taken out", *COLUMNS.values(), "Users' cases that fail"],
        [[*row, str(len(cases[row[0]]))] for row in rows],
    )
    for name, failed in cases.items():
        click.echo(f"Without {name}: {', '.join(failed) or 'none'}", err=True)


if __name__ == "__main__":
    main()
