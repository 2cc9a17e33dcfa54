"""Patterns: which instructions a rule speaks of."""

from __future__ import annotations

import re
from collections.abc import Collection, Container, Iterator, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

from sassprobe._globs import glob_regex
from sassprobe.analysis.accesses import COSTS, opcodes_with_cost
from sassprobe.errors import InputError, did_you_mean
from sassprobe.isa import opcodes as facts
from sassprobe.isa.opcodes import OpcodeSet
from sassprobe.rules.operands import OperandPattern, match_operands
from sassprobe.rules.tests import Test, parse_test
from sassprobe.sass.instruction import Instruction, Mnemonic

if TYPE_CHECKING:
    from sassprobe.analysis.body import Body

_HEAD = re.compile(r"@\w*|[\w*]+(?:\.!?[\w*]+)*", re.A)
_DEEPEST = 20  # brackets
_PTX_WORDS = {"GLOBAL", "SHARED", "LOCAL", "B32", "B64", "V2", "V4", "APPROX", "RN"}


def split_outside_brackets(text: str, separator: str) -> list[str]:
    pieces, depth, start = [], 0, 0
    for at, character in enumerate(text):
        depth += (character in "([{") - (character in ")]}")
        if depth > _DEEPEST:
            raise InputError("its brackets nest too deeply")
        if character == separator and depth == 0:
            pieces.append(text[start:at].strip())
            start = at + 1
    return [*pieces, text[start:].strip()]


def _bracketed(text: str, brackets: str) -> tuple[str | None, str]:
    """What is within the brackets that a text starts with, if it does, and what follows."""
    text, depth = text.lstrip(), 0
    for at, character in enumerate(text if text.startswith(brackets[0]) else ""):
        depth += (character == brackets[0]) - (character == brackets[1])
        if not depth:
            return text[1:at], text[at + 1 :]
    return None, text


class Doubt(NamedTuple):
    """A modifier that nvdisasm is not known to print for an opcode."""

    opcode: str
    modifier: str
    is_negated: bool

    def __str__(self) -> str:
        known = _modifiers_of(self.opcode)
        hint = did_you_mean(self.modifier, known)
        if self.modifier in ("32", "S32", "U32", "F32", "RN"):
            hint = f": a default is never printed. Write {self.opcode}.!X for one without X."
        elif self.modifier in _PTX_WORDS:
            hint = ". If this is PTX, `sassprobe explain` gives its SASS."
        return (
            f"no arch prints {self.opcode} with the modifier {self.modifier}, so this checks "
            f"nothing{hint} If it is newer than sassprobe, list {self.opcode}.{self.modifier} "
            "under `opcodes` in the configuration"
        )

    def is_settled_by(self, body: Body) -> bool:
        is_same = glob_regex(self.modifier, re.I).fullmatch
        histogram = body.code.histogram(OpcodeSet([self.opcode]))
        return any(is_same(modifier) for mnemonic in histogram for modifier in mnemonic.modifiers)


class Alternative:
    """`OPCODE.MODIFIERS(OPERANDS)[TESTS]`. With `moves` set, it takes only moves or the rest."""

    def __init__(
        self, name: str, operands: str | None, tests: list[Test], moves: bool | None = None
    ) -> None:
        self.name, self.moves = name, moves
        self.opcode, *modifiers = name.upper().split(".")
        self.modifiers = [word for word in modifiers if not word.startswith("!")]
        self.absent = [word[1:] for word in modifiers if word.startswith("!")]
        self._opcode = glob_regex(self.opcode)
        self._wanted, self._unwanted = (
            [glob_regex(glob, re.I) for glob in globs] for globs in (self.modifiers, self.absent)
        )
        pieces = [] if operands is None else split_outside_brackets(operands, ",")
        if not all(pieces):
            raise InputError(f"an operand of {name}({operands}) is empty; write * for any operand")
        if any(re.fullmatch(r"\.\.?|\.{4,}|…", piece) for piece in pieces):
            raise InputError(f"in {name}({operands}), write three dots for any number of operands")
        self.operands = [OperandPattern(piece) for piece in pieces]
        self.tests = sorted(tests, key=lambda test: test.cost)

    def admits(self, mnemonic: Mnemonic) -> bool:
        if not self._opcode.fullmatch(mnemonic.opcode) or self.moves not in (
            None,
            mnemonic.is_move,
        ):
            return False
        wanted, others = list(self._wanted), []
        for modifier in mnemonic.modifiers:
            if wanted and wanted[0].fullmatch(modifier):
                del wanted[0]
            else:
                others.append(modifier)
        return not wanted and not any(
            g.fullmatch(other) for g in self._unwanted for other in others
        )

    def has_modifiers_of(self, mnemonic: Mnemonic) -> bool:
        """In any order."""
        has_all = all(any(map(wanted.fullmatch, mnemonic.modifiers)) for wanted in self._wanted)
        return has_all and not self._unwanted

    def matches(self, instruction: Instruction, body: Body) -> bool:
        """Its mnemonic is taken to be admitted."""
        if self.operands and not match_operands(self.operands, instruction):
            return False
        return all(test.passes(instruction, body) for test in self.tests)


