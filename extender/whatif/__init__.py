"""A cluster on paper, on which every planner places, drains and rolls in the same way."""
