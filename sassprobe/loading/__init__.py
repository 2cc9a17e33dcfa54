"""From the paths that a user names to functions, and what could not be read."""
