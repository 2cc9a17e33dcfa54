"""A kernel's instructions, ready to be run on terms."""

from __future__ import annotations

from collections.abc import Sequence

from sassprobe.emulator.memory import Allocation, Memory
from sassprobe.emulator.module import SYSTEM_PCS, Module
from sassprobe.emulator.program import Program
from sassprobe.emulator.sanitizer.sites import Sites
from sassprobe.errors import Unfinished
from sassprobe.ir.expr import Expr, Op, inputs_of, make, substitute, walk
from sassprobe.prover.work import TERM, Work
from sassprobe.sass.data import Symbol
from sassprobe.sass.kinds import Collective
from sassprobe.sass.operands import FIRST_UNIFORM_PREDICATE
from sassprobe.sass.operation import Operation
from sassprobe.semantics import lift
from sassprobe.semantics.meaning import FIRST_CONVERGENCE, Register, Special
from sassprobe.toolkit.discover import Toolkit

Row = Sequence[Expr]  # a term for each lane
Variables = dict[tuple[str, bytes], Allocation]  # by name and first contents
_OF_A_THREAD = (Special.THREAD_X, Special.THREAD_Y, Special.THREAD_Z, Special.LANE)


class SharingModule(Module):
    """A variable that both sides have alike is one buffer, and so has one address."""

    def __init__(self, cubin: bytes, memory: Memory, toolkit: Toolkit, shared: Variables) -> None:
        super().__init__(cubin, memory, toolkit)
        self._shared = shared
        self._chosen: dict[Allocation, Allocation] = {}

    def variable(self, symbol: Symbol) -> Allocation:
        fresh = super().variable(symbol)
        if fresh not in self._chosen:
            first = self._shared.setdefault((symbol.name, fresh.contents.tobytes()), fresh)
            is_taken = first in self._chosen.values()  # by a namesake in this module
            self._chosen[fresh] = fresh if is_taken else first
        return self._chosen[fresh]


class Formula:
    """Some expressions of an instruction. Lanes that give it the same terms share the work."""

    def __init__(self, roots: Sequence[Expr], work: Work) -> None:
        terms = list(walk(roots))
        self.inputs = [term for term in terms if term.op is Op.INPUT]
        self._constants = [term for term in terms if term.op is Op.CONST]
        operators = [term for term in terms if term.args]
        places = {term: n for n, term in enumerate((*self.inputs, *self._constants, *operators))}
        self._plan = [(t.op, t.width, [places[a] for a in t.args], t.detail) for t in operators]
        self._outputs = [places[root] for root in roots]
        self._results: dict[tuple[Expr, ...], list[Expr]] = {}
        self._work = work

    def on(self, rows: Sequence[Row], lanes: int) -> list[Row]:
        known = self._results
        keys = zip(*rows, strict=True) if rows else [()] * lanes
        return list(zip(*[known.get(key) or self._compute(key) for key in keys], strict=True))

    def _compute(self, inputs: tuple[Expr, ...]) -> list[Expr]:
        self._work.spend(TERM * len(self._plan))
        values = [*inputs, *self._constants]
        for op, width, places, detail in self._plan:
            values.append(make(op, width, tuple([values[place] for place in places]), detail))
        results = self._results[inputs] = [values[place] for place in self._outputs]
        return results


def _is_uniform(register: int) -> bool:
    return FIRST_UNIFORM_PREDICATE <= register < FIRST_CONVERGENCE


def _differs_by_lane(leaf: Expr) -> bool:
    what = leaf.detail
    return not _is_uniform(what.number) if isinstance(what, Register) else what in _OF_A_THREAD


class Step:
    def __init__(self, program: Program, sites: Sites, pc: int, work: Work) -> None:
        module, located = program.module, program.module.locate(pc)
        if located.instruction is None:
            names = [name for name, at in SYSTEM_PCS.items() if at == pc]
            raise Unfinished(f"it calls {names[0]}" if names else "it jumps out of its code")
        self.pc, self.instruction, self._work = pc, located.instruction, work
        self.operation = Operation.of(located.instruction)
        self.meaning = meaning = lift(self.operation, module.arch)
        self._known = program.known_inputs(located, self.operation, meaning)
        is_collective = isinstance(self.operation.kind, Collective)
        self.members = sites.member_mask(pc, self.operation) if is_collective else None
        self._formulas: dict[tuple[Expr, ...], Formula] = {}
        self.written = tuple(meaning.writes.values())
        # The uniform registers that take one lane's value.
        self.broadcasts = {
            number
            for number, value in meaning.writes.items()
            if _is_uniform(number) and any(map(_differs_by_lane, inputs_of([value])))
        }

    def formula(self, roots: tuple[Expr, ...]) -> Formula:
        if roots not in self._formulas:
            self._formulas[roots] = Formula(substitute(roots, self._known), self._work)
        return self._formulas[roots]
