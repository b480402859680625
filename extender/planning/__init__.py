"""Questions about what would happen. No I/O, and never on the live ledger."""
