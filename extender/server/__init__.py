"""The HTTP server that kube-scheduler calls, and the threads that keep the cluster cache current.

Start with `app.py`, which lists the routes. A call goes from there to `verbs.py`, which decodes it with
`protocol.py` and passes it to `extender.scheduler`. `feed.py` runs the watches and the usage poller.
`monitoring.py` serves the probes and the metrics of `metrics.py`. `gunicorn_app.py` runs the process, with
`worker.py` and `connections.py`.

`plimsoll serve` runs all of it. `plimsoll rebalance --watch` uses the feed and the monitoring app.
"""
