"""Choosing a node for a pod, and explaining the choice. Nothing here does HTTP or calls the API server.

Start with `scheduler.py`, which answers kube-scheduler's calls. It ranks the feasible nodes with `choice.py`,
which reads the cluster's state from `cache/` and scores it with `scoring/`. `usage/` turns metric samples
into estimates of use, `pinning/` assigns dedicated cores, and `eviction/` says which pods may be evicted.
`explanation.py` and `overview.py` build the JSON of `plimsoll explain` and `plimsoll top`, whose types are in
`results/`.

`extender.server` calls this package for live decisions, and `extender.simulation` for simulated ones.
"""
