"""Three small seeds of `make bench-mixed`: every kind of pod, without Plimsoll and then with it."""

import pytest

from benchmarks.mixed.groups import PodKind, SoftConstraint
from benchmarks.mixed.judge import PairedRun
from benchmarks.mixed.play import mixed_control_plane, play
from benchmarks.mixed.scenario import draw_scenario
from extender.scheduler.margins import DESTINATION_MARGIN_POINTS


@pytest.fixture(scope="module")
def own_plane(programs):
    with mixed_control_plane(programs) as plane:
        yield plane


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_plimsoll_is_no_worse_than_the_default_scheduler(own_plane, seed):
    scenario = draw_scenario(seed, small=True)
    baseline = play(own_plane, scenario, None)
    paired = PairedRun(scenario, [baseline], play(own_plane, scenario, baseline.start, with_plimsoll=True))

    hottest_by_default, hottest = paired.hottest_pair()
    assert hottest <= hottest_by_default + DESTINATION_MARGIN_POINTS
    assert paired.pending(paired.ours) <= paired.pending(baseline)
    for group in paired.groups():
        if group.preference is not SoftConstraint.NEAR_THE_FIRST:
            assert set(paired.ours.outcomes.get(group.name, ())) <= {"decided"}
    assert all(paired.outcomes(kind)["decided"] for kind in (PodKind.DEPLOYMENT, PodKind.NEW_JOB, PodKind.CI))
    after_the_burst = [exposure for exposure in paired.exposures() if exposure.phase == "A burst"]
    assert after_the_burst
    assert not [exposure for exposure in after_the_burst if exposure.is_worse]
