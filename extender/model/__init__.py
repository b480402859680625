"""Kubernetes objects, and the facts that Plimsoll derives from them. Nothing here does I/O.

Start with `api.py`, which declares the fields that are decoded, and then `pod.py` and `node.py`, which reduce
an object to the small record that the cache keeps. `constraints/` reads where a pod may run, `disruption/`
whether it may be evicted, and `admission/` what the API server would make of a manifest.

Every other package imports this one, and it imports none of them.
"""
