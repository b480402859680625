"""One scheduler's run through one scenario: a burst, a drain, a paused canary, and a sync."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from benchmarks.mixed.groups import BATCH, Kind
from benchmarks.mixed.scenario import Scenario
from benchmarks.mixed.stage import STATEFUL_SETS, Stage, group_of
from extender.commands.demo.outcome import levels
from extender.commands.demo.sandbox.cluster import DEPLOYMENTS, NODES, PODS
from extender.commands.demo.sandbox.control_plane import ControlPlane, control_plane
from extender.commands.demo.sandbox.kubelet import serve_metrics_api, starting_pods
from extender.commands.demo.sandbox.objects import Json
from extender.commands.demo.sandbox.process import SandboxError, wait_until
from extender.server.scheduler_config import extender_entry

Homes = dict[str, list[str]]
"""For each group, this has the node of each of its bound pods."""


class Moment(msgspec.Struct):
    homes: Homes
    pending: dict[str, int]
    fullest: dict[str, float]
    """This is each node's use of CPU or of memory, whichever is higher, in percent."""


class Run(msgspec.Struct):
    start: Homes
    after: dict[str, Moment]
    outcomes: dict[str, dict[str, int]]
    """For each group, this counts the pods that Plimsoll decided, advised on or stepped aside for."""


@contextmanager
def theatre(programs: Path) -> Iterator[ControlPlane]:
    with control_plane(programs) as plane:
        plane.start_controllers("statefulset", "daemonset", "job")
        serve_metrics_api(plane.cluster)
        yield plane


def play(plane: ControlPlane, scenario: Scenario, start: Homes | None, with_plimsoll: bool = False) -> Run:
    """Without `start`, stock places the first pods too. Later runs begin from where it put them."""
    stage = Stage(plane.cluster, scenario)
    with ExitStack() as stack:
        stack.callback(stage.clear)
        stack.enter_context(starting_pods(plane.cluster))
        plane.cluster.create(*scenario.nodes)
        plimsoll = (
            stack.enter_context(plane.start_plimsoll(["--poll-interval=400ms"])) if with_plimsoll else None
        )
        stage.install(scenario.running)
        if start:
            _bind_as_before(stage, start)
        stack.enter_context(plane.start_scheduler(*([extender_entry(plimsoll.url)] if plimsoll else [])))
        run = Run(_moment(stage, scenario, stage.settle()).homes, {}, {})

        def wait() -> None:
            if plimsoll:
                stage.let_an_hour_pass(plimsoll)

        for name, phase in PHASES.items():
            wait()
            phase(stage, scenario, wait)
            run.after[name] = _moment(stage, scenario, stage.settle(is_rolling=phase is _sync))
        if plimsoll:
            if plimsoll.metric("plimsoll_usage_coverage_ratio", kind="nodes") < 1:
                raise SandboxError("Plimsoll was not measuring every node, so there is nothing to compare")
            run.outcomes = _outcomes(plimsoll.log())
    return run


def _burst(stage: Stage, scenario: Scenario, wait: Callable[[], None]) -> None:
    """Two Jobs and some CI pods come at once, while four new services are installed."""
    stage.finish(scenario.earlier_run)
    wait()
    stage.install(scenario.burst)


def _drain(stage: Stage, scenario: Scenario, wait: Callable[[], None]) -> None:
    for group in scenario.burst:
        if group.kind in BATCH:
            stage.finish(group)
    wait()
    stage.cluster.patch(f"{NODES}/{scenario.drained}", {"spec": {"unschedulable": True}})
    for pod in stage.cluster.items(PODS, {"fieldSelector": f"spec.nodeName={scenario.drained}"}):
        if stage.groups[group_of(pod)].kind is not Kind.DAEMON_SET:
            stage.evict(pod)


