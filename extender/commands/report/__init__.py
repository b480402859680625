"""`plimsoll report`: whether Plimsoll would give a cluster fewer hot nodes, and fewer nodes.

Start with `command.py`, which reads the cluster and runs an `extender.simulation.backtest`. `report.py` turns
that into a `Report`, which is also the JSON. Its parts come from `pool_report.py` (the verdict on each pool),
`request_gaps.py` and `comparison.py` (`--compare-at`). `output/` renders it as text or HTML.

The `plimsoll` command group calls it. It calls `extender.commands.rightsize` when requests are what keeps
nodes from being removed.
"""
