"""`plimsoll rebalance`: choosing a few evictions, and carrying them out."""
