"""What one instruction gives, from what its registers hold and from its lifted meaning."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from functools import lru_cache, reduce
from operator import or_

import numpy as np

from sassprobe.analysis.lanes import exchanges, values
from sassprobe.analysis.lanes.domain import (
    AbstractValue,
    Cause,
    Packed,
    Strided,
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
from sassprobe.analysis.lanes.templates import Formula, formulas_of, register_for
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
from sassprobe.sass.operands import Kind, Operand, is_predicate, is_uniform
from sassprobe.sass.operation import Operation
from sassprobe.semantics.meaning import Constant, Register, Special

_POINTER_BYTES = 8
_PARAMETER = unknown().but(beside_parameter=BITS)
_AXES = {Special.THREAD_X: "X", Special.THREAD_Y: "Y", Special.THREAD_Z: "Z"}
_BY_WARP = (Special.PLACE, Special.ACTIVE_LANES, Special.LIVE_LANES)
_COMMUTATIVE = (Op.ADD, Op.MUL, Op.AND, Op.OR, Op.XOR)
_MOST_REMEMBERED = 1 << 13
_remembered: dict[Hashable, AbstractValue] = {}


class Reader(ABC):
    """An instruction's view of the registers. `number` is always its place, for messages."""

    evaluation = Evaluation

    def __init__(self, function: Function, threads: Threads, has_collectives: bool = True) -> None:
        """Without collectives, the first unknown input of an instruction settles its result."""
        self.function, self.threads, self._has_collectives = function, threads, has_collectives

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

    def _input(self, what: Hashable, operation: Operation) -> AbstractValue:
        if isinstance(what, Register):
            return self.register(register_for(what.number, operation))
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
        result = self._in_each_thread(operation, number, register)
        if is_uniform(register) and uniformity_of(result, self.threads) is Uniformity.LANE:
            result = unknown(Uniformity.WARP)  # it is one lane's
            return undecided_by([result], self.threads) if is_predicate(register) else result
        if is_predicate(register) and not isinstance(result, PredicateMask):
            if isinstance(result, Unknown):
                return undecided(result, self.threads)
            return resting_on(undecided_by([result], self.threads), result.assumptions)
        return result

    def _in_each_thread(self, operation: Operation, number: int, register: int) -> AbstractValue:
        kind = operation.kind
        if operation.writes is None:
            return Unknown(
                Cause(number, f"passes {operation.mnemonic}, whose effects are not known")
            )
        if isinstance(kind, Access) and (
            kind.space is not Space.CONSTANT or any(place.terms for place in operation.sources)
        ):
            return self._loaded(operation, kind, number)
        if self._has_collectives and (step := self._butterfly_step(operation)):
            return step
        if _is_real(kind):
            inputs = self._inputs(operation)
            if not all(isinstance(held, Value) and held.constant is not None for held in inputs):
                return self._in_general(operation, number, inputs)
        if formula := formulas_of(operation, self.function.arch).get(register):
            return self._evaluated(formula, operation, number)
        return self._in_general(operation, number)

    def _evaluated(self, formula: Formula, operation: Operation, number: int) -> AbstractValue:
        inputs: list[AbstractValue] = []
        assumptions, can_recur = 0, True
        settling: Unknown | None = None  # stands in for the words that need not be traced
        for leaf in formula.inputs:
            held = settling if settling and leaf.width > 1 else self._input(leaf.detail, operation)
            if isinstance(held, Unknown):
                if formula.expr is leaf:
                    return held
                if not formula.can_ignore_inputs and self._settles(held):
                    settling = held.derived()
                    if formula.expr.width > 1:
                        return settling
                can_recur = False
            elif held.assumptions:
                assumptions |= int(held.assumptions)
            inputs.append(held)

        key = formula.expr, formula.effects, self.threads, self.evaluation, *inputs
        result = _remembered.get(key) if can_recur else None
        if result is None:
            cause = Cause(number, f"passes through {operation.mnemonic}")
            known = dict(zip(formula.inputs, inputs, strict=True))
            evaluation = self.evaluation(known, formula.effects, cause, self.threads)
            result = resting_on(evaluation.of(formula.expr), assumptions | evaluation.assumptions)
            if isinstance(result, Unknown):
                return result
            if can_recur and not any(isinstance(v, Value) and v.family for v in (result, *inputs)):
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

    def _butterfly_step(self, operation: Operation) -> Word | None:
        operands = _commuting_operands(operation, self.function.arch)
        if not operands:
            return None
        first, second = ([self.register(r) for r in registers] for registers in operands)
        return exchanges.butterfly_step(first, second)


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


@lru_cache(maxsize=1 << 12)
def _commuting_operands(operation: Operation, arch: Arch) -> list[list[int]]:
    """The registers of each operand, if it has just two and their order cannot matter."""
    kind = operation.kind
    if not isinstance(kind, Arithmetic) or any(
        p.register is not None for p in operation.predicates
    ):
        return []
    if kind.type.is_integer and kind.operator is not Operator.EXTREME:
        formulas = list(formulas_of(operation, arch).values())
        expr = formulas[0].expr if len(formulas) == 1 else None
        if expr is None or expr.op not in _COMMUTATIVE:
            return []
        if not all(isinstance(argument.detail, Register) for argument in expr.args):
            return []
        return [[register_for(argument.detail.number, operation)] for argument in expr.args]
    if kind.operator not in (Operator.ADD, Operator.MULTIPLY, Operator.EXTREME):
        return []
    sources = operation.sources
    is_plain = all(s.register is not None and s.text.isalnum() for s in sources)
    if len(sources) != 2 or not is_plain or len(operation.results) != 1:
        return []
    words = len(operation.writes or ())
    return [[(source.register or 0) + word for word in range(words)] for source in sources]
