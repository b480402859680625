"""The demo, from a wheel, outside the checkout."""

import json
import os
import signal
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from extender.commands.demo.sandbox.process import wait_until
from tests.world import ROOT


@pytest.fixture(scope="module")
def unpacked_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}"]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture
def demo(programs, unpacked_wheel, tmp_path):
    def start(*flags):
        return subprocess.Popen(
            [sys.executable, "-m", "extender", "demo", *flags],
            cwd=unpacked_wheel,
            env=os.environ | {"TMPDIR": str(tmp_path)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


def processes_using(folder):
    found = []
    for command_line in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if str(folder).encode() in (words := command_line.read_bytes()):
                found.append(words)
    return found


def test_it_shows_plimsoll_more_level_spares_a_broken_node_and_leaves_nothing(demo, tmp_path):
    output, errors = demo("-o", "json").communicate(timeout=180)
    assert output, errors
    for case in json.loads(output)["cases"]:
        default, plimsoll = case["stock"], case["plimsoll"]
        assert (
            sum(node["pods"] for node in default["nodes"])
            == sum(node["pods"] for node in plimsoll["nodes"])
            > 0
        )
        assert plimsoll["cpu"]["sd"] < default["cpu"]["sd"] / 2
    broken = json.loads(output)["brokenNode"]
    assert min(broken["before"], broken["stock"]) > broken["plimsoll"] == 0
    assert processes_using(tmp_path) == []
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "killed"])
def test_interrupted_it_leaves_no_process(demo, tmp_path, interruption):
    running = demo()
    wait_until("Plimsoll to start", lambda: any(b"serve\0" in words for words in processes_using(tmp_path)))
    running.send_signal(interruption)
    _, errors = running.communicate(timeout=30)
    assert running.returncode != 0
    assert "Traceback" not in errors
    wait_until("every process to end", lambda: not processes_using(tmp_path), seconds=10)
