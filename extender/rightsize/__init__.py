"""`plimsoll rightsize`: which few requests to change, and how many nodes that would free."""
