"""What pods and nodes use, and what a new pod will use. It does no I/O, and has no clock or lock.

Start with `estimate.py`, which has the formulas, and then `model.py`, which keeps their results for every pod
and node. Metrics arrive as the types of `samples.py`, and `sampling.py` records them in `tables.py` and
`demand.py`. The cluster cache owns the one `UsageModel`, and calls it under its own lock.

Amounts are in millicores and bytes, and times in seconds. Each figure has one name throughout the code:

    requests       What a pod asks for. Defaulted requests add kube-scheduler's defaults for missing ones.
    latest use     What the newest sample says.
    demand         What a workload's pods have been seen to use, or until then, their defaulted requests.
    guess          The least load that a new pod counts for while its workload's demand is not learned.
    typical use    A pod's smoothed use, or its demand where that is not known. 0 if it runs no container.
    high estimate  The most that a pod may be using now. `explain` shows it in the column "peak".
    known use      The high estimate as far as it was measured or learned. Requests alone count for nothing.
    load           Typical use blended with requests. The projection is computed from it.

A pod is held from the moment that a node is chosen for it until the watch shows it bound. It is warming up
from then until `UsageSettings.warm_up` seconds after its containers start.
"""
