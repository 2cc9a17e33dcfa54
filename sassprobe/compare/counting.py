"""Which of a profile's counts each mnemonic adds to."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from sassprobe.analysis.roles import tensor_work
from sassprobe.compare.profile import ACCESSES, FENCE_SCOPES, Profile
from sassprobe.isa.opcodes import OpcodeSet, union
from sassprobe.rules.pattern import Pattern
from sassprobe.sass.classify import access_bytes, kind_of, opcodes_of
from sassprobe.sass.instruction import Mnemonic
from sassprobe.sass.kinds import (
    Access,
    Barrier,
    CacheControl,
    Collective,
    Completion,
    Conversion,
    Exchange,
    Fence,
    GridDependency,
    MBarrier,
    MBarrierAction,
    Mma,
    Reduction,
    Scope,
    Space,
    Wait,
)

# The keys of `Profile.syncs` and `Profile.exchanges`.
GRID_WAITS, CLUSTER_BARRIERS, ARRIVALS = "grid waits", "cluster barriers", "arrivals"
MBARRIER_WAITS, COPY_WAITS, WGMMA_WAITS = "mbarrier waits", "copy waits", "wgmma waits"
ACQUIRES, STRONG_READS, SHARED_ATOMICS = "acquires", "strong reads", "shared atomics"
STRONG_STORES = "strong stores"
SHUFFLES, WARP_REDUCTIONS, SWAPS, ATOMICS = "shuffles", "reductions", "swaps", "atomics"

# Stored baselines counted by these names. The tables are part of the files' format, and must not
# follow the classes or the typed records, or unchanged code would raise alarms.
_PATTERNS = {
    "tensor": "*MMA",
    "packed": "HADD2|HMUL2|HFMA2|HMNMX2|HSET2|HSETP2|VHMNMX|FADD2|FMUL2|FFMA2|F2IP|I2IP|F2FP|IDP"
    "|VABSDIFF4|VI*.*16x2|VI*.*8x4",
    "fp64": "DADD|DMUL|DFMA|DSETP|DMMA|F2F.F64|F2I.F64|I2F.F64|FRND.F64|MUFU.*64H",
    "generic": "LD|ST|ATOM",
}
_WIDTHS = (*ACCESSES, "LDSM", "STSM")
_BULK = {"UTMALDG": "in", "UBLKCP": "in", "UTMASTG": "out", "UTMAREDG": "out", "UBLKRED": "out"}
_ORDERING = {
    "BAR": "barrier",
    "UCGABAR_WAIT": "barrier",
    "SYNCS": "mbarrier",
    "FENCE": "proxy fence",
    "USETMAXREG": "setmaxnreg",
}
_TENSOR_BITS = {"B": 1, "O": 4, "I": 8, "Q": 8, "H": 16, "D": 64}  # by the opcode's letter

TABLES = ("accesses", "bulk", "ordering", "tensor_work", "syncs", "exchanges", *_PATTERNS)


class Count(NamedTuple):
    table: str
    key: str
    weight: int = 1


def atomics_of(scope: Scope) -> str:
    """A key of `Profile.syncs`."""
    return f"{scope.name.lower()} atomics"


def sync_counts(old: Profile, new: Profile, key: str) -> tuple[int, int]:
    return old.syncs.get(key, 0), new.syncs.get(key, 0)


def global_atomics(profile: Profile, least: Scope = Scope.WARP) -> int:
    """Those of this scope or a wider one."""
    return sum(profile.syncs.get(atomics_of(scope), 0) for scope in Scope if scope >= least)


@cache
def _patterns() -> dict[str, Pattern]:
    return {name: Pattern(members) for name, members in _PATTERNS.items()}


@cache
def counted_opcodes() -> OpcodeSet:
    named = OpcodeSet([*_WIDTHS, *_BULK, *_ORDERING, "MEMBAR"])
    typed = opcodes_of(Barrier, Fence, CacheControl, Wait, GridDependency, Collective)
    atomics = OpcodeSet(opcode for opcode in opcodes_of(Access).globs if _is_atomic(opcode))
    return union([named, typed, atomics, *(pattern.opcodes for pattern in _patterns().values())])


def _is_atomic(opcode: str) -> bool:
    kind = kind_of(Mnemonic(opcode, ()))
    return isinstance(kind, Access) and kind.atomic is not None


@cache
def counts_of(mnemonic: Mnemonic) -> tuple[Count, ...]:
    return (*_by_name(mnemonic), *_by_kind(mnemonic))


def _by_name(mnemonic: Mnemonic) -> Iterator[Count]:
    opcode, modifiers, kind = mnemonic.opcode, mnemonic.modifiers, kind_of(mnemonic)
    only_widens = opcode == "HADD2" and isinstance(kind, Conversion)
    if opcode in _WIDTHS:
        yield Count("accesses", f"{opcode}.{8 * access_bytes(mnemonic)}")
    elif opcode in _BULK:
        yield Count("bulk", "out" if modifiers[:1] == ("G",) else _BULK[opcode])
    elif opcode == "MEMBAR":
        scope = next((scope for scope in FENCE_SCOPES if scope in modifiers), "GPU")
        yield Count("ordering", f"fence {scope}")
    elif opcode in _ORDERING:
        yield Count("ordering", _ORDERING[opcode])
    elif not (mnemonic.is_move or only_widens):
        yield from (Count(name, opcode) for name, p in _patterns().items() if p.admits(mnemonic))
        if isinstance(kind, Mma):
            yield Count("tensor_work", str(_tensor_bits(mnemonic)), tensor_work(mnemonic))


def _tensor_bits(mnemonic: Mnemonic) -> int:
    modifiers = mnemonic.modifiers
    bits = _TENSOR_BITS.get(mnemonic.opcode.removeprefix("UTC")[0], 8)
    if "TF32" in modifiers:
        bits = 32
    elif "S4" in modifiers or "U4" in modifiers:
        bits = 4
    return bits // 2 if "SP" in modifiers else bits  # a sparse one is as fast as that


def global_access(mnemonic: Mnemonic) -> Access | None:
    """A generic one may be global too."""
    match kind_of(mnemonic):
        case Access(space=Space.GLOBAL | Space.GENERIC) as access:
            return access
    return None


def is_strong_read(mnemonic: Mnemonic) -> bool:
    """Of global memory. A thread may learn from one that others have written."""
    access = global_access(mnemonic)
    return access is not None and access.returns and access.scope is not None


def _by_kind(mnemonic: Mnemonic) -> Iterator[Count]:
    if is_strong_read(mnemonic):
        yield Count("syncs", STRONG_READS)
    match kind_of(mnemonic):
        case GridDependency(waits=True):
            yield Count("syncs", GRID_WAITS)
        case Barrier(scope=Scope.CLUSTER, waits=True):
            yield Count("syncs", CLUSTER_BARRIERS)
        case Barrier(scope=Scope.BLOCK, waits=False):
            yield Count("syncs", ARRIVALS)
        case MBarrier(action=MBarrierAction.TEST):
            yield Count("syncs", MBARRIER_WAITS)
        case Wait(groups=groups):
            yield Count("syncs", WGMMA_WAITS if Completion.WGMMA_GROUP in groups else COPY_WAITS)
        case Collective(exchange=Exchange.SHUFFLE):
            yield Count("exchanges", SHUFFLES)
        case Collective(exchange=Exchange.REDUCE):
            yield Count("exchanges", WARP_REDUCTIONS)
        case Access(atomic=atomic, scope=scope, space=space) if atomic:
            yield Count("exchanges", SWAPS if atomic is Reduction.COMPARE_AND_SWAP else ATOMICS)
            if space is Space.SHARED:
                yield Count("syncs", SHARED_ATOMICS)
            elif scope is not None:
                yield Count("syncs", atomics_of(scope))
        case Access(space=Space.GLOBAL, writes=True, scope=Scope()):
            yield Count("syncs", STRONG_STORES)
        case CacheControl(invalidates_l1=True):
            yield Count("syncs", ACQUIRES)
