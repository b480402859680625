"""Ranking the feasible nodes for one pod. Everything here is a pure function of `Candidates`.

Start with `ranking.py`, which sorts nodes first by the gates of `gates.py`, and then by the sum of the score
terms of `score.py`. The main term is the projection, in `projection.py`: how full a node would be with the
pod on it. `candidates.py` defines the input, and `policy.py` says which gates and terms each strategy uses.

`extender.scheduler.choice` calls this package, with `Candidates` that the cluster cache has filled in.
"""
