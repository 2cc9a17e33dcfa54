"""A small language of expressions over bit vectors, in which instructions are defined."""

from sassprobe.ir import simplify  # noqa: F401 (it gives `make` its rules)
