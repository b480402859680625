import json

import pytest
import yaml

from extender.clients import documents
from extender.model.errors import BadInputError
from extender.snapshot.from_files import load_snapshot
from tests.world import EXAMPLES, World, pod, sized

YAML = (EXAMPLES / "cluster.yaml").read_text()
LIST = yaml.safe_load(YAML)
ITEMS = LIST["items"]
JSON = json.dumps(LIST, indent=2)


def raw_list(kind):
    items = [
        {key: value for key, value in item.items() if key != "kind"} for item in ITEMS if item["kind"] == kind
    ]
    return json.dumps({"kind": f"{kind}List", "items": items})


SPELLINGS = {
    "yaml": YAML.encode(),
    "json": JSON.encode(),
    "json with tabs": json.dumps(LIST, indent="\t").encode(),
    "a byte-order mark": JSON.encode("utf-8-sig"),
    "PowerShell's UTF-16": YAML.replace("\n", "\r\n").encode("utf-16"),
    "CRLF": YAML.replace("\n", "\r\n").encode(),
    "several documents, some empty": ("---\n# nothing\n---\n" + yaml.safe_dump_all(ITEMS) + "---\n").encode(),
    "json documents with separators": "\n---\n".join(map(json.dumps, ITEMS)).encode(),
    "raw lists, one after the other": (raw_list("Pod") + "\n" + raw_list("Node")).encode(),
    "a bare array": json.dumps(ITEMS).encode(),
    "flow style": yaml.safe_dump(LIST, default_flow_style=True).encode(),
    "other kinds among them": yaml.safe_dump_all([{"kind": "Service", "spec": 1}, *ITEMS]).encode(),
    "a Node of another API group": json.dumps(
        [*ITEMS, sized("L") | {"apiVersion": "longhorn.io/v1"}]
    ).encode(),
    "each object twice": json.dumps(ITEMS + ITEMS).encode(),
    "bare numbers and empty keys": YAML.replace('"', "")
    .replace("    spec:\n", "    status:\n    spec:\n")
    .encode(),
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_cluster(tmp_path, content):
    (tmp_path / "snapshot").write_bytes(content)
    loads = load_snapshot(tmp_path / "snapshot").node_loads()
    shares = loads.utilization(loads.typical_use)
    assert (loads.names, list(shares["cpu"]), list(shares["memory"])) == (
        ["large", "small"],
        [0.6, 0.5],
        [0.4, 0.5],
    )


def test_the_example_request_gets_the_answer_in_the_docs():
    world = World(cache=load_snapshot(EXAMPLES / "cluster.yaml"), synced=False)
    assert world.http.post("/select", data=(EXAMPLES / "request.json").read_bytes()).json["NodeNames"] == [
        "large"
    ]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
BAD = {
    "empty": ("\n# only a comment\n", "the file is empty"),
    "cut short": (JSON[:200], "not valid JSON at line"),
    "a tab": ("kind: List\n\titems: []", "not valid YAML at line 2"),
    "a table": ("NAME  STATUS\nn1  Ready", "expected a Kubernetes object"),
    "binary": ("\x01\x02\x03", "not valid JSON or YAML"),
    "no kind": ('{"metadata": {}}', "has no kind"),
    "a kind in lower case": (YAML.replace("kind: Pod", "kind: pod"), "'pod' is not a kind"),
    "a kind in upper case": (YAML.replace("kind: Pod", "kind: POD"), "'POD' is not a kind"),
    "only pods": (json.dumps([pod(1)]), "holds no Node"),
    "a bad quantity": (YAML.replace("8Gi", "8GB"), "Node small: memory: '8GB' is not a quantity"),
    "a wrong type": (json.dumps([sized("S", labels={"a": 1})]), "Node S: Expected `str`.*metadata.labels"),
    "a nameless pod": (json.dumps([sized("S"), {"kind": "Pod"}]), "a Pod: metadata.name is missing"),
    "an impossible date": (
        "kind: Node\nmetadata: {name: a, creationTimestamp: 2025-13-45}",
        "Invalid RFC3339",
    ),
    "a wrong tag": ("a: !!bool maybe", "at line 1: 'maybe' is not a bool"),
    "half a character": ('{"kind": "Node", "metadata": {"name": "a\\ud800"}}', "half of a surrogate pair"),
    "a dump": (
        raw_list("Node") + "\n==== START logs for container a ====",
        "kubectl get nodes,pods -A -o json",
    ),
    "deep JSON": ('{"a":' * 200_000, "nested too deeply"),
    "deep YAML": ("[" * 101 + "]" * 101, "nested more than 100 levels"),
    "very deep YAML": ("- " * 200_000, "nested more than 100 levels"),
    "an alias of itself": ("&a [*a]", "nested too deeply"),
    "an alias bomb": (BOMB, "aliases expand"),
}


@pytest.mark.parametrize(("content", "cause"), BAD.values(), ids=BAD)
def test_a_bad_file_is_refused_by_name_and_cause(tmp_path, content, cause):
    (tmp_path / "bad.yaml").write_text(content)
    with pytest.raises(BadInputError, match=f"^snapshot .*bad.yaml: .*{cause}"):
        load_snapshot(tmp_path / "bad.yaml")


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(documents.MAX_FILE_MIB * 2**20 + 1)
    with pytest.raises(BadInputError, match="larger than 512 MiB"):
        load_snapshot(tmp_path / "huge")


def test_a_pod_on_a_node_that_the_file_lacks_is_not_left_out_in_silence(tmp_path, caplog):
    (tmp_path / "snapshot").write_text(json.dumps([sized("S"), pod(1, on="S"), pod(1, on="s")]))
    load_snapshot(tmp_path / "snapshot")
    assert [record.fields for record in caplog.records] == [{"nodes": "s"}]
