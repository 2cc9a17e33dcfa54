"""What one instruction gives, from what its registers hold and from its lifted meaning."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from sassprobe.analysis.lanes import exchanges, values
from sassprobe.analysis.lanes.domain import (
    AbstractValue,
    Cause,
    Packed,
    Strided,
    Swapped,
    Unknown,
    Word,
    assumptions_of,
    lost_in,
    resting_on,
    undecided,
    undecided_by,
    uniformity_of,
)
from sassprobe.analysis.lanes.evaluation import CLUSTER_RANK, Evaluation
from sassprobe.analysis.lanes.templates import Bound, formulas_of
from sassprobe.analysis.lanes.threads import PredicateMask, Threads, Uniformity
from sassprobe.analysis.lanes.values import BITS, Untraceable, Value, constant, unknown
from sassprobe.ir.expr import Op
from sassprobe.isa.arch import Arch
from sassprobe.isa.occupancy import WARP
from sassprobe.isa.opcodes import group
from sassprobe.sass.function import Function
from sassprobe.sass.kinds import (
    Access,
    Arithmetic,
    Collective,
    Conversion,
    Exchange,
    InstructionKind,
    MBarrier,
    MBarrierAction,
    Move,
    Operator,
    Space,
    SpecialRead,
)
from sassprobe.sass.operands import FIRST_PREDICATE, Kind, Operand, is_predicate, is_uniform
from sassprobe.sass.operation import Operation
from sassprobe.semantics.meaning import Constant, Special

_POINTER_BYTES = 8
_PARAMETER = unknown().but(beside_parameter=BITS)
_AXES = {Special.THREAD_X: "X", Special.THREAD_Y: "Y", Special.THREAD_Z: "Z"}
_BY_WARP = (Special.PLACE, Special.ACTIVE_LANES, Special.LIVE_LANES)
_COMMUTATIVE = (Op.ADD, Op.MUL, Op.AND, Op.OR, Op.XOR)
_MOST_REMEMBERED = 1 << 15
_remembered: dict[Hashable, AbstractValue] = {}


class Reader(ABC):
    """An instruction's view of the registers. `number` is always its place, for messages."""

    function: Function
    threads: Threads
    evaluation = Evaluation
    # Without collectives, the first unknown input of an instruction settles its result.
    _has_collectives = False

    @abstractmethod
    def register(self, register: int) -> AbstractValue:
        """What it holds just before the instruction."""

    def constant(self, bank: int, offset: int) -> Value:
        """One word of a constant bank."""
        arch = self.function.arch
        axis, rest = divmod(offset - arch.block_shape_offset, 4)
        if bank == 0 and 0 <= axis < 3 and not rest:
            return constant(self.threads.block[axis])
        is_parameter = bank == 0 and offset >= arch.parameters_offset
        return _PARAMETER if is_parameter and offset % _POINTER_BYTES == 0 else unknown()

    def special(self, name: str) -> Word:
        """A special register, by the name that `Special` has for it."""
        return _special(Special(name), self.threads)

    def _input(self, what: Hashable) -> AbstractValue:
        """One that is no register."""
        if isinstance(what, Constant):
            return self.constant(what.bank, what.offset)
        if isinstance(what, Special):
            return self.special(what.value)
        return unknown()  # an address that the loader decides

    def predicate(self, operand: Operand) -> PredicateMask:
        mask = self.threads.true if operand.register is None else self.register(operand.register)
        assert isinstance(mask, PredicateMask)
        return self.threads.negated(mask) if operand.sign else mask

    def value(self, operand: Operand, number: int) -> Word:
        """The low word of an operand that has no sign."""
        if operand.sign or operand.is_absolute:
            return Unknown(Cause(number, f"is the operand {operand.text}"))
        if operand.kind is Kind.INTEGER or operand.is_zero:
            return constant(int(operand.value))
        if operand.kind is Kind.REGISTER and operand.register is not None:
            held = self.register(operand.register)
            assert not isinstance(held, PredicateMask)
            return held
        if operand.kind is Kind.CONSTANT and operand.bank is not None and not operand.terms:
            return self.constant(operand.bank, int(operand.value))
        if operand.kind is Kind.OTHER and "(" in operand.text:  # a symbol's address
            return unknown()
        return Unknown(Cause(number, f"is the operand {operand.text}"))

    def address(self, operand: Operand, number: int) -> Word:
        """Its low 32 bits."""
        total, assumptions = constant(int(operand.value)), 0
        for term in operand.terms:
            value = self.value(term, number)
            if isinstance(value, Unknown):
                return value
            scale = next((int(name[1:]) for name in term.suffixes if name[0] == "X"), 1)
            try:
                total = values.add(values.multiply(value, constant(scale)), total)
            except Untraceable as error:
                return Unknown(Cause(number, error.reason))
            assumptions |= int(value.assumptions)
        return resting_on(total, assumptions)

    def result(self, operation: Operation, number: int, register: int) -> AbstractValue:
        """What it writes to one register, in the threads for which its guard holds."""
        plan = _plan_of(operation, self.function.arch)
        bound = plan.formulas.get(register)
        result: AbstractValue
        if plan.commuting and self._has_collectives and (step := self._butterfly_step(plan)):
            result = step
        elif bound is None:
            result = self._without_formula(operation, number)
        elif plan.is_real:
            result = self._real(bound, operation, number)
        else:
            result = self._evaluated(bound, operation, number)
        if register < FIRST_PREDICATE:
            return result
        if is_uniform(register) and uniformity_of(result, self.threads) is Uniformity.LANE:
            result = unknown(Uniformity.WARP)  # it is one lane's
            return undecided_by([result], self.threads) if is_predicate(register) else result
        if is_predicate(register) and not isinstance(result, PredicateMask):
            if isinstance(result, Unknown):
                return undecided(result, self.threads)
            return resting_on(undecided_by([result], self.threads), result.assumptions)
        return result

    def _without_formula(self, operation: Operation, number: int) -> Word:
        kind = operation.kind
        if operation.writes is None:
            return Unknown(
                Cause(number, f"passes {operation.mnemonic}, whose effects are not known")
            )
        if isinstance(kind, Access) and _loads_by_address(operation):
            return self._loaded(operation, kind, number)
        return self._in_general(operation, number)

    def _real(self, bound: Bound, operation: Operation, number: int) -> AbstractValue:
        inputs = self._inputs(operation)
        if all(isinstance(held, Value) and held.constant is not None for held in inputs):
            return self._evaluated(bound, operation, number)
        return self._in_general(operation, number, inputs)

    def _evaluated(self, bound: Bound, operation: Operation, number: int) -> AbstractValue:
        formula, registers = bound
        inputs: list[AbstractValue] = []
        can_recur = True
        settling: Unknown | None = None  # stands in for the words that need not be traced
        for leaf, register in zip(formula.inputs, registers, strict=True):
            if settling and leaf.width > 1:
                inputs.append(settling)
                continue
            held = self._input(leaf.detail) if register is None else self.register(register)
            if isinstance(held, Unknown):
                if formula.expr is leaf:
                    return held
                if not formula.can_ignore_inputs and self._settles(held):
                    settling = held.derived()
                    if formula.expr.width > 1:
                        return settling
                can_recur = False
            inputs.append(held)

        key = formula, self.threads, self.evaluation, *inputs
        result = _remembered.get(key) if can_recur else None
        if isinstance(result, Value) and result.family:
            return values.unlinked(result)
        if result is None:
            cause = Cause(number, f"passes through {operation.mnemonic}")
            known = dict(zip(formula.inputs, inputs, strict=True))
            evaluation = self.evaluation(known, formula.effects, cause, self.threads)
            result = evaluation.of(formula.expr)
            if isinstance(result, Unknown):
                return result
            result = resting_on(
                result, reduce(or_, map(assumptions_of, inputs), evaluation.assumptions)
            )
            if can_recur and not any(isinstance(v, Value) and v.family for v in inputs):
                if len(_remembered) > _MOST_REMEMBERED:
                    _remembered.clear()
                _remembered[key] = result
        return result

    def _settles(self, lost: Unknown) -> bool:
        """Whether an instruction's other inputs can add nothing to what this one says."""
        if isinstance(lost, Strided | Packed):
            return False
        return not (lost.differs and self._has_collectives)

    def _inputs(self, operation: Operation) -> list[AbstractValue]:
        """As far as the first that settles the result."""
        inputs, registers = [], operation.reads or ()
        has_guard = operation.guard is not None and operation.guard.register is not None
        for register in registers[1:] if has_guard else registers:
            inputs.append(held := self.register(register))
            if isinstance(held, Unknown) and self._settles(held):
                break
        return inputs

    def _in_general(
        self, operation: Operation, number: int, inputs: Sequence[AbstractValue] | None = None
    ) -> Word:
        """Threads with the same inputs get the same result, if it follows from those alone."""
        kind, name = operation.kind, operation.mnemonic
        if isinstance(kind, Collective) and kind.exchange in (Exchange.VOTE, Exchange.REDUCE):
            return unknown(Uniformity.WARP)
        least = _least_uniformity(operation)
        if least is Uniformity.LANE:
            return Unknown(Cause(number, f"comes from {name}"), not isinstance(kind, SpecialRead))
        inputs = self._inputs(operation) if inputs is None else inputs
        if inputs and isinstance(last := inputs[-1], Unknown) and not self._has_collectives:
            return last.derived()
        return self._made_of(inputs, least, Cause(number, f"passes through {name}"))

    def _made_of(self, inputs: Sequence[AbstractValue], least: Uniformity, cause: Cause) -> Word:
        uniformity = max([least, *(uniformity_of(held, self.threads) for held in inputs)])
        if uniformity is Uniformity.LANE:
            return lost_in(inputs, cause)
        return resting_on(unknown(uniformity), reduce(or_, map(assumptions_of, inputs), 0))

    def _loaded(self, operation: Operation, kind: Access, number: int) -> Word:
        """Threads that read one address get one value."""
        name, function = operation.mnemonic, self.function
        has_own_memory = not function.is_kernel or function.resources.stack != 0
        may_be_local = kind.space is Space.LOCAL or (kind.space is Space.GENERIC and has_own_memory)
        if kind.atomic or kind.matrices or may_be_local or kind.space is Space.TENSOR:
            return Unknown(Cause(number, f"comes from {name}"), is_data=True)
        # Another block may change a volatile word between one warp's load and the next's.
        least = Uniformity.BLOCK if kind.scope is None else Uniformity.WARP
        inputs, cause = self._inputs(operation), Cause(number, f"is loaded by {name}")
        loaded = self._made_of(inputs, least, cause)
        if isinstance(loaded, Value):
            return loaded
        return Unknown(cause, is_data=True, differs=any(map(_surely_differs, inputs)))

    def _butterfly_step(self, plan: _Plan) -> Word | None:
        first, second = [list(map(self.register, registers)) for registers in plan.commuting]
        if isinstance(first[0], Swapped) or isinstance(second[0], Swapped):
            return exchanges.butterfly_step(first, second)
        return None


