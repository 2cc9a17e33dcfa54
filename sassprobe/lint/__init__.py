"""The faults that are looked for unasked. `checks/` has a file for each."""
