"""Dedicated CPU cores for the pods that ask for them.

Start with `pinner.py`, which answers kube-scheduler's filter and bind calls for such pods. It asks
`core_allocator.py` which cores of a node are free, and `allocation.py` has the rule that picks among them.
The chosen cores are written to the pod as annotations on its Binding.

`extender.server` calls `Pinner`, and `extender.simulation` uses `CoreAllocator` for simulated pods.
"""
