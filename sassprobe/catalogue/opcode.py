"""`explain` of a SASS opcode: what it does, its classes and its recipes. It needs no compiler."""

from __future__ import annotations

import re
from dataclasses import dataclass

from sassprobe.catalogue.index import Hit, Index
from sassprobe.isa import opcodes as facts
from sassprobe.isa.arch import ArchSet
from sassprobe.isa.tables import read_table
from sassprobe.rules.pattern import Alternative, Pattern

# PTX has instructions of these names too.
_ALSO_PTX = re.compile(
    "ATOM|BAR|BMSK|BRA|BREV|BRX|CALL|CLMAD|ELECT|EXIT|FENCE|LD|LOP3|MATCH|MEMBAR|MOV|NANOSLEEP|POPC"
    "|PRMT|RED|REDUX|RET|SHF|SHFL|ST|SULD|SURED|SUST|TEX|TLD4|TXQ|VABSDIFF4?|VOTE"
)


@dataclass(frozen=True)
class Description:
    opcode: str
    meaning: str | None  # None if nothing documents it
    classes: dict[str, list[str]]  # each with the forms that are in it, unless all are
    siblings: list[str]
    pattern: Pattern
    hits: list[Hit]


def sass_pattern(text: str) -> Pattern | None:
    """None unless the text is a SASS mnemonic. `bar.sync` is PTX, and `BAR.SYNC` is SASS."""
    opcode = text.partition(".")[0]
    if not re.fullmatch(r"\w+(\.\w+)*", text, re.A) or opcode.upper() not in facts.known_opcodes():
        return None
    pattern = Pattern(text.upper())
    if _ALSO_PTX.fullmatch(opcode.upper()) and (not opcode.isupper() or pattern.doubts):
        return None
    return pattern


def describe(pattern: Pattern, archs: ArchSet | None, index: Index) -> Description:
    (opcode,) = pattern.opcodes.globs
    classes = {}
    for name in facts.classes():
        members = [m for m in Pattern(f"@{name}").alternatives if _has_opcode(m, opcode)]
        forms = [_form(member, opcode) for member in members]
        if forms:
            classes[f"@{name}"] = [] if opcode in forms else forms
    meaning = read_table("meanings")["meanings"].get(opcode)
    hits = index.find(pattern, archs)
    return Description(opcode, meaning, classes, facts.siblings(opcode), pattern, hits)


def _has_opcode(member: Alternative, opcode: str) -> bool:
    if opcode not in facts.OpcodeSet([member.opcode]):
        return False
    return opcode not in facts.group("moves") or bool(member.moves)


def _form(member: Alternative, opcode: str) -> str:
    """Which instructions with this opcode a class's member takes."""
    if member.moves and opcode not in facts.group("moves"):
        return "when it only moves a value"
    name = ".".join([opcode, *member.name.split(".")[1:]])
    return name + "".join(f"[{test}]" for test in member.tests)
