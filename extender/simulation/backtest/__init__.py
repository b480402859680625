"""Estimates what Plimsoll would have done for a cluster, by replaying its history of use.

Start with `backtest.py`, which runs the steps. `replay.py` holds each pod's use over time, and
`measured_history.py` what the nodes really did. `rollouts.py` places every workload again. `removal.py` then
removes spare nodes, as far as `remaining_nodes.py`, `peak_demand.py` and `metric_gaps.py` allow.
`utilization.py` and `prices.py` summarize the result.

`plimsoll report` and `plimsoll rightsize` call it.
"""
