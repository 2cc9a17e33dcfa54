"""What a launch must know of a kernel's code before it starts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from sassprobe.emulator.state import BANK_BYTES
from sassprobe.sass.classify import kind_of
from sassprobe.sass.data import USER_BANK, Symbol
from sassprobe.sass.instruction import Instruction
from sassprobe.sass.kinds import Access, Copy, InstructionKind, Reduction, Space
from sassprobe.sass.operands import STACK_POINTER, register_name
from sassprobe.sass.operation import Operation

_IN_USER_BANK = f"c[{USER_BANK:#x}]"
_PROLOGUE_WRITES = 2  # of the stack pointer: its first value, and the frame


class Survey(NamedTuple):
    communicates: bool  # its results may depend on the order in which its blocks run
    may_wait: bool  # a block may look for what another has stored
    grows_its_stack: bool  # as alloca does
    operands: Set[str]
    kinds: Set[InstructionKind]
    user_constants: Set[range]  # the bytes of `__constant__` memory that it may read

    def may_read(self, constant: Symbol) -> bool:
        start, stop = constant.offset, constant.offset + constant.size
        return any(span.start < stop and start < span.stop for span in self.user_constants)


def survey(code: Sequence[Instruction], system_calls: Set[str]) -> Survey:
    """`code` is the kernel's, and that of all that it may call."""
    kinds = {kind_of(instruction.mnemonic) for instruction in code}
    prints_or_allocates = bool(system_calls - {"__assertfail"})
    first_operands = [instruction.operands[0] for instruction in code if instruction.operands]
    return Survey(
        prints_or_allocates or any(map(_shows_order, kinds)),
        any(map(_sees_other_blocks, kinds)),
        first_operands.count(register_name(STACK_POINTER)) > _PROLOGUE_WRITES,
        {operand.lstrip("-") for instruction in code for operand in instruction.operands},
        kinds,
        {span for instruction in code for span in _user_constants(instruction)},
    )


def _user_constants(instruction: Instruction) -> Iterator[range]:
    if not any(_IN_USER_BANK in operand for operand in instruction.operands):
        return
    operation = Operation.of(instruction)
    size = 4 * max((role.width for role in operation.roles or ()), default=4)
    for operand in (operand for operand in operation.operands if operand.bank == USER_BANK):
        is_indexed = any(term.register is not None for term in operand.terms)
        start = int(operand.value)
        yield range(BANK_BYTES) if is_indexed else range(start, start + size)


def _shows_order(kind: InstructionKind) -> bool:
    """A sum of integers, for one, is the same in any order."""
    if isinstance(kind, Copy):
        return kind.reduction is not None
    if not isinstance(kind, Access) or kind.space not in (Space.GLOBAL, Space.GENERIC):
        return False
    if kind.atomic and not kind.returns:
        is_integer = kind.type is not None and kind.type.is_integer
        return not is_integer or kind.atomic in (Reduction.INC, Reduction.DEC)
    return _sees_other_blocks(kind)


def _sees_other_blocks(kind: InstructionKind) -> bool:
    if not isinstance(kind, Access) or kind.space not in (Space.GLOBAL, Space.GENERIC):
        return False
    return kind.reads and kind.scope is not None and (kind.returns or not kind.atomic)
