"""Variables that some path uses before it sets them.

The PTX leaves their registers without a value, and ptxas is then free to give them any. So a copy
of the PTX first loads each from a byte of the stack that nothing writes.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from sassprobe.sass.ptx import Ptx, PtxFunction

UNSET_LOAD = re.compile(r"ld\.local\.s8 %unset")

_DECLARED = re.compile(r"\s*\.reg\s+\.(pred|[a-z](?:16|32|64))\s+(%[a-z]+)<\d+>;")
_LABEL = re.compile(r"\s*([\w$]+):(?!:)")
_STATEMENT = re.compile(r"[\s{}]*(@\S+\s+)?([a-z][\w.:]*)\s*(\{[^}]*\}|[^,]*)(.*)")
_REGISTER = re.compile(r"%[a-z]+\d+")
_LEAVES = ("ret", "exit", "trap")
_SETTERS = {
    "pred": "setp.ne.s32 {}, %unset, 0;",
    "16": "mov.b32 {{{}, _}}, %unset;",
    "32": "mov.b32 {}, %unset;",
    "64": "mov.b64 {}, {{%unset, %unset}};",
}


@dataclass
class _Block:
    """`needs` grows from what it reads before it writes, to all that is live on entering it."""

    label: str = ""
    needs: set[str] = field(default_factory=set)
    sets: set[str] = field(default_factory=set)
    target: str = ""
    falls_through: bool = True


def _blocks(function: PtxFunction) -> Iterator[_Block]:
    block = _Block()
    for text in (part for _, line in function.lines for part in line.split(";")):
        if label := _LABEL.match(text):
            yield block
            block, text = _Block(label[1]), text[label.end() :]
        if not (statement := _STATEMENT.match(text)):
            continue
        guard, opcode, first, rest = statement.groups("")
        results = [] if "[" in first else _REGISTER.findall(first)
        read = _REGISTER.findall(guard + rest + ("" if results else first))
        block.needs.update(set(read) - block.sets)
        block.sets.update(() if guard else results)
        if opcode.startswith(("bra", *_LEAVES)):
            block.target = first.strip() if opcode.startswith("bra") else ""
            block.falls_through = bool(guard)
            yield block
            block = _Block()
    yield block


def unset_registers(function: PtxFunction) -> dict[str, str]:
    """Those that are live on entry, each with its type. Some paths may never be taken."""
    blocks = list(_blocks(function))
    by_label = {block.label: block for block in blocks if block.label}
    is_changing = True
    while is_changing:
        is_changing, following = False, _Block()
        for block in reversed(blocks):
            later = by_label.get(block.target, _Block()).needs
            later = later | following.needs if block.falls_through else later
            if new := later - block.sets - block.needs:
                block.needs |= new
                is_changing = True
            following = block
    declared = (_DECLARED.match(line) for _, line in function.lines)
    types = {match[2]: match[1] for match in declared if match}
    prefixes = {name: name.rstrip("0123456789") for name in sorted(blocks[0].needs)}
    return {name: types[prefix] for name, prefix in prefixes.items() if prefix in types}


def with_unset_loads(text: str) -> str:
    """Every line keeps its number."""
    lines = text.split("\n")
    for function in Ptx(text).functions.values():
        if registers := unset_registers(function):
            _insert_loads(lines, function, registers)
    return "\n".join(lines)


def _insert_loads(lines: list[str], function: PtxFunction, registers: dict[str, str]) -> None:
    """The byte is a local array of its own, after those of the source."""
    place, load = ".local .b8 unset[1];", "ld.local.s8 %unset, [unset];"
    if depot := function.depot:
        size = depot.size or 0
        longer = f"{depot.name}[{size}]", f"{depot.name}[{size + 1}]"
        lines[:] = (line.replace(*longer) for line in lines)
        place = f"mov.u64 %SPL, {depot.name}; .reg .b64 %byte; add.u64 %byte, %SPL, {size};"
        load = "ld.local.s8 %unset, [%byte];"
    setters = (
        _SETTERS[of if of == "pred" else of[1:]].format(name) for name, of in registers.items()
    )
    last_declaration = max(n for n, line in _before_the_code(function) if _DECLARED.match(line))
    lines[last_declaration - 1] += f" {{ .reg .b32 %unset; {place} {load} {' '.join(setters)} }}"


def _before_the_code(function: PtxFunction) -> Iterator[tuple[int, str]]:
    for number, line in function.lines:
        if _STATEMENT.match(line):
            return
        yield number, line
