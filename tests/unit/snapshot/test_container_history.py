"""What is kept of containers' samples, and what can be told from it."""

import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from extender.model.errors import BadInputError
from extender.snapshot.header import SnapshotHeader, StoredHistory
from extender.snapshot.history.container_history import PEAK_MEMORY
from extender.snapshot.history.container_recording import ContainerRecorder, values_of
from extender.snapshot.history.container_series import ContainerSeries, between
from tests.commands import service
from tests.world import ROOT, sized, snapshot_of

TIMES = np.arange(1, 7 * 288 + 1, dtype=np.uint32) * 300
ENDS = TIMES[251::252].tolist()
STEADY = np.full(len(TIMES), 100.0)
POD = service("web", "M1")[0]
POD["metadata"]["name"] = "web-7d9f5c6b48-pod00"


def recorded(*pods):
    """Each pod's values are both its CPU and its memory, and NaN while it does not run."""
    series = [
        ContainerSeries(f"default/web-7d9f5c6b48-pod{number:02}", "app", None, TIMES[use > 0], use[use > 0])
        for number, use in enumerate(pods)
    ]
    recorder = ContainerRecorder(snapshot_of([sized("M1"), POD]).pods, ENDS)
    for resource in ("cpu", "memory"):
        recorder.add_series(resource, series)
    for period, end in enumerate(ENDS):
        recorder.add_max(period, PEAK_MEMORY, values_of(between(series, end - ENDS[0], end)))
    return recorder.history()


def use_in(history):
    (use,) = history.summarize().values()
    return use


def with_value(value, where, others=STEADY):
    use = others.copy()
    use[where] = value
    return use


def release_history():
    stored = json.loads((ROOT / "tests/samples/snapshot-with-nodes-and-containers.json").read_text())
    return msgspec.convert(stored["plimsoll"], SnapshotHeader).history


@pytest.mark.parametrize(
    ("spikes", "expected"),
    [(np.r_[0:2016:252], 100), (np.r_[0:2016:252, 5:12], 100), (np.r_[0:2016:80], 900), (np.r_[5:30], 900)],
    ids=["one in each period", "and a longer one", "over 1%, spread out", "over 1%, at once"],
)
def test_spikes_move_the_99th_percentile_of_memory_only_if_they_take_1_percent_of_the_time(spikes, expected):
    use = use_in(recorded(with_value(900, spikes)))
    assert (use.memory_percentile(99), use.memory_percentile(100)) == (expected, 900)


@pytest.mark.parametrize(("hours_ago", "expected"), [(23.5, 900), (26, 100)])
def test_the_last_day_has_24_hours_although_a_period_has_21(hours_ago, expected):
    first = len(TIMES) - int(12 * hours_ago)
    use = use_in(recorded(with_value(900, slice(first, first + 20))))
    assert (use.cpu_percentile(95), use.memory_percentile(95)) == (100, 100)
    assert (use.last_day_cpu_percentile(95), use.last_day_memory_percentile(95)) == (expected, expected)


def test_the_first_half_does_not_see_the_last_day():
    history = recorded(with_value(900, slice(-288, None), with_value(200, slice(756, 1008))))
    use = use_in(history.of_periods(np.arange(8) < 4))
    assert (use.last_day_cpu_percentile(95), use.last_day_memory_percentile(99)) == (200, 200)
    assert use.peak_memory_by_period == (100, 100, 100, 200)


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        ([9 * STEADY, STEADY], (900, 100)),
        ([with_value(900, slice(1008)), with_value(900, slice(1008, None)), STEADY], (900, 100)),
        ([with_value(np.nan, slice(20, None), 9 * STEADY), STEADY], (100, 100)),
        ([with_value(900, slice(300)), STEADY], (100, 100)),
        ([with_value(np.nan, slice(380, None), 9 * STEADY), with_value(np.nan, slice(380))], (100, 100)),
    ],
    ids=["a leader", "a leader that moves", "a short-lived pod", "one busy day", "an earlier version"],
)
def test_pods_differ_only_if_they_usually_do_while_running_side_by_side(pods, expected):
    use = use_in(recorded(*pods))
    assert (use.busiest_pod_cpu, use.median_pod_cpu) == expected
    assert (use.busiest_pod_memory, use.median_pod_memory) == expected


def test_a_snapshot_from_the_release_has_its_percentiles_of_cpu_and_claims_nothing_new():
    use = use_in(release_history().read().containers)
    assert (use.cpu_percentile(95), use.last_day_cpu_percentile(95)) == (600, 600)
    assert use.memory_percentile(100) == use.peak_memory > 0
    assert {
        use.memory_percentile(99),
        use.last_day_memory_percentile(99),
        use.peak_rss,
        use.throttled_share,
        use.not_ready_share,
        use.restarts_per_pod_day,
        use.busiest_pod_cpu,
    } == {None}


@pytest.mark.parametrize("field", ["details", "last_day"])
@pytest.mark.parametrize(
    "damage", [lambda row: row[:-1], lambda row: b"\xff" * len(row)], ids=["short", "NaN"]
)
def test_damaged_figures_are_refused(field, damage):
    stored = StoredHistory.of(replace(release_history().read(), containers=recorded(STEADY)))
    assert use_in(stored.read().containers).last_day_memory_percentile(99) == 100
    (rows,) = getattr(stored.containers, field).values()
    rows["app"] = damage(rows["app"])
    with pytest.raises(BadInputError):
        stored.read()
