"""The queries that `container_reader.py` makes: for CPU, memory and health, and what they have in common."""
