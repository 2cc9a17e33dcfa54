"""What the PTX that -lineinfo embeds in a cubin says, and its SASS no longer does.

That is which arrays a function declares, which of them each access is meant for, and some masks.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

_ALL_LANES = 0xFFFFFFFF
_HEADER = re.compile(r"\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)")
_DECLARATION = re.compile(
    r"(\.extern\s+)?(?:\.\w+\s+)?\.(shared|local)\s+(?:\.align\s+(\d+)\s+)?(?:\.v(\d)\s+)?"
    r"\.[a-z]+(\d+)\s+([\w$]+)((?:\[\d*\])*)\s*;"
)
_PARAMETER = re.compile(r"\.param\s+(?:\.align\s+\d+\s+)?\.(\w+)")
_STATEMENT = re.compile(r"[\s{}]*(?:@\S+\s+)?([a-z][\w.:]*)\s+(.*)")
_NAME = re.compile(r"[%\w$]+")
_ADDRESS = re.compile(r"\[\s*([%\w$]+)")
_ACCESSES = ("ld.", "st.", "atom.", "red.", "ldmatrix.", "stmatrix.", "wmma.", "cp.async.c")
_BULK_COPIES = ("cp.async.bulk.", "cp.reduce.async.bulk.")
_COLLECTIVES = ("shfl.sync", "vote.sync", "match.", "redux.sync", "bar.warp.sync")
_NUMBER = re.compile(r"-?(?:0x[0-9a-fA-F]+|[1-9]\d*|0)")
_IN_FRAME = re.compile(r",\s*%SPL?,\s*([0-9]+)\s*$")
ELSEWHERE = ""  # in an array's place: a number, or a pointer that was loaded or passed in


class Declaration(NamedTuple):
    name: str
    space: str
    alignment: int
    size: int | None  # None for dynamic shared memory


class PtxAccess(NamedTuple):
    opcode: str
    base: str  # the register or the name to which its offset is added
    arrays: frozenset[str]  # into which its address may point


class _Statement(NamedTuple):
    line: int
    opcode: str
    operands: str


def local_name(offset: int) -> str:
    return f"local+{offset}"


@dataclass
class PtxFunction:
    parameter_types: list[str] = field(default_factory=list)  # such as f32; b8 for a struct
    declarations: list[Declaration] = field(default_factory=list)
    lines: list[tuple[int, str]] = field(default_factory=list)

    @cached_property
    def names(self) -> set[str]:
        """All that it mentions."""
        return {name for _, text in self.lines for name in _NAME.findall(text)}

    @property
    def depot(self) -> Declaration | None:
        """The front end puts all of a function's local arrays into one, and drops their names."""
        found = [declaration for declaration in self.declarations if declaration.space == "local"]
        return found[0] if len(found) == 1 else None

    @cached_property
    def _statements(self) -> list[_Statement]:
        parts = ((line, part) for line, text in self.lines for part in text.split(";"))
        matches = ((line, _STATEMENT.match(part)) for line, part in parts)
        return [_Statement(line, match[1], match[2]) for line, match in matches if match]

    @cached_property
    def local_starts(self) -> list[int]:
        starts = map(_local_start, self._statements)
        return sorted({start for start in starts if start is not None})

    @cached_property
    def partial_masks(self) -> dict[int, int | None]:
        """By line, the member masks that may leave out some lane. None is for a variable."""
        definitions: dict[str, list[str]] = defaultdict(list)
        for _, opcode, operands in self._statements:
            result, _, source = operands.partition(",")
            definitions[result.strip()].append(source.strip() if opcode.startswith("mov.") else "")
        masks: dict[int, int | None] = {}
        for line, opcode, operands in self._statements:
            if opcode.startswith(_COLLECTIVES):
                mask = operands.rpartition(",")[2].strip()
                text, *others = definitions.get(mask, [mask])
                is_constant = not others and _NUMBER.fullmatch(text)
                masks[line] = int(text, 0) & _ALL_LANES if is_constant else None
        return {line: mask for line, mask in masks.items() if mask != _ALL_LANES}

    def accesses(self, arrays: Set[str]) -> Iterator[tuple[int, PtxAccess]]:
        """With the number of each one's line."""
        targets = _targets(self._statements, arrays)
        for line, opcode, operands in self._statements:
            is_access = opcode.startswith(_ACCESSES) and not opcode.startswith("param", 3)
            bases = _ADDRESS.findall(operands)
            if opcode.startswith(_BULK_COPIES):
                is_access, bases = _has_one_shared_side(opcode), bases[".global.shared" in opcode :]
            if is_access and bases:
                found = frozenset(targets.get(bases[0]) or [ELSEWHERE])
                yield line, PtxAccess(opcode, bases[0], found)


