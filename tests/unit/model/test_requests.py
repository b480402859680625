import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.model import api
from extender.model.pod import read_pod

MIB = 2**20


def container(cpu=None, name="c", sidecar=False, **resources):
    built = {"name": name, "resources": {"requests": {"cpu": cpu} if cpu is not None else None} | resources}
    return built | {"restartPolicy": "Always"} if sidecar else built


def read(spec, status=None):
    return read_pod(msgspec.convert({"spec": spec, "status": status}, api.Pod))


def resized(actual, allocated, *conditions):
    status = {
        "name": "c",
        "resources": {"requests": {"cpu": actual}},
        "allocatedResources": {"cpu": allocated},
    }
    return {"containerStatuses": [status], "conditions": list(conditions)}


INFEASIBLE = {"type": "PodResizePending", "status": "True", "reason": "Infeasible"}
ONE = [container(1)]
POD_OF_TWO = {"containers": ONE, "resources": {"requests": {"cpu": 2}}}
CPU_CASES = {
    "containers add up": ({"containers": [container(1), container("500m")]}, None, 1500),
    "a larger init container wins": (
        {"containers": ONE, "initContainers": [container(3), container(2)]},
        None,
        3000,
    ),
    "a sidecar runs beside containers": (
        {"containers": ONE, "initContainers": [container(2, "s", True)]},
        None,
        3000,
    ),
    "an init container runs beside earlier sidecars": (
        {"containers": ONE, "initContainers": [container(1, "s", True), container(3)]},
        None,
        4000,
    ),
    "but not beside later ones": (
        {"containers": ONE, "initContainers": [container(3), container(1, "s", True)]},
        None,
        3000,
    ),
    "overhead is added": ({"containers": ONE, "overhead": {"cpu": "250m"}}, None, 1250),
    "the pod level replaces containers": (
        {"containers": ONE, "resources": {"requests": {"cpu": 4}}, "overhead": {"cpu": 1}},
        None,
        5000,
    ),
    "a pod-level limit does not replace their requests": (
        {"containers": ONE, "resources": {"limits": {"cpu": 4}}},
        None,
        1000,
    ),
    "a pod-level limit alone": (
        {"containers": [container()], "resources": {"limits": {"cpu": 4}}},
        None,
        4000,
    ),
    "rounding is once a pod": ({"containers": [container("400u"), container("400u")]}, None, 1),
    "a limit stands for a missing request": ({"containers": [container(limits={"cpu": 2})]}, None, 2000),
    "a limit does not replace a request": ({"containers": [container(1, limits={"cpu": 2})]}, None, 1000),
    "a shrinking container keeps its size": ({"containers": ONE}, resized(2, 1), 2000),
    "an allocated resize counts": ({"containers": ONE}, resized(1, 3), 3000),
    "a pending resize counts": ({"containers": [container(8)]}, resized(1, 1), 8000),
    "a shrinking pod keeps its size": (POD_OF_TWO, {"resources": {"requests": {"cpu": 3}}}, 3000),
    "a pod's allocated resize counts": (POD_OF_TWO, {"allocatedResources": {"cpu": 4}}, 4000),
    "a pod's status has its overhead already": (
        POD_OF_TWO | {"overhead": {"cpu": 1}},
        {"allocatedResources": {"cpu": 3}},
        3000,
    ),
    "a pod's infeasible resize does not count": (
        POD_OF_TWO,
        {"allocatedResources": {"cpu": "1500m"}, "conditions": [INFEASIBLE]},
        1500,
    ),
    "an infeasible resize does not": ({"containers": [container(8)]}, resized(1, 1, INFEASIBLE), 1000),
}


@pytest.mark.parametrize(("spec", "status", "millicores"), CPU_CASES.values(), ids=CPU_CASES)
def test_effective_cpu(spec, status, millicores):
    assert read(spec, status).requests["cpu"] == millicores


def test_stand_ins_are_per_container_and_never_count_for_fit():
    pod = read({"containers": [container(1), container()]})
    assert pod.defaulted_requests == {"cpu": 1100, "memory": 400 * MIB}
    assert pod.requests == {"cpu": 1000, "pods": 1}


def test_an_explicit_zero_stays_zero():
    assert read({"containers": [container(0)]}).defaulted_requests == {"memory": 200 * MIB}


def test_with_pod_level_requests_only_a_wholly_absent_resource_gets_a_stand_in():
    spec = {"containers": [container(1), container()], "resources": {"requests": {"memory": "1Gi"}}}
    assert read(spec).defaulted_requests == {"cpu": 1000, "memory": 1024 * MIB}


def test_the_pod_level_covers_only_cpu_memory_and_hugepages():
    spec = {
        "containers": [container(limits={"a.io/b": 1})],
        "resources": {"requests": {"a.io/b": 5, "hugepages-2Mi": 4}},
    }
    assert read(spec).requests == {"a.io/b": 1, "hugepages-2Mi": 4, "pods": 1}


@given(
    st.lists(st.tuples(st.dictionaries(st.sampled_from(["a/a", "a/b"]), st.integers(1, 9)), st.booleans()))
)
def test_the_running_sum_of_sidecars_gives_what_the_definition_does(init_containers):
    spec = {
        "initContainers": [container(sidecar=sidecar, limits=asked) for asked, sidecar in init_containers]
    }
    for resource in ("a/a", "a/b"):
        amounts = [(asked.get(resource, 0), sidecar) for asked, sidecar in init_containers]
        steps = [
            amount + sum(earlier for earlier, sidecar in amounts[:place] if sidecar)
            for place, (amount, _) in enumerate(amounts)
        ]
        assert read(spec).requests.get(resource, 0) == max(steps, default=0)
