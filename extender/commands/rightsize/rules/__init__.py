"""The rules of the advice, as small functions in ordered lists.

`workload_rules.py` says which workloads are left as they are. For each container of the others, `sizing.py`
turns use into a request, and `cut_rules.py` says when and how far a request may be cut. A rule reads only
what `facts.py` gives it.

To add a rule, write its function, add its wording to `reasons.py`, and put both in the right list.
"""
