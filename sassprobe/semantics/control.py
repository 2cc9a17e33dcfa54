"""Jumps, calls, convergence, barriers and fences."""

from __future__ import annotations

import re
from functools import reduce

from sassprobe.ir.expr import TRUE, Expr, concat, const
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.sass.kinds import Barrier
from sassprobe.sass.operands import Kind, Operand
from sassprobe.semantics.lifting import Lifting, defines
from sassprobe.semantics.meaning import (
    COLLECTIVE_RETURN,
    FIRST_CONVERGENCE,
    BlockSync,
    ClusterSync,
    CodeAddress,
    Converge,
    Exit,
    Jump,
    LeaveConvergence,
    Order,
    Special,
    Trap,
    WarpSync,
    Yield,
    register,
)
from sassprobe.semantics.warp import ballot

_NEXT = CodeAddress.HERE.address + INSTRUCTION_BYTES
_RETURN_WORDS = {"Rpc.LO": COLLECTIVE_RETURN, "Rpc.HI": COLLECTIVE_RETURN + 1}


def _condition(at: Lifting) -> Expr:
    return reduce(Expr.__and__, at.predicates, TRUE)


@defines("BRA")
def _branch(at: Lifting) -> None:
    at.accept("U")
    when, test = _condition(at), at.which("DIV CONV ANY")
    if test:  # the whole warp goes one way, and its predicates say which lanes count
        counted, at.guard = at.guard & when, TRUE
        present = Special.ACTIVE_LANES.word if counted is TRUE else ballot(at, counted)
        *masks, _ = at.sources
        members = at.signed_value(masks[0]) if masks else const(-1)
        is_diverged = (members & Special.LIVE_LANES.word & ~present).ne(0)
        when = {"ANY": present.ne(0), "DIV": is_diverged, "CONV": ~is_diverged}[test]
    at.effect(Jump(when=when))


@defines("BRX BRXU")
def _indirect_branch(at: Lifting) -> None:
    (offset,) = at.sources
    at.effect(Jump(_NEXT + at.value(offset, 64) + int(offset.value), _condition(at)))


@defines("CALL RET JMP JMX JMXU")
def _call_or_return(at: Lifting) -> None:
    """The return address is in registers, where the code itself put it."""
    at.accept("NOINC NODEC REL")
    (place,) = at.sources
    is_absolute = at.has("ABS") or at.operation.opcode.startswith("JM")
    if place.kind is Kind.REGISTER:
        start = const(0, 64) if is_absolute else CodeAddress.FUNCTION.address
        address = start + at.value(place, 64) + int(place.value)
    elif place.kind is Kind.CONSTANT:
        address = at.value(place, 64)
    else:
        address = CodeAddress.TARGET.address
    at.effect(Jump(address, _condition(at)))


@defines("LEPC ULEPC")
def _code_address(at: Lifting) -> None:
    at.result((CodeAddress.TARGET if at.sources else CodeAddress.HERE).address)


@defines("EXIT")
def _exit(at: Lifting) -> None:
    at.accept("KEEPREFCOUNT NO_ATEXIT")
    at.effect(Exit(_condition(at)))


@defines("BPT")
def _trap(at: Lifting) -> None:
    at.which("TRAP INT")
    at.effect(Trap())


@defines("YIELD NANOSLEEP")
def _yield(at: Lifting) -> None:
    at.accept("CLEAR RAND SYNCS WARP")
    at.effect(Yield(_condition(at)))


def _convergence_register(at: Lifting, operand: Operand) -> int:
    if not re.fullmatch(r"B(\d|1[0-5])", operand.text):
        at.refuse(f"the operand {operand.text}")
    return FIRST_CONVERGENCE + int(operand.text[1:])


@defines("BSSY")
def _set_convergence(at: Lifting) -> None:
    at.accept("RECONVERGENT RELIABLE")
    at.guard &= _condition(at)
    lanes = Special.ACTIVE_LANES.word if at.guard is TRUE else ballot(at)
    at.write_register(_convergence_register(at, at.sources[0]), lanes)


