"""A real control plane on loopback, with pretend nodes. One harness for the demo, tests and benchmarks."""