def _canary(stage: Stage, scenario: Scenario, wait: Callable[[], None]) -> None:
    """Five new pods are made and the rollout is paused. An hour later, three old pods are replaced."""
    stage.cluster.patch(f"{NODES}/{scenario.drained}", {"spec": {"unschedulable": False}})
    name, old = scenario.canary.name, stage.pods(scenario.canary.name)
    stalling = {"minReadySeconds": 10**6, "progressDeadlineSeconds": 10**7, **_surge(5, 0)}
    stage.cluster.patch(f"{DEPLOYMENTS}/{name}", {"spec": stalling | _restart("canary")})
    wait_until("the canary's pods", lambda: len(stage.pods(name)) == len(old) + 5)
    stage.cluster.patch(f"{DEPLOYMENTS}/{name}", {"spec": {"paused": True}})
    stage.settle()
    wait()
    for pod in sorted(old, key=lambda pod: pod["spec"].get("nodeName", ""))[::3]:
        stage.evict(pod)
    wait_until("their replacements", lambda: len(stage.pods(name)) == len(old) + 5)


def _sync(stage: Stage, scenario: Scenario, wait: Callable[[], None]) -> None:
    """Everything but the DaemonSets rolls at once. An operator replaces its pods one by one."""
    usual = {"paused": False, "minReadySeconds": 0, **_surge("25%", "25%"), **_restart("sync")}
    of_operators = [stage.pods(name) for name, group in stage.groups.items() if group.kind is Kind.OPERATOR]
    for group in stage.groups.values():
        for name in group.deployments():
            stage.cluster.patch(f"{DEPLOYMENTS}/{name}", {"spec": usual})
        if group.kind is Kind.STATEFUL_SET:
            stage.cluster.patch(f"{STATEFUL_SETS}/{group.name}", {"spec": _restart("sync")})
    for turn in zip(*of_operators, strict=True):
        for pod in turn:
            stage.evict(pod)
        time.sleep(_OPERATORS_PAUSE_SECONDS)


PHASES = {"A burst": _burst, "A drain": _drain, "A paused canary": _canary, "A sync": _sync}
_OPERATORS_PAUSE_SECONDS = 1


def _surge(most: int | str, unavailable: int | str) -> Json:
    return {"strategy": {"rollingUpdate": {"maxSurge": most, "maxUnavailable": unavailable}}}


def _restart(reason: str) -> Json:
    return {"template": {"metadata": {"annotations": {"restartedFor": reason}}}}


def _bind_as_before(stage: Stage, start: Homes) -> None:
    """A StatefulSet makes each pod only once the last runs, so this takes several turns."""
    left = {
        name: list(nodes) for name, nodes in start.items() if stage.groups[name].kind is not Kind.DAEMON_SET
    }

    def all_bound() -> bool:
        for pod in stage.cluster.items(PODS, {"fieldSelector": "spec.nodeName="}):
            if nodes := left.get(group_of(pod)):
                name, target = pod["metadata"]["name"], {"kind": "Node", "name": nodes.pop()}
                stage.cluster.post(f"{PODS}/{name}/binding", {"metadata": {"name": name}, "target": target})
        return not any(left.values())

    wait_until("the first pods to be bound", all_bound)


def _moment(stage: Stage, scenario: Scenario, pods: list[Json]) -> Moment:
    bound = [pod for pod in pods if pod["spec"].get("nodeName")]
    use = {pod["metadata"]["uid"]: each for pod, each in zip(bound, stage.use_of(bound), strict=True)}
    homes = defaultdict(list)
    for pod in bound:
        homes[group_of(pod)].append(pod["spec"]["nodeName"])
    nodes = levels(scenario.nodes, bound, lambda pod: use[pod["metadata"]["uid"]]).nodes
    pending = Counter(group_of(pod) for pod in pods if not pod["spec"].get("nodeName"))
    return Moment(dict(homes), pending, {node.name: max(node.cpu, node.memory) for node in nodes})


def _outcomes(log: str) -> dict[str, dict[str, int]]:
    outcomes: dict[str, dict[str, int]] = defaultdict(Counter)
    for outcome, group in re.findall(r"(decided|advised|stepped aside) pod=default/(\w+)", log):
        outcomes[group][outcome] += 1
    return dict(outcomes)
