"""Following one thread through shuffles, without the rest of its warp.

What a shuffle gives is an unknown function of the lane that it reads. Two shuffles have the same
function if every thread is proved to offer both the same value.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sassprobe.ir.expr import Expr, applied, const, select
from sassprobe.prover.claims import Claim
from sassprobe.prover.code import Row
from sassprobe.prover.decider import Decider
from sassprobe.prover.effects import PERFORMERS
from sassprobe.prover.executor import Lanes, Threads, Turn, Warp
from sassprobe.prover.memory import Memory
from sassprobe.prover.run import Run
from sassprobe.prover.terms import Substitution
from sassprobe.semantics.meaning import Shuffle, Special, WarpSync

_MEETING = "if the lanes of a warp meet at its shuffles"
_MOST_TRIES = 2  # among the offers that look alike on the samples


class Offer(NamedTuple):
    happens: Expr
    value: Expr
    result: Expr


class LoneThread(Warp):
    """It leaves to a whole warp what needs one: a vote, a reduction or a `__syncwarp`."""

    def __init__(self, run: Run, threads: Threads, memory: Memory, offers: list[Offer]) -> None:
        """It adds to `offers`, which both sides share."""
        super().__init__(run, threads, memory, PERFORMERS | {Shuffle: self._shuffle})
        self._offers = offers

    def _shuffle(self, turn: Turn, effect: Shuffle) -> list[Row]:
        self.run.limits[_MEETING] = None
        (happens,), ((value,), (lane,)) = (
            turn.truths(turn.lanes),
            turn.rows(effect.value, effect.lane),
        )
        result = applied(("shuffle", len(self._offers)), 32, lane)
        self._offers.append(Offer(happens, value, result))
        return [[result]]

    def needs_other_lanes(self, turn: Turn) -> bool:
        is_shuffle = any(isinstance(effect, Shuffle) for effect in turn.step.meaning.effects)
        return not is_shuffle and super().needs_other_lanes(turn)

    def lanes_present(self, turn: Turn, which: Special) -> Expr:
        """Code asks this to choose a slower way to shuffle, for a warp that has parted."""
        if turn.step.meaning.writes:
            return self.run.undefined()
        self.run.limits[_MEETING] = None
        return const(-1)

    def require_together(self, turn: Turn, effect: WarpSync, lanes: Lanes, masks: Row) -> None:
        """ptxas adds these before shuffles and barriers. The cubin marks the program's own."""


def matched(
    offers: Sequence[Offer], assuming: Expr, holds: Callable[[list[Claim]], bool], decider: Decider
) -> Substitution:
    """It gives equal shuffles one function. `holds` proves claims for every thread."""
    renamed = Substitution()
    earlier: dict[bytes, list[Offer]] = {}
    for offer in offers:
        happens = renamed(offer.happens)
        offered = Offer(happens, select(happens, renamed(offer.value), 0), offer.result)
        samples = decider.samples[decider.plain(select(assuming, offered.value, 0))]
        alike = earlier.setdefault(samples.tobytes(), [])
        for other in alike[:_MOST_TRIES]:
            if holds([Claim(other.happens, happens), Claim(other.value, offered.value)]):
                lane = renamed(offer.result.args[0])
                renamed.replace(offer.result, applied(other.result.detail, 32, lane))
                break
        else:
            alike.append(offered)
    return renamed
