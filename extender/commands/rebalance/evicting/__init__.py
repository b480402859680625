"""Carrying out an eviction safely, and following its replacement.

Start with `evictor.py`. It calls the API server through `cluster.py`, and records each eviction in the
journal that `journal_store.py` keeps. `replacements.py` follows a replacement until it is warm.

`rebalance/loop.py` calls the evictor and `replacements.py`.
"""
