"""`plimsoll rightsize`: new requests for workloads, from their history of use, and the nodes that they free.

Start with `command.py`, and then `rightsize.py`, which builds the result. `advisor.py` goes through the
workloads of `workloads.py`, and `advice.py` applies the rules in `rules/` to each.
`admission.py` keeps those admissible, and `autoscalers.py` adjusts an HPA's target to match. `bill/` ranks
the changes and sizes the pools, and `results.py` has the JSON. `output/` prints, and `patches/` patches.
`options.py` has the flags that `report` shares.

The `plimsoll` command group calls it, and so does `plimsoll report`.
"""
