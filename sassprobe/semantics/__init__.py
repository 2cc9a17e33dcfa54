"""What each instruction computes, said once. The emulator and the analyses all read this."""

from __future__ import annotations

from sassprobe.isa.arch import Arch
from sassprobe.sass.operation import Operation
from sassprobe.semantics import (  # noqa: F401 (they define)
    control,
    convert,
    copies,
    floating,
    half,
    integer,
    logic,
    mbarrier,
    memory,
    packing,
    special,
    tensor,
    warp,
)
from sassprobe.semantics.lifting import Lifting, Undefined, definition_of
from sassprobe.semantics.meaning import Meaning

__all__ = ["Meaning", "Undefined", "lift"]


def lift(operation: Operation, arch: Arch) -> Meaning:
    """Raises Undefined for an opcode, a modifier or an operand that has no definition."""
    lifting = Lifting(operation, arch)
    if operation.never_runs:
        return lifting.meaning()
    definition = definition_of(operation.mnemonic)
    if definition is None or operation.roles is None:
        raise Undefined(operation, operation.opcode)
    try:
        definition(lifting)
    except (ValueError, IndexError):  # from unpacking operands that the definition does not expect
        raise Undefined(operation, "this form of its operands") from None
    lifting.require_all_modifiers()
    return lifting.meaning()
