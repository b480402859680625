from types import SimpleNamespace

import pytest

from extender.snapshot import from_files as snapshot
from tests.world import START


@pytest.fixture(autouse=True)
def _read_snapshots_at_start(monkeypatch):
    """A snapshot without samples is dated by the clock, and its pods' ages would change with the day."""
    monkeypatch.setattr(snapshot, "time", SimpleNamespace(time=lambda: START))
