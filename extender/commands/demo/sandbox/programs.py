"""Fetching etcd and the Kubernetes servers from conda-forge into the user's cache."""

import asyncio
import fcntl
import os
import platform
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from extender.model.errors import PlimsollError

KUBERNETES_VERSION = "1.34.3"

_ALTERNATIVES = (
    "Run it on x86-64 Linux, in a container or a virtual machine if need be. "
    "Or, from a checkout, try `plimsoll serve --snapshot examples/cluster.yaml`, which runs anywhere."
)


class UnavailableError(PlimsollError):
    """A required program is missing and cannot be installed on this machine."""


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plimsoll"


def control_plane_programs(version: str = KUBERNETES_VERSION) -> Path:
    """The folder with etcd, kube-apiserver, kube-controller-manager and kube-scheduler."""
    return fetch(f"kubernetes-{version}", [f"kubernetes-server={version}", "etcd"])


def fetch(name: str, packages: Sequence[str]) -> Path:
    """Install the packages once, under `name`, and return the folder of their programs."""
    if platform.system() != "Linux":
        raise UnavailableError(
            f"the sandbox's {' and '.join(packages)} exist only for Linux. {_ALTERNATIVES}"
        )
    prefix = cache_folder() / name
    complete = prefix / ".complete"
    if not complete.exists():
        try:
            prefix.parent.mkdir(parents=True, exist_ok=True)
            with (prefix.parent / ".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not complete.exists():
                    shutil.rmtree(prefix, ignore_errors=True)
                    _install(prefix, packages)
                    complete.touch()
        except OSError as error:
            raise UnavailableError(f"cannot write {prefix}: {error.strerror}; set XDG_CACHE_HOME") from None
    return prefix / "bin"


def _install(prefix: Path, packages: Sequence[str]) -> None:
    try:
        import rattler
        from rattler.exceptions import SolverError
    except ImportError:
        raise UnavailableError(
            "this needs py-rattler, from the sandbox extra: run `pip install '.[sandbox]'` in a checkout, "
            "or `pip install py-rattler`"
        ) from None

    async def solve_and_install() -> None:
        downloads = prefix.parent / "downloads"
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=downloads),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        print(f"Downloading {len(records)} packages, {megabytes:.0f} MB", file=sys.stderr)
        await rattler.install(records, prefix, cache_dir=downloads, show_progress=True)

    wanted = " and ".join(packages)
    print(f"Fetching {wanted} from conda-forge into {prefix}", file=sys.stderr)
    try:
        asyncio.run(solve_and_install())
    except SolverError:
        raise UnavailableError(
            f"conda-forge has no {wanted} for {platform.machine()} Linux. {_ALTERNATIVES}"
        ) from None
    except Exception as error:  # rattler's errors have no common base class.
        raise UnavailableError(
            f"cannot fetch {wanted} from conda-forge: {' '.join(str(error).split())}"
        ) from None
