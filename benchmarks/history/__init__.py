"""Reading a week of history from a real Prometheus: how accurate it is, and what it costs.

`accuracy.py` and `cost.py` are the two benchmarks. `make bench-history` runs both, through `__main__.py`.
"""
