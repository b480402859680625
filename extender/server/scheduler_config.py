"""The KubeSchedulerConfiguration that makes kube-scheduler call Plimsoll."""

from typing import Any

from extender.model.pinned_cores import PIN_CPU
from extender.model.pod import DEFAULT_SCHEDULER

# Plimsoll's best node gains weight × 100 over its worst, and stock's plugins add up to about 1,200.
DECISIVE_WEIGHT = 100


def extender_entry(
    url: str,
    *,
    plain: bool = False,
    weight: int | None = None,
    node_cache: bool = True,
    tls: dict[str, str] | None = None,
) -> dict[str, Any]:
    entry = {
        "urlPrefix": url.rstrip("/"),
        "filterVerb": "filter" if plain else "select",
        "prioritizeVerb": "prioritize",
        "weight": weight or (DECISIVE_WEIGHT if plain else 1),
        "nodeCacheCapable": node_cache,
        "ignorable": True,
        "httpTimeout": "1s",
    }
    return _secured(entry, tls)


def pinning_entry(url: str, *, node_cache: bool = True, tls: dict[str, str] | None = None) -> dict[str, Any]:
    """It sees only pinned pods. Were it ignorable, a failed bind would run the pod unpinned."""
    entry = {
        "urlPrefix": f"{url.rstrip('/')}/cores",
        "filterVerb": "filter",
        "bindVerb": "bind",
        "managedResources": [{"name": PIN_CPU, "ignoredByScheduler": True}],
        "nodeCacheCapable": node_cache,
        "ignorable": False,
        # The whole queue waits behind each pinned pod for this long while Plimsoll hangs.
        "httpTimeout": "1s",
    }
    return _secured(entry, tls)


def _secured(entry: dict[str, Any], tls: dict[str, str] | None) -> dict[str, Any]:
    return entry | {"enableHTTPS": True, "tlsConfig": tls} if tls else entry


def scheduler_configuration(
    extenders: list[dict[str, Any]], *, name: str = DEFAULT_SCHEDULER, kubeconfig: str | None = None
) -> dict[str, Any]:
    configuration: dict[str, Any] = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
    }
    if kubeconfig:
        configuration["clientConnection"] = {"kubeconfig": kubeconfig}
    if name != DEFAULT_SCHEDULER:
        # The default lease is the real scheduler's. A second one that took it would stop the first.
        configuration["leaderElection"] = {"resourceName": name}
        configuration["profiles"] = [{"schedulerName": name}]
    return configuration | {"extenders": extenders}
