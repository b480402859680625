"""Speed and memory at the largest size that Kubernetes supports. docs/speed.md has the results."""
