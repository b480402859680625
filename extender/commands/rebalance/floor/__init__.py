"""Floors, which keep enough nodes in a pool for what its pods use, whatever they request.

A floor is a Deployment with one placeholder pod on each node, so its replicas are the fewest nodes that the
autoscaler can leave. Start with `floors.py`, which scales it. `floor_count.py` works out how many nodes the
pool's use calls for, and `scale_up_limiter.py` bounds how fast nodes are added.

`rebalance/controller.py` calls `Floors.step` at each poll.
"""
