"""Which cluster, and as whom. This is the shim that makes the `kubernetes` package agree with kubectl."""
