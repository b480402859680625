"""Answers computed from the cache's tables. `ClusterCache` calls them while it holds its lock.

Start with `candidates.py`, which gathers the input of one scheduling decision. `node_loads.py` and
`pool_loads.py` give the figures for `top`, the metrics and `rebalance`. `spare.py` finds the nodes that a
pool can do without, and `scale_down_blockers.py` finds what prevents their removal.

Results are copies, so callers may read them without the lock.
"""
