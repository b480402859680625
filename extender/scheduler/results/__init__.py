"""The types of the JSON that `/top` and `/explain` answer with, and the values of their fields.

`overview.py` and `node_pods.py` are for `/top`, with `scale_down.py`, and `explanation.py` is for `/explain`.
The code that fills them is elsewhere, so that `plimsoll top` and `plimsoll explain` can decode an answer
without importing numpy and the cache.
"""
