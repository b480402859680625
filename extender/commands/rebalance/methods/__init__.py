"""The three reasons to evict a pod, each as a `Method` that makes plans.

Start with `method.py`, which has the interface. `relief.py` brings hot nodes under the ceiling, with the
moves that `relief_plan.py` picks. `emptying.py` drains spare nodes, and `emptied.py` checks that they are
then removed. `levelling.py` evens out the rest, with the moves that `next_move.py` picks.

`rebalance/loop.py` calls the methods in that order.
"""
