"""What each pool costs with today's requests, with the advice, and on another shape of node.

Start with `cluster_bill.py`, which ranks the changes by the rules of `ranking.py`, and `pool_bill.py`, which
puts one pool's answers together. `totals.py` sizes a pool from the sums of its requests and use, and
`confirming.py` checks that size by placing pods. `shapes.py` has the nodes to compare, `heat.py` replays use
on the new size, and `blockers.py` finds what would keep nodes.

Only `rightsize.py` calls it.
"""
