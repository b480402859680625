"""Days of usage by workload, node and container, read from Prometheus and kept in a snapshot.

Start with `usage_history.py`, the result, which holds a `NodeHistory` and a `ContainerHistory`.
The reader modules choose the queries, `queries.py` runs them, and `subsets.py` divides the large ones. The
recording modules aggregate the series as they arrive. `cpu_rates.py` reads CPU once for pods and containers.

Workloads and nodes are recorded in steps, equal intervals of at least 5 minutes. Containers are summarized in
up to eight longer periods, and for the last day.

`report`, `rightsize` and the backtest use the history, and `extender.snapshot.header` stores it.
"""
