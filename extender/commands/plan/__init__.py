"""`plimsoll plan`: whether a manifest's pods would run, and on which nodes.

`command.py` reads the flags and calls `plan` in `plan.py`, which is the place to start. The steps are:

1. `applying.py` adds the manifest's quotas, classes and claims to the cluster's objects.
2. `admission.py` works out each workload's pod as the API server would admit it.
3. `attempt.py` places the pods in a `PlannedCluster`: first those from `lost_nodes.py`, and then those of
   each workload, by `workloads.py`.
4. `output.py` prints the result.
"""
