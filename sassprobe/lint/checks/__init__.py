"""Each module's docstring is its check's reason, and its `find` yields what it sees."""
