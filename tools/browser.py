"""Headless Chromium, kept off the network."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from extender.commands.demo.sandbox.programs import UnavailableError

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--hide-scrollbars",
    "--no-first-run",
    "--disable-quic",
    "--disable-sync",
    "--disable-background-networking",
    "--disable-component-update",
]


def find_chromium() -> str:
    found = shutil.which("chromium") or shutil.which("google-chrome")
    if not found:
        raise UnavailableError("chromium is missing: install Debian's package chromium")
    return found


def chromium(page: Path, *flags: str) -> str:
    """Open a local page with these extra flags, and return Chromium's standard output."""
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [find_chromium(), *_FLAGS, *as_root, f"--user-data-dir={profile}", *flags, page.as_uri()]
        return subprocess.run(command, check=True, capture_output=True, encoding="utf-8", timeout=120).stdout