class _Plan(NamedTuple):
    """How an instruction is worked out, wherever it stands."""

    formulas: Mapping[int, Bound]
    is_real: bool
    commuting: list[list[int]]


@lru_cache(maxsize=1 << 16)
def _plan_of(operation: Operation, arch: Arch) -> _Plan:
    if operation.writes is None or _loads_by_address(operation):
        return _Plan({}, False, [])
    formulas = formulas_of(operation, arch)
    return _Plan(formulas, _is_real(operation.kind), _commuting_operands(operation, formulas))


def _loads_by_address(operation: Operation) -> bool:
    kind = operation.kind
    return isinstance(kind, Access) and (
        kind.space is not Space.CONSTANT or any(place.terms for place in operation.sources)
    )


@lru_cache(maxsize=1024)
def _special(what: Special, threads: Threads) -> Value:
    if what in _AXES:
        return values.of(threads.index(_AXES[what]))
    if what is Special.LANE:
        return values.of(threads.numbers % np.uint32(WARP))
    if what is Special.CLUSTER_RANK:
        return CLUSTER_RANK
    return unknown(Uniformity.WARP if what in _BY_WARP else Uniformity.BLOCK)


def _surely_differs(held: AbstractValue) -> bool:
    if isinstance(held, Value):
        return held.variation is Uniformity.LANE
    return isinstance(held, Unknown) and held.differs


