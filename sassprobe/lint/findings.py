"""What a check says of one function."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from sassprobe.sass.instruction import SourceLine
from sassprobe.sass.launch import Block

LEAST_SHARE = 0.05  # of the work, for a waste that is sure and that its cure surely removes


class Heat(IntEnum):
    STRAIGHT = 0
    LOOP = 1
    MAIN_LOOP = 2

    @property
    def words(self) -> str:
        return ("", "in a loop", "in the main loop")[self]


class Mention(NamedTuple):
    """Other instructions whose source lines a finding names, where there are lines."""

    lead: str  # the start of a sentence that the lines end
    addresses: tuple[int, ...]
    lines: tuple[SourceLine, ...] = ()  # looked up afterwards, the most frequent first


class Padding(NamedTuple):
    """The bytes of a shared array's row, and how many more would end its bank conflicts."""

    pitch: int
    extra: int


class Finding(NamedTuple):
    summary: str
    cure: str  # the name of a pair in probes/cures
    addresses: tuple[int, ...] = ()  # the first is the one to point at
    heat: Heat = Heat.STRAIGHT
    weight: float = 1  # ranks the findings of one check
    advice: str = ""  # what holds for this place alone
    is_triton: bool = False  # it decides the cure's language where there is no source line
    source: SourceLine | None = None  # looked up afterwards
    cycles: int = 0  # that curing its line saves in an iteration of its loop; 0 if not known
    share: float | None = None  # of a launch's time, that curing its line saves
    calls: tuple[tuple[SourceLine, ...], ...] = ()  # each chain of lines that inlined its code
    hint_reason: str = ""  # why it is only a hint, though its check's other findings fail
    fitting: tuple[tuple[str, str], ...] = ()  # words of the cure's code, and what stands for each
    mentions: tuple[Mention, ...] = ()
    padding: Padding | None = None
    waste: float = 0  # cycles of the function's `Workload`; a finding with none is not weighed
    least_share: float = LEAST_SHARE  # of those cycles, that it must waste in order to fail

    def wasting(self, cycles: float, least_share: float = LEAST_SHARE) -> Finding:
        """The more of the waste that may be hidden or absent in a run, the more it must be."""
        return self._replace(waste=cycles, least_share=least_share)

    @property
    def is_hint(self) -> bool:
        return bool(self.hint_reason)

    def as_hint(self, reason: str) -> Finding:
        """The reason continues "since". With an empty one, the finding stays as it is."""
        return self._replace(hint_reason=self.hint_reason or reason)

    def with_calls_of(self, other: Finding) -> Finding:
        return self._replace(calls=tuple(dict.fromkeys((*self.calls, *other.calls))))

    @property
    def rank(self) -> tuple[float, int, int, float]:
        return -(self.share or 0), -self.heat, -self.cycles, -self.weight


class Skip(NamedTuple):
    """A place that a check could not work out."""

    reason: str


class AssumedBlock(NamedTuple):
    """The check's answer is for this block, which is a guess."""

    block: Block


class AssumedLayout:
    """The check's answer is for dense tensors with long rows, since the run gives their layout."""


Remark = Finding | Skip | AssumedBlock | AssumedLayout


class Review(NamedTuple):
    findings: Sequence[Finding] = ()  # the worst first; without source lines, like ones are joined
    total: int = 0  # before they were joined
    unknown: int = 0
    reason: str = ""  # for the first unknown place
    assumed_block: Block | None = None
    assumes_layout: bool = False
