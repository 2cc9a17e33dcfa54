"""What `diff` finds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sassprobe.compare.costs import Judged
from sassprobe.compare.kinds import KINDS, Regression
from sassprobe.compare.reasons import Reason
from sassprobe.compare.regressions import Trade
from sassprobe.compare.times import Timed
from sassprobe.isa.arch import Arch
from sassprobe.results import Quoted, Report
from sassprobe.sass.function import Function
from sassprobe.sass.names import qualified_name


class Row(NamedTuple):
    old: Quoted | None
    new: Quoted | None
    in_main_loop: bool
    is_rewired: bool  # it is the same instruction, on other values or in another order
    is_addressing: bool = False  # it only works out addresses

    @property
    def is_move(self) -> bool:
        return all(side.instruction.mnemonic.is_move for side in (self.old, self.new) if side)


@dataclass
class Change:
    signature: str
    arch: Arch
    state: str  # "removed", "worse", "changed" or "added"
    was: str = ""  # its old signature, if it has a new one
    worse: list[Regression] = field(default_factory=list)
    better: list[Regression] = field(default_factory=list)  # each as it would read if undone
    context: list[str] = field(default_factory=list)  # changes to its launch, data and callees
    skipped: list[str] = field(default_factory=list)  # what could not be compared
    trades: list[Trade] = field(default_factory=list)
    metrics: dict[str, tuple[int, int]] = field(default_factory=dict)
    mnemonics: dict[str, int] = field(default_factory=dict)  # how many more of each
    addressing: dict[str, int] = field(default_factory=dict)  # of those; it comes with the rows
    time: Timed | None = None
    harmless: list[Regression] = field(default_factory=list)  # since the launch is no slower
    parts: list[Judged] = field(default_factory=list)  # the most telling first
    slowdown: float | None = None  # for the same work
    cycles_text: str = ""
    functions: tuple[Function, Function] | None = None  # if their code differs
    rows: list[Row] | None = None  # None until they are asked for
    risen_checks: list[str] = field(default_factory=list)  # those of lint that make it worse
    reasons: list[Reason] = field(default_factory=list)  # what they find; fetched with the rows

    @property
    def kernel(self) -> str:
        return qualified_name(self.signature)

    @property
    def cycles(self) -> tuple[int, int] | None:
        if not self.parts:
            return None
        before, after = self.parts[0].cycles
        return round(before), round(after)

    @property
    def operands(self) -> int:
        """How many instructions differ, where only their operands or their order do."""
        return 0 if self.mnemonics else sum(not row.is_move for row in self.telling_rows)

    @property
    def telling_rows(self) -> list[Row]:
        """Without those that only follow from the others, if there are others."""
        rows = self.rows or []
        plain = [row for row in rows if not row.is_rewired]
        working = [row for row in plain if not row.is_move]
        return [row for row in working if not row.is_addressing] or working or plain or rows

    def rank(self) -> tuple[int, int, int, str]:
        worst = min((KINDS.index(regression.kind) for regression in self.worse), default=len(KINDS))
        order = ("removed", "worse", "changed", "added").index(self.state)
        return order, worst, -sum(map(abs, self.mnemonics.values())), self.kernel


class Skip(NamedTuple):
    """Something that could not be compared, whether or not the function shows a change."""

    kernel: str
    arch: Arch
    reason: str


@dataclass
class Diff:
    changes: list[Change]
    unchanged: int
    report: Report
    losses: Sequence[Regression] = ()  # those of the build as a whole
    doubts: Sequence[Skip] = ()  # about the functions that count as unchanged

    @property
    def skips(self) -> list[Skip]:
        changed = (Skip(c.kernel, c.arch, why) for c in self.changes for why in c.skipped)
        return [*changed, *self.doubts]

    def exit_code(self, strict: bool = False) -> int:
        if self.report.bad:
            return 2
        is_worse = any(change.state in ("removed", "worse") for change in self.changes)
        return int(is_worse or bool(self.losses) or (strict and bool(self.changes)))