class Pattern:
    def __init__(self, text: str, extra_opcodes: Collection[str] = ()) -> None:
        self.text = text
        self.alternatives: list[Alternative] = []
        self.written: list[Alternative] = []  # those that came from no class
        names = [self._add(piece, extra_opcodes) for piece in split_outside_brackets(text, "|")]
        self.canonical = "|".join(names)
        self.opcodes = OpcodeSet(alternative.opcode for alternative in self.alternatives)
        self.has_operands = any(option.operands for option in self.alternatives)
        self.is_by_mnemonic = not any(
            option.operands or option.tests for option in self.alternatives
        )
        self.doubts = tuple(dict.fromkeys(self._doubts(extra_opcodes)))
        self._needs_listing = any(o.wants_reuse for a in self.alternatives for o in a.operands)
        self._admitted: dict[Mnemonic, list[Alternative]] = {}

    def __str__(self) -> str:
        return self.text

    def _add(self, piece: str, extra_opcodes: Collection[str]) -> str:
        """Returns its one spelling."""
        head = _HEAD.match(piece)
        operands, rest = _bracketed(piece[head.end() :] if head else piece, "()")
        listed, rest = _bracketed(rest, "[]")
        if not head or rest or (piece.startswith("@") and operands is not None):
            raise InputError(
                f"{piece!r} is not a pattern; write it like F2I, LDG.128, LDL|STL, @fp64, "
                "CALL(*div*) or LDS[conflicts > 1]"
            )
        inner = partial(Pattern, extra_opcodes=extra_opcodes)
        texts = [] if listed is None else split_outside_brackets(listed, ",")
        tests = [parse_test(text, inner) for text in texts]
        spelt_tests = f"[{', '.join(sorted(map(str, tests)))}]" if tests else ""
        if piece.startswith("@"):
            members = _class_members(head[0][1:].lower())
            added = [Alternative(m.name, None, m.tests + tests, m.moves) for m in members]
            name = head[0].lower()
        else:
            added = [Alternative(head[0], operands, tests)]
            _require_known(added[0].opcode, extra_opcodes)
            self.written += added
            name = head[0].upper()
            if operands is not None:
                name += f"({', '.join(operand.text.lower() for operand in added[0].operands)})"
        _require_fitting_tests(tests, OpcodeSet(option.opcode for option in added), head[0])
        self.alternatives += added
        return name + spelt_tests

    def _doubts(self, extra_opcodes: Collection[str]) -> Iterator[Doubt]:
        declared = [name.upper().split(".") for name in extra_opcodes]
        for option in self.written:
            if not (option.modifiers or option.absent):
                continue
            is_this = glob_regex(option.opcode).fullmatch
            allowed = [modifiers for opcode, *modifiers in declared if is_this(opcode)]
            if [] in allowed or not _is_described(option.opcode):
                continue
            known = [
                *_modifiers_of(option.opcode),
                *(modifier for some in allowed for modifier in some),
            ]
            for modifier in (*option.modifiers, *option.absent):
                if modifier != "*" and not any(map(glob_regex(modifier, re.I).fullmatch, known)):
                    yield Doubt(option.opcode, modifier, modifier in option.absent)
        yield from (doubt for inner in self.inner_patterns() for doubt in inner.doubts)

    @property
    def reads_lanes(self) -> bool:
        return any(test.reads_lanes for option in self.alternatives for test in option.tests)

    def inner_patterns(self) -> list[Pattern]:
        return [
            test.pattern for option in self.alternatives for test in option.tests if test.pattern
        ]

    @property
    def whole_with(self) -> OpcodeSet:
        """The opcodes whose tests need every instruction of their function."""
        deep = (a for a in self.alternatives if any(t.needs_whole_function for t in a.tests))
        return OpcodeSet(option.opcode for option in deep)

    def admitting(self, mnemonic: Mnemonic) -> list[Alternative]:
        found = self._admitted.get(mnemonic)
        if found is None:
            found = self._admitted[mnemonic] = [a for a in self.alternatives if a.admits(mnemonic)]
        return found

    def admits(self, mnemonic: Mnemonic) -> bool:
        """Whether an instruction with this mnemonic matches, if its operands and tests do."""
        return bool(self.admitting(mnemonic))

    def fits(self, instruction: Instruction) -> bool:
        """Whether it matches, if its tests pass."""
        admitting = self.admitting(instruction.mnemonic)
        return any(match_operands(option.operands, instruction) for option in admitting)

    def matches(self, instruction: Instruction, body: Body) -> bool:
        return any(
            option.matches(instruction, body) for option in self.admitting(instruction.mnemonic)
        )

    def candidates(self, body: Body, other: Pattern | None = None) -> list[Instruction]:
        """Those with an admitted mnemonic, in as much detail as this pattern and `other` need."""
        patterns = (self, other) if other else (self,)
        if any(pattern._needs_listing for pattern in patterns):
            selected = body.code.listing()
        else:
            operands = any(pattern.has_operands for pattern in patterns)
            selected = body.code.select(self.opcodes, operands=operands)
        return [instruction for instruction in selected if self.admitting(instruction.mnemonic)]

    def find(self, body: Body, within: Container[int] | None = None) -> list[Instruction]:
        """The scope comes first, so that nothing outside it needs to be worked out."""
        inside = (i for i in self.candidates(body) if within is None or i.address in within)
        return [instruction for instruction in inside if self.matches(instruction, body)]

    def tally(self, histogram: Mapping[Mnemonic, int]) -> int:
        return sum(count for mnemonic, count in histogram.items() if self.admitting(mnemonic))

    def count(self, body: Body) -> int:
        if self.is_by_mnemonic:
            return self.tally(body.code.histogram(self.opcodes))
        return len(self.find(body))