@defines("BSYNC BREAK")
def _converge(at: Lifting) -> None:
    at.accept("RECONVERGENT RELIABLE")
    effect = Converge if at.operation.opcode == "BSYNC" else LeaveConvergence
    at.effect(effect(_convergence_register(at, at.sources[0]), _condition(at)))


@defines("BMOV")
def _move_convergence(at: Lifting) -> None:
    at.accept("32")
    target, source = at.operation.operands
    if target.kind is Kind.REGISTER:
        number = _convergence_register(at, source)
        at.write(target, register(number))
        if at.has("CLEAR"):
            at.write_register(number, const(0))
    else:
        at.write_register(_convergence_register(at, target), at.value(source))


@defines("WARPSYNC")
def _warp_sync(at: Lifting) -> None:
    mask = const(-1) if at.has("ALL") else at.signed_value(at.sources[0])
    is_collective = at.has("COLLECTIVE")
    if is_collective:
        at.write_register(COLLECTIVE_RETURN, CodeAddress.TARGET.address)
    at.effect(WarpSync(mask, at.has("EXCLUSIVE"), is_collective, _condition(at)))


@defines("ENDCOLLECTIVE")
def _end_collective(at: Lifting) -> None:
    at.effect(Jump(concat(register(COLLECTIVE_RETURN + 1), register(COLLECTIVE_RETURN))))


@defines("RPCMOV")
def _move_collective_return(at: Lifting) -> None:
    at.accept("32")
    target, source = at.operation.operands
    if source.text in _RETURN_WORDS:
        at.write(target, register(_RETURN_WORDS[source.text]))
    elif target.text in _RETURN_WORDS:
        at.write_register(_RETURN_WORDS[target.text], at.value(source))
    else:
        at.refuse(f"the operand {source.text}")


@defines("BAR")
def _block_barrier(at: Lifting) -> None:
    at.accept("SYNC ARV RED DEFER_BLOCKING AND OR POPC")
    kind, (name, threads) = at.kind(Barrier), at.operation.barrier
    count = at.value(threads) if threads else const(0)
    if threads == name and name.kind is Kind.REGISTER:
        count >>= 16
    vote = _condition(at) if kind.reduction else TRUE
    at.effect(BlockSync(at.value(name) & 15, count & 0xFFF, kind.waits, vote, kind.reduction))


@defines("B2R")
def _barrier_result(at: Lifting) -> None:
    if not at.has("RESULT"):
        at.refuse("B2R without .RESULT")
    at.result(Special.BARRIER_COUNT.word)
    at.write_predicates(Special.BARRIER_VERDICT.word.ne(0))


@defines("UCGABAR_ARV UCGABAR_WAIT")
def _cluster_barrier(at: Lifting) -> None:
    at.effect(ClusterSync(at.kind(Barrier).waits))


@defines("MEMBAR FENCE DEPBAR LDGDEPBAR UTMACMDFLUSH ACQBULK PREEXIT")
def _order(at: Lifting) -> None:
    at.accept("ALL SC CTA SM GPU VC SYS MMIO VIEW ASYNC G S LE")
    at.effect(Order())


@defines("CCTL CCTLL CCTLT UCCTL UTMACCTL UBLKPF UTMAPF")
def _cache_control(at: Lifting) -> None:
    """One that discards a line's contents is refused, since that changes results."""
    at.accept("E C I U DEEP LDC LDCU IV IVALL IVALLP IVTH PF PF1 PF2 PF1_5 PML2 DML2 WB WBALL")
    at.accept("L2 1D 2D 3D 4D 5D IM2COL ABS REL")
    at.effect(Order())


@defines("ERRBAR CGAERRBAR USETSHMSZ ACQSHMINIT")
def _no_result(at: Lifting) -> None:
    at.accept("FLUSH")


@defines("USETMAXREG")
def _set_registers(at: Lifting) -> None:
    """Every thread has all the registers here, so asking for more succeeds at once."""
    at.accept("DEALLOC TRY_ALLOC CTAPOOL")
    at.write_predicates(TRUE)
