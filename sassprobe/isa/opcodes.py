"""The opcodes that exist, their classes, and sets of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from sassprobe import _toml
from sassprobe._globs import glob_regex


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

    def includes(self, other: OpcodeSet) -> bool:
        return "*" in self.globs or other.globs <= self.globs


def union(sets: Iterable[OpcodeSet]) -> OpcodeSet:
    return OpcodeSet(glob for opcodes in sets for glob in opcodes.globs)


EVERYTHING = OpcodeSet(["*"])
LOCAL = OpcodeSet(["LDL", "STL"])
PADDING = OpcodeSet(["NOP", "BRA"])
CALLS = OpcodeSet(["CALL"])
DIRECT_JUMPS = frozenset({"BRA", "JMP"})
INDIRECT_JUMPS = frozenset({"BRX", "BRXU", "JMX", "JMXU"})
FLOW = OpcodeSet({"CALL", "RET", "EXIT", "KILL", "BPT"} | DIRECT_JUMPS | INDIRECT_JUMPS)
# These print an address of their function as an operand.
POSITION_DEPENDENT = FLOW.globs - {"EXIT", "KILL", "BPT"} | {"BSSY", "LEPC", "ULEPC", "WARPSYNC"}


def is_helper(symbol: str) -> bool:
    """Whether ptxas supplied this function, as it does for a 64-bit division."""
    return "__cuda_sm" in symbol or symbol.startswith("__cuda_")


@cache
def _facts() -> dict[str, Any]:
    return _toml.loads(Path(__file__).with_name("opcodes.toml").read_text("utf-8"))


@cache
def known_opcodes() -> frozenset[str]:
    return frozenset(_facts()["opcodes"].split())


def classes() -> Mapping[str, str]:
    """Each class's name, and its members as a pattern."""
    return {name: "|".join(members.split()) for name, members in _facts()["classes"].items()}


def renamed(opcode: str, sm: int) -> str | None:
    """What `opcode` is called on this arch, if it has another name there."""
    for entry in _facts()["renamed"]:
        if opcode == entry["old"] and sm >= entry["since"]:
            return str(entry["new"])
        if opcode == entry["new"] and sm < entry["since"]:
            return str(entry["old"])
    return None
