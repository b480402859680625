"""What the tables say. Nothing here changes who is where."""
