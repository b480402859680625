"""The Kyverno example, under Kyverno's own command."""

import subprocess

import yaml

from extender.commands.demo.sandbox.programs import fetch
from tests.e2e.chart.test_chart_templates import HAS_POLICY
from tests.e2e.helm import Helm, only
from tests.e2e.opt_in_cases import CASES, NAMESPACES
from tests.world import ROOT
from tools.manifests import helm_program

POLICY = ROOT / "deploy/kyverno.yaml"


def test_it_has_the_charts_guards(require, tmp_path):
    rendered = Helm(require(helm_program), tmp_path).template(HAS_POLICY, namespaceOptIn={"enabled": True})
    ours, kyvernos = (
        only(rendered, "MutatingAdmissionPolicy")["spec"],
        yaml.safe_load(POLICY.read_text())["spec"],
    )
    for part in ("failurePolicy", "matchConstraints", "matchConditions", "mutations"):
        assert ours[part] == kyvernos[part]


def test_each_guard(require, tmp_path):
    kyverno = require(lambda: fetch("kyverno-1.17", ["kyverno-cli=1.17"])) / "kyverno"
    namespaces = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        for name, labels in NAMESPACES.items()
    ]
    values = {"apiVersion": "cli.kyverno.io/v1alpha1", "kind": "Values", "namespaces": namespaces}
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(values))
    (tmp_path / "pods.yaml").write_text(yaml.safe_dump_all(pod for pod, _ in CASES.values()))
    command = [
        kyverno,
        "apply",
        POLICY,
        "--resource=pods.yaml",
        "--values-file=values.yaml",
        "--output=out",
    ]
    subprocess.run(command, cwd=tmp_path, check=True)
    results = [next(yaml.safe_load_all(path.read_text())) for path in (tmp_path / "out").iterdir()]
    rewritten = {pod["metadata"]["name"] for pod in results if pod["spec"]["schedulerName"] == "plimsoll"}
    assert rewritten == {
        pod["metadata"]["name"] for pod, expected in CASES.values() if expected == "plimsoll"
    }
