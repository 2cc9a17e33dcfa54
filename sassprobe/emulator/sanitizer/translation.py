"""An instruction's steps, with those that the sanitizer adds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from sassprobe.emulator import state
from sassprobe.emulator.sanitizer import accesses, accumulators, ordering, unwritten, variables
from sassprobe.emulator.sanitizer.data import note_swap
from sassprobe.emulator.sanitizer.following import Following
from sassprobe.emulator.sanitizer.sites import Sites
from sassprobe.emulator.sanitizer.state import (
    AGENT_SHIFT,
    FROM_L2,
    READS,
    RELEASES_ITSELF,
    RETURNS,
    STRONG,
    STRONG_IN_BLOCK,
    WRITES,
    Agent,
    Kind,
    Layout,
    Treatment,
)
from sassprobe.emulator.state import ROW_BYTES
from sassprobe.ir.expr import TRUE, Expr, Op, const, select
from sassprobe.sass import kinds
from sassprobe.sass.kinds import Completion, Reduction, Scope, Space
from sassprobe.sass.operation import Operation
from sassprobe.semantics import mbarrier, meaning, tensor
from sassprobe.semantics.copies import ThreadCopy, WarpCopy
from sassprobe.semantics.meaning import Effect, Meaning
from sassprobe.semantics.tensor_layouts import CHUNK_BYTES, GROUP_LINES, Fragment, Tile
from sassprobe.toolkit.cache import Cache

_AGENTS = {
    Completion.COPY_GROUP: Agent.COPY,
    Completion.BULK_GROUP: Agent.BULK,
    Completion.WGMMA_GROUP: Agent.WGMMA,
    Completion.MBARRIER: Agent.MBARRIER,
}
_TREATMENTS = {
    Reduction.COMPARE_AND_SWAP: Treatment.COMPARE_AND_SWAP,
    Reduction.EXCHANGE: Treatment.EXCHANGE,
}


class Sanitizing(Following):
    def __init__(
        self,
        sites: Sites,
        operation: Operation,
        meaning: Meaning,
        pc: int,
        known: Mapping[Expr, Expr],
        store: Cache,
    ) -> None:
        self._sites, self._members = sites, sites.member_mask(pc, operation)
        super().__init__(operation, meaning, pc, known, store, sites.part_of_slow_path(pc))

    def translate(self) -> list[Any]:
        if effects := self.meaning.effects:
            # In `@P0 BRA P1`, a false P1 decides whatever P0 is.
            when = getattr(effects[0], "when", TRUE) if len(effects) == 1 else TRUE
            self._follow_choice(self.meaning.guard & when)
        self._order_before()
        self._watch_accumulators()
        super().translate()
        if self.operation.commits_wgmma:
            self._observe(ordering.commit, agent=Agent.WGMMA)
        match self.operation.kind:
            case kinds.Fence(scope=Scope() as scope) if scope >= Scope.GPU:
                self._observe(ordering.let_waiters_look, following=self.pc + 1)
        return self.calls

    # Ordering

    def _order_before(self) -> None:
        if self.operation.never_runs:
            return
        if (members := self._members) is not None:
            self._meet(members)
        match self.operation.kind:
            case kinds.Barrier(scope=Scope.BLOCK):
                self._observe(ordering.note_act, pc=self.pc)
            case kinds.Collective(exchange):
                self._observe(ordering.exchange)
                if exchange is kinds.Exchange.VOTE and self.operation.operands[-1].text == "PT":
                    self._observe(ordering.note_voters)
            case kinds.Access(matrices=count) if count:
                self._observe(ordering.meet, masks=self.rows(const(-1)))
            case kinds.Fence(proxy=kinds.Proxy.ASYNC):
                self._observe(ordering.fence_proxy)
            case kinds.Fence(scope=Scope() as scope, is_sequentially_consistent=is_full):
                self._observe(
                    ordering.fence, reaches_gpu=scope >= Scope.GPU, may_be_merged=not is_full
                )
            case kinds.CacheControl(invalidates_l1=True):
                self._observe(ordering.acquire)
            case kinds.Commit(group):
                self._observe(ordering.commit, agent=_AGENTS[group])
            case kinds.Wait(groups) if self.operation.operands:
                for group in groups:
                    left = self.operation.groups_left
                    self._observe(ordering.wait, agent=_AGENTS[group], groups_left=left)

    def _meet(self, members: Expr) -> None:
        kind, masks = self.operation.kind, self.rows(members)
        if members.value != state.ALL_LANES:
            self._observe(ordering.require_membership, masks=masks, pc=self.pc)
        if not isinstance(kind, kinds.Collective) and self._sites.has_lost_mask(self.pc):
            if isinstance(kind, kinds.Other):  # or else it calls a WARPSYNC, which has the mask
                self._observe(ordering.meet_as_tested)
            return
        if self._sites.loses_masks:
            self._observe(ordering.note_masks, masks=masks)
        if isinstance(kind, kinds.Other | kinds.Branch):
            self._observe(ordering.meet, masks=masks)

    def _watch_accumulators(self) -> None:
        operation = self.operation
        if isinstance(operation.kind, kinds.Mma) and operation.kind.is_asynchronous:
            if sums := operation.writes:
                self._observe(
                    accumulators.start_summing, first=min(sums), count=len(sums), pc=self.pc
                )
            return
        used = dict.fromkeys(operation.reads or (), READS) | dict.fromkeys(
            operation.writes or (), WRITES
        )
        for number in sorted(used.keys() & self._sites.accumulators(self.pc)):
            self._observe(
                accumulators.require_summed, register=number, flags=used[number], pc=self.pc
            )

    # Effects

    def _translate_effect(self, effect: Effect) -> None:
        when = getattr(effect, "when", TRUE)
        if not (self._slow_path and isinstance(effect, meaning.Jump)):
            guard = self.meaning.guard
            self._require_written(Kind.UNWRITTEN_BRANCH, [when], guard)
            self._require_written(Kind.UNWRITTEN_ADDRESS, _addresses(effect), guard & when)
        if isinstance(effect, tensor.Multiply | tensor.MultiplyDoubles):
            self._multiply(effect)
            return
        self._describe(effect)
        self._follow_across_lanes(effect, const(-1) if self._members is None else self._members)
        super()._translate_effect(effect)
        if isinstance(effect, mbarrier.Update):
            kind = self.operation.kind
            awaits_copies = (
                isinstance(kind, kinds.MBarrier)
                and kind.action is kinds.MBarrierAction.ARRIVE_AFTER_COPIES
            )
            self._observe(
                variables.after_mbarrier,
                address=self.rows(effect.address),
                old=self.results(2),
                is_remote=effect.space is Space.CLUSTER,
                agent=Agent.COPY if awaits_copies else Agent.THREAD,
            )
        elif isinstance(effect, tensor.StoreMatrices) or _initialises_mbarrier(self.operation.kind):
            self._observe(ordering.meet, masks=self.rows(const(-1)))

    def _describe(self, effect: Effect) -> None:
        kind, treatment, layout, data, result = (
            self.operation.kind,
            Treatment.ORDINARY,
            Layout.WORDS,
            0,
            0,
        )
        size = getattr(effect, "bytes", CHUNK_BYTES)
        flags, unused = self._strength(), 0
        match effect:
            case meaning.Load():
                flags, result = flags | READS, self.results(-(-size // 4))
                if self._sites.is_poll(self.pc):
                    treatment = Treatment.POLL
                else:
                    unused = self._sites.unused_bytes(self.pc, size)
            case meaning.Store(words=words):
                flags, data = flags | WRITES, self._with_shadows(words)
            case meaning.Atomic(updated=updated):
                flags |= READS | WRITES | (0 if flags & STRONG_IN_BLOCK else STRONG)
                result, data = (
                    self.results(len(updated), may_be_registers=False),
                    self._operand_shadows(updated),
                )
                treatment = _TREATMENTS.get(getattr(kind, "atomic", Reduction.ADD), treatment)
                if isinstance(effect, mbarrier.Update):
                    treatment = Treatment.MBARRIER
                elif treatment is Treatment.COMPARE_AND_SWAP:
                    self._observe(note_swap, difference=self.rows(*map(_swapped_bits, updated)))
            case tensor.LoadMatrices(count=count):
                flags, layout, result = (
                    READS,
                    _matrix_layout(effect.is_transposed),
                    self.results(count),
                )
            case tensor.StoreMatrices(words=words):
                flags, layout, data = (
                    WRITES,
                    _matrix_layout(effect.is_transposed),
                    self._with_shadows(words),
                )
            case ThreadCopy():
                flags, layout = WRITES | Agent.COPY << AGENT_SHIFT, Layout.SOURCES
                data = self.rows(effect.source, effect.source_bytes)
            case WarpCopy(kind=copy):
                flags = (
                    _AGENTS[copy.completion] << AGENT_SHIFT
                    | WRITES
                    | (STRONG if copy.reduction else 0)
                )
                size, layout = CHUNK_BYTES, Layout.NONE
                if copy.completion is Completion.MBARRIER:
                    blocks = effect.blocks if copy.is_multicast else const(0)
                    self._observe(
                        variables.name_mbarrier,
                        places=self.rows(effect.shared, effect.barrier, blocks),
                    )
            case _:
                return
        self._announce(flags, size, treatment, layout, data, result, unused)

    def _strength(self) -> int:
        kind = self.operation.kind
        if isinstance(kind, kinds.Copy) and kind.source is None:
            return RELEASES_ITSELF
        if not isinstance(kind, kinds.Access) or kind.scope is None:
            return 0
        if not kind.atomic and self._sites.is_only_hinted(self.pc):
            return 0 if kind.scope < Scope.CLUSTER else FROM_L2
        if kind.scope < Scope.CLUSTER:
            return STRONG_IN_BLOCK
        return STRONG | RETURNS if self.operation.writes else STRONG

    def _announce(
        self,
        flags: int,
        size: int,
        treatment: int,
        layout: int,
        data: int,
        result: int,
        unused: int = 0,
    ) -> None:
        self._observe(
            accesses.describe,
            pc=self.pc,
            flags=flags,
            size=size,
            treatment=treatment,
            layout=layout,
            data=data,
            result=result,
            unused=unused,
        )

    def _multiply(self, effect: tensor.Multiply | tensor.MultiplyDoubles) -> None:
        if isinstance(effect, tensor.Multiply):
            product, adds = effect.product, effect.adds
            left, right, sums = product.left.layout, product.right.layout, product.addend.layout
        else:
            (left, right, sums), adds = effect.layouts, TRUE
        assert isinstance(sums, Fragment)
        flags, unused = READS | Agent.WGMMA << AGENT_SHIFT, self._sites.is_idle_wgmma(self.pc)
        self._announce(flags, CHUNK_BYTES, Treatment.ORDINARY, Layout.NONE, 0, 0, unused)
        factors = {
            **self._factor("left", left, effect.left),
            **self._factor("right", right, effect.right),
        }
        # The addend's shadows are taken first, since the result may replace it.
        words = effect.addend or (const(0),) * sums.words
        addend = self.temporary_rows(2 * sums.words)
        for first in range(0, sums.words, 2):
            pair = words[first : first + 2]
            self._compute_following(
                addend + first * ROW_BYTES, [select(adds, self._shadows.of(w), 0) for w in pair]
            )
            self._compute_following(
                addend + (sums.words + first) * ROW_BYTES, [self._shadows.origin([w]) for w in pair]
            )
        if isinstance(right, Tile):  # its reads may be the first of an unwritten value
            self._observe(unwritten.clear_unless_following, rows=addend, count=sums.words)
        super()._translate_effect(effect)
        self._observe(
            unwritten.follow_product,
            addend=addend,
            result=self.results(sums.words),
            row_groups=sums.lines // GROUP_LINES,
            column_groups=sums.length // GROUP_LINES,
            factor_words=max(left.bits // 32, 1),
            sum_bits=sums.bits,
            pc=self.pc,
            **factors,
        )

    def _factor(self, name: str, layout: Fragment | Tile, words: Sequence[Expr]) -> dict[str, int]:
        is_tile = isinstance(layout, Tile)
        return {
            name: self.rows(*words) if is_tile else self._with_shadows(words),
            f"{name}_words": 0 if is_tile else len(words),
            f"{name}_chunks": layout.group_chunks if isinstance(layout, Tile) else 0,
            f"{name}_is_transposed": isinstance(layout, Tile) and layout.is_transposed,
        }


def _initialises_mbarrier(kind: kinds.InstructionKind) -> bool:
    """All of a warp's lanes run that as one, on behalf of whichever of them asked for it."""
    return isinstance(kind, kinds.MBarrier) and kind.action is kinds.MBarrierAction.INITIALISE


