"""The data structures that make look-ups in the node and pod tables fast.

Each module stands alone, except that `budgets.py` builds on `label_sets.py`. Start with `resource_sums.py`,
which every decision reads. `NodeTable` and `PodTable` own the indexes and keep them up to date.
"""
