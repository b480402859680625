"""The workloads whose requests are neither cut nor raised. The first rule that applies is named."""

from collections.abc import Callable, Iterator, Sequence
from statistics import median_low

from extender.commands.rightsize.autoscalers import utilization_targets
from extender.commands.rightsize.reasons import Exemption
from extender.commands.rightsize.rules.facts import Finding, WorkloadFacts
from extender.commands.rightsize.workloads import in_words
from extender.model import api
from extender.model.admission.managers import is_managed_add_on, opts_out
from extender.model.pinned_cores import PIN_CPU
from extender.model.quantity import CPU, MEMORY
from extender.model.requests import quality_of_service

# Three days, less the steps that the ends of a history may lack.
LEAST_HOURS = 71
MOST_NOT_READY_SHARE = 0.5
MOST_RESTARTS_PER_POD_DAY = 3
# Pods are uneven if the busiest uses over this many times what the median pod does, and this much more.
UNEVEN_RATIO = 3
UNEVEN_GAP = {CPU: 100, MEMORY: 128 * 2**20}


def is_excluded(facts: WorkloadFacts) -> Finding:
    return facts.settings.excludes(facts.workload.namespace, facts.workload.name)


def has_opted_out(facts: WorkloadFacts) -> Finding:
    """The pod's annotation counts too, for a workload whose own kind Plimsoll does not read."""
    of_pod = api.parts(facts.workload.infos[-1].source)[0].annotations or {}
    return opts_out(facts.workload.annotations) or opts_out(of_pod)


def is_in_kube_system(facts: WorkloadFacts) -> Finding:
    is_named = "kube-system" in facts.settings.namespaces or facts.settings.workloads
    return facts.workload.namespace == "kube-system" and not is_named


def is_batch(facts: WorkloadFacts) -> Finding:
    return facts.workload.infos[-1].pod.is_batch


def has_no_controller(facts: WorkloadFacts) -> Finding:
    owner = facts.workload.infos[-1].pod.owner
    return not owner or owner.kind == "Node"


def has_pinned_cores(facts: WorkloadFacts) -> Finding:
    return PIN_CPU in facts.workload.infos[-1].pod.requests


def is_best_effort(facts: WorkloadFacts) -> Finding:
    return quality_of_service(facts.workload.spec) == "BestEffort"


def has_pod_level_resources(facts: WorkloadFacts) -> Finding:
    return bool(facts.workload.spec.resources)


def reads_its_requests(facts: WorkloadFacts) -> Finding:
    return api.reads_its_requests(facts.workload.spec)


def is_set_by_a_vpa(facts: WorkloadFacts) -> Finding:
    return any(vpa.changes_requests for vpa in facts.vpas)


def has_several_hpas(facts: WorkloadFacts) -> Finding:
    return len(facts.hpas) > 1


def hpa_has_an_owner(facts: WorkloadFacts) -> Finding:
    return any(hpa.metadata.owner_references for hpa in facts.hpas)


def hpa_targets_memory(facts: WorkloadFacts) -> Finding:
    return any(metric.resource == MEMORY for hpa in facts.hpas for metric in hpa.resource_metrics())


def hpa_lacks_a_cpu_request(facts: WorkloadFacts) -> Finding:
    targets_whole_pod = any(
        target.container is None for hpa in facts.hpas for target in utilization_targets(hpa)
    )
    return targets_whole_pod and not all(amounts[CPU] for amounts in facts.workload.requests.values())


def is_paused(facts: WorkloadFacts) -> Finding:
    controller = facts.workload.controller
    return bool(controller and controller.spec.paused)


def updates_on_delete(facts: WorkloadFacts) -> Finding:
    controller = facts.workload.controller
    return bool(controller and controller.spec.update_strategy.type == "OnDelete")


def is_partitioned(facts: WorkloadFacts) -> Finding:
    controller = facts.workload.controller
    rolling = controller.spec.update_strategy.rolling_update if controller else None
    return bool(rolling and rolling.partition)


