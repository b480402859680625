"""All I/O towards a cluster, or a snapshot of one. It writes what it learns into the ledger."""
