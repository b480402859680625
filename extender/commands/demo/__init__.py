"""`plimsoll demo`: the same workloads under a real kube-scheduler, without and with Plimsoll.

Start with `demo.py`, which defines the workloads and runs three steps: placement by requests, rollouts by
usage (`rollouts.py`), and a broken node (`broken_node.py`). `outcome.py` measures the nodes' load, and
`output.py` prints it. `sandbox/` runs the control plane.

`command.py` is the entry point. The benchmarks reuse the rollouts and the measurement.
"""
