"""The in-memory copy of the cluster that every decision reads: nodes, pods, disruption budgets and usage.

Start with `cluster_cache.py`. `ClusterCache` is the only way in, and owns the lock. `state.py` applies each
watch event to the tables in `nodes.py` and `pods.py`, `indexes/` makes look-ups in those tables fast, and
`queries/` computes answers from them.

The tables are numpy arrays with a column for each node or pod, so a "column" is the number of a node or a
pod. Column 0 is blank, and stands for one that is not in the table.

A hold is what kube-scheduler calls an assumed pod: the pod counts on its chosen node from the decision until
the watch shows it bound.

The watches and pollers in `extender.clients` fill a live cache, and `extender.snapshot` fills one from a
saved cluster. The scheduler, the metrics, `rebalance` and the simulations read it.
"""
