"""SIGTERM to PID 1 of a PID namespace, which is what a container's program is."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from extender.commands.demo.sandbox.process import Process, wait_until
from extender.commands.demo.sandbox.programs import UnavailableError
from tests.servers import serving, write_kubeconfig
from tests.world import EXAMPLES

ENTRIES = {
    "module": [sys.executable, "-m", "extender"],
    "command": [Path(sys.executable).parent / "plimsoll"],
}


@pytest.fixture(scope="module")
def unshare(require):
    def find():
        command = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"]
        if subprocess.run(["env", *command, "true"], capture_output=True).returncode:
            raise UnavailableError("this needs unshare, from the package util-linux, and user namespaces")
        return command

    return require(find)


def pid_1_of(process):
    pid = int(wait_until("a child", Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text, 5, 0))
    assert f"NSpid:\t{pid}\t1\n" in Path(f"/proc/{pid}/status").read_text()
    return pid


def stop(process):
    """Without a handler the signal is dropped, and this waits in vain."""
    os.kill(pid_1_of(process), signal.SIGTERM)
    status = process.wait(10)
    assert "Traceback" not in process.log()
    return status


@pytest.mark.parametrize("entry", ENTRIES)
def test_serve_stops_while_it_imports_its_libraries(unshare, tmp_path, entry):
    # Reading this snapshot would never end, so it cannot have got as far as gunicorn's own handler.
    os.mkfifo(tmp_path / "snapshot")
    command = [*unshare, *ENTRIES[entry], "serve", f"--snapshot={tmp_path / 'snapshot'}"]
    with Process("serve", command, tmp_path) as process:
        maps = Path(f"/proc/{pid_1_of(process)}/maps")
        wait_until("the first library", lambda: "site-packages" in maps.read_text(), every=0.001)
        assert stop(process) == 0


def test_serve_stops_while_it_reads_a_snapshot(unshare, tmp_path):
    os.mkfifo(tmp_path / "snapshot")
    command = [*unshare, *ENTRIES["module"], "serve", f"--snapshot={tmp_path / 'snapshot'}"]
    with Process("serve", command, tmp_path) as process, (tmp_path / "snapshot").open("w"):
        assert stop(process) == 0


def test_serve_stops_once_it_serves(unshare, tmp_path):
    flags = [f"--snapshot={EXAMPLES / 'cluster.yaml'}", "--listen=127.0.0.1:0"]
    with Process("serve", [*unshare, *ENTRIES["module"], "serve", *flags], tmp_path) as process:
        process.wait_for(lambda: " serving " in process.log())
        assert stop(process) == 0


@pytest.mark.parametrize("arguments", [["rebalance", "--apply"], ["report"]], ids=lambda words: words[0])
def test_another_command_stops_while_it_waits_for_the_cluster(unshare, tmp_path, arguments):
    asked = threading.Event()
    with serving(lambda call: (asked.set(), call.stall())) as url:
        flags = [f"--kubeconfig={write_kubeconfig(tmp_path, url)}"]
        with Process("command", [*unshare, *ENTRIES["module"], *arguments, *flags], tmp_path) as process:
            process.wait_for(asked.is_set)
            assert stop(process) == 128 + signal.SIGTERM
