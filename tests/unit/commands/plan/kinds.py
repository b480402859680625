"""One-line builders of the objects that plans read."""

from extender.commands.demo.sandbox.objects import deployment
from extender.model.constraints.storage import DEFAULT_CLASS_ANNOTATIONS

DRIVER = "disk.example.com"


def of_kind(kind, name, replicas, *requests, api_version="apps/v1", spec=None, **settings):
    built = deployment(name, replicas, *requests, **settings) | {"kind": kind, "apiVersion": api_version}
    built["spec"] |= spec or {}
    if replicas is None:
        del built["spec"]["replicas"]
    return built


def job(name, parallelism, *requests, hook=None, spec=None, **settings):
    spec = {"parallelism": parallelism} | (spec or {})
    built = of_kind(
        "Job", name, None, *requests, api_version="batch/v1", spec=spec, restartPolicy="Never", **settings
    )
    built["metadata"]["annotations"] = dict([hook]) if hook else {}
    del built["spec"]["selector"]
    return built


def thing(api_version, kind, name, labels=None, annotations=None, **fields):
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def limit_range(**item):
    return thing("v1", "LimitRange", "limits", spec={"limits": [{"type": "Container"} | item]})


def quota(hard, used=None, **spec):
    return thing("v1", "ResourceQuota", "quota", spec={"hard": hard} | spec, status={"used": used})


def storage_class(mode="WaitForFirstConsumer", **fields):
    fields = {"provisioner": DRIVER, "volumeBindingMode": mode} | fields
    return thing(
        "storage.k8s.io/v1",
        "StorageClass",
        "disk",
        annotations={DEFAULT_CLASS_ANNOTATIONS[0]: "true"},
        **fields,
    )


def csi_node(name, count):
    return thing(
        "storage.k8s.io/v1",
        "CSINode",
        name,
        spec={"drivers": [{"name": DRIVER, "allocatable": {"count": count}}]},
    )


def with_claims(name, replicas, *requests, claim=None, **settings):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}} | (claim or {})
    templates = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": spec}]}
    built = of_kind("StatefulSet", name, replicas, *requests, spec=templates, **settings)
    built["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [
        {"name": "data", "mountPath": "/data"}
    ]
    return built
