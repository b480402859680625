"""What the tables keep beside their columns, so that a decision need not search them."""
