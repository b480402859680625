"""The workloads whose requests are left as they are, and why."""

from extender.commands.rightsize.scaling import Autoscalers, utilization_targets
from extender.commands.rightsize.subjects import Workload, lasting_containers, sizes_of
from extender.model import api
from extender.model.pinned_cores import PIN_CPU
from extender.model.quantity import CPU, MEMORY
from extender.model.requests import quality_of_service

# Three days, less the steps that the ends of a history may lack.
LEAST_HOURS = 71


def why_left(subject: Workload, autoscalers: Autoscalers, hours_of_data: float) -> str | None:
    pod, spec, hpas = subject.infos[-1].pod, subject.spec, autoscalers.horizontal(subject)
    service_class, containers = quality_of_service(spec), lasting_containers(spec)
    is_by_the_pod = any(each.container is None for hpa in hpas for each in utilization_targets(hpa))
    reasons = {
        "it runs to completion, as a Job does": pod.is_batch,
        "it has no controller": not pod.owner or pod.owner.kind == "Node",
        "it has pinned cores": PIN_CPU in pod.requests,
        f"it is {service_class}, and a change would end that": service_class != "Burstable",
        "its requests are set for the whole pod": spec.resources,
        "it reads its own requests, through resourceFieldRef": api.reads_its_requests(spec),
        "a VPA sets its requests": any(each.acts for each in autoscalers.vertical(subject)),
        "it has several HPAs": len(hpas) > 1,
        "its HPA has an owner, such as KEDA": any(each.metadata.owner_references for each in hpas),
        "its HPA targets memory": any(
            each.resource == MEMORY for hpa in hpas for each in hpa.resource_metrics()
        ),
        "its HPA cannot work, since a container requests no CPU": is_by_the_pod
        and not all(sizes_of(each)[0][CPU] for each in containers),
        "it has under 3 days of data": hours_of_data < LEAST_HOURS,
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def was_oom_killed(subject: Workload, container: str) -> bool:
    statuses = (api.parts(each.source)[2] for each in subject.infos)
    return any(
        state and state.terminated and state.terminated.reason == "OOMKilled"
        for status in statuses
        for each in [*(status.container_statuses or ()), *(status.init_container_statuses or ())]
        if each.name == container
        for state in (each.state, each.last_state)
    )
