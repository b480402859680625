"""Measurements of Plimsoll, each beside a baseline in the same run.

Each module or package here is a command, `python -m benchmarks.NAME`, which the Makefile runs and which
prints Markdown tables for the docs. Start with `traces`, the simulated cluster that most of the others build
on. `mixed`, `oracle`, `openb` and `rollout` use a real kube-scheduler. `speed` and `planning` measure time
and memory. The `extender` package imports nothing from here.
"""
