import json

import pytest
import yaml

from tests.commands import run


@pytest.fixture
def plan(tmp_path):
    def invoke(cluster, manifest, *flags):
        text = manifest if isinstance(manifest, str) else yaml.safe_dump_all(manifest or ())
        (tmp_path / "manifest.yaml").write_text(text)
        return run(
            tmp_path, cluster, "plan", *([str(tmp_path / "manifest.yaml")] if manifest else []), *flags
        )

    return invoke


@pytest.fixture
def planned(plan):
    return lambda *arguments: json.loads(plan(*arguments, "-o", "json").stdout)


@pytest.fixture
def verdict(tmp_path, plan, planned):
    """Give the verdict. The text, the exit status and a snapshot of the cluster must agree with it."""

    def judge(cluster, manifest, *flags):
        said, text = planned(cluster, manifest, *flags)["verdict"], plan(cluster, manifest, *flags)
        assert text.stdout.splitlines()[-1].lower() == f"{said.lower()}."
        assert text.exit_code == (not said.startswith("fits: "))
        assert planned(run(tmp_path, cluster, "snapshot").stdout, manifest, *flags)["verdict"] == said
        return said

    return judge
