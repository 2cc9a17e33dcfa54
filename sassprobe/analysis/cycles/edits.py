"""What a cure would make of a function's instructions, so that a simulation can price it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from sassprobe.sass.operation import Operation


class Edit(NamedTuple):
    """Of one instruction. A global access that is gone still moves its bytes, in a wider one."""

    operation: Operation | None  # None if it is gone
    control: int  # its bits
    is_ideal: bool = False  # its access has no conflicts, and takes the fewest sectors


Edits = Mapping[int, Edit]  # by address