def is_an_add_on(facts: WorkloadFacts) -> Finding:
    return is_managed_add_on(facts.workload.labels)


def is_rewritten_at_admission(facts: WorkloadFacts) -> Finding:
    return facts.workload.is_rewritten


def has_a_short_history(facts: WorkloadFacts) -> Finding:
    return facts.hours_of_data < LEAST_HOURS


def is_mostly_not_ready(facts: WorkloadFacts) -> Finding:
    """Without kube-state-metrics' history of readiness, the pods' present conditions stand for it."""
    shares = [share for container in facts.containers if (share := container.use.not_ready_share) is not None]
    if shares:
        return max(shares) > MOST_NOT_READY_SHARE and f"{max(shares):.0%} of the last day"
    infos = facts.workload.infos
    not_ready = sum(info.pod.ready is False for info in infos)
    return not_ready > MOST_NOT_READY_SHARE * len(infos) and f"{not_ready} of {len(infos)} now"


def keeps_restarting(facts: WorkloadFacts) -> Finding:
    restarts = max((container.use.restarts_per_pod_day or 0 for container in facts.containers), default=0)
    return restarts > MOST_RESTARTS_PER_POD_DAY and f"{restarts:.0f} restarts a pod in the last day"


def has_uneven_pods(facts: WorkloadFacts) -> Finding:
    """No one request suits both a leader and its followers, or a DaemonSet's pods on unlike nodes."""
    for resource, busiest, median in _busiest_and_median(facts):
        if busiest > UNEVEN_RATIO * median and busiest - median >= UNEVEN_GAP[resource]:
            return (
                f"{resource} {in_words(resource, busiest)}, against a median of {in_words(resource, median)}"
            )
    return False


def _busiest_and_median(facts: WorkloadFacts) -> Iterator[tuple[str, float, float]]:
    for container in facts.containers:
        use = container.use
        yield CPU, use.busiest_pod_cpu or 0, use.median_pod_cpu or 0
        yield MEMORY, use.busiest_pod_memory or 0, use.median_pod_memory or 0
    for resource in (CPU, MEMORY):
        if means := [pod[resource] for pod in facts.pod_means]:
            yield resource, max(means), median_low(means)


WORKLOAD_RULES: Sequence[tuple[Exemption, Callable[[WorkloadFacts], Finding]]] = (
    # The user's choice.
    (Exemption.EXCLUDED, is_excluded),
    (Exemption.OPTED_OUT, has_opted_out),
    (Exemption.KUBE_SYSTEM, is_in_kube_system),
    # Its requests do not follow from its use.
    (Exemption.BATCH, is_batch),
    (Exemption.NO_CONTROLLER, has_no_controller),
    (Exemption.PINNED_CORES, has_pinned_cores),
    (Exemption.BEST_EFFORT, is_best_effort),
    (Exemption.POD_LEVEL_RESOURCES, has_pod_level_resources),
    (Exemption.READS_ITS_REQUESTS, reads_its_requests),
    # An autoscaler depends on its requests.
    (Exemption.SET_BY_VPA, is_set_by_a_vpa),
    (Exemption.SEVERAL_HPAS, has_several_hpas),
    (Exemption.HPA_HAS_OWNER, hpa_has_an_owner),
    (Exemption.HPA_TARGETS_MEMORY, hpa_targets_memory),
    (Exemption.HPA_LACKS_CPU_REQUEST, hpa_lacks_a_cpu_request),
    # A change would not take effect.
    (Exemption.PAUSED, is_paused),
    (Exemption.ON_DELETE, updates_on_delete),
    (Exemption.PARTITIONED, is_partitioned),
    (Exemption.MANAGED_ADD_ON, is_an_add_on),
    (Exemption.REWRITTEN_AT_ADMISSION, is_rewritten_at_admission),
    # Its use is no evidence of what it needs.
    (Exemption.NOT_READY, is_mostly_not_ready),
    (Exemption.RESTARTING, keeps_restarting),
    (Exemption.SHORT_HISTORY, has_a_short_history),
    (Exemption.UNEVEN_PODS, has_uneven_pods),
)
