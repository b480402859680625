"""Measured usage of nodes and pods, from metrics-server or Prometheus.

Start with `poller.py`, which defines `UsageSource` and polls one into the cluster cache. The two sources are
in `metrics_server.py` and `prometheus.py`. For Prometheus, `promql.py` builds the queries,
`prometheus_api.py` sends them over `prometheus_connection.py`, `prometheus_answers.py` decodes the answers,
and `labels.py` maps the resulting series to nodes and pods.

`extender.server` runs the poller, and `extender.snapshot` reads a source directly.
"""