class Ptx:
    def __init__(self, text: str) -> None:
        self.declarations: list[Declaration] = []  # those outside functions
        self.functions: dict[str, PtxFunction] = {}
        name, function, depth = "", PtxFunction(), 0
        for number, line in enumerate(text.split("\n"), 1):
            if declared := _DECLARATION.match(line.lstrip()):
                (function if depth else self).declarations.append(_declaration(declared))
            elif depth:
                function.lines.append((number, line))
            else:
                if header := _HEADER.search(line):
                    name, function = header[1], PtxFunction()
                function.parameter_types += _PARAMETER.findall(line)
            if not depth and line.strip() == "{":
                self.functions[name] = function
            depth += line.count("{") - line.count("}")
            if not depth and "}" in line:  # the next braces may be a section's
                name, function = "", PtxFunction()

    def lines_with(self, pattern: re.Pattern[str]) -> set[int]:
        lines = (line for function in self.functions.values() for line in function.lines)
        return {number for number, text in lines if pattern.search(text)}

    def callees_of(self, kernel: str) -> list[PtxFunction]:
        """All that it can reach, in the order of the text."""
        reached = [kernel]
        for name in reached:
            reached += self.functions[name].names.intersection(self.functions) - set(reached)
        return [function for name, function in self.functions.items() if name in reached[1:]]

    def names_in(self, kernel: str) -> set[str]:
        """All that it or its callees mention."""
        return self.functions[kernel].names.union(*(f.names for f in self.callees_of(kernel)))

    def static_shared_of(self, kernel: str) -> list[Declaration]:
        """The kernel's own come first, then the module's, then those of its callees."""
        inner = (one for callee in self.callees_of(kernel) for one in callee.declarations)
        declared = [*self.functions[kernel].declarations, *self.declarations, *inner]
        used = self.names_in(kernel)
        return [
            d for d in declared if d.space == "shared" and d.name in used and d.size is not None
        ]

    def dynamic_shared_of(self, kernel: str) -> list[Declaration]:
        used = self.names_in(kernel)
        return [d for d in self.declarations if d.size is None and d.name in used]


def _declaration(match: re.Match[str]) -> Declaration:
    is_dynamic, space, alignment, elements, bits, name, sides = match.groups()
    element = size = int(bits) // 8 * int(elements or 1)
    for side in re.findall(r"\d+", sides):
        size *= int(side)
    return Declaration(name, space, int(alignment or element) or 1, None if is_dynamic else size)


def _has_one_shared_side(opcode: str) -> bool:
    return opcode.count(".shared") == 1


def _local_start(statement: _Statement) -> int | None:
    match = _IN_FRAME.search(statement.operands) if statement.opcode.startswith("add.") else None
    return int(match[1]) if match else None


def _targets(statements: Sequence[_Statement], arrays: Set[str]) -> dict[str, set[str]]:
    """What each register may point into, anywhere in the function."""
    targets: dict[str, set[str]] = defaultdict(set, {name: {name} for name in arrays})
    computations = []
    for statement in statements:
        result, _, sources = statement.operands.partition(",")
        if (start := _local_start(statement)) is not None:
            targets[result.strip()].add(local_name(start))
        elif _NAME.fullmatch(result.strip()):
            operator = statement.opcode.partition(".")[0]
            computations.append((result.strip(), operator, [s.strip() for s in sources.split(",")]))
        elif result.lstrip().startswith("{"):
            for register in _NAME.findall(statement.operands.partition("}")[0]):
                targets[register].add(ELSEWHERE)
    followed = {result for result, _, _ in computations}.union(targets)

    is_changing = True
    while is_changing:
        is_changing = False
        for result, operator, names in computations:
            inputs = [targets[name] if name in followed else {ELSEWHERE} for name in names]
            found = _result(operator, inputs, names[-1])
            is_changing |= not found <= targets[result]
            targets[result] |= found
    return targets


def _result(operator: str, inputs: Sequence[set[str]], last: str) -> set[str]:
    if operator in ("mov", "cvt", "cvta", "mapa") or (operator == "and" and last.startswith("-")):
        return inputs[0]
    if operator == "mad":
        return inputs[-1]
    if operator == "selp":
        return set().union(*inputs[:2])
    if operator in ("add", "or", "xor"):  # an array and any number give that array
        arrays = set().union(*inputs) - {ELSEWHERE}
        return arrays | {ELSEWHERE} if all(ELSEWHERE in found for found in inputs) else arrays
    if operator == "sub":  # the distance between two pointers is only a number
        return inputs[0] | {ELSEWHERE} if inputs[-1] - {ELSEWHERE} else inputs[0]
    return {ELSEWHERE}
