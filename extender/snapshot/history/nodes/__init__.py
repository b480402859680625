"""The history of the nodes themselves: which existed, how large they were, and what they used.

Start with `node_history.py`, the result. `node_reader.py` queries Prometheus, and `node_recording.py` sums up
the answers. The history package's own reader and recorder call them.
"""
