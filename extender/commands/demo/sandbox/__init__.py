"""A temporary Kubernetes control plane on loopback, with real servers and no kubelets.

Start with `control_plane.py`, which runs the servers that `programs.py` downloads, each as a `Process`.
`cluster.py` reads and writes API objects, which `objects.py` builds. `kubelet.py` writes the pod statuses and
metrics that real nodes would report. `plimsoll.py` wraps a running `plimsoll serve`.

The demo, the tests and the benchmarks use it. No other command imports it.
"""
