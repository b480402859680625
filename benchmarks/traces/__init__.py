"""A cluster whose use follows real traces. Its nodes, requests, replicas and rollouts are invented."""
