"""Plimsoll on paper, over a cluster's own past. `report` and `rightsize` both judge by it."""
