"""Directives, and the kernels that are generated for them."""
