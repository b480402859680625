"""The workloads whose requests are left as they are, and why."""

from extender.commands.rightsize.autoscalers import Autoscalers, utilization_targets
from extender.commands.rightsize.reasons import Exemption
from extender.commands.rightsize.workloads import Workload, long_running_containers, requests_and_limits
from extender.model import api
from extender.model.pinned_cores import PIN_CPU
from extender.model.quantity import CPU, MEMORY
from extender.model.requests import quality_of_service

# Three days, less the steps that the ends of a history may lack.
LEAST_HOURS = 71


def exemption_of(workload: Workload, autoscalers: Autoscalers, hours_of_data: float) -> Exemption | None:
    """The first reason to leave the workload's requests as they are, or None if there is none."""
    pod, spec, hpas = workload.infos[-1].pod, workload.spec, autoscalers.horizontal(workload)
    qos_class = quality_of_service(spec)
    hpa_resources = {metric.resource for hpa in hpas for metric in hpa.resource_metrics()}
    hpa_targets_whole_pod = any(
        target.container is None for hpa in hpas for target in utilization_targets(hpa)
    )
    lacks_cpu_request = any(
        not requests_and_limits(container)[0][CPU] for container in long_running_containers(spec)
    )
    conditions = {
        Exemption.BATCH: pod.is_batch,
        Exemption.NO_CONTROLLER: not pod.owner or pod.owner.kind == "Node",
        Exemption.PINNED_CORES: PIN_CPU in pod.requests,
        Exemption.GUARANTEED: qos_class == "Guaranteed",
        Exemption.BEST_EFFORT: qos_class == "BestEffort",
        Exemption.POD_LEVEL_RESOURCES: bool(spec.resources),
        Exemption.READS_ITS_REQUESTS: api.reads_its_requests(spec),
        Exemption.SET_BY_VPA: any(vpa.changes_requests for vpa in autoscalers.vertical(workload)),
        Exemption.SEVERAL_HPAS: len(hpas) > 1,
        Exemption.HPA_HAS_OWNER: any(hpa.metadata.owner_references for hpa in hpas),
        Exemption.HPA_TARGETS_MEMORY: MEMORY in hpa_resources,
        Exemption.HPA_LACKS_CPU_REQUEST: hpa_targets_whole_pod and lacks_cpu_request,
        Exemption.SHORT_HISTORY: hours_of_data < LEAST_HOURS,
    }
    return next((exemption for exemption, applies in conditions.items() if applies), None)


def was_oom_killed(workload: Workload, container: str) -> bool:
    """Whether the status of any of the workload's pods shows that this container was OOM-killed."""
    for info in workload.infos:
        _, _, pod_status = api.parts(info.source)
        for status in [*(pod_status.container_statuses or ()), *(pod_status.init_container_statuses or ())]:
            if status.name == container and (_is_oom_kill(status.state) or _is_oom_kill(status.last_state)):
                return True
    return False


def _is_oom_kill(state: api.ContainerState | None) -> bool:
    return bool(state and state.terminated and state.terminated.reason == "OOMKilled")
