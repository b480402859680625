"""Write the files in deploy/ that come from the chart and from `plimsoll scheduler-config`."""

import os
import subprocess
from pathlib import Path

import yaml

from extender.commands.demo.sandbox.programs import KUBERNETES_VERSION, fetch
from extender.server.scheduler_config import extender_entry, scheduler_configuration

ROOT = Path(__file__).parent.parent
CHART = ROOT / "charts" / "plimsoll"
HELM_VERSIONS = ("3.19", "4.2")

_GENERATED = "# Written by `make generate`.\n"
_ONLY_FOR_HELM = ("helm.sh/chart:", "app.kubernetes.io/managed-by:", "# Source:")


def helm_program(version: str = HELM_VERSIONS[0]) -> Path:
    return fetch(f"helm-{version}", [f"kubernetes-helm={version}"]) / "helm"


def generated_files() -> dict[Path, str]:
    flags = ["--namespace=plimsoll", "--skip-tests", f"--kube-version={KUBERNETES_VERSION}"]
    rendered = subprocess.check_output(
        [
            helm_program(),
            "template",
            "plimsoll",
            CHART,
            *flags,
            "--set=image.repository=example.com/plimsoll",
        ],
        env=os.environ | {"KUBECONFIG": os.devnull},
        text=True,
    )
    kept = [
        line for line in rendered.splitlines(keepends=True) if not line.strip().startswith(_ONLY_FOR_HELM)
    ]
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "plimsoll"}}
    configuration = scheduler_configuration(
        [extender_entry("http://127.0.0.1:8888")], kubeconfig="/etc/kubernetes/scheduler.conf"
    )
    hint = f"# Replace example.com/plimsoll with your image, and v{KUBERNETES_VERSION} with your version.\n"
    install = _GENERATED + hint + yaml.safe_dump(namespace) + "".join(kept)
    scheduler = _GENERATED + yaml.safe_dump(configuration, sort_keys=False)
    return {
        ROOT / "deploy/plimsoll.yaml": install,
        ROOT / "deploy/own-control-plane/scheduler.yaml": scheduler,
    }


if __name__ == "__main__":
    for path, content in generated_files().items():
        path.write_text(content)
