"""Results in, text out: tables and bars."""
