"""Three small seeds of `make bench-mixed`: every kind of pod, under stock and then under Plimsoll."""

import pytest

from benchmarks.mixed.groups import Kind, Preference
from benchmarks.mixed.judge import PairedRun
from benchmarks.mixed.play import play, theatre
from benchmarks.mixed.scenario import draw_scenario
from extender.scheduler.margins import DESTINATION_MARGIN_POINTS


@pytest.fixture(scope="module")
def own_plane(programs):
    with theatre(programs) as plane:
        yield plane


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_plimsoll_is_no_worse_than_stock(own_plane, seed):
    scenario = draw_scenario(seed, small=True)
    stock = play(own_plane, scenario, None)
    trial = PairedRun(scenario, [stock], play(own_plane, scenario, stock.start, with_plimsoll=True))

    hottest_under_stock, hottest = trial.against_stock()
    assert hottest <= hottest_under_stock + DESTINATION_MARGIN_POINTS
    assert trial.pending(trial.ours) <= trial.pending(stock)
    for group in trial.groups():
        if group.preference is not Preference.NEAR_THE_FIRST:
            assert set(trial.ours.outcomes.get(group.name, ())) <= {"decided"}
    assert all(trial.outcomes(kind)["decided"] for kind in (Kind.DEPLOYMENT, Kind.NEW_JOB, Kind.CI))
    after_the_burst = [each for each in trial.exposures() if each.phase == "A burst"]
    assert after_the_burst
    assert not [each for each in after_the_burst if each.is_worse]
