"""`show --registers`: the live registers by instruction and source line, and what was spilled."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.analysis.liveness import live_registers
from sassprobe.analysis.spills import Spill, spills_of
from sassprobe.errors import InputError
from sassprobe.loading.quoting import source_text
from sassprobe.sass.instruction import INSTRUCTION_BYTES, SourceLine


class LineUse(NamedTuple):
    source: SourceLine
    text: str
    live: int  # the most at any of its instructions
    spilled: int  # the words of the stack that hold values which it made


class RegisterUse(NamedTuple):
    live: dict[int, int]  # by address
    lines: Sequence[LineUse] = ()  # in the order of the source
    spills: Sequence[Spill] | None = None  # None if the code does not mark them
    unknown: str = ""  # why there are no figures

    @property
    def peak(self) -> int | None:
        """The address of the first instruction with the most."""
        return max(sorted(self.live), key=self.live.__getitem__, default=None)


def register_use(body: Body) -> RegisterUse:
    try:
        counts, spills = live_registers(body), spills_of(body)
    except InputError as error:
        return RegisterUse({}, unknown=str(error))
    listing = body.code.listing()
    most: dict[SourceLine, int] = {}
    slots: dict[SourceLine | None, set[int]] = {}
    for number, count in counts.items():
        if source := listing[number].source:
            most[source] = max(count, most.get(source, 0))
    for spill in spills:
        source = listing[spill.definition // INSTRUCTION_BYTES].source
        slots.setdefault(source, set()).update(spill.slots)
    lines = [
        LineUse(source, source_text(source), count, len(slots.get(source, ())))
        for source, count in sorted(most.items())
    ]
    resources = body.function.resources
    are_known = spills or resources.marks_spills or resources.spills == 0 or resources.stack == 0
    live = {number * INSTRUCTION_BYTES: count for number, count in counts.items()}
    return RegisterUse(live, lines, spills if are_known else None)
