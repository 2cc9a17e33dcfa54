"""A check's report, one module for each format."""
