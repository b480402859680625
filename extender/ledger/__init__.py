"""What is on each node: bound pods, holds and their load. Owns the lock; the clock is passed in."""

from extender.ledger.ledger import Ledger

__all__ = ["Ledger"]
