"""Measurements of Plimsoll, each beside a baseline in the same run."""
