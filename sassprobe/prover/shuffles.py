"""Following one thread through shuffles, without the rest of its warp.

What a shuffle gives is an unknown function of the lane that it reads. Two shuffles have the same
function if every thread is proved to offer both the same value.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sassprobe.emulator.state import LANES
from sassprobe.ir.expr import TRUE, Expr, Op, applied, const, select, substitute, walk
from sassprobe.ir.floats import SINGLE
from sassprobe.prover.claims import Claim, with_one_nan
from sassprobe.prover.code import Row
from sassprobe.prover.decider import Decider
from sassprobe.prover.effects import PERFORMERS
from sassprobe.prover.executor import Lanes, Threads, Turn, Warp
from sassprobe.prover.memory import Memory
from sassprobe.prover.run import Run
from sassprobe.prover.terms import Substitution
from sassprobe.prover.threads import THREAD
from sassprobe.semantics.meaning import Shuffle, Special, WarpSync

_MEETING = "if the lanes of a warp meet at its shuffles"
_MOST_GROUPS = 3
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


class Matcher:
    """It gives equal shuffles one function."""

    def __init__(
        self,
        assuming: Expr,
        holds: Callable[[list[Claim], Expr], bool],
        decider: Decider,
        has_whole_warps: bool,
    ) -> None:
        """`holds` proves claims for every thread of which a condition is true."""
        self._assuming, self._holds, self._decider = assuming, holds, decider
        self._has_whole_warps = has_whole_warps  # then a lane is the low bits of threadIdx.x
        self._earlier: dict[tuple[Expr, bytes], list[Offer]] = {}

    def renaming(self, offers: Sequence[Offer]) -> Substitution:
        renamed, groups = Substitution(), [TRUE, *self._groups(offers)]
        for offer in offers:
            happens, result = renamed(offer.happens), renamed(offer.result)
            offered = Offer(happens, select(happens, renamed(offer.value), 0), result)
            for group in groups:
                if other := self._earlier_twin(offered, group):
                    shared = applied(other.result.detail, 32, *result.args)
                    renamed.replace(offer.result, select(group, shared, result))
                    break
        return renamed

    def _groups(self, offers: Sequence[Offer]) -> list[Expr]:
        """Often only the first threads have a value to offer, and the others offer what is left."""
        values = (self._decider.plain(offer.value) for offer in offers)
        tests = dict.fromkeys(value.args[0] for value in values if value.op is Op.SELECT)
        groups = [test for test in tests if _is_by_thread_index(test)]
        return groups[:_MOST_GROUPS] if self._has_whole_warps else []

    def _earlier_twin(self, offer: Offer, group: Expr) -> Offer | None:
        """One that is the same for a group of threads, if these read only from each other."""
        decider, index = self._decider, THREAD[0]
        value = select(self._assuming & group, with_one_nan(offer.value, SINGLE), 0)
        alike = self._earlier.setdefault(
            (group, decider.samples[decider.plain(value)].tobytes()), []
        )
        source = index & -LANES | offer.result.args[0].bits(0, index.width) & LANES - 1
        (has_source,) = substitute([group], {index: source})
        for other in alike[:_MOST_TRIES]:
            claims = [Claim(other.happens, offer.happens), Claim(other.value, offer.value)]
            if self._holds([Claim(has_source, TRUE), *claims], group):
                return other
        alike.append(offer)
        return None


def _is_by_thread_index(test: Expr) -> bool:
    return all(term in THREAD for term in walk([test]) if term.op in (Op.INPUT, Op.APPLY))
