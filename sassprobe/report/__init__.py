"""Rendering. It is given all that it prints, and runs nothing."""
