"""The few facts about a function that decide how it performs, as a baseline stores them."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cache

from sassprobe.binary.scan import Demand
from sassprobe.isa.opcodes import CALLS, LOCAL, OpcodeSet, union
from sassprobe.rules.metrics import resource
from sassprobe.rules.pattern import Pattern
from sassprobe.sass.function import Function
from sassprobe.sass.instruction import UNNAMED, Mnemonic
from sassprobe.sass.names import qualified_name

ACCESSES = ("LDG", "STG", "LDS", "STS", "LDGSTS")
POINTER = "a function pointer"
SOME_FUNCTION = "a function"  # a callee in cuobjdump's listing, which names none
# What format 1 counts. These must not follow the classes, or stored baselines would raise alarms.
_COUNTED = {
    "tensor": "*MMA",
    "packed": "HADD2|HMUL2|HFMA2|HMNMX2|HSET2|HSETP2|VHMNMX|FADD2|FMUL2|FFMA2|F2IP|I2IP|F2FP|IDP"
    "|VABSDIFF4|VI*.*16x2|VI*.*8x4",
    "fp64": "DADD|DMUL|DFMA|DSETP|DMMA|F2F.F64|F2I.F64|I2F.F64|FRND.F64|MUFU.*64H",
    "generic": "LD|ST|ATOM",
}
_FRAME_ALIGNMENT = 16


@dataclass(frozen=True, slots=True)
class Profile:
    """Absent and zero mean the same, except that None means that the input did not say."""

    registers: int | None = 0
    stack: int | None = 0
    spills: int | None = 0
    shared: int | None = 0
    threads: int = 0  # its launch bound
    fp64: int = 0
    generic: int = 0
    accesses: dict[str, int] = field(default_factory=dict)  # by opcode and bits, as in LDG.128
    tensor: dict[str, int] = field(default_factory=dict)  # by opcode
    packed: dict[str, int] = field(default_factory=dict)
    calls: list[str] = field(default_factory=list)
    accepted: dict[str, float] = field(default_factory=dict)  # failing rules, and what they found
    spill_slots: int = field(default=0, compare=False, repr=False)  # bytes of stack; never stored


@cache
def _patterns() -> dict[str, Pattern]:
    return {name: Pattern(members) for name, members in _COUNTED.items()}


@cache
def profile_demand() -> Demand:
    classes = (pattern.opcodes for pattern in _patterns().values())
    return Demand(union([OpcodeSet(ACCESSES), CALLS, *classes]), spills=True)


@cache
def _roles(mnemonic: Mnemonic) -> tuple[tuple[str, str], ...]:
    if mnemonic.opcode in ACCESSES:
        return (("accesses", f"{mnemonic.opcode}.{8 * mnemonic.access_bytes}"),)
    # HADD2.F32 only widens one half, whatever its opcode suggests.
    if mnemonic.is_move or (mnemonic.opcode == "HADD2" and "F32" in mnemonic.modifiers):
        return ()
    return tuple((name, mnemonic.opcode) for name, p in _patterns().items() if p.admits(mnemonic))


def profile_of(function: Function) -> Profile:
    counts: dict[str, Counter[str]] = {role: Counter() for role in ("accesses", *_COUNTED)}
    for mnemonic, count in function.code.census(profile_demand().opcodes).items():
        for role, key in _roles(mnemonic):
            counts[role][key] += count
    callees = {
        qualified_name(callee) if callee != UNNAMED else SOME_FUNCTION
        for call in function.code.select(CALLS)
        for callee in call.callees or ([POINTER] if call.is_indirect_call else [])
    }
    resources = function.resources
    return Profile(
        resources.registers,
        resources.stack,
        resource(function, "spills"),
        resources.shared,
        function.launch.block.threads if function.launch.block else resources.max_threads or 0,
        counts["fp64"].total(),
        counts["generic"].total(),
        accesses=dict(sorted(counts["accesses"].items())),
        tensor=dict(sorted(counts["tensor"].items())),
        packed=dict(sorted(counts["packed"].items())),
        calls=sorted(callees),
        spill_slots=_spill_slots(function),
    )


def _spill_slots(function: Function) -> int:
    if not resource(function, "spills"):
        return 0
    if not function.resources.marks_spills:
        return function.resources.spills or 0
    stores = (i for i in function.code.select(LOCAL) if i.is_spill and i.opcode == "STL")
    slots = {(store.operands[0], store.mnemonic.access_bytes) for store in stores}
    return sum(size for _, size in slots) + _FRAME_ALIGNMENT
