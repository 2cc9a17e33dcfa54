"""The steps that follow unwritten bits through an instruction's registers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from sassprobe.emulator import state
from sassprobe.emulator.computing import Assignment, Place, Storage
from sassprobe.emulator.native.compiler import Native
from sassprobe.emulator.native.language import offset_of
from sassprobe.emulator.sanitizer import unwritten
from sassprobe.emulator.sanitizer.shadows import Origin, Shadow, Shadows, any_set
from sassprobe.emulator.sanitizer.slow_paths import Part
from sassprobe.emulator.sanitizer.state import (
    ORIGINS,
    SCALAR_ORIGINS,
    SHADOW,
    Kind,
)
from sassprobe.emulator.state import ROW_BYTES, Warp
from sassprobe.emulator.translation import Guard, Translation, register_place
from sassprobe.ir.expr import FALSE, TRUE, Expr, Op, select, variable, walk
from sassprobe.sass import kinds
from sassprobe.sass.operands import FIRST_PREDICATE, is_uniform
from sassprobe.sass.operation import Operation
from sassprobe.semantics import meaning
from sassprobe.semantics.meaning import Effect, Meaning, Register, register
from sassprobe.toolkit.cache import Cache

_FOLLOWING = Guard(offset_of(Warp, "follows_unwritten"))
# RZ's row is free. Its shadow says whether an unwritten value chose the way through a slow path.
_WAY = register(FIRST_PREDICATE - 1)


class Following(Translation):
    def __init__(
        self,
        operation: Operation,
        meaning: Meaning,
        pc: int,
        known: Mapping[Expr, Expr],
        store: Cache,
        slow_path: Part | None,
    ) -> None:
        self._shadows, self._slow_path = Shadows(_is_real(operation.kind)), slow_path
        super().__init__(operation, meaning, pc, known, store)

    def _observe(self, function: Native, **operands: Any) -> None:
        """Add a step that comes before the instruction's writes, even those of a jump."""
        self._flush()
        self._add(function, self._guard, operands)

    def _follow_across_lanes(self, effect: Effect, members: Expr) -> None:
        if isinstance(effect, meaning.Shuffle):
            value = self._while_following(
                [self._shadows.of(effect.value), self._shadows.origin([effect.value])]
            )
            source, result = self.rows(effect.lane), self.results(1, may_be_registers=False)
            self._observe(
                unwritten.follow_shuffle,
                value=value,
                source=source,
                masks=self.rows(members),
                result=result,
                pc=self.pc,
            )
        elif isinstance(
            effect, meaning.Ballot | meaning.Match | meaning.Reduce | meaning.ReadClock
        ):
            words = 2 if isinstance(effect, meaning.ReadClock) else 1
            self._observe(
                unwritten.follow_collective,
                value=self._while_following(self._summary(list(effect.arguments()), TRUE)),
                result=self.results(words, may_be_registers=False),
                words=words,
                is_ballot=isinstance(effect, meaning.Ballot),
            )

    def _compute_following(self, offset: int, words: Sequence[Expr]) -> None:
        places = (Place(Storage.ROW, offset + ROW_BYTES * row) for row in range(len(words)))
        assignments = [(place, word.zext(32)) for place, word in zip(places, words, strict=True)]
        self.calls.append(self._computing(assignments, _FOLLOWING))

    def _while_following(self, words: Sequence[Expr]) -> int:
        """Rows with these words, which are set only once the warp follows unwritten values."""
        offset = self.temporary_rows(len(words))
        self._compute_following(offset, words)
        return offset

    def _summary(self, values: Sequence[Expr], when: Expr) -> list[Expr]:
        return [any_set(map(self._shadows.of, values)) & when, self._shadows.origin(values)]

    def _require_written(self, kind: Kind, values: Sequence[Expr], when: Expr) -> None:
        summary = self._summary(values, when)
        if summary[0] is not FALSE:
            operands = {"rows": self._while_following(summary), "kind": kind, "pc": self.pc}
            self._add(unwritten.require_written, _FOLLOWING, operands)

    def _follow_choice(self, condition: Expr) -> None:
        """`condition` decides whether an instruction has its effects."""
        if self._slow_path is None:
            self._require_written(Kind.UNWRITTEN_BRANCH, [condition], TRUE)
        elif self._slow_path is not Part.TEST:  # either side of which computes from the operand
            earlier = [_WAY] if self._slow_path is Part.ROUTINE else []
            is_unwritten, origin = self._summary([condition, *earlier], TRUE)
            shadow = self._locate(variable(Shadow(_WAY))), is_unwritten.sext(32)
            marks = [shadow, (self._locate(variable(Origin(_WAY))), origin)]
            self.calls.append(self._computing(marks, _FOLLOWING))

    def _with_shadows(self, words: Sequence[Expr]) -> int:
        """Rows with these words, whose shadows and origins are in their usual places."""
        offset = self.rows(*words)
        if offset >= state.row_offset(state.FIRST_TEMPORARY_ROW):
            self._compute_following(offset + SHADOW, list(map(self._shadows.of, words)))
            self._compute_following(
                offset + ORIGINS, [self._shadows.origin([word]) for word in words]
            )
        return offset

    def _operand_shadows(self, updated: Sequence[Expr]) -> int:
        """Rows that have only shadows: whether any of an atomic's registers is unwritten."""
        registers = [
            node
            for node in walk(updated)
            if node.op is Op.INPUT and isinstance(node.detail, Register)
        ]
        is_unwritten, origin = self._summary(registers, TRUE)
        offset = self.temporary_rows(len(updated))
        self._compute_following(offset + SHADOW, [is_unwritten.sext(32)] * len(updated))
        self._compute_following(offset + ORIGINS, [origin] * len(updated))
        return offset

    def _make_writes(self) -> None:
        """A guard that is unwritten spoils the result, whichever way it went."""
        guard, assignments = self.meaning.guard, list[Assignment]()
        for number, value in self._writes.items():
            old, place = register(number), register_place(number)
            sources = [select(guard, value, old)]
            shadow = select(guard, self._shadows.of(value), self._shadows.of(old))
            shadow |= self._shadows.of(guard).sext(value.width)
            if self._slow_path is Part.ROUTINE and not is_uniform(number):
                shadow |= self._shadows.of(_WAY).ne(0).sext(value.width)
                sources.append(_WAY)
            assignments.append((self._locate(variable(Shadow(old), old.width)), shadow))
            if shadow.value != 0:
                assignments.append((_origin_place(place), self._shadows.origin(sources)))
        self._flush()
        if assignments:
            self.calls.append(self._computing(assignments, _FOLLOWING))
        super()._make_writes()

    def _locate(self, leaf: Expr) -> Place:
        if isinstance(leaf.detail, Shadow):
            place = super()._locate(leaf.detail.of)
            return place._replace(operand=place.operand + SHADOW)
        if isinstance(leaf.detail, Origin):
            return _origin_place(super()._locate(leaf.detail.of))
        return super()._locate(leaf)


def _origin_place(place: Place) -> Place:
    if place.storage is Storage.ROW:
        return Place(Storage.ROW, place.operand + ORIGINS)
    return Place(
        Storage.ROW, SCALAR_ORIGINS + (place.operand - state.scalar_offset(0)) // 4 * ROW_BYTES
    )


def _is_real(kind: kinds.InstructionKind) -> bool:
    if isinstance(kind, kinds.Arithmetic | kinds.Comparison):
        return not kind.type.is_integer
    return isinstance(kind, kinds.Conversion)
