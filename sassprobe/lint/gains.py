"""What a loop would take if a fault that lint finds in it were cured."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from sassprobe.analysis.cycles.prediction import LoopModel
from sassprobe.analysis.cycles.trace import Executed
from sassprobe.isa.control import carry_waits, plain_control
from sassprobe.lint.checks import slow_convert
from sassprobe.lint.inspection import Inspection
from sassprobe.sass.instruction import INSTRUCTION_BYTES, mnemonic_of
from sassprobe.sass.operation import Operation

_WORTH_TELLING = 0.95  # of the present cycles


class Gain(NamedTuple):
    check: str
    change: str  # continues "with"
    cycles: float


def gains_of(model: LoopModel, cycles: float) -> Iterator[Gain]:
    if (cured := model.without_conflicts()) <= _WORTH_TELLING * cycles:
        yield Gain("bank-conflict", "no bank conflicts", cured)
    conversions, absorbed = slow_convert.replaced_by_f2ip(Inspection(model.body))
    numbers = [address // INSTRUCTION_BYTES for address in model.trace.addresses]
    if not conversions.isdisjoint(numbers):
        cured = model.cycles_of(_packed(model.trace.executed, numbers, conversions, absorbed))
        if cured <= _WORTH_TELLING * cycles:
            yield Gain("slow-convert", "F2IP in place of F2I", cured)


def _packed(
    executed: list[Executed], numbers: list[int], conversions: set[int], absorbed: set[int]
) -> list[Executed]:
    """Every second F2I becomes an F2IP. What the others waited for, the next one waits for."""
    packed, seen, dropped = [], 0, 0
    for one, number in zip(executed, numbers, strict=True):
        seen += number in conversions
        if number in absorbed or (number in conversions and seen % 2):
            dropped = carry_waits(dropped, one.control)
            continue
        if number in conversions:
            texts = (*(operand.text for operand in one.operation.operands[:2]), "RZ", "RZ")
            operation = Operation(None, mnemonic_of("F2IP.S8.F32.NTZ", False), texts)
            one = Executed(operation, carry_waits(plain_control(stall=2), one.control))
        packed.append(one._replace(control=carry_waits(one.control, dropped)))
        dropped = 0
    return packed
