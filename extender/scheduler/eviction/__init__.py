"""Whether a pod may be evicted, and the record of recent evictions that bears on that.

Start with `eligibility.py`, which makes the checks. `journal.py` has the record. The reasons that the checks
return are worded in `model/disruption/not_evictable.py`.

`plimsoll rebalance` calls the checks as it plans and before each eviction, and `top NODE` shows them.
"""
