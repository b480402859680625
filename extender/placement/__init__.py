"""Which node is best for a pod. Pure arithmetic on arrays: no clock, I/O or lock."""
