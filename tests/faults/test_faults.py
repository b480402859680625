"""The first few seeds of `make test-faults`. `python -m tests.faults --show SEED` explains a failure."""

from collections import Counter
from functools import cache

import pytest

from tests.faults.scenario import run_seed

SEEDS = range(8)
# Any change to the controller changes which faults a seed draws, and a few seeds may well miss a rare kind.
# `make test-faults` requires every kind.
COMMON = (
    "freeze",
    "stalled watch",
    "stale samples",
    "impossible sample of a node",
    "impossible sample of a pod",
    "wrong sample of a node",
    "wrong sample of a pod",
    "eviction for relief under level",
    "eviction for relief under shrink",
    "eviction for emptying under shrink",
    "replacement that crashed",
    "node cooled after another workload's replacement failed",
    "rise of the floor",
)
run_once = cache(run_seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_fault_breaks_an_invariant(seed):
    assert run_once(seed).broken == {}


def test_the_common_faults_and_actions_happen():
    counts = sum((run_once(seed).counts for seed in SEEDS), Counter())
    assert [kind for kind in COMMON if not counts[kind]] == []
