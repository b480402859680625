"""Whether a pod may be evicted, and whether it keeps an autoscaler from removing its node.

Start with `eviction.py`, which has the rules of `plimsoll rebalance`, and then `autoscalers.py`, which has
those of Cluster Autoscaler and Karpenter. `budgets.py` reads PodDisruptionBudgets, and `floor.py` the
Deployments that keep a pool at a minimum size.

`model/pod.py` stores these facts in each pod's record, for the cluster cache and `rebalance` to read.
"""
