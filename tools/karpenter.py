"""Fetch all that `make test-karpenter` runs, since the test itself has no network."""

import json
import os
import shutil
import subprocess

from extender.commands.demo.sandbox.programs import cache_folder, control_plane_programs
from tools.manifests import helm_program

MODULE, VERSION = "sigs.k8s.io/karpenter", "v1.14.1"
FOLDER = cache_folder() / f"karpenter-{VERSION}"
PROGRAM, DEFINITIONS = FOLDER / "kwok", FOLDER / "definitions"


def install() -> None:
    """Build Karpenter with its kwok provider, which creates Node objects without real machines."""
    if PROGRAM.exists():
        return
    if not shutil.which("go"):
        raise SystemExit("Building Karpenter needs Go 1.26 or later.")
    print(f"Building Karpenter {VERSION} into {FOLDER}, which takes some minutes")
    module = json.loads(subprocess.check_output(["go", "mod", "download", "-json", f"{MODULE}@{VERSION}"]))
    DEFINITIONS.mkdir(parents=True, exist_ok=True)
    for folder in ("pkg/apis/crds", "kwok/apis/crds"):
        for entry in os.scandir(f"{module['Dir']}/{folder}"):
            shutil.copyfile(entry, DEFINITIONS / entry.name)
    subprocess.check_call(
        ["go", "install", f"{MODULE}/kwok@{VERSION}"], env=os.environ | {"GOBIN": str(FOLDER)}
    )


if __name__ == "__main__":
    control_plane_programs()
    helm_program()
    install()
