"""Speed and memory at the largest size that Kubernetes supports. docs/results.md has the results.

`__main__` lists the parts, each of which is a module with a `run` function. Read `server` first: it starts
`plimsoll serve` against the API server in `fake_cluster`, and most parts measure that. `throughput` uses a
real kube-scheduler instead.
"""
