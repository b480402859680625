"""The KubeSchedulerConfiguration that makes kube-scheduler call Plimsoll."""

from typing import Any

from extender.model.pinned_cores import PIN_CPU
from extender.model.pod import DEFAULT_SCHEDULER

# Plimsoll's best node gains weight × 100 over its worst, and kube-scheduler's own plugins add up to
# about 1,200.
DECISIVE_WEIGHT = 100


def extender_entry(
    url: str,
    *,
    plain: bool = False,
    weight: int | None = None,
    node_cache: bool = True,
    tls: dict[str, str] | None = None,
) -> dict[str, Any]:
    """The `extenders` entry that places pods. With `plain`, Plimsoll only filters and scores."""
    entry = {
        "urlPrefix": url.rstrip("/"),
        "filterVerb": "filter" if plain else "select",
        "prioritizeVerb": "prioritize",
        "weight": weight or (DECISIVE_WEIGHT if plain else 1),
        "nodeCacheCapable": node_cache,
        "ignorable": True,
        "httpTimeout": "1s",
    }
    return _with_tls(entry, tls)


def pinning_entry(url: str, *, node_cache: bool = True, tls: dict[str, str] | None = None) -> dict[str, Any]:
    """The `extenders` entry that pins cores. kube-scheduler calls it only for pods that request them."""
    entry = {
        "urlPrefix": f"{url.rstrip('/')}/cores",
        "filterVerb": "filter",
        "bindVerb": "bind",
        "managedResources": [{"name": PIN_CPU, "ignoredByScheduler": True}],
        "nodeCacheCapable": node_cache,
        # If it were ignorable, a failed bind would run the pod unpinned.
        "ignorable": False,
        # The whole queue waits behind each pinned pod for this long while Plimsoll hangs.
        "httpTimeout": "1s",
    }
    return _with_tls(entry, tls)


def _with_tls(entry: dict[str, Any], tls: dict[str, str] | None) -> dict[str, Any]:
    if not tls:
        return entry
    return entry | {"enableHTTPS": True, "tlsConfig": tls}


def scheduler_configuration(
    extenders: list[dict[str, Any]], *, name: str = DEFAULT_SCHEDULER, kubeconfig: str | None = None
) -> dict[str, Any]:
    """A KubeSchedulerConfiguration with these extenders, for the scheduler called `name`."""
    configuration: dict[str, Any] = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
    }
    if kubeconfig:
        configuration["clientConnection"] = {"kubeconfig": kubeconfig}
    if name != DEFAULT_SCHEDULER:
        # A second scheduler needs its own Lease. If it took the default one, the first would stop.
        configuration["leaderElection"] = {"resourceName": name}
        configuration["profiles"] = [{"schedulerName": name}]
    return configuration | {"extenders": extenders}
