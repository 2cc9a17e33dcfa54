"""The probes that ship with sassprobe: their index, `find` and `explain`."""
