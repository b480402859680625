"""Plimsoll: a kube-scheduler extender that places pods by what nodes really use.

Start with `scheduler/`, which makes the decisions, or with `commands/`, which has the command line. `server/`
answers kube-scheduler over HTTP, and `simulation/` replays decisions on a `snapshot/` of a cluster.
`clients/` reads the API server and the metrics sources, and `model/` has the Kubernetes objects.
"""

__version__ = "0.1.0"
