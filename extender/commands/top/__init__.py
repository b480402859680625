"""`plimsoll top`: the utilization of each node, or of one node's pods.

`command.py` asks a running server's /top route. `output.py` prints the nodes, and `node_output.py` one node's
pods. The server builds the answers in `extender.scheduler.overview` and `extender.server.node_pods`.
"""
