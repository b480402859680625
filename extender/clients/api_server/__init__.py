"""Calls to the Kubernetes API server.

Start with `client.py`, the HTTP client. It gets its connection from `access/`, and `paths.py` builds its
URLs. `watch.py` keeps the cluster cache current for `serve` and `rebalance --watch`, and `listing.py` reads a
cluster once for the other commands.

`serve` also binds pinned pods with `binding.py`, and follows kube-scheduler with `scheduler_monitor.py`.
`rebalance` checks the scheduler with `scheduler_check.py`, and writes with `evicting.py`, `scaling.py`,
`events.py` and `leases.py`. `dry_run.py` runs a pod through admission.
"""
