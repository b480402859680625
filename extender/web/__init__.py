"""HTTP: the extender protocol, metrics and probes. It translates, and decides nothing."""
