"""What the code of two functions says about the inputs that are worth trying."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from sassprobe.binary.cubin import Cubin
from sassprobe.emulator.survey import survey
from sassprobe.emulator.unset import host_constants
from sassprobe.sass.function import Function
from sassprobe.sass.kinds import (
    Access,
    Arithmetic,
    Barrier,
    Collective,
    Comparison,
    InstructionKind,
    Mma,
    Move,
    Space,
)
from sassprobe.sass.names import qualified_name
from sassprobe.sass.operands import Kind

_MOST_CONSTANTS = 64
_SMALLEST = 10  # the edge values and the random ones are dense below this
_PLACE_OF_A_THREAD = re.compile(r"SR_(?:TID|CTAID|LANEID|..MASK)")


def unset_constants_in(cubin: bytes, kernels: Iterable[Function]) -> tuple[str, ...]:
    """The `__constant__` variables that they may read, and that only a host could set."""
    tables, names = Cubin(cubin), set[str]()
    for kernel in kernels if tables.module_data.zeroed_constants else ():
        read = host_constants(tables, kernel.symbol, survey(kernel.code.listing(), set()))
        names.update(qualified_name(variable.name) for variable in read)
    return tuple(sorted(names))


def only_with_zeros(unset: Sequence[str]) -> str:
    """It continues the verdict of a run."""
    return f", but only with zeros in __constant__ {', '.join(unset)}" if unset else ""


def constants_in(kernels: Iterable[Function]) -> tuple[int, ...]:
    """Their immediates, as 32-bit words. A function often changes its behaviour next to one."""
    compared, others = set[int](), set[int]()
    for operation in (o for kernel in kernels for o in kernel.code.operations()):
        if isinstance(operation.kind, Comparison | Arithmetic | Move):
            found = compared if isinstance(operation.kind, Comparison) else others
            for operand in operation.operands:
                if operand.kind is Kind.INTEGER:
                    found.add(int(operand.value) % (1 << 32))
                elif operand.bits is not None:
                    found.add(operand.bits >> 32 or operand.bits)
    words = dict.fromkeys([*sorted(compared), *sorted(others, reverse=True)])
    return tuple(word for word in words if word >= _SMALLEST)[:_MOST_CONSTANTS]


def depends_on_other_lanes(function: Function, kernels: Iterable[Function]) -> bool:
    """`kernels` run the function and its reference. They read their thread's index anyway."""
    operands = (o.text for operation in function.code.operations() for o in operation.operands)
    kinds = (operation.kind for kernel in kernels for operation in kernel.code.operations())
    return any(map(_PLACE_OF_A_THREAD.match, operands)) or any(map(_reaches_other_lanes, kinds))


def _reaches_other_lanes(kind: InstructionKind) -> bool:
    if isinstance(kind, Access):
        return kind.atomic is not None or kind.space in (Space.SHARED, Space.CLUSTER)
    return isinstance(kind, Collective | Mma | Barrier)
