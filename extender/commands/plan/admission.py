"""A workload's pod as the API server would admit it: from a dry run if possible, or else from a model."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from extender.model import api
from extender.model.admission import limit_ranges, sidecars
from extender.model.admission.kinds import LimitRange, Namespace, PriorityClass, ResourceQuota
from extender.model.admission.manifest import Manifest, ManifestWorkload
from extender.model.admission.object_store import ObjectStore
from extender.model.admission.pod_defaults import with_runtime_class
from extender.model.admission.sidecars import SamplePod
from extender.model.errors import DeniedError, NotAllowedError, NoVerdictError
from extender.snapshot.snapshot import Snapshot

DryRun = Callable[[Mapping[str, Any]], api.Pod]
DRY_RUN, MODEL = "dry run", "model"
_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


@dataclass
class AdmittedWorkload:
    """The result of admission for one workload."""

    workload: ManifestWorkload
    """The workload, with its pod as admission leaves it."""
    basis: str = MODEL
    """DRY_RUN or MODEL."""
    denied: str | None = None
    """Why the API server would refuse the pod."""
    unchecked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class PodAdmission:
    """Admits a manifest's workloads.

    `snapshot` includes the manifest's own objects, and `before` holds the cluster's objects without them.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        before: ObjectStore,
        manifest: Manifest,
        dry_run: DryRun | None,
        upgrade: bool,
    ) -> None:
        self._snapshot, self._objects, self._manifest = snapshot, snapshot.objects, manifest
        self._before, self._dry_run, self._upgrade = before, dry_run, upgrade

    def admit(self, workload: ManifestWorkload) -> AdmittedWorkload:
        result = AdmittedWorkload(workload)
        if not workload.replicas and workload.kind != "DaemonSet" and not workload.max_replicas:
            return result
        pod = self._try_dry_run(self._dry_run, result) if self._dry_run else None
        if result.denied:
            return result
        if pod:
            pod = replace(pod, spec=self._with_sidecars(api.parts(pod)[1], result))
        else:
            pod = self._modelled(result)
        result.workload = dataclasses.replace(workload, pod=pod)
        ranges = self._objects.all(LimitRange, workload.namespace)
        refusals = (
            limit_ranges.why_claim_refused(claim, ranges) for claim in workload.claim_templates.values()
        )
        result.denied = (
            result.denied
            or limit_ranges.why_refused(api.parts(pod)[1], ranges)
            or next(filter(None, refusals), None)
        )
        if self._dry_run and not self._objects.has(ResourceQuota):
            result.notes.append("ResourceQuotas are not checked, since this account may not list them.")
        return result

    def _try_dry_run(self, dry_run: DryRun, result: AdmittedWorkload) -> api.Pod | None:
        """The pod from a dry run, or None. Any denial or note is recorded in `result`."""
        workload = result.workload
        own_ranges = self._manifest.objects.all(LimitRange, workload.namespace)
        body = workload.dry_run_body(limit_ranges.with_defaults(api.parts(workload.pod)[1], own_ranges))
        try:
            pod = workload.with_admission(self._dry_run_with_fallback_account(dry_run, body, result))
        except NotAllowedError:
            result.notes.append("No dry run, since this account may not create pods there.")
        except NoVerdictError as error:
            result.unchecked.append(f"admission, which gave no answer ({error})")
        except DeniedError as error:
            if reason := self._why_denial_is_temporary(workload, str(error)):
                result.notes.append(f"No dry run, since {reason}.")
                if "exceeded quota" in str(error) and not self._objects.has(ResourceQuota):
                    result.unchecked.append("a full quota, which this account may not list")
            else:
                result.denied = str(error)
        else:
            result.basis = DRY_RUN
            declared = sidecars.containers_of(api.parts(workload.pod)[1])
            if added := sidecars.containers_of(api.parts(pod)[1]).keys() - declared.keys():
                result.notes.append(f"A dry run shows that admission adds {', '.join(sorted(added))}.")
            return pod
        return None

    def _dry_run_with_fallback_account(
        self, dry_run: DryRun, body: dict[str, Any], result: AdmittedWorkload
    ) -> api.Pod:
        """Most charts make their own ServiceAccount, and their first install needs a dry run too."""
        try:
            return dry_run(body)
        except DeniedError as first:
            if not self._missing_object_in(str(first)).startswith("ServiceAccount "):
                raise
            spec = {key: value for key, value in body["spec"].items() if not key.startswith("serviceAccount")}
            try:
                pod = dry_run(body | {"spec": spec})
            except DeniedError as second:
                if not (
                    self._why_denial_is_temporary(result.workload, str(second))
                    or "serviceaccount" in str(second)
                ):
                    result.unchecked.append(
                        f"admission, which denies it under the default account ({second})"
                    )
                raise first from None
        result.notes.append("The dry run used the default ServiceAccount, since the manifest makes its own.")
        return pod

    def _why_denial_is_temporary(self, workload: ManifestWorkload, message: str) -> str | None:
        """Why this denial would not happen once the whole manifest is applied, if it would not."""
        if needed := self._missing_object_in(message):
            return f"the manifest itself creates the {needed}"
        if quota := re.search(r"exceeded quota: ([^,]+),", message):
            if self._manifest.objects.get(ResourceQuota, quota[1], workload.namespace):
                return f"the manifest itself changes the quota {quota[1]}"
            replacing = (new for new in self._manifest.workloads if self._upgrade or new.kind == "DaemonSet")
            running = {sample.workload for sample in self._sample_pods[workload.namespace]}
            if any(new.key in running for new in replacing):
                return f"the quota {quota[1]} still counts the pods that are to be replaced"
        return None

    def _missing_object_in(self, message: str) -> str:
        """The kind and name of an object that the message says is missing, if the manifest creates it."""
        if "not found" in message or "was found" in message:
            for kind, name in self._manifest.names:
                if re.search(rf'\b{kind}s? (with name )?"?{re.escape(name)}("| |$)', message, re.IGNORECASE):
                    return f"{kind} {name}"
        return ""

    def _modelled(self, result: AdmittedWorkload) -> api.Pod:
        """The pod with its RuntimeClass, priority, sidecars and LimitRange defaults applied."""
        workload = result.workload
        classes = self._objects.by_key(api.RuntimeClass)
        pod, spec = workload.pod, api.parts(workload.pod)[1]
        if spec.runtime_class_name and spec.runtime_class_name not in classes:
            result.unchecked.append(f"the RuntimeClass {spec.runtime_class_name}")
        spec = self._with_priority(
            with_runtime_class(spec, classes.get(spec.runtime_class_name or "")), result
        )
        spec = self._with_sidecars(spec, result)
        ranges = self._objects.all(LimitRange, workload.namespace)
        defaulted = limit_ranges.with_defaults(spec, ranges)
        if defaulted != limit_ranges.with_defaults(spec, ()):
            result.notes.append("It has the defaults of the namespace's LimitRange.")
        return replace(pod, spec=defaulted)

    def _with_priority(self, spec: api.PodSpec, result: AdmittedWorkload) -> api.PodSpec:
        name = spec.priority_class_name
        if name:
            found = self._objects.get(PriorityClass, name)
        else:
            defaults = (default for default in self._objects.all(PriorityClass) if default.global_default)
            found = min(defaults, key=lambda default: default.value, default=None)
        if found:
            return replace(
                spec,
                priority=found.value,
                priority_class_name=found.metadata.name,
                preemption_policy=found.preemption_policy,
            )
        if name and name not in _SYSTEM_PRIORITIES and self._objects.has(PriorityClass):
            result.denied = f"there is no PriorityClass {name}"
        return replace(spec, priority=_SYSTEM_PRIORITIES.get(name or "", spec.priority))

    def _with_sidecars(self, spec: api.PodSpec, result: AdmittedWorkload) -> api.PodSpec:
        workload = result.workload
        namespace = self._objects.get(Namespace, workload.namespace) or Namespace()
        own = sidecars.signs_of_injection(api.parts(workload.pod)[0])
        if own and not any(own.values()):
            return spec
        signs = [
            key for key, is_on in (sidecars.signs_of_injection(namespace.metadata) | own).items() if is_on
        ]
        # A dry run misses only a label that the manifest is about to put on the namespace.
        if result.basis == DRY_RUN and not self._is_newly_labelled(namespace):
            return spec
        expected = sidecars.expected_sidecars(
            workload.key, self._sample_pods[workload.namespace], bool(signs)
        )
        added = [
            sidecar for sidecar in expected if sidecar.container.name not in sidecars.containers_of(spec)
        ]
        if added:
            names = ", ".join(sidecar.container.name for sidecar in added)
            result.notes.append(f"It is planned with {names}, as the namespace's running pods have.")
        elif signs and not expected:
            result.unchecked.append(f"the sidecar that {signs[0]} injects")
        return sidecars.with_sidecars(spec, added)

    def _is_newly_labelled(self, namespace: Namespace) -> bool:
        old = self._before.get(Namespace, namespace.metadata.name)
        return bool(
            old
            and sidecars.signs_of_injection(old.metadata) != sidecars.signs_of_injection(namespace.metadata)
        )

    @cached_property
    def _sample_pods(self) -> Mapping[str, Sequence[SamplePod]]:
        """The newest pod of each running workload. Indexed by namespace."""
        pods = sorted(
            zip(self._snapshot.pods, self._snapshot.pod_objects, strict=True), key=lambda p: p[0].created_at
        )
        newest = {pod.top_owner: (pod, source) for pod, source in pods if not pod.finished}
        examples = defaultdict(list)
        for top_owner, (pod, source) in newest.items():
            template = pod.owner and self._objects.template_of(pod.owner.controller)
            examples[top_owner.partition("/")[0]].append(
                SamplePod(top_owner, api.parts(source)[1], template.spec if template else None)
            )
        return examples
