"""Plimsoll: a kube-scheduler extender that loads every node to the same line."""

__version__ = "0.1.0"
