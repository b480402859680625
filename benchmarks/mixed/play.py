"""One scheduler's run through one scenario: a burst, a drain, a paused canary, and a sync."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from benchmarks.mixed.driver import STATEFUL_SETS, ClusterDriver, group_of
from benchmarks.mixed.groups import BATCH, PodKind
from benchmarks.mixed.scenario import MixedScenario
from extender.commands.demo.outcome import levels
from extender.commands.demo.sandbox.cluster import DEPLOYMENTS, NODES, PODS
from extender.commands.demo.sandbox.control_plane import ControlPlane, control_plane
from extender.commands.demo.sandbox.kubelet import serve_metrics_api, starting_pods
from extender.commands.demo.sandbox.objects import Json
from extender.commands.demo.sandbox.process import SandboxError, wait_until
from extender.server.scheduler_config import extender_entry

NodesByGroup = dict[str, list[str]]
"""The node of each bound pod, keyed by the name of its group."""


class PhaseResult(msgspec.Struct):
    """The state of the cluster after one phase."""

    nodes_by_group: NodesByGroup
    pending: dict[str, int]
    """The number of Pending pods, keyed by group."""
    percent_used: dict[str, float]
    """Each node's use of CPU or of memory, whichever is higher, in percent."""


class MixedRun(msgspec.Struct):
    """One scheduler's results for one scenario."""

    start: NodesByGroup
    """Where the pods were before the first phase."""
    after: dict[str, PhaseResult]
    """Keyed by phase."""
    outcomes: dict[str, dict[str, int]]
    """For each group, how many pods Plimsoll decided, advised on, or left to the default scheduler."""


@contextmanager
def mixed_control_plane(programs: Path) -> Iterator[ControlPlane]:
    """A control plane with the controllers and metrics API that the scenarios need."""
    with control_plane(programs) as plane:
        plane.start_controllers("statefulset", "daemonset", "job")
        serve_metrics_api(plane.cluster)
        yield plane


def play(
    plane: ControlPlane, scenario: MixedScenario, start: NodesByGroup | None, with_plimsoll: bool = False
) -> MixedRun:
    """Play every phase. The first pods are bound as in `start`, or are scheduled if that is None."""
    driver = ClusterDriver(plane.cluster, scenario)
    with ExitStack() as stack:
        stack.callback(driver.clear)
        stack.enter_context(starting_pods(plane.cluster))
        plane.cluster.create(*scenario.nodes)
        plimsoll = None
        extenders = []
        if with_plimsoll:
            plimsoll = stack.enter_context(plane.start_plimsoll(["--poll-interval=400ms"]))
            extenders.append(extender_entry(plimsoll.url))
        driver.install(scenario.running)
        if start:
            _bind_as_before(driver, start)
        stack.enter_context(plane.start_scheduler(*extenders))
        run = MixedRun(_phase_result(driver, scenario, driver.settle()).nodes_by_group, {}, {})

        def wait() -> None:
            if plimsoll:
                driver.let_an_hour_pass(plimsoll)

        for name, phase in PHASES.items():
            wait()
            phase(driver, scenario, wait)
            run.after[name] = _phase_result(driver, scenario, driver.settle(is_rolling=phase is _sync))
        if plimsoll:
            if plimsoll.metric("plimsoll_usage_coverage_ratio", kind="nodes") < 1:
                raise SandboxError("Plimsoll was not measuring every node, so there is nothing to compare")
            run.outcomes = _outcomes(plimsoll.log())
    return run


def _burst(driver: ClusterDriver, scenario: MixedScenario, wait: Callable[[], None]) -> None:
    """Two Jobs and some CI pods come at once, while four new services are installed."""
    driver.finish(scenario.earlier_run)
    wait()
    driver.install(scenario.burst)


def _drain(driver: ClusterDriver, scenario: MixedScenario, wait: Callable[[], None]) -> None:
    for group in scenario.burst:
        if group.kind in BATCH:
            driver.finish(group)
    wait()
    driver.cluster.patch(f"{NODES}/{scenario.drained}", {"spec": {"unschedulable": True}})
    for pod in driver.cluster.items(PODS, {"fieldSelector": f"spec.nodeName={scenario.drained}"}):
        if driver.groups[group_of(pod)].kind is not PodKind.DAEMON_SET:
            driver.evict(pod)


