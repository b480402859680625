"""A simulated cluster, for finding out where pods would go without touching the real one.

Start with `simulation.py`, which loads a snapshot into a cluster cache of its own. `placing.py` schedules one
pod there: `filters.py` stands in for kube-scheduler's filters, and the real scoring picks the node.
`draining.py` and `rolling.py` build on that. `backtest/` replays a history of use against a placement.

`plan`, `rebalance`, `report` and `rightsize` call it. Nothing here does I/O.
"""