def _is_real(kind: InstructionKind) -> bool:
    """Whether it computes with floats, which are followed only where they are constants."""
    if isinstance(kind, Arithmetic):
        return not kind.type.is_integer and kind.operator is not Operator.SELECT
    if isinstance(kind, Conversion):
        return not (kind.source.is_integer and kind.result.is_integer)
    return False


def _least_uniformity(operation: Operation) -> Uniformity:
    """Of the result of an instruction whose inputs are the same in all threads."""
    kind = operation.kind
    if (isinstance(kind, MBarrier) and kind.action is MBarrierAction.TEST) or (
        isinstance(kind, Collective) and kind.exchange is Exchange.MATCH
    ):
        return Uniformity.WARP
    is_pure = isinstance(kind, Move) or operation.opcode in group("pure")
    return Uniformity.BLOCK if is_pure and not isinstance(kind, SpecialRead) else Uniformity.LANE


def _commuting_operands(operation: Operation, formulas: Mapping[int, Bound]) -> list[list[int]]:
    """The registers of each operand, if it has just two and their order cannot matter."""
    kind = operation.kind
    if not isinstance(kind, Arithmetic):
        return []
    if kind.type.is_integer and kind.operator is not Operator.EXTREME:
        if len(formulas) != 1:
            return []
        ((formula, registers),) = formulas.values()
        if formula.expr.op not in _COMMUTATIVE or set(formula.expr.args) != set(formula.inputs):
            return []
        operands = [[register] for register in registers if register is not None]
        return operands if len(operands) == 2 and formula.expr.width > 1 else []
    if any(predicate.register is not None for predicate in operation.predicates):
        return []
    if kind.operator not in (Operator.ADD, Operator.MULTIPLY, Operator.EXTREME):
        return []
    sources = operation.sources
    is_plain = all(s.register is not None and s.text.isalnum() for s in sources)
    if len(sources) != 2 or not is_plain or len(operation.results) != 1:
        return []
    words = len(operation.writes or ())
    return [[(source.register or 0) + word for word in range(words)] for source in sources]
