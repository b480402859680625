"""`plimsoll split`: a calculator that divides a batch job's replicas over pools with different prices.

A pool runs some replicas at once, in its slots, and the rest wait for a later round.
Start with `split_file.py`, which turns the input into a `Problem`, and then read `split.py`, which defines
the model and solves it. `command.py` calls both, and `output.py` prints the result. The scheduler uses none
of it.
"""
