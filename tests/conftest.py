import os
import signal

import pytest
from hypothesis import settings

from extender import logs
from extender.commands.demo.sandbox.programs import KUBERNETES_VERSION, UnavailableError
from tests.commands import UNWRAPPED

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--kubernetes", default=KUBERNETES_VERSION, help="The control plane's version.")


def pytest_configure():
    # A script's background job ignores Ctrl-C, and so would every program that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch, tmp_path):
    """No test may find a real cluster by default."""
    for name in [name for name in os.environ if name.startswith(("PLIMSOLL_", "KUBERNETES_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))


@pytest.fixture(autouse=True)
def _no_wrapping(monkeypatch):
    """Output would follow the width of the terminal that runs pytest. A test of layout sets its own."""
    monkeypatch.setenv("COLUMNS", str(UNWRAPPED))


@pytest.fixture(autouse=True)
def _keep_pytests_logging(monkeypatch):
    monkeypatch.setattr(logs, "configure", lambda *_: None)


@pytest.fixture(scope="session")
def require():
    """Runs a function that finds programs. If they are missing, CI fails and anywhere else skips."""

    def run(find):
        try:
            return find()
        except UnavailableError as error:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))

    return run
