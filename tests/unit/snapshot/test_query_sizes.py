"""How the history is divided among queries, and that the largest fit Prometheus's default limits."""

import re
from collections import Counter
from math import ceil

import numpy as np
import pytest

from extender.clients.metrics import promql
from extender.clients.metrics.prometheus_api import MAX_QUERY_BYTES, QueryLimitError
from extender.commands.shared.sources import LONGEST_HISTORY, SHORTEST_HISTORY
from extender.snapshot.history.container_queries.common import NAMES_PER_QUERY
from extender.snapshot.history.container_series import ContainerSeries
from extender.snapshot.history.cpu_rates import seconds_between_rates, step_means
from extender.snapshot.history.nodes.node_reader import BUSY_MODES
from extender.snapshot.history.pod_totals import pod_totals
from extender.snapshot.history.prometheus_reader import STEPS_PER_QUERY
from extender.snapshot.history.steps import Steps
from extender.snapshot.history.subsets import ALL_PODS, Subset, nodes_per_query, pod_subsets

NODES, CORES, PODS, SERIES_A_POD, SCRAPE_SECONDS = 5000, 64, 150_000, 2, 15
MAX_SAMPLES_IN_MEMORY, MAX_SECONDS, MAX_POINTS = 50_000_000, 120, 11_000
# Prometheus 2.42 was measured to read 7 million samples a second, and to aggregate 120,000 points.
SAMPLES_A_SECOND, POINTS_A_SECOND = 5_000_000, 100_000
# What Kubernetes puts in a generated name.
SUFFIX_CHARACTERS = "bcdfghjklmnpqrstvwxz2456789"


def names(count):
    return ([f"web-{character}" for character in SUFFIX_CHARACTERS] * ceil(count / 27))[:count]


def matched(subset, pods):
    pattern = subset.matcher.partition("=~")[2].strip('"') or ".*"
    return sum(count for name, count in pods.items() if re.fullmatch(pattern, name))


def largest_subset(pods):
    counts = Counter(pods)
    return max(matched(subset, counts) for subset in pod_subsets(pods))


@pytest.mark.parametrize("history", [SHORTEST_HISTORY, 86400, 7 * 86400, LONGEST_HISTORY])
def test_the_largest_queries_of_the_largest_cluster_fit(history):
    steps, pods = Steps.ending_by(2e9, history), names(PODS)
    points = min(STEPS_PER_QUERY, len(steps.numbers))
    batch, period = points * steps.seconds, history / 8
    containers = SERIES_A_POD * largest_subset(pods)
    counters = BUSY_MODES * CORES * min(nodes_per_query(BUSY_MODES * CORES, batch), NODES)
    # Series, the seconds of samples that are read from each, and the points that each has in memory.
    queries = {
        "pods' means": (containers, batch, points),
        "nodes' CPU": (counters, batch, points),
        "nodes' memory, and the recording rule": (3 * NODES, batch, points),
        # At this scrape interval the query has no `or irate`, which would double it.
        "containers' rates": (containers, period, ceil(period / seconds_between_rates(PODS, history))),
        "peak memory, and OOM kills": (containers, period, 1),
        "peak memory within a limit": (SERIES_A_POD * NAMES_PER_QUERY, period, period / 10),
        # A chunk of 120 samples is read for each series.
        "other clusters": (SERIES_A_POD * PODS, 120 * SCRAPE_SECONDS, 1),
    }
    for purpose, (series, seconds, series_points) in queries.items():
        samples = series * seconds / SCRAPE_SECONDS
        assert samples / SAMPLES_A_SECOND + series * series_points / POINTS_A_SECOND < MAX_SECONDS, purpose
        # An operator holds its input and its output, and a function holds one series' window.
        assert 2 * series * series_points + seconds / SCRAPE_SECONDS < MAX_SAMPLES_IN_MEMORY, purpose
    assert max(points, queries["containers' rates"][2]) < MAX_POINTS


def test_a_small_clusters_batch_of_rates_has_fewer_points_than_the_limit():
    assert STEPS_PER_QUERY * Steps.ending_by(2e9, LONGEST_HISTORY).seconds / 300 < MAX_POINTS


@pytest.mark.parametrize(("count", "subsets"), [(0, 1), (1500, 1), (15_000, 10), (PODS, 36)])
def test_every_possible_pod_is_in_one_subset(count, subsets):
    found = pod_subsets(names(count))
    assert len(found) == subsets
    assert all(subset.values for subset in found)
    assert sorted(value for subset in found for value in subset.values) == sorted(ALL_PODS.values)
    assert largest_subset(names(count)) <= max(1.2 * 1500, ceil(count / len(SUFFIX_CHARACTERS)))


def test_names_that_are_too_long_for_one_query_are_each_asked_for_once():
    def read(matcher):
        if len(promql.start_up_cpu(matcher)) > MAX_QUERY_BYTES:
            raise QueryLimitError("too long")
        return matcher.partition("=~")[2].strip('"').split("|")

    pods = tuple(f"{'x' * 55}{number:03}" for number in range(NAMES_PER_QUERY))
    assert sorted(Subset("pod", pods).read(read)) == list(pods)
    with pytest.raises(QueryLimitError):
        Subset("pod", ("x" * MAX_QUERY_BYTES,)).read(read)


@pytest.mark.parametrize(
    ("rates", "means"),
    [
        (dict.fromkeys(range(1, 13), 600), {0: 600, 1: 600}),
        (dict.fromkeys(range(5, 10), 600), {0: 200, 1: 300}),
        ({1: 600, 6: 600}, {0: 600}),
        ({1: 600, 18: 600}, {0: 600, 2: 600}),
    ],
    ids=["throughout", "began and ended", "a gap in a step", "a step with no rate"],
)
def test_a_steps_mean_from_five_minute_rates(rates, means):
    times, millicores = 300 * np.array(list(rates), np.uint32), np.array(list(rates.values()), np.float32)
    numbers, found = step_means(
        ContainerSeries("pod", "app", None, times, millicores), Steps(1800, 1800, range(3))
    )
    assert dict(zip(numbers.tolist(), found.tolist(), strict=True)) == means


def test_a_pod_is_the_sum_of_its_containers_each_counted_once_and_has_no_step_with_an_invalid_sample():
    def series(pod, container, *values):
        points = [(300 * step, value) for step, value in enumerate(values, start=4) if value is not None]
        return {"namespace": "a", "pod": pod, "container": container, "node": "n"}, np.array(points, float)

    answer = [
        series("web", "app", 1, 2, None, 2),
        series("idle", "app", 0, None, None, 0, 9),
        series("web", "app", 1, 3, 3),
        series("web", "proxy", 10, 10, 10, np.nan),
    ]
    found = pod_totals(answer, Steps(0, 300, range(4, 8)), {}, 1000)
    assert {usage.pod: dict(zip(usage.steps, usage.amounts, strict=True)) for usage in found} == {
        "a/web": {4: 11_000, 5: 13_000, 6: 13_000},
        "a/idle": {4: 0, 7: 0},
    }
