"""Clients for the API server, metrics-server and Prometheus.

Start with `api_server/client.py`, which every call to the API server goes through, and `metrics/poller.py`,
which polls usage. `transport.py` sets up TLS and proxies for both. `documents.py` reads YAML and JSON files,
with `yaml_loader.py`.

`extender.server` uses these clients to keep the cluster cache current, `extender.snapshot` to read a cluster
once, and `extender.commands` to evict and scale.
"""
