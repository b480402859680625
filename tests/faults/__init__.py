"""Tests of `rebalance --watch` under random faults, in a simulated cluster.

Start with `scenario.py`, which runs one seed. `faults.py` draws the faults, and `invariants.py` checks what
must hold despite them. `test_faults.py` runs a few seeds, and `make test-faults` many.
"""
