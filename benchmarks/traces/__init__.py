"""A simulated cluster whose use follows real traces. Its nodes and workloads are invented.

Read `scenario` first, which draws the workloads and their changes from a seed, and then `simulation`, which
replays them under a scheduler. The schedulers are in `product` (Plimsoll's own code), `peers` (models of
others), `rebalancing` and `floored`. `__main__` compares them, and most modules of `benchmarks` build on the
same replay.
"""
