"""What changed between two builds, apart from registers' names, addresses and scheduling."""

from __future__ import annotations

import re
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from sassprobe.binary.scan import Demand
from sassprobe.compare.pairing import pair_up
from sassprobe.compare.profile import Profile, profile_of
from sassprobe.compare.regressions import KINDS, Regression, Tolerance, regressions
from sassprobe.isa.arch import Arch
from sassprobe.isa.opcodes import EVERYTHING, POSITION_DEPENDENT
from sassprobe.loading.reading import Loaded, Progress, no_progress
from sassprobe.loading.selection import Selection
from sassprobe.loading.survey import survey
from sassprobe.results import Report
from sassprobe.sass.function import Function
from sassprobe.sass.instruction import INSTRUCTION_BYTES, Instruction, Mnemonic
from sassprobe.sass.names import qualified_name, signature, with_new_parameters
from sassprobe.toolkit.discover import Toolkit

_REGISTER = re.compile(r"\b(U?[RP]|S?B)\d+\b")
_BRACKETED = re.compile(r"\[[^\]]*\]")
_SYMBOLIC = re.compile(r"\d+@\w+\(.*|`\(.*")
_Key = tuple[str, Arch]


@dataclass
class Change:
    kernel: str
    arch: Arch
    state: str  # "removed", "worse", "changed" or "added"
    worse: list[Regression] = field(default_factory=list)
    better: list[Regression] = field(default_factory=list)  # each as it would read if undone
    metrics: dict[str, tuple[int, int]] = field(default_factory=dict)
    mnemonics: dict[str, int] = field(default_factory=dict)  # how many more of each
    operands: int = 0  # instructions that differ only in a constant or an operand's kind

    def rank(self) -> tuple[int, int, int, str]:
        worst = min((KINDS.index(regression.kind) for regression in self.worse), default=len(KINDS))
        order = ("removed", "worse", "changed", "added").index(self.state)
        return order, worst, -sum(map(abs, self.mnemonics.values())), self.kernel


@dataclass
class Diff:
    changes: list[Change]
    unchanged: int
    report: Report

    @property
    def exit_code(self) -> int:
        if self.report.bad:
            return 2
        return int(any(change.state in ("removed", "worse") for change in self.changes))


@dataclass(slots=True)
class _Shape:
    profile: Profile
    size: int
    mnemonics: Counter[str]
    forms: Counter[str]

    @property
    def key(self) -> object:
        return repr(self.profile), self.size, frozenset(self.forms.items())


@lru_cache(maxsize=1 << 16)
def _form(mnemonic: Mnemonic, operands: tuple[str, ...]) -> str:
    if mnemonic.is_move:
        return f"MOV {_moved(mnemonic, operands)}"
    kept = operands if mnemonic.opcode not in POSITION_DEPENDENT else ()
    text = _BRACKETED.sub("[]", ", ".join(_SYMBOLIC.sub("0x0", operand) for operand in kept))
    return f"{mnemonic} {_REGISTER.sub(lambda register: register[1], text)}"


def _moved(mnemonic: Mnemonic, operands: Sequence[str]) -> str:
    """The constant that a move loads, whichever pipe ptxas gave it to. Nothing for a copy."""
    if mnemonic.opcode == "HFMA2":
        try:
            halves = struct.pack(">ee", *map(float, operands[-2:]))
        except (ValueError, OverflowError, struct.error):
            return ""
        return hex(value) if (value := int.from_bytes(halves, "big")) else ""
    last = operands[-1] if operands else ""
    return hex(value) if re.fullmatch(r"-?0x\w+", last) and (value := int(last, 16) % 2**32) else ""


def _shape(function: Function) -> _Shape:
    instructions: list[Instruction] = [
        i for i in function.code.select(EVERYTHING) if i.opcode != "NOP"
    ]
    forms = Counter(_form(i.mnemonic, i.operands) for i in instructions)
    # Copies come and go with register allocation, and return addresses with the layout.
    returns = (
        f"MOV {i.address + INSTRUCTION_BYTES:#x}" for i in instructions if i.opcode == "CALL"
    )
    for form in ("MOV ", *returns):
        forms.pop(form, None)
    mnemonics = Counter(str(i.mnemonic) for i in instructions if not i.mnemonic.is_move)
    return _Shape(profile_of(function), function.code.size(), mnemonics, forms)


