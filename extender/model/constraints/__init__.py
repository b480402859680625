"""Where a pod may run and where it prefers to: selectors, taints, affinity, spreading and volumes.

Start with `selectors.py`, on which the rest build. `preferences.py` reads the soft constraints, which
`extender.scheduler.scoring` ranks nodes by. kube-scheduler applies the hard constraints in a live cluster, so
`hard_constraints.py` and `node_filters.py` mostly serve `extender.simulation`, which must apply them itself.
"""
