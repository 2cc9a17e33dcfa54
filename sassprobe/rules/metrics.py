"""The figures that `limit` bounds."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.analysis.ssa import Site
from sassprobe.errors import InputError
from sassprobe.isa.opcodes import LOCAL, SYSTEM_CALLS
from sassprobe.sass.calls import reached_from
from sassprobe.sass.classify import access_bytes
from sassprobe.sass.function import Function
from sassprobe.sass.instruction import Instruction
from sassprobe.sass.kinds import Access, Arithmetic, Move, Operator, Space
from sassprobe.sass.operands import STACK_POINTER, Kind
from sassprobe.sass.operation import Operation

RESOURCES = ("registers", "stack", "spills", "shared", "instructions")
SCOPED_METRICS = ("instructions", "spills", "chain", "cycles")
METRICS = (*RESOURCES, "chain", "cycles")

_WHY_UNKNOWN = {
    "spills": "it uses local memory, and only CUDA 12.9 and later mark which accesses are spills; "
    "use `limit stack` or `forbid @local`",
    "stack": "its stack size is not known (a listing, recursion, a function pointer, or a callee "
    "not yet linked); check the linked binary, or use `forbid @local`",
}


class Measured(NamedTuple):
    value: int
    addresses: Sequence[int] = ()  # of the instructions behind it


def resource(function: Function, name: str) -> int | None:
    """As its cubin records it, which may be only a floor. None if the input does not say."""
    if name == "instructions":
        return function.code.size()
    if name == "spills" and function.resources.spills is None:
        accesses = function.code.select(LOCAL)
        return _spill_bytes(accesses) if function.resources.marks_spills or not accesses else None
    value: int | None = getattr(function.resources, name)
    return value


def why_only_a_floor(function: Function, name: str) -> str:
    """Nothing if the recorded figure is final."""
    if name == "registers" and function.is_kernel and function.unit.is_relocatable:
        if function.calls_pointers or set(function.callees) - set(SYSTEM_CALLS):
            return "linking gives it the registers that its callees need; check the linked binary"
    elif name == "stack" and any(map(moves_stack, reached_from(function)[0])):
        return "it grows its stack at run time, as `alloca` does; use `forbid @local`"
    return ""


def moves_stack(function: Function) -> bool:
    has_frame = function.resources.has_frame
    for_a_fixed_frame = 1 + has_frame if function.is_kernel else 2 * has_frame
    if function.resources.registers is None:
        return False  # a listing, which does not give the stack at all
    if function.code.most_writes(STACK_POINTER) <= for_a_fixed_frame:
        return False
    writes = [op for op in function.code.operations() if STACK_POINTER in (op.writes or ())]
    # Code that was not compiled for the calling convention may use the register for anything.
    if function.is_kernel and not (writes and writes[0].operands[-1].kind is Kind.CONSTANT):
        return False
    steps = [step for operation in writes if (step := _stack_step(operation)) != 0]
    return None in steps or sum(1 for step in steps if step and step < 0) > 1


def _stack_step(operation: Operation) -> int | None:
    """By how much a write moves the stack pointer, if by a constant."""
    sources = [source for source in operation.sources if not source.is_zero]
    registers = [source.register for source in sources if source.kind is Kind.REGISTER]
    kind = operation.kind
    is_constant_load = isinstance(kind, Access) and kind.space is Space.CONSTANT
    if is_constant_load or (isinstance(kind, Move) and not registers):
        return 0
    if registers != [STACK_POINTER]:
        return None
    if isinstance(kind, Arithmetic) and kind.operator is Operator.LOGIC:  # it aligns the frame
        return 0
    number = next((int(source.value) for source in sources[::-1] if source.kind is Kind.INTEGER), 0)
    return number - (1 << 32) if number >= 1 << 31 else number


def _spill_bytes(accesses: Sequence[Instruction]) -> int:
    return sum(access_bytes(access.mnemonic) for access in accesses if access.is_spill)


def measure(name: str, body: Body, scope: Collection[int] | None) -> Measured:
    """`scope` has the addresses to count. Raises InputError where the input does not show."""
    function = body.function
    if name == "chain":
        chain = body.ssa.longest_chain(_in_order(body, scope))
        return Measured(len(chain), [site.address for site in chain])
    if name == "instructions" and scope is not None:
        return Measured(len(scope))
    value = resource(function, name)
    if value is None or (value and scope is not None and not function.resources.marks_spills):
        raise InputError(
            _WHY_UNKNOWN.get(name, f"the input does not give its {name}; check the binary")
        )
    if value and scope is not None:
        accesses = [access for access in body.code.select(LOCAL) if access.address in scope]
        return Measured(
            _spill_bytes(accesses), [access.address for access in accesses if access.is_spill]
        )
    return Measured(value)


def _in_order(body: Body, scope: Collection[int] | None) -> list[Site]:
    sites = (Site(node, number) for node in body.forest.order for number in body.graph.spans[node])
    return [site for site in sites if scope is None or site.address in scope]