def diff(
    sides: Sequence[tuple[Selection, Toolkit]],
    tolerance: Tolerance,
    progress: Progress = no_progress,
) -> Diff:
    """`sides` are the old and the new. Only the functions whose words differ are decoded."""
    surveys = [
        survey(selection, Demand(digests=True), lambda loaded: loaded.function, toolkit, progress)
        for selection, toolkit in sides
    ]
    problems = [result for _, report in surveys for result in report.results]
    if any(problem.is_bad for problem in problems):
        return Diff([], 0, Report(problems))
    found = [functions for functions, _ in surveys]
    old_names = with_new_parameters(*([signature(f.symbol) for f in side] for side in found))

    def key_of(function: Function) -> _Key:
        name = signature(function.symbol)
        return old_names.get(name, name), function.arch

    def look(loaded: Loaded) -> tuple[_Key, _Shape]:
        return key_of(loaded.function), _shape(loaded.function)

    digests: tuple[dict[_Key, list[Function]], ...] = ({}, {})
    before, after = digests
    for functions, table in zip(found, digests, strict=True):
        for function in functions:
            table.setdefault(key_of(function), []).append(function)
    common = before.keys() & after.keys()
    suspects = {key for key in common if not _is_identical(before[key], after[key])}

    shapes: tuple[dict[_Key, list[_Shape]], ...] = ({}, {})
    for (selection, toolkit), table, shaped in zip(sides, digests, shapes, strict=True):
        if not suspects:
            break
        symbols = {function.symbol for key in suspects for function in table[key]}
        narrowed = replace(selection, kernels=selection.kernels.only(symbols))
        seen, report = survey(narrowed, Demand(EVERYTHING, spills=True), look, toolkit, progress)
        problems += report.bad
        for key, shape in seen:
            shaped.setdefault(key, []).append(shape)

    changes = [Change(qualified_name(n), arch, "removed") for n, arch in before.keys() - common]
    changes += [Change(qualified_name(n), arch, "added") for n, arch in after.keys() - common]
    changed = [
        change
        for key in suspects & shapes[0].keys() & shapes[1].keys()
        for change in _changes(key, shapes[0][key], shapes[1][key], tolerance)
    ]
    unchanged = sum(len(after[key]) for key in common) - len(changed)
    ranked = sorted(changes + changed, key=lambda change: (change.rank(), change.arch))
    return Diff(ranked, unchanged, Report(problems))


def _is_identical(olds: Sequence[Function], news: Sequence[Function]) -> bool:
    before, after = (Counter((f.digest, f.resources) for f in side) for side in (olds, news))
    return before == after and all(function.digest for function in olds)


def _changes(
    key: _Key, olds: Sequence[_Shape], news: Sequence[_Shape], tolerance: Tolerance
) -> Iterator[Change]:
    name, arch = key
    unmatched: dict[object, list[_Shape]] = {}
    for shape in olds:
        unmatched.setdefault(shape.key, []).append(shape)
    news_left = []
    for shape in news:
        if same := unmatched.get(shape.key):
            same.pop()
        else:
            news_left.append(shape)
    candidates = [shape for same in unmatched.values() for shape in same] or olds
    partners = pair_up(
        [s.profile for s in candidates], [s.profile for s in news_left], arch, tolerance
    )
    for new, partner in zip(news_left, partners, strict=True):
        old = candidates[partner]
        pairs = {
            m: (getattr(old.profile, m), getattr(new.profile, m))
            for m in ("registers", "stack", "spills", "shared")
        }
        metrics = {m: pair for m, pair in pairs.items() if None not in pair and pair[0] != pair[1]}
        more = Counter(new.mnemonics)
        more.subtract(old.mnemonics)
        mnemonics = {
            m: n for m, n in sorted(more.items(), key=lambda item: (-abs(item[1]), item)) if n
        }
        operands = (
            0
            if mnemonics
            else max((new.forms - old.forms).total(), (old.forms - new.forms).total())
        )
        worse = regressions(old.profile, new.profile, arch, tolerance)
        if metrics or mnemonics or operands or worse:
            if old.size != new.size:
                metrics["instructions"] = old.size, new.size
            better = regressions(new.profile, old.profile, arch, tolerance)
            state = "worse" if worse else "changed"
            yield Change(
                qualified_name(name), arch, state, worse, better, metrics, mnemonics, operands
            )
