"""Scripts that set up the project, and that generate its committed files."""
