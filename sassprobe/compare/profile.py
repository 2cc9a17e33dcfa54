"""The few facts about a function that decide how it performs, as a baseline stores them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache

from sassprobe.analysis.roles import tensor_work
from sassprobe.binary.scan import Demand
from sassprobe.binary.shortcuts import distinct_calls
from sassprobe.compare import pipelining
from sassprobe.isa.arch import Arch
from sassprobe.isa.occupancy import resident_warps
from sassprobe.isa.opcodes import CALLS, NAME_NO_RESULT, OpcodeSet, union
from sassprobe.loading.requests import Loaded
from sassprobe.rules.metrics import moves_stack, resource
from sassprobe.rules.pattern import Pattern
from sassprobe.sass.effects import access_bytes
from sassprobe.sass.function import Function
from sassprobe.sass.instruction import UNNAMED, Mnemonic
from sassprobe.sass.names import qualified_name

ACCESSES = ("LDG", "STG", "LDS", "STS", "LDGSTS")
MATRIX_ACCESSES = ("LDSM", "STSM")
POINTER = "a function pointer"
SOME_FUNCTION = "a function"  # a callee in cuobjdump's listing, which names none
# What baselines count. These must not follow the classes, or stored ones would raise alarms.
_COUNTED = {
    "tensor": "*MMA",
    "packed": "HADD2|HMUL2|HFMA2|HMNMX2|HSET2|HSETP2|VHMNMX|FADD2|FMUL2|FFMA2|F2IP|I2IP|F2FP|IDP"
    "|VABSDIFF4|VI*.*16x2|VI*.*8x4",
    "fp64": "DADD|DMUL|DFMA|DSETP|DMMA|F2F.F64|F2I.F64|I2F.F64|FRND.F64|MUFU.*64H",
    "generic": "LD|ST|ATOM",
}
_BULK = {"UTMALDG": "in", "UBLKCP": "in", "UTMASTG": "out", "UTMAREDG": "out", "UBLKRED": "out"}
_ORDERING = {
    "BAR": "barrier",
    "UCGABAR_WAIT": "barrier",
    "SYNCS": "mbarrier",
    "FENCE": "proxy fence",
    "USETMAXREG": "setmaxnreg",
}
FENCE_SCOPES = ("CTA", "GPU", "SYS")
_TENSOR_BITS = {"B": 1, "O": 4, "I": 8, "Q": 8, "H": 16, "D": 64}  # by the opcode's letter
_FRAME_ALIGNMENT = 16
_LOCAL_STORES = OpcodeSet(["STL"])
_SOURCE_IN_SYMBOL = re.compile(r"_[0-9a-f]{8}_\d+_(\w+?)_(?:cu|cpp|cc)_")
_FATBIN = re.compile(r"(?:^|: )fatbin (\d+)$")


class Level(IntEnum):
    """How much was recorded."""

    FORMAT_1 = 1
    PLAIN = 2
    DEEP = 3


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

    level: int = Level.PLAIN
    bulk: dict[str, int] = field(default_factory=dict)  # copies "in" to shared memory, and "out"
    ordering: dict[str, int] = field(default_factory=dict)  # barriers and fences, by kind
    tensor_work: dict[str, int] = field(default_factory=dict)  # by the bits of a factor
    waits: dict[str, float] = field(default_factory=dict)  # see `pipelining`
    flight: int | None = 0
    alloca: int = 0
    ptx: int = 0

    instructions: int = 0  # from here on only at the deep level
    findings: dict[str, int] = field(default_factory=dict)  # by check
    loop: dict[str, float] = field(default_factory=dict)  # the main one's cycles, warps and work
    timing: str = ""  # a digest of the numbers behind those cycles

    # These tell namesakes apart, and are stored only where they are needed.
    home: list[str] = field(default_factory=list, repr=False)  # see `home_of`
    code: str = field(default="", repr=False)
    spill_slots: int = field(default=0, compare=False, repr=False)  # bytes of stack; never stored

    @property
    def is_deep(self) -> bool:
        return self.level == Level.DEEP

    def resident_warps(self, arch: Arch, threads: int) -> int:
        return resident_warps(arch.number, self.registers or 0, threads, self.shared or 0)


@cache
def _patterns() -> dict[str, Pattern]:
    return {name: Pattern(members) for name, members in _COUNTED.items()}


@cache
def _counted_opcodes() -> OpcodeSet:
    named = OpcodeSet([*ACCESSES, *MATRIX_ACCESSES, *_BULK, *_ORDERING, "MEMBAR"])
    return union([named, *(pattern.opcodes for pattern in _patterns().values())])


@cache
def profile_demand() -> Demand:
    return Demand(
        union([_counted_opcodes(), CALLS, NAME_NO_RESULT, pipelining.OPCODES]),
        spills=True,
        digests=True,
    )


def _tensor_bits(mnemonic: Mnemonic) -> int:
    modifiers = mnemonic.modifiers
    bits = _TENSOR_BITS.get(mnemonic.opcode.removeprefix("UTC")[0], 8)
    if "TF32" in modifiers:
        bits = 32
    elif "S4" in modifiers or "U4" in modifiers:
        bits = 4
    return bits // 2 if "SP" in modifiers else bits  # a sparse one is as fast as that


@cache
def _roles(mnemonic: Mnemonic) -> tuple[tuple[str, str, int], ...]:
    """Each table that it counts in, under which key, and how much."""
    opcode, modifiers = mnemonic.opcode, mnemonic.modifiers
    if opcode in ACCESSES:
        return (("accesses", f"{opcode}.{8 * mnemonic.access_bytes}", 1),)
    if opcode in MATRIX_ACCESSES:
        return (("accesses", f"{opcode}.{8 * access_bytes(mnemonic)}", 1),)
    if opcode in _BULK:
        return (("bulk", "out" if modifiers[:1] == ("G",) else _BULK[opcode], 1),)
    if opcode == "MEMBAR":
        scope = next((scope for scope in FENCE_SCOPES if scope in modifiers), "GPU")
        return (("ordering", f"fence {scope}", 1),)
    if opcode in _ORDERING:
        return (("ordering", _ORDERING[opcode], 1),)
    # HADD2.F32 only widens one half, whatever its opcode suggests.
    if mnemonic.is_move or (opcode == "HADD2" and "F32" in modifiers):
        return ()
    roles = [(name, opcode, 1) for name, p in _patterns().items() if p.admits(mnemonic)]
    if opcode.endswith("MMA"):
        roles.append(("tensor_work", str(_tensor_bits(mnemonic)), tensor_work(mnemonic)))
    return tuple(roles)


def home_of(function: Function) -> list[str]:
    """Its archive member or library and its source file; its cubin's names; its fatbin's number."""
    source = _SOURCE_IN_SYMBOL.search(function.symbol)
    fatbin = _FATBIN.search(function.part)
    member = " ".join(filter(None, (_FATBIN.sub("", function.part), source and source[1])))
    return [member, function.unit.names_digest, fatbin[1] if fatbin else ""]


def code_of(function: Function) -> str:
    return function.digest.hex()[:12]


def profile_of(loaded: Loaded) -> Profile:
    function = loaded.function
    tables = ("accesses", "bulk", "ordering", "tensor_work", *_COUNTED)
    counts: dict[str, dict[str, int]] = {table: {} for table in tables}
    for mnemonic, count in function.code.census(_counted_opcodes()).items():
        for table, key, weight in _roles(mnemonic):
            counts[table][key] = counts[table].get(key, 0) + count * weight
    fp64, generic = sum(counts.pop("fp64").values()), sum(counts.pop("generic").values())
    ordered = {table: dict(sorted(own.items())) for table, own in counts.items()}
    callees = {
        qualified_name(callee) if callee != UNNAMED else SOME_FUNCTION
        for call in distinct_calls(function.code)
        for callee in call.callees or ([POINTER] if call.is_indirect_call else [])
    }
    resources, spills = function.resources, resource(function, "spills")
    waits, flight = pipelining.of(function)
    return Profile(
        resources.registers,
        resources.stack,
        spills,
        resources.shared,
        function.launch.block.threads if function.launch.block else resources.max_threads or 0,
        fp64,
        generic,
        ordered["accesses"],
        ordered["tensor"],
        ordered["packed"],
        sorted(callees),
        bulk=ordered["bulk"],
        ordering=ordered["ordering"],
        tensor_work=ordered["tensor_work"],
        waits=waits,
        flight=flight,
        alloca=int(moves_stack(function)),
        ptx=int(loaded.has_ptx),
        home=home_of(function),
        code=code_of(function),
        spill_slots=_spill_slots(function) if spills else 0,
    )


def _spill_slots(function: Function) -> int:
    if not function.resources.marks_spills:
        return function.resources.spills or 0
    stores = (store for store in function.code.select(_LOCAL_STORES) if store.is_spill)
    slots = {(store.operands[0], store.mnemonic.access_bytes) for store in stores}
    return sum(size for _, size in slots) + _FRAME_ALIGNMENT
