"""Choosing the blocks to simulate a kernel for, and what each check may conclude from them.

Where the block is not known, a pass comes from the largest block that the kernel allows, with
blockDim unknown, since that stands for every smaller one. A finding comes only from a block that
the kernel's own shared memory or launch bound points to.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

from sassprobe.analysis.lanes.threads import Uniformity
from sassprobe.analysis.lanes.values import Value
from sassprobe.analysis.ssa import Site
from sassprobe.isa.occupancy import WARP, most_registers
from sassprobe.lint.block_width import least_stride
from sassprobe.lint.findings import AssumedBlock, Finding, Mention, Remark, Skip
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.sync.bounds import TooManyThreads
from sassprobe.lint.sync.events import (
    Event,
    UnseenCall,
    WarpSync,
    find_events,
    stores_plainly,
    writes_shared,
)
from sassprobe.lint.sync.hazards import OF_BOUNDS, Fault, Hazard
from sassprobe.lint.sync.inputs import Shape
from sassprobe.lint.sync.program import Program
from sassprobe.lint.sync.simulation import TOO_LONG, Outcome, simulate
from sassprobe.lint.sync.trials import shown_by_tails, shown_by_trials
from sassprobe.sass.kinds import Barrier, Collective, Exchange, InstructionKind, SpecialRead
from sassprobe.sass.launch import MOST_THREADS, Block
from sassprobe.semantics.meaning import Special

_TWO_WARPS = Block(2 * WARP)
_PLANES = Block(16, 16), Block(32, 8), Block(32, 32)
_SMALL = 400  # steps of a program for which blocks are guessed
_HALF_PADDING = 32  # bytes of shared memory, of which half may be padding
_PATIENCE = 1000  # steps after the first hazard, where the block is not known
_UNKNOWN_BLOCK = "it depends on the block, which --block gives"


class Verdict(NamedTuple):
    proof: Outcome  # for every block that the kernel may have
    is_for_one_block: bool
    shown: list[Hazard]
    guess: Block | None = None  # the block that `shown` is for, if it is not the given one


class Survey:
    def __init__(self, code: Inspection) -> None:
        self._body = code.body
        self.events = find_events(code)
        self._stores = [number for number, event in self.events.items() if stores_plainly(event)]
        indices = (o.operands[-1].text for o in code.of_kind(SpecialRead)) if self.events else ()
        self._shuffles = bool(self.events) and code.contains(_is_shuffle)
        self.has_rows = not {Special.THREAD_Y.value, Special.THREAD_Z.value}.isdisjoint(indices)

    @cached_property
    def _given(self) -> Block | None:
        """A launch bound is only the most that it can be."""
        return self._body.exact_block

    @cached_property
    def _widest(self) -> Shape:
        """It stands for every block that the kernel may have."""
        if self._given:
            return Shape(self._given)
        if self.has_rows:
            return Shape(_TWO_WARPS, is_exact=False, has_known_threads=False)
        return Shape(Block(self._most_threads), is_exact=False)

    @cached_property
    def _most_threads(self) -> int:
        """That its launch bound and its registers allow."""
        resources = self._body.function.resources
        sizes = range(resources.max_threads or MOST_THREADS, 0, -WARP)
        fitting = (size for size in sizes if most_registers(size) >= (resources.registers or 0))
        return next(fitting, WARP)

    @cached_property
    def has_uniform_barriers(self) -> bool:
        """A quick proof, for which few instructions matter."""
        operations = self._body.operations
        kept = {n: e for n, e in self.events.items() if isinstance(e, Barrier | UnseenCall)}
        counts_threads = any(
            isinstance(event, Barrier) and len(operations[number].sources) > 1
            for number, event in kept.items()
        )
        program = Program(self._body, kept, self._stores, has_every_return=counts_threads)
        outcome = simulate(program, self._widest, patience=0)
        return not (outcome.hazards or outcome.unfinished)

    @cached_property
    def whole(self) -> Verdict:
        program = Program(self._body, self.events, self._stores, has_every_return=True)
        shape = self._widest
        if self._given:
            outcome = simulate(program, shape)
            shown = outcome.sure + shown_by_trials(program, self._given, outcome)
            shown += shown_by_tails(program, self._given, outcome)
            is_open = outcome.unfinished or len(outcome.sure) < len(outcome.hazards)
            if is_open and self._body.function.launch.arguments:
                # A launch only settles what is open, so a small one hides no fault of the others.
                outcome = simulate(program, shape._replace(has_arguments=True))
                sites = {hazard.site for hazard in shown}
                shown += (hazard for hazard in outcome.sure if hazard.site not in sites)
            return Verdict(outcome, True, shown)
        patience = _PATIENCE if program.size <= _SMALL else 0
        if not shape.has_known_threads:
            proof = simulate(program, shape, patience=0)
            return Verdict(proof, False, *self._in_a_plane(program, proof))
        overruns: list[Hazard] = []
        while True:
            try:
                proof = simulate(program, shape, patience, is_guessed=True)
            except TooManyThreads as error:
                shape = shape._replace(block=Block(error.threads))
                overruns = [Hazard(Fault.OUT_OF_BOUNDS, error.site, doubt=_UNKNOWN_BLOCK)]
            else:
                proof = proof._replace(hazards=overruns + proof.hazards)
                return Verdict(proof, False, *self._in_a_line(program, proof, shape.block.threads))

    def _in_a_line(
        self, program: Program, proof: Outcome, most: int
    ) -> tuple[list[Hazard], Block | None]:
        if not (_is_suspect(proof) or proof.sure):
            return [], None
        filling = proof.threads_to_fill and 1 << (proof.threads_to_fill - 1).bit_length()
        is_pointed_to = most < self._most_threads or bool(self._body.function.resources.max_threads)
        block = Block(min(most, max(filling, WARP) if filling else most))
        if not filling and not is_pointed_to:
            block = _TWO_WARPS
        outcome = proof
        if block.threads != most or proof.reads_block_shape:
            if program.size > _SMALL:
                return [], None
            outcome = simulate(program, Shape(block), _PATIENCE)
        shown = outcome.sure
        if any(hazard.fault is Fault.OUT_OF_BOUNDS for hazard in shown):
            return [], None
        if program.size <= _SMALL:
            shown += shown_by_tails(program, block, outcome)
        if not filling and not is_pointed_to and self._may_be_for_one_warp(proof):
            shown = [hazard for hazard in shown if hazard.fault is not Fault.RACE]
        if shown and self._may_be_smaller(program, block):
            return [], None
        return shown, block

    def _may_be_smaller(self, program: Program, block: Block) -> bool:
        """Padding or other variables can make an array seem longer than its block needs.

        So can a launch bound, where the kernel's loops step by fewer threads.
        """
        resources = self._body.function.resources
        is_tiny = (resources.shared or 0) <= _HALF_PADDING
        is_odd = block.threads.bit_count() > 1
        is_bound = block.threads == resources.max_threads
        if (stride := least_stride(self._body)) and stride < block.threads:
            return not simulate(program, Shape(Block(stride)), _PATIENCE).sure
        if not (is_tiny or is_odd) or is_bound or block.threads <= _TWO_WARPS.threads:
            return False
        next_power = 1 << (block.threads - 1).bit_length()
        smaller = Block(next_power // 2)
        return not simulate(program, Shape(smaller), _PATIENCE).sure

    def _may_be_for_one_warp(self, proof: Outcome) -> bool:
        """For a kernel whose shared memory does not point to a block."""
        events = self.events.values()
        if self._shuffles:  # several warps would need slots to join their results in
            stores = (site for number in self._stores for site in self._body.ssa.sites(number))
            return not any(map(self._is_by_warp, stores))
        if any(isinstance(event, Barrier) for event in events):
            return False
        return proof.reads_block_shape or any(isinstance(event, WarpSync) for event in events)

    def _is_by_warp(self, store: Site) -> bool:
        """Whether each warp stores one word, to a place of its own."""
        lanes, threads = self._body.lanes, self._body.lanes.threads
        address = lanes.address(store, self._body.operations[store.number].addresses[0])
        if not isinstance(address, Value) or address.variation is Uniformity.BLOCK:
            return False
        return (
            address.variation is Uniformity.WARP
            or threads.most_in_a_warp(lanes.running(store)) == 1
        )

    def _in_a_plane(self, program: Program, proof: Outcome) -> tuple[list[Hazard], Block | None]:
        resources = self._body.function.resources
        if not (resources.shared and program.size <= _SMALL and _is_suspect(proof)):
            return [], None
        for block in _PLANES:
            if block.threads <= self._most_threads:
                outcome = simulate(program, Shape(block), _PATIENCE)
                is_misfit = any(map(self._shows_a_misfit, outcome.sure))
                if not is_misfit and (outcome.threads_to_fill or 0) > block.threads // 2:
                    return outcome.sure, block
        return [], None

    def _shows_a_misfit(self, hazard: Hazard) -> bool:
        """In a block of the wrong shape, threads store outside the tile or over each other."""
        if hazard.fault is Fault.OUT_OF_BOUNDS:
            return True
        sites = hazard.site, hazard.earlier
        return all(site and writes_shared(self.events[site.number]) for site in sites)


def _is_shuffle(kind: InstructionKind) -> bool:
    return isinstance(kind, Collective) and kind.exchange is Exchange.SHUFFLE


def _is_suspect(proof: Outcome) -> bool:
    return bool(proof.unfinished) or any(hazard.fault not in OF_BOUNDS for hazard in proof.hazards)


_SURVEYS: WeakKeyDictionary[Inspection, Survey] = WeakKeyDictionary()


def _survey(code: Inspection) -> Survey:
    return _SURVEYS.get(code) or _SURVEYS.setdefault(code, Survey(code))


def has_event(code: Inspection, is_relevant: Callable[[Event], bool]) -> bool:
    events = _survey(code).events.values()
    return UnseenCall() in events or any(map(is_relevant, events))


def _needing_own_cures(hazards: Sequence[Hazard]) -> list[Hazard]:
    """The barrier that a race between warps needs also orders the lanes of each."""

    def places(hazard: Hazard) -> tuple[int, int | None]:
        return hazard.site.node, hazard.earlier.node if hazard.earlier else None

    between_warps = {places(hazard) for hazard in hazards if hazard.fault is Fault.RACE}
    return [
        hazard
        for hazard in hazards
        if hazard.fault is not Fault.RACE_IN_WARP or places(hazard) not in between_warps
    ]


def _with_both_lines(finding: Finding) -> Finding:
    other = finding.addresses[1:]
    return finding._replace(mentions=(Mention("The other is at", other),)) if other else finding


def judge(
    code: Inspection,
    is_relevant: Callable[[Event], bool],
    faults: Sequence[Fault],
    finding: Callable[[Inspection, Hazard], Finding],
) -> Iterator[Remark]:
    """A check's remarks. It has nothing to say of a function with no relevant event."""
    if not has_event(code, is_relevant):
        return
    survey = _survey(code)
    if not code.function.is_kernel:
        yield Skip("its callers decide which threads run it")
        return
    if Fault.SKIPPED_BARRIER in faults and survey.has_uniform_barriers:
        return
    verdict = survey.whole
    shown = [hazard for hazard in verdict.shown if hazard.fault in faults]
    yield from (_with_both_lines(finding(code, hazard)) for hazard in _needing_own_cures(shown))
    if shown and verdict.guess:
        yield AssumedBlock(verdict.guess)

    reported = {hazard.site for hazard in shown}
    may_be_the_block = not verdict.is_for_one_block and (
        verdict.proof.reads_block_shape or survey.has_rows
    )
    for hazard in verdict.proof.hazards:
        if hazard.fault in faults and hazard.site not in reported:
            yield Skip(_UNKNOWN_BLOCK if may_be_the_block or not hazard.doubt else hazard.doubt)
    if verdict.proof.unfinished and not shown:
        is_cut_short = verdict.proof.unfinished == TOO_LONG and not verdict.is_for_one_block
        yield Skip(_UNKNOWN_BLOCK if is_cut_short else verdict.proof.unfinished)