def _canary(driver: ClusterDriver, scenario: MixedScenario, wait: Callable[[], None]) -> None:
    """Five new pods are made and the rollout is paused. An hour later, three old pods are replaced."""
    driver.cluster.patch(f"{NODES}/{scenario.drained}", {"spec": {"unschedulable": False}})
    name, old = scenario.canary.name, driver.pods(scenario.canary.name)
    stalling = {"minReadySeconds": 10**6, "progressDeadlineSeconds": 10**7, **_surge(5, 0)}
    driver.cluster.patch(f"{DEPLOYMENTS}/{name}", {"spec": stalling | _restart("canary")})
    wait_until("the canary's pods", lambda: len(driver.pods(name)) == len(old) + 5)
    driver.cluster.patch(f"{DEPLOYMENTS}/{name}", {"spec": {"paused": True}})
    driver.settle()
    wait()
    for pod in sorted(old, key=lambda pod: pod["spec"].get("nodeName", ""))[::3]:
        driver.evict(pod)
    wait_until("their replacements", lambda: len(driver.pods(name)) == len(old) + 5)


def _sync(driver: ClusterDriver, scenario: MixedScenario, wait: Callable[[], None]) -> None:
    """Everything but the DaemonSets rolls at once. An operator replaces its pods one by one."""
    usual = {"paused": False, "minReadySeconds": 0, **_surge("25%", "25%"), **_restart("sync")}
    operator_pods = [
        driver.pods(name) for name, group in driver.groups.items() if group.kind is PodKind.OPERATOR
    ]
    for group in driver.groups.values():
        for name in group.deployments():
            driver.cluster.patch(f"{DEPLOYMENTS}/{name}", {"spec": usual})
        if group.kind is PodKind.STATEFUL_SET:
            driver.cluster.patch(f"{STATEFUL_SETS}/{group.name}", {"spec": _restart("sync")})
    for turn in zip(*operator_pods, strict=True):
        for pod in turn:
            driver.evict(pod)
        time.sleep(_OPERATORS_PAUSE_SECONDS)


PHASES = {"A burst": _burst, "A drain": _drain, "A paused canary": _canary, "A sync": _sync}
_OPERATORS_PAUSE_SECONDS = 1


def _surge(most: int | str, unavailable: int | str) -> Json:
    return {"strategy": {"rollingUpdate": {"maxSurge": most, "maxUnavailable": unavailable}}}


def _restart(reason: str) -> Json:
    return {"template": {"metadata": {"annotations": {"restartedFor": reason}}}}


def _bind_as_before(driver: ClusterDriver, start: NodesByGroup) -> None:
    """A StatefulSet makes each pod only once the last runs, so this takes several turns."""
    left = {
        name: list(nodes)
        for name, nodes in start.items()
        if driver.groups[name].kind is not PodKind.DAEMON_SET
    }

    def all_bound() -> bool:
        for pod in driver.cluster.items(PODS, {"fieldSelector": "spec.nodeName="}):
            nodes = left.get(group_of(pod))
            if nodes:
                name, target = pod["metadata"]["name"], {"kind": "Node", "name": nodes.pop()}
                driver.cluster.post(f"{PODS}/{name}/binding", {"metadata": {"name": name}, "target": target})
        return not any(left.values())

    wait_until("the first pods to be bound", all_bound)


def _phase_result(driver: ClusterDriver, scenario: MixedScenario, pods: list[Json]) -> PhaseResult:
    bound = [pod for pod in pods if pod["spec"].get("nodeName")]
    use = {pod["metadata"]["uid"]: amounts for pod, amounts in zip(bound, driver.use_of(bound), strict=True)}
    nodes_by_group = defaultdict(list)
    for pod in bound:
        nodes_by_group[group_of(pod)].append(pod["spec"]["nodeName"])
    nodes = levels(scenario.nodes, bound, lambda pod: use[pod["metadata"]["uid"]]).nodes
    pending = Counter(group_of(pod) for pod in pods if not pod["spec"].get("nodeName"))
    return PhaseResult(
        dict(nodes_by_group), pending, {node.name: max(node.cpu, node.memory) for node in nodes}
    )


def _outcomes(log: str) -> dict[str, dict[str, int]]:
    outcomes: dict[str, dict[str, int]] = defaultdict(Counter)
    for outcome, group in re.findall(r"(decided|advised|stepped aside) pod=default/(\w+)", log):
        outcomes[group][outcome] += 1
    return dict(outcomes)
