"""The `__constant__` variables that a kernel needs the host to set."""

from __future__ import annotations

from sassprobe.binary.cubin import Cubin
from sassprobe.emulator.survey import Survey
from sassprobe.sass.data import Symbol


def host_constants(cubin: Cubin, kernel: str, seen: Survey) -> list[Symbol]:
    """Those that start as zeros, and that it may read."""
    if not (read := list(filter(seen.may_read, cubin.module_data.zeroed_constants))):
        return []
    # In SASS, an index may reach any of them.
    if kernel not in cubin.ptx.functions:
        return read
    names = cubin.ptx.names_in(kernel)
    return [variable for variable in read if variable.name in names]
