"""The native functions that carry out effects, and the scheduler that calls them."""

from sassprobe.emulator.runtime import (  # noqa: F401 (each adds its translators)
    barriers,
    copies,
    divergence,
    double_mma,
    exchanges,
    memory,
    mma,
)
