"""`plimsoll rebalance`, which evicts pods to cool hot nodes, empty spare ones and level the rest.

Start with `loop.py`. It asks the methods in `methods/` for plans, and has `evicting/` carry them out.
`single_run.py` runs the loop until no move remains. `controller.py` runs it at every poll of `--watch`, and
also scales the floors of `floor/`. The flags are in `command.py` and `watch_command.py`.

Methods plan with `planning.py`. That gives them the hot and spare nodes of `node_monitor.py`, and the
simulated moves of `movable.py`, on the cache of `view.py`. Whether a pod may be evicted at all is decided in
`extender.scheduler.eviction`.
"""
