"""Make a virtual environment with pip in it, also where Python comes without pip, as on Debian and Ubuntu."""

import importlib.util
import subprocess
import sys
import tempfile
import urllib.request
import venv
from pathlib import Path

STANDALONE_PIP = "https://bootstrap.pypa.io/pip/pip.pyz"


def make_venv(folder: Path) -> None:
    has_pip = importlib.util.find_spec("ensurepip") is not None
    venv.create(folder, with_pip=has_pip, symlinks=True)
    if not has_pip:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                pip, _ = urllib.request.urlretrieve(STANDALONE_PIP, Path(scratch) / "pip.pyz")
            except OSError as error:
                sys.exit(
                    f"This Python has no pip, and {STANDALONE_PIP} failed ({error}). Install python3-venv."
                )
            subprocess.run([folder / "bin" / "python", pip, "install", "--quiet", "pip"], check=True)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Plimsoll needs Python 3.11 or newer. Name one with: make PYTHON=python3.12")
    make_venv(Path(sys.argv[1]))
