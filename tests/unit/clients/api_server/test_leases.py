"""Taking a lease from another holder, on a test's clocks."""

import json
from datetime import UTC, datetime

import pytest

from extender.clients.api_server import leases
from extender.clients.api_server.leases import LEASE_SECONDS, RENEW_SECONDS, LeaseLock, NotHeldError
from tests.world import START

DAY = 86400


class HeldLease:
    """Stands for the API server and for the `time` module. Another run holds the lease at first."""

    def __init__(self, monkeypatch, is_alive, holder_ahead=0, we_are_ahead=0):
        monkeypatch.setattr(leases, "time", self)
        self.is_alive, self.holder_ahead, self.we_are_ahead = is_alive, holder_ahead, we_are_ahead
        self.seconds, self.holder = 0, "other"
        self.ours = LeaseLock(self, "default", "rebalance")

    def monotonic(self):
        return self.seconds

    def time(self):
        return START + self.seconds + self.we_are_ahead

    def sleep(self, seconds):
        self.seconds += seconds

    def request(self, method, path, query=None, body=None, content_type=None):
        if method == "PATCH":
            self.holder = body["spec"]["holderIdentity"]
        renewed = self.seconds // RENEW_SECONDS * RENEW_SECONDS if self.is_alive else 0
        spec = {
            "holderIdentity": self.holder,
            "renewTime": datetime.fromtimestamp(START + renewed + self.holder_ahead, UTC).isoformat(),
            "leaseDurationSeconds": LEASE_SECONDS,
        }
        return json.dumps({"metadata": {"resourceVersion": "1"}, "spec": spec}).encode()

    def refuses(self):
        with pytest.raises(NotHeldError, match="another run has it, other"):
            self.ours.renew()
        return self.holder == "other"


@pytest.mark.parametrize("holder_ahead", [-DAY, DAY])
def test_one_try_takes_it_from_a_dead_holder_whatever_its_renew_time(monkeypatch, holder_ahead):
    lease = HeldLease(monkeypatch, is_alive=False, holder_ahead=holder_ahead)
    lease.ours.renew()
    assert (lease.holder != "other", lease.seconds, lease.ours.annotations()) == (True, LEASE_SECONDS, {})


@pytest.mark.parametrize(("we_are_ahead", "wait"), [(0, 0), (DAY, RENEW_SECONDS), (-DAY, RENEW_SECONDS)])
def test_a_live_holder_keeps_it_whatever_our_clock_says(monkeypatch, we_are_ahead, wait):
    lease = HeldLease(monkeypatch, is_alive=True, we_are_ahead=we_are_ahead)
    assert (lease.refuses(), lease.seconds) == (True, wait)
    lease.we_are_ahead = DAY
    for _ in range(20):
        lease.sleep(RENEW_SECONDS)
        assert lease.refuses()


def test_a_standby_takes_it_once_it_has_not_changed_for_its_duration(monkeypatch):
    lease = HeldLease(monkeypatch, is_alive=False)
    assert lease.refuses()
    lease.sleep(LEASE_SECONDS - 1)
    assert lease.refuses()
    lease.sleep(1)
    lease.ours.renew()
    assert lease.holder != "other"


def test_one_that_was_given_up_is_taken_at_once(monkeypatch):
    lease = HeldLease(monkeypatch, is_alive=False, holder_ahead=DAY)
    lease.holder = None
    lease.ours.renew()
    assert (bool(lease.holder), lease.seconds) == (True, 0)
