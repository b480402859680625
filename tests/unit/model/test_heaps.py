"""Declared heaps, of which only the size is kept."""

import json

import msgspec
import pytest

from extender.model import api
from extender.model.admission.heaps import (
    HEAPS_ANNOTATION,
    DeclaredHeap,
    PodText,
    declared_heaps,
    may_declare_a_heap,
    with_declared_heaps,
)
from tests.commands import run, service
from tests.world import sized

MIB = 2**20


def env(**values):
    return {"env": [{"name": name, "value": value} for name, value in values.items()]}


@pytest.mark.parametrize(
    ("container", "expected"),
    [
        (env(JAVA_OPTS="-Xms64m -Xmx1536m -Dx=y"), (1536 * MIB, 0)),
        ({"command": ["java", "-Xmx2G", "-jar", "app.jar"]}, (2048 * MIB, 0)),
        ({"args": ["-XX:MaxHeapSize=1048576"]}, (MIB, 0)),
        (env(A="-Xmx2g") | {"args": ["-Xmx1g"]}, (2048 * MIB, 0)),
        (env(HEAP="3g") | {"args": ["-Xmx$(HEAP)"]}, (3072 * MIB, 0)),
        (env(HEAP=512) | {"command": ["sh", "-c", "exec java -Xmx${HEAP}m"]}, (512 * MIB, 0)),
        (env(GOMEMLIMIT="900MiB"), (900 * MIB, 0)),
        (env(GOMEMLIMIT="1000000"), (10**6, 0)),
        (env(NODE_OPTIONS="--max-old-space-size=4096"), (4096 * MIB, 0)),
        ({"args": ["--max_old_space_size", 512]}, (512 * MIB, 0)),
        (env(A="-XX:MaxRAMPercentage=75.0"), (0, 75)),
        (env(A="-XX:MaxRAMPercentage=$(FROM_A_CONFIG_MAP)"), (0, 100)),
        (env(A="-XX:MaxRAMFraction=2"), (0, 50)),
        (env(A="-Xmx999999999999999t"), (2**60, 0)),
        (env(GOMEMLIMIT="off", A="-Xmx", B="-Xmx" + "9" * 5000), (0, 0)),
        ({"env": [{"name": "GOMEMLIMIT", "valueFrom": {}}], "args": None}, (0, 0)),
    ],
)
def test_a_heap_is_read(container, expected):
    raw = json.dumps({"metadata": {}, "spec": {"containers": [{"name": "app"} | container]}}).encode()
    pod = with_declared_heaps(*(msgspec.json.decode(raw, type=shape) for shape in (api.Pod, PodText)))
    assert may_declare_a_heap(raw)
    assert declared_heaps(pod.metadata).get("app", DeclaredHeap()) == DeclaredHeap(*expected)


@pytest.mark.parametrize("text", ["", "{", "[]", '{"app": {"size": -1}}', '{"app": "2Gi"}'])
def test_an_annotation_that_cannot_be_read_declares_none(text):
    assert declared_heaps(api.Metadata(annotations={HEAPS_ANNOTATION: text})) == {}


def test_a_snapshot_has_the_size_and_none_of_the_text(tmp_path):
    (pod,) = service("web", "M1")
    pod["spec"]["containers"][0] |= env(JAVA_OPTS="-Xmx1g -Dpassword=hunter2") | {
        "args": ["--token=swordfish"]
    }
    text = run(tmp_path, [sized("M1"), pod], "snapshot").stdout
    (stored,) = (item for item in json.loads(text)["items"] if item["kind"] == "Pod")
    assert json.loads(stored["metadata"]["annotations"][HEAPS_ANNOTATION]) == {"app": {"size": 2**30}}
    assert not [word for word in ("JAVA_OPTS", "Xmx", "hunter2", "swordfish") if word in text]
