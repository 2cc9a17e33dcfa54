"""The opcodes that exist, their classes, and sets of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from functools import cache

from sassprobe._globs import glob_regex
from sassprobe.isa.tables import read_table


class OpcodeSet:
    """Opcodes named by globs, so that it also holds those newer than sassprobe."""

    __slots__ = ("_hash", "_known", "_wildcards", "globs")

    def __init__(self, globs: Iterable[str] = ()) -> None:
        self.globs = frozenset(globs)
        self._hash = hash(self.globs)
        self._wildcards = [glob_regex(glob) for glob in self.globs if "*" in glob]
        self._known = dict.fromkeys(self.globs, True)

    def __contains__(self, opcode: str) -> bool:
        known = self._known.get(opcode)
        if known is None:
            known = self._known[opcode] = any(w.fullmatch(opcode) for w in self._wildcards)
        return known

    def __or__(self, other: OpcodeSet) -> OpcodeSet:
        return OpcodeSet(self.globs | other.globs)

    def __bool__(self) -> bool:
        return bool(self.globs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OpcodeSet) and self.globs == other.globs

    def __hash__(self) -> int:
        return self._hash

    def among(self, opcodes: Set[str]) -> Set[str]:
        if self._wildcards:
            return {opcode for opcode in opcodes if opcode in self}
        return self.globs & opcodes

    def includes(self, other: OpcodeSet) -> bool:
        return "*" in self.globs or other.globs <= self.globs


def union(sets: Iterable[OpcodeSet]) -> OpcodeSet:
    return OpcodeSet(glob for opcodes in sets for glob in opcodes.globs)


@cache
def group(name: str) -> frozenset[str]:
    return frozenset(read_table("opcodes")["groups"][name].split())


EVERYTHING = OpcodeSet(["*"])
LOCAL = OpcodeSet(["LDL", "STL"])
PADDING = OpcodeSet(["NOP", "BRA"])
BRANCHES = OpcodeSet(["BRA"])
CALLS = OpcodeSet(["CALL"])
TENSOR = OpcodeSet(["*MMA"])
DIRECT_JUMPS = group("direct_jumps")
INDIRECT_JUMPS = group("indirect_jumps")
_JUMPS = DIRECT_JUMPS | INDIRECT_JUMPS | {"CALL", "RET"}
FLOW = OpcodeSet(_JUMPS | group("ends"))
# Where other words have the number of their result, these have a target or a barrier.
NAME_NO_RESULT = OpcodeSet(["BRA", "CALL", "RET", "BSSY", "BSYNC", "BREAK"])
POSITION_DEPENDENT = _JUMPS | group("take_addresses")

SYSTEM_CALLS = ("vprintf", "malloc", "free", "__assertfail")  # the driver supplies these
_SLOW_PATH_MARKS = ("slowpath", "mediumpath", "div_rn_f64_full")


def is_helper(symbol: str) -> bool:
    """Whether CUDA supplied this function, as it does for a 64-bit division."""
    return "__cuda_sm" in symbol or "__internal_" in symbol or symbol.startswith("__cuda_")


def is_slow_path(symbol: str) -> bool:
    """Whether it is CUDA's routine for the operands that its inline arithmetic cannot take."""
    routine = symbol.rpartition("$")[2]  # without the name of the kernel that has this copy
    return is_helper(routine) and any(mark in routine for mark in _SLOW_PATH_MARKS)


@cache
def known_opcodes() -> frozenset[str]:
    return frozenset(read_table("opcodes")["opcodes"].split())


def classes() -> Mapping[str, str]:
    """Each class's name, and its members as a pattern."""
    members: Mapping[str, str] = read_table("opcodes")["classes"]
    return members


def siblings(opcode: str) -> list[str]:
    return str(read_table("opcodes")["siblings"].get(opcode, "")).split()


def known_modifiers(opcode: str) -> list[str] | None:
    """None for an opcode that the disassembler did not print for us."""
    listed: str | None = read_table("modifiers")["modifiers"].get(opcode)
    return None if listed is None else listed.split()


def has_modifiers_in_either_order(opcode: str) -> bool:
    return opcode in read_table("modifiers")["in_either_order"]


def renamed(opcode: str, sm: int) -> str | None:
    """What `opcode` is called on this arch, if it has another name there."""
    for entry in read_table("opcodes")["renamed"]:
        if opcode == entry["old"] and sm >= entry["since"]:
            return str(entry["new"])
        if opcode == entry["new"] and sm < entry["since"]:
            return str(entry["old"])
    return None