@cache
def _class_members(name: str) -> list[Alternative]:
    classes = facts.classes()
    if name not in classes:
        known = [f"@{known}" for known in classes]
        raise InputError(
            f"there is no class @{name}{did_you_mean('@' + name, known)} "
            f"The classes are {', '.join(known)}"
        )
    members = []
    for member in split_outside_brackets(classes[name], "|"):
        head, _, test = member.removesuffix("]").partition("[")
        tests = [parse_test(test, Pattern)] if test else []
        members.append(Alternative(head, None, tests, moves=name == "move"))
    return members


def _matching_opcodes(glob: str) -> list[str]:
    return (
        list(filter(glob_regex(glob).fullmatch, facts.known_opcodes())) if "*" in glob else [glob]
    )


def _is_described(glob: str) -> bool:
    return any(facts.known_modifiers(opcode) is not None for opcode in _matching_opcodes(glob))


def _modifiers_of(glob: str) -> set[str]:
    return {m for opcode in _matching_opcodes(glob) for m in facts.known_modifiers(opcode) or ()}


def _require_known(opcode: str, extra: Collection[str]) -> None:
    known = facts.known_opcodes().union(name.upper().partition(".")[0] for name in extra)
    if opcode not in known and not any(map(glob_regex(opcode).fullmatch, known)):
        raise InputError(
            f"no arch has an opcode {opcode}{did_you_mean(opcode, known)} "
            "If it is newer than sassprobe, list it under `opcodes` in the configuration"
        )


def _require_fitting_tests(tests: list[Test], opcodes: OpcodeSet, name: str) -> None:
    for test in tests:
        if test._replace(is_negated=not test.is_negated) in tests:
            raise InputError(f"nothing passes both `{test}` and its opposite, so it checks nothing")
        is_about_result = test.name in ("feeds", "lead") and not test.is_negated
        if is_about_result and opcodes.globs <= facts.group("stores"):
            raise InputError(f"{name} has no result, so `{test.name}` checks nothing")
        accesses = opcodes_with_cost(test.name) if test.name in COSTS else None
        if accesses and not any(opcode in opcodes for opcode in accesses):
            raise InputError(f"{name} has no {test.name}; only {', '.join(accesses)} do")