def _swapped_bits(updated: Expr) -> Expr:
    """Those of a word in which what a compare-and-swap expects differs from what it stores."""
    if updated.op is Op.SELECT and updated.args[0].op is Op.EQ:
        test, stored, old = updated.args
        if old in test.args:
            return stored ^ test.args[test.args[0] is old]
    return const(-1)  # one of 64 bits is never a loop on a smaller value


def _matrix_layout(is_transposed: bool) -> Layout:
    return Layout.TRANSPOSED if is_transposed else Layout.MATRICES


def _line_address(address: Expr, matrices: int) -> Expr:
    """Only the first lanes give one."""
    return select(meaning.Special.LANE.word.lt(GROUP_LINES * matrices), address, 0)


def _addresses(effect: Effect) -> list[Expr]:
    """What decides where an effect reads, writes or goes."""
    match effect:
        case meaning.Load() | meaning.Store() | meaning.Atomic() | meaning.Jump():
            return [effect.address]
        case tensor.LoadMatrices():
            return [_line_address(effect.address, effect.count)]
        case tensor.StoreMatrices():
            return [_line_address(effect.address, len(effect.words))]
        case ThreadCopy():
            return [effect.destination, select(effect.source_bytes.ne(0), effect.source, 0)]
        case WarpCopy():
            results = {*effect.completed, *effect.combined}
            return [argument for argument in effect.arguments() if argument not in results]
        case meaning.Shuffle():
            return [effect.lane]
    return []
