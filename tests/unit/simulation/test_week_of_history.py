"""The backtest on a small copy of the snapshot that `make bench-planning` times."""

from unittest.mock import patch

import numpy as np
import pytest

from benchmarks.week_snapshot import write_snapshot
from extender.commands.report.report import report
from extender.scheduler import pod_info
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.settings import UsageSettings
from extender.simulation.backtest.backtest import Backtest
from extender.snapshot.from_files import read_snapshot


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    path = tmp_path_factory.mktemp("week") / "snapshot.json"
    write_snapshot(path, 24)
    return read_snapshot(path)


def test_every_step_of_report_runs_and_each_pod_is_parsed_once(snapshot):
    with patch.object(pod_info, "read_hard_constraints", wraps=pod_info.read_hard_constraints) as parse:
        result = report(Backtest(snapshot, Policy(), UsageSettings()))
    assert (result.period.covered_hours, result.staying) == (168, {})
    assert result.spare_nodes > 0
    assert result.rightsizing.nodes_freed > 0
    assert parse.call_count == len(snapshot.pods)


def test_the_replay_sums_each_nodes_pods_and_gives_an_empty_node_nothing(snapshot):
    backtest = Backtest(snapshot, Policy(), UsageSettings())
    assert np.allclose(backtest.before.use, backtest.judged_history.use, rtol=0.002)
    all_on_one = backtest.replay.of_nodes(np.full(len(snapshot.pods), 5))
    assert np.allclose(all_on_one[:, 5], backtest.before.use.sum(axis=1))
    assert not np.delete(all_on_one, 5, axis=1).any()
