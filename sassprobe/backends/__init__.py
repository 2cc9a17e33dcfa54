"""Equivalence, timing and peaks. Only the worker process imports PyCUDA."""
