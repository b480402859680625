"""What stands between a pod template and a running pod: controllers, admission plugins and quotas.

Start with `object_store.py`, which holds the objects of the kinds in `kinds.py`. `manifest.py` turns a
workload into the pod that its controller would create, and `replacement.py` says what the replacement of a
running pod would request. `limit_ranges.py`, `quotas.py`, `pod_defaults.py` and `sidecars.py` each model a
part of admission. `plan`, `rightsize` and `rebalance` use them.
"""
